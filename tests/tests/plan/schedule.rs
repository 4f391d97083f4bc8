//! Groups against the counters of simulated machines.

use pmulog_format::catalog::CACHE_LEVELS;
use pmulog_tests::Fake;
use serde_json::{Value, json};

use crate::{assert_has, each, events, said};

/// How many events each group has, timers aside.
fn sizes(plan: &Value) -> Vec<usize> {
    events(plan).chunk_by(|a, b| a["group"] == b["group"]).map(<[_]>::len).collect()
}

fn raw_events(count: usize) -> String {
    let names: Vec<_> = (1..=count).map(|mask| format!("r{mask:x}a1")).collect();
    names.join(",")
}

#[test]
fn the_events_of_one_ratio_share_a_group() {
    for make in [
        Fake::skylake,
        Fake::sapphire_rapids,
        Fake::alder_lake,
        Fake::zen_2,
        Fake::zen_4,
        Fake::neoverse,
    ] {
        let plan = make().plan("--cache --smi --witness 0 --profile");
        for level in CACHE_LEVELS {
            let mut of_level = events(&plan);
            of_level.retain(|event| level.iter().any(|meaning| event["meaning"] == meaning.name()));
            assert!(!of_level.is_empty(), "{plan:#}");
            for pair in of_level.chunk_by(|a, b| a["pmu"] == b["pmu"]) {
                assert!(pair.len() == 2 && pair[0]["group"] == pair[1]["group"], "{plan:#}");
            }
        }
    }
}

#[test]
fn groups_fit_the_counters_that_are_free() {
    let no_smt = |fake: Fake| fake.file("sys/devices/system/cpu/smt/control", "notsupported");
    for (fake, expected) in [
        (Fake::skylake(), &[4, 4, 1][..]),
        (no_smt(Fake::skylake()), &[8, 1]),
        (Fake::sapphire_rapids(), &[8, 1]),
        (Fake::zen_4(), &[5, 4]),
        (Fake::zen_4().sysctl("nmi_watchdog", 0), &[6, 3]),
        (Fake::amd(16, 9), &[3, 3, 3]),
    ] {
        assert_eq!(
            sizes(&fake.plan(&format!("--counters {}", raw_events(9)))),
            expected,
            "{}",
            fake.cpu_id
        );
    }
}

#[test]
fn fixed_counters_and_constraints_are_honoured() {
    let with_fixed = format!("--counters instructions,ref-cycles,cycles,{}", raw_events(4));
    assert_eq!(sizes(&Fake::skylake().sysctl("nmi_watchdog", 0).plan(&with_fixed)), [7]);
    assert_eq!(sizes(&Fake::skylake().plan(&with_fixed)), [6, 1]);
    // Eight counters, but only four can count loads.
    assert_eq!(sizes(&Fake::sapphire_rapids().plan("--cache")), [4, 2]);
    assert_eq!(sizes(&Fake::intel(0x3f).plan("--cache")), [2, 2, 2]);
}

#[test]
fn pentium_4_gets_l2_and_l3_hits_and_misses_from_its_one_counter() {
    let in_turns = Fake::pentium_4().plan("--cache -- true");
    assert_eq!(sizes(&in_turns), [1, 1, 1, 1]);
    assert_has(&said(&in_turns), &["4 groups take turns"]);
    let exact = Fake::pentium_4().plan("--cache --no-multiplex -- true");
    assert_eq!(each(&exact, "pass"), json!([0, 1, 2, 3]));
    assert_has(
        &Fake::pentium_4().refusal("--cache --no-multiplex"),
        &["4 runs", "needs a command"],
    );
}

#[test]
fn groups_that_take_turns_are_polled_and_leave_the_clock_and_samples_alone() {
    let plan = Fake::skylake().plan("--smi --profile --cache");
    for event in events(&plan) {
        let is_cache = event["name"].as_str().unwrap().starts_with("mem_load");
        assert_eq!(
            (event["reading"] == "polled", event["pinned"] == false),
            (is_cache, is_cache),
            "{event}"
        );
    }
    let alone = Fake::skylake().plan("--counters cycles,instructions");
    assert_eq!(
        [each(&alone, "reading"), each(&alone, "pinned")],
        [json!(["ticked", "ticked"]), json!([false, false])]
    );
}

#[test]
fn a_written_group_is_kept_whole_or_split_openly() {
    let fake = Fake::skylake();
    assert_eq!(sizes(&fake.plan("--counters {r1a1,r2a1},{r3a1,cs},r4a1")), [2, 2, 1]);
    let plan = fake.plan(&format!("--counters {{{}}}", raw_events(5)));
    assert_eq!(sizes(&plan), [4, 1]);
    assert_has(&said(&plan), &["cannot run on the free counters", "split in 2"]);
    assert_eq!(sizes(&Fake::alder_lake().plan("--counters {cycles,instructions}")), [2, 2]);
}

#[test]
fn software_events_cost_no_counter_and_no_rerun() {
    let plan = Fake::skylake()
        .plan(&format!("--counters cs,{},faults --no-multiplex -- true", raw_events(5)));
    assert_eq!(sizes(&plan), [2, 4, 1]);
    assert_eq!(each(&plan, "pass"), json!([0, 0, 0, 0, 0, 0, 1]));
}

#[test]
fn the_witness_keeps_its_counter_on_amd() {
    let plan = Fake::zen_4().plan(&format!("--witness 1 --counters {}", raw_events(5)));
    assert_eq!(sizes(&plan), [4, 1]);
}
