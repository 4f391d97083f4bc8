//! One row of counts, and the parts that perf's three layouts share.

use pmulog_format::catalog::generic;

use super::number;
use crate::import::log::{is_digits, nanoseconds};
use crate::import::{Place, meaning};

/// A kernel worker's name has up to 63 bytes.
pub const LABEL_BYTES: usize = 80;

#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    /// With `-I`: the end of the interval, since the start of the run.
    pub time_ns: Option<u64>,
    /// What was summed: `CPU3`, `S0-D0-C2`, a thread, or nothing for everything.
    pub label: &'a str,
    /// How many CPUs that is.
    pub cpus: Option<u32>,
    pub value: Value,
    pub unit: &'a str,
    pub event: &'a str,
    pub cgroup: &'a str,
    pub running_ns: Option<u64>,
    /// The running time as a percentage of the enabled time.
    pub percent: Option<f64>,
    /// With `-r`, the value is the mean of several runs.
    pub is_mean: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Value {
    /// perf has scaled it already.
    Number(f64),
    #[default]
    NotCounted,
    NotSupported,
}

pub enum Parsed<'a> {
    Row(Row<'a>),
    /// A further metric of the row above. The last of them ends with that row's percentage.
    Continuation(Option<f64>),
    /// A metric that belongs to no row.
    Metric,
}

impl Value {
    /// The value with which `text` begins, and what follows it.
    #[inline]
    pub fn leading(text: &str) -> Option<(Value, &str)> {
        let number = number::leading(text).map(|(number, rest)| (Value::Number(number), rest));
        number
            .or_else(|| Some((Value::NotCounted, text.strip_prefix("<not counted>")?)))
            .or_else(|| Some((Value::NotSupported, text.strip_prefix("<not supported>")?)))
    }

    #[inline]
    pub fn whole(text: &str) -> Option<Value> {
        Value::leading(text).and_then(|(value, rest)| rest.is_empty().then_some(value))
    }
}

/// The rest of a line, taken apart at a separator or, without one, at runs of blanks.
#[derive(Clone, Copy)]
pub struct Fields<'a, 'b> {
    pub rest: &'a str,
    pub separator: Option<&'b str>,
}

impl<'a> Iterator for Fields<'a, '_> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let (text, bytes) = (self.rest, self.rest.as_bytes());
        let end = match self.separator.map(str::as_bytes) {
            _ if text.is_empty() => return None,
            None => bytes.iter().position(u8::is_ascii_whitespace),
            Some([separator]) => bytes.iter().position(|byte| byte == separator),
            Some(separator) => memchr::memmem::find(bytes, separator),
        };
        let (field, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = match self.separator {
            Some(separator) => rest.get(separator.len()..).unwrap_or(rest),
            None => rest.trim_ascii_start(),
        };
        Some(field.trim_ascii())
    }
}

