//! From a recording's running totals to readings.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use pmulog_format::chunk::Reads;
use pmulog_format::frame::Frame;
use pmulog_format::meta::{Checkpoint, Event, Role, Scope};
use rustc_hash::FxHashMap;

use crate::import::totals::{Total, count_between, counter_ids, note_resets, scale};
use crate::import::{Count, EmitReading, Gap, Place, Reading};

/// For each group that was read, the intervals in which one of its counters was reset.
pub type Resets = BTreeMap<u32, Vec<Gap>>;

struct LastRead {
    time_ns: u64,
    series: u64,
    totals: Vec<Total>,
}

pub struct Streams<'a> {
    checkpoint: &'a Checkpoint,
    /// The events that have a value column in each group.
    members: FxHashMap<u32, Vec<u32>>,
    last: FxHashMap<(u32, Option<u32>), LastRead>,
    /// The readings of tasks, which can only be scaled once all their parts are known.
    of_tasks: Vec<Reading>,
    resets: Resets,
}

/// Whether the reads of an event's group have its values.
pub fn has_column(event: &Event) -> bool {
    matches!(event.role, Role::Counted | Role::Gauge)
}

impl<'a> Streams<'a> {
    pub fn new(checkpoint: &'a Checkpoint, wanted: &[bool]) -> Self {
        let mut members: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
        for (index, event) in checkpoint.events.iter().enumerate() {
            if has_column(event) {
                members.entry(event.group).or_default().push(index as u32);
            }
        }
        // The counts of tasks are scaled together, so none of them can be skipped.
        let is_needed = |&event: &u32| {
            wanted[event as usize] || checkpoint.events[event as usize].scope == Scope::Tasks
        };
        members.retain(|_, events| events.iter().any(is_needed));
        let resets = members.keys().map(|&group| (group, Vec::new())).collect();
        Streams { checkpoint, members, last: FxHashMap::default(), of_tasks: Vec::new(), resets }
    }

    pub fn read(&mut self, frame: &Frame, emit: &mut EmitReading) -> Result<()> {
        let group = frame.header.stream;
        let Some(members) = self.members.get(&group) else { return Ok(()) };
        let reads = Reads::read(frame)?;
        ensure!(reads.values.len() == members.len(), "its columns are not the events of its group");
        let events = &self.checkpoint.events;
        let scope = events[members[0] as usize].scope;
        let (mut reading, resets) = (Reading::default(), self.resets.entry(group).or_default());
        for (row, (&time_ns, &cpu)) in reads.time_ns.iter().zip(&reads.cpu).enumerate() {
            let (enabled_ns, running_ns, series) =
                (reads.enabled_ns[row], reads.running_ns[row], reads.series[row]);
            let totals = reads.values.iter().map(|values| Total {
                value: values[row],
                enabled_ns,
                running_ns,
            });
            let last = self.last.entry((group, cpu)).or_insert(LastRead {
                time_ns,
                series,
                totals: Vec::new(),
            });
            if time_ns < last.time_ns {
                continue;
            }
            if last.series == series && !last.totals.is_empty() {
                // A whole CPU's counter whose time stands still is dead, or was read twice at once.
                if scope == Scope::Cpus && enabled_ns == last.totals[0].enabled_ns {
                    continue;
                }
                let count = |((&event, &before), now)| {
                    count_between(event, &events[event as usize], before, now)
                };
                reading.counts.clear();
                reading
                    .counts
                    .extend(members.iter().zip(&last.totals).zip(totals.clone()).map(count));
                (reading.time_ns, reading.duration_ns) = (time_ns, Some(time_ns - last.time_ns));
                reading.place = Place { cpu, ..Place::default() };
                note_resets(&reading, resets);
                if scope == Scope::Tasks {
                    self.of_tasks.push(reading.clone())
                } else {
                    emit(&reading)?
                }
            }
            (last.time_ns, last.series) = (time_ns, series);
            last.totals.clear();
            last.totals.extend(totals);
        }
        Ok(())
    }

    /// A task's counter on one CPU or core type is enabled, and not running, while the task is
    /// elsewhere. That is not multiplexing, so the parts are scaled together, by one enabled time.
    pub fn finish(mut self, emit: &mut EmitReading) -> Result<Resets> {
        let counter_of = counter_ids(&self.checkpoint.events);
        // For each counter, its parts; for each part, when it was read and how long it had run.
        type Parts = FxHashMap<(u32, Option<u32>), Vec<(u64, u64)>>;
        let mut counters: FxHashMap<usize, Parts> = FxHashMap::default();
        for reading in &self.of_tasks {
            for count in &reading.counts {
                let parts = counters.entry(counter_of[count.event as usize]).or_default();
                let part = parts.entry((count.event, reading.place.cpu)).or_default();
                part.push((reading.time_ns, count.running_ns.unwrap_or(0)));
            }
        }
        let is_core_type = |pmu: &Option<String>| {
            pmu.is_some() && self.checkpoint.machine.cpus.iter().any(|cpu| cpu.core_type == *pmu)
        };
        for reading in &mut self.of_tasks {
            for count in &mut reading.counts {
                let event = &self.checkpoint.events[count.event as usize];
                let parts = &counters[&counter_of[count.event as usize]];
                let unit = event.scale.unwrap_or(1.0);
                if parts.len() > 1 {
                    let running_ns = parts
                        .values()
                        .map(|reads| nearest(reads, reading.time_ns))
                        .fold(0, u64::saturating_add);
                    rescale(count, running_ns, unit);
                } else if is_core_type(&event.pmu) {
                    rescale(count, count.enabled_ns.unwrap_or(0), unit);
                }
            }
            emit(reading)?;
        }
        Ok(self.resets)
    }
}

fn nearest(reads: &[(u64, u64)], time_ns: u64) -> u64 {
    let after = reads.partition_point(|&(read_ns, _)| read_ns < time_ns);
    let around = &reads[after.saturating_sub(1)..reads.len().min(after + 1)];
    around
        .iter()
        .min_by_key(|(read_ns, _)| read_ns.abs_diff(time_ns))
        .map_or(0, |&(_, running_ns)| running_ns)
}

/// Gives a part its share of the enabled time, by what all parts together ran.
fn rescale(count: &mut Count, all_running_ns: u64, unit: f64) {
    let (Some(delta), Some(enabled_ns), Some(running_ns)) =
        (count.delta, count.enabled_ns, count.running_ns)
    else {
        return;
    };
    count.value = scale(delta, enabled_ns, all_running_ns).map(|value| value * unit);
    if let Some(share_ns) = scale(running_ns, enabled_ns, all_running_ns) {
        count.enabled_ns = Some(share_ns as u64);
    }
}
