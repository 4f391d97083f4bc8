//! The tables of a dataset. `docs/tables.md` is generated from these definitions.

mod cell;
mod columns;
mod described;
mod measured;
mod row;

pub use cell::{Address, Cell, WallTime, label_type};
pub use columns::{Column, Kind, NULL, SampleTable};
pub use described::*;
pub use measured::*;
pub(crate) use row::rows;
pub use row::{ColumnSpec, Row, Schema};

/// Raised when a release writes tables that the one before could not read.
pub const DATASET_VERSION: i32 = 1;

/// Rows are turned into columns this many at a time, which keeps them in the cache.
pub const BATCH_ROWS: usize = 8192;

/// An id that is the same wherever and whenever the same thing is converted.
pub fn content_id(content: impl std::hash::Hash) -> i64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    content.hash(&mut hasher);
    (hasher.digest() >> 1) as i64
}

/// The tables that hold what an input says.
pub fn schemas() -> Vec<Schema> {
    let samples = [SampleTable::Samples, SampleTable::Branches].map(SampleTable::schema);
    let others = [
        StackRow::schema,
        CounterRow::schema,
        IntervalRow::schema,
        StallRow::schema,
        RecordingRow::schema,
        CpuRow::schema,
        EventRow::schema,
        SymbolRow::schema,
        MappingRow::schema,
        ThreadRow::schema,
        GapRow::schema,
        LossRow::schema,
        ClockRow::schema,
        NoteRow::schema,
    ];
    samples.into_iter().chain(others.map(|schema| schema())).collect()
}
