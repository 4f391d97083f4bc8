//! The hottest and the most mispredicted branches, and the cycles between them, from branch stacks.

use anyhow::Result;
use pmulog_format::perf::sample_type::BRANCH_STACK;
use polars::prelude::{self as pl, DataFrame, DataType, IntoLazy, LazyFrame, col, lit, when};

use crate::dataset::{Dataset, Recording};
use crate::ingest::{Condition, Steps, Tally, Test};
use crate::report::frames::{
    beside, cols, counts, float, heaviest_first, ints, quotient, share, stacked, sum_or_null,
    texts, total,
};
use crate::report::labels::{self, By, Labels};
use crate::report::{Finding, Table, words};
use crate::tables::{Column::*, SampleTable::Branches};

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

/// How many entries the branch stacks have.
#[derive(Clone, Copy)]
pub struct Entries {
    pub all: i64,
    pub mispredicted: i64,
    /// Those of whose prediction the processor says nothing.
    pub unknown: i64,
}

pub fn are_in(recording: &Recording) -> bool {
    recording.events.iter().any(|event| event.samples > 0 && event.has(BRANCH_STACK))
}

/// A tally of the entries by prediction, if there are any.
pub fn predictions(recording: &Recording, steps: Option<Steps>) -> Result<Option<DataFrame>> {
    let tally = || recording.tally([Tally::of(Branches, [Mispredicted]).by(steps)]);
    Ok(are_in(recording).then(tally).transpose()?.map(|[entries]| entries))
}

/// The columns `taken` and `mispredicted` for each value of `keys`, from a tally by prediction.
fn by_keys(rows: DataFrame, keys: &[&str]) -> LazyFrame {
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

pub fn tables(
    dataset: &Dataset,
    recordings: &[&Recording],
    by: &[By],
) -> Result<(Vec<Table>, Entries)> {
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
            let found = beside(first.clone().lazy().with_row_index("row", None), holders, &PLACE)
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
    let hottest = by_keys(all, &PLACE).collect()?;
    let entries = Entries {
        all: total(&hottest, "taken")?,
        mispredicted: total(&hottest, "mispredicted")?,
        unknown,
    };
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
        let groups = by_keys(stacked(groups)?, &labels::names(by))
            .with_columns([col("taken").cast(DataType::Int64).alias("samples")]);
        tables.insert(
            0,
            table("groups", "Entries of branch stacks by the chosen keys.", groups.collect()?)
                .brief(25, &["samples"]),
        );
    }
    Ok((tables, entries))
}

pub fn findings(tables: &[Table], entries: Entries) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let worst =
        tables.iter().find(|table| table.name == "mispredictions").map(|table| &table.frame);
    if let Some(worst) = worst.filter(|rows| rows.height() > 0) {
        let symbol = texts(worst, "from_symbol")?[0].unwrap_or_default();
        let line = texts(worst, "line")?[0].map_or(String::new(), |line| format!(" at {line}"));
        let share = counts(worst, "mispredicted")?[0] as f64 / entries.mispredicted as f64;
        findings.push(Finding::result(format!(
            "The most mispredicted branch is in {symbol}{line}, with {}% of the sampled \
             mispredictions.",
            words::figure(100.0 * share)
        )));
    }
    findings.push(Finding::note(
        "Branch stacks hold only taken branches, so a branch that is wrongly predicted as taken \
         does not show.",
    ));
    if entries.unknown > 0 {
        let [unknown, all] = [entries.unknown, entries.all].map(words::count);
        let text = format!("The processor gave no prediction for {unknown} of {all} entries.");
        findings.push(Finding::note(text));
    }
    Ok(findings)
}
