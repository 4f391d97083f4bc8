//! Reads each kind of input as a [`Source`]. The kind is told from the content.
//!
//! Nothing here uses the rest of this crate: `fuzz/` compiles it alone, without polars.

mod fingerprint;
mod input;
mod log;
mod meaning;
mod perf_data;
mod pmu;
mod source;
mod text_file;
mod totals;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use pmulog_format::{frame, limits};

pub use fingerprint::has_grown_from;
pub use input::Input;
pub use perf_data::head_of_directory;
use source::BLOCK_VALUES;
pub use source::{Count, Description, EmitReading, EmitSamples, Gap, Place, Reading, Source};
pub use text_file::read_text;
pub use totals::counter_ids;

/// The most events that a perf.data file or a log may have.
const EVENT_LIMIT: usize = 1 << 14;

/// How compressed files begin, and what expands each.
const COMPRESSED: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"\xfd7zXZ", "xz"), (b"BZh9", "bzip2")];

/// What some inputs do not say themselves.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Options {
    /// The length of each interval, for a turbostat log that does not give it
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub interval: Option<Duration>,

    /// The processor that a log is from, such as GenuineIntel-6-6A-6, so that raw codes such as
    /// r01d1 are understood
    #[arg(long, value_name = "VENDOR-FAMILY-MODEL-STEPPING")]
    pub cpu_id: Option<String>,
}

/// The recordings in one file: nearly always one.
pub fn open(path: &Path, options: &Options) -> Result<Vec<Box<dyn Source>>> {
    let head = head_of_directory(path);
    let path = head.as_deref().unwrap_or(path);
    let mut sources = read(Input::open(path)?, path, options)?;
    for source in &mut sources {
        let checkpoint = &mut source.description_mut().checkpoint;
        let cpu_id = &mut checkpoint.machine.cpu_id;
        *cpu_id = cpu_id.take().or_else(|| options.cpu_id.clone());
        meaning::assign(checkpoint);
    }
    Ok(sources)
}

/// Whether a regular file is a `.pmu` or a perf.data file.
pub fn is_recording(path: &Path) -> bool {
    Input::open(path)
        .is_ok_and(|input| frame::is_recording(&input) || perf_data::is_perf_data(&input))
}

fn read(input: Input, path: &Path, options: &Options) -> Result<Vec<Box<dyn Source>>> {
    if frame::is_recording(&input) {
        return pmu::open(input);
    }
    if perf_data::is_perf_data(&input) {
        return Ok(vec![Box::new(perf_data::PerfData::open(input, path)?)]);
    }
    ensure!(!input.is_empty(), "this file is empty");
    if let Some((_, tool)) = COMPRESSED.iter().find(|(magic, _)| input.starts_with(magic)) {
        bail!("this file is compressed: use `{tool} -dc FILE | analyze -`");
    }
    // Text has no three zero bytes in a row, even in UTF-16.
    let is_text = !input[..input.len().min(1024)].windows(3).any(|bytes| bytes == [0; 3]);
    let logs = if is_text { log::read(&input, options)? } else { Vec::new() };
    ensure!(
        !logs.is_empty(),
        "this is not a .pmu recording, a perf.data file, or a log of perf stat or turbostat"
    );
    Ok(logs)
}

fn cpu_number(number: u64) -> Result<u32> {
    Ok(limits::check("a CPU's number", number, limits::CPUS - 1)? as u32)
}
