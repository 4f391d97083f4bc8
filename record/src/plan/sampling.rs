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
const KERNEL_DEFAULT_MAX_RATE: i64 = 100_000;
/// IBS ignores the low four bits of a period.
const IBS_PERIOD_STEP: u64 = 16;

pub const SPE_UNSUPPORTED: &str = "Arm SPE is not supported yet";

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
        if event.pmu.name.starts_with("arm_spe") {
            bail!("cannot sample {name}: {SPE_UNSUPPORTED}");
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

    /// The rate that the kernel will really keep, so that samples are weighted by the truth.
    fn possible_rate(&mut self, event: &Event, rate: Rate) -> Rate {
        let is_clock = event.meaning == Some(Meaning::CpuClock);
        match rate {
            Rate::Hertz(asked) => {
                let limit = self.inventory.host.root.sysctl("perf_event_max_sample_rate");
                let hertz = asked.min(limit.unwrap_or(KERNEL_DEFAULT_MAX_RATE).max(1) as u64);
                if hertz < asked && asked != MAX_FREQUENCY {
                    self.remark(format!(
                        "sampling at {hertz} Hz, the limit in kernel.perf_event_max_sample_rate"
                    ));
                }
                // A timer's period is known beforehand, so its samples need not carry it.
                let period = (NS_PER_SECOND / hertz).max(SHORTEST_CLOCK_PERIOD_NS);
                if is_clock { Rate::Period(period) } else { Rate::Hertz(hertz) }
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
