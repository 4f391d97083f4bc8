//! The thread that writes, so that a slow disk or reader never holds up the draining of rings.
//!
//! Frames are numbered here, as they reach a file: what was dropped on the way leaves no hole.

mod files;
mod flight;
mod place;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, bail};
use pmulog_format::meta::{Checkpoint, End};

pub use files::Files;
pub use writer::Written;

use super::Options;
use super::names::Touched;
use super::signals::{Signal, Signals};
use writer::Writer;

pub enum Message {
    Frames(Vec<u8>),
    /// The frames since the last of these stand alone.
    SegmentEnd {
        time_ns: u64,
        touched: Touched,
        closing: Option<Box<(Checkpoint, End)>>,
    },
}

impl Message {
    fn bytes(&self) -> usize {
        // The allocator and the queue spend something on even the smallest.
        const OVERHEAD: usize = 256;
        match self {
            Message::Frames(frames) => OVERHEAD + frames.len(),
            Message::SegmentEnd { touched, .. } => OVERHEAD + touched.bytes(),
        }
    }
}

/// How far behind the writer is, and so what must be given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    Small,
    NoRoomForSamples,
    NoRoomAtAll,
}

pub struct Output {
    messages: Sender<Message>,
    queued_bytes: Arc<AtomicUsize>,
    outcome: Receiver<Result<Written>>,
}

impl Output {
    pub fn start(files: Files, options: &Options) -> Result<Output> {
        let ((messages, inbox), (report, outcome)) = (mpsc::channel::<Message>(), mpsc::channel());
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let (queued, mut writer) = (queued_bytes.clone(), Writer::new(files, options));
        std::thread::Builder::new().name("rec-writer".into()).spawn(move || {
            let written = inbox.iter().try_for_each(|message| {
                let bytes = message.bytes();
                writer.take(message)?;
                queued.fetch_sub(bytes, Ordering::Relaxed);
                Ok(())
            });
            report.send(written.map(|()| writer.written))
        })?;
        Ok(Output { messages, queued_bytes, outcome })
    }

    pub fn backlog(&self) -> Backlog {
        const SAMPLES_BYTES: usize = 8 << 20;
        const ALL_BYTES: usize = 12 << 20;
        match self.queued_bytes.load(Ordering::Relaxed) {
            ..SAMPLES_BYTES => Backlog::Small,
            SAMPLES_BYTES..ALL_BYTES => Backlog::NoRoomForSamples,
            ALL_BYTES.. => Backlog::NoRoomAtAll,
        }
    }

    /// If the writer has failed, `check` and `finish` say so.
    pub fn send(&self, message: Message) {
        self.queued_bytes.fetch_add(message.bytes(), Ordering::Relaxed);
        let _ = self.messages.send(message);
    }

    pub fn check(&self) -> Result<()> {
        self.outcome.try_recv().map_or(Ok(()), |outcome| outcome.map(drop))
    }

    /// Waits until everything is written. A reader may never come back, so a signal gives up.
    pub fn finish(self, signals: &Signals) -> Result<Written> {
        // `timeout` and supervisors signal twice in a row, which is not yet impatience.
        const PATIENCE: Duration = Duration::from_secs(2);
        drop(self.messages);
        loop {
            while signals.pending().is_some() {}
            match self.outcome.recv_timeout(PATIENCE) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Disconnected) => bail!("the writer stopped unexpectedly"),
                Err(RecvTimeoutError::Timeout) => {
                    let mut arrived = std::iter::from_fn(|| signals.pending());
                    if arrived.any(|signal| matches!(signal, Signal::Stop { .. })) {
                        bail!("stopped before the end of the recording was written");
                    }
                }
            }
        }
    }
}
