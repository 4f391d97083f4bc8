//! Large inputs give small pages, in which the one bad moment still shows.

use pmulog_tests::assert_near;
use pmulog_tests::simulate::{Clock, Program, SECOND, Simulation, scenarios};
use serde_json::Value;

use crate::{column, data, page};

fn page_of(simulation: &Simulation) -> String {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("run.pmu");
    simulation.write(&file);
    page(&file, "")
}

fn unpacked(base64: &Value) -> Vec<u16> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap();
    bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect()
}

#[test]
fn one_slow_interval_and_one_long_smi_survive_thinning() {
    const SECONDS: f64 = 2000.0;
    let mut smis = scenarios::periodic(0.05, 0.2, 9999, 100.0);
    smis[7001].1 = 4_000_000;
    let is_slow = |cpu, at_s| cpu == 1 && (777.7..777.8).contains(&at_s);
    let mhz = Box::new(move |cpu, at_s| if is_slow(cpu, at_s) { 900.0 } else { 3000.0 });
    let clock = Clock { smis, mhz, stagger: 0.0, ..Clock::default() };
    let data = data(&page_of(&Simulation { clock: Some(clock), ..Simulation::new(2, SECONDS) }));
    let timeline = &data["timelines"][0];

    let [steady, dipped] = [0, 1].map(|cpu| unpacked(&timeline["rows"][cpu]["lowest_mhz"]));
    assert!(dipped.len() * 4 < 20_000, "steps are several intervals long");
    assert!(steady.iter().all(|&mhz| mhz > 2900));
    let slow: Vec<usize> = (0..dipped.len()).filter(|&step| dipped[step] < 1000).collect();
    assert_eq!(slow, [(777.75 / SECONDS * dipped.len() as f64) as usize]);

    let marks = timeline["smis"].as_array().unwrap();
    assert!(marks.len() < 9999 / 2);
    assert_eq!(marks.iter().map(|mark| 1 + mark[3].as_u64().unwrap()).sum::<u64>(), 9999);
    let is_long = |us: &Value| us.as_f64().unwrap() > 200.0;
    let [long] = marks.iter().filter(|mark| is_long(&mark[1])).collect::<Vec<_>>()[..] else {
        panic!("one SMI is long")
    };
    assert_near(&long[0], 1400.25, 0.01);
    assert_near(&long[1], 4000.0, 1.0);

    let costs = column(&data, "smi", "smis", "cost_us");
    assert!(costs.len() < 9999);
    assert_eq!(data["reports"]["smi"]["tables"]["smis"]["height"], 9999);
    assert_eq!(costs.into_iter().filter(|us| is_long(us)).count(), 1);
    let buckets = data["smi_lengths"].as_array().unwrap();
    assert_eq!(buckets.iter().map(|bucket| bucket[2].as_u64().unwrap()).sum::<u64>(), 9999);
}

/// Every part of the page is at its limit: the steps, the marks, the tables and the flame graph.
#[test]
fn a_page_that_is_full_in_every_part_is_under_2_mb() {
    let names: Vec<String> = (0..5000).map(|at| format!("f{at}<{}>", "<T>, ".repeat(30))).collect();
    let binary = Program::binary(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let smis = scenarios::periodic(0.01, 0.07, 6000, 100.0);
    let page = page_of(&Simulation {
        clock: Some(Clock { smis, jitter: 0.01, ..Clock::default() }),
        program: Some(scenarios::stacks(binary, 20_000, 12)),
        ..Simulation::new(27, 420.0)
    });
    assert!((1_500_000..2_000_000).contains(&page.len()), "{} bytes", page.len());
    let flame = &data(&page)["flame"];
    assert!(flame["left_out_period"].is_number());
    assert_eq!(flame["frames"][0][3], 20_000);
}

#[test]
#[ignore = "takes minutes without optimisation"]
fn hours_of_256_cpus_are_under_10_mb() {
    let mut simulation = scenarios::server(256, 3.0 * 3600.0, 2_000_000);
    simulation.clock.as_mut().unwrap().interval_ns = SECOND;
    let bytes = page_of(&simulation).len();
    assert!(bytes < 10_000_000, "{bytes} bytes");
}
