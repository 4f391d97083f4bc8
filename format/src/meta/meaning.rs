//! What an event measures, whatever a vendor or a tool calls it.

use serde::{Deserialize, Serialize};

macro_rules! meanings {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Meaning {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
            /// Written by a newer release.
            #[serde(other, rename = "unknown")]
            Unknown,
        }

        impl Meaning {
            pub const ALL: &[Meaning] = &[$(Meaning::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Meaning::$variant => $name,)*
                    Meaning::Unknown => "unknown",
                }
            }
        }
    };
}

meanings! {
    Cycles = "cycles",
    /// Ticks at the TSC's rate while the CPU is not halted.
    RefCycles = "ref_cycles",
    Instructions = "instructions",
    Branches = "branches",
    BranchMisses = "branch_misses",
    TakenBranches = "taken_branches",
    L1Hits = "l1_hits",
    L1Misses = "l1_misses",
    /// Hits and misses together, where a CPU does not count hits apart.
    L1Accesses = "l1_accesses",
    L2Hits = "l2_hits",
    L2Misses = "l2_misses",
    L2Accesses = "l2_accesses",
    L3Hits = "l3_hits",
    L3Misses = "l3_misses",
    L3Accesses = "l3_accesses",
    /// Sampled loads with their latency and source.
    MemLoads = "mem_loads",
    /// The counting leader without which some Intel cores refuse `MemLoads`.
    MemLoadsAux = "mem_loads_aux",
    MemStores = "mem_stores",
    /// AMD IBS: sampled operations of every kind.
    MemOps = "mem_ops",
    /// Nanoseconds, from `cpu-clock` or `task-clock`.
    CpuClock = "cpu_clock",
    PageFaults = "page_faults",
    Smi = "smi",
    Aperf = "aperf",
    Mperf = "mperf",
    Tsc = "tsc",
    /// Length of the timed chains of dependent adds, in cycles.
    ProbeCycles = "probe_cycles",
    /// How long those chains took.
    ProbeNs = "probe_ns",
    /// Idle and I/O wait, from the kernel's accounting.
    IdleNs = "idle_ns",
    /// Time that the hypervisor gave to others, from the kernel's accounting.
    StealNs = "steal_ns",
    /// Times that a core was throttled for heat.
    CoreThrottles = "core_throttles",
    PackageThrottles = "package_throttles",
    /// Times that a core or package was throttled at its power limit.
    PowerThrottles = "power_throttles",
    /// In joules, once scaled.
    PackageEnergy = "package_energy",
    /// TSC ticks that a core spent in one C-state; the event's name says which.
    CoreSleep = "core_sleep",
    PackageSleep = "package_sleep",
    /// A gauge: the highest frequency that the governor may ask for.
    LimitKhz = "limit_khz",
    /// Gauges that turbostat worked out from counters that it does not log.
    LoggedBusyPercent = "logged_busy_percent",
    LoggedAvgMhz = "logged_avg_mhz",
    LoggedBusyMhz = "logged_busy_mhz",
    LoggedPackageWatts = "logged_package_watts",
    LoggedCoreSleepPercent = "logged_core_sleep_percent",
    /// A gauge: the share of cycles that `perf stat --smi-cost` put down to SMIs.
    LoggedSmiPercent = "logged_smi_percent",
}

impl Meaning {
    pub fn named(name: &str) -> Option<Meaning> {
        Meaning::ALL.iter().copied().find(|meaning| meaning.name() == name)
    }
}
