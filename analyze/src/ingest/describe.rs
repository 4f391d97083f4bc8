//! The small tables, from an importer's description.

use std::collections::BTreeSet;

use anyhow::Result;
use pmulog_format::chunk::{Detail, LossCause, Sideband};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Ingest;
use super::cells::{joined, small, wide};
use crate::import::{Description, Gap};
use crate::tables::*;

/// A table that takes no pass over the samples.
pub trait Described: Row {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>>;
}

impl Ingest {
    pub fn recording_row(&self) -> RecordingRow {
        let description = self.description();
        let (checkpoint, end) = (&description.checkpoint, &description.end);
        let machine = checkpoint.machine.clone();
        let governors: BTreeSet<_> =
            machine.cpus.iter().filter_map(|cpu| cpu.governor.as_ref()).collect();
        RecordingRow {
            dataset_version: DATASET_VERSION,
            format: description.format.into(),
            recorder: checkpoint.recorder.clone(),
            command_line: checkpoint.command_line.join(" "),
            labels: serde_json::json!(checkpoint.labels).to_string(),
            target: checkpoint.target.clone(),
            start_ns: checkpoint.start.time_ns as i64,
            end_ns: end.time_ns as i64,
            started: (checkpoint.start.wall_ns != 0)
                .then_some(WallTime(checkpoint.start.wall_ns / 1000)),
            timed: description.timed,
            complete: description.complete,
            input_bytes: description.input_bytes as i64,
            interval_ns: wide(checkpoint.interval_ns),
            governor: joined(governors, ", "),
            arch: machine.arch,
            kernel: machine.kernel,
            kernel_command_line: machine.kernel_command_line,
            cpu_model: machine.cpu_model,
            cpu_id: machine.cpu_id,
            microcode: machine.microcode,
            bios_vendor: machine.bios_vendor,
            bios: machine.bios_version,
            bios_date: machine.bios_date,
            product: machine.product,
            virtual_machine: machine.virtual_machine,
            freeze_on_smi: machine.freeze_on_smi,
            cpufreq_driver: machine.cpufreq_driver,
            cpuidle_driver: machine.cpuidle_driver,
            page_bytes: wide(machine.page_bytes),
            witness_cpu: checkpoint.witness.as_ref().map(|witness| witness.cpu as i32),
            witness_threshold_ns: checkpoint
                .witness
                .as_ref()
                .map(|witness| witness.threshold_ns as i64),
            recorder_cpu_ns: wide(end.recorder_cpu_ns),
            recorder_peak_bytes: wide(end.recorder_peak_bytes),
            exit_status: end.exit_status,
        }
    }
}

impl Described for NoteRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let Description { warnings, checkpoint, remarks, .. } = ingest.description();
        let kinds =
            [("warning", warnings), ("left out", &checkpoint.left_out), ("remark", remarks)];
        let note = |kind: &str, text: &String| NoteRow { kind: kind.into(), text: text.clone() };
        let of_kind = kinds.map(|(kind, texts)| texts.iter().map(move |text| note(kind, text)));
        Ok(of_kind.into_iter().flatten())
    }
}

impl Described for ClockRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let Description { checkpoint, clock_steps, .. } = ingest.description();
        let known = [&checkpoint.start].into_iter().chain(clock_steps).filter(|at| at.wall_ns != 0);
        Ok(known.map(|at| ClockRow { time_ns: at.time_ns as i64, wall_ns: at.wall_ns }))
    }
}

/// The base frequency that ends the names of Intel's processors, as in "@ 2.80GHz".
pub(super) fn rated_mhz(ingest: &Ingest) -> Option<f64> {
    let model = ingest.description().checkpoint.machine.cpu_model.as_deref()?;
    Some(1e3 * model.rsplit_once('@')?.1.trim().strip_suffix("GHz")?.parse::<f64>().ok()?)
}

