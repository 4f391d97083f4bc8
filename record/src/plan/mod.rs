//! What to open, where, and how to read it. A session carries a plan out and decides nothing.

mod admit;
mod json;
mod planner;
mod presets;
pub mod request;
mod sampling;
mod schedule;
mod target;

use std::path::PathBuf;
use std::time::Duration;

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::meta;

pub use request::Request;

use crate::host::Host;

pub struct Plan {
    /// Where to open events and to read sysfs and procfs.
    pub host: Host,
    pub machine: meta::Machine,
    pub target: Target,
    /// The CPUs on which timers and probes may run.
    pub watched_cpus: Vec<u32>,
    pub groups: Vec<Group>,
    /// How often counters are read; `None` for the start and the end only.
    pub interval: Option<Duration>,
    /// No counter gives the clock speed, so it is to be probed.
    pub probe_frequency: bool,
    /// Also read what sysfs and procfs say of idle and stolen time, throttling and limits.
    pub frequency_context: bool,
    /// Idle and stolen time, without which a profile of cycles says nothing of wall time.
    pub accounting: bool,
    /// The counter that a witness on any of its CPUs can read.
    pub smi_counter: Option<PlannedEvent>,
    /// What the default set wanted and this machine cannot give, each with its cause.
    pub left_out: Vec<String>,
    /// Where the plan differs from the request in other ways, for the user to read now.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Whole CPUs. A command only sets the duration.
    Cpus,
    /// The command, with its children.
    Command,
    /// Running processes, with all their threads and their future children.
    Processes(Vec<u32>),
    /// The directory of a cgroup.
    Cgroup(PathBuf),
}

/// Events that the kernel schedules together. The first one leads.
pub struct Group {
    pub events: Vec<PlannedEvent>,
    /// `Cpus` for a group that watches whole CPUs whatever the target is.
    pub scope: meta::Scope,
    /// It is opened once on each; if there are none, once for each task wherever that runs.
    pub cpus: Vec<u32>,
    pub reading: Reading,
    /// The run of the command that counts it; 0 unless the command is rerun.
    pub pass: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Its sampled events write samples to a ring.
    Sampled,
    /// Its leader is a `cpu-clock` timer whose samples carry the group's counts.
    Ticked,
    /// The recorder reads it.
    Polled,
}

#[derive(Clone)]
pub struct PlannedEvent {
    /// The session fills in `attr`, `group`, `scope`, `cpus` and `pass`.
    pub description: meta::Event,
    /// What to measure: type, configs, excludes, precision, pinning, period, the sample fields
    /// that were asked for, and the branch filter. The session adds what it needs to do its job.
    pub attr: perf_event_attr,
}
