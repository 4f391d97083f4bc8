//! `rec validate`.

use std::fmt;

use anyhow::{Context, Result, ensure};
use pmulog_format::catalog::CACHE_LEVELS;
use pmulog_format::cpu_list;
use pmulog_format::meta::Meaning;
use serde::Serialize;

use super::check::{self, Chains};
use super::latency::{self, Ladder, Latency};
use crate::columns::columns;
use crate::event::{Event, Inventory, syntax};
use crate::host::pmu::{Kind, Pmu};
use crate::host::{Host, NO_PMU};
use crate::sys::Place;

const ROUNDS: u64 = 200_000;
const GENERIC: [&str; 5] = ["cycles", "ref-cycles", "instructions", "branches", "branch-misses"];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Check these events, not those that the presets use
    #[arg(value_name = "EVENT")]
    pub events: Vec<String>,
    /// The same, as in `rec -e`
    #[arg(short, long, value_name = "EVENT")]
    pub event: Vec<String>,
    /// What they should count, such as branches or l2_misses
    #[arg(long = "as", value_name = "MEANING", value_parser = meaning)]
    pub meaning: Option<Meaning>,
    /// Run on these CPUs [default: any that is not isolated]
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = cpu_list::parse)]
    pub cpus: Option<std::vec::Vec<u32>>,
}

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    pub events: Vec<Row>,
    pub latencies: Vec<Latency>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub event: String,
    pub pmu: String,
    pub meaning: Option<Meaning>,
    pub code: Option<&'static str>,
    pub expected: Option<u64>,
    /// Any count from about `expected` up passes.
    pub at_least: bool,
    pub counted: Option<u64>,
    pub verdict: Verdict,
    pub diagnosis: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    /// It counts, but nothing says what it should.
    Unchecked,
    #[default]
    Unavailable,
}

fn checkable() -> impl Iterator<Item = Meaning> {
    use Meaning::*;
    let plain = [Cycles, RefCycles, Instructions, Branches, TakenBranches, BranchMisses];
    plain.into_iter().chain(CACHE_LEVELS.into_iter().flatten())
}

fn meaning(text: &str) -> Result<Meaning> {
    checkable().find(|meaning| meaning.name() == text.replace('-', "_")).with_context(|| {
        format!(
            "it must be one of {}",
            checkable().map(Meaning::name).collect::<Vec<_>>().join(", ")
        )
    })
}

/// The kernel's generic events, and ours.
fn usual_events<'a>(inventory: &'a Inventory, pmu: &'a Pmu) -> Vec<Event<'a>> {
    let generic = GENERIC.into_iter().filter_map(|name| inventory.generic(name, pmu));
    // Checked even where sysfs does not promise it: it is the one that people ask for by code.
    let branches = inventory
        .model(pmu)
        .events
        .get(&Meaning::Branches)
        .map(|entry| Event::from_table(entry, pmu));
    let ours = checkable().filter_map(|meaning| inventory.preferred(meaning, pmu));
    let registers = ["aperf", "mperf"].into_iter().flat_map(|name| inventory.alias(pmu, name));
    let mut events: Vec<Event> = Vec::new();
    for event in generic.chain(branches).chain(ours).chain(registers) {
        let code = |event: &Event| (event.attr.type_, event.attr.config);
        if !events.iter().any(|earlier| code(earlier) == code(&event)) {
            events.push(event);
        }
    }
    events
}

impl Validation {
    pub fn run(inventory: &Inventory, options: &Options) -> Result<Validation> {
        let cpus = inventory.usable_cpus(options.cpus.as_deref())?;
        let mut validation = Validation::default();
        let mut events = Vec::new();
        for list in options.events.iter().chain(&options.event) {
            for spec in syntax::list(list)?.iter().flat_map(|item| &item.specs) {
                let resolved = inventory.resolve(spec)?.into_iter();
                events.extend(
                    resolved
                        .map(|event| Event { meaning: options.meaning.or(event.meaning), ..event }),
                );
            }
        }
        if events.is_empty() {
            ensure!(options.meaning.is_none(), "--as needs an event to check");
            events.extend(inventory.pmus.iter().flat_map(|pmu| usual_events(inventory, pmu)));
        }
        if events.is_empty() {
            validation.notes.push(format!("no counter is checked: {NO_PMU}"));
        }
        for events in events.chunk_by(|a, b| a.pmu == b.pmu) {
            let pmu = events[0].pmu;
            let own: Vec<_> = cpus.iter().copied().filter(|&cpu| pmu.covers(cpu)).collect();
            let rows = inventory.host.run_on(&own, |cpu| {
                let ladder = Ladder::new(inventory, cpu);
                let rows = events
                    .iter()
                    .flat_map(|event| rows(&inventory.host, event, cpu, &ladder.chains()));
                rows.collect::<Vec<_>>()
            });
            match rows {
                Some(rows) => validation.events.extend(rows),
                None => validation
                    .notes
                    .push(format!("{} is not checked: none of its CPUs may be used", pmu.name)),
            }
        }
        validation.latencies = latency::latencies(inventory, &cpus, &mut validation.notes);
        Ok(validation)
    }

