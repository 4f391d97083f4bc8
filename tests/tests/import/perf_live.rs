//! Files that the real perf records here, with software events.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use pmulog_tests::{Run, analyze, perf, report, table};
use tempfile::TempDir;

use crate::perf_script::{assert_same, assert_same_samples};
use crate::stat_logs::column_sums;
use crate::{assert_totals, convert, file, limits, said};

const WORKLOAD: [&str; 3] = ["sh", "-c", "ls / /usr | sort >/dev/null"];

struct Recorded {
    perf: PathBuf,
    path: PathBuf,
    _directory: TempDir,
}

fn perf_record(perf: &Path, options: &str) -> Command {
    let mut command = Command::new(perf);
    // Without `--buildid-mmap`, perf crashes on some kernels while another session asks for build ids.
    command
        .args(["record", "-q", "--buildid-mmap", "--no-buildid-cache", "--no-bpf-event"])
        .args(options.split(' '));
    command
}

fn record(options: &str) -> Option<Recorded> {
    let (perf, directory) = (perf()?, TempDir::new().unwrap());
    let path = directory.path().join("recorded");
    perf_record(&perf, options).arg("-o").arg(&path).args(WORKLOAD).succeeds();
    Some(Recorded { perf, path, _directory: directory })
}

fn times(path: &Path) -> Vec<i64> {
    table(convert(path).path(), "samples", &["time_ns"])
        .iter()
        .map(|row| row[0].as_i64().unwrap())
        .collect()
}

#[test]
fn every_way_of_recording_equals_perf_script() {
    let many = vec!["faults/period=50/"; 40].join(",");
    for options in [
        "-e faults -c 1 -d -W -g --sample-cpu",
        "-e faults -c 1 -z",
        "-e faults -c 3 --threads",
        "-e faults -c 3 --threads -z",
        "-e faults -c 20 --call-graph dwarf,512 --intr-regs --data-page-size",
        "-e {faults,minor-faults,task-clock}:S -c 7",
        &format!("-e {many}"),
    ] {
        let Some(Recorded { perf, path, .. }) = &record(options) else { return };
        assert!(assert_same_samples(perf, path, convert(path).path()) > 5, "{options}");
    }
}

#[test]
fn a_pipe_is_read_from_standard_input() {
    let Some(perf) = perf() else { return };
    let stream = file(perf_record(&perf, "-e faults -c 2 -o -").args(WORKLOAD).exits(0).stdout);
    let mut cat = Command::new("cat").arg(stream.path()).stdout(Stdio::piped()).spawn().unwrap();
    let directory = TempDir::new().unwrap();
    analyze()
        .args(["convert", "-", "-o"])
        .arg(directory.path())
        .stdin(cat.stdout.take().unwrap())
        .succeeds();
    cat.wait().unwrap();
    assert!(assert_same_samples(&perf, stream.path(), directory.path()) > 5);
}

#[test]
fn the_head_of_a_directory_alone_is_explained() {
    let Some(recorded) = record("-e faults --threads") else { return };
    let head = file(std::fs::read(recorded.path.join("data")).unwrap());
    assert!(analyze().arg("info").arg(head.path()).fails(1).contains("give the directory"));
}

