//! `analyze convert`: what it writes, and that a dataset is never left half-written.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use pmulog_format::meta::Meaning;
use pmulog_tests::simulate::{Program, Simulation, scenarios};
use pmulog_tests::{Run, analyze, binary, compile, rec, report, repository, table};
use serde_json::{Value, json};

use crate::{Scratch, convert};

fn files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> =
        fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(|path| {
            if path.is_dir() { files(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] }
        })
        .collect()
}

/// Equal but for the rounding of sums taken in another order.
fn are_alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            (a.as_f64().unwrap() - b.as_f64().unwrap()).abs()
                <= 1e-9 * (1.0 + a.as_f64().unwrap().abs())
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_alike(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, own)| are_alike(own, &b[key]))
        }
        _ => a == b,
    }
}

#[test]
fn n_page_faults_are_n_rows() {
    let scratch = Scratch::new("faults.pmu");
    let program = compile("faults", scratch.directory.path(), &[]);
    rec()
        .args(["-e", "page-faults:u", "-c", "1", "-d", "-o"])
        .arg(&scratch.file)
        .arg("--")
        .arg(program)
        .arg("3000")
        .succeeds();
    let in_arena = |row: &&Vec<Value>| row[0].as_i64().unwrap() >> 30 == 0x2000000000 >> 30;
    assert_eq!(
        table(&scratch.converted(), "samples", &["addr"]).iter().filter(in_arena).count(),
        3000
    );
    let first = &scratch.report("mem --by symbol,data_mapping")["groups"][0];
    assert!(
        first["symbol"] == "touch_pages"
            && first["samples"] == 3000
            && first["mean_cycles"].is_null(),
        "{first}"
    );
}

#[test]
fn reports_are_the_same_before_and_after_converting() {
    let cases = [
        (
            scenarios::server(8, 10.0, 2000),
            &[
                "info",
                "counters --by package",
                "smi --from 2s",
                "freq --cpu 2-5",
                "profile --by stack --to 7s",
            ][..],
        ),
        (
            scenarios::numa_server(8, 1.0, 3000),
            &["mem --by page,tlb,snoop,thread,memory_node --pid 4242"],
        ),
    ];
    for (simulation, reports) in cases {
        let scratch = Scratch::of(&simulation);
        let dataset = scratch.converted();
        for words in reports {
            let (direct, stored) = (scratch.report(words), report(words, &dataset));
            assert!(are_alike(&direct, &stored), "{words}: {direct:#}\n{stored:#}");
        }
    }
}

#[test]
fn samples_among_more_processes_than_any_cache_holds_keep_their_own_mapping_and_thread() {
    let program = Program {
        event: Program::event(Meaning::CpuClock, 0),
        symbols: Program::binary(&["even", "odd"]),
        processes: 45_000,
        samples: 90_000,
        fill: Box::new(|_, _, sample| sample.ip = Program::within(sample.pid as usize / 1000 % 2)),
    };
    let scratch = Scratch::of(&Simulation { program: Some(program), ..Simulation::new(1, 1.0) });
    let dataset = scratch.converted();
    let keys = [
        ("mappings", "mapping_id", "pid"),
        ("threads", "thread_id", "tid"),
        ("symbols", "symbol_id", "symbol"),
    ];
    let [pids, tids, symbols] = keys.map(|(name, key, column)| {
        let rows = table(&dataset, name, &[key, column]);
        rows.into_iter().map(|row| (row[0].clone(), row[1].clone())).collect::<HashMap<_, _>>()
    });
    let samples =
        table(&dataset, "samples", &["pid", "tid", "mapping_id", "thread_id", "symbol_id"]);
    assert_eq!(samples.len(), 90_000);
    for row in samples {
        assert_eq!([&pids[&row[2]], &tids[&row[3]]], [&row[0], &row[1]]);
        assert_eq!(symbols[&row[4]], ["even", "odd"][row[0].as_u64().unwrap() as usize / 1000 % 2]);
    }
}

