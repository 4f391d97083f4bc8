//! From what a recording says of an event to what it measures.

use super::{Catalog, Entry, generic, is_core_pmu};
use crate::meta::Meaning;

/// Whatever is known of an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clues<'a> {
    /// As in [`crate::meta::Machine`].
    pub cpu_id: Option<&'a str>,
    pub pmu: Option<&'a str>,
    /// In perf's syntax and any case, with or without PMU, terms and modifiers.
    pub name: &'a str,
    /// The attribute's type and config. They count for more than the name.
    pub code: Option<(u32, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    pub meaning: Meaning,
    /// For a cache event, what it includes: "retired loads; no stores or prefetches".
    pub counts: Option<&'a str>,
}

/// [`Catalog::identify`] with the built-in table.
pub fn identify(clues: Clues) -> Option<Identity<'static>> {
    Catalog::builtin().identify(clues)
}

fn plain(meaning: Meaning) -> Identity<'static> {
    Identity { meaning, counts: None }
}

impl Catalog {
    pub fn identify(&self, clues: Clues) -> Option<Identity<'_>> {
        let text = clues.name.to_ascii_lowercase();
        let (named_pmu, name) = bare_name(&text);
        let pmu = clues.pmu.or(named_pmu);
        let code = clues.code.or_else(|| generic::code(name?));
        if let Some((type_ @ (generic::HARDWARE | generic::SOFTWARE | generic::CACHE), config)) =
            code
        {
            return of_generic(&generic::name(type_, config)?, clues.cpu_id);
        }
        let config = code.map(|(_, config)| config);
        if let Some(meaning) = of_special_pmu(pmu, name, config) {
            return Some(plain(meaning));
        }
        let is_raw = code.is_some_and(|(type_, _)| type_ == generic::RAW);
        let table_pmu = pmu.or(is_raw.then_some("cpu"));
        let model = clues.cpu_id.map(|id| self.model(id, table_pmu.unwrap_or("cpu")));
        let entries = || model.iter().flat_map(|model| model.events.values().copied());
        let by_code = entries().find(|entry| table_pmu.is_some() && Some(entry.config) == config);
        // A name is the vendor's own, so it holds on processors that the table does not know.
        let by_name = || {
            let all = self.sections.iter().flat_map(|section| section.entries());
            entries().chain(all).find(|entry| name.is_some_and(|name| is_called(entry, name)))
        };
        let entry = by_code.or_else(by_name)?;
        Some(Identity { meaning: entry.meaning, counts: entry.counts })
    }
}

/// Intel has one name for each latency threshold: `mem_trans_retired.load_latency_gt_32`.
fn is_called(entry: &Entry, name: &str) -> bool {
    entry.name.eq_ignore_ascii_case(name)
        || entry.meaning == Meaning::MemLoads && name.starts_with(entry.name)
}

/// The PMU and the name in `cpu/mem-loads,ldlat=30/P` or `cycles:u`. There is no name if a term
/// may have changed what is counted.
fn bare_name(text: &str) -> (Option<&str>, Option<&str>) {
    let Some((head, rest)) = text.split_once('/') else { return (None, text.split(':').next()) };
    let harmless = ["ldlat=", "period=", "freq=", "name=", "call-graph="];
    let terms = rest.split('/').next().unwrap_or_default().split(',');
    let mut terms =
        terms.filter(|term| !term.is_empty() && !harmless.iter().any(|key| term.starts_with(key)));
    match (terms.next(), terms.next()) {
        (None, _) if !head.starts_with("ibs_") => (None, Some(head)),
        (term, None) => (Some(head), term.and_then(|term| term.split(':').next())),
        _ => (Some(head), None),
    }
}

fn of_special_pmu(pmu: Option<&str>, name: Option<&str>, config: Option<u64>) -> Option<Meaning> {
    Some(match (pmu, name.unwrap_or_default(), config) {
        (Some("ibs_op"), ..) => Meaning::MemOps,
        (Some("cstate_core"), ..) => Meaning::CoreSleep,
        (Some("cstate_pkg"), ..) => Meaning::PackageSleep,
        (Some("power"), _, Some(2)) | (_, "energy-pkg", _) => Meaning::PackageEnergy,
        (Some("msr"), _, Some(0)) | (Some("msr") | None, "tsc", _) => Meaning::Tsc,
        (Some("msr"), _, Some(1)) | (Some("msr") | None, "aperf", _) => Meaning::Aperf,
        (Some("msr"), _, Some(2)) | (Some("msr") | None, "mperf", _) => Meaning::Mperf,
        (Some("msr"), _, Some(4)) | (Some("msr") | None, "smi", _) => Meaning::Smi,
        (Some(pmu), ..) if !is_core_pmu(pmu) => return None,
        (_, "mem-loads", _) => Meaning::MemLoads,
        (_, "mem-stores", _) => Meaning::MemStores,
        _ => return None,
    })
}

