//! A recording's SMIs and stalls, in words.

use super::patterns::Family;
use super::{Measured, merge};
use crate::dataset::Recording;
use crate::report::{Finding, words};

pub fn explain(recording: &Recording, measured: &Measured, families: &[Family]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(match &measured.coverage {
        Some(coverage) => coverage.warning("SMIs were counted"),
        None => Some(Finding::warning(
            "The SMI counter followed some tasks, and saw nothing while they slept. `rec --smi` \
             watches whole CPUs.",
        )),
    });
    findings.push(how_many(recording, measured, families));
    let with_method = |method: Option<&str>| {
        measured.smis.iter().filter(|smi| smi.method.as_deref() == method).count() as i64
    };
    match measured.no_estimate {
        Some(reason) if measured.stall_us().is_none() => {
            findings.push(Finding::notice(format!("The cost of the SMIs was not measured: {reason}. `rec --witness CPU` times them on any machine.")));
        }
        _ if with_method(None) > 0 => {
            findings.push(Finding::notice(format!(
                "{} could not be timed; the share of time takes them as average ones.",
                words::counted(with_method(None), "SMI")
            )));
        }
        _ => {}
    }
    if with_method(Some(merge::MEAN)) > 0 {
        let count = words::counted(with_method(Some(merge::MEAN)), "SMI");
        findings.push(Finding::note(format!("{count} shared an interval, so their length is a mean, and the longest may be longer. Read the counters more often.")));
    }
    if let Some(cpu) = recording.info.witness_cpu.filter(|&cpu| recording.filter.has_cpu(cpu)) {
        let stalls = &measured.witnessed.stalls;
        let threshold = words::duration(recording.info.witness_threshold_ns.unwrap_or(0) as f64);
        let longest = stalls.iter().max_by_key(|stall| stall.1).map_or(
            String::new(),
            |&(time_ns, gap_ns, class)| {
                format!(
                    "; the longest took {} at {:.3} s ({})",
                    words::duration(gap_ns as f64),
                    recording.seconds(time_ns),
                    class.name()
                )
            },
        );
        findings.push(Finding::result(format!(
            "The witness on CPU {cpu} saw {} over {threshold}{longest}.",
            words::counted(stalls.len() as i64, "stall")
        )));
    }
    if recording.info.virtual_machine == Some(true) && measured.count.is_some() {
        findings.push(Finding::note(
            "In a virtual machine the counter sees only the guest's own SMIs, not the host's.",
        ));
    }
    findings
}

fn how_many(recording: &Recording, measured: &Measured, families: &[Family]) -> Finding {
    let during = measured.watched_ns.map(|ns| format!(" in {}", words::duration(ns as f64)));
    let during = during.unwrap_or_default();
    match (measured.count, &measured.passive.summed) {
        (Some(0), _) => Finding::result(format!("No SMI{during}.")),
        (Some(count), _) => {
            let says_more = |family: &&Family| {
                let has_facts = family.cost_us.or(family.period_ms).is_some();
                recording.info.timed && (families.len() > 1 || has_facts)
            };
            let described = families.iter().take(4).filter(says_more);
            let described = itertools::join(described.map(|family| &family.description), "; ");
            let colon = if described.is_empty() { "" } else { ": " };
            Finding::notice(format!("{}{during}{colon}{described}.", words::counted(count, "SMI")))
        }
        (None, Some(summed)) => Finding::notice(format!(
            "The SMI counters of an unknown number of CPUs add up to {}. Each SMI stops every CPU, \
             so divide by their number, or record each CPU apart.",
            words::count(summed.total)
        )),
        (None, None) => Finding::note(
            "This machine has no SMI counter that could be read, so the cause of a stall cannot \
             be told.",
        ),
    }
}
