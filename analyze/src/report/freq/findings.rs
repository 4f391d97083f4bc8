//! What is worth saying about a machine's clocks.

use std::collections::{BTreeMap, BTreeSet};

use super::episode_rows::EpisodeRow;
use super::episodes::is_telling;
use super::places::Spread;
use super::{Clock, Totals, polls_when_idle};
use crate::dataset::Recording;
use crate::ingest::Method;
use crate::report::words::{counted, cpu_list, duration, figure};
use crate::report::{Finding, distribution};
use crate::tables::{CpuRow, EventRow};

/// A CPU this far behind its peers, or below its base frequency, is not just noise.
const SLOWER_THAN_PEERS: f64 = 0.92;
const BELOW_BASE: f64 = 0.97;

pub fn of(recording: &Recording, clocks: &[Clock], episodes: &[EpisodeRow]) -> Vec<Finding> {
    let totals = Totals::merged(clocks.iter().map(|clock| &clock.totals));
    let mut findings = slow_cores(recording, clocks);
    findings.extend(below_base(recording, clocks));
    findings.extend(dips(episodes));
    if let Some(percent) = totals.steal.percent().filter(|&percent| percent >= 1.0) {
        findings.push(Finding::notice(format!(
            "The hypervisor gave {}% of the time to others.",
            figure(percent)
        )));
    }
    if polls_when_idle(
        recording,
        &clocks.iter().map(|clock| clock.summed(None)).collect::<Vec<_>>(),
    ) {
        findings.push(Finding::notice(
            "Idle CPUs spin instead of halting, as with idle=poll. Counters then show them as busy, they take \
             execution slots from their SMT siblings, and they leave no power for turbo.",
        ));
    }
    let methods: BTreeSet<Method> = clocks.iter().map(|clock| clock.method).collect();
    let busy = totals.busy.percent().map(|percent| format!("{}% busy", figure(percent)));
    let speed = totals.mhz.get().map(|mhz| format!("{} MHz while busy", figure(mhz)));
    let speed = speed.or_else(|| {
        Some(format!("{} MHz on average, halts included", figure(totals.avg_mhz.get()?)))
    });
    let source = methods.iter().map(|method| method.name()).collect::<Vec<_>>().join(", ");
    findings.push(Finding::result(format!(
        "Clock: {} ({source}).",
        [busy, speed].into_iter().flatten().collect::<Vec<_>>().join(", ")
    )));
    findings.extend(
        methods.into_iter().filter_map(|method| limits_of(method, &totals)).map(Finding::note),
    );
    findings
}

/// The CPUs that have no figures, each with why; and findings on them, and on those with holes.
pub fn unmeasured(
    recording: &Recording,
    spreads: &[Spread],
    findings: &mut Vec<Finding>,
) -> Vec<(i32, &'static str)> {
    let short = || spreads.iter().filter(|spread| spread.coverage.shortfall.is_some());
    if let Some(worst) =
        short().min_by(|a, b| a.coverage.percent().total_cmp(&b.coverage.percent()))
    {
        let which = worst.clock.cpu.map_or(String::new(), |_| {
            format!(" of CPU {}", cpu_list(short().filter_map(|spread| spread.clock.cpu)))
        });
        findings.extend(worst.coverage.warning(&format!("The clock{which} was measured")));
    }
    if spreads.iter().all(|spread| spread.clock.cpu.is_none()) {
        findings.push(Finding::note(
            "This input does not tell CPUs apart, so only the summary has figures.",
        ));
        return Vec::new();
    }
    let events = recording.events.iter().filter(|event| Method::uses(event));
    let is_log = events.clone().all(|event| event.cpus.is_none());
    let opened: BTreeSet<i32> = events.flat_map(EventRow::cpu_numbers).collect();
    let is_absent = |row: &&CpuRow| {
        recording.filter.has_cpu(row.cpu)
            && spreads.iter().all(|spread| spread.clock.cpu != Some(row.cpu))
    };
    let why = |row: &CpuRow| match (
        is_log && recording.info.format == "perf stat" || opened.contains(&row.cpu),
        row.isolated,
    ) {
        (true, _) => Some((row.cpu, "not counted")),
        (_, isolated) => isolated.then_some((row.cpu, "not watched")),
    };
    let absent: Vec<_> = recording.cpus.iter().filter(is_absent).filter_map(why).collect();
    let list = |why| {
        Some(cpu_list(absent.iter().filter(|own| own.1 == why).map(|own| own.0)))
            .filter(|list| !list.is_empty())
    };
    findings.extend(
        list("not counted").map(|cpus| {
            Finding::warning(format!("The counters of CPU {cpus} never gave a value."))
        }),
    );
    findings.extend(list("not watched").map(|cpus| {
        Finding::note(format!("Isolated CPUs were not watched: {cpus}. `rec -C` can name them."))
    }));
    absent
}

