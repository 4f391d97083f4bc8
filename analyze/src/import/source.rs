//! What every importer gives: a description, blocks of raw samples, and counter readings.

use anyhow::Result;
use pmulog_format::chunk::{Fields, PageNode, Samples, Sideband, Stall};
use pmulog_format::meta::{Checkpoint, End, Instant};
use pmulog_format::symbols::SymbolTable;

pub trait Source: Send + Sync {
    fn description(&self) -> &Description;

    fn description_mut(&mut self) -> &mut Description;

    /// How many blocks the samples fall into. Threads take one at a time, and each becomes one
    /// Parquet row group, so a block holds about [`BLOCK_VALUES`] words of samples.
    fn sample_blocks(&self) -> usize {
        0
    }

    /// Calls `emit` with an event's index and some of its samples, until the block is done.
    /// Batches of a few thousand rows stay in the processor's cache.
    fn read_samples(&self, _block: usize, _wanted: Fields, _emit: &mut EmitSamples) -> Result<()> {
        Ok(())
    }

    /// Calls `emit` with every reading. Those of one CPU and event come in the order of time.
    fn read_counters(&self, _emit: &mut EmitReading) -> Result<()> {
        Ok(())
    }

    /// The same, but readings without a count of a `wanted` event may be left out.
    fn read_counters_of(&self, _wanted: &[bool], emit: &mut EmitReading) -> Result<()> {
        self.read_counters(emit)
    }

    /// The resets that only reading the counters reveals, and that the description therefore lacks.
    fn resets(&self) -> Result<Vec<Gap>> {
        Ok(Vec::new())
    }
}

pub const BLOCK_VALUES: usize = 1 << 20;

pub type EmitSamples<'a> = dyn FnMut(usize, &Samples) -> Result<()> + 'a;
pub type EmitReading<'a> = dyn FnMut(&Reading) -> Result<()> + 'a;

/// Everything about a recording but its samples and counts.
#[derive(Debug, Default)]
pub struct Description {
    /// `pmu`, `perf.data`, `perf stat` or `turbostat`.
    pub format: &'static str,
    /// Its `recording` is the same whenever the same input is read, and differs between inputs.
    /// `start.time_ns` is when measuring began; `start.wall_ns` is 0 where that is not known.
    pub checkpoint: Checkpoint,
    /// Its `time_ns` is the last moment measured, also in a recording that was cut.
    pub end: End,
    /// Whether samples and readings have real times. If not, every time is 0.
    pub timed: bool,
    /// Ended cleanly, and undamaged.
    pub complete: bool,
    /// The size of the input, by which a file that has grown is told from one already converted.
    pub input_bytes: u64,
    /// The number of sample records of each event.
    pub samples: Vec<u64>,
    /// In any order. Mappings carry their build id wherever the input gives one.
    pub sideband: Vec<Sideband>,
    pub symbols: Vec<SymbolTable>,
    pub stalls: Vec<Stall>,
    pub page_nodes: Vec<PageNode>,
    pub gaps: Vec<Gap>,
    /// Later moments from which the wall clock stood differently to the recording's clock.
    pub clock_steps: Vec<Instant>,
    /// Sentences about damage or doubt. They head every report.
    pub warnings: Vec<String>,
    /// Sentences that only `info` shows.
    pub remarks: Vec<String>,
}

/// A span in which something was not measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub start_ns: u64,
    pub end_ns: u64,
    /// `None` for every CPU, or every event.
    pub cpu: Option<u32>,
    pub event: Option<u32>,
    pub cause: String,
}

impl Gap {
    /// The cause where a count was impossible.
    pub const RESET: &str = "the counter was reset";
    /// The most that are listed of one kind, where each reading could have one.
    pub(super) const LIMIT: usize = 1 << 16;

    /// The interval of a reading, as not measured by one event.
    pub(super) fn reset(reading: &Reading, event: u32) -> Gap {
        Gap {
            start_ns: reading.time_ns.saturating_sub(reading.duration_ns.unwrap_or(0)),
            end_ns: reading.time_ns,
            cpu: reading.place.cpu,
            event: Some(event),
            cause: Gap::RESET.into(),
        }
    }
}

/// The counts that were taken together, in one place, over one interval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The end of the interval.
    pub time_ns: u64,
    pub duration_ns: Option<u64>,
    pub place: Place,
    pub counts: Vec<Count>,
}

/// One CPU; or a core, package or node as a whole; or, with none of them, all that was watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub cpu: Option<u32>,
    pub core: Option<u32>,
    pub package: Option<u32>,
    pub node: Option<u32>,
    /// How many CPUs were summed, where `cpu` is `None` and the input says.
    pub cpus: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    /// An index into the checkpoint's events.
    pub event: u32,
    /// What the counter itself advanced by. `None` where the input only has a scaled value.
    pub delta: Option<u64>,
    pub enabled_ns: Option<u64>,
    pub running_ns: Option<u64>,
    /// The share of the interval for which it ran, from 0 to 1, where the input gives that and no
    /// times.
    pub coverage: Option<f64>,
    /// In the event's unit, scaled to the whole interval. `None` if it never ran or is not
    /// supported, or if the counter was reset.
    pub value: Option<f64>,
}

impl Count {
    /// The share of its enabled time in which the counter ran, from its times or as it was given.
    pub fn share(&self) -> Option<f64> {
        let Some((enabled_ns, running_ns)) = self.enabled_ns.zip(self.running_ns) else {
            return self.coverage;
        };
        Some(if running_ns >= enabled_ns { 1.0 } else { running_ns as f64 / enabled_ns as f64 })
    }
}
