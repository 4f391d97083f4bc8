//! What each thread was called at each moment.

use std::ops::Range;

use pmulog_format::chunk::{Detail, Sideband};
use rustc_hash::FxHashMap;

use crate::tables::{ThreadRow, content_id};

#[derive(Default)]
pub struct Threads {
    pub rows: Vec<ThreadRow>,
    /// For each tid: from when, which row, and that row's id.
    history: FxHashMap<u32, Vec<(u64, usize, i64)>>,
}

impl Threads {
    /// `records` are in the order of time.
    pub fn new(records: &[Sideband]) -> Threads {
        let mut threads = Threads::default();
        threads.add(0, 0, 0, Some("swapper".into()));
        for record in records {
            let name = match &record.detail {
                Detail::Comm { name, .. } => Some(name.clone()),
                Detail::Fork { parent_tid, .. } => threads.latest_name(*parent_tid),
                _ => continue,
            };
            threads.add(record.pid, record.tid, record.time_ns, name);
        }
        // Threads that were alive at the start are listed in any order, so the main one may come late.
        for at in 0..threads.rows.len() {
            let main = threads
                .history
                .get(&(threads.rows[at].pid as u32))
                .filter(|_| threads.rows[at].process.is_none());
            if let Some(&(_, first, _)) = main.and_then(|history| history.first()) {
                threads.rows[at].process = threads.rows[first].thread.clone();
            }
        }
        threads
    }

    fn latest_name(&self, tid: u32) -> Option<String> {
        self.rows[self.history.get(&tid)?.last()?.1].thread.clone()
    }

    fn add(&mut self, pid: u32, tid: u32, time_ns: u64, thread: Option<String>) {
        let thread_id = content_id((pid, tid, time_ns, &thread));
        let process = if pid == tid { thread.clone() } else { self.latest_name(pid) };
        let history = self.history.entry(tid).or_default();
        if history.last().is_none_or(|&(.., latest)| latest != thread_id) {
            history.push((time_ns, self.rows.len(), thread_id));
            let (time_ns, pid, tid) = (time_ns as i64, pid as i32, tid as i32);
            self.rows.push(ThreadRow { thread_id, time_ns, pid, tid, thread, process });
        }
    }

    /// The id of a thread's row at a time, and the times for which that answer holds.
    pub fn id(&self, tid: u32, time_ns: u64) -> (Option<i64>, Range<u64>) {
        let history = self.history.get(&tid).map_or(&[][..], Vec::as_slice);
        let (earlier, later) =
            history.split_at(history.partition_point(|&(from_ns, ..)| from_ns <= time_ns));
        let times =
            earlier.last().map_or(0, |row| row.0)..later.first().map_or(u64::MAX, |row| row.0);
        (earlier.last().map(|row| row.2), times)
    }
}
