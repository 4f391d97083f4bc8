//! Counts summed by place and time, with their coverage. `counters`, `branch` and `cache` share it.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::ValueEnum;
use polars::prelude::*;

use super::frames::{cols, counts, float, floats, ints, stream};
use super::quality;
use crate::dataset::Recording;
use crate::import::Gap;
use crate::ingest::{Condition, Tally};
use crate::tables::{self, EventRow, GapRow, SampleTable};

/// What counts can be summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum By {
    Cpu,
    Core,
    Package,
    CpuNode,
    CoreType,
    Host,
    Recording,
    /// Whole seconds since the start.
    Second,
}

/// The value of one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Number(i64),
    Text(String),
    Unknown,
}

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
    measured_ns: i64,
    pub sum: Sum,
}

/// A sampled event counts as the sum of its samples' periods.
pub fn cells<'a>(
    recording: &'a Recording,
    events: &[&'a EventRow],
    by_second: bool,
) -> Result<Vec<Cell<'a>>> {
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
        let rows = recording.counters(&counted)?.with_columns([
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
            rows.group_by(cols(&["event_id", "cpu", "core", "package", "node", "second"])).agg([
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
        let measured_ns = counts(&frame, "measured_ns")?;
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
                recording,
                event,
                cpu: cpu[row],
                core: core[row],
                package: package[row],
                node: node[row],
                second: second[row],
                measured_ns: measured_ns[row],
                sum,
            });
        }
    }
    // A counter that died has no more reads, and the time without it must not pass as covered.
    let has_no_row = |gap: &GapRow| ![tables::THROTTLED, Gap::RESET].contains(&&gap.cause[..]);
    for gap in quality::gaps(recording)?.into_iter().filter(has_no_row) {
        let event = counted.iter().find(|event| Some(event.event_id) == gap.event_id);
        let known_weight = gap.end_ns.saturating_sub(gap.start_ns) as f64;
        cells.extend(event.map(|event| Cell {
            recording,
            event,
            cpu: gap.cpu.map(i64::from),
            core: None,
            package: None,
            node: None,
            second: by_second.then(|| recording.seconds(gap.start_ns) as i64),
            measured_ns: 0,
            sum: Sum { missing: 1, known_weight, ..Sum::default() },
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
                recording,
                event,
                cpu,
                core: None,
                package: None,
                node: None,
                second: None,
                measured_ns: recording.duration_ns().unwrap_or(0),
                sum,
            });
        }
    }
    // Floating-point sums depend on their order.
    cells.sort_by_key(|cell| {
        (cell.event.event_id, cell.cpu, cell.package, cell.core, cell.node, cell.second)
    });
    Ok(cells)
}

impl By {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Its value for a CPU as a whole.
    pub fn of_cpu(self, recording: &Recording, cpu: Option<i32>) -> Value {
        let row = cpu.and_then(|cpu| recording.cpu(cpu));
        let number = |number: Option<i32>| {
            number.map_or(Value::Unknown, |number| Value::Number(number.into()))
        };
        let text = |text: Option<&String>| text.cloned().map_or(Value::Unknown, Value::Text);
        match self {
            By::Cpu => number(cpu),
            By::Core => number(row.and_then(|row| row.core)),
            By::Package => number(row.and_then(|row| row.package)),
            By::CpuNode => number(row.and_then(|row| row.node)),
            By::CoreType => text(row.and_then(|row| row.core_type.as_ref())),
            By::Host => text(recording.host.as_ref()),
            By::Recording => text(Some(&recording.id)),
            By::Second => Value::Unknown,
        }
    }

    /// Core numbers repeat in each package, so a core brings its package along.
    pub fn complete(keys: &[By]) -> Vec<By> {
        let mut complete = Vec::new();
        for &key in keys {
            for key in [if key == By::Core { By::Package } else { key }, key] {
                if !complete.contains(&key) {
                    complete.push(key);
                }
            }
        }
        complete
    }
}

impl Cell<'_> {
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

