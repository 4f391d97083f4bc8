//! Reads `.pmu` recordings, whole or damaged.

mod counters;
mod segments;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use pmulog_format::chunk::{Fields, Samples};
use pmulog_format::frame::{Frame, Piece, Pieces};
use pmulog_format::meta::Event;

use super::{BLOCK_VALUES, Description, EmitReading, EmitSamples, Gap, Input, Source};
use counters::{Resets, Streams, has_column};

/// One recording's part of a file.
struct Pmu {
    input: Arc<Input>,
    description: Description,
    /// Where the intact frames lie.
    sample_frames: Vec<Range<usize>>,
    read_frames: Vec<Range<usize>>,
    /// Runs of `sample_frames`.
    blocks: Vec<Range<usize>>,
    /// Kept from each pass over the counters, which spares most reports another.
    resets: Mutex<Resets>,
}

/// A file holds several recordings only if files were joined.
pub(super) fn open(input: Input) -> Result<Vec<Box<dyn Source>>> {
    let input = Arc::new(input);
    let recordings = segments::describe(&input)?;
    ensure!(
        !recordings.is_empty(),
        "this recording has no intact checkpoint, without which nothing in it can be interpreted"
    );
    let source = |found: segments::Found| -> Box<dyn Source> {
        let place = |frame: &Frame| frame.offset..frame.end();
        Box::new(Pmu {
            input: input.clone(),
            blocks: blocks(&found.samples),
            sample_frames: found.samples.iter().map(place).collect(),
            read_frames: found.reads.iter().map(place).collect(),
            description: found.description,
            resets: Mutex::default(),
        })
    };
    Ok(recordings.into_iter().map(source).collect())
}

fn blocks(frames: &[Frame]) -> Vec<Range<usize>> {
    let (mut blocks, mut start, mut values) = (Vec::new(), 0, 0);
    for (index, frame) in frames.iter().enumerate() {
        // A guess that holds for plain samples, and for stacks, which take about a byte a frame.
        values += (frame.header.rows as usize * 8).max(frame.end() - frame.offset);
        if values >= BLOCK_VALUES || index + 1 == frames.len() {
            blocks.push(start..index + 1);
            (start, values) = (index + 1, 0);
        }
    }
    blocks
}

impl Pmu {
    fn with_frame(
        &self,
        place: &Range<usize>,
        read: impl FnOnce(&Frame) -> Result<()>,
    ) -> Result<()> {
        let Some(Piece::Frame(frame)) =
            Pieces::new(&self.input[place.clone()]).next().transpose()?
        else {
            bail!("the file changed while it was being read");
        };
        read(&frame).with_context(|| format!("the frame at byte {}", place.start))
    }

    fn release(&self, frames: &[Range<usize>]) {
        if let (Some(first), Some(last)) = (frames.first(), frames.last()) {
            self.input.release(first.start..last.end);
        }
    }
}

impl Source for Pmu {
    fn description(&self) -> &Description {
        &self.description
    }

    fn description_mut(&mut self) -> &mut Description {
        &mut self.description
    }

    fn sample_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn read_samples(&self, block: usize, wanted: Fields, emit: &mut EmitSamples) -> Result<()> {
        let frames = &self.sample_frames[self.blocks[block].clone()];
        let mut samples = Samples::default();
        for place in frames {
            self.with_frame(place, |frame| {
                samples.read(frame, wanted)?;
                emit(frame.header.stream as usize, &samples)
            })?;
        }
        self.release(frames);
        Ok(())
    }

    fn read_counters(&self, emit: &mut EmitReading) -> Result<()> {
        self.read_counters_of(&vec![true; self.description.checkpoint.events.len()], emit)
    }

    fn read_counters_of(&self, wanted: &[bool], emit: &mut EmitReading) -> Result<()> {
        let mut streams = Streams::new(&self.description.checkpoint, wanted);
        for frames in self.read_frames.chunks(64) {
            for place in frames {
                self.with_frame(place, |frame| streams.read(frame, emit))?;
            }
            self.release(frames);
        }
        let resets = streams.finish(emit)?;
        self.resets.lock().unwrap().extend(resets);
        Ok(())
    }

    fn resets(&self) -> Result<Vec<Gap>> {
        let is_unread = |event: &Event| {
            has_column(event) && !self.resets.lock().unwrap().contains_key(&event.group)
        };
        let unread: Vec<bool> = self.description.checkpoint.events.iter().map(is_unread).collect();
        if unread.contains(&true) {
            self.read_counters_of(&unread, &mut |_| Ok(()))?;
        }
        Ok(self.resets.lock().unwrap().values().flatten().cloned().collect())
    }
}
