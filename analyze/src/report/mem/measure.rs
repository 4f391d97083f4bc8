//! One recording's accesses, tallied and named.

use anyhow::Result;
use itertools::izip;
use pmulog_format::perf::sample_type::WEIGHT_STRUCT;
use polars::prelude::{DataFrame, IntoLazy, col, lit};

use super::accesses::{Access, Accesses, events};
use super::{Options, contention};
use crate::data_src::{DataSrc, Source};
use crate::dataset::{Dataset, Recording};
use crate::ingest::{Condition, Steps, Test};
use crate::report::frames::{counts, ints, steps, total};
use crate::report::labels::{self, By, Labels};
use crate::report::{Finding, Table};
use crate::tables::{Column, SampleTable::Samples};

const DETAILED_LINES: usize = 20;
pub const ORIGIN: [By; 4] = [By::Symbol, By::CpuNode, By::DataMapping, By::MemoryNode];
pub const NODES: [By; 2] = [By::CpuNode, By::MemoryNode];

/// How many loads from a source had a latency.
#[derive(Clone, Copy)]
pub struct Loads {
    pub source: Source,
    pub cycles: Option<i64>,
    pub step: Option<i64>,
    pub samples: i64,
}

pub fn load_latencies(recording: &Recording, by: Option<Steps>) -> Result<Vec<Loads>> {
    let accesses = Accesses { recording, events: events(recording), sources: &[] };
    let [tally] = recording.tally([accesses.tally(&[], &[Column::Weight]).by(by)])?;
    let loads = accesses.only(&tally, &[Access::Load])?;
    let rows = izip!(
        counts(&loads, "data_src")?,
        ints(&loads, "weight")?,
        steps(&loads)?,
        counts(&loads, "samples")?
    );
    let row = |(bits, cycles, step, samples): (i64, _, _, _)| Loads {
        source: DataSrc(bits as u64).source(),
        cycles,
        step,
        samples,
    };
    Ok(rows.map(row).collect())
}

/// One recording's tallies, with names.
#[derive(Default)]
pub struct Measured {
    pub loads: DataFrame,
    pub stores: DataFrame,
    pub instructions: DataFrame,
    pub functions: DataFrame,
    pub origins: DataFrame,
    pub nodes: DataFrame,
    pub groups: DataFrame,
    pub others: i64,
    pub lines: Vec<Table>,
    pub contended: Option<Finding>,
}

pub fn measure(
    dataset: &Dataset,
    accesses: &Accesses,
    options: &Options,
    is_clocked: bool,
) -> Result<Measured> {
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
    let own = Measured {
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
        ..Measured::default()
    };
    let with_stores = own.stores.height() > 0;
    let (lines, contended) = contention::tables(
        accesses,
        &hitm.unwrap_or_default(),
        &mut labels,
        with_stores,
        options.lines.unwrap_or(DETAILED_LINES),
    )?;
    Ok(Measured { lines, contended, ..own })
}
