//! Whatever is written is read back exactly.

use pmulog_format::chunk::{
    Detail, Field, Fields, LossCause, Mapping, PageNode, Reads, Samples, Sideband, Stall,
};
use pmulog_format::perf::{CONTEXT_KERNEL, CONTEXT_USER};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::contents::{Content, contents, file_of, frames};

/// Columns with the shapes that the codecs treat apart, and the values at their edges.
fn column(count: usize) -> BoxedStrategy<Vec<u64>> {
    let edge = || prop_oneof![Just(0), Just(u64::MAX), Just(1 << 63), 0..300u64, any::<u64>()];
    let walk = move |(first, step, jitter): (u64, u64, Vec<u8>)| {
        let at = |(row, jitter): (u64, u8)| {
            first.wrapping_add(step.wrapping_mul(row)).wrapping_add(jitter.into())
        };
        (0..).zip(jitter).map(at).collect()
    };
    prop_oneof![
        edge().prop_map(move |value| vec![value; count]),
        vec(any::<u64>(), count),
        (edge(), edge(), vec(any::<u8>(), count)).prop_map(walk),
        (vec(edge(), 5), vec(0..5usize, count))
            .prop_map(|(few, picks)| picks.iter().map(|&pick| few[pick]).collect()),
    ]
    .boxed()
}

/// Any set of fields, each list with lengths of its own.
fn samples() -> impl Strategy<Value = Samples> {
    const LONGEST_LIST: u64 = 4;
    let shaped = |(rows, present): (usize, u64)| {
        let columns = vec(column(rows * LONGEST_LIST as usize), Field::ALL.len());
        columns.prop_map(move |columns| {
            let chosen = Field::ALL.iter().filter(|&&field| present >> field as u32 & 1 == 1);
            let fields = Fields::of(&chosen.copied().collect::<Vec<_>>());
            let mut samples = Samples::default();
            samples.rows = rows;
            for (&field, mut values) in
                Field::ALL.iter().zip(columns).filter(|it| fields.has(*it.0))
            {
                values.truncate(
                    field.length().map_or(rows, |it| samples[it].iter().sum::<u64>() as usize),
                );
                if Field::ALL.iter().any(|list| list.length() == Some(field)) {
                    values.iter_mut().for_each(|length| *length %= LONGEST_LIST + 1);
                }
                samples[field] = values;
            }
            samples
        })
    };
    (0..24usize, any::<u64>()).prop_flat_map(shaped)
}

/// Call chains that share endings of any length, and often open with a marker and the `ip`.
fn call_chains() -> impl Strategy<Value = Samples> {
    let ip = prop_oneof![1..4u64, Just(u64::MAX << 31)];
    let marker = proptest::option::of(prop_oneof![Just(CONTEXT_USER), Just(CONTEXT_KERNEL)]);
    vec((ip, marker, vec(1..4u64, 0..6), 0..30usize), 1..40).prop_map(|rows| {
        let (mut samples, mut before) = (Samples::default(), Vec::new());
        for (ip, marker, own, shared) in rows {
            let opening = marker.map_or(Vec::new(), |marker| vec![marker, ip]);
            before = [&opening, &own, &before[before.len().saturating_sub(shared)..]].concat();
            samples.rows += 1;
            samples[Field::Ip].push(ip);
            samples[Field::StackDepth].push(before.len() as u64);
            samples[Field::Stack].extend(&before);
        }
        samples
    })
}

fn sideband() -> impl Strategy<Value = Sideband> {
    let event = || any::<Option<u32>>();
    let cause =
        prop_oneof![Just(LossCause::Ring), Just(LossCause::Hardware), Just(LossCause::Recorder)];
    let map =
        |([start, length, offset, inode], executable, path, build_id): ([u64; 4], _, _, _)| {
            Detail::Map(Mapping { start, length, offset, executable, inode, path, build_id })
        };
    let detail = prop_oneof![
        any::<([u64; 4], bool, String, Vec<u8>)>().prop_map(map),
        any::<(String, bool)>().prop_map(|(name, exec)| Detail::Comm { name, exec }),
        any::<[u32; 2]>()
            .prop_map(|[parent_pid, parent_tid]| Detail::Fork { parent_pid, parent_tid }),
        Just(Detail::Exit),
        (any::<u64>(), cause, event()).prop_map(|(count, cause, event)| Detail::Lost {
            count,
            cause,
            event
        }),
        event().prop_map(|event| Detail::Throttle { event }),
        event().prop_map(|event| Detail::Unthrottle { event }),
        any::<Vec<u8>>().prop_map(Detail::Other),
    ];
    (any::<(u64, Option<u32>, u32, u32)>(), detail)
        .prop_map(|((time_ns, cpu, pid, tid), detail)| Sideband { time_ns, cpu, pid, tid, detail })
}

