//! The intervals that have one set of columns, on their way to being one recording.

use anyhow::{Context, Result};
use pmulog_format::meta::{Cpu, Instant, Meaning, Role};
use rustc_hash::FxHashSet;

use super::columns::{Column, Header};
use super::preamble::Preamble;
use super::table::{Row, Table};
use crate::import::log::Output;
use crate::import::log::doubts::Flaw;
use crate::import::log::recording::Recording;
use crate::import::totals::advance;
use crate::import::{Count, Gap, Place, Reading, cpu_number};

const SECOND_NS: u64 = 1_000_000_000;
const CLOCK_STEPS_KEPT: usize = 1 << 16;

/// What is known of when an interval was.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// Its end.
    pub wall_ns: Option<u64>,
    /// Given where turbostat ran a command.
    pub own_ns: Option<u64>,
    /// From the preamble or the command line, or failing those from the next time stamp.
    pub usual_ns: Option<u64>,
}

pub struct Series {
    recording: Recording,
    /// What the preamble says of every CPU.
    each_cpu: Cpu,
    last_wall_ns: Option<u64>,
    rows_before: usize,
    has_summary_alone: bool,
    reading: Reading,
}

impl Series {
    pub fn new(header: &Header, preamble: &Preamble, timing: Timing) -> Result<Series> {
        let first_ns = timing.own_ns.or(timing.usual_ns);
        let mut recording = Recording::new("turbostat", first_ns.is_some());
        for column in &header.columns {
            recording.add_event(column.event.clone())?;
        }
        let checkpoint = &mut recording.description.checkpoint;
        checkpoint.machine = preamble.machine.clone();
        checkpoint.interval_ns = timing.usual_ns.filter(|_| timing.own_ns.is_none());
        checkpoint.start.wall_ns =
            timing.wall_ns.map_or(0, |end| end.saturating_sub(first_ns.unwrap_or(0)) as i64);
        if let Some(version) = &preamble.version {
            checkpoint.recorder = format!("turbostat {version}");
        }
        let (each_cpu, reading) = (preamble.cpu.clone(), Reading::default());
        Ok(Series {
            recording,
            each_cpu,
            last_wall_ns: None,
            rows_before: 0,
            has_summary_alone: false,
            reading,
        })
    }

    pub fn warn(&mut self, warning: &str) {
        let warnings = &mut self.recording.description.warnings;
        if !warnings.iter().any(|given| given == warning) {
            warnings.push(warning.into());
        }
    }

    /// Adds one interval: perhaps a summary row, and then a row for each CPU that was shown.
    pub fn add(
        &mut self,
        header: &Header,
        table: &Table,
        timing: Timing,
        output: &mut Output,
    ) -> Result<()> {
        self.place_in_time(timing);
        let summary = table.rows.first().filter(|row| row.is_summary);
        let rows = &table.rows[usize::from(summary.is_some())..];
        if rows.len() < std::mem::replace(&mut self.rows_before, rows.len()) {
            output.doubts.flaw(Flaw::ShortInterval, table.rows.last().map_or(0, |row| row.line));
        }
        let measured = || rows.iter().filter(|row| !table.cells(row).is_empty());
        let mut places = FxHashSet::default();
        let is_own_place = |row: &Row| {
            row.place.cpu.is_some() || row.place != Place::default() && places.insert(row.place)
        };
        if rows.is_empty() || !measured().all(is_own_place) {
            let line = table.rows.first().map_or(0, |row| row.line);
            let summary = summary.with_context(|| format!("line {line}: these rows have neither a CPU column nor their summary row; run turbostat with `--show CPU` as well"))?;
            let cpus = Some(rows.len() as u32).filter(|&cpus| cpus > 0 && header.shortest > 0);
            if !std::mem::replace(&mut self.has_summary_alone, true) && !header.sums_smis() {
                let reason = "SMI: this release of turbostat counts them only in the rows of CPUs.";
                self.recording.description.checkpoint.left_out.push(reason.into());
            }
            return self.emit(
                Place { cpus, ..Place::default() },
                summary,
                table,
                header,
                0,
                output,
            );
        }
        for row in measured() {
            let Place { cpu, core, package, node, .. } = row.place;
            if let Some(cpu) = cpu {
                cpu_number(cpu.into()).with_context(|| format!("line {}", row.line))?;
                self.recording.cpus.entry(cpu).or_insert_with(|| Cpu {
                    cpu,
                    core,
                    package,
                    node,
                    ..self.each_cpu.clone()
                });
            }
            let place = if cpu.is_some() {
                Place { cpu, ..Place::default() }
            } else {
                Place { cpus: Some(1), ..row.place }
            };
            self.emit(place, row, table, header, 0, output)?;
        }
        // What is measured for the whole system is in the summary alone.
        let shown = rows.iter().map(|row| table.cells(row).len()).max().unwrap_or(0);
        match summary.filter(|summary| table.cells(summary).len() > shown.max(header.shortest)) {
            Some(summary) => self.emit(
                Place::default(),
                summary,
                table,
                header,
                shown.max(header.shortest),
                output,
            ),
            None => Ok(()),
        }
    }

