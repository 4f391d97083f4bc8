//! What the user asks to have measured, and where.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pmulog_format::cpu_list;

/// The kernel's timers and the recorder cannot keep a faster pace.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(100);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub presets: Presets,
    #[command(flatten)]
    pub sampling: Sampling,
    #[command(flatten)]
    pub counting: Counting,
    #[command(flatten)]
    pub place: Where,
    #[arg(skip)]
    pub has_command: bool,
    #[arg(skip)]
    pub witness: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Presets (the first three by default)")]
pub struct Presets {
    /// Count SMIs, and what is needed to estimate their length
    #[arg(long)]
    pub smi: bool,
    /// Record each CPU's clock speed and busy share, and likely causes of dips
    #[arg(long)]
    pub freq: bool,
    /// Sample where time goes, at 99 Hz
    #[arg(long)]
    pub profile: bool,
    /// Sample loads, with their address, latency and source
    #[arg(long)]
    pub mem: bool,
    /// Count branches and misses, and sample branch stacks where the CPU has them
    #[arg(long)]
    pub branch: bool,
    /// Count hits and misses in L1, L2 and L3
    #[arg(long)]
    pub cache: bool,
    /// With --mem, sample only loads slower than this [default: 30]
    #[arg(long, value_name = "CYCLES", requires = "mem")]
    pub ldlat: Option<u64>,
    /// With --mem, sample stores too
    #[arg(long, requires = "mem")]
    pub stores: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Sampled events")]
pub struct Sampling {
    /// Sample these events, in perf's syntax
    #[arg(short, long = "event", value_name = "EVENT")]
    pub events: Vec<String>,
    /// Samples a second, or `max` [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    pub frequency: Option<u64>,
    /// Take a sample every N events
    #[arg(short, long, value_name = "N", conflicts_with = "frequency")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    pub count: Option<u64>,
    /// Record call chains, from frame pointers
    #[arg(short = 'g', long)]
    pub call_chains: bool,
    /// Record the last taken branches
    #[arg(short, long)]
    pub branch_any: bool,
    /// Record data addresses and sources
    #[arg(short, long)]
    pub data: bool,
    /// Record physical data addresses
    #[arg(long)]
    pub phys_data: bool,
    /// Record weights, such as a load's latency
    #[arg(short = 'W', long)]
    pub weight: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Counted events")]
pub struct Counting {
    /// Count these events, in perf's syntax
    #[arg(long, value_name = "LIST")]
    pub counters: Vec<String>,
    /// Read counters this often: 250 (milliseconds), 2s, or 0 for the start and end only
    /// [default: 100, or 10 with --smi]
    #[arg(short = 'I', long, value_name = "TIME", value_parser = interval)]
    pub interval: Option<Duration>,
    /// Rerun the command until every event has been counted exactly
    #[arg(long)]
    pub no_multiplex: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Where (a command, else all CPUs, by default)")]
pub struct Where {
    /// Watch all CPUs but the isolated ones; a command only sets the duration
    #[arg(short, long, conflicts_with = "pid")]
    pub all_cpus: bool,
    /// Watch these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = cpu_list::parse)]
    pub cpus: Option<std::vec::Vec<u32>>,
    /// Follow these processes, with their threads and children
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Vec<u32>,
    /// Follow this cgroup, such as system.slice/nginx.service
    #[arg(short = 'G', long, conflicts_with = "pid")]
    pub cgroup: Option<String>,
}

impl Request {
    /// No preset and no event is named.
    pub fn is_default(&self) -> bool {
        self.presets == Presets::default()
            && self.sampling.events.is_empty()
            && self.counting.counters.is_empty()
    }

    pub fn interval(&self) -> Option<Duration> {
        let usual = Duration::from_millis(if self.presets.smi { 10 } else { 100 });
        Some(self.counting.interval.unwrap_or(usual)).filter(|interval| !interval.is_zero())
    }
}

/// The planner lowers it to the kernel's limit.
pub const MAX_FREQUENCY: u64 = u64::MAX;

fn frequency(text: &str) -> Result<u64> {
    let hertz = if text == "max" { Some(MAX_FREQUENCY) } else { text.parse().ok() };
    hertz.filter(|&hertz| hertz > 0).context("give a whole number above 0, or `max`")
}

fn interval(text: &str) -> Result<Duration> {
    let interval = match text.parse::<f64>() {
        Ok(milliseconds) => Duration::try_from_secs_f64(milliseconds / 1e3)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    ensure!(interval.is_zero() || interval >= SHORTEST_INTERVAL, "the shortest is 100us");
    ensure!(i64::try_from(interval.as_nanos()).is_ok(), "it is too long; give 0 instead");
    Ok(interval)
}
