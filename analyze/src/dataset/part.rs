//! The tables of one input file: read from its Parquet, or worked out as they are asked for.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use polars::prelude::{DataFrame, HiveOptions, LazyFrame, PlRefPath, ScanArgsParquet, ScanSources};
use polars_buffer::Buffer;

use super::layout::Stored;
use super::parquet::{read_batches, write_rows};
use crate::import::Input;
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
    Direct(Box<Ingest>, Scratch),
}

/// Temporary Parquet that several reports read: the counters of some events, and under `None` the
/// intervals. It is kept mapped, not open, since there may be thousands of inputs.
#[derive(Default)]
struct Scratch(Mutex<HashMap<Option<Vec<i32>>, Buffer<u8>>>);

impl Scratch {
    fn scan(
        &self,
        key: Option<&[i32]>,
        write: impl FnOnce(File) -> Result<File>,
    ) -> Result<LazyFrame> {
        let bytes = match self.0.lock().unwrap().entry(key.map(Vec::from)) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => {
                let file = tempfile::tempfile().map_err(Into::into).and_then(write);
                let file =
                    file.context("cannot write a temporary file; TMPDIR says where it goes")?;
                entry.insert(Buffer::from_owner(Input::map(&file)?)).clone()
            }
        };
        scan(ScanSources::Buffers([bytes].into()))
    }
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
        let info = ingest.recording_row();
        Part { recording, host, info, tables: Tables::Direct(Box::new(ingest), Scratch::default()) }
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
            Tables::Direct(ingest, _) => Ok(R::of(ingest)?.collect()),
        }
    }

    /// At least the rows of these events.
    pub fn counters(&self, events: &[i32]) -> Result<LazyFrame> {
        match &self.tables {
            Tables::Stored(stored) => stored.scan(CounterRow::TABLE),
            Tables::Direct(ingest, scratch) => scratch.scan(Some(events), |file| {
                write_rows(file, None, |emit| ingest.counters(|id| events.contains(&id), emit))
            }),
        }
    }

    pub fn intervals(&self) -> Result<LazyFrame> {
        match &self.tables {
            Tables::Stored(stored) => stored.scan(IntervalRow::TABLE),
            Tables::Direct(ingest, scratch) => {
                scratch.scan(None, |file| write_rows(file, None, |emit| ingest.intervals(emit)))
            }
        }
    }

    /// Spares working the intervals out again, where they have just been written.
    pub(super) fn reuse_intervals(&self, written: File) -> Result<()> {
        match &self.tables {
            Tables::Direct(_, scratch) => scratch.scan(None, |_| Ok(written)).map(drop),
            Tables::Stored(_) => Ok(()),
        }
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
