//! perf's event syntax: `cycles:u,{cpu/event=0xd1,umask=1/,sched:sched_switch}:k`.

use anyhow::{Context, Result, bail, ensure};

const MODIFIERS: &str = "ukhIGHpPSDWe";

/// One event as written, not yet looked up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub text: String,
    /// An event, a tracepoint or a PMU.
    pub head: String,
    /// What stood between slashes, if there were any.
    pub terms: Option<Vec<Term>>,
    pub modifiers: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub key: String,
    pub value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub specs: Vec<Spec>,
    pub braces: bool,
}

pub fn list(text: &str) -> Result<Vec<Item>> {
    let items = || split(text)?.into_iter().map(item).collect::<Result<Vec<_>>>();
    items().with_context(|| format!("cannot read the events `{text}`"))
}

/// Splits at the commas that are outside braces and slashes.
fn split(text: &str) -> Result<Vec<&str>> {
    let (mut in_braces, mut in_slashes) = (false, false);
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, character) in text.char_indices() {
        match character {
            '/' => in_slashes = !in_slashes,
            '{' if in_braces => bail!("groups cannot be nested"),
            '}' if !in_braces => bail!("a `}}` has no `{{`"),
            '{' | '}' => in_braces = !in_braces,
            ',' if !in_braces && !in_slashes => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    ensure!(!in_slashes, "a closing `/` is missing");
    ensure!(!in_braces, "a closing `}}` is missing");
    parts.push(text[start..].trim());
    Ok(parts)
}

fn item(text: &str) -> Result<Item> {
    let Some((inside, after)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
        return Ok(Item { specs: vec![spec(text)?], braces: false });
    };
    let shared = modifiers(after)?;
    let mut specs = split(inside)?.into_iter().map(spec).collect::<Result<Vec<_>>>()?;
    for spec in &mut specs {
        if spec.modifiers.is_empty() && spec.terms.is_none() && !shared.is_empty() {
            spec.text.push(':');
        }
        spec.text += shared;
        spec.modifiers += shared;
    }
    Ok(Item { specs, braces: true })
}

pub fn spec(text: &str) -> Result<Spec> {
    let (head, terms, after) = match text.splitn(3, '/').collect::<Vec<_>>()[..] {
        [head, inside, after] => (head, Some(terms(inside)), after),
        _ => match text.rsplit_once(':') {
            Some((head, after)) if modifiers(after).is_ok() => (head, None, after),
            _ => (text, None, ""),
        },
    };
    ensure!(!head.is_empty(), "an event's name is missing");
    let modifiers = modifiers(after)?.to_owned();
    Ok(Spec { text: text.to_owned(), head: head.to_owned(), terms, modifiers })
}

pub fn terms(text: &str) -> Vec<Term> {
    let term = |text: &str| {
        let (key, value) = text.split_once('=').map_or((text, None), |(k, v)| (k, Some(v)));
        let value = value.map(|value| value.trim().trim_matches(['\'', '"']).to_owned());
        Term { key: key.trim().to_owned(), value }
    };
    text.split(',').filter(|text| !text.trim().is_empty()).map(term).collect()
}

pub fn modifiers(text: &str) -> Result<&str> {
    let text = text.strip_prefix(':').unwrap_or(text);
    match text.chars().find(|&letter| !MODIFIERS.contains(letter)) {
        Some(letter) => bail!("`{letter}` is not a modifier; those are u k h I G H p P D W e"),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names(text: &str) -> Vec<Vec<String>> {
        let names = |item: Item| item.specs.into_iter().map(|spec| spec.text).collect();
        list(text).unwrap().into_iter().map(names).collect()
    }

    #[test]
    fn commas_inside_slashes_and_braces_do_not_split() {
        assert_eq!(
            names("a, {cpu/event=1,umask=2/,b,c:p}:u,d"),
            [&["a"][..], &["cpu/event=1,umask=2/u", "b:u", "c:pu"], &["d"]]
        );
    }

    #[test]
    fn a_tracepoint_is_told_from_a_modifier() {
        let parts = |text| spec(text).map(|spec| (spec.head, spec.modifiers)).unwrap();
        assert_eq!(parts("cycles:upp"), ("cycles".into(), "upp".into()));
        assert_eq!(parts("sched:sched_switch"), ("sched:sched_switch".into(), "".into()));
        assert_eq!(parts("sched:sched_switch:k"), ("sched:sched_switch".into(), "k".into()));
    }

    #[test]
    fn broken_syntax_names_what_is_wrong() {
        for (text, said) in [
            ("cpu/event=1", "closing `/`"),
            ("{a,b", "closing `}`"),
            ("{a,{b}}", "nested"),
            ("a,,b", "name is missing"),
            ("{}", "name is missing"),
            ("cpu/event=1/z", "`z` is not a modifier"),
        ] {
            assert!(format!("{:#}", list(text).unwrap_err()).contains(said), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(3),
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_parses_parses_again_the_same(text in "[{}/,:=upé1 ]{0,12}") {
            for item in list(&text).unwrap_or_default().into_iter().filter(|item| !item.braces) {
                prop_assert_eq!(&spec(&item.specs[0].text).unwrap(), &item.specs[0]);
            }
        }
    }
}
