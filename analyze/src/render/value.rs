//! One cell of a report's table, in the few kinds that every format knows.

use polars::prelude::{AnyValue, Column};
use serde::{Serialize, Serializer};

use crate::report::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Flag(bool),
    Whole(i64),
    Real(f64),
    Address(u64),
    Text(&'a str),
}

impl<'a> Value<'a> {
    pub fn at(column: &'a Column, row: usize) -> Self {
        match column.as_materialized_series().get(row).unwrap_or(AnyValue::Null) {
            AnyValue::Boolean(flag) => Value::Flag(flag),
            AnyValue::String(text) => Value::Text(text),
            AnyValue::UInt64(address) => Value::Address(address),
            AnyValue::Float64(number) => {
                Some(number).filter(|number| number.is_finite()).map_or(Value::Null, Value::Real)
            }
            other => other.extract().map_or(Value::Null, Value::Whole),
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Value::Whole(number) => Some(number as f64),
            Value::Real(number) => Some(number),
            _ => None,
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Value::Null => serializer.serialize_none(),
            Value::Flag(flag) => serializer.serialize_bool(flag),
            Value::Whole(number) => serializer.serialize_i64(number),
            // Counts are scaled as floats, and should still read as counts.
            Value::Real(number) if number.fract() == 0.0 && number.abs() < 9e18 => {
                serializer.serialize_i64(number as i64)
            }
            Value::Real(number) => serializer.serialize_f64(number),
            Value::Address(address) => serializer.collect_str(&format_args!("{address:#x}")),
            Value::Text(text) => serializer.serialize_str(text),
        }
    }
}

/// The places of the rows to show when there is room for only `most`, the most telling first.
pub fn most_telling(table: &Table, most: usize) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..table.frame.height()).collect();
    if let Some(column) = table.brief_by.and_then(|name| table.frame.column(name).ok()) {
        let size = |&row: &usize| Value::at(column, row).number().unwrap_or(f64::MIN);
        let sizes: Vec<f64> = rows.iter().map(size).collect();
        rows.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
    }
    rows.truncate(most);
    rows
}