#[test]
fn a_killed_recording_gives_its_samples() {
    let Some(perf) = perf() else { return };
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("killed");
    let mut command = perf_record(&perf, "-e faults -c 1 -m 4 -o");
    // The workload ends when its parent does.
    command.arg(&path).args(["sh", "-c", "while kill -0 $PPID; do ls / >/dev/null; done"]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while path.metadata().map_or(0, |file| file.len()) < 200_000 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().and_then(|()| child.wait()).unwrap();

    let info = report("info", &path);
    assert_eq!(info["summary"]["complete"], false);
    assert!(said(&info).contains("killed"), "{info}");
    // Given the length that it did not live to write, and no features, perf reads it too.
    let mut bytes = std::fs::read(&path).unwrap();
    let start = u64::from_le_bytes(bytes.as_chunks().0[5]) as usize;
    let size = |at: usize| Some(u16::from_le_bytes(*bytes.get(at + 6..)?.first_chunk()?) as usize);
    let ends = std::iter::successors(Some(start), |&at| {
        Some(at + size(at)?).filter(|&end| end <= bytes.len())
    });
    let length = (ends.last().unwrap() - start) as u64;
    bytes[48..56].copy_from_slice(&length.to_le_bytes());
    bytes[72..104].fill(0);
    assert!(assert_same_samples(&perf, file(bytes).path(), convert(&path).path()) > 1000);
}

#[test]
fn a_cut_file_gives_the_samples_before_the_cut() {
    let Some(recorded) = record("-e faults -c 1") else { return };
    let (bytes, whole) = (std::fs::read(&recorded.path).unwrap(), times(&recorded.path));
    let [start, length] = [5, 6].map(|word| u64::from_le_bytes(bytes.as_chunks().0[word]) as usize);
    let mut kept = Vec::new();
    for end in [start + length - 3001, start + length, bytes.len() - 1] {
        let cut = file(&bytes[..end]);
        assert_eq!(report("info", cut.path())["summary"]["complete"], false);
        let found = times(cut.path());
        assert!(found.iter().all(|time| whole.contains(time)));
        kept.push(whole.len() - found.len());
    }
    // A sample here has 32 bytes at least.
    assert!(matches!(kept[..], [1..=94, 0, 0]), "{kept:?}");
    assert!(analyze().arg("info").arg(file(&bytes[..60]).path()).fails(1).contains("cut"));
}

#[test]
fn an_attribute_larger_than_any_known_is_read() {
    let Some(perf) = perf() else { return };
    let stream = perf_record(&perf, "-e faults -c 2 -o -").args(WORKLOAD).exits(0).stdout;
    // The first record is the attribute: its header, its type, its size, and at its end its ids.
    assert_eq!(stream[16], 64);
    let (record_bytes, attr_bytes) = (u16::from_le_bytes([stream[22], stream[23]]), stream[28]);
    let mut grown = stream.clone();
    grown.splice(24 + attr_bytes as usize..24 + attr_bytes as usize, [0xff; 512]);
    grown[22..24].copy_from_slice(&(record_bytes + 512).to_le_bytes());
    grown[29] = 2;
    let grown = file(grown);
    assert_same(times(grown.path()), times(file(stream).path()), grown.path());
}

#[test]
fn a_big_endian_file_is_refused() {
    let header = file([&b"2ELIFREP"[..], &104u64.to_be_bytes(), &[0; 200]].concat());
    assert!(analyze().arg("info").arg(header.path()).fails(1).contains("big-endian"));
}

#[test]
fn perf_stat_record_gives_the_counts_that_perf_printed() {
    let Some(perf) = perf() else { return };
    for (options, of_cpus) in [("-I 10", false), ("-a -A", true)] {
        let (data, printed) = (file(""), file(""));
        let mut command = Command::new(&perf);
        command.args(["stat", "-x,", "-e", "faults,cs"]).args(options.split(' '));
        command.args(["record", "-o"]).arg(data.path()).args(["sleep", "0.03"]);
        command.stderr(File::create(&printed).unwrap()).succeeds();
        let (counters, printed) = (report("counters", data.path()), crate::read(&printed));
        assert_totals(&counters, &column_sums(&printed, ',', 1), options);
        assert_eq!(!crate::rows(&counters, "cpus").is_empty(), of_cpus);
    }
}

#[test]
fn a_device_number_is_not_taken_for_a_build_id() {
    let mapping = |first_word: u64, path: &[u8; 8]| {
        let words = [1, 0x1000 * first_word, 0x1000, 0, first_word, 7, 0, 0].map(u64::to_le_bytes);
        let mut record = limits::record(10, &[words.as_flattened(), path].concat());
        record[4..6].copy_from_slice(&0x4002u16.to_le_bytes());
        record
    };
    let stream = limits::pipe(1, &[mapping(8, b"/on-sda\0"), mapping(20, b"/has-id\0")].concat());
    let rows = table(convert(file(stream).path()).path(), "mappings", &["mapping", "build_id"]);
    let has_id = |path: &str| rows.iter().find(|row| row[0] == path).map(|row| !row[1].is_null());
    assert_eq!([has_id("/on-sda"), has_id("/has-id")], [Some(false), Some(true)]);
}
