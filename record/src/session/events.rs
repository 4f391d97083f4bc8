//! The open events of one pass, taken together.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use pmulog_format::meta::{Note, Scope};

use super::journal::Journal;
use super::layout::{Content, GroupLayout};
use super::opened::Opened;
use super::opener::Opener;
use super::os;
use super::signals::Signals;

/// What was open on a CPU that is no longer watched.
struct Absence<'a> {
    since_ns: u64,
    cause: String,
    groups: Vec<&'a GroupLayout>,
}

#[derive(Default)]
pub struct Events<'a> {
    opened: Vec<Opened<'a>>,
    absent: BTreeMap<u32, Absence<'a>>,
    descriptors: Vec<libc::pollfd>,
}

impl<'a> Events<'a> {
    pub fn new(opened: Vec<Opened<'a>>) -> Events<'a> {
        Events { opened, ..Events::default() }
    }

    pub fn carry(&self, content: Content) -> bool {
        self.opened.iter().any(|opened| opened.group.carries(content))
    }

    /// Starts either the carriers of sideband, or all the others.
    pub fn start(&mut self, sideband: bool, journal: &mut Journal) -> Result<()> {
        let chosen = |opened: &&mut Opened| opened.group.carries(Content::Sideband) == sideband;
        self.opened.iter_mut().filter(chosen).try_for_each(|opened| opened.start(0, journal))
    }

    /// Sleeps until a ring is half full, a signal arrives or the time is over. Says whether there
    /// is a signal.
    pub fn wait(&mut self, signals: &Signals, timeout: Duration) -> Result<bool> {
        self.descriptors.clear();
        self.descriptors.extend(self.opened.iter().flat_map(Opened::descriptors));
        self.descriptors.push(signals.descriptor());
        os::poll(&mut self.descriptors, timeout)?;
        let taps = self.opened.iter_mut().flat_map(|opened| &mut opened.taps);
        for (tap, polled) in taps.zip(&self.descriptors).filter(|(_, it)| it.revents != 0) {
            tap.head = Some(tap.ring.head());
            tap.polled_task += usize::from(polled.revents & !libc::POLLIN != 0);
        }
        Ok(self.descriptors.last().is_some_and(|polled| polled.revents != 0))
    }

    /// Drains sideband and the rings that asked for it, or all of them.
    ///
    /// Sideband is read after the others' heads are fixed and before their records are taken, so
    /// every sample finds its process and its mappings.
    pub fn drain(&mut self, all: bool, journal: &mut Journal) -> Result<()> {
        self.mark_heads(|content| all && content != Content::Sideband);
        let horizon_ns = os::now_ns();
        self.mark_heads(|content| content == Content::Sideband);
        self.opened.iter_mut().try_for_each(|opened| opened.drain(true, journal))?;
        journal.order_records(horizon_ns)?;
        self.opened.iter_mut().try_for_each(|opened| opened.drain(false, journal))
    }

    fn mark_heads(&mut self, chosen: impl Fn(Content) -> bool) {
        let taps = self.opened.iter_mut().flat_map(|opened| &mut opened.taps);
        taps.filter(|tap| chosen(tap.content)).for_each(|tap| tap.head = Some(tap.ring.head()));
    }

    pub fn have_polled_counters(&self) -> bool {
        self.opened.iter().any(|it| it.group.is_counted() && !it.group.carries(Content::Ticks))
    }

    /// Reads either the groups that the kernel does not, or those whose ticks stopped before
    /// `silent_since_ns`: it sends none while a group is throttled or off its counters.
    pub fn poll(&mut self, silent_since_ns: Option<u64>, journal: &mut Journal) -> Result<()> {
        let is_due =
            |opened: &&mut Opened| match (opened.group.carries(Content::Ticks), silent_since_ns) {
                (true, Some(since_ns)) => opened.read_ns < since_ns,
                (false, None) => opened.group.is_counted(),
                _ => false,
            };
        self.opened.iter_mut().filter(is_due).try_for_each(|opened| opened.poll(journal))
    }

    /// Closes what was open on a CPU. The events of tasks outlive their CPU's absence.
    pub fn suspend(
        &mut self,
        cpu: u32,
        alive_ns: u64,
        cause: &str,
        journal: &mut Journal,
    ) -> Result<()> {
        let is_there = |it: &mut Opened| it.cpu == Some(cpu) && it.group.scope != Scope::Tasks;
        for mut opened in self.opened.extract_if(.., is_there) {
            opened.abandon(journal)?;
            let absence =
                || Absence { since_ns: alive_ns, cause: cause.into(), groups: Vec::new() };
            let absence = self.absent.entry(cpu).or_insert_with(absence);
            absence.since_ns = absence.since_ns.max(opened.read_ns);
            absence.groups.push(opened.group);
        }
        Ok(())
    }

    /// Opens again what can be. Its counters begin a new series.
    pub fn resume(&mut self, opener: &Opener, journal: &mut Journal) -> Result<()> {
        for (cpu, absence) in std::mem::take(&mut self.absent) {
            let reopened = absence.groups.iter().map(|group| opener.reopen(group, cpu));
            let Ok(reopened) = reopened.collect::<Result<Vec<_>>>() else {
                self.absent.insert(cpu, absence);
                continue;
            };
            journal.note(&absence.note(cpu, os::now_ns()))?;
            for mut opened in reopened {
                opened.start(os::now_ns(), journal)?;
                self.opened.push(opened);
            }
            journal.tasks.doubt_since(absence.since_ns);
        }
        Ok(())
    }

    /// Marks the CPUs that are still absent, for a file that ends here.
    pub fn note_absences(&mut self, end_ns: u64, journal: &mut Journal) -> Result<()> {
        self.absent.iter_mut().try_for_each(|(&cpu, absence)| {
            journal.note(&absence.note(cpu, end_ns))?;
            absence.since_ns = end_ns;
            Ok(())
        })
    }

    /// Stops everything, and takes what is left.
    pub fn finish(mut self, journal: &mut Journal) -> Result<()> {
        let stopped_ns: Vec<u64> = self.opened.iter().map(Opened::stop).collect();
        self.drain(true, journal)?;
        for (opened, stopped_ns) in self.opened.iter_mut().zip(stopped_ns) {
            opened.finish(stopped_ns, journal)?;
        }
        self.note_absences(os::now_ns(), journal)
    }
}

impl Absence<'_> {
    fn note(&self, cpu: u32, end_ns: u64) -> Note {
        let (start_ns, cause) = (self.since_ns.min(end_ns), self.cause.clone());
        Note::Unwatched { start_ns, end_ns, cpu: Some(cpu), event: None, cause }
    }
}
