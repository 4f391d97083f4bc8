//! The container: a file header, then checksummed frames.
//!
//! Nothing is ever patched, so any prefix of a file is a file. A reader that meets damage scans for
//! the next sync word whose header checks, and loses only the frames that were touched.

use serde::de::DeserializeOwned;

use crate::{Cursor, Error, Result, codec, limits};

pub const MAGIC: [u8; 8] = *b"\x89PMU\r\n\x1a\n";
pub const VERSION: u32 = 1;
const FILE_HEADER_BYTES: usize = 16;
pub const HEADER_BYTES: usize = 48;
const SYNC: [u8; 4] = *b"\xf5pmu";
const MUST_UNDERSTAND: u16 = 1;

/// What a frame holds. Other values come from newer writers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    /// JSON: [`crate::meta::Checkpoint`].
    pub const CHECKPOINT: Kind = Kind(1);
    /// JSON: [`crate::meta::End`].
    pub const END: Kind = Kind(2);
    /// JSON: [`crate::meta::Note`].
    pub const NOTE: Kind = Kind(3);
    /// JSON: [`crate::symbols::SymbolTable`].
    pub const SYMBOLS: Kind = Kind(4);
    /// [`crate::chunk::Samples`] of the event whose index is the frame's stream.
    pub const SAMPLES: Kind = Kind(5);
    /// [`crate::chunk::Reads`] of the group whose number is the frame's stream.
    pub const READS: Kind = Kind(6);
    /// [`crate::chunk::Sideband`] records.
    pub const SIDEBAND: Kind = Kind(7);
    /// [`crate::chunk::Stall`] rows.
    pub const STALLS: Kind = Kind(8);
    /// [`crate::chunk::PageNode`] rows.
    pub const PAGE_NODES: Kind = Kind(9);

    fn is_known(self) -> bool {
        (Kind::CHECKPOINT.0..=Kind::PAGE_NODES.0).contains(&self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    /// A reader that does not know `kind` must refuse the file, not skip the frame.
    pub must_understand: bool,
    /// One more than that of the recording's previous frame.
    pub sequence: u32,
    pub stream: u32,
    pub rows: u32,
    /// The earliest and latest time among the rows.
    pub first_ns: u64,
    pub last_ns: u64,
}

impl Header {
    /// Appends a whole frame to `out`.
    pub fn write(&self, payload: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(SYNC);
        out.extend(self.kind.0.to_le_bytes());
        out.extend((u16::from(self.must_understand) * MUST_UNDERSTAND).to_le_bytes());
        out.extend([self.sequence, self.stream, self.rows].map(u32::to_le_bytes).as_flattened());
        out.extend((payload.len() as u32).to_le_bytes());
        out.extend([self.first_ns, self.last_ns].map(u64::to_le_bytes).as_flattened());
        out.extend(crc32fast::hash(payload).to_le_bytes());
        out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
        out.extend_from_slice(payload);
    }
}

/// Numbers whole frames afresh, from `sequence` up, for a writer that drops some on the way.
pub fn renumber(mut frames: &mut [u8], sequence: &mut u32) {
    const SEQUENCE_AT: usize = 8;
    while let Some((_, length, _)) = parse_header(frames)
        && let Some(frame) = frames.split_off_mut(..HEADER_BYTES + length as usize)
    {
        let (fields, crc) = frame[..HEADER_BYTES].split_at_mut(HEADER_BYTES - 4);
        fields[SEQUENCE_AT..][..4].copy_from_slice(&sequence.to_le_bytes());
        crc.copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
        *sequence = sequence.wrapping_add(1);
    }
}

/// The bytes that open every file.
pub fn file_header() -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Whether these bytes are a recording, even one whose beginning was destroyed.
pub fn is_recording(bytes: &[u8]) -> bool {
    const SEARCHED_BYTES: usize = 4 << 20;
    bytes.starts_with(&MAGIC) || find_header(&bytes[..bytes.len().min(SEARCHED_BYTES)]).is_some()
}

/// A frame whose header checks. Its payload is checked when asked for, so that threads can share
/// the work.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub header: Header,
    pub offset: usize,
    payload: &'a [u8],
    payload_crc: u32,
}

