//! From an event as written to an attribute for each PMU that has it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use pmulog_format::catalog::generic;
use pmulog_format::perf::sample_type;

use super::names::suggestion;
use super::syntax::{self, Spec, Term};
use super::{Event, Inventory};
use crate::host::pmu::{self, Kind, Pmu};

impl Inventory {
    /// One event for each PMU concerned, or for each tracepoint that a pattern matches.
    pub fn resolve(&self, spec: &Spec) -> Result<Vec<Event<'_>>> {
        let terms = spec.terms.as_deref().unwrap_or_default();
        let pmus = if spec.terms.is_some() { self.pmus_called(&spec.head) } else { Vec::new() };
        let events = if !pmus.is_empty() {
            // On a hybrid CPU one kind of core may lack a name that the other has.
            let (found, failed): (Vec<_>, Vec<_>) =
                pmus.into_iter().map(|pmu| self.on_pmu(pmu, spec, terms)).partition(Result::is_ok);
            if found.is_empty() { failed } else { found }.into_iter().collect()
        } else {
            let with_terms = |event| self.with_terms(event, spec, terms);
            self.by_name(spec)?.into_iter().map(with_terms).collect::<Result<Vec<_>>>()
        };
        events.with_context(|| format!("cannot use `{}`", spec.text))
    }

    /// A name without PMU or terms stands for every PMU that has it.
    fn by_name(&self, spec: &Spec) -> Result<Vec<Event<'_>>> {
        let name = &spec.head;
        let mut events = Vec::new();
        for lists in [false, true] {
            if events.is_empty() {
                for pmu in &self.pmus {
                    events.extend(self.named(name, pmu, lists)?);
                }
            }
        }
        // An uncore PMU may have its own `cycles`; that is not what the bare name means.
        if generic::code(name).is_some() {
            events.retain(|event| matches!(event.pmu.kind, Kind::Core | Kind::Software));
            if events.is_empty() {
                bail!("cannot use `{}`: {}", spec.text, crate::host::NO_PMU);
            }
        }
        if !events.is_empty() {
            return Ok(events
                .into_iter()
                .map(|event| Event { name: spec.text.clone(), ..event })
                .collect());
        }
        match name.split_once(':') {
            Some((head, rest)) if self.by_name(&syntax::spec(head)?).is_ok() => {
                syntax::modifiers(rest).with_context(|| format!("cannot use `{}`", spec.text))?;
                bail!("cannot use `{}`: write all its modifiers after one colon", spec.text)
            }
            Some(_) => self.tracepoint_events(spec),
            None if spec.terms.is_some() => {
                let pmus = self.pmus.iter().map(|pmu| pmu.name.clone());
                let events = self.names()?.into_iter().map(|name| name.name);
                bail!("there is no PMU or event `{name}`{}", suggestion(name, pmus.chain(events)))
            }
            None => Err(self.unknown(name)?),
        }
    }

    fn unknown(&self, name: &str) -> Result<anyhow::Error> {
        let near = suggestion(name, self.names()?.into_iter().map(|name| name.name));
        let more = if self.cores().next().is_none() && name.contains('.') {
            crate::host::NO_PMU
        } else if self.event_lists.is_empty() && name.contains('.') {
            "give --event-list PATH for the vendor's other names"
        } else {
            "`rec list` shows the events of this machine"
        };
        Ok(anyhow!("unknown event `{name}`{near} ({more})"))
    }

    /// The user's table comes first, then the kernel's names, our table and the vendor's lists.
    fn named<'a>(&self, name: &str, pmu: &'a Pmu, lists: bool) -> Result<Option<Event<'a>>> {
        let model = self.model(pmu);
        let entry = model.events.values().find(|entry| entry.name.eq_ignore_ascii_case(name));
        let from_table = entry.map(|entry| Event::from_table(entry, pmu));
        let generic = self.generic(name, pmu);
        let meaning = generic.as_ref().and_then(|event| event.meaning);
        // An override of `branches` also mends the kernel's `branch-instructions`.
        let overridden =
            entry.or_else(|| model.events.get(&meaning?)).filter(|entry| entry.from_user);
        if let Some(event) = overridden.map(|entry| Event::from_table(entry, pmu)).or(generic) {
            return Ok(Some(event));
        }
        if let Some(alias) = pmu.aliases().iter().find(|alias| alias.eq_ignore_ascii_case(name)) {
            return self.alias(pmu, alias).map(Some);
        }
        if from_table.is_some() || !lists {
            return Ok(from_table);
        }
        let mut listed = self.listed()?.iter();
        let listed =
            listed.find(|event| event.name.eq_ignore_ascii_case(name) && pmu.is_called(&event.pmu));
        let encode = |listed: &super::vendor::Listed| {
            let mut event = Event::new(name, pmu);
            syntax::terms(&listed.terms).iter().try_for_each(|term| set(&mut event, term))?;
            Ok(event)
        };
        listed.map(encode).transpose()
    }

    /// An event that sysfs names. Its terms are defaults, which the user's replace.
    pub fn alias<'a>(&self, pmu: &'a Pmu, alias: &str) -> Result<Event<'a>> {
        let files = pmu.files.under("events");
        let terms = files.text(alias).with_context(|| format!("{} has no `{alias}`", pmu.name))?;
        let mut event = Event::new(&format!("{}/{alias}/", pmu.name), pmu);
        for term in syntax::terms(&terms).iter().filter(|term| term.value.as_deref() != Some("?")) {
            set(&mut event, term)?;
        }
        event.scale = files.number(format!("{alias}.scale"));
        event.unit = files.text(format!("{alias}.unit"));
        event.is_level = files.has(format!("{alias}.snapshot"));
        event.meaning = self.meaning(&event);
        Ok(event)
    }

    fn pmus_called(&self, name: &str) -> Vec<&Pmu> {
        match self.pmu(name) {
            Some(pmu) => vec![pmu],
            None if name == "cpu" => self.cores().collect(),
            None => self.pmus.iter().filter(|pmu| pmu.is_called(name)).collect(),
        }
    }

    /// `pmu/terms/`, where one term may be the name of an event.
    fn on_pmu<'a>(&self, pmu: &'a Pmu, spec: &Spec, terms: &[Term]) -> Result<Event<'a>> {
        let is_name = |term: &&Term| term.value.is_none() && !pmu.has_term(&term.key);
        let mut event = match terms.iter().filter(is_name).collect::<Vec<_>>()[..] {
            [] => Event::new("", pmu),
            [Term { key, .. }] => {
                // Here perf prefers the PMU's own name to the generic one.
                let own = pmu.has_alias(key).then(|| self.alias(pmu, key)).transpose()?;
                let found = if own.is_some() { own } else { self.named(key, pmu, true)? };
                found.with_context(|| {
                    let known = pmu.aliases().into_iter().chain(pmu.files.names("format"));
                    format!("{} has no event or term `{key}`{}", pmu.name, suggestion(key, known))
                })?
            }
            [first, second, ..] => bail!("`{}` and `{}` are not both terms", first.key, second.key),
        };
        event.name = spec.text.clone();
        let rest: Vec<_> = terms.iter().filter(|term| !is_name(term)).cloned().collect();
        self.with_terms(event, spec, &rest)
    }

    fn with_terms<'a>(
        &self,
        mut event: Event<'a>,
        spec: &Spec,
        terms: &[Term],
    ) -> Result<Event<'a>> {
        let mut name = None;
        for term in terms {
            match (term.key.as_str(), term.value.as_deref()) {
                ("name", Some(value)) => name = Some(value.to_owned()),
                ("period" | "freq", _) => {
                    event.attr.sample_period = value_of(term)?;
                    ensure!(event.attr.sample_period > 0, "`{}` must be above 0", term.key);
                    event.attr.set_freq((term.key == "freq").into());
                }
                ("call-graph", Some("fp")) => event.attr.sample_type |= sample_type::CALLCHAIN,
                ("call-graph", _) => bail!("only call-graph=fp is supported"),
                _ => {
                    let generic = [generic::HARDWARE, generic::CACHE].contains(&event.attr.type_);
                    ensure!(!generic, "a generic event takes no `{}`; give its code", term.key);
                    set(&mut event, term)?;
                }
            }
        }
        self.require_parameters(&event, spec, terms)?;
        event.meaning = self.meaning(&event);
        event.name = name.unwrap_or(event.name);
        modify(&mut event, &spec.modifiers)?;
        Ok(event)
    }

    /// An alias may leave a term to the user: `event=0x1,core=?`.
    fn require_parameters(&self, event: &Event, spec: &Spec, given: &[Term]) -> Result<()> {
        let words = spec.terms.iter().flatten().map(|term| &term.key).chain([&spec.head]);
        let aliases = words.filter_map(|word| event.pmu.files.under("events").text(word));
        for Term { key, value } in aliases.flat_map(|text| syntax::terms(&text)) {
            let missing =
                value.as_deref() == Some("?") && !given.iter().any(|term| term.key == key);
            ensure!(!missing, "it needs a value for `{key}`");
        }
        Ok(())
    }

    fn tracepoint_events(&self, spec: &Spec) -> Result<Vec<Event<'_>>> {
        let pmu = self.pmu("tracepoint").expect("the tracepoint PMU is always listed");
        let event = |(name, id): (String, u64)| {
            let mut event = Event::new(&spec.text.replacen(&spec.head, &name, 1), pmu);
            event.attr.config = id;
            event
        };
        Ok(self.tracepoints(&spec.head)?.into_iter().map(event).collect())
    }
}

