//! From an importer's values to the types that Parquet readers know.

use std::fmt::Display;

use itertools::Itertools;

pub fn small(value: Option<u32>) -> Option<i32> {
    value.map(|value| value as i32)
}

pub fn wide(value: Option<u64>) -> Option<i64> {
    value.map(|value| value as i64)
}

pub fn joined(items: impl IntoIterator<Item: Display>, separator: &str) -> Option<String> {
    Some(items.into_iter().join(separator)).filter(|text| !text.is_empty())
}
