//! What else the machine reported during an episode.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pmulog_format::meta::Meaning::{self, *};
use polars::prelude::{col, lit};

use super::Totals;
use super::episodes::Episode;
use crate::dataset::Recording;
use crate::report::distribution::weighted_mean;
use crate::report::frames::{cols, counts, floats, in_order, ints, quotient, stream};
use crate::report::words::figure;

const CONTEXT: [Meaning; 8] = [
    CoreThrottles,
    PackageThrottles,
    PowerThrottles,
    LimitKhz,
    PackageEnergy,
    LoggedPackageWatts,
    CoreSleep,
    LoggedCoreSleepPercent,
];

/// An event, what it means, and its CPU and package.
type Place = (i64, Meaning, Option<i64>, Option<i64>);

#[derive(Clone, Copy)]
struct Read {
    start_ns: i64,
    end_ns: i64,
    value: f64,
}

/// The reads of one event in one place, in the order of time.
struct Stream {
    meaning: Meaning,
    cpu: Option<i32>,
    package: Option<i32>,
    reads: Vec<Read>,
    /// Over the whole recording.
    mean: f64,
    highest: f64,
}

#[derive(Default)]
pub struct Causes {
    pub thermal_throttles: Option<i64>,
    pub power_throttles: Option<i64>,
    pub package_watts: Option<f64>,
    pub sleep_percent: Option<f64>,
    pub limit_mhz: Option<f64>,
    pub likely: Option<String>,
}

pub struct Context<'a> {
    recording: &'a Recording,
    streams: Vec<Stream>,
}

fn mean(reads: &[Read]) -> Option<f64> {
    weighted_mean(reads.iter().map(|read| (read.value, (read.end_ns - read.start_ns) as f64)))
}

impl<'a> Context<'a> {
    pub fn read(recording: &'a Recording) -> Result<Self> {
        let events = recording.measuring(&CONTEXT);
        let mut streams: BTreeMap<_, Vec<Read>> = BTreeMap::new();
        if !events.is_empty() {
            let ticks_per_ns = tsc_ghz(recording)?.unwrap_or(f64::NAN);
            let rows = recording
                .counters(&events)?
                .filter(col("value").is_not_null().and(col("duration_ns").gt(lit(0))));
            let wanted = cols(&["event_id", "cpu", "package", "time_ns", "duration_ns", "value"]);
            let frame = stream(in_order(rows.select(wanted), &["time_ns"]))?;
            let (cpu, package, value) =
                (ints(&frame, "cpu")?, ints(&frame, "package")?, floats(&frame, "value")?);
            let (end_ns, duration_ns) =
                (counts(&frame, "time_ns")?, counts(&frame, "duration_ns")?);
            for (row, event) in counts(&frame, "event_id")?.into_iter().enumerate() {
                let (value, ns) = (value[row].unwrap_or_default(), duration_ns[row] as f64);
                let (meaning, value) =
                    match recording.events[event as usize].meaning().unwrap_or(Unknown) {
                        PackageEnergy => (LoggedPackageWatts, value / ns * 1e9),
                        CoreSleep => (LoggedCoreSleepPercent, 100.0 * value / ns / ticks_per_ns),
                        other => (other, value),
                    };
                let read =
                    Read { start_ns: end_ns[row] - duration_ns[row], end_ns: end_ns[row], value };
                streams.entry((event, meaning, cpu[row], package[row])).or_default().push(read);
            }
        }
        let stream = |((_, meaning, cpu, package), reads): (Place, Vec<Read>)| {
            let cpu = cpu.map(|cpu| cpu as i32);
            let package =
                package.map(|package| package as i32).or_else(|| recording.cpu(cpu?)?.package);
            let highest = reads.iter().map(|read| read.value).fold(0.0, f64::max);
            Some(Stream {
                meaning,
                cpu,
                package,
                mean: mean(&reads).filter(|mean| mean.is_finite())?,
                highest,
                reads,
            })
        };
        Ok(Context { recording, streams: streams.into_iter().filter_map(stream).collect() })
    }

