//! What was odd about a log, with the lines where.

use std::collections::BTreeMap;

use crate::import::Description;

#[derive(Default)]
pub struct Doubts {
    /// Lines that neither tool printed.
    pub foreign: Lines,
    /// By what is wrong with them.
    flaws: BTreeMap<Flaw, Lines>,
    /// Why a log that was recognised might give no reading.
    pub emptiness: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Unreadable,
    Cut,
    Unended,
    ShortInterval,
    NoFooter,
    NoTitle,
    NoHeader,
    Impossible,
    Reset,
}

impl Flaw {
    fn text(self) -> &'static str {
        match self {
            Flaw::Unreadable => "looks like a row of counts and cannot be read, so it was left out",
            Flaw::Cut => "the log is cut here, and what may be incomplete was left out",
            Flaw::Unended => "the log stops without a line end, so it may be cut here",
            Flaw::ShortInterval => "the interval that ends here has fewer rows than the one before",
            Flaw::NoFooter => "the run that ends here lacks its elapsed time, so it may be cut",
            Flaw::NoTitle => "the run that ends here lacks its title, so it was left out",
            Flaw::NoHeader => "the rows that end here lack their header, so they were left out",
            Flaw::Impossible => "a count is impossible, as after a reset, and has no value",
            Flaw::Reset => "turbostat dropped an interval, as counters were reset or CPUs changed",
        }
    }
}

/// The first few of some lines, and how many there are.
#[derive(Default)]
pub struct Lines {
    first: Vec<u64>,
    count: u64,
}

impl Lines {
    pub fn add(&mut self, number: u64) {
        const NAMED: usize = 5;
        if self.first.last() != Some(&number) {
            self.count += 1;
            self.first.extend((self.first.len() < NAMED).then_some(number));
        }
    }

    fn show(&self) -> String {
        let named = self.first.iter().map(|number| format!("line {number}"));
        let named = named.collect::<Vec<_>>().join(", ");
        match self.count - self.first.len() as u64 {
            0 => named,
            more => format!("{named} and {more} more"),
        }
    }
}

impl Doubts {
    pub fn flaw(&mut self, flaw: Flaw, line: u64) {
        self.flaws.entry(flaw).or_default().add(line);
    }

    pub fn tell(&self, description: &mut Description) {
        let warnings = self.flaws.iter();
        let warnings =
            warnings.map(|(flaw, lines)| format!("At {}: {}.", lines.show(), flaw.text()));
        description.warnings.splice(..0, warnings);
        description.complete = self.flaws.keys().all(|&flaw| flaw == Flaw::Unended);
        if self.foreign.count > 0 {
            description
                .remarks
                .push(format!("Other text was passed over: {}.", self.foreign.show()));
        }
    }

    /// Why there is nothing to report, if the input did seem to be a log.
    pub fn refusal(&self) -> Option<String> {
        let unreadable = self.flaws.get(&Flaw::Unreadable).or(self.flaws.get(&Flaw::Cut));
        let unreadable =
            unreadable.map(|lines| format!("no row of this log can be read: {}", lines.show()));
        unreadable.or_else(|| self.emptiness.clone())
    }
}
