//! Adds one input to a dataset.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, BooleanArray, DictionaryArray, Int32Array, Int64Array, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use pmulog_format::chunk::Fields;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Part;
use super::layout::Stored;
use super::parquet::{self, Encoded, Encoder, Owner};
use super::staging::Staging;
use crate::data_src::Source;
use crate::ingest::{Batch, Described, Ingest, Resolver, StackDetail};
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
        self.stream(|emit| emit(rows))
    }

    fn stream<R: Row>(
        &mut self,
        produce: impl FnOnce(&mut dyn FnMut(&[R]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        parquet::write_rows(self.staging.file(R::TABLE)?, Some(self.owner), produce).map(drop)
    }

    fn describe<R: Described>(&mut self, ingest: &Ingest) -> Result<()> {
        self.write(&R::of(ingest))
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
    write_samples(ingest, &mut tables)?;
    tables.stream(|emit| ingest.counters(|_| true, emit))?;
    tables.stream(|emit| ingest.intervals(emit))?;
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

fn write_samples(ingest: &Ingest, tables: &mut Tables) -> Result<()> {
    let mut create = |table: SampleTable| {
        parquet::create(tables.staging.file(table.name())?, &table.schema(), Some(tables.owner))
    };
    let (mut samples, sample_encoder) = create(SampleTable::Samples)?;
    let (mut branches, branch_encoder) = create(SampleTable::Branches)?;
    let blocks: Vec<usize> = (0..ingest.source.sample_blocks()).collect();
    if !blocks.is_empty() {
        ingest.load_clock_speeds()?;
    }
    let bar = crate::progress::bar(blocks.len(), "samples");
    let mut stack_ids = FxHashSet::default();
    tables.stream(|emit_stacks| {
        // A few blocks at a time, so that memory is bounded and the files do not depend on timing.
        for window in blocks.chunks(4 * rayon::current_num_threads()) {
            let encode =
                |&block: &usize| encode_block(ingest, block, [&sample_encoder, &branch_encoder]);
            for ([sample_group, branch_group], stacks) in
                window.par_iter().map(encode).collect::<Result<Vec<_>>>()?
            {
                bar.inc(1);
                samples.append(sample_group)?;
                branches.append(branch_group)?;
                let each = stacks.chunk_by(|a, b| a.stack_id == b.stack_id);
                let unseen = each.filter(|frames| stack_ids.insert(frames[0].stack_id));
                emit_stacks(&unseen.flatten().cloned().collect::<Vec<StackRow>>())?;
            }
        }
        Ok(())
    })?;
    samples.finish().and(branches.finish()).map(drop)
}

fn encode_block(
    ingest: &Ingest,
    block: usize,
    encoders: [&Encoder; 2],
) -> Result<([Encoded; 2], Vec<StackRow>)> {
    const TABLES: [SampleTable; 2] = [SampleTable::Samples, SampleTable::Branches];
    let fields: Vec<_> = TABLES
        .iter()
        .flat_map(|table| table.columns())
        .flat_map(|column| column.fields())
        .copied()
        .collect();
    let event_names: ArrayRef =
        Arc::new(StringArray::from_iter_values(ingest.events.iter().map(|event| &event.event)));
    let source_names: ArrayRef = Arc::new(StringArray::from_iter_values(Source::NAMES));
    let mut groups = [encoders[0].row_group()?, encoders[1].row_group()?];
    let (mut resolver, mut values) = (Resolver::new(ingest, StackDetail::Addresses), Vec::new());
    ingest.source.read_samples(block, Fields::of(&fields), &mut |event, samples| {
        for (table, group) in TABLES.into_iter().zip(&mut groups) {
            let batch = Batch::new(table, event, samples);
            if batch.rows() > 0 {
                let column = |&column: &Column| {
                    batch.fill(column, &mut resolver, &mut values);
                    array(
                        column,
                        &values,
                        if column == Column::Event { &event_names } else { &source_names },
                    )
                };
                group.write(table.columns().iter().map(column).collect())?;
            }
        }
        Ok(())
    })?;
    let [samples, branches] = groups;
    Ok(([samples.finish()?, branches.finish()?], std::mem::take(&mut resolver.new_stacks)))
}

fn array(column: Column, values: &[i64], labels: &ArrayRef) -> ArrayRef {
    let bits =
        |test: fn(i64) -> bool| BooleanBuffer::collect_bool(values.len(), |row| test(values[row]));
    let has_nulls = column.nullable() && values.contains(&NULL);
    let nulls = has_nulls.then(|| NullBuffer::new(bits(|value| value != NULL)));
    let small = |nulls| Int32Array::new(values.iter().map(|&value| value as i32).collect(), nulls);
    match column.kind() {
        Kind::Flag => Arc::new(BooleanArray::new(bits(|value| value == 1), nulls)),
        Kind::Small => Arc::new(small(nulls)),
        Kind::Wide => Arc::new(Int64Array::new(values.to_vec().into(), nulls)),
        Kind::Label => Arc::new(DictionaryArray::new(small(nulls), labels.clone())),
    }
}
