//! A stand-in for the kernel of a machine that exists only as a copy of its sysfs and procfs.
//!
//! On a live machine the planner learns what opens, and what fits the counters, by trying. This
//! answers the same questions from the description and the event table.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Mutex;

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::catalog::{self, Catalog, Clues, Model, generic};
use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type;

use crate::event::Inventory;
use crate::host::pmu::{Kind, Pmu};
use crate::host::{Rights, Root, paranoid_level_needed};
use crate::sys::{Kernel, Place};
use crate::work::Work;

/// No supported processor has fewer.
const FEWEST_COUNTERS: u8 = 4;
/// Fixed counters are numbered from here.
const FIXED: usize = 64;

pub struct Described {
    root: Root,
    cpu_id: String,
    pmus: Vec<Pmu>,
    catalog: Catalog,
    opened: Mutex<HashMap<RawFd, perf_event_attr>>,
}

impl Described {
    pub fn new(inventory: &Inventory) -> Described {
        Described {
            root: inventory.host.root.clone(),
            cpu_id: inventory.cpu_id().to_owned(),
            pmus: inventory.pmus.clone(),
            catalog: inventory.catalog.clone().into_owned(),
            opened: Mutex::default(),
        }
    }

    /// The attribute with which a descriptor was opened.
    pub fn attr(&self, fd: BorrowedFd) -> perf_event_attr {
        self.opened.lock().expect("no thread panics while it holds the lock")[&fd.as_raw_fd()]
    }

    fn pmu_of(&self, attr: &perf_event_attr) -> Option<&Pmu> {
        let type_ = match attr.type_ {
            generic::HARDWARE | generic::CACHE => (attr.config >> generic::PMU_SHIFT) as u32,
            type_ => type_,
        };
        let main = |pmu: &&Pmu| pmu.kind == Kind::Core && [0, generic::RAW].contains(&type_);
        self.pmus.iter().find(|pmu| pmu.type_ == type_).or_else(|| self.pmus.iter().find(main))
    }

    pub fn meaning(&self, attr: &perf_event_attr) -> Option<Meaning> {
        let pmu = self.pmu_of(attr).map(|pmu| pmu.name.as_str());
        let code = Some((attr.type_, attr.config));
        let clues = Clues { cpu_id: Some(&self.cpu_id), pmu, name: "", code };
        self.catalog.identify(clues).map(|identity| identity.meaning)
    }

    fn check(&self, attr: &perf_event_attr, place: Place) -> Result<(), i32> {
        let refuse = |wrong, errno| if wrong { Err(errno) } else { Ok(()) };
        let allowed = Rights::read(&self.root).allow(paranoid_level_needed(attr, place).1);
        refuse(!allowed, libc::EACCES)?;
        let pmu = self.pmu_of(attr).ok_or(libc::ENOENT)?;
        let model = self.catalog.model(&self.cpu_id, &pmu.name);
        let meaning = self.meaning(attr);
        let known = |meaning| model.events.contains_key(&meaning);
        if attr.type_ == generic::HARDWARE && meaning == Some(Meaning::RefCycles) {
            refuse(!known(Meaning::RefCycles) && !pmu.has_alias("ref-cycles"), libc::ENOENT)?;
        }
        if attr.sample_type & sample_type::BRANCH_STACK != 0 {
            refuse(pmu.capability("branches").unwrap_or(0) == 0, libc::EOPNOTSUPP)?;
            let only_taken = known(Meaning::TakenBranches);
            refuse(only_taken && meaning != Some(Meaning::TakenBranches), libc::EINVAL)?;
            refuse(only_taken && attr.freq() == 1, libc::EINVAL)?;
        }
        // Golden Cove's most precise counter cannot sample loads.
        let loads_with_aux = meaning == Some(Meaning::MemLoads) && pmu.has_alias("mem-loads-aux");
        let most = if loads_with_aux { 2 } else { 3 };
        refuse(
            attr.precise_ip() > pmu.capability("max_precise").unwrap_or(3).min(most),
            libc::EOPNOTSUPP,
        )
    }

    /// Whether each event can have a counter to itself, beside the NMI watchdog's.
    fn fit(&self, attrs: &[perf_event_attr]) -> bool {
        let counted = |attr| self.pmu_of(attr).filter(|pmu| pmu.kind != Kind::Software);
        let Some(pmu) = attrs.iter().find_map(counted) else { return true };
        let model = self.catalog.model(&self.cpu_id, &pmu.name);
        if pmu.kind != Kind::Core && model.counters.is_none() {
            return true;
        }
        let attrs = attrs.iter().filter(|attr| counted(attr).is_some());
        let mut meanings: Vec<_> = attrs.map(|attr| self.meaning(attr)).collect();
        if pmu.kind == Kind::Core && self.root.sysctl("nmi_watchdog") == Some(1) {
            meanings.push(Some(Meaning::Cycles));
        }
        let smt = self.root.under("sys/devices/system/cpu/smt");
        let no_smt = smt.text("control").as_deref() == Some("notsupported");
        let general = model.counters_without_smt.filter(|_| no_smt).or(model.counters);
        let mut general = general.unwrap_or(FEWEST_COUNTERS);
        let counts_loads = meanings.iter().flatten().any(|&of| catalog::cache_level(of).is_some());
        if model.halves_counters_with_smt && counts_loads && smt.number("active") == Some(1) {
            general /= 2;
        }
        let choices: Vec<_> =
            meanings.into_iter().map(|of| counters_for(of, &model, general)).collect();
        let mut holders = HashMap::new();
        (0..choices.len()).all(|event| seat(event, &choices, &mut holders, &mut Vec::new()))
    }
}

fn counters_for(meaning: Option<Meaning>, model: &Model, general: u8) -> Vec<usize> {
    let fixed = model.fixed_counters.iter().position(|&fixed| Some(fixed) == meaning);
    let only = meaning.and_then(|meaning| model.events.get(&meaning)?.on_counters);
    let fixed_only = fixed.is_some() && meaning == Some(Meaning::RefCycles);
    let usable = |counter: &u8| !fixed_only && only.is_none_or(|only| only.contains(counter));
    (0..general).filter(usable).map(usize::from).chain(fixed.map(|index| FIXED + index)).collect()
}

/// Finds a counter for an event, moving others where that helps: an augmenting path.
fn seat(
    event: usize,
    choices: &[Vec<usize>],
    holders: &mut HashMap<usize, usize>,
    tried: &mut Vec<usize>,
) -> bool {
    for &counter in &choices[event] {
        if !tried.contains(&counter) {
            tried.push(counter);
            let holder = holders.get(&counter).copied();
            if holder.is_none_or(|other| seat(other, choices, holders, tried)) {
                holders.insert(counter, event);
                return true;
            }
        }
    }
    false
}

impl Kernel for Described {
    fn open(
        &self,
        attr: &perf_event_attr,
        place: Place,
        _: Option<BorrowedFd>,
    ) -> io::Result<OwnedFd> {
        self.check(attr, place).map_err(io::Error::from_raw_os_error)?;
        let fd = OwnedFd::from(File::open("/dev/null")?);
        let mut opened = self.opened.lock().expect("no thread panics while it holds the lock");
        opened.insert(fd.as_raw_fd(), *attr);
        Ok(fd)
    }

    /// Nothing runs here, so a group that fits has no values.
    fn count(&self, group: &[OwnedFd], _: Work) -> io::Result<Option<Vec<u64>>> {
        let attrs: Vec<_> = group.iter().map(|fd| self.attr(fd.as_fd())).collect();
        Ok(self.fit(&attrs).then(Vec::new))
    }
}
