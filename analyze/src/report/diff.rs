//! What changed between two inputs, and by more than their noise.
//!
//! Each side's reports are run whole, and then on pieces: its recordings if it has three or more,
//! and otherwise equal slices of its time. The scatter among the pieces gives the interval.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::frames::{floats, texts};
use super::words::{counted, distinct, figure};
use super::{Finding, Kind, Report, Table, counters, fleet, quality};
use crate::dataset::{Dataset, Recording};
use crate::tables::rows;

const SLICES: u32 = 8;
const FEWEST_PIECES: usize = 3;
/// Student's t for a two-sided 99.9% interval, by degrees of freedom from 2. It is that strict
/// because dozens of figures are compared at once.
const STUDENT_T: [f64; 13] =
    [31.6, 12.92, 8.61, 6.87, 5.96, 5.41, 5.04, 4.78, 4.59, 4.44, 4.32, 4.22, 4.14];
const MOST_FUNCTIONS: usize = 10;

rows! {
    /// The comparison.
    struct Summary in "summary" {
        /// Figures that both sides have.
        compared: i64,
        /// Those that changed.
        changed: i64,
        /// Differences in the set-up.
        setup_differences: i64,
    }

    /// Each report's headline figures, changes first.
    struct Change in "changes" {
        /// The report.
        report: String,
        /// The figure.
        figure: String,
        /// Its value in the first input.
        before: Option<f64>,
        /// Its value in the second.
        after: Option<f64>,
        /// The second less the first.
        change: Option<f64>,
        /// The low end of that difference's 99.9% interval.
        low: Option<f64>,
        /// Its high end.
        high: Option<f64>,
        /// `changed`, `no change` (within the noise, or too small to matter), or `cannot tell`.
        verdict: String,
    }

    /// What differed in the set-up.
    struct Difference in "setup" {
        /// The fact.
        fact: String,
        /// In the first input.
        before: String,
        /// In the second.
        after: String,
    }
}

