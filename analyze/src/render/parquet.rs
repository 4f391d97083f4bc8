//! One table as Parquet, in the same plain types as a dataset.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use polars::prelude::{Column, DataFrame, DataType};

fn array(column: &Column) -> Result<ArrayRef> {
    Ok(match column.dtype() {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(column.bool()?.iter())),
        DataType::String => Arc::new(StringArray::from_iter(column.str()?.iter())),
        DataType::Float64 => Arc::new(Float64Array::from_iter(column.f64()?.iter())),
        DataType::UInt64 => Arc::new(Int64Array::from_iter(
            column.u64()?.iter().map(|address| address.map(u64::cast_signed)),
        )),
        _ => Arc::new(Int64Array::from_iter(column.cast(&DataType::Int64)?.i64()?.iter())),
    })
}

pub fn write(frame: &DataFrame, out: &mut impl Write) -> Result<()> {
    let named = |column: &Column| Ok((column.name().to_string(), array(column)?, true));
    let batch = RecordBatch::try_from_iter_with_nullable(
        frame.columns().iter().map(named).collect::<Result<Vec<_>>>()?,
    )?;
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(&batch)?;
    Ok(out.write_all(&writer.into_inner()?)?)
}
