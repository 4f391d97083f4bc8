//! What an input holds, which reports it can feed, and how to record the rest.

use anyhow::Result;

use super::frames::total;
use super::{Finding, Kind, Report, Table, quality};
use crate::dataset::{Dataset, Recording};
use crate::ingest::Tally;
use crate::tables::{Column, RecordingRow, SampleTable, WallTime, rows};

rows! {
    /// The input. Where recordings differ in a fact, it is null here and given in `recordings`.
    struct Summary in "summary" {
        /// How many recordings.
        recordings: i64,
        /// The kind of input.
        format: Option<String>,
        /// The recorded machine's name.
        host: Option<String>,
        /// When measuring began.
        started: Option<WallTime>,
        /// For how long it measured, summed over the recordings.
        duration_s: Option<f64>,
        /// Sample records of sampled events.
        samples: i64,
        /// Samples that were taken and not kept.
        lost: i64,
        /// It ended cleanly and is undamaged.
        complete: bool,
        /// What was watched.
        target: Option<String>,
        /// The recorder's command line.
        command_line: Option<String>,
        /// The user's labels.
        labels: Option<String>,
        /// The processor.
        cpu_model: Option<String>,
        /// Online CPUs.
        cpus: Option<i64>,
        /// The kernel's release.
        kernel: Option<String>,
        /// The firmware's version.
        bios: Option<String>,
        /// The microcode revision.
        microcode: Option<String>,
        /// The frequency governors in use.
        governor: Option<String>,
        /// Core counters were set to stop in SMM.
        freeze_on_smi: Option<bool>,
        /// The recorder's own CPU time.
        recorder_cpu_ms: Option<f64>,
        /// The recorder's peak resident memory.
        recorder_peak_mb: Option<f64>,
    }

    /// The reports that this input can feed.
    struct Feeds in "reports" {
        /// The command of `analyze`.
        report: String,
        /// The input has what it needs.
        available: bool,
        /// The command that records what is missing.
        record_with: Option<String>,
    }
}

/// A fact on which all the recordings agree.
pub(super) fn common<T: PartialEq>(
    recordings: &[&Recording],
    fact: impl Fn(&Recording) -> Option<T>,
) -> Option<T> {
    let first = fact(recordings.first()?)?;
    recordings.iter().all(|recording| fact(recording).as_ref() == Some(&first)).then_some(first)
}

fn samples(recording: &Recording) -> Result<i64> {
    if !recording.filter.narrows() {
        return Ok(recording.events.iter().map(|event| event.samples).sum());
    }
    let [counted] = recording.tally([Tally::of(SampleTable::Samples, [Column::EventId])])?;
    total(&counted, "samples")
}

/// What the recorder was asked for, and could not record.
pub(super) fn left_out(recording: &Recording) -> Result<impl Iterator<Item = Finding>> {
    let texts = quality::left_out(recording)?;
    Ok(texts.into_iter().map(|text| Finding::note(format!("Left out: {text}"))))
}

pub fn report(dataset: &Dataset) -> Result<Report> {
    let recordings: Vec<&Recording> = dataset.recordings.iter().collect();
    let mut findings = quality::findings(&recordings)?;
    let (mut each, mut lost) = (Vec::new(), 0);
    for recording in &recordings {
        let (samples, others) = quality::losses(recording)?;
        lost += quality::lost(&samples);
        findings.extend(left_out(recording)?);
        findings.extend(quality::remarks(recording)?.into_iter().map(Finding::note));
        const EVENT_DETAIL: &[&str] = &[
            "event_id",
            "counter_id",
            "pmu",
            "cpus",
            "group",
            "pass",
            "pmu_type",
            "config",
            "config1",
            "sample_type",
            "self_test_passed",
        ];
        each.push((
            *recording,
            vec![
                Table::of(&recording.events)?.brief(40, EVENT_DETAIL),
                Table::of(std::slice::from_ref(&recording.info))?.hidden(),
                Table::of(&recording.cpus)?.hidden(),
                Table::of(&[samples, others].concat())?.hidden(),
                Table::of(&quality::gaps(recording)?)?,
            ],
        ));
    }
    let mut tables = Table::stack(each)?;
    let feeds = Kind::ALL.map(|kind| {
        let available = recordings.iter().any(|recording| kind.can_use(recording));
        Feeds {
            report: kind.name().into(),
            available,
            record_with: (!available).then(|| kind.how_to_record().into()),
        }
    });
    tables.push(Table::of(&feeds)?);

    let text = |fact: fn(&RecordingRow) -> Option<&String>| {
        common(&recordings, |recording| {
            fact(&recording.info).filter(|text| !["", "{}"].contains(&&text[..])).cloned()
        })
    };
    let summary = Summary {
        recordings: recordings.len() as i64,
        format: text(|info| Some(&info.format)),
        host: common(&recordings, |recording| recording.host.clone()),
        started: recordings.iter().filter_map(|recording| recording.info.started).min(),
        duration_s: Recording::seconds_in(&recordings),
        samples: recordings.iter().map(|recording| samples(recording)).sum::<Result<_>>()?,
        lost,
        complete: recordings.iter().all(|recording| recording.info.complete),
        target: text(|info| Some(&info.target)),
        command_line: text(|info| Some(&info.command_line)),
        labels: text(|info| Some(&info.labels)),
        cpu_model: text(|info| info.cpu_model.as_ref()),
        cpus: common(&recordings, |recording| {
            Some(recording.cpus.len() as i64).filter(|&cpus| cpus > 0)
        }),
        kernel: text(|info| info.kernel.as_ref()),
        bios: text(|info| info.bios.as_ref()),
        microcode: text(|info| info.microcode.as_ref()),
        governor: text(|info| info.governor.as_ref()),
        freeze_on_smi: common(&recordings, |recording| recording.info.freeze_on_smi),
        recorder_cpu_ms: recordings
            .iter()
            .map(|recording| Some(recording.info.recorder_cpu_ns? as f64 / 1e6))
            .sum(),
        recorder_peak_mb: recordings
            .iter()
            .filter_map(|r| r.info.recorder_peak_bytes)
            .max()
            .map(|bytes| bytes as f64 / 1e6),
    };
    Report::new(summary, findings, tables)
}
