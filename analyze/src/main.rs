use std::process::ExitCode;

use clap::Parser;
use pmulog_analyze::cli::{Cli, complain};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Cli::parse().run().inspect_err(complain).unwrap_or(ExitCode::FAILURE)
}
