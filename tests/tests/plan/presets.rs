//! What each preset opens on simulated machines.

use pmulog_tests::Fake;
use serde_json::{Value, json};

use crate::{assert_has, each, events, meaning, said};

fn in_group(plan: &Value, of: &str, key: &str) -> Value {
    let all = plan["events"].as_array().unwrap().iter();
    all.filter(|event| event["group"] == meaning(plan, of)["group"])
        .map(|event| event[key].clone())
        .collect()
}

#[test]
fn smi_counters_share_one_pinned_ticked_group_without_excludes() {
    let plan = Fake::skylake().plan("--smi -- true");
    assert_eq!(
        in_group(&plan, "smi", "meaning"),
        json!([null, "smi", "aperf", "mperf", "tsc", "cycles", "ref_cycles"])
    );
    assert_eq!(events(&plan).len(), 6);
    for event in events(&plan) {
        let how = json!([event["reading"], event["pinned"], event["exclude"], event["scope"]]);
        assert_eq!(how, json!(["ticked", true, [], "cpus"]));
    }
}

#[test]
fn amd_counts_smis_on_the_core_and_has_reference_cycles_from_zen_4() {
    let meanings = |fake: Fake| each(&fake.plan("--smi"), "meaning");
    assert_eq!(meanings(Fake::zen_2()), json!(["smi", "aperf", "mperf", "tsc", "cycles"]));
    assert_eq!(meanings(Fake::zen_4())[5], "ref_cycles");
}

#[test]
fn each_kind_of_core_gets_its_own_clock_group() {
    let plan = Fake::alder_lake().plan("--smi");
    let smis: Vec<_> =
        events(&plan).into_iter().filter(|event| event["meaning"] == "smi").collect();
    assert_eq!(json!([smis[0]["cpus"], smis[1]["cpus"]]), json!([[0, 1, 2, 3], [4, 5, 6, 7]]));
    assert_ne!(smis[0]["group"], smis[1]["group"]);
}

#[test]
fn a_named_smi_needs_a_counter_or_a_witness_and_the_default_set_neither() {
    let fake = Fake::neoverse();
    assert_has(&fake.refusal("--smi"), &["Arm has no SMI counter", "--witness"]);
    assert_eq!(fake.plan("--smi --witness 2")["witness_counter"], json!(null));
    assert_has(&said(&fake.plan("")), &["SMI counts: Arm has no SMI counter"]);
    assert_eq!(Fake::zen_4().plan("--smi --witness 2")["witness_counter"], "ls_smi_rx");
}

#[test]
fn energy_and_sleep_are_polled_on_their_masks() {
    let plan = Fake::skylake().plan("--freq");
    for (of, cpus) in [
        ("package_energy", json!([0, 4])),
        ("core_sleep", json!([0, 2, 4, 6])),
        ("package_sleep", json!([0, 4])),
    ] {
        assert_eq!(in_group(&plan, of, "cpus"), json!([cpus]));
        assert_eq!(meaning(&plan, of)["reading"], "polled");
    }
    let one_cpu = Fake::skylake().plan("--freq -C 7");
    assert_eq!(meaning(&one_cpu, "package_energy")["cpus"], json!([4]));
    assert_eq!(meaning(&one_cpu, "core_sleep")["cpus"], json!([6]));
}

#[test]
fn the_clock_is_probed_exactly_when_no_counters_give_it() {
    for (fake, probed) in [
        (Fake::skylake(), false),
        (Fake::skylake().without("msr"), false),
        (Fake::skylake().without("cpu"), false),
        (Fake::zen_2().without("msr"), true),
        (Fake::neoverse(), true),
        (Fake::skylake().unprivileged(3), true),
    ] {
        assert_eq!(fake.plan("--freq")["probe_frequency"], probed, "{}", fake.cpu_id);
    }
}

#[test]
fn isolated_cpus_are_left_alone_unless_named_or_followed() {
    let fake = Fake::skylake()
        .file("sys/devices/system/cpu/isolated", "2-3")
        .file("sys/devices/system/cpu/nohz_full", "6");
    let plan = fake.plan("--smi --freq --profile --cache");
    assert_eq!(plan["watched_cpus"], json!([0, 1, 4, 5, 7]));
    for event in events(&plan) {
        assert!(
            event["cpus"]
                .as_array()
                .unwrap()
                .iter()
                .all(|cpu| ![2, 3, 6].map(Value::from).contains(cpu)),
            "{event}"
        );
    }
    assert_eq!(meaning(&fake.plan("--smi -C 2"), "smi")["cpus"], json!([2]));
    assert_eq!(each(&fake.plan("--profile -- true"), "cpus"), json!([[0, 1, 2, 3, 4, 5, 6, 7]]));
}

