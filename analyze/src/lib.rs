//! Reads recordings of CPU counters, converts them to Parquet, and reports on them.

pub mod import;
