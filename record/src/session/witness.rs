//! Spins on the clock, and after each gap in it asks the SMI counter whether that was an SMI.
//!
//! An SMI must be charged to the moment at which it happened, or it gets another gap's length:
//!
//! - One shorter than the threshold would be found after the next long gap. So even a very short
//!   gap leads to a read, and a read is also made every so often for no reason.
//! - One that lands in a read, after the counter was sampled, would be found by the next read. So
//!   a slow read is followed at once by another, and what that finds belongs to the slow one.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::chunk::Stall;
use pmulog_format::meta::{self, Note};

use super::crew::{Crew, Post};
use super::os;
use crate::host::Host;
use crate::plan::Plan;
use crate::sys::Place;

/// No SMI on real hardware is shorter.
const SHORTEST_SMI_NS: u64 = 1000;
const ROUTINE_READ_NS: u64 = 10_000_000;

pub enum Report {
    /// It is on its CPU, and says whether it has a counter.
    Ready(Result<bool>),
    Stall(Stall),
    Blind(Note),
}

/// Running totals, from one look at the kernel.
#[derive(Clone, Copy, Default)]
struct Look {
    smis: Option<u64>,
    preemptions: u64,
}

trait Senses {
    fn now_ns(&mut self) -> u64;
    fn look(&mut self) -> Look;
    /// Asked at every turn, and with `thorough` at each routine read.
    fn may_go_on(&mut self, thorough: bool) -> bool;
    fn report(&mut self, stall: Stall);
}

struct Watch<S> {
    senses: S,
    threshold_ns: u64,
    /// A delay that is clearly more than the loop's own unevenness.
    noticeable_ns: u64,
    usual_read_ns: u64,
    seen: Look,
}

impl<S: Senses> Watch<S> {
    fn new(mut senses: S, threshold_ns: u64) -> Watch<S> {
        let mut median_ns = |step: fn(&mut S)| {
            let mut times = [(); 31].map(|()| {
                let began_ns = senses.now_ns();
                step(&mut senses);
                senses.now_ns() - began_ns
            });
            *times.select_nth_unstable(15).1
        };
        let turn_ns = median_ns(|senses| _ = senses.may_go_on(false));
        let usual_read_ns = median_ns(|senses| _ = senses.look());
        let noticeable_ns = SHORTEST_SMI_NS.max(4 * turn_ns).min(threshold_ns);
        Watch { seen: senses.look(), senses, threshold_ns, noticeable_ns, usual_read_ns }
    }

    /// Returns when the clock was last seen.
    fn run(&mut self) -> u64 {
        let mut before_ns = self.senses.now_ns();
        let mut routine_ns = before_ns + ROUTINE_READ_NS;
        let mut goes_on = true;
        while goes_on {
            goes_on = self.senses.may_go_on(false);
            let now_ns = self.senses.now_ns();
            let gap_ns = now_ns - before_ns;
            let is_routine = now_ns >= routine_ns || !goes_on;
            before_ns = if gap_ns >= self.noticeable_ns {
                self.investigate(before_ns, gap_ns)
            } else if is_routine {
                self.investigate(now_ns, 0)
            } else {
                now_ns
            };
            if is_routine {
                goes_on &= self.senses.may_go_on(true);
                routine_ns = now_ns + ROUTINE_READ_NS;
            }
        }
        before_ns
    }

    /// A read that begins at `began_ns`, as a stall with no gap.
    fn read(&mut self, began_ns: u64) -> Stall {
        let look = self.senses.look();
        let read_ns = self.senses.now_ns() - began_ns;
        let before = std::mem::replace(&mut self.seen, look);
        let smis = look.smis.zip(before.smis).map(|(now, then)| now.wrapping_sub(then) as u32);
        let preempted = look.preemptions != before.preemptions;
        Stall { time_ns: began_ns, gap_ns: 0, read_ns, smis, preempted }
    }

