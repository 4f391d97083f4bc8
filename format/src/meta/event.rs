//! One event of a recording.

use serde::{Deserialize, Serialize};

use super::Meaning;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// As the user or the preset spelt it. The halves of a hybrid event share their name.
    pub name: String,
    /// What a preset chose it for. Readers work it out from the name and attribute otherwise.
    pub meaning: Option<Meaning>,
    /// The PMU's name in sysfs; `None` for values that do not come from `perf_event_open`.
    pub pmu: Option<String>,
    /// The `perf_event_attr` that the kernel accepted; empty without a PMU.
    #[serde(with = "hex")]
    pub attr: Vec<u8>,
    pub role: Role,
    pub scope: Scope,
    /// Events with one group number were scheduled and read together, in the order listed.
    pub group: u32,
    /// Where it was opened.
    pub cpus: Vec<u32>,
    /// Which run of the command counted it, when the command was rerun to avoid multiplexing.
    pub pass: u32,
    /// A count times `scale` is in `unit`.
    pub scale: Option<f64>,
    pub unit: Option<String>,
    pub self_test: Option<SelfTest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Its records are samples.
    Sampled,
    /// Its reads are running totals.
    Counted,
    /// Its reads are levels, such as a frequency limit.
    Gauge,
    /// It serves the others: a timer that leads a group, or the carrier of mapping records.
    #[default]
    #[serde(other)]
    Support,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Everything that ran on its CPUs.
    #[default]
    Cpus,
    /// A command or process, wherever it ran.
    Tasks,
    /// One cgroup's share of its CPUs.
    Cgroup,
}

/// How a counter did on code whose count is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SelfTest {
    pub passed: bool,
    pub expected: u64,
    pub counted: u64,
    /// The likely mistake, for a counter that failed.
    pub diagnosis: Option<String>,
}
