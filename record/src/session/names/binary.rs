//! A mapped file, and a hold on it that outlasts its name, its process and its container.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result, ensure};
use pmulog_format::chunk::Mapping;
use pmulog_format::symbols::SymbolTable;
use rustc_hash::FxHashMap;

use crate::session::handle::Handle;
use crate::session::tasks::Region;
use crate::session::{os, procfs};

pub const VDSO: &str = "[vdso]";

/// File times come from a clock that only moves at each tick, and lags by up to two.
const TICK_NS: u64 = 20_000_000;

/// How many more files may be held open. The rest are opened by name when their turn comes.
static SPARE_DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

pub fn set_spare_descriptors(count: usize) {
    SPARE_DESCRIPTORS.store(count.min(8192), Relaxed);
}

struct Held(Handle);

impl Held {
    fn new(handle: Handle) -> Option<Held> {
        let granted = SPARE_DESCRIPTORS.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        granted.ok().map(|_| Held(handle))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        SPARE_DESCRIPTORS.fetch_add(1, Relaxed);
    }
}

struct Located {
    held: Option<Held>,
    path: PathBuf,
    build_id: Vec<u8>,
    version: Version,
    /// Mappings from before this time may be of an earlier file with the same path and inode.
    since_ns: u64,
}

/// Changes when a file is written to.
#[derive(PartialEq, Eq)]
struct Version {
    inode: u64,
    bytes: u64,
    modified_ns: i128,
    changed_ns: i128,
}

impl Version {
    fn of(file: &Metadata) -> Version {
        let time_ns =
            |seconds: i64, rest: i64| i128::from(seconds) * 1_000_000_000 + i128::from(rest);
        let modified_ns = time_ns(file.mtime(), file.mtime_nsec());
        // Unlinking also moves the time of change, and leaves the content alone.
        let changed_ns =
            if file.nlink() == 0 { modified_ns } else { time_ns(file.ctime(), file.ctime_nsec()) };
        Version { inode: file.ino(), bytes: file.len(), modified_ns, changed_ns }
    }

    fn has_content_of(&self, other: &Version) -> bool {
        (self.inode, self.bytes, self.modified_ns) == (other.inode, other.bytes, other.modified_ns)
    }

    /// Whether it is stamped as changed after a moment of the recording. A stamp can be early.
    fn is_newer_than(&self, time_ns: u64) -> bool {
        let now = os::instant();
        self.changed_ns > i128::from(now.wall_ns) - i128::from(now.time_ns) + i128::from(time_ns)
    }

    fn may_be_newer_than(&self, time_ns: u64) -> bool {
        self.is_newer_than(time_ns.saturating_sub(TICK_NS))
    }
}

#[derive(Default)]
pub struct Binary {
    pub path: String,
    pub inode: u64,
    /// For a JIT's list of names, the process that it is about.
    pub jit_of: Option<u32>,
    /// From the kernel, if it found one.
    given_build_id: Vec<u8>,
    wants_names: bool,
    /// When it was first mapped; 0 if that was before the recording.
    first_ns: u64,
    located: OnceLock<Located>,
    attempts: AtomicU32,
}

impl Binary {
    pub fn build_id(&self) -> &[u8] {
        self.located.get().map_or(&self.given_build_id, |located| &located.build_id)
    }

    /// That of the file in a mapping from this time.
    pub fn build_id_at(&self, mapped_ns: u64) -> &[u8] {
        let is_earlier = self.located.get().is_some_and(|located| mapped_ns < located.since_ns);
        if is_earlier { &[] } else { self.build_id() }
    }

    /// Whether more than one file may have been mapped under its path and inode.
    pub fn was_overwritten(&self) -> bool {
        self.located.get().is_some_and(|located| located.since_ns > 0 || self.open().is_err())
    }

    pub fn is_file(&self) -> bool {
        self.path.starts_with('/') && !self.path.starts_with("//")
    }

    /// Whether code in it may have been made at run time.
    pub fn may_be_jit(&self) -> bool {
        const BACKED_BY_MEMORY: [&str; 3] = ["/memfd:", "/dev/zero", "/anon_hugepage"];
        !self.is_file() && !self.path.starts_with("[v")
            || BACKED_BY_MEMORY.iter().any(|prefix| self.path.starts_with(prefix))
    }

    pub fn is_located(&self) -> bool {
        self.located.get().is_some()
    }

    /// Without a build id from the kernel, only its content tells a file from the next one that has
    /// its path and inode.
    fn may_be_another_now(&self) -> bool {
        let located = self.located.get().filter(|_| self.given_build_id.is_empty());
        located.is_some_and(|located| {
            let now =
                located.held.as_ref().map_or_else(|| located.path.metadata(), |it| it.0.metadata());
            !now.is_ok_and(|now| Version::of(&now).has_content_of(&located.version))
        })
    }

    fn may_try(&self) -> bool {
        const MOST_ATTEMPTS: u32 = 8;
        let another = |made| (made < MOST_ATTEMPTS).then_some(made + 1);
        !self.is_located() && self.attempts.fetch_update(Relaxed, Relaxed, another).is_ok()
    }

