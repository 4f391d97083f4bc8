//! The start of a perf.data file, which says where its parts are.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use pmulog_format::Cursor;

use super::cpu_map::set_bits;
use super::events::Events;

const MAGICS: [&[u8]; 2] = [b"PERFILE2", b"PERFFILE"];
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
const PIPE_HEADER_BYTES: u64 = 16;
pub const HEADER_WITH_FEATURES_BYTES: u64 = 104;
const SECTION_BYTES: u64 = 16;
const SMALLEST_ATTR_BYTES: u64 = 64;

pub fn is_perf_data(bytes: &[u8]) -> bool {
    MAGICS.into_iter().chain([BIG_ENDIAN_MAGIC]).any(|magic| bytes.starts_with(magic))
}

/// In pipe mode there are only records: attributes and features come as records too.
#[derive(Default)]
pub struct Header<'a> {
    pub events: Events,
    pub records: Range<usize>,
    /// Each feature's number and bytes.
    pub features: Vec<(u64, &'a [u8])>,
    /// Why the file is not whole.
    pub flaw: Option<&'static str>,
}

impl<'a> Header<'a> {
    pub fn read(file: &'a [u8]) -> Result<Header<'a>> {
        const CUT: &str = "this perf.data file is cut or damaged in its header";
        let mut input = Cursor::new(file);
        let header_bytes = input.u64().and_then(|_magic| input.u64()).context(CUT)?;
        ensure!(
            !file.starts_with(BIG_ENDIAN_MAGIC) && header_bytes.swap_bytes() > u16::MAX.into(),
            "this perf.data file is from a big-endian machine; only little-endian files can be read"
        );
        if header_bytes == PIPE_HEADER_BYTES {
            return Ok(Header { records: input.offset()..file.len(), ..Header::default() });
        }
        Header::read_sections(file, input, header_bytes).context(CUT)
    }

    fn read_sections(file: &'a [u8], mut input: Cursor, header_bytes: u64) -> Result<Header<'a>> {
        let entry_bytes = input.u64()?;
        ensure!(entry_bytes >= SMALLEST_ATTR_BYTES + SECTION_BYTES, "its events are too short");
        let mut header = Header::default();
        let mut entries = Cursor::new(section(file, &mut input)?);
        while !entries.rest().is_empty() {
            let attr = entries.take(entry_bytes - SECTION_BYTES)?;
            header.events.add(attr, section(file, &mut entries)?)?;
        }

        let (start, length) = (input.u64()?, input.u64()?);
        let mut rest = Cursor::new(file);
        rest.take(start)?;
        header.records = rest.offset()..file.len();
        if length == 0 {
            // perf fills in the length, and writes the features, only when it ends.
            header.flaw = Some("perf was killed, or is still writing this file");
        } else if rest.take(length).is_err() {
            header.flaw = Some("The file is cut short");
        } else {
            header.records.end = rest.offset();
            let found = header_bytes < HEADER_WITH_FEATURES_BYTES
                || header.read_features(file, input, rest).is_ok();
            header.flaw = (!found).then_some("The file is cut or damaged after its last sample");
        }
        Ok(header)
    }

    fn read_features(
        &mut self,
        file: &'a [u8],
        mut input: Cursor,
        mut table: Cursor,
    ) -> Result<()> {
        let _event_types = input.take(SECTION_BYTES)?;

        for feature in set_bits(input.take(32)?) {
            self.features.push((feature, section(file, &mut table)?));
        }
        Ok(())
    }
}

/// The part of `file` whose offset and length come next in `input`.
fn section<'a>(file: &'a [u8], input: &mut Cursor) -> Result<&'a [u8]> {
    let mut file = Cursor::new(file);
    file.take(input.u64()?)?;
    Ok(file.take(input.u64()?)?)
}
