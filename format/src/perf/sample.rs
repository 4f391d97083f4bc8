//! Decodes sample records into columns.
//!
//! A sample is a run of single words, then the parts of varying length, then more of both. The
//! order is the one in which the kernel writes them, which is not the order of the bits.

use super::attr::{Attr, read_format, sample_type as bit};
use super::record::{Record, record_type};
use crate::chunk::{Field, Fields, Samples};
use crate::{Cursor, Error, Result};

const KNOWN_SAMPLE_BITS: u64 = (bit::WEIGHT_STRUCT << 1) - 1;
const KNOWN_READ_BITS: u64 = (read_format::LOST << 1) - 1;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
/// What the kernel itself writes where the index is not known.
const NO_HW_INDEX: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
enum Part {
    Word(Field),
    Read,
    Callchain,
    Raw,
    Branches,
    Registers(Field, u64),
    UserStack,
    Aux,
}

fn parts(attr: &Attr) -> impl Iterator<Item = Part> {
    let identifier = if attr.samples(bit::ID) { Field::Misc } else { Field::Id };
    let order = [
        // With `ID` as well, the identifier only repeats it: `Misc` stands for "skip" here.
        (bit::IDENTIFIER, Part::Word(identifier)),
        (bit::IP, Part::Word(Field::Ip)),
        (bit::TID, Part::Word(Field::Task)),
        (bit::TIME, Part::Word(Field::Time)),
        (bit::ADDR, Part::Word(Field::Addr)),
        (bit::ID, Part::Word(Field::Id)),
        (bit::STREAM_ID, Part::Word(Field::StreamId)),
        (bit::CPU, Part::Word(Field::Cpu)),
        (bit::PERIOD, Part::Word(Field::Period)),
        (bit::READ, Part::Read),
        (bit::CALLCHAIN, Part::Callchain),
        (bit::RAW, Part::Raw),
        (bit::BRANCH_STACK, Part::Branches),
        (bit::REGS_USER, Part::Registers(Field::UserRegs, attr.sample_regs_user)),
        (bit::STACK_USER, Part::UserStack),
        (bit::WEIGHT | bit::WEIGHT_STRUCT, Part::Word(Field::Weight)),
        (bit::DATA_SRC, Part::Word(Field::DataSrc)),
        (bit::TRANSACTION, Part::Word(Field::Transaction)),
        (bit::REGS_INTR, Part::Registers(Field::IntrRegs, attr.sample_regs_intr)),
        (bit::PHYS_ADDR, Part::Word(Field::PhysAddr)),
        (bit::CGROUP, Part::Word(Field::Cgroup)),
        (bit::DATA_PAGE_SIZE, Part::Word(Field::DataPageSize)),
        (bit::CODE_PAGE_SIZE, Part::Word(Field::CodePageSize)),
        (bit::AUX, Part::Aux),
    ];
    order.into_iter().filter(|(bits, _)| attr.samples(*bits)).map(|(_, part)| part)
}

/// Decodes the samples of one event.
#[derive(Clone, Debug)]
pub struct SampleDecoder {
    attr: Attr,
    wanted: Fields,
    /// How many single words open each sample, and the positions of the wanted ones.
    opening_words: u64,
    opening: Vec<(usize, Field)>,
    rest: Vec<Part>,
    id_position: Option<usize>,
}

impl SampleDecoder {
    pub fn new(attr: &Attr, wanted: Fields) -> Result<SampleDecoder> {
        let unknown = attr.sample_type & !KNOWN_SAMPLE_BITS;
        if unknown != 0 {
            return Err(Error::TooNew(format!("sample_type bits {unknown:#x}")));
        }
        if attr.samples(bit::READ) && attr.read_format & !KNOWN_READ_BITS != 0 {
            return Err(Error::TooNew(format!("read_format {:#x}", attr.read_format)));
        }
        let word = |part| if let Part::Word(field) = part { Some(field) } else { None };
        let words: Vec<Field> = parts(attr).map_while(word).collect();
        let kept = |&(_, field): &(usize, Field)| field != Field::Misc && wanted.has(field);
        Ok(SampleDecoder {
            attr: *attr,
            wanted,
            opening_words: words.len() as u64,
            id_position: words.iter().position(|field| matches!(field, Field::Id | Field::Misc)),
            rest: parts(attr).skip(words.len()).collect(),
            opening: words.into_iter().enumerate().filter(kept).collect(),
        })
    }

