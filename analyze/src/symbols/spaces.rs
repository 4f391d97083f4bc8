//! What each process had mapped at each moment.
//!
//! The kernel reports no unmapping: a mapping holds until a later one covers it. A fork or an exec
//! starts a new *life* of a pid, and a forked life sees its parent's mappings as of the fork.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pmulog_format::chunk::{Detail, Mapping, Sideband};
use pmulog_format::symbols::KERNEL;
use rustc_hash::FxHashMap;

use crate::tables::content_id;

#[derive(Clone, Copy)]
pub struct Mapped<'a> {
    pub id: i64,
    pub time_ns: u64,
    /// `None` for the kernel.
    pub pid: Option<u32>,
    pub mapping: &'a Mapping,
}

impl Mapped<'_> {
    /// Its path, less the reference symbol that perf appends to the kernel's.
    pub fn name(&self) -> &str {
        if self.mapping.path.starts_with(KERNEL) { KERNEL } else { &self.mapping.path }
    }
}

/// An answer, with the addresses and times for which it also holds.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// For [`Spaces::get`].
    pub mapping: Option<u32>,
    pub addresses: Range<u64>,
    pub times: Range<u64>,
}

#[derive(Default)]
struct Life {
    start_ns: u64,
    parent: Option<usize>,
    mappings: Vec<u32>,
    index: OnceLock<Index>,
}

/// A segment tree over the stretches between mapping boundaries. A mapping is listed in the
/// fewest nodes that cover it, so the mappings over an address lie on one path to the root.
struct Index {
    boundaries: Box<[u64]>,
    /// Where each node's mappings begin in `listed`, and where those of the last end.
    firsts: Box<[u32]>,
    listed: Box<[u32]>,
}

struct Entry {
    id: i64,
    time_ns: u64,
    /// `None` for [`Spaces::upper_half`].
    record: Option<u32>,
}

pub struct Spaces {
    records: Arc<Vec<Sideband>>,
    /// Stands for the kernel where the records do not say where it is.
    upper_half: Mapping,
    /// In the order of time.
    mappings: Vec<Entry>,
    lives: Vec<Life>,
    lives_of: FxHashMap<u32, Vec<usize>>,
}

impl Spaces {
    /// `records` are in the order of time.
    pub fn new(records: Arc<Vec<Sideband>>) -> Spaces {
        let upper_half = Mapping {
            start: 1 << 63,
            length: u64::MAX >> 1,
            executable: true,
            path: KERNEL.into(),
            ..Mapping::default()
        };
        let (mappings, lives, lives_of) = Default::default();
        let mut spaces = Spaces { records: records.clone(), upper_half, mappings, lives, lives_of };
        let is_kernel = |record: &Sideband| match &record.detail {
            Detail::Map(mapping) => mapping.path.starts_with(KERNEL),
            _ => false,
        };
        if !records.iter().any(is_kernel) {
            spaces.map(Sideband::NO_TASK, 0, None);
        }
        for (index, record) in (0..).zip(&*records) {
            match &record.detail {
                Detail::Map(_) => spaces.map(record.pid, record.time_ns, Some(index)),
                Detail::Comm { exec: true, .. } => spaces.begin(record.pid, record.time_ns, None),
                Detail::Fork { parent_pid, .. } if *parent_pid != record.pid => {
                    let parent = spaces.latest_life(*parent_pid);
                    spaces.begin(record.pid, record.time_ns, parent);
                }
                _ => {}
            }
        }
        spaces
    }

