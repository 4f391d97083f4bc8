//! Nearest-rank percentiles: the smallest value at or below which that share of the weight lies.

use polars::prelude::*;

use super::frames::{cols, float, in_order};

/// One row for each group of `keys`, with a column for each `(percent, name)`, and then `others`.
/// Rows whose value is null count for `others` only.
pub fn percentiles(
    rows: LazyFrame,
    keys: &[&str],
    (value, weight): (&str, &str),
    wanted: &[(f64, &str)],
    others: Vec<Expr>,
) -> PolarsResult<LazyFrame> {
    let own = || when(col(value).is_not_null()).then(float(weight)).otherwise(lit(0.0));
    // One running sum over all groups, less each group's start: far cheaper than one for each.
    let ranked = in_order(rows, &[keys, &[value]].concat())
        .with_columns([own().alias("own"), own().cum_sum(false).alias("running")])
        .with_columns([(col("running") - col("own")).alias("before")])
        .with_columns([
            (col("running") - col("before").min().over(cols(keys))?).alias("running"),
            col("own").sum().over(cols(keys))?.alias("whole"),
        ]);
    let reached = |&(percent, name): &(f64, &str)| {
        let is_reached = (col("running") * lit(100.0)).gt_eq(col("whole") * lit(percent));
        when(is_reached).then(col(value)).otherwise(lit(NULL)).alias(name)
    };
    let first = wanted.iter().map(|&(_, name)| col(name).min());
    let marked = ranked.with_columns(wanted.iter().map(reached).collect::<Vec<_>>());
    Ok(marked.group_by(cols(keys)).agg(first.chain(others).collect::<Vec<_>>()))
}

/// Of values that weigh the same and are in order.
pub fn percentile(sorted: &[f64], percent: f64) -> Option<f64> {
    let rank = (percent * sorted.len() as f64 / 100.0).ceil() as usize;
    sorted.get(rank.max(1) - 1).copied()
}

/// Of a few values and their weights, in any order.
pub fn weighted_percentile(mut values: Vec<(f64, f64)>, percent: f64) -> Option<f64> {
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (whole, mut running) = (values.iter().map(|(_, weight)| weight).sum::<f64>(), 0.0);
    let is_reached = |(_, weight): &(f64, f64)| {
        running += weight;
        running * 100.0 >= whole * percent
    };
    values.into_iter().find(is_reached).map(|(value, _)| value)
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    percentile(&sorted(values), 50.0)
}

/// Of values and their weights; `None` without any weight.
pub fn weighted_mean(values: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let add = |(sum, whole), (value, weight): (f64, f64)| (sum + value * weight, whole + weight);
    let (sum, whole) = values.into_iter().fold((0.0, 0.0), add);
    (whole > 0.0).then(|| sum / whole)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::frames::floats;

    #[test]
    fn a_query_and_a_list_give_the_rank_of_the_values_written_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 1..40 {
            let pairs: Vec<_> = (0..count)
                .map(|_| (f64::from(random.u8(..20)), f64::from(random.u8(1..9))))
                .collect();
            let each = pairs.iter().flat_map(|&(value, weight)| vec![value; weight as usize]);
            let (all, percent) = (sorted(each), random.usize(1..=100));
            let truth = Some(all[(percent * all.len()).div_ceil(100) - 1]);
            let percent = percent as f64;
            let (values, weights): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            let rows =
                df!("key" => vec![0; count], "value" => values, "weight" => weights).unwrap();
            let query =
                percentiles(rows.lazy(), &["key"], ("value", "weight"), &[(percent, "p")], vec![]);
            assert_eq!(floats(&query.unwrap().collect().unwrap(), "p").unwrap(), [truth]);
            assert_eq!(
                [weighted_percentile(pairs, percent), percentile(&all, percent)],
                [truth; 2]
            );
        }
    }
}
