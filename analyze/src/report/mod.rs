//! Each report is a function from recordings to a summary, findings and named tables.
//!
//! All formulas are here or in `ingest`. Renderers and notebooks know none.

pub mod branch;
pub mod cache;
pub mod counters;
mod coverage;
pub mod derived;
pub mod diff;
mod distribution;
pub mod fleet;
pub mod frames;
pub mod freq;
pub mod info;
mod labels;
pub mod mem;
mod model;
mod moments;
pub mod overview;
mod places;
pub mod profile;
mod quality;
mod ratios;
pub mod smi;
mod sums;
pub mod words;

use anyhow::Result;

pub use model::{Finding, Level, Report, Table};

use crate::dataset::{Dataset, Recording};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counters,
    Smi,
    Freq,
    Profile,
    Mem,
    Branch,
    Cache,
}

impl Kind {
    pub const ALL: [Kind; 7] = [
        Kind::Smi,
        Kind::Freq,
        Kind::Profile,
        Kind::Mem,
        Kind::Branch,
        Kind::Cache,
        Kind::Counters,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Counters => "counters",
            Kind::Smi => "smi",
            Kind::Freq => "freq",
            Kind::Profile => "profile",
            Kind::Mem => "mem",
            Kind::Branch => "branch",
            Kind::Cache => "cache",
        }
    }

    pub fn can_use(self, recording: &Recording) -> bool {
        match self {
            Kind::Counters => !counters::events(recording).is_empty(),
            Kind::Smi => smi::can_use(recording),
            Kind::Freq => freq::can_use(recording),
            Kind::Profile => recording.events.iter().any(|event| event.samples > 0),
            Kind::Mem => !mem::events(recording).is_empty(),
            Kind::Branch => branch::can_use(recording),
            Kind::Cache => !cache::events(recording).is_empty(),
        }
    }

    /// What this report needs.
    pub fn needs(self) -> &'static str {
        match self {
            Kind::Counters => "counted events",
            Kind::Smi => "an SMI counter or a witness",
            Kind::Freq => "counters of the clock, or the probe",
            Kind::Profile => "samples",
            Kind::Mem => "samples of loads, stores or page faults with their addresses",
            Kind::Branch => "branch counts or branch stacks",
            Kind::Cache => "counts of cache hits and misses",
        }
    }

    pub fn how_to_record(self) -> &'static str {
        match self {
            Kind::Counters => "rec --counters EVENT,EVENT",
            Kind::Smi => "rec --smi, or rec --witness CPU",
            Kind::Freq => "rec --freq",
            Kind::Profile => "rec --profile -g",
            Kind::Mem => "rec --mem; or, without load sampling, rec -e minor-faults -c 1 -d",
            Kind::Branch => "rec --branch",
            Kind::Cache => "rec --cache",
        }
    }

    /// The report with its default options.
    pub fn report(self, dataset: &Dataset) -> Result<Report> {
        match self {
            Kind::Counters => counters::report(dataset, &Default::default()),
            Kind::Smi => smi::report(dataset, &Default::default()),
            Kind::Freq => freq::report(dataset, &Default::default()),
            Kind::Profile => profile::report(dataset, &Default::default()),
            Kind::Mem => mem::report(dataset, &Default::default()),
            Kind::Branch => branch::report(dataset, &Default::default()),
            Kind::Cache => cache::report(dataset, &Default::default()),
        }
    }

    /// The recordings that this report can use, and the report's first findings.
    fn begin(self, dataset: &Dataset) -> Result<(Vec<&Recording>, Vec<Finding>)> {
        let (usable, others): (Vec<_>, Vec<_>) =
            dataset.recordings.iter().partition(|r| self.can_use(r));
        if usable.is_empty() {
            let notes = others.first().map(|first| quality::left_out(first)).transpose()?;
            let notes =
                notes.iter().flatten().map(|note| format!("\n  left out of the recording: {note}"));
            let mut reasons: String = notes.collect();
            if matches!(self, Kind::Branch | Kind::Cache)
                && others.iter().any(|it| has_unknown_codes(it))
            {
                reasons += "\n  it has raw event codes, and does not say of which processor: give --cpu-id";
            }
            let (name, needs, how) = (self.name(), self.needs(), self.how_to_record());
            return Err(Nothing(format!(
                "`{name}` needs {needs}, and this input has none. Record with: {how}{reasons}"
            ))
            .into());
        }
        let mut findings = quality::findings(&usable)?;
        if !others.is_empty() {
            findings.push(Finding::note(format!(
                "{} of {} recordings lack {}, and are left out.",
                others.len(),
                dataset.recordings.len(),
                self.needs()
            )));
        }
        if matches!(self, Kind::Counters | Kind::Smi | Kind::Freq | Kind::Cache)
            && !usable[0].filter.pid.is_empty()
        {
            findings.push(Finding::warning(
                "Counters are not kept by process, so --pid does not narrow this report.",
            ));
        }
        Ok((usable, findings))
    }
}

/// The reports among `kinds` for which the input has something.
pub fn available(
    dataset: &Dataset,
    kinds: &[Kind],
    make: impl Fn(Kind) -> Result<Report> + Sync,
) -> Result<Vec<(Kind, Report)>> {
    let made = side_by_side(&[dataset], kinds, |&kind| unless_empty(make(kind)))?;
    Ok(kinds.iter().zip(made).filter_map(|(&kind, report)| Some((kind, report?))).collect())
}

/// Does the jobs at once on small inputs. On large ones each keeps every core busy and takes much
/// memory, so they take turns.
fn side_by_side<J: Sync, T: Send>(
    inputs: &[&Dataset],
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    const SMALL_BYTES: i64 = 4 << 20;
    let recordings = inputs.iter().flat_map(|dataset| &dataset.recordings);
    if recordings.map(|recording| recording.info.input_bytes).sum::<i64>() >= SMALL_BYTES {
        return jobs.iter().map(work).collect();
    }
    // Not rayon's: a thread that waits there takes up another job, which may need a lock it holds.
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.iter().map(|job| scope.spawn(|| work(job))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn has_unknown_codes(recording: &Recording) -> bool {
    let is_raw = |name: &str| {
        let code = name.split(':').next().and_then(|name| name.strip_prefix('r'));
        name.contains("event=") || code.is_some_and(|code| u64::from_str_radix(code, 16).is_ok())
    };
    recording.info.cpu_id.is_none() && recording.events.iter().any(|event| is_raw(&event.event))
}

/// The input has nothing for a report.
#[derive(Debug)]
pub struct Nothing(String);

impl Nothing {
    fn passes(what: &str, recording: &Recording) -> anyhow::Error {
        let cause = if recording.filter.narrows() { "pass the filters" } else { "were recorded" };
        let failures = quality::failed_counters(recording).map(|failure| format!("\n  {failure}"));
        Nothing(format!("no {what} {cause}{}", failures.collect::<String>())).into()
    }
}

pub fn unless_empty<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<Nothing>() => Ok(None),
        other => other.map(Some),
    }
}

impl std::fmt::Display for Nothing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Nothing {}
