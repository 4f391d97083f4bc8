//! Pointer chases that stay in one cache level or one NUMA node, and how long a load takes there.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::check::Chains;
use crate::event::Inventory;
use crate::host::Root;
use crate::work::{Chain, Work};

/// Smaller than any supported processor's L1.
pub const WITHIN_ANY_L1: usize = 4096;
/// For a machine that does not give its cache sizes.
const ASSUMED_LAST_LEVEL: usize = 16 << 20;
const LARGEST_CHAIN: usize = 1 << 30;
const TIMED_LOADS: u64 = 50_000;
/// The fastest counts, since other work can only add time.
const TIMINGS: usize = 7;

#[derive(Debug, Serialize)]
pub struct Latency {
    pub level: &'static str,
    pub cpu: u32,
    pub cpu_node: Option<u32>,
    /// `None` for a cache.
    pub memory_node: Option<u32>,
    pub chain_bytes: usize,
    pub ns: f64,
    pub cycles: Option<f64>,
}

/// One CPU's chains for L1, L2, L3 and its own node's memory.
pub struct Ladder {
    chains: [Option<Chain>; 4],
}

/// The sizes of one CPU's data caches.
fn cache_bytes(root: &Root, cpu: u32) -> [Option<usize>; 3] {
    let caches = root.cpu(cpu).under("cache");
    let mut sizes = [None; 3];
    for cache in
        caches.numbered("", "index").iter().map(|index| caches.under(format!("index{index}")))
    {
        let kib = cache.text("size").and_then(|size| size.strip_suffix('K')?.parse::<usize>().ok());
        let level =
            cache.number::<usize>("level").and_then(|level| sizes.get_mut(level.checked_sub(1)?));
        if let Some(size) = level.filter(|_| cache.text("type").as_deref() != Some("Instruction")) {
            *size = kib.filter(|&kib| kib > 0).map(|kib| kib << 10);
        }
    }
    sizes
}

/// Half the level at most, so that it stays there; twice the level below at least, so that a
/// cycle through it finds nothing there.
fn chain_bytes([l1, l2, l3]: [Option<usize>; 3]) -> [Option<usize>; 3] {
    let between = |below: Option<usize>, own: Option<usize>| {
        Some((6 * below?).min(own? / 2)).filter(|&bytes| Some(bytes / 2) >= below)
    };
    [Some(WITHIN_ANY_L1), between(l1, l2), between(l2, l3)]
}

fn node_of(inventory: &Inventory, cpu: u32) -> Option<u32> {
    inventory.machine.cpus.iter().find(|known| known.cpu == cpu)?.node
}

/// A chain far larger than the caches of `cpu`, in `node` if the machine has several.
fn memory_chain(inventory: &Inventory, cpu: u32, node: Option<u32>) -> Result<Chain> {
    let root = &inventory.host.root;
    let last_level =
        cache_bytes(root, cpu).into_iter().flatten().max().unwrap_or(ASSUMED_LAST_LEVEL);
    let in_node = |key| root.node_bytes(node?, key);
    let unused = in_node("MemFree").map(|free| free + in_node("Inactive(file)").unwrap_or(0));
    let limits = [unused, root.number("sys/fs/cgroup/memory.max")].into_iter().flatten();
    let bytes =
        limits.map(|bytes| bytes as usize / 2).fold(LARGEST_CHAIN, usize::min).min(8 * last_level);
    ensure!(bytes >= 2 * last_level, "too little memory is free to overflow the caches");
    let node = node.filter(|_| inventory.machine.nodes.len() > 1);
    Chain::new(bytes, node).context("cannot place memory there")
}

impl Ladder {
    /// Call it on `cpu`.
    pub fn new(inventory: &Inventory, cpu: u32) -> Ladder {
        let [l1, l2, l3] = chain_bytes(cache_bytes(&inventory.host.root, cpu))
            .map(|bytes| Chain::new(bytes?, None).ok());
        Ladder { chains: [l1, l2, l3, memory_chain(inventory, cpu, node_of(inventory, cpu)).ok()] }
    }

    pub fn chains(&self) -> Chains<'_> {
        self.chains.each_ref().map(Option::as_ref)
    }
}

/// Call it on `cpu`.
fn time(inventory: &Inventory, level: &'static str, chain: &Chain, cpu: u32) -> Latency {
    let work = Work::Loads(TIMED_LOADS, chain);
    work.with_rounds(work.warming_rounds()).run();
    let once = |_| {
        let start = Instant::now();
        work.run();
        start.elapsed().as_nanos() as f64 / TIMED_LOADS as f64
    };
    let ns = (0..TIMINGS).map(once).fold(f64::INFINITY, f64::min);
    let hundredths = |value: f64| (value * 100.0).round() / 100.0;
    Latency {
        level,
        cpu,
        cpu_node: node_of(inventory, cpu),
        memory_node: None,
        chain_bytes: chain.bytes(),
        ns: hundredths(ns),
        cycles: crate::session::probe::ghz().map(|ghz| hundredths(ns * ghz)),
    }
}

/// The caches of the first of `cpus`, then each node's memory from each node that has one of them.
pub fn latencies(inventory: &Inventory, cpus: &[u32], notes: &mut Vec<String>) -> Vec<Latency> {
    let host = &inventory.host;
    let mut latencies = Vec::new();
    host.run_on(cpus, |cpu| {
        for (level, bytes) in
            ["L1", "L2", "L3"].into_iter().zip(chain_bytes(cache_bytes(&host.root, cpu)))
        {
            match bytes.and_then(|bytes| Chain::new(bytes, None).ok()) {
                Some(chain) => latencies.push(time(inventory, level, &chain, cpu)),
                None => notes
                    .push(format!("{level} is not timed: sysfs gives no size that sets it apart")),
            }
        }
    });
    let with_memory = inventory.machine.nodes.iter().filter(|node| node.memory_bytes != Some(0));
    let mut memory_nodes: Vec<_> = with_memory.map(|node| Some(node.node)).collect();
    if memory_nodes.is_empty() {
        memory_nodes.push(None);
    }
    let mut by_node = cpus.to_vec();
    by_node.sort_by_cached_key(|&cpu| node_of(inventory, cpu));
    for memory_node in memory_nodes {
        let chain = match memory_chain(inventory, cpus[0], memory_node) {
            Ok(chain) => chain,
            Err(error) => {
                notes.push(format!(
                    "the memory of node {} is not timed: {error:#}",
                    memory_node.unwrap_or(0)
                ));
                continue;
            }
        };
        for cpus in by_node.chunk_by(|&a, &b| node_of(inventory, a) == node_of(inventory, b)) {
            let remote =
                node_of(inventory, cpus[0]).zip(memory_node).is_some_and(|(own, its)| own != its);
            let level = if remote { "remote RAM" } else { "local RAM" };
            let timed = |cpu| Latency { memory_node, ..time(inventory, level, &chain, cpu) };
            latencies.extend(host.run_on(cpus, timed));
        }
    }
    latencies
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_that_barely_exceeds_the_one_below_gets_no_chain() {
        let kib = |sizes: [usize; 3]| {
            chain_bytes(sizes.map(|kib| Some(kib << 10)))
                .map(|bytes| bytes.map(|bytes| bytes >> 10))
        };
        assert_eq!(kib([32, 256, 8192]), [Some(4), Some(128), Some(1536)]);
        assert_eq!(kib([64, 2048, 4096]), [Some(4), Some(384), None]);
    }
}
