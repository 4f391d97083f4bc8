//! Tables of any length, thinned to what a chart can show.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::report::Table;
use crate::report::frames::floats;

const BUCKETS_PER_DECADE: f64 = 24.0;
/// A logarithmic axis has no place for 0, so shorter SMIs join the first bucket.
const SHORTEST_US: f64 = 0.1;

/// From, to, and how many.
#[derive(Serialize)]
pub struct Bucket(f64, f64, usize);

pub fn smi_lengths(smis: &Table) -> Result<Vec<Bucket>> {
    let mut counts: BTreeMap<i32, usize> = BTreeMap::new();
    for cost_us in floats(&smis.frame, "cost_us")?.into_iter().flatten() {
        // Centred on the powers of ten, so that a round length falls in one bucket.
        let bucket = (cost_us.max(SHORTEST_US).log10() * BUCKETS_PER_DECADE).round();
        *counts.entry(bucket as i32).or_default() += 1;
    }
    let edge = |bucket: i32| 10f64.powf((f64::from(bucket) - 0.5) / BUCKETS_PER_DECADE);
    Ok(counts.into_iter().map(|(at, count)| Bucket(edge(at), edge(at + 1), count)).collect())
}

/// Something that happened: one row of a table, on the time axis.
#[derive(Debug, PartialEq)]
pub struct Mark {
    pub start_s: f64,
    pub size: Option<f64>,
    pub label: Option<String>,
    /// How many lesser marks near it were left out.
    pub others: usize,
}

impl Serialize for Mark {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.start_s, self.size, &self.label, self.others).serialize(serializer)
    }
}

/// In the order of time. Of too many, the largest in each of `most` equal slots stands for the rest.
pub fn thinned(mut marks: Vec<Mark>, most: usize) -> Vec<Mark> {
    marks.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
    if marks.len() <= most {
        return marks;
    }
    let (first_s, last_s) = (marks[0].start_s, marks[marks.len() - 1].start_s);
    let slot = |mark: &Mark| ((mark.start_s - first_s) / (last_s - first_s) * most as f64) as usize;
    let mut kept: Vec<Mark> = Vec::new();
    for mark in marks {
        match kept.last_mut().filter(|last| slot(last) == slot(&mark)) {
            Some(last) if mark.size > last.size => *last = Mark { others: last.others + 1, ..mark },
            Some(last) => last.others += 1,
            None => kept.push(mark),
        }
    }
    kept
}
