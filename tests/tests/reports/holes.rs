//! What was not counted must not pass as zero, or as watched.

use std::fmt::Write;

use pmulog_format::chunk::Reads;
use pmulog_format::meta::{Event, Role};
use pmulog_tests::simulate::{Clock, SECOND, START, Simulation, scenarios};
use pmulog_tests::{Run, analyze, assert_near, report};
use serde_json::{Value, json};

use crate::{Scratch, assert_says, row, rows};

/// A simulated log of 4 CPUs for 10 s. `count` takes an event's place, the CPU and the second.
fn log(events: &[&str], count: impl Fn(usize, u32, u32) -> Option<u64>) -> Scratch {
    let (scratch, mut text) = (Scratch::new("stat.csv"), String::new());
    for (second, (at, event)) in
        (0..10).flat_map(|second| events.iter().enumerate().map(move |event| (second, event)))
    {
        for cpu in 0..4 {
            let (value, times) = count(at, cpu, second)
                .map_or(("<not counted>".into(), "0,0.00"), |count| {
                    (count.to_string(), "1000000000,100.00")
                });
            writeln!(text, "{}.000000000,CPU{cpu},{value},,{event},{times},,", second + 1).unwrap();
        }
    }
    std::fs::write(&scratch.file, text).unwrap();
    scratch
}

#[test]
fn a_ratio_uses_only_the_places_and_intervals_that_have_both_counts() {
    let holes: [fn(u32, u32) -> bool; 3] =
        [|cpu, _| cpu > 0, |_, second| second % 2 == 1, |_, second| second >= 5];
    for is_hole in holes {
        // One in a hundred misses, and the load is heavier in the holes.
        let count = |at: usize, cpu, second| {
            let accesses = if is_hole(cpu, second) { 900_000 } else { 100_000 };
            [Some(accesses), (!is_hole(cpu, second)).then_some(accesses / 100)][at % 2]
        };
        let scratch =
            log(&["branches", "branch-misses", "L1-dcache-loads", "L1-dcache-load-misses"], count);
        let (branch, cache) = (scratch.report("branch"), scratch.report("cache"));
        for row in [&branch["counts"][0], &cache["levels"][0]] {
            assert_near(&row["miss_percent"], 1.0, 1e-9);
            assert!(row["coverage_percent"].as_f64() <= Some(50.0), "{row}");
        }
        assert_says(&branch, "only where both were counted");
    }
}

#[test]
fn an_input_without_the_misses_and_a_count_of_another_mode_give_no_share() {
    let (both, one) = (
        log(&["branches", "branch-misses"], |at, _, _| Some([1000, 10][at])),
        log(&["branches"], |_, _, _| Some(5000)),
    );
    assert_near(
        &both.analyze("branch --format json").arg(&one.file).json()["summary"]["miss_percent"],
        1.0,
        1e-9,
    );
    let modes =
        log(&["branches", "branch-misses:u"], |at, _, _| Some([1000, 10][at])).report("branch");
    assert!(modes["summary"]["miss_percent"].is_null());
    assert_says(&modes, "have no ratio");
}

#[test]
fn nothing_is_said_of_the_time_after_the_smi_counter_died() {
    let died = log(&["msr/smi/"], |_, _, second| (second < 4).then_some(0));
    assert!(died.analyze("smi --fail-over 1ms").fails(1).contains("not watched throughout"));
    std::fs::write(died.path("slow.csv"), "offset_s\n2\n7\n").unwrap();
    let report = died.analyze("smi --events slow.csv --format json").json();
    assert_eq!(
        [&report["events"][0]["verdict"], &report["events"][1]["verdict"]],
        ["no", "not recorded"]
    );
    assert_says(&report, "for only 4.00 s of 10.0 s");
    let (whole, without) =
        (log(&["msr/smi/"], |_, _, _| Some(0)), log(&["branches"], |_, _, _| Some(1)));
    whole.analyze("smi --fail-over 1ms").exits(0);
    whole.analyze("smi --fail-over 1ms").arg(&without.file).exits(1);
}

