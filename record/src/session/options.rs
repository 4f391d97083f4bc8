//! The flags that say how a plan is carried out and where the result goes.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "session")]
pub struct Options {
    /// Write to FILE, or to standard output with `-` [default: a new .pmu name]
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,

    /// Stop after this long, such as 10s or 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,

    /// Spin on this CPU, and time every gap in its clock
    #[arg(long, value_name = "CPU")]
    pub witness: Option<u32>,
}
