//! The events that a machine has, and the way from a name to an attribute.

mod names;
mod resolve;
pub mod syntax;
mod vendor;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::catalog::{Catalog, Clues, Entry, Model, generic};
use pmulog_format::cpu_list;
use pmulog_format::meta::{Machine, Meaning, Role, SelfTest};

pub use names::{Name, glob};

use crate::described::Described;
use crate::host::pmu::{Kind, Pmu};
use crate::host::{Host, Root};
use crate::sys::Linux;

/// Where knowledge of the machine and its events comes from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Machine and event names")]
pub struct Sources {
    /// Read sys/ and proc/ under DIR, to plan for another machine
    #[arg(long, value_name = "DIR", global = true)]
    pub machine: Option<PathBuf>,

    /// Override entries of the built-in event table with this TOML file
    #[arg(long, value_name = "FILE", global = true, env = "PMULOG_EVENT_TABLE")]
    pub event_table: Option<PathBuf>,

    /// Take further names from Intel's or the kernel's JSON event lists
    #[arg(long, value_name = "PATH", global = true, env = "PMULOG_EVENT_LIST")]
    pub event_list: Vec<PathBuf>,
}

pub struct Inventory {
    pub host: Host,
    pub machine: Machine,
    pub pmus: Vec<Pmu>,
    pub catalog: Cow<'static, Catalog>,
    event_lists: Vec<PathBuf>,
    /// Read only when a name is found nowhere else: they run to megabytes.
    listed: OnceLock<Vec<vendor::Listed>>,
}

/// An event on one PMU. A name stands for several on a hybrid CPU, or with several uncore boxes.
#[derive(Clone)]
pub struct Event<'a> {
    pub name: String,
    pub pmu: &'a Pmu,
    pub attr: perf_event_attr,
    pub meaning: Option<Meaning>,
    pub role: Role,
    pub scale: Option<f64>,
    pub unit: Option<String>,
    /// Its value does not accumulate.
    pub is_level: bool,
    /// How far `attr.precise_ip` may be lowered to please the kernel.
    pub least_precise: u64,
    /// The user chose between user and kernel mode.
    pub modes_given: bool,
    pub self_test: Option<SelfTest>,
}

impl Sources {
    pub fn root(&self) -> Root {
        Root::new(self.machine.clone().unwrap_or_else(|| "/".into()))
    }
}

impl<'a> Event<'a> {
    pub fn new(name: &str, pmu: &'a Pmu) -> Event<'a> {
        Event {
            name: name.to_owned(),
            pmu,
            attr: perf_event_attr { type_: pmu.type_, ..Default::default() },
            meaning: None,
            role: Role::Counted,
            scale: None,
            unit: None,
            is_level: false,
            least_precise: 0,
            modes_given: false,
            self_test: None,
        }
    }

    pub fn from_table(entry: &Entry, pmu: &'a Pmu) -> Event<'a> {
        let mut event = Event::new(entry.name, pmu);
        event.attr.config = entry.config;
        event.attr.config1 = entry.config1;
        event.meaning = Some(entry.meaning);
        event
    }

    /// The kernel would open it as a counter, but its count would mislead.
    pub fn why_not_counted(&self) -> Option<&'static str> {
        if self.meaning == Some(Meaning::MemLoads) {
            Some("the load latency event counts 0 unless it is sampled; use --mem")
        } else if self.is_level {
            Some("it reads a level, such as a temperature, and not a count")
        } else {
            self.pmu.why_unsupported()
        }
    }

    pub fn failed_self_test(&self) -> bool {
        self.self_test.as_ref().is_some_and(|test| !test.passed)
    }
}

impl Inventory {
    /// With `only_planning`, a machine given as a directory answers for its own kernel too.
    pub fn load(sources: &Sources, only_planning: bool) -> Result<Inventory> {
        let host = Host::new(sources.root(), Arc::new(Linux));
        if let Some(directory) = &sources.machine {
            ensure!(host.root.has("sys"), "--machine: {} has no sys/ in it", directory.display());
        }
        let catalog = match &sources.event_table {
            None => Cow::Borrowed(Catalog::builtin()),
            Some(path) => {
                let context = || format!("cannot read the event table {}", path.display());
                let text = std::fs::read_to_string(path).with_context(context)?;
                Cow::Owned(Catalog::with_overrides(&text).with_context(context)?)
            }
        };
        for path in &sources.event_list {
            ensure!(path.exists(), "the event list {} does not exist", path.display());
        }
        let mut inventory = Inventory::new(host, catalog);
        inventory.event_lists = sources.event_list.clone();
        if only_planning && sources.machine.is_some() {
            inventory.host.kernel = Arc::new(Described::new(&inventory));
        }
        Ok(inventory)
    }

