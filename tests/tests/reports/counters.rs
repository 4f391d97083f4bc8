//! Scaling, absence and loss, from planted reads.

use pmulog_format::chunk::{Detail, LossCause, Reads, Sideband};
use pmulog_format::meta::{Event, Role};
use pmulog_tests::simulate::{SECOND, START, Simulation, scenarios};
use serde_json::json;

use crate::{Scratch, row};

/// Each event has its own group. A read is a value, the enabled time and the running time.
pub fn counted(events: &[(&str, &[[u64; 3]])]) -> Scratch {
    let mut simulation = Simulation::new(1, 2.0);
    let event = |(group, (name, _)): (u32, &(&str, _))| Event {
        name: (*name).into(),
        role: Role::Counted,
        group,
        ..Event::default()
    };
    simulation.checkpoint.events.extend((0..).zip(events).map(event));
    Scratch::with(&simulation, |frames| {
        for (group, (_, totals)) in (0..).zip(events) {
            let mut reads = Reads::default();
            for (second, &[value, enabled_ns, running_ns]) in
                (0..).zip([[0; 3]].iter().chain(*totals))
            {
                reads.push(
                    START.time_ns + second * SECOND,
                    Some(0),
                    0,
                    (enabled_ns, running_ns),
                    &[value],
                );
            }
            frames.chunk(group, &reads);
        }
    })
}

#[test]
fn each_value_is_measured_scaled_or_absent() {
    let scratch = counted(&[
        ("whole", &[[5, 400, 400], [12, 800, 800]]),
        ("quarter", &[[1000, 400, 100]]),
        ("uneven", &[[100, 400, 400], [200, 800, 440]]),
        ("huge", &[[1 << 60, 4 << 40, 1 << 40]]),
        ("never", &[[0, 400, 0]]),
        ("died", &[[7, 400, 400], [7, 800, 400]]),
    ]);
    for input in [scratch.file.clone(), scratch.converted()] {
        let report = pmulog_tests::report("counters", input);
        let total = |event| {
            json!(
                ["value", "coverage_percent", "status"]
                    .map(|key| &row(&report, "totals", "event", event)[key])
            )
        };
        assert_eq!(total("whole"), json!([12, 100, "measured"]));
        assert_eq!(total("quarter"), json!([4000, 25, "scaled"]));
        assert_eq!(total("uneven"), json!([1100, 55, "scaled"]));
        assert_eq!(total("huge"), json!([1u64 << 62, 25, "scaled"]));
        assert_eq!(total("never"), json!([null, 0, "absent"]));
        assert_eq!(total("died"), json!([7, 50, "partial"]));
        assert_eq!(row(&report, "totals", "event", "whole")["per_s"], 6);
    }
}

#[test]
fn loss_heads_every_report() {
    let detail = Detail::Lost { count: 250, cause: LossCause::Ring, event: Some(0) };
    let lost = Sideband { time_ns: START.time_ns, cpu: Some(0), pid: 0, tid: 0, detail };
    let scratch =
        Scratch::with(&scenarios::server(2, 4.0, 750), |frames| frames.chunk(0, &[lost][..]));
    for name in ["", "info", "counters", "smi", "freq", "profile"] {
        let first = &scratch.report(name)["findings"][0];
        assert!(
            first["level"] == "warning"
                && first["text"].as_str().unwrap().starts_with("250 samples lost, 25.0%"),
            "{name}: {first}"
        );
    }
}
