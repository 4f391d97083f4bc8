//! Cache lines that cores take from each other, and whether they really share the data in them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use polars::prelude::DataFrame;

use super::accesses::{Access, Accesses};
use crate::data_src::DataSrc;
use crate::ingest::{Condition, Tally, Test};
use crate::report::frames::{counts, ints, texts};
use crate::report::labels::{By, CACHE_LINE_BYTES, Labels};
use crate::report::{Finding, Table, words};
use crate::tables::{Address, Column, rows};

const KEYS: [By; 5] = [By::Address, By::Symbol, By::Thread, By::DataMapping, By::DataSymbol];

rows! {
    /// Cache lines that loads found modified in another core's cache, worst first.
    pub struct Line in "lines" {
        /// The line's address.
        address: Address,
        /// The process whose address that is; null for the kernel.
        pid: Option<i64>,
        /// Sampled loads that found it modified elsewhere.
        hitm: i64,
        /// Those that found it on another node.
        remote_hitm: i64,
        /// Its share of all such loads.
        hitm_percent: f64,
        /// Their mean latency.
        mean_cycles: Option<f64>,
        /// `false` (threads use different bytes), `true` (the same bytes), `false and true`, or `unknown` (one thread was seen).
        sharing: String,
        /// How many threads touched it.
        threads: i64,
        /// At how many offsets.
        offsets: i64,
        /// The function with the most HITM loads of it.
        symbol: Option<String>,
        /// The global variable at that load's address.
        data_symbol: Option<String>,
        /// The file or region that holds it.
        data_mapping: Option<String>,
    }

    /// Who touched which bytes of the worst lines.
    pub struct Touch in "line_accesses" {
        /// The line's address.
        address: Address,
        /// The offset within the line.
        offset: i64,
        /// The function.
        symbol: Option<String>,
        /// The thread.
        thread: Option<String>,
        /// The global variable.
        data_symbol: Option<String>,
        /// Sampled loads that found the line modified elsewhere.
        hitm: i64,
        /// Their mean latency.
        mean_cycles: Option<f64>,
        /// Sampled stores; null if stores were not sampled.
        stores: Option<i64>,
    }
}

#[derive(Clone, Default)]
struct Use {
    hitm: i64,
    remote: i64,
    cycles: i64,
    measured: i64,
    stores: i64,
    data_symbol: Option<String>,
    data_mapping: Option<String>,
}

/// By offset, function and thread.
type Uses = BTreeMap<(i64, Option<String>, Option<String>), Use>;
/// By address and process.
type Lines = BTreeMap<(u64, Option<i64>), Uses>;

pub fn tally(accesses: &Accesses) -> Tally {
    accesses.tally(&KEYS, &[]).only(Condition(Column::DataSrc, Test::AnyBit(DataSrc::HITM_BITS)))
}

fn gather(tally: DataFrame, labels: &mut Labels, access: Access, lines: &mut Lines) -> Result<()> {
    let (pid, mapping_id, bits) =
        (ints(&tally, "pid")?, ints(&tally, "data_mapping_id")?, counts(&tally, "data_src")?);
    let (samples, cycles, measured) =
        (counts(&tally, "samples")?, counts(&tally, "weight")?, counts(&tally, "known")?);
    let addresses = counts(&tally, "addr")?;
    let named = labels.add(tally, &KEYS[1..], crate::tables::SampleTable::Samples)?;
    let [symbol, thread, data_mapping, data_symbol] =
        ["symbol", "thread", "data_mapping", "data_symbol"].map(|name| texts(&named, name));
    let (symbol, thread, data_mapping, data_symbol, mappings) =
        (symbol?, thread?, data_mapping?, data_symbol?, labels.mappings()?);
    for (row, address) in addresses.into_iter().enumerate().filter(|&(_, address)| address != 0) {
        // Forked processes share what their parent mapped, and all share the kernel's upper half.
        let owner = mapping_id[row]
            .and_then(|id| mappings.get(&id))
            .map_or(pid[row], |mapping| mapping.pid.map(i64::from));
        let line = ((address & !(CACHE_LINE_BYTES - 1)) as u64, owner.filter(|_| address > 0));
        if access == Access::Store && !lines.contains_key(&line) {
            continue;
        }
        let text = |column: &[Option<&str>]| column[row].map(String::from);
        let key = (address & (CACHE_LINE_BYTES - 1), text(&symbol), text(&thread));
        let fresh = || Use {
            data_symbol: text(&data_symbol),
            data_mapping: text(&data_mapping),
            ..Use::default()
        };
        let own = lines.entry(line).or_default().entry(key).or_insert_with(fresh);
        if access == Access::Store {
            own.stores += samples[row];
        } else {
            own.hitm += samples[row];
            own.remote +=
                if DataSrc(bits[row] as u64).source().is_remote() { samples[row] } else { 0 };
            (own.cycles, own.measured) =
                (own.cycles.wrapping_add(cycles[row]), own.measured + measured[row]);
        }
    }
    Ok(())
}

