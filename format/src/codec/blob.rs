//! Bytes, compressed with zstd unless that makes them no smaller.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use super::Packer;
use crate::cursor::{put_counted, put_varint};
use crate::{Cursor, Result, limits};

pub(super) struct Compressor(CCtx<'static>);

impl Default for Compressor {
    /// Byte planes are full of short matches by chance, which cost more than their literals. So
    /// only long ones are sought, in a table that is small enough to be warm at once.
    fn default() -> Self {
        use CParameter::*;
        let mut context = CCtx::default();
        for parameter in [CompressionLevel(1), MinMatch(7), HashLog(11)] {
            context.set_parameter(parameter).expect("it is within zstd's bounds");
        }
        Compressor(context)
    }
}

thread_local! {
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

impl Packer {
    pub fn blob(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        limits::check("a block's size", bytes.len() as u64, limits::PAYLOAD_BYTES)?;
        self.compressed.clear();
        self.compressed.reserve(zstd_safe::compress_bound(bytes.len()));
        self.zstd.0.compress2(&mut self.compressed, bytes).map_err(zstd_error)?;
        put_varint(out, bytes.len() as u64);
        put_counted(
            out,
            if self.compressed.len() < bytes.len() { &self.compressed } else { bytes },
        );
        Ok(())
    }
}

pub(crate) fn read_blob<'a>(input: &mut Cursor<'a>) -> Result<Cow<'a, [u8]>> {
    let length = limits::check("a block's size", input.varint()?, limits::PAYLOAD_BYTES)?;
    let stored = input.counted()?;
    if stored.len() == length {
        return Ok(Cow::Borrowed(stored));
    }
    let mut bytes = Vec::with_capacity(length);
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&mut bytes, stored)).map_err(zstd_error)?;
    if bytes.len() != length {
        return Err(input.malformed("a block decompresses to the wrong length"));
    }
    Ok(Cow::Owned(bytes))
}
