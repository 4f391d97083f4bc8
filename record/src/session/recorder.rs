//! The loop: sleeps, drains, reads, and keeps the file up to date.

use std::time::Duration;

use anyhow::Result;
use pmulog_format::meta::{End, Note};

use super::beat::Beat;
use super::context::Context;
use super::counters::Row;
use super::crew::Crew;
use super::events::Events;
use super::journal::Journal;
use super::layout::Content;
use super::opener::Opener;
use super::output::Backlog;
use super::probe::Probed;
use super::rouser::Rouser;
use super::segments::{Cut, Segments};
use super::signals::{Signal, Signals};
use super::upsets::{Clocks, Plugs};
use super::witness::Report;
use super::workload::Workload;
use super::{os, procfs};
use crate::say;

const MILLISECOND: u64 = 1_000_000;

/// Why a pass ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command or the watched processes exited.
    Finished,
    TimeIsUp,
    Signalled {
        number: i32,
        from_terminal: bool,
    },
}

/// What lasts from one pass to the next.
pub struct Recorder<'a> {
    pub journal: Journal,
    pub signals: &'a Signals,
    pub opener: Opener<'a>,
    pub segments: Segments,
    pub context: Option<Context>,
    /// The probes' group, their threads, and when they began.
    pub probes: Option<(u32, Crew<Probed>, u64)>,
    pub witness: Option<Crew<Report>>,
    pub rouser: Option<Rouser>,
    pub plugs: Plugs,
    /// As of the last check.
    pub clocks: Clocks,
    pub deadline_ns: u64,
}

