//! Each value as 0, "the next literal", or as n, "the same as the nth literal".
//!
//! The encoder remembers literals in a small direct-mapped cache and writes one again after it was
//! evicted. That costs a few bytes, and keeps the lookup within the processor's cache.

use std::hint::select_unpredictable;

use super::{Packer, delta, planes};
use crate::cursor::put_varint;
use crate::{Cursor, Result, limits};

const CACHE_BITS: u32 = 13;

#[derive(Default)]
pub(super) struct Scratch {
    /// A literal's number, counted from 1; 0 in an empty slot.
    cache: Vec<u32>,
    /// By number, so the first is no literal.
    literals: Vec<u64>,
    references: Vec<u64>,
}

impl Packer {
    pub(super) fn dictionary(&mut self, values: &[u64], out: &mut Vec<u8>) -> Result<()> {
        let mut scratch = std::mem::take(&mut self.dictionary);
        let Scratch { cache, literals, references } = &mut scratch;
        cache.clear();
        cache.resize(1 << CACHE_BITS, 0);
        literals.resize(literals.len().max(values.len() + 1), 0);
        references.resize(references.len().max(values.len()), 0);
        let (mut count, cache) = (0, &mut cache[..1 << CACHE_BITS]);
        // Without a branch: whether a value is known is as good as random.
        for (reference, &value) in references.iter_mut().zip(values) {
            let hash = value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
            let number = cache[hash as usize];
            let is_known = (number != 0) & (literals[number as usize] == value);
            literals[count as usize + 1] = value;
            count += u32::from(!is_known);
            cache[hash as usize] = select_unpredictable(is_known, number, count);
            *reference = select_unpredictable(is_known, number, 0).into();
        }
        put_varint(out, count.into());
        self.deltas(&literals[1..=count as usize], out)?;
        self.planes(&references[..values.len()], out)?;
        self.dictionary = scratch;
        Ok(())
    }
}

pub(super) fn read(input: &mut Cursor, count: usize, values: &mut Vec<u64>) -> Result<()> {
    let size = limits::check("a dictionary's size", input.varint()?, count)?;
    let mut literals = Vec::new();
    delta::read(input, size, &mut literals)?;
    planes::read(input, count, values)?;
    let mut introduced = 0;
    for value in values {
        introduced += u64::from(*value == 0);
        let number = if *value == 0 { introduced } else { *value };
        let literal = literals.get((number - 1) as usize);
        *value =
            *literal.ok_or_else(|| input.malformed("a reference is outside its dictionary"))?;
    }
    Ok(())
}
