//! The types that a table's cell can have, in Arrow and in polars.
//!
//! Only types that every Parquet reader gets right are here: no unsigned integers and no
//! nanosecond timestamps.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, DictionaryArray, PrimitiveArray,
    StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Float64Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use polars::prelude::{NamedFrom, Series};
use rustc_hash::FxHashMap;

pub trait Cell: Sized + 'static {
    const NULLABLE: bool = false;

    fn data_type() -> DataType;

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef;

    fn series<'a>(name: &str, cells: impl Iterator<Item = Option<&'a Self>>) -> Series;

    /// `None` if the array has another type. The row must not be null.
    fn value(array: &dyn Array, row: usize) -> Option<Self>;

    /// `None` if the cell is null and this type cannot be.
    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        array.is_valid(row).then(|| Self::value(array, row))?
    }
}

/// Stored as a signed integer with the same bits, and shown in hexadecimal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);

/// Microseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WallTime(pub i64);

impl WallTime {
    pub fn format(self, pattern: &str) -> Option<String> {
        chrono::DateTime::from_timestamp_micros(self.0).map(|time| time.format(pattern).to_string())
    }

    pub fn rfc3339(self) -> Option<String> {
        self.format("%Y-%m-%dT%H:%M:%S%.6fZ")
    }
}

/// The type of a column of names that many rows share. In Parquet it is plain text.
pub fn label_type() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

/// Most columns have a value in every row or in none, and are then spared a bit for each.
fn numbers<T: ArrowPrimitiveType>(
    cells: impl Iterator<Item = Option<T::Native>> + Clone,
) -> PrimitiveArray<T> {
    let mut known = 0;
    let value = |cell: Option<T::Native>| {
        known += usize::from(cell.is_some());
        cell.unwrap_or_default()
    };
    let values: Vec<T::Native> = cells.clone().map(value).collect();
    let nulls = match known {
        _ if known == values.len() => None,
        0 => Some(NullBuffer::new_null(values.len())),
        _ => Some(cells.map(|cell| cell.is_some()).collect()),
    };
    PrimitiveArray::new(values.into(), nulls)
}

/// Names are told apart by their address, which spares hashing their text.
fn labels<'a>(cells: impl Iterator<Item = Option<&'a Arc<str>>>) -> DictionaryArray<Int32Type> {
    let (mut keys, mut names) = (FxHashMap::default(), Vec::new());
    let mut key = |name: &'a Arc<str>| {
        *keys.entry(name.as_ptr()).or_insert_with(|| {
            names.push(&name[..]);
            names.len() as i32 - 1
        })
    };
    let cells: Vec<Option<i32>> = cells.map(|cell| cell.map(&mut key)).collect();
    DictionaryArray::new(numbers(cells.iter().copied()), Arc::new(StringArray::from(names)))
}

macro_rules! cell {
    ($type:ty, $data_type:expr, |$cells:ident| $array:expr, |$cell:ident| $shown:expr,
     |$from:ident, $row:ident| $value:expr) => {
        impl Cell for $type {
            fn data_type() -> DataType {
                $data_type
            }

            fn array<'a>($cells: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
                Arc::new($array)
            }

            fn series<'a>(name: &str, cells: impl Iterator<Item = Option<&'a Self>>) -> Series {
                Series::new(
                    name.into(),
                    cells.map(|c| c.and_then(|$cell| $shown)).collect::<Vec<_>>(),
                )
            }

            fn value($from: &dyn Array, $row: usize) -> Option<Self> {
                Some($value)
            }
        }
    };
}

macro_rules! number {
    ($type:ty, $variant:ident, $arrow:ty) => {
        cell!(
            $type,
            DataType::$variant,
            |cells| numbers::<$arrow>(cells.map(|cell| cell.copied())),
            |cell| Some(*cell),
            |array, row| array.as_primitive_opt::<$arrow>()?.value(row)
        );
    };
}

number!(i32, Int32, Int32Type);
number!(i64, Int64, Int64Type);
number!(f64, Float64, Float64Type);
cell!(
    String,
    DataType::Utf8,
    |cells| cells.collect::<StringArray>(),
    |cell| Some(&cell[..]),
    |array, row| array.as_string_opt::<i32>()?.value(row).into()
);
// A name that many rows share.
cell!(Arc<str>, label_type(), |cells| labels(cells), |cell| Some(&cell[..]), |array, row| {
    String::value(array, row)?.into()
});
cell!(
    bool,
    DataType::Boolean,
    |cells| cells.map(|cell| cell.copied()).collect::<BooleanArray>(),
    |cell| Some(*cell),
    |array, row| array.as_boolean_opt()?.value(row)
);
// In a report's frame, and only there, an unsigned column means addresses.
cell!(
    Address,
    DataType::Int64,
    |cells| numbers::<Int64Type>(cells.map(|cell| cell.map(|address| address.0 as i64))),
    |cell| Some(cell.0),
    |array, row| Address(i64::value(array, row)? as u64)
);
cell!(
    WallTime,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    |cells| numbers::<TimestampMicrosecondType>(cells.map(|cell| cell.map(|time| time.0)))
        .with_timezone("UTC"),
    |cell| cell.rfc3339(),
    |array, row| WallTime(array.as_primitive_opt::<TimestampMicrosecondType>()?.value(row))
);

impl<T: Cell> Cell for Option<T> {
    const NULLABLE: bool = true;

    fn data_type() -> DataType {
        T::data_type()
    }

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>> + Clone) -> ArrayRef {
        T::array(cells.map(|cell| cell?.as_ref()))
    }

    fn series<'a>(name: &str, cells: impl Iterator<Item = Option<&'a Self>>) -> Series {
        T::series(name, cells.map(|cell| cell?.as_ref()))
    }

    fn value(array: &dyn Array, row: usize) -> Option<Self> {
        T::value(array, row).map(Some)
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        if array.is_null(row) { Some(None) } else { Self::value(array, row) }
    }
}
