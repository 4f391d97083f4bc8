//! Every report on one page that needs no network.
//!
//! The page is the reports' own tables as JSON, with the scripts in `assets/` that draw them. No
//! figure is worked out here. What is too large is thinned, always keeping the extremes, and the
//! page says where.

mod charts;
mod document;
mod flame;
mod tables;
mod timeline;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::dataset::Dataset;
use crate::report::frames::texts;
use crate::report::{Finding, Kind, Report, available, fleet, freq, info, profile, words};
use timeline::Timeline;

/// Each recording has a time axis of its own, and more than a few would crowd out the rest.
const MOST_TIMELINES: usize = 8;
/// Of each level in each report. A fleet has some for every host.
const MOST_FINDINGS: usize = 40;

#[derive(Serialize)]
pub struct Page {
    version: &'static str,
    /// The filters in force, as flags.
    filters: String,
    /// By the name of its command.
    reports: serde_json::Map<String, Json>,
    /// The reports for which the input has nothing.
    missing: Vec<Json>,
    timelines: Vec<Timeline>,
    /// How many recordings have times, drawn or not.
    timed_recordings: usize,
    smi_lengths: Vec<charts::Bucket>,
    flame: Option<flame::Flame>,
    #[serde(skip)]
    findings: Vec<Finding>,
}

/// The reports for which the input has something, by name.
struct Reports(Vec<(&'static str, Report)>);

impl Reports {
    fn of(dataset: &Dataset, kinds: &[Kind], timeline: Option<u32>) -> Result<Reports> {
        let make = |kind| match kind {
            Kind::Freq => freq::report(dataset, &freq::Options { timeline, ..Default::default() }),
            Kind::Profile => {
                profile::report(dataset, &profile::Options { folded: true, ..Default::default() })
            }
            _ => kind.report(dataset),
        };
        let others = available(dataset, kinds, make)?
            .into_iter()
            .map(|(kind, report)| (kind.name(), report));
        Ok(Reports([("info", info::report(dataset)?)].into_iter().chain(others).collect()))
    }

    fn table(&self, report: &str, table: &str) -> Option<&crate::report::Table> {
        self.0.iter().find(|(name, _)| *name == report)?.1.table(table)
    }
}

impl Page {
    pub fn of(dataset: Dataset) -> Result<Page> {
        let filters = flags(&dataset);
        let (mut reports, timelines, timed_recordings) = match &dataset.recordings[..] {
            [only] if only.info.timed => {
                let reports = Reports::of(&dataset, &Kind::ALL, Some(timeline::steps(only, 1)))?;
                let timelines = Vec::from_iter(Timeline::of(only, &reports, 1)?);
                (reports, timelines, 1)
            }
            _ => several(dataset)?,
        };
        let is_missing = |kind: &&Kind| reports.table(kind.name(), "summary").is_none();
        let advice = |kind: &Kind| json!({"report": kind.name(), "needs": kind.needs(), "command": kind.how_to_record()});
        let missing = Kind::ALL.iter().filter(is_missing).map(advice).collect();
        let smi_lengths = reports.table("smi", "smis").map(charts::smi_lengths).transpose()?;
        let flame = reports.table("profile", "stacks").map(flame::Flame::of).transpose()?;
        let mut findings = Vec::new();
        for (name, report) in &mut reports.0 {
            report.tables.retain(|table| !["timeline", "stacks"].contains(&table.name));
            shorten(&mut report.findings, name);
            findings.extend(report.findings.iter().cloned());
        }
        Finding::arrange(&mut findings);
        Ok(Page {
            version: env!("CARGO_PKG_VERSION"),
            filters,
            reports: tables::of_reports(&reports.0),
            missing,
            timelines,
            timed_recordings,
            smi_lengths: smi_lengths.unwrap_or_default(),
            flame,
            findings,
        })
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

/// The reports on all the recordings together, the time axes of the worst few, and how many there are.
fn several(dataset: Dataset) -> Result<(Reports, Vec<Timeline>, usize)> {
    let mut reports = Reports::of(&dataset, &Kind::ALL, None)?;
    if dataset.recordings.iter().any(|own| own.host != dataset.recordings[0].host) {
        reports.0.push(("fleet", fleet::report(&dataset, &Default::default())?));
    }
    let outliers = reports.table("fleet", "outliers").map(|table| texts(&table.frame, "host"));
    let outliers = outliers.transpose()?.unwrap_or_default();
    let Dataset { recordings: mut timed, binaries } = dataset;
    timed.retain(|own| own.info.timed);
    timed.sort_by_cached_key(|own| {
        outliers.iter().position(|&host| host == own.host.as_deref()).unwrap_or(usize::MAX)
    });
    let (count, drawn) = (timed.len(), timed.len().min(MOST_TIMELINES));
    let mut timelines = Vec::new();
    for recording in timed.into_iter().take(drawn) {
        let steps = timeline::steps(&recording, drawn);
        let alone = Dataset { recordings: vec![recording], binaries: binaries.clone() };
        let own = Reports::of(&alone, &[Kind::Smi, Kind::Freq], Some(steps))?;
        timelines.extend(Timeline::of(&alone.recordings[0], &own, drawn)?);
    }
    Ok((reports, timelines, count))
}

fn shorten(findings: &mut Vec<Finding>, report: &str) {
    let levels = findings.chunk_by(|a, b| a.level == b.level);
    let mut kept: Vec<_> = levels.flat_map(|own| own.iter().take(MOST_FINDINGS)).cloned().collect();
    if kept.len() < findings.len() {
        let more = words::counted((findings.len() - kept.len()) as i64, "more finding");
        kept.push(Finding::note(format!("`analyze {report} INPUT` has {more}.")));
    }
    *findings = kept;
}

fn flags(dataset: &Dataset) -> String {
    let filter = &dataset.recordings[0].filter;
    let pids: Vec<String> = filter.pid.iter().map(u32::to_string).collect();
    let seconds = |time: Option<std::time::Duration>| {
        time.map_or(String::new(), |time| format!("{}s", time.as_secs_f64()))
    };
    let all = [
        ("cpu", words::cpu_list(filter.cpus())),
        ("pid", pids.join(",")),
        ("from", seconds(filter.from)),
        ("to", seconds(filter.to)),
    ];
    let given = all.iter().filter(|(_, value)| !value.is_empty());
    given.map(|(flag, value)| format!("--{flag} {value}")).collect::<Vec<_>>().join(" ")
}
