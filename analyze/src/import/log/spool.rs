//! Readings in a temporary file, which takes about as much room as their text.
//!
//! A reading or a count is a set of flags that says which of its fields are there, and then each
//! of those as a LEB128 number.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result};
use pmulog_format::{Cursor, put_varint};

use crate::import::{Count, EmitReading, Input, Place, Reading};

const NO_ROOM: &str = "cannot keep the log's readings in a temporary file; set TMPDIR";
const CUT: &str = "the temporary file of the log's readings is cut";
const BUFFER_BYTES: usize = 256 << 10;

pub struct Spool {
    file: File,
    written: usize,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn new() -> Result<Spool> {
        Ok(Spool { file: tempfile::tempfile().context(NO_ROOM)?, written: 0, buffer: Vec::new() })
    }

    /// Returns where the reading lies.
    pub fn add(&mut self, reading: &Reading) -> Result<Range<usize>> {
        let start = self.written + self.buffer.len();
        let Place { cpu, core, package, node, cpus } = reading.place;
        self.number(reading.time_ns);
        self.number(reading.counts.len() as u64);
        let [cpu, core, package, node, cpus] =
            [cpu, core, package, node, cpus].map(|id| id.map(u64::from));
        self.fields([reading.duration_ns, cpu, core, package, node, cpus]);
        for count in &reading.counts {
            self.number(count.event.into());
            let value =
                count.value.filter(|&value| count.delta.is_none_or(|delta| delta as f64 != value));
            let hundredths = value.and_then(exact_hundredths);
            let bits = value.filter(|_| hundredths.is_none()).map(f64::to_bits);
            // The bytes of a round share, such as 1, are zero at the low end.
            let coverage = count.coverage.map(|share| share.to_bits().swap_bytes());
            self.fields([
                count.delta,
                hundredths,
                bits,
                coverage,
                count.enabled_ns,
                count.running_ns,
            ]);
        }
        let end = self.written + self.buffer.len();
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(start..end)
    }

    pub fn finish(mut self) -> Result<Input> {
        self.flush()?;
        Input::map(&self.file)
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&self.buffer).context(NO_ROOM)?;
        self.written += self.buffer.len();
        self.buffer.clear();
        Ok(())
    }

    #[inline(always)]
    fn fields(&mut self, fields: [Option<u64>; 6]) {
        let flags = fields.iter().rfold(0, |flags, field| flags << 1 | u8::from(field.is_some()));
        self.buffer.push(flags);
        for field in fields {
            field.inspect(|&field| self.number(field));
        }
    }

    #[inline]
    fn number(&mut self, number: u64) {
        put_varint(&mut self.buffer, number);
    }
}

fn exact_hundredths(value: f64) -> Option<u64> {
    let hundredths = (value * 100.0 + 0.5) as i64;
    (hundredths as f64 / 100.0 == value).then_some(hundredths as u64)
}

/// Calls `emit` with the readings in a range. Those of no particular place get `summed_cpus`.
pub fn replay(
    spooled: &Input,
    range: Range<usize>,
    summed_cpus: Option<u32>,
    emit: &mut EmitReading,
) -> Result<()> {
    let (mut input, mut reading) = (Cursor::new(&spooled[range.clone()]), Reading::default());
    while !input.rest().is_empty() {
        let start = range.start + input.offset();
        reading.time_ns = input.varint()?;
        let counts = input.varint()?;
        let [duration_ns, place @ ..] = read_fields(&mut input).context(CUT)?;
        let [cpu, core, package, node, cpus] = place.map(|id| id.map(|id| id as u32));
        (reading.duration_ns, reading.place) =
            (duration_ns, Place { cpu, core, package, node, cpus });
        if reading.place == Place::default() {
            reading.place.cpus = summed_cpus;
        }
        reading.counts.clear();
        for _ in 0..counts {
            reading.counts.push(read_count(&mut input).context(CUT)?);
        }
        emit(&reading)?;
        spooled.release_behind(start..range.start + input.offset());
    }
    Ok(())
}

#[inline(always)]
fn read_count(input: &mut Cursor) -> Option<Count> {
    let event = input.varint().ok()? as u32;
    let [delta, hundredths, bits, coverage, enabled_ns, running_ns] = read_fields(input)?;
    let value = hundredths.map(|hundredths| hundredths as i64 as f64 / 100.0);
    let value = value.or(bits.map(f64::from_bits)).or_else(|| delta.map(|delta| delta as f64));
    let coverage = coverage.map(|bits| f64::from_bits(bits.swap_bytes()));
    Some(Count { event, delta, enabled_ns, running_ns, coverage, value })
}

/// Spelt out, so that the fields stay in registers.
#[inline(always)]
fn read_fields(input: &mut Cursor) -> Option<[Option<u64>; 6]> {
    let flags = input.u8().ok()?;
    let mut field =
        |bit: u8| if flags >> bit & 1 == 1 { input.varint().ok().map(Some) } else { Some(None) };
    Some([field(0)?, field(1)?, field(2)?, field(3)?, field(4)?, field(5)?])
}
