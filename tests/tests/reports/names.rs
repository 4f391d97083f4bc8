//! Names and source lines of real programs, from recordings and from files of the same build.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use pmulog_format::chunk::{Detail, Mapping, Sideband};
use pmulog_tests::simulate::{CODE, PID, Simulation, scenarios};
use pmulog_tests::{Run, compile, perf, program_source, rec};
use serde_json::Value;

use crate::{Scratch, number, row, rows};

const FAULTS: [&str; 5] = ["-e", "page-faults:u", "-c", "1", "-o"];

fn heaviest(report: &Value) -> &str {
    report["functions"][0]["symbol"].as_str().unwrap()
}

#[test]
fn names_travel_with_the_recording() {
    let scratch = Scratch::new("run.pmu");
    let program = compile("faults", scratch.directory.path(), &[]);
    rec().args(FAULTS).arg(&scratch.file).arg("--").arg(&program).arg("2000").succeeds();
    compile("faults", scratch.directory.path(), &["-Dtouch_pages=other_build"]);
    assert_eq!(heaviest(&scratch.report("profile")), "touch_pages");
    fs::remove_file(program).unwrap();
    assert_eq!(heaviest(&scratch.report("profile")), "touch_pages");
}

#[test]
fn without_stored_names_only_the_same_build_gives_them_and_lines() {
    let scratch = Scratch::new("run.pmu");
    let program = compile("faults", scratch.directory.path(), &["-g"]);
    rec()
        .arg("--no-symbols")
        .args(FAULTS)
        .arg(&scratch.file)
        .arg("--")
        .arg(&program)
        .arg("2000")
        .succeeds();
    let source = fs::read_to_string(program_source("faults")).unwrap();
    let line = source.lines().position(|line| line.contains("window[offset] = 1")).unwrap() + 1;
    let report = scratch.report("profile --by line");
    assert_eq!(heaviest(&report), "touch_pages");
    assert!(
        report["groups"][0]["line"].as_str().unwrap().ends_with(&format!("faults.c:{line}")),
        "{}",
        report["groups"][0]
    );

    fs::create_dir_all(scratch.path("builds/old")).unwrap();
    fs::rename(&program, scratch.path("builds/old/any-name")).unwrap();
    compile("faults", scratch.directory.path(), &["-Dtouch_pages=other_build"]);
    assert!(heaviest(&scratch.report("profile")).starts_with("faults["));
    assert_eq!(
        heaviest(&scratch.analyze("profile --symbols builds --format json").json()),
        "touch_pages"
    );
}

#[test]
fn function_shares_agree_with_perf_report() {
    let Some(perf) = perf() else { return };
    let scratch = Scratch::new("perf.data");
    let program = compile("faults", scratch.directory.path(), &[]);
    let record = [
        "record",
        "-q",
        "--buildid-mmap",
        "--no-bpf-event",
        "-e",
        "page-faults:u",
        "-F",
        "2000",
        "-g",
        "-o",
    ];
    Command::new(&perf)
        .args(record)
        .arg(&scratch.file)
        .arg(program)
        .args(["20000", "2"])
        .succeeds();
    let text = Command::new(perf)
        .args(["report", "--stdio", "-q", "--no-children", "-g", "none", "--sort", "sym", "-i"])
        .arg(&scratch.file)
        .succeeds();
    let line = text.lines().find(|line| line.contains("touch_pages")).unwrap();
    let percent: f64 = line.split('%').next().unwrap().trim().parse().unwrap();
    assert!(
        (number(&row(&scratch.report("profile"), "functions", "symbol", "touch_pages")["percent"])
            - percent)
            .abs()
            < 0.1
    );
}

#[test]
fn a_path_in_a_recording_never_makes_it_wait_or_read_a_device() {
    let places = Scratch::new("pipe");
    Command::new("mkfifo").arg(&places.file).succeeds();
    symlink("/dev/zero", places.path("link")).unwrap();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for path in [places.file.clone(), places.path("link"), places.path(""), "/proc/self/mem".into()]
    {
        let mut simulation = Simulation { clock: None, ..scenarios::server(1, 1.0, 20) };
        simulation.checkpoint.machine.host = Some(host.trim().into());
        let map = |(start, build_id): (u64, Vec<u8>)| {
            let mapping = Mapping {
                start,
                length: 0xc000,
                executable: true,
                path: path.display().to_string(),
                build_id,
                ..Mapping::default()
            };
            Sideband { time_ns: 1, cpu: None, pid: PID, tid: PID, detail: Detail::Map(mapping) }
        };
        let maps = [(CODE, vec![7; 20]), (CODE + 0xc000, Vec::new())].map(map);
        let report = Scratch::with(&simulation, |frames| frames.chunk(0, &maps[..]))
            .report("profile --by line");
        assert!(
            rows(&report, "functions")
                .iter()
                .all(|function| function["symbol"].as_str().unwrap().contains("+0x"))
        );
    }
}
