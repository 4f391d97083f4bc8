//! What a test needs from outside the repository. Without it, the test says so and returns early.

use std::io::Write;
use std::path::PathBuf;

/// Reports a test as skipped for want of hardware or of the corpus. `tests/run` lists these.
pub fn skip(reason: &str) {
    let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    eprint!("skipped {line}");
    if let Some(log) = std::env::var_os("PMULOG_SKIP_LOG") {
        let mut log = std::fs::File::options().create(true).append(true).open(log).unwrap();
        log.write_all(line.as_bytes()).unwrap();
    }
}

/// Passes on something that `.ci/run` installs. There, its absence is a failure.
pub(crate) fn installed(found: Option<PathBuf>, what: &str) -> Option<PathBuf> {
    if found.is_none() {
        assert!(std::env::var_os("PMULOG_REQUIRE_TOOLS").is_none(), "{what} is not installed");
        skip(&format!("needs {what}"));
    }
    found
}

/// A program on `PATH`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    installed(
        std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file()),
        name,
    )
}

/// A library's header.
pub fn header(name: &str) -> Option<PathBuf> {
    installed(Some(PathBuf::from("/usr/include").join(name)).filter(|file| file.is_file()), name)
}

/// perf 6.12, the oracle.
pub fn perf() -> Option<PathBuf> {
    let perf = std::env::var_os("PMULOG_PERF").map(PathBuf::from);
    installed(perf, "perf 6.12 in $PMULOG_PERF, from tests/tools/build-perf")
}

/// A file or directory among the public recordings, which are not ours to ship.
pub fn corpus(path: &str) -> Option<PathBuf> {
    let root = std::env::var_os("PMULOG_CORPUS");
    if root.is_none() {
        skip("needs the corpus in $PMULOG_CORPUS");
    }
    Some(PathBuf::from(root?).join(path))
}
