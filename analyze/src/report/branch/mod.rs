//! Branches and their mispredictions: rates from counters, and places from branch stacks.

mod stacks;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::BRANCH_STACK;
use polars::prelude::{self as pl, DataFrame, DataType};

use super::frames::{counts, texts, total};
use super::labels::{self, By};
use super::sums::{self, Cell};
use super::{Finding, Kind, Nothing, Report, Table, places, ratios, words};
use crate::dataset::{Dataset, Recording};
use crate::tables::{EventRow, rows};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also group by these keys, into the table `groups`: branch stacks if there are any, else counts
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',', value_parser = key)]
    pub by: Vec<By>,
}

/// Branch stacks have no data and no call chain.
fn key(name: &str) -> Result<By, String> {
    use By::*;
    let keys = [
        Symbol, Line, Ip, Mapping, Process, Pid, Thread, Tid, Cpu, CpuNode, Package, CoreType,
        Event, Host, Recording,
    ];
    keys.into_iter()
        .find(|key| key.name() == name)
        .ok_or_else(|| format!("the keys of branches are {}", labels::names(&keys).join(", ")))
}

rows! {
    /// The branches.
    struct Summary in "summary" {
        /// Entries of branch stacks, without the empty ones.
        entries: Option<i64>,
        /// Those that were mispredicted; null if the processor does not say.
        mispredicted: Option<i64>,
        /// Those of which it does not say.
        prediction_unknown: Option<i64>,
        /// Branches, from the counter.
        branch_count: Option<f64>,
        /// Mispredictions, from the counter.
        miss_count: Option<f64>,
        /// Mispredictions as a share of branches.
        miss_percent: Option<f64>,
        /// Mispredictions for each thousand instructions.
        misses_per_kilo_instruction: Option<f64>,
    }

    /// Branch counts.
    struct Rate in "counts" {
        /// Branches, taken or not.
        branches: Option<f64>,
        /// Mispredictions.
        misses: Option<f64>,
        /// Mispredictions as a share of branches.
        miss_percent: Option<f64>,
        /// Mispredictions for each thousand instructions.
        misses_per_kilo_instruction: Option<f64>,
        /// The lowest coverage among the events.
        coverage_percent: Option<f64>,
        /// The events: misses / branches.
        formula: String,
    }
}

fn counted(recording: &Recording) -> Vec<&EventRow> {
    sums::events_meaning(recording, &[Meaning::Branches, Meaning::BranchMisses])
}

fn has_stacks(recording: &Recording) -> bool {
    recording.events.iter().any(|event| event.samples > 0 && event.has(BRANCH_STACK))
}

pub fn can_use(recording: &Recording) -> bool {
    has_stacks(recording) || !counted(recording).is_empty()
}

const MISS_RATE: [Meaning; 2] = [Meaning::BranchMisses, Meaning::Branches];

