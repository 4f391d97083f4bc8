//! Kept plus lost equals produced, whoever fell behind.

use std::io::Read;

use pmulog_format::chunk::{Detail, LossCause};
use pmulog_format::perf::{Attr, read_format};
use pmulog_tests::{Recording, skip};

use crate::desk::{Desk, FAULTS, Running, until};
use crate::resolve::{faults, function};

fn causes(recording: &Recording) -> Vec<LossCause> {
    let cause = |row: &pmulog_format::chunk::Sideband| match row.detail {
        Detail::Lost { cause, .. } => Some(cause),
        _ => None,
    };
    let mut causes: Vec<_> = recording.sideband.iter().filter_map(cause).collect();
    causes.dedup();
    causes
}

fn counts_last_losses(recording: &Recording) -> bool {
    let format = Attr::parse(&recording.checkpoints[0].events[0].attr).read_format;
    if format & read_format::LOST == 0 {
        skip("needs Linux 6.0, which counts what is lost at the end");
    }
    format & read_format::LOST != 0
}

#[track_caller]
fn assert_all_accounted_for(recording: &Recording) {
    assert_eq!(recording.sample_count() + recording.lost_samples(), recording.total("page-faults"));
}

#[test]
fn an_overflow_is_counted_even_when_no_record_follows_it() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let words = format!("{FAULTS} -m 4 --counters page-faults");
    let overflow = "kill -STOP $PPID; ./faults 20000; kill -CONT $PPID";
    for afterwards in ["", "sleep 0.3; ./faults 10"] {
        let recording = desk.record(&format!("{words} -- sh -c '{overflow}; {afterwards}'"));
        if !counts_last_losses(&recording) {
            return;
        }
        assert!(recording.lost_samples() > 10_000);
        assert_eq!(causes(&recording), [LossCause::Ring]);
        assert_all_accounted_for(&recording);
    }
}

#[test]
fn an_overflow_at_the_end_is_counted_while_children_live_on() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let script = "until [ -s a.pmu ]; do sleep 0.02; done; cat <&3 & kill -STOP $PPID; ./faults 20000; echo; wait";
    let words = format!("{FAULTS} -m 4 -- sh -c '{script}' 3<&0");
    let mut rec = desk.start("a.pmu", &words);
    rec.line();
    [libc::SIGTERM, libc::SIGCONT].into_iter().for_each(|signal| rec.signal(signal));
    rec.finish();
    let recording = desk.open("a.pmu");
    assert!(!counts_last_losses(&recording) || recording.lost_samples() > 19_000);
}

/// Records call chains into a pipe that is not read until they are all over. Also returns the
/// recorder's memory at that moment.
fn stalled(chains: u32) -> Option<(Recording, u64)> {
    let desk = Desk::with(&["tangle", "faults"])?;
    let script = format!("./tangle $PPID {chains}; ./faults 100; touch over; cat");
    let words = format!("{FAULTS} -g --counters page-faults -o - -- sh -c '{script}'");
    let mut rec = Running::new(&mut desk.rec(&words));
    until("the command is through", || desk.path("over").exists());
    let (memory_bytes, mut stream) = (rec.memory_bytes(), Vec::new());
    drop(rec.0.stdin.take());
    rec.0.stdout.as_mut().unwrap().read_to_end(&mut stream).unwrap();
    assert_eq!(rec.finish(), Some(0));
    Some((Recording::parse(&stream), memory_bytes))
}

#[test]
fn a_slow_disk_does_not_hold_up_the_rings() {
    // Ten times a ring's size, and twenty times a pipe's once compressed.
    let Some((recording, _)) = stalled(20_000) else { return };
    assert_eq!((faults(&recording).len(), causes(&recording)), (20_100, vec![]));
}

#[test]
fn a_stalled_reader_costs_counted_samples_and_neither_memory_nor_meaning() {
    let Some((recording, memory_bytes)) = stalled(130_000) else { return };
    assert_eq!(causes(&recording), [LossCause::Recorder]);
    assert_all_accounted_for(&recording);
    assert!(memory_bytes < 20 << 20, "{memory_bytes}");
    let is_last_program = |row: &pmulog_format::chunk::Sideband| matches!(&row.detail, Detail::Map(map) if map.path.ends_with("/faults"));
    assert!(recording.sideband.iter().any(is_last_program));
    assert_eq!(function(&recording, &faults(&recording)[0]), Some("descend"));
}
