//! Walks a file's frames once: checks each, reads the small ones, and places any damage in time.

use anyhow::{Context, Result};
use pmulog_format::chunk::{PageNode, Sideband, Stall};
use pmulog_format::frame::{Frame, Kind, Piece, Pieces};
use pmulog_format::meta::{Checkpoint, Note};
use rustc_hash::FxHashSet;

use crate::import::{Description, Gap, Input};

const DAMAGE: &str = "file damaged";

pub struct Found<'a> {
    pub description: Description,
    pub samples: Vec<Frame<'a>>,
    pub reads: Vec<Frame<'a>>,
}

/// The intact frames of one recording, and the moments around each stretch that is not.
#[derive(Default)]
struct Run<'a> {
    checkpoint: Option<Checkpoint>,
    frames: Vec<Frame<'a>>,
    /// How many intact frames came before each damaged stretch, and the frame if its header held.
    damage: Vec<(usize, Option<Frame<'a>>)>,
    bytes: usize,
}

pub fn describe(input: &Input) -> Result<Vec<Found<'_>>> {
    let mut runs = vec![Run::default()];
    for piece in Pieces::new(input) {
        let run = runs.last_mut().expect("there is always a run");
        let frame = match piece? {
            Piece::Frame(frame) if frame.payload().is_ok() => frame,
            Piece::Frame(frame) => {
                run.damage.push((run.frames.len(), Some(frame)));
                continue;
            }
            Piece::Unreadable { .. } => {
                run.damage.push((run.frames.len(), None));
                continue;
            }
        };
        input.release_behind(frame.offset..frame.end());
        if frame.header.kind == Kind::CHECKPOINT {
            let checkpoint: Checkpoint = frame.json().context("a checkpoint")?;
            if run.checkpoint.as_ref().is_some_and(|own| own.recording != checkpoint.recording) {
                runs.push(Run::default());
            }
            runs.last_mut().expect("there is always a run").adopt(checkpoint);
        }
        runs.last_mut().expect("there is always a run").add(frame);
    }
    runs.into_iter().filter(|run| run.checkpoint.is_some()).map(Run::read).collect()
}

impl<'a> Run<'a> {
    /// The latest checkpoint describes the run, from the start of its first segment.
    fn adopt(&mut self, mut checkpoint: Checkpoint) {
        if let Some(first) = self.checkpoint.take().filter(|own| own.segment < checkpoint.segment) {
            (checkpoint.segment, checkpoint.start) = (first.segment, first.start);
        }
        self.checkpoint = Some(checkpoint);
    }

    fn add(&mut self, frame: Frame<'a>) {
        let follows =
            |before: &Frame| before.header.sequence.wrapping_add(1) == frame.header.sequence;
        let noted = self.damage.last().is_some_and(|&(at, _)| at == self.frames.len());
        if !self.frames.last().is_none_or(follows)
            && frame.header.kind != Kind::CHECKPOINT
            && !noted
        {
            self.damage.push((self.frames.len(), None));
        }
        self.bytes += frame.end() - frame.offset;
        self.frames.push(frame);
    }

    fn read(mut self) -> Result<Found<'a>> {
        let checkpoint = self.checkpoint.take().unwrap_or_default();
        let description = Description {
            format: "pmu",
            timed: true,
            input_bytes: self.bytes as u64,
            samples: vec![0; checkpoint.events.len()],
            checkpoint,
            ..Description::default()
        };
        let mut found = Found { description, samples: Vec::new(), reads: Vec::new() };
        // A file joined to a copy of itself must not count twice.
        let mut seen = FxHashSet::default();
        for frame in self.frames.iter().filter(|frame| seen.insert(frame.header.sequence)) {
            found.take(frame).with_context(|| format!("the frame at byte {}", frame.offset))?;
        }
        self.assess(&mut found.description);
        Ok(found)
    }

    fn assess(&self, description: &mut Description) {
        let start_ns = description.checkpoint.start.time_ns;
        let measured = |frame: &&Frame| {
            matches!(frame.header.kind, Kind::SAMPLES | Kind::READS | Kind::STALLS | Kind::END)
        };
        let end_ns = self
            .frames
            .iter()
            .filter(measured)
            .map(|frame| frame.header.last_ns)
            .fold(start_ns, u64::max);
        description.end.time_ns = end_ns;
        let ended = self.frames.last().is_some_and(|frame| frame.header.kind == Kind::END);
        description.complete = ended && self.damage.is_empty();
        let seconds = |time_ns: u64| time_ns.saturating_sub(start_ns) as f64 / 1e9;
        if !ended {
            description.warnings.push(format!(
                "The recording has no end: it was cut, killed, or is still growing. It reaches {:.3} s.",
                seconds(end_ns)
            ));
        }
        for &(at, frame) in self.damage.iter().filter(|&&(at, _)| ended || at < self.frames.len()) {
            // A chunk is sealed within a second, so a lost one began at most that long before the last.
            const SEAL_NS: u64 = 1_000_000_000;
            let (before, after) = self.frames.split_at(at);
            let earliest = before
                .iter()
                .rev()
                .find(measured)
                .map_or(0, |f| f.header.last_ns.saturating_sub(SEAL_NS));
            let latest = after
                .iter()
                .find(measured)
                .map_or(end_ns, |f| f.header.last_ns.saturating_add(SEAL_NS));
            let (from, to) =
                frame.map_or((earliest, latest), |f| (f.header.first_ns, f.header.last_ns));
            let (start_ns, end_ns) = (from.clamp(start_ns, end_ns), to.clamp(start_ns, end_ns));
            description.gaps.push(Gap {
                start_ns,
                end_ns,
                cpu: None,
                event: None,
                cause: DAMAGE.into(),
            });
        }
        let damaged: Vec<&Gap> =
            description.gaps.iter().filter(|gap| gap.cause == DAMAGE).collect();
        if let (Some(first), Some(last)) = (damaged.first(), damaged.last()) {
            description.warnings.push(format!(
                "The file is damaged in {} place(s), between {:.3} s and {:.3} s. What was there is left out.",
                damaged.len(),
                seconds(first.start_ns),
                seconds(last.end_ns)
            ));
        }
    }
}

impl<'a> Found<'a> {
    fn take(&mut self, frame: &Frame<'a>) -> Result<()> {
        let description = &mut self.description;
        match frame.header.kind {
            Kind::SAMPLES => {
                // An event is unknown only if the checkpoint that added it was lost.
                if let Some(count) = description.samples.get_mut(frame.header.stream as usize) {
                    *count += u64::from(frame.header.rows);
                    self.samples.push(*frame);
                }
            }
            Kind::READS => self.reads.push(*frame),
            Kind::SIDEBAND => description.sideband.extend(Sideband::read(frame)?),
            Kind::STALLS => description.stalls.extend(Stall::read(frame)?),
            Kind::PAGE_NODES => description.page_nodes.extend(PageNode::read(frame)?),
            Kind::SYMBOLS => description.symbols.push(frame.json()?),
            Kind::END => description.end = frame.json()?,
            Kind::NOTE => match frame.json()? {
                Note::Clock(instant) => description.clock_steps.push(instant),
                Note::Unwatched { start_ns, end_ns, cpu, event, cause } => {
                    description.gaps.push(Gap { start_ns, end_ns, cpu, event, cause });
                }
                Note::Remark { text, .. } => description.warnings.push(text),
                Note::Unknown => {}
            },
            _ => {}
        }
        Ok(())
    }
}
