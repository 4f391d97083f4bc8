//! Every command on every kind of input: milliseconds, in the slowest of its output formats.

use std::path::Path;

use crate::timing::{Timing, analyze};

/// The first is the one screen.
const COMMANDS: [&str; 13] = [
    "", "info", "counters", "smi", "freq", "profile", "mem", "branch", "cache", "diff", "fleet",
    "html", "convert",
];
const FORMATS: [&str; 4] = ["table", "json", "csv", "parquet"];
const INPUTS: &str = "tiny.pmu tiny.data tiny.log tiny.parquet \
    loads-2M.pmu loads-2M.data loads-2M.parquet loads-20M.pmu loads-20M.data loads-20M.parquet \
    stacks-2M.pmu deep-200k.pmu processes-2M.pmu branches-200k.pmu \
    stat.log turbostat.log hour-256.pmu hour-256.parquet fleet.dir fleet.parquet";

/// `None` if the input has nothing for the command.
fn slowest(command: &str, input: &str, directory: &Path) -> Option<Timing> {
    let forms = match command {
        "convert" if input.ends_with(".parquet") => return None,
        "convert" | "html" => vec![command.into()],
        _ => FORMATS.map(|format| format!("{command} --format {format}")).into(),
    };
    let mut worst = Timing { seconds: 0.0, peak_mb: 0.0 };
    for form in forms {
        let own = match analyze(&form, input, directory) {
            Err(errors) if errors.contains("this input has none") => return None,
            outcome => outcome.unwrap_or_else(|errors| panic!("{form} {input}: {errors}")),
        };
        worst = Timing {
            seconds: worst.seconds.max(own.seconds),
            peak_mb: worst.peak_mb.max(own.peak_mb),
        };
    }
    Some(worst)
}

pub fn print(directory: &Path, is_wanted: impl Fn(&str, &str) -> bool) {
    println!("\n| Input | one screen{} | Peak |", COMMANDS.join(" | "));
    println!("|{}", "---|".repeat(COMMANDS.len() + 2));
    for input in INPUTS.split_whitespace() {
        let timed = |command| is_wanted(command, input).then(|| slowest(command, input, directory));
        let timings = COMMANDS.map(|command| timed(command).flatten());
        let Some(peak_mb) = timings.iter().flatten().map(|own| own.peak_mb).reduce(f64::max) else {
            continue;
        };
        let cell =
            |own: Option<Timing>| own.map_or("".into(), |own| format!("{:.0}", own.seconds * 1e3));
        println!("| {input} | {} | {peak_mb:.0} MB |", timings.map(cell).join(" | "));
    }
}
