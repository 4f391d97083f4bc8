//! Long jobs on threads of their own.
//!
//! rayon's will not do: one that waits, as for polars, takes up another job meanwhile. Its stack and
//! its memory then grow with the number of jobs, and it may need a lock that it holds.

use std::sync::Mutex;

/// The results in the order of the jobs, of which at most `at_once` run together.
pub fn map<'a, J: Sync, T: Send>(
    jobs: &'a [J],
    at_once: usize,
    work: impl Fn(&'a J) -> T + Sync,
) -> Vec<T> {
    let mut results: Vec<Option<T>> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().unwrap().next();
    let take_turns =
        || std::iter::from_fn(next).for_each(|(job, result)| *result = Some(work(job)));
    std::thread::scope(|scope| {
        (1..at_once.min(jobs.len())).for_each(|_| drop(scope.spawn(take_turns)));
        take_turns();
    });
    results.into_iter().flatten().collect()
}
