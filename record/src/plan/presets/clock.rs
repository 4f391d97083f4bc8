//! `--smi` and `--freq`.
//!
//! An SMI's cost is a small difference between APERF and cycles, so each CPU has them in one
//! group, with no exclude bits. It is pinned: a group that took turns would stop its own timer
//! and miss SMIs, and a count of SMIs cannot be scaled.

use anyhow::{Context, Result, anyhow, ensure};
use pmulog_format::meta::{Meaning, Scope};

use crate::event::Event;
use crate::host::pmu::{Kind, Pmu};
use crate::plan::planner::{Draft, Origin, Planner};

impl<'a> Planner<'a> {
    pub(super) fn clock_presets(&mut self, smi: bool, freq: bool) -> Result<()> {
        let inventory = self.inventory;
        let mut homes: Vec<_> = inventory.cores().collect();
        homes.retain(|pmu| !self.coverage.cpus(pmu, Scope::Cpus).is_empty());
        if homes.is_empty() {
            homes.push(inventory.cpu_clock().pmu);
        }
        for home in homes.into_iter().filter(|_| smi || freq) {
            let mut events = Vec::new();
            if smi {
                match self.smi_counter(home, Scope::Cpus) {
                    Ok(counter) => events.push(counter),
                    Err(error) if self.request.presets.smi && self.request.witness.is_none() => {
                        return Err(error.context("--smi"));
                    }
                    Err(error) => self.leave_out(format!("SMI counts: {error:#}")),
                }
            }
            if freq || !events.is_empty() {
                self.add_speed_counters(home, &mut events);
            }
            let has = |meaning| has(&events, meaning);
            let counts_speed = has(Meaning::Aperf) && has(Meaning::Mperf)
                || has(Meaning::Cycles) && has(Meaning::RefCycles);
            self.probe_frequency |= freq && !counts_speed;
            if has(Meaning::Smi)
                && has(Meaning::Aperf)
                && inventory.machine.freeze_on_smi == Some(false)
            {
                self.remark("freeze_on_smi is off, so SMIs are counted but not timed; add --freeze-on-smi or --witness CPU".into());
            }
            if !events.is_empty() {
                let pinned = events.iter().any(|event| event.pmu.kind == Kind::Core);
                self.clock.push(Draft {
                    pmu: home,
                    pinned,
                    ..Draft::new(events, Scope::Cpus, Origin::Preset)
                });
            }
        }
        if freq {
            self.power_and_sleep();
        }
        Ok(())
    }

