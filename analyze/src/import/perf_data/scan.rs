//! The first pass over the records: it keeps all but the samples, which it only counts and cuts
//! into blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use pmulog_format::Cursor;
use pmulog_format::chunk::{Detail, Samples, Sideband};
use pmulog_format::perf::{
    Attr, Record, decode_sideband, read_format, record_type as kind, sample_type as bit,
};

use super::cpu_map;
use super::events::Events;
use super::expand::Expander;
use super::group_reads::{GroupReads, Values, has_reads};
use super::mappings::{BuildIds, level};
use super::records::{self, perf_type};
use super::stat::StatSummary;
use crate::import::{BLOCK_VALUES, Input};

const BLOCK_BYTES: usize = 8 * BLOCK_VALUES;
/// Files up to this size stay mapped between the passes, which saves faulting them in twice.
const RESIDENT_BYTES: usize = 192 << 20;
/// The type of a record with the user frames of earlier samples.
const CALLCHAIN_DEFERRED: u32 = 22;
const MISC_FORK_SYNTHESIZED: u16 = 1 << 13;
const MISC_DROPPED_BY_FILTER: u16 = 1 << 15;
const VARYING_PARTS: u64 = bit::READ
    | bit::CALLCHAIN
    | bit::RAW
    | bit::BRANCH_STACK
    | bit::REGS_USER
    | bit::STACK_USER
    | bit::REGS_INTR
    | bit::AUX;

/// A run of whole records.
pub struct Block {
    pub input: usize,
    pub range: Range<usize>,
    pub counters_before: Values,
}

/// What the first pass has seen of one event's samples.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub samples: u64,
    time_word: usize,
    /// Where all its samples have one size: that size, once one has been checked.
    sound_bytes: usize,
}

#[derive(Default)]
pub struct Scan {
    pub events: Events,
    pub inputs: Vec<Input>,
    pub blocks: Vec<Block>,
    pub sampled: Vec<Sampled>,
    /// The times of the first and the last sample.
    pub span: Option<(u64, u64)>,
    pub sideband: Vec<Sideband>,
    pub features: BTreeMap<u64, Vec<u8>>,
    pub build_ids: BuildIds,
    pub stat: StatSummary,
    pub cpus: Vec<u32>,
    /// Whether perf watched every task, if it says.
    pub all_tasks: Option<bool>,
    /// The kernel's own totals of what the rings lost, which perf appends since 6.1.
    pub lost_totals: Vec<Sideband>,
    pub filtered_samples: u64,
    pub trace_bytes: u64,
    pub has_deferred_chains: bool,
    pub unreadable_records: u64,
    pub unreadable_bytes: u64,
    pub damaged_stream: bool,
    walked_bytes: usize,
    block_rows: usize,
    group_reads: GroupReads,
    checked: Samples,
}

impl Scan {
    pub fn new(events: Events) -> Scan {
        let mut scan = Scan { events, ..Scan::default() };
        scan.meet_new_events();
        scan
    }

    /// Reads the records in a range of one file, and those compressed among them.
    pub fn file(&mut self, input: Input, range: Range<usize>) -> Result<()> {
        let Some(expander) = self.walk(input, range)? else { return Ok(()) };
        self.damaged_stream |= expander.damaged;
        let expanded = expander.finish()?;
        let range = 0..expanded.len();
        let nested = self.walk(expanded, range)?;
        self.damaged_stream |= nested.is_some();
        Ok(())
    }

    fn walk(&mut self, input: Input, range: Range<usize>) -> Result<Option<Expander>> {
        let mut expander: Option<Expander> = None;
        let mut start = range.start;
        self.walked_bytes += range.len();
        while start < range.end {
            let mut rest = Cursor::new(&input[start..range.end]);
            // Samples that are split among events count once for each.
            let mut repeated_bytes = 0;
            while rest.offset() + repeated_bytes < BLOCK_BYTES
                && let Some(record) = records::next(&mut rest)
            {
                match record.kind {
                    kind::SAMPLE => repeated_bytes += self.sample(&record)? * record.bytes.len(),
                    perf_type::COMPRESSED | perf_type::COMPRESSED2 => match &mut expander {
                        Some(expander) => expander.add(&record)?,
                        None => expander.insert(Expander::new()?).add(&record)?,
                    },
                    perf_type::ATTR => {
                        self.events.add_from_record(Cursor::new(record.body()))?;
                        self.meet_new_events();
                    }
                    _ => self.unreadable_records += u64::from(self.other(&record).is_err()),
                }
            }
            let mut end = start + rest.offset();
            if end == start {
                let mut later = (start + 8..range.end.min(start + BLOCK_BYTES)).step_by(8);
                let resumed = later.find(|&at| records::resume_at(&input[at..range.end]));
                end = resumed.unwrap_or(range.end.min(start + BLOCK_BYTES));
                self.unreadable_bytes += (end - start) as u64;
            } else if std::mem::take(&mut self.block_rows) > 0 {
                let counters_before = self.group_reads.end_block();
                self.blocks.push(Block {
                    input: self.inputs.len(),
                    range: start..end,
                    counters_before,
                });
            }
            if self.walked_bytes > RESIDENT_BYTES {
                input.release(start..end);
            }
            start = end;
        }
        self.inputs.push(input);
        Ok(expander)
    }

