//! Files that every release must read. Once released, they never change.

use pmulog_format::Error;
use pmulog_format::chunk::{Detail, Field, Samples, Sideband};
use pmulog_format::frame::{Header, Kind, Pieces, file_header};
use pmulog_format::meta::{Checkpoint, End, Event, Meaning, Note, Role};

use crate::contents::{Content, contents, planted};

const VERSION_1: &[u8] = include_bytes!("../golden/version-1.pmu");
const FROM_THE_FUTURE: &[u8] = include_bytes!("../golden/from-the-future.pmu");

#[test]
fn version_1_holds_what_was_planted() {
    assert_eq!(contents(VERSION_1), planted(400));
}

/// Put together from `docs/format.md`, without the encoder. Every varint is one byte.
fn by_hand() -> Vec<u8> {
    let block = |bytes: &[u8]| [&[bytes.len() as u8; 2], bytes].concat();
    let column = |id: u8, count: u8, codec: u8, body: &[u8]| {
        [&[id, count, codec, body.len() as u8], body].concat()
    };
    let low_plane = |bytes: &[u8]| [&[1], &block(bytes)[..]].concat();
    let samples = [
        column(100, 9, 77, b"a new column in a new codec"),
        column(0, 3, 0, &[2]),
        // Literals 10 and 14, then: the first, the next, the first again.
        column(1, 3, 3, &[&[2, 10, 8, 0][..], &low_plane(&[0, 0, 1])].concat()),
        // From 100 in steps of 10; then one late, and two early.
        column(3, 3, 2, &[&[100, 20][..], &low_plane(&[0, 2, 3])].concat()),
        column(9, 3, 1, &[&[0b101][..], &block(&[1, 2, 3]), &block(&[0, 0, 1])].concat()),
    ];
    let mut sideband: Vec<_> =
        [0, 1, 2, 3, 5, 6, 7, 8, 9, 11].map(|id| column(id, 2, 0, &[5])).into();
    sideband.push(column(4, 2, 1, &low_plane(&[99, 3])));
    sideband.push(column(10, 0, 5, &block(b"\x03new\0\0\0")));
    let checkpoint =
        br#"{"segment":4,"new":[1],"events":[{"name":"e","role":"new","meaning":"new","x":0}]}"#;
    let frames = [
        (1, 0, block(checkpoint)),
        (200, 5, b"a new kind of frame".to_vec()),
        (5, 3, samples.concat()),
        (7, 2, sideband.concat()),
        (3, 0, block(br#"{"note":"new","about":1}"#)),
        (2, 0, block(br#"{"time_ns":119,"new":null}"#)),
    ];
    let with_crc = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat();
    let mut file = with_crc(b"\x89PMU\r\n\x1a\n\x01\0\0\0".to_vec());
    for (sequence, (kind, rows, payload)) in (0..).zip(frames) {
        let new_flag = 1 << 31;
        let words = [kind | new_flag, sequence, 0, rows, payload.len() as u32, 100, 0, 119, 0];
        let (words, crc) = (words.map(u32::to_le_bytes), crc32fast::hash(&payload).to_le_bytes());
        file.extend(with_crc([b"\xf5pmu", words.as_flattened(), &crc].concat()));
        file.extend(payload);
    }
    file
}

#[test]
fn unknown_frames_columns_flags_and_keys_are_skipped() {
    assert_eq!(FROM_THE_FUTURE, by_hand());
    let (meaning, role) = (Some(Meaning::Unknown), Role::Support);
    let events = vec![Event { name: "e".into(), meaning, role, ..Event::default() }];
    let mut samples = Samples::default();
    samples.rows = 3;
    samples[Field::Misc] = vec![2; 3];
    samples[Field::Ip] = vec![10, 14, 10];
    samples[Field::Time] = vec![100, 111, 119];
    samples[Field::Weight] = vec![1, 2, 0x1_0003];
    let exit = Sideband { time_ns: 5, cpu: Some(4), pid: 5, tid: 5, detail: Detail::Exit };
    let expected = [
        Content::Checkpoint(Checkpoint { segment: 4, events, ..Checkpoint::default() }.into()),
        Content::Samples(0, samples.into()),
        Content::Sideband(vec![exit]),
        Content::Note(Note::Unknown),
        Content::End(End { time_ns: 119, ..End::default() }),
    ];
    assert_eq!(contents(FROM_THE_FUTURE), expected);
}

#[test]
fn what_must_be_understood_and_is_not_is_refused() {
    let mut new_kind = file_header();
    Header { kind: Kind(200), must_understand: true, ..Header::default() }
        .write(b"", &mut new_kind);
    let mut new_version = b"\x89PMU\r\n\x1a\n\x02\0\0\0".to_vec();
    new_version.extend(crc32fast::hash(&new_version).to_le_bytes());
    for (file, expected) in [(new_kind, "frame kind 200"), (new_version, "format version 2")] {
        let pieces: Vec<_> = Pieces::new(&file).collect();
        assert!(
            matches!(&pieces[..], [Err(Error::TooNew(what))] if what == expected),
            "{pieces:?}"
        );
    }
}
