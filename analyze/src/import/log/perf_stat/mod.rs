//! Tells which lines are `perf stat`'s, and in which layout.

mod aligned;
mod damage;
mod describe;
mod json;
mod names;
mod number;
mod row;
mod runs;
mod separated;
mod series;
mod smi_cost;

use std::collections::VecDeque;

use anyhow::Result;

use super::doubts::Flaw;
use super::lines::Line;
use super::recording::Recording;
use super::{Output, nanoseconds};
use damage::{Context, starts_with_time};
use row::{Parsed, Row, Value, is_known_event, is_like_event};
use runs::Runs;

const TITLE: &str = "Performance counter stats for ";

#[derive(Default)]
pub struct PerfStat {
    runs: Runs,
    /// Rows that have neither a title nor times, such as `1234 cycles`. A workload may print such
    /// lines too, so they count only in a log that has nothing better, and one that is surely perf's.
    bare_runs: Runs,
    has_sure_bare_row: bool,
    untitled_footer: Option<u64>,
    /// That of the last row; `None` for blanks.
    separator: Option<String>,
    smi_header: Option<smi_cost::Header>,
    /// Whether there has been a title, the header of `-I`, or another line that announces them.
    awaits_rows: bool,
    /// Between a title and the elapsed time.
    is_under_title: bool,
    /// Whether the last row of this run gave its running time, as all its rows then do.
    has_running_times: bool,
    /// The last lines before a run. Only its first row tells what a damaged one looks like.
    passed_over: VecDeque<(u64, String)>,
    /// A line that begins as a row and goes on as something else.
    broken_row: Option<(u64, String)>,
    /// Where the row went that the line above belongs to.
    above: Option<Trust>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Sure,
    Bare,
}

impl PerfStat {
    /// Returns whether the line is perf's.
    pub fn read(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let above = self.above.take();
        if line.text.starts_with(['{', '"']) && self.read_json(line, output)? {
            return Ok(true);
        }
        if self.read_smi_cost(line, output)? {
            return Ok(true);
        }
        let usual = parse(line.text, self.separator.as_deref());
        if let Some(Parsed::Row(row)) = &usual
            && self.add(row, line, output)?
        {
            return Ok(true);
        }
        if self.read_broken_row(line, output)? || self.read_frame(line, output)? {
            return Ok(true);
        }
        match usual {
            Some(Parsed::Continuation(percent)) if above.is_some() => {
                let runs =
                    if above == Some(Trust::Sure) { &mut self.runs } else { &mut self.bare_runs };
                runs.amend_percent(percent);
                self.above = above;
                if !line.ended {
                    output.doubts.flaw(Flaw::Unended, line.number);
                }
                return Ok(true);
            }
            Some(Parsed::Continuation(_) | Parsed::Metric)
                if self.runs.is_running() && line.ended =>
            {
                return Ok(true);
            }
            _ => {}
        }
        if self.smi_header.is_none() && !self.runs.is_running() {
            self.imply_smi_header(line, output);
        }
        if self.read_smi_cost(line, output)? || self.read_in_other_layout(line, output)? {
            return Ok(true);
        }
        let is_damaged = self.context().is_damaged_row(line.text)
            || !line.ended && above.is_some() && !line.text.starts_with(char::is_lowercase);
        if is_damaged && line.ended && starts_with_time(line.text) {
            self.give_up_row(output);
            self.broken_row = Some((line.number, line.text.into()));
        } else if is_damaged {
            output.doubts.flaw(if line.ended { Flaw::Unreadable } else { Flaw::Cut }, line.number);
        } else if !self.runs.is_running() {
            const KEPT: usize = 16;
            self.passed_over.drain(..self.passed_over.len().saturating_sub(KEPT));
            self.passed_over.push_back((line.number, line.text.into()));
        }
        Ok(is_damaged)
    }

    /// perf writes a row in pieces, between and after which the workload can write its own text.
    fn read_broken_row(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let context = self.context();
        let joined =
            self.broken_row.as_ref().and_then(|(_, broken)| context.rejoined(broken, line.text));
        let is_joined = joined.is_some();
        let own = || {
            context.row_before_text(line.text).filter(|row| row.len() < line.text.trim_end().len())
        };
        let Some(text) = joined.or_else(|| own().map(String::from)).filter(|_| line.ended) else {
            return Ok(false);
        };
        let Some(Parsed::Row(row)) = parse(&text, self.separator.as_deref()) else {
            return Ok(false);
        };
        let broken = self.broken_row.take_if(|_| is_joined);
        let is_added = self.add(&row, Line { text: &text, ..line }, output)?;
        if !is_added && broken.is_some() {
            self.broken_row = broken;
        }
        Ok(is_added)
    }

