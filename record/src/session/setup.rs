//! Everything that happens once, before the first event is started.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use pmulog_format::cpu_list;
use pmulog_format::meta::{Checkpoint, Meaning};

use super::context::Context;
use super::crew::Crew;
use super::journal::Journal;
use super::layout::Layout;
use super::opener::Opener;
use super::output::{Files, Output};
use super::recorder::Recorder;
use super::segments::Segments;
use super::signals::Signals;
use super::triggers::Triggers;
use super::upsets::{Clocks, Plugs};
use super::workload::Surroundings;
use super::{Options, os, probe, witness};
use crate::plan::{Plan, Target};
use crate::sys::Affinity;

/// Such as `pmulog-20270103T015200Z-3f2a.pmu`.
pub fn fresh_name(recording: &str) -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("pmulog-{}-{}.pmu", time.replace(['-', ':'], ""), &recording[..4])
}

/// Moves the recorder out of the way and lifts its limits. Returns how things were.
pub fn settle_in(
    plan: &Plan,
    options: &Options,
    signals: &Signals,
    stdout_is_taken: bool,
) -> Result<Surroundings> {
    let before = Surroundings {
        signal_mask: signals.inherited_mask,
        affinity: Affinity::current()?,
        descriptors: os::limit(libc::RLIMIT_NOFILE),
        locked_memory: os::limit(libc::RLIMIT_MEMLOCK),
        stdout_is_taken,
    };
    let online: Vec<u32> = plan.machine.cpus.iter().map(|cpu| cpu.cpu).collect();
    if let Some(cpu) = options.witness {
        let listed = cpu_list::show(&online);
        ensure!(online.contains(&cpu), "--witness {cpu}: the online CPUs are {listed}");
    }
    // Each step fails, harmlessly, if it would leave no CPU at all.
    let isolated = plan.machine.cpus.iter().filter(|cpu| cpu.isolated).map(|cpu| cpu.cpu);
    let _ = before.affinity.clone().without(isolated).apply(0);
    let _ = Affinity::current()?.without(options.witness).apply(0);
    let most = before.locked_memory.rlim_max;
    let _ = os::set_limit(libc::RLIMIT_MEMLOCK, libc::rlimit { rlim_cur: most, rlim_max: most });
    Ok(before)
}

/// Adds to `layout` the readings that do not come from `perf_event_open`.
pub fn recorder<'a>(
    plan: &'a Plan,
    options: &Options,
    layout: &mut Layout,
    recording: String,
    files: Files,
    signals: &'a Signals,
) -> Result<Recorder<'a>> {
    if plan.probe_frequency {
        let readings = [("probe/cycles", Meaning::ProbeCycles), ("probe/time", Meaning::ProbeNs)];
        layout.add_readings(&readings, &plan.watched_cpus);
    }
    let cpus = &plan.machine.cpus;
    let watched: Vec<_> = cpus.iter().filter(|cpu| plan.watched_cpus.contains(&cpu.cpu)).collect();
    let context = (plan.probe_frequency || plan.frequency_context || plan.accounting)
        .then(|| Context::new(&plan.host.root, &watched, plan.frequency_context, layout));
    let checkpoint = Checkpoint {
        recording,
        recorder: concat!("rec ", env!("CARGO_PKG_VERSION")).into(),
        command_line: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
        labels: options.label.iter().cloned().collect(),
        machine: plan.machine.clone(),
        target: target(plan),
        interval_ns: plan.interval.map(|interval| interval.as_nanos() as u64),
        events: layout.events.clone(),
        left_out: plan.left_out.clone(),
        ..Checkpoint::default()
    };
    let witness_counts_smis = options.witness.is_some() && plan.smi_counter.is_some();
    let triggers = Triggers::new(options, &layout.events, witness_counts_smis)?;
    let (segments, output) = (Segments::new(options)?, Output::start(files, options)?);
    Ok(Recorder {
        journal: Journal::new(layout, checkpoint, triggers, output, options)?,
        signals,
        opener: Opener::new(plan, options)?,
        segments,
        context,
        probes: None,
        witness: None,
        rouser: None,
        plugs: Plugs::new(&plan.host.root, cpus.iter().map(|cpu| cpu.cpu)),
        clocks: Clocks::now(),
        deadline_ns: u64::MAX,
    })
}

/// Starts the clock, the witness and the probes.
pub fn begin(recorder: &mut Recorder, plan: &Plan, options: &Options) -> Result<()> {
    if let Some(cpu) = options.witness {
        let (crew, description) = witness::start(plan, cpu, options.witness_threshold)?;
        recorder.witness = Some(crew);
        recorder.journal.checkpoint.witness = Some(description);
    }
    recorder.clocks = Clocks::now();
    let (start, checkpoint) = (recorder.clocks.instant, &mut recorder.journal.checkpoint);
    checkpoint.start = start;
    recorder.segments.begin(start.time_ns);
    if let Some(duration) = options.duration {
        recorder.deadline_ns = start.time_ns + duration.as_nanos() as u64;
    }
    let probed = checkpoint.events.iter().find(|event| event.meaning == Some(Meaning::ProbeNs));
    if let Some(event) = probed {
        // Room for a second of reports.
        let (interval, cpus) = (plan.interval, &plan.watched_cpus);
        let each = 4 + interval.map_or(0, |it| 1_000_000 / it.as_micros().max(1000)) as usize;
        let job = move |post: &_| probe::run(post, interval);
        let crew = Crew::start("rec-probe", cpus, each * cpus.len().max(1), job)?;
        recorder.probes = Some((event.group, crew, start.time_ns));
    }
    recorder.read_context()
}

fn target(plan: &Plan) -> String {
    match &plan.target {
        Target::Cpus if plan.watched_cpus.len() == plan.machine.cpus.len() => "all CPUs".into(),
        Target::Cpus => format!("CPUs {}", cpu_list::show(&plan.watched_cpus)),
        Target::Command => "the command".into(),
        Target::Processes(pids) => {
            format!("pid {}", pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
        }
        Target::Cgroup(path) => format!("cgroup {}", path.display()),
    }
}
