//! One recording's SMIs and stalls, by whichever methods it allows.

use anyhow::Result;
use pmulog_format::meta::Meaning;

use super::merge::{self, Cost, Pooled, TIMED};
use super::passive::{self, Passive};
use super::rates::Amount;
use super::witness::{self, Witnessed};
use crate::dataset::Recording;
use crate::report::coverage::{Coverage, overlap_ns};
use crate::report::{Nothing, sums, unless_empty};
use crate::tables::{StallRow, WallTime, rows};

rows! {
    /// Each SMI, once, however many CPUs it stopped.
    pub struct SmiRow in "smis" {
        /// When it began; from counters, the middle of the span in which it lay.
        time_ns: i64,
        /// The same, in seconds since the start.
        start_s: Option<f64>,
        /// The same, by the wall clock.
        wall_time: Option<WallTime>,
        /// How far its true time may be from that.
        time_error_us: Option<f64>,
        /// Its length.
        cost_us: Option<f64>,
        /// The standard error of an estimated length.
        error_us: Option<f64>,
        /// A bound on its length, where that is a mean or unknown.
        at_most_us: Option<f64>,
        /// `timed` by the witness, `estimated` from counters, or `mean of several` that shared an interval; null if not measured.
        method: Option<String>,
        /// How many of the watched CPUs counted it.
        cpus: Option<i32>,
    }
}

pub struct Measured {
    pub smis: Vec<SmiRow>,
    /// `None` without a counter, or if a log only has a sum over an unknown number of CPUs.
    pub count: Option<i64>,
    pub passive: Passive,
    pub witnessed: Witnessed,
    pub watched_ns: Option<i64>,
    /// `None` if the counter followed tasks, and so saw nothing while they slept.
    pub coverage: Option<Coverage>,
    /// `None` without a witness.
    pub witness_threshold_ns: Option<i64>,
    /// Why the counters give no length, if there were SMIs and they do not.
    pub no_estimate: Option<&'static str>,
    /// The mean of what `perf stat --smi-cost` printed in place of its counts.
    pub logged_percent: Option<f64>,
}

impl Measured {
    /// Within a span, or over all its time.
    pub fn amount(&self, span: Option<(i64, i64)>) -> Amount {
        let holds =
            |time_ns| span.is_none_or(|(from_ns, to_ns)| (from_ns..to_ns).contains(&time_ns));
        let smis = || self.smis.iter().filter(|smi| holds(smi.time_ns));
        let count = match &self.passive.summed {
            Some(summed) => summed.count(holds),
            None => self.count.map(|_| smis().count() as i64),
        };
        let watched_ns = match span.zip(self.coverage.as_ref()) {
            Some((span, coverage)) => Some(overlap_ns(&coverage.spans, span)).filter(|&ns| ns > 0),
            None => self.watched_ns,
        };
        Amount {
            count: count.filter(|_| span.is_none() || watched_ns.is_some()),
            costs_us: smis().filter_map(|smi| smi.cost_us).collect(),
            watched_ns,
            of_whole_cpus: self.coverage.is_some(),
        }
    }

    /// The time for which the machine stood still.
    pub fn stall_us(&self) -> Option<f64> {
        self.amount(None).stall_us()
    }

    /// That time on each CPU that an SMI stopped, added up.
    pub fn cpu_time_us(&self) -> Option<f64> {
        let mean_us = self.stall_us()? / self.smis.len().max(1) as f64;
        self.smis
            .iter()
            .map(|smi| Some(smi.cost_us.unwrap_or(mean_us) * f64::from(smi.cpus?)))
            .try_fold(0.0, |sum, us: Option<f64>| Some(sum + us?))
    }
}

struct Stalled(Option<f64>);

/// The time for which the machine stood still, if that was measured.
pub fn stall_us(recording: &Recording) -> Result<Option<f64>> {
    let measure = || Ok(Stalled(measure_if_any(recording)?.and_then(|own| own.stall_us())));
    Ok(recording.memo.get_or(measure)?.0)
}

/// `None` if the recording has nothing on SMIs.
pub fn measure_if_any(recording: &Recording) -> Result<Option<Measured>> {
    if super::can_use(recording) { unless_empty(measure(recording)) } else { Ok(None) }
}

