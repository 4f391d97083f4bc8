//! The symbol at an address of a mapping: from the recording, else from a file of the same build,
//! and never from another build.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use pmulog_format::chunk::Mapping;
use pmulog_format::symbols::{KERNEL, Symbol, SymbolTable};
use rustc_hash::FxHashMap;

use super::binaries::{Binaries, map_plain, read_elf};
use super::{Mapped, Spaces, kernel};
use crate::tables::{SymbolRow, content_id};

/// What shows that a file without a build id is still the one that was recorded.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub same_host: bool,
    pub kernel: Option<String>,
    /// When the recording began or, failing that, was written: nanoseconds since 1970.
    pub wall_ns: i64,
}

/// A file, the kernel, or the code that one process generated.
struct Object {
    /// The first of its mappings.
    mapping: u32,
    id: i64,
    table: OnceLock<Option<SymbolTable>>,
    /// The symbols' addresses alone, which are searched far faster than the symbols.
    starts: OnceLock<Vec<u64>>,
}

/// What naming the addresses of one mapping takes, worked out once.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    object: u32,
    object_id: i64,
    symbols: &'a [Symbol],
    starts: &'a [u64],
    /// An address less these is the file's own address, and the offset that an unnamed one shows.
    bias: u64,
    base: u64,
}

