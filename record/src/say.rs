//! Diagnostics, on standard error.

use std::io::Write;

/// A closed standard error must not end a recording, as `eprintln!` would.
pub fn say(text: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("rec: {text}\n").as_bytes());
}
