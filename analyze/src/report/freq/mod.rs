//! How busy each CPU was, how fast it ran, and when it slowed down.

mod causes;
mod clock;
mod episode_rows;
mod episodes;
mod findings;
mod places;
mod series;
mod timeline;
mod totals;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use clock::{Clock, Summed};
pub use places::{bands, spreads};
pub use series::{clocks_in_turn, summed};
pub use totals::Totals;

use super::moments;
use super::places::By;
use super::{Finding, Kind, Nothing, Report, Table};
use crate::dataset::{Dataset, Recording};
use crate::ingest::Method;
use crate::tables::rows;
use episode_rows::{EpisodeRow, episode_rows, span};
use places::{Grouped, Spread};
use timeline::{Step, timeline};

const SPARKLINE_STEPS: u32 = 24;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also sum CPUs by these keys, into the table `groups`
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<By>,
    /// A CSV file of the application's slow moments: say which overlap an episode
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Add the table `timeline`: each CPU in up to this many equal steps of time
    #[arg(long, value_name = "STEPS", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub timeline: Option<u32>,
}

rows! {
    /// All the watched CPUs together.
    struct Summary in "summary" {
        /// The share of the time in which they were not halted.
        busy_percent: Option<f64>,
        /// Cycles for each microsecond, halted or not.
        avg_mhz: Option<f64>,
        /// The clock speed while not halted.
        busy_mhz: Option<f64>,
        /// They ran no faster than this for 5% of their busy time.
        p5_mhz: Option<f64>,
        /// The median speed, by busy time.
        p50_mhz: Option<f64>,
        /// They ran no faster than this for 95% of their busy time.
        p95_mhz: Option<f64>,
        /// The share of the time in which busy CPUs ran below their base frequency.
        below_base_percent: Option<f64>,
        /// The share of the time that the hypervisor gave to others.
        steal_percent: Option<f64>,
        /// Episodes of lowered clock speed; null without times or speeds.
        episode_count: Option<i64>,
        /// The lowest share of the time in which a CPU was measured.
        coverage_percent: Option<f64>,
        /// Where the figures come from.
        method: String,
        /// For how long it was watched.
        duration_s: Option<f64>,
    }
}

pub fn can_use(recording: &Recording) -> bool {
    recording.events.iter().any(|event| {
        Method::uses(event) && event.meaning() != Some(pmulog_format::meta::Meaning::Smi)
    })
}

/// By the boot parameter, or because counters never halt while the kernel accounts idle time.
pub fn polls_when_idle(recording: &Recording, clocks: &[Summed]) -> bool {
    let by_counters = Totals::merged(clocks.iter().map(|clock| &clock.totals)).busy.get();
    let by_kernel =
        Totals::merged(clocks.iter().filter_map(|clock| clock.accounted.as_ref())).busy.get();
    let mut parameters =
        recording.info.kernel_command_line.iter().flat_map(|line| line.split_whitespace());
    parameters.any(|word| word == "idle=poll")
        || by_counters > Some(0.99) && by_kernel.is_some_and(|busy| busy < 0.8)
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    ensure!(!options.by.contains(&By::Second), "for speeds over time, use --timeline STEPS");
    let (recordings, mut findings) = Kind::Freq.begin(dataset)?;
    let moments = options.events.as_deref().map(moments::read).transpose()?;
    let all =
        recordings.iter().map(|recording| series::clocks(recording)).collect::<Result<Vec<_>>>()?;
    if all.iter().all(Vec::is_empty) {
        return Err(Nothing::passes(
            "counts of the clock in both user and kernel mode",
            recordings[0],
        ));
    }
    let (mut each, mut everyone, mut episode_count) = (Vec::new(), Vec::new(), None);
    for (recording, clocks) in recordings.iter().zip(&all).filter(|(_, clocks)| !clocks.is_empty())
    {
        let (spreads, episodes) = (spreads(recording, clocks), episode_rows(recording, clocks)?);
        if recording.info.timed && clocks.iter().any(|clock| clock.totals.mhz.get().is_some()) {
            *episode_count.get_or_insert(0) += episodes.len() as i64;
        }
        let mut own = findings::of(recording, clocks, &episodes);
        let mut tables = tables(recording, &spreads, &episodes, &mut own)?;
        if let Some(steps) = options.timeline {
            ensure!(recording.info.timed, "--timeline needs times, and this input has none");
            let rows: Vec<Step> =
                clocks.iter().flat_map(|clock| timeline(recording, clock, steps)).collect();
            tables.push(Table::of(&rows)?);
        }
        if let Some(moments) = &moments {
            let with_speed =
                spreads.iter().filter(|spread| spread.clock.totals.mhz.get().is_some());
            let best =
                with_speed.max_by(|a, b| a.coverage.percent().total_cmp(&b.coverage.percent()));
            let (table, finding) = moments::overlaps(
                recording,
                moments,
                best.map_or(&[], |spread| &spread.coverage.spans),
                episodes.iter().map(span).collect(),
                "an episode of lowered clock speed",
            )?;
            tables.insert(0, table);
            own.push(finding);
        }
        findings.extend(own.into_iter().map(|finding| finding.about(recording, recordings.len())));
        each.push((*recording, tables));
        everyone.extend(spreads);
    }
    if recordings.iter().any(|recording| recording.info.timed != recordings[0].info.timed) {
        findings.push(Finding::warning(
            "In the summary, each interval of an input without times weighs as a second.",
        ));
    }
    let mut tables = Table::stack(each)?;
    if !options.by.is_empty() {
        let groups = Grouped::new(&everyone, &options.by)
            .table(("groups", "The clock by the chosen keys."), &[])?;
        tables.insert(0, groups.brief(40, SET_DETAIL));
    }
    let whole = places::describe(&[everyone.iter().collect()])?.remove(0);
    let summary = Summary {
        busy_percent: whole.busy_percent,
        avg_mhz: whole.avg_mhz,
        busy_mhz: whole.busy_mhz,
        p5_mhz: whole.p5_mhz,
        p50_mhz: whole.p50_mhz,
        p95_mhz: whole.p95_mhz,
        below_base_percent: findings::below_base_percent(
            everyone.iter().map(|spread| (spread.recording, spread.clock)),
        ),
        steal_percent: whole.steal_percent,
        episode_count,
        coverage_percent: whole.coverage_percent,
        method: whole.method,
        duration_s: Recording::seconds_in(&recordings),
    };
    Report::new(summary, findings, tables)
}

