//! Shares and percentiles of latency, for any keys.

use std::collections::BTreeMap;

use anyhow::Result;
use polars::prelude::*;

use crate::data_src::Source;
use crate::report::Table;
use crate::report::distribution::percentiles;
use crate::report::frames::{
    beside, cols, counts, float, heaviest_first, ints, quotient, share, sum_or_null, texts,
};
use crate::tables::rows;

pub const HELP: &[(&str, &str)] = &[
    ("samples", "How many samples."),
    ("sample_percent", "Their share of all the samples in this table."),
    ("latency_percent", "Their share of all the sampled latency."),
    ("total_cycles", "Their latencies, added up. Loads overlap, so this is not stall time."),
    ("mean_cycles", "The mean latency in core cycles."),
    ("p50_cycles", "The median latency."),
    ("p90_cycles", "The 90th percentile."),
    ("p99_cycles", "The 99th percentile."),
    ("max_cycles", "The longest latency."),
    ("mean_ns", "The mean latency, at each sample's own clock speed; null where that is unknown."),
    ("p50_ns", "The median latency in nanoseconds."),
    ("p90_ns", "The 90th percentile in nanoseconds."),
    ("p99_ns", "The 99th percentile in nanoseconds."),
    ("max_ns", "The longest latency in nanoseconds."),
    (
        "too_few_for",
        "The percentiles above which fewer than five samples lie. Do not rely on them.",
    ),
    ("unloaded_ns", "The latency on an idle machine, from `rec validate`."),
    ("unloaded_cycles", "The same in core cycles."),
];

rows! {
    /// The distribution of latency for each source, in four buckets to each doubling.
    struct Bucket in "histogram" {
        /// Where the data came from.
        source: String,
        /// The lowest latency of the bucket.
        from_cycles: i64,
        /// The lowest latency of the next.
        to_cycles: i64,
        /// How many loads.
        samples: i64,
    }
}

/// Of rows that each hold `samples` with one `value`.
fn distribution(
    rows: LazyFrame,
    keys: &[&str],
    value: &str,
    unit: &str,
    others: Vec<Expr>,
) -> Result<LazyFrame> {
    let rows = rows.group_by(cols(&[keys, &[value]].concat())).agg([col("samples").sum()]);
    let measured = when(col(value).is_null()).then(lit(0)).otherwise(col("samples"));
    let rows = rows
        .with_columns([measured.alias("measured"), (col(value) * col("samples")).alias("total")]);
    let names = ["p50", "p90", "p99", "max", "mean"].map(|name| format!("{name}_{unit}"));
    let wanted = [(50.0, &names[0][..]), (90.0, &names[1]), (99.0, &names[2])];
    let own = vec![
        col(value).max().alias(&names[3]),
        (float("total").sum() / float("measured").sum()).fill_nan(lit(NULL)).alias(&names[4]),
    ];
    Ok(percentiles(rows, keys, (value, "samples"), &wanted, [own, others].concat())?)
}

/// One row for each value of `keys`, most samples first. `rows` has `samples`, the latency in
/// `column`, and perhaps `mhz`.
pub fn statistics(rows: DataFrame, keys: &[&str], column: &str) -> Result<DataFrame> {
    let is_clocked = rows.column("mhz").is_ok_and(|mhz| mhz.null_count() < mhz.len());
    let sums =
        vec![col("samples").sum(), col("measured").sum(), col("total").sum().alias("total_cycles")];
    let mut table = distribution(rows.clone().lazy(), keys, column, "cycles", sums)?;
    let in_ns = ["mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"];
    table = if is_clocked {
        // Whole tenths, so that there are few distinct values to rank.
        let tenths = (float(column) * lit(1e4) / float("mhz") + lit(0.5)).cast(DataType::Int64);
        let clocked =
            rows.lazy().with_columns([(tenths.cast(DataType::Float64) / lit(10.0)).alias("ns")]);
        beside(table, distribution(clocked, keys, "ns", "ns", Vec::new())?, keys)
    } else {
        table.with_columns(in_ns.map(|name| lit(NULL).cast(DataType::Float64).alias(name)))
    };
    let fewer_than =
        |samples: i64| col("measured").gt(lit(0)).and(col("measured").lt(lit(samples)));
    let too_few =
        when(fewer_than(10)).then(lit("p50 p90 p99")).when(fewer_than(50)).then(lit("p90 p99"));
    let too_few =
        too_few.when(fewer_than(500)).then(lit("p99")).otherwise(lit(NULL)).alias("too_few_for");
    let table = table.with_columns([when(col("measured").gt(lit(0)))
        .then(col("total_cycles"))
        .otherwise(lit(NULL))
        .alias("total_cycles")]);
    let in_cycles = cols(&["mean_cycles", "p50_cycles", "p90_cycles", "p99_cycles", "max_cycles"]);
    let shown = [cols(keys), shares(), in_cycles, cols(&in_ns), vec![too_few]].concat();
    Ok(heaviest_first(table.select(shown), &["samples"], keys).collect()?)
}

