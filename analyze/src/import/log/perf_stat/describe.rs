//! From what the rows of a series showed to its description.

use std::collections::BTreeSet;

use pmulog_format::meta::{Meaning, Role, Scope};
use pmulog_format::{cpu_list, limits};

use super::names::{Names, core_type};
use super::row::Value;
use super::series::{Seen, Series};
use super::smi_cost;
use crate::import::log::recording::Recording;

pub fn describe(mut series: Series, names: &Names) -> Recording {
    let cgroups: BTreeSet<&str> =
        series.events.iter().map(|seen| &names.names[seen.name as usize].cgroup[..]).collect();
    let steady_cpus = median(&mut series.parallelism).and_then(whole_number);
    // Counters of whole CPUs run for a whole multiple of the time. Where that cannot be seen, perf's
    // own choice of clock tells. In doubt they are CPUs, which claims an average speed and no more.
    let has = |clock| {
        series.events.iter().any(|seen| names.names[seen.name as usize].event.starts_with(clock))
    };
    let seems_of_tasks = steady_cpus.is_none()
        && !has("cpu-clock")
        && (has("task-clock") || !series.parallelism.is_empty());
    let steady_cpus = titled_cpus(&series).or(steady_cpus);
    let (scope, target) = watched(&series, &cgroups, seems_of_tasks);
    if scope == Scope::Cpus && !series.has_places {
        series.recording.summed_cpus = steady_cpus;
    }
    remark(&mut series, names, scope);

    let checkpoint = &mut series.recording.description.checkpoint;
    checkpoint.target = target;
    if series.has_intervals {
        checkpoint.interval_ns = median(&mut series.durations_ns);
    }
    for (event, seen) in checkpoint.events.iter_mut().zip(&series.events) {
        let name = &names.names[seen.name as usize];
        event.name.clone_from(&name.event);
        if cgroups.len() > 1 && !name.cgroup.is_empty() {
            event.name += &format!(" in {}", name.cgroup);
        }
        event.pmu = core_type(&name.event).map(String::from);
        event.unit = Some(name.unit.clone()).filter(|unit| !unit.is_empty());
        event.scope = if name.cgroup.is_empty() { scope } else { Scope::Cgroup };
        event.role = if name.event == smi_cost::SHARE { Role::Gauge } else { Role::Counted };
        event.meaning = match &name.event[..] {
            smi_cost::COUNT => Some(Meaning::Smi),
            smi_cost::SHARE => Some(Meaning::LoggedSmiPercent),
            _ => None,
        };
        let reason = match seen.absence {
            _ if seen.has_value => continue,
            Some(Value::NotSupported) => "perf printed <not supported>: the machine lacks it",
            Some(_) => "perf printed <not counted>: it never had a counter, or its task never ran",
            None => "its count is impossible",
        };
        checkpoint.left_out.push(format!("{}: {reason}.", event.name));
    }
    series.recording
}

/// How many CPUs the title lists, with `-C`.
fn titled_cpus(series: &Series) -> Option<u32> {
    let list = series.title.as_ref()?.strip_prefix("'CPU(s) ")?.split('\'').next()?;
    cpu_list::parse(list).ok().map(|cpus| cpus.len() as u32)
}

fn median<T: PartialOrd + Copy>(values: &mut [T]) -> Option<T> {
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len() / 2).copied()
}

/// Counters are started and read one after another, so their times are a little off.
fn whole_number(ratio: f64) -> Option<u32> {
    let nearest = ratio.round();
    let is_near = (ratio - nearest).abs() <= (0.01 * nearest).min(0.25);
    (is_near && (1.0..=limits::CPUS as f64).contains(&nearest)).then_some(nearest as u32)
}

/// Only the plain layout without `-I` has a title.
fn watched(series: &Series, cgroups: &BTreeSet<&str>, seems_of_tasks: bool) -> (Scope, String) {
    let title = series.title.as_deref();
    let quoted = title.and_then(|title| Some(title.split_once('\'')?.1.rsplit_once('\'')?.0));
    let named: Vec<&str> = cgroups.iter().copied().filter(|cgroup| !cgroup.is_empty()).collect();
    match (title, quoted) {
        _ if !named.is_empty() => (Scope::Cgroup, format!("cgroup {}", named.join(", "))),
        _ if series.has_threads => (Scope::Tasks, title.unwrap_or("threads").into()),
        (_, Some("system wide")) => (Scope::Cpus, "all CPUs".into()),
        (_, Some(list)) if list.starts_with("CPU(s) ") => {
            (Scope::Cpus, list.replace("CPU(s)", "CPUs"))
        }
        _ if series.has_places => {
            (Scope::Cpus, series.recording.listed_cpus().unwrap_or("whole CPUs".into()))
        }
        (Some(title), _) => (Scope::Tasks, title.into()),
        _ => (
            if seems_of_tasks { Scope::Tasks } else { Scope::Cpus },
            "tasks or CPUs that the log does not name".into(),
        ),
    }
}

fn remark(series: &mut Series, names: &Names, scope: Scope) {
    let (runs, summed_cpus) = (series.runs, series.recording.summed_cpus);
    let description = &mut series.recording.description;
    if series.has_unmarked_runs {
        description.warnings.push(format!("The same events are listed again and again with nothing between. They were taken as {runs} runs, and added up."));
    } else if runs > 1 {
        description.warnings.push(format!("The log has {runs} runs of this kind. They were laid end to end, and totals are their sum."));
    }
    let is_scaled_half = |seen: &Seen| {
        seen.is_scaled
            && seen.has_value
            && core_type(&names.names[seen.name as usize].event).is_some()
    };
    if scope == Scope::Tasks && series.events.iter().any(is_scaled_half) {
        description.warnings.push("perf scales a task's count on each kind of core up to the whole run, so the sum over the kinds is too large.".into());
    }
    if series.has_partial_sums {
        description.warnings.push("Some of the threads or dies that were added up ran without a counter, so their sums are too small.".into());
    }
    if series.is_mean {
        description.remarks.push("Each value is perf's mean over repeated runs.".into());
    }
    if series.has_threads {
        description.remarks.push("The rows of the threads were added up.".into());
    }
    if let Some(cpus) = summed_cpus {
        description.remarks.push(format!(
            "By its title or the time counted, each value is a sum over {cpus} CPUs."
        ));
    }
}
