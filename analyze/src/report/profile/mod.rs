//! Where the time went: code, idleness, SMM or the hypervisor; and which code.

mod choice;
mod findings;
mod measure;
mod shares;
mod wall;

use std::collections::HashSet;

use anyhow::{Result, bail};
use pmulog_format::perf::sample_type::CALLCHAIN;
use polars::prelude::{DataFrame, IntoLazy, col};

pub use choice::choose;
pub use shares::IDLE;
pub use wall::{Outcome, Split, cpu_periods, split};

use super::frames::{heaviest_first, stacked, total};
use super::labels::{self, By};
use super::{Finding, Kind, Nothing, Report, Table, each_recording, words};
use crate::dataset::{Dataset, Recording};
use crate::tables::rows;
use choice::Choice;
use measure::{Measured, measure};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The sampled event to profile [default: cycles, else the clock, else the most sampled]
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,
    /// Also rank by these keys, into the table `groups`
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
    /// Print folded stacks, for flame graph tools; with --format, add them as the table `stacks`
    #[arg(long)]
    pub folded: bool,
}

rows! {
    /// The watched CPUs' wall time. The five shares add up to 100.
    struct Summary in "summary" {
        /// The profiled event.
        event: String,
        /// Its samples.
        samples: i64,
        /// Running programs or the kernel.
        code_percent: Option<f64>,
        /// With nothing to do.
        idle_percent: Option<f64>,
        /// In firmware. Where this is null, any such time is part of code.
        smm_percent: Option<f64>,
        /// Given to others by the hypervisor.
        stolen_percent: Option<f64>,
        /// Not recorded: lost, throttled, or offline.
        unknown_percent: Option<f64>,
        /// What tells code from idleness.
        method: Option<String>,
        /// For how long it was watched.
        duration_s: Option<f64>,
    }
}

/// Says what was sampled and is not in the profile.
fn left_out(recordings: &[&Recording], choices: &[Choice]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if choices.len() < recordings.len() {
        let (count, event) = (recordings.len() - choices.len(), &choices[0].events[0].event);
        let text = format!("{count} of the recordings did not sample {event}, and are left out.");
        findings.push(Finding::note(text));
    }
    let chosen: HashSet<_> =
        choices.iter().flat_map(|choice| &choice.events).map(|event| &event.event).collect();
    let others = words::distinct(sampled(recordings).filter(|name| !chosen.contains(name)));
    if !others.is_empty() {
        findings.push(Finding::note(format!("Also sampled, for --event: {others}.")));
    }
    findings
}

fn sampled<'a>(recordings: &[&'a Recording]) -> impl Iterator<Item = &'a String> {
    let events = recordings.iter().flat_map(|recording| &recording.events);
    events.filter(|event| event.samples > 0).map(|event| &event.event)
}

fn joined(each: &[Measured], rows: fn(&Measured) -> &DataFrame) -> Result<DataFrame> {
    stacked(each.iter().map(rows).cloned())
}

fn tables(each: &[Measured], functions: DataFrame, options: &Options) -> Result<Vec<Table>> {
    let table = |name, help, frame, rows| {
        let table = Table::new(name, help, frame).explained(shares::HELP).explained(labels::HELP);
        table.bar("percent").brief(rows, &["period"])
    };
    let processes = shares::rank(joined(each, |own| &own.processes)?, &["process"], None)?;
    let mut tables = vec![
        table("functions", "The functions in which samples fell, heaviest first.", functions, 15),
        table("processes", "The same by the name of the process.", processes, 6),
    ];
    if !options.by.is_empty() {
        let names = labels::names(&labels::distinct(&options.by));
        let groups = shares::rank(joined(each, |own| &own.groups)?, &names, None)?;
        tables = table("groups", "The samples by the chosen keys.", groups, 25).before(tables);
    }
    if options.folded {
        let stacks = joined(each, |own| &own.stacks)?.lazy().group_by([col("stack")]);
        let stacks = stacks.agg([col("samples").sum(), col("period").sum()]);
        let stacks = heaviest_first(stacks, &["period"], &["stack"]).collect()?;
        let help = "Folded stacks: the process, then its frames from the outermost.";
        tables.insert(0, Table::new("stacks", help, stacks).explained(shares::HELP));
    }
    Ok(tables)
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    Kind::Profile.on_usable(dataset, |recordings| make(dataset, recordings, options))
}

fn make(dataset: &Dataset, recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let choices = choose(&recordings, options.event.as_deref());
    let Some(event) = choices.first().map(|choice| choice.events[0]) else {
        let name = options.event.as_deref().unwrap_or_default();
        bail!("no samples of `{name}`; the input has {}", words::distinct(sampled(&recordings)));
    };
    findings.extend(left_out(&recordings, &choices));
    let with_stacks = choices.iter().any(|choice| choice.events[0].has(CALLCHAIN));
    let each = each_recording(&choices, |choice| measure(dataset, choice, options, with_stacks))?;
    let inclusive = with_stacks.then(|| joined(&each, |own| &own.inclusive)).transpose()?;
    let functions =
        shares::rank(joined(&each, |own| &own.functions)?, &["symbol", "mapping"], inclusive)?;
    let samples = total(&functions, "samples")?;
    if samples == 0 {
        return Err(Nothing::passes("samples", recordings[0]));
    }
    let split = Split::sum(each.iter().map(|own| own.split));
    let unnamed_period = each.iter().map(|own| own.unnamed_period as f64).sum();
    findings.extend(findings::explain(event, &functions, split, unnamed_period)?);

    let percent = |part: fn(&Split) -> Option<f64>| {
        split.ok().and_then(|split| Some(split.percent(part(&split)?)))
    };
    let profiled: Vec<_> = choices.iter().map(|choice| choice.recording).collect();
    let summary = Summary {
        event: event.event.clone(),
        samples,
        code_percent: percent(|split| Some(split.code)),
        idle_percent: percent(|split| Some(split.idle)),
        smm_percent: percent(|split| split.smm),
        stolen_percent: percent(|split| split.stolen),
        unknown_percent: percent(|split| Some(split.unknown())),
        method: split.ok().map(|split| split.method.into()),
        duration_s: Recording::seconds_in(&profiled),
    };
    Report::new(summary, findings, tables(&each, functions, options)?)
}
