//! The build id, segments and symbols of an ELF file, reading only the parts that hold them.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, ReadCache, ReadRef, elf};

use super::{Candidate, Segment, Sieve, Symbol, SymbolTable, Wanted, settle};
use crate::{Error, Result, limits};

type Elf32 = elf::FileHeader32<Endianness>;
type Elf64 = elf::FileHeader64<Endianness>;

impl SymbolTable {
    /// The functions and global data of an ELF file. `path` and `inode` are left for the caller.
    pub fn from_elf(bytes: &[u8]) -> Result<SymbolTable> {
        let symbols = SymbolTable::elf_symbols(io::Cursor::new(bytes), &Wanted::all())?;
        Ok(SymbolTable { symbols, ..outline(bytes)? })
    }

    /// Only the build id and the segments.
    pub fn outline_elf(file: impl Read + Seek) -> Result<SymbolTable> {
        outline(&ReadCache::new(file))
    }

    /// It holds no more in memory than what is wanted.
    pub fn elf_symbols(mut file: impl Read + Seek, wanted: &Wanted) -> Result<Vec<Symbol>> {
        let mut sieve = Sieve::new(wanted);
        match FileKind::parse(&ReadCache::new(&mut file))? {
            FileKind::Elf32 => offer_all::<Elf32>(&mut file, &mut sieve)?,
            _ => offer_all::<Elf64>(&mut file, &mut sieve)?,
        }
        Ok(settle(with_names(file, sieve.kept())?, wanted))
    }
}

fn outline<'a>(data: impl ReadRef<'a>) -> Result<SymbolTable> {
    match FileKind::parse(data)? {
        FileKind::Elf32 => outline_of(Elf32::parse(data)?, data),
        _ => outline_of(Elf64::parse(data)?, data),
    }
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

/// A candidate's name is, so far, its offset in the file.
fn offer_all<Elf: FileHeader<Endian = Endianness>>(
    file: &mut (impl Read + Seek),
    sieve: &mut Sieve<u64>,
) -> Result<()> {
    const SYMBOLS_AT_ONCE: usize = 4096;
    let (endian, is_arm32, sections) = {
        let data = &ReadCache::new(&mut *file);
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.section_headers(endian, data)?.to_vec();
        (endian, header.e_machine(endian) == elf::EM_ARM, sections)
    };
    let candidate = |symbol: &Elf::Sym, names: &Elf::SectionHeader| {
        let index = Some(symbol.st_shndx(endian)).filter(|it| (1..elf::SHN_LORESERVE).contains(it));
        let section = sections.get(usize::from(index?))?;
        let is_code = section.sh_flags(endian).into() & u64::from(elf::SHF_EXECINSTR) != 0;
        let (value, size): (u64, u64) =
            (symbol.st_value(endian).into(), symbol.st_size(endian).into());
        let address = match symbol.st_type() {
            // The low bit marks Thumb code.
            elf::STT_FUNC | elf::STT_GNU_IFUNC => value & !u64::from(is_arm32),
            elf::STT_OBJECT | elf::STT_COMMON if size > 0 => value,
            // Hand-written assembly has untyped labels.
            elf::STT_NOTYPE if is_code => value,
            _ => return None,
        };
        // A weak name is still the one that callers use, and a local alias is not.
        let binding = if symbol.is_local() { 2 } else { u8::from(symbol.is_weak()) };
        let start: u64 = section.sh_addr(endian).into();
        let limit = start.saturating_add(section.sh_size(endian).into());
        let name = u64::from(symbol.st_name(endian)).checked_add(names.sh_offset(endian).into())?;
        Some(Candidate { address, size, limit, binding, name })
    };
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Some(table) = sections.iter().find(|it| it.sh_type(endian) == kind) else { continue };
        let Some(names) = sections.get(table.sh_link(endian) as usize) else { continue };
        let mut left = limits::check("a symbol table", table.sh_size(endian).into(), 1 << 30)?;
        file.seek(SeekFrom::Start(table.sh_offset(endian).into())).map_err(Error::Io)?;
        let mut piece = vec![0; left.min(SYMBOLS_AT_ONCE * size_of::<Elf::Sym>())];
        while left > 0 {
            piece.truncate(left);
            file.read_exact(&mut piece).map_err(Error::Io)?;
            left -= piece.len();
            let symbols = object::slice_from_all_bytes::<Elf::Sym>(&piece).unwrap_or_default();
            symbols.iter().filter_map(|it| candidate(it, names)).for_each(|it| sieve.offer(it));
        }
    }
    Ok(())
}

fn with_names(
    file: impl Read + Seek,
    mut candidates: Vec<Candidate<u64>>,
) -> Result<Vec<Candidate<Vec<u8>>>> {
    const LONGEST_NAME_BYTES: u64 = 1 << 16;
    candidates.sort_unstable_by_key(|candidate| candidate.name);
    let mut file = BufReader::with_capacity(1024, file);
    let mut position = file.stream_position().map_err(Error::Io)?;
    let mut read = |offset: u64| {
        let mut name = Vec::new();
        file.seek_relative(offset.wrapping_sub(position) as i64)?;
        position = offset + file.by_ref().take(LONGEST_NAME_BYTES).read_until(0, &mut name)? as u64;
        name.pop();
        // Arm's `$x` and `$d` mark code and data, and are not names.
        if matches!(name[..], [b'$', _] | [b'$', _, b'.', ..]) {
            name.clear();
        }
        Ok(name)
    };
    candidates
        .iter()
        .map(|it| read(it.name).map(|name| it.named(name)).map_err(Error::Io))
        .collect()
}
