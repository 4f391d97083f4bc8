//! From what the first pass found to a [`Description`].

use anyhow::{Result, ensure};
use pmulog_format::catalog::generic;
use pmulog_format::chunk::{Detail, LossCause, Sideband};
use pmulog_format::meta::{Checkpoint, Event, Role, Scope};
use pmulog_format::perf::{Attr, sample_type};
use pmulog_format::{cpu_list, limits};

use super::events::{name_from_attr, pmu_name};
use super::features::Features;
use super::scan::Scan;
use super::{lbr_stacks, mappings};
use crate::import::Description;

const DUMMY: (u32, u64) = (generic::SOFTWARE, 9);
const ENABLE_ON_EXEC: u64 = 1 << 12;
const TRACE_PMUS: [&str; 4] = ["intel_pt", "intel_bts", "cs_etm", "arm_spe"];
const EVENTS_TIMES_CPUS_LIMIT: usize = 1 << 24;

/// `flaw` is what the header showed to be wrong with the file.
pub fn describe(scan: &mut Scan, flaw: Option<&str>) -> Result<Description> {
    ensure!(!scan.events.attrs.is_empty(), "this perf.data file ends before its first event");
    let mut description = Description { format: "perf.data", ..Description::default() };
    description.checkpoint.recorder = "perf".into();
    let mut features =
        Features::new(&mut description.checkpoint, &mut scan.events, &mut scan.build_ids);
    for (feature, bytes) in std::mem::take(&mut scan.features) {
        if let Err(error) = features.read(feature, &bytes) {
            description.warnings.push(format!("Part {feature} of its header is damaged: {error}."));
        }
    }
    features.finish();
    description.samples = scan.sampled.iter().map(|sampled| sampled.samples).collect();
    describe_events(scan, &mut description.checkpoint)?;
    describe_times(scan, &mut description);

    description.sideband = std::mem::take(&mut scan.sideband);
    mappings::complete(&mut description.sideband, &scan.build_ids);
    let trailing = trailing_loss(&description.sideband, &scan.lost_totals, description.end.time_ns);
    description.sideband.extend(trailing);
    if !description.timed {
        description.sideband.iter_mut().for_each(|record| record.time_ns = 0);
    }
    describe_omissions(scan, flaw, &mut description);
    Ok(description)
}

fn describe_events(scan: &mut Scan, checkpoint: &mut Checkpoint) -> Result<()> {
    let scope = scope(scan, &checkpoint.command_line);
    let online: Vec<u32> = checkpoint.machine.cpus.iter().map(|cpu| cpu.cpu).collect();
    let everywhere = scope != Scope::Tasks && !has_flag(&checkpoint.command_line, 'C', "--cpu");
    let cpus = if scan.cpus.is_empty() && everywhere { &online } else { &scan.cpus };
    let opened = (cpus.len() * scan.events.attrs.len()) as u64;
    limits::check("the number of events times CPUs", opened, EVENTS_TIMES_CPUS_LIMIT)?;
    checkpoint.target = match scope {
        Scope::Cpus if *cpus == online || everywhere => "all CPUs".into(),
        Scope::Cpus => format!("CPUs {}", cpu_list::show(cpus)).trim().into(),
        Scope::Cgroup => "a cgroup".into(),
        Scope::Tasks => "a command or process".into(),
    };

    checkpoint.events = std::mem::take(&mut scan.events.described);
    for (index, (event, attr)) in checkpoint.events.iter_mut().zip(&scan.events.attrs).enumerate() {
        event.pmu = pmu_name(attr, &checkpoint.machine.pmus);
        if event.name.is_empty() {
            event.name = name_from_attr(attr, event.pmu.as_deref());
        }
        if event.cpus.is_empty() {
            event.cpus.clone_from(cpus);
        }
        if lbr_stacks::has_them(attr) {
            let sample_type = attr.sample_type & !sample_type::BRANCH_STACK;
            event.attr = Attr { sample_type, ..*attr }.to_bytes();
        }
        event.scope = scope;
        event.role = match scan.sampled[index].samples {
            _ if scan.stat.rounds > 0 => Role::Counted,
            0 if only_serves_others(event, attr) => Role::Support,
            _ => Role::Sampled,
        };
        if event.role == Role::Counted && !scan.stat.cpu_fields.contains_key(&(index as u32)) {
            checkpoint.left_out.push(format!("{}: perf could not count it.", event.name));
        }
    }
    Ok(())
}

