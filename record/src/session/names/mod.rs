//! Notes which addresses were sampled, so that only their names need be stored.
//!
//! Noting too much costs a few bytes, and too little a name. So an address is noted in every
//! region that has lately held it, and time is left to the reader.

mod binary;
mod tables;

use std::sync::Arc;

use pmulog_format::chunk::{Field, Samples};
use pmulog_format::perf::{CONTEXT_KERNEL, CONTEXT_MAX};
use rustc_hash::{FxHashMap, FxHashSet};

pub use binary::{Binaries, Binary, set_spare_descriptors};

use super::tasks::{Process, Region, Tasks};

/// Data is noted by the block, or a large array would fill memory.
const DATA_BLOCK_BYTES: u64 = 4096;

/// An address, in terms that hold for every process that maps the file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Spot {
    /// Those of the region.
    offset: u64,
    executable: bool,
    /// From the region's start; or the address itself, for a JIT.
    distance: u64,
    is_data: bool,
}

#[derive(Default)]
pub struct Touched {
    /// By the address of the [`Binary`].
    binaries: FxHashMap<usize, (Arc<Binary>, FxHashSet<Spot>)>,
    kernel: FxHashSet<u64>,
}

/// Remembers most of what it was lately asked about.
struct Recent(Vec<u64>);

impl Recent {
    const BITS: u32 = 13;

    #[inline]
    fn is_new(&mut self, pid: u32, address: u64) -> bool {
        let key = (address ^ u64::from(pid).rotate_right(22)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        std::mem::replace(&mut self.0[(key >> (64 - Recent::BITS)) as usize], key) != key
    }
}

fn is_kernel(address: u64) -> bool {
    (address as i64) < 0
}

impl Touched {
    /// Their call chains must have been folded.
    pub fn note(&mut self, samples: &Samples, tasks: &mut Tasks, earliest_ns: u64) {
        let mut recent = Recent(vec![0; 1 << Recent::BITS]);
        let mut asked_for_jit = FxHashSet::default();
        let mut callers = samples.folded_stacks().fresh_frames();
        let mut lists = [
            (&samples[Field::BranchCount], &samples[Field::BranchFrom][..]),
            (&samples[Field::BranchCount], &samples[Field::BranchTo][..]),
        ];
        for (row, (&task, &ip)) in samples[Field::Task].iter().zip(&samples[Field::Ip]).enumerate()
        {
            let pid = task as u32;
            let mut code = |address: u64| {
                if address >= CONTEXT_MAX || !recent.is_new(pid, address) {
                    return;
                }
                if is_kernel(address) {
                    self.kernel.insert(address);
                } else {
                    self.note_code(
                        pid,
                        tasks.sampled(pid, earliest_ns),
                        address,
                        &mut asked_for_jit,
                    );
                }
            };
            code(ip);
            // Code without frame pointers leaves rubbish in its chains, some like kernel addresses.
            let mut in_kernel = is_kernel(ip);
            for &frame in callers.next().unwrap_or_default() {
                if frame >= CONTEXT_MAX {
                    in_kernel = frame == CONTEXT_KERNEL;
                } else if is_kernel(frame) == in_kernel {
                    code(frame);
                }
            }
            for (lengths, rest) in &mut lists {
                let own = lengths.get(row).and_then(|&length| rest.split_off(..length as usize));
                own.unwrap_or_default().iter().copied().for_each(&mut code);
            }
            let Some(&address) = samples[Field::Addr].get(row) else { continue };
            // Of the kernel's memory, only its own image has names.
            const KERNEL_IMAGE_BYTES: u64 = 1 << 27;
            if is_kernel(address) && address.abs_diff(ip) < KERNEL_IMAGE_BYTES {
                self.kernel.insert(address);
            } else if !is_kernel(address) && recent.is_new(!pid, address / DATA_BLOCK_BYTES) {
                self.note_data(tasks.sampled(pid, earliest_ns), address);
            }
        }
    }

    fn note_code(&mut self, pid: u32, process: &mut Process, at: u64, asked: &mut FxHashSet<u32>) {
        let mut may_be_jit = false;
        for region in process.space.covering(at).filter(|region| region.executable) {
            may_be_jit |= region.binary.may_be_jit();
            self.add_in(region, at, false);
        }
        if may_be_jit {
            let jit = process.jit.get_or_insert_with(|| Arc::new(Binary::jit(pid)));
            if asked.insert(pid) {
                jit.locate_jit(pid, process.began_ns);
            }
            // Most JITs write no list unless they are asked to.
            if jit.is_located() {
                let spot = Spot { offset: 0, executable: true, distance: at, is_data: false };
                self.spots(jit).insert(spot);
            }
        }
    }

    /// `.bss` is plain memory that follows the file's last mapping.
    fn note_data(&mut self, process: &Process, address: u64) {
        const MOST_REGIONS_BETWEEN: usize = 8;
        const LARGEST_BSS_BYTES: u64 = 1 << 32;
        let mut below = process.space.below(address).take(MOST_REGIONS_BETWEEN);
        let nearest = below.find(|region| region.binary.is_file());
        let nearest = nearest.filter(|region| address - region.start < LARGEST_BSS_BYTES);
        for region in process.space.covering(address).chain(nearest) {
            if region.binary.is_located() {
                self.add_in(region, address - address % DATA_BLOCK_BYTES, true);
            }
        }
    }

    fn add_in(&mut self, region: &Region, address: u64, is_data: bool) {
        let Region { offset, executable, .. } = *region;
        let distance = address.saturating_sub(region.start);
        if region.binary.is_file() || region.binary.path == binary::VDSO {
            self.spots(&region.binary).insert(Spot { offset, executable, distance, is_data });
        }
    }

    fn spots(&mut self, binary: &Arc<Binary>) -> &mut FxHashSet<Spot> {
        let entry = self.binaries.entry(Arc::as_ptr(binary).addr());
        &mut entry.or_insert_with(|| (binary.clone(), FxHashSet::default())).1
    }

    pub fn merge(&mut self, other: Touched) {
        self.kernel.extend(other.kernel);
        other.binaries.into_values().for_each(|(binary, spots)| self.spots(&binary).extend(spots));
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let spots: usize = self.binaries.values().map(|(_, spots)| spots.capacity()).sum();
        spots * size_of::<Spot>() + self.kernel.capacity() * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use pmulog_format::perf::CONTEXT_USER;

    use super::*;

    #[test]
    fn only_the_kernels_part_of_a_chain_is_looked_up_in_the_kernel() {
        let [ip, caller, rubbish] = [1, 2, 3].map(|low| u64::MAX << 31 | low);
        let mut samples = Samples::default();
        samples[Field::Task] = vec![5_000_000; 2];
        samples[Field::Ip] = vec![ip, 8];
        samples[Field::StackDepth] = vec![5, 3];
        samples[Field::Stack] = vec![CONTEXT_KERNEL, ip, caller, CONTEXT_USER, rubbish];
        samples[Field::Stack].extend([CONTEXT_USER, 8, rubbish + 1]);
        samples.fold_stacks();
        let mut touched = Touched::default();
        touched.note(&samples, &mut Tasks::new(true, false), 0);
        assert_eq!(touched.kernel, [ip, caller].into_iter().collect());
    }
}
