//! Writes `samples`, `branches` and `stacks`. Each block of the input becomes one row group of each.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use arrow::array::{
    ArrayRef, AsArray, BooleanArray, DictionaryArray, Int32Array, Int64Array, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use pmulog_format::chunk::Fields;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::constant::{Constant, only};
use super::parquet::{self, Encoded, Encoder, Owner, Values};
use super::staging::Staging;
use crate::data_src::Source;
use crate::ingest::{Batch, Ingest, Resolver, StackDetail};
use crate::tables::{Column, Kind, NULL, Row, SampleTable, StackRow};

const TABLES: [SampleTable; 2] = [SampleTable::Samples, SampleTable::Branches];

struct Job<'a> {
    ingest: &'a Ingest,
    /// For [`TABLES`], then for `stacks`.
    encoders: Vec<Encoder>,
    event_names: ArrayRef,
    source_names: ArrayRef,
    written_stacks: Mutex<FxHashSet<i64>>,
    /// Those that no thread is using, with their warm caches.
    resolvers: Mutex<Vec<Resolver<'a>>>,
}

pub fn write(ingest: &Ingest, staging: &mut Staging, owner: Owner) -> Result<()> {
    let schemas = TABLES.map(SampleTable::schema).into_iter().chain([StackRow::schema()]);
    let created =
        schemas.map(|schema| parquet::create(staging.file(schema.name)?, &schema, Some(owner)));
    let (mut files, encoders): (Vec<_>, _) = created.collect::<Result<_>>()?;
    let blocks: Vec<usize> = (0..ingest.source.sample_blocks()).collect();
    if !blocks.is_empty() {
        ingest.load_clock_speeds()?;
    }
    let job = Job {
        ingest,
        encoders,
        event_names: Arc::new(StringArray::from_iter_values(
            ingest.events.iter().map(|event| &event.event),
        )),
        source_names: Arc::new(StringArray::from_iter_values(Source::NAMES)),
        written_stacks: Mutex::default(),
        resolvers: Mutex::default(),
    };
    let bar = crate::progress::bar(blocks.len(), "samples");
    // A window of blocks at a time, so that memory is bounded and the samples keep their order.
    let window_blocks = (2 * rayon::current_num_threads()).max(8);
    for window in blocks.chunks(window_blocks) {
        let encoded = window
            .par_iter()
            .with_max_len(1)
            .map(|&block| job.encode(block))
            .inspect(|_| bar.inc(1));
        for groups in encoded.collect::<Result<Vec<_>>>()? {
            files.iter_mut().zip(groups).try_for_each(|(file, group)| file.append(group))?;
        }
    }
    files.into_iter().try_for_each(|file| file.finish().map(drop))
}

impl Job<'_> {
    fn encode(&self, block: usize) -> Result<Vec<Encoded>> {
        let columns = TABLES.iter().flat_map(|table| table.columns());
        let fields: Vec<_> = columns.flat_map(|column| column.fields()).copied().collect();
        let mut groups: Vec<_> = self.encoders.iter().map(Encoder::row_group).collect();
        let idle = self.resolvers.lock().unwrap().pop();
        let mut resolver =
            idle.unwrap_or_else(|| Resolver::new(self.ingest, StackDetail::Addresses));
        self.ingest.source.read_samples(block, Fields::of(&fields), &mut |event, samples| {
            for (table, group) in TABLES.into_iter().zip(&mut groups) {
                let batch = Batch::new(table, event, samples);
                let column = |&column: &Column| {
                    let mut values = Vec::with_capacity(batch.rows());
                    batch.fill(column, &mut resolver, &mut values);
                    self.values(column, values)
                };
                if batch.rows() > 0 {
                    group.write(batch.rows(), table.columns().iter().map(column))?;
                }
            }
            let (mut written, mut is_new) = (self.written_stacks.lock().unwrap(), false);
            resolver.new_stacks.retain(|frame| {
                is_new = if frame.depth == 0 { written.insert(frame.stack_id) } else { is_new };
                is_new
            });
            drop(written);
            groups[TABLES.len()]
                .write_arrays(StackRow::arrays(&std::mem::take(&mut resolver.new_stacks)))
        })?;
        self.resolvers.lock().unwrap().push(resolver);
        groups.into_iter().map(|group| group.finish()).collect()
    }

    fn values(&self, column: Column, values: Vec<i64>) -> Values {
        let labels = if column == Column::Event { &self.event_names } else { &self.source_names };
        let constant = only(&values).and_then(|value| match column.kind() {
            _ if value == NULL && column.nullable() => Some(Constant::Null),
            Kind::Flag => None,
            Kind::Small => Some(Constant::Small(value as i32)),
            Kind::Wide => Some(Constant::Wide(value)),
            Kind::Label => {
                Some(Constant::Label(labels.as_string::<i32>().value(value as usize).into()))
            }
        });
        if let Some(constant) = constant {
            return Values::Same(constant);
        }
        let has_nulls = column.nullable() && values.contains(&NULL);
        let nulls = has_nulls.then(|| {
            NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| values[row] != NULL))
        });
        let small =
            |nulls| Int32Array::new(values.iter().map(|&value| value as i32).collect(), nulls);
        Values::Each(match column.kind() {
            Kind::Flag => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(values.len(), |row| values[row] == 1),
                nulls,
            )),
            Kind::Small => Arc::new(small(nulls)),
            Kind::Wide => Arc::new(Int64Array::new(values.into(), nulls)),
            Kind::Label => Arc::new(DictionaryArray::new(small(nulls), labels.clone())),
        })
    }
}
