//! One run of a recorder, perhaps in several files, as far as the filter lets it through.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use pmulog_format::meta::Meaning;
use polars::prelude::{DataFrame, Expr, LazyFrame, UnionArgs, col, concat, lit};

use super::memo::Memo;
use super::{Filter, Part};
use crate::ingest::{Condition, Described, Stacks, Tally, Test};
use crate::tables::{ClockRow, Column, CpuRow, EventRow, RecordingRow, WallTime};

pub struct Recording {
    pub id: String,
    pub host: Option<String>,
    /// Its files' rows, merged.
    pub info: RecordingRow,
    pub events: Vec<EventRow>,
    pub cpus: Vec<CpuRow>,
    pub filter: Filter,
    /// In the order of time.
    pub parts: Vec<Part>,
    pub memo: Memo,
}

impl Recording {
    pub(super) fn new(mut parts: Vec<Part>, filter: &Filter) -> Result<Recording> {
        // The same file may be given twice, or both as it was and as it has grown.
        parts.sort_by_key(|part| (part.info.start_ns, -part.info.input_bytes));
        parts.dedup_by(|later, kept| {
            later.info.start_ns == kept.info.start_ns || later.info.end_ns <= kept.info.end_ns
        });
        let (first, last) = (&parts[0], &parts[parts.len() - 1]);
        let info = RecordingRow {
            start_ns: first.info.start_ns,
            started: first.info.started,
            complete: parts.iter().all(|part| part.info.complete),
            input_bytes: parts.iter().map(|part| part.info.input_bytes).sum(),
            ..last.info.clone()
        };
        ensure!(
            info.timed || !filter.narrows_time(),
            "--from and --to need times, and this input has none"
        );
        let mut events = last.rows::<EventRow>()?;
        for part in &parts[..parts.len() - 1] {
            events
                .iter_mut()
                .zip(part.rows::<EventRow>()?)
                .for_each(|(all, own)| all.samples += own.samples);
        }
        let mut cpus: Vec<CpuRow> = last.rows()?;
        cpus.sort_by_key(|cpu| cpu.cpu);
        Ok(Recording {
            id: first.recording.clone(),
            host: first.host.clone(),
            info,
            events,
            cpus,
            filter: filter.clone(),
            parts,
            memo: Memo::default(),
        })
    }

    /// What findings call it.
    pub fn name(&self) -> String {
        let started = self.info.started.and_then(|time| time.format("%Y-%m-%d %H:%M:%S"));
        format!(
            "{} ({})",
            self.host.as_ref().unwrap_or(&self.info.format),
            started.as_ref().unwrap_or(&self.id)
        )
    }

    /// The duration of several together; `None` if one has no times.
    pub fn seconds_in(recordings: &[&Recording]) -> Option<f64> {
        recordings.iter().map(|recording| Some(recording.duration_ns()? as f64 / 1e9)).sum()
    }

    /// A small table, unfiltered.
    pub fn rows<R: Described>(&self) -> Result<Vec<R>> {
        let mut rows = self.parts[0].rows()?;
        for part in &self.parts[1..] {
            rows.extend(part.rows()?);
        }
        Ok(rows)
    }

    /// Of an unconverted input, only those that its tallies have met.
    pub fn stacks(&self) -> Result<Stacks> {
        let mut stacks = self.parts[0].stacks()?;
        for part in &self.parts[1..] {
            stacks.extend(part.stacks()?);
        }
        Ok(stacks)
    }

    pub fn cpu(&self, cpu: i32) -> Option<&CpuRow> {
        self.cpus.binary_search_by_key(&cpu, |row| row.cpu).ok().map(|at| &self.cpus[at])
    }

    pub fn event(&self, id: Option<i32>) -> Option<&EventRow> {
        self.events.get(usize::try_from(id?).ok()?)
    }

    /// The counted events and gauges that have one of these meanings.
    pub fn measuring(&self, meanings: &[Meaning]) -> Vec<&EventRow> {
        let measures =
            |event: &&EventRow| event.meaning().is_some_and(|meaning| meanings.contains(&meaning));
        self.events
            .iter()
            .filter(|event| event.is_counted() || event.is_gauge())
            .filter(measures)
            .collect()
    }

    pub fn times(&self) -> RangeInclusive<i64> {
        self.filter.times(self.info.start_ns)
    }

    /// The stretches that its files cover, within the filter: start and end.
    pub fn spans(&self) -> Vec<(i64, i64)> {
        let times = self.times();
        let clipped = |part: &Part| {
            (
                part.info.start_ns.max(*times.start()),
                part.info.end_ns.min(times.end().saturating_add(1)),
            )
        };
        self.parts.iter().map(clipped).filter(|(start_ns, end_ns)| start_ns < end_ns).collect()
    }

