//! Groups of hosts side by side, and the hosts that stand out in their group.

mod figures;
mod outliers;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use polars::prelude::{Column, DataType};

use super::derived::Derived;
use super::frames::texts;
use super::words::{counted, figure};
use super::{Finding, Report, Table, quality};
use crate::dataset::{Dataset, Recording};
use crate::tables::{RecordingRow, Row};
use crate::threads;
use figures::{Figures, Member, figures, name};
use outliers::{Host, bad_groups, outliers};

/// The facts that tell set-ups apart.
pub const SET_UP: [&str; 5] = ["cpu_model", "bios", "microcode", "kernel", "governor"];
const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Group by these labels or columns of the table `recordings` [default: those of cpu_model,
    /// bios, microcode, kernel and governor that differ]
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',')]
    pub by: Vec<String>,
}

type Key = Vec<Option<String>>;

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

pub fn report(dataset: &Dataset, options: &Options) -> Result<Report> {
    let recordings: Vec<&Recording> = dataset.recordings.iter().collect();
    let differs = |key: &&str| {
        fact(&recordings, key).is_ok_and(|values| values.iter().any(|value| *value != values[0]))
    };
    let names: Vec<String> = if options.by.is_empty() {
        SET_UP.into_iter().filter(differs).map(String::from).collect()
    } else {
        options.by.iter().unique().cloned().collect()
    };
    let facts = names.iter().map(|key| fact(&recordings, key)).collect::<Result<Vec<_>>>()?;
    let derived = threads::map(&recordings, rayon::current_num_threads(), |own| Derived::of(own));
    let derived = derived.into_iter().collect::<Result<Vec<_>>>()?;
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
