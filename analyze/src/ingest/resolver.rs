//! One thread's lookups of mappings, symbols and stacks, behind small direct-mapped caches.

use std::ops::Range;

use pmulog_format::chunk::Sideband;
use pmulog_format::perf::{CONTEXT_KERNEL, CONTEXT_MAX, CONTEXT_USER};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::Ingest;
use super::space_cache::{Cached, Mode, Moment, SpaceCache, slot};
use crate::data_src::DataSrc;
use crate::symbols::SymbolKey;
use crate::tables::{Address, NULL, StackRow};

const CODE_BITS: u32 = 14;
/// When misses outweigh hits by this many, the cache of code is passed by until the second number.
const CODE_MISSES: Range<u32> = 2 << CODE_BITS..64 << CODE_BITS;
const FEWEST_THREADS: usize = 1 << 12;
const MOST_THREADS: usize = 1 << 16;
const SOURCE_BITS: u32 = 8;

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
struct Thread {
    tid: u32,
    times: Range<u64>,
    id: i64,
}

pub struct Resolver<'a> {
    pub(super) ingest: &'a Ingest,
    detail: StackDetail,
    code: Vec<Code>,
    /// Samples that hop among thousands of processes would only pay for `code`, and never gain.
    code_misses: u32,
    spaces: SpaceCache<'a>,
    threads: Vec<Thread>,
    sources: Vec<(u64, i64)>,
    symbol_ids: FxHashSet<i64>,
    symbols: Vec<(SymbolKey, i64)>,
    stack_ids: FxHashSet<i64>,
    /// The frames of the stacks that this resolver has not met before.
    pub new_stacks: Vec<StackRow>,
    identity: Vec<[u8; 8]>,
}

impl<'a> Resolver<'a> {
    pub fn new(ingest: &'a Ingest, detail: StackDetail) -> Self {
        Resolver {
            ingest,
            detail,
            code: Vec::new(),
            code_misses: 0,
            spaces: SpaceCache::new(),
            threads: vec![Thread::default()],
            sources: vec![(0, DataSrc(0).source() as i64); 1 << SOURCE_BITS],
            symbol_ids: FxHashSet::default(),
            symbols: Vec::new(),
            stack_ids: FxHashSet::default(),
            new_stacks: Vec::new(),
            identity: Vec::new(),
        }
    }

    #[inline]
    fn space(&mut self, at: Moment, mode: Mode, address: u64, granule_bits: u32) -> Cached<'_, 'a> {
        // The kernel is the same in every process.
        let pid = if mode == Mode::Kernel { Sideband::NO_TASK } else { at.pid };
        let all = || &self.ingest.names().spaces;
        self.spaces.get(Moment { pid, ..at }, mode, address, granule_bits, all)
    }

    #[inline]
    pub fn code_mapping(&mut self, at: Moment, mode: Mode, address: u64) -> i64 {
        self.space(at, mode, address, 16).space.mapping_id
    }

    #[inline]
    pub fn thread(&mut self, tid: u32, time_ns: u64) -> i64 {
        let thread = &self.threads[tid as usize & (self.threads.len() - 1)];
        let holds = thread.tid == tid && thread.times.contains(&time_ns);
        if holds { thread.id } else { self.uncached_thread(tid, time_ns) }
    }

    #[inline(never)]
    fn uncached_thread(&mut self, tid: u32, time_ns: u64) -> i64 {
        let all = self.ingest.threads();
        let slots = (2 * all.count()).clamp(FEWEST_THREADS, MOST_THREADS).next_power_of_two();
        self.threads.resize(slots, Thread::default());
        let (id, times) = all.id(tid, time_ns);
        let id = id.unwrap_or(NULL);
        self.threads[tid as usize % slots] = Thread { tid, times, id };
        id
    }

    /// The number of a `data_src` word's source.
    #[inline]
    pub fn source(&mut self, bits: u64) -> i64 {
        let known = &mut self.sources[slot(bits, 0, SOURCE_BITS)];
        if known.0 != bits {
            *known = (bits, DataSrc(bits).source() as i64);
        }
        known.1
    }

    #[inline]
    pub fn code(&mut self, at: Moment, mode: Mode, address: u64) -> Code {
        let pid = if mode == Mode::Kernel { Sideband::NO_TASK } else { at.pid };
        match self.code.get(slot(address, pid, CODE_BITS)) {
            Some(code)
                if self.code_misses < CODE_MISSES.start
                    && (code.address, code.pid, code.mode) == (address, pid, mode)
                    && (code.from_ns..code.until_ns).contains(&at.time_ns) =>
            {
                self.code_misses = self.code_misses.saturating_sub(2);
                *code
            }
            _ => self.uncached_code(Moment { pid, ..at }, mode, address),
        }
    }

