//! The commands that perf has too, beside perf on the same samples.

use std::collections::HashMap;
use std::path::Path;

use crate::inputs;
use crate::timing::{Timing, analyze, time};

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
    ("mem", MEM, "make-loads.data loads-2M.data loads-2M.pmu cpus256-2M.data"),
    ("mem --table line_accesses", C2C, "make-loads.data"),
    ("profile", SYMBOLS, "make-loads.data flat-2M.data flat-2M.pmu processes-2M.data"),
    ("profile", SYMBOLS, "stacks-2M.data stacks-2M.pmu"),
    ("profile --folded", SYMBOLS, "stacks-2M.data"),
    ("profile", SELF_ONLY, "stacks-2M.data deep-200k.data"),
    ("branch", BRANCHES, "branches-200k.data branches-200k.pmu"),
];

pub fn print(directory: &Path, is_wanted: impl Fn(&str, &str) -> bool) {
    let perf =
        pmulog_tests::perf().expect("set PMULOG_PERF to the perf from tests/tools/build-perf");
    let mut perf_times = HashMap::new();
    println!("| `analyze` | Input | Time | Peak | perf | Its time | Faster by |");
    println!("|---|---|---|---|---|---|---|");
    for &(ours, theirs, names) in CASES {
        for name in names.split(' ').filter(|name| is_wanted(ours, name)) {
            let Timing { seconds, peak_mb } = analyze(ours, name, directory).unwrap();
            let shape = name.split('.').next().unwrap();
            let data = inputs::make(directory, &format!("{shape}.data")).display().to_string();
            let words: Vec<&str> = theirs.split(' ').chain(["-i", &data]).collect();
            let perf_seconds = *perf_times
                .entry((theirs, shape))
                .or_insert_with(|| time(&perf, &words, directory).unwrap().seconds);
            let theirs = theirs.split(" -F").next().unwrap().replace(" --stdio", "");
            let ratio = perf_seconds / seconds;
            println!(
                "| `{ours}` | {name} | {seconds:.3} s | {peak_mb:.0} MB | `{theirs}` \
                 | {perf_seconds:.2} s | {ratio:.1}x |"
            );
        }
    }
}