impl Described for CpuRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let mhz = |khz: Option<u64>| khz.filter(|&khz| khz > 0).map(|khz| khz as f64 / 1e3);
        let cpus = ingest.description().checkpoint.machine.cpus.iter();
        Ok(cpus.map(move |cpu| CpuRow {
            cpu: cpu.cpu as i32,
            core: small(cpu.core),
            package: small(cpu.package),
            node: small(cpu.node),
            core_type: cpu.core_type.clone(),
            isolated: cpu.isolated,
            governor: cpu.governor.clone(),
            base_mhz: mhz(cpu.base_khz).or(rated_mhz(ingest)),
            min_mhz: mhz(cpu.min_khz),
            max_mhz: mhz(cpu.max_khz),
        }))
    }
}

impl Described for EventRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        Ok(ingest.events.iter().cloned())
    }
}

impl Described for ThreadRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        Ok(ingest.threads().rows())
    }
}

impl Described for MappingRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let mut seen = FxHashSet::default();
        let distinct = ingest.names().spaces.iter().filter(move |mapped| seen.insert(mapped.id));
        Ok(distinct.map(|mapped| MappingRow {
            mapping_id: mapped.id,
            time_ns: mapped.time_ns as i64,
            pid: small(mapped.pid),
            start: Address(mapped.mapping.start),
            bytes: mapped.mapping.length as i64,
            offset: mapped.mapping.offset as i64,
            executable: mapped.mapping.executable,
            mapping: mapped.name().into(),
            build_id: (!mapped.mapping.build_id.is_empty())
                .then(|| hex::encode(&mapped.mapping.build_id)),
        }))
    }
}

/// Only those that the samples resolved so far have touched.
impl Described for SymbolRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let mut keys: Vec<_> = ingest.seen_symbols.lock().unwrap().iter().copied().collect();
        keys.sort_unstable();
        Ok(keys.into_iter().map(|(key, id)| ingest.names().row(key, id)))
    }
}

impl Described for StallRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let stalls = ingest.description().stalls.iter();
        Ok(stalls.map(|stall| StallRow {
            time_ns: stall.time_ns as i64,
            gap_ns: stall.gap_ns as i64,
            read_ns: stall.read_ns as i64,
            smis: stall.smis.map(i64::from),
            preempted: stall.preempted,
        }))
    }
}

impl Described for LossRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let losses = ingest.sideband.iter().filter_map(|record| {
            let Detail::Lost { count, cause, event } = record.detail else { return None };
            let cause = match cause {
                LossCause::Ring => "ring",
                LossCause::Hardware => "hardware",
                LossCause::Recorder => "recorder",
            };
            let (time_ns, cpu, event_id) = (record.time_ns as i64, small(record.cpu), small(event));
            Some(LossRow { time_ns, cpu, event_id, lost: count as i64, cause: cause.into() })
        });
        Ok(losses.filter(|loss| loss.lost > 0))
    }
}

impl Described for GapRow {
    fn of(ingest: &Ingest) -> Result<impl Iterator<Item = Self>> {
        let description = ingest.description();
        let mut gaps = description.gaps.clone();
        gaps.extend(ingest.source.resets()?);
        gaps.extend(throttled(&ingest.sideband, description.end.time_ns));
        gaps.sort_by_key(|gap| (gap.start_ns, gap.cpu, gap.event));
        Ok(gaps.into_iter().map(|gap| GapRow {
            start_ns: gap.start_ns as i64,
            end_ns: gap.end_ns as i64,
            cpu: small(gap.cpu),
            event_id: small(gap.event),
            cause: gap.cause,
        }))
    }
}

fn throttled(sideband: &[Sideband], end_ns: u64) -> Vec<Gap> {
    let gap = |(cpu, event), start_ns: u64, end_ns: u64| Gap {
        start_ns,
        end_ns: end_ns.max(start_ns),
        cpu,
        event,
        cause: THROTTLED.into(),
    };
    let (mut gaps, mut since_ns) = (Vec::new(), FxHashMap::default());
    for record in sideband {
        match record.detail {
            Detail::Throttle { event } => {
                since_ns.entry((record.cpu, event)).or_insert(record.time_ns);
            }
            Detail::Unthrottle { event } => {
                let ended = since_ns.remove_entry(&(record.cpu, event));
                gaps.extend(ended.map(|(place, start_ns)| gap(place, start_ns, record.time_ns)));
            }
            _ => {}
        }
    }
    gaps.extend(since_ns.into_iter().map(|(place, start_ns)| gap(place, start_ns, end_ns)));
    gaps
}
