//! Finds the NUMA node of each sampled page.

use std::collections::BTreeMap;

use pmulog_format::chunk::{Field, PageNode, Samples};
use pmulog_format::meta::Node;
use rustc_hash::FxHashMap;

use super::os;

/// Pages migrate and addresses are reused, so what is known lasts only this long.
const TRUSTED_NS: u64 = 1_000_000_000;

pub struct Pages {
    /// Physical ranges by start: their end and node.
    physical: BTreeMap<u64, (u64, u32)>,
    page_bytes: u64,
    /// By pid and page; `None` if it was asked for in vain.
    known: FxHashMap<(u32, u64), Option<u32>>,
    known_since_ns: u64,
    pub rows: Vec<PageNode>,
}

impl Pages {
    pub fn new(nodes: &[Node]) -> Pages {
        let ranges = nodes
            .iter()
            .flat_map(|node| node.physical.iter().map(|&(start, end)| (start, (end, node.node))));
        let mut physical = BTreeMap::new();
        for (start, range) in ranges.clone() {
            // A block of memory that straddles two nodes is listed under both.
            let shared = |(from, (to, node)): (u64, (u64, u32))| {
                node != range.1 && from < range.0 && start < to
            };
            let (mut from, mut others): (u64, Vec<_>) =
                (start, ranges.clone().filter(|&other| shared(other)).collect());
            others.sort_unstable();
            for (next, (resume, _)) in others.into_iter().chain([(range.0, (range.0, 0))]) {
                if from < next {
                    physical.insert(from, (next, range.1));
                }
                from = from.max(resume);
            }
        }
        let (page_bytes, (known, rows)) = (os::page_bytes() as u64, Default::default());
        Pages { physical, page_bytes, known, known_since_ns: 0, rows }
    }

    pub fn start_afresh(&mut self) {
        self.known.clear();
        self.rows.clear();
    }

    fn node_at(&self, physical: u64) -> Option<u32> {
        let (_, &(end, node)) = self.physical.range(..=physical).next_back()?;
        (physical != 0 && physical < end).then_some(node)
    }

    /// Takes the node from a sample's physical address if it has one, and else asks the kernel.
    pub fn locate(&mut self, samples: &Samples, first_row: usize) {
        let now_ns = os::now_ns();
        if now_ns - self.known_since_ns > TRUSTED_NS {
            self.known.clear();
            self.known_since_ns = now_ns;
        }
        let mut questions: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
        for row in first_row..samples[Field::Addr].len() {
            let (pid, address) = (samples[Field::Task][row] as u32, samples[Field::Addr][row]);
            let address = address - address % self.page_bytes;
            let node = samples[Field::PhysAddr].get(row).and_then(|&at| self.node_at(at));
            let known = self.known.get(&(pid, address));
            match node {
                Some(node) if known != Some(&Some(node)) => {
                    self.add(PageNode { time_ns: samples[Field::Time][row], pid, address, node });
                }
                None if known.is_none() && pid != 0 && (address as i64) > 0 => {
                    self.known.insert((pid, address), None);
                    questions.entry(pid).or_default().push(address);
                }
                _ => {}
            }
        }
        for (pid, pages) in questions {
            let nodes = os::page_nodes(pid, &pages).unwrap_or_default();
            for (address, node) in pages.into_iter().zip(nodes) {
                if let Ok(node) = node.try_into() {
                    self.add(PageNode { time_ns: now_ns, pid, address, node });
                }
            }
        }
    }

    fn add(&mut self, page: PageNode) {
        self.known.insert((page.pid, page.address), Some(page.node));
        self.rows.push(page);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_listed_when_its_node_changes_and_a_shared_block_names_none() {
        let node = |node, range| Node { node, physical: vec![range], ..Node::default() };
        let mut pages = Pages::new(&[node(0, (0, 300)), node(1, (200, 500))]);
        let mut samples = Samples::default();
        samples[Field::PhysAddr] = vec![100, 101, 250, 400, 500, 0];
        samples[Field::Time] = (0..6).collect();
        samples[Field::Addr] = vec![0x10_0008; 6];
        samples[Field::Task] = vec![5_000_000; 6];
        pages.locate(&samples, 0);
        let rows: Vec<_> = pages.rows.iter().map(|it| (it.time_ns, it.address, it.node)).collect();
        assert_eq!(rows, [(0, 0x10_0000, 0), (3, 0x10_0000, 1)]);
    }
}
