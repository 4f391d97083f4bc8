//! Counter streams, the probe, and what a recording says about itself.

use std::collections::BTreeSet;

use pmulog_format::meta::Role;
use pmulog_tests::{Run, skip};

use crate::desk::{Desk, FAULTS, own_cpus};

#[test]
fn a_commands_counter_misses_none_of_its_short_children() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let script = "for child in $(seq 40); do ./faults 100; done";
    for interval in ["1", "0"] {
        let words = format!("{FAULTS} --counters page-faults -I {interval} -- sh -c '{script}'");
        let recording = desk.record(&words);
        assert!(recording.sample_count() > 4000);
        assert_eq!(recording.total("page-faults"), recording.sample_count());
        assert_eq!(recording.readings("page-faults").len() == 2, interval == "0");
    }
}

#[test]
fn whole_cpus_are_read_at_each_interval_and_at_both_ends() {
    let Some(desk) = Desk::of_root_with(&[]) else { return };
    let recording = desk.record("-a --counters cpu-clock,page-faults -I 10 --duration 1s");
    let readings = recording.readings("cpu-clock");
    let watched = recording.checkpoints[0].machine.cpus.iter().filter(|cpu| !cpu.isolated);
    let read: BTreeSet<_> = readings.iter().map(|reading| reading.cpu).collect();
    assert_eq!(read, watched.map(|cpu| Some(cpu.cpu)).collect());
    for cpu in readings.chunk_by(|a, b| a.cpu == b.cpu) {
        let (first, last) = (cpu[0], cpu[cpu.len() - 1]);
        let mut steps: Vec<u64> = cpu.windows(2).map(|it| it[1].time_ns - it[0].time_ns).collect();
        steps.sort_unstable();
        assert!(steps[steps.len() / 2].abs_diff(10_000_000) < 500_000, "{steps:?}");
        assert_eq!(first.value, 0);
        assert!(last.value.abs_diff(last.enabled_ns) < last.enabled_ns / 20, "{last:?}");
    }
}

#[test]
fn a_recording_describes_the_machine_its_labels_and_its_own_cost() {
    let Some(desk) = Desk::with(&[]) else { return };
    let recording = desk.record("--counters task-clock --label 'rack=7, \"top\"' -- true");
    let (checkpoint, end) = (&recording.checkpoints[0], recording.end.as_ref().unwrap());
    let machine = &checkpoint.machine;
    let described = [&machine.host, &machine.kernel, &machine.arch].map(|it| it.clone().unwrap());
    assert_eq!(described.join(" "), desk.shell("uname -nrm").succeeds().trim());
    assert_eq!(
        machine.cpus.len().to_string(),
        desk.shell("getconf _NPROCESSORS_ONLN").succeeds().trim()
    );
    assert_eq!(checkpoint.labels["rack"], "7, \"top\"");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    assert!((0..120).contains(&(now - checkpoint.start.wall_ns / 1_000_000_000)));
    assert!(end.recorder_cpu_ns > Some(100_000) && end.recorder_peak_bytes > Some(500_000));
    let named = checkpoint.events.iter().filter(|event| event.role != Role::Support);
    assert_eq!(named.count(), 1, "only what is named is recorded");
}

/// The clock speed moves with the load on the machine, so the two get several tries to agree.
#[test]
fn the_probe_agrees_with_a_chain_of_multiplications() {
    if !cfg!(target_arch = "x86_64") {
        return skip("knows the latency of a multiplication only on x86");
    }
    let Some(desk) = Desk::with(&["multiply"]) else { return };
    let (cpu, mut seen) = (own_cpus()[0], Vec::new());
    for _ in 0..8 {
        let command = format!("taskset -c {cpu} sh -c './multiply > ghz'");
        let recording = desk.record(&format!("--freq -I 10 -C {cpu} -- {command}"));
        if !recording.checkpoints[0].events.iter().any(|event| event.name == "probe/time") {
            return skip("needs a machine on which no counter gives the clock speed");
        }
        let [cycles, time_ns] = ["probe/cycles", "probe/time"].map(|name| recording.readings(name));
        let ghz = |row: usize| {
            (cycles[row].value - cycles[row - 1].value) as f64
                / (time_ns[row].value - time_ns[row - 1].value) as f64
        };
        let mut speeds: Vec<f64> = (1..cycles.len()).map(ghz).collect();
        speeds.sort_by(f64::total_cmp);
        let multiplied: f64 =
            std::fs::read_to_string(desk.path("ghz")).unwrap().trim().parse().unwrap();
        if (speeds[speeds.len() / 2] / multiplied - 1.0).abs() < 0.03 {
            return;
        }
        seen.push((speeds[speeds.len() / 2], multiplied));
    }
    panic!("probed and multiplied: {seen:?}");
}