fn limits_of(method: Method, totals: &Totals) -> Option<&'static str> {
    Some(match method {
        Method::Probed => {
            "No counter gives the clock speed, so it was probed for a few microseconds in each interval. The busy share is the kernel's."
        }
        Method::CyclesOnly => {
            "Cycles alone cannot tell a slow CPU from an idle one. Record ref-cycles and msr/tsc/ too."
        }
        Method::KernelAccounting => "No clock speed was recorded; `rec --freq` records it.",
        Method::CyclesTaskClock => {
            "This is the speed at which the watched tasks ran, on whichever CPUs."
        }
        _ if totals.mhz.get().is_none() && totals.avg_mhz.sum > 0.0 => {
            "The busy speed needs the rate of the TSC. Record msr/tsc/ too."
        }
        _ => return None,
    })
}

fn slow_cores(recording: &Recording, clocks: &[Clock]) -> Vec<Finding> {
    let mut kinds: BTreeMap<Option<&str>, Vec<(i32, f64)>> = BTreeMap::new();
    for clock in clocks {
        let telling: Vec<_> =
            clock.points.iter().filter(|point| is_telling(clock, point)).collect();
        let mhz = Totals::of(telling.iter().copied())
            .mhz
            .get()
            .filter(|_| 2 * telling.len() >= clock.points.len());
        if let Some((cpu, mhz)) = clock.cpu.zip(mhz) {
            kinds
                .entry(recording.cpu(cpu).and_then(|row| row.core_type.as_deref()))
                .or_default()
                .push((cpu, mhz));
        }
    }
    let finding = |peers: &Vec<(i32, f64)>| {
        // The upper median, so that the slower of two is found.
        let usual_mhz = -distribution::median(peers.iter().map(|(_, mhz)| -mhz))?;
        let slow: Vec<_> =
            peers.iter().filter(|(_, mhz)| *mhz < SLOWER_THAN_PEERS * usual_mhz).collect();
        let mhz = distribution::median(slow.iter().map(|(_, mhz)| *mhz))?;
        Some(Finding::notice(format!(
            "CPU{} {} ran at {} MHz, {}% slower than {} busy peers at {} MHz.",
            if slow.len() > 1 { "s" } else { "" },
            cpu_list(slow.iter().map(|(cpu, _)| *cpu)),
            figure(mhz),
            figure(100.0 * (1.0 - mhz / usual_mhz)),
            if slow.len() > 1 { "their" } else { "its" },
            figure(usual_mhz)
        )))
    };
    kinds.values().filter_map(finding).collect()
}

/// Of the busy time in intervals that were busy enough to tell: the share below base frequency.
pub fn below_base_percent<'a>(
    clocks: impl Iterator<Item = (&'a Recording, &'a Clock)>,
) -> Option<f64> {
    let based =
        clocks.filter_map(|(recording, clock)| Some((recording.cpu(clock.cpu?)?.base_mhz?, clock)));
    distribution::weighted_mean(based.flat_map(|(base_mhz, clock)| {
        let telling = clock.points.iter().filter(|point| is_telling(clock, point));
        telling.map(move |point| {
            (if point.mhz() < Some(BELOW_BASE * base_mhz) { 100.0 } else { 0.0 }, point.busy_ns())
        })
    }))
}

fn below_base(recording: &Recording, clocks: &[Clock]) -> Option<Finding> {
    let percent = below_base_percent(clocks.iter().map(|clock| (recording, clock)))
        .filter(|&percent| percent >= 1.0)?;
    Some(Finding::notice(format!(
        "Busy CPUs spent {}% of their time below base frequency.",
        figure(percent)
    )))
}

fn dips(episodes: &[EpisodeRow]) -> Option<Finding> {
    let worst = episodes.iter().max_by(|a, b| a.lost_cpu_ms.total_cmp(&b.lost_cpu_ms))?;
    let place = match &worst.package_wide {
        Some(packages) => format!("a package-wide dip on package {packages}"),
        None if worst.cpus.is_empty() => "a dip".into(),
        None => format!("a dip on CPU {}", worst.cpus),
    };
    Some(Finding::notice(format!(
        "{} of lowered clock speed. The worst was {place}: down {}% to {} MHz for {} from {:.1} s{}.",
        counted(episodes.len() as i64, "episode"),
        figure(worst.depth_percent),
        figure(worst.mhz),
        duration(worst.length_ms * 1e6),
        worst.start_s,
        worst.likely_cause.as_ref().map_or(String::new(), |cause| format!(", likely from {cause}"))
    )))
}
