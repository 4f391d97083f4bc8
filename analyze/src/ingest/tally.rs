//! Counts samples by some of their columns. Every report on samples starts from such a tally.
//!
//! A dataset answers it with polars. An input that has not been converted is counted here as it is
//! decoded, so that its samples are never all in memory and only the needed columns are worked out.

use std::ops::RangeInclusive;

use anyhow::Result;
use pmulog_format::chunk::{Field, Fields};
use polars::prelude::{
    DataFrame, DataType, Engine, Expr, LazyFrame, NamedFrom, Series, col, len, lit,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Batch, Ingest, Resolver, StackDetail};
use crate::tables::{Column, NULL, SampleTable};

/// Gives a frame with an Int64 column for each key, then `samples`; then, of the `summed` column,
/// its sum and in `known` how many rows have it.
#[derive(Clone, Debug)]
pub struct Tally {
    pub table: SampleTable,
    pub keys: Vec<Key>,
    pub conditions: Vec<Condition>,
    summed: Column,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub column: Column,
    pub name: &'static str,
    /// The bits that are kept, as when addresses are counted by page.
    pub mask: i64,
}

impl From<Column> for Key {
    fn from(column: Column) -> Key {
        Key { column, name: column.name(), mask: -1 }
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

    fn apply(&self, batch: &mut Batch, values: &[i64]) {
        match &self.1 {
            Test::Within(ranges) => {
                // Ranges are in order, so only one can hold a value.
                let range_of =
                    |value| ranges.get(ranges.partition_point(|range| *range.end() < value));
                let passes = |value| {
                    value != NULL && range_of(value).is_some_and(|range| range.contains(&value))
                };
                if !values.iter().all(|&value| passes(value)) {
                    batch.retain(values, passes);
                }
            }
            Test::AnyBit(bits) => {
                batch.retain(values, |value| value != NULL && value as u64 & bits != 0)
            }
        }
    }
}

impl Tally {
    pub fn of<K: Into<Key>>(table: SampleTable, keys: impl IntoIterator<Item = K>) -> Tally {
        let summed = if table == SampleTable::Samples { Column::Period } else { Column::Position };
        let mut tally = Tally { table, keys: Vec::new(), conditions: Vec::new(), summed };
        for key in keys.into_iter().map(Into::into) {
            if !tally.keys.contains(&key) {
                tally.keys.push(key);
            }
        }
        tally
    }

    pub fn only(mut self, condition: Condition) -> Tally {
        self.conditions.push(condition);
        self
    }

    pub fn summing(self, summed: Column) -> Tally {
        Tally { summed, ..self }
    }

    /// What a null adds to the sum. A sample without a period stands for one event.
    fn null_adds(&self) -> i64 {
        (self.summed == Column::Period).into()
    }

    pub fn check(&self) -> Result<()> {
        let lacking = self.keys.iter().find(|key| !self.table.columns().contains(&key.column));
        lacking.map_or(Ok(()), |key| {
            anyhow::bail!(
                "the table `{}` has no `{}` to group by",
                self.table.name(),
                key.column.name()
            )
        })
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        let keys = self.keys.iter().map(|key| key.column);
        keys.chain(self.conditions.iter().map(|condition| condition.0)).chain([self.summed])
    }

    /// The tally of a converted table.
    pub fn of_scan(&self, scan: LazyFrame) -> Result<DataFrame> {
        let rows =
            self.conditions.iter().fold(scan, |rows, condition| rows.filter(condition.expr()));
        let key = |key: &Key| {
            let value = col(key.column.name()).cast(DataType::Int64);
            if key.mask == -1 { value } else { value.and(lit(key.mask).cast(DataType::Int64)) }
                .alias(key.name)
        };
        let summed = col(self.summed.name()).cast(DataType::Int64);
        let sums = [
            len().alias("samples"),
            summed.clone().fill_null(lit(self.null_adds())).sum(),
            summed.count().alias("known"),
        ];
        let counted = rows
            .group_by(self.keys.iter().map(key).collect::<Vec<_>>())
            .agg(sums.map(|sum| sum.cast(DataType::Int64)));
        Ok(counted.collect_with_engine(Engine::Streaming)?.unwrap_single())
    }
}

/// A hash map from key values to the number of rows, a sum, and how many rows added to it.
trait Counts: Send {
    fn add(&mut self, keys: &[Vec<i64>], values: &[i64], null_adds: i64);

    /// Appends each entry to the columns: the keys, then the three sums.
    fn drain_into(&mut self, columns: &mut [Vec<i64>]);

    fn absorb(&mut self, other: &mut dyn std::any::Any);

    fn as_any(&mut self) -> &mut dyn std::any::Any;
}

impl<const N: usize> Counts for FxHashMap<[i64; N], [i64; 3]> {
    fn add(&mut self, keys: &[Vec<i64>], values: &[i64], null_adds: i64) {
        // Spare places repeat the first key.
        let keys: [&[i64]; N] =
            std::array::from_fn(|at| &keys.get(at).unwrap_or(&keys[0])[..values.len()]);
        for (row, &value) in values.iter().enumerate() {
            let [samples, total, known] = self.entry(keys.map(|values| values[row])).or_default();
            *samples += 1;
            *total = total.wrapping_add(if value == NULL { null_adds } else { value });
            *known += i64::from(value != NULL);
        }
    }

