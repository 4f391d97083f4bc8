//! Counts that may be divided by each other: those taken in the same places and intervals.

use std::collections::BTreeMap;

use pmulog_format::meta::Meaning;

use super::sums::{self, Cell, Sum};
use super::{Finding, words};

/// One meaning's count.
pub struct Term {
    pub value: f64,
    /// The names of its events, with a plus between.
    pub events: String,
    pub seconds: Option<f64>,
    /// Of all that was to be counted, not only of what is in `value`.
    pub coverage_percent: Option<f64>,
}

fn sum(cells: &[&Cell]) -> Sum {
    let mut sum = Sum::default();
    cells.iter().for_each(|cell| sum.add(&cell.sum));
    sum
}

/// The PMU, if it counts on only some of the cores, or on none.
fn special_pmu<'a>(cell: &Cell<'a>) -> Option<&'a str> {
    let is_core_type =
        |pmu| cell.recording.cpus.iter().any(|cpu| cpu.core_type.as_deref() == Some(pmu));
    cell.event.pmu.as_deref().filter(|&pmu| {
        ["cpu_", "amd_l3", "uncore"].iter().any(|start| pmu.starts_with(start)) || is_core_type(pmu)
    })
}

/// Of two events that count the same thing, only the first that has a value.
fn of_meaning<'a, 'b>(cells: &[&'b Cell<'a>], meaning: Meaning) -> Vec<&'b Cell<'a>> {
    let own = || cells.iter().copied().filter(|cell| cell.meaning == Some(meaning));
    let mut chosen = BTreeMap::new();
    for cell in own().filter(|cell| cell.sum.counted > 0).chain(own()) {
        chosen.entry((&cell.recording.id, special_pmu(cell))).or_insert(cell.event.event_id);
    }
    own()
        .filter(|cell| chosen[&(&cell.recording.id, special_pmu(cell))] == cell.event.event_id)
        .collect()
}

fn term(used: &[&Cell], all: &[&Cell]) -> Option<Term> {
    let (value, whole) = (sum(used).value()?, sum(all));
    let kept_percent =
        (value < whole.value()?).then(|| 100.0 * value / whole.value().unwrap_or(value));
    let names = used.iter().filter(|cell| cell.sum.counted > 0).map(|cell| &cell.event.event[..]);
    Some(Term {
        value,
        events: words::distinct(names).replace(", ", " + "),
        seconds: sums::seconds(used.iter().copied()),
        coverage_percent: whole.coverage_percent().into_iter().chain(kept_percent).reduce(f64::min),
    })
}

/// One count, wherever it has a value.
pub fn alone(cells: &[&Cell], meaning: Meaning) -> Option<Term> {
    let own = of_meaning(cells, meaning);
    term(&own, &own)
}

/// Two counts, summed over the places and intervals in which both have a value and watched the same
/// tasks in the same modes.
pub fn pair(cells: &[&Cell], meanings: [Meaning; 2]) -> Option<[Term; 2]> {
    let all = meanings.map(|meaning| of_meaning(cells, meaning));
    let mut places: BTreeMap<_, [Vec<&Cell>; 2]> = BTreeMap::new();
    for (side, own) in all.iter().enumerate() {
        for &cell in own {
            // A CPU without a sample of a rare event still looked for one.
            let place = (!cell.sum.from_samples).then(|| cell.place());
            places
                .entry((
                    &cell.recording.id,
                    special_pmu(cell),
                    place,
                    &cell.event.scope,
                    &cell.event.only,
                ))
                .or_default()[side]
                .push(cell);
        }
    }
    let mut used: [Vec<&Cell>; 2] = Default::default();
    for mut sides in places.into_values() {
        let has_holes = sides.iter().flatten().any(|cell| cell.sum.missing > 0);
        let bits = sides.iter().flatten().fold(0, |bits, cell| bits | cell.bit);
        sides
            .iter_mut()
            .for_each(|own| own.retain(|cell| cell.lacking & bits == 0 && cell.sum.counted > 0));
        // Events that are read apart have no interval in common, so holes show only in their lengths.
        let [a, b] =
            sides.each_ref().map(|own| own.iter().map(|cell| cell.measured_ns as f64).sum::<f64>());
        if sides.iter().all(|own| !own.is_empty()) && (!has_holes || (a - b).abs() <= 0.02 * a) {
            used.iter_mut().zip(sides).for_each(|(used, own)| used.extend(own));
        }
    }
    Some([term(&used[0], &all[0])?, term(&used[1], &all[1])?])
}

/// The first count for each of the second.
pub fn ratio(cells: &[&Cell], meanings: [Meaning; 2]) -> Option<f64> {
    quotient(&pair(cells, meanings)?)
}

pub fn quotient([top, bottom]: &[Term; 2]) -> Option<f64> {
    (bottom.value > 0.0).then(|| top.value / bottom.value)
}

pub fn lowest_coverage<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Option<f64> {
    terms.into_iter().filter_map(|term| term.coverage_percent).reduce(f64::min)
}

/// Why a ratio is missing or covers only a part, and whether counts are only estimates.
pub fn findings(cells: &[Cell], pairs: &[[Meaning; 2]]) -> Vec<Finding> {
    let cells: Vec<&Cell> = cells.iter().collect();
    let flaw = |&meanings: &[Meaning; 2]| {
        let [a, b] = [alone(&cells, meanings[0])?, alone(&cells, meanings[1])?];
        let names = format!("{} and {}", a.events, b.events);
        match pair(&cells, meanings) {
            None => Some(format!(
                "{names} did not count the same modes, CPUs or intervals, so they have no ratio."
            )),
            Some(both) => (both[0].value < 0.9999 * a.value || both[1].value < 0.9999 * b.value)
                .then(|| {
                    format!(
                        "{names} are given only where both were counted, which leaves out a part."
                    )
                }),
        }
    };
    let are_estimates = cells.iter().any(|cell| cell.sum.from_samples);
    let note = are_estimates
        .then(|| Finding::note("These counts are estimates: the sums of the periods of samples."));
    pairs.iter().filter_map(flaw).map(Finding::warning).chain(note).collect()
}
