//! A report as one JSON object: `summary`, `findings`, and a list of rows for each table.

use polars::prelude::DataFrame;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Value;
use crate::report::Report;

pub struct Json<'a>(pub &'a Report);

struct Rows<'a>(&'a DataFrame);

struct Row<'a>(&'a DataFrame, usize);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("summary", &Row(&self.0.summary.frame, 0))?;
        object.serialize_entry("findings", &self.0.findings)?;
        for table in &self.0.tables {
            object.serialize_entry(table.name, &Rows(&table.frame))?;
        }
        object.end()
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0.height()).map(|row| Row(self.0, row)))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0
                .columns()
                .iter()
                .map(|column| (column.name().as_str(), Value::at(column, self.1))),
        )
    }
}
