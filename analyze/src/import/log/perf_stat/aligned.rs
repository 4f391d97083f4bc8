//! Rows whose columns are set apart by blanks: perf's plain layout, and `-x` with a tab or space.

use super::number;
use super::row::{Fields, Parsed, Row, Value, is_like_event, is_word, move_unit};
use crate::import::log::is_digits;

pub fn parse(text: &str) -> Option<Parsed<'_>> {
    let mut fields = Fields { rest: text, separator: None };
    let mut row = fields.lead();
    let Some((value, after)) = Value::leading(fields.rest) else { return metric(fields.rest) };
    row.value = value;
    fields.rest = after.trim_ascii_start();
    // A unit follows its value at once.
    let lacks_unit = match after.len() - fields.rest.len() {
        0 => return None,
        blanks => blanks > 1,
    };
    let Some(first) = fields.attempt(name) else {
        // With `-x`, the line of a metric group has times and no event.
        let mut whole = Fields { rest: text, separator: None };
        whole.lead();
        return whole.times(&mut row).then_some(Parsed::Metric);
    };
    let second = fields.attempt(name);
    (row.unit, row.event, row.cgroup) = match (second, second.and_then(|_| fields.attempt(name))) {
        (None, _) if is_common_unit(first) => return None,
        (None, _) => ("", first, ""),
        (Some(event), Some(cgroup)) => (first, event, cgroup),
        (Some(event), None) if is_common_unit(first) => (first, event, ""),
        (Some(cgroup), None) if lacks_unit || is_like_event(first) => ("", first, cgroup),
        (Some(event), None) => (first, event, ""),
    };
    move_unit(&mut row);
    if !fields.times(&mut row) {
        if !fields.rest.is_empty() && !fields.rest.starts_with(['#', '(', '[']) {
            return None;
        }
        read_brackets(fields.rest, &mut row);
        // perf leaves out a percentage of 100.
        row.percent = row.percent.or(matches!(value, Value::Number(_)).then_some(100.0));
    }
    is_word(row.event).then_some(Parsed::Row(row))
}

fn is_common_unit(word: &str) -> bool {
    matches!(word, "msec" | "ns" | "Joules" | "MiB" | "Bytes")
}

/// A unit, a cgroup, or an event with any `(msec)` or `[pmu]` after it.
#[inline]
fn name<'a>(fields: &mut Fields<'a, '_>) -> Option<&'a str> {
    let start = *fields;
    let word = fields.next().filter(|word| is_word(word) || word.starts_with('/'))?;
    let has_suffix =
        fields.rest.starts_with("(msec)") || fields.rest.strip_prefix('[').is_some_and(is_word);
    Some(if has_suffix { fields.next().map(|_| fields.since(start))? } else { word })
}

fn metric(text: &str) -> Option<Parsed<'static>> {
    let mut row = Row::default();
    read_brackets(text, &mut row);
    if text.starts_with('#') || text.starts_with('(') && row.percent.is_some() {
        return Some(Parsed::Continuation(row.percent));
    }
    // A metric group, such as `TopdownL1 (cpu_core)`, and then a metric or only a percentage.
    let (group, _) = text.split_once(" # ").or(row.percent.and(text.rsplit_once('(')))?;
    let is_name = |word: &str| word.trim_start_matches('(').starts_with(char::is_alphabetic);
    (group.split_ascii_whitespace().count() <= 2 && group.split_ascii_whitespace().all(is_name))
        .then_some(Parsed::Metric)
}

/// The end of a line: `( +- 0.21% )`, and `(49.99%)`, `[49.99%]` or `(scaled from 49.99%)`. The
/// workload's own text may follow.
fn read_brackets(text: &str, row: &mut Row) {
    let opened = memchr::memchr2_iter(b'(', b'[', text.as_bytes()).map(|at| &text[at + 1..]);
    let percents =
        opened.filter_map(|rest| rest.split_once([')', ']'])?.0.trim_ascii().strip_suffix('%'));
    for percent in percents {
        let decimals = percent.bytes().rev().take_while(u8::is_ascii_digit).count();
        if percent.starts_with("+-") {
            row.is_mean = true;
        } else if decimals == 2 && !is_digits(percent) && row.percent.is_none() {
            row.percent = number::whole(percent.trim_start_matches("scaled from").trim_ascii());
        }
    }
}
