//! From running totals to the counts of each interval.

use pmulog_format::meta::{Event, Role, Scope};
use rustc_hash::FxHashMap;

use super::{Count, Gap, Reading};

/// One read of a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub value: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

/// What a counter did between two reads, scaled by its own times.
pub fn count_between(index: u32, event: &Event, before: Total, now: Total) -> Count {
    let unit = event.scale.unwrap_or(1.0);
    if event.role == Role::Gauge {
        return Count { event: index, value: Some(now.value as f64 * unit), ..Count::default() };
    }
    let enabled_ns = now.enabled_ns.checked_sub(before.enabled_ns);
    let running_ns = now.running_ns.checked_sub(before.running_ns);
    // Times that go backwards mean that the counter was reset.
    let delta = enabled_ns.and(running_ns).and_then(|_| advance(before.value, now.value));
    let value = match (delta, enabled_ns, running_ns) {
        // A task may sleep throughout, but a whole CPU's counter whose time stands still is dead.
        (Some(0), Some(0), _) if event.scope == Scope::Cpus => None,
        (Some(delta), Some(enabled), Some(running)) => scale(delta, enabled, running),
        _ => None,
    };
    let value = value.map(|value| value * unit);
    Count { event: index, delta, enabled_ns, running_ns, coverage: None, value }
}

/// Adds a gap for each count in which [`count_between`] found that its counter was reset.
#[inline]
pub fn note_resets(reading: &Reading, gaps: &mut Vec<Gap>) {
    for count in &reading.counts {
        if count.delta.is_none() && count.value.is_none() && gaps.len() < Gap::LIMIT {
            gaps.push(Gap::reset(reading, count.event));
        }
    }
}

/// A count over the whole of the time that it was enabled; `None` if it never ran.
pub fn scale(delta: u64, enabled_ns: u64, running_ns: u64) -> Option<f64> {
    if running_ns >= enabled_ns {
        // This includes a task that slept throughout: it was never enabled, and truly did nothing.
        return Some(delta as f64);
    }
    let scaled = (u128::from(delta) * u128::from(enabled_ns)).checked_div(running_ns.into())?;
    Some(scaled as f64)
}

/// For each event, the first of those that count the same thing on different kinds of core. Two of
/// one name on one PMU are the same event counted twice, and stay apart.
pub fn counter_ids(events: &[Event]) -> Vec<usize> {
    let (mut occurrences, mut firsts) = (FxHashMap::default(), FxHashMap::default());
    let id = |(index, event): (usize, &'_ Event)| {
        let name = (event.name.clone(), event.role as u8);
        let occurrence = occurrences.entry((name.clone(), event.pmu.clone())).or_insert(0);
        *occurrence += 1;
        *firsts.entry((name, *occurrence)).or_insert(index)
    };
    events.iter().enumerate().map(id).collect()
}

/// How far a counter moved. One that went down either wrapped at a width that hardware has, from
/// near the top to near the bottom, or was reset, and then nobody knows.
pub fn advance(before: u64, now: u64) -> Option<u64> {
    now.checked_sub(before).or_else(|| {
        let mask =
            [32, 48, 64].map(|bits| u64::MAX >> (64 - bits)).into_iter().find(|&m| before <= m)?;
        Some(now.wrapping_sub(before) & mask).filter(|&delta| delta <= mask / 16)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(before: (u64, u64, u64), now: (u64, u64, u64)) -> Option<f64> {
        let total = |(value, enabled_ns, running_ns)| Total { value, enabled_ns, running_ns };
        let event = Event { role: Role::Counted, ..Event::default() };
        count_between(0, &event, total(before), total(now)).value
    }

    #[test]
    fn scales_by_the_times_of_the_interval() {
        assert_eq!(value((50, 100, 100), (1050, 500, 200)), Some(4000.0));
        assert_eq!(value((0, 0, 0), (1 << 60, 4 << 40, 1 << 40)), Some((1u64 << 62) as f64));
    }

    #[test]
    fn a_counter_that_never_ran_has_no_value() {
        assert_eq!(value((7, 100, 50), (7, 200, 50)), None);
    }

    #[test]
    fn tells_a_wrap_from_a_reset() {
        assert_eq!(value(((1 << 32) - 10, 0, 0), (5, 9, 9)), Some(15.0));
        assert_eq!(value(((1 << 48) - 10, 0, 0), (5, 9, 9)), Some(15.0));
        assert_eq!(value((1_000_000, 0, 0), (5, 9, 9)), None);
        assert_eq!(value((1 << 40, 0, 0), (5, 9, 9)), None);
        assert_eq!(value((10, 100, 100), (50, 9, 9)), None);
    }
}
