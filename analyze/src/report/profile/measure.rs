//! One recording's samples, tallied and named.

use anyhow::Result;
use itertools::{Itertools, izip};
use polars::prelude::{self as pl, DataFrame, IntoLazy, col};

use super::choice::Choice;
use super::{Options, shares, wall};
use crate::dataset::Dataset;
use crate::ingest::Key;
use crate::report::frames::{cols, counts, texts};
use crate::report::freq;
use crate::report::labels::{self, By, Labels};
use crate::tables::{Column, SampleTable::Samples};

const FOLDED: &[By] = &[By::Process, By::Stack, By::Symbol];

/// A frame that was not asked for is empty.
pub struct Measured {
    pub functions: DataFrame,
    pub processes: DataFrame,
    pub inclusive: DataFrame,
    pub groups: DataFrame,
    pub stacks: DataFrame,
    pub split: wall::Outcome,
    pub unnamed_period: i64,
}

pub fn measure(
    dataset: &Dataset,
    choice: &Choice,
    options: &Options,
    with_stacks: bool,
) -> Result<Measured> {
    let (recording, by) = (choice.recording, labels::distinct(&options.by));
    let mut extras = vec![shares::IDLE];
    extras.extend(freq::can_use(recording).then(|| Key::from(Column::Mhz)));
    let [functions, processes, cpus, callers, groups, folded] = recording.tally_some([
        Some(choice.tally(&[By::Symbol], &extras)),
        Some(choice.tally(&[By::Process], &extras)),
        Some(choice.tally(&[By::Cpu], &[shares::IDLE])),
        with_stacks.then(|| choice.tally(&[By::Stack, By::Symbol], &[])),
        (!by.is_empty()).then(|| choice.tally(&by, &extras)),
        options.folded.then(|| choice.tally(FOLDED, &[])),
    ])?;
    let mut labels = Labels::new(recording, &dataset.binaries);
    let mut named = |tally: Option<DataFrame>, by: &[By]| {
        let Some(tally) = tally else { return Ok(DataFrame::default()) };
        let ids: Vec<_> = choice.keys(by).iter().map(|key| key.name).unique().collect();
        labels.add(shares::weigh(tally, choice.events[0], &ids)?, by, Samples)
    };
    let mut functions = named(functions, &[By::Symbol])?;
    let (processes, groups) = (named(processes, &[By::Process])?, named(groups, &by)?);

    let symbols = labels.symbols()?;
    let rows: Vec<_> = counts(&functions, "symbol_id")?.iter().map(|id| symbols.get(id)).collect();
    let periods = rows.iter().zip(counts(&functions, "period")?);
    let unnamed = periods.filter(|(row, _)| !row.is_some_and(|row| row.named));
    let unnamed_period = unnamed.map(|(_, period)| period).fold(0, i64::wrapping_add);
    let mappings: Vec<Option<&str>> = rows.iter().map(|&row| row?.mapping.as_deref()).collect();
    functions.with_column(pl::Column::new("mapping".into(), mappings))?;

    let inclusive = callers.map(|tally| shares::inclusive(&tally, &mut labels)).transpose()?;
    let stacks = folded.map(|tally| fold(tally, &mut labels)).transpose()?;
    Ok(Measured {
        functions,
        processes,
        inclusive: inclusive.unwrap_or_default(),
        groups,
        stacks: stacks.unwrap_or_default(),
        split: wall::measure(choice, &cpus.unwrap_or_default())?,
        unnamed_period,
    })
}

/// The process, then its frames from the outermost.
fn fold(tally: DataFrame, labels: &mut Labels) -> Result<DataFrame> {
    // Spelling a stack out is dear, and many threads and processes of one name have each.
    let alike = labels.add(tally, &[By::Process], Samples)?.lazy();
    let alike = alike.group_by(cols(&["process", "stack_id", "symbol_id"]));
    let alike = alike.agg([col("samples").sum(), col("period").sum()]).collect()?;
    let tally = labels.add(alike, &[By::Stack, By::Symbol], Samples)?;
    let frame = |name: Option<&str>| labels::frame_name(name.unwrap_or("[unknown]"));
    let rows = izip!(texts(&tally, "process")?, texts(&tally, "stack")?, texts(&tally, "symbol")?);
    let lines = rows.map(|(process, stack, symbol)| match stack {
        Some(stack) => format!("{};{stack}", frame(process)),
        None => format!("{};{}", frame(process), frame(symbol)),
    });
    let mut folded = tally.select(["samples", "period"])?;
    folded.insert_column(0, pl::Column::new("stack".into(), lines.collect::<Vec<_>>()))?;
    Ok(folded)
}
