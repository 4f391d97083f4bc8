//! Chunks: rows of one kind, stored column by column.

mod columns;
mod page_nodes;
mod reads;
mod samples;
mod sideband;
mod stalls;

use columns::ColumnReader;
pub use columns::ColumnWriter;
pub use page_nodes::PageNode;
pub use reads::Reads;
pub use samples::{Field, Fields, Samples};
pub use sideband::{Detail, LossCause, Mapping, Sideband};
pub use stalls::Stall;

pub use crate::codec::FoldedStacks;

use crate::Result;
use crate::frame::Kind;
use crate::vector::widely;

/// What [`crate::Encoder`] can put in a frame.
pub trait Chunk {
    const KIND: Kind;

    fn rows(&self) -> usize;

    /// The earliest and the latest time among the rows.
    fn time_range(&self) -> (u64, u64);

    fn write(&self, columns: &mut ColumnWriter) -> Result<()>;
}

fn range(times: impl Iterator<Item = u64>) -> (u64, u64) {
    let widen = |(low, high): (u64, u64), time| (low.min(time), high.max(time));
    let (first, last) = widely(|| times.fold((u64::MAX, 0), widen));
    (first.min(last), last)
}

/// An optional value is stored as one more than itself, and 0 when it is absent.
fn stored(value: Option<u32>) -> u64 {
    value.map_or(0, |value| u64::from(value) + 1)
}

fn optional(stored: u64) -> Option<u32> {
    stored.checked_sub(1).map(|value| value as u32)
}
