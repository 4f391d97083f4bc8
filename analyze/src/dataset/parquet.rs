//! Writes a table as one Parquet file, and reads a small one back.

use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch};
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

use super::constant::Constant;
use crate::tables::{BATCH_ROWS, Row, Schema, label_type};

const ROW_GROUP_ROWS: usize = 1 << 16;
/// Fewer gain nothing, and making a compressor for each column would take longer than all else.
const FEWEST_COMPRESSED_ROWS: usize = 32;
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
    owner: Vec<Constant>,
    factory: ArrowRowGroupWriterFactory,
}

/// One column of a batch.
pub enum Values {
    Same(Constant),
    Each(ArrayRef),
}

pub struct RowGroup<'a> {
    encoder: &'a Encoder,
    /// With the value of every row so far, if they have one; the writer has then seen none of them.
    columns: Vec<(ArrowColumnWriter, Option<Constant>)>,
    rows: usize,
}

enum Chunk {
    Same(Constant),
    Each(Box<ArrowColumnChunk>),
}

pub struct Encoded {
    chunks: Vec<Chunk>,
    rows: usize,
}

pub struct TableFile(SerializedFileWriter<File>);

/// A table without an owner is a report's scratch file, and is written as cheaply as can be.
pub fn create(file: File, table: &Schema, owner: Option<Owner>) -> Result<(TableFile, Encoder)> {
    begin(file, table, owner, owner.is_some())
}

fn begin(
    file: File,
    table: &Schema,
    owner: Option<Owner>,
    is_compressed: bool,
) -> Result<(TableFile, Encoder)> {
    let leading = owner.map_or(Vec::new(), |owner| {
        vec![("recording", Some(owner.recording)), ("host", owner.host)]
    });
    let fields = leading.iter().map(|(name, _)| Field::new(*name, label_type(), *name == "host"));
    let own_fields = table
        .columns
        .iter()
        .map(|column| Field::new(column.name, column.data_type.clone(), column.nullable));
    let schema =
        Arc::new(arrow::datatypes::Schema::new(fields.chain(own_fields).collect::<Vec<_>>()));

    let help: serde_json::Map<_, _> =
        table.columns.iter().map(|column| (column.name.into(), column.help.into())).collect();
    let help = serde_json::json!({ "table": table.help, "columns": help }).to_string();
    let compression = if is_compressed {
        Compression::ZSTD(ZstdLevel::try_new(1)?)
    } else {
        Compression::UNCOMPRESSED
    };
    let mut properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(BATCH_ROWS)
        .set_data_page_row_count_limit(1 << 15)
        .set_column_statistics_enabled("time_ns".into(), EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![KeyValue::new("pmulog".into(), help)]));
    for column in table.columns.iter().filter(|column| DIVERSE.contains(&column.name)) {
        properties = properties.set_column_dictionary_enabled(column.name.into(), false);
        if column.data_type == DataType::Int64 {
            properties =
                properties.set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    // Among thousands of threads a dictionary saves nothing, and takes longer than differences.
    properties = properties
        .set_column_dictionary_page_size_limit("tid".into(), 16 << 10)
        .set_column_encoding("tid".into(), Encoding::DELTA_BINARY_PACKED);
    // Without Arrow's own schema in the footer, every reader sees dictionaries as plain strings.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let (writer, factory) = ArrowWriter::try_new_with_options(file, schema.clone(), options)?
        .into_serialized_writer()?;
    let owner = leading
        .iter()
        .map(|(_, text)| text.map_or(Constant::Null, |text| Constant::Label(text.into())))
        .collect();
    Ok((TableFile(writer), Encoder { schema, owner, factory }))
}

impl Encoder {
    pub fn row_group(&self) -> RowGroup<'_> {
        RowGroup { encoder: self, columns: Vec::new(), rows: 0 }
    }
}

