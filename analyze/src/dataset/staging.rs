//! Files that join a dataset together, and only once all of them are whole.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::layout::Stored;

/// Readers of Parquet directories skip names that start with an underscore.
const DIRECTORY: &str = "_staging";

pub struct Staging {
    directory: TempDir,
    tables: Vec<&'static str>,
    /// Shared by running conversions. Whoever gets it alone knows that the leftovers are dead.
    _in_use: File,
}

impl Staging {
    pub fn new(root: &Path) -> Result<Staging> {
        let shared = root.join(DIRECTORY);
        fs::create_dir_all(&shared)
            .with_context(|| format!("cannot write to {}", root.display()))?;
        let in_use = File::open(&shared)?;
        if in_use.try_lock().is_ok() {
            fs::read_dir(&shared)?.try_for_each(|leftover| fs::remove_dir_all(leftover?.path()))?;
        }
        in_use.lock_shared()?;
        Ok(Staging {
            directory: tempfile::tempdir_in(shared)?,
            tables: Vec::new(),
            _in_use: in_use,
        })
    }

    pub fn file(&mut self, table: &'static str) -> Result<File> {
        self.tables.push(table);
        Ok(File::create_new(self.directory.path().join(table))?)
    }

    /// Moves the files into place in the order in which they were made, unless another process got
    /// there first. The last one marks the input as present, so an older copy of it goes first.
    pub fn publish(self, stored: &Stored, is_there: impl Fn() -> bool) -> Result<bool> {
        let _turn = stored.take_turn()?;
        if is_there() {
            return Ok(false);
        }
        if let Some(marker) =
            self.tables.last().map(|table| stored.file(table)).filter(|file| file.exists())
        {
            fs::remove_file(marker)?;
        }
        for table in &self.tables {
            let file = stored.file(table);
            fs::create_dir_all(file.parent().expect("a table's file is in a directory"))?;
            fs::rename(self.directory.path().join(table), file)?;
        }
        Ok(true)
    }
}
