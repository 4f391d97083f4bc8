//! Where the watched CPUs' wall time went.

use std::collections::BTreeSet;

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::DataFrame;

use crate::dataset::Recording;
use crate::report::frames::{counts, ints};
use crate::report::{freq, smi, unless_empty};
use crate::tables::EventRow;

/// Nanoseconds, summed over CPUs. What they leave of `wall` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    pub wall: f64,
    pub code: f64,
    pub idle: f64,
    pub smm: Option<f64>,
    pub stolen: Option<f64>,
    pub method: &'static str,
}

impl Split {
    pub fn plus(self, other: Split) -> Split {
        let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        Split {
            wall: self.wall + other.wall,
            code: self.code + other.code,
            idle: self.idle + other.idle,
            smm: sum(self.smm, other.smm),
            stolen: sum(self.stolen, other.stolen),
            method: if self.method == other.method { self.method } else { "several" },
        }
    }

    pub fn unknown(&self) -> f64 {
        (self.wall - self.code - self.idle - self.smm.unwrap_or(0.0) - self.stolen.unwrap_or(0.0))
            .max(0.0)
    }
}

/// The split, or why there is none. `samples` is a tally by CPU and idleness.
pub fn split(
    recording: &Recording,
    events: &[&EventRow],
    samples: &DataFrame,
) -> Result<Result<Split, &'static str>> {
    if !events[0].watches_whole_cpus() || !recording.filter.pid.is_empty() {
        return Ok(Err("only some tasks are profiled; `rec --profile -a` watches whole CPUs"));
    }
    let Some(duration_ns) = recording.duration_ns().filter(|&ns| ns > 0) else {
        return Ok(Err("the samples have no times"));
    };
    let mut cpus: BTreeSet<i32> = events.iter().flat_map(|event| event.cpu_numbers()).collect();
    if cpus.is_empty() {
        cpus.extend(ints(samples, "cpu")?.into_iter().flatten().map(|cpu| cpu as i32));
    }
    cpus.retain(|&cpu| recording.filter.has_cpu(cpu));
    let wall = duration_ns as f64 * cpus.len() as f64;
    let from_samples = || -> Result<Option<Split>> {
        let mut split = Split { wall, method: "samples of the clock", ..Split::default() };
        for (idle, period) in counts(samples, "idle")?.into_iter().zip(counts(samples, "period")?) {
            *if idle == 1 { &mut split.idle } else { &mut split.code } += period as f64;
        }
        Ok((events[0].meaning() == Some(Meaning::CpuClock)
            && events[0].only.is_none()
            && wall > 0.0)
            .then_some(split))
    };
    let Some(mut split) = from_counters(recording, &cpus, wall)?
        .map_or_else(from_samples, |split| Ok(Some(split)))?
    else {
        return Ok(Err(
            "this event stops while a CPU is idle, and no counter was recorded beside it; `rec --profile` records both",
        ));
    };
    let measured =
        if smi::can_use(recording) { unless_empty(smi::measure(recording))? } else { None };
    // A CPU in SMM counts as busy, whatever it was doing before.
    split.smm = measured
        .and_then(|measured| measured.stall_us())
        .map(|us| (us * 1e3 * cpus.len() as f64).min(split.code));
    split.code -= split.smm.unwrap_or(0.0);
    // The last interval may end a moment after the recording does.
    split.wall = split
        .wall
        .max(split.code + split.idle + split.smm.unwrap_or(0.0) + split.stolen.unwrap_or(0.0));
    Ok(Ok(split))
}

fn from_counters(recording: &Recording, cpus: &BTreeSet<i32>, wall: f64) -> Result<Option<Split>> {
    let mut clocks = if freq::can_use(recording) { freq::clocks(recording)? } else { Vec::new() };
    clocks.retain(|clock| clock.cpu.is_some_and(|cpu| cpus.contains(&cpu)));
    let polls = freq::polls_when_idle(recording, &clocks);
    let is_counted = |clock: &freq::Clock| {
        !polls && clock.method < crate::ingest::Method::Probed && clock.totals.busy.weight > 0.0
    };
    let totals = freq::Totals::merged(clocks.iter().filter_map(|clock| {
        if is_counted(clock) { Some(&clock.totals) } else { clock.accounted.as_ref() }
    }));
    let (busy, rest) = (totals.busy.sum, totals.busy.weight - totals.busy.sum);
    let stolen = totals.steal.get().map(|share| (share * totals.busy.weight).min(rest));
    let method = clocks
        .iter()
        .find(|clock| is_counted(clock))
        .map_or("kernel accounting", |clock| clock.method.name());
    Ok((totals.busy.weight > 0.0).then(|| Split {
        wall,
        code: busy,
        idle: (rest - stolen.unwrap_or(0.0)).round(),
        smm: None,
        stolen,
        method,
    }))
}
