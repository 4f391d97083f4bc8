//! What procfs and sysfs say of idle and stolen time, throttling and frequency limits.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Result;
use pmulog_format::meta::{Cpu, Meaning};

use super::counters::Row;
use super::layout::Layout;
use super::os;
use crate::host::Root;

#[derive(Clone, Copy)]
enum Sharing {
    Cpu,
    Core,
    Package,
}

/// Files under each CPU's directory. One that CPUs share is read for the first of them only, so
/// that sums come out right.
const FILES: [(&str, Meaning, Sharing); 5] = [
    ("thermal_throttle/core_throttle_count", Meaning::CoreThrottles, Sharing::Core),
    ("thermal_throttle/package_throttle_count", Meaning::PackageThrottles, Sharing::Package),
    ("thermal_throttle/core_power_limit_count", Meaning::PowerThrottles, Sharing::Core),
    ("thermal_throttle/package_power_limit_count", Meaning::PowerThrottles, Sharing::Package),
    ("cpufreq/scaling_max_freq", Meaning::LimitKhz, Sharing::Cpu),
];

pub struct Context {
    root: Root,
    began_ns: Option<u64>,
    /// The group of idle and stolen time, and the latest of them for each watched CPU.
    accounting: Option<u32>,
    times_ns: std::collections::BTreeMap<u32, [u64; 2]>,
    files: Vec<(u32, &'static str, Vec<u32>)>,
}

impl Context {
    /// `cpus` are the watched ones.
    pub fn new(root: &Root, cpus: &[&Cpu], with_files: bool, layout: &mut Layout) -> Context {
        let numbers: Vec<u32> = cpus.iter().map(|cpu| cpu.cpu).collect();
        let times = [("proc/idle", Meaning::IdleNs), ("proc/steal", Meaning::StealNs)];
        let accounting = root.has("proc/stat").then(|| layout.add_readings(&times, &numbers));
        let files = FILES.iter().filter(|_| with_files).filter_map(|&(path, meaning, sharing)| {
            let mut seen = BTreeSet::new();
            let is_first = |cpu: &&&Cpu| {
                seen.insert(match sharing {
                    Sharing::Core if cpu.core.is_some() => (cpu.package, cpu.core),
                    Sharing::Package => (cpu.package, None),
                    _ => (None, Some(cpu.cpu)),
                })
            };
            let readable =
                cpus.iter().filter(|cpu| root.cpu(cpu.cpu).number::<u64>(path).is_some());
            let cpus: Vec<u32> = readable.filter(is_first).map(|cpu| cpu.cpu).collect();
            (!cpus.is_empty()).then(|| (layout.add_readings(&[(path, meaning)], &cpus), path, cpus))
        });
        let (files, times_ns) =
            (files.collect(), numbers.iter().map(|&cpu| (cpu, [0; 2])).collect());
        Context { root: root.clone(), began_ns: None, accounting, times_ns, files }
    }

    /// Gives `add` a group, a CPU and a row for everything that can be read now.
    pub fn read(&mut self, mut add: impl FnMut(u32, u32, Row, &[u64]) -> Result<()>) -> Result<()> {
        let began_ns = *self.began_ns.get_or_insert_with(os::now_ns);
        if let Some((group, file)) =
            self.accounting.zip(File::open(self.root.path("proc/stat")).ok())
        {
            // The kernel makes the whole text for the first read.
            let mut lines = BufReader::new(file).lines().map_while(Result::ok).skip(1).peekable();
            lines.peek();
            let (row, tick_ns) = (Row::elapsed(began_ns, os::now_ns()), os::accounting_tick_ns());
            for (cpu, ticks) in lines.map_while(|line| idle_and_stolen(&line)) {
                let Some(latest) = self.times_ns.get_mut(&cpu) else { continue };
                // Idle time and I/O wait are rounded apart, so their sum can step back.
                *latest = [0, 1].map(|column| latest[column].max(ticks[column] * tick_ns));
                add(group, cpu, row, latest)?;
            }
        }
        for (group, path, cpus) in &self.files {
            for &cpu in cpus {
                if let Some(value) = self.root.cpu(cpu).number(path) {
                    add(*group, cpu, Row::elapsed(began_ns, os::now_ns()), &[value])?;
                }
            }
        }
        Ok(())
    }
}

/// From `cpuN user nice system idle iowait irq softirq steal ...`.
fn idle_and_stolen(line: &str) -> Option<(u32, [u64; 2])> {
    let numbers = line.strip_prefix("cpu")?.split(' ').map(|word| word.parse().ok());
    match numbers.collect::<Option<Vec<u64>>>()?[..] {
        [cpu, _, _, _, idle, io_wait, _, _, stolen, ..] => {
            Some((cpu as u32, [idle + io_wait, stolen]))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_files_are_read_once_and_unwatched_cpus_not_at_all() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let write = |path: std::path::PathBuf, text: &str| {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        let cpu = |(cpu, core)| Cpu { cpu, core: Some(core), package: Some(0), ..Cpu::default() };
        let cpus = [(0, 0), (2, 1), (3, 0)].map(cpu);
        for cpu in 0..4 {
            for (file, value) in [(0, 10 + cpu), (1, 20), (4, 3_000_000)] {
                write(root.cpu(cpu).path(FILES[file].0), &format!("{value}\n"));
            }
        }
        let stat =
            "cpu  0 0 0 0 0 0 0 0\ncpu1 0 0 0 9 0 0 0 9\ncpu2 1 2 3 40 5 6 7 8 0 0\nintr 1\n";
        write(root.path("proc/stat"), stat);
        let (mut layout, mut rows) = (Layout::default(), Vec::new());
        let mut context = Context::new(&root, &cpus.each_ref(), true, &mut layout);
        let add = |group, cpu, _, values: &[u64]| {
            let event = layout.events.iter().find(|event| event.group == group).unwrap();
            rows.push((event.meaning.unwrap(), cpu, values.to_vec()));
            Ok(())
        };
        context.read(add).unwrap();
        let expected = [
            (Meaning::IdleNs, 2, vec![450_000_000, 80_000_000]),
            (Meaning::CoreThrottles, 0, vec![10]),
            (Meaning::CoreThrottles, 2, vec![12]),
            (Meaning::PackageThrottles, 0, vec![20]),
        ];
        assert_eq!(rows[..4], expected);
        assert_eq!(rows[4..], [0, 2, 3].map(|cpu| (Meaning::LimitKhz, cpu, vec![3_000_000])));
    }
}
