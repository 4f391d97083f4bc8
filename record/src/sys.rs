//! The seam between the recorder and `perf_event_open`, and the calls that place threads.
//!
//! Tests replace [`Kernel`], so that every refusal and fallback runs without a PMU.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_DUMMY, PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, PERF_IOC_FLAG_GROUP,
    PERF_TYPE_SOFTWARE, perf_event_attr,
};
use perf_event_open_sys::{ioctls, perf_event_open};
use pmulog_format::limits;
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

/// An event that counts nothing, and that any user who may use perf events can open.
pub fn dummy() -> perf_event_attr {
    let config = PERF_COUNT_SW_DUMMY.into();
    let mut attr = perf_event_attr { type_: PERF_TYPE_SOFTWARE, config, ..Default::default() };
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    attr
}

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
        let fd = check(unsafe { perf_event_open(&mut attr, pid, cpu, leader, flags) })?;
        // SAFETY: the kernel has just returned this descriptor, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn count(&self, group: &[OwnedFd], work: Work) -> io::Result<Option<Vec<u64>>> {
        let leader = group[0].as_raw_fd();
        // SAFETY: these three requests take an integer, and touch none of our memory.
        unsafe {
            check(ioctls::RESET(leader, PERF_IOC_FLAG_GROUP))?;
            check(ioctls::ENABLE(leader, 0))?;
            work.run();
            check(ioctls::DISABLE(leader, 0))?;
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

/// Turns the C convention of -1 and `errno` into a `Result`.
pub fn check<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The kernel's bitmap with one bit set.
fn bitmap(bit: u32) -> Vec<u64> {
    let mut words = vec![0; bit as usize / 64 + 1];
    words[bit as usize / 64] = 1 << (bit % 64);
    words
}

/// A set of CPUs, without the ceiling of 1,024 that `cpu_set_t` has.
#[derive(Clone)]
pub struct Affinity(Vec<u64>);

impl Affinity {
    const BYTES: usize = limits::CPUS / 8;

    /// Where the calling thread may run.
    pub fn current() -> io::Result<Affinity> {
        let mut words = vec![0u64; Self::BYTES / 8];
        // SAFETY: the buffer has the size that is given.
        check(unsafe { libc::sched_getaffinity(0, Self::BYTES, words.as_mut_ptr().cast()) })?;
        Ok(Affinity(words))
    }

    pub fn without(mut self, cpus: impl IntoIterator<Item = u32>) -> Affinity {
        cpus.into_iter().for_each(|cpu| self.0[cpu as usize / 64] &= !(1 << (cpu % 64)));
        self
    }

    /// Confines a thread, or the calling one if `tid` is 0.
    pub fn apply(&self, tid: i32) -> io::Result<()> {
        let (bytes, words) = (size_of_val(&self.0[..]), self.0.as_ptr());
        // SAFETY: the buffer has the size that is given.
        check(unsafe { libc::syscall(libc::SYS_sched_setaffinity, tid, bytes, words) }).map(drop)
    }
}

/// Keeps the calling thread on one CPU.
pub fn pin_to(cpu: u32) -> io::Result<()> {
    Affinity(bitmap(cpu)).apply(0)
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
    .map(drop)
}
