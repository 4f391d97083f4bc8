//! Recordings of machines that do not exist, with planted truths.

mod clock;
mod perf_data;
mod program;
pub mod scenarios;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use pmulog_format::Encoder;
use pmulog_format::chunk::Chunk;
use pmulog_format::frame::{self, Kind};
use pmulog_format::meta::{Checkpoint, Cpu, End, Instant, Machine, Node};

pub use clock::{Clock, Counters, TSC_MHZ};
pub use program::{CODE, HEAP, PID, Program, Sample, TABLE};

pub const SECOND: u64 = 1_000_000_000;
/// When every simulation starts, on its own clock and by the wall clock.
pub const START: Instant =
    Instant { time_ns: 1000 * SECOND, wall_ns: 1_798_970_400 * SECOND as i64 };

pub struct Simulation {
    pub checkpoint: Checkpoint,
    pub duration_ns: u64,
    pub seed: u64,
    pub clock: Option<Clock>,
    pub program: Option<Program>,
}

/// A `.pmu` file that is being written.
pub struct Frames {
    pub checkpoint: Checkpoint,
    file: BufWriter<File>,
    encoder: Encoder,
    frame: Vec<u8>,
}

impl Frames {
    pub fn chunk<C: Chunk + ?Sized>(&mut self, stream: u32, chunk: &C) {
        self.frame.clear();
        self.encoder.chunk(stream, chunk, &mut self.frame).unwrap();
        self.file.write_all(&self.frame).unwrap();
    }

    pub fn json(&mut self, kind: Kind, time_ns: u64, value: serde_json::Value) {
        self.frame.clear();
        self.encoder.json(kind, time_ns, &value, &mut self.frame).unwrap();
        self.file.write_all(&self.frame).unwrap();
    }
}

impl Simulation {
    /// From eight CPUs up, it has two packages, each a node, and neighbours are SMT siblings.
    pub fn new(cpus: u32, seconds: f64) -> Simulation {
        let (packages, threads) = if cpus >= 8 { (2, 2) } else { (1, 1) };
        let cpu = |cpu: u32| {
            let (package, core) =
                (Some(cpu / (cpus / packages)), Some(cpu % (cpus / packages) / threads));
            Cpu {
                cpu,
                core,
                package,
                node: package,
                governor: Some("performance".into()),
                ..Cpu::default()
            }
        };
        let machine = Machine {
            host: Some("simulated".into()),
            arch: Some("x86_64".into()),
            kernel: Some("6.12.0-simulated".into()),
            cpu_model: Some("Simulated server CPU @ 2.00GHz".into()),
            microcode: Some("0x2b".into()),
            bios_version: Some("1.4.2".into()),
            freeze_on_smi: Some(true),
            cpus: (0..cpus).map(cpu).collect(),
            nodes: (0..packages).map(|node| Node { node, ..Node::default() }).collect(),
            ..Machine::default()
        };
        let (recorder, target) = ("simulate".into(), "all CPUs".into());
        let checkpoint =
            Checkpoint { recorder, target, start: START, machine, ..Checkpoint::default() };
        Simulation {
            checkpoint,
            duration_ns: (seconds * 1e9) as u64,
            seed: 1,
            clock: None,
            program: None,
        }
    }

    fn cpus(&self) -> u32 {
        self.checkpoint.machine.cpus.len() as u32
    }

    pub fn write(&self, path: &Path) {
        self.write_with(path, |_| {});
    }

    /// `more` adds frames of the test's own.
    pub fn write_with(&self, path: &Path, more: impl FnOnce(&mut Frames)) {
        let mut checkpoint = self.checkpoint.clone();
        let name = path
            .file_stem()
            .unwrap()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        checkpoint.recording = format!("{name}-{}", self.seed);
        checkpoint.interval_ns = self.clock.as_ref().map(|clock| clock.interval_ns);
        let sampled = checkpoint.events.len() as u32;
        checkpoint.events.extend(self.program.iter().map(|program| program.event.clone()));
        checkpoint.events.extend(self.clock.iter().flat_map(Clock::events));
        checkpoint.events.iter_mut().for_each(|event| event.cpus = (0..self.cpus()).collect());
        let mut file = BufWriter::new(File::create(path).unwrap());
        file.write_all(&frame::file_header()).unwrap();
        let mut frames =
            Frames { checkpoint, file, encoder: Encoder::default(), frame: Vec::new() };
        frames.json(Kind::CHECKPOINT, START.time_ns, serde_json::json!(frames.checkpoint));
        self.clock.iter().for_each(|clock| clock.write(self, &mut frames));
        self.program.iter().for_each(|program| program.write(self, sampled, &mut frames));
        more(&mut frames);
        let time_ns = START.time_ns + self.duration_ns;
        frames.json(Kind::END, time_ns, serde_json::json!(End { time_ns, ..End::default() }));
    }
}
