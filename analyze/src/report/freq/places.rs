//! Busy share and the distribution of clock speed, for any set of CPUs.

use std::collections::BTreeMap;

use anyhow::Result;
use polars::prelude::{DataFrame, IntoLazy, col, df};
use rayon::prelude::*;

use super::{Clock, Totals};
use crate::dataset::Recording;
use crate::report::coverage::Coverage;
use crate::report::distribution::percentiles;
use crate::report::frames::{counts, floats};
use crate::report::places::{By, Value, keyed};
use crate::report::{Table, words};
use crate::tables::rows;

pub const BAND_MHZ: i64 = 100;

rows! {
    /// The clock of each place.
    pub struct Place in "cpus" {
        /// The share of the time in which it was not halted; of several CPUs, their mean.
        busy_percent: Option<f64>,
        /// Cycles for each microsecond, halted or not: turbostat's Avg_MHz.
        avg_mhz: Option<f64>,
        /// The clock speed while it was not halted: turbostat's Bzy_MHz.
        busy_mhz: Option<f64>,
        /// It ran no faster than this for 5% of its busy time.
        p5_mhz: Option<f64>,
        /// The median speed, by busy time.
        p50_mhz: Option<f64>,
        /// It ran no faster than this for 95% of its busy time.
        p95_mhz: Option<f64>,
        /// From p5 to p95, as a share of the median.
        spread_percent: Option<f64>,
        /// The share of the time that the hypervisor gave to others.
        steal_percent: Option<f64>,
        /// Some CPU of it was busy for at least this share of the time.
        any_busy_at_least_percent: Option<f64>,
        /// And for at most this share.
        any_busy_at_most_percent: Option<f64>,
        /// The share of the time in which it was measured; of several CPUs, the lowest.
        coverage_percent: Option<f64>,
        /// Where the figures come from: `aperf/mperf`, `cycles/ref-cycles`, `turbostat`, `probed`, `not counted` or `not watched`.
        method: String,
        /// Its logical CPUs.
        cpus: String,
    }

    /// Busy time in each band of 100 MHz.
    pub struct Band in "bands" {
        /// The middle of the band.
        band_mhz: i64,
        /// Busy time at those speeds, summed over CPUs; null in an input without times.
        busy_s: Option<f64>,
        /// That as a share of all the place's busy time.
        percent: f64,
    }
}

/// One CPU's totals, and its busy time at each whole MHz.
pub struct Spread<'a> {
    pub recording: &'a Recording,
    pub clock: &'a Clock,
    pub coverage: Coverage,
    busy_ns: BTreeMap<i64, f64>,
}

pub fn spreads<'a>(recording: &'a Recording, clocks: &'a [Clock]) -> Vec<Spread<'a>> {
    let spread = |clock: &'a Clock| {
        let mut busy_ns = BTreeMap::new();
        for (mhz, point) in clock.points.iter().filter_map(|point| Some((point.mhz()?, point))) {
            *busy_ns.entry(mhz.round() as i64).or_default() += point.busy_ns() * clock.cpus;
        }
        let intervals = clock.points.iter().map(|point| (point.start_ns(), point.end_ns));
        Spread { recording, clock, coverage: Coverage::of(recording, intervals), busy_ns }
    };
    clocks.par_iter().map(spread).collect()
}

/// One row for each set of CPUs.
pub fn describe(sets: &[Vec<&Spread>]) -> Result<Vec<Place>> {
    let (mut set, mut mhz, mut busy_ns) = (Vec::new(), Vec::new(), Vec::new());
    for (index, members) in (0i64..).zip(sets) {
        // As shares, so that a nearly idle set is not lost in the running sum of the others.
        let whole_ns: f64 = members.iter().map(|member| member.clock.totals.mhz.weight).sum();
        for (&own_mhz, &ns) in members.iter().flat_map(|member| &member.busy_ns) {
            set.push(index);
            mhz.push(own_mhz);
            busy_ns.push(ns / whole_ns);
        }
    }
    let rows: DataFrame = df!("set" => set, "mhz" => mhz, "busy_ns" => busy_ns)?;
    let wanted = [(5.0, "p5"), (50.0, "p50"), (95.0, "p95")];
    let ranks =
        percentiles(rows.lazy(), &["set"], ("mhz", "busy_ns"), &wanted, vec![col("mhz").max()])?
            .collect()?;
    let mut places: Vec<Place> = sets.iter().map(|members| totals(members)).collect();
    let (p5, p50, p95) = (floats(&ranks, "p5")?, floats(&ranks, "p50")?, floats(&ranks, "p95")?);
    for (row, set) in counts(&ranks, "set")?.into_iter().enumerate() {
        let place = &mut places[set as usize];
        (place.p5_mhz, place.p50_mhz, place.p95_mhz) = (p5[row], p50[row], p95[row]);
        place.spread_percent =
            (|| Some(100.0 * (p95[row]? - p5[row]?) / p50[row].filter(|&mhz| mhz > 0.0)?))();
    }
    Ok(places)
}

