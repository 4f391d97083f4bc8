//! The keys by which samples can be grouped, and their values for the rows of a tally.

use std::borrow::Cow;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::ADDR;
use polars::prelude::{self as pl, DataFrame};
use rustc_hash::FxHashMap;

use super::frames::{counts, ints};
use crate::data_src::{DataSrc, Source};
use crate::dataset::Recording;
use crate::ingest::{Grain, Key, Stacks};
use crate::symbols::{Binaries, Lines};
use crate::tables::{Column, CpuRow, EventRow, MappingRow, SampleTable, SymbolRow, ThreadRow};

pub const CACHE_LINE_BYTES: i64 = 64;

macro_rules! keys {
    ($($variant:ident $name:literal $help:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
        pub enum By { $(#[value(name = $name, help = $help)] $variant),+ }

        /// Each key's column, with its help.
        pub const HELP: &[(&str, &str)] = &[$(($name, $help)),+];
    };
}

keys! {
    Symbol "symbol" "The function.",
    Line "line" "The source file and line, from debug information on this machine.",
    Ip "ip" "The instruction's address.",
    Mapping "mapping" "The file that holds the code.",
    Stack "stack" "The call chain, outermost first.",
    Process "process" "The name of the process.",
    Pid "pid" "The process.",
    Thread "thread" "The name of the thread, with its id.",
    Tid "tid" "The thread.",
    Cpu "cpu" "The logical CPU.",
    CpuNode "cpu_node" "The NUMA node of the CPU.",
    Package "package" "The package of the CPU.",
    CoreType "core_type" "The kind of core.",
    Event "event" "The event.",
    Source "source" "Where the data came from.",
    Snoop "snoop" "What other caches answered, such as HITM.",
    Tlb "tlb" "Whether the translation hit or missed.",
    Lock "lock" "Whether the access was atomic.",
    DataMapping "data_mapping" "The file or region that holds the data.",
    DataSymbol "data_symbol" "The global variable.",
    Address "address" "The data's address.",
    CacheLine "cache_line" "The address of the data's cache line.",
    Page "page" "The address of the data's page.",
    MemoryNode "memory_node" "The NUMA node of the data.",
    Host "host" "The recorded machine.",
    Recording "recording" "The recording.",
}

impl By {
    pub fn name(self) -> &'static str {
        HELP[self as usize].0
    }

    /// What a tally needs for this key. Of a branch, the code is the branch instruction.
    fn keys(self, table: SampleTable, recording: &Recording) -> Vec<Key> {
        use Column::*;
        let [ip, mapping, symbol] = match table {
            SampleTable::Samples => [Ip, MappingId, SymbolId],
            SampleTable::Branches => [From, FromMappingId, FromSymbolId],
        };
        let rounded =
            |name, bytes: i64| vec![Key { column: Addr, name, grain: Grain::Aligned(bytes) }];
        let columns = match self {
            By::Symbol => vec![symbol],
            By::Line => vec![ip, mapping],
            By::Ip => vec![ip],
            By::Mapping => vec![mapping],
            By::Stack => vec![StackId],
            By::Process => vec![ThreadId, Pid],
            By::Thread => vec![ThreadId, Pid, Tid],
            By::Pid => vec![Pid],
            By::Tid => vec![Tid],
            By::Cpu | By::CpuNode | By::Package | By::CoreType => vec![Cpu],
            By::Event | By::Host | By::Recording => vec![EventId],
            By::Source | By::Snoop | By::Tlb | By::Lock => vec![DataSrc],
            By::DataMapping => vec![DataMappingId],
            By::DataSymbol => vec![DataSymbolId],
            By::Address => vec![Addr],
            By::CacheLine => return rounded("cache_line", CACHE_LINE_BYTES),
            By::Page => return rounded("page", recording.info.page_bytes.unwrap_or(4096).max(1)),
            By::MemoryNode => vec![MemoryNode, Cpu, DataSrc],
        };
        columns.into_iter().map(Key::from).collect()
    }
}

pub fn names(keys: &[By]) -> Vec<&'static str> {
    keys.iter().map(|key| key.name()).collect()
}

/// A name as one frame of a folded stack.
pub fn frame_name(name: &str) -> String {
    name.replace(';', ":")
}

/// Each once, in order.
pub fn distinct(keys: &[By]) -> Vec<By> {
    keys.iter().copied().unique().collect()
}

/// What a tally needs for these keys, and `others`.
pub fn tally_keys(
    keys: &[By],
    others: &[Column],
    table: SampleTable,
    recording: &Recording,
) -> Vec<Key> {
    keys.iter()
        .flat_map(|key| key.keys(table, recording))
        .chain(others.iter().map(|&column| column.into()))
        .collect()
}

/// Names for the ids in a recording's tallies. Make it after the tallies, since an unconverted
/// input knows only the symbols and stacks that they met.
pub struct Labels<'a> {
    recording: &'a Recording,
    lines: Lines<'a>,
    symbols: Option<FxHashMap<i64, SymbolRow>>,
    mappings: Option<FxHashMap<i64, MappingRow>>,
    threads: Option<FxHashMap<i64, ThreadRow>>,
    stacks: Option<Stacks>,
}

