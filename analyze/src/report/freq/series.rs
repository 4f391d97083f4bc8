//! Reads every CPU's clock from the table `intervals`.

use std::collections::BTreeMap;

use anyhow::Result;
use polars::prelude::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::clock::{Clock, Summed};
use super::totals::Point;
use crate::dataset::Recording;
use crate::ingest::Method;
use crate::report::frames::{cols, counts, floats, fold_batches, stream};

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
    read(recording, i64::MAX, |some| all.extend(some))?;
    recording
        .memo
        .keep::<Vec<Summed>>(all.iter().map(|clock: &Clock| clock.summed(None)).collect());
    Ok(all)
}

/// The same, a few CPUs at a time, so that memory stays bounded.
pub fn clocks_in_turn(recording: &Recording, take: impl FnMut(Vec<Clock>)) -> Result<()> {
    read(recording, 1 << 21, take)
}

/// The same without their intervals.
pub fn summed(recording: &Recording) -> Result<Arc<Vec<Summed>>> {
    recording.memo.get_or(|| {
        let mut all = Vec::new();
        clocks_in_turn(recording, |some| all.extend(some.iter().map(|clock| clock.summed(None))))?;
        Ok(all)
    })
}

fn read(recording: &Recording, most_points: i64, mut take: impl FnMut(Vec<Clock>)) -> Result<()> {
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