fn of_generic(name: &str, cpu_id: Option<&str>) -> Option<Identity<'static>> {
    use Meaning::*;
    let is = |prefix| cpu_id.is_some_and(|id| id.starts_with(prefix));
    // The kernel maps these names to the L2 of these processors.
    let last = if is("AuthenticAMD") || is("GenuineIntel-15-") { 1 } else { 2 };
    let cache = |level: usize, counts| {
        let [_, misses, accesses] = super::CACHE_LEVELS[level];
        let meaning = if name.ends_with("misses") { misses } else { accesses };
        Identity { meaning, counts: Some(counts) }
    };
    Some(match name {
        "cycles" => plain(Cycles),
        "ref-cycles" => plain(RefCycles),
        "instructions" => plain(Instructions),
        "branches" => plain(Branches),
        "branch-misses" => plain(BranchMisses),
        "cpu-clock" | "task-clock" => plain(CpuClock),
        "page-faults" | "minor-faults" | "major-faults" => plain(PageFaults),
        "L1-dcache-loads" | "L1-dcache-load-misses" => cache(
            0,
            "the kernel's choice of events; on many CPUs the misses include stores and prefetches",
        ),
        "LLC-loads" | "LLC-load-misses" => {
            cache(last, "the kernel's choice of events; mostly demand reads, without prefetches")
        }
        "cache-references" | "cache-misses" if is("0x") => {
            cache(0, "loads and stores, speculative ones included")
        }
        "cache-references" | "cache-misses" => cache(
            last,
            "the kernel's choice of events, with prefetches: the last level on Intel, L2 on AMD",
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SKYLAKE: Option<&str> = Some("GenuineIntel-6-55-4");
    const ZEN4: Option<&str> = Some("AuthenticAMD-25-11-1");

    #[test]
    fn names_are_recognised_in_every_spelling() {
        for (cpu_id, name, meaning) in [
            (None, "cpu-cycles:u", Some(Meaning::Cycles)),
            (None, "cpu_atom/cycles/", Some(Meaning::Cycles)),
            (None, "cycles/period=1000/u", Some(Meaning::Cycles)),
            (None, "cpu/cycles,cmask=1,inv/", None),
            (None, "cpu/mem-loads,ldlat=30/P", Some(Meaning::MemLoads)),
            (None, "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32:pp", Some(Meaning::MemLoads)),
            (None, "MEM_LOAD_RETIRED.L1_HIT", Some(Meaning::L1Hits)),
            (None, "minor-faults:u", Some(Meaning::PageFaults)),
            (None, "msr/smi/", Some(Meaning::Smi)),
            (None, "ibs_op//", Some(Meaning::MemOps)),
            (None, "power/energy-pkg/", Some(Meaning::PackageEnergy)),
            (None, "r01d1", None),
            (SKYLAKE, "r01d1", Some(Meaning::L1Hits)),
            (ZEN4, "r01d1", None),
            (SKYLAKE, "cache-misses", Some(Meaning::L3Misses)),
            (ZEN4, "cache-misses", Some(Meaning::L2Misses)),
            (ZEN4, "l3_lookup_state.l3_hit", Some(Meaning::L3Hits)),
        ] {
            let found = identify(Clues { cpu_id, name, ..Clues::default() });
            assert_eq!(found.map(|identity| identity.meaning), meaning, "{name}");
        }
    }

    #[test]
    fn a_code_means_something_only_on_its_own_pmu() {
        let meaning = |pmu, code| {
            let clues = Clues { cpu_id: SKYLAKE, pmu, name: "mine", code: Some(code) };
            identify(clues).map(|identity| identity.meaning)
        };
        assert_eq!(meaning(None, (4, 0x1cd)), Some(Meaning::MemLoads));
        assert_eq!(meaning(Some("cpu_atom"), (0, 10 << 32 | 1)), Some(Meaning::Instructions));
        assert_eq!(meaning(Some("msr"), (12, 4)), Some(Meaning::Smi));
        assert_eq!(meaning(Some("uncore_imc_0"), (15, 0x1d1)), None);
        assert_eq!(meaning(None, (2, 0xc0)), None);
    }
}
