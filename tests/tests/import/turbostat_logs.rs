//! What turbostat prints: real logs, and other releases and column sets.

use std::collections::BTreeMap;

use pmulog_tests::{Run, analyze, corpus, report, table};
use serde_json::{Value, json};

use crate::{assert_close, convert, file, log, read, rows, said, total};

/// The rows of CPUs, each by the names in the header above it.
fn cpu_rows(text: &str) -> Vec<BTreeMap<&str, f64>> {
    let (mut header, mut rows) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let cells: Vec<&str> = line.split_whitespace().collect();
        if cells.contains(&"Bzy_MHz") {
            header = cells;
        } else if !header.is_empty() && !cells.contains(&"-") {
            rows.push(
                header
                    .iter()
                    .copied()
                    .zip(cells.iter().map(|cell| cell.parse().unwrap()))
                    .collect(),
            );
        }
    }
    rows
}

fn speeds(report: &Value) -> Value {
    let of_cpu = |row: &Value| {
        json!([
            row["cpu"],
            row["busy_percent"].as_f64().map(f64::round),
            row["busy_mhz"].as_f64().map(f64::round)
        ])
    };
    rows(report, "cpus").iter().map(of_cpu).collect()
}

#[test]
fn real_logs_give_turbostats_own_figures() {
    let Some(logs) = corpus("turbostat") else { return };
    for path in logs.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (text, name) = (read(&path), path.display());
        let logged = cpu_rows(&text);
        let counters = report("counters", &path);
        assert!(!said(&counters).contains("line "), "{name}: {}", said(&counters));
        for total in rows(&counters, "totals") {
            let values: Vec<f64> = logged
                .iter()
                .filter_map(|row| row.get(total["event"].as_str().unwrap()).copied())
                .collect();
            let divisor = if total["status"] == "mean" { values.len() } else { 1 };
            assert_close(
                total["value"].as_f64(),
                Some(values.iter().sum::<f64>() / divisor as f64),
                &format!("{total} in {name}"),
            );
        }

        let freq = report("freq", &path);
        let cpus: std::collections::BTreeSet<_> =
            logged.iter().map(|row| row["CPU"] as u64).collect();
        assert!(
            rows(&freq, "cpus").iter().map(|row| row["cpu"].as_u64().unwrap()).eq(cpus),
            "{name}"
        );
        for cpu in rows(&freq, "cpus") {
            let own: Vec<_> =
                logged.iter().filter(|row| row["CPU"] == cpu["cpu"].as_f64().unwrap()).collect();
            let sum = |of: &dyn Fn(&BTreeMap<&str, f64>) -> f64| {
                own.iter().map(|row| of(row)).sum::<f64>()
            };
            let (busy, intervals) = (sum(&|row| row["Busy%"]), own.len() as f64);
            let mut expected = vec![
                ("busy_percent", busy / intervals),
                ("avg_mhz", sum(&|row| row["Avg_MHz"]) / intervals),
            ];
            match own[..] {
                [only] => expected.push(("busy_mhz", only["Bzy_MHz"])),
                _ if busy > 0.0 => {
                    expected.push(("busy_mhz", sum(&|row| row["Bzy_MHz"] * row["Busy%"]) / busy))
                }
                _ => {}
            }
            // Intervals differ a little in length, and so in weight.
            let tolerance = if own.len() == 1 { 1e-9 } else { 0.01 };
            for (key, expected) in expected {
                let is_near = cpu[key]
                    .as_f64()
                    .is_some_and(|found| (found - expected).abs() <= tolerance * expected);
                assert!(is_near, "{key} is not {expected} in {cpu} of {name}");
            }
        }
    }
}

#[test]
fn smis_are_one_cpus_count_and_have_no_cost() {
    let Some(path) = corpus("turbostat/exporter-sandy-bridge.tsv") else { return };
    for words in ["smi", "smi --interval 5s"] {
        let summary = &report(words, &path)["summary"];
        assert_eq!(
            json!([summary["smi_count"], summary["smm_percent"], summary["max_us"]]),
            json!([3, null, null])
        );
    }
}

#[test]
fn the_preamble_describes_the_machine() {
    let Some(path) = corpus("turbostat/statscollect-adl0.txt") else { return };
    let found = table(
        convert(&path).path(),
        "recordings",
        &["cpu_id", "microcode", "governor", "interval_ns"],
    );
    assert_eq!(
        json!(found),
        json!([["GenuineIntel-6-9A-3", "0x423", "powersave", 5_000_000_000u64]])
    );
}

