//! `perf record --call-graph lbr`, whose branch stack holds the calls that have not returned.
//!
//! Those are the user frames of the call chain, and no sample of the branches that were taken.

use pmulog_format::chunk::{Field, Fields, Samples};
use pmulog_format::perf::{Attr, CONTEXT_USER, sample_type};

/// `PERF_SAMPLE_BRANCH_CALL_STACK`.
const CALL_STACK: u64 = 1 << 11;

pub fn has_them(attr: &Attr) -> bool {
    attr.samples(sample_type::BRANCH_STACK) && attr.branch_sample_type & CALL_STACK != 0
}

/// The fields from which [`into_chains`] makes the `wanted` ones.
pub fn fields(wanted: Fields) -> Fields {
    if wanted.has(Field::Stack) { wanted | Fields::of(&[Field::BranchFrom]) } else { wanted }
}

pub fn into_chains(mut samples: Samples) -> Samples {
    let [depths, chains, counts, calls] =
        [Field::StackDepth, Field::Stack, Field::BranchCount, Field::BranchFrom]
            .map(|field| std::mem::take(&mut samples[field]));
    let (mut chains, mut calls) = (&chains[..], &calls[..]);
    for (depth, count) in depths.into_iter().zip(counts) {
        let chain = chains.split_off(..depth as usize).unwrap_or_default();
        let own_calls = calls.split_off(..count as usize).unwrap_or_default();
        // The kernel's walk of frame pointers is right only as far as the first user address.
        let user = chain.iter().position(|&word| word == CONTEXT_USER);
        let walked = chain.iter().copied().take(user.map_or(usize::MAX, |at| at + 2));
        // A marker before each says that it is the call itself, and no return address.
        let callers = own_calls.iter().filter(|&&call| call != 0);
        let start = samples[Field::Stack].len();
        samples[Field::Stack].extend(walked.chain(callers.flat_map(|&call| [CONTEXT_USER, call])));
        let depth = samples[Field::Stack].len() - start;
        samples[Field::StackDepth].push(depth as u64);
    }
    samples[Field::BranchTo].clear();
    samples[Field::BranchFlags].clear();
    samples
}
