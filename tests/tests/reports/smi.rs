//! The passive method on simulated counters, and the witness on planted gaps.

use pmulog_format::chunk::Stall;
use pmulog_format::meta::Witness;
use pmulog_tests::simulate::scenarios::periodic;
use pmulog_tests::simulate::{Clock, SECOND, START, Simulation};
use pmulog_tests::{Run, assert_near};
use serde_json::{Value, json};

use crate::{Scratch, assert_says, number, rows};

/// Mostly idle CPUs whose speeds change, read at staggered moments.
fn difficult(smis: Vec<(u64, u64)>) -> Clock {
    Clock {
        interval_ns: SECOND / 100,
        busy: Box::new(|cpu, at_s| if cpu == 0 { 0.5 + 0.4 * at_s.sin() } else { 0.02 }),
        mhz: Box::new(|cpu, at_s| {
            [1200.0, 3400.0, 2300.0][(at_s / 1.7 + f64::from(cpu)) as usize % 3]
        }),
        jitter: 0.01,
        stagger: 0.9,
        smis,
        ..Clock::default()
    }
}

#[test]
fn lengths_period_and_share_survive_every_flaw_of_the_counters() {
    for (seed, length_us) in [(1, 40.0), (2, 112.0), (3, 1900.0)] {
        let clock = Some(difficult(periodic(0.1003, 0.2537, 39, length_us)));
        let report =
            Scratch::of(&Simulation { clock, seed, ..Simulation::new(8, 10.0) }).report("smi");
        let summary = &report["summary"];
        assert_eq!((&summary["smi_count"], rows(&report, "smis").len()), (&json!(39), 39));
        assert_near(&summary["p50_us"], length_us, 2.0);
        assert_near(&summary["max_us"], length_us, 2.0);
        assert_near(&summary["period_ms"], 253.7, 2.0);
        assert_near(&summary["smm_percent"], 39.0 * length_us / 1e5, 3.0);
        assert_near(&summary["cpu_time_lost_ms"], 8.0 * 39.0 * length_us / 1e3, 3.0);
        assert!(
            rows(&report, "smis")
                .iter()
                .all(|smi| smi["method"] == "estimated" && smi["cpus"] == 8)
        );
    }
}

#[test]
fn two_families_are_told_apart() {
    let mut smis = periodic(0.5, 2.0, 10, 112.0);
    smis.extend([1.13, 9.21, 11.77].map(|at_s| ((at_s * 1e9) as u64, 1_900_000)));
    smis.sort_unstable();
    let report = Scratch::clock(2, 20.0, difficult(smis)).report("smi");
    assert_near(&report["summary"]["period_ms"], 2000.0, 2.0);
    assert_says(&report, "every 2.00 s, 112 µs; 3 irregular, 1.90 ms");
    assert_eq!(report["summary"]["bios"], "1.4.2");
    assert!(report["smis"][0]["wall_time"].as_str().unwrap().starts_with("2027-01-03T10:00:00."));
}

#[test]
fn without_smis_the_wake_up_bias_costs_nothing() {
    let summary = &Scratch::clock(4, 5.0, difficult(Vec::new())).report("smi")["summary"];
    assert_eq!(
        [&summary["smi_count"], &summary["smm_percent"], &summary["max_us"]],
        [&json!(0), &json!(0), &Value::Null]
    );
    assert!(number(&summary["noise_floor_us"]) > 0.0);
}

#[test]
fn unfrozen_counters_give_the_count_and_no_cost() {
    for flag in [None, Some(false), Some(true)] {
        let clock = Clock { frozen: false, ..difficult(periodic(0.1, 0.25, 19, 500.0)) };
        let mut simulation = Simulation { clock: Some(clock), ..Simulation::new(4, 5.0) };
        simulation.checkpoint.machine.freeze_on_smi = flag;
        let scratch = Scratch::of(&simulation);
        let report = scratch.report("smi");
        assert_eq!(report["summary"]["smi_count"], 19);
        assert!(
            ["smm_percent", "p50_us", "max_us"].iter().all(|key| report["summary"][key].is_null()),
            "{report:#}"
        );
        assert_says(&report, "not measured");
        assert!(scratch.analyze("smi --fail-over 150us").fails(1).contains("cannot tell"));
    }
}