    pub fn explain(&self, episode: &Episode, totals: &Totals) -> Causes {
        let cpus: BTreeSet<i32> = episode.dips.iter().filter_map(|dip| dip.cpu).collect();
        let place = |cpu: Option<i32>| self.recording.cpu(cpu?).map(|row| (row.package, row.core));
        let cores: BTreeSet<_> = cpus.iter().filter_map(|&cpu| place(Some(cpu))).collect();
        let packages: BTreeSet<_> = cores.iter().map(|&(package, _)| package).collect();
        let applies = |stream: &Stream| match stream.meaning {
            _ if cpus.is_empty() || stream.cpu.is_some_and(|cpu| cpus.contains(&cpu)) => true,
            LimitKhz => false,
            CoreThrottles => place(stream.cpu).is_some_and(|core| cores.contains(&core)),
            _ => stream.package.is_none() || packages.contains(&stream.package),
        };
        let during = |meanings: &'static [Meaning]| {
            self.streams
                .iter()
                .filter(move |stream| meanings.contains(&stream.meaning) && applies(stream))
                .filter_map(|stream| {
                    let reads = &stream.reads
                        [stream.reads.partition_point(|read| read.end_ns <= episode.start_ns)..];
                    let reads =
                        &reads[..reads.partition_point(|read| read.start_ns < episode.end_ns)];
                    (!reads.is_empty()).then_some((stream, reads))
                })
        };
        let count = |meanings| {
            during(meanings)
                .flat_map(|(_, reads)| reads)
                .map(|read| read.value as i64)
                .reduce(i64::saturating_add)
        };
        let limit = during(&[LimitKhz])
            .flat_map(|(stream, reads)| reads.iter().map(|read| (read.value, stream.highest)));
        let limit = limit.min_by(|a, b| a.0.total_cmp(&b.0));
        let power = during(&[LoggedPackageWatts])
            .filter_map(|(stream, reads)| Some((mean(reads)?, stream)));
        let power = power.max_by(|a, b| a.0.total_cmp(&b.0));
        // A core's C-states add up, and cores are averaged.
        let sleepers: BTreeSet<_> =
            during(&[LoggedCoreSleepPercent]).map(|(stream, _)| stream.cpu).collect();
        let sleep = during(&[LoggedCoreSleepPercent])
            .filter_map(|(stream, reads)| Some((mean(reads)?, stream.mean)));
        let sleep = sleep
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
            .map(|(now, usual)| (now / sleepers.len() as f64, usual / sleepers.len() as f64));

        let (thermal_throttles, power_throttles) =
            (count(&[CoreThrottles, PackageThrottles]), count(&[PowerThrottles]));
        let likely = [
            (thermal_throttles > Some(0)).then(|| "thermal throttling".into()),
            (power_throttles > Some(0)).then(|| "the power limit".into()),
            limit
                .filter(|(khz, highest)| khz < highest)
                .map(|(khz, _)| format!("the governor's limit fell to {} MHz", figure(khz / 1e3))),
            power
                .filter(|(watts, stream)| {
                    *watts >= 0.95 * stream.highest && *watts >= 1.1 * stream.mean
                })
                .map(|(watts, _)| format!("package power at its peak, {} W", figure(watts))),
            sleep
                .filter(|(now, usual)| usual - now >= 15.0)
                .map(|_| "more cores awake, so less turbo".into()),
            totals
                .steal
                .percent()
                .filter(|&percent| percent >= 5.0)
                .map(|percent| format!("a busy host: {}% stolen", figure(percent))),
        ];
        let likely: Vec<String> = likely.into_iter().flatten().collect();
        Causes {
            thermal_throttles,
            power_throttles,
            package_watts: power.map(|(watts, _)| watts),
            sleep_percent: sleep.map(|(now, _)| now),
            limit_mhz: limit.map(|(khz, _)| khz / 1e3),
            likely: (!likely.is_empty()).then(|| likely.join("; ")),
        }
    }
}

/// C-state residency is counted in ticks of the TSC.
fn tsc_ghz(recording: &Recording) -> Result<Option<f64>> {
    let tsc = recording.measuring(&[Tsc]);
    if tsc.is_empty() || recording.measuring(&[CoreSleep]).is_empty() {
        return Ok(None);
    }
    let rate = quotient(col("value").sum(), col("duration_ns").sum()).alias("ghz");
    Ok(floats(
        &stream(recording.counters(&tsc)?.filter(col("value").is_not_null()).select([rate]))?,
        "ghz",
    )?[0])
}
