//! Stretches in which busy CPUs ran slower than they usually do.

use rayon::prelude::*;

use super::totals::Point;
use super::{Clock, Totals};
use crate::ingest::Method;
use crate::report::distribution::{median, percentile, sorted};

/// A CPU with less to do is meant to slow down.
pub const BUSY_ENOUGH: f64 = 0.2;
const LEAST_DEPTH: f64 = 0.05;
/// Depths, in standard deviations below the usual speed, for a run of intervals and for one alone.
const RUN_DEVIATIONS: f64 = 4.5;
const LONE_DEVIATIONS: f64 = 8.0;
const SHORTEST_RUN: usize = 3;
const FEWEST_INTERVALS: usize = 8;

/// One CPU's part in an episode.
pub struct Dip {
    pub cpu: Option<i32>,
    pub start_ns: i64,
    pub end_ns: i64,
    pub usual_mhz: f64,
    pub lowest_mhz: f64,
    pub totals: Totals,
}

pub struct Episode {
    pub start_ns: i64,
    pub end_ns: i64,
    pub dips: Vec<Dip>,
}

/// The probe keeps its CPU busy for as long as it measures.
pub fn is_telling(clock: &Clock, point: &Point) -> bool {
    point.mhz().is_some()
        && (clock.method == Method::Probed || point.busy().is_none_or(|busy| busy >= BUSY_ENOUGH))
}

fn dips(clock: &Clock) -> Vec<Dip> {
    let points: Vec<&Point> =
        clock.points.iter().filter(|point| is_telling(clock, point)).collect();
    let is_one_series = points.windows(2).all(|pair| pair[0].end_ns < pair[1].end_ns);
    if points.len() < FEWEST_INTERVALS || !is_one_series {
        return Vec::new();
    }
    let mhz = |point: &Point| point.mhz().unwrap_or_default();
    let usual_mhz =
        percentile(&sorted(points.iter().map(|point| mhz(point))), 90.0).unwrap_or_default();
    // Steps between neighbours show the noise, whatever episodes there are. Their median is 0.954
    // standard deviations.
    let noise = median(points.windows(2).map(|pair| (mhz(pair[1]) - mhz(pair[0])).abs()))
        .unwrap_or_default()
        / 0.954;
    let depth = (LEAST_DEPTH * usual_mhz).max(RUN_DEVIATIONS * noise);
    // One probe alone can have been interrupted.
    let lone_depth = if clock.method == Method::Probed {
        f64::INFINITY
    } else {
        depth.max(LONE_DEVIATIONS * noise)
    };
    let is_below = |point: &Point, depth: f64| mhz(point) < usual_mhz - depth;
    // Half the depth holds a run together, so that noise does not cut one episode in several.
    let continues = |before: &&Point, next: &&Point| {
        let is_near =
            next.start_ns() - before.end_ns <= 2 * before.duration_ns.max(next.duration_ns);
        is_near && is_below(before, depth / 2.0) && is_below(next, depth / 2.0)
    };
    let dip = |run: &[&Point]| {
        let is_low = |point: &&Point| is_below(point, depth);
        let run = &run[run.iter().position(is_low)?..=run.iter().rposition(is_low)?];
        let is_long = run.iter().copied().filter(is_low).count() >= SHORTEST_RUN;
        (is_long || run.iter().any(|point| is_below(point, lone_depth))).then(|| Dip {
            cpu: clock.cpu,
            start_ns: run[0].start_ns(),
            end_ns: run[run.len() - 1].end_ns,
            usual_mhz,
            lowest_mhz: run.iter().map(|point| mhz(point)).fold(f64::INFINITY, f64::min),
            totals: Totals::of(run.iter().copied()),
        })
    };
    points.chunk_by(continues).filter_map(dip).collect()
}

/// Dips of different CPUs are one episode if they overlap for a third of the longer.
pub fn find(clocks: &[Clock]) -> Vec<Episode> {
    let mut all: Vec<Dip> = clocks.par_iter().flat_map_iter(dips).collect();
    all.sort_by_key(|dip| (dip.start_ns, dip.cpu));
    let (mut groups, mut open): (Vec<Vec<Dip>>, Vec<usize>) = Default::default();
    for dip in all {
        open.retain(|&group| groups[group][0].end_ns > dip.start_ns);
        let fits = |&&group: &&usize| {
            let first = &groups[group][0];
            let longer_ns = (first.end_ns - first.start_ns).max(dip.end_ns - dip.start_ns);
            let overlaps = 3 * (first.end_ns.min(dip.end_ns) - dip.start_ns) >= longer_ns;
            overlaps && groups[group].iter().all(|other| other.cpu != dip.cpu)
        };
        match open.iter().find(fits) {
            Some(&group) => groups[group].push(dip),
            None => {
                open.push(groups.len());
                groups.push(vec![dip]);
            }
        }
    }
    let episode = |dips: Vec<Dip>| {
        let middle = |time_ns: fn(&Dip) -> i64| {
            let mut times: Vec<i64> = dips.iter().map(time_ns).collect();
            *times.select_nth_unstable(dips.len() / 2).1
        };
        Episode { start_ns: middle(|dip| dip.start_ns), end_ns: middle(|dip| dip.end_ns), dips }
    };
    groups.into_iter().map(episode).collect()
}
