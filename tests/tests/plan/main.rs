//! Choosing events: names, presets, counter plans, self-tests and permissions.

mod freeze;
mod guests;
mod machines;
mod names;
mod oracles;
mod packages;
mod presets;
mod schedule;
mod seam;
mod tools;

use serde_json::Value;

/// A plan's events, without the timers that lead groups.
fn events(plan: &Value) -> Vec<&Value> {
    plan["events"].as_array().unwrap().iter().filter(|event| event["name"] != "tick").collect()
}

/// One field of each of those events.
fn each(plan: &Value, key: &str) -> Value {
    events(plan).iter().map(|event| event[key].clone()).collect()
}

/// The first event with this meaning.
fn meaning<'a>(plan: &'a Value, meaning: &str) -> &'a Value {
    let found = events(plan).into_iter().find(|event| event["meaning"] == meaning);
    found.unwrap_or_else(|| panic!("no {meaning} in {plan:#}"))
}

/// Everything that the plan tells the user.
fn said(plan: &Value) -> String {
    format!("{}{}", plan["left_out"], plan["remarks"])
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