macro_rules! index {
    ($name:ident: $row:ty, $id:ident) => {
        pub fn $name(&mut self) -> Result<&FxHashMap<i64, $row>> {
            if self.$name.is_none() {
                let rows = self.recording.rows::<$row>()?;
                self.$name = Some(rows.into_iter().map(|row| (row.$id, row)).collect());
            }
            Ok(self.$name.get_or_insert_default())
        }
    };
}

fn column<T>(name: &str, values: impl Iterator<Item = T>) -> pl::Column
where
    pl::Series: pl::NamedFrom<Vec<T>, [T]>,
{
    pl::Column::new(name.into(), values.collect::<Vec<T>>())
}

impl<'a> Labels<'a> {
    pub fn new(recording: &'a Recording, binaries: &'a Binaries) -> Self {
        Labels {
            recording,
            lines: Lines::new(binaries),
            symbols: None,
            mappings: None,
            threads: None,
            stacks: None,
        }
    }

    index!(symbols: SymbolRow, symbol_id);
    index!(mappings: MappingRow, mapping_id);
    index!(threads: ThreadRow, thread_id);

    /// Call it after a further tally, which may have met more.
    pub fn forget_symbols(&mut self) {
        self.symbols = None;
    }

    /// The symbols of each stack, innermost first.
    pub fn stacks(&mut self) -> Result<&Stacks> {
        if self.stacks.is_none() {
            self.stacks = Some(self.recording.stacks()?);
        }
        Ok(self.stacks.get_or_insert_default())
    }

    pub fn line(&mut self, mapping_id: Option<i64>, address: u64) -> Result<Option<String>> {
        let row = self.mappings()?.get(&mapping_id.unwrap_or_default()).cloned();
        Ok(row.and_then(|row| self.lines.at(&row, address)))
    }

    /// A column named `name` with the symbol of each id in `from`.
    pub fn symbol_column(
        &mut self,
        frame: &DataFrame,
        from: &str,
        name: &str,
    ) -> Result<pl::Column> {
        let symbols = self.symbols()?;
        Ok(column(
            name,
            ints(frame, from)?.into_iter().map(|id| Some(&symbols.get(&id?)?.symbol[..])),
        ))
    }

    /// The tally with a column for each key, replacing any of that name.
    pub fn add(
        &mut self,
        mut frame: DataFrame,
        keys: &[By],
        table: SampleTable,
    ) -> Result<DataFrame> {
        let columns =
            keys.iter().map(|&key| self.column(&frame, key, table)).collect::<Result<Vec<_>>>()?;
        for column in columns {
            frame.with_column(column)?;
        }
        Ok(frame)
    }

