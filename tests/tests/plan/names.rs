//! Event names, the user's table, and mistakes in both.

use pmulog_tests::{Fake, Run};
use serde_json::json;

use crate::{assert_has, each, events, meaning, said};

#[test]
fn a_term_replaces_the_aliases_value() {
    let plan = Fake::skylake().plan("-e cpu/mem-loads,ldlat=64/pp");
    assert_eq!([each(&plan, "config1"), each(&plan, "precise_ip")], [json!([64]), json!([2])]);
}

#[test]
fn modifiers_terms_and_groups_reach_the_attribute() {
    let plan =
        Fake::skylake().plan("-e {cycles,page-faults}:u,branches/period=500,name=b/kH -F 50");
    assert_eq!(each(&plan, "name"), json!(["cycles:u", "page-faults:u", "b"]));
    assert_eq!(each(&plan, "group"), json!([0, 0, 1]));
    assert_eq!(
        each(&plan, "exclude"),
        json!([["kernel", "hv"], ["kernel", "hv"], ["user", "hv", "guest"]])
    );
    assert_eq!(each(&plan, "frequency"), json!([50, 50, null]));
    assert_eq!(each(&plan, "period"), json!([null, null, 500]));
}

#[test]
fn the_most_precise_level_is_the_one_that_opens() {
    let plan = Fake::sapphire_rapids().plan("-e cycles:P,cpu/mem-loads/P");
    assert_eq!(each(&plan, "precise_ip"), json!([3, 2]));
    assert_has(&Fake::nehalem().refusal("-e cycles:ppp"), &["fewer `p`", "EOPNOTSUPP"]);
}

#[test]
fn a_generic_name_opens_on_both_kinds_of_core() {
    let plan = Fake::alder_lake().plan("--counters instructions -- true");
    assert_eq!(each(&plan, "config"), json!([4u64 << 32 | 1, 108u64 << 32 | 1]));
    assert_eq!(each(&plan, "name"), json!(["instructions", "instructions"]));
    assert_eq!(each(&plan, "cpus"), json!([[0, 1, 2, 3], [4, 5, 6, 7]]));
    assert_eq!(each(&Fake::alder_lake().plan("--counters r3c -C 5"), "type"), json!([108]));
    let one_kind = Fake::alder_lake().plan("--counters mem_load_retired.l1_hit");
    assert_has(&said(&one_kind), &["only on the cores of cpu_core"]);
}

#[test]
fn an_uncore_name_opens_every_box_on_its_mask_only() {
    for name in ["uncore_imc/cas_count_read/", "imc/event=4,umask=3/", "cas_count_read"] {
        let plan = Fake::skylake().plan(&format!("--counters {name} -- true"));
        assert_eq!(each(&plan, "type"), json!([114, 115]));
        assert_eq!(each(&plan, "cpus"), json!([[0, 4], [0, 4]]));
        assert_eq!(each(&plan, "scope"), json!(["cpus", "cpus"]));
    }
}

#[test]
fn tracepoints_are_found_by_name_and_pattern() {
    let fake = Fake::skylake()
        .file("sys/kernel/tracing/events/sched/sched_switch/id", 316)
        .file("sys/kernel/tracing/events/sched/sched_waking/id", 320)
        .file("sys/kernel/tracing/events/sched/enable", 0);
    let plan = fake.plan("-e sched:*");
    assert_eq!(each(&plan, "name"), json!(["sched:sched_switch", "sched:sched_waking"]));
    assert_eq!([each(&plan, "config"), each(&plan, "period")], [json!([316, 320]), json!([1, 1])]);
    assert_has(&fake.refusal("-e sched:sched_swich"), &["did you mean `sched:sched_switch`"]);
    assert_has(&Fake::skylake().refusal("-e sched:sched_switch"), &["mount -t tracefs"]);
}

