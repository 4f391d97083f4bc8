//! Whether a figure changed by more than its noise.

use super::figures::{Figures, Name, Sampling};
use super::pieces::FEWEST_PIECES;
use crate::tables::rows;

pub const CHANGED: &str = "changed";
pub const CANNOT_TELL: &str = "cannot tell";
/// Student's t for a two-sided 99.9% interval, by degrees of freedom from 2. It is that strict
/// because dozens of figures are compared at once.
const STUDENT_T: [f64; 13] =
    [31.6, 12.92, 8.61, 6.87, 5.96, 5.41, 5.04, 4.78, 4.59, 4.44, 4.32, 4.22, 4.14];

rows! {
    /// Each report's headline figures, changes first.
    pub struct Change in "changes" {
        /// The report.
        report: String,
        /// The figure.
        figure: String,
        /// Its value in the first input.
        before: Option<f64>,
        /// Its value in the second.
        after: Option<f64>,
        /// The second less the first.
        change: Option<f64>,
        /// The low end of that difference's 99.9% interval.
        low: Option<f64>,
        /// Its high end.
        high: Option<f64>,
        /// `changed`, `no change` (too small to matter), or `cannot tell` (within the noise, or without an interval).
        verdict: String,
    }
}

/// The variance of a side's figure, and its degrees of freedom.
fn scatter(side: &[Figures], name: &Name) -> Option<(f64, f64)> {
    let whole = side[0].get(name)?;
    let values: Vec<f64> =
        side[1..].iter().filter_map(|piece| Some(piece.get(name)?.value)).collect();
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let squares: f64 = values.iter().map(|value| (value - sum / count).powi(2)).sum();
    // Few samples can agree by luck.
    let least = match name.metric.rule().sampling {
        Sampling::Rank(fewest) if whole.samples < fewest => return None,
        Sampling::Share => {
            let share = (whole.value / 100.0 * whole.samples + 2.0) / (whole.samples + 4.0);
            1e4 * share * (1.0 - share) / (whole.samples + 4.0)
        }
        _ => 0.0,
    };
    (values.len() >= FEWEST_PIECES)
        .then(|| ((squares / (count - 1.0) / count).max(least), count - 1.0))
}

/// Half the width of the difference's interval, by Welch's t.
fn margin((a, a_freedom): (f64, f64), (b, b_freedom): (f64, f64)) -> f64 {
    let freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
    STUDENT_T[(freedom as usize).clamp(2, STUDENT_T.len() + 1) - 2] * (a + b).sqrt()
}

impl Change {
    /// Each side has the figures of its whole, then those of its pieces.
    pub fn of(name: &Name, sides: [&[Figures]; 2]) -> Change {
        let [before, after] = sides.map(|side| Some(side[0].get(name)?.value));
        let change = before.zip(after).map(|(before, after)| after - before);
        let margin =
            scatter(sides[0], name).zip(scatter(sides[1], name)).map(|(a, b)| margin(a, b));
        let rule = name.metric.rule();
        let larger = before.unwrap_or(0.0).abs().max(after.unwrap_or(0.0).abs());
        let least = (rule.least.0 * larger).max(rule.least.1);
        let verdict = match (change, margin) {
            (Some(change), Some(margin)) if change.abs() > margin.max(least) => CHANGED,
            (Some(change), Some(_)) if change.abs() <= least => "no change",
            (Some(0.0), _) => "no change",
            _ => CANNOT_TELL,
        };
        let (low, high) =
            change.zip(margin).map(|(change, margin)| (change - margin, change + margin)).unzip();
        Change {
            report: rule.report.name().into(),
            figure: name.to_string(),
            before,
            after,
            change,
            low,
            high,
            verdict: verdict.into(),
        }
    }
}
