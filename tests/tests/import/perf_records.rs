//! Records that no perf here can be made to write, put together from their layouts.

use pmulog_format::perf::sample_type::{BRANCH_STACK, CALLCHAIN, IP};
use pmulog_format::perf::{Attr, CONTEXT_KERNEL, CONTEXT_USER};
use pmulog_tests::{report, table};
use serde_json::json;
use tempfile::TempDir;

use crate::limits::{pipe, record};
use crate::{convert, file, said};

fn of_words(kind: u32, words: &[u64]) -> Vec<u8> {
    record(kind, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

/// `perf stat record -C 0 -I 1000`: each round's running total, and its time enabled in seconds.
fn stat_rounds(reads: &[(u64, u64)]) -> Vec<u8> {
    const SECOND: u64 = 1_000_000_000;
    let all_tasks = of_words(73, &[1, u64::MAX, 0, 0]);
    let only_cpu_0 = record(74, &[0, 0, 1, 0, 0, 0, 0, 0]);
    let rounds = (1..).zip(reads).flat_map(|(second, &(total, enabled_s))| {
        let read = of_words(76, &[0, 0, total, enabled_s * SECOND, enabled_s * SECOND]);
        [read, of_words(77, &[0, second * SECOND])].concat()
    });
    pipe(1, &[all_tasks, only_cpu_0, rounds.collect()].concat())
}

#[test]
fn a_recorded_counter_that_was_reset_or_stood_still_has_no_value() {
    let reads = [(900, 1), (50, 2), (80, 3), (80, 3)];
    let dataset = convert(file(stat_rounds(&reads)).path());
    let values = table(dataset.path(), "counters", &["value"]).concat();
    assert_eq!(json!(values), json!([900.0, null, 30.0, null]));
    assert_eq!(
        json!(table(dataset.path(), "gaps", &["start_ns", "end_ns", "cpu", "cause"])),
        json!([[1_000_000_000, 2_000_000_000, 0, "the counter was reset"]])
    );
}

#[test]
fn deferred_call_chains_are_not_skipped_in_silence() {
    let stream = pipe(1, &[of_words(9, &[0x1000]), of_words(22, &[7, 1, 0x2000])].concat());
    assert!(said(&report("info", file(stream).path())).contains("lack their user frames"));
}

/// One sample in the kernel, whose branch stack has two entries of the kinds that a bit names.
fn convert_branches(kinds_bit: u32) -> TempDir {
    let (sample_type, branch_sample_type) = (IP | CALLCHAIN | BRANCH_STACK, 1 << kinds_bit);
    let attr = Attr { sample_period: 1, sample_type, branch_sample_type, ..Attr::default() };
    let chain = [5, CONTEXT_KERNEL, 0x9000, CONTEXT_USER, 0x310, 0xbad];
    let branches = [2, 0x210, 0x300, 0, 0x110, 0x200, 0];
    let sample = of_words(9, &[&[0x9000][..], &chain, &branches].concat());
    convert(file(pipe(0, &[record(64, &attr.to_bytes()), sample].concat())).path())
}

#[test]
fn a_call_stack_in_the_branch_records_is_a_stack_and_no_branches() {
    let dataset = convert_branches(11);
    let frames = table(dataset.path(), "stacks", &["ip"]).concat();
    assert_eq!(frames, [0x9000, 0x310, 0x210, 0x110]);
    assert!(table(dataset.path(), "branches", &["from"]).is_empty());
}

#[test]
fn code_between_two_calls_is_not_taken_for_a_straight_run() {
    let starts = |bit| table(convert_branches(bit).path(), "branches", &["block_start"]).concat();
    let (any_branch, any_call) = (3, 4);
    assert_eq!(starts(any_branch), [0x200, 0]);
    assert_eq!(starts(any_call), [0, 0]);
}
