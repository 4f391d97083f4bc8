//! Public recordings from real hardware.

use std::io::Read;
use std::path::{Path, PathBuf};

use pmulog_tests::{corpus, perf, report, table};

use crate::perf_script::{assert_same, assert_same_samples};
use crate::{convert, read, said};

/// Each recording under a directory, with what the corpus says it holds and whether perf reads it.
fn recordings(under: &str) -> Option<Vec<(PathBuf, String, bool)>> {
    let sources = read(corpus("SOURCES.tsv")?);
    let rows = sources.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let rows = rows.filter(|row| row[0].starts_with(under) && row[0].ends_with(".data"));
    rows.map(|row| Some((corpus(row[0])?, row[6].into(), row[7] == "yes"))).collect()
}

fn assert_perf_agrees(under: &str) {
    let (Some(recordings), Some(perf)) = (recordings(under), perf()) else { return };
    assert!(!recordings.is_empty());
    for (file, holds, _) in recordings.iter().filter(|(.., perf_reads)| *perf_reads) {
        let samples = assert_same_samples(&perf, file, convert(file).path());
        assert!(holds.contains(&format!("samples={samples};")), "{samples} in {holds}");
    }
}

#[test]
fn samples_of_counters_equal_perf_script() {
    assert_perf_agrees("cycles/");
}

#[test]
fn branch_samples_equal_perf_script() {
    assert_perf_agrees("branch/");
}

#[test]
fn load_samples_equal_perf_script() {
    assert_perf_agrees("mem/");
}

/// Each record's type and body.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let size = u16::from_le_bytes(*bytes.get(6..8)?.first_chunk()?);
        let record = bytes.split_off(..size.into())?;
        Some((record[0], record.get(8..)?))
    })
}

fn word(bytes: &[u8], index: usize) -> i64 {
    i64::from_le_bytes(bytes.as_chunks().0[index])
}

/// The address, thread and time of each sample in the compressed records of a file.
fn compressed_samples(file: &Path, has_identifier: bool) -> Vec<[i64; 3]> {
    let bytes = std::fs::read(file).unwrap();
    let data = match word(&bytes, 1) {
        16 => &bytes[16..],
        _ => &bytes[word(&bytes, 5) as usize..][..word(&bytes, 6) as usize],
    };
    let pieces = records(data).filter_map(|(kind, body)| match kind {
        81 => Some(body),
        83 => Some(&body[8..][..word(body, 0) as usize]),
        _ => None,
    });
    let (stream, mut expanded) = (pieces.collect::<Vec<_>>().concat(), Vec::new());
    let _never_ended = zstd::Decoder::new(&stream[..]).unwrap().read_to_end(&mut expanded);
    let samples = records(&expanded)
        .filter(|&(kind, _)| kind == 9)
        .map(|(_, body)| &body[8 * usize::from(has_identifier)..]);
    samples.map(|body| [word(body, 0), word(body, 1) >> 32, word(body, 2)]).collect()
}

#[test]
fn those_that_perf_cannot_read_are_read() {
    let Some(mut recordings) = recordings("") else { return };
    recordings.retain(|(.., perf_reads)| !perf_reads);
    assert_eq!(recordings.len(), 3);
    for (file, holds, _) in recordings {
        let expected = compressed_samples(&file, holds.contains("IDENTIFIER"));
        assert!(!expected.is_empty());
        let rows = table(convert(&file).path(), "samples", &["ip", "tid", "time_ns"]);
        let found = rows.iter().map(|row| std::array::from_fn(|at| row[at].as_i64().unwrap()));
        assert_same(found.collect(), expected, &file);
    }
}

#[test]
fn the_machine_losses_and_traces_are_described() {
    let Some(cycles) = corpus("cycles") else { return };
    let lost = report("info", cycles.join("haswell-lost-samples.data"));
    assert_eq!((&lost["summary"]["samples"], &lost["summary"]["lost"]), (&191.into(), &2.into()));
    assert!(said(&report("info", cycles.join("skylake-intel-pt.data"))).contains("hardware trace"));

    let cpus =
        table(convert(&cycles.join("sandybridge-2s-numa-3.2.data")).path(), "cpus", &["node"]);
    assert_eq!([0, 1].map(|node| cpus.iter().filter(|row| row[0] == node).count()), [16, 16]);
    let hybrid = convert(&cycles.join("raptorlake-hybrid.data"));
    let cpus = table(hybrid.path(), "cpus", &["core_type"]);
    assert_eq!(
        ["cpu_core", "cpu_atom"].map(|pmu| cpus.iter().filter(|row| row[0] == pmu).count()),
        [4, 8]
    );
    assert_eq!(table(hybrid.path(), "events", &["meaning"])[..2], [["cycles"], ["cycles"]]);
}
