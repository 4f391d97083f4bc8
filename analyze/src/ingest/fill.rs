//! Fills one column of `samples` or `branches` for some rows of a batch of raw samples.

use pmulog_format::chunk::{Field, Samples, Sideband};
use pmulog_format::meta::Meaning;
use pmulog_format::perf::Attr;

use super::space_cache::{Mode, Moment};
use super::{Resolver, Rows};
use crate::tables::{Column, NULL, SampleTable};

/// A row of either table. `entry` indexes the branch columns.
#[derive(Clone, Copy)]
struct Pick {
    sample: u32,
    entry: u32,
    position: u32,
}

/// Rows that were picked from the samples of one event.
pub struct Batch<'a> {
    event: usize,
    samples: &'a Samples,
    picks: Vec<Pick>,
}

impl<'a> Batch<'a> {
    /// Every row. `samples` must have been read with [`Batch::fields`].
    pub fn new(table: SampleTable, event: usize, samples: &'a Samples) -> Self {
        let mut picks = Vec::new();
        match table {
            SampleTable::Samples => picks.extend((0..samples.rows as u32).map(|sample| Pick {
                sample,
                entry: 0,
                position: 0,
            })),
            SampleTable::Branches => {
                let (from, to) = (&samples[Field::BranchFrom], &samples[Field::BranchTo]);
                let mut first = 0;
                picks.reserve(from.len());
                for (sample, &count) in (0..).zip(&samples[Field::BranchCount]) {
                    let entries = (0..count as u32).map(|position| Pick {
                        sample,
                        entry: first + position,
                        position,
                    });
                    // A stack that had not filled up yet is padded with zeros.
                    let at = |values: &[u64], pick: &Pick| {
                        values.get(pick.entry as usize).copied().unwrap_or(0)
                    };
                    picks.extend(entries.filter(|pick| at(from, pick) | at(to, pick) != 0));
                    first += count as u32;
                }
            }
        }
        Batch { event, samples, picks }
    }

