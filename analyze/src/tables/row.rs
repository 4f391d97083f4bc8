//! One definition for each table: its Rust row, its Arrow schema, its polars frame and its help.

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use polars::prelude::DataFrame;

#[derive(Clone, Debug)]
pub struct Schema {
    pub name: &'static str,
    pub help: &'static str,
    pub columns: Vec<ColumnSpec>,
}

#[derive(Clone, Debug)]
pub struct ColumnSpec {
    pub name: &'static str,
    pub data_type: DataType,
    pub nullable: bool,
    pub help: &'static str,
}

pub trait Row: Sized {
    const TABLE: &'static str;

    fn schema() -> Schema;

    fn arrays(rows: &[Self]) -> Vec<ArrayRef>;

    /// Appends the rows of a batch to `rows`.
    fn read(batch: &RecordBatch, rows: &mut Vec<Self>) -> Result<()>;

    fn frame(rows: &[Self]) -> Result<DataFrame>;
}

/// Defines structs that implement [`Row`]. Their doc comments become the help that users read.
macro_rules! rows {
    ($($(#[doc = $help:literal])+ $visibility:vis struct $name:ident in $table:literal {
        $($(#[doc = $column_help:literal])+ $column:ident: $type:ty,)+
    })+) => {$(
        $(#[doc = $help])+
        #[derive(Clone, Debug, Default, PartialEq)]
        $visibility struct $name {
            $($(#[doc = $column_help])+ pub $column: $type,)+
        }

        impl $crate::tables::Row for $name {
            const TABLE: &'static str = $table;

            fn schema() -> $crate::tables::Schema {
                use $crate::tables::{Cell, ColumnSpec, Schema};
                let columns = vec![$(ColumnSpec {
                    name: stringify!($column),
                    data_type: <$type>::data_type(),
                    nullable: <$type>::NULLABLE,
                    help: concat!($($column_help),+).trim(),
                }),+];
                Schema { name: $table, help: concat!($($help),+).trim(), columns }
            }

            fn arrays(rows: &[Self]) -> Vec<arrow::array::ArrayRef> {
                use $crate::tables::Cell;
                vec![$(<$type>::array(rows.iter().map(|row| Some(&row.$column)))),+]
            }

            fn read(batch: &arrow::array::RecordBatch, rows: &mut Vec<Self>) -> anyhow::Result<()> {
                use anyhow::Context;
                use $crate::tables::Cell;
                let wrong = |column| format!("its column `{column}` is missing or was changed");
                $(let $column = batch.column_by_name(stringify!($column));)+
                for row in 0..batch.num_rows() {
                    rows.push($name {$(
                        $column: $column
                            .and_then(|array| <$type>::read(array, row))
                            .with_context(|| wrong(stringify!($column)))?,
                    )+});
                }
                Ok(())
            }

            fn frame(rows: &[Self]) -> anyhow::Result<polars::prelude::DataFrame> {
                use $crate::tables::Cell;
                let columns = vec![$(
                    <$type>::series(stringify!($column), rows.iter().map(|row| Some(&row.$column))).into()
                ),+];
                Ok(polars::prelude::DataFrame::new(rows.len(), columns)?)
            }
        }
    )+};
}

pub(crate) use rows;
