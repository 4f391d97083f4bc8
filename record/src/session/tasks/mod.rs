//! The live processes, kept up to date from the kernel's records.
//!
//! A segment must stand alone, yet should not list every process of the machine. So a process is
//! *announced*, with its threads and mappings, the first time that a segment mentions it.

mod space;

use std::sync::Arc;

use pmulog_format::chunk::{Detail, Mapping, Sideband};
use rustc_hash::FxHashMap;

pub use space::{Region, Space};

use super::names::{Binaries, Binary};
use super::{os, procfs};

#[derive(Default)]
pub struct Process {
    pub space: Space,
    /// The file in which its JIT names what it compiles.
    pub jit: Option<Arc<Binary>>,
    threads: FxHashMap<u32, Thread>,
    /// When it was forked or last called exec; 0 if that was before the recording.
    pub began_ns: u64,
    began_with_exec: bool,
    announced: bool,
    /// Records about it may be missing from this time on, so procfs must be asked.
    doubtful_since_ns: Option<u64>,
}

#[derive(Default)]
struct Thread {
    name: Option<String>,
    since_ns: u64,
    exited_ns: Option<u64>,
}

pub struct Tasks {
    processes: FxHashMap<u32, Process>,
    binaries: Binaries,
    wants_data_mappings: bool,
    /// The rows that are still to be written.
    pub rows: Vec<Sideband>,
}

impl Tasks {
    pub fn new(wants_names: bool, wants_data_mappings: bool) -> Tasks {
        let binaries = Binaries::new(wants_names);
        Tasks { processes: FxHashMap::default(), binaries, wants_data_mappings, rows: Vec::new() }
    }

    /// Adds from procfs what is not yet known of a process, as having held since `since_ns`.
    pub fn load(&mut self, pid: u32, since_ns: u64) {
        let process = self.processes.entry(pid).or_default();
        let since_ns = since_ns.max(process.began_ns);
        process.doubtful_since_ns = None;
        for tid in procfs::threads(pid) {
            let (name, thread) = (procfs::thread_name(pid, tid), process.threads.entry(tid));
            let thread = thread.or_default();
            if name.is_some() && name != thread.name {
                *thread = Thread { name, since_ns: since_ns.max(thread.since_ns), exited_ns: None };
                process.announced = false;
            }
        }
        let wanted = |map: &Mapping| map.executable || self.wants_data_mappings;
        for map in procfs::mappings(pid).into_iter().filter(wanted) {
            let mut region = region(&mut self.binaries, &map, since_ns);
            let known = process.space.below(map.start).next().filter(|known| known.end > map.start);
            if let Some(known) = known {
                if known.end >= region.end && known.binary.path == region.binary.path {
                    continue;
                }
                region.since_ns = since_ns.max(known.since_ns + 1);
            }
            // Its process may be the only way to the file, and be gone when its samples are sealed.
            if self.binaries.wants_names {
                region.binary.locate(pid, &region);
            }
            process.space.insert(region);
            process.announced = false;
        }
    }

    /// Takes in one of the kernel's records. They must come in the order of time.
    pub fn apply(&mut self, mut record: Sideband) {
        let Sideband { pid, tid, time_ns, .. } = record;
        match &mut record.detail {
            Detail::Map(map) if map.length > 0 => {
                let region = region(&mut self.binaries, map, time_ns);
                region.binary.locate(pid, &region);
                *map = region.mapping();
                self.announced(pid).space.insert(region);
            }
            Detail::Comm { name, exec } => {
                let process = self.announced(pid);
                if *exec {
                    process.begin(time_ns, Vec::new(), None);
                    process.began_with_exec = true;
                }
                let thread =
                    Thread { name: Some(name.clone()), since_ns: time_ns, exited_ns: None };
                process.threads.insert(tid, thread);
            }
            Detail::Fork { parent_pid, parent_tid } => {
                let parent = self.announced(*parent_pid);
                let name = parent.threads.get(parent_tid).and_then(|thread| thread.name.clone());
                let inherited = (pid != *parent_pid)
                    .then(|| (parent.space.current().cloned().collect(), parent.doubtful_since_ns));
                let process = self.announced(pid);
                if let Some((regions, doubt)) = inherited {
                    process.begin(time_ns, regions, doubt);
                }
                process.threads.insert(tid, Thread { name, since_ns: time_ns, exited_ns: None });
            }
            Detail::Exit => {
                self.announced(pid).threads.entry(tid).or_default().exited_ns = Some(time_ns);
            }
            _ => {}
        }
        self.rows.push(record);
    }

    /// A process that has samples, the earliest of them at `time_ns` or later.
    pub fn sampled(&mut self, pid: u32, time_ns: u64) -> &mut Process {
        match self.processes.get(&pid).map(|process| process.doubtful_since_ns) {
            Some(None) => {}
            Some(Some(since_ns)) if since_ns > 0 => self.load(pid, since_ns),
            _ => self.load(pid, time_ns),
        }
        self.announced(pid)
    }

    fn announced(&mut self, pid: u32) -> &mut Process {
        let unknown = || Process { doubtful_since_ns: Some(0), ..Process::default() };
        let process = self.processes.entry(pid).or_insert_with(unknown);
        if !std::mem::replace(&mut process.announced, true) {
            process.describe(pid, &mut self.rows);
        }
        process
    }

