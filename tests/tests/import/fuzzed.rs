//! What the targets in fuzz/ found; and damaged inputs through the whole of `analyze`, of which
//! those targets reach only the importers.

use std::path::Path;

use pmulog_tests::{analyze, corpus, report};

use crate::{file, log, total};

#[track_caller]
fn assert_survives(bytes: &[u8], what: &str) {
    let output = analyze().arg(file(bytes).path()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(0 | 1)) && !stderr.contains("panicked"),
        "{what}: {stderr}"
    );
}

/// Overwrites a few places with some of the `pieces`.
fn assert_survives_changes(path: &Path, pieces: &[&[u8]]) {
    let whole = std::fs::read(path).unwrap();
    for seed in 0..4 {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..2 + bytes.len() / 1000 {
            let piece = random.choice(pieces).unwrap();
            let at = random.usize(..bytes.len() - piece.len());
            bytes[at..][..piece.len()].copy_from_slice(piece);
        }
        assert_survives(&bytes, &format!("{} with seed {seed}", path.display()));
    }
}

#[test]
fn changed_logs_cause_no_crash() {
    for name in
        ["perf-5.15-de.csv", "perf-smi-cost-5.4.txt", "turbostat-summary.txt", "turbostat-2025.txt"]
    {
        assert_survives_changes(&log(name), &[b"9999999999", b"0", b"-", b"\n", b"\xff"]);
    }
}

#[test]
fn changed_recordings_cause_no_crash() {
    for name in ["branch/skylake-lbr-4.14.data", "cycles/haswell-lost-samples.data"] {
        let Some(path) = corpus(name) else { return };
        assert_survives_changes(&path, &[&[0xff; 8], &[0; 8], &[0x7f], &[0x80]]);
    }
}

#[test]
fn time_can_go_back_after_a_row_that_covers_no_cpu() {
    let row = |second, cpus, value| {
        format!("{second}.000000000,S0,{cpus},{value},,cycles,1000000000,100.00,,\n")
    };
    let log = file([row(2, 1, "5"), row(3, 0, "<not counted>"), row(1, 1, "6")].concat());
    assert_eq!(total(&report("counters", log.path()), "cycles"), Some(11.0));
}
