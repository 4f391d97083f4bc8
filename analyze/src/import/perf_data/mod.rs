//! perf.data, in file mode, pipe mode or a `--threads` directory.
//!
//! One quick pass describes the file and cuts its samples into blocks, which threads then decode
//! independently.

mod cpu_map;
mod describe;
mod events;
mod expand;
mod features;
mod group_reads;
mod header;
mod lbr_stacks;
mod mappings;
mod records;
mod scan;
mod stat;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pmulog_format::Cursor;
use pmulog_format::chunk::{Field, Fields, Samples};
use pmulog_format::perf::{Record, SampleDecoder, record_type};

use super::totals::note_resets;
use super::{Description, EmitReading, EmitSamples, Gap, Input, Source, fingerprint};
use group_reads::{GroupReads, has_reads};
use header::Header;
pub use header::{HEADER_WITH_FEATURES_BYTES, is_perf_data};
use scan::{Block, Scan};
use stat::Rounds;

/// A batch of this many bytes of records stays in the processor's cache.
const BATCH_BYTES: usize = 256 << 10;

pub struct PerfData {
    description: Description,
    scan: Scan,
}

/// The file that heads a directory which `perf record --threads` or `--kcore` wrote.
pub fn head_of_directory(directory: &Path) -> Option<PathBuf> {
    let head = directory.join("data");
    let mut magic = [0; 8];
    std::fs::File::open(&head).ok()?.read_exact(&mut magic).ok()?;
    is_perf_data(&magic).then_some(head)
}

impl PerfData {
    pub fn open(input: Input, path: &Path) -> Result<PerfData> {
        let Header { events, records, features, flaw } = Header::read(&input)?;
        let mut scan = Scan::new(events);
        scan.features.extend(features.into_iter().map(|(id, bytes)| (id, bytes.to_vec())));
        let is_head = scan.features.contains_key(&features::DIR_FORMAT);
        let mut parts = Vec::new();
        // A recording that was killed has no features.
        if is_head || flaw.is_some() && path.ends_with("data") {
            let paths = (0..).map(|part| path.with_file_name(format!("data.{part}")));
            for part in paths.take_while(|part| part.is_file()) {
                parts.push(Input::open(&part).with_context(|| part.display().to_string())?);
            }
            ensure!(
                !is_head || !parts.is_empty(),
                "its samples are in the files data.0, data.1 and so on, which are not beside it: \
                 give the directory that `perf record --threads` wrote"
            );
        }
        let files: Vec<&[u8]> = std::iter::once(&input).chain(&parts).map(AsRef::as_ref).collect();
        let (recording, input_bytes) =
            (fingerprint::of(&files), files.iter().map(|file| file.len() as u64).sum());
        scan.file(input, records)?;
        for part in parts {
            let whole = 0..part.len();
            scan.file(part, whole)?;
        }
        let mut description = describe::describe(&mut scan, flaw)?;
        (description.checkpoint.recording, description.input_bytes) = (recording, input_bytes);
        Ok(PerfData { description, scan })
    }

    #[inline]
    fn each_record(
        &self,
        block: &Block,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let input = &self.scan.inputs[block.input];
        let mut rest = Cursor::new(&input[block.range.clone()]);
        while let Some(record) = records::next(&mut rest) {
            visit(&record)?;
        }
        input.release(block.range.clone());
        Ok(())
    }

