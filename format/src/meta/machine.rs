//! The recorded machine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub host: Option<String>,
    /// As `uname -m` prints it.
    pub arch: Option<String>,
    /// As `uname -r` prints it.
    pub kernel: Option<String>,
    pub kernel_command_line: Option<String>,
    /// The marketing name.
    pub cpu_model: Option<String>,
    /// perf's spelling: `GenuineIntel-6-8F-8` (family in decimal, the rest in hex), or Arm's MIDR.
    pub cpu_id: Option<String>,
    pub microcode: Option<String>,
    pub bios_vendor: Option<String>,
    pub bios_version: Option<String>,
    pub bios_date: Option<String>,
    /// The maker's name for the whole system.
    pub product: Option<String>,
    pub virtual_machine: Option<bool>,
    /// Whether core counters stopped in SMM while this was recorded.
    pub freeze_on_smi: Option<bool>,
    pub cpufreq_driver: Option<String>,
    pub cpuidle_driver: Option<String>,
    pub page_bytes: Option<u64>,
    /// The online CPUs. Their numbers may have holes.
    pub cpus: Vec<Cpu>,
    pub nodes: Vec<Node>,
    /// The `perf_event_attr.type` of each PMU, by its name in sysfs.
    pub pmus: BTreeMap<String, u32>,
}

/// One logical CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    pub cpu: u32,
    /// Shared by SMT siblings and by no other CPU of the package.
    pub core: Option<u32>,
    pub package: Option<u32>,
    pub node: Option<u32>,
    /// The core PMU's name, on machines with more than one kind of core.
    pub core_type: Option<String>,
    /// Listed in `isolcpus` or `nohz_full`.
    pub isolated: bool,
    pub governor: Option<String>,
    pub base_khz: Option<u64>,
    pub min_khz: Option<u64>,
    pub max_khz: Option<u64>,
}

/// One NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub node: u32,
    pub memory_bytes: Option<u64>,
    /// The firmware's distance to each node, in the order of `Machine::nodes`.
    pub distances: Vec<u32>,
    /// Physical address ranges: start, and end (exclusive).
    pub physical: Vec<(u64, u64)>,
}
