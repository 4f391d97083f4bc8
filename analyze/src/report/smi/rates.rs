//! How often SMIs came and how much time they took, in any stretches of any recordings.

use crate::report::distribution::{percentile, sorted};

/// The SMIs of one stretch of one recording.
pub struct Amount {
    pub count: Option<i64>,
    /// Of those whose length is known.
    pub costs_us: Vec<f64>,
    pub watched_ns: Option<i64>,
    /// The counter did not just follow tasks.
    pub of_whole_cpus: bool,
}

impl Amount {
    /// The time for which the machine stood still. SMIs without a length count as average ones.
    pub fn stall_us(&self) -> Option<f64> {
        let (known_us, known) = (self.costs_us.iter().sum::<f64>(), self.costs_us.len() as f64);
        match self.count? {
            0 => Some(0.0),
            count => (known > 0.0).then(|| known_us / known * count as f64),
        }
    }
}

pub struct Rates {
    pub count: Option<i64>,
    pub duration_s: Option<f64>,
    pub stall_us: Option<f64>,
    pub per_s: Option<f64>,
    pub smm_percent: Option<f64>,
    /// How many lengths the percentiles rest on.
    pub lengths: usize,
    pub p50_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub max_us: Option<f64>,
}

impl Rates {
    pub fn of(amounts: &[&Amount]) -> Rates {
        let each = || amounts.iter();
        let costs = sorted(each().flat_map(|own| &own.costs_us).copied());
        let count: Option<i64> = each().map(|own| own.count).sum();
        let duration_s: Option<f64> = each().map(|own| Some(own.watched_ns? as f64 / 1e9)).sum();
        let stall_us: Option<f64> = each().map(|own| own.stall_us()).sum();
        let had_none = count == Some(0) && each().all(|own| own.of_whole_cpus);
        let smm_percent = stall_us.zip(duration_s).map(|(us, seconds)| us / seconds / 1e4);
        Rates {
            count,
            duration_s,
            stall_us,
            per_s: count.zip(duration_s).map(|(count, seconds)| count as f64 / seconds),
            smm_percent: smm_percent.or(had_none.then_some(0.0)),
            lengths: costs.len(),
            p50_us: percentile(&costs, 50.0),
            p99_us: percentile(&costs, 99.0),
            max_us: costs.last().copied(),
        }
    }
}
