//! The rows of `perf stat -j`. They are not always JSON: numbers follow the locale, and some
//! releases leave out a comma or a brace.

use super::number;
use super::row::{Row, Value};
use crate::import::log::nanoseconds;

/// The keys and values of a line.
pub fn pairs(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (key, after) = until(until(rest, b'"')?.1, b'"')?;
        let after = after.trim_ascii_start().strip_prefix(':')?.trim_ascii_start();
        let value;
        (value, rest) = match after.strip_prefix('"') {
            Some(quoted) => until(quoted, b'"')?,
            None => {
                let (bare, rest) = after
                    .split_at(after.bytes().position(|byte| matches!(byte, b'"' | b'{' | b'}'))?);
                (bare.trim_end_matches([' ', ',']), rest)
            }
        };
        Some((key, value))
    })
}

#[inline]
fn until(text: &str, mark: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte == mark)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Whatever a line says of a row, and whether it has a value. `label` holds a CPU's label.
pub fn parse<'a>(text: &'a str, label: &'a mut String) -> (Row<'a>, bool) {
    let (mut row, mut value, mut cpu) = (Row::default(), None, None);
    for (key, text) in pairs(text) {
        match key {
            "interval" => row.time_ns = nanoseconds(text),
            "cpu" => cpu = Some(text),
            "core" | "cache" | "cluster" | "die" | "socket" | "node" | "thread" => row.label = text,
            "aggregate-number" | "counters" => row.cpus = text.parse().ok(),
            "counter-value" => value = Value::whole(text),
            "unit" => row.unit = text,
            "event" => row.event = text,
            "cgroup" => row.cgroup = text,
            "variance" => row.is_mean = true,
            "event-runtime" => row.running_ns = text.parse().ok(),
            "pcnt-running" => row.percent = number::whole(text),
            _ => {}
        }
    }
    if let Some(cpu) = cpu {
        label.clear();
        label.extend(["CPU", cpu]);
        row.label = label;
    }
    row.value = value.unwrap_or_default();
    (row, value.is_some() && !row.event.is_empty())
}