#[test]
fn two_in_one_interval_are_a_mean_with_a_bound() {
    let smis = vec![(2_020_000_000, 100_000), (2_060_000_000, 300_000)];
    let scratch = Scratch::clock(2, 5.0, Clock { smis, ..Clock::default() });
    let report = scratch.report("smi");
    assert_eq!(report["smis"][1]["method"], "mean of several");
    assert_near(&report["smis"][1]["cost_us"], 200.0, 2.0);
    assert_near(&report["summary"]["max_at_most_us"], 400.0, 2.0);
    scratch.analyze("smi --fail-over 150us").exits(3);
    scratch.analyze("smi --fail-over 250us").exits(1);
    scratch.analyze("smi --fail-over 450us").exits(0);
}

#[test]
fn a_burst_is_found_and_filters_narrow_the_count() {
    let smis = [periodic(1.0, 0.021, 5, 100.0), periodic(7.0, 1.0, 2, 100.0)].concat();
    let scratch =
        Scratch::clock(2, 10.0, Clock { interval_ns: SECOND / 100, smis, ..Clock::default() });
    assert_eq!(scratch.report("smi")["bursts"][0]["smis"], 5);
    assert_eq!(scratch.report("smi --from 5s --cpu 1")["summary"]["smi_count"], 2);
    assert_eq!(scratch.report("smi --to 5s")["summary"]["smi_count"], 5);
}

#[test]
fn slow_moments_are_matched_with_smis() {
    let scratch = Scratch::clock(
        2,
        5.0,
        Clock {
            interval_ns: SECOND / 100,
            smis: periodic(2.005, 1.0, 1, 900.0),
            ..Clock::default()
        },
    );
    let moments = "\u{feff}time,duration_ms,label\r\n2027-01-03T10:00:01.99Z,40,hit\r\n2027-01-03T10:00:03Z,40,clear\r\n2027-01-03T11:00:00Z,1,late\r\n";
    std::fs::write(scratch.path("slow.csv"), moments).unwrap();
    let report = scratch.analyze("smi --events slow.csv --format json").json();
    let verdicts: Vec<_> = rows(&report, "events").iter().map(|row| &row["verdict"]).collect();
    assert_eq!(verdicts, ["yes", "no", "not recorded"]);
}

#[test]
fn a_stall_is_an_smi_only_if_the_counter_moved_and_no_task_ran() {
    let cases = [
        (Some(1), false, "SMI"),
        (Some(0), false, "not an SMI"),
        (None, false, "cannot tell"),
        (Some(1), true, "cannot tell"),
    ];
    for (smis, preempted, class) in cases {
        let mut simulation = Simulation::new(2, 1.0);
        simulation.checkpoint.witness =
            Some(Witness { cpu: 1, threshold_ns: 10_000, smi_counter: None });
        let stall = Stall {
            time_ns: START.time_ns + 5000,
            gap_ns: 2_000_000,
            read_ns: 500,
            smis,
            preempted,
        };
        let report =
            Scratch::with(&simulation, |frames| frames.chunk(0, &[stall][..])).report("smi");
        assert_eq!(report["stalls"][0]["class"], class);
        assert_eq!(report["summary"]["smi_count"], json!(smis));
        assert_eq!(report["summary"]["max_us"], json!((class == "SMI").then_some(2000)));
    }
}

#[test]
fn without_a_counter_a_limit_holds_only_if_the_witness_would_have_seen_it_passed() {
    let mut simulation = Simulation::new(2, 1.0);
    simulation.checkpoint.witness =
        Some(Witness { cpu: 1, threshold_ns: 10_000, smi_counter: None });
    let quiet = Scratch::of(&simulation);
    quiet.analyze("smi --fail-over 150us").exits(0);
    assert!(quiet.analyze("smi --fail-over 5us").fails(1).contains("cannot tell"));
    let stall =
        Stall { time_ns: START.time_ns, gap_ns: 200_000, read_ns: 0, smis: None, preempted: false };
    let stalled = Scratch::with(&simulation, |frames| frames.chunk(0, &[stall][..]));
    stalled.analyze("smi --fail-over 250us").exits(0);
    stalled.analyze("smi --fail-over 150us").exits(1);
}

#[test]
fn a_period_shorter_than_the_interval_is_found_and_chance_has_none() {
    let period_ms = |smis| {
        Scratch::clock(2, 20.0, Clock { smis, ..Clock::default() }).report("smi")["summary"]["period_ms"].clone()
    };
    assert_near(&period_ms(periodic(0.01, 0.064, 310, 150.0)), 64.0, 1.0);
    let mut random = fastrand::Rng::with_seed(1);
    let mut chance: Vec<_> = (0..310).map(|_| (random.u64(..20 * SECOND), 150_000)).collect();
    chance.sort_unstable();
    assert_eq!(period_ms(chance), Value::Null);
}
