//! Each value as its distance from the one before, less the column's usual step.

use super::{Packer, planes};
use crate::cursor::put_varint;
use crate::vector::{fill, widely};
use crate::{Cursor, Result};

fn zigzag(value: u64) -> u64 {
    value << 1 ^ (value as i64 >> 63) as u64
}

fn unzigzag(value: u64) -> u64 {
    value >> 1 ^ (value & 1).wrapping_neg()
}

/// The median of a few differences: a timer's period, or the stride of a scan through memory.
fn usual_step(values: &[u64]) -> u64 {
    const PROBES: usize = 31;
    if values.len() < 2 {
        return 0;
    }
    let mut steps: [i64; PROBES] = std::array::from_fn(|probe| {
        let at = probe * (values.len() - 1) / PROBES;
        values[at + 1].wrapping_sub(values[at]) as i64
    });
    *steps.select_nth_unstable(PROBES / 2).1 as u64
}

impl Packer {
    pub(super) fn deltas(&mut self, values: &[u64], out: &mut Vec<u8>) -> Result<()> {
        let Some(&first) = values.first() else { return Ok(()) };
        let step = usual_step(values);
        put_varint(out, first);
        put_varint(out, zigzag(step));
        let mut residuals = std::mem::take(&mut self.residuals);
        residuals.resize(residuals.len().max(values.len()), 0);
        let residual =
            |(v, before): (&u64, &u64)| zigzag(v.wrapping_sub(*before).wrapping_sub(step));
        widely(|| fill(&mut residuals[1..], values[1..].iter().zip(values).map(residual)));
        self.planes(&residuals[..values.len()], out)?;
        self.residuals = residuals;
        Ok(())
    }
}

pub(super) fn read(input: &mut Cursor, count: usize, values: &mut Vec<u64>) -> Result<()> {
    if count == 0 {
        values.clear();
        return Ok(());
    }
    let (first, step) = (input.varint()?, unzigzag(input.varint()?));
    planes::read(input, count, values)?;
    let mut before = first.wrapping_sub(step);
    for value in values {
        before = before.wrapping_add(step.wrapping_add(unzigzag(*value)));
        *value = before;
    }
    Ok(())
}
