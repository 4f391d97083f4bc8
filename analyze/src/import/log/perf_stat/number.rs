//! A count as perf prints it, in any locale.
//!
//! The locale need not be known. perf prints no decimals, two or six, and in every locale the last
//! group has three or four digits. So the digits after the last mark say which kind of mark it is.

const DECIMAL_MARKS: [char; 3] = ['.', ',', '٫'];
/// The last stands for a space in an encoding other than UTF-8.
const GROUP_MARKS: [char; 9] =
    ['.', ',', '٬', '\'', '’', ' ', '\u{2009}', '\u{202f}', char::REPLACEMENT_CHARACTER];
const MOST_DIGITS: usize = 36;

/// The number with which `text` begins, and what follows it.
#[inline]
pub fn leading(text: &str) -> Option<(f64, &str)> {
    let (first, mut rest) = digits(text)?;
    let mut number = Digits::default();
    number.append(first)?;
    let (mut last_group, mut group_mark) = (3, None);
    while let Some((mark, run, after)) = marked_digits(rest) {
        let is_last = marked_digits(after).is_none_or(|(next, ..)| next != mark);
        let is_group_size = run.len() == 3 || run.len() == 4 && mark == ',';
        if DECIMAL_MARKS.contains(&mark) && is_last && !is_group_size {
            number.append(run)?;
            let is_sound = last_group >= 3 && group_mark != Some(mark);
            return is_sound.then(|| (number.value(run.len()), after));
        }
        if !GROUP_MARKS.contains(&mark) || mark == ' ' && run.len() != 3 {
            break;
        }
        if first.starts_with('0') || first.len() > run.len().max(3) || !(2..=4).contains(&run.len())
        {
            return None;
        }
        number.append(run)?;
        (rest, last_group, group_mark) = (after, run.len(), Some(mark));
    }
    (last_group >= 3).then(|| (number.value(0), rest))
}

/// A number that is the whole of `text`.
pub fn whole(text: &str) -> Option<f64> {
    leading(text).and_then(|(number, rest)| rest.is_empty().then_some(number))
}

#[inline]
fn digits(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    (length > 0).then(|| text.split_at(length))
}

#[inline]
fn marked_digits(text: &str) -> Option<(char, &str, &str)> {
    let mut chars = text.chars();
    let mark = chars.next()?;
    digits(chars.as_str()).map(|(run, after)| (mark, run, after))
}

#[derive(Default)]
struct Digits {
    number: u128,
    length: usize,
}

impl Digits {
    #[inline]
    fn append(&mut self, run: &str) -> Option<()> {
        self.length += run.len();
        (self.length <= MOST_DIGITS).then(|| {
            self.number = run
                .bytes()
                .fold(self.number, |number, digit| number * 10 + u128::from(digit - b'0'));
        })
    }

    #[inline]
    fn value(&self, decimals: usize) -> f64 {
        let unit = 10u128.pow(decimals as u32);
        if self.number < 1 << 53 && decimals < 16 {
            return self.number as u64 as f64 / unit as u64 as f64;
        }
        (self.number / unit) as f64 + (self.number % unit) as f64 / unit as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_locale_is_read() {
        for (text, number) in [
            ("2.640.405", 2640405.0),
            ("29,37,089", 2937089.0),
            ("29,37,089.25", 2937089.25),
            ("0,81", 0.81),
            ("1.234", 1234.0),
            ("1.234,56", 1234.56),
            ("1\u{202f}234\u{202f}567,89", 1234567.89),
            ("1 234 567", 1234567.0),
            ("1’234’567.50", 1234567.5),
            ("12,3456,7890", 1234567890.0),
            ("1٬234٫50", 1234.5),
            ("1003.518237", 1003.518237),
            ("9007199254740991.000000", 9007199254740991.0),
        ] {
            assert_eq!(whole(text), Some(number), "{text}");
        }
    }

    #[test]
    fn what_perf_never_prints_is_not_guessed() {
        for text in ["0.123", "1234.567", "1,23,45", "1.2E+09", "1,,234", "1.234.56", "-5", ""] {
            assert_eq!(whole(text), None, "{text}");
        }
    }
}