    pub fn new(host: Host, catalog: Cow<'static, Catalog>) -> Inventory {
        let pmus = host.root.pmus();
        let machine = host.root.machine(&pmus);
        Inventory { host, machine, pmus, catalog, event_lists: Vec::new(), listed: OnceLock::new() }
    }

    /// The CPUs that may be disturbed: those named, or else all that are not isolated.
    pub fn usable_cpus(&self, named: Option<&[u32]>) -> Result<Vec<u32>> {
        let online: Vec<_> = self.machine.cpus.iter().map(|cpu| cpu.cpu).collect();
        let list = self.host.root.path("sys/devices/system/cpu/online");
        ensure!(!online.is_empty(), "cannot read {}; is sysfs mounted?", list.display());
        for cpu in named.unwrap_or_default() {
            let online_list = || cpu_list::show(&online);
            ensure!(online.contains(cpu), "CPU {cpu} is not online; those are {}", online_list());
        }
        let housekeeping = self.machine.cpus.iter().filter(|cpu| !cpu.isolated).map(|cpu| cpu.cpu);
        let usable = named.map_or_else(|| housekeeping.collect(), <[u32]>::to_vec);
        ensure!(!usable.is_empty(), "every CPU is isolated; name those to use with -C");
        Ok(usable)
    }

    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus.iter().find(|pmu| pmu.name == name)
    }

    pub fn cores(&self) -> impl Iterator<Item = &Pmu> + Clone {
        self.pmus.iter().filter(|pmu| pmu.kind == Kind::Core)
    }

    /// As [`Inventory::cores`], for those who cannot do without.
    pub fn some_cores(&self) -> Result<Vec<&Pmu>> {
        let cores: Vec<_> = self.cores().collect();
        ensure!(!cores.is_empty(), crate::host::NO_PMU);
        Ok(cores)
    }

    pub fn is_hybrid(&self) -> bool {
        self.cores().count() > 1
    }

    pub fn is_arm(&self) -> bool {
        self.machine.arch.as_deref() == Some("aarch64")
    }

    pub fn cpu_id(&self) -> &str {
        self.machine.cpu_id.as_deref().unwrap_or("unknown")
    }

    /// What the table says of a PMU.
    pub fn model(&self, pmu: &Pmu) -> Model<'_> {
        let unusual_name = pmu.kind == Kind::Core && !pmu.name.starts_with("cpu");
        self.catalog.model(self.cpu_id(), if unusual_name { "cpu" } else { &pmu.name })
    }

    /// A name from [`generic::all`], or `rNNN`.
    pub fn generic<'a>(&self, name: &str, pmu: &'a Pmu) -> Option<Event<'a>> {
        let (type_, config) = generic::code(name)?;
        let home =
            if type_ == generic::SOFTWARE { pmu.type_ == type_ } else { pmu.kind == Kind::Core };
        let mut event = home.then(|| Event::new(name, pmu))?;
        (event.attr.type_, event.attr.config) = match type_ {
            generic::RAW if self.is_hybrid() => (pmu.type_, config),
            // Without this the kernel silently counts on the performance cores only.
            generic::HARDWARE | generic::CACHE if self.is_hybrid() => {
                (type_, u64::from(pmu.type_) << generic::PMU_SHIFT | config)
            }
            _ => (type_, config),
        };
        event.meaning = self.meaning(&event);
        // Before Linux 6.6, Arm's driver takes no PMU in a generic event. Every core has these two.
        if self.is_hybrid()
            && self.is_arm()
            && let Some(meaning @ (Meaning::Cycles | Meaning::Instructions)) = event.meaning
            && let Some(entry) = self.model(pmu).events.get(&meaning)
        {
            (event.attr.type_, event.attr.config) = (pmu.type_, entry.config);
        }
        Some(event)
    }

    pub fn cpu_clock(&self) -> Event<'_> {
        let clock = self.pmus.iter().find_map(|pmu| self.generic("cpu-clock", pmu));
        clock.expect("the software PMU is always listed")
    }

    fn meaning(&self, event: &Event) -> Option<Meaning> {
        let clues = Clues {
            cpu_id: self.machine.cpu_id.as_deref(),
            pmu: Some(&event.pmu.name),
            name: &event.name,
            code: Some((event.attr.type_, event.attr.config)),
        };
        self.catalog.identify(clues).map(|identity| identity.meaning)
    }

    fn listed(&self) -> Result<&[vendor::Listed]> {
        if self.listed.get().is_none() {
            let mut listed = Vec::new();
            for path in &self.event_lists {
                let events = vendor::load(path, self);
                listed.extend(events.with_context(|| format!("cannot read {}", path.display()))?);
            }
            self.listed.get_or_init(|| listed);
        }
        Ok(self.listed.get().map_or(&[], Vec::as_slice))
    }
}
