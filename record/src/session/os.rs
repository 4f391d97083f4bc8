//! The system calls of a session that the standard library does not offer.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use libc::c_int;
use perf_event_open_sys::bindings::perf_event_attr;
use perf_event_open_sys::ioctls;
use pmulog_format::meta;

use crate::sys::check;

#[inline]
pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The clock of every time in a recording.
#[inline]
pub fn now_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC)
}

/// Another clock and ours at one moment: the closest of a few tries, since one may be interrupted.
pub fn paired_with(clock: libc::clockid_t) -> (u64, u64) {
    let tries = [(); 3].map(|()| (now_ns(), clock_ns(clock), now_ns()));
    let (before, other, after) = tries.into_iter().min_by_key(|t| t.2 - t.0).unwrap_or_default();
    (before.midpoint(after), other)
}

pub fn instant() -> meta::Instant {
    let (time_ns, wall_ns) = paired_with(libc::CLOCK_REALTIME);
    meta::Instant { time_ns, wall_ns: wall_ns as i64 }
}

pub fn page_bytes() -> usize {
    // SAFETY: sysconf takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The unit of the times in `/proc/stat`.
pub fn accounting_tick_ns() -> u64 {
    // SAFETY: sysconf takes no pointer.
    1_000_000_000 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u64
}

/// The coarse clocks move with the scheduler's tick.
pub fn scheduler_tick_ns() -> u64 {
    let mut step = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut step) };
    step.tv_nsec as u64
}

pub fn user() -> u32 {
    // SAFETY: geteuid takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn random() -> io::Result<u64> {
    let mut value = 0u64;
    // SAFETY: the buffer is the eight bytes of `value`.
    check(unsafe { libc::syscall(libc::SYS_getrandom, &raw mut value, 8, 0) })?;
    Ok(value)
}

/// Signal 0 only asks whether the process exists.
pub fn kill(pid: u32, signal: c_int) -> io::Result<()> {
    // 0 and negative numbers would name whole groups of processes.
    let pid = i32::try_from(pid).ok().filter(|&pid| pid > 0);
    let pid = pid.ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
    // SAFETY: kill takes no pointer.
    check(unsafe { libc::kill(pid, signal) }).map(drop)
}

pub fn is_on_procfs(file: RawFd) -> bool {
    let mut system = MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the pointer is to a whole statfs, for which all zeros are also valid.
    let system = unsafe {
        libc::fstatfs(file, system.as_mut_ptr());
        system.assume_init()
    };
    system.f_type == libc::PROC_SUPER_MAGIC
}

/// The target of the symbolic link that an `O_PATH` descriptor refers to.
pub fn link_target(link: RawFd) -> io::Result<PathBuf> {
    let mut target = vec![0u8; libc::PATH_MAX as usize];
    let (buffer, room) = (target.as_mut_ptr().cast(), target.len());
    // SAFETY: the name is a C string, and the buffer has the size that is given.
    let length = check(unsafe { libc::readlinkat(link, c"".as_ptr(), buffer, room) })?;
    Ok(OsStr::from_bytes(&target[..length as usize]).into())
}

/// Waits until a descriptor is ready or the time is over.
pub fn poll(descriptors: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    let (list, count) = (descriptors.as_mut_ptr(), descriptors.len() as libc::nfds_t);
    // SAFETY: the list has `count` entries, and the mask may be null.
    match check(unsafe { libc::ppoll(list, count, &timeout, std::ptr::null()) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

pub fn readable(fd: RawFd) -> libc::pollfd {
    libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
}

pub fn limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live rlimit.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit
}

pub fn set_limit(resource: libc::__rlimit_resource_t, limit: libc::rlimit) -> io::Result<()> {
    // SAFETY: the pointer is to a live rlimit.
    check(unsafe { libc::setrlimit(resource, &limit) }).map(drop)
}

pub fn is_running_on(cpu: u32) -> bool {
    // SAFETY: sched_getcpu takes no argument.
    unsafe { libc::sched_getcpu() == cpu as c_int }
}

/// The calling thread then waits for the running task's turn to end.
pub fn never_preempt_on_waking() -> io::Result<()> {
    let priority = libc::sched_param { sched_priority: 0 };
    // SAFETY: the pointer is to a live sched_param.
    check(unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &priority) }).map(drop)
}

pub fn thread_id() -> i32 {
    // SAFETY: gettid takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// How often the calling thread has had to give way to another.
pub fn preemptions() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole rusage, for which all zeros are also valid.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nivcsw as u64
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action this only fills `action`, for which zeros are also valid.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks signals in this thread and its future ones. Returns a descriptor that reads them
/// without waiting, and the mask from before.
pub fn divert_signals(signals: &[c_int]) -> io::Result<(File, libc::sigset_t)> {
    let [mut set, mut before] = [MaybeUninit::<libc::sigset_t>::zeroed(); 2];
    // SAFETY: both sets are valid when zeroed, and signalfd returns a descriptor of our own.
    unsafe {
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        // An inherited SIG_IGN would make the kernel discard the command's exit status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), before.as_mut_ptr());
        let fd = check(libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok((File::from_raw_fd(fd), before.assume_init()))
    }
}

/// The node of each page of a process, or a negative errno for a page that is not in memory.
pub fn page_nodes(pid: u32, pages: &[u64]) -> io::Result<Vec<c_int>> {
    let mut nodes = vec![-libc::ENOENT; pages.len()];
    let (count, targets) = (pages.len(), std::ptr::null::<c_int>());
    // SAFETY: both arrays have `count` entries. With no target nodes, nothing is moved.
    check(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            pid,
            count,
            pages.as_ptr(),
            targets,
            nodes.as_mut_ptr(),
            0,
        )
    })?;
    Ok(nodes)
}

/// The image of our own vDSO, which every 64-bit process shares.
pub fn vdso() -> Option<&'static [u8]> {
    // SAFETY: getauxval takes no pointer.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let maps = super::procfs::mappings(std::process::id());
    let length = maps.iter().find(|map| map.start == start)?.length;
    // SAFETY: the kernel maps the whole of this range, read-only, for the life of the process.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, length as usize) })
}

/// Starts or stops a group, in every task that has inherited it.
pub fn set_enabled(leader: &File, enabled: bool) -> io::Result<()> {
    let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: both requests take an integer, and touch none of our memory.
    check(unsafe { request(leader.as_raw_fd(), 0) }).map(drop)
}

/// Has `event` write to the ring of `owner`.
pub fn share_ring(event: &File, owner: &File) -> io::Result<()> {
    // SAFETY: the request takes an integer, and touches none of our memory.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

pub fn attr_bytes(attr: &perf_event_attr) -> Vec<u8> {
    const SIZE: usize = size_of::<perf_event_attr>();
    let attr = perf_event_attr { size: SIZE as u32, ..*attr };
    // SAFETY: the kernel's structure is made of integers, with no padding between them.
    unsafe { std::mem::transmute::<perf_event_attr, [u8; SIZE]>(attr) }.to_vec()
}

/// glibc keeps freed memory for as long as one live block lies above it.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
