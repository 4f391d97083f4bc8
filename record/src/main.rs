use std::process::ExitCode;

use clap::Parser;
use pmulog_record::cli::Cli;
use pmulog_record::say;

fn main() -> ExitCode {
    Cli::parse().run().unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