    pub fn get(&self, mapping: u32) -> Mapped<'_> {
        let Entry { id, time_ns, record } = self.mappings[mapping as usize];
        let (pid, mapping) = self.recorded(record);
        Mapped { id, time_ns, pid: (pid != Sideband::NO_TASK).then_some(pid), mapping }
    }

    /// In the order of time.
    pub fn iter(&self) -> impl Iterator<Item = Mapped<'_>> {
        (0..self.mappings.len() as u32).map(|mapping| self.get(mapping))
    }

    fn recorded(&self, record: Option<u32>) -> (u32, &Mapping) {
        match record.map(|index| &self.records[index as usize]) {
            Some(Sideband { pid, detail: Detail::Map(mapping), .. }) => (*pid, mapping),
            _ => (Sideband::NO_TASK, &self.upper_half),
        }
    }

    fn latest_life(&self, pid: u32) -> Option<usize> {
        self.lives_of.get(&pid)?.last().copied()
    }

    fn begin(&mut self, pid: u32, start_ns: u64, parent: Option<usize>) {
        self.lives_of.entry(pid).or_default().push(self.lives.len());
        self.lives.push(Life { start_ns, parent, ..Life::default() });
    }

    fn map(&mut self, pid: u32, time_ns: u64, record: Option<u32>) {
        let life = self.latest_life(pid).unwrap_or_else(|| {
            self.begin(pid, 0, None);
            self.lives.len() - 1
        });
        self.lives[life].mappings.push(self.mappings.len() as u32);
        let id = content_id((pid, time_ns, self.recorded(record).1));
        self.mappings.push(Entry { id, time_ns, record });
    }

    /// Looks in one process, or in the kernel for [`Sideband::NO_TASK`].
    pub fn find(&self, pid: u32, time_ns: u64, address: u64) -> Found {
        let mut found = Found { mapping: None, addresses: 0..u64::MAX, times: 0..u64::MAX };
        let lives = self.lives_of.get(&pid).map_or(&[][..], Vec::as_slice);
        let begun = lives.partition_point(|&life| self.lives[life].start_ns <= time_ns);
        if let Some(&next) = lives.get(begun) {
            found.times.end = self.lives[next].start_ns;
        }
        let Some(mut life) = begun.checked_sub(1).map(|at| &self.lives[lives[at]]) else {
            return found;
        };
        found.times.start = life.start_ns;
        self.search(life, time_ns, address, &mut found);
        let own_times = found.times.clone();
        while let (None, Some(parent)) = (found.mapping, life.parent) {
            self.search(&self.lives[parent], life.start_ns, address, &mut found);
            life = &self.lives[parent];
        }
        Found { times: own_times, ..found }
    }

    fn search(&self, life: &Life, time_ns: u64, address: u64, found: &mut Found) {
        let Index { boundaries, firsts, listed } = life.index.get_or_init(|| self.index(life));
        let stretch = boundaries.partition_point(|&boundary| boundary <= address);
        let below = stretch.checked_sub(1).map_or(0, |at| boundaries[at]);
        let above = boundaries.get(stretch).copied().unwrap_or(u64::MAX);
        found.addresses = found.addresses.start.max(below)..found.addresses.end.min(above);
        let mapped_at = |mapping: u32| self.mappings[mapping as usize].time_ns;
        let mut node = stretch + boundaries.len() + 1;
        while node > 0 {
            let covering = &listed[firsts[node] as usize..firsts[node + 1] as usize];
            let (earlier, later) = covering
                .split_at(covering.partition_point(|&mapping| mapped_at(mapping) <= time_ns));
            found.mapping = found.mapping.max(earlier.last().copied());
            found.times.end =
                found.times.end.min(later.first().map_or(u64::MAX, |&m| mapped_at(m)));
            node /= 2;
        }
        found.times.start = found.times.start.max(found.mapping.map_or(0, mapped_at));
    }

    fn index(&self, life: &Life) -> Index {
        let ends = |&index: &u32| {
            let mapping = self.get(index).mapping;
            [mapping.start, mapping.start.saturating_add(mapping.length)]
        };
        let mut boundaries: Vec<u64> = life.mappings.iter().flat_map(ends).collect();
        boundaries.sort_unstable();
        boundaries.dedup();
        let leaves = boundaries.len() + 1;
        let mut pairs = Vec::new();
        for index in &life.mappings {
            let [mut left, mut right] =
                ends(index).map(|end| leaves + boundaries.partition_point(|&at| at <= end));
            while left < right {
                if left % 2 == 1 {
                    pairs.push((left, *index));
                }
                if right % 2 == 1 {
                    pairs.push((right - 1, *index));
                }
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        pairs.sort_unstable();
        let first = |node| pairs.partition_point(|&(own, _)| own < node) as u32;
        Index {
            boundaries: boundaries.into(),
            firsts: (0..=2 * leaves).map(first).collect(),
            listed: pairs.iter().map(|&(_, mapping)| mapping).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replays the records one by one, copying on fork, as the kernel does.
    fn replay(records: &[Sideband], pid: u32, time_ns: u64, address: u64) -> Option<&Mapping> {
        let mut spaces: FxHashMap<u32, Vec<&Mapping>> = FxHashMap::default();
        for record in records.iter().filter(|record| record.time_ns <= time_ns) {
            match &record.detail {
                Detail::Map(mapping) => spaces.entry(record.pid).or_default().push(mapping),
                Detail::Fork { parent_pid, .. } if *parent_pid != record.pid => {
                    spaces.insert(record.pid, spaces.get(parent_pid).cloned().unwrap_or_default());
                }
                Detail::Comm { .. } => drop(spaces.remove(&record.pid)),
                _ => {}
            }
        }
        spaces.remove(&pid)?.into_iter().rfind(|m| (m.start..m.start + m.length).contains(&address))
    }

    #[test]
    fn agrees_with_a_replay_of_forks_execs_and_overlapping_maps() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..40 {
            let mut record = |step: u64| {
                let detail = match random.u8(..10) {
                    0 => Detail::Comm { name: String::new(), exec: true },
                    1 => Detail::Fork { parent_pid: random.u32(..3), parent_tid: 0 },
                    _ => Detail::Map(Mapping {
                        start: random.u64(..60),
                        length: random.u64(..25),
                        inode: step,
                        ..Mapping::default()
                    }),
                };
                Sideband { time_ns: 2 * step, cpu: None, pid: random.u32(..3), tid: 0, detail }
            };
            let records: Vec<Sideband> = (1..50).map(&mut record).collect();
            let spaces = Spaces::new(Arc::new(records.clone()));
            for _ in 0..100 {
                let (pid, time_ns, address) =
                    (random.u32(..3), random.u64(..110), random.u64(..90));
                let found = spaces.find(pid, time_ns, address);
                let mapping = found.mapping.map(|index| spaces.get(index).mapping);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
                let (time_ns, address) = (found.times.end.min(200) - 1, found.addresses.start);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
                let (time_ns, address) = (found.times.start, found.addresses.end.min(200) - 1);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
            }
        }
    }
}
