//! Gives samples their meaning, in the plainest way that `docs/format.md` allows.

use pmulog_format::chunk::{Detail, Field, Mapping, Sideband};
use pmulog_format::meta::Note;
use pmulog_tests::Recording;

use crate::desk::page_bytes;

/// Where the test programs take the page faults that are counted.
const ARENA: u64 = 0x20_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub ip: u64,
    /// From the start of the arena.
    pub offset: u64,
}

/// The samples in the arena, in the order of time.
pub fn faults(recording: &Recording) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (_, samples) in &recording.samples {
        faults.extend(samples[Field::Addr].iter().enumerate().filter_map(|(row, address)| {
            let [time_ns, task, cpu, ip] =
                [Field::Time, Field::Task, Field::Cpu, Field::Ip].map(|it| samples[it][row]);
            let offset = address.checked_sub(ARENA).filter(|&offset| offset < 1 << 30)?;
            Some(Fault {
                time_ns,
                pid: task as u32,
                tid: (task >> 32) as u32,
                cpu: cpu as u32,
                ip,
                offset,
            })
        }));
    }
    faults.sort();
    faults
}

/// The page of each of those.
pub fn pages(recording: &Recording) -> Vec<u64> {
    faults(recording).iter().map(|fault| fault.offset / page_bytes()).collect()
}

/// The mapping that held an address at a time.
pub fn mapping(recording: &Recording, pid: u32, time_ns: u64, address: u64) -> Option<&Mapping> {
    let is_earlier = |row: &&Sideband| row.pid == pid && row.time_ns <= time_ns;
    let mut rows: Vec<&Sideband> = recording.sideband.iter().filter(is_earlier).collect();
    rows.sort_by_key(|row| row.time_ns);
    for row in rows.into_iter().rev() {
        match &row.detail {
            Detail::Map(map) if address.wrapping_sub(map.start) < map.length => return Some(map),
            Detail::Comm { exec: true, .. } => return None,
            &Detail::Fork { parent_pid, .. } if parent_pid != pid => {
                return mapping(recording, parent_pid, row.time_ns, address);
            }
            _ => {}
        }
    }
    None
}

/// The stored name of the function that took a fault.
pub fn function<'a>(recording: &'a Recording, fault: &Fault) -> Option<&'a str> {
    let map = mapping(recording, fault.pid, fault.time_ns, fault.ip)?;
    recording.symbols.iter().find_map(|table| {
        let is_same_file = table.build_id == map.build_id
            && (!map.build_id.is_empty() || (&table.path, table.inode) == (&map.path, map.inode));
        let bias = match table.pid {
            Some(_) => (map.path == "//anon").then_some(0).filter(|_| table.pid == Some(fault.pid)),
            None => table.load_bias(map.start, map.offset, true).filter(|_| is_same_file),
        };
        Some(&*table.symbols[table.find(fault.ip - bias?)?].name)
    })
}

pub fn remarks(recording: &Recording) -> Vec<(u64, &str)> {
    let remarks = recording.notes.iter().filter_map(|note| match note {
        Note::Remark { time_ns, text } => Some((*time_ns, &**text)),
        _ => None,
    });
    remarks.collect()
}
