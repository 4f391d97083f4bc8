//! The tables of one input file: read from its Parquet, or worked out as they are asked for.

use std::fs::File;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use polars::prelude::{DataFrame, HiveOptions, LazyFrame, PlRefPath, ScanArgsParquet, ScanSources};

use super::layout::Stored;
use super::parquet::{read_batches, write_rows};
use crate::ingest::{Described, Ingest, Stacks, Tally};
use crate::tables::{Cell, CounterRow, DATASET_VERSION, IntervalRow, RecordingRow, Row};

pub struct Part {
    pub recording: String,
    pub host: Option<String>,
    pub info: RecordingRow,
    tables: Tables,
}

enum Tables {
    Stored(Stored),
    /// With the scratch file of its intervals, which several reports read.
    Direct(Box<Ingest>, Mutex<Option<Arc<[File]>>>),
}

fn scan(sources: ScanSources) -> Result<LazyFrame> {
    let hive_options = HiveOptions { enabled: Some(false), ..HiveOptions::default() };
    Ok(LazyFrame::scan_parquet_sources(
        sources,
        ScanArgsParquet { glob: false, hive_options, ..Default::default() },
    )?)
}

impl Stored {
    fn scan(&self, table: &str) -> Result<LazyFrame> {
        let file = std::path::absolute(self.file(table))?;
        scan(ScanSources::Paths(vec![PlRefPath::try_from_path(&file)?].into()))
    }
}

impl Part {
    pub fn direct(ingest: Ingest) -> Part {
        let checkpoint = &ingest.description().checkpoint;
        let (recording, host) = (checkpoint.recording.clone(), checkpoint.machine.host.clone());
        let info = RecordingRow::of(&ingest).remove(0);
        Part { recording, host, info, tables: Tables::Direct(Box::new(ingest), Mutex::default()) }
    }

    pub(super) fn stored(stored: Stored) -> Result<Part> {
        let (mut owner, mut rows) = (None, Vec::new());
        read_batches(File::open(stored.file(RecordingRow::TABLE))?, |batch| {
            let version =
                batch.column_by_name("dataset_version").and_then(|array| i32::read(array, 0));
            ensure!(
                version <= Some(DATASET_VERSION),
                "a newer release converted it: upgrade pmulog"
            );
            let text = |name| String::read(batch.column_by_name(name)?, 0);
            owner = text("recording").map(|recording| (recording, text("host")));
            RecordingRow::read(batch, &mut rows)
        })?;
        let ((recording, host), info) =
            owner.zip(rows.pop()).context("it describes no recording")?;
        Ok(Part { recording, host, info, tables: Tables::Stored(stored) })
    }

    /// The unconverted input, if that is what this is.
    pub fn ingest(&self) -> Option<&Ingest> {
        match &self.tables {
            Tables::Direct(ingest, _) => Some(ingest),
            Tables::Stored(_) => None,
        }
    }

    /// A table that only `convert` writes.
    pub fn derived<R: Row>(&self) -> Result<Vec<R>> {
        match &self.tables {
            Tables::Stored(stored) => stored.rows(),
            Tables::Direct(..) => anyhow::bail!("`{}` is worked out by `convert`", R::TABLE),
        }
    }

    pub fn rows<R: Described>(&self) -> Result<Vec<R>> {
        match &self.tables {
            Tables::Stored(stored) => stored.rows(),
            Tables::Direct(ingest, _) => Ok(R::of(ingest)),
        }
    }

    /// At least the rows of these events.
    pub fn counters(&self, events: &[i32]) -> Result<LazyFrame> {
        match &self.tables {
            Tables::Stored(stored) => stored.scan(CounterRow::TABLE),
            Tables::Direct(ingest, _) => {
                let file = write_rows(tempfile::tempfile()?, None, |emit| {
                    ingest.counters(|id| events.contains(&id), emit)
                })?;
                scan(ScanSources::Files([file].into()))
            }
        }
    }

    pub fn intervals(&self) -> Result<LazyFrame> {
        let (ingest, scratch) = match &self.tables {
            Tables::Stored(stored) => return stored.scan(IntervalRow::TABLE),
            Tables::Direct(ingest, scratch) => (ingest, scratch),
        };
        let mut scratch = scratch.lock().unwrap();
        let file = match scratch.take() {
            Some(file) => file,
            None => {
                [write_rows(tempfile::tempfile()?, None, |emit| ingest.intervals(emit))?].into()
            }
        };
        scan(ScanSources::Files(scratch.insert(file).clone()))
    }

    pub fn tally(&self, tallies: &[Tally]) -> Result<Vec<DataFrame>> {
        match &self.tables {
            Tables::Direct(ingest, _) => ingest.tally(tallies),
            Tables::Stored(stored) => stored.tally(tallies),
        }
    }

    pub fn stacks(&self) -> Result<Stacks> {
        match &self.tables {
            Tables::Direct(ingest, _) => Ok(ingest.stacks()),
            Tables::Stored(stored) => stored.stacks(),
        }
    }
}
