//! The part of a recording that a report covers.

use std::ops::RangeInclusive;
use std::time::Duration;

use pmulog_format::cpu_list;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only these CPUs, such as 0-3,8
    #[arg(long, value_name = "CPUS", value_parser = |text: &str| cpu_list::parse(text).map(Cpus))]
    cpu: Vec<Cpus>,
    /// Only the samples of these processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Only from this long after the start, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub from: Option<Duration>,
    /// Only until this long after the start
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub to: Option<Duration>,
}

/// Ascending.
#[derive(Clone, Debug)]
struct Cpus(Vec<u32>);

impl Filter {
    /// Those that were named; none if all pass.
    pub fn cpus(&self) -> impl Iterator<Item = i32> {
        self.cpu.iter().flat_map(|list| &list.0).map(|&cpu| cpu as i32)
    }

    pub fn has_cpu(&self, cpu: i32) -> bool {
        let has = |list: &Cpus| list.0.binary_search(&(cpu as u32)).is_ok();
        !self.narrows_cpus() || self.cpu.iter().any(has)
    }

    pub fn narrows_cpus(&self) -> bool {
        !self.cpu.is_empty()
    }

    pub fn narrows_time(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn narrows(&self) -> bool {
        self.narrows_time() || self.narrows_cpus() || !self.pid.is_empty()
    }

    /// The times that pass, in a recording that started at `start_ns`. `--to` itself does not, so
    /// that two reports that meet there count nothing twice.
    pub fn times(&self, start_ns: i64) -> RangeInclusive<i64> {
        let after = |duration: Duration| {
            start_ns.saturating_add(duration.as_nanos().try_into().unwrap_or(i64::MAX))
        };
        self.from.map_or(0, after)..=self.to.map_or(i64::MAX, |to| after(to) - 1)
    }
}
