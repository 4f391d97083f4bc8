//! Keeps the kernel from throttling a timer on an idle CPU.
//!
//! The kernel allows an event `perf_event_max_sample_rate / HZ` interrupts between two scheduler
//! ticks, and an idle CPU has no ticks. So however slow a timer is, it gets there in the end, and
//! then stops until something else wakes the CPU. No ioctl resets the count before it is reached.
//!
//! Merely running on the CPU brings no tick, but a CPU with an RCU callback keeps its tick until
//! the callback has run (`rcu_needs_cpu`), and closing a pipe leaves one. That is of no use on a
//! CPU in `rcu_nocbs`, whose callbacks run elsewhere.

use pmulog_format::meta::Scope;

use super::crew::{Crew, Post};
use super::layout::{GroupLayout, Layout, Member};
use super::os;
use crate::host::Root;

pub struct Rouser {
    root: Root,
    cpus: Vec<u32>,
    /// That of the fastest timer.
    period_ns: u64,
    /// When its threads are first needed. Most short recordings are over by then.
    pub due_ns: u64,
    crew: Option<Crew<()>>,
}

impl Rouser {
    /// `None` if no timer fires on an idle CPU. Call it as the timers start.
    pub fn new(root: &Root, layout: &Layout, witness: Option<u32>) -> Option<Rouser> {
        let period_ns = layout.groups.iter().filter_map(idle_timer_ns).min()?;
        let timed = layout.groups.iter().filter(|group| idle_timer_ns(group).is_some());
        let mut cpus: Vec<u32> = timed.flat_map(|group| group.cpus.clone()).collect();
        cpus.sort_unstable();
        cpus.dedup();
        // The witness is never idle, and `nohz_full` implies `rcu_nocbs`.
        let tickless = root.tickless_cpus();
        cpus.retain(|cpu| Some(*cpu) != witness && !tickless.contains(cpu));
        let due_ns = os::now_ns().saturating_add(pause_ns(root, period_ns));
        Some(Rouser { root: root.clone(), cpus, period_ns, due_ns, crew: None })
    }

    pub fn start_if_due(&mut self, now_ns: u64) {
        if now_ns >= self.due_ns {
            let (root, period_ns) = (self.root.clone(), self.period_ns);
            let job = move |post: &Post<()>| run(post, &root, period_ns);
            // Without its threads the recording goes on, and marks what was throttled.
            (self.crew, self.due_ns) =
                (Crew::start("rec-rouser", &self.cpus, 0, job).ok(), u64::MAX);
        }
    }
}

/// The period of the group's fastest timer that also counts an idle CPU's interrupts.
fn idle_timer_ns(group: &GroupLayout) -> Option<u64> {
    let counts_idle = |it: &&Member| it.attr.exclude_kernel() | it.attr.exclude_idle() == 0;
    let timers = group.members.iter().filter(|it| it.is_timer && group.scope == Scope::Cpus);
    timers.filter(counts_idle).map(|timer| timer.attr.sample_period).min()
}

/// Half the time in which a timer uses up its allowance, which the kernel may lower at any time.
fn pause_ns(root: &Root, period_ns: u64) -> u64 {
    let tick_ns = os::scheduler_tick_ns();
    let allowance = root.max_sample_rate().saturating_mul(tick_ns) / 1_000_000_000;
    (period_ns.saturating_mul(allowance.max(1)) / 2).max(tick_ns)
}

fn run(post: &Post<()>, root: &Root, period_ns: u64) {
    // A busy CPU has its ticks, and its task need not be interrupted.
    let _ = os::never_preempt_on_waking();
    while !post.must_stop() {
        if post.is_on_its_cpu() {
            drop(std::io::pipe());
        }
        post.sleep_until(os::now_ns().saturating_add(pause_ns(root, period_ns)));
    }
}
