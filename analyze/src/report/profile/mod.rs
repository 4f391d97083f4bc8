//! Where the time went: code, idleness, SMM or the hypervisor; and which code.

mod findings;
mod shares;
mod wall;

use anyhow::{Result, bail};
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::CALLCHAIN;
use polars::prelude::{DataFrame, IntoLazy, col};

use super::frames::{self, cols, heaviest_first, stacked, texts, total};
use super::labels::{self, By, Labels};
use super::{Finding, Kind, Nothing, Report, Table, freq, words};
use crate::dataset::{Dataset, Recording};
use crate::ingest::{Condition, Key, Tally};
use crate::tables::{Column, EventRow, SampleTable::Samples, rows};
use wall::Split;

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

/// One event, or the halves that sample it on each kind of core.
fn chosen<'a>(recording: &'a Recording, name: Option<&str>) -> Vec<&'a EventRow> {
    let sampled = || recording.events.iter().filter(|event| event.samples > 0);
    let is_named = |event: &&EventRow| {
        name.is_none_or(|name| {
            event.event == name || event.event.split([':', '/']).any(|word| word == name)
        })
    };
    let rank = |event: &&EventRow| {
        let meaning = event.meaning();
        (
            Some(&event.event[..]) == name,
            meaning == Some(Meaning::Cycles),
            meaning == Some(Meaning::CpuClock),
            event.samples,
            -event.event_id,
        )
    };
    let Some(best) = sampled().filter(is_named).max_by_key(rank) else { return Vec::new() };
    let is_half = |event: &&EventRow| {
        event.pmu != best.pmu
            && event.meaning.is_some()
            && event.meaning == best.meaning
            && name != Some(&best.event)
    };
    [best]
        .into_iter()
        .chain(
            sampled()
                .filter(|event| event.event_id != best.event_id)
                .filter(|event| event.counter_id == best.counter_id || is_half(event)),
        )
        .collect()
}

/// One recording's rows, with names.
struct Own {
    functions: DataFrame,
    processes: DataFrame,
    inclusive: DataFrame,
    groups: DataFrame,
    stacks: DataFrame,
    split: Result<Split, &'static str>,
    unnamed_period: i64,
}

fn measure(
    dataset: &Dataset,
    recording: &Recording,
    events: &[&EventRow],
    options: &Options,
    with_stacks: bool,
) -> Result<Own> {
    const FOLDED: &[By] = &[By::Process, By::Stack, By::Symbol];
    let by = labels::distinct(&options.by);
    let extras: &[Key] = if freq::can_use(recording) {
        &[shares::IDLE, Column::Mhz.into()]
    } else {
        &[shares::IDLE]
    };
    let wanted =
        Condition::one_of(Column::EventId, events.iter().map(|event| event.event_id.into()));
    let keys = |by: &[By]| labels::tally_keys(by, &[], Samples, recording);
    let tally = |by: &[By], extras: &[Key]| {
        Tally::of(Samples, [&keys(by), extras].concat()).only(wanted.clone())
    };
    let [functions, processes, cpus, callers, groups, folded] = recording.tally_some([
        Some(tally(&[By::Symbol], extras)),
        Some(tally(&[By::Process], extras)),
        Some(tally(&[By::Cpu], &[shares::IDLE])),
        with_stacks.then(|| tally(&[By::Stack, By::Symbol], &[])),
        (!by.is_empty()).then(|| tally(&by, extras)),
        options.folded.then(|| tally(FOLDED, &[])),
    ])?;
    let (functions, processes) = (functions.unwrap_or_default(), processes.unwrap_or_default());
    let mut labels = Labels::new(recording, &dataset.binaries);
    let mut named = |tally: DataFrame, by: &[By]| {
        let ids = Tally::of(Samples, keys(by)).keys;
        let weighed = shares::weigh(
            tally,
            events[0],
            &ids.iter().map(|key: &Key| key.name).collect::<Vec<_>>(),
        )?;
        labels.add(weighed, by, Samples)
    };
    let split = wall::split(recording, events, &cpus.unwrap_or_default())?;
    let (mut functions, processes) =
        (named(functions, &[By::Symbol])?, named(processes, &[By::Process])?);
    let groups = groups.map(|tally| named(tally, &by)).transpose()?.unwrap_or_default();
    let symbols = labels.symbols()?;
    let rows: Vec<_> =
        frames::counts(&functions, "symbol_id")?.iter().map(|id| symbols.get(id)).collect();
    let unnamed = rows
        .iter()
        .zip(frames::counts(&functions, "period")?)
        .filter(|(row, _)| !row.is_some_and(|row| row.named));
    let unnamed_period = unnamed.fold(0, |sum: i64, (_, period)| sum.wrapping_add(period));
    let mappings: Vec<Option<&str>> = rows.iter().map(|&row| row?.mapping.as_deref()).collect();
    functions.with_column(polars::prelude::Column::new("mapping".into(), mappings))?;
    let inclusive = callers
        .map(|tally| shares::inclusive(&tally, &mut labels))
        .transpose()?
        .unwrap_or_default();
    let stacks = folded
        .map(|tally| fold(labels.add(tally, FOLDED, Samples)?))
        .transpose()?
        .unwrap_or_default();
    Ok(Own { functions, processes, inclusive, groups, stacks, split, unnamed_period })
}

