//! The counters of clocks and SMIs, with the flaws of real ones: CPUs are read at different
//! moments, the reads of one group are skewed, and APERF gains on cycles at each wake-up.

use pmulog_format::chunk::Reads;
use pmulog_format::meta::{Event, Meaning, Role};

use super::{Frames, SECOND, START, Simulation};

pub const TSC_MHZ: f64 = 2000.0;
const CLOCK_GROUP: u32 = 100;
const THROTTLE_GROUP: u32 = 101;

/// Of a CPU, and the seconds since the start.
pub type Course<T> = Box<dyn Fn(u32, f64) -> T + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counters {
    /// The SMI count, APERF, MPERF, the TSC and cycles.
    Intel,
    /// Cycles, reference cycles and the TSC.
    RefCycles,
}

pub struct Clock {
    pub interval_ns: u64,
    pub counters: Counters,
    /// From 0 to 1.
    pub busy: Course<f64>,
    pub mhz: Course<f64>,
    /// Whether the core is being throttled for heat.
    pub hot: Course<bool>,
    /// The standard deviation of the speed from one interval to the next, as a share of it.
    pub jitter: f64,
    /// When each began, in nanoseconds since the start, and its length. They stop every CPU.
    pub smis: Vec<(u64, u64)>,
    /// Whether cycles stop in SMM.
    pub frozen: bool,
    /// The standard deviation of the time between the reads of APERF and of cycles.
    pub skew_us: f64,
    /// The last CPU is read this much of an interval after the first.
    pub stagger: f64,
    /// What APERF alone counts in a second of idleness, on waking up.
    pub wake_us_per_s: f64,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock {
            interval_ns: SECOND / 10,
            counters: Counters::Intel,
            busy: Box::new(|_, _| 1.0),
            mhz: Box::new(|_, _| 3000.0),
            hot: Box::new(|_, _| false),
            jitter: 0.0,
            smis: Vec::new(),
            frozen: true,
            skew_us: 0.3,
            stagger: 0.05,
            wake_us_per_s: 2000.0,
        }
    }
}

/// Close to a standard normal one.
pub fn gaussian(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

#[derive(Clone, Default)]
struct Totals {
    read_ns: u64,
    smis: usize,
    aperf: f64,
    mperf: f64,
    cycles: f64,
    throttles: u64,
}

impl Clock {
    pub(super) fn events(&self) -> Vec<Event> {
        use Meaning::*;
        let named: &[_] = match self.counters {
            Counters::Intel => &[
                ("msr/smi/", Smi),
                ("msr/aperf/", Aperf),
                ("msr/mperf/", Mperf),
                ("msr/tsc/", Tsc),
                ("cycles", Cycles),
            ],
            Counters::RefCycles => {
                &[("cycles", Cycles), ("ref-cycles", RefCycles), ("msr/tsc/", Tsc)]
            }
        };
        let event = |name: &str, meaning, group| Event {
            name: name.into(),
            meaning: Some(meaning),
            role: Role::Counted,
            group,
            ..Event::default()
        };
        let throttles =
            event("thermal_throttle/core_throttle_count", CoreThrottles, THROTTLE_GROUP);
        named
            .iter()
            .map(|&(name, meaning)| event(name, meaning, CLOCK_GROUP))
            .chain([throttles])
            .collect()
    }

    fn advance(
        &self,
        cpu: u32,
        totals: &mut Totals,
        until_ns: u64,
        random: &mut fastrand::Rng,
    ) -> f64 {
        let middle_s = totals.read_ns.midpoint(until_ns) as f64 / 1e9;
        let (busy, mhz) = (
            (self.busy)(cpu, middle_s),
            (self.mhz)(cpu, middle_s) * (1.0 + self.jitter * gaussian(random)),
        );
        let due = self.smis[totals.smis..].iter().take_while(|&&(start_ns, _)| start_ns < until_ns);
        let smm_us = due
            .inspect(|_| totals.smis += 1)
            .map(|&(_, length_ns)| length_ns as f64 / 1e3)
            .sum::<f64>();
        let outside_us = ((until_ns - totals.read_ns) as f64 / 1e3 - smm_us).max(0.0);
        let wake_us = (1.0 - busy) * outside_us / 1e6
            * self.wake_us_per_s
            * (1.0 + 0.02 * gaussian(random))
            * f64::from(busy > 0.0);
        let running_us = busy * outside_us + smm_us;
        totals.aperf += running_us * mhz;
        totals.mperf += running_us * TSC_MHZ;
        totals.cycles +=
            (running_us - wake_us - if self.frozen { smm_us } else { 0.0 }).max(0.0) * mhz;
        totals.throttles += u64::from((self.hot)(cpu, middle_s));
        totals.read_ns = until_ns;
        if running_us > 0.0 { self.skew_us * gaussian(random).abs() * mhz } else { 0.0 }
    }

    pub(super) fn write(&self, simulation: &Simulation, frames: &mut Frames) {
        let (cpus, mut random) = (simulation.cpus(), fastrand::Rng::with_seed(simulation.seed));
        let mut all = vec![Totals::default(); cpus as usize];
        let (mut reads, mut throttles) = (Reads::default(), Reads::default());
        let ticks = simulation.duration_ns.div_ceil(self.interval_ns);
        for tick in 0..=ticks {
            for (cpu, totals) in (0..).zip(&mut all) {
                let late_ns = (self.stagger * self.interval_ns as f64 * f64::from(cpu)
                    / f64::from(cpus)) as u64;
                let until_ns = if tick == 0 {
                    0
                } else {
                    (tick * self.interval_ns + late_ns).min(simulation.duration_ns)
                };
                let skew = self.advance(cpu, totals, until_ns, &mut random);
                let [aperf, mperf, tsc, cycles] = [
                    totals.aperf,
                    totals.mperf,
                    until_ns as f64 / 1e3 * TSC_MHZ,
                    totals.cycles + skew,
                ]
                .map(|count| count as u64);
                let values: &[u64] = match self.counters {
                    Counters::Intel => &[totals.smis as u64, aperf, mperf, tsc, cycles],
                    Counters::RefCycles => &[aperf, mperf, tsc],
                };
                let (time_ns, times) = (START.time_ns + until_ns, (until_ns, until_ns));
                reads.push(time_ns, Some(cpu), 0, times, values);
                if until_ns % SECOND < self.interval_ns || tick == ticks {
                    throttles.push(time_ns, Some(cpu), 0, times, &[totals.throttles]);
                }
            }
            for (group, rows) in [(CLOCK_GROUP, &mut reads), (THROTTLE_GROUP, &mut throttles)] {
                if rows.time_ns.len() >= 4096 || tick == ticks {
                    frames.chunk(group, rows);
                    rows.clear();
                }
            }
        }
    }
}
