//! How busy each CPU was, how fast it ran, and when it slowed down.

mod causes;
mod clock;
mod describe;
mod episode_rows;
mod episodes;
mod findings;
mod places;
mod series;
mod timeline;
mod totals;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use clock::{Clock, Summed};
pub use places::{bands, spreads};
pub use series::{clocks_in_turn, summed};
pub use totals::Totals;

use super::moments;
use super::places::By;
use super::{Finding, Kind, Nothing, Report, Table, each_recording};
use crate::dataset::{Dataset, Recording};
use crate::ingest::Method;
use crate::tables::rows;
use describe::{Clocked, SET_DETAIL, describe};
use places::Grouped;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also sum CPUs by these keys, into the table `groups`
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
    /// A CSV file of the application's slow moments: say which overlap an episode
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Add the table `timeline`: each CPU in up to this many equal steps of time
    #[arg(long, value_name = "STEPS", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub timeline: Option<u32>,
}

rows! {
    /// All the watched CPUs together.
    struct Summary in "summary" {
        /// The share of the time in which they were not halted.
        busy_percent: Option<f64>,
        /// Cycles for each microsecond, halted or not.
        avg_mhz: Option<f64>,
        /// The clock speed while not halted.
        busy_mhz: Option<f64>,
        /// They ran no faster than this for 5% of their busy time.
        p5_mhz: Option<f64>,
        /// The median speed, by busy time.
        p50_mhz: Option<f64>,
        /// They ran no faster than this for 95% of their busy time.
        p95_mhz: Option<f64>,
        /// The share of the time in which busy CPUs ran below their base frequency.
        below_base_percent: Option<f64>,
        /// The share of the time that the hypervisor gave to others.
        steal_percent: Option<f64>,
        /// Episodes of lowered clock speed; null without times or speeds.
        episode_count: Option<i64>,
        /// The lowest share of the time in which a CPU was measured.
        coverage_percent: Option<f64>,
        /// Where the figures come from.
        method: String,
        /// For how long it was watched.
        duration_s: Option<f64>,
    }
}

pub fn can_use(recording: &Recording) -> bool {
    recording.events.iter().any(|event| {
        Method::uses(event) && event.meaning() != Some(pmulog_format::meta::Meaning::Smi)
    })
}

/// By the boot parameter, or because counters never halt while the kernel accounts idle time.
pub fn polls_when_idle(recording: &Recording, clocks: &[Summed]) -> bool {
    let by_counters = Totals::merged(clocks.iter().map(|clock| &clock.totals)).busy.get();
    let by_kernel =
        Totals::merged(clocks.iter().filter_map(|clock| clock.accounted.as_ref())).busy.get();
    let mut parameters =
        recording.info.kernel_command_line.iter().flat_map(|line| line.split_whitespace());
    parameters.any(|word| word == "idle=poll")
        || by_counters > Some(0.99) && by_kernel.is_some_and(|busy| busy < 0.8)
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    ensure!(!options.by.contains(&By::Second), "for speeds over time, use --timeline STEPS");
    Kind::Freq.on_usable(dataset, |recordings| make(recordings, options))
}

fn make(recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let moments = options.events.as_deref().map(moments::read).transpose()?;
    let mut all = each_recording(&recordings, |&own| Ok(Clocked(own, series::clocks(own)?)))?;
    all.retain(|Clocked(_, clocks)| !clocks.is_empty());
    if all.is_empty() {
        let what = "counts of the clock in both user and kernel mode";
        return Err(Nothing::passes(what, recordings[0]));
    }
    let (mut each, mut everyone, mut episode_count) = (Vec::new(), Vec::new(), None);
    let described = each_recording(&all, |own| describe(own, options, moments.as_deref()))?;
    for (&Clocked(recording, _), own) in all.iter().zip(described) {
        episode_count = episode_count.into_iter().chain(own.episode_count).reduce(|a, b| a + b);
        let about = |finding: Finding| finding.about(recording, recordings.len());
        findings.extend(own.findings.into_iter().map(about));
        each.push((recording, own.tables));
        everyone.extend(own.spreads);
    }
    if recordings.iter().any(|recording| recording.info.timed != recordings[0].info.timed) {
        findings.push(Finding::warning(
            "In the summary, each interval of an input without times weighs as a second.",
        ));
    }
    let mut tables = Table::stack(each)?;
    if !options.by.is_empty() {
        let groups = Grouped::new(&everyone, &options.by)
            .table(("groups", "The clock by the chosen keys."), &[])?;
        tables.insert(0, groups.brief(40, SET_DETAIL));
    }
    let whole = places::describe(&[everyone.iter().collect()])?.remove(0);
    let summary = Summary {
        busy_percent: whole.busy_percent,
        avg_mhz: whole.avg_mhz,
        busy_mhz: whole.busy_mhz,
        p5_mhz: whole.p5_mhz,
        p50_mhz: whole.p50_mhz,
        p95_mhz: whole.p95_mhz,
        below_base_percent: findings::below_base_percent(
            everyone.iter().map(|spread| (spread.recording, spread.clock)),
        ),
        steal_percent: whole.steal_percent,
        episode_count,
        coverage_percent: whole.coverage_percent,
        method: whole.method,
        duration_s: Recording::seconds_in(&recordings),
    };
    Report::new(summary, findings, tables)
}