/// The process, then its frames from the outermost.
fn fold(tally: DataFrame) -> Result<DataFrame> {
    let rows = texts(&tally, "process")?
        .into_iter()
        .zip(texts(&tally, "stack")?)
        .zip(texts(&tally, "symbol")?);
    let frame = |name: Option<&str>| labels::frame_name(name.unwrap_or("[unknown]"));
    let line = |((process, stack), symbol): ((_, Option<&str>), _)| {
        format!("{};{}", frame(process), stack.map_or_else(|| frame(symbol), String::from))
    };
    let mut folded = tally.select(["samples", "period"])?;
    folded.insert_column(
        0,
        polars::prelude::Column::new("stack".into(), rows.map(line).collect::<Vec<_>>()),
    )?;
    Ok(folded)
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let (recordings, mut findings) = Kind::Profile.begin(dataset)?;
    let mut choices: Vec<_> = recordings
        .iter()
        .map(|&recording| (recording, chosen(recording, options.event.as_deref())))
        .collect();
    let sampled = || {
        recordings.iter().flat_map(|recording| &recording.events).filter(|event| event.samples > 0)
    };
    let Some(event) = choices.iter().find_map(|(_, events)| events.first().copied()) else {
        bail!(
            "no samples of `{}`; the input has {}",
            options.event.as_deref().unwrap_or_default(),
            words::distinct(sampled().map(|event| &event.event[..]))
        );
    };
    // Periods of different events have different units.
    let is_alike = |other: &EventRow| {
        other.event == event.event || other.meaning.is_some() && other.meaning == event.meaning
    };
    choices.retain(|(_, events)| events.first().is_some_and(|first| is_alike(first)));
    if choices.len() < recordings.len() {
        findings.push(Finding::note(format!(
            "{} of the recordings did not sample {}, and are left out.",
            recordings.len() - choices.len(),
            event.event
        )));
    }
    let is_chosen = |other: &EventRow| {
        choices.iter().flat_map(|(_, events)| events).any(|own| own.event == other.event)
    };
    let others =
        words::distinct(sampled().filter(|other| !is_chosen(other)).map(|other| &other.event[..]));
    if !others.is_empty() {
        findings.push(Finding::note(format!("Also sampled, for --event: {others}.")));
    }
    let with_stacks = choices.iter().any(|(_, events)| events[0].has(CALLCHAIN));
    let each = choices
        .iter()
        .map(|(recording, events)| measure(dataset, recording, events, options, with_stacks))
        .collect::<Result<Vec<_>>>()?;
    let all = |rows: fn(&Own) -> &DataFrame| stacked(each.iter().map(rows).cloned());
    let functions = shares::rank(
        all(|own| &own.functions)?,
        &["symbol", "mapping"],
        with_stacks.then(|| all(|own| &own.inclusive)).transpose()?,
    )?;
    let samples = total(&functions, "samples")?;
    if samples == 0 {
        return Err(Nothing::passes("samples", recordings[0]));
    }
    let split = each
        .iter()
        .map(|own| own.split)
        .reduce(|a, b| Ok(a?.plus(b?)))
        .expect("an event was chosen");
    findings.extend(findings::explain(
        event,
        &functions,
        split,
        each.iter().map(|own| own.unnamed_period as f64).sum(),
    )?);

    let table = |name, help, frame| {
        Table::new(name, help, frame).explained(shares::HELP).explained(labels::HELP).bar("percent")
    };
    let mut tables = vec![
        table("functions", "The functions in which samples fell, heaviest first.", functions)
            .brief(15, &["period"]),
        table(
            "processes",
            "The same by the name of the process.",
            shares::rank(all(|own| &own.processes)?, &["process"], None)?,
        )
        .brief(6, &["period"]),
    ];
    if !options.by.is_empty() {
        let names = labels::names(&labels::distinct(&options.by));
        let groups = shares::rank(all(|own| &own.groups)?, &names, None)?;
        tables = [
            vec![table("groups", "The samples by the chosen keys.", groups).brief(25, &["period"])],
            tables.into_iter().map(Table::hidden).collect(),
        ]
        .concat();
    }
    if options.folded {
        let stacks = all(|own| &own.stacks)?
            .lazy()
            .group_by(cols(&["stack"]))
            .agg([col("samples").sum(), col("period").sum()]);
        let stacks = heaviest_first(stacks, &["period"], &["stack"]).collect()?;
        tables.insert(
            0,
            Table::new(
                "stacks",
                "Folded stacks: the process, then its frames from the outermost.",
                stacks,
            )
            .explained(shares::HELP),
        );
    }
    let percent = |part: fn(&Split) -> Option<f64>| {
        split.ok().and_then(|split| Some(100.0 * part(&split)? / split.wall))
    };
    let summary = Summary {
        event: event.event.clone(),
        samples,
        code_percent: percent(|split| Some(split.code)),
        idle_percent: percent(|split| Some(split.idle)),
        smm_percent: percent(|split| split.smm),
        stolen_percent: percent(|split| split.stolen),
        unknown_percent: percent(|split| Some(split.unknown())),
        method: split.ok().map(|split| split.method.into()),
        duration_s: Recording::seconds_in(
            &choices.iter().map(|(recording, _)| *recording).collect::<Vec<_>>(),
        ),
    };
    Report::new(summary, findings, tables)
}
