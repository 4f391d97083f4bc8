//! The tables of measurements, other than samples and branches.

use std::sync::Arc;

use super::{Address, rows};

rows! {
    /// One row for each read of each event on each CPU.
    pub struct CounterRow in "counters" {
        /// The end of the interval.
        time_ns: i64,
        /// The measured length of the interval.
        duration_ns: Option<i64>,
        /// The CPU; null for tasks, and for a log's sums over several CPUs.
        cpu: Option<i32>,
        /// The core, for a log's sums by core.
        core: Option<i32>,
        /// The package, for a log's sums by core or package.
        package: Option<i32>,
        /// The node, for a log's sums by node.
        node: Option<i32>,
        /// The event's name.
        event: Arc<str>,
        /// Its key in `events`.
        event_id: i32,
        /// How far the counter moved; null where the input only has a scaled value.
        delta: Option<i64>,
        /// How long it was enabled in the interval.
        enabled_ns: Option<i64>,
        /// How long it really counted.
        running_ns: Option<i64>,
        /// The share of the enabled time in which it counted.
        coverage_percent: Option<f64>,
        /// `delta` scaled to the enabled time, in the event's unit. Null if it never ran, was reset, or failed its self-test.
        value: Option<f64>,
    }

    /// What the counters of one CPU say of its clock and its SMIs in one interval.
    pub struct IntervalRow in "intervals" {
        /// The end of the interval.
        time_ns: i64,
        /// The measured length of the interval.
        duration_ns: Option<i64>,
        /// The CPU; null for tasks, and for a log's sums over several CPUs.
        cpu: Option<i32>,
        /// How many CPUs a sum covers, where the log says.
        cpus: Option<i32>,
        /// Where the clock figures come from, such as `aperf/mperf` or `probed`.
        method: Option<Arc<str>>,
        /// The share of the interval in which the CPU was not halted.
        busy_percent: Option<f64>,
        /// Cycles for each microsecond of the whole interval.
        avg_mhz: Option<f64>,
        /// The clock speed while it was not halted; null if it was halted throughout.
        busy_mhz: Option<f64>,
        /// The share of the interval that the hypervisor gave to others.
        steal_percent: Option<f64>,
        /// How far the SMI counter moved.
        smis: Option<i64>,
        /// Cycles while not halted, SMM included.
        aperf: Option<i64>,
        /// `aperf` less the core's cycle count, where both counted throughout.
        uncounted_cycles: Option<i64>,
    }

    /// Gaps in the clock of the witness, each with the read of the SMI counter that followed it.
    pub struct StallRow in "stalls" {
        /// When the gap began.
        time_ns: i64,
        /// Its length; 0 for a read that no gap led to.
        gap_ns: i64,
        /// How long the read took. The witness is blind meanwhile.
        read_ns: i64,
        /// How far the SMI counter had moved; null without one.
        smis: Option<i64>,
        /// Another task ran in the witness's place, so an SMI here may be far shorter than the gap.
        preempted: bool,
    }

    /// The frames of each distinct call chain.
    pub struct StackRow in "stacks" {
        /// The key by which `samples` names it.
        stack_id: i64,
        /// 0 for the innermost frame.
        depth: i32,
        /// The sampled address, or a return address.
        ip: Address,
        /// Its key in `mappings`.
        mapping_id: Option<i64>,
        /// Its key in `symbols`.
        symbol_id: i64,
    }
}
