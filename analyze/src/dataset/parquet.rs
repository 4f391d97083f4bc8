//! Writes a table as one Parquet file, and reads a small one back.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, DictionaryArray, Int32Array, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::tables::{Row, Schema};

const ROW_GROUP_ROWS: usize = 1 << 18;
/// Columns whose values seldom repeat, for which a dictionary would be built and thrown away.
const DIVERSE: [&str; 12] = [
    "time_ns",
    "duration_ns",
    "addr",
    "phys_addr",
    "delta",
    "enabled_ns",
    "running_ns",
    "value",
    "aperf",
    "uncounted_cycles",
    "avg_mhz",
    "busy_mhz",
];

/// The `recording` and `host` that open every row of a dataset.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub recording: &'a str,
    pub host: Option<&'a str>,
}

/// Encodes row groups, on any thread.
pub struct Encoder {
    schema: SchemaRef,
    /// One dictionary for each of the owner's columns.
    owner: Vec<ArrayRef>,
    factory: ArrowRowGroupWriterFactory,
}

pub struct RowGroup<'a> {
    encoder: &'a Encoder,
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

pub struct Encoded(Vec<ArrowColumnChunk>);

pub struct TableFile(SerializedFileWriter<File>);

/// A table without an owner is a report's scratch file, and is written as cheaply as can be.
pub fn create(file: File, table: &Schema, owner: Option<Owner>) -> Result<(TableFile, Encoder)> {
    let label = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    let leading = owner.map_or(Vec::new(), |owner| {
        vec![("recording", Some(owner.recording)), ("host", owner.host)]
    });
    let fields = leading.iter().map(|(name, _)| Field::new(*name, label.clone(), *name == "host"));
    let own_fields = table
        .columns
        .iter()
        .map(|column| Field::new(column.name, column.data_type.clone(), column.nullable));
    let schema =
        Arc::new(arrow::datatypes::Schema::new(fields.chain(own_fields).collect::<Vec<_>>()));

    let help: serde_json::Map<_, _> =
        table.columns.iter().map(|column| (column.name.into(), column.help.into())).collect();
    let help = serde_json::json!({ "table": table.help, "columns": help }).to_string();
    let compression = if owner.is_some() {
        Compression::ZSTD(ZstdLevel::try_new(1)?)
    } else {
        Compression::UNCOMPRESSED
    };
    let mut properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 17)
        .set_column_statistics_enabled("time_ns".into(), EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![KeyValue::new("pmulog".into(), help)]));
    for column in table.columns.iter().filter(|column| DIVERSE.contains(&column.name)) {
        properties = properties.set_column_dictionary_enabled(column.name.into(), false);
        if column.data_type == DataType::Int64 {
            properties =
                properties.set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    // Without Arrow's own schema in the footer, every reader sees dictionaries as plain strings.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let (writer, factory) = ArrowWriter::try_new_with_options(file, schema.clone(), options)?
        .into_serialized_writer()?;
    let owner = leading
        .iter()
        .map(|(_, text)| Arc::new(StringArray::from_iter_values(text.iter())) as ArrayRef)
        .collect();
    Ok((TableFile(writer), Encoder { schema, owner, factory }))
}

impl Encoder {
    pub fn row_group(&self) -> Result<RowGroup<'_>> {
        Ok(RowGroup { encoder: self, columns: self.factory.create_column_writers(0)?, rows: 0 })
    }
}

impl RowGroup<'_> {
    /// One array for each of the table's own columns.
    pub fn write(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let rows = arrays[0].len();
        let repeated = |text: &ArrayRef| -> ArrayRef {
            let keys = Int32Array::new(
                vec![0; rows].into(),
                text.is_empty().then(|| NullBuffer::new_null(rows)),
            );
            Arc::new(DictionaryArray::new(keys, text.clone()))
        };
        let arrays = self.encoder.owner.iter().map(repeated).chain(arrays);
        for ((column, field), array) in
            self.columns.iter_mut().zip(self.encoder.schema.fields()).zip(arrays)
        {
            compute_leaves(field, &array)?.iter().try_for_each(|leaf| column.write(leaf))?;
        }
        self.rows += rows;
        Ok(())
    }

    pub fn finish(self) -> Result<Encoded> {
        let columns = if self.rows == 0 { Vec::new() } else { self.columns };
        Ok(Encoded(columns.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?))
    }
}

impl TableFile {
    pub fn append(&mut self, Encoded(columns): Encoded) -> Result<()> {
        if !columns.is_empty() {
            let mut group = self.0.next_row_group()?;
            columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<File> {
        Ok(self.0.into_inner()?)
    }
}

/// Writes the rows that `produce` hands to its argument, in batches of any size.
pub fn write_rows<R: Row>(
    file: File,
    owner: Option<Owner>,
    produce: impl FnOnce(&mut dyn FnMut(&[R]) -> Result<()>) -> Result<()>,
) -> Result<File> {
    let (mut file, encoder) = create(file, &R::schema(), owner)?;
    let mut group = encoder.row_group()?;
    produce(&mut |rows| {
        for batch in rows.chunks(8192) {
            group.write(R::arrays(batch))?;
            if group.rows >= ROW_GROUP_ROWS {
                file.append(std::mem::replace(&mut group, encoder.row_group()?).finish()?)?;
            }
        }
        Ok(())
    })?;
    file.append(group.finish()?)?;
    file.finish()
}

pub fn read_batches(file: File, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
    ParquetRecordBatchReaderBuilder::try_new(file)?
        .with_batch_size(8192)
        .build()?
        .try_for_each(|batch| take(&batch?))
}
