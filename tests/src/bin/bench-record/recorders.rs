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

#[derive(Clone, Copy)]
pub enum Mode {
    /// Compressed, and doing nothing to keep the names of functions.
    Lean,
    /// As usual but for the names. With compression, perf would skip its pass for build ids.
    Nameless,
    Usual,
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

    pub fn run(&self, tool: Tool, mode: Mode, flags: &str, workload: &[String]) -> Cost {
        let cache = self.directory.path().join("build-ids");
        let _ = (std::fs::remove_file(self.output()), std::fs::remove_dir_all(&cache));
        std::fs::create_dir(&cache).unwrap();
        let (program, own_flags) = match (tool, mode) {
            (Tool::Perf, Mode::Lean) => (&self.perf, "record -B -N --no-bpf-event -z --sample-cpu"),
            (Tool::Perf, Mode::Nameless) => (&self.perf, "record -B -N --no-bpf-event"),
            (Tool::Perf, Mode::Usual) => (&self.perf, "record --no-bpf-event"),
            (Tool::Rec, Mode::Lean | Mode::Nameless) => (&self.rec, "--no-symbols"),
            (Tool::Rec, Mode::Usual) => (&self.rec, ""),
        };
        let mut command = Command::new(program);
        command.env("HOME", &cache);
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