fn assert_survives(written: &[Content]) {
    assert_eq!(contents(&file_of(written)), written);
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    /// Two chunks, since an encoder keeps its buffers from one to the next.
    #[test]
    fn samples_of_any_fields_survive(first in samples(), second in samples()) {
        assert_survives(&[Content::Samples(7, first.into()), Content::Samples(0, second.into())]);
    }

    #[test]
    fn a_reader_gets_only_the_field_that_it_asks_for(all in samples(), at in 0..Field::ALL.len()) {
        let (file, wanted) = (file_of(&[Content::Samples(0, all.clone().into())]), Fields::of(&[Field::ALL[at]]));
        let mut some = all.clone();
        some.read(&frames(&file)[0], wanted).unwrap();
        for &field in Field::ALL {
            prop_assert_eq!(&some[field][..], if wanted.has(field) { &all[field][..] } else { &[] });
        }
    }

    #[test]
    fn call_chains_survive(samples in call_chains()) {
        assert_survives(&[Content::Samples(0, samples.into())]);
    }

    #[test]
    fn call_chains_may_be_folded_as_they_come(whole in call_chains(), folds in any::<u64>()) {
        let (mut samples, mut frames) = (Samples::default(), &whole[Field::Stack][..]);
        for (row, &depth) in whole[Field::StackDepth].iter().enumerate() {
            samples.rows += 1;
            samples[Field::Ip].push(whole[Field::Ip][row]);
            samples[Field::StackDepth].push(depth);
            samples[Field::Stack].extend(frames.split_off(..depth as usize).unwrap());
            if folds >> row & 1 == 1 {
                samples.fold_stacks();
            }
        }
        let file = file_of(&[Content::Samples(0, samples.into())]);
        prop_assert_eq!(contents(&file), [Content::Samples(0, whole.into())]);
    }

    #[test]
    fn sideband_survives(rows in vec(sideband(), 0..20)) {
        assert_survives(&[Content::Sideband(rows)]);
    }

    #[test]
    fn reads_come_back_by_cpu_then_time(mut rows in vec((proptest::option::of(0..3u32), any::<[u64; 6]>()), 1..40)) {
        let reads = |rows: &[(Option<u32>, [u64; 6])]| {
            let mut reads = Reads::default();
            rows.iter().for_each(|(cpu, it)| reads.push(it[0], *cpu, it[1], (it[2], it[3]), &it[4..]));
            [Content::Reads(3, reads)]
        };
        let file = file_of(&reads(&rows));
        rows.sort();
        prop_assert_eq!(contents(&file), reads(&rows));
    }

    #[test]
    fn stalls_and_page_nodes_survive(rows in vec(any::<([u64; 3], Option<u32>, [u32; 2], bool)>(), 0..20)) {
        let stalls = rows.iter().map(|&([time_ns, gap_ns, read_ns], smis, _, preempted)| Stall { time_ns, gap_ns, read_ns, smis, preempted });
        let pages = rows.iter().map(|&([time_ns, address, _], _, [pid, node], _)| PageNode { time_ns, pid, address, node });
        assert_survives(&[Content::Stalls(stalls.collect()), Content::PageNodes(pages.collect())]);
    }
}

#[test]
fn a_full_chunk_survives_with_more_addresses_than_the_encoder_remembers() {
    let mut samples = Samples::default();
    samples.rows = pmulog_format::limits::CHUNK_ROWS;
    let rows = 0..samples.rows as u64;
    samples[Field::Ip] = rows.clone().map(|row| row * row % 40_009 * 8).collect();
    samples[Field::Time] = rows.map(|row| 1000 + (row + 77) % 65_536).collect();
    let written = [Content::Samples(0, samples.into())];
    assert_survives(&written);
    let header = frames(&file_of(&written))[0].header;
    assert_eq!((header.rows, header.first_ns, header.last_ns), (65_536, 1000, 66_535));
}
