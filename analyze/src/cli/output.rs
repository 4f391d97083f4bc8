//! Where a report goes, and in what format.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::import;
use crate::render::{self, Format, printable};
use crate::report::{Finding, Level, Report};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// JSON holds every table; CSV and Parquet hold one, with every row
    #[arg(long, default_value = "table")]
    format: Format,
    /// Only this table, whole; also `summary` or `findings` [default for CSV and Parquet: the first]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn is_for_reading(&self) -> bool {
        self.format == Format::Table && self.table.is_none()
    }

    fn is_terminal(&self) -> bool {
        self.file().is_none() && io::stdout().is_terminal()
    }

    /// Fails before the work is done, not after.
    pub fn check(&self, inputs: &[PathBuf]) -> Result<()> {
        ensure!(
            self.format != Format::Parquet || !self.is_terminal(),
            "Parquet is not for a terminal; give -o FILE"
        );
        self.file().map_or(Ok(()), |file| refuse_to_replace(file, inputs))
    }

    pub fn write(&self, report: &Report) -> Result<ExitCode> {
        if !self.is_for_reading() {
            warn(&report.findings);
        }
        to(self.file(), |out| {
            render::write(report, self.format, self.table.as_deref(), self.is_terminal(), out)
        })
    }
}

/// A report can be made again, and a recording cannot.
pub fn refuse_to_replace(file: &Path, inputs: &[PathBuf]) -> Result<()> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let is_precious =
        |own| inputs.iter().any(|input| identity(input) == Some(own)) || import::is_recording(file);
    ensure!(
        !identity(file).is_some_and(is_precious),
        "{} is an input or a recording, and is not replaced",
        file.display()
    );
    Ok(())
}

pub type Sink = BufWriter<Box<dyn Write>>;

/// A reader that stops early, as `head` does, is no error.
pub fn to(file: Option<&Path>, write: impl FnOnce(&mut Sink) -> Result<()>) -> Result<ExitCode> {
    let sink: Box<dyn Write> = match file {
        Some(path) => Box::new(
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
        ),
        None => Box::new(io::stdout()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub fn say(text: &str) {
    let _nowhere_else_to_say_it = writeln!(
        io::stderr(),
        "analyze: {}",
        text.lines().map(printable).collect::<Vec<_>>().join("\n")
    );
}

pub fn complain(error: &anyhow::Error) {
    say(&format!("{error:#}"));
}

/// For a format that a person does not read, or that has no room for findings.
pub fn warn(findings: &[Finding]) {
    for finding in findings.iter().filter(|finding| finding.level == Level::Warning) {
        say(&format!("warning: {}", finding.text));
    }
}
