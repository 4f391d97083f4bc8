//! The headline figures: what each is called, and how much of a change in it matters.

use std::collections::BTreeMap;

use crate::report::Kind;

/// In the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    SmiRate,
    SmmShare,
    SmiMedian,
    SmiP99,
    BusyShare,
    BusySpeed,
    StolenShare,
    IdleShare,
    LoadMean,
    LoadP99,
    RemoteShare,
    SourceShare,
    SourceMedian,
    MispredictedEntries,
    BranchMissRate,
    BranchMissDensity,
    L1MissRate,
    L2MissRate,
    L3MissRate,
    FunctionShare,
    CountRate,
}

/// What is known of a figure's noise from the number of its samples alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Sampling {
    Unknown,
    /// A percentage of the samples.
    Share,
    /// A percentile, which needs this many samples to have five above it.
    Rank(f64),
}

pub struct Rule {
    pub report: Kind,
    /// As the report names it.
    column: &'static str,
    /// Runs of one workload differ in ways that neither shows by itself. So a change must pass this
    /// share of the larger value, and this size.
    pub least: (f64, f64),
    pub sampling: Sampling,
}

impl Metric {
    pub fn rule(self) -> Rule {
        use {Kind::*, Metric::*, Sampling::*};
        let (any, points, miss_rate) = ((0.1, 0.0), (0.05, 3.0), (0.1, 0.05));
        let (report, column, least, sampling) = match self {
            SmiRate => (Smi, "smis_per_s", any, Unknown),
            SmmShare => (Smi, "smm_percent", any, Unknown),
            SmiMedian => (Smi, "p50_us", any, Rank(10.0)),
            SmiP99 => (Smi, "p99_us", any, Rank(500.0)),
            BusyShare => (Freq, "busy_percent", points, Unknown),
            BusySpeed => (Freq, "busy_mhz", (0.03, 0.0), Unknown),
            StolenShare => (Freq, "steal_percent", points, Unknown),
            IdleShare => (Profile, "idle_percent", points, Unknown),
            FunctionShare => (Profile, "percent", points, Share),
            LoadMean => (Mem, "mean_cycles", any, Unknown),
            LoadP99 => (Mem, "p99_cycles", any, Rank(500.0)),
            RemoteShare => (Mem, "remote_percent", points, Share),
            SourceShare => (Mem, "sample_percent", points, Share),
            SourceMedian => (Mem, "p50_cycles", any, Rank(10.0)),
            MispredictedEntries => (Branch, "mispredicted_percent", miss_rate, Share),
            BranchMissRate => (Branch, "miss_percent", miss_rate, Unknown),
            BranchMissDensity => (Branch, "misses_per_kilo_instruction", any, Unknown),
            L1MissRate => (Cache, "l1_miss_percent", miss_rate, Unknown),
            L2MissRate => (Cache, "l2_miss_percent", miss_rate, Unknown),
            L3MissRate => (Cache, "l3_miss_percent", miss_rate, Unknown),
            CountRate => (Counters, "per_s", any, Unknown),
        };
        Rule { report, column, least, sampling }
    }

    /// The figure of a row of a table: a function, a source or an event.
    pub fn of(self, row: &str) -> Name {
        Name { row: row.into(), ..self.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub metric: Metric,
    /// Shares of different events are different figures.
    pub event: String,
    pub row: String,
}

impl From<Metric> for Name {
    fn from(metric: Metric) -> Name {
        Name { metric, event: String::new(), row: String::new() }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Name { event, row, .. }, column) = (self, self.metric.rule().column);
        match (row.is_empty(), event.is_empty()) {
            (true, _) => write!(formatter, "{column}"),
            (_, true) => write!(formatter, "{row}: {column}"),
            _ => write!(formatter, "{row} of {event}: {column}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub value: f64,
    /// How many samples or SMIs it rests on.
    pub samples: f64,
}

#[derive(Default)]
pub struct Figures(pub BTreeMap<Name, Figure>);

impl Figures {
    pub fn add(&mut self, name: impl Into<Name>, value: Option<f64>) {
        self.add_sampled(name, value, f64::INFINITY);
    }

    pub fn add_sampled(&mut self, name: impl Into<Name>, value: Option<f64>, samples: f64) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            self.0.entry(name.into()).or_insert(Figure { value, samples });
        }
    }

    /// A row that got none of the samples is not listed, and its share is 0.
    pub fn get(&self, name: &Name) -> Option<Figure> {
        let unlisted = || {
            let (other, figure) =
                self.0.range(Name { row: String::new(), ..name.clone() }..).next()?;
            let is_sibling = (other.metric, &other.event) == (name.metric, &name.event);
            let is_share = name.metric.rule().sampling == Sampling::Share;
            (is_sibling && is_share).then_some(Figure { value: 0.0, ..*figure })
        };
        self.0.get(name).copied().or_else(unlisted)
    }
}
