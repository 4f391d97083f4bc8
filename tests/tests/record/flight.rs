//! The flight recorder.

use std::time::Duration;

use pmulog_tests::{Recording, Run};

use crate::desk::{Desk, FAULTS, Running, SECOND_NS, own_cpus, until};
use crate::resolve::{faults, function, pages, remarks};

/// When a dump was triggered, and by what.
fn trigger(dump: &Recording) -> Option<(u64, &str)> {
    let mut remarks = remarks(dump).into_iter();
    remarks.find_map(|(time_ns, text)| {
        Some((time_ns, text.strip_prefix("This dump was triggered by ")?))
    })
}

fn wait_for_dump(desk: &Desk, name: &str) -> Recording {
    until("a dump is written", || desk.path(name).exists() && desk.open(name).end.is_some());
    desk.open(name)
}

#[test]
fn a_signal_dumps_the_window_and_its_aftermath_while_recording_goes_on() {
    let Some(desk) = Desk::with(&["trickle"]) else { return };
    let words = "--flight 1s --aftermath 400ms -o f.pmu -- sh -c 'echo; exec ./trickle 50000'";
    let mut rec = Running::new(&mut desk.rec(&format!("{FAULTS} {words}")));
    rec.line();
    std::thread::sleep(Duration::from_secs(3));
    assert!(desk.recordings().is_empty());
    rec.signal(libc::SIGUSR1);
    let dump = wait_for_dump(&desk, "f-000001.pmu");
    std::thread::sleep(Duration::from_millis(100));
    rec.signal(libc::SIGTERM);
    rec.finish();
    let (triggered_ns, reason) = trigger(&dump).unwrap();
    assert_eq!(reason, "SIGUSR1");
    let end_ns = dump.end.as_ref().unwrap().time_ns;
    // The first piece completes the window and the aftermath, so none could be spared.
    let [with_ns, without_ns] = [0, 1].map(|at| end_ns - dump.checkpoints[at].start.time_ns);
    assert!((without_ns..=with_ns).contains(&(SECOND_NS * 14 / 10)), "{without_ns}, {with_ns}");
    assert!(end_ns > triggered_ns + SECOND_NS / 10);
    assert_eq!(function(&dump, &faults(&dump)[0]), Some("main"));
    let both = [pages(&dump), pages(&desk.open("f-000002.pmu"))].concat();
    assert!(both[0] > 0 && both.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{both:?}");
}

#[test]
fn a_window_in_bytes_keeps_the_latest_that_fit() {
    let Some(desk) = Desk::with(&["tangle", "faults"]) else { return };
    let script = "./tangle $PPID 20000; ./faults 7";
    desk.rec(&format!("{FAULTS} -g --flight 1MB -o f.pmu -- sh -c '{script}'")).succeeds();
    let bytes = desk.path("f-000001.pmu").metadata().unwrap().len();
    assert!((500_000..1_050_000).contains(&bytes), "{bytes}");
    assert!(pages(&desk.open("f-000001.pmu")).ends_with(&[0, 1, 2, 3, 4, 5, 6]));
}

#[test]
fn a_busy_aftermath_does_not_push_out_what_came_before_the_trigger() {
    let Some(desk) = Desk::with(&["tangle", "faults"]) else { return };
    let script = "./faults 7; kill -USR1 $PPID; ./tangle $PPID 30000";
    let words = format!("{FAULTS} -g --flight 2MB --aftermath 1h -o f.pmu -- sh -c '{script}'");
    desk.rec(&words).succeeds();
    assert!(pages(&desk.open("f-000001.pmu")).starts_with(&[0, 1, 2, 3, 4, 5, 6]));
}

#[test]
fn a_trigger_that_keeps_firing_dumps_once_in_each_holdoff() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    // Any CPU is below this speed, but it must be busy to count.
    let words = "--freq -I 20 --flight 1s --dump-below-mhz 99999 --aftermath 50ms -o f.pmu";
    let script =
        "until [ -e f-000001.pmu ]; do :; done; timeout 1.2 sh -c \"while :; do :; done\" || :";
    desk.rec(&format!("{words} --duration 60s -- sh -c '{script}'")).succeeds();
    assert_eq!(desk.recordings(), ["f-000001.pmu", "f-000002.pmu"]);
    assert!(trigger(&desk.open("f-000001.pmu")).unwrap().1.contains("MHz on CPU"));
    assert_eq!(trigger(&desk.open("f-000002.pmu")), None);
}

#[test]
fn a_gap_in_the_witness_triggers_a_dump_that_holds_it() {
    let Some(desk) = Desk::with(&[]) else { return };
    let words =
        format!("--witness {} --flight 5s --dump-over 600ms --aftermath 10ms", own_cpus()[0]);
    let script = "sleep 0.1; kill -STOP $PPID; sleep 0.8; kill -CONT $PPID; cat";
    let rec = Running::new(
        &mut desk.rec(&format!("--counters task-clock {words} -o f.pmu -- sh -c '{script}'")),
    );
    let dump = wait_for_dump(&desk, "f-000001.pmu");
    assert_eq!(rec.finish(), Some(0));
    assert!(trigger(&dump).unwrap().1.starts_with("a gap of "));
    assert!(dump.stalls.iter().any(|stall| stall.gap_ns.max(stall.read_ns) > 600_000_000));
}
