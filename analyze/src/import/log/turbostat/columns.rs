//! turbostat's columns, and what each is.

use pmulog_format::meta::{Event, Meaning, Role};

/// The columns that say where and when. They come before all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    TimeOfDay,
    Package,
    Node,
    Core,
    Cpu,
    /// A part of the machine that no table has, or another number of the CPU.
    OtherPlace,
    /// How long turbostat took to read the row.
    Overhead,
}

pub struct Column {
    pub event: Event,
    /// What a cell is multiplied by.
    pub factor: f64,
    pub summary: Summary,
}

/// How the summary row follows from the others, where it does so simply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    Sum,
    Mean,
    Other,
}

pub struct Header {
    /// Its words, by which a repeated header is known.
    pub words: Vec<String>,
    /// Where a spreadsheet has put another in place of the tabs.
    pub separator: Option<char>,
    pub keys: Vec<Key>,
    pub columns: Vec<Column>,
    /// The columns that every CPU has. Only the first CPU of a core or package has more.
    pub shortest: usize,
}

/// No other tool has these.
const DISTINCTIVE: [&str; 24] = [
    "Avg_MHz",
    "Busy%",
    "%Busy",
    "Bzy_MHz",
    "TSC_MHz",
    "%c0",
    "SMI",
    "CPU%c1",
    "CPU%c3",
    "CPU%c6",
    "CPU%c7",
    "CoreTmp",
    "CoreThr",
    "PkgTmp",
    "PkgWatt",
    "CorWatt",
    "GFXWatt",
    "RAMWatt",
    "SysWatt",
    "Pkg_J",
    "GFXMHz",
    "UncMHz",
    "POLL%",
    "Time_Of_Day_Seconds",
];

pub fn cells(text: &str, separator: Option<char>) -> impl Iterator<Item = &str> {
    let separator = separator.map_or(b' ', |separator| separator as u8);
    let is_between = move |byte: &u8| *byte <= b' ' || *byte == separator || *byte == b'"';
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.bytes().position(|byte| !is_between(&byte))?..];
        let cell;
        (cell, rest) =
            rest.split_at(rest.bytes().position(|byte| is_between(&byte)).unwrap_or(rest.len()));
        Some(cell)
    })
}

impl Header {
    pub fn parse(text: &str) -> Option<Header> {
        let separator = [';', ','].into_iter().find(|&separator| text.contains(separator));
        let first = cells(text, separator).next()?;
        if key(first).is_none() && !is_known(first) {
            return None;
        }
        let words: Vec<&str> = cells(text, separator).collect();
        let keys: Vec<Key> = words.iter().map_while(|word| key(word)).collect();
        let names = &words[keys.len()..];
        let known = keys.len() + names.iter().filter(|name| is_known(name)).count();
        let is_distinctive = |word: &&str| DISTINCTIVE.contains(word) || word.starts_with("Pkg%pc");
        let is_header = (words.iter().any(is_distinctive)
            || keys.contains(&Key::Cpu) && known == words.len() && !text.contains(" %"))
            && (2 * known > words.len() || known >= 3 && 3 * known > words.len() || text.contains('\t'))
            && !names.is_empty()
            // That is `perf stat --smi-cost`.
            && !names.contains(&"SMI#")
            && !names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        is_header.then(|| Header {
            words: words.iter().map(|&word| word.into()).collect(),
            separator,
            shortest: names
                .iter()
                .rposition(|name| is_of_each_cpu(name))
                .map_or(0, |last| last + 1),
            columns: names.iter().map(|name| column(name)).collect(),
            keys,
        })
    }

    /// Until 2016, when it renamed this column, turbostat printed 0 for the summary's SMIs.
    pub fn sums_smis(&self) -> bool {
        !self.words.iter().any(|word| word == "%c0" || word == "%Busy")
    }

    pub fn is_in_order(&self) -> bool {
        self.words[self.keys.len()..].iter().all(|word| key(word).is_none())
    }

    pub fn has_places(&self) -> bool {
        self.keys.iter().any(|key| !matches!(key, Key::TimeOfDay | Key::Overhead))
    }
}

fn key(word: &str) -> Option<Key> {
    Some(match word {
        "Time_Of_Day_Seconds" => Key::TimeOfDay,
        "Package" | "pkg" | "pk" => Key::Package,
        "Node" => Key::Node,
        "Core" | "core" | "cor" | "cr" => Key::Core,
        "CPU" => Key::Cpu,
        "Die" | "L3" | "Module" | "APIC" | "X2APIC" => Key::OtherPlace,
        "usec" => Key::Overhead,
        _ => return None,
    })
}

/// `POLL`, `C1E`, `C2ACPI` or `C6-`: how often a state was entered.
fn is_idle_state(name: &str) -> bool {
    (name.starts_with("POLL") || matches!(name.as_bytes(), [b'C', b'0'..=b'9', ..]))
        && !name.contains('%')
}

fn is_of_each_cpu(name: &str) -> bool {
    is_idle_state(name.trim_end_matches('%'))
        || matches!(
            name,
            "Avg_MHz"
                | "Busy%"
                | "%Busy"
                | "Bzy_MHz"
                | "TSC_MHz"
                | "IPC"
                | "IRQ"
                | "NMI"
                | "SMI"
                | "%c0"
                | "GHz"
                | "TSC"
        )
}

fn unit(name: &str) -> Option<&'static str> {
    let units = [
        ("%", "%"),
        ("MHz", "MHz"),
        ("Watt", "W"),
        ("_W", "W"),
        ("_J", "J"),
        ("Tmp", "°C"),
        ("TMP", "°C"),
    ];
    units.into_iter().find(|(part, _)| name.contains(part)).map(|(_, unit)| unit)
}

fn is_known(name: &str) -> bool {
    DISTINCTIVE.contains(&name)
        || is_of_each_cpu(name)
        || unit(name).is_some_and(|unit| unit != name)
}

fn column(name: &str) -> Column {
    // Until 2014 the speeds were in GHz.
    let (name, factor) = match name {
        "GHz" => ("Bzy_MHz", 1e3),
        "TSC" => ("TSC_MHz", 1e3),
        _ => (name, 1.0),
    };
    let meaning = match name {
        "SMI" => Some(Meaning::Smi),
        "Busy%" | "%Busy" | "%c0" => Some(Meaning::LoggedBusyPercent),
        "Avg_MHz" => Some(Meaning::LoggedAvgMhz),
        "Bzy_MHz" => Some(Meaning::LoggedBusyMhz),
        "PkgWatt" | "Pkg_W" => Some(Meaning::LoggedPackageWatts),
        "Pkg_J" => Some(Meaning::PackageEnergy),
        "%c1" | "%c3" | "%c6" | "%c7" => Some(Meaning::LoggedCoreSleepPercent),
        _ => name.starts_with("CPU%c").then_some(Meaning::LoggedCoreSleepPercent),
    };
    // CoreThr is not among these: most releases print its total since boot.
    let is_count =
        matches!(name, "IRQ" | "NMI" | "SMI") || is_idle_state(name) || unit(name) == Some("J");
    let summary = match meaning {
        Some(Meaning::LoggedBusyPercent | Meaning::LoggedAvgMhz) => Summary::Mean,
        Some(Meaning::LoggedPackageWatts) => Summary::Sum,
        _ if is_count => Summary::Sum,
        _ => Summary::Other,
    };
    let role = if is_count { Role::Counted } else { Role::Gauge };
    let event = Event {
        name: name.into(),
        meaning,
        role,
        unit: unit(name).map(String::from),
        ..Event::default()
    };
    Column { event, factor, summary }
}
