//! Reads recordings of CPU counters, converts them to Parquet, and reports on them.
//!
//! Data flows one way: `import`, `ingest`, `dataset`, `report`, `render`.

pub mod cli;
mod data_src;
mod dataset;
mod html;
pub mod import;
mod ingest;
mod progress;
mod render;
mod report;
mod symbols;
mod tables;
mod threads;
