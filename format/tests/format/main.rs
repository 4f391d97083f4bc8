//! The format as its readers see it: round trips, kernel records, golden files and damage.

mod contents;
mod damage;
mod golden;
mod kernel_records;
mod kernel_samples;
mod round_trip;
mod symbols;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
