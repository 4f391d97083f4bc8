//! The rig itself, whose faults would fail other tests by chance.

use pmulog_tests::{Arch, Guest};

/// Opening an event patches the running kernel, and so does this switch.
#[test]
fn a_guest_survives_patches_to_code_that_other_cpus_are_running() {
    let Some(guest) = Guest::new(Arch::X86) else { return };
    let run = guest.with("SMP", 3).run(
        "mkfifo /tmp/silent; exec 3<> /tmp/silent
         for cpus in 2 4; do taskset $cpus sh -c 'while :; do read -t 0.002 <&3; done' & done
         for turn in $(seq 600); do echo $((turn % 2)) > /proc/sys/kernel/sched_schedstats; done
         echo patched $turn times",
    );
    assert_eq!(run.console.trim(), "patched 600 times");
}
