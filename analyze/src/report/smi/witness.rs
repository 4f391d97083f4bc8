//! SMIs and other stalls from the witness's gaps.
//!
//! The witness is blind while it reads the counter. An SMI that a read reports lay in the gap
//! before it, in that read, or in the end of the read before; a read that took too long shows when
//! the gap may be innocent.

use super::merge::{Cost, View};
use crate::report::distribution::median;
use crate::tables::StallRow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Smi,
    NotSmi,
    CannotTell,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Class::Smi => "SMI",
            Class::NotSmi => "not an SMI",
            Class::CannotTell => "cannot tell",
        }
    }
}

#[derive(Default)]
pub struct Witnessed {
    pub views: Vec<View>,
    /// When each gap began, its length, and what it was.
    pub stalls: Vec<(i64, i64, Class)>,
    pub has_counter: bool,
}

/// `rows` are in the order of time.
pub fn measure(rows: &[StallRow], threshold_ns: i64, start_ns: i64) -> Witnessed {
    let usual_read_ns = median(rows.iter().map(|row| row.read_ns as f64)).unwrap_or(0.0) as i64;
    let delay_ns = |row: &StallRow| {
        Some(row.read_ns - usual_read_ns).filter(|&ns| ns > threshold_ns.max(usual_read_ns / 2))
    };
    let read_end_ns =
        |row: &StallRow| row.time_ns.saturating_add(row.gap_ns).saturating_add(row.read_ns);
    let mut witnessed = Witnessed {
        has_counter: rows.iter().any(|row| row.smis.is_some()),
        ..Witnessed::default()
    };
    let mut before: Option<&StallRow> = None;
    for row in rows {
        let smis = row.smis.unwrap_or(0);
        // Where the SMIs can have been: start and length.
        let gap = (row.gap_ns > 0).then_some((row.time_ns, row.gap_ns));
        let in_read =
            |row: &StallRow| Some((row.time_ns.saturating_add(row.gap_ns), delay_ns(row)?));
        let matters = |&(_, ns): &(i64, i64)| ns > row.gap_ns / 10;
        let places: Vec<(i64, i64)> = [before.and_then(in_read), gap, in_read(row)]
            .into_iter()
            .flatten()
            .filter(matters)
            .collect();
        let total_us = places.iter().map(|&(_, ns)| ns as f64 / 1e3).sum();
        let is_clear = (places.len() == 1 || places.len() as i64 == smis) && !row.preempted;
        match places[..] {
            _ if smis == 0 => {}
            [] => {
                let at_most_us = threshold_ns.max(usual_read_ns / 2) as f64 / 1e3;
                let start_ns = before.map_or(start_ns, read_end_ns);
                witnessed.views.push(View {
                    cpu: None,
                    start_ns,
                    end_ns: read_end_ns(row),
                    smis,
                    cost: Cost::Bounded { at_most_us },
                });
            }
            _ if is_clear => witnessed.views.extend(places.iter().map(|&(start_ns, ns)| View {
                cpu: None,
                start_ns,
                end_ns: start_ns.saturating_add(ns),
                smis: smis / places.len() as i64,
                cost: Cost::Timed { total_us: ns as f64 / 1e3 },
            })),
            [(start_ns, _), ..] => {
                witnessed.views.push(View {
                    cpu: None,
                    start_ns,
                    end_ns: read_end_ns(row),
                    smis,
                    cost: Cost::Bounded { at_most_us: total_us },
                });
            }
        }
        if row.gap_ns > 0 {
            let class = match row.smis {
                Some(0) => Class::NotSmi,
                Some(_) if is_clear => Class::Smi,
                _ => Class::CannotTell,
            };
            witnessed.stalls.push((row.time_ns, row.gap_ns, class));
        }
        // A slow read that already explained an SMI cannot explain the next one too.
        before = Some(row).filter(|_| smis == 0 || delay_ns(row).is_none());
    }
    witnessed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn witnessed(rows: &[(i64, i64, Option<i64>)]) -> Witnessed {
        let quiet = [(5_000, 1_000, rows[0].2.map(|_| 0)); 5];
        let row = |(at, &(gap_ns, read_ns, smis)): (usize, &(i64, i64, Option<i64>))| StallRow {
            time_ns: at as i64 * 10_000_000,
            gap_ns,
            read_ns,
            smis,
            preempted: false,
        };
        let mut witnessed =
            measure(&quiet.iter().chain(rows).enumerate().map(row).collect::<Vec<_>>(), 2_000, 0);
        witnessed.stalls.drain(..quiet.len());
        witnessed
    }

    #[test]
    fn a_stall_is_an_smi_only_if_the_counter_moved() {
        let class = |smis| witnessed(&[(2_000_000, 1_000, smis)]).stalls[0].2;
        assert_eq!(
            [Some(1), Some(0), None].map(class),
            [Class::Smi, Class::NotSmi, Class::CannotTell]
        );
    }

    #[test]
    fn an_smi_in_the_read_is_not_charged_to_the_gap_before() {
        let early_in_read = witnessed(&[(22_000, 101_000, Some(1))]);
        assert_eq!(early_in_read.stalls[0].2, Class::CannotTell);
        assert_eq!(early_in_read.views[0].cost, Cost::Bounded { at_most_us: 122.0 });
        let late_in_read = witnessed(&[(22_000, 101_000, Some(0)), (0, 1_000, Some(1))]);
        assert_eq!(late_in_read.stalls[0].2, Class::NotSmi);
        assert_eq!(late_in_read.views[0].cost, Cost::Timed { total_us: 100.0 });
    }
}
