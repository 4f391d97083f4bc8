//! `diff` and `fleet`.

use std::collections::HashMap;

use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::BRANCH_STACK;
use pmulog_tests::simulate::scenarios::{self, BAD_BIOS, SLOW_HOST};
use pmulog_tests::simulate::{Clock, Program, Sample, Simulation};
use pmulog_tests::{Run, analyze, assert_near, report};
use serde_json::Value;

use crate::{Scratch, assert_says, notices, number, row, rows};

fn steady(seed: u64, mhz: f64, bios: &str) -> Scratch {
    let smis = scenarios::periodic(0.1 * seed as f64, 0.7, 11, 100.0);
    let clock = Clock {
        mhz: Box::new(move |_, _| mhz),
        busy: Box::new(|_, _| 0.6),
        jitter: 0.02,
        smis,
        ..Clock::default()
    };
    let mut simulation = Simulation { clock: Some(clock), seed, ..scenarios::server(2, 8.0, 2000) };
    simulation.checkpoint.machine.bios_version = Some(bios.into());
    Scratch::of(&simulation)
}

fn diff(before: &Scratch, after: &Scratch) -> Value {
    analyze().arg("diff").args([&before.file, &after.file]).args(["--format", "json"]).json()
}

#[test]
fn noise_is_no_change_and_a_slower_clock_is_one() {
    let before = steady(1, 3000.0, "1.0");
    let same = diff(&before, &steady(2, 3000.0, "1.0"));
    assert!(
        same["summary"]["changed"] == 0
            && number(&same["summary"]["compared"]) > 10.0
            && rows(&same, "setup").is_empty(),
        "{same:#}"
    );
    let slower = diff(&before, &steady(3, 2500.0, "2.0"));
    let speed = row(&slower, "changes", "figure", "busy_mhz");
    assert!(
        speed["verdict"] == "changed"
            && (number(&speed["low"])..number(&speed["high"])).contains(&-500.0),
        "{speed}"
    );
    assert_eq!(row(&slower, "changes", "figure", "smm_percent")["verdict"], "no change");
    assert_eq!(row(&slower, "setup", "fact", "bios")["after"], "2.0");
}

#[test]
fn each_figure_is_the_one_that_its_report_gives() {
    let symbols = || Program::binary(&["first", "second", "third"]);
    let programs = [scenarios::stacks(symbols(), 3000, 0), scenarios::loads(symbols(), 3000)];
    for program in programs {
        let scratch =
            Scratch::of(&Simulation { program: Some(program), ..scenarios::server(8, 20.0, 0) });
        let mut reports = HashMap::new();
        let changes = scratch.analyze("diff --from 1s --format json").arg(&scratch.file).json();
        assert!(rows(&changes, "changes").len() > 9, "{changes:#}");
        for change in rows(&changes, "changes") {
            let [kind, figure] = ["report", "figure"].map(|key| change[key].as_str().unwrap());
            let report =
                reports.entry(kind).or_insert_with(|| scratch.report(&format!("{kind} --from 1s")));
            let own = match figure.split_once(": ") {
                None => &report["summary"][figure],
                Some((source, column)) if kind == "mem" => {
                    &row(report, "sources", "source", source)[column]
                }
                Some((function, column)) => {
                    &row(report, "functions", "symbol", function.split(" of ").next().unwrap())
                        [column]
                }
            };
            assert_near(&change["before"], number(own), 1e-9);
        }
    }
}

#[test]
fn planted_changes_in_samples_are_found_within_a_run_and_between_runs() {
    // The first function takes `share` of the samples, and a tenth of that share is mispredicted.
    let runs = |count: u64, share: f64| {
        let scratch = Scratch::new("runs");
        std::fs::create_dir(&scratch.file).unwrap();
        for seed in 0..count {
            let fill = Box::new(move |_, random: &mut fastrand::Rng, sample: &mut Sample| {
                sample.ip = Program::within(usize::from(random.f64() >= share));
                let flags = if random.f64() < share / 10.0 { 1 } else { 2 };
                sample.branches.push([sample.ip, sample.ip + 8, flags]);
            });
            let event = Program::event(Meaning::Cycles, BRANCH_STACK);
            let symbols = Program::binary(&["first", "second"]);
            let program = Some(Program { event, symbols, processes: 1, samples: 8000, fill });
            Simulation { program, seed, ..Simulation::new(1, 1.0) }
                .write(&scratch.file.join(format!("{seed}.pmu")));
        }
        scratch
    };
    for count in [1, 5] {
        let changes = diff(&runs(count, 0.2), &runs(count, 1.0));
        let planted = [
            ("first of cycles: percent", 80.0),
            ("second of cycles: percent", -80.0),
            ("mispredicted_percent", 8.0),
        ];
        for (figure, truth) in planted {
            let change = row(&changes, "changes", "figure", figure);
            let interval = number(&change["low"])..number(&change["high"]);
            assert!(change["verdict"] == "changed" && interval.contains(&truth), "{change}");
        }
    }
}

