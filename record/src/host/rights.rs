//! What stands between this process and `perf_event_open`.

use std::fmt;

use super::root::{Root, field};

const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights {
    pub paranoid: Option<i64>,
    pub perfmon: bool,
    pub sys_admin: bool,
    /// Its capabilities hold in a user namespace only, where perf events ignore them.
    pub user_namespace: bool,
    pub seccomp: bool,
}

impl Rights {
    /// A description of a machine that says nothing of the process is taken to be root's.
    pub fn read(root: &Root) -> Rights {
        let status = root.text("proc/self/status").unwrap_or_default();
        let capabilities =
            field(&status, "CapEff").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let has = |bit: u32| capabilities.is_none_or(|mask| mask >> bit & 1 == 1);
        let every_user = ["0", "0", "4294967295"];
        Rights {
            paranoid: root.sysctl("perf_event_paranoid"),
            perfmon: has(CAP_PERFMON),
            sys_admin: has(CAP_SYS_ADMIN),
            user_namespace: root
                .text("proc/self/uid_map")
                .is_some_and(|map| !map.split_whitespace().eq(every_user)),
            seccomp: field(&status, "Seccomp").is_some_and(|mode| mode != "0"),
        }
    }

    pub fn privileged(&self) -> bool {
        // Above 2 is Debian's and Ubuntu's own level, which CAP_PERFMON does not lift.
        let perfmon = self.perfmon && self.paranoid.is_none_or(|level| level <= 2);
        !self.user_namespace && (self.sys_admin || perfmon)
    }

    /// Whether it may do what needs `perf_event_paranoid` to be at most `level`.
    pub fn allow(&self, level: i64) -> bool {
        self.privileged() || self.paranoid.is_none_or(|paranoid| paranoid <= level)
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let paranoid = self.paranoid.map_or("unknown".to_owned(), |level| level.to_string());
        let capabilities = match (self.sys_admin, self.perfmon) {
            (true, _) => "CAP_SYS_ADMIN",
            (false, true) => "CAP_PERFMON",
            (false, false) => "no CAP_PERFMON",
        };
        let namespace = if self.user_namespace { " in a user namespace" } else { "" };
        let seccomp = if self.seccomp { "a seccomp filter" } else { "no seccomp filter" };
        write!(f, "perf_event_paranoid is {paranoid}, {capabilities}{namespace}, {seccomp}")
    }
}
