//! Damage costs the frames that it touches and no others, is reported, and gives no wrong value.

use std::ops::Range;

use pmulog_format::frame::{self, Header, Kind, Piece, Pieces};
use pmulog_format::{Error, limits};

use crate::contents::{Content, contents, file_of, frames, planted};

struct Intact {
    file: Vec<u8>,
    frames: Vec<(Range<usize>, Content)>,
}

impl Intact {
    fn new() -> Intact {
        let (file, planted) = (file_of(&planted(12)), planted(12));
        let spans = frames(&file).into_iter().map(|frame| frame.offset..frame.end());
        Intact { frames: spans.zip(planted).collect(), file }
    }

    /// Asserts that exactly the untouched frames are read, and says whether damage was reported.
    #[track_caller]
    fn reading(&self, damaged: &[u8], is_touched: impl Fn(&Range<usize>) -> bool) -> bool {
        let (mut read, mut was_reported) = (Vec::new(), false);
        for piece in Pieces::new(damaged) {
            match piece.unwrap() {
                Piece::Frame(frame) => match Content::of(&frame) {
                    Ok(content) => read.extend(content),
                    Err(Error::Checksum { .. }) => was_reported = true,
                    Err(error) => panic!("{error}"),
                },
                Piece::Unreadable { .. } => was_reported = true,
            }
        }
        let untouched = self.frames.iter().filter(|(span, _)| !is_touched(span));
        assert!(read.iter().eq(untouched.map(|(_, content)| content)), "{read:?}");
        was_reported
    }
}

#[test]
fn a_cut_at_any_byte_leaves_the_whole_frames_before_it() {
    let intact = Intact::new();
    for cut in 1..intact.file.len() {
        let was_reported = intact.reading(&intact.file[..cut], |span| span.end > cut);
        // Between frames, it is the missing end frame that tells.
        assert_eq!(was_reported, intact.frames.iter().all(|(span, _)| span.start != cut), "{cut}");
    }
}

#[test]
fn a_flipped_bit_in_any_byte_costs_one_frame() {
    let intact = Intact::new();
    for at in 0..intact.file.len() {
        let mut damaged = intact.file.clone();
        damaged[at] ^= 1 << (at % 7);
        assert!(intact.reading(&damaged, |span| span.contains(&at)), "{at}");
    }
}

#[test]
fn a_zeroed_block_costs_the_frames_that_it_changed() {
    let intact = Intact::new();
    for (length, start) in [64, 512].into_iter().flat_map(|length| {
        (0..intact.file.len() - length).step_by(13).map(move |start| (length, start))
    }) {
        let mut damaged = intact.file.clone();
        damaged[start..start + length].fill(0);
        assert!(
            intact.reading(&damaged, |span| damaged[span.clone()] != intact.file[span.clone()])
        );
        assert!(frame::is_recording(&damaged));
    }
}

#[test]
fn bytes_that_go_missing_inside_a_frame_do_not_take_the_next_one() {
    let intact = Intact::new();
    for (span, _) in &intact.frames {
        let mut damaged = intact.file.clone();
        damaged.drain(span.end - 20..span.end - 5);
        assert!(intact.reading(&damaged, |other| other == span));
    }
}

#[test]
fn files_that_were_joined_are_read_in_turn() {
    assert_eq!(contents(&file_of(&planted(12)).repeat(2)), [planted(12), planted(12)].concat());
}

fn lone_frame(header: Header, payload: &[u8]) -> pmulog_format::Result<Option<Content>> {
    let mut file = Vec::new();
    header.write(payload, &mut file);
    Content::of(&frames(&file)[0])
}

/// A faulty writer gives nonsense a right checksum.
#[test]
fn nonsense_with_a_right_checksum_is_refused_or_read_but_never_panics() {
    let (file, mut refusals) = (file_of(&planted(12)), 0);
    for frame in frames(&file) {
        let payload = frame.payload().unwrap();
        for (at, byte) in (0..payload.len()).flat_map(|at| [0, 3, 0x7f, 0xff].map(|it| (at, it))) {
            let mut changed = payload.to_vec();
            changed[at] = byte;
            refusals += usize::from(lone_frame(frame.header, &changed).is_err());
        }
    }
    assert!(refusals > 1000, "{refusals}");
}

#[test]
fn what_is_past_a_limit_is_refused_before_anything_is_allocated() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
    let cases = [
        (Kind::SAMPLES, u32::MAX, vec![], "row count"),
        (Kind::SAMPLES, 1, [&[23][..], &huge, &[0, 1, 0]].concat(), "value count"),
        (Kind::SAMPLES, 1, [99, 0, 0, 0].repeat(limits::CHUNK_COLUMNS + 1), "column count"),
        (Kind::CHECKPOINT, 0, [&huge[..], &[1, 0]].concat(), "a block's size"),
    ];
    for (kind, rows, payload, what) in cases {
        let error = lone_frame(Header { kind, rows, ..Header::default() }, &payload).unwrap_err();
        assert!(
            matches!(error, Error::PastLimit { .. }) && error.to_string().contains(what),
            "{error}"
        );
    }
}
