//! One CPU's clock over time, by the best method that it has.

use std::collections::BTreeMap;

use super::totals::{Mean, Point, Totals};
use crate::ingest::Method;

pub struct Clock {
    /// `None` for tasks, and for a log's sums over CPUs.
    pub cpu: Option<i32>,
    /// How many CPUs it stands for.
    pub cpus: f64,
    pub method: Method,
    /// In the order of time.
    pub points: Vec<Point>,
    pub totals: Totals,
    /// The windows of the kernel's accounting, where a better method was recorded beside it.
    accounting: Vec<Point>,
}

/// A clock over some stretch of time, without its intervals.
#[derive(Clone, Copy)]
pub struct Summed {
    pub cpu: Option<i32>,
    pub method: Method,
    pub totals: Totals,
    /// What the kernel's accounting says, where it was recorded.
    pub accounted: Option<Totals>,
}

fn within(points: &[Point], (start_ns, end_ns): (i64, i64)) -> &[Point] {
    let before = |time_ns| points.partition_point(|point| point.middle_ns() < time_ns);
    &points[before(start_ns)..before(end_ns).max(before(start_ns))]
}

impl Clock {
    pub fn new(
        cpu: Option<i32>,
        cpus: f64,
        mut each: BTreeMap<Method, Vec<Point>>,
    ) -> Option<Clock> {
        each.values_mut().for_each(|points| points.sort_by_key(|point| point.end_ns));
        let (method, mut points) = each.pop_first()?;
        let accounting = each.remove(&Method::KernelAccounting).unwrap_or_default();
        for point in &mut points {
            let middle_ns = point.middle_ns();
            let window =
                accounting.get(accounting.partition_point(|window| window.end_ns < middle_ns));
            if let Some(window) = window.filter(|window| window.start_ns() <= middle_ns) {
                (point.busy, point.steal) = (point.busy().unwrap_or(window.busy), window.steal);
            }
            point.busy = point.busy().unwrap_or((point.avg_mhz / point.mhz).clamp(0.0, 1.0));
            if method == Method::Probed {
                point.avg_mhz = point.busy * point.mhz;
            }
        }
        let clock = Clock { cpu, cpus, method, points, totals: Totals::default(), accounting };
        Some(Clock { totals: clock.sum(&clock.points, &clock.accounting), ..clock })
    }

    /// The intervals whose middle lies in a span.
    pub fn within(&self, start_ns: i64, end_ns: i64) -> &[Point] {
        within(&self.points, (start_ns, end_ns))
    }

    /// Over a span, or over all its time.
    pub fn summed(&self, span: Option<(i64, i64)>) -> Summed {
        let accounting = span.map_or(&self.accounting[..], |span| within(&self.accounting, span));
        let totals =
            span.map_or(self.totals, |span| self.sum(within(&self.points, span), accounting));
        let accounted = match self.method {
            Method::KernelAccounting => Some(totals),
            _ => (!accounting.is_empty()).then(|| Totals::of(accounting)),
        };
        Summed { cpu: self.cpu, method: self.method, totals, accounted }
    }

    fn sum(&self, points: &[Point], accounting: &[Point]) -> Totals {
        let mut totals = Totals::of(points);
        // The probe's intervals are short, and do not tile the accounting's windows.
        if self.method >= Method::Probed && !accounting.is_empty() {
            let accounted = Totals::of(accounting);
            (totals.busy, totals.steal) = (accounted.busy, accounted.steal);
            if let Some(mhz) = totals.mhz.get().filter(|_| self.method == Method::Probed) {
                totals.avg_mhz = Mean { sum: mhz * totals.busy.sum, ..totals.busy };
            }
        }
        for mean in [&mut totals.busy, &mut totals.mhz, &mut totals.avg_mhz, &mut totals.steal] {
            *mean = Mean { sum: mean.sum * self.cpus, weight: mean.weight * self.cpus };
        }
        totals
    }
}