    fn judge_passed_over(&mut self, output: &mut Output) {
        while let Some((number, text)) = self.passed_over.pop_front() {
            if !self.is_under_title && self.context().is_damaged_row(&text) {
                output.doubts.flaw(Flaw::Unreadable, number);
            }
        }
    }

    fn give_up_row(&mut self, output: &mut Output) {
        if let Some((number, _)) = self.broken_row.take() {
            output.doubts.flaw(Flaw::Unreadable, number);
        }
    }

    fn context(&self) -> Context<'_> {
        let PerfStat { runs, separator, has_running_times, is_under_title, .. } = self;
        Context {
            runs,
            separator: separator.as_deref(),
            has_running_times: *has_running_times,
            is_under_title: *is_under_title,
        }
    }

    pub fn finish(mut self, output: &mut Output) -> Result<Vec<Recording>> {
        self.leave_title(output);
        self.give_up_row(output);
        let recordings = self.runs.finish(output)?;
        if recordings.is_empty() && self.has_sure_bare_row {
            return self.bare_runs.finish(output);
        }
        if let Some(line) = self.untitled_footer {
            output.doubts.flaw(Flaw::NoTitle, line);
        }
        Ok(recordings)
    }

    fn imply_smi_header(&mut self, line: Line, output: &mut Output) {
        self.awaits_rows |= line.text.contains(" --smi-cost");
        match smi_cost::Header::implied_by(line.text) {
            Some((header, is_sure)) if is_sure || self.awaits_rows => {
                self.smi_header = Some(header)
            }
            Some(_) => {
                output.doubts.emptiness.get_or_insert_with(|| {
                    format!(
                        "line {} does not say what its numbers are; if `perf stat --smi-cost` printed it, put that command above it",
                        line.number
                    )
                });
            }
            None => {}
        }
    }

    fn read_smi_cost(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let Some(rows) = self.smi_header.as_ref().and_then(|header| header.rows(line.text)) else {
            return Ok(false);
        };
        if line.ended || line.text.ends_with([' ', ',', ';']) {
            rows.iter().try_for_each(|row| self.runs.add(row, line.number, output))?;
            self.judge_passed_over(output);
        } else {
            output.doubts.flaw(Flaw::Cut, line.number);
        }
        Ok(true)
    }

    fn read_json(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let mut label = String::new();
        let (row, has_value) = json::parse(line.text, &mut label);
        if has_value && row.percent.is_some() {
            self.runs.add(&row, line.number, output)?;
            self.above = Some(Trust::Sure);
        } else if line.text.contains("\"counter-value\"") {
            output.doubts.flaw(if line.ended { Flaw::Unreadable } else { Flaw::Cut }, line.number);
        } else if let Some(rows) = smi_cost::json_rows(line.text, row) {
            rows.iter().try_for_each(|row| self.runs.add(row, line.number, output))?;
        } else if self.runs.is_running() && !line.ended {
            output.doubts.flaw(Flaw::Cut, line.number);
        } else {
            return Ok(line.text.contains("\"metric"));
        }
        Ok(true)
    }

    /// Returns whether the row was taken.
    fn add(&mut self, row: &Row, line: Line, output: &mut Output) -> Result<bool> {
        let has_times = row.running_ns.is_some();
        if self.has_running_times && !has_times {
            return Ok(false);
        }
        let is_sure = has_times || row.time_ns.is_some();
        // Under a title, perf's padding tells a row from a sentence.
        let is_padded = || self.is_under_title && line.text.contains("   ");
        if !is_sure && self.broken_row.is_some() && self.runs.has_seen(row.event) {
            return Ok(false);
        }
        if !is_sure
            && !self.bare_runs.has_seen(row.event)
            && !is_padded()
            && !is_like_event(row.event)
        {
            return Ok(false);
        }
        // The first interval names the events, so a new word is the workload's.
        if !has_times
            && self.runs.is_past_first_interval(row)
            && !self.runs.has_like(row)
            && (self.runs.has_seen(row.event) || !is_like_event(row.event))
        {
            return Ok(false);
        }
        // Three or four columns of another table can look like those of `-x`.
        if row.time_ns.is_none() && has_times && !self.has_running_times && !is_plausible_start(row)
        {
            return Ok(false);
        }
        if !line.ended {
            if !self.is_whole(row, line.text) {
                return Ok(false);
            }
            output.doubts.flaw(Flaw::Unended, line.number);
        }
        self.has_running_times = has_times;
        if is_sure || self.is_under_title {
            self.runs.add(row, line.number, output)?;
            self.above = Some(Trust::Sure);
            self.give_up_row(output);
            self.judge_passed_over(output);
        } else {
            self.has_sure_bare_row = self.has_sure_bare_row
                || !matches!(row.value, Value::Number(_))
                || is_known_event(row.event);
            let added = self.bare_runs.add(row, line.number, output);
            added.or_else(|error| if self.has_sure_bare_row { Err(error) } else { Ok(()) })?;
            self.above = self.has_sure_bare_row.then_some(Trust::Bare);
            return Ok(self.has_sure_bare_row);
        }
        Ok(true)
    }

    /// Whether what is read from a last line without an end cannot have been cut.
    fn is_whole(&self, row: &Row, text: &str) -> bool {
        if row.running_ns.is_some() {
            // The last number may be the percentage, which has two decimals.
            return match text.as_bytes() {
                [.., b'.' | b',', b'0'..=b'9', b'0'..=b'9'] => true,
                [.., b'0'..=b'9'] | [.., b'0'..=b'9', b'.' | b','] => false,
                _ => true,
            };
        }
        let is_in_brackets = text.rfind(['(', '[']) > text.rfind([')', ']']);
        !is_in_brackets
            && (!text.ends_with(row.event)
                || self.runs.has_seen(row.event)
                || is_known_event(row.event))
    }

    /// Reads the lines around the rows.
    fn read_frame(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let text = line.text;
        if let Some((_, title)) = text.split_once(TITLE) {
            self.leave_title(output);
            self.runs.begin(Some(title.trim_end().trim_end_matches(':')), output)?;
            (self.is_under_title, self.awaits_rows, self.separator) = (true, true, None);
        } else if text.starts_with("# started on ") {
            self.leave_title(output);
            self.runs.begin(None, output)?;
            self.bare_runs.begin(None, output)?;
            self.awaits_rows = true;
        } else if let Some((elapsed, _)) = text.split_once(" seconds time elapsed") {
            let elapsed_ns = elapsed.split_whitespace().next().and_then(nanoseconds);
            if std::mem::take(&mut self.is_under_title) {
                self.runs.end(elapsed_ns, output)?;
            } else if self.bare_runs.is_running() {
                self.has_sure_bare_row = true;
                // Some releases print `--summary` without a title.
                if !self.runs.is_timed() {
                    self.untitled_footer.get_or_insert(line.number);
                }
                self.bare_runs.end(elapsed_ns, output)?;
            }
        } else if let Some(header) = smi_cost::Header::parse(text) {
            self.smi_header = Some(header);
            return Ok(true);
        } else if text.strip_prefix('#').is_some_and(|text| text.trim_start().starts_with("time "))
        {
            (self.awaits_rows, self.separator) = (true, None);
            return Ok(self.expect_rows(line, output));
        } else {
            let is_in_table = self.is_under_title && (text.contains(" (+") || text.contains(" (-"));
            return Ok(is_in_table
                || text.ends_with(" seconds user")
                || text.ends_with(" seconds sys"));
        }
        self.smi_header = None;
        Ok(self.expect_rows(line, output))
    }

    fn expect_rows(&mut self, line: Line, output: &mut Output) -> bool {
        output.doubts.emptiness.get_or_insert_with(|| {
            format!("perf stat's output at line {} has no counts; if it has only metrics, run perf with --no-metric-only", line.number)
        });
        self.has_running_times = false;
        true
    }

    fn leave_title(&mut self, output: &mut Output) {
        if std::mem::take(&mut self.is_under_title) && self.runs.is_running() {
            output.doubts.flaw(Flaw::NoFooter, self.runs.last_line());
        }
    }

    /// For the first row of a log, one that a spreadsheet has quoted, and one that follows the
    /// workload's own text on its line.
    fn read_in_other_layout(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let unquoted = separated::unquoted(line.text);
        let late_stamp = unquoted
            .match_indices([' ', '\t'])
            .map(|(at, _)| &unquoted[at + 1..])
            .find(|rest| starts_with_time(rest));
        for text in [Some(unquoted.trim_start()), late_stamp].into_iter().flatten() {
            let separators = || separated::candidates(text).map(Some).chain([None]);
            let rows = separators().filter_map(|separator| match parse(text, separator)? {
                Parsed::Row(row) => Some((separator, row)),
                _ => None,
            });
            let Some((separator, row)) = rows.min_by_key(|(_, row)| row.running_ns.is_none())
            else {
                continue;
            };
            let is_usual = separator == self.separator.as_deref();
            if is_usual && text == line.text {
                continue;
            }
            let usual = std::mem::replace(&mut self.separator, separator.map(String::from));
            if self.add(&row, Line { text, ..line }, output)? {
                return Ok(true);
            }
            self.separator = usual;
        }
        Ok(false)
    }
}

#[inline]
fn parse<'a>(text: &'a str, separator: Option<&str>) -> Option<Parsed<'a>> {
    match separator {
        Some(separator) => separated::parse(text, separator),
        None => aligned::parse(text),
    }
}

fn is_plausible_start(row: &Row) -> bool {
    row.percent.is_some_and(|percent| percent <= 100.0)
        && (is_like_event(row.event) || row.running_ns > Some(10_000) && row.percent == Some(100.0))
}
