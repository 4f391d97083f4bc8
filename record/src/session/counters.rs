//! The reads of one group that are waiting to be sealed, and the latest of each CPU.

use pmulog_format::chunk::Reads;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub time_ns: u64,
    pub series: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl Row {
    /// For values that are never multiplexed.
    pub fn elapsed(began_ns: u64, time_ns: u64) -> Row {
        let enabled_ns = time_ns - began_ns;
        Row { time_ns, series: 0, enabled_ns, running_ns: enabled_ns }
    }
}

#[derive(Default)]
pub struct Counters {
    pub unsealed: Reads,
    latest: FxHashMap<Option<u32>, (Row, Vec<u64>)>,
}

impl Counters {
    /// The row that a new one would continue.
    pub fn before(&self, cpu: Option<u32>, row: &Row) -> Option<&(Row, Vec<u64>)> {
        self.latest.get(&cpu).filter(|(latest, _)| latest.series == row.series)
    }

    pub fn push(&mut self, cpu: Option<u32>, row: Row, values: &[u64]) {
        let Row { time_ns, series, enabled_ns, running_ns } = row;
        self.unsealed.push(time_ns, cpu, series, (enabled_ns, running_ns), values);
        let latest = self.latest.entry(cpu).or_default();
        latest.0 = row;
        values.clone_into(&mut latest.1);
    }

    /// A new segment begins with the last row of the one before, so no interval falls between.
    pub fn repeat_baselines(&mut self) {
        for (cpu, (row, values)) in self.latest.clone() {
            self.push(cpu, row, &values);
        }
    }
}