#[test]
fn other_releases_are_read() {
    for name in ["turbostat-2013.txt", "turbostat-2015.txt", "turbostat-2025.txt"] {
        assert_eq!(
            speeds(&report("freq", log(name))),
            json!([[0, 10.0, 1500.0], [1, 50.0, 3300.0]]),
            "{name}"
        );
        let summary = &report("smi", log(name))["summary"];
        assert_eq!(json!([summary["smi_count"], summary["duration_s"]]), json!([2, 2]), "{name}");
    }
    let counters = report("counters", log("turbostat-2025.txt"));
    assert_eq!(
        ["IRQ", "PkgWatt", "SysWatt"].map(|event| total(&counters, event)),
        [30.0, 20.5, 41.0].map(Some)
    );
}

#[test]
fn summaries_are_not_cpus() {
    let path = log("turbostat-summary.txt");
    let counters = report("counters", &path);
    assert_eq!(
        (total(&counters, "IRQ"), &counters["summary"]["duration_s"]),
        (Some(1500.0), &json!(6))
    );
    let freq = report("freq", &path);
    assert_eq!(speeds(&freq), json!([]));
    assert_close(freq["summary"]["busy_mhz"].as_f64(), Some(2500.0), "the speed");

    // Without times, only arithmetic tells these from the rows of one interval.
    let untimed: String =
        read(&path).lines().map(|line| format!("{}\n", line.split_once('\t').unwrap().1)).collect();
    assert_eq!(
        report("counters --interval 2s", file(untimed).path())["summary"]["duration_s"],
        6.0
    );
    assert_eq!(report("smi", log("turbostat-no-cpu.txt"))["summary"]["smi_count"], 2);

    let old =
        file("Avg_MHz   %Busy Bzy_MHz TSC_MHz     SMI\n    809   38.88    2082    3411       0\n");
    assert_eq!(total(&report("counters", old.path()), "SMI"), None);
}

#[test]
fn a_missing_interval_is_asked_for() {
    let log = file("CPU\tBusy%\tSMI\n-\t1.00\t4\n0\t1.00\t4\n".repeat(3));
    let untimed = report("smi", log.path());
    assert!(said(&untimed).contains("--interval"));
    assert_eq!(
        json!([untimed["summary"]["smi_count"], untimed["summary"]["smis_per_s"]]),
        json!([12, null])
    );
    let timed = report("smi --interval 2s", log.path());
    assert!(!said(&timed).contains("--interval"));
    assert_eq!(timed["summary"]["smis_per_s"], 2.0);
}

#[test]
fn a_wrap_is_mended_and_a_reset_is_a_gap() {
    let rows =
        [7, 5 - (1i64 << 32), 9 - (1 << 48), -1000].map(|count| format!("0\t1.00\t{count}\n"));
    let log = file(format!("CPU\tBusy%\tIRQ\n{}", rows.concat()));
    let found = report("counters --interval 1s", log.path());
    assert_eq!(total(&found, "IRQ"), Some(21.0));
    assert!(said(&found).contains("line 5"), "{found}");
}

#[test]
fn the_time_between_two_runs_is_not_an_interval() {
    let row = |second: u32| format!("{}.000000\t0\t1.00\t1\n", 1_700_000_000 + second);
    let log = file(format!(
        "Time_Of_Day_Seconds\tCPU\tBusy%\tSMI\n{}",
        [0, 1, 1000, 1001].map(row).concat()
    ));
    assert_eq!(report("smi", log.path())["summary"]["smis_per_s"], 1.0);
}

#[test]
fn a_wrapped_log_is_refused() {
    let log = file("Core CPU Busy% Bzy_MHz\nCPU%c6 PkgWatt\n- - 1.00 1000\n90.00 5.00\n");
    assert!(analyze().arg("freq").arg(log.path()).fails(1).contains("line 2"));
}

#[test]
fn a_row_without_its_time_is_not_read_with_shifted_cells() {
    let log = file(
        "Time_Of_Day_Seconds\tCPU\tAvg_MHz\tBusy%\tBzy_MHz\tPkgTmp\n\
         1798970400.000000\t0\t1500\t50.00\t3000\t40\n\
         \t1\t1000\t50\t2000\t40\n\
         1798970401.000000\t0\t1500\t50.00\t3000\t40\n",
    );
    let freq = report("freq", log.path());
    assert!(rows(&freq, "cpus").len() == 1 && said(&freq).contains("line 3"), "{freq:#}");
}
