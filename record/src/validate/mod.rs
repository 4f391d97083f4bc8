//! Tests counters on code whose counts are known: briefly before each recording, and at length
//! in `rec validate`.

mod check;
mod latency;
mod report;

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::meta::{Meaning, Scope, SelfTest};

pub use report::{Options, Validation, Verdict};

use crate::event::Event;
use crate::host::Host;
use crate::host::pmu::Kind;
use crate::sys::Place;
use crate::work::Chain;

/// Some tens of microseconds for each event, yet enough to drown what an interrupt adds.
const BRIEF_ROUNDS: u64 = 4000;

/// The attribute without anything that only sampling allows.
pub fn counting(attr: &perf_event_attr) -> perf_event_attr {
    let mut attr = perf_event_attr { sample_type: 0, branch_sample_type: 0, ..*attr };
    attr.sample_period = 0;
    attr.set_freq(0);
    attr.set_precise_ip(0);
    attr
}

/// The same event for user mode alone, where only the known code runs.
pub fn for_known_code(event: &Event) -> perf_event_attr {
    let mut attr = counting(&event.attr);
    if event.pmu.kind == Kind::Core || event.pmu.name == "software" {
        attr.set_exclude_user(0);
        attr.set_exclude_host(0);
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
    }
    attr
}

/// The brief test, on one of `cpus`. `None` if there is none for this event, or it cannot run.
pub fn self_test(host: &Host, event: &Event, cpus: &[u32], scope: Scope) -> Option<SelfTest> {
    let is_register = |meaning: &Meaning| [Meaning::Aperf, Meaning::Mperf].contains(meaning);
    let meaning = event.meaning.filter(|of| event.pmu.kind == Kind::Core || is_register(of))?;
    let in_l1 = pmulog_format::catalog::cache_level(meaning) == Some(1);
    let chain = in_l1.then(|| Chain::new(latency::WITHIN_ANY_L1, None).ok()).flatten();
    let check = check::check(meaning, BRIEF_ROUNDS, &[chain.as_ref(), None, None, None])?;
    let attr = for_known_code(event);
    host.run_on(cpus, |cpu| {
        // A machine's first event on a task takes an RCU grace period, and interrupts every CPU.
        let place = if scope == Scope::Tasks { Place::THIS_THREAD } else { Place::Cpu(cpu) };
        check.run(host, &host.open_trial(&[attr], place).ok()?).ok()?
    })?
}
