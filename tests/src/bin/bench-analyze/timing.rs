//! Times one command.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pmulog_tests::{binary, median};

use crate::inputs;

#[derive(Clone, Copy)]
pub struct Timing {
    /// The median of up to seven runs.
    pub seconds: f64,
    pub peak_mb: f64,
}

/// What the program printed on standard error, if it failed.
pub fn time(program: &Path, words: &[&str], directory: &Path) -> Result<Timing, String> {
    let (began, mut times, mut peak_mb) = (Instant::now(), Vec::new(), 0.0f64);
    while times.is_empty() || times.len() < 7 && began.elapsed() < Duration::from_secs(2) {
        let output = tempfile::tempdir_in(directory).unwrap();
        let mut command = Command::new("time");
        command.args(["-f", "%M"]).arg(program).args(words);
        let start = Instant::now();
        let ran = command.current_dir(&output).stdout(Stdio::null()).output().unwrap();
        times.push(start.elapsed().as_secs_f64());
        let errors = String::from_utf8_lossy(&ran.stderr);
        if !ran.status.success() {
            return Err(errors.into());
        }
        let peak_kib: f64 = errors.lines().last().unwrap().parse().unwrap();
        peak_mb = peak_mb.max(peak_kib * 1024.0 / 1e6);
    }
    Ok(Timing { seconds: median(times), peak_mb })
}

/// `diff` compares the input with itself.
pub fn analyze(command: &str, name: &str, directory: &Path) -> Result<Timing, String> {
    let input = inputs::make(directory, name).display().to_string();
    let mut words: Vec<&str> = command.split_whitespace().chain([&input[..]]).collect();
    match words[0] {
        "convert" | "html" => words.extend(["-o", "output"]),
        "diff" => words.push(&input),
        _ => {}
    }
    time(&binary("analyze"), &words, directory)
}
