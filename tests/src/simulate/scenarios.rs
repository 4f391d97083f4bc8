//! Simulations that the notebooks, the benchmark and several tests share.

use pmulog_format::meta::Meaning;
use pmulog_format::perf::sample_type::*;
use pmulog_format::symbols::SymbolTable;

use super::clock::gaussian;
use super::{CODE, Clock, HEAP, Program, SECOND, Simulation, TABLE};

pub const BAD_BIOS: &str = "2.1.0";
pub const SLOW_HOST: &str = "host-0007";

const FUNCTIONS: [&str; 16] = [
    "main",
    "serve",
    "handle_request",
    "parse_request",
    "find_order",
    "match_orders",
    "update_book",
    "hash_key",
    "write_reply",
    "serialize",
    "compress",
    "checksum",
    "allocate",
    "lock_book",
    "flush_log",
    "read_socket",
];

/// `count` SMIs, `period_s` apart, from `first_s`.
pub fn periodic(first_s: f64, period_s: f64, count: usize, length_us: f64) -> Vec<(u64, u64)> {
    (0..count)
        .map(|nth| (((first_s + nth as f64 * period_s) * 1e9) as u64, (length_us * 1e3) as u64))
        .collect()
}

/// A machine with an SMI of 112 µs every 8 s and a few of 1.9 ms; a first package that overheats
/// for a twentieth of the time; a slow last core; and a profile with stacks.
pub fn server(cpus: u32, seconds: f64, samples: usize) -> Simulation {
    let mut smis = periodic(3.05, 8.0, ((seconds + 4.9) / 8.0) as usize, 112.0);
    smis.extend([0.213, 0.577, 0.841].map(|share| ((share * seconds * 1e9) as u64, 1_900_000)));
    smis.sort_unstable();
    let hot = move |cpu: u32, at_s: f64| {
        cpu < cpus.div_ceil(2) && (0.4..0.45).contains(&(at_s / seconds))
    };
    let clock = Clock {
        busy: Box::new(move |cpu, at_s| {
            if cpu % 4 == 1 {
                0.06
            } else {
                0.7 + 0.25 * (12.0 * at_s / seconds + f64::from(cpu / 4)).sin()
            }
        }),
        mhz: Box::new(move |cpu, at_s| {
            if hot(cpu, at_s) {
                1800.0
            } else if cpu + 2 >= cpus {
                2600.0
            } else {
                3100.0
            }
        }),
        hot: Box::new(hot),
        jitter: 0.008,
        smis,
        ..Clock::default()
    };
    let program = (samples > 0).then(|| stacks(Program::binary(&FUNCTIONS), samples, 5));
    Simulation { clock: Some(clock), program, ..Simulation::new(cpus, seconds) }
}

/// One of a fleet, in which every tenth has [`BAD_BIOS`], with long and frequent SMIs, and
/// [`SLOW_HOST`] is a fifth slower than the rest.
pub fn fleet_host(number: u32, seconds: f64) -> Simulation {
    let (host, mut random) = (format!("host-{number:04}"), fastrand::Rng::with_seed(number.into()));
    let (bios, period_s, length_us) = if number % 10 == 3 {
        (BAD_BIOS, 0.9, 900.0)
    } else {
        (["1.4.2", "1.5.0"][number as usize % 2], 4.0, 110.0)
    };
    let (busy, mhz) = (
        0.4 + 0.5 * random.f64(),
        if host == SLOW_HOST { 2400.0 } else { 3000.0 + 25.0 * gaussian(&mut random) },
    );
    let clock = Clock {
        busy: Box::new(move |_, _| busy),
        mhz: Box::new(move |_, _| mhz),
        jitter: 0.005,
        smis: periodic(
            0.25,
            period_s,
            (seconds / period_s) as usize,
            length_us * (1.0 + 0.03 * gaussian(&mut random)),
        ),
        ..Clock::default()
    };
    let mut simulation =
        Simulation { clock: Some(clock), seed: number.into(), ..Simulation::new(4, seconds) };
    simulation.checkpoint.labels.insert("rack".into(), format!("r{}", number / 40));
    simulation.checkpoint.start.wall_ns += i64::from(number) * SECOND as i64;
    (simulation.checkpoint.machine.host, simulation.checkpoint.machine.bios_version) =
        (Some(host), Some(bios.into()));
    simulation
}

