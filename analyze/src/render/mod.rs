//! Writes a report out. Nothing here knows a formula.

mod csv;
mod folded;
mod json;
mod markdown;
mod parquet;
mod terminal;
mod value;

use std::io::Write;

use anyhow::{Context, Result};

pub use folded::folded;
pub use markdown::schemas;
pub use terminal::printable;
pub use value::{Value, most_telling};

use crate::report::{Report, Table};
use json::Json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Parquet,
}

/// `table` picks one table, which a terminal then shows whole. CSV and Parquet hold only one, by
/// default the first.
pub fn write(
    report: &Report,
    format: Format,
    table: Option<&str>,
    is_terminal: bool,
    out: &mut impl Write,
) -> Result<()> {
    let named = |name: &str| {
        let names = || report.tables.iter().map(|table| table.name).collect::<Vec<_>>().join(", ");
        let table = if name == "findings" {
            Some(report.findings_table()?)
        } else {
            report.table(name).cloned()
        };
        table.with_context(|| {
            format!("this report has no table `{name}`; it has summary, findings, {}", names())
        })
    };
    let chosen: Option<Table> = table.map(named).transpose()?;
    let only = || chosen.as_ref().unwrap_or(&report.tables[0]).frame.clone();
    match (format, &chosen) {
        (Format::Table, None) => terminal::report(report, is_terminal, out),
        (Format::Table, Some(table)) => terminal::whole_table(table, is_terminal, out),
        (Format::Json, _) => {
            let tables = chosen
                .iter()
                .filter(|table| !["summary", "findings"].contains(&table.name))
                .cloned()
                .collect();
            let narrowed = chosen.as_ref().map(|_| Report { tables, ..report.clone() });
            serde_json::to_writer_pretty(&mut *out, &Json(narrowed.as_ref().unwrap_or(report)))
                .map_err(std::io::Error::from)?;
            Ok(writeln!(out)?)
        }
        (Format::Csv, _) => csv::write(&only(), out),
        (Format::Parquet, _) => parquet::write(&only(), out),
    }
}
