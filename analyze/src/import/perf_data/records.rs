//! Steps from record to record.

use pmulog_format::Cursor;
use pmulog_format::perf::Record;

/// The records that perf itself adds to the kernel's.
pub mod perf_type {
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE: u32 = 71;
    pub const THREAD_MAP: u32 = 73;
    pub const CPU_MAP: u32 = 74;
    pub const STAT: u32 = 76;
    pub const STAT_ROUND: u32 = 77;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// Far above every type that the kernel or perf has defined.
const TYPES: std::ops::Range<u32> = 1..128;

/// The next record, skipping any payload that follows it. At `None` the cursor has not moved.
#[inline(always)]
pub fn next<'a>(input: &mut Cursor<'a>) -> Option<Record<'a>> {
    let mut after = input.clone();
    let record = Record::read(&mut after).ok().filter(|record| TYPES.contains(&record.kind))?;
    if record.kind >= perf_type::TRACING_DATA {
        after.take(payload_bytes(&record)?).ok()?;
    }
    *input = after;
    Some(record)
}

/// Two types of record are followed by bytes that their size does not include.
fn payload_bytes(record: &Record) -> Option<u64> {
    let mut body = Cursor::new(record.body());
    match record.kind {
        perf_type::TRACING_DATA => Some(u64::from(body.u32().ok()?).next_multiple_of(8)),
        perf_type::AUXTRACE => body.u64().ok(),
        _ => Some(0),
    }
}

/// Whether records seem to begin here, after damage.
pub fn resume_at(bytes: &[u8]) -> bool {
    const RUN: usize = 8;
    let mut input = Cursor::new(bytes);
    let aligned = |record: &Record| record.bytes.len().is_multiple_of(8);
    std::iter::from_fn(|| next(&mut input)).take(RUN).take_while(aligned).count() == RUN
}