#[test]
fn the_profile_samples_cycles_or_else_the_clock_at_99_hz() {
    let cycles = Fake::skylake().plan("--profile");
    assert_eq!(
        [each(&cycles, "meaning"), each(&cycles, "frequency")],
        [json!(["cycles"]), json!([99])]
    );
    let clock = Fake::skylake().without("cpu").plan("--profile -g");
    assert_eq!(
        [each(&clock, "meaning"), each(&clock, "period")],
        [json!(["cpu_clock"]), json!([1_000_000_000 / 99])]
    );
    assert_eq!(each(&clock, "samples"), json!([["call_chain"]]));
}

#[test]
fn a_rate_that_the_kernel_cannot_keep_is_lowered_openly() {
    let plan = Fake::skylake().sysctl("perf_event_max_sample_rate", 2500).plan("-e cycles");
    assert_eq!(each(&plan, "frequency"), json!([2500]));
    assert_has(&said(&plan), &["perf_event_max_sample_rate"]);
    assert_eq!(each(&Fake::skylake().plan("-e cpu-clock -c 1"), "period"), json!([10_000]));
    assert_eq!(each(&Fake::zen_4().plan("--mem -c 1000"), "period"), json!([1008]));
}

#[test]
fn loads_get_the_auxiliary_leader_only_where_it_is_needed() {
    let plan = Fake::sapphire_rapids().plan("--mem --ldlat 64 --phys-data");
    assert_eq!(in_group(&plan, "mem_loads", "config"), json!([0x8203, 0x01cd]));
    assert_eq!(
        [each(&plan, "config1"), each(&plan, "precise_ip")],
        [json!([0, 64]), json!([0, 2])]
    );
    assert_eq!(each(&plan, "role"), json!(["support", "sampled"]));
    assert_eq!(
        each(&plan, "samples")[1],
        json!(["addr", "phys_addr", "data_src", "weight_struct"])
    );
    assert_eq!(each(&Fake::skylake().plan("--mem"), "config"), json!([0x01cd]));
    assert_eq!(
        each(&Fake::alder_lake().plan("--mem"), "pmu"),
        json!(["cpu_core", "cpu_core", "cpu_atom"])
    );
}

#[test]
fn amd_samples_loads_with_ibs_and_no_excludes() {
    let plan = Fake::zen_4().plan("--mem -- true");
    assert_eq!([each(&plan, "pmu"), each(&plan, "exclude")], [json!(["ibs_op"]), json!([[]])]);
    assert_has(&said(&Fake::zen_4().plan("--mem --ldlat 200")), &["no threshold"]);
    let zen_5 =
        Fake::zen_5().pmu("ibs_op", 111, "format/ldlat=config1:0-11 format/swfilt=config2:0");
    let plan = zen_5.unprivileged(2).plan("--mem --ldlat 256 -- true");
    assert_eq!([each(&plan, "config1"), each(&plan, "config2")], [json!([256]), json!([1])]);
    assert_has(&Fake::zen_4().unprivileged(2).refusal("--mem -- true"), &["perf_event_paranoid=1"]);
}

#[test]
fn an_impossible_mem_gives_cause_and_remedy() {
    let instead = "rec -e minor-faults -c 1 -d";
    assert_has(&Fake::neoverse().refusal("--mem"), &["SPE", "not supported yet", instead]);
    assert_has(&Fake::neoverse().refusal("-e arm_spe_0//"), &["not supported yet"]);
    assert_has(&Fake::pentium_4().refusal("--mem"), &["cannot sample loads", instead]);
    assert_has(&Fake::skylake().pmu("cpu", 4, "caps/max_precise=0").refusal("--mem"), &[instead]);
    assert_has(&Fake::nehalem().refusal("--mem --stores"), &["cannot sample stores"]);
    assert_has(&Fake::skylake().refusal("--mem --ldlat 70000"), &["65535"]);
}

#[test]
fn branch_stacks_use_the_event_that_works_or_fall_back_to_counts() {
    let stacks = |plan: &Value| {
        let sampled =
            events(plan).into_iter().filter(|event| event["samples"] == json!(["branch_stack"]));
        sampled.map(|event| json!([event["meaning"], event["period"].is_u64()])).collect::<Value>()
    };
    assert_eq!(stacks(&Fake::zen_4().plan("--branch")), json!([["cycles", false]]));
    assert_eq!(stacks(&Fake::zen_3().plan("--branch")), json!([["taken_branches", true]]));
    assert_eq!(stacks(&Fake::zen_3().plan("--branch -F 50")), json!([["taken_branches", true]]));
    let zen_2 = Fake::zen_2().plan("--branch");
    assert_eq!(stacks(&zen_2), json!([]));
    assert_has(&said(&zen_2), &["Branch stacks", "counted but not located"]);
    assert_eq!(meaning(&zen_2, "branches")["group"], meaning(&zen_2, "branch_misses")["group"]);
    assert_has(&Fake::zen_2().refusal("-b"), &["no branch stacks"]);
}

