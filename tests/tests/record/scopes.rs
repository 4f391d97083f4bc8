//! Exactly what was asked for is recorded: a command, a process, some CPUs or all.

use std::collections::BTreeMap;

use pmulog_format::chunk::{Detail, Field};
use pmulog_tests::{Recording, Run, compile, skip};

use crate::desk::{Desk, FAULTS, Running, assert_says, own_cpus, until};
use crate::resolve::{Fault, faults, function, mapping, pages};

/// How many faults share each value of a key, in ascending order.
fn counts(recording: &Recording, key: fn(&Fault) -> u32) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    faults(recording).iter().for_each(|fault| *counts.entry(key(fault)).or_default() += 1);
    let mut counts: Vec<usize> = counts.into_values().collect();
    counts.sort_unstable();
    counts
}

#[test]
fn n_page_faults_are_n_samples() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let recording = desk.record(&format!("{FAULTS} -W -g -- ./faults 5000"));
    let window = (16 << 20) / crate::desk::page_bytes();
    assert_eq!(pages(&recording), (0..5000).map(|page| page % window).collect::<Vec<_>>());
    assert_eq!(recording.lost_samples(), 0);
    let (start_ns, end_ns) =
        (recording.checkpoints[0].start.time_ns, recording.end.as_ref().unwrap().time_ns);
    assert!(
        recording.column(Field::Time).iter().all(|time_ns| (start_ns..end_ns).contains(time_ns))
    );
    assert_eq!(function(&recording, &faults(&recording)[0]), Some("touch_pages"));
    assert!(recording.names_in("/faults").contains(&"work"), "its caller is named too");
}

#[test]
fn a_command_is_followed_into_its_children_and_no_further() {
    let Some(desk) = Desk::with(&["faults", "trickle"]) else { return };
    let _outsider = Running::new(&mut desk.shell("exec ./trickle 5000"));
    let script = "./faults 1000 3 & sh -c \"./faults 700\"; wait";
    let recording = desk.record(&format!("{FAULTS} -- sh -c '{script}'"));
    assert_eq!(counts(&recording, |fault| fault.pid), [700, 3000]);
    assert_eq!(counts(&recording, |fault| fault.tid), [700, 1000, 1000, 1000]);
}

#[test]
fn a_process_is_followed_in_all_its_threads_until_it_exits() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let mut process = Running::new(&mut desk.shell("exec ./faults 1000 4 wait"));
    process.line();
    let rec =
        desk.start("p.pmu", &format!("{FAULTS} --counters page-faults -p {}", process.0.id()));
    assert_eq!((process.finish(), rec.finish()), (Some(0), Some(0)));
    let recording = desk.open("p.pmu");
    assert_eq!(counts(&recording, |fault| fault.tid), [1000; 4]);
    assert_eq!(recording.total("page-faults"), recording.sample_count());
    assert_eq!(function(&recording, &faults(&recording)[0]), Some("touch_pages"));
}

#[test]
fn a_process_that_does_not_exist_is_named_even_beside_one_that_does() {
    let Some(desk) = Desk::with(&[]) else { return };
    let words = format!("{FAULTS} --duration 1s -p {},5000000", std::process::id());
    assert_says(&desk.rec(&words).fails(1), "no process 5000000");
    assert!(desk.recordings().is_empty());
}

#[test]
fn named_cpus_are_recorded_and_others_are_not() {
    let Some(desk) = Desk::of_root_with(&["faults"]) else { return };
    let [first, .., last] = own_cpus()[..] else { return skip("needs two CPUs") };
    let run = |cpu, pages| format!("taskset -c {cpu} ./faults {pages} & echo $! >> pids; wait");
    let script = format!(": > pids; {}; {}", run(first, 300), run(last, 500));
    // Other tests fault in the same arena, and may fill the rings.
    let ours = |recording: &Recording| -> Vec<u32> {
        let pids = std::fs::read_to_string(desk.path("pids")).unwrap();
        let is_ours = |fault: &Fault| pids.lines().any(|pid| pid == fault.pid.to_string());
        faults(recording).into_iter().filter(is_ours).map(|fault| fault.cpu).collect()
    };
    let record = |place: &str| {
        let words = format!("{FAULTS} --no-symbols -m 16M {place} -- sh -c '{script}'");
        (0..10).map(|_| desk.record(&words)).find(|it| it.lost_samples() == 0).unwrap()
    };
    assert_eq!(ours(&record("-a")), [vec![first; 300], vec![last; 500]].concat());
    let recording = record(&format!("-C {last}"));
    assert_eq!(ours(&recording), [last; 500]);
    assert!(
        !recording.asks_for_build_ids(),
        "on some kernels that corrupts other sessions' records"
    );
    assert!(recording.column(Field::Cpu).iter().all(|&cpu| cpu == u64::from(last)));
}

#[test]
fn a_storm_of_short_processes_is_attributed_and_then_forgotten() {
    const PROCESSES: u64 = 10_000;
    let Some(desk) = Desk::with(&[]) else { return };
    compile("storm", &desk.path(""), &["-static"]);
    let script = format!("read go; RECORDER=$PPID ./storm {PROCESSES}; echo over; cat");
    let mut rec = desk.start("storm.pmu", &format!("{FAULTS} -- sh -c '{script}'"));
    let before_bytes = rec.memory_bytes();
    std::io::Write::write_all(rec.0.stdin.as_mut().unwrap(), b"\n").unwrap();
    rec.line();
    // The buffers for encoding stay.
    until("memory is back", || rec.memory_bytes() < before_bytes + (4 << 20));
    assert_eq!(rec.finish(), Some(0));
    let recording = desk.open("storm.pmu");
    let mut names = BTreeMap::new();
    for row in &recording.sideband {
        if let Detail::Comm { name, .. } = &row.detail {
            names.insert((row.tid, row.time_ns), name);
        }
    }
    let faults = faults(&recording);
    assert_eq!(faults.len() as u64, PROCESSES);
    for fault in &faults {
        let (&(tid, _), name) = names.range(..=(fault.tid, fault.time_ns)).next_back().unwrap();
        assert_eq!((tid, *name), (fault.tid, &(fault.offset >> 16).to_string()));
    }
    for fault in faults.iter().step_by(333) {
        let path = &mapping(&recording, fault.pid, fault.time_ns, fault.ip).unwrap().path;
        assert!(path.ends_with("/storm") && function(&recording, fault) == Some("be_child"));
    }
}