const SET_DETAIL: &[&str] = &[
    "any_busy_at_least_percent",
    "any_busy_at_most_percent",
    "method",
    "p50_mhz",
    "coverage_percent",
];

fn tables(
    recording: &Recording,
    spreads: &[Spread],
    episodes: &[EpisodeRow],
    findings: &mut Vec<Finding>,
) -> Result<Vec<Table>> {
    let unwatched = findings::unmeasured(recording, spreads, findings);
    let [cpus, cores, core_types, packages] =
        [By::Cpu, By::Core, By::CoreType, By::Package].map(|key| Grouped::new(spreads, &[key]));
    let mut by_cpu = cpus.table(("cpus", "The clock of each logical CPU."), &unwatched)?;
    let speeds = |members: &Vec<&Spread>| {
        let steps = timeline(recording, members[0].clock, SPARKLINE_STEPS);
        steps.iter().map(|step| step.busy_mhz.unwrap_or(f64::NAN)).collect()
    };
    by_cpu.sketches =
        recording.info.timed.then(|| ("MHz over time", cpus.members.iter().map(speeds).collect()));
    let shown = |rows, is_telling| if is_telling { rows } else { 0 };
    let has_smt = cores.members.iter().any(|members| members.len() > 1);
    let bands = bands(&spreads.iter().collect::<Vec<_>>());
    const EPISODE_DETAIL: &[&str] = &[
        "time_ns",
        "wall_time",
        "package_wide",
        "lowest_mhz",
        "lost_cpu_ms",
        "thermal_throttles",
        "power_throttles",
        "package_watts",
        "sleep_percent",
        "limit_mhz",
        "steal_percent",
    ];
    Ok(vec![
        by_cpu
            .brief(
                16,
                &[
                    "any_busy_at_least_percent",
                    "any_busy_at_most_percent",
                    "cpus",
                    "p50_mhz",
                    "coverage_percent",
                ],
            )
            .brief_by("busy_percent"),
        cores
            .table(("cores", "Each physical core: SMT siblings together."), &[])?
            .brief(
                shown(8, has_smt),
                &[
                    "avg_mhz",
                    "p5_mhz",
                    "p50_mhz",
                    "p95_mhz",
                    "method",
                    "steal_percent",
                    "coverage_percent",
                ],
            )
            .brief_by("busy_percent"),
        core_types.table(("core_types", "Each kind of core."), &[])?.brief(8, SET_DETAIL),
        packages
            .table(("packages", "Each package."), &[])?
            .brief(shown(8, packages.members.len() > 1), SET_DETAIL),
        Table::of(episodes)?.brief(8, EPISODE_DETAIL).brief_by("lost_cpu_ms"),
        Table::of(&bands)?.brief(shown(8, bands.len() > 1), &[]).brief_by("percent").bar("percent"),
        cpus.bands(("cpu_bands", "Each CPU's busy time in each band."))?.hidden(),
        cores.bands(("core_bands", "Each core's busy time in each band."))?.hidden(),
        core_types
            .bands(("core_type_bands", "The busy time of each kind of core in each band."))?
            .hidden(),
        packages.bands(("package_bands", "Each package's busy time in each band."))?.hidden(),
    ])
}
