//! perf's "features": what it notes of the machine, the command and the events.

use std::collections::BTreeMap;

use anyhow::Result;
use pmulog_format::meta::{Checkpoint, Cpu, Instant, Node};
use pmulog_format::perf::Record;
use pmulog_format::{Cursor, cpu_list, limits};

use super::cpu_map::set_bits;
use super::events::Events;
use super::mappings::BuildIds;

const BUILD_ID: u64 = 2;
const HOSTNAME: u64 = 3;
const OSRELEASE: u64 = 4;
const VERSION: u64 = 5;
const ARCH: u64 = 6;
const NRCPUS: u64 = 7;
const CPUDESC: u64 = 8;
const CPUID: u64 = 9;
const CMDLINE: u64 = 11;
const EVENT_DESC: u64 = 12;
const CPU_TOPOLOGY: u64 = 13;
const NUMA_TOPOLOGY: u64 = 14;
const PMU_MAPPINGS: u64 = 16;
const GROUP_DESC: u64 = 17;
const MEM_TOPOLOGY: u64 = 22;
pub const DIR_FORMAT: u64 = 24;
const CLOCK_DATA: u64 = 29;
const HYBRID_TOPOLOGY: u64 = 30;

pub struct Features<'a> {
    checkpoint: &'a mut Checkpoint,
    events: &'a mut Events,
    build_ids: &'a mut BuildIds,
    cpus: BTreeMap<u32, Cpu>,
    nodes: BTreeMap<u32, Node>,
    /// The numbers of possible and of online CPUs.
    cpu_counts: (u32, u32),
    /// CPUs named in all lists so far. A short list can name thousands, so this is bounded.
    listed: u64,
}

impl<'a> Features<'a> {
    pub fn new(
        checkpoint: &'a mut Checkpoint,
        events: &'a mut Events,
        build_ids: &'a mut BuildIds,
    ) -> Self {
        let (cpus, nodes) = Default::default();
        Features { checkpoint, events, build_ids, cpus, nodes, cpu_counts: (0, 0), listed: 0 }
    }

