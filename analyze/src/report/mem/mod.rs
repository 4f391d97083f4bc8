//! Load latency by source, and the code and data behind it.

mod accesses;
mod contention;
mod findings;
mod latency;
mod unloaded;

use std::path::PathBuf;

use anyhow::Result;
use pmulog_format::perf::sample_type::WEIGHT_STRUCT;
use polars::prelude::{DataFrame, IntoLazy, col, lit};

pub use accesses::events;

use super::frames::{cols, in_order, ints, stacked, texts, total};
use super::info::common;
use super::labels::{self, By, Labels};
use super::{Finding, Kind, Nothing, Report, Table, freq};
use crate::data_src::{DataSrc, Source};
use crate::dataset::{Dataset, Recording};
use crate::ingest::{Condition, Test};
use crate::tables::{Column, SampleTable::Samples, rows};
use accesses::{Access, Accesses};

const DETAILED_LINES: usize = 20;
const ORIGIN: [By; 4] = [By::Symbol, By::CpuNode, By::DataMapping, By::MemoryNode];
const NODES: [By; 2] = [By::CpuNode, By::MemoryNode];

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

/// One recording's tallies, with names.
#[derive(Default)]
struct Own {
    loads: DataFrame,
    stores: DataFrame,
    instructions: DataFrame,
    functions: DataFrame,
    origins: DataFrame,
    nodes: DataFrame,
    groups: DataFrame,
    others: i64,
    lines: Vec<Table>,
    contended: Option<Finding>,
}

/// The loads of one recording, with the columns `source`, `weight` and `samples`.
pub fn load_latencies(dataset: &Dataset, recording: &Recording) -> Result<DataFrame> {
    let accesses = Accesses { recording, events: events(recording), sources: &[] };
    let [tally] = recording.tally([accesses.tally(&[], &[Column::Weight])])?;
    Labels::new(recording, &dataset.binaries).add(
        accesses.only(&tally, &[Access::Load])?,
        &[By::Source],
        Samples,
    )
}

