//! The description of real topologies, and of awkward sets of online CPUs.

use std::collections::BTreeSet;
use std::process::Command;

use pmulog_format::meta::{Cpu, Machine};
use pmulog_record::host::Root;
use pmulog_tests::{Fake, Run, corpus, rec};
use serde_json::json;

use crate::{each, events};

fn describe(directory: &std::path::Path) -> Machine {
    let root = Root::new(directory);
    root.machine(&root.pmus())
}

fn distinct<T: Ord>(machine: &Machine, key: impl Fn(&Cpu) -> Option<T>) -> usize {
    machine.cpus.iter().filter_map(key).collect::<BTreeSet<_>>().len()
}

#[test]
fn real_topologies_parse() {
    let Some(snapshots) = corpus("sysfs") else { return };
    // CPUs, cores, packages and nodes, from the machines' published descriptions.
    for (name, cpu_id, expected) in [
        ("amd-4s-sparse-nodes", "AuthenticAMD-16-9-1", [48, 48, 4, 8]),
        ("arm64-2s-128c", "0x00000000481fd010", [128, 128, 2, 4]),
        ("arm64-gb10-hybrid", "0x00000000410fd871", [20, 20, 1, 1]),
        ("intel-4s-offline-cpus", "GenuineIntel-15-6-8", [12, 7, 4, 1]),
        ("intel-hybrid-6p8e", "GenuineIntel-6-BA-2", [20, 14, 1, 1]),
        ("offline-cpu0-node0", "GenuineIntel-6-3F-2", [17, 17, 2, 1]),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let archive = snapshots.join(format!("topology-hwloc-{name}.tar.bz2"));
        Command::new("tar")
            .args(["--strip-components=1", "-xf"])
            .arg(archive)
            .current_dir(&directory)
            .succeeds();
        let machine = describe(directory.path());
        let cores = distinct(&machine, |cpu| cpu.package.zip(cpu.core));
        assert_eq!(
            [machine.cpus.len(), cores, distinct(&machine, |cpu| cpu.package), machine.nodes.len()],
            expected,
            "{name}"
        );
        assert_eq!(machine.cpu_id.as_deref(), Some(cpu_id));
        let plan = rec().arg("--dry-run").arg("--machine").arg(directory.path()).json();
        assert_eq!(events(&plan)[0]["cpus"].as_array().unwrap().len(), expected[0], "{name}");
    }
}

#[test]
fn real_frequency_files_parse() {
    let Some(snapshots) = corpus("sysfs") else { return };
    for (name, cpu_id) in [
        ("adl0", "GenuineIntel-6-9A"),
        ("genoa0", "AuthenticAMD-25-11"),
        ("lnl0", "GenuineIntel-6-BD"),
        ("spr-nomwait", "GenuineIntel-6-8F"),
    ] {
        let read =
            |file| std::fs::read_to_string(snapshots.join(format!("pepc-{name}/{file}"))).unwrap();
        let (cpuinfo, listing) = (read("cpuinfo"), read("inlinefiles.txt"));
        let files = || listing.lines().filter_map(|line| line.split_once("|/")?.1.split_once('|'));
        let fake = files().fold(Fake::skylake(), |fake, (path, value)| fake.file(path, value));
        let machine = describe(fake.file("proc/cpuinfo", &cpuinfo).path());
        assert!(machine.cpu_id.as_ref().unwrap().starts_with(cpu_id), "{:?}", machine.cpu_id);
        assert_eq!(
            machine.cpus.len(),
            cpuinfo.lines().filter(|line| line.starts_with("processor")).count()
        );
        let fastest = files().find(|(path, _)| path.ends_with("cpu0/cpufreq/cpuinfo_max_freq"));
        assert_eq!(machine.cpus[0].max_khz, fastest.map(|(_, khz)| khz.parse().unwrap()), "{name}");
    }
}

#[test]
fn exactly_the_online_cpus_are_planned() {
    let half: Vec<u32> = (0..64).step_by(2).collect();
    let listed: Vec<_> = half.iter().map(u32::to_string).collect();
    for (online, cpus) in [
        ("0-63,72-127", (0..64).chain(72..128).collect()),
        ("0-1024", (0..1025).collect()),
        (&listed.join(","), half),
    ] {
        let plan = Fake::skylake().online(online).plan("--profile --counters cycles,cs");
        assert_eq!(each(&plan, "cpus"), json!([cpus, cpus, cpus]));
    }
}

#[test]
fn memory_blocks_become_each_nodes_physical_ranges() {
    let blocks = ["node0/memory0", "node0/memory1", "node0/memory10", "node2/memory2"];
    let fake = Fake::skylake().file("sys/devices/system/memory/block_size_bytes", "8000000");
    let fake = blocks
        .iter()
        .fold(fake, |fake, block| fake.file(&format!("sys/devices/system/node/{block}"), ""));
    let nodes = describe(fake.path()).nodes;
    assert_eq!(nodes[0].physical, [(0, 256 << 20), (1280 << 20, 1408 << 20)]);
    assert_eq!((nodes[1].node, &nodes[1].physical[..]), (2, &[(256 << 20, 384 << 20)][..]));
}