/// The cells of each place, in the order of places. Those that have no value for the last key are
/// left out, unless `keep_unknown`.
pub fn grouped<'a, 'b>(
    cells: &'b [Cell<'a>],
    keys: &[By],
    keep_unknown: bool,
) -> BTreeMap<Vec<Value>, Vec<&'b Cell<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for cell in cells {
        let key = cell.key(keys);
        if keep_unknown || key.last() != Some(&Value::Unknown) {
            groups.entry(key).or_default().push(cell);
        }
    }
    groups
}

/// Puts a column for each key before the table's own.
pub fn keyed(mut table: super::Table, keys: &[By], rows: &[&Vec<Value>]) -> Result<super::Table> {
    for (at, key) in keys.iter().enumerate() {
        let values = rows.iter().map(|row| &row[at]);
        let column = if matches!(key, By::CoreType | By::Host | By::Recording) {
            let texts = values
                .map(|value| if let Value::Text(text) = value { Some(&text[..]) } else { None });
            Column::new(key.name().into(), texts.collect::<Vec<_>>())
        } else {
            let numbers = values
                .map(|value| if let Value::Number(number) = value { Some(*number) } else { None });
            Column::new(key.name().into(), numbers.collect::<Vec<_>>())
        };
        table.frame.insert_column(at, column)?;
    }
    Ok(table.explained(super::labels::HELP))
}

/// One table's rows for every place: `rows` gives those of one.
pub fn table<R: tables::Row>(
    (name, help): (&'static str, &'static str),
    cells: &[Cell],
    keys: &[By],
    rows: impl Fn(&[&Cell]) -> Vec<R>,
) -> Result<super::Table> {
    let is_custom = name == "groups";
    let several = cells.iter().any(|cell| cell.recording.id != cells[0].recording.id);
    let whose: &[By] =
        if several && !is_custom && !keys.is_empty() { &[By::Host, By::Recording] } else { &[] };
    let keys = By::complete(&[whose, keys].concat());
    let groups = grouped(cells, &keys, is_custom);
    let (mut all, mut places) = (Vec::new(), Vec::new());
    for (place, cells) in &groups {
        all.extend(rows(cells));
        places.resize(all.len(), place);
    }
    keyed(super::Table { name, help, ..super::Table::of(&all)? }, &keys, &places)
}

/// The events with one meaning, summed; of two that count the same thing, only the first.
pub fn of_meaning<'a>(
    cells: &[&Cell<'a>],
    meaning: pmulog_format::meta::Meaning,
) -> Option<(Sum, &'a EventRow)> {
    let (mut sum, mut chosen) = (Sum::default(), BTreeMap::new());
    let mut first = None;
    for cell in
        cells.iter().filter(|cell| cell.event.meaning() == Some(meaning) && cell.sum.counted > 0)
    {
        let event =
            chosen.entry((&cell.recording.id, &cell.event.pmu)).or_insert(cell.event.event_id);
        if *event == cell.event.event_id {
            sum.add(&cell.sum);
            first.get_or_insert(cell.event);
        }
    }
    Some((sum, first?))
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

/// One count over another, if both counted the same tasks in the same modes.
pub fn ratio(top: Option<(Sum, &EventRow)>, bottom: Option<(Sum, &EventRow)>) -> Option<f64> {
    let ((top, own), (bottom, other)) = top.zip(bottom)?;
    let is_alike = (&own.scope, &own.only) == (&other.scope, &other.only);
    Some(top.value()? / bottom.value().filter(|&count| count > 0.0 && is_alike)?)
}

pub fn estimate_note(cells: &[Cell]) -> Option<super::Finding> {
    let text = "These counts are estimates: the sums of the periods of samples.";
    cells.iter().any(|cell| cell.sum.from_samples).then(|| super::Finding::note(text))
}

/// The events that have one of these meanings: the counted ones, or failing those the sampled.
pub fn events_meaning<'a>(
    recording: &'a Recording,
    meanings: &[pmulog_format::meta::Meaning],
) -> Vec<&'a EventRow> {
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