fn measure(
    dataset: &Dataset,
    accesses: &Accesses,
    options: &Options,
    is_clocked: bool,
) -> Result<Own> {
    let (recording, by) = (accesses.recording, labels::distinct(&options.by));
    let latency: &[Column] =
        if is_clocked { &[Column::Weight, Column::Mhz] } else { &[Column::Weight] };
    let mut origins = accesses.tally(&ORIGIN, &[]);
    if !accesses.are_faults() {
        origins = origins.only(Condition(Column::DataSrc, Test::AnyBit(DataSrc::REMOTE_BITS)));
    }
    let [sources, instructions, functions, origins, nodes, groups, hitm] =
        recording.tally_some([
            Some(accesses.tally(&[], latency)),
            accesses
                .events
                .iter()
                .any(|event| event.has(WEIGHT_STRUCT))
                .then(|| accesses.tally(&[], &[Column::InstructionLatency])),
            Some(accesses.tally(&[By::Symbol], &[])),
            Some(origins),
            Some(accesses.tally(&NODES, &[])),
            (!by.is_empty()).then(|| accesses.tally(&by, latency)),
            Some(contention::tally(accesses)),
        ])?;
    let mut labels = Labels::new(recording, &dataset.binaries);
    let mut named = |tally: &Option<DataFrame>, kinds: &[Access], keys: &[By]| match tally {
        Some(tally) => labels.add(accesses.only(tally, kinds)?, keys, Samples),
        None => Ok(DataFrame::default()),
    };
    let (loads, chosen): (&[_], &[_]) = (
        &[Access::Load, Access::Fault],
        if options.stores { &[Access::Store] } else { &[Access::Load, Access::Fault] },
    );
    let is_remote_memory = [Source::RemoteRam, Source::RemotePmem, Source::RemoteCxl]
        .map(|source| col("source").eq(lit(source.name())));
    let is_wanted =
        is_remote_memory.into_iter().fold(lit(accesses.are_faults()), |any, one| any.or(one));
    let own = Own {
        loads: named(&sources, loads, &[By::Source])?,
        stores: named(&sources, &[Access::Store], &[By::Source])?,
        instructions: named(&instructions, loads, &[By::Source])?,
        functions: named(&functions, chosen, &[By::Symbol])?,
        origins: named(&origins, loads, &[&ORIGIN[..], &[By::Source]].concat())?
            .lazy()
            .filter(is_wanted)
            .collect()?,
        nodes: named(&nodes, chosen, &NODES)?,
        groups: named(&groups, chosen, &by)?,
        others: total(&named(&sources, &[Access::Other], &[])?, "samples")?,
        ..Own::default()
    };
    let with_stores = own.stores.height() > 0;
    let (lines, contended) = contention::tables(
        accesses,
        &hitm.unwrap_or_default(),
        &mut labels,
        with_stores,
        options.lines.unwrap_or(DETAILED_LINES),
    )?;
    Ok(Own { lines, contended, ..own })
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let (mut recordings, mut findings) = Kind::Mem.begin(dataset)?;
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
    let mut each = recordings
        .iter()
        .map(|recording| measure(dataset, &accesses(recording), options, is_clocked))
        .collect::<Result<Vec<_>>>()?;
    findings.extend(
        each.iter_mut()
            .zip(&recordings)
            .filter_map(|(own, recording)| Some(own.contended.take()?.about(recording, given))),
    );
    let lines = Table::stack(
        recordings
            .iter()
            .zip(&mut each)
            .map(|(&recording, own)| (recording, std::mem::take(&mut own.lines)))
            .collect(),
    )?;
    let all = |rows: fn(&Own) -> &DataFrame| stacked(each.iter().map(rows).cloned());

    let (loads, stores) = (all(|own| &own.loads)?, all(|own| &own.stores)?);
    let (load_count, store_count) = (total(&loads, "samples")?, total(&stores, "samples")?);
    if load_count + store_count == 0 {
        return Err(Nothing::passes(
            if options.source.is_empty() { "loads or stores" } else { "accesses from that source" },
            recordings[0],
        ));
    }
    if options.stores && store_count == 0 {
        return Err(Nothing::passes("stores", recordings[0]));
    }
    let by_source =
        |rows, column| latency::by_distance(&latency::statistics(rows, &["source"], column)?);
    let table = |name, help, frame| {
        Table::new(name, help, frame).explained(latency::HELP).explained(labels::HELP)
    };
    let mut sources = by_source(loads.clone(), "weight")?;
    unloaded.map(|unloaded| unloaded.add_to(&mut sources)).transpose()?;
    let origins = latency::means(all(|own| &own.origins)?, &labels::names(&ORIGIN), &["samples"])?;
    let threshold_cycles = common(&recordings, |recording| {
        events(recording).into_iter().find_map(findings::threshold_cycles)
    });
    let thresholds = recordings
        .iter()
        .filter_map(|recording| events(recording).into_iter().find_map(findings::threshold_cycles));
    if let Some(highest) = thresholds.max().filter(|_| threshold_cycles.is_none()) {
        findings.push(Finding::warning(format!("The inputs have different thresholds, up to {highest} cycles, so their pooled latencies describe none of them.")));
    }
    let others = each.iter().map(|own| own.others).sum();
    findings.extend(findings::of_origins(&origins, are_faults)?);
    findings.extend(findings::of_sources(&sources, threshold_cycles)?);
    findings.extend(findings::of_kinds(are_faults, store_count, others));

    let names = texts(&sources, "source")?;
    let remote = names
        .iter()
        .zip(ints(&sources, "samples")?)
        .filter(|(name, _)| name.and_then(Source::named).is_some_and(Source::is_remote));
    let remote: i64 = remote.filter_map(|(_, samples)| samples).sum();
    let has_sources = names.iter().any(|&name| name != Some(Source::Unknown.name()));
    let whole = latency::statistics(
        loads.clone().lazy().with_columns([lit(true).alias("all")]).collect()?,
        &["all"],
        "weight",
    )?;
    let first = |name| anyhow::Ok(ints(&whole, name)?.first().copied().flatten());
    let summary = Summary {
        loads: (!are_faults).then_some(load_count),
        stores: (store_count > 0).then_some(store_count),
        faults: are_faults.then_some(load_count),
        other_samples: (others > 0).then_some(others),
        threshold_cycles,
        mean_cycles: super::frames::floats(&whole, "mean_cycles")?.first().copied().flatten(),
        p50_cycles: first("p50_cycles")?,
        p99_cycles: first("p99_cycles")?,
        remote_percent: has_sources.then(|| 100.0 * remote as f64 / load_count as f64),
    };

    const DETAIL: &[&str] = &["total_cycles", "mean_ns", "p90_ns", "max_ns", "unloaded_cycles"];
    let (histogram, sketches) = latency::histogram(&loads)?;
    let sketches = names
        .iter()
        .map(|name| name.and_then(|name| sketches.get(name)).cloned().unwrap_or_default())
        .collect();
    let nodes = latency::means(all(|own| &own.nodes)?, &labels::names(&NODES), &["samples"])?;
    let nodes = in_order(nodes.lazy(), &labels::names(&NODES)).collect()?;
    let is_numa =
        recordings.iter().any(|recording| recording.cpus.iter().any(|cpu| cpu.node > Some(0)));
    let functions =
        latency::means(all(|own| &own.functions)?, &["symbol"], &["total_cycles", "samples"])?;
    let stores = by_source(stores, "weight")?
        .lazy()
        .select(cols(&["source", "samples", "sample_percent", "mean_cycles"]))
        .collect()?;
    let mut tables = vec![
        Table {
            sketches: Some(("latency, log scale", sketches)),
            ..table("sources", "Loads by where their data came from.", sources.clone())
        }
        .brief(if are_faults { 0 } else { usize::MAX }, DETAIL),
        table("stores", "Stores, by what the processor says of them.", stores),
        table(
            "functions",
            "The functions behind the accesses, by latency and then by number.",
            functions,
        )
        .brief(8, &["total_cycles"]),
        table(
            "origins",
            "Loads from remote memory, or page faults: who, from where, to what.",
            origins,
        )
        .brief(5, &["total_cycles", "latency_percent"]),
        table("nodes", "From the CPU's node to the data's. A null node was not recorded.", nodes)
            .brief(if is_numa { 16 } else { 0 }, &["total_cycles"]),
    ];
    let instructions =
        stacked(each.iter().map(|own| own.instructions.clone()).filter(|rows| rows.width() > 0))?;
    if instructions
        .column("instruction_latency")
        .is_ok_and(|cycles| cycles.null_count() < cycles.len())
    {
        let help = "The latency of the whole instruction, which includes waiting for its operands.";
        tables.insert(
            1,
            table("instruction_latencies", help, by_source(instructions, "instruction_latency")?)
                .brief(usize::MAX, DETAIL),
        );
    }
    tables.extend(lines);
    tables.push(histogram);
    if !options.by.is_empty() {
        let groups = latency::statistics(
            all(|own| &own.groups)?,
            &labels::names(&labels::distinct(&options.by)),
            "weight",
        )?;
        let groups =
            table("groups", "The accesses by the chosen keys, most samples first.", groups)
                .brief(25, DETAIL);
        tables = [vec![groups], tables.into_iter().map(Table::hidden).collect()].concat();
    }
    Report::new(summary, findings, tables)
}
