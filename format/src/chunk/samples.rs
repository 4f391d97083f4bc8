//! Samples of one event, as the kernel gave them: one column of raw words for each field.

use std::ops::{BitOr, Index, IndexMut};

use super::columns::{total, wrong};
use super::{Chunk, ColumnReader, ColumnWriter, range};
use crate::Result;
use crate::codec::{Codec, FoldedStacks};
use crate::frame::{Frame, Kind};

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident = $id:literal, $codec:ident $(, counted by $length:ident)?;)*) => {
        /// A column of [`Samples`]. Its number is its id in the file.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($(#[$doc])* $name = $id),* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$name),*];

            fn codec(self) -> Codec {
                match self { $(Field::$name => Codec::$codec),* }
            }

            /// For a list, the field that says how many values each row has.
            pub fn length(self) -> Option<Field> {
                match self { $($(Field::$name => Some(Field::$length),)?)* _ => None }
            }
        }
    };
}

fields! {
    /// The record header's `misc` bits, which hold the privilege level.
    Misc = 0, Plain;
    Ip = 1, Dictionary;
    /// The pid in the low half and the tid in the high half.
    Task = 2, Dictionary;
    Time = 3, Delta;
    Addr = 4, Delta;
    Id = 5, Dictionary;
    StreamId = 6, Dictionary;
    Cpu = 7, Delta;
    Period = 8, Delta;
    /// In either layout: see [`crate::perf::Attr::weights`].
    Weight = 9, Plain;
    DataSrc = 10, Dictionary;
    Transaction = 11, Dictionary;
    PhysAddr = 12, Delta;
    Cgroup = 13, Dictionary;
    DataPageSize = 14, Dictionary;
    CodePageSize = 15, Dictionary;
    ReadEnabled = 16, Delta;
    ReadRunning = 17, Delta;
    ReadCount = 18, Plain;
    ReadValue = 19, Delta, counted by ReadCount;
    ReadId = 20, Dictionary, counted by ReadCount;
    ReadLost = 21, Plain, counted by ReadCount;
    StackDepth = 22, Plain;
    /// Innermost first, with the kernel's context markers.
    Stack = 23, Stacks, counted by StackDepth;
    RawWords = 24, Plain;
    /// The raw data's 32-bit size, the data, and its padding.
    Raw = 25, Dictionary, counted by RawWords;
    BranchCount = 26, Plain;
    BranchHwIndex = 27, Plain;
    BranchFrom = 28, Dictionary, counted by BranchCount;
    BranchTo = 29, Dictionary, counted by BranchCount;
    BranchFlags = 30, Plain, counted by BranchCount;
    BranchCounters = 31, Plain, counted by BranchCount;
    UserRegsWords = 32, Plain;
    /// The ABI word, then the registers.
    UserRegs = 33, Dictionary, counted by UserRegsWords;
    UserStackWords = 34, Plain;
    /// The part of the dump that the kernel filled.
    UserStack = 35, Dictionary, counted by UserStackWords;
    IntrRegsWords = 36, Plain;
    IntrRegs = 37, Dictionary, counted by IntrRegsWords;
    AuxWords = 38, Plain;
    Aux = 39, Plain, counted by AuxWords;
}

/// A set of fields, so that a reader decodes only what it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    pub const ALL: Fields = Fields(u64::MAX);

    /// These fields, and the ones without which they cannot be read.
    pub fn of(fields: &[Field]) -> Fields {
        let with_length = fields.iter().flat_map(|&field| [Some(field), field.length()]);
        let ip = fields.contains(&Field::Stack).then_some(Field::Ip);
        Fields(with_length.chain([ip]).flatten().fold(0, |set, field| set | 1 << field as u32))
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }
}

impl BitOr for Fields {
    type Output = Fields;

    fn bitor(self, other: Fields) -> Fields {
        Fields(self.0 | other.0)
    }
}

