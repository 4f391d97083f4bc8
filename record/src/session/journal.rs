//! Gathers rows, seals them into frames, and decides what to give up when the output lags.
//!
//! Samples go first, and are counted as lost. If even the rest does not fit it is dropped too, and
//! nothing depends on it: counters are running totals, and processes are announced afresh.

use std::collections::BTreeMap;

use anyhow::Result;
use pmulog_format::chunk::{Chunk, Detail, Field, Fields, LossCause, Samples, Sideband, Stall};
use pmulog_format::frame::Kind;
use pmulog_format::meta::{Checkpoint, End, Note, Role};
use pmulog_format::perf::SampleDecoder;
use pmulog_format::{Cursor, Encoder, limits};

use super::counters::{Counters, Row};
use super::layout::Layout;
use super::names::Touched;
use super::output::{Backlog, Message, Output};
use super::pages::Pages;
use super::tasks::Tasks;
use super::triggers::Triggers;
use super::{Options, os};

/// A chunk is sealed at this many values: enough to compress well, and few enough to stay in cache.
const SEAL_VALUES: usize = 1 << 17;
/// Call chains fold to little, and a reader unfolds them.
const SEAL_FRAMES: usize = 1 << 20;
const SEAL_ROWS: usize = 1 << 14;

struct Stream {
    decoder: SampleDecoder,
    unsealed: Samples,
    keeps_physical: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub samples: u64,
    /// Samples, by [`LossCause`].
    pub lost: [u64; 3],
    pub reads: u64,
    pub stalls: u64,
}

pub struct Journal {
    pub output: Output,
    pub checkpoint: Checkpoint,
    pub tasks: Tasks,
    pub triggers: Triggers,
    pub tally: Tally,
    /// Bytes sent since the segment began.
    pub segment_bytes: u64,
    /// Set at the end, when what remains is bounded and nothing need be dropped.
    pub is_ending: bool,
    encoder: Encoder,
    frames: Vec<u8>,
    /// By event.
    streams: Vec<Option<Stream>>,
    /// By group.
    counters: BTreeMap<u32, Counters>,
    stalls: Vec<Stall>,
    pages: Option<Pages>,
    /// Records that wait for those of other CPUs, to be put in order.
    unordered: Vec<Sideband>,
    ordered_until_ns: u64,
    losses: Vec<Sideband>,
    touched: Option<Touched>,
    flushed_ns: u64,
    dropping_since_ns: Option<u64>,
}

impl Journal {
    pub fn new(
        layout: &Layout,
        checkpoint: Checkpoint,
        triggers: Triggers,
        output: Output,
        options: &Options,
    ) -> Result<Journal> {
        let stream = |event: u32| {
            Ok(Stream {
                decoder: SampleDecoder::new(&layout.attr(event), Fields::ALL)?,
                unsealed: Samples::default(),
                keeps_physical: !layout.physical_for_nodes.contains(&event),
            })
        };
        let streams = (0..).zip(&layout.events).map(|(event, description)| {
            (description.role == Role::Sampled).then(|| stream(event)).transpose()
        });
        let nodes = &checkpoint.machine.nodes;
        Ok(Journal {
            streams: streams.collect::<Result<_>>()?,
            pages: (layout.samples_data && nodes.len() > 1).then(|| Pages::new(nodes)),
            tasks: Tasks::new(!options.no_symbols, layout.samples_data),
            touched: (!options.no_symbols).then(Touched::default),
            output,
            checkpoint,
            triggers,
            tally: Tally::default(),
            segment_bytes: 0,
            is_ending: false,
            encoder: Encoder::default(),
            frames: Vec::new(),
            counters: BTreeMap::new(),
            stalls: Vec::new(),
            unordered: Vec::new(),
            ordered_until_ns: 0,
            losses: Vec::new(),
            flushed_ns: 0,
            dropping_since_ns: None,
        })
    }

    /// A short-lived binary must be opened before it is deleted.
    pub fn wants_mappings_promptly(&self) -> bool {
        self.touched.is_some()
    }

    /// The nodes of pages must be asked for while their processes live.
    pub fn wants_samples_promptly(&self) -> bool {
        self.pages.is_some()
    }

    pub fn backlog(&self) -> Backlog {
        if self.is_ending { Backlog::Small } else { self.output.backlog() }
    }

