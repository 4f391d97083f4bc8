//! The figures of any set of recordings, from their derived tables.

use std::collections::BTreeSet;

use crate::dataset::Recording;
use crate::report::derived::{Derived, TotalRow};
use crate::report::distribution::{percentile, sorted, weighted_percentile};
use crate::tables::rows;

rows! {
    /// The whole fleet.
    pub struct Figures in "summary" {
        /// How many hosts.
        hosts: i64,
        /// How many recordings.
        recordings: i64,
        /// SMIs, on the hosts that counted them.
        smi_count: Option<i64>,
        /// SMIs for each second of a host.
        smis_per_s: Option<f64>,
        /// The share of the time in SMM, on the hosts that measured it.
        smm_percent: Option<f64>,
        /// The median length of an SMI.
        smi_p50_us: Option<f64>,
        /// The longest SMI.
        smi_max_us: Option<f64>,
        /// The share of the time in which CPUs were not halted.
        busy_percent: Option<f64>,
        /// The clock speed while not halted.
        busy_mhz: Option<f64>,
        /// The band of 100 MHz at or below which 5% of the busy time lay.
        p5_mhz: Option<f64>,
        /// Sampled loads.
        loads: Option<i64>,
        /// Their median latency.
        load_p50_cycles: Option<f64>,
        /// Their 99th percentile.
        load_p99_cycles: Option<f64>,
    }
}

pub type Member<'a> = (&'a Recording, &'a Derived);

pub fn name(recording: &Recording) -> &str {
    recording.host.as_ref().unwrap_or(&recording.id)
}

pub fn figures(members: &[Member]) -> Figures {
    let totals = || members.iter().flat_map(|(_, derived)| &derived.totals);
    let ratio = |pair: fn(&TotalRow) -> Option<(f64, f64)>| {
        totals()
            .filter_map(pair)
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
            .filter(|sums| sums.1 > 0.0)
            .map(|(top, bottom)| top / bottom)
    };
    let costs =
        sorted(members.iter().flat_map(|(_, derived)| &derived.smis).filter_map(|smi| smi.cost_us));
    let loads = || members.iter().flat_map(|(_, derived)| &derived.latencies);
    let latencies: Vec<_> =
        loads().filter_map(|row| Some((row.cycles? as f64, row.samples as f64))).collect();
    let bands = members
        .iter()
        .flat_map(|(_, derived)| &derived.bands)
        .map(|band| (band.band_mhz as f64, band.busy_ns));
    Figures {
        hosts: members.iter().map(|(recording, _)| name(recording)).collect::<BTreeSet<_>>().len()
            as i64,
        recordings: members.len() as i64,
        smi_count: totals().filter_map(|total| total.smis).reduce(i64::saturating_add),
        smis_per_s: ratio(|total| Some((total.smis? as f64 * 1e9, total.smi_watched_ns? as f64))),
        smm_percent: ratio(|total| Some((total.smm_ns? * 100.0, total.smi_watched_ns? as f64))),
        smi_p50_us: percentile(&costs, 50.0),
        smi_max_us: costs.last().copied(),
        busy_percent: ratio(|total| Some((total.busy_ns? * 100.0, total.cpu_ns?))),
        busy_mhz: ratio(|total| Some((total.cycles? * 1e3, total.clocked_ns?))),
        p5_mhz: weighted_percentile(bands.collect(), 5.0),
        loads: loads().map(|row| row.samples).reduce(i64::saturating_add),
        load_p50_cycles: weighted_percentile(latencies.clone(), 50.0),
        load_p99_cycles: weighted_percentile(latencies, 99.0),
    }
}
