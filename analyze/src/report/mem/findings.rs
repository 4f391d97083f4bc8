//! What the latencies say, and how to read them.

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::DataFrame;

use crate::data_src::Source;
use crate::report::Finding;
use crate::report::frames::{floats, ints, texts};
use crate::report::words::{counted, figure};
use crate::tables::EventRow;

/// The lowest latency that was sampled: `ldlat`, in the low bits of `config1` on Intel and AMD.
pub fn threshold_cycles(event: &EventRow) -> Option<i64> {
    let mask = match event.meaning()? {
        Meaning::MemLoads => 0xffff,
        Meaning::MemOps => 0xfff,
        _ => return None,
    };
    event.config1.map(|bits| bits & mask).filter(|&cycles| cycles > 0)
}

pub fn of_sources(sources: &DataFrame, threshold_cycles: Option<i64>) -> Result<Vec<Finding>> {
    let (names, p50, latency) = (
        texts(sources, "source")?,
        floats(sources, "p50_cycles")?,
        floats(sources, "latency_percent")?,
    );
    let mut findings = Vec::new();
    if let Some(row) = (0..names.len())
        .filter(|&row| latency[row].is_some())
        .max_by(|&a, &b| latency[a].partial_cmp(&latency[b]).expect("no NaN"))
    {
        findings.push(Finding::result(format!(
            "Loads from {} took {}% of the sampled latency, with a median of {} cycles.",
            names[row].unwrap_or_default(),
            figure(latency[row].unwrap_or_default()),
            p50[row].unwrap_or_default()
        )));
    }
    findings.extend(threshold_cycles.map(|cycles| {
        Finding::note(format!("Only loads slower than {cycles} cycles were sampled. Faster ones are unseen, so these shares are not hit ratios."))
    }));
    if names.contains(&Some(Source::FillBuffer.name())) {
        findings.push(Finding::note(
            "LFB means that a load missed L1 and joined a fill already under way. The line may be coming from anywhere, \
             DRAM or another socket included, and the load may wait behind others, so LFB can be slower than DRAM.",
        ));
    }
    Ok(findings)
}

/// "70% of remote loads: this function, on node 1, reading this mapping, on node 0".
pub fn of_origins(origins: &DataFrame, are_faults: bool) -> Result<Option<Finding>> {
    if origins.height() == 0 {
        return Ok(None);
    }
    let node = |name| {
        anyhow::Ok(
            ints(origins, name)?[0].map_or(String::new(), |node| format!(", on node {node}")),
        )
    };
    let (what, verb) = if are_faults {
        ("sampled page faults", "touching")
    } else {
        ("loads from remote memory", "reading")
    };
    let text = format!(
        "{}% of {what}: {}{}, {verb} {}{}.",
        figure(floats(origins, "sample_percent")?[0].unwrap_or_default()),
        texts(origins, "symbol")?[0].unwrap_or("unknown code"),
        node("cpu_node")?,
        texts(origins, "data_mapping")?[0].unwrap_or("unknown memory"),
        node("memory_node")?
    );
    Ok(Some(if are_faults { Finding::result(text) } else { Finding::notice(text) }))
}

pub fn of_kinds(are_faults: bool, stores: i64, others: i64) -> Vec<Finding> {
    let notes: [Option<String>; 3] = [
        are_faults.then(|| "These are page faults: they show who touched each page first, and have no source or latency.".into()),
        (stores > 0).then(|| "Stores are sampled apart from loads and have no latency, so the two counts cannot be compared.".into()),
        (others > 0).then(|| format!("{} of operations that were neither load nor store are left out.", counted(others, "sample"))),
    ];
    notes.into_iter().flatten().map(Finding::note).collect()
}
