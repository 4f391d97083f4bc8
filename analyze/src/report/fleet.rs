//! Groups of hosts side by side, and the hosts that stand out in their group.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use polars::prelude::{Column, DataType};
use rayon::prelude::*;

use super::derived::{Derived, TotalRow};
use super::distribution::{median, percentile, sorted, weighted_percentile};
use super::frames::texts;
use super::words::{counted, figure};
use super::{Finding, Report, Table, quality};
use crate::dataset::{Dataset, Recording};
use crate::tables::{RecordingRow, Row, rows};

/// The facts that tell set-ups apart.
pub const SET_UP: [&str; 5] = ["cpu_model", "bios", "microcode", "kernel", "governor"];
const FEWEST_PEERS: usize = 3;
/// In standard deviations, as the median absolute deviation estimates them.
const OUTLYING: f64 = 6.0;
const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Group by these labels or columns of the table `recordings` [default: those of cpu_model,
    /// bios, microcode, kernel and governor that differ]
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<String>,
}

rows! {
    /// The whole fleet.
    struct Figures in "summary" {
        /// How many hosts.
        hosts: i64,
        /// How many recordings.
        recordings: i64,
        /// SMIs, on the hosts that counted them.
        smi_count: Option<i64>,
        /// SMIs for each second of a host.
        smis_per_s: Option<f64>,
        /// The share of the time in SMM, on the hosts that measured it.
        smm_percent: Option<f64>,
        /// The median length of an SMI.
        smi_p50_us: Option<f64>,
        /// The longest SMI.
        smi_max_us: Option<f64>,
        /// The share of the time in which CPUs were not halted.
        busy_percent: Option<f64>,
        /// The clock speed while not halted.
        busy_mhz: Option<f64>,
        /// The band of 100 MHz at or below which 5% of the busy time lay.
        p5_mhz: Option<f64>,
        /// Sampled loads.
        loads: Option<i64>,
        /// Their median latency.
        load_p50_cycles: Option<f64>,
        /// Their 99th percentile.
        load_p99_cycles: Option<f64>,
    }

    /// Hosts that are far worse than their peers: the hosts of their group with the same processor.
    struct Outlier in "outliers" {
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
struct Measure {
    name: &'static str,
    words: &'static str,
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

type Member<'a> = (&'a Recording, &'a Derived);
type Key = Vec<Option<String>>;

fn name(recording: &Recording) -> &str {
    recording.host.as_ref().unwrap_or(&recording.id)
}

fn figures(members: &[Member]) -> Figures {
    let totals = || members.iter().flat_map(|(_, derived)| &derived.totals);
    let ratio = |pair: fn(&TotalRow) -> Option<(f64, f64)>| {
        totals()
            .filter_map(pair)
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
            .filter(|sums| sums.1 > 0.0)
            .map(|(top, bottom)| top / bottom)
    };
    let costs =
        sorted(members.iter().flat_map(|(_, derived)| &derived.smis).filter_map(|smi| smi.cost_us));
    let loads = || members.iter().flat_map(|(_, derived)| &derived.latencies);
    let latencies: Vec<_> =
        loads().filter_map(|row| Some((row.cycles? as f64, row.samples as f64))).collect();
    let bands = members
        .iter()
        .flat_map(|(_, derived)| &derived.bands)
        .map(|band| (band.band_mhz as f64, band.busy_ns));
    Figures {
        hosts: members.iter().map(|(recording, _)| name(recording)).collect::<BTreeSet<_>>().len()
            as i64,
        recordings: members.len() as i64,
        smi_count: totals().filter_map(|total| total.smis).reduce(i64::saturating_add),
        smis_per_s: ratio(|total| Some((total.smis? as f64 * 1e9, total.smi_watched_ns? as f64))),
        smm_percent: ratio(|total| Some((total.smm_ns? * 100.0, total.smi_watched_ns? as f64))),
        smi_p50_us: percentile(&costs, 50.0),
        smi_max_us: costs.last().copied(),
        busy_percent: ratio(|total| Some((total.busy_ns? * 100.0, total.cpu_ns?))),
        busy_mhz: ratio(|total| Some((total.cycles? * 1e3, total.clocked_ns?))),
        p5_mhz: weighted_percentile(bands.collect(), 5.0),
        loads: loads().map(|row| row.samples).reduce(i64::saturating_add),
        load_p50_cycles: weighted_percentile(latencies.clone(), 50.0),
        load_p99_cycles: weighted_percentile(latencies, 99.0),
    }
}

/// For each recording, a column of `recordings` or a label; `label:KEY` is always the label.
pub fn fact(recordings: &[&Recording], key: &str) -> Result<Vec<Option<String>>> {
    if key == "host" {
        return Ok(recordings.iter().map(|recording| recording.host.clone()).collect());
    }
    let columns = RecordingRow::schema().columns;
    if columns.iter().any(|column| column.name == key) {
        let rows = RecordingRow::frame(
            &recordings.iter().map(|recording| recording.info.clone()).collect::<Vec<_>>(),
        )?;
        let rows = rows.column(key)?.cast(&DataType::String)?.into_frame();
        return Ok(texts(&rows, key)?.into_iter().map(|text| text.map(String::from)).collect());
    }
    let labels = recordings.iter().map(|recording| serde_json::from_str(&recording.info.labels));
    let labels: Vec<BTreeMap<String, String>> = labels.collect::<Result<_, _>>()?;
    let values: Vec<_> = labels
        .iter()
        .map(|own| own.get(key.strip_prefix("label:").unwrap_or(key)).cloned())
        .collect();
    if values.iter().all(Option::is_none) {
        let known = labels
            .iter()
            .flat_map(BTreeMap::keys)
            .map(|key| &key[..])
            .chain(columns.iter().map(|column| column.name));
        bail!(
            "no recording has a label or fact `{key}`; there are {}",
            super::words::distinct(known)
        );
    }
    Ok(values)
}

fn keyed(mut table: Table, names: &[String], keys: &[&Key]) -> Result<Table> {
    for (at, name) in names.iter().enumerate().rev() {
        let is_taken = table.frame.column(name).is_ok();
        let name = if is_taken { format!("label:{name}") } else { name.clone() };
        table.frame.insert_column(
            0,
            Column::new(name.into(), keys.iter().map(|key| key[at].as_deref()).collect::<Vec<_>>()),
        )?;
    }
    Ok(table)
}

struct Host<'a> {
    name: &'a str,
    key: &'a Key,
    cpu_model: &'a Option<String>,
    figures: Figures,
}

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let recordings: Vec<&Recording> = dataset.recordings.iter().collect();
    let differs = |key: &&str| {
        fact(&recordings, key).is_ok_and(|values| values.iter().any(|value| *value != values[0]))
    };
    let mut names = if options.by.is_empty() {
        SET_UP.into_iter().filter(differs).map(String::from).collect()
    } else {
        options.by.clone()
    };
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    let facts = names.iter().map(|key| fact(&recordings, key)).collect::<Result<Vec<_>>>()?;
    let derived = recordings
        .par_iter()
        .map(|recording| Derived::of(dataset, recording))
        .collect::<Result<Vec<_>>>()?;
    let everyone: Vec<Member> = recordings.iter().copied().zip(&derived).collect();

    let mut groups: BTreeMap<Key, Vec<Member>> = BTreeMap::new();
    for (at, &member) in everyone.iter().enumerate() {
        groups
            .entry(facts.iter().map(|values| values[at].clone()).collect())
            .or_default()
            .push(member);
    }
    // Recordings are in the order of host.
    let hosts = groups.iter().flat_map(|(key, members)| {
        members.chunk_by(|a, b| name(a.0) == name(b.0)).map(move |own| (key, own))
    });
    let hosts: Vec<Host> = hosts
        .map(|(key, own)| Host {
            name: name(own[0].0),
            key,
            cpu_model: &own[0].0.info.cpu_model,
            figures: figures(own),
        })
        .collect();
    let outliers = outliers(&hosts);

    let mut findings = quality::findings(&recordings)?;
    findings.extend(bad_groups(&names, &hosts));
    findings.extend(outliers.iter().take(MOST_NAMED).map(|(measure, row)| {
        Finding::notice(format!(
            "Host {} shows {}{}, against {} among {} peers.",
            row.host,
            figure(row.value),
            measure.words,
            figure(row.usual),
            row.peers
        ))
    }));
    let summary = figures(&everyone);
    let sizes = [
        counted(summary.hosts, "host"),
        counted(groups.len() as i64, "group"),
        counted(outliers.len() as i64, "outlier"),
    ];
    findings.push(Finding::result(format!("{} in {}, with {}.", sizes[0], sizes[1], sizes[2])));

    let group_rows: Vec<Figures> = groups.values().map(|members| figures(members)).collect();
    let by_group = Table {
        name: "groups",
        help: "Each group, all its hosts together.",
        ..Table::of(&group_rows)?
    };
    let host_rows: Vec<Figures> = hosts.iter().map(|host| host.figures.clone()).collect();
    let by_host = Table {
        name: "hosts",
        help: "Each host; one that changed its group has a row in each.",
        ..Table::of(&host_rows)?
    };
    let mut by_host =
        keyed(by_host, &names, &hosts.iter().map(|host| host.key).collect::<Vec<_>>())?;
    if by_host.frame.column("host").is_err() {
        by_host.frame.insert_column(
            0,
            Column::new("host".into(), hosts.iter().map(|host| host.name).collect::<Vec<_>>()),
        )?;
    }
    let tables = vec![
        keyed(by_group, &names, &groups.keys().collect::<Vec<_>>())?
            .brief(30, &["recordings", "smi_count", "loads"]),
        Table::of(&outliers.into_iter().map(|(_, row)| row).collect::<Vec<_>>())?,
        by_host.hidden(),
    ];
    Report::new(summary, findings, tables)
}

/// Worst first, and each host once.
fn outliers(hosts: &[Host]) -> Vec<(&'static Measure, Outlier)> {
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
    let mut seen = BTreeSet::new();
    found
        .into_iter()
        .filter(|(.., row)| seen.insert(row.host.clone()))
        .map(|(_, measure, row)| (measure, row))
        .collect()
}

/// Each value of each key against the other hosts, by their medians, so that one bad host does not
/// condemn its group.
fn bad_groups(names: &[String], hosts: &[Host]) -> Vec<Finding> {
    let mut found = Vec::new();
    for (at, key) in names.iter().enumerate().filter(|(_, key)| *key != "host") {
        let values: BTreeSet<&Option<String>> = hosts.iter().map(|host| &host.key[at]).collect();
        for value in values {
            let (own, others): (Vec<&Host>, Vec<&Host>) =
                hosts.iter().partition(|host| host.key[at] == *value);
            let compare = |measure: &Measure| {
                let values = |hosts: &[&Host]| {
                    hosts.iter().filter_map(|host| (measure.of)(&host.figures)).collect::<Vec<_>>()
                };
                let (these, those) = (values(&own), values(&others));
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