    /// Finds the very file that a process mapped, and its build id.
    pub fn locate(&self, pid: u32, region: &Region) {
        let is_needed = self.wants_names || self.given_build_id.is_empty();
        if !(is_needed && self.is_file() && self.may_try()) {
            return;
        }
        // The kernel's own links lead to what is mapped now, whatever has been done to its name.
        let candidates = [
            (format!("/proc/{pid}/root{}", self.path), false),
            (format!("/proc/{pid}/map_files/{:x}-{:x}", region.start, region.end), true),
            (format!("/proc/{pid}/exe"), true),
            (self.path.clone(), false),
        ];
        let examine =
            |(path, is_in_use): &(String, bool)| self.examine(path, region.since_ns, *is_in_use);
        if let Some(found) = candidates.iter().find_map(examine) {
            let _ = self.located.set(found);
        }
    }

    /// Without the kernel's build id, the inode is not proof enough: a file can be overwritten,
    /// and a new one can get the inode of a deleted one. It must also be older than the mapping.
    fn examine(&self, path: &str, mapped_ns: u64, is_in_use: bool) -> Option<Located> {
        let (handle, version) = regular_file(path.as_ref(), true)?;
        let has_proof = !self.given_build_id.is_empty();
        // A program that is run as soon as it is built gets the benefit of the doubt while it runs.
        let is_newer = match is_in_use {
            true => version.is_newer_than(mapped_ns),
            false => version.may_be_newer_than(mapped_ns),
        };
        if !has_proof && (version.inode != self.inode || mapped_ns > 0 && is_newer) {
            return None;
        }
        let build_id = SymbolTable::outline_elf(File::open(handle.path()).ok()?).ok()?.build_id;
        if has_proof && self.given_build_id != build_id {
            return None;
        }
        let held = self.wants_names.then(|| Held::new(handle)).flatten();
        let has_earlier = (1..mapped_ns).contains(&self.first_ns) && !has_proof;
        let since_ns =
            if has_earlier && version.may_be_newer_than(self.first_ns) { mapped_ns } else { 0 };
        Some(Located { held, path: self.path.clone().into(), build_id, version, since_ns })
    }

    pub fn jit(pid: u32) -> Binary {
        Binary { path: format!("/tmp/perf-{pid}.map"), jit_of: Some(pid), ..Binary::default() }
    }

    /// A JIT in a container writes to that container's /tmp, under its pid there.
    pub fn locate_jit(&self, pid: u32, began_ns: u64) {
        if self.is_located() {
            return;
        }
        let inner = procfs::status(pid, "NSpid");
        let inner = inner.as_deref().and_then(|pids| pids.split_whitespace().next_back());
        let path =
            inner.map_or(self.path.clone(), |it| format!("/proc/{pid}/root/tmp/perf-{it}.map"));
        // An older list is that of an earlier process with the same pid.
        if let Some((handle, version)) = regular_file(path.as_ref(), false)
            && version.may_be_newer_than(began_ns)
        {
            let (held, path) = (Held::new(handle), path.into());
            let _ = self.located.set(Located {
                held,
                path,
                build_id: Vec::new(),
                version,
                since_ns: 0,
            });
        }
    }

    /// Opens the located file. The caller checks the build id, if there is one.
    pub fn open(&self) -> Result<File> {
        let located = self.located.get().context("it was gone before it could be opened")?;
        let path = located.held.as_ref().map_or(located.path.clone(), |held| held.0.path());
        let (handle, version) = regular_file(&path, true).context("it is gone")?;
        let may_differ = !located.build_id.is_empty()
            || self.jit_of.is_some() && version.inode == located.version.inode;
        ensure!(may_differ || version.has_content_of(&located.version), "it was overwritten");
        Ok(File::open(handle.path())?)
    }
}

/// A recorded process chooses these paths, so they may lead to a pipe or a device.
fn regular_file(path: &Path, follow: bool) -> Option<(Handle, Version)> {
    let handle = Handle::open(path, follow).ok()?;
    let found = handle.metadata().ok().filter(Metadata::is_file)?;
    Some((handle, Version::of(&found)))
}

/// Gives every mapping of one file the same [`Binary`].
pub struct Binaries {
    known: FxHashMap<(String, u64, Vec<u8>), Weak<Binary>>,
    pub wants_names: bool,
}

impl Binaries {
    pub fn new(wants_names: bool) -> Binaries {
        Binaries { known: FxHashMap::default(), wants_names }
    }

    pub fn of(&mut self, map: &Mapping, mapped_ns: u64) -> Arc<Binary> {
        let path = match map.path.strip_suffix(" (deleted)").unwrap_or(&map.path) {
            // A 32-bit process has another vDSO than ours.
            VDSO if map.start >> 32 == 0 => "[vdso32]",
            path => path,
        };
        let slot = self.known.entry((path.into(), map.inode, map.build_id.clone())).or_default();
        slot.upgrade().filter(|known| !known.may_be_another_now()).unwrap_or_else(|| {
            let binary = Arc::new(Binary {
                path: path.into(),
                inode: map.inode,
                given_build_id: map.build_id.clone(),
                wants_names: self.wants_names,
                first_ns: mapped_ns,
                ..Binary::default()
            });
            *slot = Arc::downgrade(&binary);
            binary
        })
    }

    pub fn forget_unused(&mut self) {
        self.known.retain(|_, binary| binary.strong_count() > 0);
    }
}
