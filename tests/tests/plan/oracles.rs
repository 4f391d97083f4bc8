//! Our encodings against perf's, libpfm4's and the vendors' own lists.

use std::path::{Path, PathBuf};
use std::process::Command;

use pmulog_format::catalog::Catalog;
use pmulog_format::meta::Meaning;
use pmulog_tests::{Fake, Run, corpus, header, perf, repository, tool};
use serde_json::{Value, json};

use crate::{each, events, meaning};

fn number(text: &str) -> u64 {
    match text.to_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => text.parse().unwrap(),
    }
}

/// The type, config and config1 that perf asks the kernel for on a simulated machine.
fn perf_code(perf: &Path, fake: &Fake, event: &str) -> Value {
    let mut command = Command::new(perf);
    command.env("SYSFS_PATH", fake.path().join("sys")).env("PERF_CPUID", &fake.cpu_id);
    let output = command.args(["stat", "-vv", "-e", event, "true"]).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let attr = log.split("perf_event_attr:").nth(1).unwrap_or_else(|| panic!("{event}: {log}"));
    let attr = attr.split("-----").next().unwrap();
    let field = |name: &str| {
        let value = attr.lines().find_map(|line| line.trim().strip_prefix(name));
        value.map_or(0, |value| number(value.split_whitespace().next().unwrap()))
    };
    json!([field("type "), field("config "), field("{ bp_addr, config1 }")])
}

fn code(event: &Value) -> Value {
    json!([event["type"], event["config"], event["config1"]])
}

