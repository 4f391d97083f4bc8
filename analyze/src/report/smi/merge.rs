//! Makes one SMI of the views that CPUs, and the witness, had of it.
//!
//! SMIs reach all CPUs, and each CPU sees them in the same order. So a CPU's next SMI is the
//! earliest that it has not seen yet, if that was near enough in time, and otherwise a new one.
//! CPUs are not read at the same instant, so "near enough" reaches into the neighbouring interval.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

const MOST_SMIS: i64 = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    Unknown,
    /// The witness knows only that it was no longer than this.
    Bounded {
        at_most_us: f64,
    },
    /// Of all the SMIs in the view.
    Estimated {
        total_us: f64,
        noise_us: f64,
    },
    Timed {
        total_us: f64,
    },
}

/// One observer's count of SMIs in a span of time.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// `None` for the witness.
    pub cpu: Option<i32>,
    pub start_ns: i64,
    pub end_ns: i64,
    pub smis: i64,
    pub cost: Cost,
}

/// A mean in which each estimate counts by the inverse of its variance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pooled {
    weight: f64,
    sum: f64,
}

impl Pooled {
    pub fn add(&mut self, value: f64, noise: f64) {
        self.weight += noise.powi(-2);
        self.sum += value * noise.powi(-2);
    }

    /// The mean, and its standard error.
    pub fn mean(&self) -> Option<(f64, f64)> {
        (self.weight > 0.0).then(|| (self.sum / self.weight, self.weight.sqrt().recip()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Smi {
    /// It lay within these times.
    pub earliest_ns: i64,
    pub latest_ns: i64,
    /// The best guess at its start.
    pub time_ns: i64,
    pub cpus: i32,
    /// The witness's length, and how many SMIs shared that gap.
    timed: Option<(f64, i64)>,
    alone: Pooled,
    shared: Pooled,
    at_most_us: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    pub cost_us: Option<f64>,
    pub error_us: Option<f64>,
    pub at_most_us: Option<f64>,
    pub method: Option<&'static str>,
}

pub const MEAN: &str = "mean of several";
pub const TIMED: &str = "timed";

impl Smi {
    fn see(&mut self, view: &View) {
        let (earliest_ns, latest_ns) =
            (self.earliest_ns.max(view.start_ns), self.latest_ns.min(view.end_ns));
        if view.cpu.is_none() && !matches!(view.cost, Cost::Bounded { .. }) {
            (self.earliest_ns, self.latest_ns, self.time_ns) =
                (view.start_ns, view.end_ns, view.start_ns);
        } else if self.timed.is_none() {
            // Windows that only touch put it at their boundary.
            (self.earliest_ns, self.latest_ns) =
                (earliest_ns.min(latest_ns), latest_ns.max(earliest_ns));
            if view.smis == 1 || !(self.earliest_ns..=self.latest_ns).contains(&self.time_ns) {
                self.time_ns = self.earliest_ns.midpoint(self.latest_ns);
            }
        }
        self.cpus += i32::from(view.cpu.is_some());
        let several = view.smis as f64;
        let bound_us = match view.cost {
            Cost::Unknown => return,
            Cost::Bounded { at_most_us } => at_most_us,
            Cost::Timed { total_us } => {
                self.timed = Some((total_us / several, view.smis));
                total_us
            }
            Cost::Estimated { total_us, noise_us } => {
                let pool = if view.smis == 1 { &mut self.alone } else { &mut self.shared };
                pool.add(total_us / several, noise_us / several);
                return self.bound(view, total_us.max(0.0) + 3.0 * noise_us);
            }
        };
        self.at_most_us = Some(bound_us);
    }

    fn bound(&mut self, view: &View, bound_us: f64) {
        if view.smis > 1 && self.timed.is_none() {
            self.at_most_us = Some(self.at_most_us.map_or(bound_us, |least| least.min(bound_us)));
        }
    }

    pub fn length(&self) -> Length {
        let length = |cost_us: f64, error_us, at_most_us, method| Length {
            cost_us: Some(cost_us.max(0.0)),
            error_us,
            at_most_us,
            method: Some(method),
        };
        match (self.timed, self.alone.mean(), self.shared.mean()) {
            (Some((cost_us, 1)), ..) => length(cost_us, None, None, TIMED),
            // One noisy CPU that saw it alone is no better than a mean from quiet ones.
            (_, Some((cost_us, error_us)), shared)
                if shared.is_none_or(|(mean_us, _)| error_us < 0.1 * mean_us) =>
            {
                length(cost_us, Some(error_us), None, "estimated")
            }
            (Some((cost_us, _)), ..) => length(cost_us, None, self.at_most_us, MEAN),
            (.., Some((cost_us, error_us))) => {
                length(cost_us, Some(error_us), self.at_most_us, MEAN)
            }
            _ => Length { at_most_us: self.at_most_us, ..Length::default() },
        }
    }
}

/// The SMIs, in the order of time.
pub fn merge(mut views: Vec<View>) -> Result<Vec<Smi>> {
    views.sort_by_key(|view| (view.end_ns, view.cpu));
    // Each with the slack of the views that saw it.
    let mut smis: Vec<(Smi, i64)> = Vec::new();
    let mut next_unseen: FxHashMap<Option<i32>, usize> = FxHashMap::default();
    for view in &views {
        ensure!(
            view.smis <= MOST_SMIS - smis.len() as i64,
            "it has more than {MOST_SMIS} SMIs; narrow it with --from and --to"
        );
        let length_ns = view.end_ns - view.start_ns;
        let next = next_unseen.entry(view.cpu).or_default();
        let is_past = |(smi, slack_ns): &(Smi, i64)| {
            smi.latest_ns.saturating_add((length_ns / 2).max(*slack_ns)) < view.start_ns
        };
        while smis.get(*next).is_some_and(is_past) {
            *next += 1;
        }
        for nth in 0..view.smis {
            if *next == smis.len() {
                // Several in one span are spread over it, which keeps their mean spacing right.
                let time_ns = view.start_ns
                    + (length_ns as f64 * (nth as f64 + 0.5) / view.smis as f64) as i64;
                smis.push((
                    Smi {
                        earliest_ns: view.start_ns,
                        latest_ns: view.end_ns,
                        time_ns,
                        ..Smi::default()
                    },
                    length_ns / 2,
                ));
            }
            smis[*next].0.see(view);
            *next += 1;
        }
    }
    let mut smis: Vec<Smi> = smis.into_iter().map(|(smi, _)| smi).collect();
    smis.sort_by_key(|smi| smi.time_ns);
    Ok(smis)
}
