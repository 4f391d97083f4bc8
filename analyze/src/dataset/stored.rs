//! Reads the Parquet files of one converted input.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use polars::prelude::DataFrame;

use super::layout::Stored;
use super::parquet::read_batches;
use crate::ingest::{Rows, Stacks, Tally, count_blocks};
use crate::tables::{Column, NULL, Row, StackRow};

/// Some integer and boolean columns of one table.
struct Columns<'a> {
    stored: &'a Stored,
    table: &'a str,
    metadata: ArrowReaderMetadata,
    mask: ProjectionMask,
}

struct Batch(RecordBatch);

impl<'a> Columns<'a> {
    fn open(stored: &'a Stored, table: &'a str, names: &[&str]) -> Result<Self> {
        let open = || {
            let metadata =
                ArrowReaderMetadata::load(&File::open(stored.file(table))?, Default::default())?;
            for name in names {
                let found = metadata.schema().field_with_name(name).map(|field| field.data_type());
                let is_sound =
                    matches!(found, Ok(DataType::Int32 | DataType::Int64 | DataType::Boolean));
                ensure!(is_sound, "its column `{name}` is missing or was changed");
            }
            let mask = ProjectionMask::columns(metadata.parquet_schema(), names.iter().copied());
            Ok(Columns { stored, table, metadata, mask })
        };
        open().with_context(|| stored.file(table).display().to_string())
    }

    fn groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    fn read(&self, group: usize, mut take: impl FnMut(Batch)) -> Result<()> {
        let path = self.stored.file(self.table);
        let mut read = || {
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
                File::open(&path)?,
                self.metadata.clone(),
            );
            let reader = reader.with_projection(self.mask.clone()).with_row_groups(vec![group]);
            let mut batches = reader.with_batch_size(4096).build()?;
            anyhow::Ok(batches.try_for_each(|batch| batch.map(Batch).map(&mut take))?)
        };
        read().with_context(|| path.display().to_string())
    }
}

impl Batch {
    fn widen(&self, name: &str, chosen: Option<&[u32]>, out: &mut Vec<i64>) {
        let array = &self.0[name];
        out.clear();
        macro_rules! gather {
            ($values:expr, $each:expr) => {
                match chosen {
                    None => out.extend($each.map(i64::from)),
                    Some(rows) => {
                        out.extend(rows.iter().map(|&row| i64::from($values.value(row as usize))))
                    }
                }
            };
        }
        if let Some(wide) = array.as_primitive_opt::<Int64Type>() {
            gather!(wide, wide.values().iter().copied())
        } else if let Some(small) = array.as_primitive_opt::<Int32Type>() {
            gather!(small, small.values().iter().copied())
        } else {
            gather!(array.as_boolean(), array.as_boolean().values().iter())
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            for (at, value) in out.iter_mut().enumerate() {
                if nulls.is_null(chosen.map_or(at, |rows| rows[at] as usize)) {
                    *value = NULL;
                }
            }
        }
    }
}

impl Rows for Batch {
    fn fill(&mut self, column: Column, chosen: Option<&[u32]>, out: &mut Vec<i64>) {
        self.widen(column.name(), chosen, out);
    }
}

impl Stored {
    pub(super) fn rows<R: Row>(&self) -> Result<Vec<R>> {
        let (path, mut rows) = (self.file(R::TABLE), Vec::new());
        let mut read = || read_batches(File::open(&path)?, |batch| R::read(batch, &mut rows));
        read().with_context(|| path.display().to_string())?;
        Ok(rows)
    }

    pub(super) fn tally(&self, tallies: &[Tally]) -> Result<Vec<DataFrame>> {
        let names: Vec<&str> = tallies.iter().flat_map(Tally::columns).map(Column::name).collect();
        let columns = Columns::open(self, tallies[0].table.name(), &names)?;
        count_blocks(
            tallies,
            columns.groups(),
            || (),
            |(), group, counter| columns.read(group, |mut batch| counter.count(&mut batch)),
        )
    }

    pub(super) fn stacks(&self) -> Result<Stacks> {
        const NAMES: [&str; 2] = ["stack_id", "symbol_id"];
        let (columns, mut stacks) =
            (Columns::open(self, StackRow::TABLE, &NAMES)?, Stacks::default());
        let (mut own, mut ids, mut symbols) = (Vec::new(), Vec::new(), Vec::new());
        // A stack's frames are in order, and in one row group.
        for group in 0..columns.groups() {
            columns.read(group, |batch| {
                for (name, all) in NAMES.into_iter().zip([&mut ids, &mut symbols]) {
                    batch.widen(name, None, &mut own);
                    all.append(&mut own);
                }
            })?;
            let mut rest = &symbols[..];
            for run in ids.chunk_by(|a, b| a == b) {
                stacks.insert(run[0], Arc::from(rest.split_off(..run.len()).unwrap_or_default()));
            }
            (ids, symbols) = Default::default();
        }
        Ok(stacks)
    }
}
