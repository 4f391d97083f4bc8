//! Call chains, innermost frame first, each stored as what differs from the chain before.
//!
//! ```text
//! before:  [user] f g h main       shared = 2 (h main)
//! this:    [user] x y z h main     [user] and x are implied by the row's `ip`: fresh = y z
//! ```

use super::{Packer, dictionary, planes};
use crate::perf::{CONTEXT_KERNEL, CONTEXT_USER};
use crate::{Cursor, Result};

/// Call chains as they are stored, before compression.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FoldedStacks {
    shapes: Vec<u64>,
    fresh: Vec<u64>,
    /// How many frames they stand for.
    pub frames: usize,
    last_chain: Vec<u64>,
}

/// The two entries that open nearly every chain.
fn usual_opening(ip: u64) -> [u64; 2] {
    [if (ip as i64) < 0 { CONTEXT_KERNEL } else { CONTEXT_USER }, ip]
}

fn shared_ending(this: &[u64], that: &[u64]) -> usize {
    const BLOCK: usize = 4;
    let blocks =
        this.as_rchunks::<BLOCK>().1.iter().rev().zip(that.as_rchunks::<BLOCK>().1.iter().rev());
    let whole = BLOCK * blocks.take_while(|(this, that)| this == that).count();
    let rest = this[..this.len() - whole].iter().rev().zip(that[..that.len() - whole].iter().rev());
    whole + rest.take_while(|(this, that)| this == that).count()
}

impl FoldedStacks {
    pub(crate) fn clear(&mut self) {
        self.frames = 0;
        [&mut self.shapes, &mut self.fresh, &mut self.last_chain].into_iter().for_each(Vec::clear);
    }

    pub(crate) fn values(&self) -> usize {
        self.shapes.len() + self.fresh.len()
    }

    /// `frames` are those of the rows that are not folded yet. `ips` and `tasks` may be empty.
    pub(crate) fn extend(&mut self, frames: &[u64], depths: &[u64], ips: &[u64], tasks: &[u64]) {
        let pid = |row: usize| tasks.get(row).map(|&task| task as u32);
        let (mut rest, mut before) = (frames, &self.last_chain[..]);
        for (row, &depth) in depths.iter().enumerate().skip(self.shapes.len()) {
            let chain;
            (chain, rest) = rest.split_at(depth as usize);
            let opened = ips.get(row).and_then(|&ip| chain.strip_prefix(&usual_opening(ip)));
            let body = opened.unwrap_or(chain);
            let is_same_process = pid(row) == pid(row.saturating_sub(1));
            let fresh = body.len() - if is_same_process { shared_ending(body, before) } else { 0 };
            self.shapes.push((fresh as u64) << 1 | u64::from(opened.is_some()));
            self.fresh.extend_from_slice(&body[..fresh]);
            before = chain;
        }
        self.last_chain = before.to_vec();
        self.frames += frames.len();
    }

    /// For each row, its frames other than its `ip` and those that its process had in the row
    /// before.
    pub fn fresh_frames(&self) -> impl Iterator<Item = &[u64]> {
        let mut rest = &self.fresh[..];
        self.shapes.iter().map_while(move |shape| rest.split_off(..(shape >> 1) as usize))
    }
}

impl Packer {
    pub fn stacks(&mut self, stacks: &FoldedStacks, out: &mut Vec<u8>) -> Result<()> {
        self.planes(&stacks.shapes, out)?;
        self.dictionary(&stacks.fresh, out)
    }
}

/// `depths` must have been checked against the limit on a chunk's values.
pub(crate) fn read(
    input: &mut Cursor,
    depths: &[u64],
    ips: &[u64],
    frames: &mut Vec<u64>,
) -> Result<()> {
    let (mut shapes, mut fresh) = (Vec::new(), Vec::new());
    planes::read(input, depths.len(), &mut shapes)?;
    if shapes.iter().zip(depths).any(|(shape, &depth)| (shape >> 1) + (shape & 1) * 2 > depth) {
        return Err(input.malformed("a call chain is longer than its depth"));
    }
    dictionary::read(input, shapes.iter().map(|shape| (shape >> 1) as usize).sum(), &mut fresh)?;
    frames.clear();
    let (mut rest, mut depth_before) = (&fresh[..], 0);
    for (row, (&shape, &depth)) in shapes.iter().zip(depths).enumerate() {
        let start = frames.len();
        if shape & 1 == 1 {
            let ip = ips.get(row).ok_or_else(|| input.malformed("a call chain needs an ip"))?;
            frames.extend(usual_opening(*ip));
        }
        let own;
        (own, rest) = rest.split_at((shape >> 1) as usize);
        frames.extend_from_slice(own);
        let shared = depth as usize - (frames.len() - start);
        if shared > depth_before {
            return Err(input.malformed("a call chain shares more than the one before has"));
        }
        frames.extend_from_within(start - shared..start);
        depth_before = depth as usize;
    }
    Ok(())
}
