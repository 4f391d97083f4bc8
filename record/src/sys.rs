//! The seam between the recorder and `perf_event_open`, and the calls that place threads.
//!
//! Tests replace [`Kernel`], so that every refusal and fallback runs without a PMU.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::{
    PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, PERF_IOC_FLAG_GROUP, perf_event_attr,
};
use perf_event_open_sys::ioctls;
use pmulog_format::perf::read_format;

use crate::work::Work;

/// What an event watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Cpu(u32),
    /// A thread (0 is the caller), on one CPU or wherever it runs.
    Task {
        tid: u32,
        cpu: Option<u32>,
    },
    /// `directory` is an open cgroup directory.
    Cgroup {
        directory: RawFd,
        cpu: u32,
    },
}

impl Place {
    pub const THIS_THREAD: Place = Place::Task { tid: 0, cpu: None };
}

pub trait Kernel: Send + Sync {
    /// `perf_event_open`. The descriptor is closed on exec, and `attr.size` is filled in.
    fn open(
        &self,
        attr: &perf_event_attr,
        place: Place,
        leader: Option<BorrowedFd>,
    ) -> io::Result<OwnedFd>;

    /// What each event of a group counts during `work`; `None` if it did not run all the time.
    /// The leader comes first, disabled, with [`COUNT_FORMAT`].
    fn count(&self, group: &[OwnedFd], work: Work) -> io::Result<Option<Vec<u64>>>;

    /// Moves the calling thread to one CPU.
    fn move_to(&self, _cpu: u32) -> io::Result<()> {
        Ok(())
    }
}

pub const COUNT_FORMAT: u64 =
    read_format::GROUP | read_format::TOTAL_TIME_ENABLED | read_format::TOTAL_TIME_RUNNING;

/// The running kernel.
pub struct Linux;

impl Kernel for Linux {
    fn open(
        &self,
        attr: &perf_event_attr,
        place: Place,
        leader: Option<BorrowedFd>,
    ) -> io::Result<OwnedFd> {
        let (pid, cpu, flags) = match place {
            Place::Cpu(cpu) => (-1, cpu as i32, 0),
            Place::Task { tid, cpu } => (tid as i32, cpu.map_or(-1, |cpu| cpu as i32), 0),
            Place::Cgroup { directory, cpu } => (directory, cpu as i32, PERF_FLAG_PID_CGROUP),
        };
        // An older kernel accepts a larger structure whose unknown tail is zero.
        let mut attr = perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..*attr };
        let leader = leader.map_or(-1, |leader| leader.as_raw_fd());
        let flags = (flags | PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` is a live, writable structure of the size that it declares.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, leader, flags) };
        check(fd.into())?;
        // SAFETY: the kernel has just returned this descriptor, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn count(&self, group: &[OwnedFd], work: Work) -> io::Result<Option<Vec<u64>>> {
        let leader = group[0].as_raw_fd();
        // SAFETY: these three requests take an integer, and touch none of our memory.
        unsafe {
            check(ioctls::RESET(leader, PERF_IOC_FLAG_GROUP).into())?;
            check(ioctls::ENABLE(leader, 0).into())?;
            work.run();
            check(ioctls::DISABLE(leader, 0).into())?;
        }
        let mut bytes = vec![0; 8 * (3 + group.len())];
        // A pinned group that got no counters reads as empty.
        let length = File::from(group[0].try_clone()?).read(&mut bytes)?;
        let words: Vec<u64> =
            bytes[..length].as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        Ok(match &words[..] {
            [_, enabled, running, values @ ..] if *running > 0 && running == enabled => {
                Some(values.to_vec())
            }
            _ => None,
        })
    }

    fn move_to(&self, cpu: u32) -> io::Result<()> {
        pin_to(cpu)
    }
}

fn check(result: i64) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The kernel's bitmap with one bit set. `cpu_set_t` would stop at 1,024 CPUs.
fn bitmap(bit: u32) -> Vec<u64> {
    let mut words = vec![0; bit as usize / 64 + 1];
    words[bit as usize / 64] = 1 << (bit % 64);
    words
}

/// Keeps the calling thread on one CPU.
pub fn pin_to(cpu: u32) -> io::Result<()> {
    let mask = bitmap(cpu);
    // SAFETY: the kernel reads as many bytes as the mask has.
    check(unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, 8 * mask.len(), mask.as_ptr()) })
}

/// Has the untouched pages of `memory`, a whole mapping, come from one NUMA node.
pub fn bind_to_node(memory: &mut [u8], node: u32) -> io::Result<()> {
    let mask = bitmap(node);
    // The kernel takes one bit fewer than it is told.
    let bits = 64 * mask.len() + 1;
    let (start, length) = (memory.as_mut_ptr(), memory.len());
    // SAFETY: a policy changes where pages lie, not what they hold; the mask has `bits - 1` bits.
    check(unsafe {
        libc::syscall(libc::SYS_mbind, start, length, libc::MPOL_BIND, mask.as_ptr(), bits, 0)
    })
}
