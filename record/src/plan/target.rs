//! Which tasks and CPUs are watched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pmulog_format::meta::{Cpu, Machine, Scope};

use super::{Request, Target};
use crate::event::Inventory;
use crate::host::Root;
use crate::host::pmu::{Kind, Pmu};

pub struct Coverage<'a> {
    pub target: Target,
    /// The CPUs on which timers and probes may run.
    pub watched: Vec<u32>,
    /// `-C` was given.
    named: bool,
    machine: &'a Machine,
    root: &'a Root,
}

impl<'a> Coverage<'a> {
    pub fn new(request: &Request, inventory: &'a Inventory) -> Result<Coverage<'a>> {
        let (place, machine, root) = (&request.place, &inventory.machine, &inventory.host.root);
        let watched = inventory.usable_cpus(place.cpus.as_deref())?;
        if let Some(cpu) = request.witness {
            inventory.usable_cpus(Some(&[cpu])).context("--witness")?;
        }
        let target = if let Some(name) = &place.cgroup {
            Target::Cgroup(cgroup(name, root)?)
        } else if !place.pid.is_empty() {
            let pids: std::collections::BTreeSet<_> = place.pid.iter().copied().collect();
            Target::Processes(pids.into_iter().collect())
        } else if request.has_command && !place.all_cpus && place.cpus.is_none() {
            Target::Command
        } else {
            Target::Cpus
        };
        Ok(Coverage { target, watched, named: place.cpus.is_some(), machine, root })
    }

    /// The scope of an event that follows the target if it can.
    pub fn scope(&self, pmu: &Pmu) -> Scope {
        match self.target {
            _ if pmu.kind == Kind::Uncore => Scope::Cpus,
            Target::Cpus => Scope::Cpus,
            Target::Command | Target::Processes(_) => Scope::Tasks,
            Target::Cgroup(_) => Scope::Cgroup,
        }
    }

    /// Where an event of this PMU and scope counts.
    pub fn cpus(&self, pmu: &Pmu, scope: Scope) -> Vec<u32> {
        let everywhere = scope == Scope::Tasks || scope == Scope::Cgroup && !self.named;
        let wanted = |cpu: &&Cpu| {
            everywhere || self.watches(cpu) || !cpu.isolated && self.stands_in(pmu, cpu)
        };
        let cpus = self.machine.cpus.iter().filter(|cpu| pmu.covers(cpu.cpu));
        cpus.filter(wanted).map(|cpu| cpu.cpu).collect()
    }

    /// The CPUs of a PMU on which to try events out: isolated ones only if there is no other.
    pub fn trial_cpus(&self, pmu: &Pmu, scope: Scope) -> Vec<u32> {
        let mut cpus = self.cpus(pmu, scope);
        let isolated =
            |number| self.machine.cpus.iter().any(|cpu| cpu.cpu == number && cpu.isolated);
        cpus.sort_by_cached_key(|&cpu| isolated(cpu));
        cpus
    }

    /// The CPUs that would count for watched ones, if they were not isolated.
    pub fn isolated_readers(&self, pmu: &Pmu) -> Vec<u32> {
        let unwatched = |cpu: &&Cpu| cpu.isolated && pmu.covers(cpu.cpu) && !self.watches(cpu);
        let readers = self.machine.cpus.iter().filter(unwatched);
        readers.filter(|cpu| self.stands_in(pmu, cpu)).map(|cpu| cpu.cpu).collect()
    }

    fn watches(&self, cpu: &Cpu) -> bool {
        self.watched.binary_search(&cpu.cpu).is_ok()
    }

    /// Whether a CPU of an uncore PMU's mask counts for a watched one.
    fn stands_in(&self, pmu: &Pmu, reader: &Cpu) -> bool {
        let l3 = (pmu.name == "amd_l3")
            .then(|| self.root.cpu(reader.cpu).cpus("cache/index3/shared_cpu_list"));
        let shares = |cpu: &Cpu| match &l3 {
            Some(Some(sharing)) => sharing.contains(&cpu.cpu),
            _ if pmu.name.ends_with("_core") => {
                (cpu.package, cpu.core) == (reader.package, reader.core)
            }
            _ => cpu.package == reader.package,
        };
        pmu.kind == Kind::Uncore
            && self.machine.cpus.iter().any(|cpu| shares(cpu) && self.watches(cpu))
    }
}

/// The directory of a cgroup that is named from the root of its hierarchy, or by its full path.
fn cgroup(name: &str, root: &Root) -> Result<PathBuf> {
    let mounts = root.text("proc/self/mounts").unwrap_or_default();
    let mounts: Vec<Vec<_>> = mounts.lines().map(|line| line.split(' ').collect()).collect();
    // Where version 1 has the controller, version 2 does not.
    let version_1 = mounts.iter().find_map(|mount| match mount[..] {
        [_, at, "cgroup", options, ..] if options.split(',').any(|o| o == "perf_event") => Some(at),
        _ => None,
    });
    let version_2 =
        || mounts.iter().find(|mount| mount.get(2) == Some(&"cgroup2")).map(|mount| mount[1]);
    let mount = version_1.or_else(version_2).context("no cgroup file system is mounted")?;
    let name = Path::new(name);
    let below = name.strip_prefix(mount).or_else(|_| name.strip_prefix("/")).unwrap_or(name);
    let directory = root.path(mount.trim_start_matches('/')).join(below);
    ensure!(directory.is_dir(), "there is no cgroup {} under {mount}", below.display());
    Ok(directory)
}
