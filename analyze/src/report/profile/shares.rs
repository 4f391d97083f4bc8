//! The shares of functions, or of any other key: by period, by time and by cycles.

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::*;
use rustc_hash::FxHashMap;

use crate::ingest::{Grain, Key};
use crate::report::frames::{cols, counts, float, heaviest_first, ints, share, sum_or_null};
use crate::report::labels::Labels;
use crate::tables::{Column::Pid, EventRow};

pub const HELP: &[(&str, &str)] = &[
    ("percent", "Its share of the event, by period, as `perf report` gives it."),
    ("inclusive_percent", "The same, with everything that it calls."),
    ("time_percent", "Its share of the time in which code ran; null for the idle loop."),
    (
        "cycles_percent",
        "Its share of the cycles of that code; null where the clock speed is unknown.",
    ),
    ("samples", "How many samples fell in it."),
    ("period", "How many events those stand for."),
];
/// The idle loop is process 0.
pub const IDLE: Key = Key { column: Pid, name: "idle", grain: Grain::IsZero };
const SUMS: [&str; 4] = ["samples", "period", "time", "cycles"];

/// Sums a tally over its columns `idle` and `mhz`, into each row's `time` and `cycles`.
pub fn weigh(tally: DataFrame, event: &EventRow, keys: &[&str]) -> Result<DataFrame> {
    let (period, nothing) = (float("period"), lit(NULL).cast(DataType::Float64));
    let running = when(col(IDLE.name).eq(lit(1))).then(nothing.clone()).otherwise(period.clone());
    let mhz = if tally.column("mhz").is_ok() {
        // Samples at the edges of a recording have no speed of their own, and take the mean.
        let clocked = when(col("mhz").is_null()).then(lit(0.0)).otherwise(period.clone()).sum();
        let mean = (float("mhz") * period.clone()).sum() / clocked.clone();
        when((clocked * lit(2.0)).gt(period.sum()))
            .then(float("mhz").fill_null(mean))
            .otherwise(nothing.clone())
    } else {
        nothing.clone()
    };
    let (time, cycles) = match event.meaning() {
        Some(Meaning::Cycles) => (running.clone() / mhz, running),
        Some(Meaning::CpuClock | Meaning::RefCycles) => (running.clone(), running * mhz),
        _ => (running.clone() * nothing.clone(), running * nothing),
    };
    let weighed = tally.lazy().with_columns([time.alias("time"), cycles.alias("cycles")]);
    Ok(weighed
        .group_by(cols(keys))
        .agg(SUMS.map(|name| sum_or_null(col(name)).alias(name)))
        .collect()?)
}

/// One row for each value of `keys`, heaviest first.
pub fn rank(rows: DataFrame, keys: &[&str], inclusive: Option<DataFrame>) -> Result<DataFrame> {
    let mut summed =
        rows.lazy().group_by(cols(keys)).agg(SUMS.map(|name| sum_or_null(col(name)).alias(name)));
    let mut shown = [cols(keys), vec![share("period").alias("percent")]].concat();
    let mut order = vec!["period"];
    if let Some(inclusive) = inclusive {
        let inclusive = inclusive.lazy().group_by(cols(keys)).agg([col("inclusive").sum()]);
        summed = crate::report::frames::beside(inclusive, summed, keys)
            .with_columns(["samples", "period"].map(|name| col(name).fill_null(lit(0))));
        shown.push(
            (float("inclusive") * lit(100.0) / float("period").sum()).alias("inclusive_percent"),
        );
        order.push("inclusive_percent");
    }
    shown.extend([
        share("time").alias("time_percent"),
        share("cycles").alias("cycles_percent"),
        col("samples"),
        col("period"),
    ]);
    Ok(heaviest_first(summed.select(shown), &order, keys).collect()?)
}

/// The period of the samples under each function, from a tally by stack and symbol. A function that
/// is in a stack twice counts once.
pub fn inclusive(tally: &DataFrame, labels: &mut Labels) -> Result<DataFrame> {
    let (mut numbers, mut functions) = (FxHashMap::default(), Vec::new());
    let mut number_of = FxHashMap::default();
    for (&id, row) in labels.symbols()? {
        let number = *numbers.entry((&row.symbol, &row.mapping)).or_insert_with(|| {
            functions.push((row.symbol.clone(), row.mapping.clone()));
            functions.len() - 1
        });
        number_of.insert(id, number);
    }
    let stacks = labels.stacks()?;
    let (mut periods, mut last_row) = (vec![0i64; functions.len()], vec![None; functions.len()]);
    let rows = ints(tally, "stack_id")?
        .into_iter()
        .zip(counts(tally, "symbol_id")?)
        .zip(counts(tally, "period")?);
    for (row, ((stack, own), period)) in rows.enumerate() {
        let callers =
            stack.and_then(|stack| stacks.get(&stack)).into_iter().flat_map(|frames| frames.iter());
        for &number in callers.chain([&own]).filter_map(|id| number_of.get(id)) {
            if last_row[number].replace(row) != Some(row) {
                periods[number] = periods[number].wrapping_add(period);
            }
        }
    }
    let met = functions.into_iter().zip(periods).zip(last_row).filter(|(_, row)| row.is_some());
    let ((symbols, mappings), periods): ((Vec<_>, Vec<_>), Vec<_>) =
        met.map(|(function, _)| function).unzip();
    Ok(df!("symbol" => symbols, "mapping" => mappings, "inclusive" => periods)?)
}
