//! Tells which lines are turbostat's, and cuts its rows into intervals.
//!
//! An interval is passed on only when the next has been read, since that may tell how long it was.

mod columns;
mod preamble;
mod series;
mod table;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use pmulog_format::limits;
use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::Flaw;
use super::lines::Line;
use super::recording::Recording;
use super::{Output, RECORDING_LIMIT, nanoseconds};
use columns::{Header, cells};
use preamble::Preamble;
use series::{Series, Timing};
use table::{Row, Table};

const INTERVAL_CELLS_LIMIT: usize = 1 << 22;
const UNMARKED: &str = "The log has no CPU column, and its values do not tell intervals from CPUs. Each row was taken as an interval's summary.";

#[derive(Default)]
pub struct Turbostat {
    /// From the command line.
    interval_ns: Option<u64>,
    preamble: Preamble,
    is_in_preamble: bool,
    header: Option<Rc<Header>>,
    header_line: u64,
    /// The rows since the header or the summary.
    table: Table,
    /// The last line that began with a number and had no header above it.
    headless_line: u64,
    /// The text of the first of those rows, or of that line.
    first_row: String,
    cpus: FxHashSet<u32>,
    /// For a header without places, once known: whether each CPU has a row.
    has_cpu_rows: Option<bool>,
    is_guessed: bool,
    /// Where turbostat ran a command: for how long.
    own_ns: Option<u64>,
    held: Option<Held>,
    spare: Table,
    values: Vec<f64>,
    series: Vec<Series>,
    series_ids: FxHashMap<(Vec<String>, Option<String>), usize>,
    /// The header of the last interval that was passed on, and its series.
    current: Option<(Rc<Header>, usize)>,
}

/// A whole interval that waits for the next.
struct Held {
    header: Rc<Header>,
    table: Table,
    timing: Timing,
}

impl Turbostat {
    pub fn new(interval: Option<Duration>) -> Turbostat {
        let interval_ns = interval.and_then(|interval| interval.as_nanos().try_into().ok());
        Turbostat { interval_ns: interval_ns.filter(|&ns| ns > 0), ..Turbostat::default() }
    }