    fn drain_into(&mut self, columns: &mut [Vec<i64>]) {
        let keys = columns.len() - 3;
        for (key, sums) in self.drain() {
            columns
                .iter_mut()
                .zip(key[..keys].iter().chain(&sums))
                .for_each(|(column, &value)| column.push(value));
        }
    }

    fn absorb(&mut self, other: &mut dyn std::any::Any) {
        let other: &mut Self = other.downcast_mut().expect("the maps of one tally have one type");
        if other.len() > self.len() {
            std::mem::swap(self, other);
        }
        for (key, own) in other.drain() {
            let sums = self.entry(key).or_default();
            *sums = std::array::from_fn(|at| sums[at].wrapping_add(own[at]));
        }
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}

fn counts_for(keys: usize) -> Box<dyn Counts> {
    fn map<const N: usize>() -> Box<dyn Counts> {
        Box::new(FxHashMap::<[i64; N], [i64; 3]>::default())
    }
    match keys {
        0..=2 => map::<2>(),
        3 => map::<3>(),
        4 => map::<4>(),
        5..=6 => map::<6>(),
        7..=10 => map::<10>(),
        _ => map::<24>(),
    }
}

struct Worker<'a> {
    resolver: Resolver<'a>,
    counts: Vec<Box<dyn Counts>>,
    keys: Vec<Vec<i64>>,
    values: Vec<i64>,
}

impl Worker<'_> {
    fn count(&mut self, index: usize, tally: &Tally, mut batch: Batch) {
        for condition in &tally.conditions {
            batch.fill(condition.0, &mut self.resolver, &mut self.values);
            condition.apply(&mut batch, &self.values);
        }
        self.keys.resize_with(tally.keys.len().max(self.keys.len()), Vec::new);
        for (key, values) in tally.keys.iter().zip(&mut self.keys) {
            batch.fill(key.column, &mut self.resolver, values);
            if key.mask != -1 {
                values.iter_mut().for_each(|value| *value &= key.mask);
            }
        }
        batch.fill(tally.summed, &mut self.resolver, &mut self.values);
        self.counts[index].add(&self.keys[..tally.keys.len()], &self.values, tally.null_adds());
    }
}

impl Ingest {
    /// Answers all the tallies, each of which has a key, in one pass over the samples.
    pub fn tally(&self, tallies: &[Tally]) -> Result<Vec<DataFrame>> {
        if tallies.iter().flat_map(Tally::columns).any(|column| column == Column::Mhz) {
            self.load_clock_speeds()?;
        }
        let needed = |tally: &Tally| {
            tally
                .columns()
                .flat_map(Column::fields)
                .chain(Batch::fields(tally.table))
                .copied()
                .collect::<Vec<Field>>()
        };
        let fields = Fields::of(&tallies.iter().flat_map(needed).collect::<Vec<_>>());
        let blocks = std::sync::Mutex::new(0..self.source.sample_blocks());
        let bar = crate::progress::bar(self.source.sample_blocks(), "samples");
        let next_block = || blocks.lock().unwrap().next().inspect(|_| bar.inc(1));
        let work = |_| {
            let mut worker = Worker {
                resolver: Resolver::new(self, StackDetail::Functions),
                counts: tallies.iter().map(|tally| counts_for(tally.keys.len())).collect(),
                keys: Vec::new(),
                values: Vec::new(),
            };
            while let Some(block) = next_block() {
                self.source.read_samples(block, fields, &mut |event, samples| {
                    for (index, tally) in tallies.iter().enumerate() {
                        worker.count(index, tally, Batch::new(tally.table, event, samples));
                    }
                    Ok(())
                })?;
            }
            let mut stacks = self.seen_stacks.lock().unwrap();
            for frames in worker.resolver.new_stacks.chunk_by(|a, b| a.stack_id == b.stack_id) {
                stacks.entry(frames[0].stack_id).or_insert_with(|| frames.to_vec());
            }
            Ok(worker.counts)
        };
        let workers = self.source.sample_blocks().clamp(1, rayon::current_num_threads());
        let mut counts = (0..workers).into_par_iter().map(work).collect::<Result<Vec<_>>>()?;
        let mut merged = counts.swap_remove(0);
        for others in counts {
            merged.iter_mut().zip(others).for_each(|(all, mut other)| all.absorb(other.as_any()));
        }
        tallies.iter().zip(merged).map(|(tally, mut counts)| frame(tally, &mut *counts)).collect()
    }
}

fn frame(tally: &Tally, counts: &mut dyn Counts) -> Result<DataFrame> {
    let mut columns = vec![Vec::new(); tally.keys.len() + 3];
    counts.drain_into(&mut columns);
    let names = tally
        .keys
        .iter()
        .map(|key| (key.name, key.column.nullable()))
        .chain(["samples", tally.summed.name(), "known"].map(|name| (name, false)));
    let series = names.zip(columns).map(|((name, nullable), values)| {
        if nullable {
            let values: Vec<Option<i64>> =
                values.into_iter().map(|value| (value != NULL).then_some(value)).collect();
            Series::new(name.into(), values).into()
        } else {
            Series::new(name.into(), values).into()
        }
    });
    Ok(DataFrame::new_infer_height(series.collect())?)
}
