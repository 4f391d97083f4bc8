//! Reading the JSON of a report, and comparing its figures with planted truths.

use serde_json::Value;

#[track_caller]
pub fn rows<'a>(report: &'a Value, table: &str) -> &'a [Value] {
    report[table].as_array().unwrap_or_else(|| panic!("no {table} in {report}"))
}

#[track_caller]
pub fn assert_near(found: &Value, truth: f64, percent: f64) {
    let is_near = |found: f64| (found - truth).abs() <= truth * percent / 100.0;
    assert!(found.as_f64().is_some_and(is_near), "{found} is not within {percent}% of {truth}");
}
