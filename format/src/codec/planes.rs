//! Byte planes: every value's lowest byte, then every value's second byte, and so on.
//!
//! Bytes of equal weight resemble each other, so each plane compresses far better alone. Planes
//! that are all zero are left out.

use super::{Packer, read_blob};
use crate::vector::{fill, widely};
use crate::{Cursor, Result};

impl Packer {
    pub(super) fn planes(&mut self, values: &[u64], out: &mut Vec<u8>) -> Result<()> {
        let used = widely(|| values.iter().fold(0, |bits, value| bits | value)).to_le_bytes();
        let present = (0..8).filter(|&plane| used[plane] != 0);
        out.push(present.clone().fold(0, |mask, plane| mask | 1 << plane));
        let mut bytes = std::mem::take(&mut self.plane);
        bytes.resize(values.len(), 0);
        for plane in present {
            widely(|| fill(&mut bytes, values.iter().map(|value| (value >> (8 * plane)) as u8)));
            self.blob(&bytes, out)?;
        }
        self.plane = bytes;
        Ok(())
    }
}

pub(super) fn read(input: &mut Cursor, count: usize, values: &mut Vec<u64>) -> Result<()> {
    let mask = input.u8()?;
    values.clear();
    values.resize(count, 0);
    for plane in (0..8).filter(|plane| mask >> plane & 1 == 1) {
        let bytes = read_blob(input)?;
        if bytes.len() != count {
            return Err(input.malformed("a byte plane has the wrong length"));
        }
        for (value, &byte) in values.iter_mut().zip(bytes.iter()) {
            *value |= u64::from(byte) << (8 * plane);
        }
    }
    Ok(())
}
