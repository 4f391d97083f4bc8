//! What an event should count on known code, and what a wrong count suggests.

use std::io;
use std::os::fd::OwnedFd;

use pmulog_format::catalog::{CACHE_LEVELS, cache_level};
use pmulog_format::meta::{Meaning, SelfTest};

use crate::host::Host;
use crate::work::{Chain, Work, round};

/// An interrupt or a migration can spoil a run, but a wrong event is wrong every time.
const ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Check<'a> {
    /// What runs, in words.
    pub code: &'static str,
    work: Work<'a>,
    expected: u64,
    /// The counts that pass, as shares of `expected`.
    least: f64,
    most: f64,
}

/// The chains that stay in L1, L2, L3 and memory, as far as there are any.
pub type Chains<'a> = [Option<&'a Chain>; 4];

const LOAD_CODE: [&str; 4] = ["loads from L1", "loads from L2", "loads from L3", "loads from RAM"];

/// `None` if no code is known to produce this meaning. `rounds` sets the check's length.
pub fn check<'a>(meaning: Meaning, rounds: u64, chains: &Chains<'a>) -> Option<Check<'a>> {
    let looped = |each: u64, least, most| Check {
        code: "branch loop",
        work: Work::Branches(rounds),
        expected: each * rounds,
        least,
        most,
    };
    // Each interrupt adds about one instruction, so a small surplus is normal.
    let exact = |each| looped(each, 0.995, 1.02);
    Some(match meaning {
        Meaning::Instructions => exact(round::INSTRUCTIONS),
        Meaning::Branches => exact(round::BRANCHES),
        Meaning::TakenBranches => exact(round::TAKEN_CONDITIONAL + round::JUMPS),
        Meaning::Cycles => looped(round::LEAST_CYCLES, 0.5, f64::INFINITY),
        // Boost can run the core at several times the reference rate.
        Meaning::RefCycles => looped(round::LEAST_CYCLES, 0.1, f64::INFINITY),
        // These count in the kernel too, so the loop must be long beside the calls around it.
        Meaning::Aperf | Meaning::Mperf => check(Meaning::RefCycles, 10 * rounds, chains)?,
        Meaning::BranchMisses => Check {
            code: "random branches",
            work: Work::CoinFlips(rounds),
            expected: rounds / 2,
            least: 0.7,
            most: 1.8,
        },
        _ => return cache_check(meaning, rounds, chains),
    })
}

/// Hits and accesses come from the level's own chain, and misses from the next. The margins are
/// wide, because prefetches, page walks and other cores add to most such events.
fn cache_check<'a>(meaning: Meaning, rounds: u64, chains: &Chains<'a>) -> Option<Check<'a>> {
    let level = cache_level(meaning)? - 1;
    let [_, misses, _] = CACHE_LEVELS[level];
    let source = level + usize::from(meaning == misses);
    let work = Work::Loads(rounds, chains[source]?);
    Some(Check { code: LOAD_CODE[source], work, expected: rounds, least: 0.5, most: 4.0 })
}

/// Every kind of code, for an event whose meaning is not known.
pub fn every_work<'a>(rounds: u64, chains: &Chains<'a>) -> Vec<(&'static str, Work<'a>)> {
    let loads = LOAD_CODE
        .into_iter()
        .zip(chains)
        .filter_map(|(code, chain)| Some((code, Work::Loads(rounds, (*chain)?))));
    [("branch loop", Work::Branches(rounds)), ("random branches", Work::CoinFlips(rounds))]
        .into_iter()
        .chain(loads)
        .collect()
}

/// What the group's one event counts for `work` alone; `None` if it gets no counter.
pub fn measure(host: &Host, group: &[OwnedFd], work: Work) -> io::Result<Option<u64>> {
    let count = |work| {
        Ok::<_, io::Error>(
            host.kernel.count(group, work)?.and_then(|values| values.first().copied()),
        )
    };
    // The first run warms caches and predictors. The second counts only the calls around the code.
    count(work.with_rounds(work.warming_rounds()))?;
    let (around, all) = (count(work.with_rounds(0))?, count(work)?);
    Ok(around.zip(all).map(|(around, all)| all.saturating_sub(around)))
}

impl Check<'_> {
    /// An event that others share can only be held to a minimum.
    pub fn shared(self) -> Self {
        Check { most: f64::INFINITY, ..self }
    }

    pub fn is_minimum(&self) -> bool {
        self.most.is_infinite()
    }

    pub fn run(&self, host: &Host, group: &[OwnedFd]) -> io::Result<Option<SelfTest>> {
        let mut outcome = None;
        for _ in 0..ATTEMPTS {
            let Some(counted) = measure(host, group, self.work)? else { continue };
            let share = counted as f64 / self.expected as f64;
            let passed = (self.least..=self.most).contains(&share);
            let diagnosis = (!passed).then(|| self.diagnose(counted));
            outcome = Some(SelfTest { passed, expected: self.expected, counted, diagnosis });
            if passed {
                break;
            }
        }
        Ok(outcome)
    }

    fn diagnose(&self, counted: u64) -> String {
        let share = counted as f64 / self.expected as f64;
        if counted == 0 {
            "counts nothing".into()
        } else if let Some(kind) = resemblance(self.work, counted) {
            format!("counts {kind}")
        } else if share < 0.01 {
            "counts almost nothing, as a virtual PMU does that is not wired to the hardware".into()
        } else {
            format!("counts {share:.2} times what it should")
        }
    }
}

/// What has this count in the branch loop.
pub fn resemblance(work: Work, counted: u64) -> Option<&'static str> {
    use round::*;
    let Work::Branches(rounds) = work else { return None };
    let kinds = [
        (INSTRUCTIONS, "instructions"),
        (BRANCHES, "all branches"),
        (TAKEN_CONDITIONAL + JUMPS, "only taken branches"),
        (TAKEN_CONDITIONAL + NEVER_TAKEN, "only conditional branches"),
        (TAKEN_CONDITIONAL, "only taken conditional branches"),
        (NEVER_TAKEN, "only branches that are not taken"),
        (JUMPS, "only unconditional branches"),
    ];
    let near = |each: u64| counted.abs_diff(each * rounds) <= each * rounds / 50;
    kinds.into_iter().find(|kind| near(kind.0)).map(|kind| kind.1)
}
