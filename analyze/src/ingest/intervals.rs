//! Busy share and clock speed from the counts of one interval, with turbostat's definitions:
//!
//! ```text
//! busy share = mperf / tsc        average = aperf / time        busy speed = tsc rate * aperf / mperf
//! ```
//!
//! Unhalted cycles stand in for APERF and reference cycles for MPERF where those are missing.

use std::sync::Arc;

use pmulog_format::meta::Meaning;

use super::Ingest;
use super::cells::{small, wide};
use crate::import::{Count, Reading};
use crate::tables::{EventRow, IntervalRow};

/// Where clock figures come from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    AperfMperf,
    Turbostat,
    CyclesRefCycles,
    Probed,
    /// The cycles of tasks over the time for which they ran.
    CyclesTaskClock,
    /// Gives the average, and cannot tell a slow CPU from an idle one.
    CyclesOnly,
    /// Gives the busy share alone.
    KernelAccounting,
}

impl Method {
    pub const ALL: [Method; 7] = {
        use Method::*;
        [
            AperfMperf,
            Turbostat,
            CyclesRefCycles,
            Probed,
            CyclesTaskClock,
            CyclesOnly,
            KernelAccounting,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Method::AperfMperf => "aperf/mperf",
            Method::Turbostat => "turbostat",
            Method::CyclesRefCycles => "cycles/ref-cycles",
            Method::Probed => "probed",
            Method::CyclesTaskClock => "cycles/task-clock",
            Method::CyclesOnly => "cycles",
            Method::KernelAccounting => "kernel accounting",
        }
    }

    pub fn named(name: &str) -> Option<Method> {
        Method::ALL.into_iter().find(|method| method.name() == name)
    }

    /// Whether a recording with this event has rows in `intervals`.
    pub fn uses(event: &EventRow) -> bool {
        slot(event).is_some_and(|slot| !matches!(INPUTS[slot], Meaning::Tsc | Meaning::CpuClock))
    }
}

const INPUTS: [Meaning; 14] = {
    use Meaning::*;
    [
        Smi,
        Aperf,
        Mperf,
        Tsc,
        Cycles,
        RefCycles,
        CpuClock,
        ProbeCycles,
        ProbeNs,
        IdleNs,
        StealNs,
        LoggedBusyPercent,
        LoggedAvgMhz,
        LoggedBusyMhz,
    ]
};

/// An event that counted only user or only kernel time says nothing of the whole CPU.
fn slot(event: &EventRow) -> Option<usize> {
    let meaning = event.meaning()?;
    let whole = event.only.is_none() && event.self_test_passed != Some(false);
    INPUTS
        .iter()
        .position(|&input| input == meaning)
        .filter(|_| whole && (event.is_counted() || event.is_gauge()))
}

pub fn is_input(event: &EventRow) -> bool {
    slot(event).is_some()
}

pub struct Deriver<'a> {
    events: &'a [EventRow],
    slots: Vec<Option<usize>>,
    /// The rate of MPERF and of reference cycles, for an input that did not count the TSC.
    nominal_mhz: Option<f64>,
    names: [Arc<str>; Method::ALL.len()],
}

#[derive(Default)]
struct Clock {
    busy: Option<f64>,
    avg_mhz: Option<f64>,
    busy_mhz: Option<f64>,
}

struct Inputs<'a> {
    counts: [Option<Count>; INPUTS.len()],
    reading: &'a Reading,
}

fn ratio(top: Option<f64>, bottom: Option<f64>) -> Option<f64> {
    Some(top? / bottom.filter(|&bottom| bottom > 0.0)?)
}

fn is_other_core_type(first: &EventRow, event: &EventRow) -> bool {
    first.pmu.as_ref().zip(event.pmu.as_ref()).is_some_and(|(first, own)| first != own)
}

/// A log has a row for each kind of core. Those of CPUs add up. Those of a task were each scaled to
/// the whole of its time, and so are weighed by the share that it spent there.
fn join_core_types(first: &Count, other: &Count, whole_cpus: bool) -> Count {
    let shares = [first, other].map(|count| count.share().unwrap_or(1.0));
    let both = shares[0] + shares[1];
    let weights =
        if whole_cpus || both == 0.0 { [1.0; 2] } else { shares.map(|share| share / both) };
    let value = first.value.zip(other.value).map(|(a, b)| a * weights[0] + b * weights[1]);
    let (enabled_ns, share) = if whole_cpus {
        (
            first.enabled_ns.zip(other.enabled_ns).map(|(a, b)| a.saturating_add(b)),
            shares[0].min(shares[1]),
        )
    } else {
        (first.enabled_ns.or(other.enabled_ns), both.min(1.0))
    };
    Count { event: other.event, value, enabled_ns, coverage: Some(share), ..Count::default() }
}

impl Inputs<'_> {
    #[inline]
    fn count(&self, meaning: Meaning) -> Option<&Count> {
        self.counts[INPUTS.iter().position(|&input| input == meaning)?].as_ref()
    }

    #[inline]
    fn value(&self, meaning: Meaning) -> Option<f64> {
        self.count(meaning)?.value
    }

    /// A value that was not scaled.
    #[inline]
    fn exact(&self, meaning: Meaning) -> Option<f64> {
        self.count(meaning)
            .filter(|count| count.share().is_none_or(|share| share > 0.999_999))?
            .value
    }

    /// For each microsecond of each CPU. A counter's own enabled time is the truest measure, as a
    /// log's first interval is often longer than its time stamp says.
    #[inline]
    fn rate(&self, meaning: Meaning) -> Option<f64> {
        let place = self.reading.place;
        let cpus = if place.cpu.is_some() { Some(1) } else { place.cpus };
        let elapsed_ns = self
            .count(meaning)?
            .enabled_ns
            .or_else(|| self.reading.duration_ns?.checked_mul(cpus?.into()))?;
        ratio(self.value(meaning), Some(elapsed_ns as f64 / 1e3))
    }
}

