//! Which event means what on which processor.
//!
//! The recorder goes from a meaning to a code, and the analyser from a code or a name back to a
//! meaning. Both use the one table, `events.toml`.

mod cpu_pattern;
pub mod generic;
mod identify;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use cpu_pattern::CpuPattern;
pub use identify::{Clues, Identity, identify};

use crate::meta::Meaning;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalog {
    #[serde(default, rename = "section")]
    sections: Vec<Section>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    /// None listed: the main core PMU of any processor.
    cpus: Vec<CpuPattern>,
    counters: Option<u8>,
    counters_without_smt: Option<u8>,
    fixed_counters: Option<Vec<KnownMeaning>>,
    halves_counters_with_smt: Option<bool>,
    counts: Option<String>,
    on_counters: Option<Vec<u8>>,
    events: BTreeMap<KnownMeaning, Code>,
    #[serde(skip)]
    from_user: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Code {
    name: Option<String>,
    config: u64,
    #[serde(default)]
    config1: u64,
}

/// Unlike in a recording, a meaning that is not known is a mistake here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct KnownMeaning(Meaning);

impl TryFrom<String> for KnownMeaning {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Meaning::named(&name).map(KnownMeaning).ok_or_else(|| {
            let known: Vec<_> = Meaning::ALL.iter().map(|meaning| meaning.name()).collect();
            format!("unknown meaning `{name}`, expected one of {}", known.join(", "))
        })
    }
}

/// One event of one PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub meaning: Meaning,
    pub name: &'a str,
    pub config: u64,
    pub config1: u64,
    /// For a cache event, what it includes.
    pub counts: Option<&'a str>,
    /// The general counters that can count it, if not all.
    pub on_counters: Option<&'a [u8]>,
    pub from_user: bool,
}

/// All that the table says of one PMU of one processor.
#[derive(Clone, Debug, Default)]
pub struct Model<'a> {
    pub counters: Option<u8>,
    /// With SMT turned off in the firmware.
    pub counters_without_smt: Option<u8>,
    pub fixed_counters: Vec<Meaning>,
    /// With SMT, a cache event leaves half the counters usable: the kernel's cure for an erratum.
    pub halves_counters_with_smt: bool,
    pub events: BTreeMap<Meaning, Entry<'a>>,
}

impl Catalog {
    pub fn builtin() -> &'static Catalog {
        static BUILTIN: LazyLock<Catalog> = LazyLock::new(|| {
            toml::from_str(include_str!("events.toml")).expect("the built-in table is valid")
        });
        &BUILTIN
    }

    /// The built-in table, with the sections of a user's file after its own.
    pub fn with_overrides(text: &str) -> Result<Catalog, toml::de::Error> {
        let overrides: Catalog = toml::from_str(text)?;
        let overrides = overrides.sections.into_iter();
        let mut catalog = Catalog::builtin().clone();
        catalog.sections.extend(overrides.map(|section| Section { from_user: true, ..section }));
        Ok(catalog)
    }

    /// `cpu_id` is as in [`crate::meta::Machine`], and `pmu` a name in sysfs.
    pub fn model(&self, cpu_id: &str, pmu: &str) -> Model<'_> {
        let mut model = Model::default();
        for section in self.sections.iter().filter(|section| section.applies(cpu_id, pmu)) {
            model.counters = section.counters.or(model.counters);
            model.counters_without_smt =
                section.counters_without_smt.or(model.counters_without_smt);
            if let Some(fixed) = &section.fixed_counters {
                model.fixed_counters = fixed.iter().map(|meaning| meaning.0).collect();
            }
            if let Some(halves) = section.halves_counters_with_smt {
                model.halves_counters_with_smt = halves;
            }
            model.events.extend(section.entries().map(|entry| (entry.meaning, entry)));
        }
        model
    }
}

impl Section {
    fn applies(&self, cpu_id: &str, pmu: &str) -> bool {
        let any = [CpuPattern::default()];
        let patterns = if self.cpus.is_empty() { &any[..] } else { &self.cpus };
        patterns.iter().any(|pattern| pattern.matches(cpu_id, pmu))
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.events.iter().map(|(&KnownMeaning(meaning), code)| Entry {
            meaning,
            name: code.name.as_deref().unwrap_or(meaning.name()),
            config: code.config,
            config1: code.config1,
            counts: self.counts.as_deref().filter(|_| cache_level(meaning).is_some()),
            on_counters: self.on_counters.as_deref(),
            from_user: self.from_user,
        })
    }
}

/// The hits, misses and accesses of L1, L2 and L3.
pub const CACHE_LEVELS: [[Meaning; 3]; 3] = [
    [Meaning::L1Hits, Meaning::L1Misses, Meaning::L1Accesses],
    [Meaning::L2Hits, Meaning::L2Misses, Meaning::L2Accesses],
    [Meaning::L3Hits, Meaning::L3Misses, Meaning::L3Accesses],
];

/// 1, 2 or 3 for a cache event.
pub fn cache_level(meaning: Meaning) -> Option<usize> {
    CACHE_LEVELS.iter().position(|level| level.contains(&meaning)).map(|index| index + 1)
}

/// Whether a name in sysfs is that of a CPU's own counters.
pub fn is_core_pmu(name: &str) -> bool {
    ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"].contains(&name) || name.starts_with("armv")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_core_has_its_own_codes() {
        let l3_misses = |pmu| {
            Catalog::builtin().model("GenuineIntel-6-97-2", pmu).events[&Meaning::L3Misses].config
        };
        assert_eq!([l3_misses("cpu_core"), l3_misses("cpu_atom")], [0x20d1, 0x20d2]);
    }

    #[test]
    fn an_override_replaces_one_entry_and_keeps_the_rest() {
        let catalog = Catalog::with_overrides("[[section]]\nevents.branches.config = 7").unwrap();
        let events = catalog.model("AuthenticAMD-25-11-1", "cpu").events;
        assert_eq!(
            (events[&Meaning::Branches].name, events[&Meaning::Branches].config),
            ("branches", 7)
        );
        assert_eq!(events[&Meaning::BranchMisses].config, 0xc3);
        assert!(
            !catalog
                .model("AuthenticAMD-25-11-1", "amd_l3")
                .events
                .contains_key(&Meaning::Branches)
        );
    }

    #[test]
    fn a_mistake_in_an_override_is_named() {
        for (text, named) in [
            ("[[section]]\nevents.brunches.config = 7", "brunches"),
            ("[[section]]\nevents.branches.code = 7", "code"),
            ("[[section]]\ncpus = ['GenuineIntel-6-XY']", "GenuineIntel-6-XY"),
            ("[[cpu]]", "cpu"),
        ] {
            let error = Catalog::with_overrides(text).unwrap_err();
            assert!(error.message().contains(named), "{error}");
        }
    }
}
