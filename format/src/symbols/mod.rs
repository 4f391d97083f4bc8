//! Names for the addresses of one binary, kernel or JIT runtime.
//!
//! `rec` stores the part of each table that its samples touched, and `analyze` builds the same
//! tables from binaries that it finds. Names are kept mangled.

mod elf;

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The `path` of the table that names the kernel's and its modules' addresses.
pub const KERNEL: &str = "[kernel.kallsyms]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SymbolTable {
    /// As in the mappings that it serves.
    pub path: String,
    /// Empty if the file has none.
    #[serde(with = "hex")]
    pub build_id: Vec<u8>,
    /// For a file whose mappings carry no build id; 0 if unknown.
    pub inode: u64,
    /// For a JIT's table, the process whose anonymous memory it names.
    pub pid: Option<u32>,
    /// Empty where symbols have run-time addresses, as the kernel's and a JIT's do.
    pub segments: Vec<Segment>,
    /// In the order of address, with one name for each.
    pub symbols: Vec<Symbol>,
}

/// A loadable part of an ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub file_bytes: u64,
    pub memory_bytes: u64,
    pub executable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
    pub name: String,
}

/// A symbol as its source gives it. Without a size it reaches to the next one, or to `limit`.
struct Candidate<'a> {
    address: u64,
    size: u64,
    limit: u64,
    /// Among aliases, the lowest wins: global, then local, then weak.
    binding: u8,
    name: &'a [u8],
}

impl SymbolTable {
    /// From the text of `/proc/kallsyms`. It is empty if the kernel hid the addresses.
    pub fn from_kallsyms(text: &[u8]) -> SymbolTable {
        // The last symbol of a module would otherwise swallow whatever lies before the next one.
        const LONGEST_BYTES: u64 = 1 << 20;
        let candidates = text.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut words = line.split(u8::is_ascii_whitespace);
            let address = hexadecimal(words.next()?).filter(|&address| address != 0)?;
            let binding = match words.next()? {
                b"a" | b"A" => return None,
                b"w" | b"W" => 2,
                kind => u8::from(kind.first()?.is_ascii_lowercase()),
            };
            let limit = address.saturating_add(LONGEST_BYTES);
            Some(Candidate { address, size: 0, limit, binding, name: words.next()? })
        });
        SymbolTable {
            path: KERNEL.into(),
            symbols: settle(candidates.collect(), &Wanted::all()),
            ..Self::default()
        }
    }

    /// From the text of `/tmp/perf-PID.map`: address, size and name. A later line replaces an
    /// earlier one of the same address.
    pub fn from_perf_map(pid: u32, text: &[u8]) -> SymbolTable {
        let lines = text.rsplit(|&byte| byte == b'\n').filter_map(|line| {
            let mut words = line.trim_ascii().splitn(3, |&byte| byte == b' ');
            let (address, size) = (hexadecimal(words.next()?)?, hexadecimal(words.next()?)?);
            Some(Symbol {
                address,
                size,
                name: String::from_utf8_lossy(words.next()?).into_owned(),
            })
        });
        let mut symbols: Vec<Symbol> = lines.collect();
        symbols.sort_by_key(|symbol| symbol.address);
        symbols.dedup_by_key(|symbol| symbol.address);
        SymbolTable { pid: Some(pid), symbols, ..Self::default() }
    }

    /// What to subtract from a run-time address to get the file's own address, given one mapping
    /// of the file. It holds for the whole of that load, `.bss` included.
    pub fn load_bias(&self, start: u64, offset: u64, executable: bool) -> Option<u64> {
        // A mapping starts on a page, and so up to a page before its segment; and two segments may
        // share that page of the file.
        const LARGEST_PAGE_BYTES: u64 = 1 << 16;
        let segment = self
            .segments
            .iter()
            .filter(|segment| segment.executable || !executable)
            .filter(|segment| offset < segment.offset.saturating_add(segment.file_bytes))
            .filter(|segment| segment.offset.saturating_sub(offset) < LARGEST_PAGE_BYTES)
            .min_by_key(|segment| (segment.executable != executable, segment.offset))?;
        Some(start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// The index in `symbols` of the one that covers an address of the file's own.
    pub fn find(&self, address: u64) -> Option<usize> {
        let index =
            self.symbols.partition_point(|symbol| symbol.address <= address).checked_sub(1)?;
        let symbol = &self.symbols[index];
        (address - symbol.address < symbol.size).then_some(index)
    }

    pub fn keep(&mut self, wanted: &Wanted) {
        self.symbols.retain(|symbol| wanted.touches(symbol.address, symbol.size));
    }
}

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

    fn all() -> Wanted {
        Wanted::new(std::iter::once(0..u64::MAX))
    }

    fn touches(&self, address: u64, size: u64) -> bool {
        let next = self.0.get(self.0.partition_point(|range| range.end <= address));
        next.is_some_and(|range| range.start < address.saturating_add(size))
    }
}

fn hexadecimal(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
}

/// Picks one name for each address, drops labels inside functions, and gives the rest a size.
fn settle(mut candidates: Vec<Candidate>, wanted: &Wanted) -> Vec<Symbol> {
    candidates.sort_by(|a, b| {
        let rank = |c: &Candidate| {
            let underscores = c.name.iter().take_while(|&&byte| byte == b'_').count();
            (c.size == 0, c.binding, underscores, Reverse(c.name.len()))
        };
        a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b)))
    });
    candidates.dedup_by(|later, kept| {
        later.address == kept.address || later.size == 0 && later.address - kept.address < kept.size
    });
    let symbol = |(index, candidate): (usize, &Candidate)| {
        let next = candidates.get(index + 1).map_or(u64::MAX, |next| next.address);
        let reach = next.min(candidate.limit).saturating_sub(candidate.address);
        let size = if candidate.size == 0 { reach } else { candidate.size };
        wanted.touches(candidate.address, size).then(|| Symbol {
            address: candidate.address,
            size,
            name: String::from_utf8_lossy(candidate.name).into_owned(),
        })
    };
    candidates.iter().enumerate().filter_map(symbol).collect()
}
