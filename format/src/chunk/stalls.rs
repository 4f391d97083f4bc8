//! What the witness saw: moments when its CPU did not run it.

use super::{Chunk, ColumnReader, ColumnWriter, optional, range, stored};
use crate::Result;
use crate::codec::Codec;
use crate::frame::{Frame, Kind};

/// A gap in the witness's clock, and the read of the SMI counter that followed it.
///
/// The witness is blind while it reads, so an SMI that the read reports may have fallen in the gap
/// or in the read. `read_ns` lets the reader tell which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stall {
    /// The last look at the clock before the gap.
    pub time_ns: u64,
    /// 0 for a read of the counter that no gap led to.
    pub gap_ns: u64,
    /// From the end of the gap until the witness watched the clock again.
    pub read_ns: u64,
    /// How far the SMI counter moved since the row before; `None` without a counter.
    pub smis: Option<u32>,
    /// Another task ran in the witness's place, so an SMI here may be far shorter than the stall.
    pub preempted: bool,
}

impl Stall {
    pub fn read(frame: &Frame) -> Result<Vec<Stall>> {
        let [time_ns, gap_ns, read_ns, smis, preempted] = ColumnReader::new(frame)?.first()?;
        let stall = |row: usize| Stall {
            time_ns: time_ns[row],
            gap_ns: gap_ns[row],
            read_ns: read_ns[row],
            smis: optional(smis[row]),
            preempted: preempted[row] != 0,
        };
        Ok((0..time_ns.len()).map(stall).collect())
    }
}

impl Chunk for [Stall] {
    const KIND: Kind = Kind::STALLS;

    fn rows(&self) -> usize {
        self.len()
    }

    fn time_range(&self) -> (u64, u64) {
        range(self.iter().map(|stall| stall.time_ns))
    }

    fn write(&self, columns: &mut ColumnWriter) -> Result<()> {
        columns.field(0, Codec::Delta, self, |stall| stall.time_ns)?;
        columns.field(1, Codec::Plain, self, |stall| stall.gap_ns)?;
        columns.field(2, Codec::Plain, self, |stall| stall.read_ns)?;
        columns.field(3, Codec::Plain, self, |stall| stored(stall.smis))?;
        columns.field(4, Codec::Plain, self, |stall| stall.preempted.into())
    }
}
