//! What a report is made of.

use anyhow::Result;
use itertools::Itertools;
use polars::prelude::{AnyValue, Column, DataFrame};

use crate::dataset::Recording;
use crate::tables::Row;

#[derive(Clone, Debug)]
pub struct Report {
    /// One row.
    pub summary: Table,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The main one first.
    pub tables: Vec<Table>,
}

impl Report {
    pub fn new<S: Row>(
        summary: S,
        mut findings: Vec<Finding>,
        tables: Vec<Table>,
    ) -> Result<Report> {
        Finding::arrange(&mut findings);
        Ok(Report { summary: Table::of(&[summary])?, findings, tables })
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().chain([&self.summary]).find(|table| table.name == name)
    }

    pub fn findings_table(&self) -> Result<Table> {
        let (levels, texts): (Vec<_>, Vec<_>) =
            self.findings.iter().map(|finding| (finding.level.name(), &finding.text[..])).unzip();
        Ok(Table::new("findings", "Worst first.", polars::df!("level" => levels, "text" => texts)?))
    }

    /// A number in the summary.
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.summary.frame.column(name).ok()?.get(0).ok().as_ref().and_then(AnyValue::extract)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The data is incomplete or in doubt.
    Warning,
    /// Something about the machine or the program deserves a look.
    Notice,
    /// The report's answer in a sentence.
    Result,
    /// How to read the figures.
    Note,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::Warning => "warning",
            Level::Notice => "notice",
            Level::Result => "result",
            Level::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

impl Finding {
    pub fn warning(text: impl Into<String>) -> Finding {
        Finding { level: Level::Warning, text: text.into() }
    }

    pub fn notice(text: impl Into<String>) -> Finding {
        Finding { level: Level::Notice, text: text.into() }
    }

    pub fn result(text: impl Into<String>) -> Finding {
        Finding { level: Level::Result, text: text.into() }
    }

    pub fn note(text: impl Into<String>) -> Finding {
        Finding { level: Level::Note, text: text.into() }
    }

    /// Worst first, and each once.
    pub fn arrange(findings: &mut Vec<Finding>) {
        *findings = findings.drain(..).unique().sorted_by_key(|finding| finding.level).collect();
    }

    /// Says whose finding it is, where there is more than one recording.
    pub fn about(mut self, recording: &Recording, among: usize) -> Finding {
        if among > 1 && self.level != Level::Note {
            self.text = format!("{}: {}", recording.name(), self.text);
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: &'static str,
    pub help: &'static str,
    /// An unsigned column holds addresses.
    pub frame: DataFrame,
    pub column_help: Vec<(&'static str, &'static str)>,
    /// How many rows a terminal shows, unless the table was asked for by name.
    pub brief_rows: usize,
    /// The columns that a terminal leaves out, unless the table was asked for by name.
    pub detail: &'static [&'static str],
    /// The column by whose size the brief rows are chosen; the first rows if `None`.
    pub brief_by: Option<&'static str>,
    /// The column whose size is drawn as a bar.
    pub bar: Option<&'static str>,
    /// For each row, a small series to draw beside it, under this heading.
    pub sketches: Option<(&'static str, Vec<Vec<f64>>)>,
}

impl Table {
    pub fn new(name: &'static str, help: &'static str, frame: DataFrame) -> Table {
        Table {
            name,
            help,
            frame,
            column_help: Vec::new(),
            brief_rows: 10,
            detail: &[],
            brief_by: None,
            bar: None,
            sketches: None,
        }
    }

    pub fn of<R: Row>(rows: &[R]) -> Result<Table> {
        let schema = R::schema();
        let column_help = schema.columns.iter().map(|column| (column.name, column.help)).collect();
        Ok(Table { column_help, ..Table::new(schema.name, schema.help, R::frame(rows)?) })
    }

    pub fn brief(self, brief_rows: usize, detail: &'static [&'static str]) -> Table {
        Table { brief_rows, detail, ..self }
    }

    pub fn brief_by(self, column: &'static str) -> Table {
        Table { brief_by: Some(column), ..self }
    }

    pub fn bar(self, column: &'static str) -> Table {
        Table { bar: Some(column), ..self }
    }

    pub fn hidden(self) -> Table {
        Table { brief_rows: 0, ..self }
    }

    /// This table, and then others that a terminal leaves out.
    pub fn before(self, others: Vec<Table>) -> Vec<Table> {
        [self].into_iter().chain(others.into_iter().map(Table::hidden)).collect()
    }

    pub fn explained(mut self, help: &[(&'static str, &'static str)]) -> Table {
        self.column_help.extend(help);
        self
    }

    /// Joins the like tables of several recordings, with columns that say whose each row is.
    pub fn stack(each: Vec<(&Recording, Vec<Table>)>) -> Result<Vec<Table>> {
        let mut stacked: Vec<Table> = Vec::new();
        let several = each.len() > 1;
        for (recording, tables) in each {
            for mut table in tables {
                if several {
                    let rows = table.frame.height();
                    table.frame.insert_column(
                        0,
                        Column::new("recording".into(), vec![&recording.id[..]; rows]),
                    )?;
                    table.frame.insert_column(
                        0,
                        Column::new("host".into(), vec![recording.host.as_deref(); rows]),
                    )?;
                    table.sketches = None;
                }
                match stacked.iter_mut().find(|all| all.name == table.name) {
                    Some(all) => {
                        all.frame.vstack_mut_owned(table.frame)?;
                        all.brief_rows = all.brief_rows.max(table.brief_rows);
                    }
                    None => stacked.push(table),
                }
            }
        }
        Ok(stacked)
    }
}
