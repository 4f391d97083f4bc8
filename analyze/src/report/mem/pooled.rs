//! The accesses of all the recordings together, as tables.

use anyhow::Result;
use polars::prelude::{DataFrame, IntoLazy, lit};

use super::latency;
use super::measure::{Measured, NODES, ORIGIN};
use crate::dataset::Recording;
use crate::report::Table;
use crate::report::frames::{in_order, stacked, texts, total};
use crate::report::labels::{self, By};

const DETAIL: &[&str] = &["total_cycles", "mean_ns", "p90_ns", "max_ns", "unloaded_cycles"];

pub struct Pooled<'a> {
    each: Vec<(&'a Recording, Measured)>,
    are_faults: bool,
    pub loads: DataFrame,
}

fn table(name: &'static str, help: &'static str, frame: DataFrame) -> Table {
    Table::new(name, help, frame).explained(latency::HELP).explained(labels::HELP)
}

fn by_source(rows: DataFrame, column: &str) -> Result<DataFrame> {
    latency::by_distance(&latency::statistics(rows, &["source"], column)?)
}

impl<'a> Pooled<'a> {
    pub fn new(each: Vec<(&'a Recording, Measured)>, are_faults: bool) -> Result<Self> {
        let loads = stacked(each.iter().map(|(_, own)| own.loads.clone()))?;
        Ok(Pooled { each, are_faults, loads })
    }

    /// Without the recordings that lack those rows altogether.
    fn all(&self, rows: fn(&Measured) -> &DataFrame) -> Result<DataFrame> {
        stacked(self.each.iter().map(|(_, own)| rows(own)).filter(|rows| rows.width() > 0).cloned())
    }

    pub fn count(&self, rows: fn(&Measured) -> &DataFrame) -> Result<i64> {
        total(&self.all(rows)?, "samples")
    }

    pub fn others(&self) -> i64 {
        self.each.iter().map(|(_, own)| own.others).sum()
    }

    pub fn sources(&self) -> Result<DataFrame> {
        by_source(self.loads.clone(), "weight")
    }

    /// One row for all the loads, or none without any.
    pub fn whole(&self) -> Result<DataFrame> {
        let loads = self.loads.drop_many(["mhz"]).lazy().with_column(lit(true).alias("all"));
        latency::statistics(loads.collect()?, &["all"], "weight")
    }

    pub fn origins(&self) -> Result<DataFrame> {
        latency::means(self.all(|own| &own.origins)?, &labels::names(&ORIGIN), &["samples"])
    }

    fn nodes(&self) -> Result<Table> {
        let keys = labels::names(&NODES);
        let nodes = latency::means(self.all(|own| &own.nodes)?, &keys, &["samples"])?;
        let mut cpus = self.each.iter().flat_map(|(recording, _)| &recording.cpus);
        let shown = if cpus.any(|cpu| cpu.node > Some(0)) { 16 } else { 0 };
        let help = "From the CPU's node to the data's. A null node was not recorded.";
        let table = table("nodes", help, in_order(nodes.lazy(), &keys).collect()?);
        Ok(table.brief(shown, &["total_cycles"]))
    }

    fn instructions(&self) -> Result<Option<Table>> {
        const COLUMN: &str = "instruction_latency";
        let rows = self.all(|own| &own.instructions)?;
        if !rows.column(COLUMN).is_ok_and(|cycles| cycles.null_count() < cycles.len()) {
            return Ok(None);
        }
        let help = "The latency of the whole instruction, which includes waiting for its operands.";
        let table = table("instruction_latencies", help, by_source(rows, COLUMN)?);
        Ok(Some(table.brief(usize::MAX, DETAIL)))
    }

    pub fn tables(&self, sources: DataFrame, origins: DataFrame, by: &[By]) -> Result<Vec<Table>> {
        let (histogram, sketches) = latency::histogram(&self.loads)?;
        let sketch = |name: Option<&str>| name.and_then(|name| sketches.get(name)).cloned();
        let sketches =
            texts(&sources, "source")?.into_iter().map(|name| sketch(name).unwrap_or_default());
        let sketches = Some(("latency, log scale", sketches.collect()));
        let sources =
            Table { sketches, ..table("sources", "Loads by where their data came from.", sources) };
        let mut tables = vec![sources.brief(if self.are_faults { 0 } else { usize::MAX }, DETAIL)];
        tables.extend(self.instructions()?);

        let stores = by_source(self.all(|own| &own.stores)?, "weight")?;
        let stores = stores.select(["source", "samples", "sample_percent", "mean_cycles"])?;
        tables.push(table("stores", "Stores, by what the processor says of them.", stores));
        let functions = self.all(|own| &own.functions)?;
        let functions = latency::means(functions, &["symbol"], &["total_cycles", "samples"])?;
        let help = "The functions behind the accesses, by latency and then by number.";
        tables.push(table("functions", help, functions).brief(8, &["total_cycles"]));
        let help = "Loads from remote memory, or page faults: who, from where, to what.";
        tables.push(table("origins", help, origins).brief(5, &["total_cycles", "latency_percent"]));
        tables.push(self.nodes()?);
        let lines = self.each.iter().map(|(recording, own)| (*recording, own.lines.clone()));
        tables.extend(Table::stack(lines.collect())?);
        tables.push(histogram);
        if by.is_empty() {
            return Ok(tables);
        }
        let keys = labels::names(&labels::distinct(by));
        let groups = latency::statistics(self.all(|own| &own.groups)?, &keys, "weight")?;
        let groups =
            table("groups", "The accesses by the chosen keys, most samples first.", groups);
        Ok(groups.brief(25, DETAIL).before(tables))
    }
}
