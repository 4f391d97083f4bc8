//! Puts frames in files, and closes each file with its symbols, a checkpoint and an end frame.

use std::path::PathBuf;

use anyhow::Result;
use pmulog_format::Encoder;
use pmulog_format::frame::{self, Kind};
use pmulog_format::meta::{Checkpoint, End, Note};

use super::flight::Flight;
use super::{Files, Message};
use crate::say;
use crate::session::names::Touched;
use crate::session::{Options, os, procfs};

#[derive(Default)]
pub struct Written {
    pub files: u32,
    pub bytes: u64,
    /// The latest file.
    pub path: PathBuf,
}

pub struct Writer {
    files: Files,
    flight: Option<Flight>,
    has_header: bool,
    sequence: u32,
    pub written: Written,
}

impl Writer {
    pub fn new(files: Files, options: &Options) -> Writer {
        let aftermath_ns = options.aftermath.as_nanos() as u64;
        let flight = options.flight.map(|window| Flight::new(window, aftermath_ns));
        Writer { files, flight, has_header: false, sequence: 0, written: Written::default() }
    }

    pub fn take(&mut self, message: Message) -> Result<()> {
        match (message, &mut self.flight) {
            (Message::Frames(frames), None) => self.write(frames)?,
            (Message::Frames(frames), Some(flight)) => flight.add(frames),
            (Message::SegmentEnd { touched, closing, .. }, None) => {
                closing.map_or(Ok(()), |closing| self.close(touched, *closing))?;
            }
            (Message::SegmentEnd { time_ns, touched, closing }, Some(flight)) => {
                flight.end_segment(time_ns, touched);
                let Some(closing) = closing else { return Ok(()) };
                let mut touched = Touched::default();
                for segment in flight.take() {
                    segment.frames.into_iter().try_for_each(|frames| self.write(frames))?;
                    touched.merge(segment.touched);
                }
                self.close(touched, *closing)?;
                say(format_args!("dumped {}", self.files.shown.display()));
            }
        }
        Ok(())
    }

    fn write(&mut self, mut frames: Vec<u8>) -> Result<()> {
        frame::renumber(&mut frames, &mut self.sequence);
        if !std::mem::replace(&mut self.has_header, true) {
            frames.splice(..0, frame::file_header());
        }
        self.written.bytes += frames.len() as u64;
        self.files.write(&frames)
    }

    fn close(&mut self, touched: Touched, (checkpoint, end): (Checkpoint, End)) -> Result<()> {
        let (mut encoder, mut frames, time_ns) = (Encoder::default(), Vec::new(), end.time_ns);
        for table in touched.tables() {
            match table {
                Ok(table) => encoder.json(Kind::SYMBOLS, time_ns, &table, &mut frames)?,
                Err(error) => {
                    let remark = Note::Remark { time_ns, text: format!("{error:#}") };
                    encoder.json(Kind::NOTE, time_ns, &remark, &mut frames)?;
                }
            }
        }
        encoder.json(Kind::CHECKPOINT, checkpoint.start.time_ns, &checkpoint, &mut frames)?;
        let recorder_cpu_ns = Some(os::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
        let end = End { recorder_cpu_ns, recorder_peak_bytes: peak_bytes(), ..end };
        encoder.json(Kind::END, time_ns, &end, &mut frames)?;
        self.write(frames)?;
        self.files.close();
        self.has_header = false;
        self.written.files += 1;
        self.written.path.clone_from(&self.files.shown);
        Ok(())
    }
}

/// `getrusage` would include the peak of whichever program this process was before its exec.
fn peak_bytes() -> Option<u64> {
    let kibibytes = procfs::status(std::process::id(), "VmHWM")?;
    Some(kibibytes.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
