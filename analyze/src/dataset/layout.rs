//! Where a dataset keeps its files: `DIR/<table>/date=<day>/<recording>-<segment>.parquet`.
//!
//! Each converted input has one file in every table. Its `recordings` file is put in place last, so
//! a reader that starts from those sees only whole inputs.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::Part;
use crate::tables::{RecordingRow, Row, WallTime};

/// The files of one converted input.
#[derive(Clone, Debug)]
pub struct Stored {
    pub root: PathBuf,
    /// The path below each table's directory.
    pub name: PathBuf,
}

impl Stored {
    pub fn new(root: &Path, recording: &str, segment: u32, started: Option<WallTime>) -> Stored {
        let day = started.unwrap_or_default().format("%Y-%m-%d").unwrap_or_default();
        // The id comes from the input, and must not be able to name another place.
        let is_plain = (1..=64).contains(&recording.len())
            && recording.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        let stem = if is_plain {
            recording.into()
        } else {
            format!("{:x}", crate::tables::content_id(recording))
        };
        Stored { root: root.into(), name: format!("date={day}/{stem}-{segment}.parquet").into() }
    }

    /// Files join and leave the dataset one input at a time. The turn lasts while this is held.
    pub fn take_turn(&self) -> Result<File> {
        let turn = File::open(&self.root)?;
        turn.lock()?;
        Ok(turn)
    }

    pub fn file(&self, table: &str) -> PathBuf {
        self.root.join(table).join(&self.name)
    }
}

pub fn is_dataset(path: &Path) -> bool {
    path.join(RecordingRow::TABLE).is_dir() && path.join("samples").is_dir()
}

/// Every converted input, in the order of their names.
pub fn stored(root: &Path) -> Result<Vec<Stored>> {
    let (recordings, mut all) = (root.join(RecordingRow::TABLE), Vec::new());
    for entry in walkdir::WalkDir::new(&recordings).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "parquet") {
            all.push(Stored { root: root.into(), name: path.strip_prefix(&recordings)?.into() });
        }
    }
    Ok(all)
}

pub fn stored_parts(root: &Path) -> Result<Vec<Part>> {
    let all = stored(root)?;
    anyhow::ensure!(!all.is_empty(), "this dataset holds no recording");
    let open = |stored: Stored| {
        let file = stored.file(RecordingRow::TABLE);
        Part::stored(stored).with_context(|| file.display().to_string())
    };
    all.into_par_iter().map(open).collect()
}
