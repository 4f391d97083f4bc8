//! A column chunk with one value throughout. Half of the columns are such, and the library would
//! look at each of their rows; in Parquet's run-length encoding they are a few bytes.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Float64Array, Int32Array, Int64Array, StringArray,
    new_null_array,
};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use pmulog_format::put_varint;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    Null,
    Small(i32),
    Wide(i64),
    /// A float's bits.
    Real(u64),
    /// Of a dictionary column.
    Label(String),
}

pub fn only<T: Copy + PartialEq>(values: &[T]) -> Option<T> {
    let first = *values.first()?;
    // Without a branch for each value, so that the comparisons are vectorised.
    values
        .chunks(64)
        .all(|chunk| chunk.iter().fold(true, |same, &value| same & (value == first)))
        .then_some(first)
}

impl Constant {
    pub fn of(array: &dyn Array) -> Option<Constant> {
        match array.data_type() {
            _ if array.null_count() > 0 => {
                (array.null_count() == array.len()).then_some(Constant::Null)
            }
            DataType::Int32 => {
                only(array.as_primitive::<Int32Type>().values()).map(Constant::Small)
            }
            DataType::Int64 => only(array.as_primitive::<Int64Type>().values()).map(Constant::Wide),
            DataType::Float64 => {
                let bits = array.as_primitive::<Float64Type>().values().inner().typed_data();
                only(bits).map(Constant::Real)
            }
            DataType::Dictionary(..) => {
                let labels = array.as_dictionary::<Int32Type>();
                let key = only(labels.keys().values())? as usize;
                Some(Constant::Label(labels.values().as_string::<i32>().value(key).into()))
            }
            _ => None,
        }
    }

    pub fn array(&self, data_type: &DataType, rows: usize) -> ArrayRef {
        match self {
            Constant::Null => new_null_array(data_type, rows),
            Constant::Small(value) => Arc::new(Int32Array::from_value(*value, rows)),
            Constant::Wide(value) => Arc::new(Int64Array::from_value(*value, rows)),
            Constant::Real(bits) => Arc::new(Float64Array::from_value(f64::from_bits(*bits), rows)),
            Constant::Label(text) => Arc::new(DictionaryArray::new(
                Int32Array::from_value(0, rows),
                Arc::new(StringArray::from(vec![&text[..]])),
            )),
        }
    }

    /// A dictionary of the one value, and a page with one run of its index.
    pub fn chunk(&self, column: ColumnDescPtr, rows: usize) -> Result<(Bytes, ColumnCloseResult)> {
        let plain = match self {
            Constant::Null => None,
            Constant::Small(value) => Some(value.to_le_bytes().to_vec()),
            Constant::Wide(value) => Some(value.to_le_bytes().to_vec()),
            Constant::Real(bits) => Some(bits.to_le_bytes().to_vec()),
            Constant::Label(text) => Some(with_length(text.as_bytes())),
        };
        let mut data = if column.max_def_level() > 0 {
            with_length(&run(rows, plain.is_some().into()))
        } else {
            Vec::new()
        };
        const INDEX_BITS: u8 = 1;
        data.extend(plain.iter().flat_map(|_| [&[INDEX_BITS][..], &run(rows, 0)].concat()));
        let encoding = if plain.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };

        let mut sink = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut sink);
        let mut write = |page: Page| {
            let bytes = page.buffer().len();
            pages.write_page(CompressedPage::new(page, bytes)).map(|written| written.offset as i64)
        };
        let dictionary = plain.map(|value| Page::DictionaryPage {
            buf: value.into(),
            num_values: 1,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        });
        let dictionary_offset = dictionary.map(&mut write).transpose()?;
        let data_offset = write(Page::DataPage {
            buf: data.into(),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(bytes.len() as i64)
            .set_dictionary_page_offset(dictionary_offset)
            .set_data_page_offset(data_offset)
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
        Ok((
            bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// Twice the length as a varint, then the value.
fn run(rows: usize, value: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_varint(&mut bytes, 2 * rows as u64);
    bytes.push(value);
    bytes
}
