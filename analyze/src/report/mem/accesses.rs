//! Which samples are memory accesses, and of what kind.

use anyhow::Result;
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::{ADDR, DATA_SRC, WEIGHT, WEIGHT_STRUCT};
use polars::prelude::{BooleanChunked, DataFrame};

use crate::data_src::{DataSrc, Operation, Source};
use crate::dataset::Recording;
use crate::ingest::{Condition, Tally};
use crate::report::frames::{counts, ints};
use crate::report::labels::{self, By};
use crate::tables::{Column, EventRow, SampleTable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    /// A page fault, which shows who touched a page first.
    Fault,
    /// Sampled with the rest, as AMD's IBS does, and no load or store.
    Other,
}

/// The sampled events of loads and stores or, failing those, of page faults.
pub fn events(recording: &Recording) -> Vec<&EventRow> {
    let sampled = || recording.events.iter().filter(|event| event.samples > 0);
    let accesses = |event: &&EventRow| match event.meaning() {
        Some(Meaning::MemLoads | Meaning::MemStores | Meaning::MemOps) => {
            event.has(ADDR | DATA_SRC | WEIGHT | WEIGHT_STRUCT)
        }
        Some(Meaning::PageFaults | Meaning::CpuClock | Meaning::MemLoadsAux) => false,
        _ => event.has(DATA_SRC) && event.pmu.as_deref() != Some("software"),
    };
    let faults =
        |event: &&EventRow| event.meaning() == Some(Meaning::PageFaults) && event.has(ADDR);
    let accesses: Vec<_> = sampled().filter(accesses).collect();
    if accesses.is_empty() { sampled().filter(faults).collect() } else { accesses }
}

pub struct Accesses<'a> {
    pub recording: &'a Recording,
    pub events: Vec<&'a EventRow>,
    /// Empty for all.
    pub sources: &'a [Source],
}

impl Accesses<'_> {
    pub fn are_faults(&self) -> bool {
        self.events[0].meaning() == Some(Meaning::PageFaults)
    }

    /// A tally that [`Accesses::only`] can filter, with the sum of the latencies.
    pub fn tally(&self, keys: &[By], others: &[Column]) -> Tally {
        let others = [others, &[Column::EventId, Column::DataSrc]].concat();
        let keys = labels::tally_keys(keys, &others, SampleTable::Samples, self.recording);
        let tally = Tally::of(SampleTable::Samples, keys);
        let tally =
            if others.contains(&Column::Weight) { tally } else { tally.summing(Column::Weight) };
        tally.only(Condition::one_of(
            Column::EventId,
            self.events.iter().map(|event| event.event_id.into()),
        ))
    }

    /// For each row of a tally; `None` if it is not of a wanted source.
    pub fn kinds(&self, tally: &DataFrame) -> Result<Vec<Option<Access>>> {
        let meanings: Vec<_> = self.recording.events.iter().map(EventRow::meaning).collect();
        let kind = |(event, bits): (i64, Option<i64>)| {
            let data_src = DataSrc(bits.unwrap_or(0) as u64);
            (self.sources.is_empty() || self.sources.contains(&data_src.source())).then(|| {
                match (meanings[event as usize], data_src.operation()) {
                    (Some(Meaning::PageFaults), _) => Access::Fault,
                    (_, Operation::Load) => Access::Load,
                    (_, Operation::Store) | (Some(Meaning::MemStores), _) => Access::Store,
                    (Some(Meaning::MemLoads), _) => Access::Load,
                    _ => Access::Other,
                }
            })
        };
        Ok(counts(tally, "event_id")?.into_iter().zip(ints(tally, "data_src")?).map(kind).collect())
    }

    pub fn only(&self, tally: &DataFrame, wanted: &[Access]) -> Result<DataFrame> {
        let passes = |kind: Option<Access>| kind.is_some_and(|kind| wanted.contains(&kind));
        Ok(tally.filter(&self.kinds(tally)?.into_iter().map(passes).collect::<BooleanChunked>())?)
    }
}
