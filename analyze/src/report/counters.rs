//! The total of each counted event, with how much of it was really measured.

use std::collections::BTreeMap;

use anyhow::Result;

use super::places::{self, By};
use super::sums::{self, Cell, Sum};
use super::{Finding, Kind, Nothing, Report, words};
use crate::dataset::{Dataset, Recording};
use crate::tables::{EventRow, rows};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also sum by these keys, into the table `groups`
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
}

rows! {
    /// The counted events.
    struct Summary in "summary" {
        /// How many there are.
        events: i64,
        /// For how long they were counted.
        duration_s: Option<f64>,
    }

    /// Each event, summed over CPUs and time.
    pub struct Total in "totals" {
        /// Its name, as in the input.
        event: String,
        /// The count, scaled interval by interval; for a level, such as a frequency, the mean.
        value: Option<f64>,
        /// The unit, if it is not a plain count.
        unit: Option<String>,
        /// The count for each second; null unless every interval has a value.
        per_s: Option<f64>,
        /// The share of its enabled time in which it really counted.
        coverage_percent: Option<f64>,
        /// `measured`, `scaled`, `partial` (some intervals have no value), `mean` or `absent`.
        status: String,
        /// Why it is absent or partial.
        reason: Option<String>,
    }
}

pub fn events(recording: &Recording) -> Vec<&EventRow> {
    recording.events.iter().filter(|event| event.is_counted() || event.is_gauge()).collect()
}

/// Whether an event is there for the reports on SMIs and clocks, which say more than its total does.
pub fn serves_clocks(event: &EventRow) -> bool {
    use pmulog_format::meta::Meaning::*;
    matches!(
        event.meaning(),
        Some(
            Smi | Aperf
                | Mperf
                | Tsc
                | Cycles
                | RefCycles
                | ProbeCycles
                | ProbeNs
                | IdleNs
                | StealNs
                | CoreThrottles
                | PackageThrottles
                | PowerThrottles
                | CoreSleep
                | PackageSleep
                | LimitKhz
        )
    )
}

/// The reports that have something of their own to say.
pub fn telling_kinds(dataset: &Dataset) -> Vec<Kind> {
    let has_own = |recording: &Recording| {
        !super::freq::can_use(recording) || !events(recording).into_iter().all(serves_clocks)
    };
    Kind::ALL
        .into_iter()
        .filter(|&kind| kind != Kind::Counters || dataset.recordings.iter().any(has_own))
        .collect()
}

/// An event's name, and how many others of that name come before it. The same in any recording.
fn identity<'a>(recording: &Recording, event: &'a EventRow) -> (&'a str, usize) {
    let is_earlier_twin = |other: &&EventRow| {
        other.event == event.event && other.counter_id == other.event_id && other.role == event.role
    };
    (
        &event.event,
        recording.events.iter().take(event.counter_id as usize).filter(is_earlier_twin).count(),
    )
}

/// `listed` gives the order, and the events that have a row even without any reading.
pub fn totals(listed: &[(&Recording, &EventRow)], cells: &[&Cell]) -> Vec<Total> {
    let (mut order, mut sums) = (Vec::new(), BTreeMap::new());
    let unread = listed.iter().map(|&(recording, event)| (recording, event, None));
    for (recording, event, cell) in
        unread.chain(cells.iter().map(|&cell| (cell.recording, cell.event, Some(cell))))
    {
        let key = identity(recording, event);
        let own: &mut Vec<&Cell> = sums.entry(key).or_insert_with(|| {
            order.push((key, event));
            Vec::new()
        });
        own.extend(cell);
    }
    order.into_iter().map(|(key, event)| total(event, &sums[&key])).collect()
}

fn total(event: &EventRow, cells: &[&Cell]) -> Total {
    let mut sum = Sum::default();
    cells.iter().for_each(|cell| sum.add(&cell.sum));
    let per_s = sum
        .value()
        .zip(sums::seconds(cells.iter().copied()))
        .filter(|_| !event.is_gauge() && sum.missing == 0)
        .map(|(value, seconds)| value / seconds);
    let coverage_percent = sum.coverage_percent();
    let (status, reason) = match (sum.counted, sum.missing) {
        (0, missing) => {
            let usual =
                if missing == 0 { "it was not read here" } else { "it was enabled and never ran" };
            ("absent", Some(event.absent_reason.clone().unwrap_or(usual.into())))
        }
        _ if event.is_gauge() => ("mean", None),
        (counted, missing @ 1..) => (
            "partial",
            Some(format!(
                "no value in {} of {} reads",
                words::count(missing),
                words::count(counted + missing)
            )),
        ),
        _ if coverage_percent.is_some_and(|percent| percent < 99.995) => ("scaled", None),
        _ => ("measured", None),
    };
    let value = if event.is_gauge() { sum.mean() } else { sum.value() };
    Total {
        event: event.event.clone(),
        value,
        unit: event.unit.clone(),
        per_s,
        coverage_percent,
        status: status.into(),
        reason,
    }
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    Kind::Counters.on_usable(dataset, |recordings| make(recordings, options))
}

fn make(recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let cells = sums::of_each(&recordings, |recording| {
        let steps = sums::each_second(recording).filter(|_| options.by.contains(&By::Second));
        sums::cells(recording, &events(recording), steps)
    })?;
    let own = |&recording| events(recording).into_iter().map(move |event| (recording, event));
    let listed: Vec<_> = recordings.iter().flat_map(own).collect();
    if cells.is_empty() && recordings[0].filter.narrows() {
        return Err(Nothing::passes("counts", recordings[0]));
    }
    let all = totals(&listed, &cells.iter().collect::<Vec<_>>());
    // Whole intervals pass a filter, and they may be longer than it.
    let duration_s = if recordings[0].filter.narrows_time() {
        sums::seconds(&cells)
    } else {
        Recording::seconds_in(&recordings)
    };
    let named = |status: &str| {
        all.iter()
            .filter(|total| total.status == status)
            .map(|total| &total.event[..])
            .collect::<Vec<_>>()
            .join(", ")
    };
    let explanations = [
        ("scaled", "Scaled up from the time for which they had a counter, and so estimates"),
        ("partial", "Without a value in some intervals, which add nothing to the total"),
    ];
    for (status, explanation) in
        explanations.into_iter().filter(|(status, _)| !named(status).is_empty())
    {
        findings.push(Finding::notice(format!("{explanation}: {}.", named(status))));
    }

    let by = |name, keys: &[By]| places::table(name, &cells, keys, |cells| totals(&[], cells));
    let mut tables = vec![
        super::Table::of(&all)?.brief(usize::MAX, &[]),
        by(("core_types", "Each event on each kind of core."), &[By::CoreType])?.brief(40, &[]),
        by(("cpus", "Each event on each CPU."), &[By::Cpu])?.hidden(),
    ];
    if !options.by.is_empty() {
        tables.insert(
            0,
            by(("groups", "Each event by the chosen keys."), &options.by)?.brief(40, &[]),
        );
    }
    Report::new(Summary { events: all.len() as i64, duration_s }, findings, tables)
}
