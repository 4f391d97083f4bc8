//! The counts of `perf stat record`: running totals for each event, CPU and thread, in rounds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use pmulog_format::Cursor;
use pmulog_format::meta::Event;
use pmulog_format::perf::Record;
use rustc_hash::FxHashMap;

use super::events::Events;
use super::records::perf_type;
use crate::import::totals::{Total, count_between};
use crate::import::{EmitReading, Place, Reading, cpu_number};

enum Stat {
    Read {
        event: u32,
        cpu: Option<u32>,
        total: Total,
    },
    /// Ends a round, at this time since the start.
    Round(u64),
}

impl Stat {
    fn decode(record: &Record, events: &Events) -> Result<Stat> {
        let mut body = Cursor::new(record.body());
        let id = body.u64()?;
        if record.kind == perf_type::STAT_ROUND {
            return Ok(Stat::Round(body.u64()?));
        }
        let event = events.with_id(id).context("a count is of no known event")?;
        let (cpu, _thread) = (body.u32()?, body.u32()?);
        let cpu = (cpu != u32::MAX).then(|| cpu_number(cpu.into())).transpose()?;
        let total = Total { value: body.u64()?, enabled_ns: body.u64()?, running_ns: body.u64()? };
        Ok(Stat::Read { event, cpu, total })
    }
}

#[derive(Default)]
pub struct StatSummary {
    pub rounds: u64,
    pub end_ns: u64,
    /// The CPU fields of each event that was read.
    pub cpu_fields: BTreeMap<u32, BTreeSet<u32>>,
}

impl StatSummary {
    pub fn add(&mut self, record: &Record, events: &Events) -> Result<()> {
        match Stat::decode(record, events)? {
            Stat::Read { event, cpu, .. } => self.cpu_fields.entry(event).or_default().extend(cpu),
            Stat::Round(time_ns) => {
                self.rounds += 1;
                self.end_ns = self.end_ns.max(time_ns);
            }
        }
        Ok(())
    }
}

pub struct Rounds<'a> {
    events: &'a Events,
    described: &'a [Event],
    /// Before perf 5.17 the CPU field is a position in the event's list of CPUs.
    by_position: BTreeSet<u32>,
    /// Summed over threads.
    now: BTreeMap<(Option<u32>, u32), Total>,
    before: FxHashMap<(Option<u32>, u32), Total>,
    time_ns: u64,
}

impl<'a> Rounds<'a> {
    pub fn new(summary: &StatSummary, events: &'a Events, described: &'a [Event]) -> Rounds<'a> {
        let by_position = summary.cpu_fields.iter().filter_map(|(&event, fields)| {
            let cpus = &described[event as usize].cpus;
            (!fields.iter().eq(cpus)).then_some(event)
        });
        let (now, before) = Default::default();
        Rounds { events, described, by_position: by_position.collect(), now, before, time_ns: 0 }
    }

    pub fn add(&mut self, record: &Record, emit: &mut EmitReading) -> Result<()> {
        if !matches!(record.kind, perf_type::STAT | perf_type::STAT_ROUND) {
            return Ok(());
        }
        match Stat::decode(record, self.events) {
            Ok(Stat::Read { event, mut cpu, total }) => {
                if self.by_position.contains(&event) {
                    let cpus = &self.described[event as usize].cpus;
                    cpu = cpu.and_then(|position| cpus.get(position as usize).copied());
                }
                let sum = self.now.entry((cpu, event)).or_default();
                sum.value = sum.value.saturating_add(total.value);
                sum.enabled_ns = sum.enabled_ns.saturating_add(total.enabled_ns);
                sum.running_ns = sum.running_ns.saturating_add(total.running_ns);
                Ok(())
            }
            Ok(Stat::Round(time_ns)) => self.end_round(time_ns, emit),
            // The first pass has reported it.
            Err(_) => Ok(()),
        }
    }

    fn end_round(&mut self, time_ns: u64, emit: &mut EmitReading) -> Result<()> {
        let duration_ns = time_ns.checked_sub(std::mem::replace(&mut self.time_ns, time_ns));
        let totals: Vec<_> = std::mem::take(&mut self.now).into_iter().collect();
        for of_cpu in totals.chunk_by(|a, b| a.0.0 == b.0.0) {
            let counts = of_cpu.iter().map(|&(key @ (_, event), now)| {
                let before = self.before.insert(key, now).unwrap_or_default();
                count_between(event, &self.described[event as usize], before, now)
            });
            let place = Place { cpu: of_cpu[0].0.0, ..Place::default() };
            emit(&Reading { time_ns, duration_ns, place, counts: counts.collect() })?;
        }
        Ok(())
    }
}
