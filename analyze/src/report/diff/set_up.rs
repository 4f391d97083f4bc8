//! What differed in the machines, and in how they were recorded.

use anyhow::Result;

use crate::dataset::{Dataset, Recording};
use crate::report::fleet;
use crate::report::words::distinct;
use crate::tables::rows;

const OTHER_FACTS: [&str; 8] = [
    "host",
    "product",
    "kernel_command_line",
    "cpufreq_driver",
    "cpuidle_driver",
    "freeze_on_smi",
    "interval_ns",
    "labels",
];

rows! {
    /// What differed in the set-up.
    pub struct Difference in "setup" {
        /// The fact.
        fact: String,
        /// In the first input.
        before: String,
        /// In the second.
        after: String,
    }
}

fn facts(dataset: &Dataset) -> Result<Vec<(&'static str, String)>> {
    let recordings: Vec<&Recording> = dataset.recordings.iter().collect();
    let mut facts = Vec::new();
    for name in fleet::SET_UP.into_iter().chain(OTHER_FACTS) {
        let values = fleet::fact(&recordings, name)?;
        facts.push((name, distinct(values.iter().map(|own| own.as_deref().unwrap_or("unknown")))));
    }
    let events = || recordings.iter().flat_map(|recording| &recording.events);
    let sampling = events().filter(|event| event.is_sampled()).map(|event| match event.sample_hz {
        Some(hz) => format!("{} at {hz} Hz", event.event),
        None => format!("{} every {}", event.event, event.sample_period.unwrap_or(1)),
    });
    let counters = events().filter(|event| event.is_counted()).map(|event| &event.event);
    let cpus = recordings.iter().map(|recording| recording.cpus.len()).max().unwrap_or(0);
    facts.extend([
        ("sampling", distinct(sampling)),
        ("counters", distinct(counters)),
        ("cpus", cpus.to_string()),
    ]);
    Ok(facts)
}

pub fn differences(before: &Dataset, after: &Dataset) -> Result<Vec<Difference>> {
    let pairs = facts(before)?.into_iter().zip(facts(after)?);
    let differing = pairs.filter(|(before, after)| before != after);
    Ok(differing
        .map(|((fact, before), (_, after))| Difference { fact: fact.into(), before, after })
        .collect())
}
