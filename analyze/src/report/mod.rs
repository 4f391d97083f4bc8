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
mod nothing;
pub mod overview;
mod parallel;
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
use nothing::{Nothing, unless_empty};
use parallel::{each_recording, side_by_side};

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

    /// Makes a report on the recordings that it can use, and heads it with what they lack.
    fn on_usable(
        self,
        dataset: &Dataset,
        make: impl FnOnce(Vec<&Recording>) -> Result<Report>,
    ) -> Result<Report> {
        let (usable, others): (Vec<_>, Vec<_>) =
            dataset.recordings.iter().partition(|recording| self.can_use(recording));
        if usable.is_empty() {
            return Err(Nothing::for_report(self, &others)?);
        }
        let mut report = make(usable.clone())?;
        // Afterwards, since resets are known for free once the counters have been read.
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
        report.findings.splice(..0, findings);
        Finding::arrange(&mut report.findings);
        Ok(report)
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
