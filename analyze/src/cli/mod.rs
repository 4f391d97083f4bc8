//! The command line.

mod convert;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::dataset::{self, Dataset, Filter};
use crate::report::{self, Report};
use crate::{html, render};
use output::Output;
pub use output::complain;

const USAGE: &str = "analyze INPUT...\n       analyze REPORT [OPTIONS] INPUT...";

const ABOUT_INPUTS: &str = "An INPUT is a .pmu recording, a perf.data file, a log of perf stat or turbostat, a converted \
directory, a directory of such files, or - for standard input. With no REPORT, one screen says what matters, worst first.

Examples:
  analyze run.pmu                               what matters in this recording
  analyze smi run.pmu --fail-over 150us         exit 3 if an SMI was longer
  analyze freq turbostat.log --interval 5s      clock speeds from a log
  analyze profile perf.data --by process,cpu    where the time went
  analyze mem run.pmu --source 'remote RAM' --by symbol,data_mapping
  analyze html run.pmu -o run.html              one page to mail
  analyze convert *.pmu -o data && analyze fleet data --by bios
  ssh host rec --duration 10s -o - | analyze -

Exit status: 0 done; 1 failed, nothing for this report, or an unreadable input; 2 wrong usage; 3 over --fail-over.";

/// Reports on SMIs, clock speeds, profiles and load latency, from recordings and logs
#[derive(Debug, Parser)]
#[command(name = "analyze", version, override_usage = USAGE, after_help = ABOUT_INPUTS, max_term_width = 110)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
#[command(subcommand_help_heading = "Reports", subcommand_value_name = "REPORT")]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    overview: Reporting<Plain>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Plain {}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Reporting<Own: clap::Args> {
    /// Recordings, perf.data files, logs or converted directories
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    own: Own,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Reading {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    options: dataset::Options,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// What an input holds, which reports it can feed, and how to record the rest
    Info(Reporting<Plain>),
    /// The total of each counted event, with its coverage
    #[command(after_help = "Example: analyze counters run.pmu --by cpu,second --format csv")]
    Counters(Reporting<report::counters::Options>),
    /// Each SMI with its length; their share of the time, families and bursts
    #[command(
        after_help = "Example: analyze smi run.pmu --events slow-requests.csv --fail-over 150us"
    )]
    Smi(Reporting<report::smi::Options>),
    /// Busy share and clock speed; episodes of lowered speed, and their likely causes
    #[command(after_help = "Example: analyze freq run.pmu --cpu 0-7 --from 30s --table episodes")]
    Freq(Reporting<report::freq::Options>),
    /// Wall time split into code, idle, SMM and stolen; functions by time and by cycles
    #[command(after_help = "Example: analyze profile run.pmu --folded > stacks.txt")]
    Profile(Reporting<report::profile::Options>),
    /// Load latency by source; who causes remote loads; contended cache lines
    #[command(
        after_help = "Example: analyze mem run.pmu --source 'remote RAM' --by symbol,data_mapping,cpu_node"
    )]
    Mem(Reporting<report::mem::Options>),
    /// Miss rates; the hottest and the most mispredicted branches
    #[command(after_help = "Example: analyze branch perf.data --table mispredictions")]
    Branch(Reporting<report::branch::Options>),
    /// Hits and misses of L1, L2 and L3
    #[command(after_help = "Example: analyze cache run.pmu --by core")]
    Cache(Reporting<report::counters::Options>),
    /// Every report on one page, with charts, that works offline
    #[command(after_help = "Example: analyze html run.pmu --from 90s --to 2m -o run.html")]
    Html {
        /// Recordings, perf.data files, logs or converted directories
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<PathBuf>,
        /// The page, or - for standard output
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// What changed between two inputs by more than their noise, and in their set-up
    #[command(after_help = "Example: analyze diff before.pmu after.pmu")]
    Diff {
        before: PathBuf,
        after: PathBuf,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        reading: Reading,
    },
    /// Compare groups of hosts, and name those that stand out
    #[command(after_help = "Example: analyze fleet data --by bios,rack")]
    Fleet(Reporting<report::fleet::Options>),
    /// Add inputs to a directory of Parquet tables
    #[command(after_help = "Example: analyze convert recordings/ -o data")]
    Convert(convert::Options),
    /// Print completions for a shell
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each report into DIR
    #[command(hide = true)]
    Man { dir: Option<PathBuf> },
    /// Print the description of a dataset's tables, as Markdown
    #[command(hide = true)]
    Tables,
}

