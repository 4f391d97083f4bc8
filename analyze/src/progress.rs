//! Progress bars, on standard error and only if that is a terminal.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

/// Work of fewer steps is over before a bar could be read.
const FEWEST_STEPS: usize = 24;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// It is cleared when dropped.
pub fn bar(steps: usize, what: &'static str) -> ProgressBar {
    if steps < FEWEST_STEPS {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg:>8} {bar:30} {percent}%, {eta} left")
        .expect("the template is valid");
    BARS.add(
        ProgressBar::new(steps as u64)
            .with_style(style)
            .with_message(what)
            .with_finish(ProgressFinish::AndClear),
    )
}
