//! Call chains, innermost frame first, each stored as what differs from the chain before.
//!
//! ```text
//! before:  [user] f g h main       shared = 2 (h main)
//! this:    [user] x y z h main     [user] and x are implied by the row's `ip`: fresh = y z
//! ```

use super::{Packer, dictionary, planes};
use crate::perf::{CONTEXT_KERNEL, CONTEXT_USER};
use crate::{Cursor, Result};

#[derive(Default)]
pub(super) struct Scratch {
    shapes: Vec<u64>,
    fresh: Vec<u64>,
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

impl Packer {
    /// `depths` must add up to the length of `frames`. `ips` may be empty.
    pub fn stacks(
        &mut self,
        frames: &[u64],
        depths: &[u64],
        ips: &[u64],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut scratch = std::mem::take(&mut self.stacks);
        scratch.shapes.clear();
        scratch.fresh.clear();
        let (mut rest, mut before) = (frames, &frames[..0]);
        for (row, &depth) in depths.iter().enumerate() {
            let chain;
            (chain, rest) = rest.split_at(depth as usize);
            let opened = ips.get(row).and_then(|&ip| chain.strip_prefix(&usual_opening(ip)));
            let body = opened.unwrap_or(chain);
            let fresh = body.len() - shared_ending(body, before);
            scratch.shapes.push((fresh as u64) << 1 | u64::from(opened.is_some()));
            scratch.fresh.extend_from_slice(&body[..fresh]);
            before = chain;
        }
        self.planes(&scratch.shapes, out)?;
        self.dictionary(&scratch.fresh, out)?;
        self.stacks = scratch;
        Ok(())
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