/// By report and name.
type Figures = BTreeMap<(&'static str, String), f64>;

/// Among a report's figures: the number of samples or SMIs that they rest on.
const COUNT: &str = "count";

fn headlines(dataset: &Dataset) -> Result<Figures> {
    let serving = dataset
        .recordings
        .iter()
        .flat_map(counters::events)
        .filter(|event| counters::serves_clocks(event));
    let serving: Vec<String> = serving.map(|event| format!("{}: per_s", event.event)).collect();
    let mut figures = Figures::new();
    for (kind, report) in
        super::available(dataset, &counters::telling_kinds(dataset), |kind| kind.report(dataset))?
    {
        let (summary, rows): (&[&str], Option<(_, _, &[&str])>) = match kind {
            Kind::Smi => (&["smis_per_s", "smm_percent", "p50_us", "p99_us"], None),
            Kind::Freq => (&["busy_percent", "busy_mhz", "steal_percent"], None),
            Kind::Profile => (&["idle_percent"], Some(("functions", "symbol", &["percent"]))),
            Kind::Mem => (
                &["mean_cycles", "p99_cycles", "remote_percent"],
                Some(("sources", "source", &["sample_percent", "p50_cycles"])),
            ),
            Kind::Branch => (&["miss_percent", "misses_per_kilo_instruction"], None),
            Kind::Cache => (&["l1_miss_percent", "l2_miss_percent", "l3_miss_percent"], None),
            Kind::Counters => (&[], Some(("totals", "event", &["per_s"]))),
        };
        figures.extend(
            summary
                .iter()
                .filter_map(|&name| Some(((kind.name(), name.into()), report.figure(name)?))),
        );
        let count = ["smi_count", "samples", "loads"].iter().find_map(|name| report.figure(name));
        figures.extend(count.map(|count| ((kind.name(), COUNT.into()), count)));
        let Some((table, key, columns)) = rows else { continue };
        // Shares of different events are different figures.
        let event =
            (kind == Kind::Profile).then(|| texts(&report.summary.frame, "event")).transpose()?;
        let event = event
            .and_then(|names| names[0]?.split(':').next())
            .map_or(String::new(), |name| format!(" of {name}"));
        let frame = &report.table(table).expect("the report has this table").frame;
        for column in columns {
            for (row, value) in texts(frame, key)?
                .into_iter()
                .zip(floats(frame, column)?)
                .filter_map(|(row, value)| row.zip(value))
                .filter(|&(_, value)| value > 0.0 || kind != Kind::Profile)
            {
                figures.entry((kind.name(), format!("{row}{event}: {column}"))).or_insert(value);
            }
        }
    }
    figures.retain(|(_, name), _| !serving.contains(name));
    Ok(figures)
}

fn pieces(dataset: &mut Dataset) -> Result<Vec<Figures>> {
    if dataset.recordings.len() >= FEWEST_PIECES {
        let alone = |recording| {
            headlines(&Dataset { recordings: vec![recording], binaries: dataset.binaries.clone() })
        };
        return std::mem::take(&mut dataset.recordings).into_iter().map(alone).collect();
    }
    let span = |recording: &Recording| {
        let since_start =
            |time_ns: i64| Duration::from_nanos((time_ns - recording.info.start_ns) as u64);
        let spans = recording.spans();
        Some((since_start(spans.first()?.0), since_start(spans.last()?.1)))
            .filter(|_| recording.info.timed)
    };
    let Some(spans) = dataset.recordings.iter().map(span).collect::<Option<Vec<_>>>() else {
        return Ok(Vec::new());
    };
    let slice = |slice| {
        for (recording, &(from, to)) in dataset.recordings.iter_mut().zip(&spans) {
            let edge = |slice| Some(from + (to - from) * slice / SLICES);
            (recording.filter.from, recording.filter.to) = (edge(slice), edge(slice + 1));
        }
        headlines(dataset)
    };
    (0..SLICES).map(slice).collect()
}

fn is_listed_share(name: &str) -> bool {
    name.ends_with(": percent") || name.ends_with(": sample_percent")
}

/// A share that a report does not list is 0, as long as it lists others of that kind.
fn value(figures: &Figures, key: &(&'static str, String)) -> Option<f64> {
    let kind = key.1.rfind(" of ").or(key.1.rfind(": ")).map_or("", |at| &key.1[at..]);
    let lists_others = || figures.keys().any(|other| other.0 == key.0 && other.1.ends_with(kind));
    figures.get(key).copied().or_else(|| (is_listed_share(&key.1) && lists_others()).then_some(0.0))
}

/// The variance of a side's figure, and its degrees of freedom.
fn scatter(
    whole: &Figures,
    pieces: &[Figures],
    key: &(&'static str, String),
) -> Option<(f64, f64)> {
    let values: Vec<f64> = pieces.iter().filter_map(|piece| value(piece, key)).collect();
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let squares: f64 = values.iter().map(|value| (value - sum / count).powi(2)).sum();
    // Few samples can agree by luck. A share still has its binomial variance, and a percentile
    // needs five of them above it.
    let samples = whole.get(&(key.0, COUNT.into())).copied().unwrap_or(f64::INFINITY);
    let share = (value(whole, key)? / 100.0 * samples + 2.0) / (samples + 4.0);
    let is_share = is_listed_share(&key.1) || key.1 == "remote_percent";
    let least = if is_share { 1e4 * share * (1.0 - share) / (samples + 4.0) } else { 0.0 };
    let fewest = if key.1.starts_with("p99") {
        500.0
    } else if key.1.contains("p50_") {
        10.0
    } else {
        0.0
    };
    (values.len() >= FEWEST_PIECES && samples >= fewest)
        .then(|| ((squares / (count - 1.0) / count).max(least), count - 1.0))
}

/// Runs of one workload differ by about this much in ways that neither shows by itself.
fn least_change(name: &str, larger: f64) -> f64 {
    match name {
        "busy_mhz" => 0.03 * larger,
        "smm_percent" => 0.1 * larger,
        _ if name.ends_with("miss_percent") => (0.1 * larger).max(0.05),
        _ if name.ends_with("percent") => (0.05 * larger).max(3.0),
        _ => 0.1 * larger,
    }
}

fn change(key: &(&'static str, String), whole: [&Figures; 2], pieces: [&[Figures]; 2]) -> Change {
    let [before, after] = whole.map(|figures| value(figures, key));
    let change = before.zip(after).map(|(before, after)| after - before);
    let margin = scatter(whole[0], pieces[0], key).zip(scatter(whole[1], pieces[1], key)).map(
        |((a, a_freedom), (b, b_freedom))| {
            // Welch's degrees of freedom.
            let freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
            STUDENT_T[(freedom as usize).clamp(2, STUDENT_T.len() + 1) - 2] * (a + b).sqrt()
        },
    );
    let least = least_change(&key.1, before.unwrap_or(0.0).abs().max(after.unwrap_or(0.0).abs()));
    let verdict = match (change, margin) {
        (Some(change), Some(margin)) if change.abs() > margin.max(least) => "changed",
        (Some(_), Some(_)) | (Some(0.0), _) => "no change",
        _ => "cannot tell",
    };
    let (low, high) =
        change.zip(margin).map(|(change, margin)| (change - margin, change + margin)).unzip();
    Change {
        report: key.0.into(),
        figure: key.1.clone(),
        before,
        after,
        change,
        low,
        high,
        verdict: verdict.into(),
    }
}

fn set_up(dataset: &Dataset) -> Result<Vec<(&'static str, String)>> {
    const OTHERS: [&str; 8] = [
        "host",
        "product",
        "kernel_command_line",
        "cpufreq_driver",
        "cpuidle_driver",
        "freeze_on_smi",
        "interval_ns",
        "labels",
    ];
    let recordings: Vec<&Recording> = dataset.recordings.iter().collect();
    let mut facts = Vec::new();
    for name in fleet::SET_UP.into_iter().chain(OTHERS) {
        facts.push((
            name,
            distinct(
                fleet::fact(&recordings, name)?
                    .iter()
                    .map(|value| value.as_deref().unwrap_or("unknown")),
            ),
        ));
    }
    let events = || recordings.iter().flat_map(|recording| &recording.events);
    let sampling = events().filter(|event| event.is_sampled()).map(|event| match event.sample_hz {
        Some(hz) => format!("{} at {hz} Hz", event.event),
        None => format!("{} every {}", event.event, event.sample_period.unwrap_or(1)),
    });
    facts.push(("sampling", distinct(sampling.collect::<Vec<_>>().iter().map(|text| &text[..]))));
    facts.push((
        "counters",
        distinct(events().filter(|event| event.is_counted()).map(|event| &event.event[..])),
    ));
    facts.push((
        "cpus",
        recordings.iter().map(|recording| recording.cpus.len()).max().unwrap_or(0).to_string(),
    ));
    Ok(facts)
}

pub fn report(mut before: Dataset, mut after: Dataset) -> Result<Report> {
    let differ =
        set_up(&before)?.into_iter().zip(set_up(&after)?).filter(|(before, after)| before != after);
    let differences: Vec<_> = differ
        .map(|((fact, before), (_, after))| Difference { fact: fact.into(), before, after })
        .collect();
    let mut findings = Vec::new();
    for (side, dataset) in [("Before", &before), ("After", &after)] {
        let own = quality::findings(&dataset.recordings.iter().collect::<Vec<_>>())?;
        findings.extend(
            own.into_iter()
                .map(|finding| Finding { text: format!("{side}: {}", finding.text), ..finding }),
        );
    }
    let is_sliced = before.recordings.len().min(after.recordings.len()) < FEWEST_PIECES;
    let whole = [headlines(&before)?, headlines(&after)?];
    let pieces = [pieces(&mut before)?, pieces(&mut after)?];
    let mut keys = Vec::new();
    for figures in &whole {
        let (mut functions, others): (Vec<_>, Vec<_>) =
            figures.iter().partition(|((_, name), _)| name.ends_with(": percent"));
        functions.sort_by(|a, b| b.1.total_cmp(a.1));
        keys.extend(
            others
                .into_iter()
                .chain(functions.into_iter().take(MOST_FUNCTIONS))
                .map(|(key, _)| key),
        );
    }
    keys.retain(|key| key.1 != COUNT);
    keys.sort();
    keys.dedup();
    let mut changes: Vec<Change> = keys
        .into_iter()
        .map(|key| change(key, [&whole[0], &whole[1]], [&pieces[0], &pieces[1]]))
        .collect();
    changes.sort_by_key(|change| (change.verdict != "changed", change.change.is_none()));
    let count = |test: fn(&&Change) -> bool| changes.iter().filter(test).count() as i64;
    let summary = Summary {
        compared: count(|change| change.change.is_some()),
        changed: count(|change| change.verdict == "changed"),
        setup_differences: differences.len() as i64,
    };
    anyhow::ensure!(
        summary.compared > 0,
        "the two inputs have no figure in common; `analyze info` says what each holds"
    );
    for change in changes.iter().take(summary.changed.min(8) as usize) {
        let [before, after] =
            [change.before, change.after].map(|value| figure(value.unwrap_or_default()));
        findings.push(Finding::notice(format!(
            "{} {} went from {before} to {after}.",
            change.report, change.figure
        )));
    }
    let untold = count(|change| change.change.is_some() && change.verdict == "cannot tell");
    let untold =
        if untold > 0 { format!("; {untold} have too little data to tell") } else { String::new() };
    findings.push(Finding::result(format!(
        "{} of {} changed{untold}.",
        summary.changed,
        counted(summary.compared, "figure")
    )));
    if is_sliced {
        findings.push(Finding::note("The intervals come from the scatter within each run. For the scatter between runs, give a directory of three or more on each side."));
    }
    Report::new(
        summary,
        findings,
        vec![Table::of(&changes)?.brief(25, &[]), Table::of(&differences)?.brief(20, &[])],
    )
}
