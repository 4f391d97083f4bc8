//! Cuts rows into intervals and runs.
//!
//! Runs of one command with the same events make one recording, laid end to end.

use anyhow::{Context, Result};
use pmulog_format::limits;
use rustc_hash::{FxHashMap, FxHashSet};

use super::describe::describe;
use super::names::Names;
use super::row::{Row, Value};
use super::series::{Entry, Series};
use crate::import::log::doubts::Flaw;
use crate::import::log::recording::Recording;
use crate::import::log::{Output, RECORDING_LIMIT};

const INTERVAL_ROWS_LIMIT: usize = 1 << 22;

/// What makes runs alike.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    title: Option<String>,
    names: Vec<u32>,
    is_timed: bool,
    is_by_cpu: bool,
}

#[derive(Default)]
pub struct Runs {
    names: Names,
    series: Vec<Series>,
    series_ids: FxHashMap<Likeness, usize>,
    /// The rows of the interval, or of a run without intervals.
    entries: Vec<Entry>,
    run: Run,
    /// The run before, if it had intervals: a summary of it may follow.
    summarised: Option<Run>,
    last_line: u64,
}

#[derive(Default)]
struct Run {
    title: Option<String>,
    /// A line of perf's said that it begins.
    is_announced: bool,
    is_mean: bool,
    series: Option<usize>,
    /// The end of this interval, and of the one before.
    time_ns: Option<u64>,
    before_ns: u64,
    rows_before: usize,
    /// By name: the sum of its values and their number, until one of them is scaled.
    sums: Vec<Option<(f64, u64)>>,
}

