//! The recordings that a report reads, whether converted or not, behind one set of tables.

mod constant;
mod convert;
mod filter;
mod layout;
mod memo;
mod outgrown;
mod parquet;
mod part;
mod recording;
mod samples;
mod staging;
mod stored;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use rayon::prelude::*;

pub use convert::{Converted, Tables, convert};
pub use filter::Filter;
pub use outgrown::Earlier;
pub use part::Part;
pub use recording::Recording;

use crate::import;
use crate::ingest::Ingest;
use crate::symbols::Binaries;

/// How inputs are read.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also look for binaries and debug files, by build id, anywhere under DIR
    #[arg(long, value_name = "DIR", help_heading = "Names")]
    pub symbols: Vec<PathBuf>,
    #[command(flatten)]
    pub import: import::Options,
}

pub struct Opener {
    options: import::Options,
    pub binaries: Arc<Binaries>,
}

impl Opener {
    pub fn new(options: &Options) -> Result<Opener> {
        for directory in &options.symbols {
            directory.metadata().with_context(|| format!("--symbols {}", directory.display()))?;
        }
        Ok(Opener {
            options: options.import.clone(),
            binaries: Arc::new(Binaries::new(options.symbols.clone())),
        })
    }

    /// The parts of one file, or of one converted directory.
    pub fn parts(&self, path: &Path) -> Result<Vec<Part>> {
        if layout::is_dataset(path) {
            return layout::stored_parts(path);
        }
        let now_ns = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64);
        let file = path.metadata().ok().filter(|file| file.is_file());
        let written_ns = file.map_or_else(now_ns, |file| {
            file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec())
        });
        let sources = import::open(path, &self.options)?;
        Ok(sources
            .into_iter()
            .map(|source| Part::direct(Ingest::new(source, written_ns, self.binaries.clone())))
            .collect())
    }
}

/// Replaces each plain directory, such as one of rotated files, with the files under it.
pub fn expand(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for input in inputs {
        if !input.is_dir()
            || layout::is_dataset(input)
            || import::head_of_directory(input).is_some()
        {
            paths.push(input.clone());
            continue;
        }
        let mut entries =
            std::fs::read_dir(input)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        entries.retain(|path| {
            !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        });
        entries.retain(|path| path.is_file() || path.is_dir() && !path.is_symlink());
        anyhow::ensure!(!entries.is_empty(), "{}: this directory is empty", input.display());
        entries.sort();
        paths.extend(expand(&entries)?);
    }
    Ok(paths)
}

pub struct Dataset {
    /// In the order of host, then start.
    pub recordings: Vec<Recording>,
    pub binaries: Arc<Binaries>,
}

impl Dataset {
    /// The recordings that could be read, and an error for each input that could not.
    pub fn open(
        inputs: &[PathBuf],
        options: &Options,
        filter: &Filter,
    ) -> Result<(Dataset, Vec<anyhow::Error>)> {
        let opener = Opener::new(options)?;
        let open = |path: &PathBuf| opener.parts(path).with_context(|| path.display().to_string());
        let (mut parts, mut errors) = (Vec::new(), Vec::new());
        for opened in expand(inputs)?.par_iter().map(open).collect::<Vec<_>>() {
            match opened {
                Ok(found) => parts.extend(found),
                Err(error) => errors.push(error),
            }
        }
        Ok((Dataset::of(parts, filter, opener.binaries)?, errors))
    }

    pub fn of(parts: Vec<Part>, filter: &Filter, binaries: Arc<Binaries>) -> Result<Dataset> {
        let mut by_recording: BTreeMap<String, Vec<Part>> = BTreeMap::new();
        for part in parts {
            by_recording.entry(part.recording.clone()).or_default().push(part);
        }
        let gathered: Vec<Vec<Part>> = by_recording.into_values().collect();
        let mut recordings = gathered
            .into_par_iter()
            .map(|parts| Recording::new(parts, filter))
            .collect::<Result<Vec<_>>>()?;
        recordings.sort_by(|a, b| (&a.host, a.info.started).cmp(&(&b.host, b.info.started)));
        Ok(Dataset { recordings, binaries })
    }
}
