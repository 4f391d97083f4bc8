//! What is missing from a recording, or in doubt. It heads every report.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::{Finding, words};
use crate::dataset::Recording;
use crate::tables::{GapRow, LossRow, NoteRow, THROTTLED};

/// More recordings than this are summed up, so that a fleet's report stays readable.
const MOST_NAMED: usize = 8;

pub fn findings(recordings: &[&Recording]) -> Result<Vec<Finding>> {
    let (mut findings, mut flawed) = (Vec::new(), 0);
    for recording in recordings {
        let own = of_one(recording)?;
        flawed += usize::from(!own.is_empty());
        if flawed <= MOST_NAMED {
            findings
                .extend(own.into_iter().map(|finding| finding.about(recording, recordings.len())));
        }
    }
    if flawed > MOST_NAMED {
        findings.push(Finding::warning(format!(
            "{} more recordings have losses or gaps: see `analyze info`.",
            flawed - MOST_NAMED
        )));
    }
    Ok(findings)
}

/// Samples that were lost; then other records, such as mappings and counter reads.
pub fn losses(recording: &Recording) -> Result<(Vec<LossRow>, Vec<LossRow>)> {
    let rows = recording.rows::<LossRow>()?.into_iter();
    let passes = |loss: &LossRow| loss.cpu.is_none_or(|cpu| recording.filter.has_cpu(cpu));
    Ok(rows
        .filter(passes)
        .partition(|loss| recording.event(loss.event_id).is_none_or(|event| event.is_sampled())))
}

pub fn lost(losses: &[LossRow]) -> i64 {
    losses.iter().fold(0, |sum, loss| loss.lost.saturating_add(sum))
}

/// The gaps that pass the filter, cut to it.
pub fn gaps(recording: &Recording) -> Result<Vec<GapRow>> {
    let times = recording.times();
    let clipped = |gap: GapRow| GapRow {
        start_ns: gap.start_ns.max(*times.start()),
        end_ns: gap.end_ns.min(*times.end()),
        ..gap
    };
    let passes = |gap: &GapRow| {
        gap.start_ns <= gap.end_ns && gap.cpu.is_none_or(|cpu| recording.filter.has_cpu(cpu))
    };
    let between =
        recording.parts.windows(2).map(|pair| (pair[0].info.end_ns, pair[1].info.start_ns));
    let missing = between.filter(|(end_ns, next_ns)| next_ns - end_ns > 100_000_000).map(
        |(start_ns, end_ns)| GapRow {
            start_ns,
            end_ns,
            cause: "between the given files".into(),
            ..GapRow::default()
        },
    );
    Ok(recording.rows::<GapRow>()?.into_iter().chain(missing).map(clipped).filter(passes).collect())
}

fn notes(recording: &Recording, kind: &str) -> Result<Vec<String>> {
    let own = recording.rows::<NoteRow>()?.into_iter().filter(|note| note.kind == kind);
    Ok(own.map(|note| note.text).unique().collect())
}

pub fn left_out(recording: &Recording) -> Result<Vec<String>> {
    notes(recording, "left out")
}

pub fn remarks(recording: &Recording) -> Result<Vec<String>> {
    notes(recording, "remark")
}

fn of_one(recording: &Recording) -> Result<Vec<Finding>> {
    let mut texts = Vec::new();
    let (samples, others) = losses(recording)?;
    if !samples.is_empty() {
        let kept: i64 = recording.events.iter().map(|event| event.samples).sum();
        let percent = 100.0 * lost(&samples) as f64 / (lost(&samples) as f64 + kept as f64);
        let remedy = match &samples[0].cause[..] {
            "ring" => "the kernel's ring was full; sample less often, or enlarge it with -m",
            "hardware" => "the processor or the kernel dropped them; sample less often",
            _ => "the output could not keep up",
        };
        texts.push(format!(
            "{} lost, {}% of all: {remedy}.",
            words::counted(lost(&samples), "sample"),
            words::figure(percent)
        ));
    }
    if !others.is_empty() {
        texts.push(format!(
            "{} lost that were not samples. Names may be missing or stale, and counter intervals longer; totals are whole.",
            words::counted(lost(&others), "record")
        ));
    }
    texts.extend(notes(recording, "warning")?);
    let mut by_cause: BTreeMap<String, (i64, f64)> = BTreeMap::new();
    // A throttled timer only makes an interval longer. Where the kernel stops the counters with it,
    // `rec` marks that span as unwatched.
    let loses_data = |gap: &GapRow| {
        gap.cause != THROTTLED
            || recording.event(gap.event_id).is_none_or(|event| event.is_sampled())
    };
    for gap in gaps(recording)?.into_iter().filter(loses_data) {
        let (count, length_ns) = by_cause.entry(gap.cause).or_default();
        (*count, *length_ns) =
            (*count + 1, *length_ns + gap.end_ns.saturating_sub(gap.start_ns) as f64);
    }
    for (cause, (count, length_ns)) in by_cause {
        texts.push(format!(
            "No data in {}, {} in all: {cause}. This is not idle time.",
            words::counted(count, "gap"),
            words::duration(length_ns)
        ));
    }
    texts.extend(failed_counters(recording));
    Ok(texts.into_iter().map(Finding::warning).collect())
}

/// A sentence for each counter that failed its self-test.
pub fn failed_counters(recording: &Recording) -> impl Iterator<Item = String> {
    let failed = recording.events.iter().filter(|event| event.self_test_passed == Some(false));
    failed.map(|event| {
        let reason = event.absent_reason.as_deref().unwrap_or_default();
        format!("{} is left out: {reason}.", event.event)
    })
}
