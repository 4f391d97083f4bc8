//! Cut and damaged recordings are reported from their intact parts.

use std::fs;

use pmulog_format::frame::{Kind, Piece, Pieces};
use pmulog_tests::Run;
use pmulog_tests::simulate::scenarios;

use crate::{Scratch, assert_says, number, row};

/// Where each chunk of samples lies, its rows, and the times that it spans.
fn chunks(bytes: &[u8]) -> Vec<(std::ops::Range<usize>, u32, [u64; 2])> {
    let samples = |piece| match piece {
        Ok(Piece::Frame(frame)) if frame.header.kind == Kind::SAMPLES => Some((
            frame.offset..frame.end(),
            frame.header.rows,
            [frame.header.first_ns, frame.header.last_ns],
        )),
        _ => None,
    };
    Pieces::new(bytes).filter_map(samples).collect()
}

#[test]
fn only_the_chunk_that_was_touched_is_lost_and_it_is_placed_in_time() {
    let scratch = Scratch::of(&scenarios::server(2, 10.0, 30_000));
    let whole = fs::read(&scratch.file).unwrap();
    let (place, rows, [first_ns, last_ns]) = chunks(&whole).remove(1);
    for (range, value) in
        [(place.end - 9..place.end - 8, None), (place.start..place.start + 4096, Some(0))]
    {
        let mut bytes = whole.clone();
        bytes[range].iter_mut().for_each(|byte| *byte = value.unwrap_or(*byte ^ 4));
        fs::write(&scratch.file, bytes).unwrap();
        let info = scratch.report("info");
        assert!(
            info["summary"]["samples"] == 30_000 - rows && info["summary"]["complete"] == false
        );
        let gap = row(&info, "gaps", "cause", "file damaged");
        assert!(
            number(&gap["start_ns"]) <= first_ns as f64 && number(&gap["end_ns"]) >= last_ns as f64,
            "{gap}"
        );
        assert_says(&scratch.report("profile"), "damaged");
    }
}

#[test]
fn a_cut_anywhere_gives_the_chunks_before_it_or_one_clear_error() {
    let scratch = Scratch::of(&scenarios::server(2, 1.0, 20_000));
    let whole = fs::read(&scratch.file).unwrap();
    let chunks = chunks(&whole);
    for length in [3, 16, 100]
        .into_iter()
        .chain(chunks.iter().flat_map(|(place, ..)| [place.end - 1, place.end]))
    {
        fs::write(&scratch.file, &whole[..length]).unwrap();
        if length <= 100 {
            assert_eq!(scratch.analyze("info").fails(1).lines().count(), 1);
            continue;
        }
        let info = scratch.report("info");
        let intact: u32 =
            chunks.iter().filter(|(place, ..)| place.end <= length).map(|(_, rows, _)| rows).sum();
        assert!(info["summary"]["samples"] == intact && info["summary"]["complete"] == false);
        assert_says(&info, "no end");
    }
}
