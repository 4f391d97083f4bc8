//! What one recording shows on the time axis.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::Serialize;

use super::Reports;
use super::charts::{Mark, thinned};
use crate::dataset::Recording;
use crate::report::Table;
use crate::report::frames::{counts, floats, ints, texts};
use crate::tables::EventRow;

/// A cell is one CPU in one step, and takes 8 bytes of the page. A recording gets one for every
/// two seconds of a CPU, within these bounds: 0.8 MB for most, and 8 MB for hours of hundreds.
const CELLS: (f64, f64) = (100_000.0, 1_000_000.0);
const MOST_STEPS: f64 = 4096.0;
/// Of all kinds together. One takes about 50 bytes.
const MOST_MARKS: usize = 5000;
const UNKNOWN: u16 = u16::MAX;

#[derive(Serialize)]
pub struct Timeline {
    name: String,
    start_s: f64,
    end_s: f64,
    rows: Vec<Row>,
    /// Sized in microseconds.
    smis: Option<Vec<Mark>>,
    /// Sized in microseconds.
    stalls: Option<Vec<Mark>>,
    /// Sized in milliseconds.
    episodes: Option<Vec<Mark>>,
    /// Sized in records.
    losses: Option<Vec<Mark>>,
    /// Sized in milliseconds.
    gaps: Option<Vec<Mark>>,
}

/// One CPU's equal steps, as base64 of little-endian 16-bit numbers.
#[derive(Serialize)]
struct Row {
    cpu: Option<i64>,
    busy_permille: String,
    busy_mhz: String,
    lowest_mhz: String,
}

/// An event that names no CPUs may be on all.
fn watched_cpus(recording: &Recording) -> usize {
    let cpus: BTreeSet<i32> = if recording.events.iter().all(|event| event.cpus.is_some()) {
        recording
            .events
            .iter()
            .unique_by(|event| &event.cpus)
            .flat_map(EventRow::cpu_numbers)
            .collect()
    } else {
        recording.cpus.iter().map(|cpu| cpu.cpu).collect()
    };
    cpus.into_iter().filter(|&cpu| recording.filter.has_cpu(cpu)).count()
}

/// How many steps a recording may have, as one of `among` on a page.
pub fn steps(recording: &Recording, among: usize) -> u32 {
    let cpus = watched_cpus(recording).max(1) as f64;
    let cpu_seconds = cpus * recording.duration_ns().unwrap_or(0) as f64 / 1e9;
    let cells = (cpu_seconds / 2.0).clamp(CELLS.0, CELLS.1) / among as f64;
    (cells / cpus).clamp(1.0, MOST_STEPS) as u32
}

impl Timeline {
    /// `None` if the filter leaves no time.
    pub fn of(recording: &Recording, reports: &Reports, among: usize) -> Result<Option<Timeline>> {
        let Some((start_ns, end_ns)) = recording.extent() else { return Ok(None) };
        let seconds = |table: &Table, column| {
            let times = counts(&table.frame, column)?.into_iter();
            anyhow::Ok(times.map(|time_ns| recording.seconds(time_ns)).collect::<Vec<_>>())
        };
        let sized = |table: &Table, size, label| {
            marks(table, seconds(table, "time_ns")?, floats(&table.frame, size)?, label)
        };
        let gaps = |table: &Table| {
            let (starts, ends) = (seconds(table, "start_ns")?, seconds(table, "end_ns")?);
            let lengths = starts.iter().zip(ends).map(|(start, end)| Some((end - start) * 1e3));
            marks(table, starts.clone(), lengths.collect(), "cause")
        };
        // An empty table means that nothing happened only where it was being watched for.
        let watched = |report, figure: &str, table| {
            let summary = &reports.table(report, "summary")?.frame;
            reports.table(report, table).filter(|_| summary[figure].null_count() == 0)
        };
        let lanes = [
            watched("smi", "smi_count", "smis").map(|own| sized(own, "cost_us", "method")),
            watched("smi", "stall_count", "stalls").map(|own| sized(own, "length_us", "class")),
            watched("freq", "episode_count", "episodes")
                .map(|own| sized(own, "length_ms", "likely_cause")),
            reports.table("info", "losses").map(|own| sized(own, "lost", "cause")),
            reports.table("info", "gaps").map(gaps),
        ];
        let in_use = lanes.iter().flatten().flatten().filter(|marks| !marks.is_empty()).count();
        let most = MOST_MARKS / among / in_use.max(1);
        let [smis, stalls, episodes, losses, gaps] =
            lanes.map(|lane| lane.transpose().map(|all| all.map(|all| thinned(all, most))));
        Ok(Some(Timeline {
            name: recording.name(),
            start_s: recording.seconds(start_ns),
            end_s: recording.seconds(end_ns),
            rows: reports.table("freq", "timeline").map(rows).transpose()?.unwrap_or_default(),
            smis: smis?,
            stalls: stalls?,
            episodes: episodes?,
            losses: losses?,
            gaps: gaps?,
        }))
    }
}

fn marks(
    table: &Table,
    starts: Vec<f64>,
    sizes: Vec<Option<f64>>,
    label: &str,
) -> Result<Vec<Mark>> {
    let thousandths = |size: f64| (size * 1e3).round() / 1e3;
    let mark = |((start_s, size), label): ((_, Option<f64>), Option<&str>)| Mark {
        start_s,
        size: size.map(thousandths),
        label: label.map(String::from),
        others: 0,
    };
    Ok(starts.into_iter().zip(sizes).zip(texts(&table.frame, label)?).map(mark).collect())
}

fn rows(timeline: &Table) -> Result<Vec<Row>> {
    let frame = &timeline.frame;
    let (busy, mhz, lowest) =
        (floats(frame, "busy_percent")?, floats(frame, "busy_mhz")?, floats(frame, "lowest_mhz")?);
    let mut next = 0;
    let row = |own: &[Option<i64>]| {
        let steps = next..next + own.len();
        next = steps.end;
        let packed = |values: &[Option<f64>], scale: f64| {
            let whole = |value: f64| ((value * scale).round() as u16).min(UNKNOWN - 1);
            let numbers = values[steps.clone()].iter().map(|value| value.map_or(UNKNOWN, whole));
            BASE64_STANDARD.encode(numbers.flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        };
        Row {
            cpu: own[0],
            busy_permille: packed(&busy, 10.0),
            busy_mhz: packed(&mhz, 1.0),
            lowest_mhz: packed(&lowest, 1.0),
        }
    };
    Ok(ints(frame, "cpu")?.chunk_by(|a, b| a == b).map(row).collect())
}
