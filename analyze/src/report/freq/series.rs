//! Each CPU's clock over time, by the best method that it has.

use std::collections::BTreeMap;

use anyhow::Result;
use polars::prelude::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::dataset::Recording;
use crate::ingest::Method;
use crate::report::frames::{cols, counts, floats, fold_batches, stream};

/// The weight of a speed whose busy share is unknown, or was logged as 0.00.
const LEAST_BUSY: f64 = 1e-9;

/// One interval. There are millions, so NaN stands for what is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub end_ns: i64,
    /// A second, in an input without times.
    pub duration_ns: i64,
    busy: f64,
    mhz: f64,
    avg_mhz: f64,
    steal: f64,
}

fn known(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value)
}

impl Point {
    pub fn start_ns(&self) -> i64 {
        self.end_ns.saturating_sub(self.duration_ns)
    }

    pub fn middle_ns(&self) -> i64 {
        self.start_ns().midpoint(self.end_ns)
    }

    /// From 0 to 1.
    pub fn busy(&self) -> Option<f64> {
        known(self.busy)
    }

    pub fn mhz(&self) -> Option<f64> {
        known(self.mhz)
    }

    /// How much its speed counts.
    pub fn busy_ns(&self) -> f64 {
        self.duration_ns as f64 * self.busy.max(LEAST_BUSY)
    }
}

/// A mean of values with weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: f64) {
        if !value.is_nan() {
            self.merge(Mean { sum: value * weight, weight });
        }
    }

    fn merge(&mut self, other: Mean) {
        (self.sum, self.weight) = (self.sum + other.sum, self.weight + other.weight);
    }

    pub fn get(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }

    pub fn percent(self) -> Option<f64> {
        self.get().map(|share| 100.0 * share)
    }
}

/// Speeds are weighted by busy time, and the rest by time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub busy: Mean,
    pub mhz: Mean,
    pub avg_mhz: Mean,
    pub steal: Mean,
}

impl Totals {
    pub fn add(&mut self, point: &Point) {
        let duration_ns = point.duration_ns as f64;
        self.busy.add(point.busy, duration_ns);
        self.mhz.add(point.mhz, point.busy_ns());
        self.avg_mhz.add(point.avg_mhz, duration_ns);
        self.steal.add(point.steal, duration_ns);
    }

    pub fn of<'a>(points: impl IntoIterator<Item = &'a Point>) -> Totals {
        let mut totals = Totals::default();
        points.into_iter().for_each(|point| totals.add(point));
        totals
    }

    pub fn merged<'a>(each: impl IntoIterator<Item = &'a Totals>) -> Totals {
        let mut all = Totals::default();
        for own in each {
            all.busy.merge(own.busy);
            all.mhz.merge(own.mhz);
            all.avg_mhz.merge(own.avg_mhz);
            all.steal.merge(own.steal);
        }
        all
    }
}

pub struct Clock {
    /// `None` for tasks, and for a log's sums over CPUs.
    pub cpu: Option<i32>,
    /// How many CPUs it stands for.
    pub cpus: f64,
    pub method: Method,
    /// In the order of time.
    pub points: Vec<Point>,
    pub totals: Totals,
    /// What the kernel's accounting says, where it was recorded.
    pub accounted: Option<Totals>,
}

impl Clock {
    /// The intervals whose middle lies in a span.
    pub fn within(&self, start_ns: i64, end_ns: i64) -> &[Point] {
        let before = |time_ns| self.points.partition_point(|point| point.middle_ns() < time_ns);
        &self.points[before(start_ns)..before(end_ns).max(before(start_ns))]
    }

    fn new(cpu: Option<i32>, cpus: f64, mut each: BTreeMap<Method, Vec<Point>>) -> Option<Clock> {
        each.values_mut().for_each(|points| points.sort_by_key(|point| point.end_ns));
        let (method, mut points) = each.pop_first()?;
        let accounting = each.remove(&Method::KernelAccounting).unwrap_or_default();
        for point in &mut points {
            let middle_ns = point.middle_ns();
            let window =
                accounting.get(accounting.partition_point(|window| window.end_ns < middle_ns));
            if let Some(window) = window.filter(|window| window.start_ns() <= middle_ns) {
                (point.busy, point.steal) = (point.busy().unwrap_or(window.busy), window.steal);
            }
            point.busy = point.busy().unwrap_or((point.avg_mhz / point.mhz).clamp(0.0, 1.0));
            if method == Method::Probed {
                point.avg_mhz = point.busy * point.mhz;
            }
        }
        let mut totals = Totals::of(&points);
        let accounted = (!accounting.is_empty()).then(|| Totals::of(&accounting));
        // The probe's intervals are short, and do not tile the accounting's windows.
        if let Some(accounted) = accounted.filter(|_| method >= Method::Probed) {
            (totals.busy, totals.steal) = (accounted.busy, accounted.steal);
            if let Some(mhz) = totals.mhz.get().filter(|_| method == Method::Probed) {
                totals.avg_mhz = Mean { sum: mhz * totals.busy.sum, ..totals.busy };
            }
        }
        let accounted = accounted.or((method == Method::KernelAccounting).then_some(totals));
        for mean in [&mut totals.busy, &mut totals.mhz, &mut totals.avg_mhz, &mut totals.steal] {
            *mean = Mean { sum: mean.sum * cpus, weight: mean.weight * cpus };
        }
        Some(Clock { cpu, cpus, method, points, totals, accounted })
    }
}

