//! Notices what silently breaks a recording: a stepped clock, a suspend, an unplugged CPU.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use pmulog_format::meta::Instant;

use super::os;
use crate::host::Root;

/// Slewing moves all the clocks alike, so a smaller change is only the noise of reading them.
const SMALLEST_STEP_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Clocks {
    pub instant: Instant,
    /// How long the machine has slept since it started.
    slept_ns: i64,
}

impl Clocks {
    pub fn now() -> Clocks {
        let (time_ns, boot_ns) = os::paired_with(libc::CLOCK_BOOTTIME);
        Clocks { instant: os::instant(), slept_ns: boot_ns as i64 - time_ns as i64 }
    }

    pub fn wall_stepped_since(&self, before: &Clocks) -> bool {
        let offset_ns = |it: &Clocks| it.instant.wall_ns - it.instant.time_ns as i64;
        offset_ns(self).abs_diff(offset_ns(before)) >= SMALLEST_STEP_NS
    }

    pub fn slept_ns_since(&self, before: &Clocks) -> Option<u64> {
        (self.slept_ns - before.slept_ns).try_into().ok().filter(|&ns| ns >= SMALLEST_STEP_NS)
    }
}

/// Tells whether a CPU has been offline, however briefly, without interrupting it: the kernel
/// makes its `topology` directory anew each time that it comes back.
pub struct Plugs {
    root: Root,
    inodes: BTreeMap<u32, u64>,
}

impl Plugs {
    pub fn new(root: &Root, cpus: impl Iterator<Item = u32>) -> Plugs {
        let inodes = cpus.filter_map(|cpu| Some((cpu, inode(root, cpu)?))).collect();
        Plugs { root: root.clone(), inodes }
    }

    /// The CPUs that are offline, or have been since the last call.
    pub fn disturbed(&mut self) -> Vec<u32> {
        let changed = self.inodes.iter_mut().filter_map(|(&cpu, known)| {
            let now = inode(&self.root, cpu);
            (now != Some(std::mem::replace(known, now.unwrap_or(0)))).then_some(cpu)
        });
        changed.collect()
    }
}

fn inode(root: &Root, cpu: u32) -> Option<u64> {
    Some(root.cpu(cpu).path("topology").metadata().ok()?.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_and_a_sleep_are_told_apart_from_each_other_and_from_noise() {
        let clocks = |time_ms: i64, wall_ms: i64, slept_ms: i64| Clocks {
            instant: Instant {
                time_ns: time_ms as u64 * 1_000_000,
                wall_ns: wall_ms * 1_000_000 + time_ms,
            },
            slept_ns: slept_ms * 1_000_000 - time_ms,
        };
        let before = clocks(1000, 50_000, 0);
        let verdict = |now: Clocks| (now.wall_stepped_since(&before), now.slept_ns_since(&before));
        assert_eq!(verdict(clocks(2000, 51_000, 0)), (false, None));
        assert_eq!(verdict(clocks(2000, 41_000, 0)), (true, None));
        assert_eq!(verdict(clocks(2000, 58_000, 7000)), (true, Some(7_000_000_000 - 1000)));
    }
}
