//! Counts summed by place and time, with their coverage. `counters`, `branch` and `cache` share it.

use std::collections::BTreeMap;

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::*;

use super::frames::{cols, counts, float, floats, ints, stream};
use super::places::{By, Value};
use super::quality;
use crate::dataset::Recording;
use crate::import::Gap;
use crate::ingest::{Condition, Tally};
use crate::tables::{self, EventRow, GapRow, SampleTable};

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    total: f64,
    /// Intervals with a value, and without.
    pub counted: i64,
    pub missing: i64,
    /// Enabled time; and the part of it whose coverage is known, and that coverage's weighted sum.
    known_weight: f64,
    covered: f64,
    pub from_samples: bool,
}

impl Sum {
    pub fn add(&mut self, other: &Sum) {
        self.total += other.total;
        self.counted += other.counted;
        self.missing += other.missing;
        self.known_weight += other.known_weight;
        self.covered += other.covered;
        self.from_samples |= other.from_samples;
    }

    pub fn value(&self) -> Option<f64> {
        (self.counted > 0).then_some(self.total)
    }

    pub fn mean(&self) -> Option<f64> {
        Some(self.value()? / self.counted as f64)
    }

    pub fn coverage_percent(&self) -> Option<f64> {
        (self.known_weight > 0.0).then(|| self.covered / self.known_weight)
    }
}

/// The sum of one event in one place, over the recording or one second of it.
pub struct Cell<'a> {
    pub recording: &'a Recording,
    pub event: &'a EventRow,
    cpu: Option<i64>,
    core: Option<i64>,
    package: Option<i64>,
    node: Option<i64>,
    second: Option<i64>,
    /// The length of the intervals that have a value.
    pub measured_ns: i64,
    pub meaning: Option<Meaning>,
    /// The event's own bit, and those of the events that had no value in these intervals.
    pub bit: i64,
    pub lacking: i64,
    pub sum: Sum,
}

/// A sampled event counts as the sum of its samples' periods.
pub fn cells<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    by_second: bool,
) -> Result<Vec<Cell<'a>>> {
    summed(recording, events, by_second, false)
}

/// The same, for ratios: intervals that lack different events are summed apart.
pub fn comparable_cells<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    by_second: bool,
) -> Result<Vec<Cell<'a>>> {
    let plain = cells(recording, events, by_second)?;
    let has_holes = plain.iter().any(|cell| cell.sum.missing > 0 && cell.sum.counted > 0);
    if has_holes { summed(recording, events, by_second, true) } else { Ok(plain) }
}

