//! What the end-to-end tests and the benchmarks share.

mod binaries;
mod needs;

pub use binaries::{Run, analyze, binary, rec, report, repository};
pub use needs::{corpus, perf, skip, tool};