impl Recorder<'_> {
    pub fn record(
        &mut self,
        events: &mut Events,
        mut workload: Option<&mut Workload>,
        pids: &[u32],
    ) -> Result<Ending> {
        let interval_ns = self.journal.checkpoint.interval_ns;
        let is_hurried = events.carry(Content::Sideband) && self.journal.wants_mappings_promptly()
            || self.journal.wants_samples_promptly()
            || self.witness.is_some()
            || !pids.is_empty();
        let mut glance = Beat::every(is_hurried.then_some(50 * MILLISECOND));
        let mut poll = Beat::every(interval_ns.filter(|_| events.have_polled_counters()));
        let mut flush = Beat::every(Some(500 * MILLISECOND));
        let mut check = Beat::every(Some(1000 * MILLISECOND));
        let mut tidy = Beat::every(Some(30_000 * MILLISECOND));
        loop {
            let can_cut = self.journal.backlog() == Backlog::Small;
            let cut_ns = if can_cut { self.segments.due_ns() } else { u64::MAX };
            let rouse_ns = self.rouser.as_ref().map_or(u64::MAX, |rouser| rouser.due_ns);
            let due_ns = glance.due_ns.min(poll.due_ns).min(flush.due_ns).min(cut_ns).min(rouse_ns);
            let left_ns = due_ns.min(self.deadline_ns).saturating_sub(os::now_ns());
            if events.wait(self.signals, Duration::from_nanos(left_ns))? {
                if let Some(ending) = self.take_signals()? {
                    return Ok(ending);
                }
                if workload.as_mut().is_some_and(|workload| workload.status().is_some()) {
                    return Ok(Ending::Finished);
                }
            }
            let now_ns = os::now_ns();
            if now_ns >= self.deadline_ns {
                return Ok(Ending::TimeIsUp);
            }
            self.rouser.iter_mut().for_each(|rouser| rouser.start_if_due(now_ns));
            if poll.strikes(now_ns) {
                events.poll(None, &mut self.journal)?;
            }
            let glances = glance.strikes(now_ns);
            if glances && !pids.is_empty() && !pids.iter().copied().any(procfs::is_running) {
                return Ok(Ending::Finished);
            }
            let cut =
                can_cut.then(|| self.segments.cut(now_ns, self.journal.segment_bytes)).flatten();
            let flushes = flush.strikes(now_ns) || cut.is_some();
            let boundary = cut.map(|cut| (cut, os::instant()));
            events.drain(
                flushes || glances && self.journal.wants_samples_promptly(),
                &mut self.journal,
            )?;
            self.hear_crews()?;
            if !flushes {
                continue;
            }
            // `check` began just after `flush`, so it is always a little late for the one it shares.
            if check.strikes(now_ns + MILLISECOND) {
                self.check(events)?;
                events.resume(&self.opener, &mut self.journal)?;
                if let Some(interval_ns) = interval_ns {
                    let silence_ns = (3 * interval_ns).max(500 * MILLISECOND);
                    events.poll(Some(now_ns.saturating_sub(silence_ns)), &mut self.journal)?;
                    self.read_context()?;
                }
            }
            if let Some(reason) = self.journal.triggers.fired.take() {
                self.trigger(&reason, false)?;
            }
            if let Some((_, instant)) = boundary {
                events.note_absences(instant.time_ns, &mut self.journal)?;
            }
            self.journal.flush()?;
            if let Some((cut, instant)) = boundary {
                let end = End { time_ns: instant.time_ns, ..End::default() };
                self.journal.end_segment(instant.time_ns, (cut == Cut::File).then_some(end));
                self.journal.begin_segment(instant)?;
                self.segments.begin(instant.time_ns);
            }
            if tidy.strikes(now_ns) {
                self.journal.tasks.sweep(now_ns);
                if can_cut {
                    self.journal.write_checkpoint()?;
                }
            }
        }
    }

    fn take_signals(&mut self) -> Result<Option<Ending>> {
        while let Some(signal) = self.signals.pending() {
            match signal {
                Signal::Stop { number, from_terminal } => {
                    return Ok(Some(Ending::Signalled { number, from_terminal }));
                }
                Signal::Dump => self.trigger("SIGUSR1", true)?,
                Signal::Other => {}
            }
        }
        Ok(None)
    }

    fn trigger(&mut self, reason: &str, by_user: bool) -> Result<()> {
        if self.segments.trigger(os::now_ns(), by_user) {
            say(format_args!("triggered by {reason}"));
            self.journal.remark(format!("This dump was triggered by {reason}"))?;
        }
        Ok(())
    }

    fn hear_crews(&mut self) -> Result<()> {
        if let Some((group, crew, began_ns)) = &self.probes {
            for Probed { cpu, time_ns, cycles, chain_ns } in crew.reports.try_iter() {
                let row = Row::elapsed(*began_ns, time_ns);
                self.journal.add_read(*group, Some(cpu), row, &[cycles, chain_ns])?;
            }
        }
        // Bounded, because a witness can report as fast as this listens.
        const MOST_AT_ONCE: usize = 1 << 14;
        let reports = self.witness.iter().flat_map(|crew| crew.reports.try_iter());
        for report in reports.take(MOST_AT_ONCE) {
            match report {
                Report::Stall(stall) => self.journal.add_stall(stall),
                Report::Blind(note) => self.journal.note(&note)?,
                Report::Ready(_) => {}
            }
        }
        Ok(())
    }

    pub fn read_context(&mut self) -> Result<()> {
        let add =
            |group, cpu, row, values: &[u64]| self.journal.add_read(group, Some(cpu), row, values);
        self.context.as_mut().map_or(Ok(()), |context| context.read(add))
    }

    /// Looks for upsets since the last check. Every ring must just have been drained.
    pub fn check(&mut self, events: &mut Events) -> Result<()> {
        let before = std::mem::replace(&mut self.clocks, Clocks::now());
        let (alive_ns, mut cpus) = (before.instant.time_ns, self.plugs.disturbed());
        if self.clocks.wall_stepped_since(&before) {
            self.journal.note(&Note::Clock(self.clocks.instant))?;
        }
        let mut cause = "the CPU was offline".to_owned();
        if let Some(slept_ns) = self.clocks.slept_ns_since(&before) {
            // Counters may have been reset, even on the CPU that stayed online.
            cause = format!("the machine slept for {:.1} s", slept_ns as f64 / 1e9);
            cpus = self.journal.checkpoint.machine.cpus.iter().map(|cpu| cpu.cpu).collect();
            self.journal.remark(format!("Durations leave out that {cause}"))?;
        }
        cpus.into_iter()
            .try_for_each(|cpu| events.suspend(cpu, alive_ns, &cause, &mut self.journal))
    }

    /// Stops the probes and the witness, and takes the last readings.
    pub fn stop_measuring(&mut self) -> Result<()> {
        self.witness.iter_mut().for_each(Crew::stop);
        self.read_context()?;
        self.probes.iter_mut().for_each(|(_, crew, _)| crew.stop());
        self.hear_crews()
    }
}