fn summed<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    by_second: bool,
    by_lacking: bool,
) -> Result<Vec<Cell<'a>>> {
    let bit =
        |id: i32| 1i64 << (events.iter().position(|event| event.event_id == id).unwrap_or(0) % 48);
    let blank = |event: &'a EventRow| Cell {
        recording,
        event,
        cpu: None,
        core: None,
        package: None,
        node: None,
        second: None,
        measured_ns: 0,
        meaning: event.meaning(),
        bit: bit(event.event_id),
        lacking: 0,
        sum: Sum::default(),
    };
    let (sampled, counted): (Vec<&EventRow>, Vec<&EventRow>) =
        events.iter().partition(|event| event.is_sampled());
    let mut cells = Vec::new();
    if !counted.is_empty() {
        let middle = col("time_ns")
            - col("duration_ns").fill_null(lit(0)) / lit(2)
            - lit(recording.info.start_ns);
        let second =
            if by_second && recording.info.timed { middle / lit(1_000_000_000) } else { lit(NULL) };
        let weight = float("enabled_ns").fill_null(float("duration_ns")).fill_null(lit(1.0));
        let lacks = |event: &&EventRow| {
            let is_lacking = col("event_id").eq(lit(event.event_id)).and(col("value").is_null());
            is_lacking.cast(DataType::Int64) * lit(bit(event.event_id))
        };
        let lacking = match counted.iter().filter(|_| by_lacking).map(lacks).reduce(|a, b| a + b) {
            Some(own) => own.sum().over(cols(&["cpu", "core", "package", "node", "time_ns"]))?,
            None => lit(0),
        };
        let rows = recording.counters(&counted)?.with_columns([
            lacking.cast(DataType::Int64).alias("lacking"),
            second.cast(DataType::Int64).alias("second"),
            when(col("coverage_percent").is_null())
                .then(lit(0.0))
                .otherwise(weight)
                .alias("weight"),
            when(col("value").is_null())
                .then(lit(0))
                .otherwise(col("duration_ns"))
                .alias("measured_ns"),
        ]);
        let frame = stream(
            rows.group_by(cols(&[
                "event_id", "cpu", "core", "package", "node", "second", "lacking",
            ]))
            .agg([
                col("value").sum(),
                col("value").count().alias("counted"),
                len().alias("intervals"),
                col("weight").sum(),
                col("measured_ns").sum(),
                (col("weight") * col("coverage_percent")).sum().alias("covered"),
            ]),
        )?;
        let [cpu, core, package, node, second] =
            ["cpu", "core", "package", "node", "second"].map(|name| ints(&frame, name));
        let (cpu, core, package, node, second) = (cpu?, core?, package?, node?, second?);
        let (total, weight, covered) =
            (floats(&frame, "value")?, floats(&frame, "weight")?, floats(&frame, "covered")?);
        let (counted, intervals) = (counts(&frame, "counted")?, counts(&frame, "intervals")?);
        let (measured_ns, lacking) = (counts(&frame, "measured_ns")?, counts(&frame, "lacking")?);
        for (row, event) in counts(&frame, "event_id")?.into_iter().enumerate() {
            let sum = Sum {
                total: total[row].unwrap_or_default(),
                counted: counted[row],
                missing: intervals[row] - counted[row],
                known_weight: weight[row].unwrap_or_default(),
                covered: covered[row].unwrap_or_default(),
                from_samples: false,
            };
            let event = &recording.events[event as usize];
            cells.push(Cell {
                cpu: cpu[row],
                core: core[row],
                package: package[row],
                node: node[row],
                second: second[row],
                measured_ns: measured_ns[row],
                lacking: lacking[row],
                sum,
                ..blank(event)
            });
        }
    }
    // A counter that died has no more reads, and the time without it must not pass as covered.
    let has_no_row = |gap: &GapRow| ![tables::THROTTLED, Gap::RESET].contains(&&gap.cause[..]);
    for gap in quality::gaps(recording)?.into_iter().filter(has_no_row) {
        let event = counted.iter().find(|event| Some(event.event_id) == gap.event_id);
        let known_weight = gap.end_ns.saturating_sub(gap.start_ns) as f64;
        cells.extend(event.map(|event| Cell {
            cpu: gap.cpu.map(i64::from),
            second: by_second.then(|| recording.seconds(gap.start_ns) as i64),
            sum: Sum { missing: 1, known_weight, ..Sum::default() },
            ..blank(event)
        }));
    }
    if !sampled.is_empty() {
        use tables::Column::{Cpu, EventId};
        let wanted = Condition::one_of(EventId, sampled.iter().map(|event| event.event_id.into()));
        let [frame] =
            recording.tally([Tally::of(SampleTable::Samples, [EventId, Cpu]).only(wanted)])?;
        for ((event, cpu), period) in counts(&frame, "event_id")?
            .into_iter()
            .zip(ints(&frame, "cpu")?)
            .zip(counts(&frame, "period")?)
        {
            let sum =
                Sum { total: period as f64, counted: 1, from_samples: true, ..Sum::default() };
            let event = &recording.events[event as usize];
            cells.push(Cell {
                cpu,
                measured_ns: recording.duration_ns().unwrap_or(0),
                sum,
                ..blank(event)
            });
        }
    }
    // Floating-point sums depend on their order.
    cells.sort_by_key(|cell| (cell.event.event_id, cell.place(), cell.lacking));
    Ok(cells)
}

impl Cell<'_> {
    pub fn place(&self) -> [Option<i64>; 5] {
        [self.cpu, self.package, self.core, self.node, self.second]
    }

    pub fn key(&self, keys: &[By]) -> Vec<Value> {
        let is_core_type = |pmu: &&String| {
            self.recording.cpus.iter().any(|cpu| cpu.core_type.as_ref() == Some(pmu))
        };
        let value = |key: &By| {
            let own = match key {
                By::Core => self.core.map(Value::Number),
                By::Package => self.package.map(Value::Number),
                By::CpuNode => self.node.map(Value::Number),
                By::Second => self.second.map(Value::Number),
                By::CoreType if self.cpu.is_none() => {
                    self.event.pmu.as_ref().filter(is_core_type).cloned().map(Value::Text)
                }
                _ => None,
            };
            own.unwrap_or_else(|| key.of_cpu(self.recording, self.cpu.map(|cpu| cpu as i32)))
        };
        keys.iter().map(value).collect()
    }
}

/// For how long some cells were counted: in each recording, the longest that any place was.
pub fn seconds<'a>(cells: impl IntoIterator<Item = &'a Cell<'a>>) -> Option<f64> {
    let mut recordings: BTreeMap<&str, BTreeMap<_, i64>> = BTreeMap::new();
    for cell in cells {
        let place = (cell.event.event_id, cell.cpu, cell.core, cell.package, cell.node);
        *recordings.entry(&cell.recording.id).or_default().entry(place).or_default() +=
            cell.measured_ns;
    }
    let each = recordings
        .values()
        .map(|places| places.values().max().filter(|&&ns| ns > 0).map(|&ns| ns as f64 / 1e9));
    each.sum::<Option<f64>>().filter(|&seconds| seconds > 0.0)
}

/// The events that have one of these meanings: the counted ones, or failing those the sampled.
pub fn events_meaning<'a>(recording: &'a Recording, meanings: &[Meaning]) -> Vec<&'a EventRow> {
    let counted = recording.measuring(meanings);
    let means =
        |event: &&EventRow| event.meaning().is_some_and(|meaning| meanings.contains(&meaning));
    let usable = |event: &&EventRow| event.samples > 0 && event.self_test_passed != Some(false);
    if counted.is_empty() {
        recording.events.iter().filter(usable).filter(means).collect()
    } else {
        counted
    }
}
