//! The wall time of `analyze` beside perf 6.12's on the same samples, as a Markdown table.
//!
//! `bench-analyze DIR [WORD...]` keeps its inputs, about 5 GB, in DIR, and runs the cases whose
//! command or input holds every WORD. It needs GNU time and python3.

mod inputs;

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pmulog_tests::{binary, perf};

const SCRIPT: &str = "script -F time,cpu,pid,tid,event,period,ip,sym,dso,addr,weight,data_src";
const SCRIPT_STACKS: &str = "script -F time,cpu,pid,tid,event,period,ip,sym,dso";
const MEM: &str = "report --stdio --mem-mode --sort mem,sym";
const SYMBOLS: &str = "report --stdio --sort sym";
const SELF_ONLY: &str = "report --stdio --sort sym --no-children -g none";
const BRANCHES: &str = "report --stdio -b";
const C2C: &str = "c2c report --stdio";

/// What `analyze` is asked, what perf is asked of the shape's `.data` file, and the inputs.
const CASES: &[(&str, &str, &str)] = &[
    ("convert", SCRIPT, "make-loads.data loads-2M.data loads-2M.pmu cpus256-2M.data"),
    ("convert", SCRIPT_STACKS, "stacks-2M.data processes-2M.data"),
    (
        "convert",
        "",
        "loads-20M.data loads-20M.pmu branches-200k.data stat.log hour-256.pmu fleet.dir tiny.pmu",
    ),
    ("mem", MEM, "make-loads.data loads-2M.data loads-2M.pmu loads-2M.parquet cpus256-2M.data"),
    ("mem", "", "loads-20M.data loads-20M.pmu loads-20M.parquet tiny.pmu"),
    ("mem --format json", MEM, "loads-2M.data"),
    ("mem --format csv", MEM, "loads-2M.data"),
    ("mem --format parquet", MEM, "loads-2M.data"),
    ("mem --table line_accesses", C2C, "make-loads.data"),
    (
        "profile",
        SYMBOLS,
        "make-loads.data flat-2M.data flat-2M.pmu flat-2M.parquet processes-2M.data",
    ),
    ("profile", SYMBOLS, "stacks-2M.data stacks-2M.pmu stacks-2M.parquet"),
    ("profile", SELF_ONLY, "stacks-2M.data deep-200k.data"),
    ("profile", "", "loads-20M.data tiny.pmu"),
    ("profile --folded", "", "stacks-2M.pmu"),
    ("branch", BRANCHES, "branches-200k.data branches-200k.pmu branches-200k.parquet"),
    ("smi", "", "hour-256.pmu hour-256.parquet tiny.pmu"),
    ("freq", "", "hour-256.pmu hour-256.parquet stat.log tiny.pmu"),
    ("counters", "", "hour-256.pmu stat.log tiny.pmu"),
    ("cache", "", "stat.log"),
    ("branch", "", "stat.log"),
    ("info", "", "loads-20M.data tiny.pmu"),
    ("", "", "loads-2M.pmu hour-256.pmu tiny.pmu tiny.parquet"),
    ("html", "", "loads-2M.pmu hour-256.pmu tiny.pmu"),
    ("diff", "", "loads-2M.pmu tiny.pmu"),
    ("fleet --by bios", "", "fleet.parquet"),
];

/// The median wall time in seconds of up to seven runs, and the largest resident size in MB.
fn time(program: &Path, words: &[&str], directory: &Path) -> (f64, f64) {
    let (began, mut times, mut peak_mb) = (Instant::now(), Vec::new(), 0.0f64);
    while times.is_empty() || times.len() < 7 && began.elapsed() < Duration::from_secs(4) {
        let output = tempfile::tempdir_in(directory).unwrap();
        let mut command = Command::new("time");
        command
            .args(["-f", "%M"])
            .arg(program)
            .args(words)
            .current_dir(&output)
            .stdout(Stdio::null());
        let start = Instant::now();
        let ran = command.output().unwrap();
        times.push(start.elapsed().as_secs_f64());
        let errors = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success(), "{command:?}: {errors}");
        peak_mb =
            peak_mb.max(errors.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6);
    }
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], peak_mb)
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (directory, wanted) = arguments.split_first().expect("usage: bench-analyze DIR [WORD...]");
    let directory = std::path::absolute(directory).unwrap();
    let perf = perf().expect("set PMULOG_PERF to the perf from tests/tools/build-perf");
    let mut perf_times = HashMap::new();
    println!(
        "| `analyze` | Input | Time | Peak | perf | Its time | Faster by |\n|---|---|---|---|---|---|---|"
    );
    for (ours, theirs, name) in CASES
        .iter()
        .flat_map(|&(ours, theirs, names)| names.split(' ').map(move |name| (ours, theirs, name)))
    {
        if !wanted.iter().all(|word| format!("{ours} {name}").contains(word)) {
            continue;
        }
        let input = inputs::make(&directory, name).display().to_string();
        let mut words: Vec<&str> = ours.split_whitespace().chain([&input[..]]).collect();
        words.extend(match ours {
            "convert" | "html" => vec!["-o", "output"],
            "diff" => vec![&input[..]],
            _ => Vec::new(),
        });
        let (seconds, peak_mb) = time(&binary("analyze"), &words, &directory);
        let beside = (!theirs.is_empty()).then(|| {
            let data =
                inputs::make(&directory, &format!("{}.data", name.split('.').next().unwrap()))
                    .display()
                    .to_string();
            let words: Vec<&str> = theirs.split(' ').chain(["-i", &data]).collect();
            let perf_seconds = *perf_times
                .entry(words.join(" "))
                .or_insert_with(|| time(&perf, &words, &directory).0);
            format!(
                "`{}` | {perf_seconds:.2} s | {:.1}x",
                theirs.split(" -F").next().unwrap().replace(" --stdio", ""),
                perf_seconds / seconds
            )
        });
        let ours = if ours.is_empty() { "one screen".into() } else { format!("`{ours}`") };
        println!(
            "| {ours} | {name} | {seconds:.3} s | {peak_mb:.0} MB | {} |",
            beside.as_deref().unwrap_or("| |")
        );
    }
}
