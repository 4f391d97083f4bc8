//! A report for reading: findings, the summary, then the head of each table.

use std::io::Write;

use anyhow::Result;
use comfy_table::{Attribute, Cell, CellAlignment, Color, ContentArrangement, presets};
use polars::prelude::{Column, DataType};

use super::{Value, most_telling};
use crate::report::{Finding, Level, Report, Table, words};

const LONGEST_TEXT: usize = 56;
const BAR_CELLS: f64 = 12.0;
const UNITS: [(&str, &str); 8] = [
    ("per_kilo_instruction", "/ 1k instr"),
    ("per_s", "/ s"),
    ("percent", "%"),
    ("mhz", "MHz"),
    ("us", "µs"),
    ("mb", "MB"),
    ("watts", "W"),
    ("cycles", "cyc"),
];
/// Whole numbers that name something, and so take no commas.
const IDENTIFIERS: [&str; 6] = ["pid", "tid", "line", "_id", "_ns", "config1"];

/// Names from a recording must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
        .collect()
}

fn heading(name: &str) -> String {
    let with_unit = |(suffix, unit): &(&str, &str)| {
        Some(format!(
            "{}{unit}",
            name.strip_suffix(suffix).filter(|stem| stem.ends_with('_') || *suffix == "mhz")?
        ))
    };
    printable(&UNITS.iter().find_map(with_unit).unwrap_or_else(|| name.into()).replace('_', " "))
}

fn text(value: Value, name: &str) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Flag(flag) => if flag { "yes" } else { "no" }.into(),
        Value::Whole(number) if IDENTIFIERS.iter().any(|end| name.ends_with(end)) => {
            number.to_string()
        }
        Value::Whole(number) => words::count(number),
        Value::Real(seconds) if name.ends_with("_s") && !name.ends_with("per_s") => {
            format!("{seconds:.3}")
        }
        Value::Real(percent)
            if name.ends_with("percent") && !(1e-6..0.1).contains(&percent.abs()) =>
        {
            format!("{percent:.2}")
        }
        Value::Real(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            words::count(number as i64)
        }
        Value::Real(number) => words::figure(number),
        Value::Address(address) => format!("{address:#x}"),
        Value::Text(text) => printable(text),
    }
}

/// Paths and stacks end in what matters; other names start with it.
fn shortened(text: String, name: &str) -> String {
    let excess = text.chars().count().saturating_sub(LONGEST_TEXT);
    match name {
        "mapping" => {
            text.rsplit('/').next().unwrap_or_default().chars().take(LONGEST_TEXT).collect()
        }
        _ if excess == 0
            || ["reason", "formula", "record_with", "likely_cause", "absent_reason"]
                .contains(&name) =>
        {
            text
        }
        "stack" | "data_mapping" => {
            ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect()
        }
        _ => text.chars().take(LONGEST_TEXT - 1).chain(['…']).collect(),
    }
}

/// From 0 to the largest value; NaN is a blank.
fn sparkline(values: &[f64]) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let largest = values.iter().copied().fold(0.0, f64::max);
    values
        .iter()
        .map(|value| {
            if value.is_nan() {
                ' '
            } else {
                LEVELS[((value / largest * 7.0).round() as usize).min(7)]
            }
        })
        .collect()
}

fn grid(is_terminal: bool) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    if !is_terminal {
        grid.force_no_tty();
    }
    // A terminal that was never given a size says that it has no columns.
    if grid.width().is_some_and(|columns| columns < 40) {
        grid.set_width(80);
    }
    grid
}

fn print(mut grid: comfy_table::Table, out: &mut impl Write) -> Result<()> {
    for column in grid.column_iter_mut() {
        column.set_padding((2, 0));
    }
    Ok(writeln!(out, "{}", grid.trim_fmt())?)
}

fn findings<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    is_terminal: bool,
    out: &mut impl Write,
) -> Result<()> {
    let mut grid = grid(is_terminal);
    grid.set_content_arrangement(ContentArrangement::Dynamic);
    for finding in findings {
        let colour = match finding.level {
            Level::Warning => Color::Red,
            Level::Notice => Color::Yellow,
            Level::Result => Color::Green,
            Level::Note => Color::DarkGrey,
        };
        grid.add_row([
            Cell::new(finding.level.name()).fg(colour),
            Cell::new(printable(&finding.text)),
        ]);
    }
    if !grid.is_empty() {
        print(grid, out)?;
        writeln!(out)?;
    }
    Ok(())
}

