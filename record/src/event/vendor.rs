//! The JSON event lists of Intel's `perfmon` repository and of the kernel's `pmu-events/arch`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::Inventory;
use crate::host::Root;
use crate::host::pmu::{Pmu, number};

pub struct Listed {
    pub name: String,
    /// A PMU's name, or the stem that several uncore boxes share.
    pub pmu: String,
    /// In the syntax of a sysfs alias.
    pub terms: String,
    pub description: String,
}

type Fields = Map<String, Value>;

/// The events for this machine in a file, a directory of files, or a tree with a `mapfile.csv`.
pub fn load(path: &Path, inventory: &Inventory) -> Result<Vec<Listed>> {
    let arch = if inventory.is_arm() { "arm64" } else { "x86" };
    let tree = [path.to_owned(), path.join(arch)]
        .into_iter()
        .find(|dir| dir.join("mapfile.csv").is_file());
    // Arm's lists refer by name to the architecture's events, at the top of the tree.
    let mut standard = HashMap::new();
    let top = tree.as_deref().or_else(|| path.ancestors().find(|dir| dir.ends_with("arm64")));
    for file in top.filter(|_| arch == "arm64").map(json_files).unwrap_or_default() {
        let named = |fields: Fields| Some((text(&fields, "EventName")?.to_lowercase(), fields));
        standard.extend(read(&file)?.into_iter().filter_map(named));
    }
    let mut listed = Vec::new();
    for (index, core) in inventory.some_cores()?.into_iter().enumerate() {
        let files = match &tree {
            Some(tree) => mapped_files(tree, core, inventory)?,
            None => {
                json_files(path).into_iter().filter(|file| suits(file, core, inventory)).collect()
            }
        };
        for file in files {
            for mut fields in read(&file)? {
                let base = text(&fields, "ArchStdEvent").map(str::to_lowercase);
                for (key, value) in base.and_then(|name| standard.get(&name)).into_iter().flatten()
                {
                    fields.entry(key).or_insert_with(|| value.clone());
                }
                let pmu = match text(&fields, "Unit") {
                    None => core.name.clone(),
                    // With its efficient cores turned off, a hybrid CPU has a plain `cpu`.
                    Some("cpu_core") if core.name == "cpu" => core.name.clone(),
                    Some(unit) if index == 0 => pmu_of(unit),
                    Some(_) => continue,
                };
                let event = event(&fields, pmu);
                listed.extend(event.with_context(|| format!("in {}", file.display()))?);
            }
        }
    }
    ensure!(!listed.is_empty(), "it has no events for this CPU, {}", inventory.cpu_id());
    Ok(listed)
}

fn json_files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let in_directory =
        |dir: PathBuf| Root::new(&dir).names("").into_iter().map(move |name| dir.join(name));
    let files = [path.to_owned(), path.join("events")].into_iter().flat_map(in_directory);
    files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect()
}

/// Intel's files for a hybrid CPU say only in their names which core they are for.
fn suits(file: &Path, core: &Pmu, inventory: &Inventory) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let other = if core.name == "cpu_core" { "mont_core" } else { "cove_core" };
    !(inventory.is_hybrid() && name.contains(other))
}

