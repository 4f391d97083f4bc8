//! Reads a `.pmu` file with the format crate alone, to see exactly what `rec` wrote.

use std::path::{Path, PathBuf};
use std::process::Command;

use pmulog_format::chunk::{Detail, Field, Fields, PageNode, Reads, Samples, Sideband, Stall};
use pmulog_format::frame::{Kind, Piece, Pieces};
use pmulog_format::meta::{Checkpoint, End, Note, Role};
use pmulog_format::perf::Attr;
use pmulog_format::symbols::SymbolTable;

use crate::{Run, repository};

/// Compiles `tests/programs/NAME.c` into `directory`.
pub fn compile(name: &str, directory: &Path, flags: &[&str]) -> PathBuf {
    let binary = directory.join(name);
    let mut compiler = Command::new("cc");
    compiler.args(["-O1", "-pthread", "-fno-omit-frame-pointer"]).args(flags);
    compiler.arg(program_source(name)).arg("-o").arg(&binary).succeeds();
    binary
}

pub fn program_source(name: &str) -> PathBuf {
    repository().join(format!("tests/programs/{name}.c"))
}

#[derive(Default)]
pub struct Recording {
    pub checkpoints: Vec<Checkpoint>,
    pub end: Option<End>,
    pub notes: Vec<Note>,
    pub symbols: Vec<SymbolTable>,
    /// With their event.
    pub samples: Vec<(u32, Samples)>,
    /// With their group.
    pub reads: Vec<(u32, Reads)>,
    pub sideband: Vec<Sideband>,
    pub stalls: Vec<Stall>,
    pub pages: Vec<PageNode>,
    pub unreadable_bytes: usize,
}

/// One read of one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub time_ns: u64,
    pub cpu: Option<u32>,
    pub series: u64,
    pub enabled_ns: u64,
    pub value: u64,
}

impl Recording {
    pub fn open(path: impl AsRef<Path>) -> Recording {
        let path = path.as_ref();
        Recording::parse(&std::fs::read(path).unwrap_or_else(|error| panic!("{path:?}: {error}")))
    }

    /// Asserts that the frames are numbered without a hole.
    pub fn parse(bytes: &[u8]) -> Recording {
        let (mut all, mut expected) = (Recording::default(), None);
        for piece in Pieces::new(bytes) {
            let frame = match piece.unwrap() {
                Piece::Frame(frame) => frame,
                Piece::Unreadable { bytes, .. } => {
                    all.unreadable_bytes += bytes;
                    continue;
                }
            };
            let (sequence, stream) = (frame.header.sequence, frame.header.stream);
            assert_eq!(expected.replace(sequence + 1).unwrap_or(sequence), sequence);
            match frame.header.kind {
                Kind::CHECKPOINT => all.checkpoints.push(frame.json().unwrap()),
                Kind::END => all.end = Some(frame.json().unwrap()),
                Kind::NOTE => all.notes.push(frame.json().unwrap()),
                Kind::SYMBOLS => all.symbols.push(frame.json().unwrap()),
                Kind::SAMPLES => {
                    let mut samples = Samples::default();
                    samples.read(&frame, Fields::ALL).unwrap();
                    all.samples.push((stream, samples));
                }
                Kind::READS => all.reads.push((stream, Reads::read(&frame).unwrap())),
                Kind::SIDEBAND => all.sideband.extend(Sideband::read(&frame).unwrap()),
                Kind::STALLS => all.stalls.extend(Stall::read(&frame).unwrap()),
                Kind::PAGE_NODES => all.pages.extend(PageNode::read(&frame).unwrap()),
                kind => panic!("rec wrote a frame of {kind:?}"),
            }
        }
        all
    }

    /// Of all events, in the order of the file.
    pub fn column(&self, field: Field) -> Vec<u64> {
        self.samples.iter().flat_map(|(_, samples)| &samples[field]).copied().collect()
    }

    pub fn sample_count(&self) -> u64 {
        self.samples.iter().map(|(_, samples)| samples.rows as u64).sum()
    }

    pub fn lost_samples(&self) -> u64 {
        let events = &self.checkpoints[0].events;
        let is_sampled = |event: u32| events[event as usize].role == Role::Sampled;
        let count = |row: &Sideband| match row.detail {
            Detail::Lost { count, event: Some(event), .. } if is_sampled(event) => count,
            _ => 0,
        };
        self.sideband.iter().map(count).sum()
    }

    /// Every read of the counter with this name, in the order of CPU and time.
    pub fn readings(&self, name: &str) -> Vec<Reading> {
        let events = self.checkpoints[0].events.iter();
        let counted: Vec<_> =
            events.filter(|it| matches!(it.role, Role::Counted | Role::Gauge)).collect();
        let at = counted.iter().position(|event| event.name == name);
        let at = at.unwrap_or_else(|| panic!("{name} is not among {counted:#?}"));
        let column = counted[..at].iter().filter(|event| event.group == counted[at].group).count();
        let chunks = self.reads.iter().filter(|(group, _)| *group == counted[at].group);
        let mut readings = Vec::new();
        for (_, reads) in chunks {
            readings.extend((0..reads.time_ns.len()).map(|row| Reading {
                time_ns: reads.time_ns[row],
                cpu: reads.cpu[row],
                series: reads.series[row],
                enabled_ns: reads.enabled_ns[row],
                value: reads.values[column][row],
            }));
        }
        readings.sort_by_key(|reading| (reading.cpu, reading.time_ns));
        readings
    }

    /// How much a counter rose, over all CPUs. Asserts that it never fell.
    pub fn total(&self, name: &str) -> u64 {
        let readings = self.readings(name);
        let pairs = readings.iter().zip(readings.iter().skip(1));
        let pairs = pairs.filter(|(a, b)| (a.cpu, a.series) == (b.cpu, b.series));
        pairs.map(|(a, b)| b.value.checked_sub(a.value).expect("a total fell")).sum()
    }

    pub fn asks_for_build_ids(&self) -> bool {
        self.checkpoints[0].events.iter().any(|it| Attr::parse(&it.attr).has(Attr::BUILD_ID))
    }

    /// The stored names of the binaries whose paths end like this.
    pub fn names_in(&self, path: &str) -> Vec<&str> {
        let tables = self.symbols.iter().filter(|table| table.path.ends_with(path));
        tables.flat_map(|table| &table.symbols).map(|symbol| &*symbol.name).collect()
    }
}

/// A size in `/proc/PID/status`, such as `VmRSS`; `None` once the process has exited.
pub fn status_bytes(pid: u32, key: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
