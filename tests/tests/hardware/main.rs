//! Checks that need a real PMU, and are skipped without one. `tests/run-hardware` runs them.

use std::path::PathBuf;
use std::process::Command;

use pmulog_tests::{Run, assert_near, rec, report, repository, rows, skip, tool};
use serde_json::Value;
use tempfile::TempDir;

/// The plan for a request that this machine and user can grant.
fn plan(words: &str) -> Option<Value> {
    // A hypervisor's counters may be wrong, and finding that is no failure of ours.
    let is_virtual = rec().arg("doctor").succeeds().contains(", in a virtual machine");
    let mut command = rec();
    let planned = command.arg("--dry-run").args(words.split(' ')).args(["--", "true"]).output();
    let planned = planned.unwrap();
    if !planned.status.success() {
        skip(String::from_utf8_lossy(&planned.stderr).trim());
    } else if is_virtual && std::env::var_os("PMULOG_VIRTUAL_PMU").is_none() {
        skip("needs bare metal; tests/run-hardware takes a virtual PMU too");
    } else {
        return Some(serde_json::from_slice(&planned.stdout).unwrap());
    }
    None
}

struct Recorded {
    file: PathBuf,
    /// What the program printed.
    output: String,
    _directory: TempDir,
}

/// Compiles one of the programs beside this file, and records it with `rec WORDS... PROGRAM`.
fn record(words: &str, program: &str) -> Option<Recorded> {
    let directory = TempDir::new().unwrap();
    let (binary, file) = (directory.path().join(program), directory.path().join("out.pmu"));
    let source = repository().join(format!("tests/tests/hardware/{program}.c"));
    Command::new(tool("cc")?).args(["-O2", "-o"]).args([&binary, &source]).succeeds();
    let output = rec().arg("-o").arg(&file).args(words.split(' ')).arg(binary).succeeds();
    Some(Recorded { file, output: output.trim().to_owned(), _directory: directory })
}

#[test]
fn every_counter_of_the_presets_passes_validation() {
    let Some(_) = plan("--counters instructions") else { return };
    let output = rec().args(["validate", "--format", "json"]).output().unwrap();
    let validation: Value = serde_json::from_slice(&output.stdout).unwrap();
    let with =
        |verdict| rows(&validation, "events").iter().filter(move |row| row["verdict"] == verdict);
    assert_eq!(with("fail").collect::<Vec<_>>(), [&Value::Null; 0]);
    assert!(with("pass").any(|row| row["meaning"] == "instructions"), "{validation:#}");
}

#[test]
fn counters_give_the_clock_speed_that_a_program_sees() {
    let Some(plan) = plan("--freq") else { return };
    if plan["probe_frequency"] == true {
        return skip("needs APERF and MPERF, or reference cycles, and the right to watch CPUs");
    }
    let cpu = plan["watched_cpus"].as_array().unwrap().last().unwrap();
    let Some(run) = record(&format!("--freq -C {cpu} -- taskset -c {cpu}"), "adds") else { return };
    let row = &report("freq", &run.file)["cpus"][0];
    assert_near(&row["busy_mhz"], run.output.parse().unwrap(), 5.0);
    assert_near(&row["busy_percent"], 100.0, 5.0);
}

#[test]
fn a_chase_through_memory_far_larger_than_l3_is_mostly_dram() {
    let Some(run) = plan("--mem").and_then(|_| record("--mem --", "chase")) else { return };
    let mem = report("mem --by symbol,source", &run.file);
    let samples = |source: &str| -> u64 {
        let own = rows(&mem, "groups").iter().filter(|row| row["symbol"] == "chase");
        let from = own.filter(|row| row["source"].as_str().unwrap().ends_with(source));
        from.map(|row| row["samples"].as_u64().unwrap()).sum()
    };
    assert!(samples("") > 100 && 2 * samples("RAM") > samples(""), "{:#}", mem["groups"]);
}

#[test]
fn a_random_branch_is_the_most_mispredicted() {
    let Some(plan) = plan("--branch") else { return };
    if plan["left_out"].to_string().contains("Branch stacks") {
        return skip("needs branch stacks");
    }
    let Some(run) = record("--branch --", "coin") else { return };
    let branch = report("branch", &run.file);
    if branch["summary"]["mispredicted"].is_null() {
        return skip("needs branch stacks that tell mispredictions, as Zen 3's do not");
    }
    let worst =
        rows(&branch, "branches").iter().max_by_key(|row| row["mispredicted"].as_u64()).unwrap();
    assert_eq!(worst["from"], run.output, "{worst}");
}
