//! The flags that say how a plan is carried out and where the result goes.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::os;

const OUTPUT: &str = "Output";
const WITNESS: &str = "Witness";
const PRODUCTION: &str = "Long recordings";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "session")]
pub struct Options {
    /// Write to this file, into this directory, or to standard output with `-` [default: a new
    /// .pmu name]
    #[arg(short, long, value_name = "FILE", help_heading = OUTPUT)]
    pub output: Option<PathBuf>,

    /// Replace the output file if it exists
    #[arg(long, help_heading = OUTPUT)]
    pub force: bool,

    /// Stop after this long, such as 10s or 2h
    #[arg(long, value_name = "TIME", value_parser = positive_time, help_heading = OUTPUT)]
    pub duration: Option<Duration>,

    /// Store a label with the recording; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = OUTPUT)]
    pub label: Vec<(String, String)>,

    /// Do not store the names of the sampled functions and data
    #[arg(long, help_heading = OUTPUT)]
    pub no_symbols: bool,

    /// Size of each ring of samples, in pages or with a unit such as 4M [default: to suit the rate]
    #[arg(short = 'm', long = "mmap-pages", value_name = "PAGES", value_parser = ring_bytes)]
    #[arg(help_heading = OUTPUT)]
    pub ring_bytes: Option<usize>,

    /// Spin on this CPU, and time every gap in its clock
    #[arg(long, value_name = "CPU", help_heading = WITNESS)]
    pub witness: Option<u32>,

    /// Record the witness's gaps from this length up, and shorter ones that hold an SMI
    #[arg(long, value_name = "TIME", default_value = "10us", value_parser = positive_time)]
    #[arg(requires = "witness", help_heading = WITNESS)]
    pub witness_threshold: Duration,

    /// Begin a new file after this many bytes, such as 100MB
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = PRODUCTION)]
    pub rotate_size: Option<u64>,

    /// Begin a new file after this long
    #[arg(long, value_name = "TIME", value_parser = positive_time, help_heading = PRODUCTION)]
    pub rotate_every: Option<Duration>,

    /// Delete this run's oldest files to stay within this size
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = PRODUCTION)]
    pub max_disk: Option<u64>,

    /// Keep only the last 30s or 20MB, in memory; write it on SIGUSR1, on a trigger and at the end
    #[arg(long, value_name = "TIME|SIZE", value_parser = window, help_heading = PRODUCTION)]
    #[arg(conflicts_with_all = ["rotate_size", "rotate_every"])]
    pub flight: Option<Window>,

    /// Trigger on an SMI or a witness's gap that is longer than this
    #[arg(long, value_name = "TIME", value_parser = positive_time, requires = "flight")]
    #[arg(help_heading = PRODUCTION)]
    pub dump_over: Option<Duration>,

    /// Trigger on any SMI
    #[arg(long, requires = "flight", help_heading = PRODUCTION)]
    pub dump_on_smi: bool,

    /// Trigger when a busy CPU's clock drops below this speed
    #[arg(long, value_name = "MHZ", requires = "flight", help_heading = PRODUCTION)]
    pub dump_below_mhz: Option<u32>,

    /// Go on for this long after a trigger before writing
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = positive_time)]
    #[arg(requires = "flight", help_heading = PRODUCTION)]
    pub aftermath: Duration,

    /// Ignore triggers for this long after one has fired; SIGUSR1 is always heard
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = positive_time)]
    #[arg(requires = "flight", help_heading = PRODUCTION)]
    pub dump_holdoff: Duration,
}

/// How much the flight recorder keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Time(Duration),
    Bytes(u64),
}

impl Options {
    /// Whether the recording is a numbered set of files.
    pub(super) fn makes_several_files(&self) -> bool {
        self.flight.is_some()
            || self.rotate_every.is_some()
            || self.rotate_size.or(self.max_disk).is_some()
    }
}

fn positive_time(text: &str) -> Result<Duration, String> {
    // Keeps sums of nanoseconds far from overflow.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    match humantime::parse_duration(text) {
        Ok(time) if time.is_zero() || time > LONGEST => {
            Err("it must be above zero and below a hundred years".into())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn size(text: &str) -> Result<u64, String> {
    const SMALLEST: ByteSize = ByteSize::kb(10);
    let size: ByteSize = text.parse()?;
    (size >= SMALLEST).then_some(size.as_u64()).ok_or("it must be at least 10kB".into())
}

fn window(text: &str) -> Result<Window, String> {
    if text.ends_with(['B', 'b']) {
        return size(text).map(Window::Bytes);
    }
    // To humantime, M is months.
    let time = positive_time(text).ok().filter(|_| !text.ends_with('M'));
    time.map(Window::Time).ok_or("give a time such as 30s, or a size such as 20MB".into())
}

fn label(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE".into())
}

/// As perf reads it: pages, or bytes with B, K, M or G; rounded up to a power of two.
fn ring_bytes(text: &str) -> Result<usize, String> {
    const UNITS: [(char, usize); 4] = [('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
    let (text, page) = (text.to_ascii_uppercase(), os::page_bytes());
    let with_unit = UNITS.iter().find_map(|&(unit, bytes)| Some((text.strip_suffix(unit)?, bytes)));
    let (count, unit) = with_unit.unwrap_or((&text, page));
    let bytes = count.parse().ok().and_then(|count: usize| count.checked_mul(unit));
    let bytes = bytes.filter(|bytes| (1..=1 << 30).contains(bytes));
    let bytes = bytes.ok_or("give a number of pages, or a size from 4K to 1G")?;
    Ok(bytes.max(page).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ring_sizes_are_pages_or_bytes_rounded_up() {
        assert_eq!(ring_bytes("100"), Ok(128 * os::page_bytes()));
        assert_eq!(ring_bytes("3m"), Ok(4 << 20));
        assert_eq!(ring_bytes("1B"), Ok(os::page_bytes()));
        for wrong in ["0", "2G", "-1", "", "many", "99999999999999999999"] {
            assert!(ring_bytes(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_window_is_a_time_or_a_size_and_never_a_guess() {
        assert_eq!(window("5m"), Ok(Window::Time(Duration::from_secs(300))));
        assert_eq!(window("5MB"), Ok(Window::Bytes(5_000_000)));
        for wrong in ["5M", "5", "0s", "1B"] {
            assert!(window(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_label_splits_at_its_first_equals_sign() {
        assert_eq!(label("flags=-O2 x=1"), Ok(("flags".into(), "-O2 x=1".into())));
        assert!(label("=1").is_err() && label("rack").is_err());
    }
}
