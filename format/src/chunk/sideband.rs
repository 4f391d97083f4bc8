//! The records that give samples their meaning: tasks, mappings, losses and throttling.

use super::{Chunk, ColumnReader, ColumnWriter, optional, range, stored};
use crate::codec::Codec;
use crate::cursor::put_counted;
use crate::frame::{Frame, Kind};
use crate::{Cursor, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sideband {
    /// 0 for what already held when recording began, or where the record has no time.
    pub time_ns: u64,
    pub cpu: Option<u32>,
    /// [`Sideband::NO_TASK`] in the kernel's own mappings and in records about no task.
    pub pid: u32,
    pub tid: u32,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    Map(Mapping),
    /// A thread got a name; with `exec`, its process also lost all its mappings.
    Comm {
        name: String,
        exec: bool,
    },
    /// A new thread, or a new process if `pid` differs from `parent_pid`.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    Exit,
    /// Losses never overlap: their sum is the number of records lost.
    Lost {
        count: u64,
        cause: LossCause,
        event: Option<u32>,
    },
    Throttle {
        event: Option<u32>,
    },
    Unthrottle {
        event: Option<u32>,
    },
    /// Any other kernel record, whole, with its header.
    Other(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LossCause {
    /// The kernel's ring was full.
    Ring = 0,
    /// The processor or the kernel dropped samples before they reached the ring.
    Hardware = 1,
    /// The recorder dropped samples because its output could not keep up.
    Recorder = 2,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub start: u64,
    pub length: u64,
    /// Where in the file `start` lies.
    pub offset: u64,
    pub executable: bool,
    /// 0 if unknown. It tells two files of one path apart where there is no build id.
    pub inode: u64,
    pub path: String,
    /// Empty if unknown.
    pub build_id: Vec<u8>,
}

/// A row as it is stored: a kind, five numbers and two strings.
struct Flat<'a>(u64, [u64; 5], [&'a [u8]; 2]);

impl Detail {
    fn flatten(&self) -> Flat<'_> {
        let numbers = |kind, a, b, c| Flat(kind, [a, b, c, 0, 0], [&[], &[]]);
        match self {
            Detail::Map(map) => Flat(
                0,
                [map.executable.into(), map.length, map.offset, map.start, map.inode],
                [map.path.as_bytes(), &map.build_id],
            ),
            Detail::Comm { name, exec } => {
                Flat(1, [(*exec).into(), 0, 0, 0, 0], [name.as_bytes(), &[]])
            }
            Detail::Fork { parent_pid, parent_tid } => {
                numbers(2, 0, (*parent_pid).into(), (*parent_tid).into())
            }
            Detail::Exit => numbers(3, 0, 0, 0),
            Detail::Lost { count, cause, event } => {
                numbers(4, stored(*event), *count, *cause as u64)
            }
            Detail::Throttle { event } => numbers(5, stored(*event), 0, 0),
            Detail::Unthrottle { event } => numbers(6, stored(*event), 0, 0),
            Detail::Other(record) => Flat(7, [0; 5], [&[], record]),
        }
    }

    /// `None` for a kind that a newer release wrote.
    fn unflatten(Flat(kind, [a, b, c, start, inode], [text, bytes]): Flat) -> Option<Detail> {
        let text = String::from_utf8_lossy(text).into_owned();
        Some(match kind {
            0 => Detail::Map(Mapping {
                start,
                length: b,
                offset: c,
                executable: a & 1 == 1,
                inode,
                path: text,
                build_id: bytes.to_vec(),
            }),
            1 => Detail::Comm { name: text, exec: a & 1 == 1 },
            2 => Detail::Fork { parent_pid: b as u32, parent_tid: c as u32 },
            3 => Detail::Exit,
            4 => {
                let cause = match c {
                    0 => LossCause::Ring,
                    1 => LossCause::Hardware,
                    _ => LossCause::Recorder,
                };
                Detail::Lost { count: b, cause, event: optional(a) }
            }
            5 => Detail::Throttle { event: optional(a) },
            6 => Detail::Unthrottle { event: optional(a) },
            7 => Detail::Other(bytes.to_vec()),
            _ => return None,
        })
    }
}

const STRINGS_COLUMN: u32 = 10;

impl Sideband {
    pub const NO_TASK: u32 = u32::MAX;

    pub fn read(frame: &Frame) -> Result<Vec<Sideband>> {
        let chunk = ColumnReader::new(frame)?;
        let [time_ns, cpu, pid, tid, kind, numbers @ ..] = chunk.first::<10>()?;
        let strings = chunk.bytes(STRINGS_COLUMN)?;
        let mut strings = Cursor::new(&strings);
        let mut records = Vec::with_capacity(chunk.rows);
        for row in 0..chunk.rows {
            let numbers = numbers.each_ref().map(|column| column[row]);
            let flat = Flat(kind[row], numbers, [strings.counted()?, strings.counted()?]);
            records.extend(Detail::unflatten(flat).map(|detail| Sideband {
                time_ns: time_ns[row],
                cpu: optional(cpu[row]),
                pid: pid[row] as u32,
                tid: tid[row] as u32,
                detail,
            }));
        }
        Ok(records)
    }
}

impl Chunk for [Sideband] {
    const KIND: Kind = Kind::SIDEBAND;

    fn rows(&self) -> usize {
        self.len()
    }

    fn time_range(&self) -> (u64, u64) {
        range(self.iter().map(|record| record.time_ns))
    }

    fn write(&self, columns: &mut ColumnWriter) -> Result<()> {
        columns.field(0, Codec::Delta, self, |record| record.time_ns)?;
        columns.field(1, Codec::Plain, self, |record| stored(record.cpu))?;
        columns.field(2, Codec::Delta, self, |record| record.pid.into())?;
        columns.field(3, Codec::Delta, self, |record| record.tid.into())?;
        let rows: Vec<Flat> = self.iter().map(|record| record.detail.flatten()).collect();
        columns.field(4, Codec::Plain, &rows, |row| row.0)?;
        let codecs = [Codec::Plain, Codec::Plain, Codec::Plain, Codec::Delta, Codec::Dictionary];
        for (number, codec) in codecs.into_iter().enumerate() {
            columns.field(5 + number as u32, codec, &rows, |row| row.1[number])?;
        }
        let mut strings = Vec::new();
        rows.iter().flat_map(|row| row.2).for_each(|string| put_counted(&mut strings, string));
        columns.bytes(STRINGS_COLUMN, &strings)
    }
}
