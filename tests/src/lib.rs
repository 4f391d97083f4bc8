//! What the end-to-end tests and the benchmarks share.

mod binaries;
mod fake;
mod guest;
mod json;
mod median;
mod needs;
mod parquet;
mod recording;
pub mod simulate;

pub use binaries::{Run, analyze, binary, rec, report, repository};
pub use fake::Fake;
pub use guest::{Arch, Guest, GuestRun, static_rec};
pub use json::{assert_near, rows};
pub use median::median;
pub use needs::{corpus, header, perf, skip, tool};
pub use parquet::table;
pub use recording::{Reading, Recording, compile, program_source, status_bytes};
