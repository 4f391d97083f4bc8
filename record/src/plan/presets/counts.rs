//! `--branch` and `--cache`. The events of one ratio share a group, so they cover the same time.

use anyhow::{Context, Result, bail};
use pmulog_format::catalog::CACHE_LEVELS;
use pmulog_format::meta::Meaning;

use crate::event::Event;
use crate::host::pmu::{Kind, Pmu};
use crate::plan::Target;
use crate::plan::planner::{Draft, Origin, Planner};
use crate::plan::sampling::{Rate, add_branch_stack};

const BRANCH_STACK_RATE: Rate = Rate::Hertz(999);
/// Zen 3 takes only a fixed period, whatever `-F` says. A prime does not fall in step with loops.
const TAKEN_BRANCH_PERIOD: u64 = 1_000_003;

/// The kernel's names, for a CPU that the table does not know.
const GENERIC_CACHE_EVENTS: [&[&str]; 3] =
    [&["L1-dcache-loads", "L1-dcache-load-misses"], &[], &["LLC-loads", "LLC-load-misses"]];

impl<'a> Planner<'a> {
    pub(super) fn branch(&mut self) -> Result<()> {
        for pmu in self.cores()? {
            let wanted = [Meaning::Branches, Meaning::BranchMisses, Meaning::Instructions];
            let events =
                wanted.into_iter().filter_map(|meaning| self.inventory.preferred(meaning, pmu));
            self.count_together(events.collect())?;
            match self.branch_stacks(pmu) {
                Ok(draft) => self.sampled.push(draft),
                Err(_) => self.leave_out(format!(
                    "Branch stacks: {} gives none here, so branches are counted but not located",
                    pmu.name
                )),
            }
        }
        Ok(())
    }

    fn branch_stacks(&mut self, pmu: &'a Pmu) -> Result<Draft<'a>> {
        let taken_period = self.request.sampling.count.unwrap_or(TAKEN_BRANCH_PERIOD);
        let mut sample = |meaning, period| {
            let mut event = self.inventory.preferred(meaning, pmu).context("no such event")?;
            event.attr.sample_period = period;
            add_branch_stack(&mut event);
            self.sample(event, BRANCH_STACK_RATE)
        };
        sample(Meaning::Cycles, 0).or_else(|_| sample(Meaning::TakenBranches, taken_period))
    }

    pub(super) fn cache(&mut self) -> Result<()> {
        let inventory = self.inventory;
        // A PMU in the L3 sees all its traffic, but cannot tell whose it is.
        let mut shared_l3 = inventory.pmus.iter().filter(|pmu| {
            pmu.kind == Kind::Uncore && !self.level_events(pmu, 2).is_empty() && self.reaches(pmu)
        });
        let shared_l3 = shared_l3.next();
        let before = self.counted.len();
        let mut failure = None;
        for core in self.cores()? {
            for level in 0..CACHE_LEVELS.len() {
                let own = self.level_events(core, level);
                let whole_cpus = self.coverage.target == Target::Cpus;
                let events = match shared_l3 {
                    Some(pmu) if level == 2 && (whole_cpus || own.is_empty()) => {
                        self.level_events(pmu, level)
                    }
                    _ => own,
                };
                let on = if inventory.is_hybrid() {
                    format!(" on {}", core.name)
                } else {
                    String::new()
                };
                let subject = format!("L{} hits and misses{on}", level + 1);
                if events.len() < 2 {
                    let names = if events.is_empty() { "no event" } else { "only one event" };
                    let id = inventory.cpu_id();
                    self.leave_out(format!(
                        "{subject}: {names} is known on this CPU ({id}); --event-table can add more"
                    ));
                }
                if let Err(error) = self.count_together(events) {
                    self.leave_out(format!("{subject}: {error:#}"));
                    failure.get_or_insert(error);
                }
            }
        }
        match failure {
            _ if self.counted.len() > before => Ok(()),
            Some(error) => Err(error),
            None => bail!(
                "no cache events are known on this CPU ({}); name them with --event-table",
                inventory.cpu_id()
            ),
        }
    }

    /// Two of hits, misses and accesses give the third.
    fn level_events(&self, pmu: &'a Pmu, level: usize) -> Vec<Event<'a>> {
        let inventory = self.inventory;
        let meanings = CACHE_LEVELS[level];
        let model = inventory.model(pmu);
        if CACHE_LEVELS
            .as_flattened()
            .iter()
            .any(|meaning| model.events.get(meaning).is_some_and(|entry| !entry.from_user))
            || meanings.iter().any(|meaning| model.events.contains_key(meaning))
        {
            let mut events: Vec<_> =
                meanings.into_iter().filter_map(|of| inventory.preferred(of, pmu)).collect();
            events
                .sort_by_key(|event| !event.meaning.is_some_and(|of| model.events[&of].from_user));
            events.truncate(2);
            return events;
        }
        let generic =
            GENERIC_CACHE_EVENTS[level].iter().filter_map(|name| inventory.generic(name, pmu));
        generic.filter(|event| event.meaning.is_some_and(|of| meanings.contains(&of))).collect()
    }

    fn count_together(&mut self, mut events: Vec<Event<'a>>) -> Result<()> {
        let Some(pmu) = events.first().map(|event| event.pmu) else { return Ok(()) };
        // Vendors name one thing differently on each kind of core, and halves are joined by name.
        for event in events.iter_mut().filter(|_| self.inventory.is_hybrid()) {
            event.name =
                event.meaning.map_or(event.name.clone(), |meaning| meaning.name().to_owned());
        }
        let mut draft = Draft::new(events, self.coverage.scope(pmu), Origin::Preset);
        self.admit_all(&mut draft)?;
        self.counted.push(draft);
        Ok(())
    }
}
