//! How often an event is sampled, and what each sample holds.

use anyhow::{Result, bail, ensure};
use perf_event_open_sys::bindings::{PERF_SAMPLE_BRANCH_ANY, PERF_TYPE_TRACEPOINT};
use pmulog_format::meta::{Meaning, Role};
use pmulog_format::perf::sample_type;

use super::planner::Planner;
use super::request::MAX_FREQUENCY;
use crate::event::Event;
use crate::host::pmu::Kind;

const NS_PER_SECOND: u64 = 1_000_000_000;
/// The kernel's timers silently stretch a shorter period to this.
const SHORTEST_CLOCK_PERIOD_NS: u64 = 10_000;
/// IBS ignores the low four bits of a period.
const IBS_PERIOD_STEP: u64 = 16;
/// Turns a rate into a period of cycles where sysfs gives no clock speed.
const TYPICAL_KHZ: u64 = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rate {
    Hertz(u64),
    Period(u64),
}

impl Rate {
    /// As in `perf record`.
    pub fn usual(event: &Event) -> Rate {
        if event.attr.type_ == PERF_TYPE_TRACEPOINT { Rate::Period(1) } else { Rate::Hertz(4000) }
    }
}

pub(super) fn add_branch_stack(event: &mut Event) {
    event.attr.sample_type |= sample_type::BRANCH_STACK;
    event.attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY.into();
}

impl Planner<'_> {
    /// The event's own terms come first, then `-c` and `-F`, then `usual`.
    pub(super) fn make_sampled(&mut self, event: &mut Event, usual: Rate) -> Result<()> {
        let name = &event.name;
        ensure!(
            event.pmu.kind != Kind::Uncore,
            "cannot sample {name}: an uncore event belongs to no core, so it has no instruction \
             address; count it with --counters"
        );
        ensure!(
            event.pmu.name != "msr",
            "cannot sample {name}: it raises no interrupt; count it with --counters"
        );
        if let Some(reason) = event.pmu.why_unsupported() {
            bail!("cannot sample {name}: {reason}");
        }
        // The kernel opens these without PEBS too, and then they give no load and no store.
        if matches!(event.meaning, Some(Meaning::MemLoads | Meaning::MemStores)) {
            event.least_precise = event.least_precise.max(1);
            // Level 3 asks for one special counter, which loads often cannot use.
            if event.attr.precise_ip() == 0 {
                event.attr.set_precise_ip(2);
            }
        }
        let request = self.request;
        let flags = &request.sampling;
        let rate = match (event.attr.sample_period, event.attr.freq()) {
            (0, _) => {
                flags.count.map(Rate::Period).or(flags.frequency.map(Rate::Hertz)).unwrap_or(usual)
            }
            (period, 0) => Rate::Period(period),
            (hertz, _) => Rate::Hertz(hertz),
        };
        match self.possible_rate(event, rate) {
            Rate::Period(period) => {
                event.attr.set_freq(0);
                event.attr.sample_period = period;
                // Some tracepoints count a quantity, such as nanoseconds. Without this, the kernel
                // would write a sample for each unit of it.
                if period == 1 && event.attr.type_ == PERF_TYPE_TRACEPOINT {
                    event.attr.sample_type |= sample_type::PERIOD;
                }
            }
            Rate::Hertz(hertz) => {
                event.attr.set_freq(1);
                event.attr.sample_freq = hertz;
                event.attr.sample_type |= sample_type::PERIOD;
            }
        }
        event.role = Role::Sampled;
        for (wanted, fields) in [
            (flags.call_chains, sample_type::CALLCHAIN),
            (flags.data, sample_type::ADDR | sample_type::DATA_SRC),
            (flags.phys_data, sample_type::ADDR | sample_type::PHYS_ADDR),
        ] {
            event.attr.sample_type |= if wanted { fields } else { 0 };
        }
        if flags.weight {
            event.attr.sample_type |= self.weight();
        }
        if flags.branch_any {
            add_branch_stack(event);
        }
        Ok(())
    }

    pub(super) fn weight(&self) -> u64 {
        let in_parts = self.inventory.host.features().weight_struct;
        if in_parts { sample_type::WEIGHT_STRUCT } else { sample_type::WEIGHT }
    }

    /// One event with a frequency, on any CPU, restarts the timer tick on every `nohz_full` CPU.
    fn sparing_ticks(&mut self, event: &Event, hertz: u64) -> Rate {
        let inventory = self.inventory;
        if inventory.host.root.tickless_cpus().is_empty() {
            return Rate::Hertz(hertz);
        }
        if matches!(event.meaning, Some(Meaning::Cycles | Meaning::RefCycles | Meaning::MemOps)) {
            let khz = inventory.machine.cpus.iter().filter_map(|cpu| cpu.max_khz).max();
            let period = khz.unwrap_or(TYPICAL_KHZ) * 1000 / hertz;
            return Rate::Period(period.next_multiple_of(IBS_PERIOD_STEP));
        }
        self.remark(format!(
            "sampling {} at a frequency restarts the timer tick on the nohz_full CPUs; -c N does not",
            event.name
        ));
        Rate::Hertz(hertz)
    }

    /// The rate that the kernel will really keep, so that samples are weighted by the truth.
    fn possible_rate(&mut self, event: &Event, rate: Rate) -> Rate {
        let is_clock = event.meaning == Some(Meaning::CpuClock);
        match rate {
            Rate::Hertz(asked) => {
                let hertz = asked.min(self.inventory.host.root.max_sample_rate());
                if hertz < asked && asked != MAX_FREQUENCY {
                    self.remark(format!(
                        "sampling at {hertz} Hz, the limit in kernel.perf_event_max_sample_rate"
                    ));
                }
                // A timer's period is known beforehand, so its samples need not carry it.
                let period = (NS_PER_SECOND / hertz).max(SHORTEST_CLOCK_PERIOD_NS);
                if is_clock { Rate::Period(period) } else { self.sparing_ticks(event, hertz) }
            }
            Rate::Period(asked) => {
                let period = if is_clock {
                    asked.max(SHORTEST_CLOCK_PERIOD_NS)
                } else if event.pmu.name.starts_with("ibs_") {
                    asked.checked_next_multiple_of(IBS_PERIOD_STEP).unwrap_or(asked)
                } else {
                    asked
                };
                if period != asked {
                    self.remark(format!(
                        "sampling {} every {period}, the nearest period it has",
                        event.name
                    ));
                }
                Rate::Period(period)
            }
        }
    }
}
