//! Runs `rec` and `analyze` as a user does.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A binary of this workspace, built with the same profile as the running test.
pub fn binary(name: &str) -> PathBuf {
    let this = std::env::current_exe().unwrap();
    let found =
        this.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run `cargo build --workspace` first"))
}

pub fn rec() -> Command {
    Command::new(binary("rec"))
}

pub fn analyze() -> Command {
    Command::new(binary("analyze"))
}

/// The JSON of `analyze WORDS... INPUT --format json`.
pub fn report(words: &str, input: impl AsRef<OsStr>) -> Value {
    analyze().args(words.split_whitespace()).arg(input).args(["--format", "json"]).json()
}

pub trait Run {
    /// Asserts the exit status.
    fn exits(&mut self, status: i32) -> Output;

    /// Asserts success, and returns standard output.
    fn succeeds(&mut self) -> String {
        String::from_utf8_lossy(&self.exits(0).stdout).into_owned()
    }

    /// Asserts the exit status, and returns standard error.
    fn fails(&mut self, status: i32) -> String {
        String::from_utf8_lossy(&self.exits(status).stderr).into_owned()
    }

    fn json(&mut self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }
}

impl Run for Command {
    fn exits(&mut self, status: i32) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{self:?}\n{stderr}");
        output
    }
}
