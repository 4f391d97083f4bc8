//! The error of an input that has nothing for a report, which some callers pass over.

use std::fmt::{self, Write};

use anyhow::Result;

use super::{Kind, quality};
use crate::dataset::Recording;

#[derive(Debug)]
pub struct Nothing(String);

impl Nothing {
    /// None of the recordings has what the report needs.
    pub fn for_report(kind: Kind, recordings: &[&Recording]) -> Result<anyhow::Error> {
        let (name, needs, how) = (kind.name(), kind.needs(), kind.how_to_record());
        let mut text =
            format!("`{name}` needs {needs}, and this input has none. Record with: {how}");
        if let Some(first) = recordings.first() {
            for note in quality::left_out(first)? {
                write!(text, "\n  left out of the recording: {note}")?;
            }
        }
        if matches!(kind, Kind::Branch | Kind::Cache)
            && recordings.iter().any(|it| has_unknown_codes(it))
        {
            text +=
                "\n  it has raw event codes, and does not say of which processor: give --cpu-id";
        }
        Ok(Nothing(text).into())
    }

    pub fn passes(what: &str, recording: &Recording) -> anyhow::Error {
        let cause = if recording.filter.narrows() { "pass the filters" } else { "were recorded" };
        let failures = quality::failed_counters(recording).map(|failure| format!("\n  {failure}"));
        Nothing(format!("no {what} {cause}{}", failures.collect::<String>())).into()
    }
}

fn has_unknown_codes(recording: &Recording) -> bool {
    let is_raw = |name: &str| {
        let code = name.split(':').next().and_then(|name| name.strip_prefix('r'));
        name.contains("event=") || code.is_some_and(|code| u64::from_str_radix(code, 16).is_ok())
    };
    recording.info.cpu_id.is_none() && recording.events.iter().any(|event| is_raw(&event.event))
}

pub fn unless_empty<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<Nothing>() => Ok(None),
        other => other.map(Some),
    }
}

impl fmt::Display for Nothing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Nothing {}
