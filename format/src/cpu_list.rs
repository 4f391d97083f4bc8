//! The kernel's spelling of a set of CPUs: `0-63,72-127`.

use crate::limits;

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("`{0}` is not a CPU number; write a list like 0-3,8")]
    NotACpu(String),
    #[error("the range `{0}` runs backwards")]
    Backwards(String),
}

/// The CPUs, ascending and without repeats.
pub fn parse(text: &str) -> Result<Vec<u32>, ListError> {
    let number = |word: &str| {
        let cpu = word.trim().parse().ok().filter(|&cpu: &u32| (cpu as usize) < limits::CPUS);
        cpu.ok_or_else(|| ListError::NotACpu(word.into()))
    };
    let mut ranges = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        if first > last {
            return Err(ListError::Backwards(range.into()));
        }
        ranges.push((first, last));
    }
    ranges.sort_unstable();
    let mut cpus = Vec::new();
    for (first, last) in ranges {
        cpus.extend(cpus.last().map_or(first, |&taken| first.max(taken + 1))..=last);
    }
    Ok(cpus)
}

/// The inverse of [`parse`].
pub fn show(cpus: &[u32]) -> String {
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_sorted_and_merged() {
        assert_eq!(parse("8,0-2,1").unwrap(), [0, 1, 2, 8]);
        assert_eq!(show(&parse("72-127,0-63,70").unwrap()), "0-63,70,72-127");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "a", "3-1", "1,,2", "-1", "0-4000000000", "(null)"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
