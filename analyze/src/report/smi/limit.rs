//! `--fail-over`.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::report::frames::floats;
use crate::report::{Report, words};

/// Whether an SMI was longer than `limit`. It is an error if the report cannot tell.
pub fn passes_limit(report: &Report, limit: Duration) -> Result<bool> {
    let limit_us = limit.as_secs_f64() * 1e6;
    if report.figure("max_us").is_some_and(|us| us > limit_us) {
        return Ok(true);
    }
    let cannot_tell =
        format!("cannot tell whether an SMI was longer than {}", words::duration(limit_us * 1e3));
    if report.figure("watched_throughout") != Some(1.0) {
        bail!("{cannot_tell}: SMIs were not watched throughout every input");
    }
    let Some(count) = report.figure("smi_count") else {
        // With no counter, no stall over the limit still means no SMI over it.
        let is_clear = report.figure("stall_threshold_us").is_some_and(|us| us <= limit_us)
            && report.figure("longest_stall_us").is_none_or(|us| us <= limit_us);
        return if is_clear {
            Ok(false)
        } else {
            bail!("{cannot_tell}: the input has no count of SMIs")
        };
    };
    let smis = &report.table("smis").expect("the report has this table").frame;
    let bounds = floats(smis, "at_most_us")?
        .into_iter()
        .zip(floats(smis, "cost_us")?)
        .zip(floats(smis, "error_us")?);
    let is_within =
        |((bound_us, cost_us), error_us): &((Option<f64>, Option<f64>), Option<f64>)| {
            bound_us
                .or(cost_us.map(|us| us + 2.0 * error_us.unwrap_or(0.0)))
                .is_some_and(|us| us <= limit_us)
        };
    match count as i64 - bounds.filter(is_within).count() as i64 {
        0 => Ok(false),
        doubtful => bail!(
            "{cannot_tell}: the length of {} is not known well enough",
            words::counted(doubtful, "SMI")
        ),
    }
}
