//! What a sample's `perf_mem_data_src` says, in the same words for every vendor and kernel.
//!
//! The word has an old set of level flags and a newer level number. Neither suffices alone, and on
//! some processors they disagree, so the order of the tests in [`DataSrc::source`] matters.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataSrc(pub u64);

const OP_NONE: u64 = 1 << 0;
const OP_LOAD: u64 = 1 << 1;
const OP_STORE: u64 = 1 << 2;
const OP_PREFETCH: u64 = 1 << 3;
const HIT: u64 = 1 << 6;
const MISS: u64 = 1 << 7;
const REMOTE_RAM: u64 = 0b11 << 13;
const REMOTE_CACHE: u64 = 0b11 << 15;
const REMOTE: u64 = 1 << 37;
const SNOOP_HITM: u64 = 1 << 23;
const SNOOP_PEER: u64 = 1 << 39;
const HOPS_SAME_NODE: u64 = 1;

macro_rules! sources {
    ($($variant:ident = $name:literal,)+) => {
        /// From the nearest to the farthest, then those that name no place.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Source { $($variant),+ }

        impl Source {
            pub const NAMES: &[&str] = &[$($name),+];
            const ALL: &[Source] = &[$(Source::$variant),+];
        }
    };
}

sources! {
    L0 = "L0",
    L1 = "L1",
    FillBuffer = "LFB",
    L2 = "L2",
    L2MissBuffer = "L2 miss buffer",
    L3 = "L3",
    L4 = "L4",
    AnyCache = "any cache",
    SameNodeCache = "same-node cache",
    MemorySideCache = "memory-side cache",
    LocalRam = "local RAM",
    RemoteCache = "remote cache",
    RemoteRam = "remote RAM",
    Pmem = "PMEM",
    RemotePmem = "remote PMEM",
    Cxl = "CXL",
    RemoteCxl = "remote CXL",
    Io = "IO",
    Uncached = "uncached",
    L1Miss = "L1 miss",
    L2Miss = "L2 miss",
    L3Miss = "L3 miss",
    Unknown = "unknown",
}

impl Source {
    pub fn name(self) -> &'static str {
        Source::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Source> {
        Source::ALL.iter().copied().find(|source| source.name().eq_ignore_ascii_case(name))
    }

    pub fn is_remote(self) -> bool {
        use Source::*;
        matches!(self, RemoteCache | RemoteRam | RemotePmem | RemoteCxl)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Load,
    Store,
    Prefetch,
    /// Not a memory access, or not known to be one.
    Other,
}

impl DataSrc {
    /// A remote source has at least one of these bits.
    pub const REMOTE_BITS: u64 = REMOTE_RAM | REMOTE_CACHE | REMOTE;
    /// The line was taken from another core that had modified it.
    pub const HITM_BITS: u64 = SNOOP_HITM | SNOOP_PEER;

    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    /// The name beside the lowest of the flags that is set, counting bits from `first`.
    fn first_set<T: Copy>(self, first: u32, names: &[T]) -> Option<T> {
        names.iter().zip(first..).find(|(_, bit)| self.0 >> bit & 1 == 1).map(|(name, _)| *name)
    }

    pub fn operation(self) -> Operation {
        match self.0 {
            bits if bits & OP_NONE != 0 => Operation::Other,
            bits if bits & OP_LOAD != 0 => Operation::Load,
            bits if bits & OP_STORE != 0 => Operation::Store,
            bits if bits & OP_PREFETCH != 0 => Operation::Prefetch,
            _ => Operation::Other,
        }
    }

    pub fn source(self) -> Source {
        use Source::*;
        let (number, hops) = (self.0 >> 33 & 0xf, self.0 >> 43 & 0x7);
        if self.has(MISS) && !self.has(HIT) {
            let numbered = [L1Miss, L2Miss, L3Miss].get((number as usize).wrapping_sub(1)).copied();
            return self
                .first_set(8, &[L1Miss, L1Miss, L2Miss, L3Miss])
                .or(numbered)
                .unwrap_or(Unknown);
        }
        // Sandy Bridge to Broadwell give remote RAM the level number of L3.
        if self.has(REMOTE_RAM) {
            return RemoteRam;
        }
        // Zen 4 marks the cache of a neighbouring core complex as remote.
        if hops == HOPS_SAME_NODE {
            return SameNodeCache;
        }
        let pick = |local, remote| if self.has(REMOTE) { remote } else { local };
        let cache = |local| if self.has(REMOTE | REMOTE_CACHE) { RemoteCache } else { local };
        match number {
            1 => cache(L1),
            2 => cache(L2),
            3 => cache(L3),
            4 => cache(L4),
            5 => cache(L2MissBuffer),
            6 => cache(MemorySideCache),
            7 => L0,
            8 => Uncached,
            9 => pick(Cxl, RemoteCxl),
            10 => Io,
            11 => cache(AnyCache),
            12 => FillBuffer,
            13 => pick(LocalRam, RemoteRam),
            14 => pick(Pmem, RemotePmem),
            _ => {
                let flagged = [
                    L1,
                    FillBuffer,
                    L2,
                    L3,
                    LocalRam,
                    RemoteRam,
                    RemoteRam,
                    RemoteCache,
                    RemoteCache,
                    Io,
                    Uncached,
                ];
                self.first_set(8, &flagged).unwrap_or(Unknown)
            }
        }
    }

    pub fn snoop(self) -> Option<&'static str> {
        if self.has(SNOOP_HITM) {
            return Some("HITM");
        }
        self.first_set(38, &["forward", "peer"]).or(self.first_set(20, &["none", "hit", "miss"]))
    }

    pub fn tlb(self) -> Option<&'static str> {
        const HIT: u64 = 1 << 27;
        const MISS: u64 = 1 << 28;
        const WALKED: u64 = 0b11 << 31;
        // AMD sets both flags for a miss in the first level that hit in the second.
        let missed = self.has(WALKED) || self.has(MISS) && !self.has(HIT);
        if missed { Some("miss") } else { self.has(HIT).then_some("hit") }
    }

    pub fn is_locked(self) -> bool {
        self.has(1 << 25)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_the_encodings_of_intel_and_amd() {
        let vectors = [
            (0x1e05080021, "unknown"),
            (0x600080082, "L3 miss"),
            (0x2600202042, "remote RAM"),
            (0x3a00100042, "remote RAM"),
            (0x3600800042, "remote cache"),
            (0x2600808042, "remote cache"),
            (0x1e00120042, "IO"),
            (0x81600008842, "same-node cache"),
            (0x83600008042, "same-node cache"),
            (0x1200000002, "CXL"),
            (0x1800100242, "LFB"),
            (0x100242, "LFB"),
            (0x201042, "local RAM"),
            (0x184, "L1 miss"),
        ];
        for (bits, label) in vectors {
            assert_eq!(DataSrc(bits).source().name(), label, "{bits:#x}");
        }
        assert_eq!(DataSrc(0x3600800042).snoop(), Some("HITM"));
        assert_eq!(DataSrc(0x1e05080021).operation(), Operation::Other);
    }

    #[test]
    fn every_remote_source_has_a_remote_bit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let bits = random.u64(..) & random.u64(..) & !DataSrc::REMOTE_BITS;
            assert!(!DataSrc(bits).source().is_remote(), "{bits:#x}");
        }
    }
}
