//! One group as opened on one CPU: its descriptors for each task, its rings, and its reads.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use anyhow::Result;
use pmulog_format::Cursor;
use pmulog_format::chunk::{Detail, LossCause, Sideband};
use pmulog_format::meta::Note;
use pmulog_format::perf::{Attr, Record, decode_sideband, read_format, record_type};

use super::counters::Row;
use super::journal::Journal;
use super::layout::{Content, GroupLayout};
use super::os;
use super::ring::Ring;
use crate::say;

/// A ring, which the same event of every task writes to.
pub struct Tap {
    pub ring: Ring,
    pub content: Content,
    /// The event's position in its group.
    member: usize,
    attr: Attr,
    /// The task whose descriptor is polled. Once that has exited, it would never stop answering.
    pub polled_task: usize,
    /// How far to drain in this round.
    pub head: Option<u64>,
    lost_so_far: u64,
    /// At the latest drain, and at any.
    was_nearly_full: bool,
    was_ever_nearly_full: bool,
}

pub struct Opened<'a> {
    pub group: &'a GroupLayout,
    pub cpu: Option<u32>,
    /// For each task, or just once, a descriptor for each member.
    copies: Vec<Vec<File>>,
    pub taps: Vec<Tap>,
    /// 0 at first, and then the time at which the latest series began.
    series: u64,
    /// Its counters are stopped now, and were at some moment since the latest row.
    is_throttled: bool,
    was_throttled: bool,
    /// The time of the latest row.
    pub read_ns: u64,
    is_dead: bool,
    values: Vec<u64>,
    bytes: Vec<u8>,
}

/// A read, summed over tasks.
struct Totals {
    enabled_ns: u64,
    running_ns: u64,
    values: Vec<u64>,
    lost: Option<Vec<u64>>,
}