fn value_of(term: &Term) -> Result<u64> {
    let Some(text) = &term.value else { return Ok(1) };
    pmu::number(text).with_context(|| format!("`{text}` is not a number, in `{}={text}`", term.key))
}

fn set(event: &mut Event, term: &Term) -> Result<()> {
    if let Some(word) = pmu::config_word(&mut event.attr, &term.key) {
        *word = value_of(term)?;
        return Ok(());
    }
    let Event { pmu, attr, .. } = event;
    if !pmu.has_term(&term.key) {
        let known = pmu.files.names("format");
        let near = suggestion(&term.key, known.iter().cloned());
        let known = if known.is_empty() { "config".to_owned() } else { known.join(" ") };
        bail!("{} has no term `{}`{near} (it has: {known})", pmu.name, term.key);
    }
    pmu.set(attr, &term.key, value_of(term)?)
}

fn modify(event: &mut Event, modifiers: &str) -> Result<()> {
    let has = |letter| u64::from(modifiers.contains(letter));
    ensure!(has('S') == 0, "`S` is not supported: count with --counters, or sample each event");
    let attr = &mut event.attr;
    event.modes_given = modifiers.contains(['u', 'k', 'h']);
    if event.modes_given {
        attr.set_exclude_user(1 - has('u'));
        attr.set_exclude_kernel(1 - has('k'));
        attr.set_exclude_hv(1 - has('h'));
    }
    if modifiers.contains(['G', 'H']) {
        attr.set_exclude_guest(1 - has('G'));
        attr.set_exclude_host(1 - has('H'));
    }
    attr.set_exclude_idle(has('I'));
    attr.set_pinned(has('D'));
    attr.set_exclusive(has('e'));
    event.least_precise = modifiers.matches('p').count() as u64;
    ensure!(event.least_precise <= 3, "`ppp` is the most precise");
    attr.set_precise_ip(event.least_precise.max(3 * has('P')));
    Ok(())
}
