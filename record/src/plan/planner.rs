//! Turns a request into a plan.
//!
//! Nothing is assumed of the kernel: each event is opened once, and each group is run once.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use pmulog_format::cpu_list;
use pmulog_format::meta::{self, Role, Scope, SelfTest};

use super::request::Sampling;
use super::sampling::Rate;
use super::target::Coverage;
use super::{Group, Plan, PlannedEvent, Reading, Request};
use crate::event::{Event, Inventory, syntax};
use crate::host::pmu::{Kind, Pmu};

/// Events that are to be scheduled together.
#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub events: Vec<Event<'a>>,
    /// The one PMU whose counters they need, else any of theirs.
    pub pmu: &'a Pmu,
    pub scope: Scope,
    pub origin: Origin,
    pub pinned: bool,
    /// It is not on the counters all the time.
    pub takes_turns: bool,
    pub pass: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Preset,
    Named,
    /// The user grouped or pinned them, so nothing joins them and their leader stays.
    Braces,
}

pub(super) struct Planner<'a> {
    pub inventory: &'a Inventory,
    pub request: &'a Request,
    pub coverage: Coverage<'a>,
    /// The groups of `--smi` and `--freq`, one for each kind of core.
    pub clock: Vec<Draft<'a>>,
    /// The witness's own copy of the SMI counter.
    pub witness: Option<Draft<'a>>,
    pub sampled: Vec<Draft<'a>>,
    pub counted: Vec<Draft<'a>>,
    pub probe_frequency: bool,
    pub left_out: Vec<String>,
    pub remarks: Vec<String>,
    pub self_tests: HashMap<(u32, u64), Option<SelfTest>>,
}