    /// The event that has all the samples, if they are all sound and none is split among events.
    pub fn only_event(&self) -> Option<usize> {
        let mut events = (0..self.sampled.len()).filter(|&event| self.sampled[event].samples > 0);
        let is_plain = self.unreadable_records == 0 && !self.events.attrs.iter().any(has_reads);
        events.next().filter(|_| is_plain && events.next().is_none())
    }

    fn meet_new_events(&mut self) {
        let unseen = |attr: &Attr| {
            let before_time = attr.sample_type & (bit::IDENTIFIER | bit::IP | bit::TID);
            let timed = attr.samples(bit::TIME);
            let time_word = if timed { before_time.count_ones() as usize } else { usize::MAX };
            Sampled { samples: 0, time_word, sound_bytes: 0 }
        };
        let new = &self.events.attrs[self.sampled.len()..];
        self.sampled.extend(new.iter().map(unseen));
    }

    /// Counts a sample. If it is split among events, returns among how many.
    #[inline]
    fn sample(&mut self, record: &Record) -> Result<usize> {
        let Some(event) =
            self.events.of_sample(record).filter(|&event| self.is_sound(event, record))
        else {
            self.unreadable_records += 1;
            return Ok(0);
        };
        self.block_rows += 1;
        if let Some(time) = record.body().as_chunks().0.get(self.sampled[event].time_word) {
            let time_ns = u64::from_le_bytes(*time);
            if time_ns as i64 > 0 {
                let (first, last) = self.span.unwrap_or((time_ns, time_ns));
                self.span = Some((first.min(time_ns), last.max(time_ns)));
            }
        }
        if !has_reads(&self.events.attrs[event]) {
            self.sampled[event].samples += 1;
            return Ok(0);
        }
        let mut members = 0;
        self.group_reads.split(record, event, &self.events, |member, _period| {
            self.sampled[member].samples += 1;
            members += 1;
            Ok(())
        })?;
        Ok(members)
    }

    /// Checking now makes the counts equal the rows that the second pass gives.
    #[inline]
    fn is_sound(&mut self, event: usize, record: &Record) -> bool {
        if self.sampled[event].sound_bytes == record.bytes.len() {
            return true;
        }
        let sound = self.events.checkers[event].decode(record, &mut self.checked).is_ok();
        if sound && !self.events.attrs[event].samples(VARYING_PARTS) {
            self.sampled[event].sound_bytes = record.bytes.len();
        }
        sound
    }

    fn other(&mut self, record: &Record) -> Result<()> {
        let mut body = Cursor::new(record.body());
        match record.kind {
            kind::MMAP..=kind::FORK | kind::MMAP2 | kind::LOST_SAMPLES => self.sideband(record)?,
            CALLCHAIN_DEFERRED => self.has_deferred_chains = true,
            perf_type::BUILD_ID => self.build_ids.add(record)?,
            perf_type::AUXTRACE => self.trace_bytes += body.u64()?,
            perf_type::THREAD_MAP => {
                let (_count, first_task) = (body.u64()?, body.u32().ok());
                self.all_tasks = first_task.map(|task| task == Sideband::NO_TASK);
            }
            perf_type::CPU_MAP => self.cpus = cpu_map::from_record(body)?,
            perf_type::EVENT_UPDATE => self.events.update(body)?,
            perf_type::FEATURE => drop(self.features.insert(body.u64()?, body.rest().to_vec())),
            perf_type::STAT | perf_type::STAT_ROUND => {
                self.block_rows += 1;
                self.stat.add(record, &self.events)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn sideband(&mut self, record: &Record) -> Result<()> {
        let attr = self.events.trailer_layout(record);
        let mut sideband = decode_sideband(record, &attr, |id| self.events.with_id(id))?;
        let synthesized = sideband.time_ns == 0;
        match (&sideband.detail, record.misc & level::MASK) {
            // No table has these.
            (Detail::Exit, _) | (Detail::Map(_), level::GUEST_KERNEL | level::GUEST_USER) => {
                return Ok(());
            }
            (Detail::Map(_), level::KERNEL) => {
                (sideband.pid, sideband.tid) = (Sideband::NO_TASK, Sideband::NO_TASK);
            }
            // A process that was already running does not have its parent's mappings.
            (Detail::Fork { .. }, _)
                if synthesized && attr.samples(bit::TIME)
                    || record.misc & MISC_FORK_SYNTHESIZED != 0 =>
            {
                return Ok(());
            }
            (&Detail::Lost { count, .. }, _) if record.kind == kind::LOST_SAMPLES => {
                if record.misc & MISC_DROPPED_BY_FILTER != 0 {
                    self.filtered_samples = self.filtered_samples.saturating_add(count);
                    return Ok(());
                }
                if synthesized && attr.read_format & read_format::LOST != 0 {
                    self.lost_totals.push(sideband);
                    return Ok(());
                }
            }
            _ => {}
        }
        self.sideband.push(sideband);
        Ok(())
    }
}
