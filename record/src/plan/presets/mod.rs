//! The events behind each preset.

mod clock;
mod counts;
mod mem;

use anyhow::{Context, Result, ensure};
use pmulog_format::meta::Meaning;

use super::planner::{Draft, Origin, Planner};
use super::sampling::Rate;
use crate::event::{Event, Inventory};
use crate::host::pmu::Pmu;

/// Not a round number, so that it does not fall in step with timers.
const PROFILE_RATE: Rate = Rate::Hertz(99);

impl Inventory {
    /// The event that presets use for a meaning: the table's code where it has one for this CPU,
    /// so that no kernel's mapping can be wrong, and otherwise the kernel's generic event.
    pub fn preferred<'a>(&self, meaning: Meaning, pmu: &'a Pmu) -> Option<Event<'a>> {
        let name = match meaning {
            Meaning::Cycles => "cycles",
            Meaning::RefCycles => "ref-cycles",
            Meaning::Instructions => "instructions",
            Meaning::Branches => "branches",
            Meaning::BranchMisses => "branch-misses",
            _ => "",
        };
        // The kernel knows best how to reach the fixed counters.
        let fixed = [Meaning::Cycles, Meaning::RefCycles, Meaning::Instructions].contains(&meaning);
        // An Arm core opens any code, and counts 0 for those that sysfs does not name.
        let lacks = |name| self.is_arm() && !pmu.aliases().is_empty() && !pmu.has_alias(name);
        let entry = self.model(pmu).events.remove(&meaning);
        match entry.filter(|entry| entry.from_user || !fixed && !lacks(entry.name)) {
            Some(entry) => Some(Event::from_table(&entry, pmu)),
            None => self.generic(name, pmu),
        }
    }
}

impl<'a> Planner<'a> {
    pub(super) fn presets(&mut self) -> Result<()> {
        let request = self.request;
        let (named, default) = (&request.presets, request.is_default());
        self.clock_presets(named.smi || default, named.freq || default)?;
        self.witness = self.witness_counter();
        if named.mem {
            self.mem().context("--mem")?;
        }
        if named.branch {
            self.branch().context("--branch")?;
        }
        if named.cache {
            self.cache().context("--cache")?;
        }
        if named.profile || default {
            // A sampling flag shows that the profile is what the user came for.
            let needed = named.profile || request.sampling != Default::default();
            match self.profile() {
                Err(error) if !needed => self.leave_out(format!("The profile: {error:#}")),
                result => result.context("--profile")?,
            }
        }
        Ok(())
    }

    /// The core PMUs that the target can run on.
    fn cores(&self) -> Result<Vec<&'a Pmu>> {
        let mut cores = self.inventory.some_cores()?;
        cores.retain(|pmu| self.reaches(pmu));
        Ok(cores)
    }

    fn sample(&mut self, mut event: Event<'a>, usual: Rate) -> Result<Draft<'a>> {
        let scope = self.coverage.scope(event.pmu);
        self.make_sampled(&mut event, usual)?;
        self.admit(&mut event, None, scope)?;
        Ok(Draft::new(vec![event], scope, Origin::Preset))
    }

    fn profile(&mut self) -> Result<()> {
        // Branch stacks that are sampled on cycles are a profile already.
        if self.sampled.iter().any(|draft| draft.events[0].meaning == Some(Meaning::Cycles)) {
            return Ok(());
        }
        let drafts = match self.cycles_profile() {
            Ok(drafts) => drafts,
            Err(error) if self.request.sampling.branch_any => return Err(error),
            Err(error) => {
                let draft = self.sample(self.inventory.cpu_clock(), PROFILE_RATE)?;
                if self.inventory.cores().next().is_some() {
                    self.remark(format!("the profile samples cpu-clock, not cycles: {error:#}"));
                }
                vec![draft]
            }
        };
        self.sampled.extend(drafts);
        Ok(())
    }

    fn cycles_profile(&mut self) -> Result<Vec<Draft<'a>>> {
        let mut drafts = Vec::new();
        for pmu in self.cores()? {
            let cycles = self.inventory.preferred(Meaning::Cycles, pmu).context("no cycles")?;
            let draft = self.sample(cycles, PROFILE_RATE)?;
            ensure!(!draft.events[0].failed_self_test(), "cycles failed their self-test");
            let resident = self.pinned_events();
            ensure!(self.fits(&draft, &resident), self.no_counter(pmu, &resident));
            drafts.push(draft);
        }
        Ok(drafts)
    }
}