    fn column(&mut self, frame: &DataFrame, key: By, table: SampleTable) -> Result<pl::Column> {
        let (name, recording) = (key.name(), self.recording);
        let needed = key.keys(table, recording);
        let ids = ints(frame, needed[0].name)?.into_iter();
        let cpu = |id: Option<i64>| recording.cpu(id? as i32);
        let of_cpu = |ids: std::vec::IntoIter<Option<i64>>, fact: fn(&CpuRow) -> Option<i32>| {
            column(name, ids.map(|id| fact(cpu(id)?)))
        };
        let data_src = |id: Option<i64>| id.map(|bits| DataSrc(bits as u64));
        Ok(match key {
            By::Symbol | By::DataSymbol => self.symbol_column(frame, needed[0].name, name)?,
            By::Line => {
                let places = ids.zip(ints(frame, needed[1].name)?);
                let lines =
                    places.map(|(ip, mapping)| self.line(mapping, ip.unwrap_or_default() as u64));
                column(name, lines.collect::<Result<Vec<_>>>()?.into_iter())
            }
            By::Ip | By::Address | By::CacheLine | By::Page => {
                // 0 stands for none, except that a fault at address 0 is real.
                let is_fault = |event: &EventRow| {
                    event.meaning() == Some(Meaning::PageFaults) && event.has(ADDR)
                };
                let zero_is_real = key != By::Ip && recording.events.iter().any(is_fault);
                column(
                    name,
                    ids.map(|id| {
                        id.filter(|&bits| bits != 0 || zero_is_real).map(|bits| bits as u64)
                    }),
                )
            }
            By::Mapping | By::DataMapping => {
                let mappings = self.mappings()?;
                column(name, ids.map(|id| Some(&mappings.get(&id?)?.mapping[..])))
            }
            By::Stack => {
                self.symbols()?;
                self.stacks()?;
                let (symbols, stacks) =
                    (self.symbols.get_or_insert_default(), self.stacks.get_or_insert_default());
                let frames: FxHashMap<i64, String> =
                    symbols.iter().map(|(&id, row)| (id, frame_name(&row.symbol))).collect();
                let frame = |id: &i64| frames.get(id).map_or("[unknown]", String::as_str);
                column(
                    name,
                    ids.map(|id| {
                        Some(
                            stacks.get(&id?)?.iter().rev().map(frame).collect::<Vec<_>>().join(";"),
                        )
                    }),
                )
            }
            By::Process => {
                let threads = self.threads()?;
                let process = |(id, pid): (Option<i64>, Option<i64>)| {
                    let named = id.and_then(|id| threads.get(&id)?.process.as_deref());
                    named.map(Cow::from).or_else(|| Some(format!("pid {}", pid?).into()))
                };
                column(name, ids.zip(ints(frame, "pid")?).map(process))
            }
            By::Thread => {
                let threads = self.threads()?;
                let thread = |(id, tid): (Option<i64>, Option<i64>)| {
                    let named = id.and_then(|id| threads.get(&id)?.thread.as_deref());
                    Some(format!("{}/{}", named.unwrap_or("?"), tid?))
                };
                column(name, ids.zip(ints(frame, "tid")?).map(thread))
            }
            By::Pid | By::Tid | By::Cpu => column(name, ids),
            By::CpuNode => of_cpu(ids, |cpu| cpu.node),
            By::Package => of_cpu(ids, |cpu| cpu.package),
            By::CoreType => column(name, ids.map(|id| cpu(id)?.core_type.as_deref())),
            By::Event => {
                column(name, ids.map(|id| Some(&recording.event(Some(id? as i32))?.event[..])))
            }
            By::Source => column(
                name,
                ids.map(|id| data_src(id).map_or(Source::Unknown, DataSrc::source).name()),
            ),
            By::Snoop => column(name, ids.map(|id| data_src(id)?.snoop())),
            By::Tlb => column(name, ids.map(|id| data_src(id)?.tlb())),
            By::Lock => column(name, ids.map(|id| Some(data_src(id)?.is_locked()))),
            By::MemoryNode => {
                let nodes: Vec<i32> =
                    recording.cpus.iter().filter_map(|cpu| cpu.node).unique().collect();
                // Where the page's node was not recorded, local RAM is the CPU's own, and with two
                // nodes remote RAM is the other.
                let implied = |id: Option<i64>, bits: i64| match (
                    cpu(id)?.node?,
                    DataSrc(bits as u64).source(),
                    &nodes[..],
                ) {
                    (own, Source::LocalRam, _) => Some(own),
                    (own, Source::RemoteRam, &[first, second]) => Some(first + second - own),
                    _ => None,
                };
                let rows = ids.zip(ints(frame, "cpu")?).zip(counts(frame, "data_src")?);
                column(
                    name,
                    rows.map(|((node, id), bits)| {
                        node.map(|node| node as i32).or_else(|| implied(id, bits))
                    }),
                )
            }
            By::Host => column(name, ids.map(|_| recording.host.as_deref())),
            By::Recording => column(name, ids.map(|_| &recording.id[..])),
        })
    }
}
