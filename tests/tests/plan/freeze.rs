//! `--freeze-on-smi`, on a simulated sysfs: the real flag is never touched.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use pmulog_tests::{Fake, Run};

use crate::assert_has;

fn hybrid(found: u8) -> Fake {
    let flag = format!("freeze_on_smi={found}");
    Fake::alder_lake().pmu("cpu_core", 4, &flag).pmu("cpu_atom", 108, &flag)
}

fn flags(fake: &Fake) -> String {
    let read =
        |pmu| std::fs::read_to_string(fake.pmu_path(&format!("{pmu}/freeze_on_smi"))).unwrap();
    read("cpu_core").trim().to_owned() + read("cpu_atom").trim()
}

/// A recorder whose command has started, and runs until its input is closed.
fn start(fake: &Fake, flag: &str) -> Child {
    let mut command = fake.rec(&format!("{flag} --counters page-faults -- sh -c"));
    command
        .arg("echo; exec cat")
        .current_dir(fake.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "\n", "the recorder did not start");
    child
}

fn finish(mut recorder: Child) {
    assert!(recorder.wait().unwrap().success());
}

#[test]
fn the_value_that_was_found_is_restored() {
    for (found, after) in [(0, "00"), (1, "11")] {
        let fake = hybrid(found);
        let recorder = start(&fake, "--freeze-on-smi");
        assert_eq!(flags(&fake), "11");
        finish(recorder);
        assert_eq!(flags(&fake), after);
    }
}

#[test]
fn without_the_option_or_in_a_dry_run_nothing_is_written() {
    let fake = hybrid(0);
    let recorder = start(&fake, "");
    fake.plan("--freeze-on-smi");
    assert_eq!(flags(&fake), "00");
    finish(recorder);
    assert!(!fake.path().join("run").exists());
}

#[test]
fn it_is_restored_after_sigterm_and_after_an_error() {
    let fake = hybrid(0);
    let mut recorder = start(&fake, "--freeze-on-smi");
    Command::new("sh").args(["-c", &format!("kill -TERM {}", recorder.id())]).succeeds();
    recorder.wait().unwrap();
    assert_eq!(flags(&fake), "00");
    fake.rec("--freeze-on-smi -e no-such-event").fails(1);
    assert_eq!(flags(&fake), "00");
}

#[test]
fn the_last_of_overlapping_recorders_restores_it() {
    for second in ["--freeze-on-smi", ""] {
        let fake = hybrid(0);
        let (first, second) = (start(&fake, "--freeze-on-smi"), start(&fake, second));
        finish(first);
        assert_eq!(flags(&fake), "11");
        finish(second);
        assert_eq!(flags(&fake), "00");
    }
}

#[test]
fn after_sigkill_the_next_run_repairs_it() {
    for (next, meanwhile) in [("", "00"), ("--freeze-on-smi", "11")] {
        let fake = hybrid(0);
        let mut killed = start(&fake, "--freeze-on-smi");
        killed.kill().unwrap();
        killed.wait().unwrap();
        assert_eq!(flags(&fake), "11");
        let next = start(&fake, next);
        assert_eq!(flags(&fake), meanwhile);
        finish(next);
        assert_eq!(flags(&fake), "00");
    }
}

#[test]
fn a_machine_without_the_flag_is_told_of_the_witness() {
    assert_has(&Fake::zen_4().rec("--freeze-on-smi").fails(1), &["no such flag", "--witness"]);
}
