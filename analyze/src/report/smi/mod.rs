//! System management interrupts: how many, how long each one was, and in what patterns.

mod baseline;
mod findings;
mod limit;
mod measure;
mod merge;
mod passive;
mod patterns;
mod rates;
mod summary;
mod witness;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use pmulog_format::meta::Meaning;

pub use limit::passes_limit;
pub use measure::{Measured, SmiRow, measure, measure_if_any, stall_us};
pub use rates::Rates;

use super::moments::{self, Moment, Span};
use super::{Finding, Kind, Report, Table, each_recording, words};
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
    Kind::Smi.on_usable(dataset, |recordings| make(dataset, recordings, options))
}

fn make(dataset: &Dataset, recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let moments = options.events.as_deref().map(moments::read).transpose()?;
    let all = each_recording(&recordings, |recording| measure(recording))?;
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
        summary::summary(&recordings, &all, commonest, watched_throughout),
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
