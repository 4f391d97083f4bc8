//! Samples that carry counter values, as `perf record -e '{a,b}:S'` takes them.
//!
//! As in perf, one such record is a sample of each event whose counter has moved, and its period is
//! how far the counter moved.

use std::collections::hash_map::Entry;

use anyhow::Result;
use pmulog_format::chunk::{Field, Fields, Samples};
use pmulog_format::perf::{Attr, Record, SampleDecoder, read_format, sample_type};
use rustc_hash::FxHashMap;

use super::events::Events;

/// The value of each counter, by its id and, where each thread counts apart, its task.
pub type Values = FxHashMap<(u64, u64), u64>;

pub fn has_reads(attr: &Attr) -> bool {
    attr.samples(sample_type::READ) && attr.read_format & read_format::ID != 0
}

#[derive(Default)]
pub struct GroupReads {
    latest: Values,
    /// What the counters that were read in this block stood at before it.
    before_block: Values,
    decoders: FxHashMap<usize, SampleDecoder>,
    row: Samples,
}

impl GroupReads {
    pub fn resume(before_block: &Values) -> GroupReads {
        GroupReads { latest: before_block.clone(), ..GroupReads::default() }
    }

    /// What [`GroupReads::resume`] needs to read the block again.
    pub fn end_block(&mut self) -> Values {
        std::mem::take(&mut self.before_block)
    }

    /// Calls `sample` with each event that moved, and its period.
    pub fn split(
        &mut self,
        record: &Record,
        leader: usize,
        events: &Events,
        mut sample: impl FnMut(usize, u64) -> Result<()>,
    ) -> Result<()> {
        let attr = &events.attrs[leader];
        if let Entry::Vacant(unset) = self.decoders.entry(leader) {
            let wanted = Fields::of(&[Field::Task, Field::ReadId, Field::ReadValue]);
            unset.insert(SampleDecoder::new(attr, wanted)?);
        }
        self.row.clear();
        if self.decoders[&leader].decode(record, &mut self.row).is_err() {
            return Ok(());
        }
        let task = self.row[Field::Task].first().filter(|_| attr.has(Attr::INHERIT));
        for (&id, &value) in self.row[Field::ReadId].iter().zip(&self.row[Field::ReadValue]) {
            let counter = (id, task.copied().unwrap_or(0));
            let before = self.latest.insert(counter, value).unwrap_or(0);
            self.before_block.entry(counter).or_insert(before);
            // A counter that went down belongs to a new thread with an old thread's number.
            let period = value.checked_sub(before).unwrap_or(value);
            if let Some(event) = events.with_id(id).filter(|_| period != 0) {
                sample(event as usize, period)?;
            }
        }
        Ok(())
    }
}
