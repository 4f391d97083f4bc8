//! The processors and the PMU that a section of the table is for: `GenuineIntel-6-97,9A/cpu_atom`.

use std::ops::RangeInclusive;

use serde::Deserialize;

/// What is left out matches anything, except that no PMU means the main core PMU.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct CpuPattern {
    vendor: Option<String>,
    family: Option<u32>,
    models: Vec<RangeInclusive<u32>>,
    pmu: Option<String>,
}

impl TryFrom<String> for CpuPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        CpuPattern::parse(&text)
            .ok_or_else(|| format!("`{text}` is not like GenuineIntel-6-97,9A/cpu_atom or arm64"))
    }
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

impl CpuPattern {
    fn parse(text: &str) -> Option<CpuPattern> {
        let (cpu, pmu) = text.split_once('/').map_or((text, None), |(cpu, pmu)| (cpu, Some(pmu)));
        let mut parts = cpu.splitn(3, '-');
        let vendor = parts.next().filter(|vendor| *vendor != "*").map(str::to_owned);
        let family = parts.next().map(str::parse).transpose().ok()?;
        let models = parts.flat_map(|models| models.split(',')).map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(hex(first)?..=hex(last)?).filter(|range| !range.is_empty())
        });
        let models = models.collect::<Option<_>>()?;
        Some(CpuPattern { vendor, family, models, pmu: pmu.map(str::to_owned) })
    }

    pub fn matches(&self, cpu_id: &str, pmu: &str) -> bool {
        let main = super::is_core_pmu(pmu) && !["cpu_atom", "cpu_lowpower"].contains(&pmu);
        let mut parts = if cpu_id.starts_with("0x") { "arm64" } else { cpu_id }.split('-');
        let vendor = parts.next();
        let family = parts.next().and_then(|family| family.parse().ok());
        let model = parts.next().and_then(hex);
        let listed = |model| self.models.iter().any(|range| range.contains(&model));
        self.pmu.as_ref().map_or(main, |name| name == pmu)
            && (self.vendor.is_none() || self.vendor.as_deref() == vendor)
            && (self.family.is_none() || self.family == family)
            && (self.models.is_empty() || model.is_some_and(listed))
    }
}
