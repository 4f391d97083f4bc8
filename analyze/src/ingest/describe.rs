//! The small tables, from an importer's description.

use std::collections::BTreeSet;

use pmulog_format::chunk::{Detail, LossCause};
use pmulog_format::meta::{Event, Role, Scope};
use pmulog_format::perf::Attr;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Ingest;
use crate::import::{Description, counter_ids};
use crate::tables::*;

/// A table that is small enough to hold whole.
pub trait Described: Row {
    fn of(ingest: &Ingest) -> Vec<Self>;
}

fn small(value: Option<u32>) -> Option<i32> {
    value.map(|value| value as i32)
}

fn wide(value: Option<u64>) -> Option<i64> {
    value.map(|value| value as i64)
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> Option<String> {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(separator))
}

impl Described for RecordingRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let description = ingest.description();
        let (checkpoint, end) = (&description.checkpoint, &description.end);
        let machine = checkpoint.machine.clone();
        let governors: BTreeSet<_> =
            machine.cpus.iter().filter_map(|cpu| cpu.governor.as_ref()).collect();
        vec![RecordingRow {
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
        }]
    }
}

impl Described for NoteRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let Description { warnings, checkpoint, remarks, .. } = ingest.description();
        let kinds =
            [("warning", warnings), ("left out", &checkpoint.left_out), ("remark", remarks)];
        let note = |kind: &str, text: &String| NoteRow { kind: kind.into(), text: text.clone() };
        kinds.iter().flat_map(|(kind, texts)| texts.iter().map(|text| note(kind, text))).collect()
    }
}

impl Described for ClockRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let Description { checkpoint, clock_steps, .. } = ingest.description();
        let known = [&checkpoint.start].into_iter().chain(clock_steps).filter(|at| at.wall_ns != 0);
        known.map(|at| ClockRow { time_ns: at.time_ns as i64, wall_ns: at.wall_ns }).collect()
    }
}

/// The base frequency that ends the names of Intel's processors, as in "@ 2.80GHz".
pub(super) fn rated_mhz(ingest: &Ingest) -> Option<f64> {
    let model = ingest.description().checkpoint.machine.cpu_model.as_deref()?;
    Some(1e3 * model.rsplit_once('@')?.1.trim().strip_suffix("GHz")?.parse::<f64>().ok()?)
}

impl Described for CpuRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let mhz = |khz: Option<u64>| khz.filter(|&khz| khz > 0).map(|khz| khz as f64 / 1e3);
        let cpus = ingest.description().checkpoint.machine.cpus.iter();
        cpus.map(|cpu| CpuRow {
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
        })
        .collect()
    }
}

impl Described for EventRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        ingest.events.clone()
    }
}

pub(super) fn events(description: &Description) -> Vec<EventRow> {
    let checkpoint = &description.checkpoint;
    let counter_ids = counter_ids(&checkpoint.events);
    let row = |(index, event): (usize, &Event)| {
        let attr = (!event.attr.is_empty()).then(|| Attr::parse(&event.attr));
        let sampled = attr.filter(|_| event.role == Role::Sampled);
        let failure = event.self_test.as_ref().filter(|test| !test.passed).map(|test| {
            let diagnosis =
                test.diagnosis.as_ref().map_or(String::new(), |text| format!(": {text}"));
            format!(
                "it failed its self-test, counting {} for {}{diagnosis}",
                test.counted, test.expected
            )
        });
        let left_out = || {
            checkpoint
                .left_out
                .iter()
                .find_map(|text| text.strip_prefix(&event.name)?.strip_prefix(": "))
        };
        EventRow {
            event_id: index as i32,
            event: event.name.clone(),
            counter_id: counter_ids[index] as i32,
            meaning: event.meaning.map(|meaning| meaning.name().into()),
            role: match event.role {
                Role::Sampled => "sampled",
                Role::Counted => "counted",
                Role::Gauge => "gauge",
                Role::Support => "support",
            }
            .into(),
            scope: match event.scope {
                Scope::Cpus => "cpus",
                Scope::Tasks => "tasks",
                Scope::Cgroup => "cgroup",
            }
            .into(),
            pmu: event.pmu.clone(),
            cpus: joined(&event.cpus, ","),
            group: event.group as i32,
            pass: event.pass as i32,
            pmu_type: attr.map(|attr| attr.pmu_type.into()),
            config: attr.map(|attr| Address(attr.config)),
            config1: attr.map(|attr| attr.config1 as i64),
            sample_period: wide(sampled.and_then(|attr| attr.fixed_period())),
            sample_hz: sampled
                .filter(|attr| attr.has(Attr::FREQ))
                .map(|attr| attr.sample_period as i64),
            sample_type: sampled.map_or(0, |attr| attr.sample_type as i64),
            only: privilege(&event.name, attr).map(String::from),
            unit: event.unit.clone(),
            samples: description.samples.get(index).map_or(0, |&count| count as i64),
            self_test_passed: event.self_test.as_ref().map(|test| test.passed),
            absent_reason: failure.or_else(|| left_out().map(String::from)),
        }
    };
    checkpoint.events.iter().enumerate().map(row).collect()
}