    /// Returns when the clock was last seen.
    fn investigate(&mut self, time_ns: u64, gap_ns: u64) -> u64 {
        // If reads have become slow for good, asking again does not help.
        const MOST_READS: usize = 4;
        let slow_ns = self.usual_read_ns + self.noticeable_ns;
        let mut stall = Stall { time_ns, gap_ns, ..self.read(time_ns + gap_ns) };
        let mut seen_ns = time_ns + gap_ns + stall.read_ns;
        for _ in 1..MOST_READS {
            if stall.read_ns < slow_ns {
                break;
            }
            let again = self.read(seen_ns);
            seen_ns += again.read_ns;
            // Reading is uneven too, so only a read that was plainly held up is a new stall.
            if again.read_ns < slow_ns.max(self.usual_read_ns + self.threshold_ns / 2) {
                stall.smis = stall.smis.zip(again.smis).map(|(first, more)| first + more);
                stall.preempted |= again.preempted;
                break;
            }
            self.consider(std::mem::replace(&mut stall, again));
        }
        self.consider(stall);
        seen_ns
    }

    fn consider(&mut self, stall: Stall) {
        let delay_ns = stall.gap_ns.max(stall.read_ns.saturating_sub(self.usual_read_ns));
        if delay_ns >= self.threshold_ns || stall.smis > Some(0) {
            self.senses.report(stall);
        }
    }
}

struct Real<'a> {
    post: &'a Post<Report>,
    counter: Option<File>,
    /// When the first stall that found no room began.
    dropping_since_ns: Option<u64>,
}

impl Real<'_> {
    fn was_blind(&self, start_ns: u64, end_ns: u64, cause: &str) -> bool {
        let (cpu, cause) = (Some(self.post.cpu), cause.into());
        self.post.report(Report::Blind(Note::Unwatched {
            start_ns,
            end_ns,
            cpu,
            event: None,
            cause,
        }))
    }

    fn own_up_to_dropping(&mut self, end_ns: u64) {
        let cause = "the witness saw more gaps than could be stored";
        self.dropping_since_ns =
            self.dropping_since_ns.filter(|&start_ns| !self.was_blind(start_ns, end_ns, cause));
    }
}

impl Senses for Real<'_> {
    #[inline]
    fn now_ns(&mut self) -> u64 {
        os::now_ns()
    }

    fn look(&mut self) -> Look {
        let mut count = [0; 8];
        let was_read =
            self.counter.as_ref().is_some_and(|mut it| it.read_exact(&mut count).is_ok());
        Look { smis: was_read.then_some(u64::from_ne_bytes(count)), preemptions: os::preemptions() }
    }

    #[inline]
    fn may_go_on(&mut self, thorough: bool) -> bool {
        !self.post.must_stop() && (!thorough || os::is_running_on(self.post.cpu))
    }

    fn report(&mut self, stall: Stall) {
        // A gap that ends on another CPU was the move there, and says nothing about this one.
        if !os::is_running_on(self.post.cpu) {
            return;
        }
        self.own_up_to_dropping(stall.time_ns);
        if self.dropping_since_ns.is_some() || !self.post.report(Report::Stall(stall)) {
            self.dropping_since_ns.get_or_insert(stall.time_ns);
        }
    }
}

/// For the whole CPU if that is allowed, so that SMIs also count while another task runs.
fn open_counter(host: &Host, planned: &perf_event_attr, cpu: u32) -> Option<File> {
    let mut attr = perf_event_attr { read_format: 0, ..*planned };
    attr.set_disabled(0);
    attr.set_pinned(1);
    let open = |place| host.kernel.open(&attr, place, None).ok();
    open(Place::Cpu(cpu)).or_else(|| open(Place::THIS_THREAD)).map(File::from)
}

fn run(post: &Post<Report>, host: &Host, counter: Option<&perf_event_attr>, threshold_ns: u64) {
    let begin = || {
        let counter = counter.and_then(|attr| open_counter(host, attr, post.cpu));
        Watch::new(Real { post, counter, dropping_since_ns: None }, threshold_ns)
    };
    if let Err(error) = crate::sys::pin_to(post.cpu) {
        let cause = "it is offline, or outside this process's cpuset";
        post.report(Report::Ready(Err(error).context(cause)));
        return;
    }
    let mut watch = begin();
    post.report(Report::Ready(Ok(watch.seen.smis.is_some())));
    loop {
        let seen_ns = watch.run();
        watch.senses.own_up_to_dropping(seen_ns);
        if post.must_stop() {
            return;
        }
        while !post.must_stop() && !post.is_on_its_cpu() {
            post.sleep_until(os::now_ns() + ROUTINE_READ_NS);
        }
        let left_ns = seen_ns.saturating_sub(ROUTINE_READ_NS);
        watch.senses.was_blind(left_ns, os::now_ns(), "the witness was moved off its CPU");
        watch = begin();
    }
}

