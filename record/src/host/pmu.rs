//! The PMUs that sysfs describes.

use anyhow::{Context, Result, bail, ensure};
use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT, perf_event_attr};

use super::Root;

const DEVICES: &str = "sys/bus/event_source/devices";
pub const SPE_UNSUPPORTED: &str = "Arm SPE is not supported yet";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A CPU's own scarce counters.
    Core,
    /// Needs no counter, so it may join any group: software events, tracepoints, `msr`.
    Software,
    /// Counts for a whole package, cache or core, through the CPUs of its `cpumask`.
    Uncore,
    /// Follows tasks as a core PMU does, with hardware of its own: IBS.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    pub name: String,
    pub type_: u32,
    pub kind: Kind,
    /// Where it can be opened, if not everywhere.
    pub cpus: Option<Vec<u32>>,
    pub files: Root,
}

impl Root {
    /// By type, which puts performance cores before efficient ones.
    pub fn pmus(&self) -> Vec<Pmu> {
        let mut pmus: Vec<_> =
            self.names(DEVICES).into_iter().filter_map(|name| self.pmu(name, None)).collect();
        for (name, type_) in
            [("software", PERF_TYPE_SOFTWARE), ("tracepoint", PERF_TYPE_TRACEPOINT)]
        {
            if !pmus.iter().any(|pmu| pmu.name == name) {
                pmus.extend(self.pmu(name.to_owned(), Some(type_)));
            }
        }
        pmus.sort_by_key(|pmu| pmu.type_);
        pmus
    }

    fn pmu(&self, name: String, fixed_type: Option<u32>) -> Option<Pmu> {
        let files = self.under(DEVICES).under(&name);
        let type_ = fixed_type.or_else(|| files.number("type"))?;
        // An empty list means that all its CPUs are offline.
        let listed = |file| files.has(file).then(|| files.cpus(file).unwrap_or_default());
        let (kind, cpus) = match name.as_str() {
            "software" | "tracepoint" | "msr" | "breakpoint" | "kprobe" | "uprobe" => {
                (Kind::Software, None)
            }
            _ if name.starts_with("arm_spe") || name.starts_with("ibs_") => {
                (Kind::Other, listed("cpumask"))
            }
            _ if pmulog_format::catalog::is_core_pmu(&name) || files.has("cpus") => {
                (Kind::Core, listed("cpus"))
            }
            _ if files.has("cpumask") => (Kind::Uncore, listed("cpumask")),
            _ => (Kind::Other, None),
        };
        Some(Pmu { name, type_, kind, cpus, files })
    }
}

impl Pmu {
    /// `imc` and `uncore_imc` both stand for `uncore_imc_0` and its like.
    pub fn is_called(&self, name: &str) -> bool {
        let numbered = self.name.rsplit_once('_').filter(|(_, box_)| box_.parse::<u32>().is_ok());
        let stem = numbered.map_or(self.name.as_str(), |(stem, _)| stem);
        [&self.name, stem]
            .iter()
            .any(|own| *own == name || own.strip_prefix("uncore_") == Some(name))
    }

    pub fn covers(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// A tracing PMU writes packets to a second buffer, and gives neither samples nor counts.
    pub fn why_unsupported(&self) -> Option<&'static str> {
        if self.name.starts_with("arm_spe") {
            Some(SPE_UNSUPPORTED)
        } else if ["intel_pt", "intel_bts", "cs_etm"].contains(&self.name.as_str()) {
            Some("hardware traces are not supported; -b samples the last taken branches")
        } else {
            None
        }
    }

    pub fn freeze_on_smi(&self) -> Option<bool> {
        (self.kind == Kind::Core).then(|| self.files.number::<u8>("freeze_on_smi"))?.map(|n| n != 0)
    }

    /// One of the numbers in `caps/`.
    pub fn capability(&self, name: &str) -> Option<u64> {
        self.files.number(format!("caps/{name}"))
    }

    /// The events that the kernel names for it.
    pub fn aliases(&self) -> Vec<String> {
        let notes = [".scale", ".unit", ".per-pkg", ".snapshot"];
        let mut names = self.files.names("events");
        names.retain(|name| !notes.iter().any(|note| name.ends_with(note)));
        names
    }

    pub fn has_alias(&self, name: &str) -> bool {
        self.files.under("events").path(name).is_file()
    }

    pub fn has_term(&self, name: &str) -> bool {
        self.files.under("format").path(name).is_file()
    }

    /// Puts `value` in the bits that `format/` gives the term, in place of what was there.
    pub fn set(&self, attr: &mut perf_event_attr, term: &str, value: u64) -> Result<()> {
        let format = self.files.under("format").text(term);
        let format = format.with_context(|| format!("{} has no term `{term}`", self.name))?;
        let unreadable = || format!("the format of {}/{term}, `{format}`, is unknown", self.name);
        let (word, ranges) = format.split_once(':').with_context(unreadable)?;
        // Bits are listed as CPUs are: AMD's event code is `0-7,32-35`.
        let bits = pmulog_format::cpu_list::parse(ranges).with_context(unreadable)?;
        ensure!(bits.iter().all(|&bit| bit < 64), unreadable());
        let most = u64::MAX >> (64 - bits.len());
        if value > most {
            bail!("`{term}={value:#x}` is too large: {} takes at most {most:#x}", self.name);
        }
        let word = config_word(attr, word).with_context(unreadable)?;
        for (index, bit) in bits.into_iter().enumerate() {
            *word = *word & !(1 << bit) | (value >> index & 1) << bit;
        }
        Ok(())
    }
}

pub fn config_word<'a>(attr: &'a mut perf_event_attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.config1),
        "config2" => Some(&mut attr.config2),
        "config3" => Some(&mut attr.config3),
        _ => None,
    }
}

/// A decimal number, or a hexadecimal one after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
