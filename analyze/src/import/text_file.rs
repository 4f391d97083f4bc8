//! A small text file that a user gives beside the recordings.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

const LARGEST_BYTES: u64 = 256 << 20;

/// UTF-8, or whatever a byte-order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let (mut file, mut text) = (File::open(path)?.take(LARGEST_BYTES + 1), String::new());
    ensure!(file.get_ref().metadata()?.len() <= LARGEST_BYTES, "it is larger than 256 MiB");
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(&mut file)
        .read_to_string(&mut text)?;
    ensure!(file.limit() > 0, "it is larger than 256 MiB");
    Ok(text)
}
