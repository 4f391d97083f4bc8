//! Works out what each event measures, so that reports find it under any name.

use pmulog_format::catalog::{Clues, generic, identify, is_core_pmu};
use pmulog_format::meta::{Checkpoint, Event, Meaning, Role};
use pmulog_format::perf::Attr;

/// The edge, invert and counter-mask bits of an x86 event, which change what it counts.
const X86_FILTER_BITS: u64 = 1 << 18 | 1 << 23 | 0xff << 24;
/// The same filters as libpfm4 and Intel's tools spell them after a colon.
const FILTER_MODIFIERS: [&str; 6] = ["c", "cmask", "i", "inv", "e", "edge"];

pub fn assign(checkpoint: &mut Checkpoint) {
    let cpu_id = checkpoint.machine.cpu_id.as_deref();
    let is_open = |event: &&mut Event| event.meaning.is_none() && event.role != Role::Gauge;
    for event in checkpoint.events.iter_mut().filter(is_open) {
        event.meaning = meaning(event, cpu_id);
    }
}

/// What a name means on any processor.
pub fn of_name(name: &str) -> Option<Meaning> {
    meaning(&Event { name: name.into(), ..Event::default() }, None)
}

fn meaning(event: &Event, cpu_id: Option<&str>) -> Option<Meaning> {
    let attr = (!event.attr.is_empty()).then(|| Attr::parse(&event.attr));
    // `perf stat -A` and `--no-merge` write `cycles [cpu]`.
    let tagged = event.name.strip_suffix(']').and_then(|name| name.split_once(" ["));
    let name = tagged.map_or(&event.name[..], |(name, _)| name);
    let pmu = event.pmu.as_deref().or(tagged.map(|(_, pmu)| pmu));
    let is_x86 = cpu_id.is_some_and(|id| id.contains('-'));
    let spelt = || x86_code(name).filter(|_| is_x86).map(|config| (generic::RAW, config));
    let code = attr.map(|attr| (attr.pmu_type, attr.config)).or_else(spelt);
    let filtered = code.is_some_and(|(type_, config)| {
        let is_raw = type_ >= generic::RAW && pmu.is_none_or(is_core_pmu);
        is_x86 && is_raw && config & X86_FILTER_BITS != 0
    });
    if filtered || has_filter_modifier(name) {
        return None;
    }
    identify(Clues { cpu_id, pmu, name, code }).map(|identity| identity.meaning)
}

fn has_filter_modifier(name: &str) -> bool {
    let mut settings = name.split(':').skip(1).filter_map(|modifier| modifier.split_once('='));
    settings.any(|(key, value)| FILTER_MODIFIERS.contains(&key) && value != "0")
}

/// The code of `cpu/event=0xd1,umask=0x01/`, if no other term changes it.
fn x86_code(name: &str) -> Option<u64> {
    let (pmu, rest) = name.split_once('/')?;
    let mut terms = rest.split('/').next()?.split(',');
    terms.try_fold(0, |config, term| {
        let (key, value) = term.split_once('=').filter(|_| is_core_pmu(pmu))?;
        let value = match value.strip_prefix("0x") {
            Some(digits) => u8::from_str_radix(digits, 16),
            None => value.parse(),
        };
        match key {
            "event" => Some(config | u64::from(value.ok()?)),
            "umask" => Some(config | u64::from(value.ok()?) << 8),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SKYLAKE: Option<&str> = Some("GenuineIntel-6-55-4");

    #[test]
    fn names_from_logs_are_understood() {
        for (name, expected) in [
            ("cycles:D", Some(Meaning::Cycles)),
            ("cpu_core/cpu-cycles/", Some(Meaning::Cycles)),
            ("cycles [cpu]", Some(Meaning::Cycles)),
            ("msr/aperf/", Some(Meaning::Aperf)),
            ("r01d1", Some(Meaning::L1Hits)),
            ("cpu/event=0xd1,umask=0x1/u", Some(Meaning::L1Hits)),
            ("cpu/event=0xd1,umask=0x1,cmask=2/", None),
            ("uncore_imc/event=0xd1,umask=0x1/", None),
            ("MEM_LOAD_RETIRED.L1_HIT:c=1:i=1", None),
            ("MEM_LOAD_RETIRED.L1_HIT:c=0", Some(Meaning::L1Hits)),
        ] {
            let event = Event { name: name.into(), ..Event::default() };
            assert_eq!(meaning(&event, SKYLAKE), expected, "{name}");
        }
    }

    #[test]
    fn a_filter_in_the_attribute_outweighs_the_name() {
        let with_config = |config| {
            let attr = Attr { pmu_type: generic::RAW, config, ..Attr::default() }.to_bytes();
            let name = "mem_load_retired.l1_hit".into();
            meaning(&Event { name, attr, ..Event::default() }, SKYLAKE)
        };
        assert_eq!(with_config(0x01d1), Some(Meaning::L1Hits));
        assert_eq!(with_config(0x0180_01d1), None);
    }
}
