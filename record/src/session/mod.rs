//! Carries a plan out: opens its events, drains them, and writes the recording.
//!
//! ```text
//! rings, polled counters, procfs ─┐
//! probe and witness threads ──────┴─► recorder ─► journal ─► bounded queue ─► writer thread
//! ```

mod beat;
mod context;
mod counters;
mod crew;
mod events;
mod handle;
mod journal;
mod layout;
mod names;
mod opened;
mod opener;
mod options;
mod os;
mod output;
mod pages;
pub mod probe;
mod procfs;
mod recorder;
mod ring;
mod rouser;
mod segments;
mod setup;
mod signals;
mod tasks;
mod triggers;
mod upsets;
mod witness;
mod workload;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use pmulog_format::chunk::LossCause;
use pmulog_format::meta::{End, Scope};

pub use options::Options;

use crate::plan::{Plan, Target};
use crate::say;
use events::Events;
use journal::Tally;
use layout::{Content, Layout};
use output::{Files, Written};
use recorder::{Ending, Recorder};
use rouser::Rouser;
use signals::Signals;
use workload::{NotStarted, Surroundings, Workload};

/// Records until the command or the process exits, the duration is over, or a signal says to stop.
pub fn run(plan: Plan, options: &Options, command: &[OsString]) -> Result<ExitCode> {
    let recording = format!("{:016x}", os::random()?);
    let files = Files::open(options, &setup::fresh_name(&recording))?;
    let signals = Signals::divert()?;
    let surroundings = setup::settle_in(&plan, options, &signals, files.is_stdout)?;
    let mut layout = Layout::new(&plan, options);
    let recorder = setup::recorder(&plan, options, &mut layout, recording, files, &signals)?;
    let mut session = Session { plan: &plan, options, recorder, workload: None, has_begun: false };
    match session.record(&layout, command, &surroundings) {
        Ok(ending) => session.finish(ending),
        Err(error) => session.fail(error),
    }
}

struct Session<'a> {
    plan: &'a Plan,
    options: &'a Options,
    recorder: Recorder<'a>,
    /// The latest run of the command, once it has been let go.
    workload: Option<Workload>,
    has_begun: bool,
}