impl Runs {
    pub fn is_running(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn is_timed(&self) -> bool {
        self.run.time_ns.is_some()
    }

    pub fn is_past_first_interval(&self, row: &Row) -> bool {
        self.run.series.is_some() && row.time_ns >= self.run.time_ns
    }

    pub fn has_seen(&self, event: &str) -> bool {
        self.names.has(event)
    }

    /// Whether a row's event is known, with that unit and cgroup.
    pub fn has_like(&self, row: &Row) -> bool {
        self.names.has_like(row)
    }

    pub fn last_line(&self) -> u64 {
        self.last_line
    }

    pub fn begin(&mut self, title: Option<&str>, output: &mut Output) -> Result<()> {
        self.end(None, output)?;
        if title.is_none() {
            self.summarised = None;
        }
        self.run = Run { title: title.map(String::from), is_announced: true, ..Run::default() };
        Ok(())
    }

    #[inline]
    pub fn add(&mut self, row: &Row, line: u64, output: &mut Output) -> Result<()> {
        // Such a row is for a core or socket where the event was not opened.
        if row.cpus == Some(0) && !matches!(row.value, Value::Number(value) if value != 0.0) {
            return Ok(());
        }
        if self.is_running() && row.time_ns != self.run.time_ns {
            if self.is_timed() && row.time_ns > self.run.time_ns {
                self.end_interval(output)?;
            } else {
                self.end(None, output)?;
            }
        }
        (self.run.time_ns, self.last_line) = (row.time_ns, line);
        self.run.is_mean |= row.is_mean;
        let entry = self.entry(row, line).with_context(|| format!("line {line}"))?;
        self.entries.push(entry);
        Ok(())
    }

    #[inline]
    fn entry(&mut self, row: &Row, line: u64) -> Result<Entry> {
        limits::check(
            "the number of rows in one interval",
            self.entries.len() as u64 + 1,
            INTERVAL_ROWS_LIMIT,
        )?;
        Ok(Entry::new(row, self.names.name(row)?, self.names.label(row.label)?, line))
    }

    pub fn amend_percent(&mut self, percent: Option<f64>) {
        if let (Some(entry), Some(percent)) = (self.entries.last_mut(), percent) {
            entry.set_percent(percent);
        }
    }

    pub fn end(&mut self, elapsed_ns: Option<u64>, output: &mut Output) -> Result<()> {
        if self.is_running() && self.is_timed() {
            self.end_interval(output)?;
            self.summarised = Some(std::mem::take(&mut self.run));
        } else if self.is_running() {
            self.end_untimed(elapsed_ns, output)?;
        }
        self.run = Run::default();
        Ok(())
    }

    pub fn finish(mut self, output: &mut Output) -> Result<Vec<Recording>> {
        self.end(None, output)?;
        Ok(self.series.into_iter().map(|series| describe(series, &self.names)).collect())
    }

    fn end_interval(&mut self, output: &mut Output) -> Result<()> {
        let mut entries = std::mem::take(&mut self.entries);
        let time_ns = self.run.time_ns.unwrap_or(0);
        let duration_ns = time_ns - std::mem::replace(&mut self.run.before_ns, time_ns);
        let series = match self.run.series {
            Some(series) => series,
            None => self.series_for(&entries, true)?,
        };
        self.run.series = Some(series);
        self.series[series].add(&entries, Some(duration_ns), &self.names, output)?;

        let is_regular = |entry: &&Entry| {
            !self.names.names[entry.name as usize].is_tool
                && !self.names.labels[entry.label as usize].is_thread
        };
        let rows = entries.iter().filter(is_regular).count();
        if rows < std::mem::replace(&mut self.run.rows_before, rows) {
            output.doubts.flaw(Flaw::ShortInterval, self.last_line);
        }
        add_exact_values(&mut self.run.sums, &entries);
        entries.clear();
        self.entries = entries;
        Ok(())
    }

    fn end_untimed(&mut self, elapsed_ns: Option<u64>, output: &mut Output) -> Result<()> {
        let entries = std::mem::take(&mut self.entries);
        if let Some(timed) = self.summarised.take().filter(|timed| self.is_summary(timed, &entries))
        {
            let series = &mut self.series[timed.series.unwrap_or(0)];
            series.title = series.title.take().or(self.run.title.take());
            return Ok(());
        }
        let rows = if self.run.is_announced { entries.len() } else { rows_of_a_run(&entries) };
        for run in entries.chunks(rows) {
            let duration_ns = elapsed_ns.or_else(|| self.duration_from_rows(run));
            let series = self.series_for(run, duration_ns.is_some())?;
            self.series[series].has_unmarked_runs |= rows < entries.len();
            self.series[series].add(run, duration_ns, &self.names, output)?;
        }
        Ok(())
    }

    /// Whether rows repeat the totals of a run with intervals, as with `--summary`.
    fn is_summary(&self, timed: &Run, entries: &[Entry]) -> bool {
        let mut sums = Vec::new();
        add_exact_values(&mut sums, entries);
        // Small counts agree by chance, and a row that could not be read spoils one sum.
        const TELLING: f64 = 1000.0;
        let mut votes = 0;
        for ((summary, intervals), name) in sums.iter().zip(&timed.sums).zip(&self.names.names) {
            if let (Some((total, 1..)), Some((sum, rows)), false) =
                (summary, intervals, name.is_tool)
            {
                // Each row was rounded to two decimals.
                let agrees = (total - sum).abs() <= 1e-6 * sum + 0.01 * *rows as f64;
                let weight = if *sum >= TELLING || name.is_clock { 100 } else { 1 };
                votes += if agrees { weight } else { -weight };
            }
        }
        sums.len() <= timed.sums.len() && votes >= 0
    }

    /// perf's own `duration_time`; or the running time of a counter that watched one CPU throughout.
    fn duration_from_rows(&self, entries: &[Entry]) -> Option<u64> {
        let name = |entry: &Entry| &self.names.names[entry.name as usize];
        let stated = entries.iter().find(|entry| {
            name(entry).event.starts_with("duration_time") && entry.number().is_some()
        });
        let of_cpu = entries.iter().filter(|entry| {
            self.is_by_cpu(entry) && name(entry).cgroup.is_empty() && !name(entry).is_tool
        });
        let watched_ns =
            || of_cpu.filter(|entry| entry.is_exact()).filter_map(Entry::running_ns).min();
        stated.and_then(Entry::number).map(|ns| ns as u64).or_else(watched_ns).filter(|&ns| ns > 0)
    }

    fn is_by_cpu(&self, entry: &Entry) -> bool {
        self.names.places[self.names.labels[entry.label as usize].place].0.cpu.is_some()
    }

    /// The series of the run that begins with these rows.
    fn series_for(&mut self, entries: &[Entry], is_timed: bool) -> Result<usize> {
        let mut seen = FxHashSet::default();
        let is_listed = |&name: &u32| !self.names.names[name as usize].is_tool && seen.insert(name);
        let likeness = Likeness {
            title: self.run.title.clone(),
            names: entries.iter().map(|entry| entry.name).filter(is_listed).collect(),
            is_timed,
            is_by_cpu: entries.iter().any(|entry| self.is_by_cpu(entry)),
        };
        let index = *self.series_ids.entry(likeness).or_insert_with(|| {
            self.series.push(Series::new(self.run.title.clone(), is_timed));
            self.series.len() - 1
        });
        limits::check("the number of unlike runs in one log", index as u64 + 1, RECORDING_LIMIT)?;
        let series = &mut self.series[index];
        series.runs += 1;
        series.is_mean |= self.run.is_mean;
        series.has_intervals |= self.run.time_ns.is_some();
        Ok(index)
    }
}

fn add_exact_values(sums: &mut Vec<Option<(f64, u64)>>, entries: &[Entry]) {
    for entry in entries {
        let name = entry.name as usize;
        sums.resize(sums.len().max(name + 1), Some((0.0, 0)));
        let add = |(sum, rows): (f64, u64)| (sum + entry.number().unwrap_or(0.0), rows + 1);
        sums[name] = sums[name].filter(|_| !entry.is_scaled()).map(add);
    }
}

/// `-x` and `-j` print nothing between runs, so rows that repeat as a whole are several runs. If
/// they also ran for the same time, they are the same events counted twice.
fn rows_of_a_run(entries: &[Entry]) -> usize {
    let key = |at: usize| (entries[at].name, entries[at].label);
    // The longest prefix that is also a suffix, as Knuth, Morris and Pratt find it.
    let mut borders = vec![0u32; entries.len()];
    for at in 1..entries.len() {
        let mut border = borders[at - 1] as usize;
        while border > 0 && key(at) != key(border) {
            border = borders[border - 1] as usize;
        }
        borders[at] = (border + usize::from(key(at) == key(border))) as u32;
    }
    let period = entries.len() - borders[entries.len() - 1] as usize;
    let ran_together = |(first, again): (&Entry, &Entry)| {
        first
            .running_ns()
            .zip(again.running_ns())
            .is_some_and(|(first, again)| first.abs_diff(again) <= first / 20_000)
    };
    let repeats = entries.len() / period;
    let is_twice = repeats <= 4 && entries.iter().zip(&entries[period..]).all(ran_together);
    if repeats < 2 || is_twice { entries.len() } else { period }
}
