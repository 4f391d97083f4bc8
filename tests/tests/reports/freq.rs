//! Clock speeds and episodes on simulated counters.

use pmulog_tests::simulate::{Clock, Counters, Simulation, scenarios};
use pmulog_tests::{Run, assert_near};

use crate::{Scratch, assert_says, notices, number, row, rows};

#[test]
fn speed_is_weighted_by_busy_time_with_either_pair_of_counters() {
    for (counters, method) in
        [(Counters::Intel, "aperf/mperf"), (Counters::RefCycles, "cycles/ref-cycles")]
    {
        let clock = Clock {
            counters,
            busy: Box::new(|cpu, at_s| [if at_s < 5.0 { 0.9 } else { 0.1 }, 0.0][cpu as usize]),
            mhz: Box::new(|_, at_s| if at_s < 5.0 { 3000.0 } else { 1000.0 }),
            ..Clock::default()
        };
        let report = Scratch::clock(2, 10.0, clock).report("freq");
        let (busy, idle) = (row(&report, "cpus", "cpu", 0), row(&report, "cpus", "cpu", 1));
        assert_eq!(busy["method"], method);
        for (key, truth) in [
            ("busy_percent", 50.0),
            ("busy_mhz", 2800.0),
            ("avg_mhz", 1400.0),
            ("p5_mhz", 1000.0),
            ("p50_mhz", 3000.0),
        ] {
            assert_near(&busy[key], truth, 0.2);
        }
        assert!(idle["busy_percent"] == 0 && idle["busy_mhz"].is_null(), "{idle}");
        assert_near(&row(&report, "bands", "band_mhz", 1000)["busy_s"], 0.5, 0.2);
    }
}

#[test]
fn steady_noise_invents_nothing() {
    for (seed, jitter) in [(1, 0.002), (2, 0.01), (3, 0.03), (4, 0.06)] {
        let clock = Some(Clock { jitter, ..Clock::default() });
        let report =
            Scratch::of(&Simulation { clock, seed, ..Simulation::new(8, 120.0) }).report("freq");
        assert!(
            report["summary"]["episode_count"] == 0 && notices(&report).is_empty(),
            "{:#}",
            report["findings"]
        );
    }
}

#[test]
fn a_package_wide_dip_is_one_episode_with_its_cause() {
    let report = Scratch::of(&scenarios::server(16, 40.0, 0)).report("freq");
    let [episode] = rows(&report, "episodes") else { panic!("{:#}", report["episodes"]) };
    assert_near(&episode["start_s"], 16.0, 1.0);
    assert_near(&episode["length_ms"], 2000.0, 5.0);
    assert_near(&episode["mhz"], 1800.0, 0.5);
    assert_eq!([&episode["package_wide"], &episode["likely_cause"]], ["0", "thermal throttling"]);
    assert_says(&report, "CPUs 14-15 ran at 2,");
    assert_says(&report, "below base frequency");
    let siblings = &report["cores"][0];
    let [first, second] =
        [0, 1].map(|cpu| number(&row(&report, "cpus", "cpu", cpu)["busy_percent"]));
    assert_near(&siblings["any_busy_at_most_percent"], first + second, 1e-6);
    assert_eq!((rows(&report, "cores").len(), rows(&report, "packages").len()), (8, 2));
}

#[test]
fn a_short_dip_on_one_cpu_is_found_and_matched_with_slow_moments() {
    let mhz =
        Box::new(|cpu, at_s| if cpu == 2 && (7.0..7.1).contains(&at_s) { 2000.0 } else { 3000.0 });
    let scratch =
        Scratch::clock(4, 20.0, Clock { mhz, jitter: 0.005, stagger: 0.0, ..Clock::default() });
    std::fs::write(scratch.path("slow.csv"), "offset_s,duration_ms\n7.05,5\n9,5\n").unwrap();
    let report = scratch.analyze("freq --events slow.csv --timeline 4 --format json").json();
    let [episode] = rows(&report, "episodes") else { panic!("{:#}", report["episodes"]) };
    assert!(
        episode["cpus"] == "2"
            && episode["package_wide"].is_null()
            && episode["likely_cause"].is_null()
    );
    assert_eq!([&report["events"][0]["verdict"], &report["events"][1]["verdict"]], ["yes", "no"]);
    let lowest = rows(&report, "timeline")
        .iter()
        .map(|step| number(&step["lowest_mhz"]))
        .fold(f64::MAX, f64::min);
    assert!((lowest - 2000.0).abs() < 40.0, "{lowest}");
}

#[test]
fn polling_is_explained_and_isolated_cpus_are_not_watched() {
    let mut simulation = Simulation { clock: Some(Clock::default()), ..Simulation::new(2, 1.0) };
    simulation.checkpoint.machine.kernel_command_line = Some("quiet idle=poll".into());
    let scratch = Scratch::with(&simulation, |frames| {
        // A later checkpoint replaces the first, and knows of a CPU without counters.
        let mut checkpoint = frames.checkpoint.clone();
        checkpoint.machine.cpus.push(pmulog_format::meta::Cpu {
            cpu: 5,
            isolated: true,
            ..Default::default()
        });
        frames.json(pmulog_format::frame::Kind::CHECKPOINT, 0, serde_json::json!(checkpoint));
    });
    let report = scratch.report("freq");
    assert_says(&report, "SMT siblings");
    let isolated = row(&report, "cpus", "cpu", 5);
    assert!(isolated["method"] == "not watched" && isolated["busy_percent"].is_null());
}
