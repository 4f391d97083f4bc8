//! What turbostat says of the machine before its first table.

use pmulog_format::meta::{Cpu, Machine};

use crate::import::log::nanoseconds;

#[derive(Clone, Default)]
pub struct Preamble {
    pub version: Option<String>,
    pub interval_ns: Option<u64>,
    pub machine: Machine,
    /// What it says of the first CPU and holds for all.
    pub cpu: Cpu,
    vendor: String,
}

impl Preamble {
    /// Returns whether a line begins a preamble, and so a run.
    pub fn begins(text: &str) -> Option<Preamble> {
        let version = text
            .strip_prefix("turbostat version ")
            .or(text.strip_prefix("turbostat v").filter(|_| text.contains("Len Brown")))?;
        Some(Preamble {
            version: Some(version.split(" - ").next()?.trim().into()),
            ..Preamble::default()
        })
    }

    pub fn read(&mut self, text: &str) {
        let after = |label: &str| text.split_once(label).map(|(_, rest)| rest.trim());
        let word_after = |label| after(label)?.split_whitespace().next();
        let machine = &mut self.machine;
        if let Some(line) = after("Kernel command line:") {
            machine.kernel_command_line = Some(line.into());
            return;
        }
        self.interval_ns =
            word_after("Measurement interval:").and_then(nanoseconds).or(self.interval_ns);
        if let Some(vendor) = word_after("CPUID(0):") {
            self.vendor = vendor.into();
        }
        if let Some(numbers) = after("family:model:stepping").and_then(decimal_numbers) {
            let [family, model, stepping] = numbers;
            machine.cpu_id = Some(format!("{}-{family}-{model:X}-{stepping:X}", self.vendor));
            // 0 means that it could not be read.
            machine.microcode =
                word_after("microcode").filter(|&revision| revision != "0x0").map(String::from);
        }
        for (label, field) in [
            ("cpufreq driver:", &mut machine.cpufreq_driver),
            ("current_driver:", &mut machine.cpuidle_driver),
            ("cpufreq governor:", &mut self.cpu.governor),
        ] {
            *field = word_after(label).map(String::from).or(field.take());
        }
        // On a machine with two kinds of core, the turbo speeds are not those of every CPU.
        if let Some((mhz, "base frequency" | "TSC frequency")) =
            after(" = ").and_then(|rest| rest.split_once(" MHz "))
        {
            self.cpu.base_khz = mhz.parse().ok().map(|mhz: f64| (mhz * 1e3) as u64);
        }
    }
}

/// From `0x6:9a:3 (6:154:3)`.
fn decimal_numbers(text: &str) -> Option<[u32; 3]> {
    let numbers = text.split(['(', ')']).nth(1)?.split(':');
    numbers.map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
}
