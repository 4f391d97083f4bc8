//! The rows of `perf stat -x`. perf quotes nothing, so the separator can also be a decimal comma,
//! or part of an event's name.
//!
//! ```text
//! up to 3.13   value, event
//! up to 4.0    value, unit, event
//! since        value, unit, event, running time, percentage, metric, its unit
//! ```

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::row::{Fields, Parsed, Value, is_word, move_unit};
use crate::import::log::is_digits;

/// What might separate the columns of a line. Since 4.1, the separator stands between two numbers.
pub fn candidates(text: &str) -> impl Iterator<Item = &str> {
    const LONGEST: usize = 8;
    const MOST: usize = 6;
    let mut found = Vec::new();
    let between_numbers = text.split(|c: char| c.is_ascii_digit()).skip(1).map(str::trim);
    for candidate in
        between_numbers.filter(|text| (1..=LONGEST).contains(&text.len()) && *text != ".")
    {
        if !found.contains(&candidate) {
            found.push(candidate);
        }
        if found.len() > 4 * MOST {
            break;
        }
    }
    found.sort_by_key(|candidate| candidate.len());
    found.truncate(MOST);
    found.into_iter().chain([",", ";", "|", ":"].into_iter().filter(|usual| text.contains(usual)))
}

/// Without a spreadsheet's quotes, or the commas between thousands that they guard.
pub fn unquoted(text: &str) -> String {
    static GROUPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)"\d{1,3}(,\d{3})+(\.\d+)?""#).unwrap());
    if !text.contains('"') {
        return text.into();
    }
    GROUPED.replace_all(text, |number: &Captures| number[0].replace(',', "")).replace('"', "")
}

pub fn parse<'a>(text: &'a str, separator: &str) -> Option<Parsed<'a>> {
    let mut fields = Fields { rest: text, separator: Some(separator) };
    let mut row = fields.lead();
    let at_value = fields;
    let mut value = fields.next()?;
    if value.is_empty() {
        return fields.take(2).all(|field| !is_word(field)).then_some(Parsed::Metric);
    }
    if separator == ","
        && fields
            .attempt(|fields| {
                fields.next().filter(|next| matches!(next.len(), 2 | 6) && is_digits(next))
            })
            .is_some()
    {
        value = fields.since(at_value);
    }
    row.value = Value::whole(value)?;

    let first = name(&mut fields)?;
    if fields.rest.is_empty() || fields.times(&mut row) {
        row.event = first;
    } else {
        let at_event = fields;
        (row.unit, row.event) = (first, name(&mut fields)?);
        let is_in_names = matches!(separator, ":" | "/" | "-" | "_" | "=");
        while !fields.rest.is_empty() && !fields.times(&mut row) {
            let piece = fields.next()?;
            if is_in_names {
                row.event = fields.since(at_event);
            } else if row.cgroup.is_empty() && !is_digits(piece) {
                row.cgroup = piece;
            } else if !piece.is_empty() {
                return None;
            }
        }
    }
    move_unit(&mut row);
    let is_unit = row.unit.is_empty() || is_word(row.unit) && !row.unit.contains([',', ';', '|']);
    let is_name = is_word(row.event)
        && (row.running_ns.is_some()
            || !row
                .event
                .split('/')
                .next()
                .is_some_and(|head| head.contains([',', ';', '|', ' '])));
    (is_unit && is_name).then_some(Parsed::Row(row))
}

/// A field, or those that make up `cpu/event=1,umask=2/`.
#[inline]
fn name<'a>(fields: &mut Fields<'a, '_>) -> Option<&'a str> {
    let start = *fields;
    let first = fields.next()?;
    let is_open = first.bytes().filter(|&byte| byte == b'/').count() == 1;
    let close = |fields: &mut Fields| {
        let mut terms = fields.take_while(|term| is_word(term));
        terms
            .find(|term| term.contains('/'))
            .filter(|term| term.matches('/').count() == 1)
            .map(drop)
    };
    Some(if is_open && fields.attempt(close).is_some() { fields.since(start) } else { first })
}