impl Reading {
    /// Runs `work` on what could be read. An input that could not makes the status 1.
    fn run(
        &self,
        inputs: &[PathBuf],
        work: impl FnOnce(Dataset) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        if self.filter.to.is_some_and(|to| to <= self.filter.from.unwrap_or_default()) {
            Cli::command()
                .error(clap::error::ErrorKind::ArgumentConflict, "--to must be later than --from")
                .exit();
        }
        let (dataset, errors) = Dataset::open(inputs, &self.options, &self.filter)?;
        errors.iter().for_each(complain);
        let status = if dataset.recordings.is_empty() { ExitCode::FAILURE } else { work(dataset)? };
        Ok(if errors.is_empty() || status != ExitCode::SUCCESS {
            status
        } else {
            ExitCode::FAILURE
        })
    }
}

impl<Own: clap::Args> Reporting<Own> {
    fn run(&self, report: impl FnOnce(&Dataset, &Own) -> Result<Report>) -> Result<ExitCode> {
        self.run_then(report, |report| self.output.write(report))
    }

    fn run_then(
        &self,
        report: impl FnOnce(&Dataset, &Own) -> Result<Report>,
        finish: impl FnOnce(&Report) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        self.output.check(&self.inputs)?;
        self.reading.run(&self.inputs, |dataset| {
            let status = finish(&report(&dataset, &self.own)?);
            // The process is about to end, and freeing it piece by piece takes long.
            std::mem::forget(dataset);
            status
        })
    }
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let Some(command) = self.command else {
            return self.overview.run(|dataset, _| report::overview::report(dataset));
        };
        match command {
            Command::Info(given) => given.run(|dataset, _| report::info::report(dataset)),
            Command::Counters(given) => given.run(report::counters::report),
            Command::Smi(given) => given.run_then(report::smi::report, |report| {
                let status = given.output.write(report)?;
                let is_over = given
                    .own
                    .fail_over
                    .map(|limit| report::smi::passes_limit(report, limit))
                    .transpose()?;
                Ok(if is_over == Some(true) { ExitCode::from(3) } else { status })
            }),
            Command::Freq(given) => given.run(report::freq::report),
            Command::Profile(given) if given.own.folded && given.output.is_for_reading() => given
                .run_then(report::profile::report, |report| {
                    output::warn(&report.findings);
                    output::to(given.output.file(), |out| render::folded(&report.tables[0], out))
                }),
            Command::Profile(given) => given.run(report::profile::report),
            Command::Mem(given) => given.run(report::mem::report),
            Command::Branch(given) => given.run(report::branch::report),
            Command::Cache(given) => given.run(report::cache::report),
            Command::Fleet(given) => given.run(report::fleet::report),
            Command::Html { inputs, output, reading } => {
                let file = Some(output.as_path()).filter(|path| *path != "-");
                file.map_or(Ok(()), |file| output::refuse_to_replace(file, &inputs))?;
                reading.run(&inputs, |dataset| {
                    let page = html::Page::of(dataset)?;
                    output::warn(page.findings());
                    output::to(file, |out| page.write(out))
                })
            }
            Command::Diff { before, after, output, reading } => {
                let inputs = [before, after];
                output.check(&inputs)?;
                reading.run(&inputs[..1], |before| {
                    reading.run(&inputs[1..], |after| {
                        output.write(&report::diff::report(&before, &after)?)
                    })
                })
            }
            Command::Convert(options) => convert::run(&options),
            Command::Completions { shell } => output::to(None, |out| {
                let mut text = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "analyze", &mut text);
                Ok(std::io::Write::write_all(out, &text)?)
            }),
            Command::Man { dir: None } => {
                output::to(None, |out| Ok(clap_mangen::Man::new(Cli::command()).render(out)?))
            }
            Command::Man { dir: Some(dir) } => {
                Ok(clap_mangen::generate_to(Cli::command(), dir).map(|()| ExitCode::SUCCESS)?)
            }
            Command::Tables => {
                output::to(None, |out| render::schemas(&report::derived::all_schemas(), out))
            }
        }
    }
}
