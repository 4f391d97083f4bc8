//! Each CPU's clock speed over time, to set beside its samples.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Ingest, Method};

#[derive(Default)]
struct Series {
    starts_ns: Vec<u64>,
    /// 0 from where nothing is known.
    mhz: Vec<u16>,
}

pub struct ClockSpeeds(FxHashMap<u32, (Method, Series)>);

impl ClockSpeeds {
    pub fn read(ingest: &Ingest) -> Result<ClockSpeeds> {
        let mut cpus: FxHashMap<u32, (Method, Series)> = FxHashMap::default();
        ingest.intervals(|rows| {
            for row in rows {
                let method = row.method.as_deref().and_then(Method::named);
                let (Some(cpu), Some(method), Some(mhz), Some(duration_ns)) =
                    (row.cpu, method, row.busy_mhz, row.duration_ns)
                else {
                    continue;
                };
                let (best, series) = cpus.entry(cpu as u32).or_insert((method, Series::default()));
                if method < *best {
                    (*best, *series) = (method, Series::default());
                }
                if method == *best {
                    series.add(
                        row.time_ns.wrapping_sub(duration_ns) as u64,
                        row.time_ns as u64,
                        mhz.round() as u16,
                    );
                }
            }
            Ok(())
        })?;
        Ok(ClockSpeeds(cpus))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mhz(&self, cpu: u32, time_ns: u64) -> Option<u16> {
        let (_, series) = self.0.get(&cpu)?;
        let at = series.starts_ns.partition_point(|&start_ns| start_ns < time_ns).checked_sub(1)?;
        Some(series.mhz[at]).filter(|&mhz| mhz != 0)
    }
}

impl Series {
    fn add(&mut self, start_ns: u64, end_ns: u64, mhz: u16) {
        match self.starts_ns.last() {
            Some(&last_end_ns) if start_ns < last_end_ns => return,
            Some(&last_end_ns) if start_ns == last_end_ns => {
                self.starts_ns.pop();
                self.mhz.pop();
            }
            _ => {}
        }
        self.starts_ns.extend([start_ns, end_ns]);
        self.mhz.extend([mhz, 0]);
    }
}