    /// From the start of its first span to the end of its last.
    pub fn extent(&self) -> Option<(i64, i64)> {
        let spans = self.spans();
        Some((spans.first()?.0, spans.last()?.1))
    }

    /// `None` if the input has no times.
    pub fn duration_ns(&self) -> Option<i64> {
        self.info
            .timed
            .then(|| self.spans().iter().map(|(start_ns, end_ns)| end_ns - start_ns).sum())
    }

    /// Seconds since the start, as `--from` and `--to` count them.
    pub fn seconds(&self, time_ns: i64) -> f64 {
        time_ns.saturating_sub(self.info.start_ns) as f64 / 1e9
    }

    pub fn wall_clock(&self) -> Result<WallClock> {
        let mut steps: Vec<ClockRow> = self.rows()?;
        steps.sort_by_key(|step| step.time_ns);
        Ok(WallClock(steps))
    }

    fn cpu_condition(&self) -> Option<Condition> {
        let cpus = self.filter.cpus().map(i64::from);
        self.filter.narrows_cpus().then(|| Condition::one_of(Column::Cpu, cpus))
    }

    /// An interval passes the time filter if its middle does.
    fn filtered(&self, scans: Vec<LazyFrame>) -> Result<LazyFrame> {
        let mut rows = concat(scans, UnionArgs::default())?;
        if let Some(condition) = self.cpu_condition() {
            rows = rows.filter(condition.expr());
        }
        if self.filter.narrows_time() {
            let middle: Expr = col("time_ns") - col("duration_ns").fill_null(lit(0)) / lit(2);
            let times = self.times();
            rows = rows.filter(
                middle.clone().gt_eq(lit(*times.start())).and(middle.lt_eq(lit(*times.end()))),
            );
        }
        Ok(rows)
    }

    pub fn counters(&self, events: &[&EventRow]) -> Result<LazyFrame> {
        let ids: Vec<i32> = events.iter().map(|event| event.event_id).collect();
        let rows = self
            .filtered(self.parts.iter().map(|part| part.counters(&ids)).collect::<Result<_>>()?)?;
        Ok(rows.filter(Condition::one_of(Column::EventId, ids.into_iter().map(i64::from)).expr()))
    }

    pub fn intervals(&self) -> Result<LazyFrame> {
        self.filtered(self.parts.iter().map(Part::intervals).collect::<Result<_>>()?)
    }

    pub fn tally<const N: usize>(&self, tallies: [Tally; N]) -> Result<[DataFrame; N]> {
        Ok(self.tally_some(tallies.map(Some))?.map(Option::unwrap_or_default))
    }

    /// A key may stand in more than one row, once for each file.
    pub fn tally_some<const N: usize>(
        &self,
        wanted: [Option<Tally>; N],
    ) -> Result<[Option<DataFrame>; N]> {
        let pids = self.filter.pid.iter().map(|&pid| pid.into());
        let conditions = [
            self.cpu_condition(),
            (!self.filter.pid.is_empty()).then(|| Condition::one_of(Column::Pid, pids)),
            self.filter
                .narrows_time()
                .then(|| Condition(Column::Time, Test::Within(vec![self.times()]))),
        ];
        let narrowed =
            |tally: &Tally| conditions.iter().flatten().cloned().fold(tally.clone(), Tally::only);
        let tallies: Vec<Tally> = wanted.iter().flatten().map(narrowed).collect();
        let mut frames = self.parts[0].tally(&tallies)?;
        for part in &self.parts[1..] {
            for (all, own) in frames.iter_mut().zip(part.tally(&tallies)?) {
                all.vstack_mut_owned(own)?;
            }
        }
        let mut frames = frames.into_iter();
        Ok(wanted.map(|tally| tally.and_then(|_| frames.next())))
    }
}

/// Turns times of the recording's clock into wall-clock times and back, across steps of the latter.
pub struct WallClock(Vec<ClockRow>);

impl WallClock {
    pub fn at(&self, time_ns: i64) -> Option<WallTime> {
        let step = self.0.iter().rfind(|step| step.time_ns <= time_ns).or(self.0.first())?;
        Some(WallTime(
            step.wall_ns.saturating_add(time_ns.saturating_sub(step.time_ns)).div_euclid(1000),
        ))
    }

    pub fn time_ns(&self, wall_ns: i64) -> Option<i64> {
        let step = self.0.iter().rfind(|step| step.wall_ns <= wall_ns).or(self.0.first())?;
        Some(step.time_ns.saturating_add(wall_ns.saturating_sub(step.wall_ns)))
    }
}
