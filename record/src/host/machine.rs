//! Describes the machine from sysfs and procfs.

use std::io::{BufRead, BufReader};

use pmulog_format::meta::{Cpu, Machine, Node};

use super::pmu::{Kind, Pmu};
use super::root::{Root, field};

const CPUS: &str = "sys/devices/system/cpu";
const NODES: &str = "sys/devices/system/node";

impl Root {
    pub fn online_cpus(&self) -> Vec<u32> {
        let cpus = self.under(CPUS);
        cpus.cpus("online").unwrap_or_else(|| {
            let online = |cpu: &u32| cpus.number(format!("cpu{cpu}/online")) != Some(0);
            cpus.numbered("", "cpu").into_iter().filter(online).collect()
        })
    }

    /// The CPUs in `isolcpus` or `nohz_full`.
    pub fn isolated_cpus(&self) -> Vec<u32> {
        [self.under(CPUS).cpus("isolated").unwrap_or_default(), self.tickless_cpus()].concat()
    }

    pub fn tickless_cpus(&self) -> Vec<u32> {
        self.under(CPUS).cpus("nohz_full").unwrap_or_default()
    }

    /// The directory that describes one CPU.
    pub fn cpu(&self, cpu: u32) -> Root {
        self.under(format!("{CPUS}/cpu{cpu}"))
    }

    /// A kernel setting: `perf_event_paranoid`.
    pub fn sysctl(&self, name: &str) -> Option<i64> {
        self.number(format!("proc/sys/kernel/{name}"))
    }

    /// The numbers that its release begins with, such as `[6, 12, 9]`.
    pub fn kernel_version(&self) -> Option<Vec<u32>> {
        let release = self.text("proc/sys/kernel/osrelease")?;
        let numbers: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
        (!numbers.is_empty()).then_some(numbers)
    }

    /// In samples a second.
    pub fn max_sample_rate(&self) -> u64 {
        const KERNEL_DEFAULT: i64 = 100_000;
        self.sysctl("perf_event_max_sample_rate").unwrap_or(KERNEL_DEFAULT).max(1) as u64
    }

    /// One CPU's part of `/proc/cpuinfo`. The whole is slow to produce on a large machine.
    fn first_cpuinfo(&self) -> String {
        let Ok(file) = std::fs::File::open(self.path("proc/cpuinfo")) else { return String::new() };
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let block = lines.skip_while(String::is_empty).take_while(|line| !line.is_empty());
        block.collect::<Vec<_>>().join("\n")
    }

    /// Arm's identification register of one CPU, as perf spells it.
    pub fn midr(&self, cpu: u32) -> Option<String> {
        self.cpu(cpu).text("regs/identification/midr_el1")
    }

    pub fn machine(&self, pmus: &[Pmu]) -> Machine {
        let cpuinfo = self.first_cpuinfo();
        let info = |key| field(&cpuinfo, key).map(str::to_owned);
        let flags = field(&cpuinfo, "flags");
        let dmi = self.under("sys/class/dmi/id");
        let cpus = self.cpus_described(pmus);
        let first = cpus.first().map_or(0, |cpu| cpu.cpu);
        let arch = match (info("vendor_id"), info("CPU implementer")) {
            (Some(_), _) => Some("x86_64".to_owned()),
            (_, Some(_)) => Some("aarch64".to_owned()),
            _ => self.text("proc/sys/kernel/arch"),
        };
        Machine {
            host: self.text("proc/sys/kernel/hostname"),
            arch,
            kernel: self.text("proc/sys/kernel/osrelease"),
            kernel_command_line: self.text("proc/cmdline"),
            cpu_model: info("model name"),
            cpu_id: x86_id(&cpuinfo).or_else(|| self.midr(first)).or_else(|| arm_id(&cpuinfo)),
            microcode: info("microcode"),
            bios_vendor: dmi.text("bios_vendor"),
            bios_version: dmi.text("bios_version"),
            bios_date: dmi.text("bios_date"),
            product: dmi.text("product_name"),
            virtual_machine: flags.map(|flags| flags.split(' ').any(|flag| flag == "hypervisor")),
            freeze_on_smi: pmus.iter().find_map(Pmu::freeze_on_smi),
            cpufreq_driver: self.cpu(first).text("cpufreq/scaling_driver"),
            cpuidle_driver: self.text(format!("{CPUS}/cpuidle/current_driver")),
            page_bytes: self.page_bytes(),
            cpus,
            nodes: self.nodes(),
            pmus: pmus.iter().map(|pmu| (pmu.name.clone(), pmu.type_)).collect(),
        }
    }