fn summary(summary: &Table, is_terminal: bool, out: &mut impl Write) -> Result<()> {
    let mut grid = grid(is_terminal);
    grid.set_content_arrangement(ContentArrangement::Dynamic);
    for column in summary.frame.columns().iter().filter(|column| column.null_count() == 0) {
        grid.add_row([
            Cell::new(heading(column.name())).add_attribute(Attribute::Dim),
            Cell::new(text(Value::at(column, 0), column.name())),
        ]);
    }
    print(grid, out)?;
    Ok(writeln!(out)?)
}

fn rows(
    table: &Table,
    rows: &[usize],
    columns: &[&Column],
    is_brief: bool,
    is_terminal: bool,
    out: &mut impl Write,
) -> Result<()> {
    let mut grid = grid(is_terminal);
    let sketches = table
        .sketches
        .as_ref()
        .filter(|(_, sketches)| sketches.iter().flatten().any(|value| !value.is_nan()));
    let headings = columns
        .iter()
        .map(|column| heading(column.name()))
        .chain(sketches.map(|(name, _)| (*name).into()));
    grid.set_header(headings.map(|name| Cell::new(name).add_attribute(Attribute::Bold)));
    let bars = table.bar.and_then(|name| table.frame.column(name).ok()).filter(|_| is_brief);
    let length = |row: usize| Value::at(bars?, row).number();
    let longest = rows.iter().filter_map(|&row| length(row)).fold(0.0, f64::max);
    for &row in rows {
        let cell = |column: &&Column| {
            let text = text(Value::at(column, row), column.name());
            if is_brief { shortened(text, column.name()) } else { text }
        };
        let sketch = sketches.map(|(_, sketches)| {
            sketches.get(row).map_or(String::new(), |values| sparkline(values))
        });
        let bar =
            length(row).map(|length| "█".repeat((length / longest * BAR_CELLS).round() as usize));
        grid.add_row(columns.iter().map(cell).chain(sketch).chain(bar));
    }
    for (own, column) in grid.column_iter_mut().zip(columns) {
        if ![DataType::String, DataType::Boolean].contains(column.dtype()) {
            own.set_cell_alignment(CellAlignment::Right);
        }
    }
    print(grid, out)
}

pub fn whole_table(table: &Table, is_terminal: bool, out: &mut impl Write) -> Result<()> {
    let (all, columns): (Vec<_>, Vec<_>) =
        ((0..table.frame.height()).collect(), table.frame.columns().iter().collect());
    rows(table, &all, &columns, false, is_terminal, out)
}

fn brief_table(table: &Table, is_terminal: bool, out: &mut impl Write) -> Result<()> {
    let height = table.frame.height();
    let mut chosen = most_telling(table, table.brief_rows);
    chosen.sort_unstable();
    let has_values =
        |column: &&Column| chosen.iter().any(|&row| Value::at(column, row) != Value::Null);
    let columns: Vec<&Column> = table
        .frame
        .columns()
        .iter()
        .filter(|column| !table.detail.contains(&column.name().as_str()))
        .filter(has_values)
        .collect();
    writeln!(out, "{}: {}", table.name, table.help)?;
    rows(table, &chosen, &columns, true, is_terminal, out)?;
    if height > chosen.len() {
        let by =
            table.brief_by.map_or(String::new(), |name| format!(", lower in {}", heading(name)));
        writeln!(
            out,
            "  … and {} more{by}: --table {}",
            words::count((height - chosen.len()) as i64),
            table.name
        )?;
    }
    Ok(writeln!(out)?)
}

pub fn report(report: &Report, is_terminal: bool, out: &mut impl Write) -> Result<()> {
    findings(
        report.findings.iter().filter(|finding| finding.level != Level::Note),
        is_terminal,
        out,
    )?;
    summary(&report.summary, is_terminal, out)?;
    for table in
        report.tables.iter().filter(|table| table.brief_rows > 0 && table.frame.height() > 0)
    {
        brief_table(table, is_terminal, out)?;
    }
    findings(
        report.findings.iter().filter(|finding| finding.level == Level::Note),
        is_terminal,
        out,
    )
}
