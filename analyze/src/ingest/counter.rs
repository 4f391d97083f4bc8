//! Answers tallies in one pass, a batch at a time, so that the samples are never all in memory.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use anyhow::Result;
use polars::prelude::{DataFrame, NamedFrom, Series};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::tally::{Grain, Tally};
use crate::tables::{Column, NULL};

/// Some rows of `samples` or `branches`.
pub trait Rows {
    /// Replaces the contents of `out` with a column of the `chosen` rows, or of all.
    fn fill(&mut self, column: Column, chosen: Option<&[u32]>, out: &mut Vec<i64>);
}

/// Arrays hash and compare as bytes, through calls that cost more than the lookup.
#[derive(Clone, Copy, Eq)]
struct Packed<const N: usize>([i64; N]);

impl<const N: usize> PartialEq for Packed<N> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (0..N).fold(0, |differing, at| differing | (self.0[at] ^ other.0[at])) == 0
    }
}

impl<const N: usize> Hash for Packed<N> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|&word| hasher.write_i64(word));
    }
}

/// A hash map from key values to the number of rows, a sum, and how many rows added to it.
trait Counts: Any + Send {
    fn add(&mut self, keys: &[&[i64]], values: &[i64], null_adds: i64);

    /// Appends each entry to the columns: the keys, then the three sums.
    fn drain_into(&mut self, columns: &mut [Vec<i64>]);

    fn absorb(&mut self, other: Box<dyn Any>);
}

impl<const N: usize> Counts for FxHashMap<Packed<N>, [i64; 3]> {
    fn add(&mut self, keys: &[&[i64]], values: &[i64], null_adds: i64) {
        // Spare places repeat the first key.
        let keys: [&[i64]; N] =
            std::array::from_fn(|at| &keys.get(at).unwrap_or(&keys[0])[..values.len()]);
        for (row, &value) in values.iter().enumerate() {
            let key = Packed(std::array::from_fn(|at| keys[at][row]));
            let own = if value == NULL { [1, null_adds, 0] } else { [1, value, 1] };
            match self.get_mut(&key) {
                Some(sums) => *sums = std::array::from_fn(|at| sums[at].wrapping_add(own[at])),
                None => _ = self.insert(key, own),
            }
        }
    }

    fn drain_into(&mut self, columns: &mut [Vec<i64>]) {
        let keys = columns.len() - 3;
        columns.iter_mut().for_each(|column| column.reserve(self.len()));
        for (key, sums) in std::mem::take(self) {
            columns
                .iter_mut()
                .zip(key.0[..keys].iter().chain(&sums))
                .for_each(|(column, &value)| column.push(value));
        }
    }

    fn absorb(&mut self, other: Box<dyn Any>) {
        let mut other: Self = *other.downcast().expect("the maps of one tally have one type");
        if other.len() > self.len() {
            std::mem::swap(self, &mut other);
        }
        for (key, own) in other {
            let sums = self.entry(key).or_default();
            *sums = std::array::from_fn(|at| sums[at].wrapping_add(own[at]));
        }
    }
}

fn counts_for(keys: usize) -> Box<dyn Counts> {
    fn map<const N: usize>() -> Box<dyn Counts> {
        Box::new(FxHashMap::<Packed<N>, [i64; 3]>::default())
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

/// One thread's share of the counting.
pub struct Counter<'a> {
    tallies: &'a [Tally],
    counts: Vec<Box<dyn Counts>>,
    /// The current batch's whole columns, which tallies share; empty until asked for.
    whole: Vec<Vec<i64>>,
    /// One tally's keys and its summed column, where they are not whole columns.
    own: Vec<Vec<i64>>,
}

impl Counter<'_> {
    pub fn count(&mut self, rows: &mut impl Rows) {
        let Counter { tallies, counts, whole, own } = self;
        whole.iter_mut().for_each(Vec::clear);
        for (tally, counts) in tallies.iter().zip(counts) {
            let mut chosen: Option<Vec<u32>> = None;
            for condition in &tally.conditions {
                let values =
                    if chosen.is_some() { &mut own[0] } else { &mut whole[condition.0 as usize] };
                if chosen.is_some() || values.is_empty() {
                    rows.fill(condition.0, chosen.as_deref(), values);
                }
                condition.narrow(values, &mut chosen);
            }
            if chosen.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            let wanted = || {
                tally
                    .keys
                    .iter()
                    .map(|key| (key.column, key.grain))
                    .chain([(tally.summed, Grain::Exact)])
            };
            let is_whole = |grain| chosen.is_none() && grain == Grain::Exact;
            for ((column, grain), own) in wanted().zip(own.iter_mut()) {
                if !is_whole(grain) {
                    rows.fill(column, chosen.as_deref(), own);
                    grain.apply(own);
                } else if whole[column as usize].is_empty() {
                    rows.fill(column, None, &mut whole[column as usize]);
                }
            }
            let values = |(at, (column, grain)): (usize, (Column, Grain))| {
                if is_whole(grain) { &whole[column as usize][..] } else { &own[at][..] }
            };
            let columns: Vec<&[i64]> = wanted().enumerate().map(values).collect();
            let (summed, keys) = columns.split_last().expect("there is a summed column");
            counts.add(keys, summed, tally.null_adds());
        }
    }
}

/// Shares `blocks` of rows out among threads. Each makes its `state` once, and `read` hands a
/// block's batches to its counter. The tallies are of one table, and each has a key.
pub fn count_blocks<S>(
    tallies: &[Tally],
    blocks: usize,
    state: impl Fn() -> S + Sync,
    read: impl Fn(&mut S, usize, &mut Counter) -> Result<()> + Sync,
) -> Result<Vec<DataFrame>> {
    let (queue, bar) = (Mutex::new(0..blocks), crate::progress::bar(blocks, "samples"));
    let next_block = || queue.lock().unwrap().next().inspect(|_| bar.inc(1));
    let work = |_| {
        let counts = tallies.iter().map(|tally| counts_for(tally.keys.len())).collect();
        let columns = || vec![Vec::new(); Column::COUNT];
        let (mut counter, mut state) =
            (Counter { tallies, counts, whole: columns(), own: columns() }, state());
        while let Some(block) = next_block() {
            read(&mut state, block, &mut counter)?;
        }
        anyhow::Ok(counter.counts)
    };
    let merge = |mut all: Vec<Box<dyn Counts>>, others: Vec<Box<dyn Counts>>| {
        all.par_iter_mut().zip(others).for_each(|(all, other)| all.absorb(other));
        Ok(all)
    };
    let workers = 0..blocks.clamp(1, rayon::current_num_threads());
    let counts =
        workers.into_par_iter().map(work).try_reduce_with(merge).expect("there is a worker")?;
    tallies.par_iter().zip(counts).map(|(tally, mut counts)| frame(tally, &mut *counts)).collect()
}

fn frame(tally: &Tally, counts: &mut dyn Counts) -> Result<DataFrame> {
    let mut columns = vec![Vec::new(); tally.keys.len() + 3];
    counts.drain_into(&mut columns);
    let keys = tally.keys.iter().map(|key| (key.name, key.column.nullable()));
    let names = keys.chain(["samples", tally.summed.name(), "known"].map(|name| (name, false)));
    let series = names.zip(columns).map(|((name, nullable), values)| {
        if nullable && values.contains(&NULL) {
            let values: Vec<_> =
                values.into_iter().map(|value| (value != NULL).then_some(value)).collect();
            Series::new(name.into(), values).into()
        } else {
            Series::new(name.into(), values).into()
        }
    });
    Ok(DataFrame::new_infer_height(series.collect())?)
}
