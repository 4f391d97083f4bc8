//! `analyze html` as a command, and the data in its page. `tests/python` tries it in a browser.

mod command;
mod size;

use std::path::Path;

use pmulog_tests::{Run, analyze};
use serde_json::Value;

/// The page's text.
fn page(input: &Path, flags: &str) -> String {
    analyze().arg("html").arg(input).args(flags.split_whitespace()).args(["-o", "-"]).succeeds()
}

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// The values that the page holds of one column of a report's table.
fn column<'a>(data: &'a Value, report: &str, table: &str, name: &str) -> Vec<&'a Value> {
    let table = &data["reports"][report]["tables"][table];
    let at = table["columns"].as_array().unwrap().iter().position(|own| own["name"] == name);
    table["rows"].as_array().unwrap().iter().map(|row| &row[at.unwrap()]).collect()
}
