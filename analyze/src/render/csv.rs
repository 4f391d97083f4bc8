//! One table as CSV.

use std::io::Write;

use anyhow::Result;
use polars::prelude::DataFrame;

use super::Value;

/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn write(frame: &DataFrame, out: &mut impl Write) -> Result<()> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let inert = |text: &str| {
        text.trim_start_matches(' ')
            .starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
            .then(|| format!("'{text}"))
    };
    let mut write = |cells: Vec<Value>| {
        let quoted: Vec<_> = cells
            .iter()
            .map(|cell| if let Value::Text(text) = cell { inert(text) } else { None })
            .collect();
        let cells: Vec<_> = cells
            .iter()
            .zip(&quoted)
            .map(|(&cell, quoted)| quoted.as_deref().map_or(cell, Value::Text))
            .collect();
        writer.serialize(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            other => anyhow::anyhow!("{other:?}"),
        })
    };
    write(frame.columns().iter().map(|column| Value::Text(column.name())).collect())?;
    (0..frame.height()).try_for_each(|row| {
        write(frame.columns().iter().map(|column| Value::at(column, row)).collect())
    })?;
    Ok(writer.flush()?)
}
