//! Load latency, attribution and contention, against planted truths and perf.

use std::process::Command;

use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::{ADDR, DATA_SRC, WEIGHT, WEIGHT_STRUCT};
use pmulog_tests::simulate::{Clock, HEAP, Program, Sample, Simulation};
use pmulog_tests::{Run, assert_near, corpus, perf, report, repository, tool};
use serde_json::{Value, json};

use crate::{Scratch, assert_says, row, rows};

const L2_LOAD: u64 = 0x0400100442;
const HITM_LOAD: u64 = 0x0600800842;
const L1_STORE: u64 = 0x144;
const NO_ACCESS: u64 = 0x1e05080021;

fn accesses(
    meaning: Meaning,
    weight: u64,
    samples: usize,
    fill: impl Fn(usize, &mut Sample) + 'static,
) -> Simulation {
    let fill = Box::new(move |index, _: &mut fastrand::Rng, sample: &mut Sample| {
        (sample.ip, sample.addr) = (Program::within(0), HEAP);
        fill(index, sample);
    });
    let (event, symbols) =
        (Program::event(meaning, ADDR | DATA_SRC | weight), Program::binary(&["reader", "writer"]));
    Simulation {
        program: Some(Program { event, symbols, processes: 1, samples, fill }),
        ..Simulation::new(2, 1.0)
    }
}

#[test]
fn the_planted_answers_of_make_loads_come_first() {
    let Some(python) = tool("python3") else { return };
    for (seed, encoding) in [("1", "skylake"), ("2", "sandybridge"), ("3", "skylake")] {
        let scratch = Scratch::new("loads.data");
        let mut make = Command::new(&python);
        make.arg(repository().join("tests/tools/make-loads")).arg(&scratch.file);
        let truth = make.args(["--samples", "8000", "--seed", seed, "--encoding", encoding]).json();
        let is_alias = |planted: &str, symbol: &Value| {
            truth[planted]["symbol"].as_array().unwrap().contains(symbol)
        };
        let input = if seed == "3" { scratch.converted() } else { scratch.file.clone() };
        let report = report("mem", &input);
        assert_eq!(rows(&report, "sources").len(), truth["sources"].as_object().unwrap().len());
        for (source, figures) in truth["sources"].as_object().unwrap() {
            for (key, value) in figures.as_object().unwrap() {
                assert_eq!(
                    &row(&report, "sources", "source", &source[..])[key],
                    value,
                    "{key} of {source}"
                );
            }
        }
        assert_eq!(report["lines"][0]["address"], truth["contended_line"]["address"]);
        assert!(
            is_alias("contended_line", &report["lines"][0]["symbol"]),
            "{}",
            report["lines"][0]
        );
        assert_says(&report, "on node 1, reading /dev/shm/table, on node 0");
        assert_says(&report, "slower than 30 cycles");
        assert_says(&report, "LFB can be slower than DRAM");
        let words = [
            "mem",
            "--source",
            "remote RAM",
            "--by",
            "symbol,data_mapping,cpu_node",
            "--format",
            "json",
        ];
        let first = &pmulog_tests::analyze().args(words).arg(&input).json()["groups"][0];
        assert!(
            is_alias("remote_ram", &first["symbol"])
                && first["data_mapping"] == "/dev/shm/table"
                && first["cpu_node"] == 1,
            "{first}"
        );
    }
}

#[test]
fn real_latencies_equal_perfs() {
    let (Some(perf), Some(file)) =
        (perf(), corpus("mem/skylakex-2s-pebs-loads-weight-struct.data"))
    else {
        return;
    };
    let text = Command::new(perf)
        .args(["script", "-f", "-F", "data_src,weight", "-i"])
        .arg(&file)
        .succeeds();
    let report = report("mem", file);
    for (source, level) in
        [("L1", "LVL L1"), ("LFB", "LVL LFB"), ("L2", "LVL L2"), ("L3", "LVL L3")]
    {
        let weights = text
            .lines()
            .filter(|line| line.contains(level))
            .map(|line| line.split_whitespace().last().unwrap().parse::<i64>().unwrap());
        let own = row(&report, "sources", "source", source);
        assert_eq!(
            [&own["samples"], &own["total_cycles"]],
            [weights.clone().count() as i64, weights.sum()]
        );
        assert_eq!(own["too_few_for"], "p50 p90 p99");
    }
}

