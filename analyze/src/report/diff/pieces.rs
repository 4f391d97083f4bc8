//! One side of a comparison, cut into pieces whose scatter shows its noise: its recordings if it has
//! three or more, and otherwise equal slices of its time. A recording is read once, not once a piece.

use std::ops::Range;

use anyhow::Result;

use super::figures::Figures;
use crate::dataset::{Dataset, Recording};
use crate::ingest::Steps;
use crate::report::{Kind, each_recording, freq, unless_empty};

const SLICES: usize = 8;
pub const FEWEST_PIECES: usize = 3;

/// All of a recording, or one slice of it.
#[derive(Clone, Copy)]
pub struct Window(Option<(Steps, i64)>);

impl Window {
    /// Its start and end; `None` for all of the recording.
    pub fn span(self) -> Option<(i64, i64)> {
        self.0.map(|(steps, step)| steps.span(step))
    }

    pub fn holds(self, step: Option<i64>) -> bool {
        self.0.is_none_or(|(_, own)| step == Some(own))
    }
}

pub struct Run<'a> {
    pub recording: &'a Recording,
    /// `None` if it is not sliced.
    pub steps: Option<Steps>,
    /// The whole, then each slice; with the clock of each CPU in it, which two reports need.
    pub windows: Vec<(Window, Vec<freq::Summed>)>,
}

impl<'a> Run<'a> {
    fn new(recording: &'a Recording, is_sliced: bool) -> Result<Run<'a>> {
        let steps = recording.extent().filter(|_| is_sliced).map(|(start_ns, end_ns)| Steps {
            start_ns,
            length_ns: (end_ns - start_ns - 1) / SLICES as i64 + 1,
        });
        let slices =
            steps.into_iter().flat_map(|steps| (0..SLICES).map(move |at| (steps, at as i64)));
        let windows = [None].into_iter().chain(slices.map(Some));
        let mut windows: Vec<_> = windows.map(|slice| (Window(slice), Vec::new())).collect();
        if freq::can_use(recording) {
            freq::clocks_in_turn(recording, |clocks| {
                for (window, summed) in &mut windows {
                    summed.extend(clocks.iter().map(|clock| clock.summed(window.span())));
                }
            })?;
        }
        Ok(Run { recording, steps, windows })
    }

    pub fn each_window<T>(&self, measure: impl Fn(Window) -> T) -> Vec<T> {
        self.windows.iter().map(|&(window, _)| measure(window)).collect()
    }
}

impl AsRef<Recording> for Run<'_> {
    fn as_ref(&self) -> &Recording {
        self.recording
    }
}

/// One window of each of some runs.
struct Piece {
    runs: Range<usize>,
    window: usize,
}

pub struct Side<'a> {
    pub dataset: &'a Dataset,
    runs: Vec<Run<'a>>,
    /// The whole side first.
    pieces: Vec<Piece>,
    /// Of each of those.
    pub figures: Vec<Figures>,
}

impl<'a> Side<'a> {
    pub fn new(dataset: &'a Dataset) -> Result<Side<'a>> {
        let count = dataset.recordings.len();
        let is_sliced =
            count < FEWEST_PIECES && dataset.recordings.iter().all(|own| own.info.timed);
        let runs = each_recording(&dataset.recordings, |recording| Run::new(recording, is_sliced))?;
        let mut pieces = vec![Piece { runs: 0..count, window: 0 }];
        if is_sliced {
            pieces.extend((1..=SLICES).map(|window| Piece { runs: 0..count, window }));
        } else if count >= FEWEST_PIECES {
            pieces.extend((0..count).map(|run| Piece { runs: run..run + 1, window: 0 }));
        }
        let figures = pieces.iter().map(|_| Figures::default()).collect();
        Ok(Side { dataset, runs, pieces, figures })
    }

    /// Adds one report's figures. `measure` gives something for each window of a run, and `figure`
    /// works out a piece's figures from those of its windows.
    pub fn add<T: Send>(
        &mut self,
        kind: Kind,
        measure: impl Fn(&Run<'a>) -> Result<Vec<T>> + Sync,
        figure: impl Fn(&[&T], &mut Figures),
    ) -> Result<()> {
        let usable = |run: &Run<'a>| {
            if kind.can_use(run.recording) { unless_empty(measure(run)) } else { Ok(None) }
        };
        let measured = each_recording(&self.runs, usable)?;
        for (piece, figures) in self.pieces.iter().zip(&mut self.figures) {
            let runs = measured[piece.runs.clone()].iter().flatten();
            let own: Vec<&T> = runs.filter_map(|windows| windows.get(piece.window)).collect();
            if !own.is_empty() {
                figure(&own, figures);
            }
        }
        Ok(())
    }
}