    /// The fields without which a table's rows cannot be picked.
    pub fn fields(table: SampleTable) -> &'static [Field] {
        match table {
            SampleTable::Samples => &[],
            SampleTable::Branches => &[Field::BranchFrom, Field::BranchTo],
        }
    }

    pub fn rows(&self) -> usize {
        self.picks.len()
    }

    fn only(&self, rows: &[u32]) -> Batch<'a> {
        Batch { picks: rows.iter().map(|&row| self.picks[row as usize]).collect(), ..*self }
    }

    /// Replaces the contents of `out`.
    pub fn fill(&self, column: Column, resolver: &mut Resolver, out: &mut Vec<i64>) {
        use Column::*;
        out.clear();
        let ingest = resolver.ingest;
        let (samples, attr) = (self.samples, &ingest.attrs[self.event]);
        // A field that was not recorded reads as 0.
        let of = |field: Field| {
            let values = &samples[field][..];
            move |pick: Pick| values.get(pick.sample as usize).copied().unwrap_or(0)
        };
        let of_entry = |field: Field| {
            let values = &samples[field][..];
            move |pick: Pick| values.get(pick.entry as usize).copied().unwrap_or(0)
        };
        let (tasks, time, misc) = (&samples[Field::Task][..], of(Field::Time), of(Field::Misc));
        let moment = |pick: Pick| Moment {
            pid: tasks.get(pick.sample as usize).map_or(Sideband::NO_TASK, |&task| task as u32),
            time_ns: time(pick),
        };
        let mode = |pick| Mode::of_misc(misc(pick));
        let (ip, addr, task, cpu) =
            (of(Field::Ip), of(Field::Addr), of(Field::Task), of(Field::Cpu));
        let (from, to, flags) =
            (of_entry(Field::BranchFrom), of_entry(Field::BranchTo), of_entry(Field::BranchFlags));
        let id = |word: u64| if word as u32 == u32::MAX { NULL } else { i64::from(word as i32) };
        let measured = |cycles: u64| if cycles == 0 { NULL } else { cycles as i64 };
        // Each rule runs only if its field was recorded; otherwise the column is `$absent`.
        macro_rules! each {
            ($field:ident else $absent:expr, |$pick:ident| $value:expr) => {
                if samples[Field::$field].is_empty() {
                    out.resize(self.picks.len(), $absent)
                } else {
                    out.extend(self.picks.iter().map(|&$pick| $value))
                }
            };
        }
        match column {
            Event | EventId => out.resize(self.picks.len(), self.event as i64),
            Time => each!(Time else 0, |pick| time(pick) as i64),
            Cpu => each!(Cpu else NULL, |pick| id(cpu(pick))),
            Pid => each!(Task else NULL, |pick| id(task(pick))),
            Tid => each!(Task else NULL, |pick| id(task(pick) >> 32)),
            Period => {
                let (period, fixed) =
                    (of(Field::Period), attr.fixed_period().map_or(NULL, |period| period as i64));
                each!(Period else fixed, |pick| period(pick) as i64)
            }
            Mhz => match ingest.clock_speeds.get().filter(|speeds| !speeds.is_empty()) {
                Some(speeds) => {
                    each!(Cpu else NULL, |pick| speeds.mhz(cpu(pick) as u32, time(pick)).map_or(NULL, i64::from))
                }
                None => out.resize(self.picks.len(), NULL),
            },
            Ip => each!(Ip else 0, |pick| ip(pick) as i64),
            Kernel => each!(Misc else 0, |pick| i64::from(mode(pick) == Mode::Kernel)),
            ThreadId => {
                each!(Task else NULL, |pick| resolver.thread((task(pick) >> 32) as u32, time(pick)))
            }
            MappingId => {
                each!(Ip else NULL, |pick| resolver.code_mapping(moment(pick), mode(pick), ip(pick)))
            }
            SymbolId => out.extend(
                self.picks
                    .iter()
                    .map(|&pick| resolver.code(moment(pick), mode(pick), ip(pick)).symbol_id),
            ),
            StackId => {
                let (frames, depths) = (&samples[Field::Stack], &samples[Field::StackDepth]);
                let ends: Vec<usize> = depths
                    .iter()
                    .scan(0, |end, &depth| {
                        *end += depth as usize;
                        Some(*end)
                    })
                    .collect();
                each!(Stack else NULL, |pick| {
                    let (end, depth) = (ends[pick.sample as usize], depths[pick.sample as usize]);
                    resolver.stack(moment(pick), mode(pick), &frames[end - depth as usize..end])
                })
            }
            Addr => each!(Addr else 0, |pick| addr(pick) as i64),
            HasAddr => {
                // Elsewhere 0 means "none", but a fault at address 0 is real.
                let faults = ingest.events[self.event].meaning() == Some(Meaning::PageFaults);
                each!(Addr else 0, |pick| i64::from(faults || addr(pick) != 0))
            }
            PhysAddr => {
                let physical = of(Field::PhysAddr);
                each!(PhysAddr else 0, |pick| physical(pick) as i64)
            }
            DataMappingId => {
                each!(Addr else NULL, |pick| resolver.data_mapping(moment(pick), addr(pick)))
            }
            DataSymbolId => {
                each!(Addr else NULL, |pick| resolver.data_symbol(moment(pick), addr(pick)))
            }
            MemoryNode => {
                let (nodes, physical) = (ingest.memory_nodes(), of(Field::PhysAddr));
                each!(Addr else NULL, |pick| {
                    nodes.node(moment(pick).pid, time(pick), addr(pick), physical(pick)).map_or(NULL, i64::from)
                })
            }
            Weight | InstructionLatency => {
                let word = of(Field::Weight);
                each!(Weight else NULL, |pick| {
                    let weights = attr.weights(word(pick));
                    measured(if column == Weight { weights.access } else { weights.instruction.into() })
                })
            }
            Source => {
                let word = of(Field::DataSrc);
                each!(DataSrc else NULL, |pick| resolver.source(word(pick)))
            }
            DataSrc => {
                let word = of(Field::DataSrc);
                each!(DataSrc else NULL, |pick| word(pick) as i64)
            }
            Position => each!(BranchFrom else 0, |pick| i64::from(pick.position)),
            From => each!(BranchFrom else 0, |pick| from(pick) as i64),
            To => each!(BranchTo else 0, |pick| to(pick) as i64),
            FromMappingId => {
                each!(BranchFrom else NULL, |pick| resolver.code_mapping(moment(pick), Mode::Either, from(pick)))
            }
            ToMappingId => {
                each!(BranchTo else NULL, |pick| resolver.code_mapping(moment(pick), Mode::Either, to(pick)))
            }
            FromSymbolId => {
                each!(BranchFrom else 0, |pick| resolver.code(moment(pick), Mode::Either, from(pick)).symbol_id)
            }
            ToSymbolId => {
                each!(BranchTo else 0, |pick| resolver.code(moment(pick), Mode::Either, to(pick)).symbol_id)
            }
            // Bit 0 says mispredicted and bit 1 predicted; with neither, nobody knows.
            Mispredicted => {
                each!(BranchFlags else NULL, |pick| [NULL, 1, 0, 1][flags(pick) as usize & 3])
            }
            BlockStart => {
                let (count, is_whole) = (of(Field::BranchCount), has_every_branch(attr));
                each!(BranchTo else 0, |pick| {
                    let has_older = is_whole && u64::from(pick.position) + 1 < count(pick);
                    if has_older { to(Pick { entry: pick.entry + 1, ..pick }) as i64 } else { 0 }
                })
            }
            BlockCycles => each!(BranchFlags else NULL, |pick| measured(flags(pick) >> 4 & 0xffff)),
            BranchFlags => each!(BranchFlags else 0, |pick| flags(pick) as i64),
        }
    }
}

/// Where only calls, returns or the like were kept, others lie between two entries.
fn has_every_branch(attr: &Attr) -> bool {
    // `PERF_SAMPLE_BRANCH_ANY`, and `PERF_SAMPLE_BRANCH_ANY_CALL` to `PERF_SAMPLE_BRANCH_CALL`.
    const ANY: u64 = 1 << 3;
    const KINDS: u64 = 0x3ff << 4;
    attr.branch_sample_type & ANY != 0 || attr.branch_sample_type & KINDS == 0
}

impl Rows for (&Batch<'_>, &mut Resolver<'_>) {
    fn fill(&mut self, column: Column, chosen: Option<&[u32]>, out: &mut Vec<i64>) {
        chosen.map(|rows| self.0.only(rows)).as_ref().unwrap_or(self.0).fill(column, self.1, out);
    }
}