#[test]
fn stores_and_other_operations_stand_apart_and_an_unknown_source_keeps_its_row() {
    let simulation = accesses(Meaning::MemOps, WEIGHT, 100, |index, sample| {
        (sample.data_src, sample.weight) = match index % 10 {
            0 => (L2_LOAD, 20),
            1 => (0x2, 0),
            2..=4 => (L1_STORE, 0),
            _ => (NO_ACCESS, 0),
        };
    });
    let report = Scratch::of(&simulation).report("mem");
    assert_eq!(
        ["loads", "stores", "other_samples"].map(|key| &report["summary"][key]),
        [20, 30, 50]
    );
    assert_eq!(row(&report, "sources", "source", "L2")["sample_percent"], 50);
    let unknown = row(&report, "sources", "source", "unknown");
    assert!(
        unknown["total_cycles"].is_null()
            && unknown["mean_cycles"].is_null()
            && report["stores"][0]["mean_cycles"].is_null()
    );
}

#[test]
fn latencies_come_in_nanoseconds_beside_the_instructions_and_the_unloaded_ones() {
    let simulation = accesses(Meaning::MemLoads, WEIGHT_STRUCT, 100, |index, sample| {
        (sample.data_src, sample.weight) =
            (L2_LOAD | u64::from(index < 10) << 25, (90 << 32) | ((index as u64 + 1) * 3));
    });
    let scratch = Scratch::of(&Simulation { clock: Some(Clock::default()), ..simulation });
    let unloaded = json!({ "latencies": [{ "level": "L2", "ns": 4.5, "cycles": 14 }] });
    std::fs::write(scratch.path("idle.json"), unloaded.to_string()).unwrap();
    let report = scratch.analyze("mem --validate idle.json --by lock --format json").json();
    for (key, truth) in [
        ("p50_cycles", 150.0),
        ("p99_cycles", 297.0),
        ("p50_ns", 50.0),
        ("mean_ns", 50.5),
        ("unloaded_ns", 4.5),
    ] {
        assert_near(&report["sources"][0][key], truth, 1e-6);
    }
    assert_eq!(report["instruction_latencies"][0]["p50_cycles"], 90);
    assert_eq!(row(&report, "groups", "lock", true)["max_cycles"], 30);
    assert_eq!(
        rows(&report, "histogram")
            .iter()
            .map(|bucket| bucket["samples"].as_i64().unwrap())
            .sum::<i64>(),
        100
    );
}

#[test]
fn false_sharing_is_told_from_true_sharing() {
    // Samples alternate between two threads. Each line has its own story.
    let simulation = accesses(Meaning::MemOps, WEIGHT, 400, |index, sample| {
        let (line, thread) = ([0, 0, 0, 0, 1, 1, 1, 2, 2, 3][index / 2 % 10], index as u64 % 2);
        let is_store = line == 2 && thread == 1;
        sample.addr = HEAP + 64 * line + if line == 0 { 8 * thread } else { 0 };
        (sample.data_src, sample.weight) = if is_store {
            (L1_STORE, 0)
        } else if line == 3 && thread == 1 {
            (L2_LOAD, 9)
        } else {
            (HITM_LOAD, 99)
        };
        sample.ip = Program::within(is_store.into());
    });
    let report = Scratch::of(&simulation).report("mem");
    let lines: Vec<_> =
        rows(&report, "lines").iter().map(|line| json!([line["hitm"], line["sharing"]])).collect();
    assert_eq!(
        lines,
        [json!([160, "false"]), json!([120, "true"]), json!([40, "true"]), json!([20, "unknown"])]
    );
    assert_eq!(row(&report, "line_accesses", "symbol", "writer")["stores"], 40);
}

#[test]
fn without_load_samples_the_error_points_to_faults() {
    assert!(
        Scratch::clock(1, 1.0, Clock::default())
            .analyze("mem")
            .fails(1)
            .contains("rec -e minor-faults -c 1 -d")
    );
}
