//! Fits events to the counters that are really free.
//!
//! The kernel checks a group against an empty PMU, so one can open and then never run. Here each
//! group is run, pinned, beside the events that are to be on the counters all the time.

use anyhow::{Result, bail, ensure};
use pmulog_format::meta::Scope;

use super::planner::{Draft, Origin, Planner};
use crate::event::Event;
use crate::host::pmu::{Kind, Pmu};
use crate::sys::Place;
use crate::work::Work;

/// Keeps a read of the group, and so each tick, well under the kernel's limit of 16 KB.
const LARGEST_GROUP: usize = 64;

impl<'a> Planner<'a> {
    /// The events that hold their counters whatever else is recorded.
    pub(super) fn pinned_events(&self) -> Vec<Event<'a>> {
        self.clock.iter().chain(&self.witness).flat_map(|draft| draft.events.clone()).collect()
    }

    pub(super) fn schedule(&mut self) -> Result<()> {
        let mut resident = self.pinned_events();
        let mut sampled = Vec::new();
        for draft in std::mem::take(&mut self.sampled) {
            for mut piece in self.pieces(draft, &[])? {
                piece.takes_turns = !self.fits(&piece, &resident);
                if piece.takes_turns {
                    self.remark(format!(
                        "too few counters: {} is sampled only part of the time",
                        piece.names()
                    ));
                } else {
                    resident.extend(piece.events.clone());
                }
                sampled.push(piece);
            }
        }
        let mut groups: Vec<Draft> = Vec::new();
        for draft in std::mem::take(&mut self.counted) {
            for piece in self.pieces(draft, &resident)? {
                match groups.iter_mut().find(|group| self.may_join(group, &piece, &resident)) {
                    Some(group) => group.events.extend(piece.events),
                    None => groups.push(piece),
                }
            }
        }
        self.share_counters(&mut groups, &resident)?;
        // Left flexible, they would be rotated out with the counted groups, and miss samples.
        for draft in sampled.iter_mut().filter(|draft| !draft.takes_turns) {
            draft.pinned |= groups.iter().any(|group| group.takes_turns && group.pmu == draft.pmu);
        }
        (self.sampled, self.counted) = (sampled, groups);
        self.say_what_failed();
        let nothing = self.clock.is_empty() && self.sampled.is_empty() && self.counted.is_empty();
        if nothing && !self.probe_frequency && self.request.witness.is_none() {
            bail!("nothing can be recorded: {}", self.left_out.join("; "));
        }
        Ok(())
    }

    /// Whether the draft runs at the same time as those of `others` that share its PMU.
    pub(super) fn fits(&self, draft: &Draft, others: &[Event]) -> bool {
        if draft.pmu.kind == Kind::Software || draft.events.len() > LARGEST_GROUP {
            return draft.events.len() <= LARGEST_GROUP;
        }
        // AMD's kernel driver hands a precise event to IBS, where it needs no counter.
        let has_ibs = self.inventory.pmu("ibs_op").is_some();
        let competes =
            |event: &&Event| event.pmu == draft.pmu && !(has_ibs && event.attr.precise_ip() > 0);
        if !draft.events.iter().any(|event| competes(&event)) {
            return true;
        }
        let events = draft.events.iter().chain(others).filter(competes);
        let attrs: Vec<_> = events.map(|event| event.attr).collect();
        let host = &self.inventory.host;
        let runs = |place| {
            let counts = host
                .open_trial(&attrs, place)
                .and_then(|group| host.kernel.count(&group, Work::Branches(1)));
            matches!(counts, Ok(Some(_)))
        };
        let cpus = self.coverage.trial_cpus(draft.pmu, draft.scope);
        match draft.scope {
            // If this process may not run on that kind of core, there is no way to tell.
            Scope::Tasks => host.run_on(&cpus, |_| runs(Place::THIS_THREAD)).unwrap_or(true),
            _ => cpus.first().is_some_and(|&cpu| runs(Place::Cpu(cpu))),
        }
    }

    fn may_join(&self, group: &Draft, piece: &Draft, resident: &[Event]) -> bool {
        let software = |draft: &Draft| draft.pmu.kind == Kind::Software;
        let mut joined = group.clone();
        joined.events.extend(piece.events.clone());
        ![group.origin, piece.origin].contains(&Origin::Braces)
            && (group.pmu == piece.pmu || software(group) && software(piece))
            && group.scope == piece.scope
            && self.fits(&joined, resident)
    }

    /// The draft itself if it can run; else the fewest runs of its events that can.
    fn pieces(&mut self, draft: Draft<'a>, resident: &[Event]) -> Result<Vec<Draft<'a>>> {
        if self.fits(&draft, resident) {
            return Ok(vec![draft]);
        }
        let mut pieces: Vec<Draft> = Vec::new();
        for event in &draft.events {
            if let Some(last) = pieces.last_mut() {
                last.events.push(event.clone());
                if (last.pmu == event.pmu || event.pmu.kind == Kind::Software)
                    && self.fits(last, resident)
                {
                    continue;
                }
                last.events.pop();
            }
            let alone = Draft::new(vec![event.clone()], draft.scope, draft.origin);
            if self.fits(&alone, resident) {
                pieces.push(alone);
                continue;
            }
            let cause = self.no_counter(event.pmu, resident);
            ensure!(draft.origin == Origin::Preset, "cannot count {}: {cause}", event.name);
            self.leave_out(format!("{}: {cause}", event.name));
        }
        if pieces.len() > 1 {
            let (names, parts) = (draft.names(), pieces.len());
            self.remark(format!(
                "the group {{{names}}} cannot run on the free counters, so it is split in {parts}"
            ));
        }
        Ok(pieces)
    }

    pub(super) fn no_counter(&self, pmu: &Pmu, resident: &[Event]) -> String {
        let ours = resident.iter().filter(|event| event.pmu == pmu);
        let ours: Vec<_> = ours.map(|event| event.name.as_str()).collect();
        let mut remedies = vec!["stop other profilers".to_owned()];
        if self.inventory.host.root.sysctl("nmi_watchdog") == Some(1) {
            remedies.push("free the watchdog's with `sysctl kernel.nmi_watchdog=0`".into());
        }
        if !ours.is_empty() {
            remedies.push(format!("record it without {}", ours.join(", ")));
        }
        format!("no counter that can count it is free; {}", remedies.join(", or "))
    }

    /// Finds the groups that cannot run at once. They take turns, or each get a run of the command.
    fn share_counters(&mut self, groups: &mut [Draft<'a>], resident: &[Event<'a>]) -> Result<()> {
        let exact = self.request.counting.no_multiplex;
        for pmu in self.inventory.pmus.iter().filter(|pmu| pmu.kind != Kind::Software) {
            let mut rivals: Vec<_> = groups.iter_mut().filter(|group| group.pmu == pmu).collect();
            let mut passes: Vec<Vec<Event>> = Vec::new();
            for group in &mut rivals {
                let pass =
                    passes.iter().position(|pass| self.fits(group, pass)).unwrap_or_else(|| {
                        passes.push(resident.to_vec());
                        passes.len() - 1
                    });
                passes[pass].extend(group.events.clone());
                group.pass = if exact { pass as u32 } else { 0 };
                // Pinned, a group is counted exactly or not at all. But a child's copy that loses
                // its counter stops its clocks too, and no read would show what is missing.
                group.pinned |= exact && group.scope == Scope::Cpus;
            }
            let (turns, name) = (passes.len(), &pmu.name);
            if turns > 1 && exact {
                ensure!(
                    self.request.has_command
                        && matches!(
                            self.coverage.target,
                            super::Target::Command | super::Target::Cpus
                        ),
                    "these events need {turns} runs to be counted exactly, so --no-multiplex needs a command to rerun"
                );
                self.remark(format!(
                    "the command runs {turns} times, to count every event exactly"
                ));
            } else if turns > 1 {
                rivals.iter_mut().for_each(|group| group.takes_turns = !group.pinned);
                self.remark(format!(
                    "{turns} groups take turns on the counters of {name}, so counts are scaled; \
                     --no-multiplex counts exactly"
                ));
            }
        }
        Ok(())
    }

    fn say_what_failed(&mut self) {
        let events = self
            .clock
            .iter()
            .chain(&self.sampled)
            .chain(&self.counted)
            .flat_map(|draft| &draft.events);
        let failure = |event: &Event| {
            let diagnosis = event.self_test.as_ref()?.diagnosis.as_ref()?;
            Some(format!(
                "{} failed its self-test and will not be reported: it {diagnosis}; see `rec validate`",
                event.name
            ))
        };
        for sentence in events.filter_map(failure).collect::<Vec<_>>() {
            self.remark(sentence);
        }
    }
}
