//! Finds the files of a build on this machine.
//!
//! Paths come from recordings, so only regular files are opened, and only for reading.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pmulog_format::symbols::SymbolTable;
use rustc_hash::FxHashMap;

use crate::import::Input;

#[derive(Default)]
pub struct Binaries {
    directories: Vec<PathBuf>,
    by_build_id: OnceLock<FxHashMap<Vec<u8>, Vec<PathBuf>>>,
}

impl Binaries {
    /// `directories` are searched whole, whatever their layout and file names.
    pub fn new(directories: Vec<PathBuf>) -> Binaries {
        Binaries { directories, by_build_id: OnceLock::new() }
    }

    /// The files that really have this build id: the binary, its debug file, or both.
    pub fn of_build(&self, build_id: &[u8], path: &str) -> Vec<PathBuf> {
        if build_id.len() < 2 {
            return Vec::new();
        }
        let hex = hex::encode(build_id);
        let split = format!(".build-id/{}/{}", &hex[..2], &hex[2..]);
        let mut places = vec![PathBuf::from(path), format!("/usr/lib/debug/{split}.debug").into()];
        if let Some(perf) = perf_cache() {
            places.extend(["elf", "debug", "vdso"].map(|name| perf.join(&split).join(name)));
        }
        if let Some(debuginfod) = debuginfod_cache() {
            places.extend(["executable", "debuginfo"].map(|name| debuginfod.join(&hex).join(name)));
        }
        places.retain(|place| build_id_of(place).as_deref() == Some(build_id));
        let given = self.by_build_id.get_or_init(|| index(&self.directories)).get(build_id);
        places.extend(given.into_iter().flatten().cloned());
        places
    }

    /// The fullest names of a build, with the layout of the binary itself where that is at hand: a
    /// debug file keeps the addresses of segments and loses their offsets.
    pub fn table(&self, build_id: &[u8], path: &str) -> Option<SymbolTable> {
        let mut tables: Vec<SymbolTable> =
            self.of_build(build_id, path).iter().filter_map(|file| read_elf(file)).collect();
        let holds_code = |table: &&SymbolTable| {
            table
                .segments
                .iter()
                .any(|segment| segment.executable && segment.file_bytes == segment.memory_bytes)
        };
        let segments = tables.iter().find(holds_code).map(|table| table.segments.clone());
        tables.sort_by_key(|table| table.symbols.len());
        let table = tables.pop()?;
        Some(SymbolTable { segments: segments.unwrap_or(table.segments), ..table })
    }
}

pub(super) fn perf_cache() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".debug"))
}

fn debuginfod_cache() -> Option<PathBuf> {
    let caches = || {
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(Some(env::home_dir()?.join(".cache")))
    };
    env::var_os("DEBUGINFOD_CACHE_PATH")
        .map(PathBuf::from)
        .or_else(|| Some(caches()?.join("debuginfod_client")))
}

/// Files of procfs have no size, so they are left out along with devices and pipes.
fn is_plain(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0)
}

pub(super) fn map_plain(path: &Path) -> Option<Input> {
    let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok();
    Input::map(&is_plain(path).then(open)??).ok()
}

pub(super) fn read_elf(path: &Path) -> Option<SymbolTable> {
    SymbolTable::from_elf(&map_plain(path)?).ok()
}

fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    Some(is_plain(path).then(|| blazesym::helper::read_elf_build_id(path).ok())???.into_owned())
}

fn index(directories: &[PathBuf]) -> FxHashMap<Vec<u8>, Vec<PathBuf>> {
    let mut found: FxHashMap<_, Vec<_>> = FxHashMap::default();
    let files = directories.iter().flat_map(walkdir::WalkDir::new).flatten();
    for file in files.map(walkdir::DirEntry::into_path) {
        if let Some(build_id) = build_id_of(&file) {
            found.entry(build_id).or_default().push(file);
        }
    }
    found
}
