//! System management interrupts: how many, how long each one was, and in what patterns.

mod baseline;
mod findings;
mod limit;
mod measure;
mod merge;
mod passive;
mod patterns;
mod witness;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use pmulog_format::meta::Meaning;

pub use limit::passes_limit;
pub use measure::{Measured, SmiRow, measure};

use super::distribution::{percentile, sorted};
use super::info::common;
use super::moments::{self, Moment, Span};
use super::{Finding, Kind, Report, Table, words};
use crate::dataset::{Dataset, Recording};
use crate::tables::{WallTime, rows};
use patterns::Family;
use witness::Class;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Exit 3 if an SMI was longer than this, such as 150us; exit 1 if the recording cannot tell
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub fail_over: Option<Duration>,
    /// A CSV file of the application's slow moments: say which overlap an SMI
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

rows! {
    /// The SMIs.
    struct Summary in "summary" {
        /// How many. One that stops all CPUs counts once.
        smi_count: Option<i64>,
        /// How many each second.
        smis_per_s: Option<f64>,
        /// The share of the time for which the machine stood still in SMM.
        smm_percent: Option<f64>,
        /// What `perf stat --smi-cost` would print: (APERF - cycles) / APERF, which idle CPUs inflate.
        perf_smi_percent: Option<f64>,
        /// The median length.
        p50_us: Option<f64>,
        /// The 99th percentile.
        p99_us: Option<f64>,
        /// The longest.
        max_us: Option<f64>,
        /// A bound on the longest, where some lengths are only means.
        max_at_most_us: Option<f64>,
        /// The period of the commonest family.
        period_ms: Option<f64>,
        /// The lengths of all SMIs, added up.
        stall_ms: Option<f64>,
        /// The same on every CPU that was stopped, added up.
        cpu_time_lost_ms: Option<f64>,
        /// The standard deviation of the quietest CPU's estimate in intervals without an SMI.
        noise_floor_us: Option<f64>,
        /// Gaps that the witness saw, of any cause.
        stall_count: Option<i64>,
        /// The longest of those.
        longest_stall_us: Option<f64>,
        /// For how long it was watched.
        duration_s: Option<f64>,
        /// Every recording was watched from start to end.
        watched_throughout: bool,
        /// The maker's name for the system.
        product: Option<String>,
        /// The processor.
        cpu_model: Option<String>,
        /// The firmware's maker, version and date.
        bios: Option<String>,
        /// The microcode revision.
        microcode: Option<String>,
    }

    /// Gaps in the clock of the witness.
    struct Stall in "stalls" {
        /// When it began.
        time_ns: i64,
        /// The same, in seconds since the start.
        start_s: f64,
        /// The same, by the wall clock.
        wall_time: Option<WallTime>,
        /// Its length.
        length_us: f64,
        /// `SMI`, `not an SMI`, or `cannot tell`.
        class: String,
    }

    /// What each CPU counted.
    struct CpuCount in "cpus" {
        /// The CPU.
        cpu: i32,
        /// Its count.
        smis: i64,
    }
}

pub fn can_use(recording: &Recording) -> bool {
    recording.info.witness_cpu.is_some() || !recording.measuring(&[Meaning::Smi]).is_empty()
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let (recordings, mut findings) = Kind::Smi.begin(dataset)?;
    let moments = options.events.as_deref().map(moments::read).transpose()?;
    let all = recordings.iter().map(|recording| measure(recording)).collect::<Result<Vec<_>>>()?;
    let (mut each, mut commonest) = (Vec::new(), None::<Family>);
    for (recording, measured) in recordings.iter().zip(&all) {
        let families = patterns::families(&measured.smis, recording.info.timed);
        let mut own = findings::explain(recording, measured, &families);
        each.push((
            *recording,
            tables(recording, measured, &families, moments.as_deref(), &mut own)?,
        ));
        findings.extend(own.into_iter().map(|finding| finding.about(recording, recordings.len())));
        commonest = commonest
            .into_iter()
            .chain(families.into_iter().next())
            .max_by_key(|family| family.smis);
    }
    let is_whole =
        |measured: &Measured| measured.coverage.as_ref().is_some_and(|own| own.shortfall.is_none());
    let watched_throughout =
        recordings.len() == dataset.recordings.len() && all.iter().all(is_whole);
    Report::new(
        summary(&recordings, &all, commonest, watched_throughout),
        findings,
        Table::stack(each)?,
    )
}

