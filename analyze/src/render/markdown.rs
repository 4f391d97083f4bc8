//! The description of tables and their columns, for the manual.

use std::io::Write;

use anyhow::Result;

use crate::tables::Schema;

pub fn schemas(tables: &[Schema], out: &mut impl Write) -> Result<()> {
    use arrow::datatypes::DataType::*;
    for table in tables {
        writeln!(
            out,
            "### {}\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|",
            table.name, table.help
        )?;
        for column in &table.columns {
            let kind = match &column.data_type {
                Utf8 | Dictionary(..) => "string".into(),
                Timestamp(..) => "timestamp".into(),
                other => other.to_string().to_lowercase(),
            };
            writeln!(
                out,
                "| `{}` | {kind}{} | {} |",
                column.name,
                if column.nullable { "?" } else { "" },
                column.help
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}
