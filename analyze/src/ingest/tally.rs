//! Counts samples by some of their columns. Every report on samples starts from such a tally.

use std::ops::RangeInclusive;

use itertools::Itertools;
use polars::prelude::{DataType, Expr, col, lit};

use crate::tables::{Column, NULL, SampleTable};

/// Gives a frame with an Int64 column for each key, then `samples`; then, of the `summed` column,
/// its sum and in `known` how many rows have it.
#[derive(Clone, Debug)]
pub struct Tally {
    pub table: SampleTable,
    pub keys: Vec<Key>,
    pub conditions: Vec<Condition>,
    pub(super) summed: Column,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub column: Column,
    pub name: &'static str,
    pub grain: Grain,
}

/// How finely a key tells values apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Exact,
    /// Rounded down to a multiple of this power of two, as when addresses are counted by page.
    Aligned(i64),
    /// 1 for zero, and 0 for anything else.
    IsZero,
    /// The number of the step in which a time lies.
    Step(Steps),
}

/// Equal steps of time, numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps {
    pub start_ns: i64,
    pub length_ns: i64,
}

impl Steps {
    pub const COLUMN: &str = "step";

    pub fn at(self, time_ns: i64) -> i64 {
        time_ns.saturating_sub(self.start_ns).div_euclid(self.length_ns)
    }

    /// The start and the end of a step.
    pub fn span(self, step: i64) -> (i64, i64) {
        let edge = |step: i64| self.start_ns.saturating_add(step.saturating_mul(self.length_ns));
        (edge(step), edge(step.saturating_add(1)))
    }

    pub fn key(self) -> Key {
        Key { column: Column::Time, name: Steps::COLUMN, grain: Grain::Step(self) }
    }
}

impl Grain {
    pub(super) fn apply(self, values: &mut [i64]) {
        match self {
            Grain::Exact => {}
            Grain::Aligned(bytes) => values.iter_mut().for_each(|value| *value &= !(bytes - 1)),
            Grain::IsZero => values.iter_mut().for_each(|value| *value = (*value == 0).into()),
            Grain::Step(steps) => values.iter_mut().for_each(|value| *value = steps.at(*value)),
        }
    }
}

impl From<Column> for Key {
    fn from(column: Column) -> Key {
        Key { column, name: column.name(), grain: Grain::Exact }
    }
}

#[derive(Clone, Debug)]
pub struct Condition(pub Column, pub Test);

/// Null passes neither.
#[derive(Clone, Debug)]
pub enum Test {
    Within(Vec<RangeInclusive<i64>>),
    AnyBit(u64),
}

impl Condition {
    pub fn one_of(column: Column, values: impl IntoIterator<Item = i64>) -> Condition {
        let mut values: Vec<i64> = values.into_iter().collect();
        values.sort_unstable();
        let runs = values.chunk_by(|&before, &next| next <= before.saturating_add(1));
        Condition(column, Test::Within(runs.map(|run| run[0]..=run[run.len() - 1]).collect()))
    }

    pub fn expr(&self) -> Expr {
        let value = || col(self.0.name()).cast(DataType::Int64);
        match &self.1 {
            Test::Within(ranges) => {
                let within = |range: &RangeInclusive<i64>| {
                    value().gt_eq(lit(*range.start())).and(value().lt_eq(lit(*range.end())))
                };
                ranges.iter().map(within).reduce(Expr::or).unwrap_or(lit(false))
            }
            Test::AnyBit(bits) => value().and(lit(*bits as i64).cast(DataType::Int64)).neq(lit(0)),
        }
    }

    /// Keeps the rows whose value passes. `values` are those of the `chosen` rows; `None` is all.
    pub(super) fn narrow(&self, values: &[i64], chosen: &mut Option<Vec<u32>>) {
        match &self.1 {
            Test::Within(ranges) if ranges.len() == 1 => {
                let (first, last) = (*ranges[0].start(), *ranges[0].end());
                keep(values, chosen, |value| (first <= value) & (value <= last))
            }
            Test::Within(ranges) => keep(values, chosen, |value| {
                // Ranges are in order, so only one can hold a value.
                let range = ranges.get(ranges.partition_point(|range| *range.end() < value));
                range.is_some_and(|range| range.contains(&value))
            }),
            Test::AnyBit(bits) => keep(values, chosen, |value| value as u64 & bits != 0),
        }
    }
}

fn keep(values: &[i64], chosen: &mut Option<Vec<u32>>, test: impl Fn(i64) -> bool) {
    let passes = |value| (value != NULL) & test(value);
    if values.iter().all(|&value| passes(value)) {
        return;
    }
    // Without a branch, since which rows pass cannot be predicted.
    let (mut rows, mut kept) =
        (chosen.take().unwrap_or_else(|| (0..values.len() as u32).collect()), 0);
    for (at, &value) in values.iter().enumerate() {
        rows[kept] = rows[at];
        kept += usize::from(passes(value));
    }
    rows.truncate(kept);
    *chosen = Some(rows);
}

impl Tally {
    pub fn of<K: Into<Key>>(table: SampleTable, keys: impl IntoIterator<Item = K>) -> Tally {
        let summed = if table == SampleTable::Samples { Column::Period } else { Column::Position };
        let keys = keys.into_iter().map(Into::into).unique_by(|key: &Key| key.name).collect();
        Tally { table, keys, conditions: Vec::new(), summed }
    }

    pub fn only(mut self, condition: Condition) -> Tally {
        self.conditions.push(condition);
        self
    }

    /// Adds the key [`Steps::COLUMN`], if there are steps.
    pub fn by(mut self, steps: Option<Steps>) -> Tally {
        self.keys.extend(steps.map(Steps::key));
        self
    }

    pub fn summing(self, summed: Column) -> Tally {
        Tally { summed, ..self }
    }

    /// What a null adds to the sum. A sample without a period stands for one event.
    pub(super) fn null_adds(&self) -> i64 {
        (self.summed == Column::Period).into()
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> {
        let keys = self.keys.iter().map(|key| key.column);
        keys.chain(self.conditions.iter().map(|condition| condition.0)).chain([self.summed])
    }
}
