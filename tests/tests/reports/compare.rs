//! `diff` and `fleet`.

use pmulog_tests::simulate::scenarios::{self, BAD_BIOS, SLOW_HOST};
use pmulog_tests::simulate::{Clock, Simulation};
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
fn more_inputs_than_descriptors_are_read() {
    let scratch = Scratch::new("hosts");
    std::fs::create_dir(&scratch.file).unwrap();
    (0..40).for_each(|number| {
        scenarios::fleet_host(number, 0.2).write(&scratch.file.join(format!("{number}.pmu")))
    });
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -n 32; RAYON_NUM_THREADS=2 exec \"$0\" smi --format json \"$1\""]);
    assert_eq!(shell.args([&pmulog_tests::binary("analyze"), &scratch.file]).json()["summary"]["duration_s"].as_f64().map(f64::round), Some(8.0));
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
