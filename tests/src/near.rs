//! Comparing a reported figure with a planted truth.

use serde_json::Value;

#[track_caller]
pub fn assert_near(found: &Value, truth: f64, percent: f64) {
    let is_near = |found: f64| (found - truth).abs() <= truth * percent / 100.0;
    assert!(found.as_f64().is_some_and(is_near), "{found} is not within {percent}% of {truth}");
}
