//! Twenty minutes of rotating files, beside a steady stream of new processes.

use std::process::Command;
use std::time::{Duration, Instant};

use pmulog_tests::{Recording, Run, compile, status_bytes};

use crate::recorders::Recorders;

const FLAGS: &str = "-a -F 999 -g --rotate-every 30s --max-disk 20MB --duration 20m";

pub fn run(recorders: &Recorders) {
    let folder = recorders.directory.path().join("soak");
    std::fs::create_dir(&folder).unwrap();
    let storm = compile("storm", recorders.directory.path(), &[]);
    let mut rec = Command::new(&recorders.rec);
    let mut rec = rec.args(FLAGS.split(' ')).arg("-o").arg(&folder).spawn().unwrap();
    let files = || std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let megabytes = |bytes: u64| bytes as f64 / 1e6;
    println!(
        "\n| minute of `rec {FLAGS}` | memory | peak | descriptors | disk |\n|---|---|---|---|---|"
    );
    let began = Instant::now();
    for minute in 1..=20 {
        let mut state = None;
        while began.elapsed() < Duration::from_secs(60 * minute - 5) {
            Command::new(&storm).arg("20").succeeds();
            let descriptors = std::fs::read_dir(format!("/proc/{}/fd", rec.id())).unwrap().count();
            let [now, peak] =
                ["VmRSS", "VmHWM"].map(|key| status_bytes(rec.id(), key).map(megabytes));
            state = now.zip(peak).map(|memory| (memory, descriptors));
            std::thread::sleep(Duration::from_secs(1));
        }
        let ((now, peak), descriptors) = state.expect("rec has exited");
        let disk =
            megabytes(files().filter_map(|path| path.metadata().ok()).map(|it| it.len()).sum());
        println!("| {minute} | {now:.1} MB | {peak:.1} MB | {descriptors} | {disk:.1} MB |");
    }
    assert!(rec.wait().unwrap().success());
    let end = Recording::open(files().max().unwrap()).end.unwrap();
    let (cpu_s, peak) =
        (end.recorder_cpu_ns.unwrap() as f64 / 1e9, end.recorder_peak_bytes.unwrap());
    println!("\nIn all, {cpu_s:.1} s of CPU and a peak of {:.1} MB.", megabytes(peak));
}
