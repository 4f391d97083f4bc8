//! The samples of a program, with its mappings and symbols.

use pmulog_format::chunk::{Detail, Field, Mapping, Samples, Sideband};
use pmulog_format::frame::Kind;
use pmulog_format::meta::{Event, Meaning, Role};
use pmulog_format::perf::{Attr, CONTEXT_USER, sample_type::*};
use pmulog_format::symbols::{Segment, Symbol, SymbolTable};

use super::{Frames, START, Simulation};

pub const PID: u32 = 4242;
pub const CODE: u64 = 0x7f10_0000_0000;
pub const HEAP: u64 = 0x5600_0000_0000;
pub const TABLE: u64 = 0x7e00_0000_0000;
pub(super) const USER_MODE: u64 = 2;

/// Only the fields that the event samples are written.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub time_ns: u64,
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    pub ip: u64,
    pub period: u64,
    pub addr: u64,
    pub weight: u64,
    pub data_src: u64,
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    /// From, to and flags, newest first.
    pub branches: Vec<[u64; 3]>,
}

/// Fills in a sample, given its number. Time, CPU, task and period come ready.
pub type Fill = Box<dyn Fn(usize, &mut fastrand::Rng, &mut Sample)>;

pub struct Program {
    pub event: Event,
    pub symbols: SymbolTable,
    /// Their pids count up from [`PID`], 1,000 apart. Each has a thread for each CPU.
    pub processes: u32,
    pub samples: usize,
    pub fill: Fill,
}

impl Program {
    /// A binary that has these functions, 4 KiB each. The first begins at [`CODE`] + 4 KiB.
    pub fn binary(functions: &[&str]) -> SymbolTable {
        let symbol = |(name, page): (&&str, u64)| Symbol {
            address: page << 12,
            size: 1 << 12,
            name: (*name).into(),
        };
        let bytes = (functions.len() as u64 + 1) << 12;
        SymbolTable {
            path: "/opt/simulated/server".into(),
            build_id: vec![0x51; 20],
            segments: vec![Segment {
                offset: 0,
                address: 0,
                file_bytes: bytes,
                memory_bytes: bytes,
                executable: true,
            }],
            symbols: functions.iter().zip(1..).map(symbol).collect(),
            ..SymbolTable::default()
        }
    }

    /// An address in the function that has this place in [`Program::binary`]'s list.
    pub fn within(function: usize) -> u64 {
        CODE + ((function as u64 + 1) << 12) + 0x40
    }

    /// `fields` are the `sample_type` bits beyond address, task, time, CPU and period.
    pub fn event(meaning: Meaning, fields: u64) -> Event {
        let (name, pmu_type, config, config1) = match meaning {
            Meaning::CpuClock => ("cpu-clock", 1, 0, 0),
            Meaning::MemLoads => ("cpu/mem-loads,ldlat=30/P", 4, 0x1cd, 30),
            Meaning::MemOps => ("ibs_op//", 11, 0, 0),
            _ => ("cycles", 0, 0, 0),
        };
        let (sample_type, branch_sample_type) = (
            IP | TID | TIME | CPU | PERIOD | fields,
            if fields & BRANCH_STACK == 0 { 0 } else { 1 << 3 },
        );
        let attr = Attr {
            pmu_type,
            config,
            config1,
            sample_period: 1009,
            sample_type,
            branch_sample_type,
            ..Attr::default()
        };
        Event {
            name: name.into(),
            meaning: Some(meaning),
            attr: attr.to_bytes(),
            role: Role::Sampled,
            ..Event::default()
        }
    }

