//! Names for the addresses of one binary, kernel or JIT runtime.
//!
//! `rec` stores the part of each table that its samples touched, and `analyze` builds the same
//! tables from binaries that it finds. Names are kept mangled.

use std::cmp::Reverse;

use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};
use serde::{Deserialize, Serialize};

use crate::Result;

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
    /// The functions and global data of an ELF file. `path` and `inode` are left for the caller.
    pub fn from_elf(bytes: &[u8]) -> Result<SymbolTable> {
        match FileKind::parse(bytes)? {
            FileKind::Elf32 => from_elf::<elf::FileHeader32<Endianness>>(bytes),
            _ => from_elf::<elf::FileHeader64<Endianness>>(bytes),
        }
    }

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
            symbols: settle(candidates.collect()),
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

    /// Keeps only the symbols that cover one of these addresses of the file's own.
    pub fn keep(&mut self, addresses: impl IntoIterator<Item = u64>) {
        let mut used = vec![false; self.symbols.len()];
        addresses.into_iter().filter_map(|at| self.find(at)).for_each(|index| used[index] = true);
        let mut used = used.into_iter();
        self.symbols.retain(|_| used.next() == Some(true));
    }
}

fn hexadecimal(word: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()
}

fn from_elf<Elf: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Result<SymbolTable> {
    let file = ElfFile::<Elf>::parse(bytes)?;
    let endian = file.endian();
    let loadable =
        file.elf_program_headers().iter().filter(|header| header.p_type(endian) == elf::PT_LOAD);
    let segments = loadable.map(|header| Segment {
        offset: header.p_offset(endian).into(),
        address: header.p_vaddr(endian).into(),
        file_bytes: header.p_filesz(endian).into(),
        memory_bytes: header.p_memsz(endian).into(),
        executable: header.p_flags(endian) & elf::PF_X != 0,
    });
    let thumb_bit = u64::from(file.architecture() == object::Architecture::Arm);
    let candidates = file.symbols().chain(file.dynamic_symbols()).filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?;
        let address = match symbol.kind() {
            SymbolKind::Text => symbol.address() & !thumb_bit,
            SymbolKind::Data if symbol.size() > 0 => symbol.address(),
            // Hand-written assembly has untyped labels; Arm's `$x` and `$d` are not names.
            SymbolKind::Unknown
                if section.kind() == object::SectionKind::Text && name[0] != b'$' =>
            {
                symbol.address()
            }
            _ => return None,
        };
        let binding = if symbol.is_weak() { 2 } else { u8::from(symbol.is_local()) };
        let limit = section.address().saturating_add(section.size());
        Some(Candidate { address, size: symbol.size(), limit, binding, name })
    });
    Ok(SymbolTable {
        build_id: file.build_id()?.unwrap_or_default().to_vec(),
        segments: segments.collect(),
        symbols: settle(candidates.collect()),
        ..SymbolTable::default()
    })
}

/// Picks one name for each address, drops labels inside functions, and gives the rest a size.
fn settle(mut candidates: Vec<Candidate>) -> Vec<Symbol> {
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
        Symbol {
            address: candidate.address,
            size: if candidate.size == 0 { reach } else { candidate.size },
            name: String::from_utf8_lossy(candidate.name).into_owned(),
        }
    };
    candidates.iter().enumerate().map(symbol).collect()
}
