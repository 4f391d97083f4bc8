//! What can be wrong with bytes.

pub type Result<T> = std::result::Result<T, Error>;

/// Offsets count from the start of the record or payload that was being read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{wanted} bytes are needed at offset {offset}, and {left} are left")]
    Truncated { offset: usize, wanted: u64, left: usize },
    #[error("{what}, at offset {offset}")]
    Malformed { what: &'static str, offset: usize },
    #[error("{what} is {found}, and the limit is {limit}")]
    PastLimit { what: &'static str, found: u64, limit: usize },
    #[error("the checksum of the frame at offset {offset} is wrong")]
    Checksum { offset: usize },
    #[error("it uses {0}, which this release does not know: upgrade pmulog")]
    TooNew(String),
    #[error("zstd: {0}")]
    Zstd(#[from] std::io::Error),
    #[error("{0}")]
    Io(std::io::Error),
    #[error("metadata: {0}")]
    Json(#[from] serde_json::Error),
    #[error("ELF: {0}")]
    Elf(#[from] object::Error),
}
