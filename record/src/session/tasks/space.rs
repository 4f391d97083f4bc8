//! One process's mappings: the current ones, and those that unsealed samples may still fall in.

use std::collections::BTreeMap;
use std::sync::Arc;

use pmulog_format::chunk::Mapping;

use crate::session::names::Binary;

#[derive(Clone)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub executable: bool,
    pub since_ns: u64,
    pub binary: Arc<Binary>,
}

impl Region {
    pub fn mapping(&self) -> Mapping {
        Mapping {
            start: self.start,
            length: self.end - self.start,
            offset: self.offset,
            executable: self.executable,
            inode: self.binary.inode,
            path: self.binary.path.clone(),
            build_id: self.binary.build_id_at(self.since_ns).to_vec(),
        }
    }
}

#[derive(Default)]
pub struct Space {
    /// By start. They never overlap.
    current: BTreeMap<u64, Region>,
    /// With the time at which each was replaced.
    past: Vec<(u64, Region)>,
}

impl Space {
    /// The kernel reports no unmapping, so a region ends only where a newer one covers it.
    pub fn insert(&mut self, new: Region) {
        while let Some((&start, old)) = self.current.range(..new.end).next_back()
            && old.end > new.start
            && let Some(old) = self.current.remove(&start)
        {
            if old.end > new.end {
                let offset = old.offset.wrapping_add(new.end - old.start);
                self.current.insert(new.end, Region { start: new.end, offset, ..old.clone() });
            }
            if old.start < new.start {
                self.current.insert(old.start, Region { end: new.start, ..old.clone() });
            }
            // Plain memory has no names, and allocators and JITs replace it all the time.
            if old.binary.is_file() || old.executable && !new.executable {
                self.past.push((new.since_ns, old));
            }
        }
        self.current.insert(new.start, new);
    }

    /// Replaces every region, as exec does with none and fork with the parent's.
    pub fn replace(&mut self, time_ns: u64, regions: Vec<Region>) {
        let regions =
            regions.into_iter().map(|old| (old.start, Region { since_ns: time_ns, ..old }));
        let before = std::mem::replace(&mut self.current, regions.collect());
        self.past.extend(before.into_values().map(|region| (time_ns, region)));
    }

    pub fn current(&self) -> impl Iterator<Item = &Region> {
        self.current.values()
    }

    pub fn all(&self) -> impl Iterator<Item = &Region> {
        self.past.iter().map(|(_, region)| region).chain(self.current())
    }

    /// Every region that has lately held this address.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &Region> {
        let past = self.past.iter().map(|(_, region)| region);
        let candidates = self.below(address).next().into_iter().chain(past);
        candidates.filter(move |region| (region.start..region.end).contains(&address))
    }

    /// The current regions that start at or below an address, nearest first.
    pub fn below(&self, address: u64) -> impl Iterator<Item = &Region> {
        self.current.range(..=address).rev().map(|(_, region)| region)
    }

    pub fn forget_before(&mut self, time_ns: u64) {
        self.past.retain(|&(replaced_ns, _)| replaced_ns >= time_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::names::Binaries;

    #[test]
    fn a_new_region_cuts_a_hole_and_the_old_one_lingers_until_forgotten() {
        let (mut binaries, mut space) = (Binaries::new(false), Space::default());
        for (since_ns, path, start, end) in [(1, "/a", 100, 400), (2, "/b", 200, 300)] {
            let binary =
                binaries.of(&Mapping { path: path.into(), ..Mapping::default() }, since_ns);
            space.insert(Region { start, end, offset: 0, executable: true, since_ns, binary });
        }
        let pieces: Vec<_> = space.current().map(|it| (it.start, it.end, it.offset)).collect();
        assert_eq!(pieces, [(100, 200, 0), (200, 300, 0), (300, 400, 200)]);
        let paths = |space: &Space| -> Vec<String> {
            space.covering(250).map(|region| region.binary.path.clone()).collect()
        };
        assert_eq!(paths(&space), ["/b", "/a"]);
        space.forget_before(3);
        assert_eq!(paths(&space), ["/b"]);
        assert_eq!(space.covering(400).count(), 0);
    }
}
