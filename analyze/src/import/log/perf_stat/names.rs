//! The events and places that a log names, each kept once.

use anyhow::Result;
use pmulog_format::catalog::is_core_pmu;
use pmulog_format::limits;
use pmulog_format::meta::Meaning;
use rustc_hash::FxHashMap;

use super::row::{self, Row};
use super::smi_cost;
use crate::import::log::is_digits;
use crate::import::{EVENT_LIMIT, Place, cpu_number, meaning};

/// CPUs, cores and so on, and with `--per-thread` threads.
const LABEL_LIMIT: usize = 1 << 19;
const NAME_BYTES_LIMIT: usize = 1 << 10;

pub struct Name {
    pub event: String,
    pub cgroup: String,
    pub unit: String,
    /// Every CPU has one such counter, so the number that perf summed is a number of CPUs.
    pub is_on_each_cpu: bool,
    pub is_clock: bool,
    /// perf works it out itself, in one place, and leaves it out where it is 0.
    pub is_tool: bool,
}

pub struct Label {
    /// An index into the places.
    pub place: usize,
    pub is_thread: bool,
}

/// The usual key is the empty one. It is kept apart because comparing two empty strings, whose
/// pointers dangle, makes AVX-512's `memcmp` take a slow assist: a quarter of all parsing time.
#[derive(Default)]
struct Ids {
    of_empty: Option<u32>,
    of_others: FxHashMap<String, u32>,
}

impl Ids {
    #[inline]
    fn get(&self, key: &str) -> Option<u32> {
        if key.is_empty() { self.of_empty } else { self.of_others.get(key).copied() }
    }

    fn insert(&mut self, key: &str, id: u32) {
        if key.is_empty() {
            self.of_empty = Some(id);
        } else {
            self.of_others.insert(key.into(), id);
        }
    }
}

#[derive(Default)]
pub struct Names {
    pub names: Vec<Name>,
    pub labels: Vec<Label>,
    /// Each with the number of labels that stand for it.
    pub places: Vec<(Place, usize)>,
    /// By the event, then the cgroup.
    name_ids: FxHashMap<String, Ids>,
    label_ids: Ids,
    place_ids: FxHashMap<Place, usize>,
}

impl Names {
    pub fn has(&self, event: &str) -> bool {
        self.name_ids.contains_key(event)
    }

    pub fn has_like(&self, row: &Row) -> bool {
        self.find(row)
            .map(|id| &self.names[id as usize].unit)
            .is_some_and(|unit| row.unit.is_empty() || unit.is_empty() || unit == row.unit)
    }

    #[inline]
    fn find(&self, row: &Row) -> Option<u32> {
        self.name_ids.get(row.event)?.get(row.cgroup)
    }

    #[inline]
    pub fn name(&mut self, row: &Row) -> Result<u32> {
        let id = match self.find(row) {
            Some(id) => id,
            None => self.add_name(row)?,
        };
        // Old releases give no unit with a missing value, and none at all for the clocks.
        let name = &mut self.names[id as usize];
        if name.unit.is_empty() && (name.is_clock || !row.unit.is_empty()) {
            let has_fraction =
                || matches!(row.value, row::Value::Number(value) if value.fract() != 0.0);
            name.unit.push_str(if name.is_clock && has_fraction() { "msec" } else { row.unit });
        }
        Ok(id)
    }

    fn add_name(&mut self, row: &Row) -> Result<u32> {
        use Meaning::*;
        let bytes = row.event.len() + row.cgroup.len() + row.unit.len();
        limits::check("the length of an event's name", bytes as u64, NAME_BYTES_LIMIT)?;
        let id = limits::check("the number of events", self.names.len() as u64 + 1, EVENT_LIMIT)?
            as u32
            - 1;
        let meaning = meaning::of_name(row.event);
        self.names.push(Name {
            event: row.event.into(),
            cgroup: row.cgroup.into(),
            unit: String::new(),
            is_on_each_cpu: row.event == smi_cost::COUNT
                || core_type(row.event).is_none()
                    && matches!(
                        meaning,
                        Some(Cycles | RefCycles | CpuClock | Smi | Aperf | Mperf | Tsc)
                    ),
            is_clock: meaning == Some(CpuClock),
            is_tool: ["duration_time", "user_time", "system_time"]
                .iter()
                .any(|tool| row.event.starts_with(tool)),
        });
        self.name_ids.entry(row.event.into()).or_default().insert(row.cgroup, id);
        Ok(id)
    }

    #[inline]
    pub fn label(&mut self, label: &str) -> Result<u32> {
        match self.label_ids.get(label) {
            Some(id) => Ok(id),
            None => self.add_label(label),
        }
    }

    fn add_label(&mut self, label: &str) -> Result<u32> {
        limits::check("the length of a row's label", label.len() as u64, row::LABEL_BYTES)?;
        let id = limits::check("the number of threads", self.labels.len() as u64 + 1, LABEL_LIMIT)?
            as u32
            - 1;
        if let Some(digits) = label.strip_prefix("CPU").filter(|rest| is_digits(rest)) {
            cpu_number(digits.parse().unwrap_or(u64::MAX))?;
        }
        let place = row::place(label);
        let index = *self.place_ids.entry(place).or_insert_with(|| {
            self.places.push((place, 0));
            self.places.len() - 1
        });
        self.places[index].1 += 1;
        self.labels
            .push(Label { place: index, is_thread: !label.is_empty() && !row::is_place(label) });
        self.label_ids.insert(label, id);
        Ok(id)
    }
}

/// The PMU in `cpu_atom/cycles/`, on a machine with several kinds of core.
pub fn core_type(event: &str) -> Option<&str> {
    event.split_once('/').map(|(pmu, _)| pmu).filter(|&pmu| pmu != "cpu" && is_core_pmu(pmu))
}
