//! Hits and misses at each cache level, from whichever two of hits, misses and accesses were counted.

use anyhow::Result;
use pmulog_format::catalog::{self, CACHE_LEVELS, Clues};
use pmulog_format::meta::Meaning;

use super::places::{self, By};
use super::ratios::{self, Term};
use super::sums::{self, Cell};
use super::{Finding, Kind, Nothing, Report, words};
use crate::dataset::{Dataset, Recording};
use crate::ingest::Steps;
use crate::tables::{EventRow, rows};

pub type Options = super::counters::Options;

rows! {
    /// The share of accesses that missed at each level.
    struct Summary in "summary" {
        /// In the first level's data cache.
        l1_miss_percent: Option<f64>,
        /// In the second level.
        l2_miss_percent: Option<f64>,
        /// In the third level.
        l3_miss_percent: Option<f64>,
    }

    /// Each cache level.
    struct Level in "levels" {
        /// `L1`, `L2` or `L3`.
        level: String,
        /// Accesses that it served.
        hits: Option<f64>,
        /// Accesses that it passed on.
        misses: Option<f64>,
        /// Misses as a share of hits and misses.
        miss_percent: Option<f64>,
        /// Misses for each thousand instructions.
        misses_per_kilo_instruction: Option<f64>,
        /// Hits for each second.
        hits_per_s: Option<f64>,
        /// Misses for each second.
        misses_per_s: Option<f64>,
        /// The lowest coverage among its events.
        coverage_percent: Option<f64>,
        /// How hits and misses follow from the events.
        formula: String,
    }
}

pub fn events(recording: &Recording) -> Vec<&EventRow> {
    sums::events_meaning(recording, CACHE_LEVELS.as_flattened())
}

fn level(cells: &[&Cell], number: usize, [hit, miss, access]: [Meaning; 3]) -> Option<Level> {
    let own = |term: &Term| Some((term.value, term.events.clone()));
    // Counters that were multiplexed apart can disagree; a negative rest is no measurement.
    let rest = |all: &Term, part: &Term| {
        (all.value >= part.value)
            .then(|| (all.value - part.value, format!("{} - {}", all.events, part.events)))
    };
    let (terms, hits, misses) = if let Some(terms) = ratios::pair(cells, [hit, miss]) {
        let counts = (own(&terms[0]), own(&terms[1]));
        (Vec::from(terms), counts.0, counts.1)
    } else if let Some(terms) = ratios::pair(cells, [access, miss]) {
        let counts = (rest(&terms[0], &terms[1]), own(&terms[1]));
        (Vec::from(terms), counts.0, counts.1)
    } else if let Some(terms) = ratios::pair(cells, [access, hit]) {
        let counts = (own(&terms[1]), rest(&terms[0], &terms[1]));
        (Vec::from(terms), counts.0, counts.1)
    } else if let Some(term) = ratios::alone(cells, miss) {
        let misses = own(&term);
        (vec![term], None, misses)
    } else {
        let term = ratios::alone(cells, hit)?;
        let hits = own(&term);
        (vec![term], hits, None)
    };
    let ((hits, hit_formula), (misses, miss_formula)) = (hits.unzip(), misses.unzip());
    let formula = [("hits", hit_formula), ("misses", miss_formula)]
        .map(|(what, formula)| Some(format!("{what} = {}", formula?)));
    let per = |count: Option<f64>, of: Option<f64>| Some(count? / of.filter(|&of| of > 0.0)?);
    let each_instruction = |meaning| ratios::ratio(cells, [meaning, Meaning::Instructions]);
    let missed =
        each_instruction(miss).or_else(|| Some(each_instruction(access)? - each_instruction(hit)?));
    Some(Level {
        level: format!("L{number}"),
        hits,
        misses,
        miss_percent: per(misses, hits.zip(misses).map(|(hits, misses)| (hits + misses) / 100.0)),
        misses_per_kilo_instruction: missed.filter(|&share| share >= 0.0).map(|share| 1e3 * share),
        hits_per_s: per(hits, terms[0].seconds),
        misses_per_s: per(misses, terms[0].seconds),
        coverage_percent: ratios::lowest_coverage(&terms),
        formula: formula.into_iter().flatten().collect::<Vec<_>>().join("; "),
    })
}

