//! Branches and their mispredictions: rates from counters, and places from branch stacks.

mod rates;
mod stacks;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use polars::prelude::{self as pl, DataFrame, DataType};

pub use rates::{cells, rate};
pub use stacks::predictions;

use super::labels::{self, By};
use super::sums::{self, Cell};
use super::{Finding, Kind, Nothing, Report, Table, places, ratios, words};
use crate::dataset::{Dataset, Recording};
use crate::tables::rows;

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
}

pub fn can_use(recording: &Recording) -> bool {
    stacks::are_in(recording) || !rates::events(recording).is_empty()
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    Kind::Branch.on_usable(dataset, |recordings| make(dataset, recordings, options))
}

fn make(dataset: &Dataset, recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let by = labels::distinct(&options.by);
    let with_stacks: Vec<_> =
        recordings.iter().copied().filter(|own| stacks::are_in(own)).collect();
    let stacked = (!with_stacks.is_empty()).then(|| stacks::tables(dataset, &with_stacks, &by));
    let (tables, entries) = stacked.transpose()?.unzip();
    let mut tables = tables.unwrap_or_default();
    let all = sums::of_each(&recordings, |recording| cells(recording, None))?;
    let seconds = sums::of_each(&recordings, |own| cells(own, sums::each_second(own)))?;
    let whole = rate(&all.iter().collect::<Vec<_>>());
    if whole.is_none() && entries.is_none_or(|entries| entries.all == 0) {
        return Err(Nothing::passes("branches", recordings[0]));
    }
    if let Some(entries) = entries {
        findings.extend(stacks::findings(&tables, entries)?);
    }
    let counts = whole.clone().unwrap_or_default();
    findings.extend(counts.miss_percent.map(|percent| {
        Finding::result(format!("{}% of branches were mispredicted.", words::figure(percent)))
    }));
    findings.extend(ratios::findings(&all, &[rates::MISS_RATE]));

    let table = |name, cells: &[Cell], keys: &[places::By]| {
        places::table(name, cells, keys, |cells| Vec::from_iter(rate(cells)))
    };
    if entries.is_none() && !by.is_empty() {
        let keys = by.iter().map(|&key| key_of_counts(key)).collect::<Result<Vec<_>>>()?;
        let groups = table(("groups", "Branch counts by the chosen keys."), &all, &keys)?;
        tables.push(groups.brief(40, &["formula"]));
    }
    let cpus = table(("cpus", "Branch counts of each CPU."), &all, &[places::By::Cpu])?;
    let seconds =
        table(("seconds", "Branch counts in each second."), &seconds, &[places::By::Second])?;
    tables.extend([
        Table::of(whole.as_slice())?,
        cpus.brief(8, &["formula"]).brief_by("misses"),
        seconds.brief(5, &["formula"]).brief_by("miss_percent"),
    ]);
    if entries.is_none() {
        let none = DataFrame::empty_with_schema(&pl::Schema::from_iter([(
            "from".into(),
            DataType::UInt64,
        )]));
        tables.push(Table::new(
            "branches",
            "Taken branches; this input has no branch stacks.",
            none,
        ));
    }
    let summary = Summary {
        entries: entries.map(|own| own.all),
        mispredicted: entries.filter(|own| own.unknown < own.all).map(|own| own.mispredicted),
        prediction_unknown: entries.map(|own| own.unknown),
        branch_count: counts.branches,
        miss_count: counts.misses,
        miss_percent: counts.miss_percent,
        misses_per_kilo_instruction: counts.misses_per_kilo_instruction,
    };
    Report::new(summary, findings, tables)
}

fn key_of_counts(key: By) -> Result<places::By> {
    places::By::from_str(key.name(), false).map_err(|_| {
        anyhow!("--by {} needs branch stacks, and this input has only counts", key.name())
    })
}
