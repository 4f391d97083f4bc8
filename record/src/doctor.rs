//! `rec doctor`: what this machine can measure, why not the rest, and the remedy.
//!
//! Each answer comes from planning that recording, so it is what `rec` would really do.

use std::fmt;

use pmulog_format::cpu_list;
use pmulog_format::meta::{Meaning, Role};
use serde::Serialize;

use crate::columns::columns;
use crate::event::Inventory;
use crate::host::pmu::Pmu;
use crate::host::{NO_PMU, Rights};
use crate::plan::{Plan, Request};
use crate::sys::Place;
use crate::work::Work;

/// No core PMU has more counters.
const MOST_COUNTERS: usize = 32;

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// Facts about the machine, as name and value.
    pub machine: Vec<(&'static str, String)>,
    pub abilities: Vec<Ability>,
}

#[derive(Debug, Serialize)]
pub struct Ability {
    pub name: &'static str,
    /// `yes`, `partly` or `no`.
    pub available: &'static str,
    /// What would be recorded.
    pub events: Vec<String>,
    /// Causes and remedies.
    pub notes: Vec<String>,
}

type Ask = fn(&mut Request);

/// Each with whether it can be narrowed to a command.
const QUESTIONS: &[(&str, bool, Ask)] = &[
    ("--smi", false, |request| request.presets.smi = true),
    ("--freq", false, |request| request.presets.freq = true),
    ("--profile", true, |request| request.presets.profile = true),
    ("--mem", true, |request| request.presets.mem = true),
    ("--branch", true, |request| request.presets.branch = true),
    ("--cache", true, |request| request.presets.cache = true),
    ("hardware events", true, |request| {
        request.counting.counters.push("cycles,instructions".into())
    }),
    ("software events", true, |request| request.counting.counters.push("page-faults".into())),
    ("tracepoints", true, |request| request.counting.counters.push("sched:sched_switch".into())),
];

impl Diagnosis {
    pub fn new(inventory: &Inventory) -> Diagnosis {
        let mut abilities: Vec<_> =
            QUESTIONS.iter().map(|&question| answer(inventory, question)).collect();
        abilities.insert(1, witness(inventory));
        abilities.push(kernel_symbols(inventory));
        Diagnosis { machine: facts(inventory), abilities }
    }
}

impl Ability {
    fn new(name: &'static str, events: Vec<String>, notes: Vec<String>) -> Ability {
        let available = match (events.is_empty(), notes.is_empty()) {
            (true, _) => "no",
            (false, false) => "partly",
            (false, true) => "yes",
        };
        Ability { name, available, events, notes }
    }
}