fn tables(
    recording: &Recording,
    measured: &Measured,
    families: &[Family],
    moments: Option<&[Moment]>,
    findings: &mut Vec<Finding>,
) -> Result<Vec<Table>> {
    let clock = recording.wall_clock()?;
    let stall = |&(time_ns, gap_ns, class): &(i64, i64, Class)| Stall {
        time_ns,
        start_s: recording.seconds(time_ns).max(0.0),
        wall_time: clock.at(time_ns),
        length_us: gap_ns as f64 / 1e3,
        class: class.name().into(),
    };
    let bursts = patterns::bursts(&measured.smis, measured.watched_ns.unwrap_or(0));
    if let Some(largest) = bursts.iter().max_by_key(|burst| burst.smis) {
        let (count, length) = (
            words::counted(bursts.len() as i64, "burst"),
            words::duration(largest.length_ms * 1e6),
        );
        findings.push(Finding::notice(format!(
            "SMIs came in {count}; the largest had {} within {length}.",
            largest.smis
        )));
    }
    let is_bare = !recording.info.timed && measured.stall_us().is_none();
    let cpus: Vec<_> =
        measured.passive.cpus.iter().map(|&(cpu, smis)| CpuCount { cpu, smis }).collect();
    let mut tables = vec![
        Table::of(&measured.smis)?
            .brief(if is_bare { 0 } else { 10 }, &["time_ns"])
            .brief_by("cost_us"),
        Table::of(families)?.brief(if is_bare { 0 } else { 6 }, &["description"]),
        Table::of(&bursts)?.brief(5, &["time_ns"]).brief_by("smis"),
        Table::of(&measured.witnessed.stalls.iter().map(stall).collect::<Vec<_>>())?
            .brief(10, &["time_ns"])
            .brief_by("length_us"),
        Table::of(&cpus)?.hidden(),
    ];
    if let Some(moments) = moments {
        anyhow::ensure!(
            measured.count == Some(measured.smis.len() as i64),
            "--events needs the times of SMIs, and this input cannot tell them"
        );
        let span = |smi: &SmiRow| {
            let (error_ns, length_ns) = (
                (smi.time_error_us.unwrap_or(0.0) * 1e3) as i64,
                (smi.cost_us.unwrap_or(0.0) * 1e3) as i64,
            );
            let description = smi
                .cost_us
                .map_or("an SMI".into(), |us| format!("an SMI of {}", words::duration(us * 1e3)));
            Span {
                earliest_ns: smi.time_ns - error_ns,
                latest_ns: smi.time_ns + error_ns.max(length_ns),
                length_ns,
                description,
            }
        };
        let (table, finding) = moments::overlaps(
            recording,
            moments,
            measured.coverage.as_ref().map_or(&[], |own| &own.spans),
            measured.smis.iter().map(span).collect(),
            "an SMI",
        )?;
        tables.insert(0, table);
        findings.push(finding);
    }
    Ok(tables)
}

fn summary(
    recordings: &[&Recording],
    all: &[Measured],
    commonest: Option<Family>,
    watched_throughout: bool,
) -> Summary {
    let smis = || all.iter().flat_map(|measured| &measured.smis);
    let costs = sorted(smis().filter_map(|smi| smi.cost_us));
    let smi_count: Option<i64> = all.iter().map(|measured| measured.count).sum();
    let duration_s: Option<f64> =
        all.iter().map(|measured| Some(measured.watched_ns? as f64 / 1e9)).sum();
    let stall_us: Option<f64> = all.iter().map(Measured::stall_us).sum();
    let cycles = all
        .iter()
        .try_fold((0.0, 0.0), |sum, m| m.passive.cycles.map(|own| (sum.0 + own.0, sum.1 + own.1)));
    let stalls = || all.iter().flat_map(|measured| &measured.witnessed.stalls);
    let bound_us = smis()
        .map(|smi| smi.at_most_us.or(smi.cost_us))
        .try_fold(0.0, |most: f64, us| Some(most.max(us?)));
    let bios = |recording: &Recording| {
        let parts = [&recording.info.bios_vendor, &recording.info.bios, &recording.info.bios_date];
        Some(parts.into_iter().flatten().cloned().collect::<Vec<_>>().join(" "))
            .filter(|text| !text.is_empty())
    };
    Summary {
        smi_count,
        smis_per_s: smi_count.zip(duration_s).map(|(count, seconds)| count as f64 / seconds),
        smm_percent: stall_us
            .zip(duration_s)
            .map(|(us, seconds)| us / seconds / 1e4)
            .or((smi_count == Some(0) && all.iter().all(|own| own.coverage.is_some()))
                .then_some(0.0)),
        perf_smi_percent: cycles
            .map(
                |(uncounted, aperf)| {
                    if smi_count == Some(0) { 0.0 } else { (100.0 * uncounted / aperf).max(0.0) }
                },
            )
            .or_else(|| {
                let logged: Option<f64> = all.iter().map(|measured| measured.logged_percent).sum();
                Some(logged? / all.len() as f64)
            }),
        p50_us: percentile(&costs, 50.0),
        p99_us: percentile(&costs, 99.0),
        max_us: costs.last().copied(),
        max_at_most_us: bound_us.filter(|&us| us > costs.last().copied().unwrap_or(0.0)),
        period_ms: commonest.and_then(|family| family.period_ms),
        stall_ms: stall_us.map(|us| us / 1e3),
        cpu_time_lost_ms: all.iter().map(|measured| Some(measured.cpu_time_us()? / 1e3)).sum(),
        noise_floor_us: all
            .iter()
            .filter_map(|measured| measured.passive.noise_floor_us)
            .reduce(f64::max),
        stall_count: all.iter().any(|own| own.is_witnessed).then(|| stalls().count() as i64),
        longest_stall_us: stalls().map(|stall| stall.1).max().map(|ns| ns as f64 / 1e3),
        duration_s,
        watched_throughout,
        product: common(recordings, |recording| recording.info.product.clone()),
        cpu_model: common(recordings, |recording| recording.info.cpu_model.clone()),
        bios: common(recordings, bios),
        microcode: common(recordings, |recording| recording.info.microcode.clone()),
    }
}
