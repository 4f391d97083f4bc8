//! Reports as the page's JSON, with long tables cut so that all together fit one budget.

use polars::prelude::{Column, DataType};
use serde_json::{Map, Value as Json, json};

use crate::render::{Value, most_telling};
use crate::report::{Report, Table};

const BUDGET_BYTES: usize = 450_000;
const MOST_ROWS: usize = 2048;
/// A browser's numbers are exact up to here. Larger ones go as digits.
const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;
/// Charts are drawn from these, so they are never cut. Each is small for one recording.
const DRAWN: [&str; 5] = ["summary", "bands", "sources", "histogram", "nodes"];

/// The rows that the page may hold, the most telling first.
struct Candidates<'a> {
    table: &'a Table,
    /// Its place in the table, its cells, and the size of it and all before it.
    rows: Vec<(usize, Json, usize)>,
    is_whole: bool,
}

impl<'a> Candidates<'a> {
    fn of(table: &'a Table) -> Self {
        let frame = &table.frame;
        let is_whole = DRAWN.contains(&table.name) && frame.column("recording").is_err();
        let order = most_telling(table, if is_whole { usize::MAX } else { MOST_ROWS });
        let mut bytes = 0;
        let row = |row| {
            let cells: Json = frame.columns().iter().map(|column| cell(column, row)).collect();
            bytes += super::document::embedded(&cells).len() + 1;
            (row, cells, bytes)
        };
        Candidates { table, rows: order.into_iter().map(row).collect(), is_whole }
    }

    fn bytes(&self) -> usize {
        self.rows.last().map_or(0, |&(.., bytes)| bytes)
    }

    fn within(mut self, limit_bytes: usize) -> Json {
        let table = self.table;
        self.rows.retain(|&(.., bytes)| self.is_whole || bytes <= limit_bytes);
        self.rows.sort_by_key(|&(row, ..)| row);
        let describe = |column: &Column| {
            let name = column.name().as_str();
            let kind = match column.dtype() {
                DataType::String | DataType::Boolean => "text",
                DataType::UInt64 => "address",
                _ => "number",
            };
            let help = table.column_help.iter().find(|(own, _)| *own == name);
            let (help, is_detail) = (help.map(|(_, help)| help), table.detail.contains(&name));
            json!({"name": name, "kind": kind, "help": help, "detail": is_detail})
        };
        json!({
            "help": table.help,
            "columns": table.frame.columns().iter().map(describe).collect::<Json>(),
            "rows": self.rows.into_iter().map(|(_, cells, _)| cells).collect::<Json>(),
            "height": table.frame.height(),
            "minor": table.brief_rows == 0,
            "rank_by": table.brief_by,
            "bar": table.bar,
        })
    }
}

fn cell(column: &Column, row: usize) -> Json {
    let value = Value::at(column, row);
    match json!(value) {
        Json::Number(digits) if value.number().is_some_and(|n| n.abs() > LARGEST_EXACT) => {
            digits.to_string().into()
        }
        exact => exact,
    }
}

/// The most that any table may take, if those that need less leave the rest to the others.
fn fair_share(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (done, &size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - done);
        if size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

pub fn of_reports<'a>(reports: &'a [(&str, Report)]) -> Map<String, Json> {
    let candidates = |(_, report): &'a (&str, Report)| {
        [&report.summary].into_iter().chain(&report.tables).map(Candidates::of).collect()
    };
    let all: Vec<Vec<Candidates>> = reports.iter().map(candidates).collect();
    let limit = fair_share(all.iter().flatten().map(Candidates::bytes).collect(), BUDGET_BYTES);
    let entry = |((name, report), own): (&(&str, Report), Vec<Candidates>)| {
        let tables: Map<_, _> =
            own.into_iter().map(|own| (own.table.name.into(), own.within(limit))).collect();
        (name.to_string(), json!({"findings": report.findings, "tables": tables}))
    };
    reports.iter().zip(all).map(entry).collect()
}
