//! `--validate`: the latencies of the idle machine, beside the measured ones.

use std::path::Path;

use anyhow::{Context, Result};
use polars::prelude::{Column, DataFrame};
use serde::Deserialize;

use crate::data_src::Source;
use crate::import;
use crate::report::distribution::median;
use crate::report::frames::texts;

#[derive(Deserialize)]
pub struct Unloaded {
    latencies: Vec<Latency>,
}

#[derive(Deserialize)]
struct Latency {
    level: String,
    ns: f64,
    cycles: Option<f64>,
}

impl Unloaded {
    pub fn read(path: &Path) -> Result<Unloaded> {
        let parse = |text: String| {
            serde_json::from_str(&text)
                .context("it is not the output of `rec validate --format json`")
        };
        import::read_text(path)
            .and_then(parse)
            .with_context(|| format!("--validate {}", path.display()))
    }

    pub fn add_to(&self, sources: &mut DataFrame) -> Result<()> {
        let column = |name: &str, value: fn(&Latency) -> Option<f64>| {
            let of_source = |source: Option<&str>| {
                let source = Source::named(source?);
                median(
                    self.latencies
                        .iter()
                        .filter(|latency| Source::named(&latency.level) == source)
                        .filter_map(value),
                )
            };
            anyhow::Ok(Column::new(
                name.into(),
                texts(sources, "source")?.into_iter().map(of_source).collect::<Vec<_>>(),
            ))
        };
        let columns = [
            column("unloaded_cycles", |latency| latency.cycles)?,
            column("unloaded_ns", |latency| Some(latency.ns))?,
        ];
        sources.hstack_mut(&columns)?;
        Ok(())
    }
}
