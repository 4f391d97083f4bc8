//! Runs perf and `rec` with the same flags, and counts what each one stored.

use std::path::PathBuf;
use std::process::Command;

use pmulog_tests::{Recording, Run};
use tempfile::TempDir;

use crate::cost::{Cost, measure};

#[derive(Clone, Copy)]
pub enum Tool {
    Perf,
    Rec,
}

pub const BOTH: [Tool; 2] = [Tool::Perf, Tool::Rec];

pub struct Recorders {
    pub perf: PathBuf,
    pub rec: PathBuf,
    pub directory: TempDir,
}

pub struct Stored {
    pub samples: f64,
    pub lost: f64,
    pub bytes: f64,
}

impl Recorders {
    pub fn output(&self) -> PathBuf {
        self.directory.path().join("output")
    }

    /// `names` has each tool do what it does by default to keep the names of functions.
    pub fn run(&self, tool: Tool, names: bool, flags: &str, workload: &[String]) -> Cost {
        let cache = self.directory.path().join("build-ids");
        let _ = (std::fs::remove_file(self.output()), std::fs::remove_dir_all(&cache));
        let (program, own_flags) = match (tool, names) {
            (Tool::Perf, false) => (&self.perf, "record -B -N --no-bpf-event -z --sample-cpu"),
            (Tool::Perf, true) => (&self.perf, "record --no-bpf-event --sample-cpu"),
            (Tool::Rec, false) => (&self.rec, "--no-symbols"),
            (Tool::Rec, true) => (&self.rec, ""),
        };
        let mut command = Command::new(program);
        command.env("PERF_BUILDID_DIR", &cache).env("HOME", &cache);
        command.args(own_flags.split_whitespace()).args(flags.split_whitespace());
        measure(command.arg("-o").arg(self.output()).arg("--").args(workload))
    }

    /// By the latest run.
    pub fn stored(&self, tool: Tool) -> Stored {
        let bytes = self.output().metadata().unwrap().len() as f64;
        if let Tool::Rec = tool {
            let recording = Recording::open(self.output());
            let (samples, lost) =
                (recording.sample_count() as f64, recording.lost_samples() as f64);
            return Stored { samples, lost, bytes };
        }
        let mut report = Command::new(&self.perf);
        let text = report.args(["report", "--stats", "-i"]).arg(self.output()).succeeds();
        // The last of each is the event's own count, and not that of the records that report it.
        let count = |label: &str| {
            let rest = text.lines().rev().find_map(|line| line.trim().strip_prefix(label));
            rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0.0)
        };
        Stored { samples: count("SAMPLE events:"), lost: count("LOST_SAMPLES events:"), bytes }
    }
}