    /// The rows so far are in another segment, or were dropped.
    pub fn announce_afresh(&mut self) {
        self.processes.values_mut().for_each(|process| process.announced = false);
    }

    /// Some of the kernel's records were lost after this time.
    pub fn doubt_since(&mut self, time_ns: u64) {
        for process in self.processes.values_mut() {
            process.doubtful_since_ns.get_or_insert(time_ns);
        }
    }

    /// Drops what ended before this time: every sample that could refer to it has been sealed.
    pub fn forget_before(&mut self, time_ns: u64) {
        const CROWD: usize = 100;
        let known = self.processes.len();
        self.processes.retain(|_, process| {
            process.space.forget_before(time_ns);
            process.threads.retain(|_, thread| thread.exited_ns.is_none_or(|at| at >= time_ns));
            !process.threads.is_empty()
        });
        self.processes.shrink_to(2 * self.processes.len());
        self.binaries.forget_unused();
        if known - self.processes.len() >= CROWD {
            os::release_free_memory();
        }
    }

    /// Notices exits that left no record, such as those on a CPU that is not watched.
    pub fn sweep(&mut self, time_ns: u64) {
        let is_gone =
            |pid| os::kill(pid, 0).is_err_and(|it| it.raw_os_error() == Some(libc::ESRCH));
        for (_, process) in self.processes.iter_mut().filter(|(pid, _)| is_gone(**pid)) {
            for thread in process.threads.values_mut() {
                thread.exited_ns.get_or_insert(time_ns);
            }
        }
    }
}

impl Process {
    fn begin(&mut self, time_ns: u64, regions: Vec<Region>, doubtful_since_ns: Option<u64>) {
        self.space.replace(time_ns, regions);
        self.threads.clear();
        (self.began_ns, self.began_with_exec, self.jit) = (time_ns, false, None);
        self.doubtful_since_ns = doubtful_since_ns;
    }

    fn describe(&self, pid: u32, rows: &mut Vec<Sideband>) {
        let mut row = |time_ns, tid, detail| {
            rows.push(Sideband { time_ns, cpu: None, pid, tid, detail });
        };
        if self.began_with_exec {
            let name = self.threads.get(&pid).and_then(|thread| thread.name.clone());
            row(self.began_ns, pid, Detail::Comm { name: name.unwrap_or_default(), exec: true });
        }
        for (&tid, thread) in &self.threads {
            if let Some(name) = thread.name.clone() {
                row(thread.since_ns, tid, Detail::Comm { name, exec: false });
            }
        }
        for region in self.space.all() {
            region.binary.locate(pid, region);
            row(region.since_ns, pid, Detail::Map(region.mapping()));
        }
    }
}

fn region(binaries: &mut Binaries, map: &Mapping, since_ns: u64) -> Region {
    let Mapping { start, offset, executable, .. } = *map;
    let end = start.saturating_add(map.length);
    Region { start, end, offset, executable, since_ns, binary: binaries.of(map, since_ns) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Above the kernel's largest pid, so procfs knows nothing of them.
    const PARENT: u32 = 5_000_000;
    const CHILD: u32 = 5_000_001;

    fn record(time_ns: u64, pid: u32, detail: Detail) -> Sideband {
        Sideband { time_ns, cpu: None, pid, tid: pid, detail }
    }

    fn map(path: &str) -> Detail {
        let path = path.into();
        Detail::Map(Mapping { start: 4096, length: 4096, path, ..Mapping::default() })
    }

    fn family() -> Tasks {
        let mut tasks = Tasks::new(false, true);
        tasks.apply(record(10, PARENT, Detail::Comm { name: "sh".into(), exec: true }));
        tasks.apply(record(11, PARENT, map("/none/sh")));
        tasks.apply(record(20, CHILD, Detail::Fork { parent_pid: PARENT, parent_tid: PARENT }));
        tasks
    }

    #[test]
    fn a_new_segment_describes_only_the_processes_that_it_mentions_and_those_once() {
        let mut tasks = family();
        assert_eq!(std::mem::take(&mut tasks.rows).len(), 3);
        tasks.announce_afresh();
        tasks.sampled(CHILD, 30);
        tasks.sampled(CHILD, 31);
        let name = Detail::Comm { name: "sh".into(), exec: false };
        assert_eq!(tasks.rows, [record(20, CHILD, name), record(20, CHILD, map("/none/sh"))]);
    }

    #[test]
    fn an_exited_process_is_kept_until_its_samples_are_sealed() {
        let mut tasks = family();
        tasks.apply(record(40, CHILD, Detail::Exit));
        tasks.forget_before(40);
        assert_eq!(tasks.sampled(CHILD, 39).space.covering(5000).count(), 1);
        tasks.forget_before(41);
        assert_eq!(tasks.processes.keys().collect::<Vec<_>>(), [&PARENT]);
        tasks.sweep(50);
        tasks.forget_before(51);
        assert!(tasks.processes.is_empty());
    }

    #[test]
    fn a_process_that_no_record_introduced_is_read_from_procfs() {
        let mut tasks = Tasks::new(false, false);
        let here = family as *const () as u64;
        let space = &tasks.sampled(std::process::id(), 7).space;
        let region = space.covering(here).next().unwrap();
        assert_eq!(region.binary.path, std::env::current_exe().unwrap().to_str().unwrap());
        assert_eq!(region.since_ns, 7);
    }
}
