//! The cost of `rec` beside perf 6.12's, as Markdown tables. It needs root, g++ and python3.
//!
//! `bench-record [--rec PATH] [startup] [samples] [counters] [symbols] [default] [rate] [soak]`
//!
//! The two tools take turns, and each figure is the median of several runs. With no part named,
//! it runs all but the soak, which takes twenty minutes.

mod cost;
mod recorders;
mod soak;

use std::collections::BTreeSet;
use std::process::Command;

use pmulog_tests::{Recording, binary, compile, median, perf, repository};

use cost::measure;
use recorders::{BOTH, Mode, Recorders, Tool};

const RUNS: usize = 3;

type Part = fn(&Recorders);

fn main() {
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let chosen = words.first().is_some_and(|word| word == "--rec").then(|| words.drain(..2).nth(1));
    let rec = chosen.flatten().map_or_else(|| binary("rec"), Into::into);
    let perf = perf().expect("set PMULOG_PERF to the perf from tests/tools/build-perf");
    let recorders = Recorders { perf, rec, directory: tempfile::tempdir().unwrap() };
    // Start-up goes first: a child's peak memory starts from that of this process.
    let parts: [(&str, Part); 6] = [
        ("startup", startup),
        ("samples", samples),
        ("counters", counters),
        ("symbols", symbols),
        ("default", default_recording),
        ("rate", highest_rate),
    ];
    for (name, part) in parts {
        if words.is_empty() || words.iter().any(|word| word == name) {
            println!("\n| {name} | perf | rec | ratio |\n|---|---|---|---|");
            part(&recorders);
        }
    }
    if words.iter().any(|word| word == "soak") {
        soak::run(&recorders);
    }
}

/// For each of `N` figures, the median of perf's and of rec's.
fn compare<const N: usize>(runs: usize, mut run: impl FnMut(Tool) -> [f64; N]) -> [[f64; 2]; N] {
    let results: Vec<_> = (0..runs).map(|_| BOTH.map(&mut run)).collect();
    std::array::from_fn(|at| [0, 1].map(|tool| median(results.iter().map(|both| both[tool][at]))))
}

