//! The hosts and the groups that are far worse than the rest.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::figures::Figures;
use super::{Key, MOST_NAMED};
use crate::report::Finding;
use crate::report::distribution::median;
use crate::report::words::{counted, figure};
use crate::tables::rows;

const FEWEST_PEERS: usize = 3;
/// In standard deviations, as the median absolute deviation estimates them.
const OUTLYING: f64 = 6.0;

rows! {
    /// Hosts that are far worse than their peers: the hosts of their group with the same processor.
    pub struct Outlier in "outliers" {
        /// The host.
        host: String,
        /// The column of `hosts` in which it stands out.
        figure: String,
        /// Its value.
        value: f64,
        /// The median of its peers.
        usual: f64,
        /// How many peers.
        peers: i64,
    }
}

/// A figure by which hosts are compared.
pub struct Measure {
    name: &'static str,
    pub words: &'static str,
    of: fn(&Figures) -> Option<f64>,
    /// 1 if more is worse, and -1 if less is.
    sign: f64,
    /// A difference matters from this share of the usual value, and this size, up.
    least: (f64, f64),
}

const MEASURES: [Measure; 5] = [
    Measure {
        name: "smm_percent",
        words: "% of the time in SMM",
        of: |f| f.smm_percent,
        sign: 1.0,
        least: (1.0, 0.001),
    },
    Measure {
        name: "smi_p50_us",
        words: " µs for each SMI",
        of: |f| f.smi_p50_us,
        sign: 1.0,
        least: (0.5, 10.0),
    },
    Measure {
        name: "smis_per_s",
        words: " SMIs a second",
        of: |f| f.smis_per_s,
        sign: 1.0,
        least: (1.0, 0.1),
    },
    Measure {
        name: "busy_mhz",
        words: " MHz while busy",
        of: |f| f.busy_mhz,
        sign: -1.0,
        least: (0.04, 0.0),
    },
    Measure {
        name: "load_p50_cycles",
        words: " cycles for each sampled load",
        of: |f| f.load_p50_cycles,
        sign: 1.0,
        least: (0.25, 10.0),
    },
];

impl Measure {
    /// How many times the least difference that matters `value` is worse by.
    fn excess(&self, value: f64, usual: f64, noise: f64) -> f64 {
        self.sign * (value - usual) / (self.least.0 * usual).max(self.least.1).max(noise)
    }
}

/// The median, and the standard deviation that the values near it suggest.
fn centre(values: &[f64]) -> Option<(f64, f64)> {
    let usual = median(values.iter().copied())?;
    Some((usual, 1.4826 * median(values.iter().map(|value| (value - usual).abs()))?))
}

pub struct Host<'a> {
    pub name: &'a str,
    pub key: &'a Key,
    pub cpu_model: &'a Option<String>,
    pub figures: Figures,
}

/// Worst first, and each host once.
pub fn outliers(hosts: &[Host]) -> Vec<(&'static Measure, Outlier)> {
    let (mut groups, mut models): (BTreeMap<_, Vec<&Host>>, BTreeMap<_, Vec<&Host>>) =
        Default::default();
    for host in hosts {
        groups.entry((host.key, host.cpu_model)).or_default().push(host);
        models.entry(host.cpu_model).or_default().push(host);
    }
    let mut found = Vec::new();
    for ((_, model), members) in &groups {
        let peers = if members.len() >= FEWEST_PEERS { members } else { &models[model] };
        for measure in &MEASURES {
            let values: Vec<f64> =
                peers.iter().filter_map(|host| (measure.of)(&host.figures)).collect();
            let Some((usual, deviation)) = centre(&values).filter(|_| values.len() >= FEWEST_PEERS)
            else {
                continue;
            };
            for (host, value) in
                members.iter().filter_map(|host| Some((host, (measure.of)(&host.figures)?)))
            {
                let row = Outlier {
                    host: host.name.into(),
                    figure: measure.name.into(),
                    value,
                    usual,
                    peers: values.len() as i64 - 1,
                };
                found.push((measure.excess(value, usual, OUTLYING * deviation), measure, row));
            }
        }
    }
    found.retain(|(excess, ..)| *excess >= 1.0);
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found
        .into_iter()
        .unique_by(|(.., row)| row.host.clone())
        .map(|(_, measure, row)| (measure, row))
        .collect()
}

/// Each value of each key against the other hosts, by their medians, so that one bad host does not
/// condemn its group.
pub fn bad_groups(names: &[String], hosts: &[Host]) -> Vec<Finding> {
    let mut found = Vec::new();
    for (at, key) in names.iter().enumerate().filter(|(_, key)| *key != "host") {
        let values = hosts.iter().map(|host| &host.key[at]);
        for value in values.duplicates().sorted() {
            let (own, others): (Vec<&Host>, Vec<&Host>) =
                hosts.iter().partition(|host| host.key[at] == *value);
            let compare = |measure: &Measure| {
                let values = |hosts: &[&Host]| {
                    hosts.iter().filter_map(|host| (measure.of)(&host.figures)).collect::<Vec<_>>()
                };
                let (these, those) = (values(&own), values(&others));
                if these.len().min(those.len()) < 2 {
                    return None;
                }
                let ((typical, own_deviation), (usual, deviation)) =
                    (centre(&these)?, centre(&those)?);
                let error = deviation.max(own_deviation)
                    * (1.0 / these.len() as f64 + 1.0 / those.len() as f64).sqrt();
                let text = format!(
                    "{key} {} ({}) shows {}{}, against {} on the other hosts.",
                    value.as_deref().unwrap_or("unknown"),
                    counted(these.len() as i64, "host"),
                    figure(typical),
                    measure.words,
                    figure(usual)
                );
                Some((measure.excess(typical, usual, OUTLYING * error), text))
                    .filter(|(excess, _)| *excess >= 1.0)
            };
            found.extend(MEASURES.iter().find_map(compare));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().take(MOST_NAMED).map(|(_, text)| Finding::notice(text)).collect()
}