fn totals(members: &[&Spread]) -> Place {
    let totals = Totals::merged(members.iter().map(|member| &member.clock.totals));
    let each_busy: Option<Vec<f64>> =
        members.iter().map(|member| member.clock.totals.busy.percent()).collect();
    let methods: std::collections::BTreeSet<_> =
        members.iter().map(|member| member.clock.method).collect();
    Place {
        busy_percent: totals.busy.percent(),
        avg_mhz: totals.avg_mhz.get(),
        busy_mhz: totals.mhz.get(),
        coverage_percent: members.iter().map(|member| member.coverage.percent()).reduce(f64::min),
        steal_percent: totals.steal.percent(),
        any_busy_at_least_percent: each_busy.iter().flatten().copied().reduce(f64::max),
        any_busy_at_most_percent: each_busy.map(|each| each.iter().sum::<f64>().min(100.0)),
        method: methods.iter().map(|method| method.name()).collect::<Vec<_>>().join(", "),
        cpus: words::cpu_list(members.iter().filter_map(|member| member.clock.cpu)),
        ..Place::default()
    }
}

pub fn bands(members: &[&Spread]) -> Vec<Band> {
    let mut busy_ns: BTreeMap<i64, f64> = BTreeMap::new();
    for (mhz, ns) in members.iter().flat_map(|member| &member.busy_ns) {
        // Speeds cluster on round numbers, so each band is centred on one.
        *busy_ns.entry((mhz + BAND_MHZ / 2) / BAND_MHZ * BAND_MHZ).or_default() += ns;
    }
    let whole_ns: f64 = busy_ns.values().sum();
    let is_time = members
        .iter()
        .all(|member| member.recording.info.timed && member.clock.totals.busy.weight > 0.0);
    let band = |(band_mhz, ns): (i64, f64)| Band {
        band_mhz,
        busy_s: is_time.then_some((ns / 1e3).round() / 1e6),
        percent: 100.0 * ns / whole_ns,
    };
    busy_ns.into_iter().map(band).collect()
}

/// The CPUs of each place. Those without a value for the last key are left out.
pub struct Grouped<'a> {
    keys: Vec<By>,
    places: Vec<Vec<Value>>,
    pub members: Vec<Vec<&'a Spread<'a>>>,
}

impl<'a> Grouped<'a> {
    pub fn new(spreads: &'a [Spread<'a>], keys: &[By]) -> Self {
        let keys = By::complete(keys);
        let mut groups: BTreeMap<Vec<Value>, Vec<&Spread>> = BTreeMap::new();
        for spread in spreads {
            let place: Vec<Value> =
                keys.iter().map(|key| key.of_cpu(spread.recording, spread.clock.cpu)).collect();
            if place.last() != Some(&Value::Unknown) {
                groups.entry(place).or_default().push(spread);
            }
        }
        let (places, members) = groups.into_iter().unzip();
        Grouped { keys, places, members }
    }

    /// `unwatched` CPUs get rows without values, after the others.
    pub fn table(
        &self,
        (name, help): (&'static str, &'static str),
        unwatched: &[(i32, &str)],
    ) -> Result<Table> {
        let (mut rows, mut places) = (describe(&self.members)?, self.places.clone());
        for &(cpu, why) in unwatched {
            rows.push(Place { method: why.into(), cpus: cpu.to_string(), ..Place::default() });
            places.push(vec![Value::Number(cpu.into())]);
        }
        keyed(
            Table { name, help, ..Table::of(&rows)? },
            &self.keys,
            &places.iter().collect::<Vec<_>>(),
        )
    }

    pub fn bands(&self, (name, help): (&'static str, &'static str)) -> Result<Table> {
        let (mut rows, mut places) = (Vec::new(), Vec::new());
        for (place, members) in self.places.iter().zip(&self.members) {
            rows.extend(bands(members));
            places.resize(rows.len(), place);
        }
        keyed(Table { name, help, ..Table::of(&rows)? }, &self.keys, &places)
    }
}