/// Picks addresses in a binary's functions, the first ones far more often than the last.
fn sites(symbols: &SymbolTable) -> impl Fn(f64, u64) -> u64 + use<> {
    let is_code = |address| {
        symbols
            .segments
            .iter()
            .any(|it| it.executable && (it.address..it.address + it.file_bytes).contains(&address))
    };
    let functions: Vec<_> = symbols
        .symbols
        .iter()
        .filter(|it| it.size >= 64 && is_code(it.address))
        .map(|it| (it.address, it.size))
        .collect();
    move |share, spot| {
        let (address, size) =
            functions[(share * functions.len() as f64) as usize % functions.len()];
        CODE + address + 1 + spot % 8 * (size / 8)
    }
}

/// Samples of the clock in a call tree that is up to `depth` deep; without stacks if that is 0.
pub fn stacks(symbols: SymbolTable, samples: usize, depth: u32) -> Program {
    let site = sites(&symbols);
    let fill = move |_, random: &mut fastrand::Rng, sample: &mut super::Sample| {
        // One of some thousands of paths, which share their outer frames.
        let path = (random.f64().powi(4) * 20_000.0) as u64;
        let frames = if depth == 0 { 0 } else { depth - path as u32 % (depth / 2 + 1) };
        let place = |level: u32| {
            fastrand::Rng::with_seed((path >> (15 - 15 * level / depth)) << 8 | u64::from(level))
                .f64()
        };
        let share = |level: u32| {
            (f64::from(level) + place(level)) / f64::from(depth + 1) * f64::from(level > 0)
        };
        sample.callers.extend((0..frames).rev().map(|level| site(share(level), level.into())));
        sample.ip = site(
            if depth == 0 {
                random.f64().powi(4)
            } else {
                1.0 - fastrand::Rng::with_seed(path).f64().powi(2) * 0.6
            },
            random.u64(..),
        );
    };
    let event = Program::event(Meaning::CpuClock, if depth > 0 { CALLCHAIN } else { 0 });
    Program { event, symbols, processes: 1, samples, fill: Box::new(fill) }
}

/// Loads from every source. Most remote ones read the table, and all HITM ones hit a few lines.
pub fn loads(symbols: SymbolTable, samples: usize) -> Program {
    /// The share of loads up to and with this source, its median latency, and its `data_src`.
    const SOURCES: [(f64, f64, u64); 7] = [
        (0.20, 34.0, 0x0200100142),
        (0.42, 230.0, 0x1800100242),
        (0.52, 40.0, 0x0400100442),
        (0.79, 75.0, 0x0600100842),
        (0.90, 260.0, 0x1a00201042),
        (0.98, 440.0, 0x3a00100042),
        (1.0, 620.0, 0x3600800042),
    ];
    let site = sites(&symbols);
    let fill = move |_, random: &mut fastrand::Rng, sample: &mut super::Sample| {
        let pick = random.f64();
        let source = SOURCES.partition_point(|source| source.0 < pick);
        (sample.weight, sample.data_src) = (
            (SOURCES[source].1 * (0.4 * gaussian(random)).exp()).max(31.0) as u64,
            SOURCES[source].2,
        );
        (sample.ip, sample.addr) = match source {
            5 if random.f64() < 0.7 => (site(0.26, 0), TABLE + 8 * random.u64(..1 << 27)),
            6 => (
                site(0.82, 0),
                HEAP + 64 * (1.0 / (random.f64() + 0.001)) as u64 + u64::from(sample.cpu % 8) * 8,
            ),
            _ => (site(random.f64().powi(4), random.u64(..)), HEAP + 8 * random.u64(..1 << 27)),
        };
    };
    Program {
        event: Program::event(Meaning::MemLoads, ADDR | WEIGHT | DATA_SRC),
        symbols,
        processes: 1,
        samples,
        fill: Box::new(fill),
    }
}

/// Branch stacks of 32 entries, with predictions and cycles.
pub fn branches(symbols: SymbolTable, samples: usize) -> Program {
    let site = sites(&symbols);
    let fill = move |_, random: &mut fastrand::Rng, sample: &mut super::Sample| {
        let share = random.f64().powi(4);
        sample.ip = site(share, 0);
        let entry = |_| {
            let (spot, flags) =
                (random.u64(..), if random.u8(..) < 8 { 1 } else { 2 } | random.u64(1..40) << 4);
            [site(share, spot), site(share + (spot % 3) as f64 * 0.01, spot / 8 % 2), flags]
        };
        sample.branches.extend((0..32).map(entry));
    };
    Program {
        event: Program::event(Meaning::Cycles, BRANCH_STACK),
        symbols,
        processes: 1,
        samples,
        fill: Box::new(fill),
    }
}

/// The server's loads, on a steady clock.
pub fn numa_server(cpus: u32, seconds: f64, samples: usize) -> Simulation {
    Simulation {
        clock: Some(Clock::default()),
        program: Some(loads(Program::binary(&FUNCTIONS), samples)),
        ..Simulation::new(cpus, seconds)
    }
}