/// A log has only the name to go by, such as `cycles:u` or `cpu/cycles/k`.
fn privilege(name: &str, attr: Option<Attr>) -> Option<&'static str> {
    let name = name.split(" [").next().unwrap_or(name);
    let modifiers = name.rsplit_once([':', '/']).map(|(_, letters)| letters);
    let modifiers = modifiers
        .filter(|letters| letters.chars().all(|c| "ukhIGHpPSDWebR".contains(c)))
        .unwrap_or("");
    let (user, kernel) = match attr {
        Some(attr) => (!attr.has(Attr::EXCLUDE_USER), !attr.has(Attr::EXCLUDE_KERNEL)),
        None => (modifiers.contains('u'), modifiers.contains('k')),
    };
    (user != kernel).then_some(if user { "user" } else { "kernel" })
}

impl Described for ThreadRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        ingest.threads().rows.clone()
    }
}

impl Described for MappingRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let mut seen = FxHashSet::default();
        let distinct =
            ingest.names().spaces.mappings.iter().filter(|mapped| seen.insert(mapped.id));
        distinct
            .map(|mapped| MappingRow {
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
            })
            .collect()
    }
}

/// Only those that the samples resolved so far have touched.
impl Described for SymbolRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let mut keys: Vec<_> = ingest.seen_symbols.lock().unwrap().iter().copied().collect();
        keys.sort_unstable();
        keys.into_iter().map(|(key, id)| ingest.names().row(key, id)).collect()
    }
}

impl Described for StallRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let stalls = ingest.description().stalls.iter();
        stalls
            .map(|stall| StallRow {
                time_ns: stall.time_ns as i64,
                gap_ns: stall.gap_ns as i64,
                read_ns: stall.read_ns as i64,
                smis: stall.smis.map(i64::from),
                preempted: stall.preempted,
            })
            .collect()
    }
}

impl Described for LossRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let losses = ingest.description().sideband.iter().filter_map(|record| {
            let Detail::Lost { count, cause, event } = record.detail else { return None };
            let cause = match cause {
                LossCause::Ring => "ring",
                LossCause::Hardware => "hardware",
                LossCause::Recorder => "recorder",
            };
            let (time_ns, cpu, event_id) = (record.time_ns as i64, small(record.cpu), small(event));
            Some(LossRow { time_ns, cpu, event_id, lost: count as i64, cause: cause.into() })
        });
        losses.filter(|loss| loss.lost > 0).collect()
    }
}

impl Described for GapRow {
    fn of(ingest: &Ingest) -> Vec<Self> {
        let description = ingest.description();
        let row = |start_ns: u64, end_ns: u64, (cpu, event), cause: &str| GapRow {
            start_ns: start_ns as i64,
            end_ns: end_ns as i64,
            cpu: small(cpu),
            event_id: small(event),
            cause: cause.into(),
        };
        let gaps = description.gaps.iter();
        let mut rows: Vec<GapRow> = gaps
            .map(|gap| row(gap.start_ns, gap.end_ns, (gap.cpu, gap.event), &gap.cause))
            .collect();
        let mut throttled_since = FxHashMap::default();
        for record in &description.sideband {
            match record.detail {
                Detail::Throttle { event } => {
                    throttled_since.entry((record.cpu, event)).or_insert(record.time_ns);
                }
                Detail::Unthrottle { event } => {
                    let place = (record.cpu, event);
                    rows.extend(
                        throttled_since
                            .remove(&place)
                            .map(|since| row(since, record.time_ns, place, THROTTLED)),
                    );
                }
                _ => {}
            }
        }
        let end_ns = description.end.time_ns;
        rows.extend(
            throttled_since
                .into_iter()
                .map(|(place, since)| row(since, end_ns.max(since), place, THROTTLED)),
        );
        rows.sort_by_key(|gap| (gap.start_ns, gap.cpu, gap.event_id));
        rows
    }
}
