//! `perf stat --smi-cost`, which prints two metrics in place of the counts.

use super::json;
use super::number;
use super::row::{Fields, Row, Value, is_word};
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

    /// perf 6.1 can leave the header out. No other metrics have this form.
    pub fn implied_by(text: &str) -> Option<Header> {
        let mut fields = Fields { rest: text, separator: None };
        fields.lead();
        let (share, count) = (fields.next()?.strip_suffix('%')?, fields.next()?);
        let has_one_decimal =
            share.split_once(['.', ',']).is_some_and(|(_, decimals)| decimals.len() == 1);
        (has_one_decimal && is_digits(count))
            .then_some(Header { events: [SHARE, COUNT], separator: None })
    }

    pub fn rows<'a>(&self, text: &'a str) -> Option<[Row<'a>; 2]> {
        let mut fields = Fields { rest: text, separator: self.separator.as_deref() };
        let lead = fields.lead();
        let [first, second] = self.events.map(|event| row(lead, event, fields.next()?));
        Some([first?, second?]).filter(|_| fields.all(|other| !is_word(other)))
    }
}

/// The rows of one line of `-j`.
pub fn json_rows<'a>(text: &'a str, lead: Row<'a>) -> Option<[Row<'a>; 2]> {
    let [share, count] = [(SHARE, SHARE_NAMES), (COUNT, COUNT_NAMES)].map(|(event, names)| {
        row(lead, event, json::pairs(text).find(|(key, _)| find(key, names).is_some())?.1)
    });
    Some([share?, count?])
}

fn row<'a>(lead: Row<'a>, event: &'static str, text: &str) -> Option<Row<'a>> {
    let value = match text.trim_end_matches('%') {
        "" | "none" | "nan" | "-nan" => Value::NotCounted,
        text => Value::Number(number::whole(text)?),
    };
    Some(Row { event, value, unit: if event == SHARE { "%" } else { "" }, ..lead })
}
