//! The binary spellings of a set of CPUs.

use anyhow::Result;
use pmulog_format::Cursor;

use crate::import::cpu_number;

/// "Whichever CPU the task is on", in a list.
const ANY_CPU: u16 = u16::MAX;

/// A list, a mask or a range. It is empty for an event that follows a task to any CPU.
pub fn from_record(mut input: Cursor) -> Result<Vec<u32>> {
    let (spelling, count) = (input.u16()?, u64::from(input.u16()?));
    match spelling {
        0 => {
            let list = input.take(2 * count)?.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            list.filter(|&cpu| cpu != ANY_CPU).map(|cpu| cpu_number(cpu.into())).collect()
        }
        1 => {
            let word_bytes = u64::from(input.u16()?);
            let _padding = input.take(if word_bytes == 8 { 4 } else { 0 })?;
            set_bits(input.take(count * word_bytes)?).map(cpu_number).collect()
        }
        2 => {
            let range = input.u16()?..=input.u16()?;
            range.filter(|&cpu| cpu != ANY_CPU).map(|cpu| cpu_number(cpu.into())).collect()
        }
        _ => Ok(Vec::new()),
    }
}

pub fn set_bits(mask: &[u8]) -> impl Iterator<Item = u64> {
    (0..8 * mask.len() as u64).filter(|bit| mask[*bit as usize / 8] >> (bit % 8) & 1 == 1)
}
