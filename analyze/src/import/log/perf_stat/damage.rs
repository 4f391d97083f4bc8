//! Tells a row that cannot be read from the workload's own output.

use std::sync::LazyLock;

use regex::Regex;

use super::row::{is_like_event, time_stamp};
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
