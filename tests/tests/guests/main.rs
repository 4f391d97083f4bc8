//! The whole pipeline against planted truths: `rec` in a QEMU guest, and `analyze` on the host.

mod counters;
mod nodes;
mod rig;
mod smi;

use std::path::PathBuf;

use serde_json::Value;

fn source(name: &str) -> PathBuf {
    pmulog_tests::repository().join("tests/tests/guests").join(name)
}

/// One column of one table of a report.
fn column(report: &Value, table: &str, key: &str) -> Vec<Value> {
    pmulog_tests::rows(report, table).iter().map(|row| row[key].clone()).collect()
}
