//! Opens each event once, giving up what the kernel will not grant, and tests its counter.

use anyhow::{Result, bail};
use perf_event_open_sys::bindings as sys;
use pmulog_format::meta::Scope;

use super::planner::{Draft, Planner};
use crate::event::Event;
use crate::host::Rights;
use crate::host::pmu::Kind;
use crate::sys::Place;
use crate::validate;

impl Planner<'_> {
    pub(super) fn admit_all(&mut self, draft: &mut Draft) -> Result<()> {
        for index in 0..draft.events.len() {
            let (earlier, rest) = draft.events.split_at_mut(index);
            self.admit(&mut rest[0], earlier.first(), draft.scope)?;
        }
        Ok(())
    }

    /// Some events open only under the right `leader`.
    pub(super) fn admit(
        &mut self,
        event: &mut Event,
        leader: Option<&Event>,
        scope: Scope,
    ) -> Result<()> {
        let host = &self.inventory.host;
        let cpus = self.coverage.trial_cpus(event.pmu, scope);
        let place = match cpus.first() {
            Some(&cpu) if scope != Scope::Tasks => Place::Cpu(cpu),
            _ => Place::THIS_THREAD,
        };
        loop {
            // IBS can tell the modes apart only with the kernel's help.
            if event.attr.exclude_kernel() | event.attr.exclude_user() == 1
                && event.pmu.has_term("swfilt")
            {
                event.pmu.set(&mut event.attr, "swfilt", 1)?;
            }
            let Err(error) = host.open_trial(&[event.attr], place) else { break };
            let led = leader.map(|leader| host.open_trial(&[leader.attr, event.attr], place));
            let error = match led {
                Some(Ok(_)) => break,
                // The lack of a leader is found first, and would hide what else is wrong.
                Some(Err(other)) if error.raw_os_error() == Some(libc::ENODATA) => other,
                _ => error,
            };
            if !give_way(event, place, error.raw_os_error().unwrap_or(0)) {
                let refusal = host.refusal(&event.name, &event.attr, place, &error);
                let rights = Rights::read(&host.root);
                let may_follow = scope != Scope::Tasks && !rights.allow(0) && rights.allow(2);
                let hint = if may_follow && has_user_mode(event) {
                    "; you may still follow your own command: rec -- COMMAND"
                } else if event.name.contains("topdown-") && event.pmu.has_alias("slots") {
                    "; top-down events count only in a group that slots leads: {slots,topdown-retiring}"
                } else {
                    ""
                };
                bail!("{refusal}{hint}");
            }
        }
        if event.attr.exclude_kernel() == 1 && !event.modes_given {
            self.leave_out(
                "Kernel mode: only user mode is measured; run as root, or \
                 `sysctl kernel.perf_event_paranoid=1`"
                    .into(),
            );
        }
        if event.attr.exclude_kernel() == 1 && is_kernel_only(event) {
            self.remark(format!("{} happens only in kernel mode, so it will count 0", event.name));
        }
        let tested = self.self_tests.entry((event.attr.type_, event.attr.config));
        let test = || validate::self_test(host, event, &cpus, scope);
        event.self_test = tested.or_insert_with(test).clone();
        Ok(())
    }
}

/// Makes the event less demanding in the way that `errno` suggests, if it can be.
fn give_way(event: &mut Event, place: Place, errno: i32) -> bool {
    let may_drop_kernel = !event.modes_given && place == Place::THIS_THREAD && has_user_mode(event);
    let attr = &mut event.attr;
    match errno {
        libc::EACCES | libc::EPERM if may_drop_kernel && attr.exclude_kernel() == 0 => {
            attr.set_exclude_kernel(1);
            attr.set_exclude_hv(1);
        }
        libc::EINVAL | libc::EOPNOTSUPP | libc::ENOENT
            if attr.precise_ip() > event.least_precise =>
        {
            attr.set_precise_ip(attr.precise_ip() - 1);
        }
        // Apple's PMUs cannot count in guests, and insist on being told so.
        libc::EOPNOTSUPP if event.pmu.name.starts_with("apple") && attr.exclude_guest() == 0 => {
            attr.set_exclude_guest(1);
        }
        _ => return false,
    }
    true
}

fn is_kernel_only(event: &Event) -> bool {
    let switches = [
        sys::PERF_COUNT_SW_CONTEXT_SWITCHES,
        sys::PERF_COUNT_SW_CPU_MIGRATIONS,
        sys::PERF_COUNT_SW_CGROUP_SWITCHES,
    ];
    event.attr.type_ == sys::PERF_TYPE_SOFTWARE
        && switches.map(u64::from).contains(&event.attr.config)
}

/// Any other event would read a false 0 without kernel mode, or be refused.
fn has_user_mode(event: &Event) -> bool {
    event.pmu.kind == Kind::Core
        || event.attr.type_ == sys::PERF_TYPE_SOFTWARE && !is_kernel_only(event)
        || event.pmu.has_term("swfilt")
}
