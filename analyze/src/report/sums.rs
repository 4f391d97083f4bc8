//! Counts summed by place and time, with their coverage. `counters`, `branch` and `cache` share it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::izip;
use pmulog_format::meta::Meaning;
use polars::prelude::*;

use super::coverage::overlap_ns;
use super::frames::{cols, counts, float, floats, ints, steps, stream};
use super::places::{By, Value};
use super::{each_recording, quality};
use crate::dataset::Recording;
use crate::import::Gap;
use crate::ingest::{Condition, Steps, Tally};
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

/// The sum of one event in one place, over the recording or one step of its time.
#[derive(Clone)]
pub struct Cell<'a> {
    pub recording: &'a Recording,
    pub event: &'a EventRow,
    cpu: Option<i64>,
    core: Option<i64>,
    package: Option<i64>,
    node: Option<i64>,
    pub step: Option<i64>,
    /// The length of the intervals that have a value.
    pub measured_ns: i64,
    pub meaning: Option<Meaning>,
    /// The event's own bit, and those of the events that had no value in these intervals.
    pub bit: i64,
    pub lacking: i64,
    pub sum: Sum,
}

/// The steps for the key `second`; `None` for an input without times.
pub fn each_second(recording: &Recording) -> Option<Steps> {
    let steps = Steps { start_ns: recording.info.start_ns, length_ns: 1_000_000_000 };
    recording.info.timed.then_some(steps)
}

/// A sampled event counts as the sum of its samples' periods.
pub fn cells<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    steps: Option<Steps>,
) -> Result<Vec<Cell<'a>>> {
    Summing { recording, events, steps, by_lacking: false }.cells()
}

/// The same, for ratios: intervals that lack different events are summed apart.
pub fn comparable_cells<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    steps: Option<Steps>,
) -> Result<Vec<Cell<'a>>> {
    let plain = cells(recording, events, steps)?;
    let has_holes = plain.iter().any(|cell| cell.sum.missing > 0 && cell.sum.counted > 0);
    if has_holes {
        Summing { recording, events, steps, by_lacking: true }.cells()
    } else {
        Ok(plain)
    }
}

/// The cells of all the recordings.
pub fn of_each<'a>(
    recordings: &[&'a Recording],
    cells: impl Fn(&'a Recording) -> Result<Vec<Cell<'a>>> + Sync,
) -> Result<Vec<Cell<'a>>> {
    Ok(itertools::concat(each_recording(recordings, |&recording| cells(recording))?))
}

struct Summing<'a, 'b> {
    recording: &'a Recording,
    events: &'b [&'a EventRow],
    steps: Option<Steps>,
    by_lacking: bool,
}

