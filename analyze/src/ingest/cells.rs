//! From an importer's values to the types that Parquet readers know.

pub fn small(value: Option<u32>) -> Option<i32> {
    value.map(|value| value as i32)
}

pub fn wide(value: Option<u64>) -> Option<i64> {
    value.map(|value| value as i64)
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> Option<String> {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(separator))
}
