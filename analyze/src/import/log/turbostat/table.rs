//! The rows under one header.

use std::ops::Range;

use pmulog_format::meta::Role;

use super::columns::{Header, Key, Summary, cells};
use crate::import::Place;
use crate::import::log::lines::Line;
use crate::import::log::{is_digits, nanoseconds};

#[derive(Clone, Default)]
pub struct Row {
    pub line: u64,
    pub wall_ns: Option<u64>,
    pub place: Place,
    pub is_summary: bool,
    cells: Range<usize>,
}

impl Row {
    pub fn summary(&self) -> Row {
        Row { is_summary: true, ..self.clone() }
    }
}

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    /// NaN where turbostat had no value.
    cells: Vec<f64>,
}

impl Table {
    pub fn cells(&self, row: &Row) -> &[f64] {
        &self.cells[row.cells.clone()]
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.cells.clear();
    }

    pub fn push(&mut self, row: &Row, cells: &[f64]) {
        let start = self.cells.len();
        self.cells.extend(cells);
        self.rows.push(Row { cells: start..self.cells.len(), ..row.clone() });
    }

    /// Without a column for the place, nothing marks the summary row. The rows are a summary and
    /// its CPUs if the first follows from the rest, and otherwise the summaries of intervals.
    /// Returns `None` if no column can tell.
    pub fn is_one_interval(&self, header: &Header) -> Option<bool> {
        let [first, rest @ ..] = &self.rows[..] else { return None };
        let second = rest.first()?;
        // The summary has the time of the last CPU to be read.
        if let Some((first_ns, second_ns)) = first.wall_ns.zip(second.wall_ns) {
            return Some(second_ns <= first_ns);
        }
        if rest.iter().any(|row| row.cells.len() < first.cells.len()) {
            return Some(true);
        }
        let checks = header.columns.iter().zip(self.cells(first)).enumerate().filter_map(
            |(at, (column, &summary))| {
                let sum: f64 = rest.iter().map(|row| self.cells(row)[at]).sum();
                let is_whole = rest.iter().all(|row| self.cells(row)[at].fract() == 0.0);
                let (expected, rounding) = match column.summary {
                    Summary::Sum if summary > 0.0 || sum > 0.0 && header.sums_smis() => {
                        (sum, 0.01 * rest.len() as f64)
                    }
                    Summary::Mean => (sum / rest.len() as f64, if is_whole { 1.0 } else { 0.011 }),
                    _ => return None,
                };
                // The summary's rates are over a slightly different time.
                let slack = if column.event.role == Role::Counted { 0.0 } else { 0.005 * expected };
                Some((summary - expected).abs() <= rounding + slack)
            },
        );
        checks.reduce(|all, holds| all && holds)
    }
}

/// Reads a row, with its measurements into `values`. It may have too few.
#[inline]
pub fn parse(line: Line, header: &Header, values: &mut Vec<f64>) -> Option<Row> {
    let mut row = Row { line: line.number, ..Row::default() };
    let mut cells = cells(line.text, header.separator).peekable();
    for key in &header.keys {
        let cell = *cells.peek()?;
        match key {
            // Where it was left blank, the next cell is too short to be one.
            Key::TimeOfDay => row.wall_ns = Some(nanoseconds(cell).filter(|_| cell.len() >= 8)?),
            Key::Overhead => drop(cell.parse::<i64>().ok()?),
            _ if cell == "-" => row.is_summary = true,
            // Until 2014 the summary had blanks here, and began with a percentage.
            _ if cell.contains('.')
                && row.place == Place::default()
                && header.words.iter().any(|word| word == "%c0") =>
            {
                row.is_summary = true;
                break;
            }
            _ => {
                // An id that the kernel does not know is -1.
                let id = u32::try_from(cell.parse::<i64>().ok()?).ok();
                match key {
                    Key::Package => row.place.package = id,
                    Key::Node => row.place.node = id,
                    Key::Core => row.place.core = id,
                    Key::Cpu => row.place.cpu = Some(id?),
                    _ => {}
                }
            }
        }
        cells.next();
    }
    values.clear();
    for cell in cells {
        values.push(value(cell)? * header.columns.get(values.len())?.factor);
    }
    // The cells after an empty one would pass for those of the columns before.
    let is_shifted = values.len() < header.columns.len() && has_empty_cell(line.text, header);
    (!is_shifted).then_some(row)
}

fn has_empty_cell(text: &str, header: &Header) -> bool {
    let separator = header.separator.unwrap_or('\t');
    let inner = text.trim_end().trim_matches(separator).as_bytes();
    inner.windows(2).any(|pair| pair == [separator as u8; 2])
}

/// Whether a line would be a row but for its first cell, as where the workload wrote before it.
pub fn is_row_after_text(text: &str, header: &Header) -> bool {
    let mut others = cells(text, header.separator).skip(1);
    let numbers = others.try_fold(0, |numbers, cell| value(cell).map(|_| numbers + 1));
    let lengths = header.keys.len() + header.shortest..=header.keys.len() + header.columns.len();
    numbers.is_some_and(|numbers| numbers >= 2 && lengths.contains(&(numbers + 1)))
}

#[inline]
fn value(cell: &str) -> Option<f64> {
    const UNITS: [f64; 3] = [1.0, 10.0, 100.0];
    let (mut digits, mut mark) = (0u64, None);
    for (at, byte) in cell.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if at < 15 => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' | b',' if mark.is_none() && at > 0 => mark = Some(at),
            _ => return rare_value(cell),
        }
    }
    let unit = UNITS.get(mark.map_or(0, |at| cell.len() - 1 - at));
    unit.map(|unit| digits as f64 / unit).or_else(|| rare_value(cell))
}

fn rare_value(cell: &str) -> Option<f64> {
    if let Some(digits) = cell.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().map(|bits| bits as f64);
    }
    if is_digits(cell) {
        // A difference that went below zero is printed with or without its sign.
        return cell.parse::<u64>().ok().map(|count| count as i64 as f64);
    }
    if cell == "-" || cell == "(neg)" || cell.bytes().all(|byte| byte == b'*') {
        return Some(f64::NAN);
    }
    // turbostat prints two decimals at most, so three are a spreadsheet's thousands.
    let is_grouped = cell.rsplit_once('.').is_some_and(|(_, decimals)| decimals.len() == 3);
    cell.parse()
        .ok()
        .filter(|_| !is_grouped)
        .map(|value: f64| if value.is_finite() { value } else { f64::NAN })
}

/// Whether the last cell of a line without an end is whole, by the cell above it in `model`.
pub fn is_last_cell_whole(text: &str, model: &str, header: &Header) -> bool {
    let cells_of = |text| cells(text, header.separator);
    let Some((at, cell)) = cells_of(text).enumerate().last() else { return false };
    let Some(above) = cells_of(model).nth(at) else { return false };
    let decimals = |cell: &str| cell.split_once('.').map(|(_, decimals)| decimals.len());
    let is_gauge = at.checked_sub(header.keys.len()).is_some_and(|at| {
        header.columns.get(at).is_some_and(|column| column.event.role == Role::Gauge)
    });
    !text.ends_with(cell)
        || decimals(cell) == decimals(above)
            && (decimals(cell).is_some() || cell == "0" || is_gauge && cell.len() >= above.len())
}
