//! One thread's lookups of mappings, symbols and stacks, behind small direct-mapped caches.

use pmulog_format::chunk::Sideband;
use pmulog_format::perf::{CONTEXT_KERNEL, CONTEXT_MAX, CONTEXT_USER};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::Ingest;
use crate::symbols::{Found, SymbolKey};
use crate::tables::{Address, NULL, StackRow};

const CODE_BITS: u32 = 14;
const SPACE_BITS: u32 = 11;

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

/// What tells two stacks apart. By function alone there are far fewer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StackDetail {
    Addresses,
    Functions,
}

#[derive(Clone, Copy, Default)]
pub struct Code {
    address: u64,
    pid: u32,
    mode: Mode,
    from_ns: u64,
    until_ns: u64,
    pub mapping_id: i64,
    pub symbol_id: i64,
}

#[derive(Clone, Default)]
struct Space {
    pid: u32,
    mode: Mode,
    found: Found,
    mapping_id: i64,
    anchor: Option<Option<u32>>,
}

pub struct Resolver<'a> {
    pub(super) ingest: &'a Ingest,
    detail: StackDetail,
    code: Vec<Code>,
    spaces: Vec<Space>,
    symbols: FxHashSet<SymbolKey>,
    stack_ids: FxHashSet<i64>,
    /// The frames of the stacks that this resolver has not met before.
    pub new_stacks: Vec<StackRow>,
    identity: Vec<[u8; 8]>,
}

#[inline]
fn slot(key: u64, pid: u32, bits: u32) -> usize {
    ((key ^ u64::from(pid) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

impl<'a> Resolver<'a> {
    pub fn new(ingest: &'a Ingest, detail: StackDetail) -> Self {
        Resolver {
            ingest,
            detail,
            code: Vec::new(),
            spaces: Vec::new(),
            symbols: FxHashSet::default(),
            stack_ids: FxHashSet::default(),
            new_stacks: Vec::new(),
            identity: Vec::new(),
        }
    }

    #[inline]
    fn space(&mut self, at: Moment, mode: Mode, address: u64, granule_bits: u32) -> &mut Space {
        if self.spaces.is_empty() {
            self.spaces.resize(1 << SPACE_BITS, Space::default());
        }
        let space = &mut self.spaces[slot(address >> granule_bits, at.pid, SPACE_BITS)];
        let holds =
            space.found.addresses.contains(&address) && space.found.times.contains(&at.time_ns);
        if !(holds && space.pid == at.pid && space.mode == mode) {
            *space = look_up(self.ingest, at, mode, address);
        }
        space
    }

    pub fn code_mapping(&mut self, at: Moment, mode: Mode, address: u64) -> i64 {
        self.space(at, mode, address, 16).mapping_id
    }

    #[inline]
    pub fn code(&mut self, at: Moment, mode: Mode, address: u64) -> Code {
        let pid = if mode == Mode::Kernel { Sideband::NO_TASK } else { at.pid };
        match self.code.get(slot(address, pid, CODE_BITS)) {
            Some(code)
                if (code.address, code.pid, code.mode) == (address, pid, mode)
                    && (code.from_ns..code.until_ns).contains(&at.time_ns) =>
            {
                *code
            }
            _ => self.uncached_code(Moment { pid, ..at }, mode, address),
        }
    }

    #[inline(never)]
    fn uncached_code(&mut self, at: Moment, mode: Mode, address: u64) -> Code {
        let Space { found: Found { mapping, times, .. }, mapping_id, .. } =
            self.space(at, mode, address, 16).clone();
        let symbol_id = self.note(self.ingest.names().code(mapping, address));
        let code = Code {
            address,
            pid: at.pid,
            mode,
            from_ns: times.start,
            until_ns: times.end,
            mapping_id,
            symbol_id,
        };
        self.code.resize(1 << CODE_BITS, Code::default());
        self.code[slot(address, at.pid, CODE_BITS)] = code;
        code
    }

    fn note(&mut self, key: SymbolKey) -> i64 {
        self.symbols.insert(key);
        self.ingest.names().id(key)
    }

    #[inline]
    pub fn data_mapping(&mut self, at: Moment, address: u64) -> i64 {
        self.space(at, Mode::Either, address, 24).mapping_id
    }

    #[inline]
    pub fn data_symbol(&mut self, at: Moment, address: u64) -> i64 {
        let names = self.ingest.names();
        let space = self.space(at, Mode::Either, address, 24);
        let anchor = *space
            .anchor
            .get_or_insert_with(|| names.data_anchor(space.found.mapping?, at.pid, at.time_ns));
        anchor.and_then(|anchor| names.data(anchor, address)).map_or(NULL, |key| self.note(key))
    }

    /// The id of a call chain as the kernel gives it, with its context markers.
    pub fn stack(&mut self, at: Moment, mut mode: Mode, chain: &[u64]) -> i64 {
        let start = self.new_stacks.len();
        self.identity.clear();
        let mut interrupted = true;
        for &ip in chain {
            if ip >= CONTEXT_MAX {
                mode = match ip {
                    CONTEXT_KERNEL => Mode::Kernel,
                    CONTEXT_USER => Mode::User,
                    _ => Mode::Foreign,
                };
                interrupted = true;
                continue;
            }
            // A return address lies after its call, and so perhaps in the next function.
            let code = self.code(at, mode, ip.wrapping_sub(u64::from(!interrupted)));
            interrupted = false;
            self.identity.push(code.symbol_id.to_le_bytes());
            if self.detail == StackDetail::Addresses {
                self.identity.extend([ip.to_le_bytes(), code.mapping_id.to_le_bytes()]);
            }
            self.new_stacks.push(StackRow {
                stack_id: 0,
                depth: (self.new_stacks.len() - start) as i32,
                ip: Address(ip),
                mapping_id: (code.mapping_id != NULL).then_some(code.mapping_id),
                symbol_id: code.symbol_id,
            });
        }
        if self.identity.is_empty() {
            return NULL;
        }
        let id = (xxh3_64(self.identity.as_flattened()) >> 1) as i64;
        if self.stack_ids.insert(id) {
            self.new_stacks[start..].iter_mut().for_each(|frame| frame.stack_id = id);
        } else {
            self.new_stacks.truncate(start);
        }
        id
    }
}

impl Drop for Resolver<'_> {
    fn drop(&mut self) {
        if let Ok(mut seen) = self.ingest.seen_symbols.lock() {
            seen.extend(self.symbols.drain());
        }
    }
}

#[inline(never)]
fn look_up(ingest: &Ingest, at: Moment, mode: Mode, address: u64) -> Space {
    let spaces = &ingest.names().spaces;
    let find = |pid| spaces.find(pid, at.time_ns, address);
    let found = match mode {
        Mode::Foreign => Found { mapping: None, addresses: 0..u64::MAX, times: 0..u64::MAX },
        Mode::Kernel => find(Sideband::NO_TASK),
        Mode::User => find(at.pid),
        Mode::Either => match find(at.pid) {
            Found { mapping: None, addresses, times } => {
                let kernel = find(Sideband::NO_TASK);
                let overlap = |a: std::ops::Range<u64>, b: std::ops::Range<u64>| {
                    a.start.max(b.start)..a.end.min(b.end)
                };
                Found {
                    mapping: kernel.mapping,
                    addresses: overlap(addresses, kernel.addresses),
                    times: overlap(times, kernel.times),
                }
            }
            own => own,
        },
    };
    let mapping_id = found.mapping.map_or(NULL, |index| spaces.mappings[index as usize].id);
    Space { pid: at.pid, mode, found, mapping_id, anchor: None }
}
