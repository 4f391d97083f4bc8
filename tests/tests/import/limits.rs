//! Inputs past a stated limit, and one that changes while it is read.

use std::process::Stdio;

use pmulog_tests::{Run, analyze};

use crate::file;

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, parts: &[&str]) {
    let message = analyze().arg("info").arg(file(input).path()).fails(1);
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

pub fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &[0, 0], &(body.len() as u16 + 8).to_le_bytes(), body].concat()
}

/// perf.data in pipe mode, with some software events and then these records.
pub fn pipe(events: usize, records: &[u8]) -> Vec<u8> {
    let mut attr = [0; 64];
    (attr[0], attr[4], attr[16], attr[24]) = (1, 64, 1, 1);
    [&b"PERFILE2"[..], &16u64.to_le_bytes(), &record(64, &attr).repeat(events), records].concat()
}

#[test]
fn logs_past_a_limit_are_refused() {
    let row =
        |cpu: u32, event: &str| format!("1.000000000,CPU{cpu},5,,{event},1000000000,100.00,,\n");
    assert_refused(row(0, "cycles") + &"x".repeat(2 << 20), &["line 2", "1048576"]);
    assert_refused(row(0, "cycles") + &row(32_768, "cycles"), &["line 2", "32767"]);
    assert_refused(row(0, "cycles") + &row(0, &"x".repeat(2000)), &["line 2", "1024"]);
    assert_refused(row(0, "cycles").repeat(16_385), &["events", "16384"]);
    assert_refused("CPU\tBusy%\n40000\t1.00\n", &["line 2", "32767"]);
    let run = |number| {
        format!(
            "Performance counter stats for 'job {number}':\n5      cycles\n1.0 seconds time elapsed\n"
        )
    };
    assert_refused((0..1025).map(run).collect::<String>(), &["runs", "1024"]);
}

#[test]
fn perf_data_past_a_limit_is_refused() {
    assert_refused(pipe(16_385, &[]), &["events", "16384"]);
    let bomb = zstd::encode_all(std::io::Read::take(std::io::repeat(0), 100 << 20), 1).unwrap();
    assert_refused(pipe(1, &record(81, &bomb)), &["expand", "2000"]);
}

#[test]
fn an_input_that_shrinks_is_an_error() {
    let samples = record(9, &[1; 8]).repeat(2 << 20);
    let log =
        "1.000000000,5,,cycles,1000000000,100.00,,\n2.000000000,5,,cycles,1000000000,100.00,,\n"
            .repeat(400_000);
    for bytes in [pipe(1, &samples), log.into()] {
        let input = file(bytes);
        let child = analyze().arg("info").arg(input.path()).stderr(Stdio::piped()).spawn().unwrap();
        let maps = format!("/proc/{}/maps", child.id());
        while !crate::read(&maps).contains(input.path().to_str().unwrap()) {
            assert!(!crate::read(&maps).is_empty(), "analyze ended before it was seen reading");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        input.as_file().set_len(100).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("shrank"));
    }
}
