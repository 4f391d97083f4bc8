//! A log's lines, in constant memory.

use std::io::{self, Read};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::Regex;

use crate::import::Input;

const LINE_BYTES_LIMIT: usize = 1 << 20;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    /// Never blank, and without leading space or a mail's marks of quotation.
    pub text: &'a str,
    /// Only the last line can lack its end, and then it may have been cut.
    pub ended: bool,
}

pub fn each(input: &Input, mut visit: impl FnMut(Line) -> Result<()>) -> Result<()> {
    let unread = Releasing { input, at: 0 };
    let mut reader =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unread);
    let (mut buffer, mut counter) = (Vec::new(), Counter::default());
    loop {
        let is_last = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut buffer)? == 0;
        let first_bytes = memchr::memchr2(b'\n', b'\r', &buffer).unwrap_or(buffer.len());
        ensure!(
            first_bytes <= LINE_BYTES_LIMIT,
            "line {} is longer than the limit of {LINE_BYTES_LIMIT} bytes for a log",
            counter.number()
        );
        let ended_bytes = memchr::memrchr2(b'\n', b'\r', &buffer).map_or(0, |at| at + 1);
        let whole = &buffer[..if is_last { buffer.len() } else { ended_bytes }];
        let text =
            str::from_utf8(whole).map_or_else(|_| String::from_utf8_lossy(whole), Into::into);
        let text = if text.contains('\x1b') || text.contains('\u{a0}') {
            as_shown(&text).into()
        } else {
            text
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
            let (line, ending) =
                (text[start..end].trim_start_matches('>').trim_start(), text.as_bytes().get(end));
            // A spreadsheet saves an empty row as its separators.
            if !line.bytes().all(|byte| matches!(byte, b',' | b';')) {
                visit(Line { number: counter.number(), text: line, ended: ending.is_some() })?;
            }
            counter.feeds += u64::from(ending == Some(&b'\n'));
            counter.returns += u64::from(ending == Some(&b'\r'));
            start = end + 1;
        }
        if is_last {
            return Ok(());
        }
        buffer.drain(..ended_bytes);
    }
}

/// Without a terminal's colours, or the unbreakable spaces of a web page.
fn as_shown(text: &str) -> String {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").unwrap());
    ESCAPES.replace_all(text, "").replace('\u{a0}', " ")
}

/// Numbers lines as an editor does: a progress bar's carriage returns begin none.
#[derive(Default)]
struct Counter {
    feeds: u64,
    returns: u64,
}

impl Counter {
    fn number(&self) -> u64 {
        1 + if self.feeds > 0 { self.feeds } else { self.returns }
    }
}

/// Gives the pages of a mapped file back once they are read.
struct Releasing<'a> {
    input: &'a Input,
    at: usize,
}

impl Read for Releasing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = (&self.input[self.at..]).read(buffer)?;
        self.input.release_behind(self.at..self.at + read);
        self.at += read;
        Ok(read)
    }
}
