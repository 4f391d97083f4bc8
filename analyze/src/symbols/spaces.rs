//! What each process had mapped at each moment.
//!
//! The kernel reports no unmapping: a mapping holds until a later one covers it. A fork or an exec
//! starts a new *life* of a pid, and a forked life sees its parent's mappings as of the fork.

use std::ops::Range;
use std::sync::OnceLock;

use pmulog_format::chunk::{Detail, Mapping, Sideband};
use pmulog_format::symbols::KERNEL;
use rustc_hash::FxHashMap;

use crate::tables::content_id;

pub struct Mapped {
    pub id: i64,
    pub time_ns: u64,
    /// `None` for the kernel.
    pub pid: Option<u32>,
    pub mapping: Mapping,
}

impl Mapped {
    /// Its path, less the reference symbol that perf appends to the kernel's.
    pub fn name(&self) -> &str {
        if self.mapping.path.starts_with(KERNEL) { KERNEL } else { &self.mapping.path }
    }
}

/// An answer, with the addresses and times for which it also holds.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// An index into [`Spaces::mappings`].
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
    boundaries: Vec<u64>,
    nodes: Vec<Vec<u32>>,
}

pub struct Spaces {
    /// In the order of time.
    pub mappings: Vec<Mapped>,
    lives: Vec<Life>,
    lives_of: FxHashMap<u32, Vec<usize>>,
}

impl Spaces {
    /// `records` are in the order of time.
    pub fn new(records: &[Sideband]) -> Spaces {
        let mut spaces =
            Spaces { mappings: Vec::new(), lives: Vec::new(), lives_of: Default::default() };
        let is_kernel = |record: &Sideband| matches!(&record.detail, Detail::Map(map) if map.path.starts_with(KERNEL));
        if !records.iter().any(is_kernel) {
            let (start, length) = (1 << 63, u64::MAX >> 1);
            let upper_half = Mapping {
                start,
                length,
                executable: true,
                path: KERNEL.into(),
                ..Mapping::default()
            };
            spaces.map(Sideband::NO_TASK, 0, upper_half);
        }
        for record in records {
            match &record.detail {
                Detail::Map(mapping) => spaces.map(record.pid, record.time_ns, mapping.clone()),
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

    fn latest_life(&self, pid: u32) -> Option<usize> {
        self.lives_of.get(&pid)?.last().copied()
    }

    fn begin(&mut self, pid: u32, start_ns: u64, parent: Option<usize>) {
        self.lives_of.entry(pid).or_default().push(self.lives.len());
        self.lives.push(Life { start_ns, parent, ..Life::default() });
    }

    fn map(&mut self, pid: u32, time_ns: u64, mapping: Mapping) {
        let life = self.latest_life(pid).unwrap_or_else(|| {
            self.begin(pid, 0, None);
            self.lives.len() - 1
        });
        self.lives[life].mappings.push(self.mappings.len() as u32);
        let id = content_id((pid, time_ns, &mapping));
        let pid = (pid != Sideband::NO_TASK).then_some(pid);
        self.mappings.push(Mapped { id, time_ns, pid, mapping });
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
        let Index { boundaries, nodes } = life.index.get_or_init(|| self.index(life));
        let stretch = boundaries.partition_point(|&boundary| boundary <= address);
        let below = stretch.checked_sub(1).map_or(0, |at| boundaries[at]);
        let above = boundaries.get(stretch).copied().unwrap_or(u64::MAX);
        found.addresses = found.addresses.start.max(below)..found.addresses.end.min(above);
        let mapped_at = |mapping: u32| self.mappings[mapping as usize].time_ns;
        let mut node = stretch + nodes.len() / 2;
        while node > 0 {
            let covering = &nodes[node];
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
            let mapping = &self.mappings[index as usize].mapping;
            [mapping.start, mapping.start.saturating_add(mapping.length)]
        };
        let mut boundaries: Vec<u64> = life.mappings.iter().flat_map(ends).collect();
        boundaries.sort_unstable();
        boundaries.dedup();
        let leaves = boundaries.len() + 1;
        let mut nodes = vec![Vec::new(); 2 * leaves];
        for index in &life.mappings {
            let [mut left, mut right] =
                ends(index).map(|end| leaves + boundaries.partition_point(|&at| at <= end));
            while left < right {
                if left % 2 == 1 {
                    nodes[left].push(*index);
                }
                if right % 2 == 1 {
                    nodes[right - 1].push(*index);
                }
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        Index { boundaries, nodes }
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
            let spaces = Spaces::new(&records);
            for _ in 0..100 {
                let (pid, time_ns, address) =
                    (random.u32(..3), random.u64(..110), random.u64(..90));
                let found = spaces.find(pid, time_ns, address);
                let mapping = found.mapping.map(|index| &spaces.mappings[index as usize].mapping);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
                let (time_ns, address) = (found.times.end.min(200) - 1, found.addresses.start);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
                let (time_ns, address) = (found.times.start, found.addresses.end.min(200) - 1);
                assert_eq!(mapping, replay(&records, pid, time_ns, address));
            }
        }
    }
}