impl RowGroup<'_> {
    /// `values` are those of the table's own columns.
    pub fn write(&mut self, rows: usize, values: impl Iterator<Item = Values>) -> Result<()> {
        if self.columns.is_empty() {
            self.columns.extend(
                self.encoder
                    .factory
                    .create_column_writers(0)?
                    .into_iter()
                    .map(|writer| (writer, None)),
            );
        }
        let values = self.encoder.owner.iter().cloned().map(Values::Same).chain(values);
        for (((writer, same), field), values) in
            self.columns.iter_mut().zip(self.encoder.schema.fields()).zip(values)
        {
            let array = match values {
                Values::Same(value) if self.rows == 0 || same.as_ref() == Some(&value) => {
                    *same = Some(value);
                    continue;
                }
                Values::Same(value) => value.array(field.data_type(), rows),
                Values::Each(array) => array,
            };
            let held_back = same.take().map(|value| value.array(field.data_type(), self.rows));
            for array in held_back.iter().chain([&array]) {
                compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
        }
        self.rows += rows;
        Ok(())
    }

    /// One array for each of the table's own columns.
    pub fn write_arrays(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let values =
            |array: ArrayRef| Constant::of(&array).map_or(Values::Each(array), Values::Same);
        match arrays[0].len() {
            0 => Ok(()),
            rows => self.write(rows, arrays.into_iter().map(values)),
        }
    }

    pub fn finish(self) -> Result<Encoded> {
        let chunk = |(writer, same): (ArrowColumnWriter, Option<Constant>)| match same {
            Some(value) => Ok(Chunk::Same(value)),
            None => writer.close().map(|chunk| Chunk::Each(chunk.into())),
        };
        Ok(Encoded {
            chunks: self.columns.into_iter().map(chunk).collect::<Result<_, _>>()?,
            rows: self.rows,
        })
    }
}

impl TableFile {
    pub fn append(&mut self, Encoded { chunks, rows }: Encoded) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let columns = self.0.schema_descr().columns().to_vec();
        let mut group = self.0.next_row_group()?;
        for (chunk, column) in chunks.into_iter().zip(columns) {
            match chunk {
                Chunk::Each(chunk) => chunk.append_to_row_group(&mut group)?,
                Chunk::Same(value) => {
                    let (bytes, closed) = value.chunk(column, rows)?;
                    group.append_column(&bytes, closed)?;
                }
            }
        }
        Ok(group.close().map(drop)?)
    }

    fn append_all(
        mut self,
        encoder: &Encoder,
        batches: impl IntoIterator<Item = Vec<ArrayRef>>,
    ) -> Result<File> {
        let mut group = encoder.row_group();
        for arrays in batches {
            group.write_arrays(arrays)?;
            if group.rows >= ROW_GROUP_ROWS {
                self.append(std::mem::replace(&mut group, encoder.row_group()).finish()?)?;
            }
        }
        self.append(group.finish()?)?;
        self.finish()
    }

    pub fn finish(self) -> Result<File> {
        Ok(self.0.into_inner()?)
    }
}

pub fn write_table<R: Row>(
    file: File,
    owner: Owner,
    batches: impl Iterator<Item = Vec<ArrayRef>>,
) -> Result<()> {
    let mut batches = batches.peekable();
    let is_long = batches.peek().is_some_and(|arrays| arrays[0].len() >= FEWEST_COMPRESSED_ROWS);
    let (file, encoder) = begin(file, &R::schema(), Some(owner), is_long)?;
    file.append_all(&encoder, batches).map(drop)
}

/// Writes the batches that `produce` hands to its argument. Another thread encodes them meanwhile.
pub fn write_rows<R: Row>(
    file: File,
    owner: Option<Owner>,
    produce: impl FnOnce(&mut dyn FnMut(&[R]) -> Result<()>) -> Result<()>,
) -> Result<File> {
    let (file, encoder) = create(file, &R::schema(), owner)?;
    let (sender, batches) = sync_channel(8);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| file.append_all(&encoder, batches));
        let produced = produce(&mut |rows| Ok(sender.send(R::arrays(rows))?));
        drop(sender);
        // If the writer failed, that is also why the producer did.
        let file = writer.join().expect("the writer does not panic")?;
        produced.map(|()| file)
    })
}

pub fn read_batches(file: File, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
    ParquetRecordBatchReaderBuilder::try_new(file)?
        .with_batch_size(BATCH_ROWS)
        .build()?
        .try_for_each(|batch| take(&batch?))
}
