//! The mappings that one thread has looked up, each with the addresses and times for which it holds.

use std::ops::Range;

use pmulog_format::chunk::Sideband;

use crate::symbols::{Found, Scope, Spaces};
use crate::tables::NULL;

const SLOT_BITS: u32 = 15;
/// Past this many, the cache starts afresh.
const MOST_SPACES: usize = 1 << 15;
/// Following a chain any further would cost more than asking again.
const LONGEST_WALK: usize = 8;

/// Whose address it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The process's if it has such a mapping, and otherwise the kernel's.
    #[default]
    Either,
    User,
    Kernel,
    /// A guest's or a hypervisor's, whose mappings are not recorded.
    Foreign,
}

impl Mode {
    pub fn of_misc(misc: u64) -> Mode {
        [Mode::Either, Mode::Kernel, Mode::User]
            .get((misc & 7) as usize)
            .copied()
            .unwrap_or(Mode::Foreign)
    }
}

/// Who ran, and when.
#[derive(Clone, Copy)]
pub struct Moment {
    pub pid: u32,
    pub time_ns: u64,
}

/// It fills one line of the processor's cache.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Space {
    pid: u32,
    mode: Mode,
    /// The next in its chain.
    older: u32,
    pub found: Found,
    pub mapping_id: i64,
}

/// For code, and for data; each found when first needed.
type Scopes<'a> = [Option<Option<Scope<'a>>>; 2];

pub struct Cached<'c, 'a> {
    pub space: &'c Space,
    pub scopes: &'c mut Scopes<'a>,
}

/// Slots and chains hold indexes into `spaces`, whose first holds for no address.
pub struct SpaceCache<'a> {
    spaces: Vec<Space>,
    scopes: Vec<Scopes<'a>>,
    /// By process and granule: the last answer. It keeps small neighbours apart.
    slots: Vec<u32>,
    /// By process and gigabyte: the newest answer, which leads to the older ones. They serve all of a
    /// large mapping, and thousands of processes that take one another's slots.
    chains: Vec<u32>,
}

#[inline]
pub fn slot(key: u64, pid: u32, bits: u32) -> usize {
    ((key ^ u64::from(pid) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

impl Space {
    #[inline]
    fn holds(&self, at: Moment, mode: Mode, address: u64) -> bool {
        (self.pid, self.mode) == (at.pid, mode)
            && self.found.addresses.contains(&address)
            && self.found.times.contains(&at.time_ns)
    }
}

impl<'a> SpaceCache<'a> {
    pub fn new() -> Self {
        let empty = || vec![0; 1 << SLOT_BITS];
        let (spaces, scopes) = (vec![Space::default()], vec![Scopes::default()]);
        SpaceCache { spaces, scopes, slots: empty(), chains: empty() }
    }

    /// `all` is asked only on a miss.
    #[inline]
    pub fn get<'s>(
        &mut self,
        at: Moment,
        mode: Mode,
        address: u64,
        granule_bits: u32,
        all: impl FnOnce() -> &'s Spaces,
    ) -> Cached<'_, 'a> {
        let own = slot(address >> granule_bits, at.pid, SLOT_BITS);
        if !self.spaces[self.slots[own] as usize].holds(at, mode, address) {
            let chain = slot(address >> 30, at.pid, SLOT_BITS);
            self.slots[own] = match self.walk(chain, at, mode, address) {
                Some(index) => index,
                None => self.add(chain, look_up(all(), at, mode, address)),
            };
        }
        let index = self.slots[own] as usize;
        Cached { space: &self.spaces[index], scopes: &mut self.scopes[index] }
    }

    #[inline]
    fn walk(&self, chain: usize, at: Moment, mode: Mode, address: u64) -> Option<u32> {
        let mut index = self.chains[chain];
        for _ in 0..LONGEST_WALK {
            let space = &self.spaces[index as usize];
            if space.holds(at, mode, address) {
                return Some(index);
            }
            index = space.older;
        }
        None
    }

    fn add(&mut self, chain: usize, space: Space) -> u32 {
        if self.spaces.len() == MOST_SPACES {
            *self = SpaceCache::new();
        }
        let index = self.spaces.len() as u32;
        let older = std::mem::replace(&mut self.chains[chain], index);
        self.spaces.push(Space { older, ..space });
        self.scopes.push(Scopes::default());
        index
    }
}

#[inline(never)]
fn look_up(spaces: &Spaces, at: Moment, mode: Mode, address: u64) -> Space {
    let find = |pid| spaces.find(pid, at.time_ns, address);
    let found = match mode {
        Mode::Foreign => Found { mapping: None, addresses: 0..u64::MAX, times: 0..u64::MAX },
        Mode::Kernel => find(Sideband::NO_TASK),
        Mode::User => find(at.pid),
        Mode::Either => match find(at.pid) {
            Found { mapping: None, addresses, times } => {
                let kernel = find(Sideband::NO_TASK);
                Found {
                    mapping: kernel.mapping,
                    addresses: overlap(addresses, kernel.addresses),
                    times: overlap(times, kernel.times),
                }
            }
            own => own,
        },
    };
    let mapping_id = found.mapping.map_or(NULL, |index| spaces.get(index).id);
    Space { pid: at.pid, mode, older: 0, found, mapping_id }
}

fn overlap(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
