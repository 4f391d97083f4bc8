//! One recording's clocks as tables and findings.

use anyhow::{Result, ensure};

use super::episode_rows::{EpisodeRow, episode_rows, span};
use super::places::{Grouped, Spread, bands, spreads};
use super::timeline::{Step, timeline};
use super::{Clock, Options, findings};
use crate::dataset::Recording;
use crate::report::moments::{self, Moment};
use crate::report::places::By;
use crate::report::{Finding, Table};

const SPARKLINE_STEPS: u32 = 24;

pub struct Clocked<'a>(pub &'a Recording, pub Vec<Clock>);

impl AsRef<Recording> for Clocked<'_> {
    fn as_ref(&self) -> &Recording {
        self.0
    }
}

pub struct Described<'a> {
    pub tables: Vec<Table>,
    pub findings: Vec<Finding>,
    pub spreads: Vec<Spread<'a>>,
    /// `None` without times or speeds.
    pub episode_count: Option<i64>,
}

pub fn describe<'a>(
    Clocked(recording, clocks): &'a Clocked,
    options: &Options,
    moments: Option<&[Moment]>,
) -> Result<Described<'a>> {
    let has_speed = |clock: &Clock| clock.totals.mhz.get().is_some();
    let (spreads, episodes) = (spreads(recording, clocks), episode_rows(recording, clocks)?);
    let can_dip = recording.info.timed && clocks.iter().any(has_speed);
    let mut findings = findings::of(recording, clocks, &episodes);
    let mut tables = tables(recording, &spreads, &episodes, &mut findings)?;
    if let Some(steps) = options.timeline {
        ensure!(recording.info.timed, "--timeline needs times, and this input has none");
        let rows: Vec<Step> =
            clocks.iter().flat_map(|clock| timeline(recording, clock, steps)).collect();
        tables.push(Table::of(&rows)?);
    }
    if let Some(moments) = moments {
        let with_speed = spreads.iter().filter(|spread| has_speed(spread.clock));
        let best = with_speed.max_by(|a, b| a.coverage.percent().total_cmp(&b.coverage.percent()));
        let (table, finding) = moments::overlaps(
            recording,
            moments,
            best.map_or(&[], |spread| &spread.coverage.spans),
            episodes.iter().map(span).collect(),
            "an episode of lowered clock speed",
        )?;
        tables.insert(0, table);
        findings.push(finding);
    }
    Ok(Described {
        tables,
        findings,
        spreads,
        episode_count: can_dip.then_some(episodes.len() as i64),
    })
}

pub const SET_DETAIL: &[&str] = &[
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
