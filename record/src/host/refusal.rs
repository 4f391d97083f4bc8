//! Says why `perf_event_open` failed, and what to do about it.

use std::io;

use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, perf_event_attr};
use pmulog_format::perf::sample_type;

use super::pmu::Kind;
use super::{Host, Rights};
use crate::sys::Place;

pub const NO_PMU: &str = "this machine has no hardware counters; in a virtual machine, turn on its \
    virtual PMU (QEMU: -cpu host,pmu=on) or take a bare-metal instance";

impl Host {
    /// The error for an event that did not open.
    pub fn refusal(
        &self,
        name: &str,
        attr: &perf_event_attr,
        place: Place,
        error: &io::Error,
    ) -> anyhow::Error {
        let on = match place {
            Place::Cpu(cpu) | Place::Cgroup { cpu, .. } => format!(" on CPU {cpu}"),
            Place::Task { tid: 0, .. } => String::new(),
            Place::Task { tid, .. } => format!(" for task {tid}"),
        };
        anyhow::anyhow!("cannot open {name}{on}: {}", self.cause(attr, place, error))
    }

    /// The cause, the remedy and the name of the errno.
    pub fn cause(&self, attr: &perf_event_attr, place: Place, error: &io::Error) -> String {
        let sampled = attr.sample_period != 0;
        let (errno, cause): (_, String) = match error.raw_os_error().unwrap_or(0) {
            libc::EACCES => ("EACCES", self.denied(attr, place)),
            libc::EPERM => ("EPERM", self.denied(attr, place)),
            libc::ENOSYS if Rights::read(&self.root).seccomp => {
                ("ENOSYS", self.denied(attr, place))
            }
            libc::ENOSYS => (
                "ENOSYS",
                "this kernel or sandbox has no perf events; use one with CONFIG_PERF_EVENTS".into(),
            ),
            libc::ENOENT
                if matches!(place, Place::Cgroup { .. }) && attr.type_ == PERF_TYPE_SOFTWARE =>
            {
                ("ENOENT", "the cgroup is gone, or has no perf_event controller".into())
            }
            libc::ENOENT if self.root.pmus().iter().all(|pmu| pmu.kind != Kind::Core) => {
                ("ENOENT", NO_PMU.into())
            }
            libc::ENOENT => {
                ("ENOENT", "this CPU has no such event; `rec list` shows those it has".into())
            }
            libc::EOPNOTSUPP | libc::EINVAL
                if attr.sample_type & sample_type::BRANCH_STACK != 0 =>
            {
                (errno_name(error), "it has no branch stacks here; leave out -b".into())
            }
            libc::EOPNOTSUPP | libc::EINVAL if attr.precise_ip() > 0 => {
                (errno_name(error), "it cannot be that precise here; use fewer `p`, or `:P`".into())
            }
            libc::EOPNOTSUPP if sampled => {
                ("EOPNOTSUPP", "its PMU cannot sample; count it with --counters".into())
            }
            libc::EOPNOTSUPP => {
                ("EOPNOTSUPP", "its PMU does not support this; try it without modifiers".into())
            }
            libc::EINVAL => (
                "EINVAL",
                "the kernel rejects its code, a term or a modifier; `rec list` shows what this \
                 CPU has"
                    .into(),
            ),
            libc::ENODEV => ("ENODEV", "the CPU is offline, or lacks this feature".into()),
            libc::ESRCH => ("ESRCH", "there is no such process, or it has exited".into()),
            libc::EBADF => ("EBADF", "that is not a cgroup with the perf_event controller".into()),
            libc::E2BIG => (
                "E2BIG",
                "the group is too large, or the kernel is too old for one of its terms".into(),
            ),
            libc::EBUSY => {
                ("EBUSY", "another program has the PMU to itself; stop that profiler".into())
            }
            libc::ENOSPC => ("ENOSPC", "the hardware has no room for it; record less".into()),
            libc::ENODATA => (
                "ENODATA",
                "this CPU gives data sources only in a group led by mem-loads-aux; use --mem"
                    .into(),
            ),
            libc::EOVERFLOW => {
                ("EOVERFLOW", "call chains are limited; raise kernel.perf_event_max_stack".into())
            }
            libc::EMFILE => {
                ("EMFILE", "too many open files; raise the limit with ulimit -n".into())
            }
            _ => return error.to_string(),
        };
        format!("{cause} ({errno})")
    }

    fn denied(&self, attr: &perf_event_attr, place: Place) -> String {
        let rights = Rights::read(&self.root);
        let (need, level) = paranoid_level_needed(attr, place);
        let cause = if !rights.allow(level) {
            let container = if rights.seccomp || rights.user_namespace {
                "; a container needs --cap-add PERFMON and the host's user namespace"
            } else {
                ""
            };
            format!(
                "{need} is not permitted; run as root, or `sysctl kernel.perf_event_paranoid={level}`\
                 {container}"
            )
        } else if matches!(place, Place::Task { tid: 1.., .. }) && !rights.privileged() {
            "only a process that you could debug can be watched; run as its owner or as root".into()
        } else if rights.seccomp {
            "a seccomp filter probably blocks perf_event_open; start the container with \
             --cap-add PERFMON, or with a seccomp profile that allows the call"
                .into()
        } else {
            "a security policy (SELinux, AppArmor or kernel lockdown) forbids it; see the audit \
             log and dmesg"
                .to_owned()
        };
        format!("{cause} [{rights}]")
    }
}

fn errno_name(error: &io::Error) -> &'static str {
    if error.raw_os_error() == Some(libc::EINVAL) { "EINVAL" } else { "EOPNOTSUPP" }
}

/// The most demanding thing asked for, and the highest `perf_event_paranoid` that allows it.
pub fn paranoid_level_needed(attr: &perf_event_attr, place: Place) -> (&'static str, i64) {
    if !matches!(place, Place::Task { .. }) {
        ("watching whole CPUs", 0)
    } else if attr.sample_type & sample_type::PHYS_ADDR != 0 {
        ("sampling physical addresses", 1)
    } else if attr.exclude_kernel() == 0 {
        ("measuring in kernel mode", 1)
    } else {
        ("using perf events", 2)
    }
}
