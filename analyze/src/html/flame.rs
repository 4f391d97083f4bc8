//! Folded stacks as a tree, of which the page holds the heaviest frames.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::report::Table;
use crate::report::frames::{counts, floats, texts};

const BUDGET_BYTES: usize = 250_000;
const BYTES_PER_FRAME: usize = 26;

#[derive(Default, Serialize)]
pub struct Flame {
    names: Vec<String>,
    /// The root first, and each after its caller: the caller's place, the name's, period, samples.
    frames: Vec<(usize, usize, f64, i64)>,
    /// The period of the heaviest frame that was left out.
    left_out_period: Option<f64>,
}

#[derive(Default)]
struct Frame<'a> {
    caller: usize,
    name: &'a str,
    period: f64,
    samples: i64,
}

fn tree(stacks: &Table) -> Result<Vec<Frame<'_>>> {
    let mut frames = vec![Frame { name: "all", ..Frame::default() }];
    let mut callees = FxHashMap::default();
    let weights =
        floats(&stacks.frame, "period")?.into_iter().zip(counts(&stacks.frame, "samples")?);
    for (stack, (period, samples)) in texts(&stacks.frame, "stack")?.into_iter().zip(weights) {
        let (mut at, mut names) = (0, stack.unwrap_or_default().split(';'));
        loop {
            frames[at].period += period.unwrap_or(0.0).max(0.0);
            frames[at].samples += samples;
            let Some(name) = names.next() else { break };
            at = *callees.entry((at, name)).or_insert_with(|| {
                frames.push(Frame { caller: at, name, ..Frame::default() });
                frames.len() - 1
            });
        }
    }
    Ok(frames)
}

impl Flame {
    pub fn of(stacks: &Table) -> Result<Flame> {
        let frames = tree(stacks)?;
        // A caller weighs no less than its callee and was made first, so a stable sort keeps it first.
        let mut order: Vec<usize> = (0..frames.len()).collect();
        order.sort_by(|&a, &b| frames[b].period.total_cmp(&frames[a].period));
        let (mut flame, mut bytes) = (Flame::default(), 0);
        let (mut places, mut names) = (vec![0; frames.len()], FxHashMap::default());
        for at in order {
            let frame = &frames[at];
            if bytes > BUDGET_BYTES {
                flame.left_out_period = Some(frame.period);
                break;
            }
            let name = *names.entry(frame.name).or_insert_with(|| {
                bytes += super::document::embedded(&frame.name).len();
                flame.names.push(frame.name.into());
                flame.names.len() - 1
            });
            bytes += BYTES_PER_FRAME;
            places[at] = flame.frames.len();
            flame.frames.push((places[frame.caller], name, frame.period, frame.samples));
        }
        Ok(flame)
    }
}
