//! Turns the rows of each interval into a reading for each place.

use anyhow::Result;
use pmulog_format::meta::Event;
use rustc_hash::FxHashMap;

use super::names::{Name, Names, core_type};
use super::row::{Row, Value};
use crate::import::log::Output;
use crate::import::log::doubts::Flaw;
use crate::import::log::recording::Recording;
use crate::import::{Count, Gap, Place, Reading};

/// A difference that went below zero, printed without its sign.
const NEGATIVE: f64 = (1u64 << 63) as f64;
/// Far more than any counter of one CPU can count.
const MOST_PER_NS: f64 = 1e4;
/// Enough to judge by, for the number of CPUs and the interval.
const INTERVALS_KEPT: usize = 101;

/// A row, in little room.
pub struct Entry {
    pub name: u32,
    pub label: u32,
    line: u32,
    cpus: u16,
    /// Of a percent.
    hundredths: Option<u16>,
    value: Value,
    /// 0 where it is not given.
    running_ns: u64,
}

impl Entry {
    #[inline]
    pub fn new(row: &Row, name: u32, label: u32, line: u64) -> Entry {
        let cpus = row.cpus.and_then(|cpus| cpus.try_into().ok()).unwrap_or(0);
        let (line, running_ns) = (line as u32, row.running_ns.unwrap_or(0));
        let mut entry =
            Entry { name, label, line, cpus, hundredths: None, value: row.value, running_ns };
        row.percent.inspect(|&percent| entry.set_percent(percent));
        entry
    }

    pub fn set_percent(&mut self, percent: f64) {
        self.hundredths = Some((percent.min(100.0) * 100.0 + 0.5) as u16);
    }

    pub fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self.value { Some(number) } else { None }
    }

    pub fn running_ns(&self) -> Option<u64> {
        Some(self.running_ns).filter(|&ns| ns > 0)
    }

    pub fn is_exact(&self) -> bool {
        self.hundredths == Some(10_000)
    }

    pub fn is_scaled(&self) -> bool {
        self.hundredths.is_some() && !self.is_exact()
    }

    #[inline]
    fn count(&self, event: u32, is_raw: bool) -> Count {
        let (value, running_ns) = (self.number(), self.running_ns());
        // Without a value, 100% means that it was never enabled.
        let hundredths = self.hundredths.filter(|_| value.is_some() || !self.is_exact());
        // Since 6.0 perf rounds down to a whole percent, which is too coarse to give a time.
        let precise = hundredths.filter(|&hundredths| hundredths % 100 != 0 || self.is_exact());
        let enabled_ns = running_ns.zip(precise).map(|(ns, hundredths)| match hundredths {
            10_000 => ns,
            _ => (ns as f64 * 1e4 / f64::from(hundredths)) as u64,
        });
        let delta = value
            .filter(|_| is_raw && self.is_exact())
            .and_then(|value| Some(value as u64).filter(|&whole| whole as f64 == value));
        let coverage = hundredths.map(|hundredths| f64::from(hundredths) / 1e4);
        Count { event, delta, enabled_ns, running_ns, coverage, value }
    }
}

/// What the rows have shown of one event.
#[derive(Default)]
pub struct Seen {
    pub name: u32,
    /// What perf printed in place of a value.
    pub absence: Option<Value>,
    pub has_value: bool,
    pub is_scaled: bool,
}

/// Runs that are alike, on their way to being one recording.
#[derive(Default)]
pub struct Series {
    pub recording: Recording,
    pub title: Option<String>,
    pub events: Vec<Seen>,
    pub runs: u64,
    pub is_mean: bool,
    pub has_intervals: bool,
    pub has_unmarked_runs: bool,
    pub has_threads: bool,
    pub has_places: bool,
    /// Of the threads or dies that were added up, one should have had a count and has none.
    pub has_partial_sums: bool,
    pub durations_ns: Vec<u64>,
    /// In a sum over everything: the time counted, over the time that passed.
    pub parallelism: Vec<f64>,
    /// By name, and how many rows of one label have had that name before.
    event_ids: FxHashMap<(u32, u32), u32>,
    places: Vec<Gathered>,
    occurrences: FxHashMap<(u32, u32), u32>,
    /// Where several labels stand for one place: the index of each event's count.
    shared: FxHashMap<(usize, u32), usize>,
    /// Each place of the log that this series has rows for, as an index into `places`.
    place_ids: FxHashMap<usize, usize>,
}

#[derive(Default)]
struct Gathered {
    reading: Reading,
    /// The event by which the CPUs are counted.
    yardstick: Option<u32>,
}

impl Series {
    pub fn new(title: Option<String>, is_timed: bool) -> Series {
        Series { recording: Recording::new("perf stat", is_timed), title, ..Series::default() }
    }

