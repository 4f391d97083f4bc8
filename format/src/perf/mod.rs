//! The kernel's side: `perf_event_attr`, and the records of a ring or a perf.data file.
//!
//! The layouts are those of `perf_event_open(2)`, little-endian.

mod attr;
mod record;
mod sample;
mod sideband;

pub use attr::{Attr, Weights, read_format, sample_type};
pub use record::{Record, record_type};
pub use sample::SampleDecoder;
pub use sideband::decode_sideband;

/// Call chain entries from this value up are markers, not addresses.
pub const CONTEXT_MAX: u64 = -4095i64 as u64;
/// The entries that follow are kernel addresses.
pub const CONTEXT_KERNEL: u64 = -128i64 as u64;
/// The entries that follow are user addresses.
pub const CONTEXT_USER: u64 = -512i64 as u64;