impl Scope<'_> {
    /// The symbol at an address, and its id.
    #[inline]
    pub fn named(&self, address: u64) -> Option<(SymbolKey, i64)> {
        let address = address.wrapping_sub(self.bias);
        let index = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        let key = SymbolKey::Named { object: self.object, index: index as u32 };
        (address - self.starts[index] < self.symbols[index].size)
            .then(|| (key, mix(self.object_id, self.starts[index])))
    }

    #[inline]
    pub fn code(&self, address: u64) -> (SymbolKey, i64) {
        let offset = address.wrapping_sub(self.base);
        self.named(address).unwrap_or_else(|| {
            (SymbolKey::Unnamed { object: self.object, offset }, mix(!self.object_id, offset))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SymbolKey {
    Unmapped,
    Unnamed { object: u32, offset: u64 },
    Named { object: u32, index: u32 },
}

pub struct Names {
    pub spaces: Spaces,
    object_of: Vec<u32>,
    objects: Vec<Object>,
    origin: Origin,
    binaries: Arc<Binaries>,
}

fn is_anonymous(mapping: &Mapping) -> bool {
    let path = &mapping.path;
    path.is_empty()
        || ["//anon", "[anon", "[heap]", "/memfd:", "/dev/zero"].iter().any(|p| path.starts_with(p))
}

/// What mappings with the same names have in common.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Kernel,
    Generated(u32),
    Build(&'a [u8]),
    File(&'a str, u64),
}

impl<'a> Identity<'a> {
    fn of(Mapped { pid, mapping, .. }: Mapped<'a>) -> Self {
        match pid {
            None => Identity::Kernel,
            Some(pid) if is_anonymous(mapping) => Identity::Generated(pid),
            Some(_) if mapping.build_id.is_empty() => Identity::File(&mapping.path, mapping.inode),
            Some(_) => Identity::Build(&mapping.build_id),
        }
    }

    fn served_by(table: &'a SymbolTable) -> Vec<Self> {
        match table.pid {
            Some(pid) => vec![Identity::Generated(pid)],
            None if table.path == KERNEL => vec![Identity::Kernel],
            None => {
                vec![Identity::Build(&table.build_id), Identity::File(&table.path, table.inode)]
            }
        }
    }
}

impl Names {
    pub fn new(
        spaces: Spaces,
        stored: &[SymbolTable],
        origin: Origin,
        binaries: Arc<Binaries>,
    ) -> Names {
        let mut tables: FxHashMap<Identity, SymbolTable> = FxHashMap::default();
        for table in stored {
            for identity in Identity::served_by(table) {
                // A long recording stores more of a table as it sees more.
                let merged = tables
                    .entry(identity)
                    .or_insert_with(|| SymbolTable { symbols: Vec::new(), ..table.clone() });
                merged.symbols.extend_from_slice(&table.symbols);
            }
        }
        let (mut objects, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut object_of = Vec::new();
        for (mapping, mapped) in (0..).zip(spaces.iter()) {
            object_of.push(*numbers.entry(Identity::of(mapped)).or_insert_with_key(|identity| {
                let table = tables.remove(identity).map_or_else(OnceLock::new, |mut table| {
                    table.symbols.sort_by_key(|symbol| symbol.address);
                    table.symbols.dedup_by_key(|symbol| symbol.address);
                    Some(table).into()
                });
                objects.push(Object {
                    mapping,
                    id: content_id(identity),
                    table,
                    starts: OnceLock::new(),
                });
                objects.len() as u32 - 1
            }));
        }
        drop(numbers);
        Names { spaces, object_of, objects, origin, binaries }
    }

    fn table(&self, object: u32) -> Option<&SymbolTable> {
        let object = &self.objects[object as usize];
        object.table.get_or_init(|| self.load(self.spaces.get(object.mapping))).as_ref()
    }

    fn load(&self, mapped: Mapped) -> Option<SymbolTable> {
        match Identity::of(mapped) {
            Identity::Kernel => {
                let mut mappings = self.spaces.iter().map(|mapped| mapped.mapping);
                let kernel = mappings.find(|mapping| mapping.path.starts_with(KERNEL))?;
                kernel::table(kernel, &self.origin, &self.binaries)
            }
            Identity::Generated(pid) => {
                let path = format!("/tmp/perf-{pid}.map");
                let text = self.origin.same_host.then(|| map_plain(path.as_ref()))??;
                Some(SymbolTable::from_perf_map(pid, &text))
            }
            Identity::Build(build_id) => self.binaries.table(build_id, &mapped.mapping.path),
            Identity::File(path, inode) => {
                let file = fs::metadata(path).ok().filter(|_| self.origin.same_host)?;
                let changed_ns =
                    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec());
                let unchanged =
                    changed_ns <= self.origin.wall_ns && (inode == 0 || inode == file.ino());
                let table = unchanged.then(|| read_elf(path.as_ref()))??;
                self.binaries.table(&table.build_id, path).or(Some(table))
            }
        }
    }

    pub fn scope(&self, mapping: u32) -> Scope<'_> {
        let (number, Mapped { pid, mapping, .. }) =
            (self.object_of[mapping as usize], self.spaces.get(mapping));
        let object = &self.objects[number as usize];
        let placed =
            self.table(number).and_then(|table| Some((&table.symbols[..], bias(table, mapping)?)));
        let (symbols, bias) = placed.unwrap_or_default();
        let starts = placed.map(|_| {
            &object.starts.get_or_init(|| symbols.iter().map(|symbol| symbol.address).collect())[..]
        });
        let base = if pid.is_none() || is_anonymous(mapping) {
            0
        } else {
            mapping.start.wrapping_sub(mapping.offset)
        };
        Scope {
            object: number,
            object_id: object.id,
            symbols,
            starts: starts.unwrap_or_default(),
            bias,
            base,
        }
    }

    /// The mapping whose file may have a variable in `mapping`. A file's `.bss` is anonymous memory
    /// just above it, and its data can lie anywhere relative to its offset, so the reckoning starts
    /// from the nearest code below.
    pub fn data_anchor(&self, mapping: u32, pid: u32, time_ns: u64) -> Option<u32> {
        const MOST_MAPPINGS_OF_A_FILE: usize = 12;
        let data = self.spaces.get(mapping);
        if data.pid.is_none() {
            return Some(mapping);
        }
        let mut address = data.mapping.start;
        for _ in 0..MOST_MAPPINGS_OF_A_FILE {
            let found = self.spaces.find(pid, time_ns, address);
            let mapped = found.mapping.map(|index| self.spaces.get(index).mapping);
            if mapped.is_some_and(|mapping| mapping.executable && !is_anonymous(mapping)) {
                return found.mapping;
            }
            address = found.addresses.start.checked_sub(1)?;
        }
        None
    }

    pub fn row(&self, key: SymbolKey, symbol_id: i64) -> SymbolRow {
        let (SymbolKey::Unnamed { object, .. } | SymbolKey::Named { object, .. }) = key else {
            return SymbolRow {
                symbol_id,
                symbol: "[unknown]".into(),
                named: false,
                mapping: None,
            };
        };
        let Mapped { pid, mapping, .. } = self.spaces.get(self.objects[object as usize].mapping);
        let path = if pid.is_none() { KERNEL } else { &mapping.path };
        let symbol = match (key, self.table(object)) {
            (SymbolKey::Named { index, .. }, Some(table)) => {
                demangle(&table.symbols[index as usize].name)
            }
            (SymbolKey::Unnamed { offset, .. }, _) => {
                let file = Path::new(path).file_name().unwrap_or_default().display();
                match mapping.build_id.get(..4).filter(|_| pid.is_some()) {
                    Some(build) => format!("{file}[{}]+{offset:#x}", hex::encode(build)),
                    None => format!("{file}+{offset:#x}"),
                }
            }
            _ => String::new(),
        };
        SymbolRow {
            symbol_id,
            symbol,
            named: matches!(key, SymbolKey::Named { .. }),
            mapping: Some(path.into()),
        }
    }
}

fn mix(object_id: i64, address: u64) -> i64 {
    (xxhash_rust::xxh3::xxh3_64_with_seed(&address.to_le_bytes(), object_id as u64) >> 1) as i64
}

/// A run-time address less this is the address as the file itself numbers it.
pub(super) fn bias(table: &SymbolTable, mapping: &Mapping) -> Option<u64> {
    if table.segments.is_empty() {
        return Some(0);
    }
    // With only a debug file, offsets are gone; but a mapping of the whole code starts with it.
    let from_debug_file = || {
        const PAGE_BYTES: u64 = 4096;
        let code =
            table.segments.iter().find(|s| s.executable && s.file_bytes != s.memory_bytes)?;
        let first_page = code.address - code.address % PAGE_BYTES;
        let length =
            (code.address % PAGE_BYTES).checked_add(code.memory_bytes)?.div_ceil(PAGE_BYTES);
        (length == mapping.length / PAGE_BYTES).then(|| mapping.start.wrapping_sub(first_page))
    };
    from_debug_file().or_else(|| table.load_bias(mapping.start, mapping.offset, mapping.executable))
}

/// Rust names lose their hash, and C++ names their parameters, as in perf. Versions go too.
fn demangle(name: &str) -> String {
    let is_version =
        |version: &str| version.starts_with(|c: char| c == '@' || c.is_ascii_uppercase());
    let name = name
        .split_once('@')
        .filter(|(_, rest)| is_version(rest) && !name.contains(' '))
        .map_or(name, |(bare, _)| bare);
    let is_rust = name.starts_with("_R") || name.contains("17h");
    if let Some(rust) = rustc_demangle::try_demangle(name).ok().filter(|_| is_rust) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = || cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok();
    name.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn demangles_rust_and_cpp_and_leaves_c_alone() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_RNvCs1234_7mycrate3foo"), "mycrate::foo");
        assert_eq!(demangle("_ZN5space5Class6methodEic"), "space::Class::method");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("puts@@GLIBC_2.2.5"), "puts");
    }
}