fn only_serves_others(event: &Event, attr: &Attr) -> bool {
    let pmu = event.pmu.as_deref().unwrap_or_default();
    (attr.pmu_type, attr.config) == DUMMY
        || attr.sample_period == 0
        || event.name.contains("mem-loads-aux")
        || TRACE_PMUS.iter().any(|trace| pmu.starts_with(trace))
}

/// Whether perf was given an option on its own. What follows `--` is the workload's.
fn has_flag(command_line: &[String], short: char, long: &str) -> bool {
    command_line.iter().take_while(|word| *word != "--").any(|word| {
        word.strip_prefix('-').is_some_and(|rest| rest.starts_with(short))
            || word.split('=').next() == Some(long)
    })
}

fn scope(scan: &Scan, command_line: &[String]) -> Scope {
    // Old releases do not list the tasks. They add the CPU to samples when they watch whole CPUs.
    let all_tasks = scan.all_tasks.unwrap_or_else(|| {
        let attrs = &scan.events.attrs;
        attrs.iter().all(|attr| attr.samples(sample_type::CPU) && !attr.has(ENABLE_ON_EXEC))
            && !has_flag(command_line, 'p', "--pid")
            && !has_flag(command_line, 't', "--tid")
    });
    match all_tasks {
        true if has_flag(command_line, 'G', "--cgroup") => Scope::Cgroup,
        true => Scope::Cpus,
        false => Scope::Tasks,
    }
}

fn describe_times(scan: &Scan, description: &mut Description) {
    let counted = (scan.stat.rounds > 0).then_some((0, scan.stat.end_ns));
    let span = counted.or(scan.span);
    description.timed = span.is_some();
    let (first_ns, last_ns) = span.unwrap_or_default();
    description.end.time_ns = last_ns;
    // So far `start` holds perf's reading of both clocks, if it took one.
    let start = &mut description.checkpoint.start;
    if start.wall_ns != 0 && scan.span.is_some() {
        start.wall_ns = start.wall_ns.saturating_add(first_ns.wrapping_sub(start.time_ns) as i64);
    }
    start.time_ns = first_ns;
}

/// The totals repeat the losses that were reported on the way, and add those that came too late.
fn trailing_loss(sideband: &[Sideband], totals: &[Sideband], time_ns: u64) -> Option<Sideband> {
    let sum = |records: &[Sideband], only: Option<LossCause>| {
        let counts = records.iter().filter_map(|record| match record.detail {
            Detail::Lost { count, cause, .. } if only.is_none_or(|only| only == cause) => {
                Some(count)
            }
            _ => None,
        });
        counts.fold(0, u64::saturating_add)
    };
    let count = sum(totals, None).saturating_sub(sum(sideband, Some(LossCause::Ring)));
    let detail = Detail::Lost { count, cause: LossCause::Ring, event: None };
    let nobody = Sideband::NO_TASK;
    (count > 0).then_some(Sideband { time_ns, cpu: None, pid: nobody, tid: nobody, detail })
}

fn describe_omissions(scan: &Scan, flaw: Option<&str>, description: &mut Description) {
    let warnings = &mut description.warnings;
    warnings.extend(flaw.map(|flaw| {
        format!("{flaw}. Its whole records were read; names and machine details may be missing.")
    }));
    if scan.unreadable_bytes > 0 {
        let bytes = scan.unreadable_bytes;
        warnings
            .push(format!("{bytes} bytes are cut off from a record or damaged, and were skipped."));
    }
    if scan.unreadable_records > 0 {
        let records = scan.unreadable_records;
        warnings
            .push(format!("{records} records are damaged or of no known event, and were skipped."));
    }
    if scan.damaged_stream {
        warnings
            .push("The compressed records are damaged. Those after the damage are lost.".into());
    }
    description.complete = warnings.is_empty();
    if scan.trace_bytes > 0 {
        warnings.push(format!(
            "{} bytes of hardware trace were skipped. `perf inject --itrace` turns them into samples.",
            scan.trace_bytes
        ));
    }
    if scan.has_deferred_chains {
        warnings.push("Deferred call chains were skipped, so stacks lack their user frames. Record without `defer`.".into());
    }
    if scan.filtered_samples > 0 {
        let samples = scan.filtered_samples;
        description.remarks.push(format!("perf's --filter left out {samples} samples."));
    }
}