fn row(what: &str, unit: &str, [perf, rec]: [f64; 2]) {
    println!("| {what} | {perf:.2} {unit} | {rec:.2} {unit} | {:.3} |", rec / perf);
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

fn program(recorders: &Recorders, name: &str, arguments: &str) -> Vec<String> {
    let path = compile(name, recorders.directory.path(), &[]);
    [vec![path.display().to_string()], words(arguments)].concat()
}

fn given(command: &str, file: &str) -> Vec<String> {
    let path = repository().join("tests/programs").join(file);
    [words(command), vec![path.display().to_string()]].concat()
}

fn compiler() -> Vec<String> {
    given("g++ -S -o /dev/null", "compiled.cc")
}

fn interpreter() -> Vec<String> {
    given("/usr/bin/python3", "interpreted.py")
}

/// For as many page faults as a timer gives samples.
fn thrice(workload: Vec<String>) -> Vec<String> {
    [["sh", "-c", r#""$@"; "$@"; "$@""#, "sh"].map(String::from).into(), workload].concat()
}

fn bare(workload: &[String]) -> cost::Cost {
    measure(Command::new(&workload[0]).args(&workload[1..]))
}

fn startup(recorders: &Recorders) {
    let [wall, peak] = compare(21, |tool| {
        let cost = recorders.run(tool, Mode::Lean, "-e cpu-clock -F 4000", &words("true"));
        [cost.wall_s * 1e3, cost.peak_bytes / 1e6]
    });
    row("start to exit around `true`", "ms", wall);
    row("peak memory", "MB", peak);
}

fn samples(recorders: &Recorders) {
    const FAULTS: &str = "-e page-faults -c 1 -d -W";
    const CLOCK: &str = "-e cpu-clock -c 50000";
    const STACKS: &str = "-e cpu-clock -c 50000 -g";
    let workloads = [
        ("fault loop", program(recorders, "faults", "500000"), &[FAULTS][..]),
        ("compiler", thrice(compiler()), &[FAULTS]),
        ("compiler", compiler(), &[CLOCK, STACKS]),
        ("interpreter", thrice(interpreter()), &[FAULTS]),
        ("interpreter", interpreter(), &[CLOCK, STACKS]),
    ];
    for (name, workload, settings) in workloads {
        let alone =
            median((0..RUNS).map(|_| bare(&workload)).map(|it| it.own_cpu_s + it.children_cpu_s));
        for flags in settings {
            let mut lost = [0.0; 2];
            let [cpu, bytes, slowdown, count] = compare(RUNS, |tool| {
                // What a run costs however few samples it has is not a cost of samples.
                let (_, fixed_cpu_s) = after_starting(recorders, tool, flags, &words("true"));
                let fixed_bytes = recorders.stored(tool).bytes;
                let (cost, cpu_s) = after_starting(recorders, tool, flags, &workload);
                let stored = recorders.stored(tool);
                lost[tool as usize] += stored.lost;
                [
                    (cpu_s - fixed_cpu_s) * 1e9 / stored.samples,
                    (stored.bytes - fixed_bytes) / stored.samples,
                    cost.children_cpu_s / alone,
                    stored.samples / 1e3,
                ]
            });
            let what = format!("{name}, `{flags}`, {:.0}k samples", count[1]);
            row(&format!("{what}: recorder's CPU for each"), "ns", cpu);
            row(&format!("{what}: bytes for each"), "B", bytes);
            row(&format!("{what}: workload's CPU, against none"), "x", slowdown);
            if lost != [0.0; 2] {
                row(&format!("{what}: LOST in all runs"), "samples", lost);
            }
        }
    }
}

/// Also gives the recorder's CPU time from the moment at which the workload began: perf's
/// start-up varies by more than all the samples of a short run cost.
fn after_starting(
    recorders: &Recorders,
    tool: Tool,
    flags: &str,
    workload: &[String],
) -> (cost::Cost, f64) {
    let wrapper =
        ["sh", "-c", "cat /proc/$PPID/task/*/schedstat; exec \"$@\"", "sh"].map(String::from);
    let cost = recorders.run(tool, Mode::Lean, flags, &[&wrapper[..], workload].concat());
    let thread_ns = |line: &str| line.split(' ').next().unwrap().parse::<f64>().unwrap();
    let cpu_s = cost.own_cpu_s - cost.stdout.lines().map(thread_ns).sum::<f64>() / 1e9;
    (cost, cpu_s)
}

fn counters(recorders: &Recorders) {
    const EVENTS: &str = "msr/tsc/,page-faults,context-switches,cpu-migrations";
    const TICKS: f64 = 5000.0;
    let (output, sleep) = (recorders.output(), words("sleep 5"));
    let [cpu, ticks] = compare(3, |tool| {
        let (cost, ticks) = if let Tool::Rec = tool {
            let cost =
                recorders.run(tool, Mode::Lean, &format!("-a -I 1 --counters {EVENTS}"), &sleep);
            let readings = Recording::open(&output).readings("page-faults");
            let cpus: BTreeSet<_> = readings.iter().map(|reading| reading.cpu).collect();
            // The first and the last read are not ticks.
            let ticks = readings.len() as f64 / cpus.len() as f64 - 2.0;
            let longest_ns = readings.iter().map(|reading| reading.enabled_ns).max().unwrap();
            (cost, ticks / (longest_ns / 1_000_000) as f64)
        } else {
            let mut stat = Command::new(&recorders.perf);
            stat.args(["stat", "-a", "-A", "-x,", "-I", "1", "-e", EVENTS, "-o"]).arg(&output);
            let cost = measure(stat.arg("--").args(&sleep));
            let log = std::fs::read_to_string(&output).unwrap();
            let times: BTreeSet<_> =
                log.lines().filter_map(|it| Some(it.split_once(',')?.0)).collect();
            (cost, times.len() as f64 / TICKS)
        };
        [cost.own_cpu_s * 1e3, ticks * 100.0]
    });
    row("four counters, all CPUs, 1 kHz, 5 s: recorder's CPU", "ms", cpu);
    row("ticks kept", "%", ticks);
}

fn symbols(recorders: &Recorders) {
    for flags in
        ["-e cpu-clock:u -F 4000 -g", "-e cpu-clock -F 4000 -g", "-e cpu-clock -F 20000 -g"]
    {
        let [cost] = compare(RUNS, |tool| {
            let run = |mode| recorders.run(tool, mode, flags, &compiler()).own_cpu_s;
            [(run(Mode::Usual) - run(Mode::Nameless)) * 1e3]
        });
        row(&format!("compiler, `{flags}`: CPU for keeping names"), "ms", cost);
    }
}

fn default_recording(recorders: &Recorders) {
    let workload = program(recorders, "gaps", "1500");
    let percent = |cost: cost::Cost| cost.stdout.trim().parse::<f64>().unwrap();
    let [taken] = compare(7, |tool| {
        let flags = if let Tool::Rec = tool { "-a" } else { "-a -F 99" };
        [percent(recorders.run(tool, Mode::Usual, flags, &workload)) - percent(bare(&workload))]
    });
    row("share of busy CPUs taken by `rec -a` and `perf record -a -F 99`", "%", taken);
}

/// Every CPU is busy faulting, so the recorder must compete for its time.
fn highest_rate(recorders: &Recorders) {
    let cpus = std::thread::available_parallelism().unwrap().get().min(64);
    let workload = program(recorders, "faults", &format!("300000 {cpus}"));
    for ring in ["32K", "128K", "512K"] {
        let [rate] = compare(3, |tool| {
            let held = (0..10).find_map(|shift| {
                let flags = format!("-e page-faults -c {} -d -m {ring}", 1 << shift);
                let cost = recorders.run(tool, Mode::Lean, &flags, &workload);
                let stored = recorders.stored(tool);
                (stored.lost == 0.0).then(|| stored.samples * cpus as f64 / cost.children_cpu_s)
            });
            [held.unwrap_or(0.0) / 1e3]
        });
        row(&format!("highest rate held without loss, `-m {ring}`"), "k/s", rate);
    }
}
