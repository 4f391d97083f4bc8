//! The benchmark's inputs. Each is made when first needed, and kept.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use pmulog_format::symbols::SymbolTable;
use pmulog_tests::simulate::{Program, Simulation, scenarios};
use pmulog_tests::{Run, analyze, repository};

/// `name` is a shape, and after a dot the kind of file: `data`, `pmu`, `log`, `dir` or `parquet`.
pub fn make(directory: &Path, name: &str) -> PathBuf {
    let (path, unfinished) = (directory.join(name), directory.join("unfinished").join(name));
    if path.exists() {
        return path;
    }
    fs::create_dir_all(unfinished.parent().unwrap()).unwrap();
    match name.split_once('.').unwrap() {
        ("fleet", "dir") => {
            fs::create_dir_all(&unfinished).unwrap();
            (0..1000).for_each(|host| {
                scenarios::fleet_host(host, 20.0).write(&unfinished.join(format!("{host}.pmu")))
            });
        }
        (shape, "parquet") => {
            let source = make(
                directory,
                &format!("{shape}.{}", if shape == "fleet" { "dir" } else { "pmu" }),
            );
            analyze().arg("convert").arg(source).arg("-o").arg(&unfinished).succeeds();
        }
        ("make-loads", _) => drop(
            Command::new(repository().join("tests/tools/make-loads")).arg(&unfinished).succeeds(),
        ),
        ("tiny", "log") => stat_log(&unfinished, 4, 8),
        ("stat", "log") => stat_log(&unfinished, 3600, 64),
        ("turbostat", "log") => turbostat_log(&unfinished, 3600, 256),
        (shape, "data") => simulation(shape).write_perf_data(&unfinished),
        (shape, _) => simulation(shape).write(&unfinished),
    }
    fs::rename(unfinished, &path).unwrap();
    path
}

/// Samples fall in the functions of this machine's C library, so that perf has names to find.
fn simulation(shape: &str) -> Simulation {
    let path =
        fs::canonicalize(Command::new("cc").arg("-print-file-name=libc.so.6").succeeds().trim())
            .unwrap();
    let libc = SymbolTable {
        path: path.display().to_string(),
        ..SymbolTable::from_elf(&fs::read(&path).unwrap()).unwrap()
    };
    let (cpus, program) = match shape {
        "tiny" => {
            return Simulation {
                program: Some(scenarios::loads(libc, 200)),
                ..scenarios::server(8, 4.0, 0)
            };
        }
        "hour-256" => return scenarios::server(256, 3600.0, 0),
        "loads-2M" => (32, scenarios::loads(libc, 2_000_000)),
        "loads-20M" => (32, scenarios::loads(libc, 20_000_000)),
        "flat-2M" => (32, scenarios::stacks(libc, 2_000_000, 0)),
        "stacks-2M" => (32, scenarios::stacks(libc, 2_000_000, 16)),
        "deep-200k" => (32, scenarios::stacks(libc, 200_000, 120)),
        "processes-2M" => (8, Program { processes: 4000, ..scenarios::stacks(libc, 2_000_000, 0) }),
        "cpus256-2M" => (256, scenarios::loads(libc, 2_000_000)),
        "branches-200k" => (32, scenarios::branches(libc, 200_000)),
        other => panic!("no input is called {other}"),
    };
    Simulation { program: Some(program), ..Simulation::new(cpus, 60.0) }
}

/// What `perf stat -a -A -I 1000 -x,` prints.
fn stat_log(path: &Path, seconds: u32, cpus: u32) {
    const EVENTS: [(&str, u64); 8] = [
        ("cycles", 3000),
        ("ref-cycles", 2000),
        ("msr/tsc/", 2001),
        ("instructions", 4000),
        ("branches", 700),
        ("branch-misses", 9),
        ("L1-dcache-loads", 900),
        ("L1-dcache-load-misses", 40),
    ];
    let (mut out, mut random) =
        (BufWriter::new(File::create(path).unwrap()), fastrand::Rng::with_seed(1));
    for second in 1..=seconds {
        for ((event, millions), cpu) in
            EVENTS.iter().flat_map(|event| (0..cpus).map(move |cpu| (event, cpu)))
        {
            let count = millions * 1_000_000 + random.u64(..millions * 100);
            writeln!(out, "{second:>6}.000000000,CPU{cpu},{count},,{event},1000000000,100.00,,")
                .unwrap();
        }
    }
}

/// What `turbostat -i 1 --enable Time_Of_Day_Seconds` prints, of some of its columns.
fn turbostat_log(path: &Path, seconds: u32, cpus: u32) {
    let (mut out, mut random) =
        (BufWriter::new(File::create(path).unwrap()), fastrand::Rng::with_seed(1));
    for second in 0..seconds {
        let header = "Time_Of_Day_Seconds Package Core CPU Avg_MHz Busy% Bzy_MHz TSC_MHz IRQ SMI";
        writeln!(out, "{}", header.replace(' ', "\t")).unwrap();
        let places =
            (0..cpus).map(|cpu| format!("{}\t{}\t{cpu}", 2 * cpu / cpus, cpu % (cpus / 2) / 2));
        for place in ["-\t-\t-".into()].into_iter().chain(places) {
            let (busy, mhz) = (40.0 + 50.0 * random.f64(), 3000.0 + 20.0 * random.f64());
            let (time, irqs, smis) = (1_798_970_400 + second, random.u32(..900), second % 8 / 7);
            let average = busy * mhz / 100.0;
            writeln!(
                out,
                "{time}.000000\t{place}\t{average:.0}\t{busy:.2}\t{mhz:.0}\t2000\t{irqs}\t{smis}"
            )
            .unwrap();
        }
    }
}
