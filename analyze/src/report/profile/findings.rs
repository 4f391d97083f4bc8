//! A profile in words.

use anyhow::Result;
use pmulog_format::meta::Meaning;
use polars::prelude::DataFrame;

use super::wall::Outcome;
use crate::report::frames::{floats, texts, total};
use crate::report::{Finding, words};
use crate::tables::EventRow;

pub fn explain(
    event: &EventRow,
    functions: &DataFrame,
    split: Outcome,
    unnamed_period: f64,
) -> Result<Vec<Finding>> {
    let mut findings = vec![match split {
        Ok(split) => {
            let parts = [
                ("code", Some(split.code)),
                ("idle", Some(split.idle)),
                ("SMM", split.smm),
                ("stolen", split.stolen),
                ("unknown", Some(split.unknown())),
            ];
            let shares =
                parts.into_iter().filter_map(|(name, ns)| Some((name, split.percent(ns?))));
            let shares: Vec<String> = shares
                .filter(|&(_, percent)| percent >= 0.05)
                .map(|(name, percent)| format!("{percent:.1}% {name}"))
                .collect();
            Finding::result(format!("Wall time: {}.", shares.join(", ")))
        }
        Err(reason) => Finding::note(format!("Idle time is not known: {reason}.")),
    }];
    let (column, what) = match event.meaning() {
        Some(Meaning::CpuClock) => ("time_percent", "the time in code"),
        _ => ("percent", &event.event[..]),
    };
    let shares = texts(functions, "symbol")?
        .into_iter()
        .zip(floats(functions, column)?)
        .filter_map(|(symbol, percent)| symbol.zip(percent));
    if let Some((symbol, percent)) =
        shares.reduce(|best, next| if next.1 > best.1 { next } else { best })
    {
        findings.push(Finding::result(format!(
            "The heaviest function is {symbol}, with {}% of {what}.",
            words::figure(percent)
        )));
    }
    if event.meaning() == Some(Meaning::Cycles)
        && floats(functions, "time_percent")?.iter().all(Option::is_none)
    {
        findings.push(Finding::note(
            "Shares of time need the clock speed, which `rec --profile --freq` records.",
        ));
    }
    let unnamed_percent = 100.0 * unnamed_period / total(functions, "period")? as f64;
    if unnamed_percent >= 10.0 {
        findings.push(Finding::note(format!(
            "{}% fell in code without names, shown as file[build id]+offset. --symbols DIR finds binaries and debug files by build id.",
            words::figure(unnamed_percent)
        )));
    }
    findings.extend(
        event.only.as_ref().map(|mode| Finding::note(format!("Only {mode} mode was sampled."))),
    );
    Ok(findings)
}
