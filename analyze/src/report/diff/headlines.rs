//! Each report's headline figures for every piece of a side, by that report's own formulas.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::figures::Metric::*;
use super::figures::{Figures, Name};
use super::pieces::{Run, Side, Window};
use crate::data_src::Source;
use crate::dataset::Dataset;
use crate::report::coverage::overlap_ns;
use crate::report::distribution::{weighted_mean, weighted_percentile};
use crate::report::frames::{counts, ints, steps, texts};
use crate::report::labels::{By, Labels};
use crate::report::profile::{self, Split};
use crate::report::sums::{self, Cell};
use crate::report::{Kind, branch, cache, counters, freq, mem, smi};
use crate::tables::SampleTable::Samples;

/// Those of the whole, then those of each piece.
pub fn of(dataset: &Dataset) -> Result<Vec<Figures>> {
    let mut side = Side::new(dataset)?;
    for add in [smis, clocks, profile, loads, branch_stacks, counts_and_ratios] {
        add(&mut side)?;
    }
    Ok(side.figures)
}

fn smis(side: &mut Side) -> Result<()> {
    let measure = |run: &Run| {
        let measured = smi::measure(run.recording)?;
        Ok(run.each_window(|window| measured.amount(window.span())))
    };
    side.add(Kind::Smi, measure, |amounts, figures| {
        let rates = smi::Rates::of(amounts);
        figures.add(SmiRate, rates.per_s);
        figures.add(SmmShare, rates.smm_percent);
        figures.add_sampled(SmiMedian, rates.p50_us, rates.lengths as f64);
        figures.add_sampled(SmiP99, rates.p99_us, rates.lengths as f64);
    })
}

fn clocks(side: &mut Side) -> Result<()> {
    let merged =
        |clocks: &[freq::Summed]| freq::Totals::merged(clocks.iter().map(|own| &own.totals));
    let measure = |run: &Run| Ok(run.windows.iter().map(|(_, clocks)| merged(clocks)).collect());
    side.add(Kind::Freq, measure, |each, figures| {
        let totals = freq::Totals::merged(each.iter().copied());
        figures.add(BusyShare, totals.busy.percent());
        figures.add(BusySpeed, totals.mhz.get());
        figures.add(StolenShare, totals.steal.percent());
    })
}

struct Profiled {
    split: profile::Outcome,
    samples: i64,
    periods: FxHashMap<String, i64>,
}

fn profile(side: &mut Side) -> Result<()> {
    let dataset = side.dataset;
    let choices = profile::choose(&dataset.recordings.iter().collect::<Vec<_>>(), None);
    let Some(first) = choices.first() else { return Ok(()) };
    let event = first.events[0].event.split(':').next().unwrap_or_default();
    let by_id: FxHashMap<_, _> = choices.iter().map(|own| (&own.recording.id, own)).collect();
    let measure = |run: &Run| {
        let Some(choice) = by_id.get(&run.recording.id) else { return Ok(Vec::new()) };
        let [functions, cpus] = run.recording.tally([
            choice.tally(&[By::Symbol], &[]).by(run.steps),
            choice.tally(&[By::Cpu], &[profile::IDLE]).by(run.steps),
        ])?;
        let functions =
            Labels::new(run.recording, &dataset.binaries).add(functions, &[By::Symbol], Samples)?;
        let (symbols, function_steps) = (texts(&functions, "symbol")?, steps(&functions)?);
        let (samples, periods) = (counts(&functions, "samples")?, counts(&functions, "period")?);
        let (by_cpu, cpu_steps) = (profile::cpu_periods(&cpus)?, steps(&cpus)?);
        let spans = run.recording.spans();
        let profiled = run.windows.iter().map(|(window, clocks)| {
            let duration_ns =
                window.span().map(|span| overlap_ns(&spans, span)).or(run.recording.duration_ns());
            let own = by_cpu.iter().zip(&cpu_steps).filter(|&(_, &step)| window.holds(step));
            let own: Vec<_> = own.map(|(&period, _)| period).collect();
            let split = profile::split(choice, duration_ns, clocks, &own);
            let mut profiled = Profiled { split, samples: 0, periods: FxHashMap::default() };
            for row in (0..symbols.len()).filter(|&row| window.holds(function_steps[row])) {
                profiled.samples += samples[row];
                let symbol = symbols[row].unwrap_or("[unknown]");
                let period = profiled.periods.entry(symbol.into()).or_default();
                *period = period.wrapping_add(periods[row]);
            }
            profiled
        });
        Ok(profiled.collect())
    };
    side.add(Kind::Profile, measure, |each, figures| {
        let split = Split::sum(each.iter().map(|own| own.split));
        figures.add(IdleShare, split.ok().map(|split| split.percent(split.idle)));
        let mut periods: FxHashMap<&str, f64> = FxHashMap::default();
        for (symbol, &period) in each.iter().flat_map(|own| &own.periods) {
            *periods.entry(symbol).or_default() += period as f64;
        }
        let (whole, samples): (f64, i64) =
            (periods.values().sum(), each.iter().map(|own| own.samples).sum());
        for (symbol, period) in periods {
            let name = Name { event: event.into(), ..FunctionShare.of(symbol) };
            figures.add_sampled(name, Some(100.0 * period / whole), samples as f64);
        }
    })
}

