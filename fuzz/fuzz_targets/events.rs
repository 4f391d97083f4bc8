#![no_main]

use std::sync::LazyLock;

use pmulog_format::catalog::{Clues, identify};
use pmulog_record::event::{Inventory, Sources, syntax};
use tempfile::TempDir;

/// A simulated Skylake server, with fields that are split, narrow, and as wide as can be.
const MACHINE: &[(&str, &str)] = &[
    (
        "proc/cpuinfo",
        "processor : 0\nvendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\nstepping : 4",
    ),
    ("sys/devices/system/cpu/online", "0-1"),
    ("sys/kernel/tracing/events/sched/sched_switch/id", "300"),
];
const PMUS: &[(&str, &str)] = &[
    ("cpu/type", "4"),
    ("cpu/caps/max_precise", "3"),
    ("cpu/format/event", "config:0-7,32-35"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/inv", "config:23"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/format/offcore_rsp", "config1:0-63"),
    ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("msr/type", "10"),
    ("msr/format/event", "config:0-63"),
    ("msr/events/smi", "event=0x04"),
    ("software/type", "1"),
    ("tracepoint/type", "2"),
];

static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = TempDir::new().unwrap();
    for (under, files) in [("", MACHINE), ("sys/bus/event_source/devices", PMUS)] {
        for (path, text) in files {
            let path = root.path().join(under).join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }
    root
});

thread_local! {
    static INVENTORY: Inventory = {
        let sources = Sources { machine: Some(ROOT.path().into()), ..Sources::default() };
        Inventory::load(&sources, true).unwrap()
    };
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    identify(Clues { cpu_id: Some("GenuineIntel-6-55-4"), pmu: None, name: text, code: None });
    for spec in syntax::list(text).unwrap_or_default().iter().flat_map(|item| &item.specs) {
        INVENTORY.with(|inventory| drop(inventory.resolve(spec)));
    }
});
