//! `analyze convert`: many inputs into one dataset, past any that are bad.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::output::{complain, say};
use crate::dataset::{self, Converted, Earlier, Opener, convert};
use crate::report::{derived, words};
use crate::{progress, threads};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Recordings, perf.data files, logs, or directories of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The dataset, which is made or added to
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Convert an input again though it is there, as after finding its symbols
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: dataset::Options,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let opener = Opener::new(&options.reading)?;
    let mut paths = dataset::expand(&options.inputs)?;
    // The dataset may lie in the directory of its inputs.
    let own = options.output.canonicalize().ok();
    paths.retain(|path| {
        options.inputs.contains(path)
            || !own
                .as_ref()
                .is_some_and(|own| path.canonicalize().is_ok_and(|path| path.starts_with(own)))
    });
    let bar = progress::bar(paths.len(), "inputs");
    let earlier = Earlier::list(&options.output)?;
    let add = |path: &PathBuf| {
        let (mut outcomes, mut bytes) = (Vec::new(), 0);
        for part in opener.parts(path)? {
            for warning in part.ingest().iter().flat_map(|ingest| &ingest.description().warnings) {
                bar.suspend(|| say(&format!("{}: warning: {warning}", path.display())));
            }
            bytes = part.info.input_bytes as usize;
            outcomes.push(convert(part, &options.output, options.force, derived::write)?);
        }
        if outcomes.contains(&Converted::Added) {
            earlier.drop_outgrown(path, bytes)?;
        }
        anyhow::Ok(outcomes)
    };
    let outcomes = threads::map(&paths, rayon::current_num_threads(), |path| {
        let outcome = add(path).with_context(|| path.display().to_string());
        bar.inc(1);
        outcome.inspect_err(|error| bar.suspend(|| complain(error))).ok()
    });
    drop(bar);
    let count = |wanted| {
        outcomes.iter().flatten().flatten().filter(|&&outcome| outcome == wanted).count() as i64
    };
    let failed = outcomes.iter().filter(|outcome| outcome.is_none()).count() as i64;
    let others = [(count(Converted::AlreadyThere), "already there"), (failed, "failed")];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("; {count} {what}"))
        .collect();
    say(&format!(
        "added {} to {}{others}",
        words::counted(count(Converted::Added), "recording"),
        options.output.display()
    ));
    Ok(if failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
