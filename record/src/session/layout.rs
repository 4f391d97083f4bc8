//! Completes a plan's events with what recording them takes, and numbers them for the file.

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::meta::{self, Meaning, Role, Scope};
use pmulog_format::perf::{Attr, read_format, sample_type as bit};

use super::{Options, os, procfs};
use crate::plan::{Group, Plan, PlannedEvent, Reading, Target};
use crate::sys::{COUNT_FORMAT, Place, dummy};

/// What a ring's records are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Samples,
    Ticks,
    Sideband,
}

pub struct Member {
    /// Its index in the checkpoint.
    pub event: u32,
    pub name: String,
    pub attr: perf_event_attr,
    /// Each event has rings of its own: samples need no id, and a loss has only one owner.
    pub ring: Option<(Content, usize)>,
    pub is_counted: bool,
    /// It writes a record every `attr.sample_period` nanoseconds.
    pub is_timer: bool,
}

pub struct GroupLayout {
    pub number: u32,
    pub scope: Scope,
    pub cpus: Vec<u32>,
    pub pass: u32,
    pub members: Vec<Member>,
    /// Its counters stop, and its times run on, while its timer is throttled.
    pub stops_with_timer: bool,
}

impl GroupLayout {
    pub fn carries(&self, content: Content) -> bool {
        self.members.iter().any(|member| member.ring.is_some_and(|ring| ring.0 == content))
    }

    pub fn is_counted(&self) -> bool {
        self.members.iter().any(|member| member.is_counted)
    }
}

#[derive(Default)]
pub struct Layout {
    pub groups: Vec<GroupLayout>,
    pub events: Vec<meta::Event>,
    pub samples_data: bool,
    /// The events that sample physical addresses only so that the node of each page is known.
    pub physical_for_nodes: Vec<u32>,
}

impl Layout {
    pub fn new(plan: &Plan, options: &Options) -> Layout {
        let mut layout = Layout::default();
        plan.groups.iter().for_each(|group| layout.add(plan, options, group, Content::Samples));
        let sampled = || plan.groups.iter().filter(|group| group.reading == Reading::Sampled);
        let mut passes: Vec<u32> = sampled().map(|group| group.pass).collect();
        passes.sort_unstable();
        passes.dedup();
        for pass in passes {
            let served: Vec<&Group> = sampled().filter(|group| group.pass == pass).collect();
            let carrier = sideband_carrier(plan, &served, layout.samples_data);
            layout.add(plan, options, &carrier, Content::Sideband);
        }
        layout
    }

    fn next_group(&self) -> u32 {
        self.events.last().map_or(0, |event| event.group + 1)
    }

    fn add(&mut self, plan: &Plan, options: &Options, group: &Group, content: Content) {
        let (number, mut members) = (self.next_group(), Vec::new());
        for (position, PlannedEvent { description, attr }) in group.events.iter().enumerate() {
            let (event, is_leader) = (self.events.len() as u32, position == 0);
            let content = match group.reading {
                Reading::Ticked => is_leader.then_some(Content::Ticks),
                Reading::Sampled if content == Content::Sideband => Some(content),
                Reading::Sampled => (description.role == Role::Sampled).then_some(content),
                Reading::Polled => None,
            };
            let mut attr = completed(plan, group, *attr, is_leader, content);
            if content == Some(Content::Samples) && attr.sample_type & bit::ADDR != 0 {
                self.samples_data = true;
                if attr.sample_type & bit::PHYS_ADDR == 0 && physical_addresses_help(plan) {
                    attr.sample_type |= bit::PHYS_ADDR;
                    self.physical_for_nodes.push(event);
                }
            }
            let bytes = |content| match options.ring_bytes {
                Some(bytes) if content == Content::Samples => bytes,
                _ => ring_bytes(content, &attr, group),
            };
            members.push(Member {
                event,
                name: description.name.clone(),
                attr,
                ring: content.map(|content| (content, bytes(content))),
                is_counted: matches!(description.role, Role::Counted | Role::Gauge),
                is_timer: content == Some(Content::Ticks)
                    || content.is_some() && description.meaning == Some(Meaning::CpuClock),
            });
            self.events.push(meta::Event {
                attr: os::attr_bytes(&attr),
                group: number,
                scope: group.scope,
                cpus: if group.cpus.is_empty() { &description.cpus } else { &group.cpus }.clone(),
                pass: group.pass,
                ..description.clone()
            });
        }
        let Group { scope, pass, .. } = *group;
        // Linux 6.16 began to throttle whole groups.
        let stops_with_timer = group.reading == Reading::Ticked
            && plan.host.root.kernel_version() >= Some(vec![6, 16]);
        let cpus = group.cpus.clone();
        self.groups.push(GroupLayout { number, scope, cpus, pass, members, stops_with_timer });
    }

