//! `perf stat --smi-cost`, which prints two metrics in place of the counts.

use super::row::{Fields, Row, Value, is_place, is_word};
use super::{json, number, separated};
use crate::import::log::is_digits;

/// The events that stand for the metrics, whatever a release calls them.
pub const SHARE: &str = "SMI cycles%";
pub const COUNT: &str = "SMI#";

const SHARE_NAMES: [&str; 2] = ["smi_cycles", SHARE];
const COUNT_NAMES: [&str; 2] = ["smi_num", COUNT];
/// What can stand before the metrics in their header.
const LEADING_WORDS: [&str; 12] = [
    "time", "cpu", "CPU", "cpus", "ctrs", "core", "cluster", "cache", "die", "socket", "node",
    "SMI",
];

pub struct Header {
    events: [&'static str; 2],
    separator: Option<String>,
}

/// Where one of the names begins and ends.
fn find(text: &str, names: [&str; 2]) -> Option<(usize, usize)> {
    names.iter().find_map(|name| text.find(name).map(|at| (at, at + name.len())))
}

impl Header {
    /// Other metrics, such as the clock speed, may follow the two.
    pub fn parse(text: &str) -> Option<Header> {
        let (share, count) = (find(text, SHARE_NAMES)?, find(text, COUNT_NAMES)?);
        let mut before = text[..share.0.min(count.0)].split(|c: char| !c.is_alphanumeric());
        let after =
            text[share.1.max(count.1)..].split(|c: char| c.is_alphanumeric() || c.is_whitespace());
        let separator = after.take(1).find(|text| !text.is_empty()).map(String::from);
        let events = if share < count { [SHARE, COUNT] } else { [COUNT, SHARE] };
        before
            .all(|word| word.is_empty() || LEADING_WORDS.contains(&word))
            .then_some(Header { events, separator })
    }

    /// perf 6.1 names the metrics only with `-A`. Also returns whether the row begins with a time or
    /// a place as perf spells them, without which any table might have it.
    pub fn implied_by(text: &str) -> Option<(Header, bool)> {
        let mut separators = separated::candidates(text).map(Some).chain([Some("\t"), None]);
        separators.find_map(|separator| {
            let mut fields = Fields { rest: text, separator };
            let lead = fields.lead();
            let (share, count) = (fields.next()?, fields.next()?);
            let share = if separator.is_some() { share } else { share.strip_suffix('%')? };
            let header = Header { events: [SHARE, COUNT], separator: separator.map(String::from) };
            // `-x` ends each column with its separator.
            let is_alone =
                separator.is_none_or(|last| text.ends_with(last) && fields.all(str::is_empty));
            (has_their_form(share, count) && is_alone)
                .then_some((header, lead.time_ns.is_some() || is_place(lead.label)))
        })
    }

    pub fn rows<'a>(&self, text: &'a str) -> Option<[Row<'a>; 2]> {
        let mut fields = Fields { rest: text, separator: self.separator.as_deref() };
        let lead = fields.lead();
        if is_place(lead.label) && !lead.label.starts_with("CPU") && lead.cpus.is_none() {
            return None;
        }
        let [first, second] = self.events.map(|event| row(lead, event, fields.next()?));
        Some([first?, second?]).filter(|_| fields.all(|other| !is_word(other)))
    }
}

/// No other metrics of perf's are a share with one decimal and then a whole number.
fn has_their_form(share: &str, count: &str) -> bool {
    let is_share = |(whole, tenths): (&str, &str)| is_digits(whole) && tenths.len() == 1;
    share.split_once(['.', ',']).is_some_and(is_share) && is_digits(count)
}

/// The rows of one line of `-j`.
pub fn json_rows<'a>(text: &'a str, lead: Row<'a>) -> Option<[Row<'a>; 2]> {
    let named = |names| Some(json::pairs(text).find(|(key, _)| find(key, names).is_some())?.1);
    let unnamed = || {
        let mut values =
            json::pairs(text).filter_map(|(key, value)| (key == "metric-value").then_some(value));
        let (share, count) = (values.next()?, values.next()?);
        (has_their_form(share, count) && values.all(str::is_empty)).then_some((share, count))
    };
    let (share, count) = named(SHARE_NAMES).zip(named(COUNT_NAMES)).or_else(unnamed)?;
    Some([row(lead, SHARE, share)?, row(lead, COUNT, count)?])
}

fn row<'a>(lead: Row<'a>, event: &'static str, text: &str) -> Option<Row<'a>> {
    let value = match text.trim_end_matches('%') {
        "" | "none" | "nan" | "-nan" => Value::NotCounted,
        text => Value::Number(number::whole(text)?),
    };
    Some(Row { event, value, unit: if event == SHARE { "%" } else { "" }, ..lead })
}