    pub(super) fn sideband(&self, cpus: u32) -> Vec<Sideband> {
        let code_bytes = self
            .symbols
            .segments
            .iter()
            .map(|segment| segment.offset + segment.file_bytes)
            .max()
            .unwrap_or(0);
        let data = |start, path: &str| Mapping {
            start,
            length: 1 << 30,
            path: path.into(),
            ..Mapping::default()
        };
        let code = Mapping {
            length: code_bytes,
            executable: true,
            build_id: self.symbols.build_id.clone(),
            ..data(CODE, &self.symbols.path)
        };
        let mut records = Vec::new();
        for pid in (0..self.processes).map(|process| PID + 1000 * process) {
            let record = |tid, detail| Sideband { time_ns: 0, cpu: None, pid, tid, detail };
            records.extend(
                (0..cpus).map(|cpu| {
                    record(pid + cpu, Detail::Comm { name: "server".into(), exec: false })
                }),
            );
            records.extend(
                [code.clone(), data(HEAP, "[heap]"), data(TABLE, "/dev/shm/table")]
                    .map(|mapping| record(pid, Detail::Map(mapping))),
            );
        }
        records
    }

    /// Evenly spaced, and on each CPU in turn.
    pub(super) fn each(&self, simulation: &Simulation, mut take: impl FnMut(&Sample)) {
        let (cpus, mut random) = (simulation.cpus(), fastrand::Rng::with_seed(simulation.seed));
        let step_ns = simulation.duration_ns as f64 / self.samples as f64;
        let mut sample = Sample::default();
        for index in 0..self.samples {
            (sample.time_ns, sample.cpu) =
                (START.time_ns + ((index as f64 + 0.5) * step_ns) as u64, index as u32 % cpus);
            sample.pid = PID + 1000 * random.u32(..self.processes);
            sample.tid = sample.pid + sample.cpu;
            sample.period = if self.event.meaning == Some(Meaning::CpuClock) {
                (step_ns * f64::from(cpus)) as u64
            } else {
                1009
            };
            sample.callers.clear();
            sample.branches.clear();
            (self.fill)(index, &mut random, &mut sample);
            take(&sample);
        }
    }

    pub(super) fn write(&self, simulation: &Simulation, event: u32, frames: &mut Frames) {
        self.sideband(simulation.cpus())
            .chunks(1 << 14)
            .for_each(|records| frames.chunk(0, records));
        let (attr, mut rows) = (Attr::parse(&self.event.attr), Samples::default());
        self.each(simulation, |sample| {
            let task = u64::from(sample.tid) << 32 | u64::from(sample.pid);
            let always = [
                (Field::Misc, USER_MODE),
                (Field::Ip, sample.ip),
                (Field::Task, task),
                (Field::Time, sample.time_ns),
                (Field::Cpu, sample.cpu.into()),
                (Field::Period, sample.period),
            ];
            let optional = [
                (ADDR, Field::Addr, sample.addr),
                (WEIGHT | WEIGHT_STRUCT, Field::Weight, sample.weight),
                (DATA_SRC, Field::DataSrc, sample.data_src),
                (CALLCHAIN, Field::StackDepth, sample.callers.len() as u64 + 2),
                (BRANCH_STACK, Field::BranchCount, sample.branches.len() as u64),
            ];
            let optional = optional
                .into_iter()
                .filter(|&(bits, ..)| attr.samples(bits))
                .map(|(_, field, value)| (field, value));
            always.into_iter().chain(optional).for_each(|(field, value)| rows[field].push(value));
            if attr.samples(CALLCHAIN) {
                rows[Field::Stack].extend([CONTEXT_USER, sample.ip].iter().chain(&sample.callers));
            }
            for (at, field) in
                [Field::BranchFrom, Field::BranchTo, Field::BranchFlags].into_iter().enumerate()
            {
                rows[field].extend(sample.branches.iter().map(|entry| entry[at]));
            }
            rows.rows += 1;
            if rows.rows == 8192 {
                frames.chunk(event, &rows);
                rows.clear();
            }
        });
        if rows.rows > 0 {
            frames.chunk(event, &rows);
        }
        frames.json(Kind::SYMBOLS, START.time_ns, serde_json::json!(self.symbols));
    }
}
