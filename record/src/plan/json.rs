//! A plan as `--dry-run` prints it.

use pmulog_format::perf::sample_type;
use serde_json::{Value, json};

use super::{Group, Plan, PlannedEvent, Reading, Target};

const SAMPLE_FIELDS: &[(u64, &str)] = &[
    (sample_type::CALLCHAIN, "call_chain"),
    (sample_type::BRANCH_STACK, "branch_stack"),
    (sample_type::ADDR, "addr"),
    (sample_type::PHYS_ADDR, "phys_addr"),
    (sample_type::DATA_SRC, "data_src"),
    (sample_type::WEIGHT, "weight"),
    (sample_type::WEIGHT_STRUCT, "weight_struct"),
];

impl Plan {
    pub fn to_json(&self) -> Value {
        let events = self.groups.iter().enumerate().flat_map(|(number, group)| {
            group.events.iter().map(move |event| event_json(event, group, number))
        });
        json!({
            "cpu_id": self.machine.cpu_id,
            "target": match &self.target {
                Target::Cpus => json!("cpus"),
                Target::Command => json!("command"),
                Target::Processes(pids) => json!({ "pids": pids }),
                Target::Cgroup(directory) => json!({ "cgroup": directory.to_string_lossy() }),
            },
            "watched_cpus": self.watched_cpus,
            "interval_ns": self.interval.map(|interval| interval.as_nanos() as u64),
            "probe_frequency": self.probe_frequency,
            "witness_counter": self.smi_counter.as_ref().map(|event| &event.description.name),
            "events": events.collect::<Vec<_>>(),
            "left_out": self.left_out,
            "remarks": self.remarks,
        })
    }
}

fn event_json(
    PlannedEvent { description, attr }: &PlannedEvent,
    group: &Group,
    number: usize,
) -> Value {
    let fields = SAMPLE_FIELDS.iter().filter(|(bit, _)| attr.sample_type & bit != 0);
    let excluded = [
        (attr.exclude_user(), "user"),
        (attr.exclude_kernel(), "kernel"),
        (attr.exclude_hv(), "hv"),
        (attr.exclude_idle(), "idle"),
        (attr.exclude_host(), "host"),
        (attr.exclude_guest(), "guest"),
    ];
    let rate = Some(attr.sample_period).filter(|&rate| rate != 0);
    json!({
        "name": description.name,
        "meaning": description.meaning,
        "pmu": description.pmu,
        "type": attr.type_,
        "config": attr.config,
        "config1": attr.config1,
        "config2": attr.config2,
        "precise_ip": attr.precise_ip(),
        "exclude": excluded.iter().filter(|mode| mode.0 == 1).map(|mode| mode.1).collect::<Vec<_>>(),
        "period": rate.filter(|_| attr.freq() == 0),
        "frequency": rate.filter(|_| attr.freq() == 1),
        "samples": fields.map(|field| field.1).collect::<Vec<_>>(),
        "cpus": description.cpus,
        "scope": group.scope,
        "role": description.role,
        "group": number,
        "pinned": group.events[0].attr.pinned() == 1,
        "pass": group.pass,
        "reading": match group.reading {
            Reading::Sampled => "sampled",
            Reading::Ticked => "ticked",
            Reading::Polled => "polled",
        },
        "self_test": description.self_test,
    })
}
