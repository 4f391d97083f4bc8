//! The places by which counts are grouped: CPUs, cores, packages, hosts and seconds.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use polars::prelude::Column;
use rayon::prelude::*;

use super::sums::Cell;
use crate::dataset::Recording;
use crate::tables;

/// What counts can be summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum By {
    Cpu,
    Core,
    Package,
    CpuNode,
    CoreType,
    Host,
    Recording,
    /// Whole seconds since the start.
    Second,
}

/// The value of one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Number(i64),
    Text(String),
    Unknown,
}

impl By {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Its value for a CPU as a whole.
    pub fn of_cpu(self, recording: &Recording, cpu: Option<i32>) -> Value {
        let row = cpu.and_then(|cpu| recording.cpu(cpu));
        let number = |number: Option<i32>| {
            number.map_or(Value::Unknown, |number| Value::Number(number.into()))
        };
        let text = |text: Option<&String>| text.cloned().map_or(Value::Unknown, Value::Text);
        match self {
            By::Cpu => number(cpu),
            By::Core => number(row.and_then(|row| row.core)),
            By::Package => number(row.and_then(|row| row.package)),
            By::CpuNode => number(row.and_then(|row| row.node)),
            By::CoreType => text(row.and_then(|row| row.core_type.as_ref())),
            By::Host => text(recording.host.as_ref()),
            By::Recording => text(Some(&recording.id)),
            By::Second => Value::Unknown,
        }
    }

    /// Core numbers repeat in each package, so a core brings its package along.
    pub fn complete(keys: &[By]) -> Vec<By> {
        let with_package = |&key| [if key == By::Core { By::Package } else { key }, key];
        keys.iter().flat_map(with_package).unique().collect()
    }
}

/// The cells of each place, in the order of places. Those that have no value for the last key are
/// left out, unless `keep_unknown`.
fn grouped<'a, 'b>(
    cells: &'b [Cell<'a>],
    keys: &[By],
    keep_unknown: bool,
) -> BTreeMap<Vec<Value>, Vec<&'b Cell<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for cell in cells {
        let key = cell.key(keys);
        if keep_unknown || key.last() != Some(&Value::Unknown) {
            groups.entry(key).or_default().push(cell);
        }
    }
    groups
}

/// Puts a column for each key before the table's own.
pub fn keyed(mut table: super::Table, keys: &[By], rows: &[&Vec<Value>]) -> Result<super::Table> {
    for (at, key) in keys.iter().enumerate() {
        let values = rows.iter().map(|row| &row[at]);
        let column = if matches!(key, By::CoreType | By::Host | By::Recording) {
            let texts = values
                .map(|value| if let Value::Text(text) = value { Some(&text[..]) } else { None });
            Column::new(key.name().into(), texts.collect::<Vec<_>>())
        } else {
            let numbers = values
                .map(|value| if let Value::Number(number) = value { Some(*number) } else { None });
            Column::new(key.name().into(), numbers.collect::<Vec<_>>())
        };
        table.frame.insert_column(at, column)?;
    }
    Ok(table.explained(super::labels::HELP))
}

/// One table's rows for every place: `rows` gives those of one.
pub fn table<R: tables::Row + Send>(
    (name, help): (&'static str, &'static str),
    cells: &[Cell],
    keys: &[By],
    rows: impl Fn(&[&Cell]) -> Vec<R> + Sync,
) -> Result<super::Table> {
    let is_custom = name == "groups";
    let several = cells.iter().any(|cell| cell.recording.id != cells[0].recording.id);
    let whose: &[By] =
        if several && !is_custom && !keys.is_empty() { &[By::Host, By::Recording] } else { &[] };
    let keys = By::complete(&[whose, keys].concat());
    let groups = grouped(cells, &keys, is_custom);
    let (mut all, mut places) = (Vec::new(), Vec::new());
    let each: Vec<_> = groups.par_iter().map(|(place, cells)| (place, rows(cells))).collect();
    for (place, own) in each {
        all.extend(own);
        places.resize(all.len(), place);
    }
    keyed(super::Table { name, help, ..super::Table::of(&all)? }, &keys, &places)
}
