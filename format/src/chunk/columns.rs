//! A chunk's payload: columns one after another, each with its id, count, codec and length.

use std::borrow::Cow;

use crate::codec::{self, Codec, FoldedStacks, Packer};
use crate::cursor::{put_counted, put_varint};
use crate::frame::Frame;
use crate::{Cursor, Error, Result, limits};

pub struct ColumnWriter<'a> {
    packer: &'a mut Packer,
    payload: &'a mut Vec<u8>,
    body: Vec<u8>,
    values_written: usize,
}

impl<'a> ColumnWriter<'a> {
    pub(crate) fn new(packer: &'a mut Packer, payload: &'a mut Vec<u8>) -> Self {
        ColumnWriter { packer, payload, body: Vec::new(), values_written: 0 }
    }

    pub(crate) fn values(&mut self, id: u32, codec: Codec, values: &[u64]) -> Result<()> {
        let codec = self.packer.values(codec, values, &mut self.body)?;
        self.finish(id, codec, values.len())
    }

    /// One field of each row.
    pub(crate) fn field<R>(
        &mut self,
        id: u32,
        codec: Codec,
        rows: &[R],
        get: impl Fn(&R) -> u64,
    ) -> Result<()> {
        self.values(id, codec, &rows.iter().map(get).collect::<Vec<_>>())
    }

    pub(crate) fn stacks(&mut self, id: u32, stacks: &FoldedStacks) -> Result<()> {
        self.packer.stacks(stacks, &mut self.body)?;
        self.finish(id, Codec::Stacks, stacks.frames)
    }

    pub(crate) fn bytes(&mut self, id: u32, bytes: &[u8]) -> Result<()> {
        self.packer.blob(bytes, &mut self.body)?;
        self.finish(id, Codec::Bytes, 0)
    }

    fn finish(&mut self, id: u32, codec: Codec, count: usize) -> Result<()> {
        self.values_written += count;
        limits::check("a chunk's value count", self.values_written as u64, limits::CHUNK_VALUES)?;
        put_varint(self.payload, id.into());
        put_varint(self.payload, count as u64);
        self.payload.push(codec as u8);
        put_counted(self.payload, &self.body);
        self.body.clear();
        Ok(())
    }
}

struct Column<'a> {
    id: u64,
    count: usize,
    codec: u8,
    body: &'a [u8],
}

/// The directory of a chunk. Columns are decoded on request, so unknown ones cost nothing.
pub(super) struct ColumnReader<'a> {
    pub(crate) rows: usize,
    columns: Vec<Column<'a>>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(frame: &Frame<'a>) -> Result<Self> {
        let rows =
            limits::check("a chunk's row count", frame.header.rows.into(), limits::CHUNK_ROWS)?;
        let mut input = Cursor::new(frame.payload()?);
        let (mut columns, mut total) = (Vec::new(), 0u64);
        while !input.rest().is_empty() {
            let (id, count) = (input.varint()?, input.varint()?);
            total = total.saturating_add(count);
            limits::check("a chunk's value count", total, limits::CHUNK_VALUES)?;
            limits::check(
                "a chunk's column count",
                columns.len() as u64 + 1,
                limits::CHUNK_COLUMNS,
            )?;
            let (codec, body) = (input.u8()?, input.counted()?);
            columns.push(Column { id, count: count as usize, codec, body });
        }
        Ok(ColumnReader { rows, columns })
    }

    /// The column with this id, which must have `count` values.
    fn find(&self, id: u32, count: u64) -> Result<Option<(Codec, Cursor<'a>)>> {
        match self.columns.iter().find(|column| column.id == u64::from(id)) {
            None => Ok(None),
            Some(column) if column.count as u64 != count => {
                Err(wrong("a column has the wrong length"))
            }
            Some(column) => Ok(Some((Codec::numbered(column.codec)?, Cursor::new(column.body)))),
        }
    }

    /// Leaves `values` empty, and returns false, if the column is absent.
    pub(crate) fn values(&self, id: u32, count: u64, values: &mut Vec<u64>) -> Result<bool> {
        values.clear();
        let Some((codec, mut body)) = self.find(id, count)? else { return Ok(false) };
        codec::read_values(codec, &mut body, count as usize, values).map(|()| true)
    }

    /// A column with one value for each row, which the chunk must have.
    pub(crate) fn required(&self, id: u32) -> Result<Vec<u64>> {
        let mut values = Vec::new();
        let found = self.values(id, self.rows as u64, &mut values)?;
        found.then_some(values).ok_or(wrong("a required column is missing"))
    }

    /// The columns with ids from 0 to `N` - 1, all required.
    pub(crate) fn first<const N: usize>(&self) -> Result<[Vec<u64>; N]> {
        let mut columns = std::array::from_fn(|_| Vec::new());
        for (id, column) in columns.iter_mut().enumerate() {
            *column = self.required(id as u32)?;
        }
        Ok(columns)
    }

    pub(crate) fn stacks(
        &self,
        id: u32,
        depths: &[u64],
        ips: &[u64],
        frames: &mut Vec<u64>,
    ) -> Result<()> {
        match self.find(id, total(depths))? {
            Some((Codec::Stacks, mut body)) => codec::read_stacks(&mut body, depths, ips, frames),
            _ => self.values(id, total(depths), frames).map(drop),
        }
    }

    pub(crate) fn bytes(&self, id: u32) -> Result<Cow<'a, [u8]>> {
        match self.find(id, 0)? {
            Some((Codec::Bytes, mut body)) => codec::read_blob(&mut body),
            _ => Err(wrong("a required column is missing")),
        }
    }
}

/// The length of a list column whose rows have these lengths.
pub(super) fn total(lengths: &[u64]) -> u64 {
    lengths.iter().fold(0, |sum: u64, &length| sum.saturating_add(length))
}

pub(super) fn wrong(what: &'static str) -> Error {
    Error::Malformed { what, offset: 0 }
}