fn mapped_files(tree: &Path, core: &Pmu, inventory: &Inventory) -> Result<Vec<PathBuf>> {
    const VARIANT_AND_REVISION: u64 = 0x00f0_000f;
    let first_cpu = core.cpus.as_ref().and_then(|cpus| cpus.first());
    let own_id = first_cpu.and_then(|&cpu| inventory.host.root.midr(cpu));
    let id = own_id.as_deref().unwrap_or(inventory.cpu_id());
    let without_stepping = id.rsplit_once('-').map_or(id, |(model, _)| model);
    let role = match core.name.as_str() {
        "cpu_atom" => "Atom",
        "cpu_lowpower" => "LowPower_Atom",
        _ => "Core",
    };
    let mut files = Vec::new();
    for line in std::fs::read_to_string(tree.join("mapfile.csv"))?.lines() {
        let [pattern, _, file, kind, ref rest @ ..] =
            line.trim().split(',').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let matches = match (number(pattern), number(id)) {
            (Some(listed), Some(midr)) => (listed ^ midr) & !VARIANT_AND_REVISION == 0,
            _ => regex_lite::Regex::new(&format!("^({pattern})$"))
                .is_ok_and(|regex| regex.is_match(id) || regex.is_match(without_stepping)),
        };
        let path = tree.join(file.trim_start_matches('/'));
        match kind {
            _ if !matches => {}
            // The kernel's map has one directory for a CPU, and its first match wins.
            "core" if path.is_dir() => return Ok(json_files(&path)),
            "core" => files.push(path),
            "hybridcore" if rest.last() == Some(&role) => files.push(path),
            "uncore" | "offcore" if path.is_file() => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}

fn read(file: &Path) -> Result<Vec<Fields>> {
    let parse = || {
        let text = std::fs::read_to_string(file)?;
        anyhow::Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    let list = match parse().with_context(|| format!("in {}", file.display()))? {
        Value::Object(mut whole) => whole.remove("Events").unwrap_or_default(),
        list => list,
    };
    Ok(serde_json::from_value(list).unwrap_or_default())
}

fn text<'a>(fields: &'a Fields, key: &str) -> Option<&'a str> {
    fields.get(key)?.as_str()
}

fn pmu_of(unit: &str) -> String {
    let unit = unit.to_lowercase();
    let known = match unit.as_str() {
        "l3pmc" => "amd_l3",
        "dfpmc" => "amd_df",
        "umcpmc" => "amd_umc",
        "cbo" => "cbox",
        "sbo" => "sbox",
        "imph-u" => "arb",
        other => other.trim_end_matches(" ll"),
    };
    known.to_owned()
}

/// The keys that go into one term each.
const TERMS: &[(&str, &str)] = &[
    ("CounterMask", "cmask"),
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
    ("NodeType", "type"),
    ("EventidCode", "eventid"),
    ("ConfigCode", "config"),
    ("MSRValue", "config1"),
];

/// `None` for metrics, and for events that need more than a code.
fn event(fields: &Fields, pmu: String) -> Result<Option<Listed>> {
    let Some(name) = text(fields, "EventName").map(str::to_lowercase) else { return Ok(None) };
    // Of two codes, the first will do: the kernel moves to the second when it must.
    let value = |key| match fields.get(key) {
        None => Ok(0),
        Some(value) if value.is_u64() => Ok(value.as_u64().unwrap_or_default()),
        Some(Value::String(list)) if list == "null" || list.is_empty() => Ok(0),
        Some(value) => match value.as_str().and_then(|list| number(list.split(',').next()?.trim()))
        {
            Some(value) => Ok(value),
            None => bail!("{key} of {name} is {value}, not a number"),
        },
    };
    if value("FILTER_VALUE")? != 0 || text(fields, "CounterType") == Some("FREERUN") {
        return Ok(None);
    }
    // The lists give the fixed counters no code that the kernel can use.
    let (code, mask) = match name.as_str() {
        "inst_retired.any" => (0xc0, 0),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" | "cpu_clk_unhalted.thread_any" => {
            (0x3c, 0)
        }
        "cpu_clk_unhalted.ref" => (0, 3),
        _ => {
            (value("EventCode")? | value("ExtSel")? << 8, value("UMask")? | value("UMaskExt")? << 8)
        }
    };
    let mut terms = vec![("event", code), ("umask", mask)];
    for &(key, term) in TERMS {
        terms.push((term, value(key)?));
    }
    let terms = terms.into_iter().filter(|term| term.1 != 0);
    let mut terms: Vec<_> = terms.map(|(term, value)| format!("{term}={value:#x}")).collect();
    terms.extend(text(fields, "Filter").filter(|filter| filter.contains('=')).map(str::to_owned));
    let description = text(fields, "BriefDescription").unwrap_or_default().to_owned();
    Ok(Some(Listed { name, pmu, terms: terms.join(","), description }))
}
