//! What makes the flight recorder write: rough, immediate versions of the reports' formulas.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use pmulog_format::chunk::Stall;
use pmulog_format::meta::{Event, Meaning, Role};

use super::Options;
use super::counters::Row;

#[derive(Default)]
pub struct Triggers {
    over_ns: Option<u64>,
    on_smi: bool,
    below_mhz: Option<f64>,
    /// What each group's columns mean; empty if nothing triggers.
    columns: BTreeMap<u32, Vec<Option<Meaning>>>,
    /// The rate of ref-cycles, for groups that do not count the TSC.
    tsc_per_ns: Option<f64>,
    /// Why, in words, until it is taken.
    pub fired: Option<String>,
}

type Read<'a> = (&'a Row, &'a [u64]);

impl Triggers {
    pub fn new(options: &Options, events: &[Event], witness_counts_smis: bool) -> Result<Triggers> {
        let mut columns: BTreeMap<u32, Vec<_>> = BTreeMap::new();
        for event in events.iter().filter(|event| matches!(event.role, Role::Counted | Role::Gauge))
        {
            columns.entry(event.group).or_default().push(event.meaning);
        }
        let has = |meanings: &[Meaning]| {
            columns.values().any(|group| meanings.iter().all(|&it| group.contains(&Some(it))))
        };
        use Meaning::*;
        ensure!(
            options.dump_over.is_none()
                || options.witness.is_some()
                || has(&[Smi, Aperf, Mperf, Tsc, Cycles]),
            "--dump-over needs --witness, or --smi on a CPU that counts APERF and cycles"
        );
        ensure!(
            options.witness.is_none()
                || options.dump_over.is_none_or(|it| it >= options.witness_threshold),
            "--dump-over is below --witness-threshold, so such gaps would go unseen"
        );
        ensure!(
            !options.dump_on_smi || witness_counts_smis || has(&[Smi]),
            "--dump-on-smi needs an SMI counter: add --smi"
        );
        let has_speed = has(&[Aperf, Mperf, Tsc]) || has(&[ProbeCycles]);
        ensure!(
            options.dump_below_mhz.is_none()
                || has_speed
                || has(&[Cycles, RefCycles]) && has(&[Tsc]),
            "--dump-below-mhz needs the clock speed: add --freq"
        );
        let over_ns = options.dump_over.map(|time| time.as_nanos() as u64);
        let (on_smi, below_mhz) = (options.dump_on_smi, options.dump_below_mhz.map(f64::from));
        if over_ns.is_none() && !on_smi && below_mhz.is_none() {
            columns.clear();
        }
        Ok(Triggers { over_ns, on_smi, below_mhz, columns, tsc_per_ns: None, fired: None })
    }

    pub fn see_stall(&mut self, stall: &Stall) {
        let length_ns = stall.gap_ns.max(stall.read_ns);
        if self.over_ns.is_some_and(|limit| length_ns > limit) {
            self.fired.get_or_insert_with(|| format!("a gap of {} µs", length_ns / 1000));
        } else if self.on_smi && stall.smis > Some(0) {
            self.fired.get_or_insert_with(|| "an SMI".into());
        }
    }

    pub fn see_interval(&mut self, group: u32, cpu: Option<u32>, before: Read, after: Read) {
        let (Some(columns), Some(cpu)) = (self.columns.get(&group), cpu) else { return };
        let delta = |meaning| {
            let column = columns.iter().position(|&it| it == Some(meaning))?;
            Some(after.1[column].checked_sub(before.1[column])? as f64)
        };
        let ratio = |over, under| Some(delta(over)? / delta(under).filter(|&it| it > 0.0)?);
        let running_ns = after.0.running_ns.saturating_sub(before.0.running_ns) as f64;
        if running_ns > 0.0 {
            self.tsc_per_ns = delta(Meaning::Tsc).map(|tsc| tsc / running_ns).or(self.tsc_per_ns);
        }
        let counted = |busy, reference| {
            let tsc_per_ns = self.tsc_per_ns?;
            let busy_share = delta(reference)? / (tsc_per_ns * running_ns);
            Some((ratio(busy, reference)? * tsc_per_ns, busy_share))
        };
        let speed = counted(Meaning::Aperf, Meaning::Mperf)
            .or_else(|| counted(Meaning::Cycles, Meaning::RefCycles))
            .or_else(|| Some((ratio(Meaning::ProbeCycles, Meaning::ProbeNs)?, 1.0)));
        let smis = delta(Meaning::Smi).unwrap_or(0.0);
        let cost_ns = || Some((delta(Meaning::Aperf)? - delta(Meaning::Cycles)?) / speed?.0);
        // A CPU that hardly ran is slow on purpose.
        const BUSY_SHARE: f64 = 0.5;
        let mhz = speed.filter(|&(_, busy)| busy >= BUSY_SHARE).map(|(ghz, _)| ghz * 1000.0);
        let reason = match (cost_ns().zip(self.over_ns), mhz.zip(self.below_mhz)) {
            (Some((cost_ns, limit)), _) if smis > 0.0 && cost_ns > limit as f64 => {
                format!("about {:.0} µs in SMM on CPU {cpu}", cost_ns / 1000.0)
            }
            _ if smis > 0.0 && self.on_smi => format!("an SMI on CPU {cpu}"),
            (_, Some((mhz, limit))) if mhz < limit => format!("{mhz:.0} MHz on CPU {cpu}"),
            _ => return,
        };
        self.fired.get_or_insert(reason);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 10 ms on a CPU whose TSC runs at 2 GHz.
    fn reason(smis: u64, busy_share: f64, ghz: f64, smm_us: f64) -> Option<String> {
        use Meaning::*;
        let columns = [(0, [Smi, Aperf, Mperf, Tsc, Cycles].map(Some).to_vec())].into();
        let (over_ns, below_mhz) = (Some(150_000), Some(1500.0));
        let mut triggers = Triggers { over_ns, below_mhz, columns, ..Triggers::default() };
        let busy_ns = 1e7 * busy_share;
        let counts = [busy_ns * ghz, busy_ns * 2.0, 2e7, (busy_ns - smm_us * 1e3) * ghz];
        let values: Vec<u64> = [smis].into_iter().chain(counts.map(|it| it as u64)).collect();
        let after = (&Row::elapsed(0, 10_000_000), &values[..]);
        triggers.see_interval(0, Some(3), (&Row::default(), &[0; 5]), after);
        triggers.fired
    }

    #[test]
    fn only_a_long_smi_or_a_slow_busy_cpu_triggers() {
        assert_eq!(reason(1, 1.0, 3.0, 200.0).unwrap(), "about 200 µs in SMM on CPU 3");
        assert_eq!(reason(1, 1.0, 3.0, 100.0), None);
        assert_eq!(reason(0, 1.0, 3.0, 200.0), None);
        assert_eq!(reason(0, 0.9, 1.2, 0.0).unwrap(), "1200 MHz on CPU 3");
        assert_eq!(reason(0, 0.1, 1.2, 0.0), None);
        assert_eq!(reason(0, 0.0, 1.2, 0.0), None);
    }
}
