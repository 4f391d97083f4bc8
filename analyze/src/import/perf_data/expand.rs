//! Expands the records that `perf record -z` compressed.
//!
//! They are pieces of one zstd stream, which is never ended, and a record inside it may straddle
//! two pieces. So the stream can only be read from its start; expanded, it is read like any file.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use pmulog_format::Cursor;
use pmulog_format::perf::Record;
use zstd::stream::raw::{Decoder, Operation};

use super::records::perf_type;
use crate::import::Input;

/// Stack dumps, which are mostly zeros, reach a few hundred.
const RATIO_LIMIT: u64 = 2000;
const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;
const NO_ROOM: &str = "cannot expand the compressed records into a temporary file; set TMPDIR";

pub struct Expander {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    file: File,
    compressed_bytes: u64,
    expanded_bytes: u64,
    /// Nothing after a damaged piece can be expanded.
    pub damaged: bool,
}

impl Expander {
    pub fn new() -> Result<Expander> {
        Ok(Expander {
            decoder: Decoder::new()?,
            buffer: vec![0; 1 << 18],
            file: tempfile::tempfile().context(NO_ROOM)?,
            compressed_bytes: 0,
            expanded_bytes: 0,
            damaged: false,
        })
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        let Some(mut piece) = piece(record).filter(|_| !self.damaged) else {
            self.damaged = true;
            return Ok(());
        };
        self.compressed_bytes += piece.len() as u64;
        loop {
            let Ok(step) = self.decoder.run_on_buffers(piece, &mut self.buffer) else {
                self.damaged = true;
                return Ok(());
            };
            self.expanded_bytes += step.bytes_written as u64;
            ensure!(
                self.expanded_bytes <= ALWAYS_ALLOWED_BYTES + RATIO_LIMIT * self.compressed_bytes,
                "its compressed records expand to more than the limit of {RATIO_LIMIT} times their size"
            );
            self.file.write_all(&self.buffer[..step.bytes_written]).context(NO_ROOM)?;
            piece = &piece[step.bytes_read..];
            if piece.is_empty() && step.bytes_written < self.buffer.len() {
                return Ok(());
            }
        }
    }

    pub fn finish(self) -> Result<Input> {
        Input::map(&self.file)
    }
}

/// The newer record gives the size of its piece, and is padded.
fn piece<'a>(record: &Record<'a>) -> Option<&'a [u8]> {
    if record.kind == perf_type::COMPRESSED {
        return Some(record.body());
    }
    let mut body = Cursor::new(record.body());
    body.u64().and_then(|size| body.take(size)).ok()
}