pub fn measure(recording: &Recording) -> Result<Measured> {
    let has_counter = !recording.measuring(&[Meaning::Smi]).is_empty();
    let mut passive = if has_counter { passive::measure(recording)? } else { Passive::default() };
    let is_witnessed = recording.info.witness_cpu.is_some_and(|cpu| recording.filter.has_cpu(cpu));
    if passive.cpus.is_empty() && passive.summed.is_none() && !is_witnessed {
        return Err(Nothing::passes(
            "SMI counts from a counter that was never multiplexed",
            recording,
        ));
    }
    let mut stalls: Vec<StallRow> = if is_witnessed { recording.rows()? } else { Vec::new() };
    stalls.retain(|stall| recording.times().contains(&stall.time_ns));
    stalls.sort_by_key(|stall| stall.time_ns);
    let start_ns = recording.extent().map_or(recording.info.start_ns, |(start_ns, _)| start_ns);
    let threshold_ns = recording.info.witness_threshold_ns.unwrap_or(0);
    let mut witnessed = witness::measure(&stalls, threshold_ns, start_ns);

    let no_estimate = why_no_estimate(recording, &passive);
    let mut views = std::mem::take(&mut passive.views);
    if no_estimate.is_some() {
        views.iter_mut().for_each(|view| view.cost = Cost::Unknown);
    }
    views.append(&mut witnessed.views);
    let (clock, timed) = (recording.wall_clock()?, recording.info.timed);
    let row = |smi: merge::Smi| {
        let length = smi.length();
        let window_ns = (smi.time_ns - smi.earliest_ns).max(smi.latest_ns - smi.time_ns);
        SmiRow {
            time_ns: smi.time_ns,
            start_s: timed.then(|| recording.seconds(smi.time_ns)),
            wall_time: clock.at(smi.time_ns).filter(|_| timed),
            time_error_us: timed.then_some(if length.method == Some(TIMED) {
                0.0
            } else {
                window_ns as f64 / 1e3
            }),
            cost_us: length.cost_us,
            error_us: length.error_us,
            at_most_us: length.at_most_us,
            method: length.method.map(String::from),
            cpus: (smi.cpus > 0).then_some(smi.cpus),
        }
    };
    let smis: Vec<SmiRow> = merge::merge(views)?.into_iter().map(row).collect();
    let count = match &passive.summed {
        Some(summed) => summed.count(|_| true),
        None => (witnessed.has_counter || !passive.cpus.is_empty()).then_some(smis.len() as i64),
    };
    let coverage = if is_witnessed && (witnessed.has_counter || !has_counter) {
        Some(Coverage::of(recording, recording.spans().into_iter()))
    } else {
        let follows_tasks =
            !recording.measuring(&[Meaning::Smi]).iter().any(|event| event.watches_whole_cpus());
        (!follows_tasks).then(|| std::mem::take(&mut passive.coverage))
    };
    let watched_ns =
        passive.watched_ns.or(recording.duration_ns()).filter(|&ns| ns > 0 && coverage.is_some());
    let mut logged = sums::Sum::default();
    for cell in sums::cells(recording, &recording.measuring(&[Meaning::LoggedSmiPercent]), None)? {
        logged.add(&cell.sum);
    }
    let logged_percent = logged.mean();
    let measured = Measured {
        smis,
        count,
        passive,
        witnessed,
        watched_ns,
        coverage,
        witness_threshold_ns: is_witnessed.then_some(threshold_ns),
        no_estimate,
        logged_percent,
    };
    recording.memo.keep(Stalled(measured.stall_us()));
    Ok(measured)
}

fn why_no_estimate(recording: &Recording, passive: &Passive) -> Option<&'static str> {
    // No processor enters and leaves SMM faster than this.
    const SHORTEST_SMI_US: f64 = 2.0;
    let mut each = Pooled::default();
    for view in &passive.views {
        if let Cost::Estimated { total_us, noise_us } = view.cost {
            each.add(total_us / view.smis as f64, noise_us / view.smis as f64);
        }
    }
    Some(match each.mean() {
        _ if passive.summed.as_ref().is_some_and(|summed| summed.total > 0) => {
            "the log sums over CPUs; record each CPU apart"
        }
        _ if passive.views.is_empty() => return None,
        _ if passive.cycles.is_none() => {
            "that needs APERF and cycles, counted throughout, in user and kernel mode"
        }
        _ if recording.info.freeze_on_smi == Some(false) => {
            "freeze_on_smi was off, so cycles went on counting in SMM; record with --freeze-on-smi"
        }
        _ if !passive.has_clock => "the clock speed is unknown without MPERF and the TSC",
        None => {
            "there are too few intervals without an SMI to give a baseline; read the counters more often"
        }
        Some((mean_us, error_us)) if mean_us < SHORTEST_SMI_US.max(4.0 * error_us) => {
            "intervals with an SMI lose no more cycles than those without, so the counters were not frozen in SMM, or the SMIs are lost in the noise"
        }
        Some(_) => return None,
    })
}
