//! Compares a converted perf.data file with what perf itself prints of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use pmulog_tests::{Run, table};
use serde_json::Value;

/// A bit of `sample_type`, perf script's name for it, and our columns, in the order that perf prints.
const FIELDS: [(&str, &str, &[&str]); 8] = [
    ("TID", "pid,tid", &["pid", "tid"]),
    ("CPU", "cpu", &["cpu"]),
    ("TIME", "time", &["time_ns"]),
    ("PERIOD", "period", &["period"]),
    ("ADDR", "addr", &["addr"]),
    ("DATA_SRC", "data_src", &["data_src"]),
    ("WEIGHT", "weight", &["weight"]),
    ("IP", "ip", &["ip"]),
];

/// A sample's event and numbers. Null is -1 for a task, and otherwise 0, as perf has it.
type Sample = (String, Vec<i64>);

fn hex(text: &str) -> i64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap_or_else(|_| panic!("{text}"))
        as i64
}

fn script(perf: &Path, file: &Path) -> Command {
    let mut command = Command::new(perf);
    command.args(["script", "--force", "--ns", "--no-itrace", "-i"]).arg(file);
    command
}

/// Returns the number of samples.
pub fn assert_same_samples(perf: &Path, file: &Path, converted: &Path) -> usize {
    // Each type's bits, as the kernel numbers them. Only perf's reading of the samples is the oracle.
    let bit = |name| match name {
        "IP" => 1,
        "TID" => 1 << 1,
        "TIME" => 1 << 2,
        "ADDR" => 1 << 3,
        "CALLCHAIN" => 1 << 5,
        "CPU" => 1 << 7,
        "BRANCH_STACK" => 1 << 11,
        "WEIGHT" => 1 << 14 | 1 << 24,
        "DATA_SRC" => 1 << 15,
        _ => -1,
    };
    let events = table(converted, "events", &["sample_type", "samples"]);
    let types: Vec<i64> =
        events.iter().filter(|row| row[1] != 0).map(|row| row[0].as_i64().unwrap()).collect();
    let has = |name| types.iter().all(|sample_type| sample_type & bit(name) != 0);
    let fields: Vec<_> = FIELDS.iter().filter(|field| has(field.0)).collect();

    let names = fields.iter().map(|field| field.1).collect::<Vec<_>>().join(",");
    let branches = if has("BRANCH_STACK") { ",brstack" } else { "" };
    let printed = script(perf, file)
        .args(["--hide-call-graph", "-F", &format!("event,{names}{branches}")])
        .succeeds();
    let names: Vec<&str> = fields.iter().map(|field| field.0).collect();
    let (mut expected, expected_branches): (Vec<Sample>, Vec<_>) =
        printed.lines().map(|line| parse(line, &names)).unzip();

    let columns: Vec<&str> =
        fields.iter().flat_map(|field| field.2).copied().chain(["event"]).collect();
    let number = |(value, column): (&Value, &&str)| {
        value.as_i64().unwrap_or(if column.ends_with("id") { -1 } else { 0 })
    };
    let sample = |row: &Vec<Value>| {
        let (event, numbers) = row.split_last().unwrap();
        (event.as_str().unwrap().to_owned(), numbers.iter().zip(&columns).map(number).collect())
    };
    let mut found: Vec<Sample> = table(converted, "samples", &columns).iter().map(sample).collect();
    // Where a file does not name its events, perf makes names up, with modifiers of its own.
    for (event, _) in found.iter_mut().chain(&mut expected) {
        event.truncate(event.find(':').unwrap_or(event.len()));
    }
    assert_same(found, expected, file);

    let branch = |row: Vec<Value>| {
        let [position, from, to, cycles] = std::array::from_fn(|at| row[at].as_i64().unwrap_or(0));
        [position, from, to, row[4].as_bool().map_or(-1, i64::from), cycles]
    };
    let found = table(converted, "branches", &["position", "from", "to", "cycles", "mispredicted"]);
    assert_same(found.into_iter().map(branch).collect(), expected_branches.concat(), file);
    if has("CALLCHAIN") {
        assert_same(
            stacks(converted),
            dumped_stacks(&script(perf, file).arg("-D").succeeds()),
            file,
        );
    }
    printed.lines().count()
}

#[track_caller]
pub fn assert_same<T: Ord + std::fmt::Debug>(mut found: Vec<T>, mut expected: Vec<T>, file: &Path) {
    found.sort_unstable();
    expected.sort_unstable();
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!((found.len(), difference), (expected.len(), None), "{}", file.display());
}

fn parse(line: &str, fields: &[&str]) -> (Sample, Vec<[i64; 5]>) {
    let (mut words, mut numbers, mut event) = (line.split_whitespace().peekable(), Vec::new(), "");
    for &field in fields {
        let word = words.next().unwrap();
        match field {
            "TID" => numbers.extend(word.split('/').map(|id| id.parse::<i64>().unwrap())),
            "ADDR" | "DATA_SRC" | "IP" => numbers.push(hex(word)),
            _ => numbers.push(word.replace(['[', ']', '.', ':'], "").parse().unwrap()),
        }
        match field {
            "PERIOD" => event = words.next().unwrap().trim_end_matches(':'),
            // Its meaning follows in words, of which the last two are `|BLK` and what blocked it.
            "DATA_SRC" => drop(words.find(|word| word.ends_with("|BLK")).and(words.next())),
            _ => {}
        }
    }
    let branches = (0..).zip(words).map(|(position, word)| {
        let parts: Vec<&str> = word.split('/').collect();
        let mispredicted =
            ["-", "P", "M"].iter().position(|&flag| parts[2].starts_with(flag)).unwrap() as i64 - 1;
        [position, hex(parts[0]), hex(parts[1]), mispredicted, parts[5].parse().unwrap()]
    });
    ((event.into(), numbers), branches.filter(|branch| branch[1] | branch[2] != 0).collect())
}

/// The call chain of each sample that has one.
fn stacks(converted: &Path) -> Vec<Vec<i64>> {
    let mut frames: BTreeMap<i64, BTreeMap<i64, i64>> = BTreeMap::new();
    for row in table(converted, "stacks", &["stack_id", "depth", "ip"]) {
        let [stack, depth, ip] = std::array::from_fn(|at| row[at].as_i64().unwrap());
        frames.entry(stack).or_default().insert(depth, ip);
    }
    let ids =
        table(converted, "samples", &["stack_id"]).into_iter().filter_map(|row| row[0].as_i64());
    ids.map(|id| frames[&id].values().copied().collect()).collect()
}

/// Without the markers that say whether the kernel's or the user's frames follow.
fn dumped_stacks(dump: &str) -> Vec<Vec<i64>> {
    let chain = |text: &str| {
        let frames =
            text.lines().skip(1).map_while(|line| line.strip_prefix("..... ")?.split(": ").nth(1));
        frames.map(hex).filter(|ip| !(-4095..0).contains(ip)).collect::<Vec<_>>()
    };
    dump.split("... FP chain: nr:").skip(1).map(chain).filter(|frames| !frames.is_empty()).collect()
}
