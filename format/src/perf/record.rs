//! A record's header.

use crate::{Cursor, Result};

/// The values of `Record::kind` that the kernel writes and that are decoded here.
pub mod record_type {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const UNTHROTTLE: u32 = 6;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    /// The whole record, with its header.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    pub const HEADER_BYTES: usize = 8;

    /// Reads the next record. After an error the cursor has not moved.
    #[inline]
    pub fn read(input: &mut Cursor<'a>) -> Result<Record<'a>> {
        let header = input.clone().u64()?;
        let size = header >> 48;
        if size < Record::HEADER_BYTES as u64 {
            return Err(input.malformed("a record is shorter than its header"));
        }
        Ok(Record { kind: header as u32, misc: (header >> 32) as u16, bytes: input.take(size)? })
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.bytes.get(Record::HEADER_BYTES..).unwrap_or_default()
    }
}
