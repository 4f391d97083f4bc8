//! Which sampled event a profile is of.

use pmulog_format::meta::Meaning;

use crate::dataset::Recording;
use crate::ingest::{Condition, Key, Tally};
use crate::report::labels::{self, By};
use crate::tables::{Column, EventRow, SampleTable::Samples};

pub struct Choice<'a> {
    pub recording: &'a Recording,
    /// One event, or the halves that sample it on each kind of core.
    pub events: Vec<&'a EventRow>,
}

impl<'a> Choice<'a> {
    fn new(recording: &'a Recording, name: Option<&str>) -> Option<Choice<'a>> {
        let sampled = || recording.events.iter().filter(|event| event.samples > 0);
        let is_named = |event: &&EventRow| {
            name.is_none_or(|name| {
                event.event == name || event.event.split([':', '/']).any(|word| word == name)
            })
        };
        let rank = |event: &&EventRow| {
            let meaning = event.meaning();
            (
                Some(&event.event[..]) == name,
                meaning == Some(Meaning::Cycles),
                meaning == Some(Meaning::CpuClock),
                event.samples,
                -event.event_id,
            )
        };
        let best = sampled().filter(is_named).max_by_key(rank)?;
        let is_half = |event: &EventRow| {
            event.pmu != best.pmu && have_one_meaning(event, best) && name != Some(&best.event)
        };
        let others = sampled()
            .filter(|event| event.event_id != best.event_id)
            .filter(|event| event.counter_id == best.counter_id || is_half(event));
        Some(Choice { recording, events: [best].into_iter().chain(others).collect() })
    }

    pub fn keys(&self, by: &[By]) -> Vec<Key> {
        labels::tally_keys(by, &[], Samples, self.recording)
    }

    pub fn tally(&self, by: &[By], extras: &[Key]) -> Tally {
        let ids = self.events.iter().map(|event| event.event_id.into());
        Tally::of(Samples, [&self.keys(by), extras].concat())
            .only(Condition::one_of(Column::EventId, ids))
    }
}

impl AsRef<Recording> for Choice<'_> {
    fn as_ref(&self) -> &Recording {
        self.recording
    }
}

fn have_one_meaning(a: &EventRow, b: &EventRow) -> bool {
    a.meaning.is_some() && a.meaning == b.meaning
}

/// For each recording that sampled what the first did. Periods of different events have different
/// units, and cannot be added.
pub fn choose<'a>(recordings: &[&'a Recording], name: Option<&str>) -> Vec<Choice<'a>> {
    let mut choices: Vec<_> =
        recordings.iter().filter_map(|recording| Choice::new(recording, name)).collect();
    if let Some(first) = choices.first().map(|choice| choice.events[0]) {
        let is_alike =
            |event: &EventRow| event.event == first.event || have_one_meaning(event, first);
        choices.retain(|choice| is_alike(choice.events[0]));
    }
    choices
}
