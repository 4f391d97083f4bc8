//! `analyze` as a user runs it, on planted truths and against perf.

mod branch;
mod command_line;
mod compare;
mod counters;
mod damage;
mod dataset;
mod freq;
mod holes;
mod manual;
mod mem;
mod names;
mod profile;
mod smi;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmulog_tests::simulate::{Clock, Frames, Simulation};
use pmulog_tests::{Run, analyze, report, rows};
use serde_json::Value;
use tempfile::TempDir;

/// A recording in a directory of its own.
struct Scratch {
    directory: TempDir,
    file: PathBuf,
}

impl Scratch {
    fn new(name: &str) -> Scratch {
        let directory = TempDir::new().unwrap();
        Scratch { file: directory.path().join(name), directory }
    }

    fn of(simulation: &Simulation) -> Scratch {
        Scratch::with(simulation, |_| {})
    }

    fn with(simulation: &Simulation, more: impl FnOnce(&mut Frames)) -> Scratch {
        let scratch = Scratch::new("run.pmu");
        simulation.write_with(&scratch.file, more);
        scratch
    }

    fn clock(cpus: u32, seconds: f64, clock: Clock) -> Scratch {
        Scratch::of(&Simulation { clock: Some(clock), ..Simulation::new(cpus, seconds) })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn report(&self, words: &str) -> Value {
        report(words, &self.file)
    }

    /// `analyze WORDS... FILE`, in the directory.
    fn analyze(&self, words: &str) -> Command {
        let mut command = analyze();
        command.args(words.split_whitespace()).arg(&self.file).current_dir(&self.directory);
        command
    }

    fn converted(&self) -> PathBuf {
        convert([&self.file], &self.path("data"));
        self.path("data")
    }
}

fn convert(inputs: impl IntoIterator<Item = impl AsRef<OsStr>>, dataset: &Path) {
    analyze().arg("convert").args(inputs).arg("-o").arg(dataset).succeeds();
}

#[track_caller]
fn row<'a>(report: &'a Value, table: &str, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    let found = rows(report, table).iter().find(|row| row[key] == value);
    found.unwrap_or_else(|| panic!("no {key} {value} in {}", report[table]))
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_says(report: &Value, words: &str) {
    let says = |finding: &Value| finding["text"].as_str().unwrap().contains(words);
    assert!(rows(report, "findings").iter().any(says), "no `{words}` in {:#}", report["findings"]);
}

fn notices(report: &Value) -> Vec<&Value> {
    rows(report, "findings").iter().filter(|finding| finding["level"] == "notice").collect()
}