    /// Takes the samples that come next in `input`, up to a record of another kind.
    pub fn add_samples(&mut self, event: u32, cpu: u32, input: &mut Cursor) -> Result<()> {
        let Some(stream) = &mut self.streams[event as usize] else { return Ok(()) };
        let samples = &mut stream.unsealed;
        let first_row = samples.rows;
        input.take(stream.decoder.decode_run(input.rest(), samples)? as u64)?;
        let rows = samples.rows;
        samples[Field::Cpu].resize(rows, cpu.into());
        if let Some(pages) = &mut self.pages {
            pages.locate(samples, first_row);
        }
        samples.fold_stacks();
        if samples.values() >= SEAL_VALUES || samples.folded_stacks().frames >= SEAL_FRAMES {
            self.seal_samples(event)?;
            self.seal_rest()?;
        }
        Ok(())
    }

    pub fn add_read(
        &mut self,
        group: u32,
        cpu: Option<u32>,
        row: Row,
        values: &[u64],
    ) -> Result<()> {
        let counters = self.counters.entry(group).or_default();
        if let Some(before) = counters.before(cpu, &row) {
            self.triggers.see_interval(group, cpu, (&before.0, &before.1), (&row, values));
        }
        counters.push(cpu, row, values);
        self.tally.reads += 1;
        if counters.unsealed.rows() >= SEAL_ROWS { self.seal_rest() } else { Ok(()) }
    }

    pub fn add_stall(&mut self, stall: Stall) {
        self.triggers.see_stall(&stall);
        self.tally.stalls += 1;
        self.stalls.push(stall);
    }

    pub fn add_record(&mut self, record: Sideband) {
        self.unordered.push(record);
    }

    pub fn add_loss(
        &mut self,
        time_ns: u64,
        cpu: Option<u32>,
        event: u32,
        cause: LossCause,
        count: u64,
    ) {
        if self.streams[event as usize].is_some() {
            self.tally.lost[cause as usize] += count;
        }
        let (pid, tid) = (Sideband::NO_TASK, Sideband::NO_TASK);
        let detail = Detail::Lost { count, cause, event: Some(event) };
        self.losses.push(Sideband { time_ns, cpu, pid, tid, detail });
    }

    /// Records about tasks may have been lost since the last round.
    pub fn doubt_tasks(&mut self) {
        self.tasks.doubt_since(self.ordered_until_ns);
    }

    /// Every ring has been drained of what was written before `horizon_ns`, so no record that an
    /// earlier one depends on can still be on its way.
    pub fn order_records(&mut self, horizon_ns: u64) -> Result<()> {
        self.unordered.sort_by_key(|record| record.time_ns);
        let ready = self.unordered.partition_point(|record| record.time_ns < horizon_ns);
        self.unordered.drain(..ready).for_each(|record| self.tasks.apply(record));
        self.ordered_until_ns = horizon_ns;
        if self.tasks.rows.len() >= SEAL_ROWS { self.seal_rest() } else { Ok(()) }
    }

    pub fn note(&mut self, note: &Note) -> Result<()> {
        Ok(self.encoder.json(Kind::NOTE, os::now_ns(), note, &mut self.frames)?)
    }

    pub fn remark(&mut self, text: impl Into<String>) -> Result<()> {
        self.note(&Note::Remark { time_ns: os::now_ns(), text: text.into() })
    }

    fn seal_samples(&mut self, event: u32) -> Result<()> {
        let has_room = self.backlog() == Backlog::Small;
        let Some(stream) = &mut self.streams[event as usize] else { return Ok(()) };
        let samples = &mut stream.unsealed;
        let (rows, (earliest_ns, latest_ns)) = (samples.rows as u64, samples.time_range());
        if rows > 0 && has_room {
            let mut pid = None;
            for &task in
                samples[Field::Task].iter().filter(|&&task| pid.replace(task) != Some(task))
            {
                self.tasks.sampled(task as u32, earliest_ns);
            }
            if let Some(touched) = &mut self.touched {
                touched.note(samples, &mut self.tasks, earliest_ns);
            }
            if !stream.keeps_physical {
                samples[Field::PhysAddr].clear();
            }
            // What gives the samples their meaning goes first, in case the file is cut between.
            seal(&mut self.encoder, &mut self.tasks.rows, &mut self.frames)?;
            self.encoder.chunk(event, samples, &mut self.frames)?;
            self.tally.samples += rows;
        }
        samples.clear();
        if rows > 0 && !has_room {
            self.add_loss(latest_ns, None, event, LossCause::Recorder, rows);
        }
        Ok(())
    }

