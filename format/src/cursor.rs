//! Checked little-endian reads from a byte slice.

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    length: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Cursor { rest: bytes, length: bytes.len() }
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn take(&mut self, wanted: u64) -> Result<&'a [u8]> {
        let split = usize::try_from(wanted).ok().and_then(|at| self.rest.split_at_checked(at));
        let Some((taken, rest)) = split else {
            return Err(Error::Truncated { offset: self.offset(), wanted, left: self.rest.len() });
        };
        self.rest = rest;
        Ok(taken)
    }

    /// `count` 64-bit words, still as bytes.
    #[inline]
    pub fn words(&mut self, count: u64) -> Result<&'a [[u8; 8]]> {
        Ok(self.take(count.saturating_mul(8))?.as_chunks().0)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.as_chunks().0[0])
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Unsigned LEB128.
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(self.malformed("a varint is too long"))
    }

    /// Bytes that follow their varint length.
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    /// A field of `width` bytes that holds text up to its first NUL.
    pub fn text(&mut self, width: u64) -> Result<String> {
        let field = self.take(width)?;
        let end = memchr::memchr(0, field).unwrap_or(field.len());
        Ok(String::from_utf8_lossy(&field[..end]).into_owned())
    }

    pub fn malformed(&self, what: &'static str) -> Error {
        Error::Malformed { what, offset: self.offset() }
    }
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