fn loads(side: &mut Side) -> Result<()> {
    let measure = |run: &Run| {
        let loads = mem::load_latencies(run.recording, run.steps)?;
        let held = |window: Window| {
            loads.iter().copied().filter(|load| window.holds(load.step)).collect::<Vec<_>>()
        };
        Ok(run.each_window(held))
    };
    side.add(Kind::Mem, measure, |each, figures| {
        let loads = || each.iter().copied().flatten();
        let mut sources: BTreeMap<Source, (f64, Vec<(f64, f64)>)> = BTreeMap::new();
        for load in loads() {
            let (samples, latencies) = sources.entry(load.source).or_default();
            *samples += load.samples as f64;
            latencies.extend(load.cycles.map(|cycles| (cycles as f64, load.samples as f64)));
        }
        let count = |latencies: &[(f64, f64)]| latencies.iter().map(|(_, samples)| samples).sum();
        let all: Vec<_> = sources.values().flat_map(|(_, latencies)| latencies).copied().collect();
        let (samples, measured) = (sources.values().map(|(samples, _)| samples).sum(), count(&all));
        let remote = mem::remote_percent(loads().map(|load| (load.source, load.samples)));
        figures.add_sampled(RemoteShare, remote, samples);
        figures.add(LoadMean, weighted_mean(all.iter().copied()));
        figures.add_sampled(LoadP99, weighted_percentile(all, 99.0), measured);
        for (source, (own, latencies)) in sources {
            figures.add_sampled(
                SourceShare.of(source.name()),
                Some(100.0 * own / samples),
                samples,
            );
            let (measured, median) = (count(&latencies), weighted_percentile(latencies, 50.0));
            figures.add_sampled(SourceMedian.of(source.name()), median, measured);
        }
    })
}

fn branch_stacks(side: &mut Side) -> Result<()> {
    let measure = |run: &Run| {
        let Some(tally) = branch::predictions(run.recording, run.steps)? else {
            return Ok(Vec::new());
        };
        let rows = ints(&tally, "mispredicted")?.into_iter().zip(counts(&tally, "samples")?);
        let rows: Vec<_> = rows.zip(steps(&tally)?).collect();
        Ok(run.each_window(|window| {
            let held = rows.iter().filter(|&&(_, step)| window.holds(step));
            let told =
                held.filter_map(|&((wrong, entries), _)| Some((wrong? as f64, entries as f64)));
            told.collect::<Vec<_>>()
        }))
    };
    side.add(Kind::Branch, measure, |each, figures| {
        let told = || each.iter().copied().flatten().copied();
        let percent = weighted_mean(told()).map(|share| 100.0 * share);
        figures.add_sampled(MispredictedEntries, percent, told().map(|(_, entries)| entries).sum());
    })
}

fn counts_and_ratios(side: &mut Side) -> Result<()> {
    fn held<'a>(run: &Run, cells: Vec<Cell<'a>>) -> Vec<Vec<Cell<'a>>> {
        run.each_window(|window| {
            cells.iter().filter(|cell| window.holds(cell.step)).cloned().collect()
        })
    }
    fn all<'a, 'b>(each: &[&'b Vec<Cell<'a>>]) -> Vec<&'b Cell<'a>> {
        each.iter().copied().flatten().collect()
    }
    side.add(
        Kind::Branch,
        |run| Ok(held(run, branch::cells(run.recording, run.steps)?)),
        |each, figures| {
            let rate = branch::rate(&all(each)).unwrap_or_default();
            figures.add(BranchMissRate, rate.miss_percent);
            figures.add(BranchMissDensity, rate.misses_per_kilo_instruction);
        },
    )?;
    side.add(
        Kind::Cache,
        |run| Ok(held(run, cache::cells(run.recording, run.steps)?)),
        |each, figures| {
            let rates = [L1MissRate, L2MissRate, L3MissRate].into_iter();
            for (metric, percent) in rates.zip(cache::miss_percents(&all(each))) {
                figures.add(metric, percent);
            }
        },
    )?;
    side.add(
        Kind::Counters,
        |run| {
            let mut events = counters::events(run.recording);
            events.retain(|event| !counters::serves_clocks(event));
            Ok(held(run, sums::cells(run.recording, &events, run.steps)?))
        },
        |each, figures| {
            for total in counters::totals(&[], &all(each)) {
                figures.add(CountRate.of(&total.event), total.per_s);
            }
        },
    )
}