    #[inline(never)]
    fn uncached_code(&mut self, at: Moment, mode: Mode, address: u64) -> Code {
        let names = self.ingest.names();
        let Cached { space, scopes } = self.space(at, mode, address, 16);
        // Without frame pointers, a stack holds stray words, and those that point at data name no code.
        let is_code = |&index: &u32| names.spaces.get(index).mapping.executable;
        let scope = scopes[0]
            .get_or_insert_with(|| Some(names.scope(space.found.mapping.filter(is_code)?)));
        let symbol = scope.as_ref().map_or((SymbolKey::Unmapped, 0), |scope| scope.code(address));
        let (Range { start: from_ns, end: until_ns }, mapping_id) =
            (space.found.times.clone(), space.mapping_id);
        let symbol_id = self.note(symbol);
        let code = Code { address, pid: at.pid, mode, from_ns, until_ns, mapping_id, symbol_id };
        self.code_misses = (self.code_misses + 1) % CODE_MISSES.end;
        if self.code_misses < CODE_MISSES.start {
            self.code.resize(1 << CODE_BITS, Code::default());
            self.code[slot(address, at.pid, CODE_BITS)] = code;
        }
        code
    }

    #[inline]
    fn note(&mut self, symbol: (SymbolKey, i64)) -> i64 {
        if self.symbol_ids.insert(symbol.1) {
            self.symbols.push(symbol);
        }
        symbol.1
    }

    #[inline]
    pub fn data_mapping(&mut self, at: Moment, address: u64) -> i64 {
        self.space(at, Mode::Either, address, 24).space.mapping_id
    }

    #[inline]
    pub fn data_symbol(&mut self, at: Moment, address: u64) -> i64 {
        let names = self.ingest.names();
        let Cached { space, scopes } = self.space(at, Mode::Either, address, 24);
        let anchor =
            || Some(names.scope(names.data_anchor(space.found.mapping?, at.pid, at.time_ns)?));
        let symbol =
            scopes[1].get_or_insert_with(anchor).as_ref().and_then(|scope| scope.named(address));
        symbol.map_or(NULL, |symbol| self.note(symbol))
    }

    /// The id of a call chain as the kernel gives it, with its context markers.
    pub fn stack(&mut self, at: Moment, mode: Mode, chain: &[u64]) -> i64 {
        let (mut identity, by_address) =
            (std::mem::take(&mut self.identity), self.detail == StackDetail::Addresses);
        identity.clear();
        self.each_frame(at, mode, chain, |ip, code| {
            identity.push(code.symbol_id.to_le_bytes());
            if by_address {
                identity.extend([ip.to_le_bytes(), code.mapping_id.to_le_bytes()]);
            }
        });
        let stack_id =
            if identity.is_empty() { NULL } else { (xxh3_64(identity.as_flattened()) >> 1) as i64 };
        self.identity = identity;
        if self.stack_ids.insert(stack_id) {
            let (mut rows, mut depths) = (std::mem::take(&mut self.new_stacks), 0..);
            self.each_frame(at, mode, chain, |ip, Code { mapping_id, symbol_id, .. }| {
                let (depth, mapping_id) =
                    (depths.next().unwrap_or(0), (mapping_id != NULL).then_some(mapping_id));
                rows.push(StackRow { stack_id, depth, ip: Address(ip), mapping_id, symbol_id });
            });
            self.new_stacks = rows;
        }
        stack_id
    }

    #[inline]
    fn each_frame(
        &mut self,
        at: Moment,
        mut mode: Mode,
        chain: &[u64],
        mut visit: impl FnMut(u64, Code),
    ) {
        let mut interrupted = true;
        for &ip in chain {
            if ip >= CONTEXT_MAX {
                mode = match ip {
                    CONTEXT_KERNEL => Mode::Kernel,
                    CONTEXT_USER => Mode::User,
                    _ => Mode::Foreign,
                };
            } else {
                // A return address lies after its call, and so perhaps in the next function.
                visit(ip, self.code(at, mode, ip.wrapping_sub(u64::from(!interrupted))));
            }
            interrupted = ip >= CONTEXT_MAX;
        }
    }
}

impl Drop for Resolver<'_> {
    fn drop(&mut self) {
        if let Ok(mut seen) = self.ingest.seen_symbols.lock() {
            seen.extend(self.symbols.drain(..));
        }
    }
}
