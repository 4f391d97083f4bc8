//! Column codecs. Each turns 64-bit values into small ones, which `planes` then compresses.

mod blob;
mod delta;
mod dictionary;
mod planes;
mod stacks;

pub(crate) use blob::read_blob;
pub use stacks::FoldedStacks;
pub(crate) use stacks::read as read_stacks;

use crate::cursor::put_varint;
use crate::vector::widely;
use crate::{Cursor, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Constant = 0,
    Plain = 1,
    /// For values near the one before.
    Delta = 2,
    /// For a few thousand values that recur, such as code addresses.
    Dictionary = 3,
    /// For call chains.
    Stacks = 4,
    /// Not values but bytes.
    Bytes = 5,
}

impl Codec {
    pub fn numbered(number: u8) -> Result<Codec> {
        use Codec::*;
        let codec = [Constant, Plain, Delta, Dictionary, Stacks, Bytes].get(usize::from(number));
        codec.copied().ok_or_else(|| Error::TooNew(format!("column codec {number}")))
    }
}

/// The encoding side, with buffers that are reused from column to column.
#[derive(Default)]
pub(crate) struct Packer {
    zstd: blob::Compressor,
    compressed: Vec<u8>,
    plane: Vec<u8>,
    /// The first is always 0.
    residuals: Vec<u64>,
    dictionary: dictionary::Scratch,
}

impl Packer {
    /// Appends `values` to `out`, and returns the codec that was used.
    pub fn values(&mut self, wanted: Codec, values: &[u64], out: &mut Vec<u8>) -> Result<Codec> {
        let first = values.first().copied().unwrap_or(0);
        // Whole blocks, so that the comparison is vectorised and still stops early.
        let differs = |block: &[u64]| block.iter().fold(0, |bits, v| bits | (v ^ first)) != 0;
        if !widely(|| values.chunks(256).any(differs)) {
            put_varint(out, first);
            return Ok(Codec::Constant);
        }
        match wanted {
            Codec::Delta => self.deltas(values, out).map(|()| wanted),
            Codec::Dictionary => self.dictionary(values, out).map(|()| wanted),
            _ => self.planes(values, out).map(|()| Codec::Plain),
        }
    }
}

/// Replaces the contents of `values` with `count` decoded ones.
pub(crate) fn read_values(
    codec: Codec,
    input: &mut Cursor,
    count: usize,
    values: &mut Vec<u64>,
) -> Result<()> {
    match codec {
        Codec::Constant => {
            values.clear();
            values.resize(count, input.varint()?);
            Ok(())
        }
        Codec::Plain => planes::read(input, count, values),
        Codec::Delta => delta::read(input, count, values),
        Codec::Dictionary => dictionary::read(input, count, values),
        Codec::Stacks | Codec::Bytes => Err(input.malformed("a column has the wrong codec")),
    }
}
