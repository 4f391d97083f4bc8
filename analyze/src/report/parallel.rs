//! Small inputs are worked on at once. A large one keeps every core busy by itself and takes much
//! memory, so work on those takes turns.

use anyhow::Result;

use crate::dataset::{Dataset, Recording};
use crate::threads;

const SMALL_BYTES: i64 = 4 << 20;

/// A few jobs that each cover all of some inputs.
pub fn side_by_side<J: Sync, T: Send>(
    inputs: &[&Dataset],
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let recordings = inputs.iter().flat_map(|dataset| &dataset.recordings);
    let is_small = recordings.map(|own| own.info.input_bytes).sum::<i64>() < SMALL_BYTES;
    threads::map(jobs, if is_small { jobs.len() } else { 1 }, work).into_iter().collect()
}

/// Jobs that each cover one recording, with their results in order.
pub fn each_recording<'a, J: AsRef<Recording> + Sync, T: Send>(
    jobs: &'a [J],
    work: impl Fn(&'a J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let are_small = jobs.iter().all(|job| job.as_ref().info.input_bytes < SMALL_BYTES);
    // Each waits for polars much of the time.
    let at_once = if are_small { 2 * rayon::current_num_threads() } else { 1 };
    threads::map(jobs, at_once, work).into_iter().collect()
}

impl AsRef<Recording> for Recording {
    fn as_ref(&self) -> &Recording {
        self
    }
}