    /// The id of the event that wrote a sample, if samples of this layout carry one.
    #[inline]
    pub fn id(&self, record: &Record) -> Option<u64> {
        record.body().as_chunks().0.get(self.id_position?).copied().map(u64::from_le_bytes)
    }

    /// Appends a sample to `samples`, which an error leaves as they were.
    #[inline]
    pub fn decode(&self, record: &Record, samples: &mut Samples) -> Result<()> {
        let input = self.opening(record, samples)?;
        if !self.rest.is_empty() {
            let row = Row { input, samples, wanted: self.wanted, may_lack_stack: false };
            if row.parts(&self.rest, &self.attr).is_err() {
                self.decode_without_stack(record, samples)?;
            }
        }
        if self.wanted.has(Field::Misc) {
            samples[Field::Misc].push(record.misc.into());
        }
        samples.rows += 1;
        Ok(())
    }

    /// Where its driver gives no branch stack, the kernel writes a count of 0 and leaves out the
    /// hardware index. Only the sample's length tells that from an empty stack.
    #[cold]
    fn decode_without_stack(&self, record: &Record, samples: &mut Samples) -> Result<()> {
        samples.drop_partial_row();
        let input = self.opening(record, samples)?;
        let row = Row { input, samples, wanted: self.wanted, may_lack_stack: true };
        row.parts(&self.rest, &self.attr).inspect_err(|_| samples.drop_partial_row())
    }

    /// Appends the single words that open a sample, and returns what follows them.
    #[inline]
    fn opening<'a>(&self, record: &Record<'a>, samples: &mut Samples) -> Result<Cursor<'a>> {
        let mut input = Cursor::new(record.body());
        let words = input.words(self.opening_words)?;
        for &(position, field) in &self.opening {
            samples[field].push(u64::from_le_bytes(words[position]));
        }
        Ok(input)
    }

    /// Appends the samples that `bytes` begins with, up to a record of another kind or one that is
    /// cut short, and returns their length. It is several times as fast as one `decode` for each.
    pub fn decode_run(&self, bytes: &[u8], samples: &mut Samples) -> Result<usize> {
        let mut input = Cursor::new(bytes);
        loop {
            if self.rest.is_empty() {
                let taken = self.decode_equal_run(input.rest(), samples);
                input.take(taken as u64)?;
            }
            let offset = input.offset();
            match Record::read(&mut input) {
                Ok(record) if record.kind == record_type::SAMPLE => {
                    self.decode(&record, samples)?
                }
                _ => return Ok(offset),
            }
        }
    }

    /// Samples that all have one size are a table, which is copied a column at a time.
    fn decode_equal_run(&self, bytes: &[u8], samples: &mut Samples) -> usize {
        const ALL_BUT_MISC: u64 = !(0xffff << 32);
        // Few enough to stay in the first cache between one column and the next.
        const BLOCK_ROWS: usize = 256;
        let width = 1 + self.opening_words as usize;
        let header = (8 * width as u64) << 48 | u64::from(record_type::SAMPLE);
        let mut taken = 0;
        for block in bytes.as_chunks::<8>().0.chunks(width * BLOCK_ROWS) {
            let fits = |row: &&[[u8; 8]]| u64::from_le_bytes(row[0]) & ALL_BUT_MISC == header;
            let rows = block.chunks_exact(width).take_while(fits).count();
            let column = |at: usize| {
                block[..rows * width]
                    .chunks_exact(width)
                    .map(move |row| u64::from_le_bytes(row[at]))
            };
            for &(position, field) in &self.opening {
                samples[field].extend(column(1 + position));
            }
            if self.wanted.has(Field::Misc) {
                samples[Field::Misc].extend(column(0).map(|header| header >> 32 & 0xffff));
            }
            samples.rows += rows;
            taken += 8 * width * rows;
            if rows < BLOCK_ROWS {
                break;
            }
        }
        taken
    }
}

struct Row<'a, 'b> {
    input: Cursor<'a>,
    samples: &'b mut Samples,
    wanted: Fields,
    may_lack_stack: bool,
}

