//! Branch stacks against `perf script`, and ratios of counts against sums taken here.

use std::collections::BTreeMap;
use std::process::Command;

use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::BRANCH_STACK;
use pmulog_tests::simulate::{Program, Sample, Simulation};
use pmulog_tests::{Run, analyze, assert_near, corpus, perf, report};
use serde_json::json;

use crate::{Scratch, row, rows};

#[test]
fn real_branch_stacks_equal_perf_script() {
    let Some(perf) = perf() else { return };
    for name in [
        "amd-zen4-lbrv2-spec",
        "haswell-lbr-6.8",
        "sandybridge-lbr-3.8",
        "skylake-lbr-4.14",
        "skylakex-2s-lbr32",
    ] {
        let Some(file) = corpus(&format!("branch/{name}.data")) else { return };
        let text =
            Command::new(&perf).args(["script", "-f", "-F", "brstack", "-i"]).arg(&file).succeeds();
        let mut expected: BTreeMap<(&str, &str), [i64; 2]> = BTreeMap::new();
        for entry in text
            .split_whitespace()
            .filter(|entry| entry.contains('/') && !entry.starts_with("0x0/0x0/"))
        {
            let parts: Vec<&str> = entry.split('/').collect();
            let sums = expected.entry((parts[0], parts[1])).or_default();
            *sums = [sums[0] + 1, sums[1] + i64::from(parts[2].starts_with('M'))];
        }
        let report = report("branch", file);
        let mut found: BTreeMap<(&str, &str), [i64; 2]> = BTreeMap::new();
        for branch in rows(&report, "branches") {
            let sums = found
                .entry((branch["from"].as_str().unwrap(), branch["to"].as_str().unwrap()))
                .or_default();
            *sums = [
                sums[0] + branch["taken"].as_i64().unwrap(),
                sums[1] + branch["mispredicted"].as_i64().unwrap_or(0),
            ];
        }
        assert!(found == expected, "{name}");
        let total = |at: usize| expected.values().map(|sums| sums[at]).sum::<i64>();
        assert_eq!(
            [&report["summary"]["entries"], &report["summary"]["mispredicted"]],
            [total(0), total(1)],
            "{name}"
        );
        assert_eq!(
            report["branches"][0]["taken"],
            json!(expected.values().map(|sums| sums[0]).max()),
            "{name}"
        );
    }
}

#[test]
fn empty_entries_are_dropped_blocks_are_timed_and_unknown_is_not_predicted() {
    let [first, second] = [0, 1].map(Program::within);
    let fill = Box::new(move |_, _: &mut fastrand::Rng, sample: &mut Sample| {
        sample.ip = first;
        sample.branches.extend([[second + 32, first, 17 << 4], [first + 8, second, 0], [0, 0, 0]]);
    });
    let (event, symbols) =
        (Program::event(Meaning::Cycles, BRANCH_STACK), Program::binary(&["caller", "callee"]));
    let scratch = Scratch::of(&Simulation {
        program: Some(Program { event, symbols, processes: 1, samples: 10, fill }),
        ..Simulation::new(1, 1.0)
    });
    for input in [scratch.file.clone(), scratch.converted()] {
        let report = report("branch --by process", input);
        assert!(report["summary"]["entries"] == 20 && report["summary"]["mispredicted"].is_null());
        assert!(row(&report, "branches", "from_symbol", "callee")["mispredicted"].is_null());
        let [block] = rows(&report, "blocks") else { panic!("{report:#}") };
        assert_eq!(
            json!([block["start"], block["symbol"], block["mean_cycles"]]),
            json!([format!("{second:#x}"), "callee", 17])
        );
        assert!(report["groups"][0]["process"] == "server" && report["groups"][0]["samples"] == 20);
    }
    assert!(scratch.analyze("branch --by page").fails(2).contains("the keys of branches"));
}

#[test]
fn sampled_misses_have_a_rate_in_each_second_and_over_all() {
    let fill = Box::new(|_, _: &mut fastrand::Rng, sample: &mut Sample| sample.period = 1000);
    let (event, symbols) = (Program::event(Meaning::L3Misses, 0), Program::binary(&["main"]));
    let program = Some(Program { event, symbols, processes: 1, samples: 400, fill });
    let report =
        Scratch::of(&Simulation { program, ..Simulation::new(2, 4.0) }).report("cache --by second");
    assert_eq!(report["levels"][0]["misses_per_s"], 100_000);
    assert_eq!(rows(&report, "groups").len(), 4);
    for second in rows(&report, "groups") {
        assert_near(&second["misses_per_s"], 100_000.0, 1.0);
    }
}

#[test]
fn ratios_of_the_xeon_log_equal_independent_sums() {
    let Some(log) = corpus("stat-logs/hperf-percpu-interval-tab-refcycles-l2.txt") else { return };
    let text = std::fs::read_to_string(&log).unwrap();
    let sum = |event: &str, cpu: Option<&str>| -> f64 {
        let rows = text.lines().map(|line| line.split('\t').collect::<Vec<_>>());
        rows.filter(|cells| cells.get(4) == Some(&event) && cpu.is_none_or(|cpu| cells[1] == cpu))
            .map(|cells| cells[2].parse::<f64>().unwrap())
            .sum()
    };
    let branch = report("branch --cpu-id GenuineIntel-6-6A-6", &log);
    assert_near(
        &branch["summary"]["miss_percent"],
        100.0 * sum("r00c5", None) / sum("r00c4", None),
        1e-9,
    );
    assert_near(
        &branch["summary"]["misses_per_kilo_instruction"],
        1e3 * sum("r00c5", None) / sum("instructions:D", None),
        1e-9,
    );
    assert_near(&row(&branch, "cpus", "cpu", 7)["misses"], sum("r00c5", Some("CPU7")), 1e-9);
    assert_eq!(rows(&branch, "seconds").len(), 10);
    let cache = report("cache --cpu-id GenuineIntel-6-6A-6", &log);
    for (level, hit, miss) in [("L1", "r01d1", "r08d1"), ("L2", "r02d1", "r10d1")] {
        let own = row(&cache, "levels", "level", level);
        assert_near(
            &own["miss_percent"],
            100.0 * sum(miss, None) / (sum(hit, None) + sum(miss, None)),
            1e-9,
        );
        assert_eq!(own["formula"], format!("hits = {hit}; misses = {miss}"));
    }
    assert!(analyze().arg("cache").arg(&log).fails(1).contains("--cpu-id"));
}