impl<'a> Summing<'a, '_> {
    fn cells(&self) -> Result<Vec<Cell<'a>>> {
        let (sampled, counted): (Vec<&EventRow>, Vec<&EventRow>) =
            self.events.iter().partition(|event| event.is_sampled());
        let mut cells = Vec::new();
        if !counted.is_empty() {
            cells = self.of_reads(&counted)?;
            cells.extend(self.of_gaps(&counted)?);
        }
        if !sampled.is_empty() {
            cells.extend(self.of_samples(&sampled)?);
        }
        // Floating-point sums depend on their order.
        cells.sort_by_key(|cell| (cell.event.event_id, cell.place(), cell.lacking));
        Ok(cells)
    }

    fn bit(&self, id: i32) -> i64 {
        1 << (self.events.iter().position(|event| event.event_id == id).unwrap_or(0) % 48)
    }

    fn blank(&self, id: i64) -> Cell<'a> {
        let event = &self.recording.events[id as usize];
        Cell {
            recording: self.recording,
            event,
            cpu: None,
            core: None,
            package: None,
            node: None,
            step: None,
            measured_ns: 0,
            meaning: event.meaning(),
            bit: self.bit(event.event_id),
            lacking: 0,
            sum: Sum::default(),
        }
    }

    fn of_reads(&self, events: &[&EventRow]) -> Result<Vec<Cell<'a>>> {
        const PLACE: [&str; 4] = ["cpu", "core", "package", "node"];
        let middle = col("time_ns") - col("duration_ns").fill_null(lit(0)) / lit(2);
        let step = |steps: Steps| (middle - lit(steps.start_ns)) / lit(steps.length_ns);
        let weight = float("enabled_ns").fill_null(float("duration_ns")).fill_null(lit(1.0));
        let lacks = |event: &&EventRow| {
            let is_lacking = col("event_id").eq(lit(event.event_id)).and(col("value").is_null());
            is_lacking.cast(DataType::Int64) * lit(self.bit(event.event_id))
        };
        let lacking =
            match events.iter().filter(|_| self.by_lacking).map(lacks).reduce(|a, b| a + b) {
                Some(own) => own.sum().over(cols(&[&PLACE[..], &["time_ns"]].concat()))?,
                None => lit(0),
            };
        let unless_null = |name, value| when(col(name).is_null()).then(lit(0)).otherwise(value);
        let rows = self.recording.counters(events)?.with_columns([
            lacking.cast(DataType::Int64).alias("lacking"),
            self.steps.map_or(lit(NULL), step).cast(DataType::Int64).alias("step"),
            unless_null("coverage_percent", weight).alias("weight"),
            unless_null("value", col("duration_ns")).alias("measured_ns"),
        ]);
        let keys = cols(&[&PLACE[..], &["event_id", "step", "lacking"]].concat());
        let frame = stream(rows.group_by(keys).agg([
            col("value").sum(),
            col("value").count().alias("counted"),
            len().alias("intervals"),
            col("weight").sum(),
            col("measured_ns").sum(),
            (col("weight") * col("coverage_percent")).sum().alias("covered"),
        ]))?;
        let (cpu, core, step) =
            (ints(&frame, "cpu")?, ints(&frame, "core")?, ints(&frame, "step")?);
        let (package, node) = (ints(&frame, "package")?, ints(&frame, "node")?);
        let (total, weight, covered) =
            (floats(&frame, "value")?, floats(&frame, "weight")?, floats(&frame, "covered")?);
        let (counted, intervals) = (counts(&frame, "counted")?, counts(&frame, "intervals")?);
        let (measured_ns, lacking) = (counts(&frame, "measured_ns")?, counts(&frame, "lacking")?);
        let cell = |(row, id): (usize, i64)| Cell {
            cpu: cpu[row],
            core: core[row],
            package: package[row],
            node: node[row],
            step: step[row],
            measured_ns: measured_ns[row],
            lacking: lacking[row],
            sum: Sum {
                total: total[row].unwrap_or_default(),
                counted: counted[row],
                missing: intervals[row] - counted[row],
                known_weight: weight[row].unwrap_or_default(),
                covered: covered[row].unwrap_or_default(),
                from_samples: false,
            },
            ..self.blank(id)
        };
        Ok(counts(&frame, "event_id")?.into_iter().enumerate().map(cell).collect())
    }

    /// A counter that died has no more reads, and the time without it must not pass as covered.
    fn of_gaps(&self, events: &[&EventRow]) -> Result<Vec<Cell<'a>>> {
        let has_no_row = |gap: &GapRow| ![tables::THROTTLED, Gap::RESET].contains(&&gap.cause[..]);
        let cell = |gap: GapRow| {
            let id = gap.event_id.filter(|&id| events.iter().any(|event| event.event_id == id))?;
            let known_weight = gap.end_ns.saturating_sub(gap.start_ns) as f64;
            Some(Cell {
                cpu: gap.cpu.map(i64::from),
                step: self.steps.map(|steps| steps.at(gap.start_ns)),
                sum: Sum { missing: 1, known_weight, ..Sum::default() },
                ..self.blank(id.into())
            })
        };
        Ok(quality::gaps(self.recording)?.into_iter().filter(has_no_row).filter_map(cell).collect())
    }

    fn of_samples(&self, events: &[&EventRow]) -> Result<Vec<Cell<'a>>> {
        use tables::Column::{Cpu, EventId};
        let wanted = Condition::one_of(EventId, events.iter().map(|event| event.event_id.into()));
        let tally = Tally::of(SampleTable::Samples, [EventId, Cpu]).only(wanted).by(self.steps);
        let [frame] = self.recording.tally([tally])?;
        let spans = self.recording.spans();
        let whole_ns = self.recording.duration_ns().unwrap_or(0);
        let rows = izip!(
            counts(&frame, "event_id")?,
            ints(&frame, "cpu")?,
            steps(&frame)?,
            counts(&frame, "period")?
        );
        let cells = rows.map(|(id, cpu, step, period)| Cell {
            cpu,
            step,
            measured_ns: self
                .steps
                .zip(step)
                .map_or(whole_ns, |(steps, step)| overlap_ns(&spans, steps.span(step))),
            sum: Sum { total: period as f64, counted: 1, from_samples: true, ..Sum::default() },
            ..self.blank(id)
        });
        Ok(cells.collect())
    }
}

impl Cell<'_> {
    pub fn place(&self) -> [Option<i64>; 5] {
        [self.cpu, self.package, self.core, self.node, self.step]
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
                By::Second => self.step.map(Value::Number),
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
    // Each file of a recording gives samples a cell of their own, which spans them all.
    let mut sampled = BTreeSet::new();
    for cell in cells {
        let place = (cell.event.event_id, cell.cpu, cell.core, cell.package, cell.node);
        let is_new =
            !cell.sum.from_samples || sampled.insert((&cell.recording.id, place, cell.step));
        *recordings.entry(&cell.recording.id).or_default().entry(place).or_default() +=
            if is_new { cell.measured_ns } else { 0 };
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