    fn read_block(&self, block: &Block, wanted: Fields, emit: &mut EmitSamples) -> Result<()> {
        let events = &self.scan.events;
        if let Some(event) = self.scan.only_event() {
            return self.read_runs(block, event, wanted, emit);
        }
        let decoders = events.attrs.iter().map(|attr| SampleDecoder::new(attr, wanted));
        let decoders = decoders.collect::<Result<Vec<_>, _>>()?;
        let mut batches = vec![Batch::default(); decoders.len()];
        let mut group_reads = GroupReads::resume(&block.counters_before);
        let mut append = |record: &Record, layout: usize, event: usize, period: Option<u64>| {
            let batch = &mut batches[event];
            if batch.bytes >= BATCH_BYTES || batch.layout != layout {
                batch.flush(event, emit)?;
                batch.layout = layout;
            }
            batch.bytes += record.bytes.len();
            let row = batch.samples.rows;
            // The first pass has reported the samples that cannot be decoded.
            let decoded = decoders[layout].decode(record, &mut batch.samples).is_ok();
            if let Some(period) = period.filter(|_| decoded && wanted.has(Field::Period)) {
                batch.samples[Field::Period].truncate(row);
                batch.samples[Field::Period].push(period);
            }
            Ok(())
        };
        self.each_record(block, |record| {
            let is_sample = record.kind == record_type::SAMPLE;
            match is_sample.then(|| events.of_sample(record)).flatten() {
                Some(leader) if has_reads(&events.attrs[leader]) => {
                    group_reads.split(record, leader, events, |member, period| {
                        append(record, leader, member, Some(period))
                    })
                }
                Some(event) => append(record, event, event, None),
                None => Ok(()),
            }
        })?;
        batches.iter_mut().enumerate().try_for_each(|(event, batch)| batch.flush(event, emit))
    }

    /// Where every sample is of one event, whole runs of them are decoded at once.
    fn read_runs(
        &self,
        block: &Block,
        event: usize,
        wanted: Fields,
        emit: &mut EmitSamples,
    ) -> Result<()> {
        let decoder = SampleDecoder::new(&self.scan.events.attrs[event], wanted)?;
        let input = &self.scan.inputs[block.input];
        let (mut rest, mut batch) = (Cursor::new(&input[block.range.clone()]), Batch::default());
        loop {
            let ahead = &rest.rest()[..rest.rest().len().min(BATCH_BYTES - batch.bytes)];
            let run_bytes = decoder.decode_run(ahead, &mut batch.samples)?;
            rest.take(run_bytes as u64)?;
            batch.bytes += run_bytes;
            let Some(record) = records::next(&mut rest) else { break };
            // Only the end of the batch stops a run before a sample.
            if record.kind == record_type::SAMPLE {
                decoder.decode(&record, &mut batch.samples)?;
                batch.flush(event, emit)?;
            }
        }
        input.release(block.range.clone());
        batch.flush(event, emit)
    }
}

/// The samples of one event that have not been handed on yet.
#[derive(Clone, Default)]
struct Batch {
    samples: Samples,
    bytes: usize,
    /// The event whose layout they have: under a sampling leader, the leader.
    layout: usize,
}

impl Batch {
    fn flush(&mut self, event: usize, emit: &mut EmitSamples) -> Result<()> {
        if self.samples.rows > 0 {
            emit(event, &self.samples)?;
        }
        self.samples.clear();
        self.bytes = 0;
        Ok(())
    }
}

impl Source for PerfData {
    fn description(&self) -> &Description {
        &self.description
    }

    fn description_mut(&mut self) -> &mut Description {
        &mut self.description
    }

    fn sample_blocks(&self) -> usize {
        if self.scan.stat.rounds > 0 { 0 } else { self.scan.blocks.len() }
    }

    fn read_samples(&self, block: usize, wanted: Fields, emit: &mut EmitSamples) -> Result<()> {
        let (block, attrs) = (&self.scan.blocks[block], &self.scan.events.attrs);
        if !attrs.iter().any(lbr_stacks::has_them) {
            return self.read_block(block, wanted, emit);
        }
        self.read_block(block, lbr_stacks::fields(wanted), &mut |event, samples| {
            if lbr_stacks::has_them(&attrs[event]) {
                emit(event, &lbr_stacks::into_chains(samples.clone()))
            } else {
                emit(event, samples)
            }
        })
    }

    fn read_counters(&self, emit: &mut EmitReading) -> Result<()> {
        let Scan { stat, events, blocks, .. } = &self.scan;
        if stat.rounds == 0 {
            return Ok(());
        }
        let mut rounds = Rounds::new(stat, events, &self.description.checkpoint.events);
        blocks
            .iter()
            .try_for_each(|block| self.each_record(block, |record| rounds.add(record, emit)))
    }

    fn resets(&self) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        self.read_counters(&mut |reading| {
            note_resets(reading, &mut gaps);
            Ok(())
        })?;
        Ok(gaps)
    }
}
