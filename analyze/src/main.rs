use std::process::ExitCode;

use clap::Parser;
use pmulog_analyze::cli::{Cli, complain};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// polars keeps in memory the rows of any groups beyond these, and reports group by CPU and more.
/// Its own number is 4,096, and only the environment can change it.
#[allow(unsafe_code)]
fn make_room_for_groups() {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("POLARS_HOT_TABLE_SIZE", "65536") };
}

fn main() -> ExitCode {
    make_room_for_groups();
    Cli::parse().run().inspect_err(complain).unwrap_or(ExitCode::FAILURE)
}