/// Index it with a [`Field`]. A column is empty if the field was not recorded, and otherwise has a
/// value for each row, or as many as its length column adds up to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Samples {
    pub rows: usize,
    columns: [Vec<u64>; Field::ALL.len()],
    folded: FoldedStacks,
}

impl Default for Samples {
    fn default() -> Self {
        let columns = std::array::from_fn(|_| Vec::new());
        Samples { rows: 0, columns, folded: FoldedStacks::default() }
    }
}

impl Index<Field> for Samples {
    type Output = Vec<u64>;

    #[inline]
    fn index(&self, field: Field) -> &Vec<u64> {
        &self.columns[field as usize]
    }
}

impl IndexMut<Field> for Samples {
    #[inline]
    fn index_mut(&mut self, field: Field) -> &mut Vec<u64> {
        &mut self.columns[field as usize]
    }
}

impl Samples {
    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.rows = 0;
        self.columns.iter_mut().for_each(Vec::clear);
        self.folded.clear();
    }

    /// How many values all its columns hold.
    pub fn values(&self) -> usize {
        self.columns.iter().map(Vec::len).sum::<usize>() + self.folded.values()
    }

    /// For a writer: empties [`Field::Stack`] into the far smaller form that is stored, best
    /// while it is still in the processor's cache.
    pub fn fold_stacks(&mut self) {
        let mut folded = std::mem::take(&mut self.folded);
        self.fold_into(&mut folded);
        self.folded = folded;
        self[Field::Stack].clear();
    }

    fn fold_into(&self, folded: &mut FoldedStacks) {
        use Field::{Ip, Stack, StackDepth, Task};
        folded.extend(&self[Stack], &self[StackDepth], &self[Ip], &self[Task]);
    }

    pub fn folded_stacks(&self) -> &FoldedStacks {
        &self.folded
    }

    /// Replaces the contents with the `wanted` columns of a frame.
    pub fn read(&mut self, frame: &Frame, wanted: Fields) -> Result<()> {
        let chunk = ColumnReader::new(frame)?;
        self.clear();
        self.rows = chunk.rows;
        for &field in Field::ALL.iter().filter(|&&field| wanted.has(field)) {
            let mut values = std::mem::take(&mut self[field]);
            if field == Field::Stack {
                chunk.stacks(
                    field as u32,
                    &self[Field::StackDepth],
                    &self[Field::Ip],
                    &mut values,
                )?;
            } else {
                chunk.values(field as u32, self.expected_length(field), &mut values)?;
            }
            self[field] = values;
        }
        Ok(())
    }

    fn expected_length(&self, field: Field) -> u64 {
        let folded = if field == Field::Stack { self.folded.frames as u64 } else { 0 };
        field.length().map_or(self.rows as u64, |length| total(&self[length]) - folded)
    }

    /// Takes back a row that was only partly appended.
    pub(crate) fn drop_partial_row(&mut self) {
        for &field in Field::ALL {
            let length = self.expected_length(field);
            self[field].truncate(length as usize);
        }
    }
}

impl Chunk for Samples {
    const KIND: Kind = Kind::SAMPLES;

    fn rows(&self) -> usize {
        self.rows
    }

    fn time_range(&self) -> (u64, u64) {
        range(self[Field::Time].iter().copied())
    }

    fn write(&self, columns: &mut ColumnWriter) -> Result<()> {
        for &field in Field::ALL {
            let (id, values) = (field as u32, &self[field]);
            if !values.is_empty() && values.len() as u64 != self.expected_length(field) {
                return Err(wrong("a column has the wrong length"));
            }
            match (field.codec(), values.is_empty()) {
                (Codec::Stacks, true) if self.folded.frames > 0 => {
                    columns.stacks(id, &self.folded)?
                }
                (_, true) => {}
                (Codec::Stacks, false) => {
                    let mut folded = self.folded.clone();
                    self.fold_into(&mut folded);
                    columns.stacks(id, &folded)?;
                }
                (codec, false) => columns.values(id, codec, values)?,
            }
        }
        Ok(())
    }
}
