//! The NUMA node of sampled data: by its physical address, else as the recorder found it.

use rustc_hash::FxHashMap;

use crate::import::Description;

pub struct MemoryNodes {
    /// Start, end and node, in the order of address.
    physical: Vec<(u64, u64, u32)>,
    /// For each process and page: when it was looked up, and where it was.
    pages: FxHashMap<(u32, u64), Vec<(u64, u32)>>,
    page_mask: u64,
    only_node: Option<u32>,
}

impl MemoryNodes {
    pub fn new(description: &Description) -> MemoryNodes {
        let machine = &description.checkpoint.machine;
        let ranges = machine
            .nodes
            .iter()
            .flat_map(|n| n.physical.iter().map(|&(start, end)| (start, end, n.node)));
        let mut physical: Vec<_> = ranges.collect();
        physical.sort_unstable();
        let mut pages: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for page in &description.page_nodes {
            pages.entry((page.pid, page.address)).or_default().push((page.time_ns, page.node));
        }
        pages.values_mut().for_each(|lookups| lookups.sort_unstable());
        MemoryNodes {
            physical,
            pages,
            page_mask: !machine.page_bytes.unwrap_or(4096).wrapping_sub(1),
            only_node: (machine.nodes.len() == 1).then(|| machine.nodes[0].node),
        }
    }

    #[inline]
    pub fn node(&self, pid: u32, time_ns: u64, address: u64, physical: u64) -> Option<u32> {
        let by_address = || {
            let at =
                self.physical.partition_point(|&(start, ..)| start <= physical).checked_sub(1)?;
            let (_, end, node) = self.physical[at];
            (physical != 0 && physical < end).then_some(node)
        };
        let by_lookup = || {
            let lookups = self.pages.get(&(pid, address & self.page_mask))?;
            lookups
                .iter()
                .min_by_key(|(asked_ns, _)| asked_ns.abs_diff(time_ns))
                .map(|&(_, node)| node)
        };
        self.only_node.or_else(by_address).or_else(by_lookup)
    }
}
