//! Samples of every layout, written as `perf_event_open(2)` describes them.

use pmulog_format::chunk::{Field, Fields, Samples};
use pmulog_format::perf::{Attr, Record, SampleDecoder, Weights};
use pmulog_format::{Cursor, Error};
use proptest::prelude::*;

/// Plays the kernel, with its own numbers for the bits. Every word that it invents is different.
#[derive(Default)]
struct Kernel {
    attr: Attr,
    words: Vec<u64>,
    expected: Samples,
}

impl Kernel {
    fn put(&mut self, field: Field, value: u64) {
        self.words.push(value);
        self.expected[field].push(value);
    }

    fn invent(&mut self, field: Field) {
        self.put(field, (self.words.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    }

    fn list(&mut self, field: Field, count: u64) {
        (0..count).for_each(|_| self.invent(field));
    }

    /// Those of these fields whose bit is set.
    fn each(&mut self, bits: u64, fields: &[(u32, Field)]) {
        fields.iter().filter(|it| bits >> it.0 & 1 == 1).for_each(|it| self.invent(it.1));
    }

    fn read(&mut self, count: u64) {
        use Field::*;
        let format = self.attr.read_format;
        if format & 8 == 0 {
            self.expected[ReadCount].push(1);
            self.invent(ReadValue);
            return self
                .each(format, &[(0, ReadEnabled), (1, ReadRunning), (2, ReadId), (4, ReadLost)]);
        }
        self.put(ReadCount, count);
        self.each(format, &[(0, ReadEnabled), (1, ReadRunning)]);
        (0..count).for_each(|_| self.each(format, &[(3, ReadValue), (2, ReadId), (4, ReadLost)]));
    }

    fn branches(&mut self, count: u64) {
        use Field::*;
        let kind = self.attr.branch_sample_type;
        self.put(BranchCount, count);
        self.each(kind, &[(17, BranchHwIndex)]);
        (0..count).flat_map(|_| [BranchFrom, BranchTo, BranchFlags]).for_each(|it| self.invent(it));
        (0..count).for_each(|_| self.each(kind, &[(19, BranchCounters)]));
    }

    /// A kernel thread has no user registers, which an ABI of 0 says.
    fn registers(&mut self, field: Field, mask: u64, abi: u64) {
        let count = if abi == 0 { 0 } else { mask.count_ones().into() };
        self.expected[field.length().unwrap()].push(1 + count);
        self.put(field, abi);
        self.list(field, count);
    }

    /// `count` is the length of its lists.
    fn sample(&mut self, count: u64) {
        use Field::*;
        let (start, attr) = (self.words.len(), self.attr);
        let has = |bit: u32| attr.sample_type >> bit & 1 == 1;
        self.words.push(0);
        match (has(16), has(6)) {
            (true, true) => self.words.push(0xdead),
            (true, false) => self.invent(Id),
            _ => {}
        }
        let opening = [
            (0, Ip),
            (1, Task),
            (2, Time),
            (3, Addr),
            (6, Id),
            (9, StreamId),
            (7, Cpu),
            (8, Period),
        ];
        self.each(attr.sample_type, &opening);
        if has(4) {
            self.read(count);
        }
        if has(5) {
            self.put(StackDepth, count);
            self.list(Stack, count);
        }
        if has(10) {
            self.expected[RawWords].push(1 + count);
            self.put(Raw, 0xabcd << 32 | (4 + 8 * count));
            self.list(Raw, count);
        }
        if has(11) {
            self.branches(count);
        }
        if has(12) {
            self.registers(UserRegs, attr.sample_regs_user, count % 3);
        }
        if has(13) {
            // Only half of the dump is filled.
            self.words.push(16 * count);
            self.expected[UserStackWords].push(count);
            self.list(UserStack, count);
            self.words.extend((0..count).map(|_| 0xdead).chain((count > 0).then_some(8 * count)));
        }
        self.each(
            attr.sample_type,
            &[(14, Weight), (24, Weight), (15, DataSrc), (17, Transaction)],
        );
        if has(18) {
            self.registers(IntrRegs, attr.sample_regs_intr, (count + 1) % 3);
        }
        self.each(
            attr.sample_type,
            &[(19, PhysAddr), (21, Cgroup), (22, DataPageSize), (23, CodePageSize)],
        );
        if has(20) {
            self.words.push(8 * count);
            self.expected[AuxWords].push(count);
            self.list(Aux, count);
        }
        let misc = 0x4001 + count % 2;
        self.words[start] = (8 * (self.words.len() - start) as u64) << 48 | misc << 32 | 9;
        self.expected[Misc].push(misc);
        self.expected.rows += 1;
    }
}

fn written(attr: Attr, counts: impl IntoIterator<Item = u64>) -> (Vec<u8>, Samples) {
    let mut kernel = Kernel { attr, ..Kernel::default() };
    counts.into_iter().for_each(|count| kernel.sample(count));
    (kernel.words.iter().flat_map(|word| word.to_le_bytes()).collect(), kernel.expected)
}

/// Both ways of decoding give what was written, and a run stops at a record of another kind.
fn assert_decodes(attr: Attr, rows: u64) {
    let (mut bytes, expected) = written(attr, (0..rows).map(|row| row % 4));
    let decoder = SampleDecoder::new(&attr, Fields::ALL).unwrap();
    let (mut one_by_one, mut input) = (Samples::default(), Cursor::new(&bytes));
    while let Ok(record) = Record::read(&mut input) {
        decoder.decode(&record, &mut one_by_one).unwrap();
    }
    assert_eq!(one_by_one, expected, "{attr:x?}");
    let (mut in_a_run, length) = (Samples::default(), bytes.len());
    bytes.extend_from_within(..);
    bytes[length] = 2;
    assert_eq!(decoder.decode_run(&bytes, &mut in_a_run).unwrap(), length);
    assert_eq!(in_a_run, expected, "{attr:x?}");
}

fn layout() -> impl Strategy<Value = Attr> {
    let parts = (0..1u64 << 25, 0..32u64, 0..1u64 << 20, 0..256u64, 0..256u64);
    parts.prop_map(|(bits, read_format, branch_sample_type, sample_regs_user, sample_regs_intr)| {
        // The kernel refuses both kinds of weight together.
        let sample_type = bits & !((bits >> 14 & 1) << 24);
        Attr {
            sample_type,
            read_format,
            branch_sample_type,
            sample_regs_user,
            sample_regs_intr,
            ..Attr::default()
        }
    })
}

#[test]
fn each_field_is_decoded_alone() {
    for bit in 0..25 {
        assert_decodes(Attr { sample_type: 1 << bit, sample_regs_user: 7, ..Attr::default() }, 600);
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn any_layout_is_decoded(attr in layout()) {
        assert_decodes(attr, 5);
    }

    #[test]
    fn unwanted_fields_are_skipped(attr in layout(), at in 0..Field::ALL.len()) {
        let ((bytes, all), wanted) = (written(attr, 0..4), Fields::of(&[Field::ALL[at]]));
        let mut some = Samples::default();
        SampleDecoder::new(&attr, wanted).unwrap().decode_run(&bytes, &mut some).unwrap();
        for &field in Field::ALL {
            prop_assert_eq!(&some[field][..], if wanted.has(field) { &all[field][..] } else { &[] });
        }
    }

    #[test]
    fn a_sample_that_is_too_short_is_refused_and_leaves_nothing(attr in layout(), cut in 1..400usize) {
        let ((bytes, _), (_, before)) = (written(attr, [3]), written(attr, [2]));
        let record = Record { kind: 9, misc: 0, bytes: &bytes[..bytes.len() - 1 - cut % (bytes.len() - 8)] };
        let mut samples = before.clone();
        prop_assert!(SampleDecoder::new(&attr, Fields::ALL).unwrap().decode(&record, &mut samples).is_err());
        prop_assert_eq!(samples, before);
    }
}

#[test]
fn a_sample_without_a_branch_stack_lacks_its_hardware_index_too() {
    let attr =
        Attr { sample_type: 1 | 1 << 11 | 1 << 14, branch_sample_type: 1 << 17, ..Attr::default() };
    // An ip, a count of 0, the index of an empty stack if there is a stack, and a weight.
    let words = [40 << 48 | 9, 0xa, 0, 7, 100, 32 << 48 | 9, 0xb, 0, 200u64];
    let (decoder, mut samples) =
        (SampleDecoder::new(&attr, Fields::ALL).unwrap(), Samples::default());
    decoder.decode_run(words.map(u64::to_le_bytes).as_flattened(), &mut samples).unwrap();
    let columns = [Field::Ip, Field::BranchCount, Field::BranchHwIndex, Field::Weight];
    assert_eq!(
        columns.map(|it| samples[it].clone()),
        [[0xa, 0xb], [0, 0], [7, u64::MAX], [100, 200]]
    );
}

#[test]
fn a_weight_is_one_number_or_three() {
    let weights =
        |bit: u32| Attr { sample_type: 1 << bit, ..Attr::default() }.weights(0x0003_0002_0000_0001);
    assert_eq!(weights(14), Weights { access: 0x0003_0002_0000_0001, instruction: 0, retire: 0 });
    assert_eq!(weights(24), Weights { access: 1, instruction: 2, retire: 3 });
}

#[test]
fn a_layout_from_a_newer_kernel_is_refused_and_not_guessed() {
    for (sample_type, read_format) in [(1 << 25, 0), (1 << 4, 1 << 5)] {
        let attr = Attr { sample_type, read_format, ..Attr::default() };
        assert!(matches!(SampleDecoder::new(&attr, Fields::ALL), Err(Error::TooNew(_))));
    }
}