impl Session<'_> {
    fn record(
        &mut self,
        layout: &Layout,
        command: &[OsString],
        surroundings: &Surroundings,
    ) -> Result<Ending> {
        let last_pass = layout.groups.iter().map(|group| group.pass).max().unwrap_or(0);
        for pass in 0..=last_pass {
            let held = (!command.is_empty()).then(|| Workload::fork(command, surroundings));
            let ending = self.pass(layout, pass, held.transpose()?)?;
            if ending != Ending::Finished {
                return Ok(ending);
            }
        }
        Ok(Ending::Finished)
    }

    fn pass(&mut self, layout: &Layout, pass: u32, held: Option<Workload>) -> Result<Ending> {
        let groups: Vec<_> = layout.groups.iter().filter(|group| group.pass == pass).collect();
        let watched = match &self.plan.target {
            Target::Processes(pids) => &pids[..],
            _ => &[],
        };
        let child = held.as_ref().filter(|_| self.plan.target == Target::Command);
        let pids: Vec<u32> = watched.iter().copied().chain(child.map(|child| child.pid)).collect();
        let (opened, has_every_thread) = self.recorder.opener.open(&groups, &pids)?;
        let (mut events, journal) = (Events::new(opened), &mut self.recorder.journal);
        if !has_every_thread {
            let text = "Threads kept starting while rec attached, and a few may not be recorded";
            say(text);
            journal.remark(text)?;
        }
        // Sideband starts before procfs is read and samples after, so nothing falls between.
        events.start(true, journal)?;
        let existing =
            match (groups.iter().find(|it| it.carries(Content::Sideband)), &self.plan.target) {
                (None, _) => Vec::new(),
                (Some(carrier), _) if carrier.scope == Scope::Cpus => procfs::processes(),
                (_, Target::Cgroup(path)) => procfs::processes_in(path),
                _ => watched.to_vec(),
            };
        existing.into_iter().for_each(|pid| journal.tasks.load(pid, 0));
        let is_first = !self.has_begun;
        if is_first {
            setup::begin(&mut self.recorder, self.plan, self.options)?;
            self.recorder.rouser = Rouser::new(&self.plan.host.root, layout, self.options.witness);
        }
        events.start(false, &mut self.recorder.journal)?;
        if let Some(mut workload) = held {
            workload.release()?;
            self.workload = Some(workload);
        }
        if is_first {
            self.has_begun = true;
            self.recorder.journal.write_checkpoint()?;
        }
        let ending = self.recorder.record(&mut events, self.workload.as_mut(), watched)?;
        self.recorder.journal.is_ending = true;
        events.drain(true, &mut self.recorder.journal)?;
        self.recorder.check(&mut events)?;
        events.finish(&mut self.recorder.journal)?;
        self.recorder.journal.is_ending = false;
        Ok(ending)
    }

    fn finish(mut self, ending: Ending) -> Result<ExitCode> {
        /// How long the file waits for the exit status of a command that was told to stop.
        const GRACE: Duration = Duration::from_secs(1);
        self.recorder.journal.is_ending = true;
        self.recorder.stop_measuring()?;
        let (time_ns, signals) = (os::now_ns(), self.recorder.signals);
        let mut journal = self.recorder.journal;
        let flushed = journal.flush();
        let mut exit_status = None;
        if let Some(workload) = &mut self.workload {
            match ending {
                Ending::TimeIsUp => workload.signal(libc::SIGTERM),
                Ending::Signalled { number, from_terminal: false } => workload.signal(number),
                _ => {}
            }
            exit_status = workload.wait(signals, GRACE)?;
        }
        journal.end_segment(time_ns, Some(End { time_ns, exit_status, ..End::default() }));
        match flushed.and_then(|()| journal.output.finish(signals)) {
            Ok(written) => summarise(&written, journal.tally, self.options),
            Err(error) => return outlast(error, self.workload, signals),
        }
        let status = self.workload.map(|mut it| it.wait(signals, Duration::MAX)).transpose()?;
        Ok(match status.flatten() {
            Some(status) if ending == Ending::TimeIsUp && status == 128 + libc::SIGTERM => 0,
            status => status.unwrap_or(0) as u8,
        }
        .into())
    }

    /// What was sealed is still written, but no end frame: the recording is not complete.
    fn fail(self, error: anyhow::Error) -> Result<ExitCode> {
        let Recorder { mut journal, signals, .. } = { self.recorder };
        if self.has_begun {
            let _ = journal.remark(format!("The recorder failed: {error:#}"));
            let _ = journal.flush();
            let _ = journal.output.finish(signals);
        }
        if let Some(not_started) = error.downcast_ref::<NotStarted>() {
            say(not_started);
            return Ok(not_started.status().into());
        }
        outlast(error, self.workload, signals)
    }
}

/// A failure of the recorder must not harm the command, nor leave it running unattended.
fn outlast(
    error: anyhow::Error,
    workload: Option<Workload>,
    signals: &Signals,
) -> Result<ExitCode> {
    if let Some(mut workload) = workload
        && workload.status().is_none()
    {
        say(format_args!("{error:#}; the command runs on, unrecorded"));
        workload.wait(signals, Duration::MAX)?;
        return Ok(ExitCode::FAILURE);
    }
    Err(error)
}

fn summarise(written: &Written, tally: Tally, options: &Options) {
    let counts =
        [(tally.samples, "samples"), (tally.reads, "counter reads"), (tally.stalls, "gaps")];
    // A flight recorder writes only some of what it has counted.
    let counts = counts.iter().filter(|it| it.0 > 0 && options.flight.is_none());
    let counts = counts.map(|(count, what)| format!(", {count} {what}"));
    let (path, size) = (written.path.display(), ByteSize(written.bytes).display().si());
    let set =
        if written.files > 1 { format!("{} files, the last ", written.files) } else { "".into() };
    say(format_args!("wrote {set}{path} ({size}{})", counts.collect::<String>()));
    for (cause, advice) in [
        (LossCause::Ring, "in full rings: sample less often, or raise -m"),
        (LossCause::Hardware, "before they reached a ring: sample less often"),
        (LossCause::Recorder, "because the output did not keep up"),
    ] {
        if let count @ 1.. = tally.lost[cause as usize] {
            say(format_args!("lost {count} samples {advice}"));
        }
    }
}
