//! The bounds that readers check before they allocate, and that writers keep to.

use crate::{Error, Result};

/// Bytes in a frame's payload, before or after decompression.
pub const PAYLOAD_BYTES: usize = 256 << 20;
/// Rows in a chunk.
pub const CHUNK_ROWS: usize = 1 << 16;
/// Values in all the columns of a chunk together.
pub const CHUNK_VALUES: usize = 1 << 23;
/// Columns in a chunk.
pub const CHUNK_COLUMNS: usize = 1 << 10;
/// CPU numbers are below this. Linux allows 8,192.
pub const CPUS: usize = 1 << 15;

/// Returns `found` if it is within `limit`.
pub fn check(what: &'static str, found: u64, limit: usize) -> Result<usize> {
    match usize::try_from(found) {
        Ok(size) if size <= limit => Ok(size),
        _ => Err(Error::PastLimit { what, found, limit }),
    }
}
