//! Code whose counts are known, in assembly so that no compiler can change them.

#![allow(unsafe_code)]

use std::arch::asm;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Advice, MmapMut};

/// What one round of [`Work::Branches`] executes. Every sum of branch kinds is different, so a
/// count tells which kinds an event includes.
pub mod round {
    pub const INSTRUCTIONS: u64 = 12;
    pub const TAKEN_CONDITIONAL: u64 = 2;
    pub const NEVER_TAKEN: u64 = 4;
    pub const JUMPS: u64 = 1;
    pub const BRANCHES: u64 = TAKEN_CONDITIONAL + NEVER_TAKEN + JUMPS;
    /// Its additions depend on each other, so no processor does it in fewer.
    pub const LEAST_CYCLES: u64 = 3;
}

/// Each kind holds its number of rounds.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Predictable branches: see [`round`].
    Branches(u64),
    /// One branch a round that goes either way at random, so half are mispredicted.
    CoinFlips(u64),
    /// One load a round, each needing the one before.
    Loads(u64, &'a Chain),
}

impl Work<'_> {
    pub fn with_rounds(self, rounds: u64) -> Self {
        match self {
            Work::Branches(_) => Work::Branches(rounds),
            Work::CoinFlips(_) => Work::CoinFlips(rounds),
            Work::Loads(_, chain) => Work::Loads(rounds, chain),
        }
    }

    /// Enough to bring its code and data into the caches that can hold them.
    pub fn warming_rounds(self) -> u64 {
        match self {
            Work::Loads(_, chain) => (2 * chain.links).min(1 << 19),
            _ => 16,
        }
    }

    pub fn run(self) {
        match self {
            Work::Branches(0) | Work::CoinFlips(0) | Work::Loads(0, _) => {}
            Work::Branches(rounds) => branches(rounds),
            // A new sequence each time: predictors can learn thousands of outcomes by heart.
            Work::CoinFlips(rounds) => coin_flips(rounds, RandomState::new().hash_one(rounds)),
            Work::Loads(rounds, chain) => chain.follow(rounds),
        }
    }
}

/// Multiplier of a full-period congruential generator, of which only the top bits are used.
const MULTIPLIER: u64 = 0x5851_f42d_4c95_7f2d;

fn branches(rounds: u64) {
    // SAFETY: it touches only the named registers, and never reaches a trap since `one` is 1.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "2: test {one}, {one}",
            ".rept 4", "jz 3f", ".endr",
            "jnz 4f",
            "3: ud2",
            "4: jmp 5f",
            "ud2",
            "5:", ".rept 3", "add {sum}, {sum}", ".endr",
            "dec {rounds}",
            "jnz 2b",
            one = in(reg) 1u64, sum = inout(reg) rounds => _, rounds = inout(reg) rounds => _,
            options(nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2: cmp {one}, #0",
            ".rept 4", "b.eq 3f", ".endr",
            "b.ne 4f",
            "3: udf #0",
            "4: b 5f",
            "udf #0",
            "5:", ".rept 3", "add {sum}, {sum}, {sum}", ".endr",
            "subs {rounds}, {rounds}, #1",
            "b.ne 2b",
            one = in(reg) 1u64, sum = inout(reg) rounds => _, rounds = inout(reg) rounds => _,
            options(nomem, nostack),
        );
    }
}

fn coin_flips(rounds: u64, seed: u64) {
    // SAFETY: it touches only the named registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "2: imul {state}, {multiplier}",
            "add {state}, 1",
            "js 3f",
            "nop",
            "3: dec {rounds}",
            "jnz 2b",
            multiplier = in(reg) MULTIPLIER, state = inout(reg) seed => _,
            rounds = inout(reg) rounds => _,
            options(nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2: mul {state}, {state}, {multiplier}",
            "adds {state}, {state}, #1",
            "b.mi 3f",
            "nop",
            "3: subs {rounds}, {rounds}, #1",
            "b.ne 2b",
            multiplier = in(reg) MULTIPLIER, state = inout(reg) seed => _,
            rounds = inout(reg) rounds => _,
            options(nomem, nostack),
        );
    }
}

/// Memory in which each link holds the address of the next, in one random cycle.
pub struct Chain {
    memory: MmapMut,
    links: u64,
    /// Where the last walk ended: starting afresh would find its first links in a cache.
    position: AtomicUsize,
}

impl Chain {
    /// Two cache lines, because some processors fetch lines in pairs.
    const LINK_BYTES: usize = 128;
    const HUGE_PAGE: usize = 2 << 20;

    pub fn new(bytes: usize, node: Option<u32>) -> std::io::Result<Chain> {
        let mut memory =
            MmapMut::map_anon(bytes.next_multiple_of(Self::HUGE_PAGE) + Self::HUGE_PAGE)?;
        if let Some(node) = node {
            crate::sys::bind_to_node(&mut memory, node)?;
        }
        // Huge pages keep page walks out of the latency. Without them it still works.
        if bytes > 64 << 10 {
            let _ = memory.advise(Advice::HugePage);
        }
        let skipped = memory.as_ptr().align_offset(Self::HUGE_PAGE);
        let start = memory[skipped..].as_ptr().expose_provenance();
        let links = memory[skipped..][..bytes].as_chunks_mut::<{ Self::LINK_BYTES }>().0;
        let mut random = 1u64;
        // Each link is spliced in after a random earlier one, which keeps a single cycle.
        for new in 0..links.len() {
            random = random.wrapping_mul(MULTIPLIER).wrapping_add(1);
            let earlier = (((random >> 32) * new as u64) >> 32) as usize;
            let next: [u8; 8] = *links[earlier].first_chunk().expect("a link holds an address");
            links[new][..8].copy_from_slice(&next);
            links[earlier][..8].copy_from_slice(&(start + new * Self::LINK_BYTES).to_ne_bytes());
        }
        assert!(!links.is_empty(), "a chain needs a link");
        let links = links.len() as u64;
        Ok(Chain { memory, links, position: AtomicUsize::new(start) })
    }

    pub fn bytes(&self) -> usize {
        self.links as usize * Self::LINK_BYTES
    }

    fn follow(&self, rounds: u64) {
        let mut link = self.position.load(Relaxed);
        debug_assert!(self.memory.as_ptr_range().contains(&std::ptr::without_provenance(link)));
        // SAFETY: `position` and every link hold the address of a link in `memory`.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "2: mov {link}, [{link}]",
                "dec {rounds}",
                "jnz 2b",
                link = inout(reg) link, rounds = inout(reg) rounds => _,
                options(readonly, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "2: ldr {link}, [{link}]",
                "subs {rounds}, {rounds}, #1",
                "b.ne 2b",
                link = inout(reg) link, rounds = inout(reg) rounds => _,
                options(readonly, nostack),
            );
        }
        self.position.store(link, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_chain_visits_every_link_before_it_repeats() {
        let chain = Chain::new(1000 * Chain::LINK_BYTES, None).unwrap();
        let visit = |_| {
            Work::Loads(1, &chain).run();
            chain.position.load(Relaxed)
        };
        assert_eq!((0..1000).map(visit).collect::<HashSet<_>>().len(), 1000);
    }
}
