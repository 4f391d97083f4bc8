//! Decodes the kernel's records other than samples.

use super::attr::{Attr, sample_type as bit};
use super::record::{Record, record_type as kind};
use crate::chunk::{Detail, LossCause, Mapping, Sideband};
use crate::{Cursor, Result};

const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

/// The trailer that `sample_id_all` adds to every record that is not a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct SampleId {
    task: Option<(u32, u32)>,
    time_ns: Option<u64>,
    id: Option<u64>,
    cpu: Option<u32>,
}

impl SampleId {
    /// Splits a record's body into its own fields and the trailer.
    fn split<'a>(record: &Record<'a>, attr: &Attr) -> Result<(&'a [u8], SampleId)> {
        const ORDER: [u64; 6] =
            [bit::TID, bit::TIME, bit::ID, bit::STREAM_ID, bit::CPU, bit::IDENTIFIER];
        let present = |bit: &u64| attr.has(Attr::SAMPLE_ID_ALL) && attr.samples(*bit);
        let trailer_bytes = 8 * ORDER.into_iter().filter(present).count();
        let mut input = Cursor::new(record.body());
        let fields = input.take(record.body().len().saturating_sub(trailer_bytes) as u64)?;
        let mut trailer = SampleId::default();
        for bit in ORDER.into_iter().filter(present) {
            let word = input.u64()?;
            match bit {
                bit::TID => trailer.task = Some((word as u32, (word >> 32) as u32)),
                bit::TIME => trailer.time_ns = Some(word),
                bit::ID | bit::IDENTIFIER => trailer.id = Some(word),
                bit::CPU => trailer.cpu = Some(word as u32).filter(|&cpu| cpu != u32::MAX),
                _ => {}
            }
        }
        Ok((fields, trailer))
    }
}

/// Decodes a record that the event with `attr` wrote. `event_of` turns a kernel id into an index.
pub fn decode_sideband(
    record: &Record,
    attr: &Attr,
    event_of: impl Fn(u64) -> Option<u32>,
) -> Result<Sideband> {
    let (fields, trailer) = SampleId::split(record, attr)?;
    let mut input = Cursor::new(fields);
    let (mut pid, mut tid) = trailer.task.unwrap_or((Sideband::NO_TASK, Sideband::NO_TASK));
    let mut time_ns = trailer.time_ns;
    let detail = match record.kind {
        kind::MMAP | kind::MMAP2 => {
            (pid, tid) = (input.u32()?, input.u32()?);
            Detail::Map(mapping(record, attr, &mut input)?)
        }
        kind::COMM => {
            (pid, tid) = (input.u32()?, input.u32()?);
            let name = input.text(input.rest().len() as u64)?;
            Detail::Comm { name, exec: record.misc & MISC_COMM_EXEC != 0 }
        }
        kind::FORK | kind::EXIT => {
            let (parent_pid, parent_tid);
            (pid, parent_pid) = (input.u32()?, input.u32()?);
            (tid, parent_tid) = (input.u32()?, input.u32()?);
            time_ns = time_ns.or(input.u64().ok());
            if record.kind == kind::FORK {
                Detail::Fork { parent_pid, parent_tid }
            } else {
                Detail::Exit
            }
        }
        kind::LOST => {
            let event = event_of(input.u64()?);
            Detail::Lost { count: input.u64()?, cause: LossCause::Ring, event }
        }
        kind::LOST_SAMPLES => {
            let event = trailer.id.and_then(event_of);
            Detail::Lost { count: input.u64()?, cause: LossCause::Hardware, event }
        }
        kind::THROTTLE | kind::UNTHROTTLE => {
            time_ns = Some(input.u64()?);
            let event = event_of(input.u64()?);
            if record.kind == kind::THROTTLE {
                Detail::Throttle { event }
            } else {
                Detail::Unthrottle { event }
            }
        }
        _ => Detail::Other(record.bytes.to_vec()),
    };
    Ok(Sideband { time_ns: time_ns.unwrap_or(0), cpu: trailer.cpu, pid, tid, detail })
}

fn mapping(record: &Record, attr: &Attr, input: &mut Cursor) -> Result<Mapping> {
    let (start, length, offset) = (input.u64()?, input.u64()?, input.u64()?);
    let executable = record.misc & MISC_MMAP_DATA == 0;
    let mut map = Mapping { start, length, offset, executable, ..Mapping::default() };
    if record.kind == kind::MMAP2 {
        // A build id and its size, or else device, inode and generation, in the same 24 bytes.
        let mut identity = Cursor::new(input.take(24)?);
        // While one session asks for build ids, some kernels set the flag in the records of all.
        // `perf inject` sets it rightly without the attribute, for ids of the usual sizes.
        let has_build_id = attr.has(Attr::BUILD_ID) || matches!(identity.clone().u32()?, 16 | 20);
        if record.misc & MISC_MMAP_BUILD_ID != 0 && has_build_id {
            let size = (identity.u32()? & 0xff).min(20);
            map.build_id = identity.take(size.into())?.to_vec();
        } else {
            let _device = identity.u64()?;
            map.inode = identity.u64()?;
        }
        let _protection_and_flags = input.u64()?;
    }
    map.path = input.text(input.rest().len() as u64)?;
    Ok(map)
}
