//! Picks, from symbols in any order, the few that name some addresses.
//!
//! A compiler's library has a million symbols, and the recorder has a few megabytes. Between two
//! wanted ranges only three things matter: the lowest symbol ends the one before, and the highest
//! or the farthest-reaching one names what follows.

use std::cmp::Reverse;
use std::ops::Range;

use super::Symbol;

/// The addresses, of the file's own, whose symbols are of interest.
pub struct Wanted(Vec<Range<u64>>);

impl Wanted {
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Wanted {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|later, kept| {
            let overlaps = later.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(later.end);
            }
            overlaps
        });
        Wanted(ranges)
    }

    pub fn all() -> Wanted {
        Wanted::new(std::iter::once(0..u64::MAX))
    }

    /// The index of the first range that ends after an address.
    fn next_after(&self, address: u64) -> usize {
        self.0.partition_point(|range| range.end <= address)
    }

    pub(super) fn touches(&self, address: u64, size: u64) -> bool {
        let next = self.0.get(self.next_after(address));
        next.is_some_and(|range| range.start < address.saturating_add(size))
    }

    /// From an address up to the next wanted one.
    pub(super) fn gap_from(&self, address: u64) -> Range<u64> {
        address..self.0.get(self.next_after(address)).map_or(u64::MAX, |range| range.start)
    }

    pub(super) fn lies_within(&self, span: Range<u64>) -> bool {
        let ends = self.0.first().zip(self.0.last());
        ends.is_none_or(|(first, last)| span.start <= first.start && last.end <= span.end)
    }
}

/// A symbol as its source gives it. Without a size it reaches to the next one, or to `limit`.
#[derive(Clone)]
pub(super) struct Candidate<Name> {
    pub address: u64,
    pub size: u64,
    pub limit: u64,
    /// Among aliases, the lowest wins; a global name has 0.
    pub binding: u8,
    pub name: Name,
}

impl<Name> Candidate<Name> {
    pub fn named<Other>(&self, name: Other) -> Candidate<Other> {
        let Candidate { address, size, limit, binding, .. } = *self;
        Candidate { address, size, limit, binding, name }
    }
}

/// The aliases that score highest so far.
struct Best<Name> {
    score: u64,
    aliases: Vec<Candidate<Name>>,
}

pub(super) struct Sieve<'a, Name> {
    wanted: &'a Wanted,
    inside: Vec<Candidate<Name>>,
    /// For the gap before each range and after the last.
    gaps: Vec<[Best<Name>; 3]>,
}

impl<'a, Name: Clone> Sieve<'a, Name> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let gap = |_| [(); 3].map(|()| Best { score: 0, aliases: Vec::new() });
        Sieve { wanted, inside: Vec::new(), gaps: (0..=wanted.0.len()).map(gap).collect() }
    }

    pub fn offer(&mut self, candidate: Candidate<Name>) {
        let Candidate { address, size, .. } = candidate;
        let index = self.wanted.next_after(address);
        if self.wanted.0.get(index).is_some_and(|range| range.start <= address) {
            return self.inside.push(candidate);
        }
        let reach = (size > 0).then(|| address.saturating_add(size));
        for (best, score) in self.gaps[index].iter_mut().zip([Some(!address), Some(address), reach])
        {
            if let Some(score) = score.filter(|&score| score >= best.score) {
                if score > std::mem::replace(&mut best.score, score) {
                    best.aliases.clear();
                }
                best.aliases.push(candidate.clone());
            }
        }
    }

    /// Some are there more than once.
    pub fn kept(mut self) -> Vec<Candidate<Name>> {
        self.inside.extend(self.gaps.into_iter().flatten().flat_map(|best| best.aliases));
        self.inside
    }
}

/// Picks one name for each address, drops labels inside functions, and gives the rest a size.
/// A candidate with an empty name only ends the one before it.
pub(super) fn settle(mut candidates: Vec<Candidate<Vec<u8>>>, wanted: &Wanted) -> Vec<Symbol> {
    candidates.sort_by(|a, b| {
        let rank = |c: &Candidate<Vec<u8>>| {
            let underscores = c.name.iter().take_while(|&&byte| byte == b'_').count();
            (c.name.is_empty(), c.size == 0, c.binding, underscores, Reverse(c.name.len()))
        };
        a.address.cmp(&b.address).then_with(|| (rank(a), &a.name).cmp(&(rank(b), &b.name)))
    });
    candidates.dedup_by(|later, kept| {
        later.address == kept.address || later.size == 0 && later.address - kept.address < kept.size
    });
    let symbol = |(index, candidate): (usize, &Candidate<Vec<u8>>)| {
        let next = candidates.get(index + 1).map_or(u64::MAX, |next| next.address);
        let reach = next.min(candidate.limit).saturating_sub(candidate.address);
        let size = if candidate.size == 0 { reach } else { candidate.size };
        (wanted.touches(candidate.address, size) && !candidate.name.is_empty()).then(|| Symbol {
            address: candidate.address,
            size,
            name: String::from_utf8_lossy(&candidate.name).into_owned(),
        })
    };
    candidates.iter().enumerate().filter_map(symbol).collect()
}
