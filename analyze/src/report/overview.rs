//! One screen: what matters in a recording, worst first.

use anyhow::Result;

use super::{Finding, Kind, Level, Report, Table, info};
use crate::dataset::Dataset;

const FACTS: [&str; 8] =
    ["host", "cpu_model", "cpus", "started", "duration_s", "samples", "lost", "complete"];

pub fn report(dataset: &Dataset) -> Result<Report> {
    let kinds = super::counters::telling_kinds(dataset);
    let reports = super::available(dataset, &kinds, |kind| kind.report(dataset))?;
    let mut overview = info::report(dataset)?;
    overview.summary.frame = overview.summary.frame.select(FACTS)?;
    overview.findings.retain(|finding| finding.level != Level::Note);
    for recording in &dataset.recordings {
        overview.findings.extend(info::left_out(recording)?);
    }
    overview.tables.retain(|table| table.name == "reports");
    let (mut tables, mut available) = (Vec::new(), Vec::new());
    for (kind, report) in reports {
        let (name, rows) = match kind {
            Kind::Profile => ("functions", 5),
            Kind::Mem => ("sources", 8),
            Kind::Counters if tables.is_empty() => ("totals", 12),
            _ => ("", 0),
        };
        tables.extend(
            report
                .table(name)
                .map(|table| Table { brief_rows: table.brief_rows.min(rows), ..table.clone() }),
        );
        overview
            .findings
            .extend(report.findings.into_iter().filter(|finding| finding.level != Level::Note));
        available.push(kind.name());
    }
    overview.findings.push(match available[..] {
        [] => Finding::notice(
            "This input has nothing for any report. `analyze info` says what it holds.",
        ),
        _ => Finding::note(format!(
            "For more: analyze {} INPUT, or analyze html INPUT -o FILE",
            available.join("|")
        )),
    });
    Finding::arrange(&mut overview.findings);
    tables.extend(overview.tables.into_iter().map(Table::hidden));
    Ok(Report { tables, ..overview })
}