impl<'a> Draft<'a> {
    pub fn new(events: Vec<Event<'a>>, scope: Scope, origin: Origin) -> Draft<'a> {
        let home = events.iter().find(|event| event.pmu.kind != Kind::Software);
        let pmu = home.unwrap_or(&events[0]).pmu;
        let pinned = events.iter().any(|event| event.attr.pinned() == 1);
        Draft { events, pmu, scope, origin, pinned, takes_turns: false, pass: 0 }
    }

    pub fn names(&self) -> String {
        self.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl Plan {
    pub fn new(inventory: &Inventory, request: &Request) -> Result<Plan> {
        let mut planner = Planner {
            inventory,
            request,
            coverage: Coverage::new(request, inventory)?,
            clock: Vec::new(),
            witness: None,
            sampled: Vec::new(),
            counted: Vec::new(),
            probe_frequency: false,
            left_out: Vec::new(),
            remarks: Vec::new(),
            self_tests: HashMap::new(),
        };
        planner.presets()?;
        planner.named_events()?;
        ensure!(
            !planner.sampled.is_empty()
                || request.is_default()
                || request.sampling == Sampling::default(),
            "-F, -c, -g, -b, -d and -W apply to sampled events, and there are none; add -e or --profile"
        );
        planner.schedule()?;
        planner.say_what_isolation_hides();
        Ok(planner.finish())
    }
}

impl<'a> Planner<'a> {
    pub fn leave_out(&mut self, sentence: String) {
        if !self.left_out.contains(&sentence) {
            self.left_out.push(sentence);
        }
    }

    pub fn remark(&mut self, sentence: String) {
        if !self.remarks.contains(&sentence) {
            self.remarks.push(sentence);
        }
    }

    /// Whether any CPU of interest has this PMU.
    pub fn reaches(&self, pmu: &Pmu) -> bool {
        !self.coverage.cpus(pmu, self.coverage.scope(pmu)).is_empty()
    }

    fn named_events(&mut self) -> Result<()> {
        let request = self.request;
        for mut draft in self.drafts_of(&request.sampling.events)? {
            for event in &mut draft.events {
                self.make_sampled(event, Rate::usual(event))?;
            }
            self.admit_all(&mut draft)?;
            self.sampled.push(draft);
        }
        for mut draft in self.drafts_of(&request.counting.counters)? {
            for event in &mut draft.events {
                if let Some(reason) = event.why_not_counted() {
                    bail!("cannot count {}: {reason}", event.name);
                }
                event.attr = crate::validate::counting(&event.attr);
            }
            self.admit_all(&mut draft)?;
            self.counted.push(draft);
        }
        Ok(())
    }

    /// A group cannot span hardware PMUs, so braces give one draft for each.
    fn drafts_of(&mut self, lists: &[String]) -> Result<Vec<Draft<'a>>> {
        let mut drafts = Vec::new();
        for list in lists {
            for item in syntax::list(list)? {
                let mut events = Vec::new();
                for spec in &item.specs {
                    events.extend(self.reachable(spec)?);
                }
                let parts = if item.braces {
                    by_pmu(events)
                } else {
                    events.into_iter().map(|event| vec![event]).collect()
                };
                for events in parts {
                    let apart = |event: &Event| event.attr.pinned() | event.attr.exclusive() == 1;
                    let origin = if item.braces || apart(&events[0]) {
                        Origin::Braces
                    } else {
                        Origin::Named
                    };
                    let mut draft = Draft::new(events, Scope::Cpus, origin);
                    draft.scope = self.coverage.scope(draft.pmu);
                    drafts.push(draft);
                }
            }
        }
        Ok(drafts)
    }

    fn reachable(&mut self, spec: &syntax::Spec) -> Result<Vec<Event<'a>>> {
        let mut events = self.inventory.resolve(spec)?;
        events.retain(|event| self.reaches(event.pmu));
        let (name, first) = (&spec.text, events.first());
        let pmu = first.with_context(|| format!("none of the watched CPUs has `{name}`"))?.pmu;
        let missing =
            |core: &Pmu| self.reaches(core) && events.iter().all(|event| event.pmu != core);
        if pmu.kind == Kind::Core && self.inventory.cores().any(missing) {
            self.remark(format!("{name} counts only on the cores of {}", pmu.name));
        }
        if pmu.kind == Kind::Uncore && self.coverage.target != super::Target::Cpus {
            self.remark(format!("{name} is an uncore event, so it counts for every task"));
        }
        Ok(events)
    }

    /// A package is read through one of its CPUs. If that is isolated, a total lacks the package.
    fn say_what_isolation_hides(&mut self) {
        let pmus: Vec<_> = self.counted.iter().map(|draft| draft.pmu).collect();
        for pmu in pmus {
            let hidden = self.coverage.isolated_readers(pmu);
            if !hidden.is_empty() {
                let (name, cpus) = (&pmu.name, cpu_list::show(&hidden));
                self.leave_out(format!(
                    "Part of {name}: it is read on isolated CPU {cpus}, which -C does not name"
                ));
            }
        }
    }

    fn finish(self) -> Plan {
        let witness = self.witness.as_ref().zip(self.request.witness);
        let smi_counter =
            witness.map(|(draft, cpu)| planned(&draft.events[0], draft.scope, &[cpu]));
        let counted = self.clock.iter().chain(&self.counted).map(|draft| self.counted_group(draft));
        let sampled = self.sampled.iter().map(|draft| self.group(draft, Reading::Sampled));
        let groups = sampled.chain(counted).collect();
        Plan {
            host: self.inventory.host.clone(),
            machine: self.inventory.machine.clone(),
            groups,
            interval: self.request.interval(),
            probe_frequency: self.probe_frequency,
            accounting: self.request.presets.profile
                && matches!(self.coverage.target, super::Target::Cpus),
            frequency_context: self.request.presets.freq || self.request.is_default(),
            smi_counter,
            target: self.coverage.target,
            watched_cpus: self.coverage.watched,
            left_out: self.left_out,
            remarks: self.remarks,
        }
    }

    /// The kernel's timer reads a group that is always on its CPU. It would stop with a group
    /// that takes turns, and it cannot lead another PMU's events.
    fn counted_group(&self, draft: &Draft) -> Group {
        let own_leader = draft.origin == Origin::Braces && draft.pmu.kind != Kind::Software;
        let can_tick = draft.scope == Scope::Cpus
            && matches!(draft.pmu.kind, Kind::Core | Kind::Software)
            && !draft.takes_turns
            && !own_leader;
        let Some(interval) = self.request.interval().filter(|_| can_tick) else {
            return self.group(draft, Reading::Polled);
        };
        let mut timer = Event {
            name: "tick".into(),
            meaning: None,
            role: Role::Support,
            ..self.inventory.cpu_clock()
        };
        timer.attr.sample_period = interval.as_nanos() as u64;
        let mut draft = draft.clone();
        draft.events.insert(0, timer);
        self.group(&draft, Reading::Ticked)
    }

    fn group(&self, draft: &Draft, reading: Reading) -> Group {
        let cpus = self.coverage.cpus(draft.pmu, draft.scope);
        let mut events: Vec<_> =
            draft.events.iter().map(|event| planned(event, draft.scope, &cpus)).collect();
        let exclusive = events.iter().any(|event| event.attr.exclusive() == 1);
        for (index, event) in events.iter_mut().enumerate() {
            event.attr.set_pinned((index == 0 && draft.pinned).into());
            event.attr.set_exclusive((index == 0 && exclusive).into());
        }
        let follows_tasks = draft.scope == Scope::Tasks && reading == Reading::Polled;
        let cpus = if follows_tasks { Vec::new() } else { cpus };
        Group { events, scope: draft.scope, cpus, reading, pass: draft.pass }
    }
}

/// Software events stay with the hardware events if those are all of one PMU.
fn by_pmu(events: Vec<Event>) -> Vec<Vec<Event>> {
    let home = |event: &Event| (event.pmu.kind != Kind::Software).then_some(event.pmu.type_);
    let mut homes: Vec<_> = events.iter().map(home).collect();
    homes.sort();
    homes.dedup();
    if homes.iter().flatten().count() <= 1
        && events.iter().all(|event| event.pmu.kind != Kind::Uncore)
    {
        return vec![events];
    }
    let of = |pmu| events.iter().filter(|event| home(event) == pmu).cloned().collect();
    homes.into_iter().map(of).collect()
}

fn planned(event: &Event, scope: Scope, cpus: &[u32]) -> PlannedEvent {
    let description = meta::Event {
        name: event.name.clone(),
        meaning: event.meaning,
        pmu: Some(event.pmu.name.clone()),
        role: event.role,
        scope,
        cpus: cpus.to_vec(),
        scale: event.scale,
        unit: event.unit.clone(),
        self_test: event.self_test.clone(),
        ..meta::Event::default()
    };
    PlannedEvent { description, attr: event.attr }
}