impl Row<'_, '_> {
    #[inline]
    fn parts(mut self, parts: &[Part], attr: &Attr) -> Result<()> {
        parts.iter().try_for_each(|&part| self.part(part, attr))
    }

    #[inline]
    fn put(&mut self, field: Field, value: u64) {
        if self.wanted.has(field) {
            self.samples[field].push(value);
        }
    }

    #[inline]
    fn word(&mut self, field: Field) -> Result<u64> {
        let value = self.input.u64()?;
        self.put(field, value);
        Ok(value)
    }

    #[inline]
    fn extend<'w>(&mut self, field: Field, words: impl Iterator<Item = &'w [u8; 8]>) {
        if self.wanted.has(field) {
            self.samples[field].extend(words.map(|word| u64::from_le_bytes(*word)));
        }
    }

    /// A list that has a length column to itself.
    #[inline]
    fn list(&mut self, field: Field, words: &[[u8; 8]]) {
        if let Some(length) = field.length() {
            self.put(length, words.len() as u64);
        }
        self.extend(field, words.iter());
    }

    #[inline]
    fn part(&mut self, part: Part, attr: &Attr) -> Result<()> {
        let (field, words) = match part {
            Part::Word(field) => return self.word(field).map(drop),
            Part::Read => return self.read(attr.read_format),
            Part::Branches => return self.branches(attr.branch_sample_type),
            Part::Callchain => (Field::Stack, self.input.u64()?),
            Part::Raw => (Field::Raw, (4 + u64::from(self.input.clone().u32()?)).div_ceil(8)),
            Part::Registers(field, mask) => {
                let has_registers = self.input.clone().u64()? != 0;
                (field, 1 + u64::from(has_registers) * u64::from(mask.count_ones()))
            }
            Part::UserStack => {
                let size = self.input.u64()?;
                let dump = self.input.words(size / 8)?;
                let filled = if size == 0 { 0 } else { self.input.u64()?.div_ceil(8) };
                self.list(Field::UserStack, &dump[..filled.min(dump.len() as u64) as usize]);
                return Ok(());
            }
            Part::Aux => (Field::Aux, self.input.u64()? / 8),
        };
        let words = self.input.words(words)?;
        self.list(field, words);
        Ok(())
    }

    /// A group puts its times before the values; a lone event puts them after its value.
    fn read(&mut self, format: u64) -> Result<()> {
        let has = |bit: u64| format & bit != 0;
        let grouped = has(read_format::GROUP);
        let count = if grouped { self.input.u64()? } else { 1 };
        self.put(Field::ReadCount, count);
        if !grouped {
            self.word(Field::ReadValue)?;
        }
        if has(read_format::TOTAL_TIME_ENABLED) {
            self.word(Field::ReadEnabled)?;
        }
        if has(read_format::TOTAL_TIME_RUNNING) {
            self.word(Field::ReadRunning)?;
        }
        for _ in 0..count {
            if grouped {
                self.word(Field::ReadValue)?;
            }
            if has(read_format::ID) {
                self.word(Field::ReadId)?;
            }
            if has(read_format::LOST) {
                self.word(Field::ReadLost)?;
            }
        }
        Ok(())
    }

    fn branches(&mut self, branch_sample_type: u64) -> Result<()> {
        let count = self.word(Field::BranchCount)?;
        if branch_sample_type & BRANCH_HW_INDEX != 0 {
            let lacks_stack = self.may_lack_stack && count == 0;
            let index = if lacks_stack { NO_HW_INDEX } else { self.input.u64()? };
            self.put(Field::BranchHwIndex, index);
        }
        let entries = self.input.words(count.saturating_mul(3))?.as_chunks::<3>().0;
        self.extend(Field::BranchFrom, entries.iter().map(|entry| &entry[0]));
        self.extend(Field::BranchTo, entries.iter().map(|entry| &entry[1]));
        self.extend(Field::BranchFlags, entries.iter().map(|entry| &entry[2]));
        if branch_sample_type & BRANCH_COUNTERS != 0 {
            let counters = self.input.words(count)?;
            self.extend(Field::BranchCounters, counters.iter());
        }
        Ok(())
    }
}