fn rate(cells: &[&Cell]) -> Vec<Rate> {
    let pair = ratios::pair(cells, MISS_RATE);
    let miss_share = pair.as_ref().and_then(ratios::quotient);
    let terms = pair.map_or_else(
        || MISS_RATE.map(|meaning| ratios::alone(cells, meaning)),
        |terms| terms.map(Some),
    );
    let [misses, branches] = terms.each_ref().map(|term| term.as_ref().map(|term| term.value));
    let rate = Rate {
        branches,
        misses,
        miss_percent: miss_share.map(|share| 100.0 * share),
        misses_per_kilo_instruction: ratios::ratio(
            cells,
            [Meaning::BranchMisses, Meaning::Instructions],
        )
        .map(|share| 1e3 * share),
        coverage_percent: ratios::lowest_coverage(terms.iter().flatten()),
        formula: terms
            .iter()
            .flatten()
            .map(|term| &term.events[..])
            .collect::<Vec<_>>()
            .join(" / "),
    };
    branches.or(misses).map(|_| rate).into_iter().collect()
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let (recordings, mut findings) = Kind::Branch.begin(dataset)?;
    let (by, with_stacks): (_, Vec<_>) = (
        labels::distinct(&options.by),
        recordings.iter().copied().filter(|recording| has_stacks(recording)).collect(),
    );
    let (mut tables, totals) = (!with_stacks.is_empty())
        .then(|| stacks::tables(dataset, &with_stacks, &by))
        .transpose()?
        .map_or((Vec::new(), None), |(tables, totals)| (tables, Some(totals)));
    let (mut cells, mut seconds) = (Vec::new(), Vec::new());
    for recording in recordings.iter().filter(|recording| !counted(recording).is_empty()) {
        let events =
            [counted(recording), sums::events_meaning(recording, &[Meaning::Instructions])]
                .concat();
        cells.extend(sums::comparable_cells(recording, &events, false)?);
        seconds.extend(sums::comparable_cells(recording, &events, true)?);
    }
    let whole = rate(&cells.iter().collect::<Vec<_>>());
    if whole.is_empty() && totals.is_none_or(|[entries, ..]| entries == 0) {
        return Err(Nothing::passes("branches", recordings[0]));
    }
    if let Some(worst) = tables
        .iter()
        .find(|table| table.name == "mispredictions")
        .map(|table| &table.frame)
        .filter(|rows| rows.height() > 0)
    {
        let (symbol, line) =
            (texts(worst, "from_symbol")?[0].unwrap_or_default(), texts(worst, "line")?[0]);
        let percent =
            100.0 * counts(worst, "mispredicted")?[0] as f64 / total(worst, "mispredicted")? as f64;
        let line = line.map_or(String::new(), |line| format!(" at {line}"));
        findings.push(Finding::result(format!("The most mispredicted branch is in {symbol}{line}, with {}% of the sampled mispredictions.", words::figure(percent))));
    }
    if let Some([entries, _, unknown]) = totals {
        findings.push(Finding::note("Branch stacks hold only taken branches, so a branch that is wrongly predicted as taken does not show."));
        findings.extend((unknown > 0).then(|| {
            Finding::note(format!(
                "The processor gave no prediction for {} of {} entries.",
                words::count(unknown),
                words::count(entries)
            ))
        }));
    }
    let counts = whole.first().cloned().unwrap_or_default();
    findings.extend(counts.miss_percent.map(|percent| {
        Finding::result(format!("{}% of branches were mispredicted.", words::figure(percent)))
    }));
    findings.extend(ratios::findings(&cells, &[MISS_RATE]));

    let by_place = |name, keys: &[places::By]| places::table(name, &cells, keys, rate);
    if totals.is_none() && !by.is_empty() {
        let key = |key: &By| {
            places::By::from_str(key.name(), false).map_err(|_| {
                anyhow!("--by {} needs branch stacks, and this input has only counts", key.name())
            })
        };
        tables.push(
            by_place(
                ("groups", "Branch counts by the chosen keys."),
                &by.iter().map(key).collect::<Result<Vec<_>>>()?,
            )?
            .brief(40, &["formula"]),
        );
    }
    tables.extend([
        Table::of(&whole)?,
        by_place(("cpus", "Branch counts of each CPU."), &[places::By::Cpu])?
            .brief(8, &["formula"])
            .brief_by("misses"),
        places::table(
            ("seconds", "Branch counts in each second."),
            &seconds,
            &[places::By::Second],
            rate,
        )?
        .brief(5, &["formula"])
        .brief_by("miss_percent"),
    ]);
    if totals.is_none() {
        tables.push(Table::new(
            "branches",
            "Taken branches; this input has no branch stacks.",
            DataFrame::empty_with_schema(&pl::Schema::from_iter([(
                "from".into(),
                DataType::UInt64,
            )])),
        ));
    }
    let summary = Summary {
        entries: totals.map(|[entries, ..]| entries),
        mispredicted: totals
            .and_then(|[entries, wrong, unknown]| (unknown < entries).then_some(wrong)),
        prediction_unknown: totals.map(|[.., unknown]| unknown),
        branch_count: counts.branches,
        miss_count: counts.misses,
        miss_percent: counts.miss_percent,
        misses_per_kilo_instruction: counts.misses_per_kilo_instruction,
    };
    Report::new(summary, findings, tables)
}