    pub fn failed(&self) -> bool {
        self.events.iter().any(|row| row.verdict == Verdict::Fail)
    }
}

fn rows(host: &Host, event: &Event, cpu: u32, chains: &Chains) -> Vec<Row> {
    let blank = Row {
        event: event.name.clone(),
        pmu: event.pmu.name.clone(),
        meaning: event.meaning,
        ..Row::default()
    };
    let unavailable = |cause: String| vec![Row { diagnosis: Some(cause), ..blank.clone() }];
    let shared = event.pmu.kind == Kind::Uncore;
    let place = if shared { Place::Cpu(cpu) } else { Place::THIS_THREAD };
    let attr = super::for_known_code(event);
    let group = match host.open_trial(&[attr], place) {
        Ok(group) => group,
        Err(error) => return unavailable(host.cause(&attr, place, &error)),
    };
    let never_ran = || unavailable("it opens but gets no counter; stop other profilers".into());
    let Some(check) = event.meaning.and_then(|meaning| check::check(meaning, ROUNDS, chains))
    else {
        let row = |(code, work)| {
            let counted = check::measure(host, &group, work).ok()??;
            let like = check::resemblance(work, counted)
                .map(|kind| format!("behaves as if it counts {kind}"));
            let diagnosis =
                like.or_else(|| Some(format!("{:.3} a round", counted as f64 / ROUNDS as f64)));
            Some(Row {
                code: Some(code),
                counted: Some(counted),
                verdict: Verdict::Unchecked,
                diagnosis,
                ..blank.clone()
            })
        };
        return check::every_work(ROUNDS, chains)
            .into_iter()
            .map(row)
            .collect::<Option<_>>()
            .unwrap_or_else(never_ran);
    };
    let check = if shared { check.shared() } else { check };
    let Ok(Some(test)) = check.run(host, &group) else { return never_ran() };
    vec![Row {
        code: Some(check.code),
        expected: Some(test.expected),
        at_least: check.is_minimum(),
        counted: Some(test.counted),
        verdict: if test.passed { Verdict::Pass } else { Verdict::Fail },
        diagnosis: test.diagnosis,
        ..blank
    }]
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut events =
            vec![["EVENT", "PMU", "CODE RUN", "EXPECTED", "COUNTED", "VERDICT"].map(String::from)];
        events.extend(self.events.iter().map(|row| {
            let least = if row.at_least { ">= " } else { "" };
            let verdict = match row.verdict {
                Verdict::Pass => "pass",
                Verdict::Fail => "FAIL",
                Verdict::Unchecked => "unchecked",
                Verdict::Unavailable => "unavailable",
            };
            let why = row.diagnosis.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            let expected = format!("{least}{}", cell(row.expected));
            [
                row.event.clone(),
                row.pmu.clone(),
                cell(row.code),
                expected,
                cell(row.counted),
                format!("{verdict}{why}"),
            ]
        }));
        if !self.events.is_empty() {
            writeln!(f, "{}", columns(&events, &[3, 4]))?;
        }
        let mut levels =
            vec![["UNLOADED LATENCY", "CPU NODE", "MEMORY NODE", "NS", "CYCLES"].map(String::from)];
        levels.extend(self.latencies.iter().map(|row| {
            let cycles = cell(row.cycles.map(|cycles| format!("{cycles:.1}")));
            [
                row.level.to_owned(),
                cell(row.cpu_node),
                cell(row.memory_node),
                format!("{:.1}", row.ns),
                cycles,
            ]
        }));
        write!(f, "{}", columns(&levels, &[1, 2, 3, 4]))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {note}.\n"))
    }
}
