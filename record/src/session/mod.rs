//! Carries a plan out: opens its events, drains them, and writes the recording.

mod options;

use std::ffi::OsString;
use std::process::ExitCode;

pub use options::Options;

use crate::plan::Plan;

/// Records until the command exits, the duration is over, or a signal says to stop.
pub fn run(_plan: Plan, _options: &Options, _command: &[OsString]) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this build cannot record yet")
}
