//! The build id, segments and symbols of an ELF file, reading only the parts that hold them.

use std::io::{Read, Seek};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, ReadCache, ReadRef, StringTable, elf};

use super::{Candidate, Segment, Symbol, SymbolTable, Wanted, settle};
use crate::Result;

type Elf32 = elf::FileHeader32<Endianness>;
type Elf64 = elf::FileHeader64<Endianness>;

impl SymbolTable {
    /// The functions and global data of an ELF file. `path` and `inode` are left for the caller.
    pub fn from_elf(bytes: &[u8]) -> Result<SymbolTable> {
        Ok(SymbolTable { symbols: symbols(bytes, &Wanted::all())?, ..outline(bytes)? })
    }

    /// Only the build id and the segments.
    pub fn outline_elf(file: impl Read + Seek) -> Result<SymbolTable> {
        outline(&ReadCache::new(file))
    }

    pub fn elf_symbols(file: impl Read + Seek, wanted: &Wanted) -> Result<Vec<Symbol>> {
        symbols(&ReadCache::new(file), wanted)
    }
}

fn outline<'a>(data: impl ReadRef<'a>) -> Result<SymbolTable> {
    match FileKind::parse(data)? {
        FileKind::Elf32 => outline_of(Elf32::parse(data)?, data),
        _ => outline_of(Elf64::parse(data)?, data),
    }
}

fn symbols<'a>(data: impl ReadRef<'a>, wanted: &Wanted) -> Result<Vec<Symbol>> {
    let candidates = match FileKind::parse(data)? {
        FileKind::Elf32 => candidates(Elf32::parse(data)?, data)?,
        _ => candidates(Elf64::parse(data)?, data)?,
    };
    Ok(settle(candidates, wanted))
}

fn outline_of<'a>(
    header: &'a impl FileHeader<Endian = Endianness>,
    data: impl ReadRef<'a>,
) -> Result<SymbolTable> {
    let (endian, mut table) = (header.endian()?, SymbolTable::default());
    for segment in header.program_headers(endian, data)? {
        if segment.p_type(endian) == elf::PT_LOAD {
            table.segments.push(Segment {
                offset: segment.p_offset(endian).into(),
                address: segment.p_vaddr(endian).into(),
                file_bytes: segment.p_filesz(endian).into(),
                memory_bytes: segment.p_memsz(endian).into(),
                executable: segment.p_flags(endian) & elf::PF_X != 0,
            });
        }
    }
    let in_segments = header.program_headers(endian, data)?.iter().map(|it| it.notes(endian, data));
    // A file of debugging information keeps its notes, but not always where its segments say.
    let sections =
        std::iter::once_with(|| header.section_headers(endian, data)).flatten().flatten();
    let notes = in_segments.chain(sections.map(|it| it.notes(endian, data))).flatten().flatten();
    let build_id = notes.flat_map(|notes| notes.map_while(|note| note.ok())).find(|note| {
        note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
    });
    table.build_id = build_id.map(|note| note.desc().to_vec()).unwrap_or_default();
    Ok(table)
}

fn candidates<'a>(
    header: &'a impl FileHeader<Endian = Endianness>,
    data: impl ReadRef<'a>,
) -> Result<Vec<Candidate<'a>>> {
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let thumb_bit = u64::from(header.e_machine(endian) == elf::EM_ARM);
    let mut candidates = Vec::new();
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let table = sections.symbols(endian, data, kind)?;
        if table.is_empty() {
            continue;
        }
        // All the names at once: a reader would otherwise fetch each one alone.
        let names = sections.section(table.string_section())?.data(endian, data)?;
        let names = StringTable::new(names, 0, names.len() as u64);
        candidates.extend(table.enumerate().filter_map(|(index, symbol)| {
            let section =
                sections.section(table.symbol_section(endian, symbol, index).ok()??).ok()?;
            let is_code = section.sh_flags(endian).into() & u64::from(elf::SHF_EXECINSTR) != 0;
            let name = symbol.name(endian, names).ok().filter(|name| !name.is_empty())?;
            let (value, size): (u64, u64) =
                (symbol.st_value(endian).into(), symbol.st_size(endian).into());
            let address = match symbol.st_type() {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => value & !thumb_bit,
                elf::STT_OBJECT | elf::STT_COMMON if size > 0 => value,
                // Hand-written assembly has untyped labels; Arm's `$x` and `$d` are not names.
                elf::STT_NOTYPE if is_code && name[0] != b'$' => value,
                _ => return None,
            };
            let binding = if symbol.is_weak() { 2 } else { u8::from(symbol.is_local()) };
            let start: u64 = section.sh_addr(endian).into();
            let limit = start.saturating_add(section.sh_size(endian).into());
            Some(Candidate { address, size, limit, binding, name })
        }));
    }
    Ok(candidates)
}
