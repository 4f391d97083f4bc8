//! Turns chunks and metadata into frames. The caller does the writing.

use serde::Serialize;

use crate::chunk::{Chunk, ColumnWriter};
use crate::codec::Packer;
use crate::frame::{Header, Kind};
use crate::{Result, limits};

/// Numbers the frames of one recording, and keeps its buffers between them.
#[derive(Default)]
pub struct Encoder {
    sequence: u32,
    packer: Packer,
    payload: Vec<u8>,
}

impl Encoder {
    /// Appends a frame that holds `chunk` to `out`.
    pub fn chunk<C: Chunk + ?Sized>(
        &mut self,
        stream: u32,
        chunk: &C,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let rows = limits::check("a chunk's row count", chunk.rows() as u64, limits::CHUNK_ROWS)?;
        self.payload.clear();
        chunk.write(&mut ColumnWriter::new(&mut self.packer, &mut self.payload))?;
        let (first_ns, last_ns) = chunk.time_range();
        let rows = rows as u32;
        self.finish(
            Header { kind: C::KIND, stream, rows, first_ns, last_ns, ..Header::default() },
            out,
        )
    }

    /// Appends a frame that holds `value`, as of `time_ns`, to `out`.
    pub fn json(
        &mut self,
        kind: Kind,
        time_ns: u64,
        value: &impl Serialize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.payload.clear();
        self.packer.blob(&serde_json::to_vec(value)?, &mut self.payload)?;
        self.finish(Header { kind, first_ns: time_ns, last_ns: time_ns, ..Header::default() }, out)
    }

    fn finish(&mut self, header: Header, out: &mut Vec<u8>) -> Result<()> {
        limits::check("a frame's size", self.payload.len() as u64, limits::PAYLOAD_BYTES)?;
        Header { sequence: self.sequence, ..header }.write(&self.payload, out);
        self.sequence = self.sequence.wrapping_add(1);
        Ok(())
    }
}
