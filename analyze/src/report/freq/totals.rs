//! One interval of a clock, and means over many.

/// The weight of a speed whose busy share is unknown, or was logged as 0.00.
const LEAST_BUSY: f64 = 1e-9;

/// One interval. There are millions, so NaN stands for what is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub end_ns: i64,
    /// A second, in an input without times.
    pub duration_ns: i64,
    pub(super) busy: f64,
    pub(super) mhz: f64,
    pub(super) avg_mhz: f64,
    pub(super) steal: f64,
}

fn known(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value)
}

impl Point {
    pub fn start_ns(&self) -> i64 {
        self.end_ns.saturating_sub(self.duration_ns)
    }

    pub fn middle_ns(&self) -> i64 {
        self.start_ns().midpoint(self.end_ns)
    }

    /// From 0 to 1.
    pub fn busy(&self) -> Option<f64> {
        known(self.busy)
    }

    pub fn mhz(&self) -> Option<f64> {
        known(self.mhz)
    }

    /// How much its speed counts.
    pub fn busy_ns(&self) -> f64 {
        self.duration_ns as f64 * self.busy.max(LEAST_BUSY)
    }
}

/// A mean of values with weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: f64) {
        if !value.is_nan() {
            self.merge(Mean { sum: value * weight, weight });
        }
    }

    fn merge(&mut self, other: Mean) {
        (self.sum, self.weight) = (self.sum + other.sum, self.weight + other.weight);
    }

    pub fn get(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }

    pub fn percent(self) -> Option<f64> {
        self.get().map(|share| 100.0 * share)
    }
}

/// Speeds are weighted by busy time, and the rest by time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub busy: Mean,
    pub mhz: Mean,
    pub avg_mhz: Mean,
    pub steal: Mean,
}

impl Totals {
    pub fn add(&mut self, point: &Point) {
        let duration_ns = point.duration_ns as f64;
        self.busy.add(point.busy, duration_ns);
        self.mhz.add(point.mhz, point.busy_ns());
        self.avg_mhz.add(point.avg_mhz, duration_ns);
        self.steal.add(point.steal, duration_ns);
    }

    pub fn of<'a>(points: impl IntoIterator<Item = &'a Point>) -> Totals {
        let mut totals = Totals::default();
        points.into_iter().for_each(|point| totals.add(point));
        totals
    }

    pub fn merged<'a>(each: impl IntoIterator<Item = &'a Totals>) -> Totals {
        let mut all = Totals::default();
        for own in each {
            all.busy.merge(own.busy);
            all.mhz.merge(own.mhz);
            all.avg_mhz.merge(own.avg_mhz);
            all.steal.merge(own.steal);
        }
        all
    }
}