/// Returns once the witness is watching.
pub fn start(plan: &Plan, cpu: u32, threshold: Duration) -> Result<(Crew<Report>, meta::Witness)> {
    const ROOM: usize = 1 << 13;
    let threshold_ns = threshold.as_nanos() as u64;
    let (host, attr) = (plan.host.clone(), plan.smi_counter.as_ref().map(|event| event.attr));
    let job = move |post: &Post<Report>| run(post, &host, attr.as_ref(), threshold_ns);
    let crew = Crew::start("rec-witness", &[cpu], ROOM, job)?;
    let has_counter = match crew.reports.recv_timeout(Duration::from_secs(10)) {
        Ok(Report::Ready(has_counter)) => has_counter,
        _ => Err(anyhow::anyhow!("a real-time task leaves it no time there")),
    };
    let has_counter =
        has_counter.with_context(|| format!("the witness cannot run on CPU {cpu}"))?;
    let counter = plan.smi_counter.as_ref().filter(|_| has_counter);
    let smi_counter = counter.map(|event| event.description.name.clone());
    Ok((crew, meta::Witness { cpu, threshold_ns, smi_counter }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN_NS: u64 = 20;
    const READ_NS: u64 = 600;
    const START_NS: u64 = 1_000_000;

    /// A simulated CPU. The counter is sampled halfway through a read.
    #[derive(Default)]
    struct Scripted {
        time_ns: u64,
        smis: u64,
        /// Latest first: after how much of the witness's own work, how long, and whether an SMI.
        interruptions: Vec<(u64, u64, bool)>,
        worked_ns: u64,
        stalls: Vec<Stall>,
    }

    impl Scripted {
        fn work(&mut self, time_ns: u64) {
            self.time_ns += time_ns;
            self.worked_ns += time_ns;
            while let Some((_, length_ns, is_smi)) =
                self.interruptions.pop_if(|next| next.0 <= self.worked_ns)
            {
                self.time_ns += length_ns;
                self.smis += u64::from(is_smi);
            }
        }
    }

    impl Senses for Scripted {
        fn now_ns(&mut self) -> u64 {
            self.work(TURN_NS);
            self.time_ns
        }

        fn look(&mut self) -> Look {
            self.work(READ_NS / 2);
            let smis = Some(self.smis);
            self.work(READ_NS / 2);
            Look { smis, preemptions: 0 }
        }

        fn may_go_on(&mut self, _: bool) -> bool {
            self.worked_ns < 30_000_000
        }

        fn report(&mut self, stall: Stall) {
            self.stalls.push(stall);
        }
    }

    /// Gap and extra time of the read, in whole microseconds, and SMIs.
    fn seen(interruptions: &[(u64, u64, bool)]) -> Vec<(u64, u64, u32)> {
        let interruptions = interruptions.iter().rev().copied().collect();
        let mut watch = Watch::new(Scripted { interruptions, ..Scripted::default() }, 10_000);
        watch.run();
        let row = |it: &Stall| (it.gap_ns / 1000, (it.read_ns - READ_NS) / 1000, it.smis.unwrap());
        watch.senses.stalls.iter().map(row).collect()
    }

    #[test]
    fn long_gaps_are_classed_and_short_harmless_ones_are_left_out() {
        let script =
            [(START_NS, 100_000, true), (2 * START_NS, 22_000, false), (3 * START_NS, 3000, false)];
        assert_eq!(seen(&script), [(100, 0, 1), (22, 0, 0)]);
    }

    #[test]
    fn an_smi_below_the_threshold_is_not_charged_to_the_next_gap() {
        let script = [(START_NS, 2000, true), (2 * START_NS, 22_000, false)];
        assert_eq!(seen(&script), [(2, 0, 1), (22, 0, 0)]);
        assert_eq!(seen(&[(START_NS, 300, true)]), [(0, 0, 1)]);
    }

    #[test]
    fn an_smi_in_either_half_of_a_read_shows_in_that_reads_time() {
        for into_read_ns in [100, 500] {
            let smi = (START_NS + into_read_ns, 100_000, true);
            let script = [(START_NS, 22_000, false), smi, (2 * START_NS, 30_000, false)];
            assert_eq!(seen(&script), [(22, 100, 1), (30, 0, 0)]);
        }
    }
}
