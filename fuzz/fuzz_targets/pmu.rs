#![no_main]

use pmulog_format::Cursor;
use pmulog_format::frame::{self, HEADER_BYTES, Header, Kind};

const SYNC: &[u8] = b"\xf5pmu";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(&frame::MAGIC) {
        pmulog_fuzz::read_everything(bytes);
    }
    pmulog_fuzz::read_everything(&resealed(bytes));
});

/// The same frames with the right lengths and checksums, so that changes reach the decoders.
fn resealed(bytes: &[u8]) -> Vec<u8> {
    let starts: Vec<usize> = memchr::memmem::find_iter(bytes, SYNC).chain([bytes.len()]).collect();
    let mut file = frame::file_header();
    for frame in starts.windows(2).map(|pair| &bytes[pair[0]..pair[1]]) {
        if let Some(payload) = frame.get(HEADER_BYTES..) {
            header(Cursor::new(&frame[SYNC.len()..])).unwrap().write(payload, &mut file);
        }
    }
    file
}

fn header(mut fields: Cursor) -> pmulog_format::Result<Header> {
    let (kind, must_understand) = (Kind(fields.u16()?), fields.u16()? & 1 == 1);
    let (sequence, stream, rows) = (fields.u32()?, fields.u32()?, fields.u32()?);
    let (_length, first_ns, last_ns) = (fields.u32()?, fields.u64()?, fields.u64()?);
    Ok(Header { kind, must_understand, sequence, stream, rows, first_ns, last_ns })
}
