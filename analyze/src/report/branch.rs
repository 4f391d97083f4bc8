//! Branches and their mispredictions: rates from counters, and places from branch stacks.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::BRANCH_STACK;
use polars::prelude::{self as pl, DataFrame, DataType, IntoLazy, LazyFrame, col, lit, when};

use super::frames::{
    cols, counts, float, heaviest_first, ints, quotient, share, stacked, sum_or_null, texts, total,
};
use super::labels::{self, By, Labels};
use super::sums::{self, Cell};
use super::{Finding, Kind, Nothing, Report, Table, words};
use crate::dataset::{Dataset, Recording};
use crate::ingest::{Condition, Tally, Test};
use crate::tables::{Column::*, EventRow, SampleTable::Branches, rows};

/// Source lines are slow to find, so only the first rows of a table get them.
const ROWS_WITH_LINES: usize = 100;
const PLACE: [&str; 4] = ["from", "to", "from_symbol", "to_symbol"];
const HELP: &[(&str, &str)] = &[
    ("from", "The branch instruction's address."),
    ("to", "Where it went."),
    ("from_symbol", "The function that holds the branch."),
    ("to_symbol", "The function that it went to."),
    ("line", "The branch's source line, for the first 100 rows."),
    ("taken", "Its entries in the sampled branch stacks."),
    ("taken_percent", "Its share of all entries."),
    ("mispredicted", "Those that were mispredicted; null if the processor does not say."),
    ("mispredicted_percent", "That as a share of its entries whose prediction is known."),
    ("start", "The first address of the straight run of code."),
    ("end", "The branch that ends it."),
    ("runs", "How often it was timed."),
    ("mean_cycles", "The mean time from the branch before to the one that ends it."),
    ("cycles_percent", "Its share of all timed cycles."),
];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also group by these keys, into the table `groups`: branch stacks if there are any, else counts
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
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

fn rate(cells: &[&Cell]) -> Vec<Rate> {
    let [branches, misses, instructions] =
        [Meaning::Branches, Meaning::BranchMisses, Meaning::Instructions]
            .map(|meaning| sums::of_meaning(cells, meaning));
    let terms = || [misses, branches].into_iter().flatten();
    let rate = Rate {
        branches: branches.and_then(|(sum, _)| sum.value()),
        misses: misses.and_then(|(sum, _)| sum.value()),
        miss_percent: sums::ratio(misses, branches).map(|share| 100.0 * share),
        misses_per_kilo_instruction: sums::ratio(misses, instructions).map(|share| 1e3 * share),
        coverage_percent: terms().filter_map(|(sum, _)| sum.coverage_percent()).reduce(f64::min),
        formula: terms().map(|(_, event)| &event.event[..]).collect::<Vec<_>>().join(" / "),
    };
    branches.or(misses).map(|_| rate).into_iter().collect()
}

/// The columns `taken` and `mispredicted` for each value of `keys`, from a tally by prediction.
fn predictions(rows: DataFrame, keys: &[&str]) -> LazyFrame {
    let wrong = (col("mispredicted") * col("samples")).alias("wrong");
    let told =
        when(col("mispredicted").is_null()).then(lit(0)).otherwise(col("samples")).alias("told");
    let sums = [
        col("samples").sum().alias("taken"),
        sum_or_null(col("wrong")).alias("mispredicted"),
        col("told").sum(),
    ];
    let own = [
        col("taken"),
        share("taken").alias("taken_percent"),
        col("mispredicted"),
        quotient(float("mispredicted") * lit(100.0), col("told")).alias("mispredicted_percent"),
    ];
    let summed = rows.lazy().with_columns([wrong, told]).group_by(cols(keys)).agg(sums);
    heaviest_first(summed.select([cols(keys), own.into()].concat()), &["taken"], keys)
}

fn as_addresses(mut tally: DataFrame, names: &[(&str, &str)]) -> Result<DataFrame> {
    for (from, name) in names {
        let addresses: Vec<u64> =
            counts(&tally, from)?.into_iter().map(|bits| bits as u64).collect();
        tally.with_column(pl::Column::new((*name).into(), addresses))?;
    }
    Ok(tally)
}

