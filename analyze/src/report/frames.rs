//! Short ways to say what reports often ask of polars.

use std::sync::Mutex;

use anyhow::Result;
use polars::prelude::*;

pub fn ints(frame: &DataFrame, name: &str) -> Result<Vec<Option<i64>>> {
    Ok(frame.column(name)?.cast(&DataType::Int64)?.i64()?.iter().collect())
}

/// A column that is never null.
pub fn counts(frame: &DataFrame, name: &str) -> Result<Vec<i64>> {
    Ok(frame
        .column(name)?
        .cast(&DataType::Int64)?
        .i64()?
        .iter()
        .map(Option::unwrap_or_default)
        .collect())
}

pub fn floats(frame: &DataFrame, name: &str) -> Result<Vec<Option<f64>>> {
    Ok(frame.column(name)?.cast(&DataType::Float64)?.f64()?.iter().collect())
}

pub fn texts<'a>(frame: &'a DataFrame, name: &str) -> Result<Vec<Option<&'a str>>> {
    Ok(frame.column(name)?.str()?.iter().collect())
}

/// The step of each row of a tally; `None` if it was not by steps.
pub fn steps(tally: &DataFrame) -> Result<Vec<Option<i64>>> {
    let name = crate::ingest::Steps::COLUMN;
    if tally.column(name).is_ok() { ints(tally, name) } else { Ok(vec![None; tally.height()]) }
}

pub fn total(frame: &DataFrame, name: &str) -> Result<i64> {
    Ok(counts(frame, name)?.into_iter().fold(0, i64::wrapping_add))
}

pub fn float(name: &str) -> Expr {
    col(name).cast(DataType::Float64)
}

pub fn cols(names: &[&str]) -> Vec<Expr> {
    names.iter().map(|&name| col(name)).collect()
}

/// A sum that is null, not 0, when there was nothing to add.
pub fn sum_or_null(values: Expr) -> Expr {
    when(values.clone().count().gt(lit(0))).then(values.sum()).otherwise(lit(NULL))
}

/// Null, not infinite, where the divisor is 0.
pub fn quotient(top: Expr, bottom: Expr) -> Expr {
    when(bottom.clone().neq(lit(0)))
        .then(top.cast(DataType::Float64) / bottom.cast(DataType::Float64))
        .otherwise(lit(NULL))
}

/// Each row's percentage of its column.
pub fn share(name: &str) -> Expr {
    quotient(float(name) * lit(100.0), col(name).sum())
}

/// Runs a query over a table that may be larger than memory.
pub fn stream(query: LazyFrame) -> Result<DataFrame> {
    Ok(query.collect_with_engine(Engine::Streaming)?.unwrap_single())
}

/// Hands the rows of a query to `add` a batch at a time, in order, and never holds them all.
pub fn fold_batches<S: Default + Send + 'static>(
    query: LazyFrame,
    state: S,
    add: fn(&mut S, DataFrame) -> PolarsResult<()>,
) -> Result<S> {
    let state = Arc::new(Mutex::new(state));
    let shared = state.clone();
    let take =
        PlanCallback::new(move |batch| add(&mut shared.lock().unwrap(), batch).map(|()| false));
    query.sink_batches(take, true, None)?.collect_with_engine(Engine::Streaming)?;
    Ok(std::mem::take(&mut state.lock().unwrap()))
}

pub fn stacked(frames: impl IntoIterator<Item = DataFrame>) -> Result<DataFrame> {
    let mut frames = frames.into_iter();
    let mut all = frames.next().unwrap_or_default();
    for frame in frames {
        all.vstack_mut_owned(frame)?;
    }
    all.rechunk_mut();
    Ok(all)
}

/// Largest first, and equals in the order of their keys, so that output never depends on hashing.
pub fn heaviest_first(rows: LazyFrame, weights: &[&str], keys: &[&str]) -> LazyFrame {
    let descending = weights.iter().map(|_| true).chain(keys.iter().map(|_| false));
    let options = SortMultipleOptions::default()
        .with_order_descending_multi(descending)
        .with_nulls_last(true);
    rows.sort_by_exprs(cols(&[weights, keys].concat()), options)
}

pub fn in_order(rows: LazyFrame, keys: &[&str]) -> LazyFrame {
    rows.sort_by_exprs(cols(keys), SortMultipleOptions::default().with_nulls_last(true))
}

/// A left join in which null keys match.
pub fn beside(left: LazyFrame, right: LazyFrame, keys: &[&str]) -> LazyFrame {
    left.join_builder().with(right).how(JoinType::Left).on(cols(keys)).join_nulls(true).finish()
}
