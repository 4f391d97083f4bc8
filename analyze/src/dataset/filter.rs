//! The part of a recording that a report covers.

use std::ops::RangeInclusive;
use std::time::Duration;

use pmulog_format::limits;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only these CPUs, such as 0-3,8
    #[arg(long, value_name = "CPUS", value_delimiter = ',', value_parser = cpu_range)]
    pub cpu: Vec<RangeInclusive<i64>>,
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

fn cpu_range(text: &str) -> Result<RangeInclusive<i64>, String> {
    let number =
        |word: &str| word.trim().parse().ok().filter(|cpu| (0..limits::CPUS as i64).contains(cpu));
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = number(first).zip(number(last)).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("expected CPU numbers and ranges, such as 0-3,8".into())
}

impl Filter {
    pub fn has_cpu(&self, cpu: i32) -> bool {
        self.cpu.is_empty() || self.cpu.iter().any(|range| range.contains(&cpu.into()))
    }

    pub fn narrows_time(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn narrows(&self) -> bool {
        self.narrows_time() || !self.cpu.is_empty() || !self.pid.is_empty()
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

impl super::Recording {
    /// From the start of its first span to the end of its last.
    pub fn extent(&self) -> Option<(i64, i64)> {
        let spans = self.spans();
        Some((spans.first()?.0, spans.last()?.1))
    }
}
