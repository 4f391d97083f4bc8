//! The table of episodes: where each one was, how deep, and what may have caused it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Clock, Totals, causes, episodes};
use crate::dataset::Recording;
use crate::report::moments::Span;
use crate::report::words;
use crate::tables::{WallTime, rows};

rows! {
    /// Stretches in which busy CPUs ran slower than they usually do.
    pub struct EpisodeRow in "episodes" {
        /// When it began.
        time_ns: i64,
        /// The same, in seconds since the start.
        start_s: f64,
        /// The same, by the wall clock.
        wall_time: Option<WallTime>,
        /// Its length.
        length_ms: f64,
        /// The CPUs affected.
        cpus: String,
        /// The packages, if it hit most of their watched CPUs and more than one core.
        package_wide: Option<String>,
        /// Their speed during it.
        mhz: f64,
        /// The lowest speed of any interval.
        lowest_mhz: f64,
        /// Their usual speed: the 90th percentile of their busy intervals.
        usual_mhz: f64,
        /// How far below that they ran.
        depth_percent: f64,
        /// Length times depth, summed over the CPUs.
        lost_cpu_ms: f64,
        /// How often the cores or packages were throttled for heat meanwhile.
        thermal_throttles: Option<i64>,
        /// How often they were throttled at a power limit.
        power_throttles: Option<i64>,
        /// The power of the hungriest package.
        package_watts: Option<f64>,
        /// The share of the time that the packages' cores spent in C-states.
        sleep_percent: Option<f64>,
        /// The lowest limit that the governor had.
        limit_mhz: Option<f64>,
        /// The share of the time that the hypervisor gave to others.
        steal_percent: Option<f64>,
        /// What the columns before suggest; null if none stands out.
        likely_cause: Option<String>,
    }
}

pub fn span(episode: &EpisodeRow) -> Span {
    let length_ns = (episode.length_ms * 1e6) as i64;
    let description = format!("{} MHz on CPU {}", words::figure(episode.mhz), episode.cpus);
    Span {
        earliest_ns: episode.time_ns,
        latest_ns: episode.time_ns + length_ns,
        length_ns,
        description,
    }
}

pub fn episode_rows(recording: &Recording, clocks: &[Clock]) -> Result<Vec<EpisodeRow>> {
    let found = if recording.info.timed { episodes::find(clocks) } else { Vec::new() };
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let (context, wall_clock) = (causes::Context::read(recording)?, recording.wall_clock()?);
    let by_package = |cpus: &mut dyn Iterator<Item = Option<i32>>| {
        let mut packages: BTreeMap<i32, BTreeSet<_>> = BTreeMap::new();
        for cpu in cpus.filter_map(|cpu| recording.cpu(cpu?)) {
            packages
                .entry(cpu.package.unwrap_or(0))
                .or_default()
                .insert(cpu.core.unwrap_or(cpu.cpu));
        }
        packages
    };
    let row = |episode: &episodes::Episode| {
        let dips = || episode.dips.iter();
        let totals = Totals::merged(dips().map(|dip| &dip.totals));
        let (mhz, causes) =
            (totals.mhz.get().unwrap_or_default(), context.explain(episode, &totals));
        let usual_mhz = dips().map(|dip| dip.usual_mhz * dip.totals.mhz.weight).sum::<f64>()
            / totals.mhz.weight;
        let was_busy = |clock: &&Clock| {
            clock
                .within(episode.start_ns, episode.end_ns)
                .iter()
                .any(|point| episodes::is_telling(clock, point))
        };
        let busy = by_package(&mut clocks.iter().filter(was_busy).map(|clock| clock.cpu));
        let is_wide = |(package, cores): &(i32, BTreeSet<i32>)| {
            cores.len() > 1 && 4 * cores.len() >= 3 * busy.get(package).map_or(0, BTreeSet::len)
        };
        let wide = words::cpu_list(
            by_package(&mut dips().map(|dip| dip.cpu))
                .into_iter()
                .filter(is_wide)
                .map(|(package, _)| package),
        );
        let (length_ms, depth) =
            ((episode.end_ns - episode.start_ns) as f64 / 1e6, 1.0 - mhz / usual_mhz);
        EpisodeRow {
            time_ns: episode.start_ns,
            start_s: recording.seconds(episode.start_ns),
            wall_time: wall_clock.at(episode.start_ns),
            length_ms,
            cpus: words::cpu_list(dips().filter_map(|dip| dip.cpu)),
            package_wide: (!wide.is_empty()).then_some(wide),
            mhz,
            lowest_mhz: dips().map(|dip| dip.lowest_mhz).fold(f64::INFINITY, f64::min),
            usual_mhz,
            depth_percent: 100.0 * depth,
            lost_cpu_ms: length_ms * depth * episode.dips.len() as f64,
            thermal_throttles: causes.thermal_throttles,
            power_throttles: causes.power_throttles,
            package_watts: causes.package_watts,
            sleep_percent: causes.sleep_percent,
            limit_mhz: causes.limit_mhz,
            steal_percent: totals.steal.percent(),
            likely_cause: causes.likely,
        }
    };
    Ok(found.iter().map(row).collect())
}