#[test]
fn the_columns_of_the_interface_are_there() {
    let scratch = Scratch::of(&scenarios::numa_server(2, 1.0, 10));
    let directory = scratch.converted();
    let samples = table(
        &directory,
        "samples",
        &[
            "host",
            "cpu",
            "pid",
            "tid",
            "event",
            "period",
            "recording",
            "time_ns",
            "ip",
            "addr",
            "weight",
            "source",
        ],
    );
    assert_eq!(
        json!(samples[1][..6]),
        json!(["simulated", 1, 4242, 4243, "cpu/mem-loads,ldlat=30/P", 1009])
    );
    let counters = table(
        &directory,
        "counters",
        &["event", "cpu", "delta", "enabled_ns", "running_ns", "value", "time_ns"],
    );
    let tsc = counters.iter().find(|row| row[0] == "msr/tsc/").unwrap();
    assert_eq!(json!(tsc[1..6]), json!([0, 200_000_000, 100_000_000, 100_000_000, 2e8]));
}

#[test]
fn a_log_or_a_perf_data_file_that_has_grown_is_counted_once() {
    let scratch = Scratch::new("growing");
    let dataset = scratch.path("data");
    let convert_as = |content: &[u8]| {
        fs::write(&scratch.file, content).unwrap();
        convert([&scratch.file], &dataset);
    };
    let log = |seconds: u32, count: u32| -> String {
        (1..=seconds)
            .map(|second| format!("{second}.000000000,{count},,page-faults,1000000000,100.00,,\n"))
            .collect()
    };
    for (seconds, count) in [(2, 100), (3, 7), (5, 100), (9, 100), (9, 100)] {
        convert_as(log(seconds, count).as_bytes());
    }
    assert_eq!(report("counters", &dataset)["totals"][0]["value"], 9 * 100 + 3 * 7);
    assert_eq!(table(&dataset, "counters", &["value"]).len(), 9 + 3);

    let program = Some(scenarios::loads(Program::binary(&["main"]), 500));
    Simulation { program, ..Simulation::new(2, 1.0) }.write_perf_data(&scratch.file);
    let whole = fs::read(&scratch.file).unwrap();
    // Until perf ends, its header gives the data no size.
    let mut unfinished = whole[..whole.len() / 2].to_vec();
    unfinished[48..56].fill(0);
    convert_as(&unfinished);
    assert!(!table(&dataset, "samples", &["ip"]).is_empty());
    convert_as(&whole);
    assert_eq!(table(&dataset, "samples", &["ip"]).len(), 500);
}

#[test]
fn converting_twice_changes_nothing_and_a_grown_file_replaces_its_start() {
    let scratch = Scratch::of(&scenarios::server(2, 5.0, 20_000));
    let (whole, dataset) = (fs::read(&scratch.file).unwrap(), scratch.path("data"));
    fs::write(scratch.path("growing.pmu"), &whole[..whole.len() * 2 / 3]).unwrap();
    convert([scratch.path("growing.pmu")], &dataset);
    assert_eq!(report("info", &dataset)["summary"]["complete"], false);
    let before = files(&scratch.converted());
    convert([&scratch.file, &scratch.path("growing.pmu")], &dataset);
    assert!(files(&dataset) == before);
    assert_eq!(table(&dataset, "samples", &["cpu"]).len(), 20_000);
}

#[test]
fn several_processes_add_at_once_and_past_a_bad_input() {
    let scratch = Scratch::new("hosts");
    fs::create_dir(&scratch.file).unwrap();
    (0..6).for_each(|number| {
        scenarios::fleet_host(number, 1.0).write(&scratch.file.join(format!("{number}.pmu")))
    });
    fs::write(scratch.file.join("3-notes.txt"), "not a recording").unwrap();
    let children: Vec<_> = (0..3)
        .map(|_| scratch.analyze("convert -o data").stderr(Stdio::piped()).spawn().unwrap())
        .collect();
    for output in children.into_iter().map(|child| child.wait_with_output().unwrap()) {
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("3-notes.txt")
        );
    }
    assert_eq!(table(&scratch.path("data"), "recordings", &["host"]).len(), 6);
    assert_eq!(table(&scratch.path("data"), "intervals", &["cpu"]).len(), 6 * 4 * 10);
}