/// The tables of branch stacks, and the entries in all: how many, mispredicted, and unknown.
fn stacks(
    dataset: &Dataset,
    recordings: &[&Recording],
    by: &[By],
) -> Result<(Vec<Table>, [i64; 3])> {
    let (mut branches, mut blocks, mut groups, mut everyone) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for &recording in recordings {
        let is_timed = Condition(BlockCycles, Test::Within(vec![1..=i64::MAX]));
        let [taken, timed, grouped] = recording.tally_some([
            Some(Tally::of(
                Branches,
                [From, To, FromSymbolId, ToSymbolId, FromMappingId, Mispredicted],
            )),
            Some(
                Tally::of(Branches, [BlockStart, From, FromSymbolId])
                    .summing(BlockCycles)
                    .only(is_timed),
            ),
            (!by.is_empty()).then(|| {
                Tally::of(Branches, labels::tally_keys(by, &[Mispredicted], Branches, recording))
            }),
        ])?;
        let mut labels = Labels::new(recording, &dataset.binaries);
        let mut taken = taken.unwrap_or_default();
        for (id, name) in [("from_symbol_id", "from_symbol"), ("to_symbol_id", "to_symbol")] {
            taken.with_column(labels.symbol_column(&taken, id, name)?)?;
        }
        branches.push(as_addresses(taken, &[("from", "from"), ("to", "to")])?);
        blocks.push(as_addresses(
            labels.add(timed.unwrap_or_default(), &[By::Symbol], Branches)?,
            &[("block_start", "start"), ("from", "end")],
        )?);
        groups.extend(grouped.map(|tally| labels.add(tally, by, Branches)).transpose()?);
        everyone.push(labels);
    }
    let mut with_lines = |rows: LazyFrame| {
        let mut rows = rows.collect()?;
        let first = rows.head(Some(ROWS_WITH_LINES));
        let mut lines: Vec<Option<String>> = vec![None; rows.height()];
        for (tally, labels) in branches.iter().zip(&mut everyone) {
            let holders =
                tally.clone().lazy().group_by(cols(&PLACE)).agg([col("from_mapping_id").min()]);
            let found = super::frames::beside(
                first.clone().lazy().with_row_index("row", None),
                holders,
                &PLACE,
            )
            .collect()?;
            let places = found
                .column("from")?
                .u64()?
                .into_no_null_iter()
                .zip(ints(&found, "from_mapping_id")?);
            for (row, (address, mapping)) in counts(&found, "row")?.into_iter().zip(places) {
                lines[row as usize] = lines[row as usize].take().or(labels.line(mapping, address)?);
            }
        }
        rows.insert_column(PLACE.len(), pl::Column::new("line".into(), lines))?;
        anyhow::Ok(rows)
    };
    let all = stacked(branches.clone())?;
    let unknown =
        total(&all.clone().lazy().filter(col("mispredicted").is_null()).collect()?, "samples")?;
    let hottest = predictions(all, &PLACE).collect()?;
    let totals = [total(&hottest, "taken")?, total(&hottest, "mispredicted")?, unknown];
    let worst = heaviest_first(
        hottest.clone().lazy().filter(col("mispredicted").gt(lit(0))),
        &["mispredicted", "taken"],
        &PLACE,
    );
    let runs = stacked(blocks)?
        .lazy()
        .filter(col("start").neq(lit(0)).and(col("start").lt_eq(col("end"))));
    let runs = runs
        .group_by(cols(&["start", "end", "symbol"]))
        .agg([col("samples").sum().alias("runs"), col("cycles").sum()]);
    let timing = [
        quotient(col("cycles"), col("runs")).alias("mean_cycles"),
        share("cycles").alias("cycles_percent"),
    ];
    let runs = heaviest_first(
        runs.select([cols(&["start", "end", "symbol", "runs"]), timing.into()].concat()),
        &["cycles_percent"],
        &["start", "end", "symbol"],
    );

    let table =
        |name, help, frame| Table::new(name, help, frame).explained(HELP).explained(labels::HELP);
    let mut tables = vec![
        table("branches", "Taken branches, the hottest first.", with_lines(hottest.lazy())?)
            .brief(10, &["to", "mispredicted_percent"]),
        table("mispredictions", "The most mispredicted branches.", with_lines(worst)?)
            .brief(10, &["to", "taken_percent"]),
        table("blocks", "Straight runs of code, by the cycles that they took.", runs.collect()?)
            .brief(8, &[]),
    ];
    if !by.is_empty() {
        let groups = predictions(stacked(groups)?, &labels::names(by))
            .with_columns([col("taken").cast(DataType::Int64).alias("samples")]);
        tables.insert(
            0,
            table("groups", "Entries of branch stacks by the chosen keys.", groups.collect()?)
                .brief(25, &["samples"]),
        );
    }
    Ok((tables, totals))
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let (recordings, mut findings) = Kind::Branch.begin(dataset)?;
    let (by, with_stacks): (_, Vec<_>) = (
        labels::distinct(&options.by),
        recordings.iter().copied().filter(|recording| has_stacks(recording)).collect(),
    );
    let (mut tables, totals) = (!with_stacks.is_empty())
        .then(|| stacks(dataset, &with_stacks, &by))
        .transpose()?
        .map_or((Vec::new(), None), |(tables, totals)| (tables, Some(totals)));
    let mut cells = Vec::new();
    for recording in recordings.iter().filter(|recording| !counted(recording).is_empty()) {
        let events =
            [counted(recording), sums::events_meaning(recording, &[Meaning::Instructions])]
                .concat();
        cells.extend(sums::cells(recording, &events, true)?);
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
    findings.extend(sums::estimate_note(&cells));

    let by_place = |name, keys: &[sums::By]| sums::table(name, &cells, keys, rate);
    if totals.is_none() && !by.is_empty() {
        let key = |key: &By| {
            sums::By::from_str(key.name(), false).map_err(|_| {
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
        by_place(("cpus", "Branch counts of each CPU, most misses first."), &[sums::By::Cpu])?
            .brief(8, &["formula"])
            .brief_by("misses"),
        by_place(
            ("seconds", "Branch counts in each second, the worst first."),
            &[sums::By::Second],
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