fn shares() -> Vec<Expr> {
    vec![
        col("samples"),
        share("samples").alias("sample_percent"),
        share("total_cycles").alias("latency_percent"),
        col("total_cycles"),
    ]
}

/// The same without percentiles, from a tally that summed the latencies.
pub fn means(rows: DataFrame, keys: &[&str], order: &[&str]) -> Result<DataFrame> {
    let total = when(col("known").gt(lit(0))).then(col("weight")).otherwise(lit(NULL));
    let rows = rows.lazy().with_columns([total.alias("total_cycles")]).group_by(cols(keys));
    let summed = rows.agg([
        col("samples").sum(),
        col("known").sum(),
        sum_or_null(col("total_cycles")).alias("total_cycles"),
    ]);
    let mean = quotient(col("total_cycles"), col("known")).alias("mean_cycles");
    Ok(heaviest_first(summed.select([cols(keys), shares(), vec![mean]].concat()), order, keys)
        .collect()?)
}

/// From the nearest source to the farthest.
pub fn by_distance(table: &DataFrame) -> Result<DataFrame> {
    let sources = texts(table, "source")?;
    let mut order: Vec<IdxSize> = (0..sources.len() as IdxSize).collect();
    order.sort_by_key(|&row| sources[row as usize].and_then(Source::named));
    Ok(table.take(&IdxCa::from_vec("".into(), order))?)
}

/// The table, and for each source in it the samples in each half of a doubling, on one scale.
pub fn histogram(rows: &DataFrame) -> Result<(Table, BTreeMap<String, Vec<f64>>)> {
    let mut buckets: BTreeMap<(Option<Source>, i64, i64), i64> = BTreeMap::new();
    for ((source, cycles), samples) in
        texts(rows, "source")?.into_iter().zip(ints(rows, "weight")?).zip(counts(rows, "samples")?)
    {
        if let Some(cycles) = cycles.filter(|&cycles| cycles > 0) {
            let width = 1 << cycles.ilog2().saturating_sub(2);
            let from_cycles = cycles / width * width;
            *buckets
                .entry((
                    source.and_then(Source::named),
                    from_cycles,
                    from_cycles.saturating_add(width),
                ))
                .or_default() += samples;
        }
    }
    let bucket =
        |(&(source, from_cycles, to_cycles), &samples): (&(Option<Source>, i64, i64), &i64)| {
            Bucket {
                source: source.unwrap_or(Source::Unknown).name().into(),
                from_cycles,
                to_cycles,
                samples,
            }
        };
    let rows: Vec<Bucket> = buckets.iter().map(bucket).collect();
    let step = |row: &Bucket| ((row.from_cycles as f64).log2() * 2.0 + 0.3) as usize;
    let (first, last) =
        (rows.iter().map(step).min().unwrap_or(0), rows.iter().map(step).max().unwrap_or(0));
    let mut sketches: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for row in &rows {
        let cell = &mut sketches
            .entry(row.source.clone())
            .or_insert_with(|| vec![f64::NAN; last - first + 1])[step(row) - first];
        *cell = cell.max(0.0) + row.samples as f64;
    }
    Ok((Table::of(&rows)?.hidden(), sketches))
}
