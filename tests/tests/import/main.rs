//! Reading what people already have: perf.data files, and logs of perf stat and turbostat.

mod fuzzed;
mod limits;
mod perf_corpus;
mod perf_live;
mod perf_records;
mod perf_script;
mod saved_logs;
mod stat_logs;
mod turbostat_logs;

use std::path::{Path, PathBuf};

use pmulog_tests::{Run, analyze, repository, rows};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

fn convert(input: &Path) -> TempDir {
    let directory = TempDir::new().unwrap();
    analyze().arg("convert").arg(input).arg("-o").arg(directory.path()).succeeds();
    directory
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// One of the simulated logs.
fn log(name: &str) -> PathBuf {
    repository().join("tests/tests/import/logs").join(name)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// Each event of `analyze counters`, with its value.
fn totals(report: &Value) -> Vec<(&str, Option<f64>)> {
    rows(report, "totals")
        .iter()
        .map(|row| (row["event"].as_str().unwrap(), row["value"].as_f64()))
        .collect()
}

fn total(report: &Value, event: &str) -> Option<f64> {
    let found = totals(report).into_iter().find(|(name, _)| *name == event);
    found.unwrap_or_else(|| panic!("no {event} in {report}")).1
}

/// All that a report's findings say.
fn said(report: &Value) -> String {
    report["findings"].to_string()
}

#[track_caller]
fn assert_close(found: Option<f64>, expected: Option<f64>, what: &str) {
    let is_close = found.zip(expected).is_some_and(|(a, b)| (a - b).abs() <= 1e-11 * b.abs());
    assert!(is_close || found == expected, "{what}: {found:?}, not {expected:?}");
}

#[track_caller]
fn assert_totals(report: &Value, expected: &[(&str, Option<f64>)], what: &str) {
    let found = totals(report);
    assert!(
        found.iter().map(|row| row.0).eq(expected.iter().map(|row| row.0)),
        "{what}: {found:?}"
    );
    for ((event, found), (_, expected)) in found.into_iter().zip(expected) {
        assert_close(found, *expected, &format!("{event} in {what}"));
    }
}