#[test]
fn a_large_difference_within_the_noise_is_not_called_no_change() {
    let run = |mhz: fn(f64) -> f64| {
        Scratch::clock(
            1,
            8.0,
            Clock { mhz: Box::new(move |_, at_s| mhz(at_s)), ..Clock::default() },
        )
    };
    let changes = diff(&run(|_| 3000.0), &run(|at_s| if at_s < 4.0 { 3000.0 } else { 2000.0 }));
    assert_eq!(row(&changes, "changes", "figure", "busy_mhz")["verdict"], "cannot tell");
}

#[test]
fn logs_that_sum_over_cpus_are_compared() {
    let log = |smis: u32, faults: u32| {
        let scratch = Scratch::new("stat.csv");
        let interval = |second: u32| {
            let row = |event, count| {
                format!("{second}.000000000,S0,4,{count},,{event},4000000000,100.00,,\n")
            };
            row("msr/smi/", 4 * (smis + second % 2)) + &row("page-faults", faults + second)
        };
        std::fs::write(&scratch.file, (1..=16).map(interval).collect::<String>()).unwrap();
        scratch
    };
    let changes = diff(&log(2, 1000), &log(9, 1001));
    let smis = row(&changes, "changes", "figure", "smis_per_s");
    assert!(
        smis["before"] == 2.5 && smis["after"] == 9.5 && smis["verdict"] == "changed",
        "{smis}"
    );
    assert_eq!(row(&changes, "changes", "figure", "page-faults: per_s")["verdict"], "no change");
}

#[test]
fn many_inputs_exhaust_neither_descriptors_nor_a_stack() {
    let scratch = Scratch::new("hosts");
    std::fs::create_dir(&scratch.file).unwrap();
    (0..200).for_each(|number| {
        scenarios::fleet_host(number, 0.2).write(&scratch.file.join(format!("{number}.pmu")))
    });
    let summary = |report: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("ulimit -n 48; exec \"$0\" {report} --format json \"$1\"")]);
        shell.env("RAYON_NUM_THREADS", "2").env("POLARS_MAX_THREADS", "2");
        shell.args([&pmulog_tests::binary("analyze"), &scratch.file]).json()["summary"].take()
    };
    assert_eq!(number(&summary("smi")["duration_s"]).round(), 40.0);
    assert_eq!(summary("fleet")["hosts"], 200);
}

#[test]
fn the_bad_bios_and_the_slow_host_are_found() {
    let scratch = Scratch::new("hosts");
    std::fs::create_dir(&scratch.file).unwrap();
    (0..40).for_each(|number| {
        scenarios::fleet_host(number, 5.0).write(&scratch.file.join(format!("{number}.pmu")))
    });
    let dataset = scratch.converted();
    let fleet = report("fleet --by bios", &dataset);
    assert_says(&fleet, &format!("bios {BAD_BIOS} (4 hosts)"));
    let [outlier] = rows(&fleet, "outliers") else { panic!("{:#}", fleet["outliers"]) };
    assert!(
        outlier["host"] == SLOW_HOST
            && outlier["figure"] == "busy_mhz"
            && notices(&fleet).len() == 2,
        "{:#}",
        fleet["findings"]
    );
    let bad = row(&fleet, "groups", "bios", BAD_BIOS);
    assert_eq!(bad["smi_count"], 4 * 5);
    assert_near(&bad["smm_percent"], 0.09, 5.0);
    assert_eq!(report("fleet --by rack", &dataset)["groups"][0]["rack"], "r0");
    assert!(analyze().args(["fleet", "--by", "rakc"]).arg(&dataset).fails(1).contains("rack"));
}
