//! Names for the addresses of one binary, kernel or JIT runtime.
//!
//! `rec` stores the part of each table that its samples touched, and `analyze` builds the same
//! tables from binaries that it finds. Names are kept mangled.

mod elf;
mod sieve;

use std::io::{self, BufRead};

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
    /// From the text of `/proc/kallsyms`. It is empty if the kernel hid the addresses.
    pub fn from_kallsyms(text: &[u8]) -> SymbolTable {
        SymbolTable::sift_kallsyms(text, &Wanted::all()).expect("a slice can always be read")
    }

    /// The same, holding no more in memory than what is wanted.
    pub fn sift_kallsyms(mut kallsyms: impl BufRead, wanted: &Wanted) -> io::Result<SymbolTable> {
        let (mut sieve, mut image, mut gap) = (Sieve::new(wanted), None, 0..0);
        // Each line waits for the next one. In a rising run that nothing wanted interrupts, as
        // most are, only the ends matter, and the rest need not be parsed.
        let (mut line, mut waiting, mut addresses) = (Vec::new(), Vec::new(), [u64::MAX; 3]);
        while kallsyms.read_until(b'\n', &mut line)? > 0 {
            let digits = &line[..memchr::memchr(b' ', &line).unwrap_or(0)];
            addresses = [addresses[1], addresses[2], hexadecimal(digits).unwrap_or(0)];
            let [before, at, after] = addresses;
            if !gap.contains(&before) {
                gap = wanted.gap_from(before);
            }
            if !(before < at && at < after && after < gap.end) {
                kernel_symbol(&waiting).into_iter().for_each(|symbol| sieve.offer(symbol));
            }
            std::mem::swap(&mut line, &mut waiting);
            line.clear();
            if waiting.ends_with(b" _stext\n") {
                image = Some(after);
            }
            // The kernel is slow to make this text. Its own image comes first, in order.
            let is_past = |start| start == 0 || wanted.lies_within(start..after);
            if !waiting.ends_with(b"]\n") && image.is_some_and(is_past) {
                break;
            }
        }
        kernel_symbol(&waiting).into_iter().for_each(|symbol| sieve.offer(symbol));
        let symbols = settle(sieve.kept(), wanted);
        Ok(SymbolTable { path: KERNEL.into(), symbols, ..Self::default() })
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
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    let append = |value: u64, &digit| Some(value << 4 | u64::from(char::from(digit).to_digit(16)?));
    (1..=16).contains(&digits.len()).then(|| digits.iter().try_fold(0, append))?
}

fn kernel_symbol(line: &[u8]) -> Option<Candidate<Vec<u8>>> {
    // The last symbol of a module would otherwise swallow whatever lies before the next one.
    const LONGEST_BYTES: u64 = 1 << 20;
    let mut words = line.split(u8::is_ascii_whitespace);
    let address = hexadecimal(words.next()?).filter(|&address| address != 0)?;
    let binding = match words.next()? {
        b"a" | b"A" => return None,
        b"w" | b"W" => 2,
        kind => u8::from(kind.first()?.is_ascii_lowercase()),
    };
    let limit = address.saturating_add(LONGEST_BYTES);
    Some(Candidate { address, size: 0, limit, binding, name: words.next()?.to_vec() })
}
