//! Reads the CSV file of slow moments, as people and spreadsheets write it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Moment, When};

const COLUMNS: &str =
    "a header with a `time` column, and perhaps `duration_us` (or _ns, _ms, _s), `end` and `label`";
const UNITS: [(&str, i64); 4] = [("ns", 1), ("us", 1_000), ("ms", 1_000_000), ("s", 1_000_000_000)];

pub fn read(path: &Path) -> Result<Vec<Moment>> {
    crate::import::read_text(path)
        .and_then(|text| parse(&text))
        .with_context(|| format!("--events {}", path.display()))
}

/// A heading as a stem and the nanoseconds in its unit: "Latency (ms)" is `latency` and a million.
fn heading(text: &str) -> (String, Option<i64>) {
    let lower = text.to_lowercase().replace(['µ', 'μ'], "u");
    let mut parts: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    let unit = UNITS
        .iter()
        .find(|(name, _)| parts.len() > 1 && parts.last() == Some(name))
        .map(|&(_, ns)| ns);
    parts.truncate(parts.len() - usize::from(unit.is_some()));
    (parts.join("_"), unit)
}

fn parse(text: &str) -> Result<Vec<Moment>> {
    const STARTS: [&str; 7] =
        ["time", "timestamp", "start", "start_time", "wall_time", "offset", "since_start"];
    let mut best: Option<(Vec<csv::StringRecord>, usize, u8)> = None;
    for delimiter in *b",;\t" {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let records: Vec<_> =
            reader.from_reader(text.as_bytes()).into_records().collect::<Result<_, _>>()?;
        let header = records
            .iter()
            .position(|record| record.iter().any(|cell| STARTS.contains(&&heading(cell).0[..])));
        if let Some(header) = header.filter(|&at| {
            best.as_ref().is_none_or(|(rows, own, _)| rows[*own].len() < records[at].len())
        }) {
            best = Some((records, header, delimiter));
        }
    }
    let (records, header, delimiter) = best.with_context(|| format!("it needs {COLUMNS}"))?;
    let headings: Vec<_> = records[header].iter().map(heading).collect();
    let find = |stems: &[&str]| headings.iter().position(|(stem, _)| stems.contains(&&stem[..]));
    let start = find(&STARTS).expect("that is how the header was found");
    let (end, length) =
        (find(&["end", "end_time"]), find(&["duration", "latency", "length", "elapsed"]));
    let label = find(&["label", "name", "id", "event", "request"]);
    let moment = |record: &csv::StringRecord| {
        ensure!(
            record.iter().skip(headings.len()).all(str::is_empty),
            "it has more cells than the header"
        );
        let cell = |at: usize| {
            record
                .get(at)
                .filter(|cell| !cell.is_empty())
                .with_context(|| format!("`{}` is empty", &records[header][at]))
        };
        let number = |at: usize| {
            Ok::<_, anyhow::Error>(if delimiter == b',' {
                cell(at)?.to_owned()
            } else {
                decimal_comma(cell(at)?)?
            })
        };
        let begins = when(&number(start)?, &headings[start])?;
        let duration_ns = match (length, end) {
            (Some(at), _) => duration(&number(at)?, headings[at].1)?,
            (_, Some(at)) => {
                match (begins, when(&number(at)?, &(headings[start].0.clone(), headings[at].1))?) {
                    (When::Wall(from), When::Wall(to))
                    | (When::Monotonic(from), When::Monotonic(to))
                    | (When::SinceStart(from), When::SinceStart(to))
                        if from <= to =>
                    {
                        to - from
                    }
                    _ => bail!("it ends before it starts"),
                }
            }
            _ => 0,
        };
        let label = label.and_then(|at| record.get(at)).map(String::from);
        Ok(Moment { line: line(record), label, start: begins, duration_ns })
    };
    let is_data = |record: &&csv::StringRecord| {
        record.iter().any(|cell| !cell.is_empty())
            && **record != records[header]
            && !record[0].starts_with('#')
    };
    let each = records[header + 1..].iter().filter(is_data);
    each.map(|record| moment(record).with_context(|| format!("line {}", line(record)))).collect()
}