const FLOATS: [&str; 4] = ["busy_percent", "busy_mhz", "avg_mhz", "steal_percent"];

/// By CPU and the method's place in [`Method::ALL`].
type Gathered = FxHashMap<(Option<i32>, i32), Vec<Point>>;

fn gather(gathered: &mut Gathered, mut frame: DataFrame) -> PolarsResult<()> {
    frame.rechunk_mut();
    let wide = |name| frame.column(name)?.i64()?.cont_slice();
    let real = |at: usize| frame.column(FLOATS[at])?.f64()?.cont_slice();
    let (end_ns, duration_ns, ranks) =
        (wide("time_ns")?, wide("duration_ns")?, frame.column("rank")?.i32()?.cont_slice()?);
    let (busy, mhz, avg_mhz, steal) = (real(0)?, real(1)?, real(2)?, real(3)?);
    for (row, cpu) in frame.column("cpu")?.i32()?.iter().enumerate() {
        gathered.entry((cpu, ranks[row])).or_default().push(Point {
            end_ns: end_ns[row],
            duration_ns: duration_ns[row].max(1),
            busy: busy[row] / 100.0,
            mhz: mhz[row],
            avg_mhz: avg_mhz[row],
            steal: steal[row] / 100.0,
        });
    }
    Ok(())
}

/// In the order of CPUs. Sums over CPUs are used only where no CPU stands alone.
pub fn clocks(recording: &Recording) -> Result<Vec<Clock>> {
    let mut all = Vec::new();
    clocks_in_turn(recording, i64::MAX, |some| all.extend(some))?;
    Ok(all)
}

/// The same, a few CPUs at a time, so that about `most_points` intervals are in memory.
pub fn clocks_in_turn(
    recording: &Recording,
    most_points: i64,
    mut take: impl FnMut(Vec<Clock>),
) -> Result<()> {
    let is_named = |method: &Method| {
        col("method").eq(lit(method.name())).cast(DataType::Int32) * lit(*method as i32)
    };
    let rank = Method::ALL.iter().map(is_named).fold(lit(0), |sum, term| sum + term);
    let mut wanted = cols(&["cpu", "time_ns"]);
    wanted.push(rank.cast(DataType::Int32).alias("rank"));
    wanted.push(col("duration_ns").fill_null(lit(1_000_000_000)).cast(DataType::Int64));
    wanted.extend(FLOATS.map(|name| col(name).fill_null(lit(f64::NAN))));
    let rows = recording.intervals()?.filter(col("method").is_not_null()).select(wanted);
    let counted = stream(rows.clone().group_by(cols(&["cpu", "rank"])).agg([len()]))?;
    let keys = counted
        .column("cpu")?
        .i32()?
        .iter()
        .zip(counted.column("rank")?.i32()?.into_no_null_iter());
    let mut sizes: Vec<_> = keys.zip(counts(&counted, "len")?).collect();
    sizes.sort_unstable();
    // A task's clock is still wanted where whole CPUs have only the kernel's accounting.
    if sizes
        .iter()
        .any(|&((cpu, rank), _)| cpu.is_some() && rank != Method::KernelAccounting as i32)
    {
        sizes.retain(|((cpu, _), _)| cpu.is_some());
    }
    let mut summed = 1.0;
    if sizes.iter().any(|((cpu, _), _)| cpu.is_none()) {
        let sums = recording.intervals()?.filter(col("cpu").is_null()).select([col("cpus").mean()]);
        summed = floats(&stream(sums)?, "cpus")?[0].unwrap_or(summed);
    }
    let mut points = 0;
    let same_turn = |before: &((Option<i32>, i32), i64), next: &((Option<i32>, i32), i64)| {
        points += before.1;
        let goes_on = before.0.0 == next.0.0 || points < most_points;
        points *= i64::from(goes_on);
        goes_on
    };
    for turn in sizes.chunk_by(same_turn) {
        let [first, last] =
            [turn[0], turn[turn.len() - 1]].map(|((cpu, _), _)| lit(cpu.unwrap_or(-1)));
        let cpu = col("cpu").fill_null(lit(-1));
        // Lists that grew by doubling would take three times the memory.
        let room =
            turn.iter().map(|&(key, points)| (key, Vec::with_capacity(points as usize))).collect();
        let mut cpus: BTreeMap<Option<i32>, BTreeMap<Method, Vec<Point>>> = BTreeMap::new();
        for ((cpu, rank), points) in fold_batches(
            rows.clone().filter(cpu.clone().gt_eq(first).and(cpu.lt_eq(last))),
            room,
            gather,
        )? {
            cpus.entry(cpu).or_default().insert(Method::ALL[rank as usize], points);
        }
        let clock =
            |(cpu, each): (Option<i32>, _)| Clock::new(cpu, cpu.map_or(summed, |_| 1.0), each);
        take(cpus.into_par_iter().filter_map(clock).collect());
    }
    Ok(())
}
