//! The command line.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::event::{Inventory, Sources};
use crate::plan::{Plan, Request};
use crate::session;

#[derive(Debug, Parser)]
#[command(name = "rec", version)]
pub struct Cli {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    session: session::Options,
    /// Print the plan as JSON, and record nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sources: Sources,
    /// The command to run
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let has_command = !self.command.is_empty();
        let request = Request { has_command, witness: self.session.witness, ..self.request };
        let plan = Plan::new(&Inventory::load(&self.sources, self.dry_run)?, &request)?;
        if self.dry_run {
            writeln!(std::io::stdout(), "{:#}", plan.to_json())?;
            return Ok(ExitCode::SUCCESS);
        }
        for sentence in &plan.left_out {
            eprintln!("rec: left out: {sentence}");
        }
        for sentence in &plan.remarks {
            eprintln!("rec: {sentence}");
        }
        session::run(plan, &self.session, &self.command)
    }
}
