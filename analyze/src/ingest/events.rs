//! The `events` table.

use pmulog_format::meta::{Event, Role, Scope};
use pmulog_format::perf::Attr;

use super::cells::{joined, wide};
use crate::import::{Description, counter_ids};
use crate::tables::{Address, EventRow};

pub fn rows(description: &Description) -> Vec<EventRow> {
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
