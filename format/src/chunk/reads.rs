//! Reads of one group of counters: running totals, never differences or scaled values.
//!
//! Rows with the same CPU and `series` continue one another, in the order of time. The first row of
//! a series is only its baseline, so a lost chunk loses detail and no count.

use super::{Chunk, ColumnReader, ColumnWriter, optional, range, stored};
use crate::Result;
use crate::codec::Codec;
use crate::frame::{Frame, Kind};

const FIRST_VALUE_COLUMN: u32 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    pub time_ns: Vec<u64>,
    /// `None` for the counters of tasks, summed over wherever they ran.
    pub cpu: Vec<Option<u32>>,
    /// Changes where the totals do not continue, as when a CPU comes back online.
    pub series: Vec<u64>,
    /// Equal to `running_ns` for values that are never multiplexed.
    pub enabled_ns: Vec<u64>,
    pub running_ns: Vec<u64>,
    /// One column for each event of the group that is counted or a gauge, in the checkpoint's order.
    pub values: Vec<Vec<u64>>,
}

impl Reads {
    pub fn push(
        &mut self,
        time_ns: u64,
        cpu: Option<u32>,
        series: u64,
        (enabled_ns, running_ns): (u64, u64),
        values: &[u64],
    ) {
        self.time_ns.push(time_ns);
        self.cpu.push(cpu);
        self.series.push(series);
        self.enabled_ns.push(enabled_ns);
        self.running_ns.push(running_ns);
        self.values.resize_with(values.len(), Vec::new);
        self.values.iter_mut().zip(values).for_each(|(column, &value)| column.push(value));
    }

    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.cpu.clear();
        let times =
            [&mut self.time_ns, &mut self.series, &mut self.enabled_ns, &mut self.running_ns];
        times.into_iter().chain(&mut self.values).for_each(Vec::clear);
    }

    /// Rows come back in the order of CPU, then time.
    pub fn read(frame: &Frame) -> Result<Reads> {
        let chunk = ColumnReader::new(frame)?;
        let [time_ns, cpu, series, enabled_ns, waiting_ns] = chunk.first()?;
        let running_ns =
            enabled_ns.iter().zip(waiting_ns).map(|(e, w)| e.wrapping_sub(w)).collect();
        let (mut values, mut column) = (Vec::new(), Vec::new());
        while chunk.values(
            FIRST_VALUE_COLUMN + values.len() as u32,
            chunk.rows as u64,
            &mut column,
        )? {
            values.push(std::mem::take(&mut column));
        }
        let cpu = cpu.into_iter().map(optional).collect();
        Ok(Reads { time_ns, cpu, series, enabled_ns, running_ns, values })
    }
}

impl Chunk for Reads {
    const KIND: Kind = Kind::READS;

    fn rows(&self) -> usize {
        self.time_ns.len()
    }

    fn time_range(&self) -> (u64, u64) {
        range(self.time_ns.iter().copied())
    }

    fn write(&self, columns: &mut ColumnWriter) -> Result<()> {
        // Each CPU's rows together, so that differences are small.
        let mut order: Vec<usize> = (0..self.rows()).collect();
        order.sort_by_key(|&row| (self.cpu[row], self.time_ns[row]));
        let waiting_ns = |row: usize| self.enabled_ns[row].wrapping_sub(self.running_ns[row]);
        columns.field(0, Codec::Delta, &order, |&row| self.time_ns[row])?;
        columns.field(1, Codec::Delta, &order, |&row| stored(self.cpu[row]))?;
        columns.field(2, Codec::Plain, &order, |&row| self.series[row])?;
        columns.field(3, Codec::Delta, &order, |&row| self.enabled_ns[row])?;
        columns.field(4, Codec::Delta, &order, |&row| waiting_ns(row))?;
        for (id, values) in (FIRST_VALUE_COLUMN..).zip(&self.values) {
            columns.field(id, Codec::Delta, &order, |&row| values[row])?;
        }
        Ok(())
    }
}
