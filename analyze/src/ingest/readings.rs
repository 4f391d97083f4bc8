//! The `counters` and `intervals` tables, a batch at a time.

use std::sync::Arc;

use anyhow::Result;

use super::Ingest;
use super::cells::{small, wide};
use super::intervals::{Deriver, is_input};
use crate::import::{Count, Reading};
use crate::tables::{BATCH_ROWS, CounterRow, EventRow, IntervalRow};

impl Ingest {
    /// The rows of the events that `wanted` picks by their id.
    pub fn counters(
        &self,
        wanted: impl Fn(i32) -> bool,
        emit: impl FnMut(&[CounterRow]) -> Result<()>,
    ) -> Result<()> {
        let names: Vec<Option<Arc<str>>> = self
            .events
            .iter()
            .map(|event| wanted(event.event_id).then(|| event.event[..].into()))
            .collect();
        if names.iter().all(Option::is_none) {
            return Ok(());
        }
        self.in_batches(
            |event| wanted(event.event_id),
            emit,
            |reading, rows| {
                let named =
                    |count: &Count| Some((*count, names.get(count.event as usize)?.clone()?));
                rows.extend(
                    reading
                        .counts
                        .iter()
                        .filter_map(named)
                        .map(|(count, name)| self.counter(reading, &count, name)),
                );
            },
        )
    }

    pub fn intervals(&self, emit: impl FnMut(&[IntervalRow]) -> Result<()>) -> Result<()> {
        let Some(deriver) = Deriver::new(self) else { return Ok(()) };
        self.in_batches(is_input, emit, |reading, rows| rows.extend(deriver.interval(reading)))
    }

    fn in_batches<R>(
        &self,
        wanted: impl Fn(&EventRow) -> bool,
        mut emit: impl FnMut(&[R]) -> Result<()>,
        add: impl Fn(&Reading, &mut Vec<R>),
    ) -> Result<()> {
        let mut rows = Vec::new();
        self.source.read_counters_of(
            &self.events.iter().map(wanted).collect::<Vec<_>>(),
            &mut |reading| {
                add(reading, &mut rows);
                if rows.len() >= BATCH_ROWS {
                    emit(&rows)?;
                    rows.clear();
                }
                Ok(())
            },
        )?;
        if rows.is_empty() { Ok(()) } else { emit(&rows) }
    }

    fn counter(&self, reading: &Reading, count: &Count, event: Arc<str>) -> CounterRow {
        let trusted = self.events[count.event as usize].self_test_passed != Some(false);
        CounterRow {
            time_ns: reading.time_ns as i64,
            duration_ns: wide(reading.duration_ns),
            cpu: small(reading.place.cpu),
            core: small(reading.place.core),
            package: small(reading.place.package),
            node: small(reading.place.node),
            event,
            event_id: count.event as i32,
            delta: wide(count.delta),
            enabled_ns: wide(count.enabled_ns),
            running_ns: wide(count.running_ns),
            coverage_percent: count.share().map(|share| 100.0 * share),
            value: count.value.filter(|_| trusted),
        }
    }
}