    /// Returns whether the line is turbostat's.
    #[inline]
    pub fn read(&mut self, line: Line, output: &mut Output) -> Result<bool> {
        let text = line.text;
        if text.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            if let Some(elapsed_ns) = elapsed_ns(text) {
                return self.read_elapsed(elapsed_ns, output).map(|()| true);
            } else if let Some(header) = self.header.clone() {
                return self.read_row(line, &header, output);
            } else if !self.is_in_preamble {
                self.headless_line = line.number;
                text.clone_into(&mut self.first_row);
                return Ok(false);
            }
        }
        let is_repeated = |header: &Rc<Header>| cells(text, header.separator).eq(&header.words);
        let is_begun = |header: &Rc<Header>| {
            cells(text, header.separator)
                .next()
                .is_some_and(|cell| header.words[0].starts_with(cell))
        };
        if self.header.as_ref().is_some_and(is_repeated) {
            self.end_table(true, output)?;
        } else if !line.ended && self.header.as_ref().is_some_and(is_begun) {
            output.doubts.flaw(Flaw::Cut, line.number);
        } else if let Some(header) = Header::parse(text) {
            self.begin_header(header, line.number, output)?;
        } else if let Some(preamble) = Preamble::begins(text) {
            self.end_run(output)?;
            (self.preamble, self.is_in_preamble, self.current) = (preamble, true, None);
            output.doubts.emptiness.get_or_insert_with(|| {
                format!("turbostat's output at line {} has no table", line.number)
            });
        } else if text.starts_with("turbostat: ")
            && (text.contains("reset") || text.contains("re-initialized"))
        {
            output.doubts.flaw(Flaw::Reset, line.number);
        } else if self.is_in_preamble || text.starts_with("CPUID(0):") {
            self.is_in_preamble = !text.contains("Performance counter stats");
            self.preamble.read(text);
            return Ok(self.is_in_preamble);
        } else if self.header.as_ref().is_some_and(|header| table::is_row_after_text(text, header))
        {
            output.doubts.flaw(Flaw::Unreadable, line.number);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub fn finish(mut self, output: &mut Output) -> Result<Vec<Recording>> {
        self.end_run(output)?;
        Ok(self.series.into_iter().map(Series::finish).collect())
    }

    fn begin_header(&mut self, header: Header, line: u64, output: &mut Output) -> Result<()> {
        let is_wrapped = self.header.as_ref().is_some_and(|above| above.separator.is_none())
            && self.header_line + 1 == line
            && header.keys.is_empty();
        ensure!(
            !is_wrapped,
            "line {line}: turbostat's header was wrapped onto this line; save the log without wrapping"
        );
        ensure!(
            header.is_in_order(),
            "line {line}: these columns are not in turbostat's order, which has CPU and the like first"
        );
        let above = Line { number: self.headless_line, text: &self.first_row, ended: true };
        if self.header.is_none()
            && above.number + 1 == line
            && table::parse(above, &header, &mut self.values).is_some()
            && self.values.len() >= header.shortest.max(1)
        {
            output.doubts.flaw(Flaw::NoHeader, above.number);
        }
        self.end_table(false, output)?;
        (self.header, self.header_line) = (Some(Rc::new(header)), line);
        (self.is_in_preamble, self.has_cpu_rows) = (false, None);
        output.doubts.emptiness =
            Some(format!("turbostat's header at line {line} has no rows under it"));
        Ok(())
    }

    /// Old releases print a command's time after its table, and new ones before.
    fn read_elapsed(&mut self, elapsed_ns: u64, output: &mut Output) -> Result<()> {
        let follows_table = !self.table.rows.is_empty() && self.own_ns.is_none();
        if follows_table {
            self.own_ns = Some(elapsed_ns);
        }
        self.end_run(output)?;
        self.own_ns = (!follows_table).then_some(elapsed_ns);
        Ok(())
    }

    fn read_row(&mut self, line: Line, header: &Rc<Header>, output: &mut Output) -> Result<bool> {
        let mut values = std::mem::take(&mut self.values);
        let mut row = table::parse(line, header, &mut values);
        if !line.ended {
            let is_whole =
                row.is_some() && table::is_last_cell_whole(line.text, &self.first_row, header);
            if !is_whole && values.pop().is_none() {
                row = None;
            }
            let has_all = is_whole && values.len() >= header.shortest;
            output.doubts.flaw(if has_all { Flaw::Unended } else { Flaw::Cut }, line.number);
        }
        let is_summary =
            row.as_ref().is_some_and(|row| row.is_summary) || self.has_cpu_rows == Some(false);
        let shortest =
            if is_summary && !header.has_places() { header.columns.len() } else { header.shortest };
        let is_row = match row.filter(|_| values.len() >= shortest || !line.ended) {
            Some(row) => self.add(row, &values, line.text, header, output).map(|()| true)?,
            None => {
                let numbers = cells(line.text, header.separator)
                    .filter(|cell| cell.parse::<f64>().is_ok())
                    .count();
                let is_damaged = line.ended
                    && numbers > (header.keys.len() + header.shortest).min(6) / 2
                    && !line.text.contains("  #");
                if is_damaged {
                    output.doubts.flaw(Flaw::Unreadable, line.number);
                }
                is_damaged || !line.ended
            }
        };
        self.values = values;
        Ok(is_row)
    }

    #[inline]
    fn add(
        &mut self,
        row: Row,
        values: &[f64],
        text: &str,
        header: &Rc<Header>,
        output: &mut Output,
    ) -> Result<()> {
        // Where headers and summaries were filtered out, only a CPU's return marks an interval.
        let is_back = row.place.cpu.is_some_and(|cpu| !self.cpus.insert(cpu));
        let is_too_long_for_cpus = !header.has_places() && self.table.rows.len() > limits::CPUS;
        if is_too_long_for_cpus {
            self.has_cpu_rows = Some(false);
        }
        if row.is_summary || is_back || self.has_cpu_rows == Some(false) {
            self.end_table(false, output)?;
            self.cpus.extend(row.place.cpu);
        }
        if self.table.rows.is_empty() {
            text.clone_into(&mut self.first_row);
        }
        let size = self.table.cell_count() + self.table.rows.len();
        limits::check("the number of values in one interval", size as u64, INTERVAL_CELLS_LIMIT)?;
        self.table.push(&row, values);
        Ok(())
    }

    fn end_run(&mut self, output: &mut Output) -> Result<()> {
        self.end_table(false, output)?;
        self.header = None;
        self.pass_on(None, output)
    }

    fn end_table(&mut self, header_repeats: bool, output: &mut Output) -> Result<()> {
        let Some(header) = self.header.clone().filter(|_| !self.table.rows.is_empty()) else {
            return Ok(());
        };
        self.cpus.clear();
        let mut table = std::mem::replace(&mut self.table, std::mem::take(&mut self.spare));
        if !header.has_places() {
            if self.has_cpu_rows.is_none() && table.rows.len() > 1 {
                // Only `--header_iterations` repeats the header among summaries.
                let told = table
                    .is_one_interval(&header)
                    .or((header_repeats || self.own_ns.is_some()).then_some(true));
                (self.has_cpu_rows, self.is_guessed) =
                    (Some(told.unwrap_or(false)), told.is_none());
            }
            if self.has_cpu_rows == Some(false) && table.rows.len() > 1 {
                return table.rows.iter().try_for_each(|row| {
                    let mut one = std::mem::take(&mut self.spare);
                    one.push(&row.summary(), table.cells(row));
                    self.hold(&header, one, output)
                });
            }
            table.rows[0].is_summary = true;
        }
        self.hold(&header, table, output)
    }

    fn hold(&mut self, header: &Rc<Header>, table: Table, output: &mut Output) -> Result<()> {
        let wall_ns = table.rows.iter().filter_map(|row| row.wall_ns).max();
        self.pass_on(wall_ns, output)?;
        let timing = Timing {
            wall_ns,
            own_ns: self.own_ns.take(),
            usual_ns: self.preamble.interval_ns.or(self.interval_ns),
        };
        self.held = Some(Held { header: header.clone(), table, timing });
        Ok(())
    }

    fn pass_on(&mut self, next_wall_ns: Option<u64>, output: &mut Output) -> Result<()> {
        let Some(Held { header, mut table, mut timing }) = self.held.take() else { return Ok(()) };
        let index = match &self.current {
            Some((current, index)) if Rc::ptr_eq(current, &header) => *index,
            _ => {
                let until_next_ns =
                    next_wall_ns.zip(timing.wall_ns).and_then(|(next, own)| next.checked_sub(own));
                timing.usual_ns = timing.usual_ns.or(until_next_ns.filter(|&ns| ns > 0));
                self.series_for(&header, timing)?
            }
        };
        if self.is_guessed {
            self.series[index].warn(UNMARKED);
        }
        self.series[index].add(&header, &table, timing, output)?;
        table.clear();
        (self.spare, self.current) = (table, Some((header, index)));
        Ok(())
    }

    fn series_for(&mut self, header: &Header, timing: Timing) -> Result<usize> {
        let likeness = (header.words.clone(), self.preamble.machine.cpu_id.clone());
        let index = *self.series_ids.entry(likeness).or_insert(self.series.len());
        if index == self.series.len() {
            limits::check(
                "the number of unlike runs in one log",
                index as u64 + 1,
                RECORDING_LIMIT,
            )?;
            self.series.push(Series::new(header, &self.preamble, timing)?);
        }
        Ok(index)
    }
}

/// From `10.012572 sec`.
#[inline]
fn elapsed_ns(text: &str) -> Option<u64> {
    let seconds = text.trim_ascii_end().strip_suffix(" sec")?;
    nanoseconds(seconds)
        .filter(|_| seconds.rsplit('.').next().is_some_and(|decimals| decimals.len() == 6))
}