#[test]
fn mistakes_are_named_with_a_suggestion_or_a_reason() {
    let margin = "events/cpu_thermal_margin=event=7 events/cpu_thermal_margin.snapshot=1";
    let fake = Fake::skylake()
        .pmu("cpu", 4, "events/needy=event=1,umask=?")
        .pmu("msr", 110, margin)
        .pmu("intel_pt", 120, "");
    for (words, part) in [
        ("-e branch-mises", "did you mean `branch-misses`?"),
        ("-e mem_load_retired.l3_mis", "did you mean `mem_load_retired.l3_miss`"),
        ("-e cpu/mem-load/", "did you mean `mem-loads`"),
        ("-e cpu/evnt=1/", "did you mean `event`"),
        ("-e cpuu/event=1/", "did you mean `cpu`"),
        ("-e cpu/umask=0x100/", "at most 0xff"),
        ("-e cpu/event=zz/", "`zz` is not a number"),
        ("-e cpu/needy/", "needs a value for `umask`"),
        ("-e cycles/cmask=1/", "generic event takes no `cmask`"),
        ("-e cycles:q", "`q` is not a modifier"),
        ("-e cycles:S", "`S` is not supported"),
        ("-e uops_issued.any", "--event-list"),
        ("-e uncore_imc/cas_count_read/", "no instruction address"),
        ("-e msr/smi/", "--counters"),
        ("--counters mem-loads", "counts 0 unless it is sampled"),
        ("--counters msr/cpu_thermal_margin/", "a level"),
        ("-e intel_pt//", "traces are not supported"),
        ("--counters intel_pt//", "traces are not supported"),
        ("--counters cycles -g", "apply to sampled events"),
        ("--counters cycles -C 8", "CPU 8 is not online"),
    ] {
        assert_has(&fake.refusal(words), &[part]);
    }
    for words in [
        "-c 0",
        "-F 0",
        "-c 1 -F 1",
        "-I -1",
        "-I 1ns",
        "-I 1e30",
        "-C 3-1",
        "-p 0",
        "--ldlat 5",
        "-a -p 1",
    ] {
        fake.rec(&format!("--dry-run {words}")).fails(2);
    }
}

#[test]
fn an_interval_is_in_milliseconds_unless_it_has_a_unit() {
    let fake = Fake::skylake();
    for (words, ns) in [
        ("", json!(100_000_000)),
        ("--smi", json!(10_000_000)),
        ("-I 250", json!(250_000_000)),
        ("-I 0.5", json!(500_000)),
        ("-I 2s", json!(2_000_000_000)),
        ("-I 0", json!(null)),
    ] {
        assert_eq!(fake.plan(words)["interval_ns"], ns, "{words}");
    }
}

#[test]
fn a_users_table_overrides_presets_and_generic_names() {
    let table = "\u{feff}[[section]]\r\ncpus = ['AuthenticAMD-25']\r\nevents.branches = { config = 0xd1 }\r\n\
        events.l2_misses = { name = 'mine', config = 0x0864 }\r";
    let plan = |fake: Fake, words| {
        let fake = fake.file("table.toml", table);
        fake.rec(words).arg("--event-table").arg(fake.path().join("table.toml")).json()
    };
    let presets = plan(Fake::zen_4(), "--dry-run --branch --cache");
    let configs =
        ["branches", "l2_misses", "l2_hits"].map(|of| meaning(&presets, of)["config"].clone());
    assert_eq!(configs, [0xd1, 0x0864, 0xf664]);
    let named = "--dry-run --counters branch-instructions";
    assert_eq!(events(&plan(Fake::zen_4(), named))[0]["config"], 0xd1);
    assert_eq!(events(&plan(Fake::zen_2(), named))[0]["config"], 4);
}

#[test]
fn a_broken_table_or_list_is_named_with_its_line() {
    let fake = Fake::skylake()
        .file("bad.toml", "[[section]]\nevents.l9_hits.config = 1")
        .file("bad.json", "[\n{]");
    let with = |flag, file| {
        fake.rec("--dry-run -e no.such").arg(flag).arg(fake.path().join(file)).fails(1)
    };
    assert_has(&with("--event-table", "bad.toml"), &["bad.toml", "line 2", "l9_hits"]);
    assert_has(&with("--event-list", "bad.json"), &["bad.json", "line 2"]);
    assert_has(&with("--event-list", "absent"), &["absent does not exist"]);
    assert_has(&with("--event-list", "proc"), &["no events for this CPU"]);
}

#[test]
fn loads_that_are_named_without_a_modifier_are_sampled_precisely() {
    assert_eq!(
        each(&Fake::skylake().plan("-e mem-loads,mem-stores:p"), "precise_ip"),
        json!([2, 1])
    );
}

#[test]
fn unlike_arm_cores_get_codes_that_every_kernel_takes() {
    let fake = Fake::neoverse().pmu("armv8_pmuv3_0", 108, "cpus=0-3").pmu(
        "armv8_pmuv3_1",
        110,
        "cpus=4-7 format/event=config:0-15",
    );
    let plan = fake.plan("--counters cycles,instructions");
    assert_eq!(each(&plan, "type"), json!([108, 108, 110, 110]));
    assert_eq!(each(&plan, "config"), json!([0x11, 0x08, 0x11, 0x08]));
    assert_eq!(each(&plan, "meaning"), json!(["cycles", "instructions", "cycles", "instructions"]));
}
