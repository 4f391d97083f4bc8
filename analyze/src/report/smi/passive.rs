//! SMIs from counters alone.
//!
//! APERF runs on in SMM and a frozen core counter does not, so their difference holds the SMI. It
//! also holds the skew between the two reads and some cycles for each wake-up. Intervals without an
//! SMI measure that baseline and its noise, for each CPU at each load and clock speed.

use anyhow::Result;
use polars::prelude::*;

use super::baseline::{Baselines, Quiet};
use super::merge::{Cost, View};
use crate::dataset::Recording;
use crate::report::coverage::Coverage;
use crate::report::frames::{cols, counts, float, floats, in_order, ints, quotient, stream};

/// The reads of two counters are never closer than this.
const LEAST_NOISE_US: f64 = 0.05;
/// A CPU that never slept has no wake-up bias, so only the skew of reads is unknown.
const NEVER_SLEPT_PERCENT: f64 = 99.0;
const ASSUMED_SKEW_US: f64 = 2.0;

/// The counts of a log that does not tell CPUs apart.
pub struct Summed {
    /// Over all CPUs.
    pub total: i64,
    /// The end of each interval and one CPU's count in it, if the number of CPUs is known.
    each_cpu: Option<Vec<(i64, f64)>>,
}

impl Summed {
    /// Of one CPU, in the intervals whose last moment passes a test.
    pub fn count(&self, holds: impl Fn(i64) -> bool) -> Option<i64> {
        let held = self.each_cpu.as_ref()?.iter().filter(|(end_ns, _)| holds(end_ns - 1));
        Some(held.map(|(_, smis)| smis).sum::<f64>().round() as i64)
    }
}

#[derive(Default)]
pub struct Passive {
    pub views: Vec<View>,
    /// Each CPU, with its count.
    pub cpus: Vec<(i32, i64)>,
    /// The longest that any CPU was watched; `None` without times.
    pub watched_ns: Option<i64>,
    /// Over all CPUs and intervals: APERF less cycles, and APERF.
    pub cycles: Option<(f64, f64)>,
    pub summed: Option<Summed>,
    /// The noise of the quietest CPU's estimate.
    pub noise_floor_us: Option<f64>,
    pub has_clock: bool,
    /// Of the CPU that was watched longest.
    pub coverage: Coverage,
}

