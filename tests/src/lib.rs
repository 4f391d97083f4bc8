//! What the end-to-end tests and the benchmarks share.

mod binaries;
mod guest;
mod needs;

pub use binaries::{Run, analyze, binary, rec, report, repository};
pub use guest::{Arch, Guest, GuestRun, static_rec};
pub use needs::{corpus, perf, skip, tool};
