//! `--events`: the application's slow moments, set against what was recorded.

mod file;

use anyhow::{Context, Result, ensure};

pub use file::read;

use super::{Finding, Table, words};
use crate::dataset::Recording;
use crate::tables::{WallTime, rows};

#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    /// Nanoseconds since 1970.
    Wall(i64),
    /// On the recording's own clock.
    Monotonic(i64),
    SinceStart(i64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    line: u64,
    label: Option<String>,
    start: When,
    duration_ns: i64,
}

/// Something that happened for `length_ns`, somewhere between `earliest_ns` and `latest_ns`.
pub struct Span {
    pub earliest_ns: i64,
    pub latest_ns: i64,
    pub length_ns: i64,
    pub description: String,
}

rows! {
    /// The application's slow moments, in the order of their file.
    struct Matched in "events" {
        /// The line in the file.
        line: i64,
        /// Its label.
        label: Option<String>,
        /// When it began, on the recording's clock.
        time_ns: Option<i64>,
        /// When it began, by the wall clock.
        wall_time: Option<WallTime>,
        /// Its length.
        duration_us: f64,
        /// Null if nothing was watching then.
        overlaps: Option<bool>,
        /// `yes`, `possibly` (the time is known only to within an interval), `no` or `not recorded`.
        verdict: String,
        /// What it overlaps.
        with: Option<String>,
    }
}

/// Says of each moment whether it overlaps one of `spans`, each of which is a `noun`.
pub fn overlaps(
    recording: &Recording,
    moments: &[Moment],
    watched: &[(i64, i64)],
    mut spans: Vec<Span>,
    noun: &str,
) -> Result<(Table, Finding)> {
    ensure!(recording.info.timed, "--events needs times, and this input has none");
    spans.sort_by_key(|span| span.earliest_ns);
    let widest_ns = spans.iter().map(|span| span.latest_ns - span.earliest_ns).max().unwrap_or(0);
    let clock = recording.wall_clock()?;
    let matched = |moment: &Moment| {
        let start_ns = match moment.start {
            When::Wall(wall_ns) => clock.time_ns(wall_ns).context("--events gives wall-clock times, and this input has no wall clock; give seconds since its start in a column `offset_s`")?,
            When::Monotonic(time_ns) => time_ns,
            When::SinceStart(offset_ns) => recording.info.start_ns.saturating_add(offset_ns),
        };
        let end_ns = start_ns.saturating_add(moment.duration_ns);
        let first =
            spans.partition_point(|span| span.earliest_ns < start_ns.saturating_sub(widest_ns));
        let near = spans[first..]
            .iter()
            .take_while(|span| span.earliest_ns <= end_ns)
            .filter(|span| span.latest_ns >= start_ns);
        // It overlaps wherever in its window the span really lay.
        let is_sure = |span: &Span| {
            span.earliest_ns + span.length_ns >= start_ns
                && span.latest_ns - span.length_ns <= end_ns
        };
        let best = near.max_by_key(|span| (is_sure(span), span.length_ns));
        let is_recorded =
            watched.iter().any(|&(from_ns, to_ns)| from_ns <= start_ns && end_ns <= to_ns);
        let (overlaps, verdict) = match best {
            Some(span) => (Some(true), if is_sure(span) { "yes" } else { "possibly" }),
            None if is_recorded => (Some(false), "no"),
            None => (None, "not recorded"),
        };
        Ok(Matched {
            line: moment.line as i64,
            label: moment.label.clone(),
            time_ns: Some(start_ns),
            wall_time: clock.at(start_ns),
            duration_us: moment.duration_ns as f64 / 1e3,
            overlaps,
            verdict: verdict.into(),
            with: best.map(|span| span.description.clone()),
        })
    };
    let rows = moments.iter().map(matched).collect::<Result<Vec<_>>>()?;
    let [yes, possibly, no, outside] = ["yes", "possibly", "no", "not recorded"]
        .map(|verdict| rows.iter().filter(|row| row.verdict == verdict).count());
    let text = format!(
        "Of {}, {yes} overlap {noun}, {possibly} may, {no} do not, and {outside} were not watched.",
        words::counted(rows.len() as i64, "slow moment")
    );
    Ok((Table::of(&rows)?.brief(20, &["time_ns", "overlaps"]), Finding::result(text)))
}
