//! What procfs says about running processes. One that has just exited has nothing to say.

use std::fs;
use std::path::Path;

use pmulog_format::chunk::Mapping;

use crate::host::{Root, field};

fn directory(pid: u32) -> Root {
    Root::new(format!("/proc/{pid}"))
}

pub fn processes() -> Vec<u32> {
    Root::new("/proc").numbered("", "")
}

/// Those of a cgroup and of the cgroups below it.
pub fn processes_in(cgroup: &Path) -> Vec<u32> {
    let own = Root::new(cgroup).text("cgroup.procs").unwrap_or_default();
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let own = own.lines().filter_map(|line| line.parse().ok());
    own.chain(below.flat_map(|entry| processes_in(&entry.path()))).collect()
}

pub fn threads(pid: u32) -> Vec<u32> {
    directory(pid).numbered("task", "")
}

pub fn thread_name(pid: u32, tid: u32) -> Option<String> {
    directory(pid).text(format!("task/{tid}/comm"))
}

/// One line of `/proc/PID/status`.
pub fn status(pid: u32, key: &str) -> Option<String> {
    field(&directory(pid).text("status")?, key).map(str::to_owned)
}

/// A process whose first thread has exited is a zombie, though its other threads run on.
pub fn is_running(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with('Z') || threads(pid).len() > 1)
}

/// Whether an ancestor has a ring of perf events, which this process may then have inherited.
pub fn descends_from_a_profiler() -> bool {
    let parent = |&pid: &u32| status(pid, "PPid")?.parse().ok().filter(|&parent| parent != 0);
    let has_ring = |pid| directory(pid).text("maps").is_some_and(|it| it.contains("[perf_event]"));
    std::iter::successors(parent(&std::process::id()), parent).any(has_ring)
}

pub fn mappings(pid: u32) -> Vec<Mapping> {
    let of_another_thread = || {
        let mut others = threads(pid).into_iter().filter(|&tid| tid != pid);
        others.find_map(|tid| directory(pid).text(format!("task/{tid}/maps")))
    };
    let text = directory(pid).text("maps").or_else(of_another_thread).unwrap_or_default();
    text.lines().filter_map(mapping).collect()
}

/// `start-end permissions offset device inode path`, in the terms of the kernel's mmap records.
fn mapping(line: &str) -> Option<Mapping> {
    let hexadecimal = |word| u64::from_str_radix(word, 16).ok();
    let mut words = line.splitn(6, ' ');
    let (start, end) = words.next()?.split_once('-')?;
    let (start, end) = (hexadecimal(start)?, hexadecimal(end)?);
    let (executable, offset) = (words.next()?.contains('x'), hexadecimal(words.next()?)?);
    let inode = words.nth(1)?.parse().ok()?;
    let path = match words.next().unwrap_or_default().trim_start() {
        "" => "//anon".into(),
        path => path.replace("\\012", "\n"),
    };
    let length = end.checked_sub(start)?;
    Some(Mapping { start, length, offset, executable, inode, path, build_id: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_spaces_and_newlines_or_be_missing() {
        let map = mapping("7f00-9f00 r-xp 00002000 fe:01 77      /opt/my app/a\\012b").unwrap();
        assert_eq!((map.start, map.length, map.offset, map.inode), (0x7f00, 0x2000, 0x2000, 77));
        assert_eq!((map.executable, &*map.path), (true, "/opt/my app/a\nb"));
        let map = mapping("1000-2000 rw-p 00000000 00:00 0").unwrap();
        assert_eq!((map.executable, &*map.path), (false, "//anon"));
    }
}