pub fn measure(recording: &Recording) -> Result<Passive> {
    // The load without the SMI, which would otherwise move its interval to another baseline.
    let counted = (lit(1.0) - quotient(col("uncounted_cycles"), col("aperf"))).fill_null(lit(1.0));
    let tenth = (col("busy_percent") * counted / lit(10.0)).cast(DataType::Int64).fill_null(lit(0));
    let band = (col("busy_mhz") / lit(200.0)).cast(DataType::Int64).fill_null(lit(0));
    let rows = recording.intervals()?.filter(col("smis").is_not_null()).with_columns([
        tenth.alias("tenth"),
        band.alias("band"),
        float("uncounted_cycles").alias("u"),
        float("duration_ns").fill_null(lit(1.0)).alias("d"),
    ]);
    let quiet = |value: Expr| {
        when(col("smis").eq(lit(0)).and(col("u").is_not_null())).then(value).otherwise(lit(0.0))
    };
    let terms = [
        ("n", lit(1.0)),
        ("su", col("u")),
        ("sd", col("d")),
        ("uu", col("u") * col("u")),
        ("ud", col("u") * col("d")),
        ("dd", col("d") * col("d")),
    ];
    let mut columns: Vec<Expr> =
        terms.iter().map(|(name, value)| quiet(value.clone()).alias(*name)).collect();
    columns.push(when(col("u").is_null()).then(lit(0.0)).otherwise(float("aperf")).alias("aperf"));
    let summed = ["n", "su", "sd", "uu", "ud", "dd", "aperf", "u", "smis", "duration_ns"]
        .map(|name| col(name).sum());
    let strata = stream(
        rows.clone()
            .with_columns(columns)
            .group_by(cols(&["cpu", "tenth", "band"]))
            .agg([&summed[..], &[col("busy_mhz").mean()]].concat()),
    )?;

    let sums = ["n", "su", "sd", "uu", "ud", "dd", "aperf", "u"]
        .iter()
        .map(|name| floats(&strata, name))
        .collect::<Result<Vec<_>>>()?;
    let (tenth, band) = (counts(&strata, "tenth")?, counts(&strata, "band")?);
    let (smis, duration) = (counts(&strata, "smis")?, counts(&strata, "duration_ns")?);
    let mhz = floats(&strata, "busy_mhz")?;
    let mut passive = Passive { has_clock: mhz.iter().any(Option::is_some), ..Passive::default() };
    let mut baselines = Baselines::default();
    let mut cpus: std::collections::BTreeMap<Option<i64>, (i64, i64)> = Default::default();
    let (mut uncounted, mut aperf, mut usual) = (0.0, 0.0, Vec::new());
    for (row, cpu) in ints(&strata, "cpu")?.into_iter().enumerate() {
        let [n, u, d, uu, ud, dd, own_aperf, own_uncounted] =
            std::array::from_fn(|at| sums[at][row].unwrap_or_default());
        (uncounted, aperf) = (uncounted + own_uncounted, aperf + own_aperf);
        let (count, watched_ns) = cpus.entry(cpu).or_default();
        (*count, *watched_ns) = (*count + smis[row], *watched_ns + duration[row]);
        let (Some(cpu), quiet) = (cpu, Quiet { n, u, d, uu, ud, dd }) else { continue };
        baselines.add(cpu, [tenth[row], band[row]], quiet);
        usual.extend(mhz[row].filter(|_| n > 0.0).map(|mhz| (cpu, row, d / n, mhz)));
    }
    let noise_us = |&(cpu, row, length, mhz): &(i64, usize, f64, f64)| {
        Some((baselines.expect(cpu, [tenth[row], band[row]], length)?.1 / mhz).max(LEAST_NOISE_US))
    };
    passive.noise_floor_us = usual.iter().filter_map(noise_us).reduce(f64::min);
    passive.cycles = (aperf > 0.0).then_some((uncounted, aperf));
    passive.cpus =
        cpus.iter().filter_map(|(cpu, &(count, _))| Some(((*cpu)? as i32, count))).collect();
    let longest =
        cpus.iter().max_by_key(|(cpu, (_, ns))| (cpu.is_some(), *ns)).and_then(|(&cpu, _)| cpu);
    let own = rows.clone().filter(longest.map_or(lit(true), |cpu| col("cpu").eq(lit(cpu))));
    let own = stream(in_order(own.select(cols(&["time_ns", "duration_ns"])), &["time_ns"]))?;
    let intervals = counts(&own, "time_ns")?.into_iter().zip(counts(&own, "duration_ns")?);
    passive.coverage =
        Coverage::of(recording, intervals.map(|(end_ns, length_ns)| (end_ns - length_ns, end_ns)));
    if passive.cpus.is_empty() {
        passive.watched_ns = passive
            .coverage
            .shortfall
            .map(|(measured_ns, _)| measured_ns)
            .or(recording.duration_ns());
        passive.summed = cpus
            .get(&None)
            .map(|&(total, _)| {
                for_each_cpu(recording, rows).map(|each_cpu| Summed { total, each_cpu })
            })
            .transpose()?;
        return Ok(passive);
    }
    passive.watched_ns = cpus
        .iter()
        .filter(|(cpu, _)| cpu.is_some())
        .map(|(_, &(_, ns))| ns)
        .max()
        .filter(|&ns| ns > 0);

    let wanted = cols(&[
        "cpu",
        "time_ns",
        "duration_ns",
        "smis",
        "tenth",
        "band",
        "u",
        "busy_mhz",
        "busy_percent",
    ]);
    let hit =
        stream(rows.filter(col("smis").gt(lit(0)).and(col("cpu").is_not_null())).select(wanted))?;
    let (cpu, end_ns, duration_ns) =
        (counts(&hit, "cpu")?, counts(&hit, "time_ns")?, counts(&hit, "duration_ns")?);
    let (smis, tenth, band) =
        (counts(&hit, "smis")?, counts(&hit, "tenth")?, counts(&hit, "band")?);
    let (uncounted, mhz, busy) = (
        hit.column("u")?.f64()?,
        hit.column("busy_mhz")?.f64()?,
        hit.column("busy_percent")?.f64()?,
    );
    for (row, ((uncounted, mhz), busy)) in
        uncounted.iter().zip(mhz.iter()).zip(busy.iter()).enumerate()
    {
        let cost = uncounted.zip(mhz).and_then(|(uncounted, mhz)| {
            let never_slept =
                || (busy? >= NEVER_SLEPT_PERCENT).then_some((0.0, ASSUMED_SKEW_US * mhz));
            let (baseline, noise) = baselines
                .expect(cpu[row], [tenth[row], band[row]], duration_ns[row].max(1) as f64)
                .or_else(never_slept)?;
            Some(Cost::Estimated {
                total_us: (uncounted - baseline) / mhz,
                noise_us: (noise / mhz).max(LEAST_NOISE_US),
            })
        });
        let (start_ns, end_ns) = (end_ns[row] - duration_ns[row], end_ns[row]);
        passive.views.push(View {
            cpu: Some(cpu[row] as i32),
            start_ns,
            end_ns,
            smis: smis[row],
            cost: cost.unwrap_or(Cost::Unknown),
        });
    }
    Ok(passive)
}

/// The count of one CPU, from sums over a known number of them.
fn for_each_cpu(recording: &Recording, rows: LazyFrame) -> Result<Option<Vec<(i64, f64)>>> {
    // A log by core or socket has several rows for each interval.
    let intervals = if recording.info.timed {
        rows.group_by([col("time_ns")]).agg([col("smis").sum(), col("cpus").sum()])
    } else {
        rows.select(cols(&["time_ns", "smis", "cpus"]))
    };
    let intervals = stream(intervals)?;
    let each = |(smis, cpus): (i64, i64)| {
        if smis == 0 { Some(0.0) } else { (cpus > 0).then(|| smis as f64 / cpus as f64) }
    };
    let sums = counts(&intervals, "smis")?.into_iter().zip(counts(&intervals, "cpus")?);
    let ends = counts(&intervals, "time_ns")?;
    Ok(ends.into_iter().zip(sums).map(|(end_ns, sum)| Some((end_ns, each(sum)?))).collect())
}
