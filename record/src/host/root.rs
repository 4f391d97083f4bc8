//! Small files of sysfs and procfs. A file that cannot be read is a fact that is not known.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use pmulog_format::cpu_list;

/// A directory, and the files below it. Paths are relative: `sys/devices/system/cpu/online`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(directory: impl Into<PathBuf>) -> Root {
        Root(directory.into())
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative)
    }

    pub fn under(&self, relative: impl AsRef<Path>) -> Root {
        Root(self.path(relative))
    }

    pub fn has(&self, relative: impl AsRef<Path>) -> bool {
        self.path(relative).exists()
    }

    /// A file's text without the space around it, unless that leaves nothing.
    pub fn text(&self, relative: impl AsRef<Path>) -> Option<String> {
        let bytes = std::fs::read(self.path(relative)).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn number<T: FromStr>(&self, relative: impl AsRef<Path>) -> Option<T> {
        self.text(relative)?.parse().ok()
    }

    pub fn cpus(&self, relative: impl AsRef<Path>) -> Option<Vec<u32>> {
        cpu_list::parse(&self.text(relative)?).ok()
    }

    /// The names in a directory, sorted.
    pub fn names(&self, relative: impl AsRef<Path>) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(relative)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
        names.sort();
        names
    }

    /// The N of each entry named `prefix`N, ascending.
    pub fn numbered(&self, relative: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
        let names = self.names(relative);
        let mut numbers: Vec<u32> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort();
        numbers
    }
}

/// The value on the first `key: value` line with this key.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}
