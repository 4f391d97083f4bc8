//! Works the tables of a dataset out of an importer's raw data, each only when it is asked for.

mod cells;
mod clocks;
mod counter;
mod describe;
mod events;
mod fill;
mod intervals;
mod memory_nodes;
mod readings;
mod resolver;
mod space_cache;
mod tally;

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use pmulog_format::chunk::{Fields, Sideband};
use pmulog_format::perf::Attr;
use polars::prelude::DataFrame;
use rustc_hash::{FxHashMap, FxHashSet};

pub use counter::{Rows, count_blocks};
pub use describe::Described;
pub use fill::Batch;
pub use intervals::Method;
pub use resolver::{Resolver, StackDetail};
pub use tally::{Condition, Grain, Key, Steps, Tally, Test};

use crate::import::{Description, Source};
use crate::symbols::{Binaries, Names, Origin, Spaces, SymbolKey, Threads};
use crate::tables::{Column, EventRow};
use clocks::ClockSpeeds;
use memory_nodes::MemoryNodes;

/// The symbols of each stack, innermost first.
pub type Stacks = FxHashMap<i64, Arc<[i64]>>;

pub struct Ingest {
    pub source: Box<dyn Source>,
    pub events: Vec<EventRow>,
    attrs: Vec<Attr>,
    /// Moved out of the description, and in the order of time. There may be millions, so `names`
    /// and `threads` refer to them and make no copy.
    sideband: Arc<Vec<Sideband>>,
    origin: Origin,
    binaries: Arc<Binaries>,
    names: OnceLock<Names>,
    threads: OnceLock<Threads>,
    memory_nodes: OnceLock<MemoryNodes>,
    clock_speeds: OnceLock<ClockSpeeds>,
    /// What the samples that were resolved so far refer to.
    seen_symbols: Mutex<FxHashSet<(SymbolKey, i64)>>,
    seen_stacks: Mutex<Stacks>,
}

impl Ingest {
    /// `written_ns` is the input file's time of change, by the wall clock.
    pub fn new(mut source: Box<dyn Source>, written_ns: i64, binaries: Arc<Binaries>) -> Ingest {
        let mut sideband = std::mem::take(&mut source.description_mut().sideband);
        sideband.sort_by_key(|record| record.time_ns);
        let description = source.description();
        let checkpoint = &description.checkpoint;
        let this_host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let origin = Origin {
            same_host: checkpoint.machine.host.as_deref() == Some(this_host.trim()),
            kernel: checkpoint.machine.kernel.clone(),
            wall_ns: if checkpoint.start.wall_ns == 0 {
                written_ns
            } else {
                checkpoint.start.wall_ns
            },
        };
        Ingest {
            events: events::rows(description),
            attrs: checkpoint.events.iter().map(|event| Attr::parse(&event.attr)).collect(),
            source,
            sideband: Arc::new(sideband),
            origin,
            binaries,
            names: OnceLock::new(),
            threads: OnceLock::new(),
            memory_nodes: OnceLock::new(),
            clock_speeds: OnceLock::new(),
            seen_symbols: Mutex::default(),
            seen_stacks: Mutex::default(),
        }
    }

    pub fn description(&self) -> &Description {
        self.source.description()
    }

    fn names(&self) -> &Names {
        self.names.get_or_init(|| {
            let spaces = Spaces::new(self.sideband.clone());
            Names::new(
                spaces,
                &self.description().symbols,
                self.origin.clone(),
                self.binaries.clone(),
            )
        })
    }

    fn threads(&self) -> &Threads {
        self.threads.get_or_init(|| Threads::new(self.sideband.clone()))
    }

    fn memory_nodes(&self) -> &MemoryNodes {
        self.memory_nodes.get_or_init(|| MemoryNodes::new(self.description()))
    }

    /// Only those that the samples tallied so far have.
    pub fn stacks(&self) -> Stacks {
        self.seen_stacks.lock().unwrap().clone()
    }

    /// Only the columns that the tallies need are worked out.
    pub fn tally(&self, tallies: &[Tally]) -> Result<Vec<DataFrame>> {
        let (table, columns) = (tallies[0].table, || tallies.iter().flat_map(Tally::columns));
        if columns().any(|column| column == Column::Mhz) {
            self.load_clock_speeds()?;
        }
        let fields: Vec<_> =
            columns().flat_map(Column::fields).chain(Batch::fields(table)).copied().collect();
        let resolver = || Resolver::new(self, StackDetail::Functions);
        count_blocks(tallies, self.source.sample_blocks(), resolver, |resolver, block, counter| {
            self.source.read_samples(block, Fields::of(&fields), &mut |event, samples| {
                counter.count(&mut (&Batch::new(table, event, samples), &mut *resolver));
                let mut stacks = self.seen_stacks.lock().unwrap();
                for frames in resolver.new_stacks.chunk_by(|_, next| next.depth > 0) {
                    stacks
                        .entry(frames[0].stack_id)
                        .or_insert_with(|| frames.iter().map(|frame| frame.symbol_id).collect());
                }
                resolver.new_stacks.clear();
                Ok(())
            })
        })
    }

    /// Must be called before the `mhz` column is filled.
    pub fn load_clock_speeds(&self) -> Result<()> {
        if self.clock_speeds.get().is_none() {
            let _first_wins = self.clock_speeds.set(ClockSpeeds::read(self)?);
        }
        Ok(())
    }
}
