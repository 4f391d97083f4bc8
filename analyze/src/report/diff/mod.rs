//! What changed between two inputs, and by more than their noise.

mod change;
mod figures;
mod headlines;
mod pieces;
mod set_up;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::words::{counted, figure};
use super::{Finding, Report, Table, quality, side_by_side};
use crate::dataset::Dataset;
use crate::tables::rows;
use change::{CANNOT_TELL, CHANGED, Change};
use figures::{Figures, Metric, Name};

/// Of each side.
const MOST_FUNCTIONS: usize = 10;
const MOST_NAMED: usize = 8;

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
}

/// All of a side's figures but its lesser functions.
fn worth_comparing(whole: &Figures) -> impl Iterator<Item = &Name> {
    let (mut functions, others): (Vec<_>, Vec<_>) =
        whole.0.iter().partition(|(name, _)| name.metric == Metric::FunctionShare);
    functions.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
    functions.truncate(MOST_FUNCTIONS);
    others.into_iter().chain(functions).map(|(name, _)| name)
}

pub fn report(before: &Dataset, after: &Dataset) -> Result<Report> {
    let datasets = [before, after];
    let sides = side_by_side(&datasets, &datasets, |dataset| headlines::of(dataset))?;
    let names: BTreeSet<&Name> = sides.iter().flat_map(|side| worth_comparing(&side[0])).collect();
    let changes =
        names.into_iter().map(|name| (name.metric, Change::of(name, [&sides[0], &sides[1]])));
    let larger =
        |change: &Change| change.before.into_iter().chain(change.after).fold(0.0, f64::max);
    let changes =
        changes.sorted_by(|a, b| a.0.cmp(&b.0).then(larger(&b.1).total_cmp(&larger(&a.1))));
    let mut changes: Vec<Change> = changes.map(|(_, change)| change).collect();
    changes.sort_by_key(|change| (change.verdict != CHANGED, change.change.is_none()));
    let differences = set_up::differences(before, after)?;
    let compared = || changes.iter().filter(|change| change.change.is_some());
    let with_verdict = |verdict| compared().filter(move |change| change.verdict == verdict);
    let summary = Summary {
        compared: compared().count() as i64,
        changed: with_verdict(CHANGED).count() as i64,
        setup_differences: differences.len() as i64,
    };
    ensure!(
        summary.compared > 0,
        "the two inputs have no figure in common; `analyze info` says what each holds"
    );

    let mut findings = Vec::new();
    for (side, dataset) in ["Before", "After"].into_iter().zip(datasets) {
        for finding in quality::findings(&dataset.recordings.iter().collect::<Vec<_>>())? {
            findings.push(Finding { text: format!("{side}: {}", finding.text), ..finding });
        }
    }
    for change in with_verdict(CHANGED).take(MOST_NAMED) {
        let [before, after] =
            [change.before, change.after].map(|value| figure(value.unwrap_or_default()));
        let text = format!("{} {} went from {before} to {after}.", change.report, change.figure);
        findings.push(Finding::notice(text));
    }
    let untold = match with_verdict(CANNOT_TELL).count() {
        0 => String::new(),
        count => format!("; for {count}, there is too much noise or too little data to tell"),
    };
    let all = counted(summary.compared, "figure");
    findings.push(Finding::result(format!("{} of {all} changed{untold}.", summary.changed)));
    if datasets.iter().any(|dataset| dataset.recordings.len() < pieces::FEWEST_PIECES) {
        findings.push(Finding::note(
            "The intervals come from the scatter within each run. For the scatter between runs, \
             give a directory of three or more on each side.",
        ));
    }
    let tables = vec![Table::of(&changes)?.brief(25, &[]), Table::of(&differences)?.brief(20, &[])];
    Report::new(summary, findings, tables)
}
