//! Runs a shell script, with a static `rec`, in a QEMU guest. See `tests/rig/README.md`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::needs::installed;
use crate::{Run, repository};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86,
    Arm64,
}

impl Arch {
    /// Its names to Debian and to compilers, and its script in the rig.
    fn names(self) -> [&'static str; 3] {
        match self {
            Arch::X86 => ["amd64", "x86_64", "run-x86.sh"],
            Arch::Arm64 => ["arm64", "aarch64", "run-arm64.sh"],
        }
    }
}

pub struct Guest {
    arch: Arch,
    runner: Command,
    directory: TempDir,
}

/// What a script printed, on both streams, and the files that it left in `/out`.
pub struct GuestRun {
    pub console: String,
    directory: TempDir,
}

impl Guest {
    /// `None`, and the test is reported as skipped, until `tests/tools/install-guests` has run.
    pub fn new(arch: Arch) -> Option<Guest> {
        let [debian, _, script] = arch.names();
        let home = std::env::home_dir().map(|home| home.join(".cache"));
        let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(home);
        let files = cache.map(|cache| cache.join(format!("pmulog/guest-{debian}")));
        let files = files.filter(|files| files.join("busybox").exists());
        let files = installed(files, "the guests from tests/tools/install-guests")?;
        let directory = TempDir::new().unwrap();
        let mut runner = Command::new(repository().join("tests/rig").join(script));
        runner.env("GUEST", files).env("OUT", directory.path().join("out")).env("TIMEOUT", "300");
        Some(Guest { arch, runner, directory })
    }

    /// One of the settings at the top of `tests/rig/common.sh`: `ICOUNT`, `SMP`, `APPEND`...
    pub fn with(mut self, setting: &str, value: impl ToString) -> Guest {
        self.runner.env(setting, value.to_string());
        self
    }

    /// Puts a file in the guest's `/bin`.
    pub fn file(mut self, path: impl AsRef<Path>) -> Guest {
        self.runner.arg("-f").arg(path.as_ref());
        self
    }

    /// Compiles a C program for the guest's `/bin`, named after its file.
    pub fn program(self, source: impl AsRef<Path>) -> Guest {
        let binary = self.directory.path().join(source.as_ref().file_stem().unwrap());
        Command::new(format!("{}-linux-gnu-gcc", self.arch.names()[1]))
            .args(["-O2", "-static", "-pthread", "-o"])
            .args([&binary, source.as_ref()])
            .succeeds();
        self.file(binary)
    }

    /// Runs the script in `/out` as root under `sh -e`, and asserts that it succeeds.
    /// It has busybox, `rec` and, on x86, `smi-inject`.
    pub fn run(self, script: &str) -> GuestRun {
        let rec = static_rec(self.arch);
        let mut guest = self.file(rec);
        if guest.arch == Arch::X86 {
            guest = guest.program(repository().join("tests/rig/smi-inject.c"));
        }
        let path = guest.directory.path().join("script");
        std::fs::write(&path, format!("#!/bin/sh\nset -e\ncd /out\n{script}\n")).unwrap();
        let output = guest.runner.arg(path).output().unwrap();
        let console = String::from_utf8_lossy(&output.stdout).into_owned();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "the guest ended with {}:\n{console}{errors}",
            output.status
        );
        GuestRun { console, directory: guest.directory }
    }
}

impl GuestRun {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join("out").join(name)
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }
}

/// The static `rec`, brought up to date once in each test process.
pub fn static_rec(arch: Arch) -> &'static Path {
    static BUILT: [OnceLock<PathBuf>; 2] = [OnceLock::new(), OnceLock::new()];
    BUILT[arch as usize].get_or_init(|| {
        let mut build = Command::new(repository().join("tests/tools/build-static"));
        build.arg(arch.names()[1]).succeeds().trim().into()
    })
}