fn levels(cells: &[&Cell]) -> Vec<Level> {
    (1..)
        .zip(CACHE_LEVELS)
        .filter_map(|(number, meanings)| level(cells, number, meanings))
        .collect()
}

/// What an event counts, prefetches or not, since two counters of "misses" seldom agree.
fn explanation(recording: &Recording, event: &EventRow) -> Option<Finding> {
    let clues = Clues {
        cpu_id: recording.info.cpu_id.as_deref(),
        pmu: event.pmu.as_deref(),
        name: &event.event,
        code: event
            .pmu_type
            .zip(event.config)
            .map(|(pmu_type, config)| (pmu_type as u32, config.0)),
    };
    Some(Finding::note(format!("{}: {}", event.event, catalog::identify(clues)?.counts?)))
}

pub fn cells(recording: &Recording, steps: Option<Steps>) -> Result<Vec<Cell<'_>>> {
    let instructions = sums::events_meaning(recording, &[Meaning::Instructions]);
    sums::comparable_cells(recording, &[events(recording), instructions].concat(), steps)
}

/// Of each level, from the first.
pub fn miss_percents(cells: &[&Cell]) -> [Option<f64>; 3] {
    std::array::from_fn(|at| level(cells, at + 1, CACHE_LEVELS[at])?.miss_percent)
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    Kind::Cache.on_usable(dataset, |recordings| make(recordings, options))
}

fn make(recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    for &recording in &recordings {
        let events = events(recording).into_iter();
        findings.extend(events.filter_map(|event| explanation(recording, event)));
    }
    let seconds = || sums::of_each(&recordings, |own| cells(own, sums::each_second(own)));
    let seconds = options.by.contains(&By::Second).then(seconds).transpose()?;
    let cells = sums::of_each(&recordings, |recording| cells(recording, None))?;
    let all = levels(&cells.iter().collect::<Vec<_>>());
    if all.is_empty() {
        return Err(Nothing::passes("cache counts", recordings[0]));
    }
    let rates: Vec<String> = all
        .iter()
        .filter_map(|l| Some(format!("{} {}%", l.level, words::figure(l.miss_percent?))))
        .collect();
    if !rates.is_empty() {
        findings.push(Finding::result(format!("Cache misses: {}.", rates.join(", "))));
    }
    let pairs = CACHE_LEVELS.map(|[hit, miss, access]| [[hit, miss], [access, miss]]);
    findings.extend(ratios::findings(&cells, pairs.as_flattened()));

    const DETAIL: &[&str] = &["formula", "hits_per_s"];
    let by = |name, keys: &[By]| places::table(name, &cells, keys, levels);
    let mut tables = vec![
        super::Table::of(&all)?.brief(3, &["hits_per_s"]),
        by(("packages", "Each level in each package."), &[By::Package])?.brief(12, DETAIL),
        by(("cores", "Each level in each physical core."), &[By::Core])?.hidden(),
        by(("cpus", "Each level on each logical CPU."), &[By::Cpu])?
            .brief(10, DETAIL)
            .brief_by("misses"),
    ];
    if !options.by.is_empty() {
        let (name, cells) =
            (("groups", "Each level by the chosen keys."), seconds.as_ref().unwrap_or(&cells));
        tables.insert(0, places::table(name, cells, &options.by, levels)?.brief(40, DETAIL));
    }
    let [l1_miss_percent, l2_miss_percent, l3_miss_percent] =
        miss_percents(&cells.iter().collect::<Vec<_>>());
    Report::new(Summary { l1_miss_percent, l2_miss_percent, l3_miss_percent }, findings, tables)
}