    /// Seals everything but samples, and sends it all.
    fn seal_rest(&mut self) -> Result<()> {
        if self.backlog() == Backlog::NoRoomAtAll {
            self.drop_rest();
            return Ok(());
        }
        if let Some(start_ns) = self.dropping_since_ns.take() {
            let (end_ns, cause) = (os::now_ns(), "the output did not keep up".into());
            self.note(&Note::Unwatched { start_ns, end_ns, cpu: None, event: None, cause })?;
        }
        let Journal { encoder, frames, .. } = self;
        self.tasks.rows.append(&mut self.losses);
        seal(encoder, &mut self.tasks.rows, frames)?;
        seal(encoder, &mut self.stalls, frames)?;
        if let Some(pages) = &mut self.pages {
            seal(encoder, &mut pages.rows, frames)?;
        }
        for (&group, counters) in self.counters.iter_mut().filter(|it| it.1.unsealed.rows() > 0) {
            encoder.chunk(group, &counters.unsealed, frames)?;
            counters.unsealed.clear();
        }
        self.send();
        Ok(())
    }

    fn drop_rest(&mut self) {
        self.dropping_since_ns.get_or_insert(self.flushed_ns);
        self.tasks.rows.clear();
        self.tasks.announce_afresh();
        self.stalls.clear();
        self.pages.iter_mut().for_each(Pages::start_afresh);
        self.counters.values_mut().for_each(|counters| counters.unsealed.clear());
        merge_losses(&mut self.losses);
    }

    fn send(&mut self) {
        if !self.frames.is_empty() {
            self.segment_bytes += self.frames.len() as u64;
            self.output.send(Message::Frames(self.frames.clone()));
            self.frames.clear();
        }
    }

    /// Seals everything. Every ring must just have been drained.
    pub fn flush(&mut self) -> Result<()> {
        (0..self.streams.len() as u32).try_for_each(|event| self.seal_samples(event))?;
        self.seal_rest()?;
        let before_ns = std::mem::replace(&mut self.flushed_ns, os::now_ns());
        self.tasks.forget_before(before_ns);
        self.output.check()
    }

    pub fn write_checkpoint(&mut self) -> Result<()> {
        let (checkpoint, mut frames) = (&self.checkpoint, Vec::new());
        self.encoder.json(Kind::CHECKPOINT, checkpoint.start.time_ns, checkpoint, &mut frames)?;
        self.frames.splice(..0, frames);
        self.send();
        Ok(())
    }

    /// Call it just after a flush. With an `end`, the file is closed too.
    pub fn end_segment(&mut self, time_ns: u64, end: Option<End>) {
        let touched = self.touched.as_mut().map(std::mem::take).unwrap_or_default();
        let closing = end.map(|end| Box::new((self.checkpoint.clone(), end)));
        self.output.send(Message::SegmentEnd { time_ns, touched, closing });
    }

    pub fn begin_segment(&mut self, start: pmulog_format::meta::Instant) -> Result<()> {
        (self.checkpoint.start, self.segment_bytes) = (start, 0);
        self.checkpoint.segment += 1;
        self.tasks.announce_afresh();
        self.pages.iter_mut().for_each(Pages::start_afresh);
        self.counters.values_mut().for_each(Counters::repeat_baselines);
        self.write_checkpoint()
    }
}

fn seal<Row>(encoder: &mut Encoder, rows: &mut Vec<Row>, frames: &mut Vec<u8>) -> Result<()>
where
    [Row]: Chunk,
{
    rows.chunks(limits::CHUNK_ROWS).try_for_each(|chunk| encoder.chunk(0, chunk, frames))?;
    rows.clear();
    rows.shrink_to(1024);
    Ok(())
}

/// Leaves one row for each event and cause.
fn merge_losses(losses: &mut Vec<Sideband>) {
    let kind = |row: &Sideband| match row.detail {
        Detail::Lost { event, cause, .. } => Some((event, cause as u8)),
        _ => None,
    };
    losses.sort_by_key(kind);
    losses.dedup_by(|later, kept| {
        let is_same = kind(later) == kind(kept);
        if is_same
            && let (Detail::Lost { count, .. }, Detail::Lost { count: sum, .. }) =
                (&later.detail, &mut kept.detail)
        {
            *sum += count;
            (kept.time_ns, kept.cpu) = (later.time_ns, kept.cpu.filter(|_| kept.cpu == later.cpu));
        }
        is_same
    });
}
