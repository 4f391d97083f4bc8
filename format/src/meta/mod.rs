//! What a recording says about itself, stored as JSON.
//!
//! Readers ignore keys that they do not know and default the ones that are missing, so a field can
//! be added without a new format version. What could not be found out is `None`.

mod event;
mod machine;
mod meaning;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use event::{Event, Role, Scope, SelfTest};
pub use machine::{Cpu, Machine, Node};
pub use meaning::Meaning;

/// Everything needed to interpret the chunks of a segment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Random, and the same in every segment and file of one run of the recorder.
    pub recording: String,
    /// Counts up from 0. A checkpoint that repeats a number replaces the earlier copy.
    pub segment: u32,
    /// Name and version of the writer.
    pub recorder: String,
    pub command_line: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// When this segment's measuring began.
    pub start: Instant,
    pub machine: Machine,
    /// What was watched, in words: "all CPUs", "pid 4242".
    pub target: String,
    /// How often counters were read; `None` if only at the start and the end.
    pub interval_ns: Option<u64>,
    /// Chunks name an event by its index here. Later checkpoints may append, never reorder.
    pub events: Vec<Event>,
    pub witness: Option<Witness>,
    /// What was wanted and not recorded, each a sentence with its cause.
    pub left_out: Vec<String>,
}

/// One moment on both clocks. Every `time_ns` of a recording is `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instant {
    pub time_ns: u64,
    /// Nanoseconds since 1970, UTC.
    pub wall_ns: i64,
}

/// The thread that spun on one CPU and timed the gaps in its clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Witness {
    pub cpu: u32,
    /// Shorter gaps were not recorded.
    pub threshold_ns: u64,
    /// The event read after each gap; `None` if the machine has no SMI counter.
    pub smi_counter: Option<String>,
}

/// Something rare that the recorder noticed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// The wall clock was stepped, or the machine slept: this pair holds from now on.
    Clock(Instant),
    /// Nothing was measured in this span: on one CPU or all, for one event or all.
    Unwatched { start_ns: u64, end_ns: u64, cpu: Option<u32>, event: Option<u32>, cause: String },
    /// A sentence for the reader of the reports.
    Remark { time_ns: u64, text: String },
    #[serde(other)]
    Unknown,
}

/// The last frame of a file that was closed cleanly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    /// When measuring stopped.
    pub time_ns: u64,
    /// The recorder's own user and system time since it started.
    pub recorder_cpu_ns: Option<u64>,
    pub recorder_peak_bytes: Option<u64>,
    /// The command's exit status, as a shell would give it.
    pub exit_status: Option<i32>,
}
