//! Reads the symbols of what was touched. Names come from the very build that ran, or not at all.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pmulog_format::symbols::{SymbolTable, Wanted};

use super::binary::VDSO;
use super::{Binary, DATA_BLOCK_BYTES, Spot, Touched};
use crate::session::os;

/// One build, which may have been found under several paths.
#[derive(Default)]
struct Build {
    copies: Vec<Arc<Binary>>,
    spots: Vec<Spot>,
}

impl Touched {
    /// One at a time, so that memory holds only one file's symbols. An error says whose names are
    /// missing, and why.
    pub fn tables(self) -> impl Iterator<Item = Result<SymbolTable>> {
        let mut builds: BTreeMap<_, Build> = BTreeMap::new();
        for (binary, spots) in self.binaries.into_values() {
            let build_id = binary.build_id().to_vec();
            let file = build_id.is_empty().then(|| (binary.path.clone(), binary.inode));
            let build = builds.entry((file, build_id)).or_default();
            build.spots.extend(spots);
            build.copies.push(binary);
        }
        let addresses: Vec<u64> = self.kernel.into_iter().collect();
        let kernel = (!addresses.is_empty()).then_some(addresses).into_iter().map(kernel_table);
        builds.into_values().filter_map(|build| build.table()).chain(kernel)
    }
}

/// A return address is named by the instruction before it.
fn around_code(address: u64) -> Range<u64> {
    address.saturating_sub(1)..address.saturating_add(1)
}

fn kernel_table(addresses: Vec<u64>) -> Result<SymbolTable> {
    let read = || {
        let kallsyms = BufReader::with_capacity(1 << 16, File::open("/proc/kallsyms")?);
        let wanted = Wanted::new(addresses.into_iter().map(around_code));
        let table = SymbolTable::sift_kallsyms(kallsyms, &wanted)?;
        ensure!(!table.symbols.is_empty(), "kernel.kptr_restrict hides them from this user");
        Ok(table)
    };
    read().context("The kernel's names were not stored")
}

impl Build {
    fn table(&self) -> Option<Result<SymbolTable>> {
        let binary = self.copies.iter().find(|copy| copy.is_located()).unwrap_or(&self.copies[0]);
        let table = if binary.path == VDSO {
            self.of_elf(io::Cursor::new(os::vdso()?), &[])
        } else if let Some(pid) = binary.jit_of {
            // A reader could not tell apart the lists of two processes that had one pid.
            (self.copies.len() == 1).then(|| self.of_jit(pid, binary.open()?))?
        } else if binary.may_be_jit() && !binary.is_located() {
            return None;
        } else if binary.build_id().is_empty()
            && self.copies.iter().any(|copy| copy.was_overwritten())
        {
            // Without a build id, a reader could not tell this file from the one that it overwrote.
            Err(anyhow::anyhow!("it was overwritten, or is gone"))
        } else {
            binary.open().and_then(|file| self.of_elf(file, binary.build_id()))
        };
        // A mapping of this inode that has no build id may be of an earlier file.
        let inode = if binary.build_id().is_empty() { binary.inode } else { 0 };
        let path = binary.path.clone();
        let table = table.map(|table| SymbolTable { path, inode, ..table });
        Some(table.with_context(|| format!("The names in {} were not stored", binary.path)))
    }

    /// `bias` gives what to subtract from a spot's distance.
    fn wanted(&self, bias: impl Fn(&Spot) -> Option<u64>) -> Wanted {
        Wanted::new(self.spots.iter().filter_map(|spot| {
            let address = spot.distance.wrapping_sub(bias(spot)?);
            Some(match spot.is_data {
                true => address..address.saturating_add(DATA_BLOCK_BYTES),
                false => around_code(address),
            })
        }))
    }

    fn of_elf(&self, mut file: impl Read + Seek, build_id: &[u8]) -> Result<SymbolTable> {
        let mut table = SymbolTable::outline_elf(&mut file)?;
        ensure!(build_id.is_empty() || table.build_id == build_id, "it was overwritten");
        let wanted = self.wanted(|spot| table.load_bias(0, spot.offset, spot.executable));
        let separate = debug_file(&table.build_id);
        table.symbols = match separate.and_then(|it| SymbolTable::elf_symbols(it, &wanted).ok()) {
            Some(symbols) if !symbols.is_empty() => symbols,
            _ => SymbolTable::elf_symbols(file, &wanted)?,
        };
        Ok(table)
    }

    /// A list grows for as long as its JIT runs, so it is sifted a piece at a time.
    fn of_jit(&self, pid: u32, file: File) -> Result<SymbolTable> {
        const PIECE_BYTES: u64 = 1 << 20;
        const LONGEST_BYTES: u64 = 1 << 30;
        let (wanted, length) = (self.wanted(|_| Some(0)), file.metadata()?.len());
        ensure!(length <= LONGEST_BYTES, "it is longer than 1 GiB");
        let (mut list, mut piece) = (BufReader::new(file.take(length)), Vec::new());
        let mut symbols = BTreeMap::new();
        while list.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
            list.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut piece)?;
            let mut table = SymbolTable::from_perf_map(pid, &piece);
            table.keep(&wanted);
            symbols.extend(table.symbols.into_iter().map(|symbol| (symbol.address, symbol)));
            piece.clear();
        }
        let symbols = symbols.into_values().collect();
        Ok(SymbolTable { pid: Some(pid), symbols, ..SymbolTable::default() })
    }
}

/// Where distributions install the symbols that they strip.
fn debug_file(build_id: &[u8]) -> Option<File> {
    let (first, rest) = build_id.split_first()?;
    File::open(format!("/usr/lib/debug/.build-id/{first:02x}/{}.debug", hex::encode(rest))).ok()
}