impl<'a> Fields<'a, '_> {
    /// Takes fields only if `read` makes something of them.
    #[inline]
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// The text from where `earlier` stood to here, without the last separator.
    pub fn since(&self, earlier: Self) -> &'a str {
        let text = &earlier.rest[..earlier.rest.len() - self.rest.len()];
        self.separator
            .and_then(|separator| text.strip_suffix(separator))
            .unwrap_or(text)
            .trim_ascii()
    }

    fn is_at_value(&self) -> bool {
        self.rest.trim_ascii_start().starts_with(|c: char| c.is_ascii_digit() || c == '<')
    }

    /// Takes the columns before the value.
    #[inline]
    pub fn lead(&mut self) -> Row<'a> {
        let mut row = Row::default();
        let mut ahead = *self;
        let mut field = ahead.next().unwrap_or_default();
        row.time_ns = time_stamp(field);
        if row.time_ns.is_some() || field == "summary" {
            *self = ahead;
            field = ahead.next().unwrap_or_default();
        }
        if is_place(field) {
            (*self, row.label) = (ahead, field);
            if !field.starts_with("CPU") {
                row.cpus = self.attempt(|fields| {
                    fields
                        .next()?
                        .parse()
                        .ok()
                        .filter(|_| fields.is_at_value() || fields.is_at_metric())
                });
            }
        } else if !field.starts_with('<') && number::whole(field).is_none() {
            row.label = self.attempt(Fields::thread).unwrap_or_default();
        }
        row
    }

    fn is_at_metric(&self) -> bool {
        match self.separator {
            Some(separator) => self.rest.strip_prefix(separator).is_some_and(|rest| !is_word(rest)),
            None => self.rest.starts_with('#'),
        }
    }

    /// A thread's name, which may hold blanks, and its number.
    fn thread(&mut self) -> Option<&'a str> {
        let start = *self;
        loop {
            let has_number = self.next()?.rsplit_once('-').is_some_and(|(_, id)| is_digits(id));
            let label = Some(self.since(start)).filter(|label| label.len() <= LABEL_BYTES)?;
            if has_number {
                return Some(label);
            }
        }
    }

    /// A percentage, which a decimal comma splits in two where commas also separate.
    #[inline]
    fn percentage(&mut self, suffix: &str) -> Option<f64> {
        let start = *self;
        let first = self.next()?;
        if self.separator == Some(",") && is_digits(first) {
            self.attempt(|fields| {
                fields
                    .next()?
                    .strip_suffix(suffix)
                    .filter(|digits| digits.len() == 2 && is_digits(digits))
            });
            return number::whole(self.since(start).strip_suffix(suffix)?);
        }
        number::whole(first.strip_suffix(suffix)?)
    }

    /// Takes the columns that `-x` prints after the event: with `-r` the spread, which has been on
    /// either side of the others, and since perf 4.1 the running time and its percentage.
    #[inline]
    pub fn times(&mut self, row: &mut Row) -> bool {
        let times = |fields: &mut Self| {
            let running_ns = fields.next()?.parse().ok()?;
            Some((running_ns, fields.percentage("").filter(|&percent| percent <= 1000.0)?))
        };
        let mut found = self.attempt(times);
        if found.is_none() && self.attempt(|fields| fields.percentage("%")).is_some() {
            row.is_mean = true;
            found = self.attempt(times);
        }
        if let Some((running_ns, percent)) = found {
            (row.running_ns, row.percent) = (Some(running_ns), Some(percent));
        }
        found.is_some() || row.is_mean
    }
}

/// perf prints nine decimals, of which a spreadsheet drops the zeros. No value has more than six.
#[inline]
pub fn time_stamp(field: &str) -> Option<u64> {
    let mark = field.bytes().position(|byte| !byte.is_ascii_digit())?;
    (8..=10).contains(&(field.len() - mark)).then(|| nanoseconds(field))?
}

#[inline]
pub fn is_place(label: &str) -> bool {
    match label.as_bytes() {
        [b'C', b'P', b'U', id @ ..] | [b'N', id @ ..] => {
            !id.is_empty() && id.iter().all(u8::is_ascii_digit)
        }
        [b'S', b'0'..=b'9' | b'-', ids @ ..] => {
            ids.iter().all(|byte| b"0123456789-CDILS".contains(byte))
        }
        _ => false,
    }
}

/// A die, cluster or cache is taken as its package, and a thread as everything.
pub fn place(label: &str) -> Place {
    let id = |prefix| label.strip_prefix(prefix)?.split('-').next()?.parse().ok();
    let core = label.rsplit_once("-C").and_then(|(_, core)| core.parse().ok());
    let place = Place { cpu: id("CPU"), core, package: id("S"), node: id("N"), cpus: None };
    if is_place(label) { place } else { Place::default() }
}

/// Whether a word is surely the name of an event.
pub fn is_known_event(name: &str) -> bool {
    let bare = name.split(':').next().unwrap_or(name).to_ascii_lowercase();
    let has_digit = || bare.contains(|c: char| c.is_ascii_digit());
    // Without a digit, a raw code such as `read` is a word.
    let is_generic =
        generic::code(&bare).is_some_and(|(kind, _)| kind != generic::RAW || has_digit());
    let is_of_pmu = ["cpu/", "cpu_core/", "cpu_atom/", "msr/", "power/"]
        .iter()
        .any(|pmu| name.starts_with(pmu));
    is_generic || is_of_pmu || meaning::of_name(name).is_some()
}

/// Whether a word is more like the name of an event than like prose or a unit.
pub fn is_like_event(name: &str) -> bool {
    let inner = name.trim_end_matches(['.', ':']);
    inner.contains(['.', '_', ':', '-']) || name.matches('/').count() >= 2 || is_known_event(name)
}

/// Whether a field can be a unit or a name, and so is not a number.
#[inline]
pub fn is_word(field: &str) -> bool {
    field.starts_with(|c: char| c.is_ascii_alphabetic() || "_%'{".contains(c))
        || field.starts_with(|c: char| c.is_ascii_digit()) && field.contains([':', '_'])
}

/// Old releases put the clocks' unit after their name.
pub fn move_unit(row: &mut Row) {
    if let Some(event) = row.event.strip_suffix(" (msec)") {
        (row.event, row.unit) = (event, "msec");
    }
}
