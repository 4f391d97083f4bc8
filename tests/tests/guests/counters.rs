//! Counts of a known number of instructions.

use pmulog_format::Encoder;
use pmulog_format::chunk::Reads;
use pmulog_format::frame::{self, Kind};
use pmulog_format::meta::{Checkpoint, Cpu, End, Event, Role, Scope};
use pmulog_tests::{Arch, Guest, Run, analyze, assert_near, report};
use serde_json::{Value, json};

use crate::{column, source};

/// `spin` runs two instructions a round.
const ROUNDS: u64 = 100_000_000;
const INSTRUCTIONS: f64 = 2.0 * ROUNDS as f64;

fn arm_guest() -> Option<Guest> {
    Some(Guest::new(Arch::Arm64)?.with("ICOUNT", 2).program(source("spin.c")))
}

fn instructions(copies: usize) -> String {
    vec!["instructions:u"; copies].join(",")
}

#[test]
fn counts_are_exact_or_scaled_or_absent() {
    let Some(guest) = arm_guest() else { return };
    let (twelve, more) = (instructions(12), ROUNDS + 12_345);
    // Where the stack lies changes the instructions that start a program.
    let run = guest.run(&format!(
        "echo 0 > /proc/sys/kernel/randomize_va_space
         rec --counters instructions:u -o short.pmu -- spin {ROUNDS}
         rec --counters instructions:u -o long.pmu -- spin {more}
         rec --counters {twelve} -o turns.pmu -- spin {ROUNDS}
         rec --counters {twelve} --no-multiplex -o reruns.pmu -- spin {ROUNDS}
         rec --counters instructions:u,r21 -o broken.pmu -- spin {ROUNDS}"
    ));
    let counters = |file: &str| report("counters", run.path(file));
    let exact = |file| counters(file)["totals"][0]["value"].as_f64().unwrap();
    let short = exact("short.pmu");
    assert_near(&json!(short), INSTRUCTIONS, 0.01);
    // Each interrupt adds one instruction, and two runs need not have the same number of them.
    assert_near(&json!(exact("long.pmu") - short), 2.0 * 12_345.0, 0.05);

    let turns = counters("turns.pmu");
    assert_eq!(column(&turns, "totals", "status"), ["scaled"; 12]);
    for total in turns["totals"].as_array().unwrap() {
        assert_near(&total["value"], INSTRUCTIONS, 1.0);
        assert_near(&total["coverage_percent"], 50.0, 10.0);
    }

    let reruns = counters("reruns.pmu");
    column(&reruns, "totals", "value").iter().for_each(|value| assert_near(value, short, 1e-5));
    assert_eq!(column(&reruns, "totals", "coverage_percent"), [100.0; 12]);

    // The guest's counter of branches opens, and counts 0.
    let broken = counters("broken.pmu");
    assert_near(&broken["totals"][0]["value"], short, 1e-5);
    assert_eq!(broken["totals"][1]["value"], Value::Null);
    assert!(broken["totals"][1]["reason"].to_string().contains("self-test"), "{broken:#}");
    assert!(broken["findings"].to_string().contains("counts nothing"), "{broken:#}");
    let refusal = analyze().arg("branch").arg(run.path("broken.pmu")).fails(1);
    assert!(refusal.contains("self-test"), "{refusal}");
}

#[test]
fn a_counter_that_another_program_takes_is_never_a_silent_shortfall() {
    let Some(guest) = arm_guest() else { return };
    let six = instructions(6);
    let thief = format!("(sleep 0.3; rec --counters {six} --no-multiplex --duration 200ms) &");
    let run = guest.run(&format!(
        "{thief}
         rec --counters instructions:uD -o pinned.pmu -- spin {ROUNDS}
         {thief}
         rec --counters instructions:u --no-multiplex -o child.pmu -- sh -c 'spin {ROUNDS}; true'"
    ));
    let pinned = report("counters", run.path("pinned.pmu"));
    assert!(pinned["findings"].to_string().contains("took its counter"), "{pinned:#}");
    assert_eq!(pinned["totals"][0]["status"], "partial", "{pinned:#}");
    let share = pinned["totals"][0]["value"].as_f64().unwrap() / INSTRUCTIONS;
    assert_near(&pinned["totals"][0]["coverage_percent"], 100.0 * share, 15.0);
    let child = &report("counters", run.path("child.pmu"))["totals"][0];
    assert!(child["coverage_percent"].as_f64().unwrap() < 90.0, "{child}");
    assert_ne!(child["status"], "measured");
}

/// No guest has two kinds of core, so this recording is simulated. Each half of the event is
/// enabled for the task's whole second, and runs only while the task is on its kind of core.
#[test]
fn the_halves_of_a_hybrid_count_are_summed_and_not_scaled() {
    const SECOND: u64 = 1_000_000_000;
    let halves = [("cpu_core", 7 * SECOND / 10, 2_100_000), ("cpu_atom", 3 * SECOND / 10, 450_000)];
    let mut checkpoint = Checkpoint { recording: "hybrid".into(), ..Checkpoint::default() };
    let (mut encoder, mut file) = (Encoder::default(), frame::file_header());
    for (number, (pmu, ..)) in (0..).zip(halves) {
        let cpus = &mut checkpoint.machine.cpus;
        cpus.push(Cpu { cpu: number, core_type: Some(pmu.into()), ..Cpu::default() });
        checkpoint.events.push(Event {
            name: "instructions".into(),
            pmu: Some(pmu.into()),
            role: Role::Counted,
            scope: Scope::Tasks,
            group: number,
            cpus: vec![number],
            ..Event::default()
        });
    }
    encoder.json(Kind::CHECKPOINT, 0, &checkpoint, &mut file).unwrap();
    for (group, (_, running_ns, count)) in (0..).zip(halves) {
        let mut reads = Reads::default();
        reads.push(0, None, 0, (0, 0), &[0]);
        // The groups are read one after the other.
        reads.push(SECOND + u64::from(group), None, 0, (SECOND, running_ns), &[count]);
        encoder.chunk(group, &reads, &mut file).unwrap();
    }
    let end = End { time_ns: SECOND + 2, ..End::default() };
    encoder.json(Kind::END, end.time_ns, &end, &mut file).unwrap();
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, file).unwrap();

    let counters = report("counters", path.path());
    assert_eq!(column(&counters, "totals", "value"), [2_550_000.0]);
    assert_eq!(column(&counters, "totals", "coverage_percent"), [100.0]);
    assert_eq!(column(&counters, "core_types", "core_type"), ["cpu_atom", "cpu_core"]);
    assert_eq!(column(&counters, "core_types", "value"), [450_000.0, 2_100_000.0]);
}
