//! Drops from a dataset what was converted of a log or a perf.data file before it grew.
//!
//! Those are named after their content, so the longer file is a new recording, and would otherwise
//! count its start twice. A `.pmu` file keeps its name, and replaces its own rows.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::Result;

use super::layout::{self, Stored};
use crate::import::{Input, has_grown_from};
use crate::tables::{RecordingRow, Row};

/// What a dataset held when a conversion began.
pub struct Earlier(Vec<Stored>);

impl Earlier {
    pub fn list(root: &Path) -> Result<Earlier> {
        Ok(Earlier(if layout::is_dataset(root) { layout::stored(root)? } else { Vec::new() }))
    }

    /// Call it once `input` is in the dataset, with the length that it had then.
    pub fn drop_outgrown(&self, input: &Path, bytes: usize) -> Result<()> {
        if self.0.is_empty() || !input.is_file() {
            return Ok(());
        }
        let input = Input::open(input)?;
        let converted = &input[..bytes.min(input.len())];
        let is_outgrown = |stored: &&Stored| {
            let name = stored.name.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| has_grown_from(converted, name))
        };
        self.0.iter().filter(is_outgrown).try_for_each(remove)
    }
}

/// Its file in `recordings` goes first, so that no reader finds it half there.
fn remove(stored: &Stored) -> Result<()> {
    let _turn = stored.take_turn()?;
    let mut files = vec![stored.file(RecordingRow::TABLE)];
    for table in fs::read_dir(&stored.root)? {
        files.push(table?.path().join(&stored.name));
    }
    let is_gone = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
    };
    for file in files {
        fs::remove_file(file).or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}
