//! Shares of time and cycles, against planted truths and `perf report`.

use std::collections::BTreeMap;
use std::process::Command;

use pmulog_format::chunk::{Detail, Sideband};
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::CALLCHAIN;
use pmulog_tests::simulate::{Clock, Program, SECOND, START, Sample, Simulation};
use pmulog_tests::{Run, assert_near, corpus, perf, report};

use crate::{Scratch, assert_says, number, row, rows};

fn program(
    meaning: Meaning,
    fields: u64,
    samples: usize,
    fill: impl Fn(usize, &mut Sample) + 'static,
) -> Option<Program> {
    let symbols = Program::binary(&["main", "wake", "work", "leaf"]);
    let fill =
        Box::new(move |index, _: &mut fastrand::Rng, sample: &mut Sample| fill(index, sample));
    Some(Program { event: Program::event(meaning, fields), symbols, processes: 1, samples, fill })
}

#[test]
fn functions_rank_by_period_and_a_tenth_of_duty_is_nine_tenths_idle() {
    let program = program(Meaning::Cycles, 0, 1001, |index, sample| {
        (sample.ip, sample.period) =
            if index == 500 { (Program::within(2), 1_000_000) } else { (Program::within(1), 1) };
    });
    let clock = Some(Clock { busy: Box::new(|_, _| 0.1), ..Clock::default() });
    let report =
        Scratch::of(&Simulation { program, clock, ..Simulation::new(1, 2.0) }).report("profile");
    assert_eq!(report["functions"][0]["symbol"], "work");
    assert_near(&report["functions"][0]["percent"], 100.0 / 1.001, 1e-6);
    assert_near(&report["summary"]["idle_percent"], 90.0, 0.1);
    let shares = ["code", "idle", "smm", "stolen", "unknown"]
        .map(|part| report["summary"][format!("{part}_percent")].as_f64());
    assert!((shares.iter().flatten().sum::<f64>() - 100.0).abs() < 1e-9);
}

#[test]
fn time_and_cycles_differ_by_the_clock_speed_of_the_moment() {
    // `wake` runs for a second at 1 GHz, and `work` for a second at 3 GHz.
    for meaning in [Meaning::Cycles, Meaning::CpuClock] {
        let program = program(meaning, 0, 200, move |index, sample| {
            sample.ip = Program::within(1 + index / 100);
            sample.period =
                if meaning == Meaning::Cycles && index >= 100 { 30_000_000 } else { 10_000_000 };
        });
        let clock = Some(Clock {
            mhz: Box::new(|_, at_s| if at_s < 1.0 { 1000.0 } else { 3000.0 }),
            ..Clock::default()
        });
        let scratch = Scratch::of(&Simulation { program, clock, ..Simulation::new(1, 2.0) });
        for input in [scratch.file.clone(), scratch.converted()] {
            let report = report("profile", input);
            assert_near(&row(&report, "functions", "symbol", "work")["time_percent"], 50.0, 0.1);
            assert_near(&row(&report, "functions", "symbol", "work")["cycles_percent"], 75.0, 0.1);
        }
    }
}

#[test]
fn a_throttled_span_is_unknown_and_not_idle() {
    let program = program(Meaning::CpuClock, 0, 150, |index, sample| {
        (sample.time_ns, sample.period) =
            (START.time_ns + index as u64 * SECOND / 100, SECOND / 100);
        (sample.ip, sample.pid) =
            if index % 3 == 0 { (Program::within(2), sample.pid) } else { (1 << 63, 0) };
    });
    let throttle = Sideband {
        time_ns: START.time_ns + 3 * SECOND / 2,
        cpu: Some(0),
        pid: 0,
        tid: 0,
        detail: Detail::Throttle { event: Some(0) },
    };
    let report = Scratch::with(&Simulation { program, ..Simulation::new(1, 2.0) }, |frames| {
        frames.chunk(0, &[throttle][..])
    })
    .report("profile");
    for (part, percent) in
        [("code_percent", 25.0), ("idle_percent", 50.0), ("unknown_percent", 25.0)]
    {
        assert_near(&report["summary"][part], percent, 1e-6);
    }
    assert_says(&report, "throttled");
    assert_near(&row(&report, "functions", "symbol", "work")["time_percent"], 100.0, 1e-6);
}

#[test]
fn cycles_alone_cannot_tell_idle_time() {
    let program = program(Meaning::Cycles, 0, 10, |_, sample| sample.ip = Program::within(2));
    let report = Scratch::of(&Simulation { program, ..Simulation::new(1, 2.0) }).report("profile");
    assert!(
        report["summary"]["idle_percent"].is_null()
            && report["functions"][0]["time_percent"].is_null()
    );
    assert_says(&report, "Idle time is not known");
}

#[test]
fn recursion_counts_once_and_stacks_fold() {
    let program = program(Meaning::Cycles, CALLCHAIN, 100, |index, sample| {
        let (own, callers): (_, &[usize]) =
            if index % 4 == 0 { (1, &[0]) } else { (3, &[2, 2, 0]) };
        (sample.ip, sample.period) = (Program::within(own), 10);
        sample
            .callers
            .extend(callers.iter().map(|&function| Program::within(function) + index as u64 % 7));
    });
    let scratch = Scratch::of(&Simulation { program, ..Simulation::new(2, 1.0) });
    for input in [scratch.file.clone(), scratch.converted()] {
        let report = report("profile --by cpu,symbol", &input);
        for (symbol, own, inclusive) in
            [("main", 0.0, 100.0), ("work", 0.0, 75.0), ("leaf", 75.0, 75.0)]
        {
            let function = row(&report, "functions", "symbol", symbol);
            assert_near(&function["percent"], own, 1e-9);
            assert_near(&function["inclusive_percent"], inclusive, 1e-9);
        }
        assert!(report["groups"][0]["cpu"] == 1 && report["groups"][0]["samples"] == 50);
        let folded = pmulog_tests::analyze().args(["profile", "--folded"]).arg(&input).succeeds();
        assert_eq!(folded, "server;main;work;work;leaf 750\nserver;main;wake 250\n");
    }
}

#[test]
fn shares_of_real_recordings_agree_with_perf_report() {
    let (Some(perf), Some(file)) = (perf(), corpus("cycles/sandybridge-callgraph.data")) else {
        return;
    };
    let arguments =
        ["report", "--stdio", "-f", "-q", "--no-children", "-g", "none", "--sort", "cpu", "-i"];
    let text = Command::new(perf).args(arguments).arg(&file).succeeds();
    let share = |line: &str| {
        let (percent, cpu) = line.split_once('%')?;
        Some((cpu.trim().parse::<i64>().ok()?, percent.trim().parse::<f64>().ok()?))
    };
    let expected: BTreeMap<i64, f64> = text.lines().filter_map(share).collect();
    let report = report("profile --by cpu", file);
    assert_eq!(rows(&report, "groups").len(), expected.len());
    for (cpu, percent) in expected {
        assert!((number(&row(&report, "groups", "cpu", cpu)["percent"]) - percent).abs() < 0.011);
    }
}

#[test]
fn a_profile_of_whole_cpus_brings_the_idle_time_along() {
    let scratch = Scratch::new("run.pmu");
    let ran = pmulog_tests::rec()
        .args(["--profile", "-a", "--no-symbols", "--duration", "300ms", "-o"])
        .arg(&scratch.file)
        .output()
        .unwrap();
    if !ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains("paranoid") {
        return pmulog_tests::skip("needs the right to watch whole CPUs");
    }
    assert_eq!(scratch.report("profile")["summary"]["method"], "kernel accounting");
}