    /// Takes in one feature. They must come in the order of their numbers.
    pub fn read(&mut self, feature: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let input = &mut Cursor::new(bytes);
        let machine = &mut self.checkpoint.machine;
        match feature {
            BUILD_ID => {
                while !input.rest().is_empty() {
                    self.build_ids.add(&Record::read(input)?)?;
                }
            }
            HOSTNAME => machine.host = nonempty(input)?,
            OSRELEASE => machine.kernel = nonempty(input)?,
            ARCH => machine.arch = nonempty(input)?,
            CPUDESC => machine.cpu_model = nonempty(input)?,
            CPUID => machine.cpu_id = nonempty(input)?.map(|id| respell_x86(&id).unwrap_or(id)),
            VERSION => self.checkpoint.recorder = format!("perf {}", string(input)?).trim().into(),
            NRCPUS => self.cpu_counts = (input.u32()?, input.u32()?),
            CMDLINE => self.checkpoint.command_line = strings(input)?,
            EVENT_DESC => self.event_names(input)?,
            CPU_TOPOLOGY => self.cpu_topology(input)?,
            NUMA_TOPOLOGY => self.numa_topology(input)?,
            PMU_MAPPINGS => {
                for _ in 0..input.u32()? {
                    let number = input.u32()?;
                    machine.pmus.insert(string(input)?, number);
                }
            }
            GROUP_DESC => self.groups(input)?,
            MEM_TOPOLOGY => self.memory_topology(input)?,
            CLOCK_DATA => {
                let (_version_and_clock, wall_ns) = (input.u64()?, input.u64()? as i64);
                self.checkpoint.start = Instant { time_ns: input.u64()?, wall_ns };
            }
            HYBRID_TOPOLOGY => {
                for _ in 0..input.u32()? {
                    let pmu = string(input)?;
                    self.each_cpu(&string(input)?, |cpu| cpu.core_type = Some(pmu.clone()))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self) {
        let machine = &mut self.checkpoint.machine;
        machine.cpus = self.cpus.into_values().collect();
        machine.nodes = self.nodes.into_values().collect();
        let (possible, online) = self.cpu_counts;
        if machine.cpus.is_empty() && possible == online && online as usize <= limits::CPUS {
            machine.cpus = (0..online).map(|cpu| Cpu { cpu, ..Cpu::default() }).collect();
        }
    }

    fn each_cpu(&mut self, list: &str, change: impl Fn(&mut Cpu)) -> Result<()> {
        // A node may have memory and no CPU.
        let cpus = if list.trim().is_empty() { Vec::new() } else { cpu_list::parse(list)? };
        self.listed += cpus.len() as u64;
        limits::check("the number of CPUs in the topology", self.listed, 4 * limits::CPUS)?;
        for cpu in cpus {
            change(self.cpus.entry(cpu).or_insert_with(|| Cpu { cpu, ..Cpu::default() }));
        }
        Ok(())
    }

    fn event_names(&mut self, input: &mut Cursor) -> Result<()> {
        let (count, attr_bytes) = (input.u32()?, input.u32()?);
        for position in 0..count {
            input.take(attr_bytes.into())?;
            let (id_count, name) = (input.u32()?, string(input)?);
            let id = input.words(id_count.into())?.first().copied().map(u64::from_le_bytes);
            let index = id.map_or(Some(position), |id| self.events.with_id(id));
            let event = index.and_then(|index| self.events.described.get_mut(index as usize));
            if let Some(event) = event.filter(|event| event.name.is_empty()) {
                event.name = name;
            }
        }
        Ok(())
    }

    fn groups(&mut self, input: &mut Cursor) -> Result<()> {
        for _ in 0..(input.u32()? as usize).min(self.events.described.len()) {
            let (_name, leader, members) = (string(input)?, input.u32()?, input.u32()?);
            let events = self.events.described.iter_mut().skip(leader as usize);
            events.take(members as usize).for_each(|event| event.group = leader);
        }
        Ok(())
    }

    /// Cores are numbered as `lscpu` does it, since the kernel's core ids can repeat in a package.
    fn cpu_topology(&mut self, input: &mut Cursor) -> Result<()> {
        for (package, list) in (0..).zip(strings(input)?) {
            self.each_cpu(&list, |cpu| cpu.package = Some(package))?;
        }
        for (core, list) in (0..).zip(strings(input)?) {
            self.each_cpu(&list, |cpu| cpu.core = Some(core))?;
        }
        // Since perf 4.4 the kernel's core and package ids follow, for each possible CPU.
        for (cpu, ids) in (0..).zip(input.words(self.cpu_counts.0.into()).unwrap_or_default()) {
            let package = (u64::from_le_bytes(*ids) >> 32) as u32;
            if let Some(cpu) = self.cpus.get_mut(&cpu).filter(|_| package != u32::MAX) {
                cpu.package = Some(package);
            }
        }
        Ok(())
    }

    fn node(&mut self, node: u32) -> &mut Node {
        self.nodes.entry(node).or_insert_with(|| Node { node, ..Node::default() })
    }

    fn numa_topology(&mut self, input: &mut Cursor) -> Result<()> {
        for _ in 0..input.u32()? {
            let (node, total_kib, _free_kib) = (input.u32()?, input.u64()?, input.u64()?);
            self.node(node).memory_bytes = total_kib.checked_mul(1024);
            self.each_cpu(&string(input)?, |cpu| cpu.node = Some(node))?;
        }
        Ok(())
    }

    /// For each node, a bit for each block of physical memory.
    fn memory_topology(&mut self, input: &mut Cursor) -> Result<()> {
        let (_version, block_bytes) = (input.u64()?, input.u64()?);
        for _ in 0..input.u64()? {
            let (node, _size, bits) = (input.u64()?, input.u64()?, input.u64()?);
            let ranges = &mut self.node(node as u32).physical;
            for block in set_bits(input.words(bits.div_ceil(64))?.as_flattened()) {
                let [start, end] = [block, block + 1].map(|at| at.saturating_mul(block_bytes));
                match ranges.last_mut() {
                    Some(last) if last.1 == start => last.1 = end,
                    _ => ranges.push((start, end)),
                }
            }
        }
        Ok(())
    }
}

fn string(input: &mut Cursor) -> Result<String> {
    let width = input.u32()?;
    Ok(input.text(width.into())?)
}

fn nonempty(input: &mut Cursor) -> Result<Option<String>> {
    Ok(Some(string(input)?).filter(|text| !text.is_empty()))
}

fn strings(input: &mut Cursor) -> Result<Vec<String>> {
    (0..input.u32()?).map(|_| string(input)).collect()
}

/// From `GenuineIntel,6,85,4` to `GenuineIntel-6-55-4`.
fn respell_x86(id: &str) -> Option<String> {
    let [vendor, family, model, stepping] = id.split(',').collect::<Vec<_>>()[..] else {
        return None;
    };
    let [model, stepping] = [model, stepping].map(|number| number.parse::<u32>().ok());
    Some(format!("{vendor}-{family}-{:X}-{:X}", model?, stepping?))
}