fn line(record: &csv::StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

fn decimal_comma(text: &str) -> Result<String> {
    let is_ambiguous = text.split_once(',').is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3
    });
    ensure!(
        !is_ambiguous,
        "`{text}` could have a decimal comma or a thousands comma; write it with a point, or without the comma"
    );
    Ok(text.replace(',', "."))
}

/// A decimal number of units in nanoseconds, exactly: a float cannot hold a time since 1970.
fn nanoseconds(text: &str, unit_ns: i64) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
    i64::try_from(whole.parse::<u64>().ok()?)
        .ok()?
        .checked_mul(unit_ns)?
        .checked_add((fraction * unit_ns as f64).round() as i64)
}

fn duration(text: &str, unit_ns: Option<i64>) -> Result<i64> {
    let with_unit = || humantime::parse_duration(text).ok()?.as_nanos().try_into().ok();
    let length_ns = unit_ns.and_then(|unit_ns| nanoseconds(text, unit_ns)).or_else(with_unit);
    length_ns.with_context(|| {
        format!(
            "`{text}` is no duration with a unit; write `2ms`, or name the column `duration_ms`"
        )
    })
}

fn when(text: &str, (stem, unit_ns): &(String, Option<i64>)) -> Result<When> {
    // From 2001 to 2255, so that each unit has its own range of magnitudes.
    const SINCE_1970_NS: std::ops::Range<i64> =
        1_000_000_000_000_000_000..9_000_000_000_000_000_000;
    if stem == "offset" || stem == "since_start" {
        return duration(text, *unit_ns).map(When::SinceStart);
    }
    if let Ok(time) = text.parse::<chrono::DateTime<chrono::FixedOffset>>() {
        return time.timestamp_nanos_opt().map(When::Wall).context("its date is out of range");
    }
    let units =
        UNITS.iter().map(|&(_, ns)| ns).filter(|&ns| unit_ns.is_none_or(|named| named == ns));
    let wall = units
        .filter_map(|ns| nanoseconds(text, ns))
        .find(|ns| SINCE_1970_NS.contains(ns))
        .map(When::Wall);
    let monotonic = || Some(When::Monotonic(nanoseconds(text, unit_ns.filter(|&ns| ns == 1)?)?));
    wall.or_else(monotonic).with_context(|| {
        format!(
            "`{text}` is no time. Give a date with its zone (2027-01-03T10:00:00.25Z), a time since 1970, \
             CLOCK_MONOTONIC in a column `time_ns`, or seconds since the start in a column `offset_s`"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts_and_lengths(text: &str) -> Vec<(When, i64)> {
        parse(text).unwrap().into_iter().map(|moment| (moment.start, moment.duration_ns)).collect()
    }

    #[test]
    fn reads_one_moment_however_it_is_written() {
        let forms = [
            "time,duration_us\n2027-01-03T10:00:00.25Z,1500\n",
            "Slow requests\n\nTimestamp;Latency (ms)\r\n2027-01-03 11:00:00,25+01:00;1,5\r\n;\r\n",
            "start\tduration\n1798970400.25\t1500us\n",
            "label,time_ms,end_ms\n\"a,b\",1798970400250,1798970400251.5\n",
            "time_ns,duration_ns\n1798970400250000000,1500000\n",
        ];
        for form in forms {
            assert_eq!(
                starts_and_lengths(form),
                [(When::Wall(1_798_970_400_250_000_000), 1_500_000)],
                "{form}"
            );
        }
        assert_eq!(starts_and_lengths("time_ns\n5000\n"), [(When::Monotonic(5000), 0)]);
        assert_eq!(starts_and_lengths("offset_s\n1.5\n"), [(When::SinceStart(1_500_000_000), 0)]);
    }

    #[test]
    fn names_the_line_of_what_is_ambiguous() {
        let cases = [
            ("time\n2027-01-03 10:00:00\n", "line 2: `2027-01-03 10:00:00` is no time"),
            ("offset_s,duration\n1,15\n", "line 2: `15` is no duration with a unit"),
            ("offset_s;duration_us\n1;1,500\n", "line 2: `1,500` could have"),
            ("offset_s,duration_ms\n1,1,5\n", "line 2: it has more cells"),
            ("1,2\n", "it needs a header"),
        ];
        for (text, message) in cases {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.starts_with(message), "{error}");
        }
    }
}
