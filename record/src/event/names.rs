//! Every name that a machine answers to, for `rec list` and for suggestions.

use anyhow::{Result, bail};
use pmulog_format::catalog::generic;
use serde::Serialize;

use super::Inventory;
use crate::host::Root;
use crate::host::pmu::Kind;

#[derive(Clone, Debug, Serialize)]
pub struct Name {
    /// As it is written on the command line.
    pub name: String,
    /// `generic`, `sysfs`, `table`, `list` or `tracepoint`.
    pub source: &'static str,
    pub description: String,
}

impl Inventory {
    /// All but tracepoints. Generic names are included whether or not the CPU has them.
    pub fn names(&self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        let mut add = |name, source, description| names.push(Name { name, source, description });
        for (name, type_, _) in generic::all() {
            let kind = if type_ == generic::SOFTWARE { "software" } else { "hardware" };
            add(name, "generic", format!("{kind} event"));
        }
        for pmu in &self.pmus {
            let note =
                if pmu.kind == Kind::Uncore { "; uncore, so only for --counters" } else { "" };
            for alias in pmu.aliases() {
                let terms = pmu.files.under("events").text(&alias).unwrap_or_default();
                add(format!("{}/{alias}/", pmu.name), "sysfs", format!("{terms}{note}"));
            }
            for entry in self.model(pmu).events.values() {
                let counts = entry.counts.map(|counts| format!(": {counts}")).unwrap_or_default();
                let (meaning, config) = (entry.meaning.name(), entry.config);
                let description = format!("{}/config={config:#x}/, {meaning}{counts}", pmu.name);
                add(entry.name.to_owned(), "table", description);
            }
        }
        for listed in self.listed()? {
            if self.pmus.iter().any(|pmu| pmu.is_called(&listed.pmu)) {
                add(listed.name.clone(), "list", listed.description.clone());
            }
        }
        Ok(names)
    }

    fn tracing(&self) -> Option<Root> {
        let places = ["sys/kernel/tracing/events", "sys/kernel/debug/tracing/events"];
        places.map(|place| self.host.root.under(place)).into_iter().find(|events| events.has(""))
    }

    /// Every `system:event`; none if tracefs cannot be read.
    pub fn tracepoint_names(&self) -> Vec<String> {
        let Some(events) = self.tracing() else { return Vec::new() };
        let of_system = |system: String| {
            let mut names = events.names(&system);
            names.retain(|name| !["enable", "filter"].contains(&name.as_str()));
            names.into_iter().map(move |name| format!("{system}:{name}"))
        };
        events.names("").into_iter().flat_map(of_system).collect()
    }

    /// The names and ids of the tracepoints that match.
    pub(super) fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>> {
        let Some(events) = self.tracing().filter(|events| !events.names("").is_empty()) else {
            bail!(
                "cannot look up the tracepoint `{pattern}`: tracefs is not mounted or not readable; \
                 as root, `mount -t tracefs nodev /sys/kernel/tracing`"
            );
        };
        let mut names = vec![pattern.to_owned()];
        if pattern.contains(['*', '?']) {
            let glob = glob(pattern);
            names = self.tracepoint_names();
            names.retain(|name| glob.is_match(name));
        }
        let with_id = |name: String| {
            let id =
                events.number(format!("{}/id", name.trim_start_matches(':').replace(':', "/")))?;
            Some((name, id))
        };
        let found: Vec<_> = names.into_iter().filter_map(with_id).collect();
        if found.is_empty() {
            let mut known = self.tracepoint_names();
            if known.iter().any(|name| name == pattern) {
                bail!("cannot read the id of the tracepoint `{pattern}`; run as root");
            }
            known.extend(generic::all().map(|(name, ..)| name));
            bail!("unknown tracepoint `{pattern}`{}", suggestion(pattern, known));
        }
        Ok(found)
    }
}

/// Matches a whole name in any case, with `*` and `?` as in a shell.
pub fn glob(pattern: &str) -> regex_lite::Regex {
    let pattern = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    let regex = regex_lite::RegexBuilder::new(&format!("^{pattern}$"))
        .case_insensitive(true)
        .size_limit(usize::MAX)
        .build();
    regex.expect("an escaped pattern is valid")
}

/// "; did you mean `cycles`?", or nothing if no name is near.
pub(super) fn suggestion(wrong: &str, known: impl IntoIterator<Item = String>) -> String {
    const NEAR: f64 = 0.65;
    const NEARLY_AS_NEAR: f64 = 0.08;
    let wrong = wrong.to_ascii_lowercase();
    let score = |name: String| {
        let bare = name.split('/').nth(1).unwrap_or(&name).to_ascii_lowercase();
        (strsim::normalized_damerau_levenshtein(&wrong, &bare), name)
    };
    let mut near: Vec<_> = known.into_iter().map(score).filter(|near| near.0 >= NEAR).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.dedup_by(|a, b| a.1 == b.1);
    let Some(&(best, _)) = near.first() else { return String::new() };
    let near = near.iter().take(3).filter(|near| near.0 >= best - NEARLY_AS_NEAR);
    let near: Vec<_> = near.map(|(_, name)| format!("`{name}`")).collect();
    format!("; did you mean {}?", near.join(" or "))
}
