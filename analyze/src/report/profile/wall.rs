//! Where the watched CPUs' wall time went.

use std::collections::BTreeSet;

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::DataFrame;

use super::choice::Choice;
use super::shares::IDLE;
use crate::dataset::Recording;
use crate::ingest::Method;
use crate::report::frames::{counts, ints};
use crate::report::{freq, smi};

/// Nanoseconds, summed over CPUs. What they leave of `wall` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    wall: f64,
    cpus: usize,
    pub code: f64,
    pub idle: f64,
    pub smm: Option<f64>,
    pub stolen: Option<f64>,
    pub method: &'static str,
}

/// A split, or why there is none.
pub type Outcome = Result<Split, &'static str>;

impl Split {
    pub fn sum(each: impl IntoIterator<Item = Outcome>) -> Outcome {
        let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        let plus = |a: Split, b: Split| Split {
            wall: a.wall + b.wall,
            cpus: a.cpus + b.cpus,
            code: a.code + b.code,
            idle: a.idle + b.idle,
            smm: sum(a.smm, b.smm),
            stolen: sum(a.stolen, b.stolen),
            method: if a.method == b.method { a.method } else { "several" },
        };
        each.into_iter().reduce(|a, b| Ok(plus(a?, b?))).unwrap_or(Err("nothing was sampled"))
    }

    fn known(&self) -> f64 {
        self.code + self.idle + self.smm.unwrap_or(0.0) + self.stolen.unwrap_or(0.0)
    }

    pub fn unknown(&self) -> f64 {
        (self.wall - self.known()).max(0.0)
    }

    pub fn percent(&self, ns: f64) -> f64 {
        100.0 * ns / self.wall
    }
}

/// The period of one CPU's samples, in the idle loop or outside it.
#[derive(Clone, Copy)]
pub struct CpuPeriod {
    cpu: Option<i64>,
    is_idle: bool,
    period: f64,
}

/// From a tally by CPU and idleness.
pub fn cpu_periods(tally: &DataFrame) -> Result<Vec<CpuPeriod>> {
    let rows =
        itertools::izip!(ints(tally, "cpu")?, counts(tally, IDLE.name)?, counts(tally, "period")?);
    Ok(rows
        .map(|(cpu, idle, period)| CpuPeriod { cpu, is_idle: idle == 1, period: period as f64 })
        .collect())
}

fn watches_whole_cpus(choice: &Choice) -> bool {
    choice.events[0].watches_whole_cpus() && choice.recording.filter.pid.is_empty()
}

/// Of a whole recording, from a tally by CPU and idleness.
pub fn measure(choice: &Choice, tally: &DataFrame) -> Result<Outcome> {
    let recording = choice.recording;
    let has_clocks = watches_whole_cpus(choice) && freq::can_use(recording);
    let clocks = if has_clocks { freq::summed(recording)? } else { Default::default() };
    let mut outcome = split(choice, recording.duration_ns(), &clocks, &cpu_periods(tally)?);
    if let Ok(split) = &mut outcome {
        let stall_us = smi::stall_us(recording)?;
        // A CPU in SMM counts as busy, whatever it was doing before.
        split.smm = stall_us.map(|us| (us * 1e3 * split.cpus as f64).min(split.code));
        split.code -= split.smm.unwrap_or(0.0);
    }
    Ok(outcome)
}

/// Of any stretch of a recording. Time in SMM is still part of code.
pub fn split(
    choice: &Choice,
    duration_ns: Option<i64>,
    clocks: &[freq::Summed],
    samples: &[CpuPeriod],
) -> Outcome {
    if !watches_whole_cpus(choice) {
        return Err("only some tasks are profiled; `rec --profile -a` watches whole CPUs");
    }
    let duration_ns = duration_ns.filter(|&ns| ns > 0).ok_or("the samples have no times")?;
    let mut cpus: BTreeSet<i32> =
        choice.events.iter().flat_map(|event| event.cpu_numbers()).collect();
    if cpus.is_empty() {
        cpus.extend(samples.iter().filter_map(|own| own.cpu).map(|cpu| cpu as i32));
    }
    cpus.retain(|&cpu| choice.recording.filter.has_cpu(cpu));
    let is_watched = |clock: &&freq::Summed| clock.cpu.is_some_and(|cpu| cpus.contains(&cpu));
    let clocks: Vec<_> = clocks.iter().filter(is_watched).copied().collect();
    let event = choice.events[0];
    let samples_idleness =
        event.meaning() == Some(Meaning::CpuClock) && event.only.is_none() && !cpus.is_empty();
    let split = from_counters(choice.recording, &clocks)
        .or_else(|| samples_idleness.then(|| from_samples(samples)))
        .ok_or(
            "this event stops while a CPU is idle, and no counter was recorded beside it; \
             `rec --profile` records both",
        )?;
    // The last interval may end a moment after the recording does.
    let wall = (duration_ns as f64 * cpus.len() as f64).max(split.known());
    Ok(Split { wall, cpus: cpus.len(), ..split })
}

fn from_samples(samples: &[CpuPeriod]) -> Split {
    let mut split = Split { method: "samples of the clock", ..Split::default() };
    for own in samples {
        *if own.is_idle { &mut split.idle } else { &mut split.code } += own.period;
    }
    split
}

fn from_counters(recording: &Recording, clocks: &[freq::Summed]) -> Option<Split> {
    let polls = freq::polls_when_idle(recording, clocks);
    let is_counted = |clock: &freq::Summed| {
        !polls && clock.method < Method::Probed && clock.totals.busy.weight > 0.0
    };
    let totals = freq::Totals::merged(clocks.iter().filter_map(|clock| {
        if is_counted(clock) { Some(&clock.totals) } else { clock.accounted.as_ref() }
    }));
    let (busy, rest) = (totals.busy.sum, totals.busy.weight - totals.busy.sum);
    let stolen = totals.steal.get().map(|share| (share * totals.busy.weight).min(rest));
    let method = clocks.iter().find(|clock| is_counted(clock)).map(|clock| clock.method);
    (totals.busy.weight > 0.0).then(|| Split {
        code: busy,
        idle: (rest - stolen.unwrap_or(0.0)).round(),
        stolen,
        method: method.unwrap_or(Method::KernelAccounting).name(),
        ..Split::default()
    })
}
