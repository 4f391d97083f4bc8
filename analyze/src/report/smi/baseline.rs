//! The cycles that a CPU leaves uncounted in an interval without an SMI.

use rustc_hash::FxHashMap;

/// A baseline for some load or clock speed needs this many quiet intervals; one for the CPU, fewer.
const FEWEST_FOR_STRATUM: f64 = 20.0;
const FEWEST_FOR_CPU: f64 = 3.0;

/// Sums over quiet intervals of the uncounted cycles `u` and the length `d`.
#[derive(Clone, Copy, Default)]
pub struct Quiet {
    pub n: f64,
    pub u: f64,
    pub d: f64,
    pub uu: f64,
    pub ud: f64,
    pub dd: f64,
}

impl Quiet {
    fn add(&mut self, other: Quiet) {
        let Quiet { n, u, d, uu, ud, dd } = other;
        *self = Quiet {
            n: self.n + n,
            u: self.u + u,
            d: self.d + d,
            uu: self.uu + uu,
            ud: self.ud + ud,
            dd: self.dd + dd,
        };
    }

    /// The expected uncounted cycles in an interval of this length, and their standard deviation.
    fn baseline(&self, length: f64) -> (f64, f64) {
        let rate = self.u / self.d;
        let squares = (self.uu - 2.0 * rate * self.ud + rate * rate * self.dd).max(0.0);
        let longer = (length * self.n / self.d).max(1.0);
        (rate * length, (squares / (self.n - 1.0) * (longer + longer * longer / self.n)).sqrt())
    }
}

/// An interval's load and clock speed, each as the number of its band.
type Stratum = [i64; 2];

/// By CPU and stratum. `None` stands for any load, or any speed.
#[derive(Default)]
pub struct Baselines(FxHashMap<(i64, [Option<i64>; 2]), Quiet>);

fn widenings([load, speed]: Stratum) -> [[Option<i64>; 2]; 4] {
    [[Some(load), Some(speed)], [Some(load), None], [None, Some(speed)], [None, None]]
}

impl Baselines {
    pub fn add(&mut self, cpu: i64, stratum: Stratum, quiet: Quiet) {
        for key in widenings(stratum) {
            self.0.entry((cpu, key)).or_default().add(quiet);
        }
    }

    /// The expected cycles and their standard deviation, from whichever set of like intervals
    /// scatters least. A small set can seem steady by luck, so it must be clearly better.
    pub fn expect(&self, cpu: i64, stratum: Stratum, length: f64) -> Option<(f64, f64)> {
        let candidate = |key: [Option<i64>; 2]| {
            let fewest = if key == [None, None] { FEWEST_FOR_CPU } else { FEWEST_FOR_STRATUM };
            let quiet =
                self.0.get(&(cpu, key)).filter(|quiet| quiet.n >= fewest && quiet.d > 0.0)?;
            let (cycles, noise) = quiet.baseline(length);
            Some((noise * (1.0 + 2.0 / quiet.n.sqrt()), (cycles, noise)))
        };
        let candidates = widenings(stratum).into_iter().filter_map(candidate);
        candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, baseline)| baseline)
    }
}