    fn smi_counter(&mut self, home: &'a Pmu, scope: Scope) -> Result<Event<'a>> {
        let inventory = self.inventory;
        let msr = inventory.pmu("msr").filter(|msr| msr.has_alias("smi"));
        let in_table = inventory.preferred(Meaning::Smi, home).filter(|_| home.kind == Kind::Core);
        let mut counter = match (in_table, msr) {
            (Some(event), _) => event,
            (None, Some(msr)) => inventory.alias(msr, "smi")?,
            (None, None) => return Err(self.no_smi_counter()),
        };
        // An SMI belongs to no mode, so leaving kernel mode out would only hide some.
        (counter.meaning, counter.modes_given) = (Some(Meaning::Smi), true);
        self.admit(&mut counter, None, scope)?;
        let alone = Draft::new(vec![counter.clone()], scope, Origin::Preset);
        ensure!(
            self.fits(&alone, &[]),
            "cannot count {}: {}",
            counter.name,
            self.no_counter(home, &[])
        );
        Ok(counter)
    }

    fn no_smi_counter(&self) -> anyhow::Error {
        let machine = &self.inventory.machine;
        let cause = if self.inventory.is_arm() {
            "Arm has no SMI counter"
        } else if machine.virtual_machine == Some(true) {
            "this virtual machine has no SMI counter"
        } else if self.inventory.cpu_id().starts_with("GenuineIntel") {
            "the kernel gives no msr/smi/ for this CPU; a newer one may"
        } else {
            "this CPU has no known SMI counter"
        };
        anyhow!("{cause}; --witness CPU times stalls without one")
    }

    /// Adds those that exist, open and find a counter.
    fn add_speed_counters(&mut self, home: &'a Pmu, events: &mut Vec<Event<'a>>) {
        let (inventory, request) = (self.inventory, self.request);
        for (name, meaning) in
            [("aperf", Meaning::Aperf), ("mperf", Meaning::Mperf), ("tsc", Meaning::Tsc)]
        {
            let register = inventory.pmu("msr").and_then(|msr| inventory.alias(msr, name).ok());
            let Some(mut register) = register else { continue };
            register.meaning = Some(meaning);
            match self.admit(&mut register, None, Scope::Cpus) {
                Ok(()) => events.push(register),
                Err(error) if meaning == Meaning::Aperf => {
                    self.leave_out(format!("Clock speed from counters: {error:#}"));
                }
                Err(_) => {}
            }
        }
        // Where APERF and MPERF give the speed, other events have more need of the counters.
        let others = request.presets.cache
            || request.presets.branch
            || !request.counting.counters.is_empty();
        let spare = others && has(events, Meaning::Aperf) && has(events, Meaning::Mperf);
        let times_smis = has(events, Meaning::Smi) && inventory.machine.freeze_on_smi.is_some();
        for (meaning, wanted) in
            [(Meaning::Cycles, times_smis || !spare), (Meaning::RefCycles, !spare)]
        {
            let Some(mut counter) = inventory.preferred(meaning, home).filter(|_| wanted) else {
                continue;
            };
            // Many CPUs have no reference cycles, and a lack of rights has been reported already.
            if self.admit(&mut counter, None, Scope::Cpus).is_err() {
                continue;
            }
            if self.fits(&Draft::new(vec![counter.clone()], Scope::Cpus, Origin::Preset), events) {
                events.push(counter);
            } else {
                self.leave_out(format!("{}: {}", counter.name, self.no_counter(home, events)));
            }
        }
    }

    /// Package energy and C-state residency, as likely causes of a change in clock speed.
    fn power_and_sleep(&mut self) {
        let inventory = self.inventory;
        for (name, meaning) in [
            ("power", Meaning::PackageEnergy),
            ("cstate_core", Meaning::CoreSleep),
            ("cstate_pkg", Meaning::PackageSleep),
        ] {
            let Some(pmu) = inventory.pmu(name) else { continue };
            let mut aliases = pmu.aliases();
            aliases.retain(|alias| name != "power" || alias == "energy-pkg");
            let mut add = |alias: &String| {
                ensure!(self.reaches(pmu), "it can be read only on isolated CPUs");
                let mut event = Event { meaning: Some(meaning), ..inventory.alias(pmu, alias)? };
                self.admit(&mut event, None, Scope::Cpus)?;
                self.counted.push(Draft::new(vec![event], Scope::Cpus, Origin::Preset));
                Ok(())
            };
            let added = aliases.iter().try_for_each(&mut add).context(name);
            // Without the right to watch CPUs, the reason has been given already.
            match added {
                Err(error) if !self.clock.is_empty() => self.leave_out(format!("{error:#}")),
                _ => {}
            }
        }
    }

    /// The SMI counter that the witness reads after each gap.
    pub(super) fn witness_counter(&mut self) -> Option<Draft<'a>> {
        let cpu = self.request.witness?;
        let inventory = self.inventory;
        let home =
            inventory.cores().find(|pmu| pmu.covers(cpu)).unwrap_or(inventory.cpu_clock().pmu);
        // A user who may not watch a CPU may still read the counter from the witness's own thread.
        [Scope::Cpus, Scope::Tasks].into_iter().find_map(|scope| {
            Some(Draft::new(vec![self.smi_counter(home, scope).ok()?], scope, Origin::Preset))
        })
    }
}

fn has(events: &[Event], meaning: Meaning) -> bool {
    events.iter().any(|event| event.meaning == Some(meaning) && !event.failed_self_test())
}