impl<'a> Deriver<'a> {
    pub fn new(ingest: &'a Ingest) -> Option<Self> {
        ingest.events.iter().any(Method::uses).then(|| Deriver {
            events: &ingest.events,
            slots: ingest.events.iter().map(slot).collect(),
            nominal_mhz: super::describe::rated_mhz(ingest),
            names: Method::ALL.map(|method| method.name().into()),
        })
    }

    pub fn interval(&self, reading: &Reading) -> Option<IntervalRow> {
        let mut inputs = Inputs { counts: Default::default(), reading };
        let mut whole_cpus = true;
        for count in reading.counts.iter().filter(|count| count.value.is_some()) {
            if let Some(&Some(slot)) = self.slots.get(count.event as usize) {
                let event = &self.events[count.event as usize];
                whole_cpus &= event.watches_whole_cpus();
                match &mut inputs.counts[slot] {
                    Some(first)
                        if is_other_core_type(&self.events[first.event as usize], event) =>
                    {
                        *first = join_core_types(first, count, event.watches_whole_cpus());
                    }
                    Some(_) => {}
                    unset => *unset = Some(*count),
                }
            }
        }
        let smis = inputs.exact(Meaning::Smi);
        let (method, clock) = self.clock(&inputs, whole_cpus).unzip();
        if smis.is_none() && method.is_none() {
            return None;
        }
        let clock = clock.unwrap_or_default();
        let aperf = inputs.exact(Meaning::Aperf);
        let percent = |share: f64| 100.0 * share.clamp(0.0, 1.0);
        Some(IntervalRow {
            time_ns: reading.time_ns as i64,
            duration_ns: wide(reading.duration_ns),
            cpu: small(reading.place.cpu),
            cpus: small(reading.place.cpus),
            method: method.map(|method| self.names[method as usize].clone()),
            busy_percent: clock.busy.map(percent),
            avg_mhz: clock.avg_mhz,
            busy_mhz: clock.busy_mhz.filter(|&mhz| mhz > 0.0),
            steal_percent: inputs.rate(Meaning::StealNs).map(|ns_in_us| percent(ns_in_us / 1e3)),
            smis: smis.map(|count| count as i64),
            aperf: aperf.map(|cycles| cycles as i64),
            uncounted_cycles: aperf
                .zip(inputs.exact(Meaning::Cycles))
                .map(|(all, counted)| (all - counted) as i64),
        })
    }

    fn clock(&self, inputs: &Inputs, whole_cpus: bool) -> Option<(Method, Clock)> {
        use Meaning::*;
        let has = |meaning| inputs.count(meaning).is_some();
        let tsc_mhz = inputs.rate(Tsc).or(self.nominal_mhz);
        let from_pair = |actual, reference| Clock {
            busy: ratio(inputs.rate(reference), tsc_mhz)
                .or(ratio(inputs.value(reference), inputs.value(Tsc)))
                .filter(|_| whole_cpus),
            avg_mhz: inputs.rate(actual).filter(|_| whole_cpus),
            busy_mhz: ratio(inputs.value(actual), inputs.value(reference))
                .zip(tsc_mhz)
                .map(|(ratio, mhz)| ratio * mhz),
        };
        Some(if has(Aperf) && has(Mperf) {
            (Method::AperfMperf, from_pair(Aperf, Mperf))
        } else if has(LoggedBusyPercent) || has(LoggedAvgMhz) || has(LoggedBusyMhz) {
            let busy = inputs.value(LoggedBusyPercent).map(|percent| percent / 100.0);
            (
                Method::Turbostat,
                Clock {
                    busy,
                    avg_mhz: inputs.value(LoggedAvgMhz),
                    busy_mhz: inputs.value(LoggedBusyMhz),
                },
            )
        } else if has(Cycles) && has(RefCycles) && (whole_cpus || tsc_mhz.is_some()) {
            (Method::CyclesRefCycles, from_pair(Cycles, RefCycles))
        } else if has(ProbeCycles) {
            let ghz = ratio(inputs.value(ProbeCycles), inputs.value(ProbeNs));
            (Method::Probed, Clock { busy_mhz: ghz.map(|ghz| ghz * 1e3), ..Clock::default() })
        } else if has(Cycles) && whole_cpus {
            (Method::CyclesOnly, Clock { avg_mhz: inputs.rate(Cycles), ..Clock::default() })
        } else if has(Cycles) {
            // A task's counters are enabled only while it runs.
            let running = inputs.count(Cycles)?.enabled_ns.and(inputs.rate(Cycles));
            // perf stat's plain layout has no times, and gives its clock in milliseconds.
            let logged = || {
                let clock = inputs.count(CpuClock)?;
                let in_ms = self.events[clock.event as usize].unit.as_deref() == Some("msec");
                ratio(
                    inputs.value(Cycles),
                    clock.value.map(|time| if in_ms { time * 1e3 } else { time / 1e3 }),
                )
            };
            (
                Method::CyclesTaskClock,
                Clock { busy_mhz: running.or_else(logged), ..Clock::default() },
            )
        } else {
            let idle = inputs.rate(IdleNs)? / 1e3;
            let stolen = inputs.rate(StealNs).unwrap_or(0.0) / 1e3;
            (
                Method::KernelAccounting,
                Clock { busy: Some(1.0 - idle - stolen), ..Clock::default() },
            )
        })
    }
}
