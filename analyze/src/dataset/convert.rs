//! Adds one input to a dataset.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::layout::Stored;
use super::parquet::{self, Owner};
use super::staging::Staging;
use super::{Part, samples};
use crate::ingest::{Described, Ingest};
use crate::tables::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Converted {
    Added,
    AlreadyThere,
}

/// Collects the tables of one input.
pub struct Tables<'a> {
    staging: Staging,
    owner: Owner<'a>,
}

impl Tables<'_> {
    pub fn write<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        let batches = rows.chunks(BATCH_ROWS).map(R::arrays);
        parquet::write_table::<R>(self.staging.file(R::TABLE)?, self.owner, batches)
    }

    fn stream<R: Row>(
        &mut self,
        produce: impl FnOnce(&mut dyn FnMut(&[R]) -> Result<()>) -> Result<()>,
    ) -> Result<File> {
        parquet::write_rows(self.staging.file(R::TABLE)?, Some(self.owner), produce)
    }

    fn describe<R: Described>(&mut self, ingest: &Ingest) -> Result<()> {
        let rows = R::of(ingest)?.chunks(BATCH_ROWS);
        let batches = rows.into_iter().map(|batch| R::arrays(&batch.collect_vec()));
        parquet::write_table::<R>(self.staging.file(R::TABLE)?, self.owner, batches)
    }
}

/// `derive` adds the tables that reports work out, and takes the part to do so.
pub fn convert(
    part: Part,
    root: &Path,
    force: bool,
    derive: impl FnOnce(Part, &mut Tables) -> Result<()>,
) -> Result<Converted> {
    let ingest =
        part.ingest().context("it is a converted directory already; copy its files to merge it")?;
    let (recording, host, info) = (part.recording.clone(), part.host.clone(), part.info.clone());
    let stored =
        Stored::new(root, &recording, ingest.description().checkpoint.segment, info.started);
    let is_there = || {
        let there = stored.rows::<RecordingRow>().ok().and_then(|mut rows| rows.pop());
        !force
            && there.is_some_and(|there| {
                there.input_bytes >= info.input_bytes && there.timed >= info.timed
            })
    };
    if is_there() {
        return Ok(Converted::AlreadyThere);
    }
    let mut tables = Tables {
        staging: Staging::new(root)?,
        owner: Owner { recording: &recording, host: host.as_deref() },
    };
    samples::write(ingest, &mut tables.staging, tables.owner)?;
    tables.stream(|emit| ingest.counters(|_| true, emit))?;
    part.reuse_intervals(tables.stream(|emit| ingest.intervals(emit))?)?;
    tables.describe::<StallRow>(ingest)?;
    tables.describe::<SymbolRow>(ingest)?;
    tables.describe::<MappingRow>(ingest)?;
    tables.describe::<ThreadRow>(ingest)?;
    tables.describe::<LossRow>(ingest)?;
    tables.describe::<GapRow>(ingest)?;
    tables.describe::<EventRow>(ingest)?;
    tables.describe::<CpuRow>(ingest)?;
    tables.describe::<ClockRow>(ingest)?;
    tables.describe::<NoteRow>(ingest)?;
    derive(part, &mut tables)?;
    tables.write(std::slice::from_ref(&info))?;
    let added = tables.staging.publish(&stored, is_there)?;
    Ok(if added { Converted::Added } else { Converted::AlreadyThere })
}
