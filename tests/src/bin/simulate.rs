//! Writes simulated recordings, for the notebooks and for trying reports.

use std::path::PathBuf;

use clap::Parser;
use pmulog_tests::simulate::scenarios;

/// Writes simulated .pmu recordings. Everything in them is made up.
#[derive(Parser)]
enum Scenario {
    /// SMIs of two lengths, a package that overheats, a slow core, and a profile with stacks
    Server(Machine),
    /// Loads from every source, remote memory, and contended cache lines
    Loads(Machine),
    /// A directory of hosts: every tenth has a bad BIOS, and one is slow
    Fleet {
        directory: PathBuf,
        #[arg(long, default_value_t = 100)]
        hosts: u32,
        #[arg(long, default_value_t = 20.0)]
        seconds: f64,
    },
}

#[derive(clap::Args)]
struct Machine {
    file: PathBuf,
    #[arg(long, default_value_t = 16)]
    cpus: u32,
    #[arg(long, default_value_t = 120.0)]
    seconds: f64,
    #[arg(long, default_value_t = 50_000)]
    samples: usize,
}

fn main() -> std::io::Result<()> {
    match Scenario::parse() {
        Scenario::Server(it) => scenarios::server(it.cpus, it.seconds, it.samples).write(&it.file),
        Scenario::Loads(it) => {
            scenarios::numa_server(it.cpus, it.seconds, it.samples).write(&it.file)
        }
        Scenario::Fleet { directory, hosts, seconds } => {
            std::fs::create_dir_all(&directory)?;
            for number in 0..hosts {
                scenarios::fleet_host(number, seconds)
                    .write(&directory.join(format!("host-{number:04}.pmu")));
            }
        }
    }
    Ok(())
}
