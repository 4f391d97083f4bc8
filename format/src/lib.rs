//! The `.pmu` recording format, and the one decoder of the kernel's perf records.
//!
//! This crate knows bytes: it makes no system call and never panics on input. `docs/format.md`
//! specifies what it reads and writes.

pub mod catalog;
pub mod chunk;
mod codec;
pub mod cpu_list;
mod cursor;
mod encoder;
mod error;
pub mod frame;
pub mod limits;
pub mod meta;
pub mod perf;
pub mod symbols;
mod vector;

pub use cursor::{Cursor, put_varint};
pub use encoder::Encoder;
pub use error::{Error, Result};