#[test]
fn amds_l3_pmu_serves_cpus_and_fills_serve_tasks() {
    let whole = Fake::zen_4().plan("--cache");
    let l3 = meaning(&whole, "l3_misses");
    assert_eq!(json!([l3["pmu"], l3["cpus"], l3["reading"]]), json!(["amd_l3", [0, 4], "polled"]));
    assert_eq!(meaning(&Fake::zen_4().plan("--cache -- true"), "l3_misses")["pmu"], "cpu");
    assert_eq!(
        meaning(&Fake::zen_4().without("amd_l3").plan("--cache"), "l3_hits")["config"],
        0x0243
    );
}

#[test]
fn an_unknown_model_borrows_no_raw_codes() {
    for fake in [Fake::intel(0xfe), Fake::amd(27, 1)] {
        let plan = fake.plan("--cache --branch");
        assert!(
            events(&plan).iter().all(|event| event["type"] == 0 || event["type"] == 3),
            "{plan:#}"
        );
        assert_has(&said(&plan), &[&fake.cpu_id, "--event-table"]);
        assert_has(&fake.refusal("--counters mem_load_retired.l2_hit"), &["unknown event"]);
    }
}

#[test]
fn an_arm_core_is_not_asked_for_events_that_it_lacks() {
    let fake = Fake::neoverse()
        .without("armv8_pmuv3_0/events/ll_cache_rd")
        .without("armv8_pmuv3_0/events/ll_cache_miss_rd");
    let plan = fake.plan("--cache");
    assert_eq!(
        each(&plan, "meaning"),
        json!(["l1_misses", "l1_accesses", "l2_misses", "l2_accesses"])
    );
    assert_has(&said(&plan), &["L3 hits and misses"]);
}

#[test]
fn a_cgroup_is_found_under_the_mount_that_has_the_controller() {
    let fake = Fake::skylake()
        .file("proc/self/mounts", "none /sys/fs/cgroup/unified cgroup2 rw 0 0\nnone /sys/fs/cgroup/perf cgroup rw,perf_event 0 0")
        .file("sys/fs/cgroup/perf/web/cgroup.procs", "");
    for name in ["web", "/web", "/sys/fs/cgroup/perf/web"] {
        let plan = fake.plan(&format!("--counters cycles -G {name}"));
        assert_eq!(plan["target"]["cgroup"], json!(fake.path().join("sys/fs/cgroup/perf/web")));
        assert_eq!(
            [each(&plan, "scope"), each(&plan, "reading")],
            [json!(["cgroup"]), json!(["polled"])]
        );
    }
    assert_has(&fake.refusal("-G db"), &["no cgroup db"]);
}

#[test]
fn tickless_cpus_are_spared_the_tick_that_a_frequency_would_restart() {
    let fake = Fake::zen_4()
        .file("sys/devices/system/cpu/nohz_full", "6-7")
        .file("sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", 1_584_000);
    for (words, period) in [("--profile", 16_000_000), ("--mem", 396_000)] {
        let plan = fake.plan(words);
        assert_eq!(
            [each(&plan, "period"), each(&plan, "frequency")],
            [json!([period]), json!([null])]
        );
    }
    assert_has(&said(&fake.plan("-e page-faults")), &["restarts the timer tick", "-c N"]);
    assert_eq!(said(&fake.plan("-e page-faults -c 1")), "[][]");
}

#[test]
fn a_package_that_only_an_isolated_cpu_can_read_is_said_to_be_missing() {
    let plan = Fake::skylake().file("sys/devices/system/cpu/isolated", "4-5").plan("--freq");
    assert_eq!(meaning(&plan, "package_energy")["cpus"], json!([0]));
    assert_has(&said(&plan), &["Part of power: it is read on isolated CPU 4"]);
    assert!(!said(&plan).contains("cstate_core"), "{plan:#}");
}

#[test]
fn ibs_on_a_kernel_that_does_not_decode_it_gets_a_warning() {
    let on =
        |release| said(&Fake::zen_4().file("proc/sys/kernel/osrelease", release).plan("--mem"));
    assert_has(&on("5.15.0-91-generic"), &["from Linux 6.1"]);
    assert_eq!([on("6.1.0-13-amd64"), on("6.12.9")], ["[][]"; 2]);
}
