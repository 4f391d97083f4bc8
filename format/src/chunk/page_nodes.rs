//! Where sampled pages were, which only the recorded machine can say.

use super::{Chunk, ColumnReader, ColumnWriter, range};
use crate::Result;
use crate::codec::Codec;
use crate::frame::{Frame, Kind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PageNode {
    /// When the kernel was asked, shortly after the sample.
    pub time_ns: u64,
    pub pid: u32,
    /// The virtual address of the page's first byte.
    pub address: u64,
    pub node: u32,
}

impl PageNode {
    pub fn read(frame: &Frame) -> Result<Vec<PageNode>> {
        let [time_ns, pid, address, node] = ColumnReader::new(frame)?.first()?;
        let page = |row: usize| PageNode {
            time_ns: time_ns[row],
            pid: pid[row] as u32,
            address: address[row],
            node: node[row] as u32,
        };
        Ok((0..time_ns.len()).map(page).collect())
    }
}

impl Chunk for [PageNode] {
    const KIND: Kind = Kind::PAGE_NODES;

    fn rows(&self) -> usize {
        self.len()
    }

    fn time_range(&self) -> (u64, u64) {
        range(self.iter().map(|page| page.time_ns))
    }

    fn write(&self, columns: &mut ColumnWriter) -> Result<()> {
        columns.field(0, Codec::Delta, self, |page| page.time_ns)?;
        columns.field(1, Codec::Dictionary, self, |page| page.pid.into())?;
        columns.field(2, Codec::Delta, self, |page| page.address)?;
        columns.field(3, Codec::Plain, self, |page| page.node.into())
    }
}
