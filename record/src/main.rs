use std::process::ExitCode;

use clap::Parser;
use pmulog_record::cli::Cli;

fn main() -> ExitCode {
    Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("rec: {error:#}");
        ExitCode::FAILURE
    })
}
