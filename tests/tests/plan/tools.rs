//! `rec doctor`, `list`, `validate` and `--help`.

use pmulog_tests::{Arch, Fake, Guest, Run, rec, static_rec};
use serde_json::Value;

use crate::assert_has;

fn ability(diagnosis: &Value, name: &str) -> String {
    diagnosis["abilities"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap()
        .to_string()
}

#[test]
fn doctor_says_what_works_and_the_remedy_for_the_rest() {
    let root = Fake::zen_4().rec("doctor --format json").json();
    assert_has(&ability(&root, "--mem"), &["\"yes\"", "ibs_op"]);
    assert_has(&root["machine"].to_string(), &["5 free on cpu", "nmi_watchdog=0"]);
    let user = Fake::skylake().unprivileged(2).rec("doctor --format json").json();
    assert_has(&ability(&user, "--smi"), &["\"no\"", "perf_event_paranoid=0"]);
    assert_has(&ability(&user, "--cache"), &["\"partly\"", "rec -- COMMAND"]);
    assert_has(&ability(&user, "--freq"), &["\"partly\"", "probe"]);
    assert_has(&rec().arg("doctor").succeeds(), &["--smi", "--witness", "perf_event_paranoid"]);
}

#[test]
fn every_listed_name_can_be_recorded() {
    for fake in [
        Fake::alder_lake(),
        Fake::zen_4(),
        Fake::neoverse(),
        Fake::pentium_4(),
        Fake::skylake().without("cpu"),
    ] {
        let listing = fake.rec("list --format json").json();
        let names: Vec<_> = listing["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event["name"].as_str().unwrap())
            .collect();
        assert_eq!(
            names.contains(&"cycles"),
            fake.pmu_path("cpu").exists() || fake.cpu_id != "GenuineIntel-6-55-2"
        );
        let is_load = |name: &&str| name.ends_with("mem-loads/") || name.contains("load_latency");
        let (loads, counted): (Vec<_>, Vec<_>) = names.into_iter().partition(is_load);
        fake.plan(&format!("--counters {}", counted.join(",")));
        for name in loads {
            fake.plan(&format!("-e {name}"));
        }
    }
}

#[test]
fn list_filters_by_pattern() {
    let listed = Fake::skylake().rec("list L2_*s").succeeds();
    assert_eq!(listed.lines().count(), 1, "{listed}");
    assert_has(&listed, &["mem_load_retired.l2_miss", "0x10d1", "retired loads"]);
    assert_has(&Fake::skylake().rec("list zebra").fails(1), &["no event"]);
}

#[test]
fn validate_times_each_level_without_a_pmu() {
    let output = rec().args(["validate", "--format", "json"]).output().unwrap();
    let validation: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_has(&rec().args(["validate", "--as", "branches"]).fails(1), &["needs an event"]);
    let latencies = validation["latencies"].as_array().unwrap();
    let of = |level: &str, key: &str| {
        latencies.iter().find(|row| row["level"] == level).unwrap()[key].as_f64().unwrap()
    };
    // Every supported core loads from L1 in 3 to 5 cycles; the margin is for a changing clock.
    assert!((2.0..8.0).contains(&of("L1", "cycles")), "{validation:#}");
    assert!(
        of("local RAM", "ns") > 30.0 && of("local RAM", "ns") > 10.0 * of("L1", "ns"),
        "{validation:#}"
    );
}

#[test]
fn help_completions_and_the_manual_cover_the_flags() {
    for words in [&["--help"][..], &["completions", "bash"], &["man"]] {
        assert_has(&rec().args(words).succeeds(), &["ldlat", "witness", "doctor"]);
    }
}

#[test]
fn the_static_binaries_are_under_5_mb() {
    for arch in [Arch::X86, Arch::Arm64].into_iter().filter(|&arch| Guest::new(arch).is_some()) {
        let bytes = std::fs::metadata(static_rec(arch)).unwrap().len();
        assert!(bytes < 5_000_000, "{arch:?}: {bytes}");
    }
}
