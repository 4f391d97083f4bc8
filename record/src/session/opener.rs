//! Opens the groups of one pass for their target, within the limits on descriptors and memory.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, bail, ensure};
use pmulog_format::meta::Scope;

use super::layout::{Content, GroupLayout};
use super::opened::Opened;
use super::{Options, names, os, procfs};
use crate::host::Host;
use crate::plan::{Plan, Target};
use crate::say;
use crate::sys::Place;

pub struct Opener<'a> {
    host: &'a Host,
    cgroup: Option<File>,
    /// The user chose the size of the rings of samples.
    is_size_fixed: bool,
    /// No ring is larger than this, once the limit on locked memory has been met.
    largest_ring_bytes: usize,
}

impl<'a> Opener<'a> {
    pub fn new(plan: &'a Plan, options: &Options) -> Result<Opener<'a>> {
        let cgroup = match &plan.target {
            Target::Cgroup(path) => {
                Some(File::open(path).with_context(|| format!("cannot open {}", path.display()))?)
            }
            _ => None,
        };
        let is_size_fixed = options.ring_bytes.is_some();
        Ok(Opener { host: &plan.host, cgroup, is_size_fixed, largest_ring_bytes: 1 << 30 })
    }

    /// Also says whether every thread of `pids` is certain to be covered.
    ///
    /// A thread that starts meanwhile inherits some events, all or none, and nothing tells which.
    /// Opening more for it could count it twice, so the cure is to begin again.
    pub fn open<'g>(
        &mut self,
        groups: &[&'g GroupLayout],
        pids: &[u32],
    ) -> Result<(Vec<Opened<'g>>, bool)> {
        const MOST_TRIES: u32 = 8;
        let threads = || -> Vec<u32> {
            let mut tids: Vec<u32> = pids.iter().flat_map(|&pid| procfs::threads(pid)).collect();
            tids.sort_unstable();
            tids.dedup();
            tids
        };
        for pid in pids {
            ensure!(procfs::is_running(*pid), "there is no process {pid}, or it has exited");
        }
        let mut tries = 0;
        loop {
            tries += 1;
            let tids = threads();
            reserve_descriptors(groups, tids.len())?;
            let mut opened = Vec::new();
            for &group in groups {
                let cpus = group.cpus.iter().copied().map(Some);
                for cpu in cpus.chain(group.cpus.is_empty().then_some(None)) {
                    opened.push(self.open_on(group, cpu, &tids)?);
                }
            }
            let is_whole = threads().iter().all(|tid| tids.binary_search(tid).is_ok());
            if is_whole || tries == MOST_TRIES {
                self.map_rings(&mut opened)?;
                return Ok((opened, is_whole));
            }
        }
    }

    /// For a CPU that has come back.
    pub fn reopen<'g>(&self, group: &'g GroupLayout, cpu: u32) -> Result<Opened<'g>> {
        let mut opened = self.open_on(group, Some(cpu), &[])?;
        opened.map_rings(|content, bytes| self.ring_bytes(content, bytes))?;
        Ok(opened)
    }

    fn open_on<'g>(
        &self,
        group: &'g GroupLayout,
        cpu: Option<u32>,
        tids: &[u32],
    ) -> Result<Opened<'g>> {
        let places = match (group.scope, cpu, &self.cgroup) {
            (Scope::Tasks, ..) => tids.iter().map(|&tid| Place::Task { tid, cpu }).collect(),
            (Scope::Cpus, Some(cpu), _) => vec![Place::Cpu(cpu)],
            (Scope::Cgroup, Some(cpu), Some(cgroup)) => {
                vec![Place::Cgroup { directory: cgroup.as_raw_fd(), cpu }]
            }
            _ => bail!("the plan gives {} nothing to watch", group.members[0].name),
        };
        let copies =
            places.into_iter().filter_map(|place| self.open_at(group, place, 4).transpose());
        Ok(Opened::new(group, cpu, copies.collect::<Result<_>>()?))
    }

    /// `None` if the thread has exited.
    fn open_at(&self, group: &GroupLayout, place: Place, tries: u32) -> Result<Option<Vec<File>>> {
        let mut files: Vec<File> = Vec::new();
        for member in &group.members {
            let opened = self.host.kernel.open(&member.attr, place, files.first().map(AsFd::as_fd));
            match opened.map_err(|error| (error.raw_os_error(), error)) {
                Ok(fd) => files.push(fd.into()),
                Err((Some(libc::ESRCH), _)) => return Ok(None),
                // After a fork the kernel may swap the leader's context with the child's, and then
                // refuses the members.
                Err((Some(libc::EINVAL), _)) if !files.is_empty() && tries > 1 => {
                    return self.open_at(group, place, tries - 1);
                }
                Err((_, error)) => {
                    return Err(self.host.refusal(&member.name, &member.attr, place, &error));
                }
            }
        }
        Ok(Some(files))
    }

    fn ring_bytes(&self, content: Content, wanted: usize) -> usize {
        let is_fixed = self.is_size_fixed && content == Content::Samples;
        if is_fixed { wanted } else { wanted.min(self.largest_ring_bytes) }
    }

    /// Halves the largest rings until all of them may be locked in memory.
    fn map_rings(&mut self, opened: &mut [Opened]) -> Result<()> {
        const CRAMPED_BYTES: usize = 128 << 10;
        let smallest = os::page_bytes().max(8 << 10);
        let rings: Vec<_> =
            opened.iter().flat_map(|it| &it.group.members).filter_map(|it| it.ring).collect();
        let wanted = rings.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0);
        loop {
            let size = |content, bytes| self.ring_bytes(content, bytes);
            let error = match opened.iter_mut().try_for_each(|it| it.map_rings(size)) {
                Ok(()) => break,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    error
                }
                Err(error) => return Err(error).context("cannot map a ring buffer"),
            };
            opened.iter_mut().for_each(|it| it.taps.clear());
            if self.largest_ring_bytes <= smallest {
                let sizes = rings.iter().map(|&(content, bytes)| size(content, bytes));
                return Err(self.too_little_memory(sizes.collect(), error));
            }
            self.largest_ring_bytes = self.largest_ring_bytes.min(wanted) / 2;
            self.largest_ring_bytes = self.largest_ring_bytes.max(smallest);
        }
        if self.largest_ring_bytes < wanted.min(CRAMPED_BYTES) && !self.is_size_fixed {
            let kibibytes = self.largest_ring_bytes >> 10;
            say(format_args!(
                "rings are only {kibibytes} KiB; raise `ulimit -l` if samples are lost"
            ));
        }
        Ok(())
    }

    fn too_little_memory(&self, sizes: Vec<usize>, error: io::Error) -> anyhow::Error {
        let needed: usize = sizes.iter().map(|bytes| (bytes + os::page_bytes()) >> 10).sum();
        let for_each_cpu = self.host.root.sysctl("perf_event_mlock_kb").unwrap_or(0);
        anyhow::anyhow!(
            "cannot lock the {needed} KiB that {} ring buffers need ({error}). This user's \
             recorders may lock {for_each_cpu} KiB for each CPU (kernel.perf_event_mlock_kb), and \
             this one {} KiB more (ulimit -l). Raise either, grant CAP_IPC_LOCK, or {}",
            sizes.len(),
            os::limit(libc::RLIMIT_MEMLOCK).rlim_cur >> 10,
            if self.is_size_fixed { "lower -m" } else { "watch fewer CPUs" },
        )
    }
}

