//! A recording as a set of files.

use pmulog_tests::{Recording, Run};

use crate::desk::{Desk, FAULTS, assert_says};
use crate::resolve::{faults, function, pages};

#[test]
fn each_file_stands_alone_and_together_they_hold_everything_once() {
    let Some(desk) = Desk::with(&["trickle"]) else { return };
    let words = "--counters page-faults -I 20 --rotate-every 150ms -o set.pmu";
    let script = "./trickle 200; until [ -e set-000004.pmu ]; do sleep 0.1; done";
    desk.rec(&format!("{FAULTS} {words} -- sh -c '{script}'")).succeeds();
    let files: Vec<Recording> = desk.recordings().iter().map(|name| desk.open(name)).collect();
    assert!(files.len() >= 4 && desk.recordings()[1] == "set-000002.pmu");
    assert_eq!(files.iter().flat_map(pages).collect::<Vec<_>>(), (0..200).collect::<Vec<_>>());
    let counted: u64 = files.iter().map(|file| file.total("page-faults")).sum();
    assert_eq!(counted, files.iter().map(Recording::sample_count).sum::<u64>());
    for (segment, file) in (0..).zip(&files) {
        let checkpoint = &file.checkpoints[0];
        assert_eq!(
            (checkpoint.segment, &checkpoint.recording),
            (segment, &files[0].checkpoints[0].recording)
        );
        assert!(
            file.end.is_some() && faults(file).iter().all(|it| function(file, it) == Some("main"))
        );
    }
    for pair in files.windows(2) {
        assert_eq!(pair[0].end.as_ref().unwrap().time_ns, pair[1].checkpoints[0].start.time_ns);
    }
}

#[test]
fn the_cap_deletes_the_oldest_files_and_only_its_own() {
    let Some(desk) = Desk::with(&["tangle"]) else { return };
    std::fs::write(desk.path("set-000003.pmu"), "another's").unwrap();
    let swap = "until [ -e set-000002.pmu ]; do ./tangle $PPID 1000; done; echo mine > new; mv new set-000001.pmu";
    let words = "-g --rotate-size 200kB --max-disk 1MB -o set.pmu";
    desk.rec(&format!("{FAULTS} {words} -- sh -c '{swap}; ./tangle $PPID 25000'")).succeeds();
    assert_eq!(desk.shell("cat set-000001.pmu set-000003.pmu").succeeds(), "mine\nanother's");
    let ours = &desk.recordings()[2..];
    let bytes: u64 = ours.iter().map(|name| desk.path(name).metadata().unwrap().len()).sum();
    assert!((400_000..=1_000_000).contains(&bytes), "{bytes} in {ours:?}");
    let segments: Vec<u32> =
        ours.iter().map(|name| desk.open(name).checkpoints[0].segment).collect();
    assert!(segments[0] > 2 && segments.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{ours:?}");
    assert_eq!(desk.open(ours.last().unwrap()).end.unwrap().exit_status, Some(0));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let Some(desk) = Desk::with(&[]) else { return };
    for (words, status, reason) in [
        ("--rotate-size 1MB --max-disk 1MB", 1, "at least twice"),
        ("--rotate-every 1s -o -", 1, "write several files"),
        ("--flight 1s --rotate-every 1s", 2, "cannot be used with"),
        ("--flight 1s --counters task-clock --dump-on-smi", 1, "add --smi"),
        ("--flight 1s --counters task-clock --dump-below-mhz 900", 1, "add --freq"),
        ("--flight 1s -o missing/a.pmu", 1, "No such file"),
    ] {
        assert_says(&desk.rec(&format!("{words} -- true")).fails(status), reason);
    }
    assert!(desk.recordings().is_empty());
}