    fn page_bytes(&self) -> Option<u64> {
        let vector = std::fs::read(self.path("proc/self/auxv")).ok()?;
        let words = vector.as_chunks().0.as_chunks::<2>().0;
        let mut pairs = words.iter().map(|pair| pair.map(u64::from_ne_bytes));
        pairs.find(|[key, _]| *key == libc::AT_PAGESZ).map(|[_, value]| value)
    }

    fn cpus_described(&self, pmus: &[Pmu]) -> Vec<Cpu> {
        let isolated = self.isolated_cpus();
        let cores: Vec<_> = pmus.iter().filter(|pmu| pmu.kind == Kind::Core).collect();
        let nodes = self.under(NODES);
        let node_cpus = |node| Some((node, nodes.cpus(format!("node{node}/cpulist"))?));
        let nodes: Vec<_> = nodes.numbered("", "node").into_iter().filter_map(node_cpus).collect();
        let describe = |cpu| {
            let files = self.cpu(cpu);
            let isolated = isolated.contains(&cpu);
            let khz = |name| files.number(format!("cpufreq/{name}")).filter(|&khz| khz > 0);
            // `core_id` repeats across dies and clusters; the first sibling's number never does.
            let siblings = files.cpus("topology/thread_siblings_list");
            let core_type = cores.iter().find(|pmu| cores.len() > 1 && pmu.covers(cpu));
            Cpu {
                cpu,
                core: siblings.map(|cpus| cpus[0]).or_else(|| files.number("topology/core_id")),
                package: files.number("topology/physical_package_id"),
                node: nodes.iter().find(|(_, cpus)| cpus.contains(&cpu)).map(|(node, _)| *node),
                core_type: core_type.map(|pmu| pmu.name.clone()),
                isolated,
                governor: files.text("cpufreq/scaling_governor"),
                // intel_pstate interrupts the CPU to answer this one.
                base_khz: if isolated { None } else { khz("base_frequency") },
                min_khz: khz("cpuinfo_min_freq"),
                max_khz: khz("cpuinfo_max_freq"),
            }
        };
        self.online_cpus().into_iter().map(describe).collect()
    }

    fn nodes(&self) -> Vec<Node> {
        let block_bytes = self.text("sys/devices/system/memory/block_size_bytes");
        let block_bytes = block_bytes.and_then(|text| u64::from_str_radix(&text, 16).ok());
        let describe = |node| {
            let files = self.under(format!("{NODES}/node{node}"));
            let distances = files.text("distance").unwrap_or_default();
            let blocks = files.numbered("", "memory");
            let runs = blocks.chunk_by(|a, b| a + 1 == *b).filter_map(|run| {
                let start = u64::from(run[0]).checked_mul(block_bytes?)?;
                Some((start, start.checked_add(block_bytes?.checked_mul(run.len() as u64)?)?))
            });
            Node {
                node,
                memory_bytes: self.node_bytes(node, "MemTotal"),
                distances: distances.split_whitespace().flat_map(str::parse).collect(),
                physical: runs.collect(),
            }
        };
        self.numbered(NODES, "node").into_iter().map(describe).collect()
    }

    /// One line of a node's `meminfo`.
    pub fn node_bytes(&self, node: u32, key: &str) -> Option<u64> {
        let text = self.text(format!("{NODES}/node{node}/meminfo"))?;
        let kib = field(&text, &format!("Node {node} {key}"))?.strip_suffix(" kB")?;
        kib.parse::<u64>().ok()?.checked_mul(1024)
    }
}

fn x86_id(cpuinfo: &str) -> Option<String> {
    let number = |key| field(cpuinfo, key)?.parse::<u32>().ok();
    let (vendor, family, model) =
        (field(cpuinfo, "vendor_id")?, number("cpu family")?, number("model")?);
    Some(format!("{vendor}-{family}-{model:X}-{:X}", number("stepping").unwrap_or(0)))
}

fn arm_id(cpuinfo: &str) -> Option<String> {
    let number = |key| super::pmu::number(field(cpuinfo, key)?);
    let midr = number("CPU implementer")? << 24
        | number("CPU variant").unwrap_or(0) << 20
        | 0xf << 16
        | number("CPU part")? << 4
        | number("CPU revision").unwrap_or(0);
    Some(format!("{midr:#018x}"))
}