    pub fn add(
        &mut self,
        entries: &[Entry],
        duration_ns: Option<u64>,
        names: &Names,
        output: &mut Output,
    ) -> Result<()> {
        let time_ns = self.recording.advance(duration_ns.unwrap_or(0));
        self.occurrences.clear();
        self.shared.clear();
        let mut order = Vec::new();
        for entry in entries {
            let (name, label) =
                (&names.names[entry.name as usize], &names.labels[entry.label as usize]);
            let (place, labels) = names.places[label.place];
            self.has_threads |= label.is_thread;
            let (event, index) = (self.event(entry)?, self.place(label.place, place));
            let Gathered { reading, yardstick } = &mut self.places[index];
            if reading.counts.is_empty() {
                (reading.time_ns, reading.duration_ns, reading.place, *yardstick) =
                    (time_ns, duration_ns, place, None);
                order.push(index);
            }
            let mut count = entry.count(event, name.unit.is_empty() && !self.is_mean);
            if count.value.is_some_and(|value| is_impossible(value, name, reading)) {
                (count.value, count.delta) = (None, None);
                self.recording.add_gap(Gap::reset(reading, event));
                output.doubts.flaw(Flaw::Impossible, entry.line.into());
            }
            if name.is_on_each_cpu
                && count.value.is_some()
                && entry.cpus > 0
                && *yardstick.get_or_insert(event) == event
            {
                reading.place.cpus =
                    Some(reading.place.cpus.unwrap_or(0).saturating_add(entry.cpus.into()));
            }
            let seen = &mut self.events[event as usize];
            seen.has_value |= count.value.is_some();
            seen.is_scaled |= entry.is_scaled();
            seen.absence = seen.absence.or(entry.number().is_none().then_some(entry.value));
            let fresh = reading.counts.len();
            let at = if labels > 1 {
                *self.shared.entry((index, event)).or_insert(fresh)
            } else {
                fresh
            };
            match reading.counts.get_mut(at) {
                // It is repeated for each thread.
                Some(sum) if name.is_tool && sum.value.is_some() => {}
                Some(sum) => {
                    self.has_partial_sums |= is_missed(sum) && count.value.is_some()
                        || is_missed(&count) && sum.value.is_some();
                    merge(sum, count);
                }
                None => reading.counts.push(count),
            }
        }
        let is_kept = self.durations_ns.len() < INTERVALS_KEPT;
        self.durations_ns.extend(duration_ns.filter(|_| is_kept));
        for index in order {
            if is_kept {
                self.observe(index, names);
            }
            let reading = &mut self.places[index].reading;
            self.recording.add(reading, &mut output.spool)?;
            reading.counts.clear();
        }
        Ok(())
    }

    #[inline]
    fn event(&mut self, entry: &Entry) -> Result<u32> {
        let occurrence = self.occurrences.entry((entry.label, entry.name)).or_default();
        *occurrence += 1;
        if let Some(&event) = self.event_ids.get(&(entry.name, *occurrence)) {
            return Ok(event);
        }
        let event = self.recording.add_event(Event::default())?;
        self.event_ids.insert((entry.name, *occurrence), event);
        self.events.push(Seen { name: entry.name, ..Seen::default() });
        Ok(event)
    }

    #[inline]
    fn place(&mut self, id: usize, place: Place) -> usize {
        *self.place_ids.entry(id).or_insert_with(|| {
            self.has_places |= place != Place::default();
            if let Some(cpu) = place.cpu {
                self.recording.cpu(cpu);
            }
            self.places.push(Gathered::default());
            self.places.len() - 1
        })
    }

    /// Learns what it can of the machine from a reading.
    fn observe(&mut self, index: usize, names: &Names) {
        let Reading { place, counts, duration_ns, .. } = &self.places[index].reading;
        let mut named = counts
            .iter()
            .filter(|count| count.value.is_some())
            .map(|count| (count, &names.names[self.events[count.event as usize].name as usize]));
        if let Some(cpu) = place.cpu {
            if let Some(pmu) = named.find_map(|(_, name)| core_type(&name.event)) {
                self.recording.cpu(cpu).core_type.get_or_insert_with(|| pmu.into());
            }
        } else if *place == Place::default() {
            let counted_ns = named.find_map(|(count, name)| {
                let clock_ns = count
                    .value
                    .filter(|_| name.is_clock)
                    .map(|value| if name.unit == "msec" { value * 1e6 } else { value });
                clock_ns.or(count.enabled_ns.filter(|_| name.is_on_each_cpu).map(|ns| ns as f64))
            });
            self.parallelism.extend(
                counted_ns
                    .zip(duration_ns.filter(|&ns| ns > 0))
                    .map(|(counted, passed)| counted / passed as f64),
            );
        }
    }
}

#[inline]
fn is_impossible(value: f64, name: &Name, reading: &Reading) -> bool {
    let on_one_cpu_ns =
        reading.duration_ns.filter(|_| reading.place.cpu.is_some() && name.unit.is_empty());
    value >= NEGATIVE
        || on_one_cpu_ns.is_some_and(|ns| value > MOST_PER_NS * ns.max(1_000_000) as f64)
}

/// Whether a counter was enabled and still has no value. That of a thread that slept never was.
fn is_missed(count: &Count) -> bool {
    count.value.is_none() && count.coverage.is_some()
}

/// Adds the count of another thread or die. One without a value adds nothing.
fn merge(sum: &mut Count, other: Count) {
    let (Some(value), Some(more)) = (sum.value, other.value) else {
        if other.value.is_some() || sum.value.is_none() && is_missed(&other) {
            *sum = other;
        }
        return;
    };
    let add = |own: Option<u64>, other: Option<u64>| own?.checked_add(other?);
    let weight = if value + more > 0.0 { more / (value + more) } else { 0.5 };
    *sum = Count {
        event: sum.event,
        delta: add(sum.delta, other.delta),
        enabled_ns: add(sum.enabled_ns, other.enabled_ns),
        running_ns: add(sum.running_ns, other.running_ns),
        coverage: sum.coverage.zip(other.coverage).map(|(own, other)| own + weight * (other - own)),
        value: Some(value + more),
    };
}
