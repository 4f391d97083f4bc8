//! The rate of mispredictions, from counts.

use anyhow::Result;
use pmulog_format::meta::Meaning;

use crate::dataset::Recording;
use crate::ingest::Steps;
use crate::report::ratios;
use crate::report::sums::{self, Cell};
use crate::tables::{EventRow, rows};

pub const MISS_RATE: [Meaning; 2] = [Meaning::BranchMisses, Meaning::Branches];

rows! {
    /// Branch counts.
    pub struct Rate in "counts" {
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

pub fn events(recording: &Recording) -> Vec<&EventRow> {
    sums::events_meaning(recording, &MISS_RATE)
}

pub fn cells(recording: &Recording, steps: Option<Steps>) -> Result<Vec<Cell<'_>>> {
    let mut events = events(recording);
    if !events.is_empty() {
        events.extend(sums::events_meaning(recording, &[Meaning::Instructions]));
    }
    sums::comparable_cells(recording, &events, steps)
}

pub fn rate(cells: &[&Cell]) -> Option<Rate> {
    let pair = ratios::pair(cells, MISS_RATE);
    let miss_share = pair.as_ref().and_then(ratios::quotient);
    let terms = match pair {
        Some(terms) => terms.map(Some),
        None => MISS_RATE.map(|meaning| ratios::alone(cells, meaning)),
    };
    let [misses, branches] = terms.each_ref().map(|term| term.as_ref().map(|term| term.value));
    let each_instruction = ratios::ratio(cells, [Meaning::BranchMisses, Meaning::Instructions]);
    branches.or(misses).map(|_| Rate {
        branches,
        misses,
        miss_percent: miss_share.map(|share| 100.0 * share),
        misses_per_kilo_instruction: each_instruction.map(|share| 1e3 * share),
        coverage_percent: ratios::lowest_coverage(terms.iter().flatten()),
        formula: itertools::join(terms.iter().flatten().map(|term| &term.events), " / "),
    })
}
