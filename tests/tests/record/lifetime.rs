//! How a recording ends, and what becomes of the command.

use std::time::Duration;

use pmulog_tests::Run;

use crate::desk::{Desk, FAULTS, Running, SECOND_NS, assert_says, now_ns, until};
use crate::resolve::{faults, pages};

#[test]
fn the_command_keeps_its_streams_and_gives_its_status() {
    let Some(desk) = Desk::with(&[]) else { return };
    let script = "echo in | $REC -o a.pmu -- sh -c 'cat; echo warning >&2; exit 7'";
    let output = desk.shell(script).exits(7);
    assert_eq!(output.stdout, b"in\n");
    assert_says(&String::from_utf8_lossy(&output.stderr), "warning\n");
    assert_eq!(desk.open("a.pmu").end.unwrap().exit_status, Some(7));
    desk.rec("-- sh -c 'kill -9 $$'").exits(128 + 9);
}

#[test]
fn the_command_inherits_nothing_from_the_recorder() {
    let Some(desk) = Desk::with(&[]) else { return };
    // The C library keeps signals 32 and 33 to itself.
    let status = "-e /^SigBlk/p -e /^Cpus_allowed:/p -e s/^SigIgn:.........//p /proc/self/status";
    let look = format!("sh -c 'ls /proc/self/fd; ulimit -n; ulimit -l; exec sed -n {status}'");
    let seen = |prefix: &str| desk.shell(&format!("ulimit -Sn 200; {prefix} {look}")).succeeds();
    assert_eq!(seen("$REC --"), seen(""));
}

#[test]
fn a_command_that_cannot_run_leaves_no_file() {
    let Some(desk) = Desk::with(&[]) else { return };
    assert_says(&desk.rec("-- ./missing").fails(127), "cannot run ./missing");
    assert_says(&desk.rec("-- /dev/null").fails(126), "Permission denied");
    assert!(desk.recordings().is_empty());
}

#[test]
fn a_duration_ends_the_command_and_is_no_failure() {
    let Some(desk) = Desk::with(&[]) else { return };
    let recording = desk.record("--counters task-clock --duration 300ms -- sleep 100");
    let length_ns = recording.end.unwrap().time_ns - recording.checkpoints[0].start.time_ns;
    assert!((300_000_000..10 * SECOND_NS).contains(&length_ns), "{length_ns}");
}

#[test]
fn signals_finish_the_file_and_reach_the_command() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let name = format!("{signal}.pmu");
        let command = format!(
            "sh -c 'trap \"exit 9\" {signal}; ./faults 500; echo; while sleep 0.02; do :; done'"
        );
        let mut rec = desk.start(&name, &format!("{FAULTS} -- env --default-signal {command}"));
        rec.line();
        rec.signal(signal);
        assert_eq!(rec.finish(), Some(9));
        let recording = desk.open(&name);
        assert!(recording.end.is_some() && faults(&recording).len() == 500);
    }
    let rec = desk.start("alone.pmu", "--freq");
    rec.signal(libc::SIGINT);
    assert!(rec.finish() == Some(0) && desk.open("alone.pmu").end.is_some());
}

#[test]
fn a_killed_recorder_loses_at_most_its_last_second() {
    let Some(desk) = Desk::with(&["trickle"]) else { return };
    let workload = Running::new(&mut desk.shell("exec ./trickle 50000"));
    let words = format!("{FAULTS} -m 8 -p {}", workload.0.id());
    let loses_little = |number: u64, attempt: u32| {
        let name = format!("{number}-{attempt}.pmu");
        let rec = desk.start(&name, &words);
        std::thread::sleep(Duration::from_micros(
            fastrand::Rng::with_seed(number).u64(..2_000_000),
        ));
        let killed_ns = now_ns();
        rec.signal(libc::SIGKILL);
        assert_eq!(rec.finish(), None);
        let recording = desk.open(&name);
        let start_ns = recording.checkpoints[0].start.time_ns;
        let reached_ns = faults(&recording).last().map_or(start_ns, |fault| fault.time_ns);
        assert!(recording.end.is_none(), "{name}");
        assert!(pages(&recording).windows(2).all(|pair| pair[0] + 1 == pair[1]), "{name}");
        reached_ns + SECOND_NS > killed_ns
    };
    // A recorder that writes too seldom fails at the same moment each time; a stalled machine not.
    let kill = |number| assert!((0..4).any(|attempt| loses_little(number, attempt)), "{number}");
    std::thread::scope(|scope| {
        for lane in 0..10 {
            scope.spawn(move || (lane..100).step_by(10).for_each(kill));
        }
    });
}

#[test]
fn the_command_outlives_a_killed_recorder() {
    let Some(desk) = Desk::with(&[]) else { return };
    let mut rec = desk.start("a.pmu", "-- sh -c 'cat; touch survived'");
    let input = rec.0.stdin.take();
    rec.signal(libc::SIGKILL);
    assert_eq!(rec.finish(), None);
    drop(input);
    until("the command ends", || desk.path("survived").exists());
}
