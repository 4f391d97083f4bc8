//! The events that have the same name and number everywhere, and that the kernel maps to a CPU's.

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CACHE: u32 = 3;
pub const RAW: u32 = 4;

/// On a hybrid CPU, the bits of a generic event's config from here up choose the PMU.
pub const PMU_SHIFT: u32 = 32;

/// By config, each with all its spellings.
const HARDWARE_NAMES: &[&str] = &[
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles",
];
const SOFTWARE_NAMES: &[&str] = &[
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: &[&str] = &["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const OPERATIONS: &[[&str; 2]] =
    &[["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Every name, with its type and config.
pub fn all() -> impl Iterator<Item = (String, u32, u64)> {
    let tables = [(HARDWARE, HARDWARE_NAMES), (SOFTWARE, SOFTWARE_NAMES)];
    let plain = tables.into_iter().flat_map(|(type_, table)| {
        table.iter().zip(0..).flat_map(move |(names, config)| {
            names.split(' ').map(move |name| (name.to_owned(), type_, config))
        })
    });
    let caches = CACHES.iter().zip(0..).flat_map(|(cache, id)| {
        OPERATIONS.iter().zip(0..).flat_map(move |(results, operation)| {
            results.iter().zip(0..).map(move |(result, miss): (_, u64)| {
                (format!("{cache}-{result}"), CACHE, id | operation << 8 | miss << 16)
            })
        })
    });
    plain.chain(caches)
}

/// The type and config of a generic name, in any case, or of `rNNN`.
pub fn code(name: &str) -> Option<(u32, u64)> {
    let known = all().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    known.map(|(_, type_, config)| (type_, config)).or_else(|| {
        let digits = name.strip_prefix('r')?;
        let digits = digits.strip_prefix("0x").unwrap_or(digits);
        Some((RAW, u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?))
    })
}

/// The usual name of a generic event.
pub fn name(type_: u32, config: u64) -> Option<String> {
    let config = if type_ == SOFTWARE { config } else { config & ((1 << PMU_SHIFT) - 1) };
    all().find(|known| (known.1, known.2) == (type_, config)).map(|(name, ..)| name)
}
