//! The text that `perf stat` and turbostat print.
//!
//! A log is parsed once, a line at a time, and its readings go to a temporary file in a compact
//! form. Lines that neither tool printed are passed over; those that one of them seems to have
//! printed and that cannot be read are named in a warning.

mod doubts;
mod lines;
mod perf_stat;
mod recording;
mod spool;
mod turbostat;

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Input, Options, Source, fingerprint};
use doubts::Doubts;
use perf_stat::PerfStat;
use spool::Spool;
use turbostat::Turbostat;

/// The most recordings in one log. Runs that are alike make one recording, however many they are.
const RECORDING_LIMIT: usize = 1 << 10;

/// Where both parsers put what they find.
struct Output {
    spool: Spool,
    doubts: Doubts,
}

/// The recordings in a log; none if the input is not one.
pub fn read(input: &Input, options: &Options) -> Result<Vec<Box<dyn Source>>> {
    let mut output = Output { spool: Spool::new()?, doubts: Doubts::default() };
    let (mut perf_stat, mut turbostat) = (PerfStat::default(), Turbostat::new(options.interval));
    lines::each(input, |line| {
        // One tool can run the other, so a log can hold both.
        if !turbostat.read(line, &mut output)? && !perf_stat.read(line, &mut output)? {
            output.doubts.foreign.add(line.number);
        }
        Ok(())
    })?;
    let mut recordings = perf_stat.finish(&mut output)?;
    recordings.extend(turbostat.finish(&mut output)?);
    if let Some(refusal) = output.doubts.refusal().filter(|_| recordings.is_empty()) {
        bail!(refusal);
    }

    let (spooled, name) = (Arc::new(output.spool.finish()?), fingerprint::of(&[input]));
    let several = recordings.len() > 1;
    let sources = (1..).zip(recordings).map(|(number, mut recording)| {
        let description = &mut recording.description;
        description.checkpoint.recording =
            if several { format!("{name}-{number:04}") } else { name.clone() };
        description.input_bytes = input.len() as u64;
        output.doubts.tell(description);
        recording.into_source(spooled.clone())
    });
    Ok(sources.collect())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Seconds, with either decimal mark, as exact nanoseconds.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once(['.', ',', '٫']).unwrap_or((seconds, "0"));
    let unit_ns = 10u64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    let whole_ns = whole.parse::<u32>().ok().map(|whole| u64::from(whole) * 1_000_000_000)?;
    Some(whole_ns + fraction.parse::<u64>().ok()? * unit_ns)
}
