//! Small tables that `convert` works out for each input, and that add up exactly across a fleet.

use std::collections::BTreeMap;

use anyhow::Result;

use super::smi::{self, SmiRow};
use super::{Kind, freq, mem};
use crate::dataset::{Dataset, Part, Recording, Tables};
use crate::tables::{Row, Schema, rows};

rows! {
    /// One row for each input: sums from which a fleet's rates and means follow.
    pub struct TotalRow in "totals" {
        /// For how long SMIs were counted.
        smi_watched_ns: Option<i64>,
        /// How many there were; null without a counter.
        smis: Option<i64>,
        /// Their lengths, added up; null if not measured.
        smm_ns: Option<f64>,
        /// The time, summed over CPUs, whose busy share is known.
        cpu_ns: Option<f64>,
        /// The part of it in which they were not halted.
        busy_ns: Option<f64>,
        /// The busy time whose clock speed is known.
        clocked_ns: Option<f64>,
        /// The cycles in that time.
        cycles: Option<f64>,
    }

    /// Busy time in each band of 100 MHz, summed over CPUs.
    pub struct BandRow in "frequency_bands" {
        /// The middle of the band.
        band_mhz: i64,
        /// The busy time at those speeds.
        busy_ns: f64,
    }

    /// How many sampled loads from each source had each latency.
    pub struct LatencyRow in "latency_histograms" {
        /// Where the data came from.
        source: String,
        /// The latency in core cycles; null where the processor measured none.
        cycles: Option<i64>,
        /// How many loads.
        samples: i64,
    }
}

#[derive(Default)]
pub struct Derived {
    pub totals: Vec<TotalRow>,
    pub smis: Vec<SmiRow>,
    pub bands: Vec<BandRow>,
    pub latencies: Vec<LatencyRow>,
}

impl Derived {
    /// As `convert` stored them or, for an unconverted input, worked out now.
    pub fn of(recording: &Recording) -> Result<Derived> {
        if recording.filter.narrows() || recording.parts.iter().any(|part| part.ingest().is_some())
        {
            return Derived::measure(recording);
        }
        let mut all = Derived::default();
        for part in &recording.parts {
            all.totals.extend(part.derived()?);
            all.smis.extend(part.derived()?);
            all.bands.extend(part.derived()?);
            all.latencies.extend(part.derived()?);
        }
        Ok(all)
    }

    fn measure(recording: &Recording) -> Result<Derived> {
        let (mut derived, mut total) = (Derived::default(), TotalRow::default());
        if let Some(measured) = smi::measure_if_any(recording)? {
            (total.smis, total.smi_watched_ns) =
                (measured.count, measured.watched_ns.filter(|_| measured.count.is_some()));
            total.smm_ns = measured.stall_us().map(|us| us * 1e3);
            derived.smis = measured.smis;
        }
        if freq::can_use(recording) && recording.info.timed {
            let (mut sums, mut bands) = (freq::Totals::default(), BTreeMap::new());
            freq::clocks_in_turn(recording, |clocks| {
                sums =
                    freq::Totals::merged(clocks.iter().map(|clock| &clock.totals).chain([&sums]));
                for band in
                    freq::bands(&freq::spreads(recording, &clocks).iter().collect::<Vec<_>>())
                {
                    if let Some(busy_s) = band.busy_s {
                        *bands.entry(band.band_mhz).or_default() += busy_s * 1e9;
                    }
                }
            })?;
            (total.cpu_ns, total.busy_ns) =
                sums.busy.get().map(|_| (sums.busy.weight, sums.busy.sum)).unzip();
            (total.clocked_ns, total.cycles) =
                sums.mhz.get().map(|_| (sums.mhz.weight, sums.mhz.sum / 1e3)).unzip();
            derived.bands = bands
                .into_iter()
                .map(|(band_mhz, busy_ns)| BandRow { band_mhz, busy_ns })
                .collect();
        }
        if Kind::Mem.can_use(recording) {
            let mut histogram: BTreeMap<_, i64> = BTreeMap::new();
            for load in mem::load_latencies(recording, None)? {
                *histogram.entry((load.source.name(), load.cycles)).or_default() += load.samples;
            }
            let row = |((source, cycles), samples): ((&str, _), _)| LatencyRow {
                source: source.into(),
                cycles,
                samples,
            };
            derived.latencies = histogram.into_iter().map(row).collect();
        }
        derived.totals.push(total);
        Ok(derived)
    }
}

/// Adds an input's derived tables to those that `convert` is writing.
pub fn write(part: Part, tables: &mut Tables) -> Result<()> {
    let dataset = Dataset::of(vec![part], &Default::default(), Default::default())?;
    let Derived { totals, smis, bands, latencies } = Derived::measure(&dataset.recordings[0])?;
    tables.write(&totals)?;
    tables.write(&smis)?;
    tables.write(&bands)?;
    tables.write(&latencies)
}

/// Every table of a dataset.
pub fn all_schemas() -> Vec<Schema> {
    let derived = [TotalRow::schema(), SmiRow::schema(), BandRow::schema(), LatencyRow::schema()];
    crate::tables::schemas().into_iter().chain(derived).collect()
}
