//! One recording of a log, as it grows and once it is whole.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pmulog_format::meta::{Cpu, Event};
use pmulog_format::{cpu_list, limits};

use super::spool::{self, Spool};
use crate::import::{Description, EVENT_LIMIT, EmitReading, Gap, Input, Reading, Source};

#[derive(Default)]
pub struct Recording {
    pub description: Description,
    /// The CPUs that have rows.
    pub cpus: BTreeMap<u32, Cpu>,
    /// How many CPUs a sum over all of them covers, which only the whole log may tell.
    pub summed_cpus: Option<u32>,
    spans: Vec<Range<usize>>,
}

impl Recording {
    pub fn new(format: &'static str, timed: bool) -> Recording {
        let mut description = Description { format, timed, ..Description::default() };
        description.checkpoint.recorder = format.into();
        Recording { description, ..Recording::default() }
    }

    /// Returns its index.
    pub fn add_event(&mut self, event: Event) -> Result<u32> {
        let events = &mut self.description.checkpoint.events;
        let index =
            limits::check("the number of events", events.len() as u64 + 1, EVENT_LIMIT)? as u32 - 1;
        events.push(Event { group: index, ..event });
        Ok(index)
    }

    pub fn cpu(&mut self, cpu: u32) -> &mut Cpu {
        self.cpus.entry(cpu).or_insert_with(|| Cpu { cpu, ..Cpu::default() })
    }

    /// The CPUs that have rows, in words.
    pub fn listed_cpus(&self) -> Option<String> {
        let cpus: Vec<u32> = self.cpus.keys().copied().collect();
        (!cpus.is_empty()).then(|| format!("CPUs {}", cpu_list::show(&cpus)))
    }

    /// Moves the end on, and returns it. In a recording without times it stays at 0.
    pub fn advance(&mut self, by_ns: u64) -> u64 {
        let Description { end, timed, .. } = &mut self.description;
        if *timed {
            end.time_ns = end.time_ns.saturating_add(by_ns).min(i64::MAX as u64);
        }
        end.time_ns
    }

    pub fn add(&mut self, reading: &Reading, spool: &mut Spool) -> Result<()> {
        let span = spool.add(reading)?;
        match self.spans.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.spans.push(span),
        }
        Ok(())
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if self.description.gaps.len() < Gap::LIMIT {
            self.description.gaps.push(gap);
        }
    }

    pub fn into_source(mut self, spooled: Arc<Input>) -> Box<dyn Source> {
        self.description.checkpoint.machine.cpus =
            std::mem::take(&mut self.cpus).into_values().collect();
        Box::new(Log { recording: self, spooled })
    }
}

struct Log {
    recording: Recording,
    spooled: Arc<Input>,
}

impl Source for Log {
    fn description(&self) -> &Description {
        &self.recording.description
    }

    fn description_mut(&mut self) -> &mut Description {
        &mut self.recording.description
    }

    fn read_counters(&self, emit: &mut EmitReading) -> Result<()> {
        let Recording { spans, summed_cpus, .. } = &self.recording;
        spans
            .iter()
            .try_for_each(|span| spool::replay(&self.spooled, span.clone(), *summed_cpus, emit))
    }
}