/// Raises the limit as far as it goes, and leaves what the events do not need for holding binaries.
fn reserve_descriptors(groups: &[&GroupLayout], threads: usize) -> Result<()> {
    const FOR_OTHER_USES: usize = 32;
    let copies = |group: &GroupLayout| if group.scope == Scope::Tasks { threads } else { 1 };
    let each = |it: &&GroupLayout| it.members.len() * it.cpus.len().max(1) * copies(it);
    let needed = groups.iter().map(each).sum::<usize>() + FOR_OTHER_USES;
    let hard = os::limit(libc::RLIMIT_NOFILE).rlim_max;
    let raise =
        |to| os::set_limit(libc::RLIMIT_NOFILE, libc::rlimit { rlim_cur: to, rlim_max: to });
    // Only a privileged process may raise the hard limit.
    if hard >= needed as u64 || raise(needed as u64 + 1024).is_err() {
        let _ = raise(hard);
    }
    let limit = os::limit(libc::RLIMIT_NOFILE).rlim_cur as usize;
    ensure!(
        limit >= needed,
        "these events need {needed} file descriptors, and the limit is {limit}: raise `ulimit -n` \
         (LimitNOFILE= under systemd), or watch fewer events, CPUs or threads"
    );
    names::set_spare_descriptors(limit - needed);
    Ok(())
}
