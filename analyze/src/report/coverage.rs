//! The stretches of a recording in which something was really measured.

use super::{Finding, words};
use crate::dataset::Recording;

/// How much of some spans, which are apart, lies within another.
pub fn overlap_ns(spans: &[(i64, i64)], (from_ns, to_ns): (i64, i64)) -> i64 {
    let within =
        |&(start_ns, end_ns): &(i64, i64)| end_ns.min(to_ns).saturating_sub(start_ns.max(from_ns));
    spans.iter().map(within).filter(|&ns| ns > 0).sum()
}

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// Starts and ends, in order and apart.
    pub spans: Vec<(i64, i64)>,
    /// How long it was measured, and out of how long; `None` if throughout, or without times.
    pub shortfall: Option<(i64, i64)>,
}

impl Coverage {
    /// `intervals` are in the order of their ends.
    pub fn of(recording: &Recording, intervals: impl Iterator<Item = (i64, i64)>) -> Coverage {
        let (mut spans, mut count): (Vec<(i64, i64)>, i64) = Default::default();
        for (start_ns, end_ns) in intervals {
            count += 1;
            match spans.last_mut() {
                // A log's times are rounded.
                Some(last) if start_ns.saturating_sub(last.1) <= (end_ns - start_ns) / 10 => {
                    last.1 = end_ns
                }
                _ => spans.push((start_ns, end_ns)),
            }
        }
        let whole_ns = recording.extent().map_or(0, |(start_ns, end_ns)| end_ns - start_ns);
        let measured_ns: i64 = spans.iter().map(|(start_ns, end_ns)| end_ns - start_ns).sum();
        // Intervals do not begin and end with the recording or a filter, and a cut loses the last.
        let edges_ns = if recording.info.complete { 100_000_000 } else { 1_000_000_000 };
        let slack_ns = edges_ns + (2 * (measured_ns / count.max(1))).min(whole_ns / 4);
        let is_short = recording.info.timed && whole_ns - measured_ns > slack_ns;
        Coverage { spans, shortfall: is_short.then_some((measured_ns, whole_ns)) }
    }

    pub fn percent(&self) -> f64 {
        self.shortfall
            .map_or(100.0, |(measured_ns, whole_ns)| 100.0 * measured_ns as f64 / whole_ns as f64)
    }

    /// `what` ends in a verb, as in "SMIs were counted".
    pub fn warning(&self, what: &str) -> Option<Finding> {
        let [measured, whole] =
            <[i64; 2]>::from(self.shortfall?).map(|ns| words::duration(ns as f64));
        Some(Finding::warning(format!(
            "{what} for only {measured} of {whole}. The figures say nothing of the rest."
        )))
    }
}
