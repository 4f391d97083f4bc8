//! The command line.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use serde::Serialize;

use crate::doctor::Diagnosis;
use crate::event::{Inventory, Sources};
use crate::freeze::Freeze;
use crate::list::Listing;
use crate::plan::{Plan, Request};
use crate::validate::{self, Validation};
use crate::{say, session};

const USAGE: &str = "rec [WHAT] [WHERE] [-o FILE|-] [--duration TIME] [-- COMMAND...]
       rec doctor | list [PATTERN] | validate [EVENT...]";

const EXAMPLES: &str = "Examples:
  rec --duration 10s                       SMIs, clock speeds and a profile of all CPUs
  rec --smi --witness 3 --duration 1h      count SMIs, and time each one on CPU 3
  rec --mem -p 4242                        a process's slow loads, until Ctrl-C
  rec --cache --no-multiplex -- ./bench    exact hits and misses, in as many runs as it takes
  rec -e page-faults -c 1 -d -g -- make    every page fault, with its address and call chain
  rec --counters cycles,instructions -I 1  two counters on each CPU, every millisecond
  rec doctor                               what this machine can measure, and why not the rest

Read a recording with `analyze FILE`.";

/// Records CPU counters and samples into a .pmu file
#[derive(Debug, Parser)]
#[command(name = "rec", version, override_usage = USAGE, after_help = EXAMPLES)]
#[command(disable_help_subcommand = true, subcommand_help_heading = "Tools", max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    tool: Option<Tool>,
    /// The command to run; `rec` exits with its status
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Print the plan as JSON, and record nothing
    #[arg(long)]
    dry_run: bool,
    /// Stop Intel's core counters during SMIs, machine-wide, until the recording ends
    #[arg(long)]
    freeze_on_smi: bool,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    session: session::Options,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Debug, clap::Subcommand)]
enum Tool {
    /// Say what this machine can measure, why not the rest, and the remedy
    Doctor(Format),
    /// List the events that can be named here
    List {
        /// Part of a name, with * and ? as in a shell; also searches tracepoints
        pattern: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Test counters on code with known counts, and time each cache level and NUMA node
    ///
    /// Exits with status 1 if a counter fails.
    Validate {
        #[command(flatten)]
        options: validate::Options,
        #[command(flatten)]
        format: Format,
    },
    /// Print completions for a shell
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

#[derive(Debug, clap::Args)]
struct Format {
    /// How to print the result
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    format: String,
}

impl Format {
    fn print(&self, result: &(impl Serialize + Display)) -> Result<ExitCode> {
        match self.format.as_str() {
            "json" => print(serde_json::to_string_pretty(result)? + "\n"),
            _ => print(result.to_string()),
        }
    }
}

/// A reader that stops early, as `head` does, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match &self.tool {
            Some(tool) => tool.run(&self.sources),
            None => self.record(),
        }
    }

    fn record(self) -> Result<ExitCode> {
        let has_command = !self.command.is_empty();
        let request = Request { has_command, witness: self.session.witness, ..self.request };
        if self.dry_run {
            let plan = Plan::new(&Inventory::load(&self.sources, true)?, &request)?;
            return print(format!("{:#}\n", plan.to_json()));
        }
        // First, so that the machine is described as it will be while recording.
        let _freeze = Freeze::hold(&self.sources.root(), self.freeze_on_smi)?;
        let plan = Plan::new(&Inventory::load(&self.sources, false)?, &request)?;
        let left_out = plan.left_out.iter().map(|sentence| format!("left out: {sentence}"));
        left_out.chain(plan.remarks.iter().cloned()).for_each(say);
        session::run(plan, &self.session, &self.command)
    }
}

impl Tool {
    fn run(&self, sources: &Sources) -> Result<ExitCode> {
        let mut text = Vec::new();
        match self {
            Tool::Doctor(format) => format.print(&Diagnosis::new(&Inventory::load(sources, true)?)),
            Tool::List { pattern, format } => {
                format.print(&Listing::new(&Inventory::load(sources, true)?, pattern.as_deref())?)
            }
            Tool::Validate { options, format } => {
                let validation = Validation::run(&Inventory::load(sources, false)?, options)?;
                format.print(&validation)?;
                Ok(ExitCode::from(u8::from(validation.failed())))
            }
            Tool::Completions { shell } => {
                clap_complete::generate(*shell, &mut Cli::command(), "rec", &mut text);
                print(text)
            }
            Tool::Man => {
                clap_mangen::Man::new(Cli::command()).render(&mut text)?;
                print(text)
            }
        }
    }
}