/// Bytes are truly shared if two threads use them. The line is falsely shared if it has two offsets
/// such that each has a user that the other lacks.
fn sharing(uses: &Uses) -> &'static str {
    let mut users: BTreeMap<i64, BTreeSet<&Option<String>>> = BTreeMap::new();
    for (offset, _, thread) in uses.keys() {
        users.entry(*offset).or_default().insert(thread);
    }
    let is_true = users.values().any(|threads| threads.len() > 1);
    let is_false = users.values().any(|these| users.values().any(|those| these.is_disjoint(those)));
    match (is_false, is_true) {
        (true, true) => "false and true",
        (true, false) => "false",
        (false, true) => "true",
        (false, false) => "unknown",
    }
}

fn mean(cycles: i64, measured: i64) -> Option<f64> {
    (measured > 0).then(|| cycles as f64 / measured as f64)
}

/// The tables `lines` and `line_accesses`, the second for the worst `detailed` lines.
pub fn tables(
    accesses: &Accesses,
    hitm: &DataFrame,
    labels: &mut Labels,
    with_stores: bool,
    detailed: usize,
) -> Result<(Vec<Table>, Option<Finding>)> {
    let mut lines = Lines::new();
    gather(accesses.only(hitm, &[Access::Load])?, labels, Access::Load, &mut lines)?;
    let sum =
        |uses: &Uses, part: fn(&Use) -> i64| uses.values().map(part).fold(0, i64::wrapping_add);
    let mut ranked: Vec<_> =
        lines.iter().map(|(&line, uses)| (-sum(uses, |own| own.hitm), line)).collect();
    ranked.sort_unstable();
    if with_stores && !ranked.is_empty() {
        let bytes = ranked.iter().take(detailed).flat_map(|&(_, (address, _))| {
            (0..CACHE_LINE_BYTES).map(move |offset| address as i64 + offset)
        });
        let [stores] = accesses
            .recording
            .tally([accesses.tally(&KEYS, &[]).only(Condition::one_of(Column::Addr, bytes))])?;
        labels.forget_symbols();
        gather(
            Accesses { sources: &[], events: accesses.events.clone(), ..*accesses }
                .only(&stores, &[Access::Store])?,
            labels,
            Access::Store,
            &mut lines,
        )?;
    }
    let all_hitm: i64 = ranked.iter().map(|(negated, _)| -negated).sum();
    let (mut rows, mut touches) = (Vec::new(), Vec::new());
    for (rank, &(negated, (address, pid))) in ranked.iter().enumerate() {
        let uses = &lines[&(address, pid)];
        let ((_, symbol, _), worst) =
            uses.iter().max_by_key(|(_, own)| own.hitm).expect("a line has a use");
        rows.push(Line {
            address: Address(address),
            pid,
            hitm: -negated,
            remote_hitm: sum(uses, |own| own.remote),
            hitm_percent: 100.0 * -negated as f64 / all_hitm as f64,
            mean_cycles: mean(sum(uses, |own| own.cycles), sum(uses, |own| own.measured)),
            sharing: sharing(uses).into(),
            threads: uses.keys().map(|key| &key.2).collect::<BTreeSet<_>>().len() as i64,
            offsets: uses.keys().map(|key| key.0).collect::<BTreeSet<_>>().len() as i64,
            symbol: symbol.clone(),
            data_symbol: worst.data_symbol.clone(),
            data_mapping: worst.data_mapping.clone(),
        });
        let mut own: Vec<Touch> = Vec::new();
        own.extend(uses.iter().filter(|_| rank < detailed).map(
            |((offset, symbol, thread), own)| Touch {
                address: Address(address),
                offset: *offset,
                symbol: symbol.clone(),
                thread: thread.clone(),
                data_symbol: own.data_symbol.clone(),
                hitm: own.hitm,
                mean_cycles: mean(own.cycles, own.measured),
                stores: with_stores.then_some(own.stores),
            },
        ));
        own.sort_by_key(|touch| (touch.offset, -touch.hitm));
        touches.extend(own);
    }
    let tables = vec![
        Table::of(&rows)?.brief(5, &["pid", "remote_hitm"]),
        Table::of(&touches)?.brief(6, &[]).brief_by("hitm"),
    ];
    Ok((tables, rows.first().and_then(finding)))
}

fn finding(line: &Line) -> Option<Finding> {
    const FEWEST_LOADS: i64 = 10;
    let place = line
        .data_symbol
        .as_ref()
        .or(line.data_mapping.as_ref())
        .map_or(String::new(), |name| format!(" in {name}"));
    let verdict = match &line.sharing[..] {
        "false" => "Threads use different bytes of it: false sharing, which padding cures.",
        "true" => "Threads use the same bytes of it: true sharing.",
        "unknown" => "One thread was seen; `rec --mem --stores` shows who writes it.",
        _ => {
            "Some threads use the same bytes of it, and others different ones: both true and false sharing."
        }
    };
    (line.hitm >= FEWEST_LOADS).then(|| {
        Finding::notice(format!(
            "{}% of the loads of modified lines (HITM) hit one line, {:#x}{place}, mostly from {}. {verdict}",
            words::figure(line.hitm_percent),
            line.address.0,
            line.symbol.as_deref().unwrap_or("unknown code")
        ))
    })
}