fn answer(inventory: &Inventory, (name, for_command, ask): (&'static str, bool, Ask)) -> Ability {
    let mut request = Request::default();
    ask(&mut request);
    let mut notes = Vec::new();
    let plan = Plan::new(inventory, &request).or_else(|error| {
        let cause = format!("{error:#}");
        notes.push(cause.strip_prefix(&format!("{name}: ")).unwrap_or(&cause).to_owned());
        if for_command {
            Plan::new(inventory, &Request { has_command: true, ..request })
        } else {
            Err(error)
        }
    });
    let Ok(plan) = plan else { return Ability::new(name, Vec::new(), notes) };
    let mut events: Vec<String> = Vec::new();
    for event in plan.groups.iter().flat_map(|group| &group.events).map(|event| &event.description)
    {
        if event.role != Role::Support && !events.contains(&event.name) {
            events.push(event.name.clone());
        }
    }
    if plan.probe_frequency {
        events.push("a timing probe".into());
        notes
            .push("no counter gives the clock speed here, so it is probed at each interval".into());
    }
    notes.extend(plan.left_out.into_iter().chain(plan.remarks));
    Ability::new(name, events, notes)
}

fn witness(inventory: &Inventory) -> Ability {
    let witness = inventory.usable_cpus(None).ok().map(|cpus| cpus[0]);
    let plan = Plan::new(inventory, &Request { witness, ..Request::default() });
    let counter =
        plan.ok().and_then(|plan| plan.smi_counter).map(|counter| counter.description.name);
    let note = counter
        .is_none()
        .then(|| "without an SMI counter, it cannot tell which stalls are SMIs".to_owned());
    let events = ["gaps in the clock".to_owned()].into_iter().chain(counter).collect();
    Ability::new("--witness", events, note.into_iter().collect())
}

fn kernel_symbols(inventory: &Inventory) -> Ability {
    use std::io::{BufRead, BufReader};
    let file = std::fs::File::open(inventory.host.root.path("proc/kallsyms"));
    let lines =
        file.into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first_function = lines.into_iter().find(|line| line.contains(" T "));
    if first_function.is_some_and(|line| !line.starts_with("0000000000000000")) {
        return Ability::new("kernel symbols", vec!["/proc/kallsyms".into()], Vec::new());
    }
    let remedy = "/proc/kallsyms shows no addresses; run as root with kernel.kptr_restrict at most 1, \
        or `sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`";
    Ability::new("kernel symbols", Vec::new(), vec![remedy.into()])
}

/// How many copies of an ordinary event run at once.
fn free_counters(inventory: &Inventory, pmu: &Pmu) -> Option<usize> {
    let host = &inventory.host;
    let cpus: Vec<_> =
        inventory.usable_cpus(None).ok()?.into_iter().filter(|&cpu| pmu.covers(cpu)).collect();
    let count = |meaning| {
        let attr = crate::validate::for_known_code(&inventory.preferred(meaning, pmu)?);
        let open = |copies| host.open_trial(&vec![attr; copies], Place::THIS_THREAD);
        let runs = |&copies: &usize| {
            matches!(
                open(copies).and_then(|group| host.kernel.count(&group, Work::Branches(1))),
                Ok(Some(_))
            )
        };
        open(1).ok().map(|_| (1..=MOST_COUNTERS).take_while(runs).count())
    };
    host.run_on(&cpus, |_| count(Meaning::BranchMisses).or_else(|| count(Meaning::Instructions)))?
}

fn facts(inventory: &Inventory) -> Vec<(&'static str, String)> {
    let (machine, root) = (&inventory.machine, &inventory.host.root);
    let cpus = |isolated_only: bool| {
        let cpus = machine.cpus.iter().filter(|cpu| cpu.isolated || !isolated_only);
        Some(cpu_list::show(&cpus.map(|cpu| cpu.cpu).collect::<Vec<_>>()))
            .filter(|list| !list.is_empty())
    };
    let guest = if machine.virtual_machine == Some(true) { ", in a virtual machine" } else { "" };
    let model = machine.cpu_model.as_deref().or(machine.arch.as_deref()).unwrap_or("unknown");
    let counters = inventory.cores().map(|pmu| {
        let free = free_counters(inventory, pmu)
            .map_or("an unknown number".to_owned(), |free| free.to_string());
        let unknown =
            if inventory.model(pmu).counters.is_none() { " (not in the event table)" } else { "" };
        format!("{free} free on {}{unknown}", pmu.name)
    });
    let counters = Some(counters.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let watchdog = "takes a counter; `sysctl kernel.nmi_watchdog=0` frees it".to_owned();
    let freeze = machine
        .freeze_on_smi
        .map(|on| if on { "on" } else { "off; --freeze-on-smi turns it on while recording" });
    let facts = [
        ("CPU", Some(format!("{model} ({}){guest}", inventory.cpu_id()))),
        ("Kernel", machine.kernel.clone()),
        ("Online CPUs", cpus(false)),
        ("Isolated CPUs", cpus(true).map(|list| format!("{list}; watched only if -C names them"))),
        ("NUMA nodes", Some(machine.nodes.len().max(1).to_string())),
        ("Counters", counters.clone().or_else(|| Some(format!("none: {NO_PMU}")))),
        (
            "NMI watchdog",
            counters.filter(|_| root.sysctl("nmi_watchdog") == Some(1)).map(|_| watchdog),
        ),
        ("freeze_on_smi", freeze.map(str::to_owned)),
        ("Rights", Some(Rights::read(root).to_string())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let facts: Vec<_> =
            self.machine.iter().map(|(name, value)| [name.to_string(), value.clone()]).collect();
        let mut rows = Vec::new();
        for ability in &self.abilities {
            let events = Some(ability.events.join(", ")).filter(|events| !events.is_empty());
            let mut lead = [ability.name, ability.available].map(String::from);
            for line in events.iter().chain(&ability.notes) {
                let [name, available] = std::mem::take(&mut lead);
                let line =
                    if line.ends_with(NO_PMU) { "no hardware counters (see above)" } else { line };
                rows.push([name, available, line.to_owned()]);
            }
        }
        write!(f, "{}\n{}", columns(&facts, &[]), columns(&rows, &[]))
    }
}