    /// Adds a group of values that do not come from `perf_event_open`, and returns its number.
    pub fn add_readings(&mut self, readings: &[(&str, Meaning)], cpus: &[u32]) -> u32 {
        let group = self.next_group();
        self.events.extend(readings.iter().map(|&(name, meaning)| meta::Event {
            name: name.into(),
            meaning: Some(meaning),
            role: if meaning == Meaning::LimitKhz { Role::Gauge } else { Role::Counted },
            group,
            cpus: cpus.to_vec(),
            ..meta::Event::default()
        }));
        group
    }

    pub fn attr(&self, event: u32) -> Attr {
        Attr::parse(&self.events[event as usize].attr)
    }
}

fn completed(
    plan: &Plan,
    group: &Group,
    mut attr: perf_event_attr,
    is_leader: bool,
    content: Option<Content>,
) -> perf_event_attr {
    let follows_tasks = group.scope == Scope::Tasks;
    attr.set_disabled(is_leader.into());
    attr.set_inherit(follows_tasks.into());
    attr.set_enable_on_exec((is_leader && follows_tasks && plan.target == Target::Command).into());
    // A group's members must share their leader's clock, whether they use it or not.
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.read_format = COUNT_FORMAT;
    if group.reading == Reading::Sampled && plan.host.features().format_lost {
        attr.read_format |= read_format::LOST;
        // In a group's read, the losses of live children may replace the total, not add to it.
        if group.events.len() == 1 {
            attr.read_format &= !read_format::GROUP;
        }
    }
    attr.set_sample_id_all(content.is_some().into());
    match content {
        Some(Content::Samples) => attr.sample_type |= bit::IP | bit::TID | bit::TIME,
        Some(Content::Ticks) => attr.sample_type = bit::TIME | bit::READ,
        Some(Content::Sideband) => attr.sample_type = bit::TID | bit::TIME,
        None => {}
    }
    attr
}

/// A physical address gives the page's node as of the sample, even if its process is soon gone.
fn physical_addresses_help(plan: &Plan) -> bool {
    let nodes = &plan.machine.nodes;
    let attr = perf_event_attr { sample_type: bit::PHYS_ADDR, ..dummy() };
    nodes.len() > 1
        && nodes.iter().any(|node| !node.physical.is_empty())
        && plan.host.kernel.open(&attr, Place::THIS_THREAD, None).is_ok()
}

/// The event that reports mappings and threads for these groups' samples.
fn sideband_carrier(plan: &Plan, served: &[&Group], with_data: bool) -> Group {
    let mut attr = dummy();
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_mmap_data(with_data.into());
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    let on_cpus = served.iter().any(|group| group.scope == Scope::Cpus);
    let scope = if on_cpus { Scope::Cpus } else { served[0].scope };
    // Some kernels then also flag other sessions' records as having build ids, which crashes
    // perf. So only those of a command that is ours alone come from the kernel.
    let is_ours = scope == Scope::Tasks && plan.target == Target::Command;
    let asks = is_ours && plan.host.features().build_id && !procfs::descends_from_a_profiler();
    attr.set_build_id(asks.into());
    // A task may map a file on one CPU and be sampled on another.
    let others = plan.machine.cpus.iter().filter(|cpu| !cpu.isolated).map(|cpu| cpu.cpu);
    let mut cpus: Vec<u32> = served.iter().flat_map(|it| it.cpus.clone()).chain(others).collect();
    cpus.sort_unstable();
    cpus.dedup();
    let (name, pmu) = ("dummy".into(), Some("software".into()));
    let description = meta::Event { name, pmu, role: Role::Support, ..meta::Event::default() };
    let events = vec![PlannedEvent { description, attr }];
    Group { events, scope, cpus, reading: Reading::Sampled, pass: served[0].pass }
}

/// Room for two seconds where the rate is known; else a share of a budget for all CPUs.
fn ring_bytes(content: Content, attr: &perf_event_attr, group: &Group) -> usize {
    const KIB: u64 = 1 << 10;
    let share = |budget: u64| budget / group.cpus.len().max(1) as u64;
    let attr = Attr::parse(&os::attr_bytes(attr));
    let bytes = match content {
        Content::Sideband => share(8192 * KIB).clamp(64 * KIB, 512 * KIB),
        Content::Ticks => {
            let ticks = 2_000_000_000 / attr.sample_period.max(1);
            (ticks * (40 + 8 * group.events.len() as u64)).clamp(8 * KIB, 512 * KIB)
        }
        Content::Samples => {
            let most = share(65_536 * KIB).clamp(512 * KIB, 2048 * KIB);
            let lists = bit::CALLCHAIN | bit::BRANCH_STACK | bit::RAW;
            let sample_bytes = 64 + 512 * u64::from((attr.sample_type & lists).count_ones());
            let at_rate = attr.sample_period.saturating_mul(2 * sample_bytes);
            if attr.has(Attr::FREQ) { at_rate.clamp(128 * KIB, most) } else { most }
        }
    };
    (bytes as usize).max(os::page_bytes()).next_power_of_two()
}