#[test]
fn a_counter_that_was_reset_leaves_a_gap_with_that_reason() {
    let mut simulation = Simulation::new(2, 3.0);
    let event = Event { name: "branches".into(), role: Role::Counted, ..Event::default() };
    simulation.checkpoint.events.push(event);
    let scratch = Scratch::with(&simulation, |frames| {
        let mut reads = Reads::default();
        for (cpu, totals) in [(0, [0, 100, 200, 300]), (1, [0, 100, 20, 120])] {
            for (second, total) in (0..).zip(totals) {
                let ran_ns = second * SECOND;
                reads.push(START.time_ns + ran_ns, Some(cpu), 0, (ran_ns, ran_ns), &[total]);
            }
        }
        frames.chunk(0, &reads);
    });
    for input in [scratch.file.clone(), scratch.converted()] {
        let (start_ns, end_ns) = (START.time_ns + SECOND, START.time_ns + 2 * SECOND);
        let cause = "the counter was reset";
        let gap = json!({"start_ns": start_ns, "end_ns": end_ns, "cpu": 1, "event_id": 0, "cause": cause});
        assert_eq!(rows(&report("info", &input), "gaps"), [gap]);
        let counters = report("counters", &input);
        assert_eq!(counters["totals"][0]["value"], 500);
        assert_says(&counters, cause);
    }
}

#[test]
fn a_bare_count_has_no_period_and_pairs_have_theirs() {
    let once =
        log(&["msr/smi/"], |_, _, second| Some(if second == 3 { 7 } else { 0 })).report("smi");
    assert!(
        once["summary"]["smi_count"] == 7 && once["summary"]["period_ms"].is_null(),
        "{once:#}"
    );
    let smis = (0..10).flat_map(|nth| {
        [0, 3_000_000].map(|later_ns| (502_000_000 + nth * 500_000_000 + later_ns, 100_000))
    });
    let clock = Clock { interval_ns: 10_000_000, smis: smis.collect(), ..Default::default() };
    assert_says(&Scratch::clock(2, 6.0, clock).report("smi"), "about 2 every 500 ms");
}

#[test]
fn a_clock_with_holes_says_so_and_sums_weigh_as_their_cpus() {
    const EVENTS: [&str; 3] = ["msr/aperf/", "msr/mperf/", "msr/tsc/"];
    let report =
        log(&EVENTS, |at, cpu, second| (at == 2 || cpu < 3 && second < 3).then_some(2_000_000_000))
            .report("freq");
    assert_says(&report, "for only 3.00 s of 10.0 s");
    assert!(
        row(&report, "cpus", "cpu", 0)["coverage_percent"] == 30
            && row(&report, "cpus", "cpu", 3)["method"] == "not counted"
    );

    let busy = log(&EVENTS, |_, _, _| Some(2_000_000_000));
    let line = |second, event: &str| {
        format!(
            "{second}.000000000,S0,4,{},,{event},4000000000,100.00,,\n",
            if event == EVENTS[2] { 8e9 } else { 3.2e9 }
        )
    };
    std::fs::write(
        busy.path("socket.csv"),
        (1..=10).flat_map(|second| EVENTS.map(|event| line(second, event))).collect::<String>(),
    )
    .unwrap();
    assert_near(
        &busy.analyze("freq socket.csv --format json").json()["summary"]["busy_percent"],
        70.0,
        1e-9,
    );
}

#[test]
fn few_samples_are_no_evidence_of_a_change() {
    let [many, few] =
        [5000, 14].map(|samples| Scratch::of(&scenarios::numa_server(2, 1.0, samples)));
    let report =
        analyze().arg("diff").args([&many.file, &few.file]).args(["--format", "json"]).json();
    let changed: Vec<&Value> =
        rows(&report, "changes").iter().filter(|change| change["verdict"] == "changed").collect();
    assert!(changed.is_empty(), "{changed:#?}");
    assert_eq!(row(&report, "changes", "figure", "p99_cycles")["verdict"], "cannot tell");
}
