//! Numbers as findings say them.

use std::fmt::Display;
use std::hash::Hash;

use itertools::Itertools;

/// With commas between the thousands, in every locale.
pub fn count(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if number < 0 { "-" } else { "" }, groups.join(","))
}

/// "1 SMI", "2 SMIs".
pub fn counted(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Three significant digits, or all the digits before the point.
pub fn figure(number: f64) -> String {
    if number == 0.0 || number.abs() >= 99.95 {
        return count(number.round() as i64);
    }
    let decimals = (2.0 - (1.0005 * number.abs()).log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{number:.decimals$}")
}

pub fn duration(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) =
        units.into_iter().find(|(scale, _)| ns.abs() >= *scale).unwrap_or((1.0, "ns"));
    format!("{} {unit}", figure(ns / scale))
}

/// "0-3,8".
pub fn cpu_list(cpus: impl IntoIterator<Item = i32>) -> String {
    let cpus = cpus.into_iter().filter_map(|cpu| u32::try_from(cpu).ok());
    pmulog_format::cpu_list::show(&cpus.sorted().dedup().collect::<Vec<_>>())
}

/// Each once, in order, with commas between.
pub fn distinct(names: impl IntoIterator<Item: Clone + Display + Eq + Hash>) -> String {
    names.into_iter().unique().join(", ")
}

#[cfg(test)]
mod tests {
    use super::figure;

    #[test]
    fn a_figure_has_three_digits_also_when_it_rounds_up() {
        assert_eq!(
            [0.99999, 9.9999, 99.99, 0.01234, 1234.4].map(figure),
            ["1.00", "10.0", "100", "0.0123", "1,234"]
        );
    }
}
