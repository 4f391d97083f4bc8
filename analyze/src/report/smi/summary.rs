//! The SMIs of all the recordings, in one row.

use super::Measured;
use super::patterns::Family;
use super::rates::Rates;
use crate::dataset::Recording;
use crate::report::info::common;
use crate::tables::rows;

rows! {
    /// The SMIs.
    pub struct Summary in "summary" {
        /// How many. One that stops all CPUs counts once.
        smi_count: Option<i64>,
        /// How many each second.
        smis_per_s: Option<f64>,
        /// The share of the time for which the machine stood still in SMM.
        smm_percent: Option<f64>,
        /// What `perf stat --smi-cost` would print: (APERF - cycles) / APERF, which idle CPUs inflate.
        perf_smi_percent: Option<f64>,
        /// The median length.
        p50_us: Option<f64>,
        /// The 99th percentile.
        p99_us: Option<f64>,
        /// The longest.
        max_us: Option<f64>,
        /// A bound on the longest, where some lengths are only means.
        max_at_most_us: Option<f64>,
        /// The period of the commonest family.
        period_ms: Option<f64>,
        /// The lengths of all SMIs, added up.
        stall_ms: Option<f64>,
        /// The same on every CPU that was stopped, added up.
        cpu_time_lost_ms: Option<f64>,
        /// The standard deviation of the quietest CPU's estimate in intervals without an SMI.
        noise_floor_us: Option<f64>,
        /// Gaps that the witness saw, of any cause.
        stall_count: Option<i64>,
        /// The longest of those.
        longest_stall_us: Option<f64>,
        /// Shorter gaps were not looked for; null unless every recording had a witness.
        stall_threshold_us: Option<f64>,
        /// For how long it was watched.
        duration_s: Option<f64>,
        /// Every recording was watched from start to end.
        watched_throughout: bool,
        /// The maker's name for the system.
        product: Option<String>,
        /// The processor.
        cpu_model: Option<String>,
        /// The firmware's maker, version and date.
        bios: Option<String>,
        /// The microcode revision.
        microcode: Option<String>,
    }
}

/// What `perf stat --smi-cost` would print, or did.
fn perf_percent(all: &[Measured], count: Option<i64>) -> Option<f64> {
    let add = |(uncounted, aperf): (f64, f64), measured: &Measured| {
        measured.passive.cycles.map(|own| (uncounted + own.0, aperf + own.1))
    };
    match all.iter().try_fold((0.0, 0.0), add) {
        Some(_) if count == Some(0) => Some(0.0),
        Some((uncounted, aperf)) => Some((100.0 * uncounted / aperf).max(0.0)),
        None => {
            let logged: Option<f64> = all.iter().map(|measured| measured.logged_percent).sum();
            Some(logged? / all.len() as f64)
        }
    }
}

fn bios(recording: &Recording) -> Option<String> {
    let parts = [&recording.info.bios_vendor, &recording.info.bios, &recording.info.bios_date];
    Some(itertools::join(parts.into_iter().flatten(), " ")).filter(|text| !text.is_empty())
}

pub fn summary(
    recordings: &[&Recording],
    all: &[Measured],
    commonest: Option<Family>,
    watched_throughout: bool,
) -> Summary {
    let amounts: Vec<_> = all.iter().map(|measured| measured.amount(None)).collect();
    let rates = Rates::of(&amounts.iter().collect::<Vec<_>>());
    let stalls = || all.iter().flat_map(|measured| &measured.witnessed.stalls);
    let smis = all.iter().flat_map(|measured| &measured.smis);
    let mut bounds = smis.map(|smi| smi.at_most_us.or(smi.cost_us));
    let bound_us = bounds.try_fold(0.0, |most: f64, us| Some(most.max(us?)));
    let noise_floors = all.iter().filter_map(|measured| measured.passive.noise_floor_us);
    let thresholds = all.iter().map(|measured| measured.witness_threshold_ns);
    let threshold_ns = thresholds.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
    let is_witnessed = all.iter().any(|measured| measured.witness_threshold_ns.is_some());
    Summary {
        smi_count: rates.count,
        smis_per_s: rates.per_s,
        smm_percent: rates.smm_percent,
        perf_smi_percent: perf_percent(all, rates.count),
        p50_us: rates.p50_us,
        p99_us: rates.p99_us,
        max_us: rates.max_us,
        max_at_most_us: bound_us.filter(|&us| us > rates.max_us.unwrap_or(0.0)),
        period_ms: commonest.and_then(|family| family.period_ms),
        stall_ms: rates.stall_us.map(|us| us / 1e3),
        cpu_time_lost_ms: all.iter().map(|measured| Some(measured.cpu_time_us()? / 1e3)).sum(),
        noise_floor_us: noise_floors.reduce(f64::max),
        stall_count: is_witnessed.then(|| stalls().count() as i64),
        longest_stall_us: stalls().map(|stall| stall.1).max().map(|ns| ns as f64 / 1e3),
        stall_threshold_us: threshold_ns.map(|ns| ns as f64 / 1e3),
        duration_s: rates.duration_s,
        watched_throughout,
        product: common(recordings, |recording| recording.info.product.clone()),
        cpu_model: common(recordings, |recording| recording.info.cpu_model.clone()),
        bios: common(recordings, bios),
        microcode: common(recordings, |recording| recording.info.microcode.clone()),
    }
}