impl<'a> Opened<'a> {
    pub fn new(group: &'a GroupLayout, cpu: Option<u32>, copies: Vec<Vec<File>>) -> Opened<'a> {
        let bytes = vec![0; 8 * (3 + 2 * group.members.len())];
        let (taps, values) = Default::default();
        Opened {
            group,
            cpu,
            copies,
            taps,
            series: 0,
            is_throttled: false,
            was_throttled: false,
            read_ns: 0,
            is_dead: false,
            values,
            bytes,
        }
    }

    /// `size` turns the size that a ring should have into the one to try.
    pub fn map_rings(&mut self, size: impl Fn(Content, usize) -> usize) -> io::Result<()> {
        for (member, planned) in self.group.members.iter().enumerate() {
            let (Some((content, bytes)), Some(first)) = (planned.ring, self.copies.first()) else {
                continue;
            };
            let ring = Ring::map(&first[member], size(content, bytes))?;
            for copy in &self.copies[1..] {
                os::share_ring(&copy[member], &first[member])?;
            }
            self.taps.push(Tap {
                ring,
                content,
                member,
                attr: Attr::parse(&os::attr_bytes(&planned.attr)),
                polled_task: 0,
                head: None,
                lost_so_far: 0,
                was_nearly_full: false,
                was_ever_nearly_full: false,
            });
        }
        Ok(())
    }

    /// One for each tap. `poll` ignores a negative descriptor.
    pub fn descriptors(&self) -> impl Iterator<Item = libc::pollfd> {
        let fd = |tap: &Tap| Some(self.copies.get(tap.polled_task)?[tap.member].as_raw_fd());
        self.taps.iter().map(move |tap| os::readable(fd(tap).unwrap_or(-1)))
    }

    /// Starts it, unless exec will. Either way its counts are zero now.
    pub fn start(&mut self, series: u64, journal: &mut Journal) -> Result<()> {
        self.series = series;
        let time_ns = os::now_ns();
        if self.group.members[0].attr.enable_on_exec() == 0 {
            self.copies.iter().try_for_each(|copy| os::set_enabled(&copy[0], true))?;
        }
        self.add_row(time_ns, (0, 0), std::iter::repeat(0), journal)
    }

    /// Returns the time.
    pub fn stop(&self) -> u64 {
        // A group that cannot be stopped is already dead.
        self.copies.iter().for_each(|copy| drop(os::set_enabled(&copy[0], false)));
        os::now_ns()
    }

    fn add_row(
        &mut self,
        time_ns: u64,
        (enabled_ns, running_ns): (u64, u64),
        values: impl Iterator<Item = u64>,
        journal: &mut Journal,
    ) -> Result<()> {
        let counted = self.group.members.iter().zip(values).filter(|(it, _)| it.is_counted);
        self.values.clear();
        self.values.extend(counted.map(|(_, value)| value));
        if std::mem::replace(&mut self.was_throttled, self.is_throttled) {
            self.note_unwatched(time_ns, "the kernel throttled the counters", journal)?;
            self.series = time_ns;
        }
        self.read_ns = time_ns;
        if self.values.is_empty() {
            return Ok(());
        }
        let Opened { cpu, series, .. } = *self;
        let row = Row { time_ns, series, enabled_ns, running_ns };
        journal.add_read(self.group.number, cpu, row, &self.values)
    }

    /// `None` if the group has lost its counters, or its CPU.
    fn totals(&mut self) -> io::Result<Option<Totals>> {
        let members = self.group.members.len();
        let has = |bit: u64| self.group.members[0].attr.read_format & bit != 0;
        let (has_lost, is_group) = (has(read_format::LOST), has(read_format::GROUP));
        let stride = 1 + usize::from(has_lost);
        let mut sums = vec![0u64; 3 + stride * members - usize::from(!is_group)];
        for copy in &self.copies {
            let length = (&copy[0]).read(&mut self.bytes)?;
            if length != 8 * sums.len() {
                return Ok(None);
            }
            for (sum, word) in sums.iter_mut().zip(self.bytes.as_chunks().0) {
                *sum = sum.wrapping_add(u64::from_ne_bytes(*word));
            }
        }
        // A lone event's value stands where a group's size does.
        if !is_group {
            sums.insert(3, sums[0]);
        }
        let every = |first: usize| sums[first..].iter().copied().step_by(stride).collect();
        let (values, lost) = (every(3), has_lost.then(|| every(4)));
        Ok(Some(Totals { enabled_ns: sums[1], running_ns: sums[2], values, lost }))
    }

    /// A read fails with ECHILD while a child that inherited the group is being torn down.
    fn patient_totals(&mut self, tries: u32) -> io::Result<Option<Totals>> {
        match self.totals() {
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) && tries > 1 => {
                std::thread::sleep(std::time::Duration::from_micros(50));
                self.patient_totals(tries - 1)
            }
            totals => totals,
        }
    }

    pub fn poll(&mut self, journal: &mut Journal) -> Result<()> {
        if self.is_dead {
            return Ok(());
        }
        // A read that fails costs only detail, since the next one has the totals.
        let Ok(totals) = self.patient_totals(3) else { return Ok(()) };
        let Some(Totals { enabled_ns, running_ns, values, .. }) = totals else {
            self.is_dead = true;
            return Ok(());
        };
        self.add_row(os::now_ns(), (enabled_ns, running_ns), values.into_iter(), journal)
    }

    /// The last read, and the losses that no later record could report. Drain it first.
    pub fn finish(&mut self, stopped_ns: u64, journal: &mut Journal) -> Result<()> {
        let totals = self.patient_totals(1000)?.filter(|_| !self.is_dead);
        let Some(Totals { enabled_ns, running_ns, values, lost }) = totals else {
            return self.report_death(stopped_ns, journal);
        };
        self.report_last_losses(lost, stopped_ns, journal)?;
        self.add_row(stopped_ns, (enabled_ns, running_ns), values.into_iter(), journal)
    }

    /// As `finish`, for a group whose counts can no longer be trusted.
    pub fn abandon(&mut self, journal: &mut Journal) -> Result<()> {
        let lost = self.totals().ok().flatten().and_then(|totals| totals.lost);
        self.report_last_losses(lost, self.stop(), journal)
    }