#[test]
fn a_killed_or_starved_conversion_leaves_nothing_half_written() {
    let scratch = Scratch::of(&scenarios::numa_server(2, 1.0, 60_000));
    let dataset = scratch.path("data");
    let published = || {
        files(&dataset)
            .into_iter()
            .filter(|(path, _)| path.extension().is_some_and(|it| it == "parquet"))
    };
    // A limit on the size of files stands in for a full disk.
    let script = "trap '' XFSZ; ulimit -f 100; exec \"$0\" convert \"$1\" -o \"$2\"";
    let error = Command::new("sh")
        .args(["-c", script])
        .args([&binary("analyze"), &scratch.file, &dataset])
        .fails(1);
    assert!(error.contains("File too large") && published().count() == 0, "{error}");
    for milliseconds in [20, 150, 400] {
        let mut child = scratch.analyze("convert -o data").stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(milliseconds));
        child.kill().and(child.wait()).unwrap();
        assert!(published().all(|(_, bytes)| bytes.ends_with(b"PAR1")));
    }
    assert_eq!(table(&scratch.converted(), "samples", &["cpu"]).len(), 60_000);
}

#[test]
fn a_recordings_id_cannot_name_a_place_outside_the_dataset() {
    let scratch = Scratch::with(&scenarios::server(1, 1.0, 0), |frames| {
        let checkpoint = pmulog_format::meta::Checkpoint {
            recording: "../../../escaped".into(),
            ..frames.checkpoint.clone()
        };
        frames.json(pmulog_format::frame::Kind::CHECKPOINT, 0, json!(checkpoint));
    });
    let dataset = scratch.converted();
    assert!(
        files(scratch.directory.path())
            .iter()
            .all(|(path, _)| path.starts_with(&dataset) || *path == scratch.file)
    );
}

#[test]
fn rotated_files_are_one_recording() {
    let scratch = Scratch::new("rotated");
    fs::create_dir(&scratch.file).unwrap();
    let program = compile("faults", scratch.directory.path(), &[]);
    let script = format!("for n in 1 2 3 4; do {} 500; sleep 0.3; done", program.display());
    let words = ["-e", "page-faults:u", "-c", "1", "--rotate-every", "400ms", "-o"];
    rec().args(words).arg(&scratch.file).args(["--", "sh", "-c", &script]).succeeds();
    let parts = files(&scratch.file);
    let ends = analyze().args(["info", "--format", "json"]).args([&parts[0].0, &parts[2].0]).json();
    crate::assert_says(&ends, "between the given files");
    assert!(crate::rows(&scratch.report("info"), "gaps").is_empty());
    for input in [scratch.file.clone(), scratch.converted()] {
        assert_eq!(report("info", &input)["summary"]["recordings"], 1);
        assert_eq!(
            crate::row(&report("profile", &input), "functions", "symbol", "touch_pages")["samples"],
            2000
        );
    }
}

#[test]
fn the_files_of_format_version_1_open() {
    for entry in fs::read_dir(repository().join("format/tests/golden")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "pmu") {
            let scratch = Scratch::new("data");
            convert([&path], &scratch.file);
            let summary = &analyze().arg(&path).args(["--format", "json"]).json()["summary"];
            assert!(
                summary["complete"] == true
                    && summary["samples"] == table(&scratch.file, "samples", &["ip"]).len(),
                "{summary}"
            );
        }
    }
}

#[test]
fn a_dataset_of_version_1_opens_whole() {
    let dataset = repository().join("tests/golden/dataset-1");
    // What the two scenarios plant: 40 samples each, and 4 s with SMIs of 112 µs and 1.9 ms.
    assert_eq!(report("info", &dataset)["summary"]["samples"], 80);
    assert_eq!(report("mem", &dataset)["summary"]["loads"], 40);
    let profile = report("profile -e cpu-clock", &dataset);
    assert_eq!(
        crate::row(&profile, "functions", "symbol", "main")["inclusive_percent"]
            .as_f64()
            .map(f64::round),
        Some(100.0)
    );
    assert_eq!(
        crate::row(&report("counters", &dataset), "totals", "event", "msr/tsc/")["value"],
        2 * 5 * 2_000_000_000u64
    );
    for name in ["smi", "fleet"] {
        assert_eq!(report(name, &dataset)["summary"]["smi_count"], 4);
    }
    assert_eq!(report("freq", &dataset)["summary"]["method"], "aperf/mperf");
}
