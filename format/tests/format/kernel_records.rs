//! The kernel's records other than samples, written as `perf_event_open(2)` describes them.

use pmulog_format::Cursor;
use pmulog_format::chunk::{Detail, LossCause, Mapping, Sideband};
use pmulog_format::perf::{Attr, Record, decode_sideband, sample_type as bit};

const ID: u64 = 77;
const TASK: u64 = 11 << 32 | 10;
const PATH: u64 = u64::from_le_bytes(*b"/bin/sh\0");

/// With a trailer of every field: task 20/21, time 500, the id, a stream, CPU 3 and the id again.
fn record(kind: u64, misc: u64, body: &[u64]) -> Vec<u8> {
    let header = (8 * (body.len() as u64 + 7)) << 48 | misc << 32 | kind;
    let words = [&[header], body, &[21 << 32 | 20, 500, ID, 1, 3, ID]].concat();
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn decode(bytes: &[u8]) -> pmulog_format::Result<Sideband> {
    decode_with(Attr::BUILD_ID, bytes)
}

fn decode_with(flags: u64, bytes: &[u8]) -> pmulog_format::Result<Sideband> {
    let sample_type = bit::TID | bit::TIME | bit::ID | bit::STREAM_ID | bit::CPU | bit::IDENTIFIER;
    let attr = Attr { sample_type, flags: flags | Attr::SAMPLE_ID_ALL, ..Attr::default() };
    decode_sideband(&Record::read(&mut Cursor::new(bytes))?, &attr, |id| (id == ID).then_some(4))
}

#[test]
fn each_kind_is_decoded() {
    let map = |executable, inode, build_id: &[u8]| {
        let (path, build_id) = ("/bin/sh".into(), build_id.to_vec());
        Detail::Map(Mapping { start: 1, length: 2, offset: 3, executable, inode, path, build_id })
    };
    let (event, family) = (Some(4), [8 << 32 | 10, 9 << 32 | 11, 499]);
    let lost = |cause| Detail::Lost { count: 6, cause, event };
    let cases = [
        (record(1, 0, &[TASK, 1, 2, 3, PATH]), 10, map(true, 0, &[])),
        (record(10, 1 << 13, &[TASK, 1, 2, 3, 254, 9, 0, 3, PATH]), 10, map(false, 9, &[])),
        (
            record(10, 1 << 14, &[TASK, 1, 2, 3, 0xffccbbaa << 32 | 3, 0, 0, 5, PATH]),
            10,
            map(true, 0, &[0xaa, 0xbb, 0xcc]),
        ),
        (record(3, 0, &[TASK, PATH]), 10, Detail::Comm { name: "/bin/sh".into(), exec: false }),
        (record(3, 1 << 13, &[TASK, 0x61]), 10, Detail::Comm { name: "a".into(), exec: true }),
        (record(7, 0, &family), 10, Detail::Fork { parent_pid: 8, parent_tid: 9 }),
        (record(4, 0, &family), 10, Detail::Exit),
        (record(2, 0, &[ID, 6]), 20, lost(LossCause::Ring)),
        (record(13, 0, &[6]), 20, lost(LossCause::Hardware)),
        (record(5, 0, &[500, ID, 1]), 20, Detail::Throttle { event }),
        (record(6, 0, &[500, ID + 1, 1]), 20, Detail::Unthrottle { event: None }),
        (record(63, 0, &[1, 2]), 20, Detail::Other(record(63, 0, &[1, 2]))),
    ];
    for (bytes, pid, detail) in cases {
        let expected = Sideband { time_ns: 500, cpu: Some(3), pid, tid: pid + 1, detail };
        assert_eq!(decode(&bytes).unwrap(), expected);
    }
}

#[test]
fn a_build_id_flag_that_leaked_from_another_session_is_ignored() {
    let flagged = |misc| decode_with(0, &record(10, misc, &[TASK, 1, 2, 3, 254, 9, 0, 5, PATH]));
    assert_eq!(flagged(1 << 14).unwrap(), flagged(0).unwrap());
}

#[test]
fn a_record_that_lacks_its_fields_is_refused() {
    for kind in [1, 2, 3, 4, 5, 6, 7, 10, 13] {
        assert!(decode(&record(kind, 0, &[])).is_err(), "{kind}");
    }
    assert!(decode(&[9, 0, 0, 0, 0, 0, 0, 0]).is_err());
}
