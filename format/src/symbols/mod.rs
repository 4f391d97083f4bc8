//! Names for the addresses of one binary, kernel or JIT runtime.
//!
//! `rec` stores the part of each table that its samples touched, and `analyze` builds the same
//! tables from binaries that it finds. Names are kept mangled.

mod elf;
mod kernel;
mod sieve;

use serde::{Deserialize, Serialize};

pub use sieve::Wanted;
use sieve::{Candidate, Sieve, settle};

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

impl SymbolTable {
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
            // Code may be mapped along with all that comes before it in the file.
            .filter(|it| executable || it.offset.saturating_sub(offset) < LARGEST_PAGE_BYTES)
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

fn hexadecimal(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
}
