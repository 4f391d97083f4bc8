//! Load latency by source, and the code and data behind it.

mod accesses;
mod contention;
mod findings;
mod latency;
mod measure;
mod pooled;
mod unloaded;

use std::path::PathBuf;

use anyhow::Result;

pub use accesses::events;
pub use measure::load_latencies;

use super::distribution::weighted_mean;
use super::frames::{counts, floats, texts, total};
use super::info::common;
use super::labels::By;
use super::{Finding, Kind, Nothing, Report, each_recording, freq};
use crate::data_src::Source;
use crate::dataset::{Dataset, Recording};
use crate::tables::rows;
use accesses::Accesses;
use measure::measure;
use pooled::Pooled;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also group by these keys, into the table `groups`
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
    /// Only accesses from these sources, such as L3 or "remote RAM"
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = source)]
    pub source: Vec<Source>,
    /// Attribute stores, not loads, in `functions`, `nodes` and `groups`
    #[arg(long)]
    pub stores: bool,
    /// The output of `rec validate --format json`: show each level's unloaded latency too
    #[arg(long, value_name = "FILE")]
    pub validate: Option<PathBuf>,
    /// List the accesses to this many of the most contended cache lines [default: 20]
    #[arg(long, value_name = "COUNT")]
    pub lines: Option<usize>,
}

fn source(name: &str) -> Result<Source, String> {
    Source::named(name).ok_or_else(|| format!("the sources are {}", Source::NAMES.join(", ")))
}

rows! {
    /// The sampled accesses.
    struct Summary in "summary" {
        /// Sampled loads.
        loads: Option<i64>,
        /// Sampled stores; null if there were none.
        stores: Option<i64>,
        /// Sampled page faults, where loads were not sampled.
        faults: Option<i64>,
        /// Samples of other operations, which are left out.
        other_samples: Option<i64>,
        /// Faster loads were not sampled.
        threshold_cycles: Option<i64>,
        /// The mean latency of the sampled loads.
        mean_cycles: Option<f64>,
        /// Their median.
        p50_cycles: Option<i64>,
        /// Their 99th percentile.
        p99_cycles: Option<i64>,
        /// The share of them that came from another node.
        remote_percent: Option<f64>,
    }
}

/// The share of loads that came from another node; `None` if the source of none is known.
pub fn remote_percent(loads: impl Iterator<Item = (Source, i64)> + Clone) -> Option<f64> {
    let is_remote = |(source, samples): (Source, i64)| {
        (if source.is_remote() { 100.0 } else { 0.0 }, samples as f64)
    };
    let has_sources = loads.clone().any(|(source, _)| source != Source::Unknown);
    weighted_mean(loads.map(is_remote)).filter(|_| has_sources)
}

/// The threshold of all the recordings, or a warning that they differ.
fn threshold_cycles(recordings: &[&Recording], findings: &mut Vec<Finding>) -> Option<i64> {
    let own =
        |recording: &Recording| events(recording).into_iter().find_map(findings::threshold_cycles);
    let shared = common(recordings, own);
    let highest = recordings.iter().filter_map(|recording| own(recording)).max();
    findings.extend(highest.filter(|_| shared.is_none()).map(|highest| {
        Finding::warning(format!(
            "The inputs have different thresholds, up to {highest} cycles, so their pooled \
             latencies describe none of them."
        ))
    }));
    shared
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    Kind::Mem.on_usable(dataset, |recordings| make(dataset, recordings, options))
}

fn make(dataset: &Dataset, mut recordings: Vec<&Recording>, options: &Options) -> Result<Report> {
    let mut findings = Vec::new();
    let unloaded = options.validate.as_deref().map(unloaded::Unloaded::read).transpose()?;
    let accesses =
        |recording| Accesses { recording, events: events(recording), sources: &options.source };
    let are_faults = recordings.iter().all(|recording| accesses(recording).are_faults());
    let given = recordings.len();
    recordings.retain(|recording| accesses(recording).are_faults() == are_faults);
    if recordings.len() < given {
        findings.push(Finding::notice(format!(
            "{} of the recordings have only page faults, and are left out.",
            given - recordings.len()
        )));
    }
    let is_clocked = !are_faults && recordings.iter().any(|recording| freq::can_use(recording));
    let mut each = each_recording(&recordings, |&recording| {
        Ok((recording, measure(dataset, &accesses(recording), options, is_clocked)?))
    })?;
    for (recording, own) in &mut each {
        findings.extend(own.contended.take().map(|finding| finding.about(recording, given)));
    }
    let pooled = Pooled::new(each, are_faults)?;
    let (loads, stores) = (total(&pooled.loads, "samples")?, pooled.count(|own| &own.stores)?);
    if loads + stores == 0 {
        let what =
            if options.source.is_empty() { "loads or stores" } else { "accesses from that source" };
        return Err(Nothing::passes(what, recordings[0]));
    }
    if options.stores && stores == 0 {
        return Err(Nothing::passes("stores", recordings[0]));
    }
    let (mut sources, origins, others) = (pooled.sources()?, pooled.origins()?, pooled.others());
    unloaded.map(|unloaded| unloaded.add_to(&mut sources)).transpose()?;
    let threshold_cycles = threshold_cycles(&recordings, &mut findings);
    findings.extend(findings::of_origins(&origins, are_faults)?);
    findings.extend(findings::of_sources(&sources, threshold_cycles)?);
    findings.extend(findings::of_kinds(are_faults, stores, others));

    let named = texts(&sources, "source")?.into_iter().filter_map(|name| Source::named(name?));
    let whole = pooled.whole()?;
    let first = |name| anyhow::Ok(floats(&whole, name)?.first().copied().flatten());
    let summary = Summary {
        loads: (!are_faults).then_some(loads),
        stores: (stores > 0).then_some(stores),
        faults: are_faults.then_some(loads),
        other_samples: (others > 0).then_some(others),
        threshold_cycles,
        mean_cycles: first("mean_cycles")?,
        p50_cycles: first("p50_cycles")?.map(|cycles| cycles as i64),
        p99_cycles: first("p99_cycles")?.map(|cycles| cycles as i64),
        remote_percent: remote_percent(named.zip(counts(&sources, "samples")?)),
    };
    Report::new(summary, findings, pooled.tables(sources, origins, &options.by)?)
}
