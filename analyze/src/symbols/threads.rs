//! What each thread was called at each moment.

use std::ops::Range;
use std::sync::Arc;

use pmulog_format::chunk::{Detail, Sideband};
use rustc_hash::FxHashMap;

use crate::tables::{ThreadRow, content_id};

#[derive(Clone, Copy)]
enum Name {
    Unknown,
    /// The idle task's, which no record gives.
    Idle,
    /// That of the record with this index.
    Recorded(u32),
}

/// A row of `threads`, in little room.
#[derive(Clone, Copy)]
struct Named {
    id: i64,
    time_ns: u64,
    pid: u32,
    tid: u32,
    thread: Name,
    process: Name,
}

pub struct Threads {
    records: Arc<Vec<Sideband>>,
    /// In the order of tid, then time.
    rows: Vec<Named>,
    rows_of: FxHashMap<u32, Range<u32>>,
}

impl Threads {
    /// `records` are in the order of time.
    pub fn new(records: Arc<Vec<Sideband>>) -> Threads {
        let mut threads = Threads { records, rows: Vec::new(), rows_of: FxHashMap::default() };
        threads.replay();
        threads.rows.sort_by_key(|row| row.tid);
        for (at, row) in (0..).zip(&threads.rows) {
            let own = threads.rows_of.entry(row.tid).or_insert(at..at);
            own.end = at + 1;
        }
        threads
    }

    fn replay(&mut self) {
        let mut latest: FxHashMap<u32, u32> = FxHashMap::default();
        let idle = Sideband { time_ns: 0, cpu: None, pid: 0, tid: 0, detail: Detail::Exit };
        self.add(&idle, Name::Idle, &mut latest);
        for (index, record) in (0..).zip(&*self.records.clone()) {
            let name = match record.detail {
                Detail::Comm { .. } => Name::Recorded(index),
                Detail::Fork { parent_tid, .. } => self.latest_name(parent_tid, &latest),
                _ => continue,
            };
            self.add(record, name, &mut latest);
        }
    }

    fn latest_name(&self, tid: u32, latest: &FxHashMap<u32, u32>) -> Name {
        latest.get(&tid).map_or(Name::Unknown, |&row| self.rows[row as usize].thread)
    }

    fn add(&mut self, record: &Sideband, thread: Name, latest: &mut FxHashMap<u32, u32>) {
        let Sideband { pid, tid, time_ns, .. } = *record;
        let id = content_id((pid, tid, time_ns, self.text(thread)));
        if latest.get(&tid).is_none_or(|&row| self.rows[row as usize].id != id) {
            let process = if pid == tid { thread } else { self.latest_name(pid, latest) };
            latest.insert(tid, self.rows.len() as u32);
            self.rows.push(Named { id, time_ns, pid, tid, thread, process });
        }
    }

    fn text(&self, name: Name) -> Option<&str> {
        match name {
            Name::Unknown => None,
            Name::Idle => Some("swapper"),
            Name::Recorded(index) => match &self.records[index as usize].detail {
                Detail::Comm { name, .. } => Some(name),
                _ => None,
            },
        }
    }

    fn history(&self, tid: u32) -> &[Named] {
        self.rows_of.get(&tid).map_or(&[], |own| &self.rows[own.start as usize..own.end as usize])
    }

    pub fn count(&self) -> usize {
        self.rows_of.len()
    }

    pub fn rows(&self) -> impl Iterator<Item = ThreadRow> {
        self.rows.iter().map(|row| {
            // Threads that were alive at the start are listed in any order, so the main one may be late.
            let late = || self.text(self.history(row.pid).first()?.thread);
            ThreadRow {
                thread_id: row.id,
                time_ns: row.time_ns as i64,
                pid: row.pid as i32,
                tid: row.tid as i32,
                thread: self.text(row.thread).map(String::from),
                process: self.text(row.process).or_else(late).map(String::from),
            }
        })
    }

    /// The id of a thread's row at a time, and the times for which that answer holds.
    pub fn id(&self, tid: u32, time_ns: u64) -> (Option<i64>, Range<u64>) {
        let history = self.history(tid);
        let (earlier, later) =
            history.split_at(history.partition_point(|row| row.time_ns <= time_ns));
        let from_ns = earlier.last().map_or(0, |row| row.time_ns);
        let until_ns = later.first().map_or(u64::MAX, |row| row.time_ns);
        (earlier.last().map(|row| row.id), from_ns..until_ns)
    }
}
