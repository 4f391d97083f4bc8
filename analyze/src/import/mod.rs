//! Reads each kind of input as a [`Source`]. The kind is told from the content.

mod input;
mod source;
mod totals;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

pub use input::Input;
pub use source::{
    BLOCK_VALUES, Count, Description, EmitReading, EmitSamples, Gap, Place, Reading, Source,
};
pub use totals::{Total, count_between, scale};

/// What some inputs do not say themselves.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Options {
    /// The length of each interval, for a turbostat log that does not give it
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub interval: Option<Duration>,
}

/// The recordings in one file: nearly always one.
pub fn open(path: &Path, _options: &Options) -> Result<Vec<Box<dyn Source>>> {
    let _input = Input::open(path)?;
    bail!("this is not a .pmu recording, a perf.data file, or a log of perf stat or turbostat")
}
