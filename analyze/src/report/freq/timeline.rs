//! Each CPU in equal steps of time.

use super::{Clock, Totals, episodes};
use crate::dataset::Recording;
use crate::ingest::Method;
use crate::tables::rows;

rows! {
    /// Each CPU in equal steps of time.
    pub struct Step in "timeline" {
        /// The CPU.
        cpu: Option<i32>,
        /// The start of the step, in seconds since the start.
        start_s: f64,
        /// Its end.
        end_s: f64,
        /// The share of it in which the CPU was not halted.
        busy_percent: Option<f64>,
        /// The clock speed while it was not halted.
        busy_mhz: Option<f64>,
        /// The lowest speed of a busy interval in it, so that short dips survive.
        lowest_mhz: Option<f64>,
    }
}

/// A step is never shorter than the clock's intervals.
pub fn timeline(recording: &Recording, clock: &Clock, steps: u32) -> Vec<Step> {
    let Some((start_ns, end_ns)) = recording.extent() else { return Vec::new() };
    let interval_ns = clock.points.get(clock.points.len() / 2).map_or(1, |point| point.duration_ns);
    let interval_ns = recording
        .info
        .interval_ns
        .filter(|_| clock.method != Method::KernelAccounting)
        .unwrap_or(interval_ns);
    let steps = ((end_ns - start_ns) / interval_ns.max(1)).clamp(1, steps.into());
    let edge = |step: i64| {
        start_ns + (i128::from(end_ns - start_ns) * i128::from(step) / i128::from(steps)) as i64
    };
    let step = |step| {
        let points = clock.within(edge(step), edge(step + 1));
        let totals = Totals::of(points);
        let telling = points.iter().filter(|point| episodes::is_telling(clock, point));
        Step {
            cpu: clock.cpu,
            start_s: recording.seconds(edge(step)),
            end_s: recording.seconds(edge(step + 1)),
            busy_percent: totals.busy.percent(),
            busy_mhz: totals.mhz.get(),
            lowest_mhz: telling.filter_map(|point| point.mhz()).reduce(f64::min),
        }
    };
    (0..steps).map(step).collect()
}