    fn report_last_losses(
        &self,
        lost: Option<Vec<u64>>,
        stopped_ns: u64,
        journal: &mut Journal,
    ) -> Result<()> {
        for tap in &self.taps {
            let event = self.group.members[tap.member].event;
            match lost.as_ref().map(|lost| lost[tap.member].saturating_sub(tap.lost_so_far)) {
                Some(count @ 1..) => {
                    // Some kernels also count here what a very fast timer drops.
                    let overflowed = tap.was_ever_nearly_full || tap.lost_so_far > 0;
                    let cause = if overflowed { LossCause::Ring } else { LossCause::Hardware };
                    journal.add_loss(stopped_ns, self.cpu, event, cause, count);
                }
                None if tap.was_nearly_full && tap.content == Content::Samples => journal.remark(
                    "A ring was full at the end, and this kernel cannot say how much it lost",
                )?,
                _ => {}
            }
        }
        Ok(())
    }

    fn report_death(&self, end_ns: u64, journal: &mut Journal) -> Result<()> {
        const CAUSE: &str = "a pinned event of another program took its counter";
        for member in &self.group.members {
            let place = self.cpu.map_or(String::new(), |cpu| format!(" on CPU {cpu}"));
            say(format_args!("{} stopped early{place}: {CAUSE}", member.name));
        }
        self.note_unwatched(end_ns, CAUSE, journal)
    }

    /// From the latest row on, for each member but the timer of its reads.
    fn note_unwatched(&self, end_ns: u64, cause: &str, journal: &mut Journal) -> Result<()> {
        let timers = usize::from(self.group.carries(Content::Ticks));
        self.group.members[timers..].iter().try_for_each(|member| {
            let (start_ns, cpu, event) = (self.read_ns, self.cpu, Some(member.event));
            journal.note(&Note::Unwatched { start_ns, end_ns, cpu, event, cause: cause.into() })
        })
    }

    /// Drains the taps that have a `head`: either those of sideband, or the others.
    pub fn drain(&mut self, sideband: bool, journal: &mut Journal) -> Result<()> {
        let mut taps = std::mem::take(&mut self.taps);
        for tap in taps.iter_mut().filter(|tap| (tap.content == Content::Sideband) == sideband) {
            let Some(head) = tap.head.take().filter(|&head| tap.ring.has_unread(head)) else {
                continue;
            };
            tap.was_nearly_full = tap.ring.is_nearly_full();
            tap.was_ever_nearly_full |= tap.was_nearly_full;
            let event = self.group.members[tap.member].event;
            tap.ring.drain(head, |bytes| -> Result<usize> {
                let mut input = Cursor::new(bytes);
                loop {
                    if tap.content == Content::Samples {
                        journal.add_samples(event, self.cpu.unwrap_or(0), &mut input)?;
                    }
                    let Ok(record) = Record::read(&mut input) else { return Ok(input.offset()) };
                    if record.kind == record_type::SAMPLE {
                        self.add_tick(&record, journal)?;
                        continue;
                    }
                    let decoded = decode_sideband(&record, &tap.attr, |_| Some(event))?;
                    match decoded.detail {
                        Detail::Lost { count, cause, .. } => {
                            tap.lost_so_far += if cause == LossCause::Ring { count } else { 0 };
                            journal.add_loss(decoded.time_ns, self.cpu, event, cause, count);
                        }
                        _ => {
                            self.follow_throttling(&decoded.detail);
                            journal.add_record(Sideband { cpu: self.cpu, ..decoded });
                        }
                    }
                }
            })?;
            // The kernel reports a loss only with its next record, which may be long in coming.
            if sideband && tap.was_nearly_full {
                journal.doubt_tasks();
            }
        }
        self.taps = taps;
        Ok(())
    }

    fn follow_throttling(&mut self, detail: &Detail) {
        match detail {
            Detail::Throttle { .. } if self.group.stops_with_timer => {
                (self.is_throttled, self.was_throttled) = (true, true);
            }
            Detail::Unthrottle { .. } => self.is_throttled = false,
            _ => {}
        }
    }

    fn add_tick(&mut self, record: &Record, journal: &mut Journal) -> Result<()> {
        let mut input = Cursor::new(record.body());
        let (time_ns, members) = (input.u64()?, input.u64()?);
        let times = (input.u64()?, input.u64()?);
        let values = input.words(members)?.iter().copied().map(u64::from_le_bytes);
        // A tick from just before a polled read is old news.
        if time_ns > self.read_ns && values.len() == self.group.members.len() {
            self.add_row(time_ns, times, values, journal)?;
        }
        Ok(())
    }
}
