//! Tells a row that cannot be read from the workload's own output, and mends one that it broke.

use std::sync::LazyLock;

use regex::Regex;

use super::row::{Fields, Parsed, is_like_event, time_stamp};
use super::runs::Runs;

/// A name, then a running time and a percentage.
static TIMES: LazyLock<Regex> = LazyLock::new(|| {
    let (name, gap) = (r"([A-Za-z][\w./:=-]*)(?: \[\w+\])?", r"[ \t,;|]{1,8}");
    Regex::new(&format!(r"(?-u){name}{gap}(?:[\d.,]+%{gap})?\d+{gap}\d{{1,3}}[.,]\d\d(?:{gap}|$)"))
        .unwrap()
});

/// What the rows around a line are like.
pub struct Context<'a> {
    pub runs: &'a Runs,
    pub separator: Option<&'a str>,
    pub has_running_times: bool,
    pub is_under_title: bool,
}

impl Context<'_> {
    /// The row that the first columns of a broken one make with `rest`.
    pub fn rejoined(&self, broken: &str, rest: &str) -> Option<String> {
        self.beginnings(broken).into_iter().rev().find_map(|beginning| {
            let text = format!("{beginning}{rest}");
            if self.is_familiar_row(&text) {
                Some(text)
            } else {
                self.row_before_text(&text).map(String::from)
            }
        })
    }

    /// In the plain layout, a row is whole once its event is there.
    pub fn row_before_text<'t>(&self, text: &'t str) -> Option<&'t str> {
        let is_plain =
            self.separator.is_none() && !self.has_running_times && starts_with_time(text);
        is_plain
            .then(|| self.beginnings(text))?
            .into_iter()
            .map(str::trim_end)
            .find(|row| self.is_familiar_row(row))
    }

    /// The first column, the first two, and so on up to the event, each with the separator after it.
    fn beginnings<'t>(&self, text: &'t str) -> Vec<&'t str> {
        const MOST_COLUMNS: usize = 6;
        let mut fields = Fields { rest: text, separator: self.separator };
        let ends = std::iter::from_fn(|| fields.next().map(|_| text.len() - fields.rest.len()));
        ends.take(MOST_COLUMNS).filter(|&end| end < text.len()).map(|end| &text[..end]).collect()
    }

    fn is_familiar_row(&self, text: &str) -> bool {
        matches!(super::parse(text, self.separator), Some(Parsed::Row(row)) if self.runs.has_like(&row))
    }

    pub fn is_damaged_row(&self, text: &str) -> bool {
        if !text.contains(|c: char| c.is_ascii_digit())
            || text.starts_with('#')
            || text.contains("perf ")
        {
            return false;
        }
        if self.is_under_title {
            return self.runs.is_running()
                || !text.starts_with(char::is_alphabetic) && text.contains(char::is_alphabetic);
        }
        if !self.runs.is_running() {
            return false;
        }
        match self.separator {
            Some(separator) => {
                let fields = || text.split(separator).map(str::trim);
                let is_name = |field: &str| {
                    self.runs.has_seen(field)
                        || !field.contains(' ')
                            && field.starts_with(char::is_alphabetic)
                            && is_like_event(field)
                };
                starts_with_time(text) && text.contains(separator)
                    || fields().count() > 4 && fields().any(is_name)
            }
            // Where blanks separate, a further metric also begins with a time and a number.
            None if self.has_running_times => {
                TIMES.captures_iter(text).any(|found| is_like_event(&found[1]))
            }
            None => {
                let has_event = text.split_whitespace().any(|word| self.runs.has_seen(word));
                let has_time = || {
                    text.match_indices(|c: char| c.is_ascii_digit())
                        .any(|(at, _)| starts_with_time(&text[at..]))
                };
                self.runs.is_timed() && (starts_with_time(text) || has_event && has_time())
            }
        }
    }
}

pub fn starts_with_time(text: &str) -> bool {
    let length =
        text.bytes().take(24).take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    time_stamp(&text[..length]).is_some()
}
