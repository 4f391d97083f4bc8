//! `--mem`: Intel's load latency facility and AMD's IBS.

use anyhow::{Context, Result, bail, ensure};
use pmulog_format::meta::{Meaning, Role};
use pmulog_format::perf::sample_type;

use crate::event::Event;
use crate::host::pmu::{Pmu, SPE_UNSUPPORTED};
use crate::plan::planner::{Draft, Origin, Planner};
use crate::plan::sampling::Rate;

const USUAL_THRESHOLD: u64 = 30;
const INTEL_THRESHOLDS: std::ops::RangeInclusive<u64> = 3..=0xffff;
const IBS_THRESHOLDS: std::ops::RangeInclusive<u64> = 128..=2048;

impl<'a> Planner<'a> {
    pub(super) fn mem(&mut self) -> Result<()> {
        let inventory = self.inventory;
        if let Some(ibs) = inventory.pmu("ibs_op") {
            return self.ibs(ibs);
        }
        let cores = self.cores().unwrap_or_default();
        let samples_loads = |pmu: &&Pmu| {
            self.access_event(pmu, Meaning::MemLoads, "mem-loads").is_ok()
                && pmu.capability("max_precise") != Some(0)
        };
        let (able, unable): (Vec<_>, Vec<_>) = cores.into_iter().partition(samples_loads);
        if able.is_empty() {
            bail!(
                "{}; `rec -e minor-faults -c 1 -d` shows who first touches each page, and on which node",
                self.no_load_sampling()
            );
        }
        for pmu in unable {
            self.leave_out(format!("Loads on the cores of {}: they cannot sample them", pmu.name));
        }
        able.into_iter().try_for_each(|pmu| self.pebs(pmu))
    }

    fn no_load_sampling(&self) -> String {
        let inventory = self.inventory;
        if inventory.is_arm() {
            format!("Arm samples loads with SPE, and {SPE_UNSUPPORTED}")
        } else if inventory.machine.virtual_machine == Some(true) {
            "this virtual machine cannot sample loads: that needs Intel's PEBS or AMD's IBS, so run on the host or on bare metal".into()
        } else {
            "this machine cannot sample loads: its kernel offers neither Intel's mem-loads nor AMD's ibs_op; a newer kernel may".into()
        }
    }

    /// The kernel must know the CPU to decode its samples, so our own table is no substitute.
    fn access_event(&self, pmu: &'a Pmu, meaning: Meaning, alias: &str) -> Result<Event<'a>> {
        let overridden =
            self.inventory.model(pmu).events.remove(&meaning).filter(|entry| entry.from_user);
        let event = match overridden {
            Some(entry) => Event::from_table(&entry, pmu),
            None => self.inventory.alias(pmu, alias)?,
        };
        Ok(Event { name: alias.to_owned(), meaning: Some(meaning), ..event })
    }

    fn sample_accesses(&mut self, event: &mut Event) -> Result<()> {
        event.attr.sample_type |= sample_type::ADDR | sample_type::DATA_SRC | self.weight();
        self.make_sampled(event, Rate::usual(event))
    }

    fn pebs(&mut self, pmu: &'a Pmu) -> Result<()> {
        let threshold = self.request.presets.ldlat.unwrap_or(USUAL_THRESHOLD);
        ensure!(
            INTEL_THRESHOLDS.contains(&threshold),
            "--ldlat must be from 3 to 65535 on this CPU"
        );
        let mut loads = self.access_event(pmu, Meaning::MemLoads, "mem-loads")?;
        pmu.set(&mut loads.attr, "ldlat", threshold)?;
        // Without it, these cores refuse to give data sources.
        let aux = self.access_event(pmu, Meaning::MemLoadsAux, "mem-loads-aux").ok();
        self.add_precise(aux.map(|aux| Event { role: Role::Support, ..aux }), loads)?;
        if self.request.presets.stores {
            let stores = self.access_event(pmu, Meaning::MemStores, "mem-stores");
            self.add_precise(
                None,
                stores.context("this CPU cannot sample stores; leave out --stores")?,
            )?;
        }
        Ok(())
    }

    fn add_precise(&mut self, leader: Option<Event<'a>>, mut event: Event<'a>) -> Result<()> {
        self.sample_accesses(&mut event)?;
        let scope = self.coverage.scope(event.pmu);
        let mut draft =
            Draft::new(leader.into_iter().chain([event]).collect(), scope, Origin::Named);
        self.admit_all(&mut draft)?;
        self.sampled.push(draft);
        Ok(())
    }

    /// IBS samples every kind of operation, stores included.
    fn ibs(&mut self, pmu: &'a Pmu) -> Result<()> {
        let mut ops = Event { meaning: Some(Meaning::MemOps), ..Event::new("ibs_op//", pmu) };
        match self.request.presets.ldlat {
            Some(threshold) if pmu.has_term("ldlat") && IBS_THRESHOLDS.contains(&threshold) => {
                pmu.set(&mut ops.attr, "ldlat", threshold)?;
            }
            Some(threshold) => self.remark(format!(
                "this CPU's IBS has no threshold of {threshold} cycles, so faster loads are sampled too"
            )),
            None => {}
        }
        // Only a remark, since distributions put this in older kernels too.
        let release = self.inventory.machine.kernel.as_deref().unwrap_or_default();
        if self.inventory.host.root.kernel_version().is_some_and(|version| version < vec![6, 1]) {
            self.remark(format!(
                "IBS gives addresses, sources and latencies from Linux 6.1, so on {release} its \
                 samples may show no loads"
            ));
        }
        self.sample_accesses(&mut ops)?;
        let scope = self.coverage.scope(pmu);
        if let Err(error) = self.admit(&mut ops, None, scope) {
            let for_tasks = scope == pmulog_format::meta::Scope::Tasks;
            let hint = if for_tasks {
                "; older kernels give IBS only for whole CPUs, with -a"
            } else {
                ""
            };
            bail!("{error:#}{hint}");
        }
        self.sampled.push(Draft::new(vec![ops], scope, Origin::Named));
        Ok(())
    }
}