    fn place_in_time(&mut self, timing: Timing) {
        let usual_ns =
            timing.own_ns.or(timing.usual_ns).or(self.recording.description.checkpoint.interval_ns);
        let last_wall_ns = std::mem::replace(&mut self.last_wall_ns, timing.wall_ns);
        let passed_ns = timing
            .wall_ns
            .zip(last_wall_ns)
            .and_then(|(now, last)| now.checked_sub(last))
            .filter(|&ns| ns > 0);
        // Much more than an interval passes between two runs of turbostat.
        let is_one_interval = |&ns: &u64| {
            usual_ns.is_none_or(|usual| ns <= usual.saturating_mul(3).saturating_add(SECOND_NS))
        };
        let duration_ns = timing.own_ns.or(passed_ns.filter(is_one_interval)).or(usual_ns);
        let (start_ns, length_ns) = (self.recording.advance(0), duration_ns.unwrap_or(0));
        let time_ns = self.recording.advance(passed_ns.unwrap_or(0).max(length_ns));
        if time_ns - start_ns > length_ns {
            let cause = "turbostat was not running".into();
            self.recording.add_gap(Gap {
                start_ns,
                end_ns: time_ns - length_ns,
                cpu: None,
                event: None,
                cause,
            });
        }
        let steps = &mut self.recording.description.clock_steps;
        if let (Some(wall_ns), Some(_), None) = (timing.wall_ns, last_wall_ns, passed_ns)
            && steps.len() < CLOCK_STEPS_KEPT
        {
            steps.push(Instant {
                time_ns: start_ns,
                wall_ns: wall_ns.saturating_sub(length_ns) as i64,
            });
        }
        (self.reading.time_ns, self.reading.duration_ns) = (time_ns, duration_ns);
    }

    fn emit(
        &mut self,
        place: Place,
        row: &Row,
        table: &Table,
        header: &Header,
        skipped: usize,
        output: &mut Output,
    ) -> Result<()> {
        self.reading.place = place;
        self.reading.counts.clear();
        for ((event, column), &cell) in
            (0..).zip(&header.columns).zip(table.cells(row)).skip(skipped)
        {
            let is_made_up =
                row.is_summary && column.event.meaning == Some(Meaning::Smi) && !header.sums_smis();
            let cell = if is_made_up { f64::NAN } else { cell };
            let count = count(event, column, cell);
            if count.value.is_none() && !cell.is_nan() {
                self.recording.add_gap(Gap::reset(&self.reading, event));
                output.doubts.flaw(Flaw::Impossible, row.line);
            }
            self.reading.counts.push(count);
        }
        self.recording.add(&self.reading, &mut output.spool)
    }

    pub fn finish(mut self) -> Recording {
        let listed = self.recording.listed_cpus().filter(|_| !self.has_summary_alone);
        let description = &mut self.recording.description;
        description.checkpoint.target = listed.unwrap_or("all CPUs".into());
        if !description.timed {
            let warning = "The log does not say how long its intervals were, so times and rates are unknown. Give the length with --interval; turbostat's default is 5s.";
            description.warnings.push(warning.into());
        }
        self.recording
    }
}

#[inline]
fn count(event: u32, column: &Column, cell: f64) -> Count {
    let count = Count { event, ..Count::default() };
    match (column.event.role, &column.event.unit) {
        _ if cell.is_nan() => count,
        (Role::Counted, None) => {
            let delta = if cell < 0.0 { advance(-cell as u64, 0) } else { Some(cell as u64) };
            Count { delta, value: delta.map(|delta| delta as f64), coverage: Some(1.0), ..count }
        }
        (Role::Counted, _) => Count {
            value: Some(cell).filter(|&joules| joules >= 0.0),
            coverage: Some(1.0),
            ..count
        },
        _ => Count { value: Some(cell), ..count },
    }
}
