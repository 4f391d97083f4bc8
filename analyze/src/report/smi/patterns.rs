//! Families of SMIs of one length, their periods, and bursts. Each hints at a firmware routine.

use super::SmiRow;
use super::merge::MEAN;
use crate::report::distribution::median;
use crate::report::words;
use crate::tables::{WallTime, rows};

rows! {
    /// SMIs of about the same length, the commonest first.
    pub struct Family in "families" {
        /// How many.
        smis: i64,
        /// Their median length.
        cost_us: Option<f64>,
        /// The longest.
        max_us: Option<f64>,
        /// Their period; null if they come irregularly.
        period_ms: Option<f64>,
        /// In words.
        description: String,
    }

    /// Runs of three or more SMIs, twenty times closer together than the average.
    pub struct Burst in "bursts" {
        /// When it began.
        time_ns: i64,
        /// The same, by the wall clock.
        wall_time: Option<WallTime>,
        /// From its first SMI to its last, at most.
        length_ms: f64,
        /// How many SMIs.
        smis: i64,
        /// Their lengths, added up.
        cost_us: Option<f64>,
    }
}

pub fn families(smis: &[SmiRow], timed: bool) -> Vec<Family> {
    let (mut known, unknown): (Vec<&SmiRow>, Vec<&SmiRow>) =
        smis.iter().partition(|smi| smi.cost_us.is_some());
    let cost = |smi: &SmiRow| smi.cost_us.unwrap_or_default();
    known.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    let alike = |shorter: &&SmiRow, longer: &&SmiRow| {
        let noise_us = 3.0 * shorter.error_us.unwrap_or(0.0).max(longer.error_us.unwrap_or(0.0));
        cost(longer) - cost(shorter) <= (0.15 * cost(shorter)).max(noise_us)
    };
    // Those without a length belong to the only family if they keep its beat.
    let all: Vec<&SmiRow> = smis.iter().collect();
    if timed && known.chunk_by(alike).count() == 1 && period_ns(&all).is_some() {
        return vec![family(&all, timed)];
    }
    let groups = known.chunk_by(alike).chain((!unknown.is_empty()).then_some(&unknown[..]));
    let mut families: Vec<Family> = groups.map(|members| family(members, timed)).collect();
    families.sort_by_key(|family| -family.smis);
    families
}

fn family(members: &[&SmiRow], timed: bool) -> Family {
    let costs = || members.iter().filter_map(|smi| smi.cost_us);
    let (cost_us, single_ns) = (median(costs()), period_ns(members).filter(|_| timed));
    // Those that share an interval may come together, on a beat of their own.
    let mut firsts = members.to_vec();
    firsts.sort_by_key(|smi| smi.time_ns);
    let blur_ns = blur_ns(members);
    firsts.dedup_by(|next, kept| ((next.time_ns - kept.time_ns) as f64) < blur_ns);
    let together_ns = period_ns(&firsts).filter(|&ns| timed && ns > 4.0 * blur_ns);
    let when = match (single_ns, together_ns) {
        (Some(ns), _) => format!("every {}", words::duration(ns)),
        (_, Some(ns)) => format!(
            "about {} every {}",
            (members.len() as f64 / firsts.len() as f64).round(),
            words::duration(ns)
        ),
        // Only SMIs that were seen apart can be seen to be irregular.
        _ if timed && firsts.len() == members.len() && members.len() > 1 => {
            format!("{} irregular", words::count(members.len() as i64))
        }
        _ => words::counted(members.len() as i64, "SMI"),
    };
    let (period_ns, untimed) = (single_ns.or(together_ns), members.len() - costs().count());
    let length = match cost_us.map(|us| words::duration(us * 1e3)) {
        None => "length not measured".into(),
        Some(length) if untimed > 0 => format!("{length} ({untimed} not timed)"),
        Some(length) if members.iter().any(|smi| smi.method.as_deref() == Some(MEAN)) => {
            format!("{length} on average")
        }
        Some(length) => length,
    };
    Family {
        smis: members.len() as i64,
        cost_us,
        max_us: costs().reduce(f64::max),
        period_ms: period_ns.map(|ns| ns / 1e6),
        description: format!("{when}, {length}"),
    }
}

/// Times from counters are known only to within an interval, which makes steps uneven.
fn blur_ns(members: &[&SmiRow]) -> f64 {
    2e3 * members.iter().filter_map(|smi| smi.time_error_us).fold(0.0, f64::max)
}

/// The spacing that most neighbours have, or a multiple of it where a member is missing.
fn period_ns(members: &[&SmiRow]) -> Option<f64> {
    let mut times: Vec<i64> = members.iter().map(|smi| smi.time_ns).collect();
    times.sort_unstable();
    let steps: Vec<f64> = times.windows(2).map(|pair| (pair[1] - pair[0]) as f64).collect();
    let blur_ns = blur_ns(members);
    let usual_ns = median(steps.iter().copied())?;
    let near: Vec<f64> = steps
        .iter()
        .copied()
        .filter(|step| (step - usual_ns).abs() <= 0.1 * usual_ns + blur_ns)
        .collect();
    let guess_ns = near.iter().sum::<f64>() / near.len() as f64;
    let (mut fitting, mut span_ns, mut periods) = (0, 0.0, 0.0);
    for &step in &steps {
        let is_single = (step - guess_ns).abs() <= 0.05 * guess_ns + blur_ns;
        let multiple = if is_single { 1.0 } else { (step / guess_ns).round() };
        if is_single
            || (2.0..=4.0).contains(&multiple)
                && (step - multiple * guess_ns).abs() <= 0.05 * guess_ns + blur_ns
        {
            (fitting, span_ns, periods) = (fitting + 1, span_ns + step, periods + multiple);
        }
    }
    let period_ns = span_ns / periods;
    // Where the blur is as wide as a step, any steps fit; but only a true beat never
    // strays, over many intervals.
    let keeps_beat = |(nth, time_ns): (usize, &i64)| {
        ((time_ns - times[0]) as f64 - nth as f64 * period_ns).abs() <= 2.0 * blur_ns
    };
    let is_sure = 2.0 * blur_ns < period_ns
        || span_ns >= 10.0 * blur_ns && times.iter().enumerate().all(keeps_beat);
    (fitting >= 2 && 4 * fitting >= 3 * steps.len() && span_ns > 0.0 && is_sure)
        .then_some(period_ns)
}

pub fn bursts(smis: &[SmiRow], watched_ns: i64) -> Vec<Burst> {
    let close_ns = (watched_ns / smis.len().max(1) as i64 / 20).min(1_000_000_000);
    let runs = smis
        .chunk_by(|before, next| next.time_ns - before.time_ns < close_ns)
        .filter(|run| run.len() >= 3);
    runs.map(|run| Burst {
        time_ns: run[0].time_ns,
        wall_time: run[0].wall_time,
        length_ms: ((run[run.len() - 1].time_ns - run[0].time_ns) as f64
            + blur_ns(&[&run[0], &run[run.len() - 1]]))
            / 1e6,
        smis: run.len() as i64,
        cost_us: run.iter().map(|smi| smi.cost_us).sum(),
    })
    .collect()
}
