//! The name of a recording that has none of its own, made from its content: `HASH-LENGTH`.
//!
//! A longer file can be tested against a name alone, to tell whether it has grown from that one.

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::perf_data::{HEADER_WITH_FEATURES_BYTES, is_perf_data};

/// perf fills its header in when it ends, so that is left out.
fn lasting(file: &[u8]) -> &[u8] {
    let header_bytes = if is_perf_data(file) { HEADER_WITH_FEATURES_BYTES as usize } else { 0 };
    file.get(header_bytes..).unwrap_or(file)
}

/// The first digits of a name, which rule out nearly every other file at little cost.
fn of_ending(file: &[u8]) -> String {
    let file = lasting(file);
    format!("{:04x}", xxh3_64(&file[file.len().saturating_sub(256)..]) as u16)
}

/// It hashes pieces from all over the files, both ends included. Up to a megabyte, that is every byte.
pub fn of(files: &[&[u8]]) -> String {
    const PIECES: usize = 64;
    const PIECE_BYTES: usize = 16 << 10;
    let mut hash = Xxh3::new();
    for file in files.iter().map(|file| lasting(file)) {
        for part in file.chunks(file.len().div_ceil(PIECES).max(1)) {
            hash.update(&part[..part.len().min(PIECE_BYTES)]);
        }
        hash.update(&file[file.len().saturating_sub(PIECE_BYTES)..]);
    }
    let bytes: usize = files.iter().map(|file| file.len()).sum();
    format!("{}{:012x}-{bytes}", of_ending(files[0]), hash.digest() >> 16)
}

/// Whether `name`, or its start, is that of what `file` held when it was shorter.
pub fn has_grown_from(file: &[u8], name: &str) -> bool {
    let mut parts = name.split('-');
    let (hash, bytes) = (parts.next().unwrap_or_default(), parts.next());
    let bytes = bytes.and_then(|bytes| bytes.parse().ok()).filter(|&bytes| bytes < file.len());
    bytes.map(|bytes: usize| &file[..bytes]).is_some_and(|start| {
        hash.starts_with(&of_ending(start)) && of(&[start]).split('-').next() == Some(hash)
    })
}