/// The kernel's event lists, in the source that perf was built from.
fn kernel_lists(perf: &Path) -> PathBuf {
    perf.ancestors().nth(2).unwrap().join("linux/tools/perf/pmu-events/arch")
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn presets_match_perf() {
    let Some(perf) = perf() else { return };
    let intel = [0x2a, 0x2d, 0x3a, 0x3c, 0x4f, 0x6a, 0xad, 0xaf].map(Fake::intel);
    let named = [
        Fake::nehalem,
        Fake::skylake,
        Fake::sapphire_rapids,
        Fake::zen_2,
        Fake::zen_3,
        Fake::zen_4,
        Fake::zen_5,
        Fake::neoverse,
    ];
    for fake in intel.into_iter().chain(named.map(|make| make())) {
        let plan = fake.plan("--cache --branch --smi --witness 0");
        assert!(events(&plan).len() >= 8, "{plan:#}");
        for event in events(&plan) {
            let name = event["name"].as_str().unwrap();
            assert_eq!(code(event), perf_code(&perf, &fake, name), "{name} on {}", fake.cpu_id);
        }
    }
}

#[test]
fn both_halves_of_a_hybrid_match_perf() {
    let Some(perf) = perf() else { return };
    let fake = Fake::alder_lake();
    let plan = fake.plan("--cache --mem --stores");
    for (pmu, meant, written) in [
        ("cpu_core", "l1_hits", "mem_load_retired.l1_hit"),
        ("cpu_core", "l3_misses", "mem_load_retired.l3_miss"),
        ("cpu_core", "mem_loads_aux", "mem-loads-aux"),
        ("cpu_core", "mem_loads", "event=0xcd,umask=1,ldlat=30"),
        ("cpu_core", "mem_stores", "mem-stores"),
        ("cpu_atom", "l2_hits", "mem_load_uops_retired.l2_hit"),
        ("cpu_atom", "l3_hits", "mem_load_uops_retired.l3_hit"),
        ("cpu_atom", "mem_loads", "event=0xd0,umask=5,ldlat=30"),
        ("cpu_atom", "mem_stores", "mem-stores"),
    ] {
        let ours = events(&plan)
            .into_iter()
            .find(|event| event["pmu"] == pmu && event["meaning"] == meant);
        assert_eq!(
            code(ours.unwrap()),
            perf_code(&perf, &fake, &format!("{pmu}/{written}/")),
            "{written}"
        );
    }
}

#[test]
fn written_events_match_perf() {
    let Some(perf) = perf() else { return };
    let skylake = "cycles branch-instructions stalled-cycles-backend L1-dcache-load-misses \
        dTLB-stores LLC-prefetch-misses node-loads r1a8 major-faults cs cpu/r20d1/ \
        cpu/event=0xa3,umask=0x14,cmask=20,inv,edge/ cpu/config=0x1b7,config1=0x10001/ \
        cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000491/ cpu/mem-stores/ msr/aperf/ \
        power/energy-pkg/ uncore_imc_1/cas_count_read/";
    for (fake, names) in
        [(Fake::skylake(), skylake), (Fake::zen_4(), "cpu/event=0x18e,umask=0x1f/")]
    {
        for name in names.split_whitespace() {
            let plan = fake.plan(&format!("--counters {name}"));
            assert_eq!(code(events(&plan)[0]), perf_code(&perf, &fake, name), "{name}");
        }
    }
}

#[test]
fn presets_match_libpfm4() {
    let (Some(cc), Some(_)) = (tool("cc"), header("perfmon/pfmlib.h")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let encode = directory.path().join("encode");
    let source = repository().join("tests/tests/plan/encode.c");
    Command::new(cc).arg(source).args(["-lpfm", "-o"]).arg(&encode).succeeds();
    let pentium_4 = "l2_hits=BSQ_cache_reference:RD_2ndL_HITS:RD_2ndL_HITE:RD_2ndL_HITM \
        l3_hits=BSQ_cache_reference:RD_3rdL_HITS:RD_3rdL_HITE:RD_3rdL_HITM \
        l2_misses=BSQ_cache_reference:RD_2ndL_MISS l3_misses=BSQ_cache_reference:RD_3rdL_MISS";
    let before_zen = "l1_accesses=DATA_CACHE_ACCESSES l2_accesses=REQUESTS_TO_L2:DATA \
        l2_misses=L2_CACHE_MISS:DATA branches=RETIRED_BRANCH_INSTRUCTIONS \
        branch_misses=RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS";
    let loads =
        "mem_loads=MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=30 l3_misses=MEM_LOAD_RETIRED:L3_MISS";
    let zen = "branches=RETIRED_BRANCH_INSTRUCTIONS smi=SMI_RECEIVED";
    for (fake, pmu, presets, pairs) in [
        (Fake::pentium_4(), "netburst", "--cache", pentium_4),
        (
            Fake::nehalem(),
            "nhm",
            "--mem",
            "mem_loads=MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD:ldlat=30",
        ),
        (Fake::skylake(), "skx", "--mem --cache", loads),
        (Fake::sapphire_rapids(), "spr", "--mem --cache", loads),
        (Fake::amd(16, 9), "amd64_fam10h_istanbul", "--cache --branch", before_zen),
        (Fake::amd(16, 9), "amd64_fam10h_istanbul", "--cache", "l1_misses=DATA_CACHE_MISSES"),
        (Fake::amd(21, 1), "amd64_fam15h_interlagos", "--cache --branch", before_zen),
        (Fake::zen_2(), "amd64_fam17h_zen2", "--branch --smi", zen),
        (Fake::zen_4(), "amd64_fam19h_zen4", "--branch --smi", zen),
    ] {
        let plan = fake.plan(presets);
        for (meant, name) in pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
            let ours = meaning(&plan, meant);
            let theirs = Command::new(&encode).env("LIBPFM_FORCE_PMU", pmu).arg(name).json();
            assert_eq!(json!([ours["config"], ours["config1"]]), theirs, "{name} on {pmu}");
        }
    }
}

#[test]
fn every_intel_entry_agrees_with_intels_lists() {
    let Some(lists) = corpus("vendor-events") else { return };
    let mut compared = 0;
    for row in std::fs::read_to_string(lists.join("mapfile.csv")).unwrap().lines().skip(1) {
        let row: Vec<_> = row.split(',').collect();
        let file = lists.join(&row[2][1..]);
        if !file.exists() {
            continue;
        }
        let listed = read_json(&file);
        let model =
            Catalog::builtin().model(row[0], if row[6] == "Atom" { "cpu_atom" } else { "cpu" });
        assert!(model.events.contains_key(&Meaning::L3Misses), "{} is not in the table", row[0]);
        // The lists have no usable code for the fixed counter, and no name for the auxiliary event.
        let unlisted = [Meaning::RefCycles, Meaning::MemLoadsAux];
        for entry in model.events.values().filter(|entry| !unlisted.contains(&entry.meaning)) {
            let called = |event: &&Value| {
                let name = event["EventName"].as_str().unwrap().to_lowercase();
                name == entry.name
                    || entry.meaning == Meaning::MemLoads && name.starts_with(entry.name)
            };
            let event = listed["Events"].as_array().unwrap().iter().find(called);
            let event = event.unwrap_or_else(|| panic!("{} has no {}", row[2], entry.name));
            let field = |key: &str| event[key].as_str().unwrap();
            let config = number(field("UMask")) << 8 | number(field("EventCode"));
            assert_eq!(entry.config, config, "{} on {}", entry.name, row[0]);
            if let Some(counters) = entry.on_counters {
                let counters: Vec<_> = counters.iter().map(u8::to_string).collect();
                assert_eq!(counters.join(","), field("Counter"), "{} on {}", entry.name, row[0]);
            }
            compared += 1;
        }
    }
    assert!(compared > 150, "{compared}");
}

/// A spread of the names in a list, which `rec` must encode as perf does.
fn compare_listed(perf: &Path, fake: &Fake, list: &Path, more: &[&str]) {
    let with_list = |words: &str| fake.rec(words).env("PMULOG_EVENT_LIST", list).json();
    let listing = with_list("list --format json");
    let listed =
        listing["events"].as_array().unwrap().iter().filter(|event| event["source"] == "list");
    let names: Vec<_> = listed.map(|event| event["name"].as_str().unwrap()).collect();
    assert!(names.len() > 200, "{}", names.len());
    let core = names.iter().filter(|name| !name.starts_with("unc_") && !name.starts_with("l3_"));
    let core = core.filter(|name| !name.contains("load_latency"));
    let sample: Vec<_> = core.step_by(names.len() / 20).chain(more).copied().collect();
    let plan = with_list(&format!("--dry-run --counters {}", sample.join(",")));
    // perf's log is read for the first uncore box only.
    for event in events(&plan).into_iter().filter(|event| event["pmu"] != "uncore_imc_1") {
        let name = event["name"].as_str().unwrap();
        assert_eq!(code(event), perf_code(perf, fake, name), "{name}");
    }
}

#[test]
fn the_kernels_lists_encode_as_in_perf() {
    let Some(perf) = perf() else { return };
    let hard = [
        "inst_retired.any",
        "cpu_clk_unhalted.thread",
        "ocr.demand_data_rd.l3_miss",
        "frontend_retired.dsb_miss",
        "unc_m_cas_count.rd",
    ];
    compare_listed(&perf, &Fake::sapphire_rapids(), &kernel_lists(&perf), &hard);
    compare_listed(&perf, &Fake::zen_2(), &kernel_lists(&perf).join("x86"), &["l3_misses"]);
}

#[test]
fn intels_lists_give_each_kind_of_core_its_own_code() {
    let (Some(perf), Some(lists)) = (perf(), corpus("vendor-events")) else { return };
    let fake = Fake::alder_lake();
    for list in [lists.clone(), lists.join("ADL"), kernel_lists(&perf)] {
        for name in ["OCR.DEMAND_DATA_RD.L3_MISS", "BR_INST_RETIRED.COND", "INST_RETIRED.ANY"] {
            let plan =
                fake.rec(&format!("--dry-run --counters {name} --event-list")).arg(&list).json();
            let theirs = ["cpu_core", "cpu_atom"]
                .map(|pmu| perf_code(&perf, &fake, &format!("{pmu}/{name}/")));
            assert_eq!(events(&plan).into_iter().map(code).collect::<Vec<_>>(), theirs, "{name}");
        }
    }
}

#[test]
fn the_arm_entries_agree_with_the_architectures_list() {
    let Some(perf) = perf() else { return };
    let listed = read_json(&kernel_lists(&perf).join("arm64/common-and-microarch.json"));
    let config = |name: &str| {
        let event = listed
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["EventName"] == name.to_uppercase());
        number(event.unwrap()["EventCode"].as_str().unwrap())
    };
    let fake = Fake::neoverse();
    for entry in Catalog::builtin().model(&fake.cpu_id, "armv8_pmuv3_0").events.values() {
        assert_eq!(entry.config, config(entry.name), "{}", entry.name);
    }
    let plan =
        fake.rec("--dry-run --counters stall_backend --event-list").arg(kernel_lists(&perf)).json();
    assert_eq!(each(&plan, "config"), json!([config("stall_backend")]));
}