impl<'a> Frame<'a> {
    pub fn payload(&self) -> Result<&'a [u8]> {
        let intact = crc32fast::hash(self.payload) == self.payload_crc;
        intact.then_some(self.payload).ok_or(Error::Checksum { offset: self.offset })
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = codec::read_blob(&mut Cursor::new(self.payload()?))?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// The offset of whatever follows this frame.
    pub fn end(&self) -> usize {
        self.offset + HEADER_BYTES + self.payload.len()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    Frame(Frame<'a>),
    /// Bytes that belong to no whole frame: damage, or the end of a cut or growing file.
    Unreadable {
        offset: usize,
        bytes: usize,
    },
}

/// The pieces of a file, in order. It fails only on what a newer release wrote.
pub struct Pieces<'a> {
    file: &'a [u8],
    offset: usize,
}

impl<'a> Pieces<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Pieces { file, offset: 0 }
    }

    fn next_piece(&mut self) -> Result<Option<Piece<'a>>> {
        // Files joined with `cat` have further file headers inside.
        while let Some(version) = parse_file_header(&self.file[self.offset..]) {
            if version != VERSION {
                return Err(Error::TooNew(format!("format version {version}")));
            }
            self.offset += FILE_HEADER_BYTES;
        }
        let (offset, rest) = (self.offset, &self.file[self.offset..]);
        if rest.is_empty() {
            return Ok(None);
        }
        if let Some((header, length, payload_crc)) = parse_header(rest) {
            if header.must_understand && !header.kind.is_known() {
                return Err(Error::TooNew(format!("frame kind {}", header.kind.0)));
            }
            let length = limits::check("a frame's size", length.into(), limits::PAYLOAD_BYTES)?;
            if let Some(payload) = rest[HEADER_BYTES..].get(..length) {
                let frame = Frame { header, offset, payload, payload_crc };
                // If bytes went missing inside this frame, the next one starts within its length.
                let after = &self.file[frame.end()..];
                if after.starts_with(&SYNC) || frame.payload().is_ok() {
                    self.offset = frame.end();
                    return Ok(Some(Piece::Frame(frame)));
                }
            }
        }
        let bytes = find_header(&rest[1..]).map_or(rest.len(), |at| at + 1);
        self.offset += bytes;
        Ok(Some(Piece::Unreadable { offset, bytes }))
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Result<Piece<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().inspect_err(|_| self.offset = self.file.len()).transpose()
    }
}

/// The first `length` bytes, less the CRC that ends them, if that CRC is right.
fn checked(bytes: &[u8], length: usize) -> Option<&[u8]> {
    let (body, crc) = bytes.get(..length)?.split_last_chunk()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*crc)).then_some(body)
}

fn parse_file_header(bytes: &[u8]) -> Option<u32> {
    Cursor::new(checked(bytes, FILE_HEADER_BYTES)?.strip_prefix(&MAGIC)?).u32().ok()
}

/// The header, the payload's length, and the payload's CRC.
fn parse_header(bytes: &[u8]) -> Option<(Header, u32, u32)> {
    let mut fields = Cursor::new(checked(bytes, HEADER_BYTES)?.strip_prefix(&SYNC)?);
    let kind = Kind(fields.u16().ok()?);
    let must_understand = fields.u16().ok()? & MUST_UNDERSTAND != 0;
    let (sequence, stream) = (fields.u32().ok()?, fields.u32().ok()?);
    let (rows, length) = (fields.u32().ok()?, fields.u32().ok()?);
    let (first_ns, last_ns) = (fields.u64().ok()?, fields.u64().ok()?);
    let header = Header { kind, must_understand, sequence, stream, rows, first_ns, last_ns };
    Some((header, length, fields.u32().ok()?))
}

fn find_header(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, &SYNC).find(|&at| parse_header(&bytes[at..]).is_some())
}
