//! What `perf stat` prints: real logs, the real perf in several locales, and other releases.

use std::process::Command;

use pmulog_tests::{Run, analyze, corpus, perf, report, table, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_close, assert_totals, convert, file, log, read, rows, said, total, totals};

/// Adds up the value of each event, in the order of their first rows.
fn sums<'a>(rows: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<(&'a str, Option<f64>)> {
    let mut sums: Vec<(&str, Option<f64>)> = Vec::new();
    for (event, value) in rows {
        let at = sums.iter().position(|sum| sum.0 == event).unwrap_or(sums.len());
        sums.resize(sums.len().max(at + 1), (event, None));
        if let Ok(value) = value.replace(',', "").parse::<f64>() {
            *sums[at].1.get_or_insert(0.0) += value;
        }
    }
    sums
}

/// The sums of `-x` output whose values are in one column.
pub fn column_sums(text: &str, separator: char, column: usize) -> Vec<(&str, Option<f64>)> {
    let rows = text.lines().map(|line| line.split(separator).collect::<Vec<_>>());
    sums(rows.filter(|row| row.len() > column + 2).map(|row| (row[column + 2], row[column])))
}

fn counters(text: &str) -> Value {
    report("counters", file(text).path())
}

fn coverage(report: &Value) -> Value {
    let rounded = |row: &Value| {
        row["coverage_percent"].as_f64().map(|percent| (percent * 100.0).round() / 100.0)
    };
    rows(report, "totals").iter().map(rounded).collect()
}

#[test]
fn real_logs_give_the_sums_of_their_rows() {
    let Some(logs) = corpus("stat-logs") else { return };
    for (name, separator) in [
        ("hperf-percpu-interval-csv-arm64.txt", ','),
        ("hperf-percpu-interval-tab-refcycles-l2.txt", '\t'),
    ] {
        let path = logs.join(name);
        assert_totals(&report("counters", &path), &column_sums(&read(&path), separator, 2), name);
    }
    let path = logs.join("interval-llc-notcounted.txt");
    let (text, found) = (read(&path), report("counters", &path));
    let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let rows = rows.filter(|words| words.last().is_some_and(|last| last.starts_with("LLC-")));
    assert_totals(
        &found,
        &sums(rows.map(|words| (words[words.len() - 1], words[1]))),
        "the plain log",
    );
    assert_eq!(report("info", &path)["summary"]["complete"], true);
}

#[test]
fn a_real_log_feeds_the_other_reports() {
    let Some(path) = corpus("stat-logs/hperf-percpu-interval-tab-refcycles-l2.txt") else { return };
    let of_cpu: String = read(&path)
        .lines()
        .filter(|line| line.contains("\tCPU7\t"))
        .map(|line| format!("{line}\n"))
        .collect();
    let sums = column_sums(&of_cpu, '\t', 2);
    let sum = |event| sums.iter().find(|sum| sum.0 == event).unwrap().1.unwrap();
    let (tsc, reference) = (sum("msr/tsc/"), sum("ref-cycles:D"));
    let busy_mhz = tsc / sum("cpu-clock") / 1e3 * sum("cycles:D") / reference;
    let cpu = &report("freq", &path)["cpus"][7];
    assert!(
        (cpu["busy_mhz"].as_f64().unwrap() / busy_mhz - 1.0).abs() < 0.002,
        "{cpu}, not {busy_mhz}"
    );
    assert!(
        (cpu["busy_percent"].as_f64().unwrap() / (100.0 * reference / tsc) - 1.0).abs() < 0.02,
        "{cpu}"
    );

    // A raw code means nothing until the processor is known.
    analyze().arg("cache").arg(&path).fails(1);
    assert!(report("cache --cpu-id GenuineIntel-6-6A-6", &path).to_string().contains("r01d1"));
}

/// perf prints one recording of counts in each way, so every log must give the same totals.
#[test]
fn the_real_perf_is_read_in_every_locale_and_layout() {
    let (Some(perf), Some(localedef)) = (perf(), tool("localedef")) else { return };
    let directory = TempDir::new().unwrap();
    let locales = [
        ("de_DE", "ISO-8859-1"),
        ("en_IN", "ISO-8859-1"),
        ("fr_FR", "ISO-8859-1"),
        ("de_CH", "UTF-8"),
    ];
    for (locale, charset) in locales {
        // Without the rules of sorting, which take seconds to compile.
        let source = file(format!("LC_NUMERIC\ncopy \"{locale}\"\nEND LC_NUMERIC\n"));
        let mut command = Command::new(&localedef);
        command
            .args(["-c", "-f", charset, "-i"])
            .arg(source.path())
            .arg(directory.path().join(locale))
            .exits(1);
    }
    let stat = |locale: &str, options: &str| {
        let mut command = Command::new(&perf);
        command
            .current_dir(&directory)
            .env("LOCPATH", directory.path())
            .env_remove("LC_ALL")
            .env("LANG", "C")
            .env("LC_NUMERIC", locale);
        command.arg("stat").args(options.split_whitespace()).exits(0).stderr
    };
    let layouts = ["", "-x,", "-x;", "-j", r"-x\t", "-x:", "-x||"];
    let groupings = ["", "-A", "--per-core", "--per-socket"];
    for (turn, interval) in ["", "-I 20"].into_iter().enumerate() {
        stat(
            "C",
            &format!(
                "record -o counts -a -e task-clock,faults,cs,faults:u {interval} dd if=/dev/zero of=/dev/null bs=30M count=4"
            ),
        );
        let plain = String::from_utf8(stat("C", "-x, report -i counts")).unwrap();
        let expected = column_sums(&plain, ',', turn);
        assert_eq!(expected.len(), 4, "{plain}");
        for (at, layout) in layouts.iter().flat_map(|layout| [layout; 2]).enumerate() {
            let (locale, grouping) =
                (locales[(at + 2 * turn) % 4].0, groupings[(at / 2 + at + turn) % 4]);
            let text = stat(locale, &format!("{layout} report -i counts {grouping}"));
            let (found, what) =
                (report("counters", file(&text).path()), String::from_utf8_lossy(&text));
            assert!(!said(&found).contains("line "), "{found}\n{what}");
            assert_totals(&json!({"totals": rows(&found, "totals")[1..]}), &expected[1..], &what);
            // Each row of milliseconds is rounded.
            let rounding = 0.01 * what.lines().count() as f64;
            assert!(
                (totals(&found)[0].1.unwrap() - expected[0].1.unwrap()).abs() <= rounding,
                "{what}"
            );
        }
    }
    assert!(String::from_utf8_lossy(&stat("de_DE", "-e task-clock true")).contains(" 0,"));
}

#[test]
fn the_real_perf_is_read_with_repeats_threads_summaries_and_appended_runs() {
    let Some(perf) = perf() else { return };
    let stat = |options: &str| {
        let mut command = Command::new(&perf);
        command
            .env("LC_ALL", "C")
            .args(["stat", "-x;", "-e", "faults,cs"])
            .args(options.split(' '));
        String::from_utf8(command.exits(0).stderr).unwrap()
    };
    let threads = format!("--per-thread -p {} sleep 0.01", std::process::id());
    for (text, column) in [
        (stat("-r 3 true"), 0),
        (stat(&threads), 1),
        (stat("true") + &stat("ls") + &stat("true"), 0),
    ] {
        assert_totals(&counters(&text), &column_sums(&text, ';', column), &text);
    }
    let text = stat("-a -I 10 --summary sleep 0.03");
    let summary = &text[text.find("summary").unwrap()..];
    assert_totals(&counters(&text), &column_sums(summary, ';', 1), &text);
}

#[test]
fn other_releases_are_read() {
    let check = |name: &str, expected: &[(&str, Option<f64>)], covered: Value| {
        let found = report("counters", log(name));
        assert_totals(&found, expected, name);
        assert_eq!(coverage(&found), covered, "{name}");
        assert!(!said(&found).contains("line "), "{found}");
    };
    let (clock, cycles) = (("task-clock", Some(1003.518237)), ("cycles", Some(3_200_000_111.0)));
    let rest = [("stalled-cycles-backend", None), ("instructions", Some(4_100_000_222.0))];
    check(
        "perf-3.2.txt",
        &[clock, ("CPU-migrations", Some(4.0)), cycles, rest[0], rest[1]],
        json!([100.0, 100.0, 83.33, null, 66.67]),
    );
    check("perf-3.10.csv", &[clock, cycles, ("instructions", None)], json!([null, null, null]));
    check(
        "perf-3.19.csv",
        &[("cycles", Some(3000.0)), ("power/energy-pkg/", Some(3.25))],
        json!([null, null]),
    );
    check(
        "perf-4.4-de.txt",
        &[
            ("task-clock", Some(0.812345)),
            ("cycles", Some(2_640_405.0)),
            ("branch-misses", Some(1234.0)),
            ("LLC-loads", None),
        ],
        json!([100.0, 49.99, 100.0, 0.0]),
    );
    check(
        "perf-5.4-in.txt",
        &[
            ("cpu-clock", Some(8000.4)),
            ("cycles", Some(2_937_089.0)),
            ("msr/smi/", Some(280.0)),
            ("power/energy-pkg/", Some(12.5)),
        ],
        json!([100.0, 100.0, 100.0, 100.0]),
    );
    check(
        "perf-5.15-de.csv",
        &[
            ("cpu-clock", Some(4000.5)),
            ("cpu/event=0xd1,umask=0x1/", Some(10_000.0)),
            ("instructions", Some(1000.0)),
        ],
        json!([100.0, 50.0, 100.0]),
    );
    check(
        "perf-6.8-hybrid.txt",
        &[
            ("task-clock", Some(0.81)),
            ("cpu_atom/cycles/", Some(1.5e6)),
            ("cpu_core/cycles/", Some(2.5e6)),
        ],
        json!([100.0, 30.0, 70.0]),
    );
    check(
        "perf-6.14.json",
        &[("msr/smi/", Some(12.0)), ("cycles", Some(8000.0))],
        json!([100.0, 50.0]),
    );
    check(
        "perf-cgroups.csv",
        &[("cycles in web", Some(700.0)), ("cycles in batch", Some(50.0))],
        json!([100.0, 100.0]),
    );
}

#[test]
fn a_task_has_the_clock_speed_that_perf_printed() {
    let busy_mhz = report("freq", log("perf-3.2.txt"))["summary"]["busy_mhz"].as_f64();
    assert_eq!(busy_mhz.map(f64::round), Some(3189.0));
    // 30% of its time at 1.852 GHz, and 70% at 3.086.
    let busy_mhz = report("freq", log("perf-6.8-hybrid.txt"))["summary"]["busy_mhz"].as_f64();
    assert_eq!(busy_mhz.map(f64::round), Some(2716.0));
}

#[test]
fn smis_are_counted_once_however_perf_summed_them() {
    assert_eq!(total(&report("counters", log("perf-smi-cost-4.18.txt")), "SMI#"), Some(4.0));
    for (name, count) in [
        ("perf-smi-cost-4.18.txt", 4),
        ("perf-5.4-in.txt", 35),
        ("perf-6.14.json", 3),
        ("perf-smi-cost-5.4.txt", 3),
        ("perf-smi-cost-6.1.csv", 5),
        ("perf-smi-cost-6.1.json", 5),
        ("perf-smi-cost-6.12.csv", 35),
    ] {
        assert_eq!(report("smi", log(name))["summary"]["smi_count"], count, "{name}");
    }
    assert_close(
        report("smi", log("perf-smi-cost-6.12.csv"))["summary"]["perf_smi_percent"].as_f64(),
        Some(1.5),
        "the cost",
    );
}

#[test]
fn unnamed_metrics_are_read_only_where_they_are_surely_those_of_smi_cost() {
    for text in [
        "# started on Mon Jan  4 15:44:06 2027\n\n\n0.1,4,,\n",
        "$ perf stat --smi-cost -x, -a sleep 1\n\n0.1,4,,\n",
        "socket,cpus\nS0;2;0.1;4;;\n",
        " time,\n     1.000500000\t0.1\t4\t\t\n",
    ] {
        assert_eq!(total(&counters(text), "SMI#"), Some(4.0), "{text}");
    }
    let refusal = |text| analyze().arg("info").arg(file(text).path()).fails(1);
    assert!(refusal("\n0.1,4,,\n").contains("line 2 does not say what its numbers are"));
    // Other metrics, which perf 6.1 does not name either.
    refusal(" time,\n     1.000500000,1.25,4,\n");
    refusal(" time,\n     1.000500000,12.5,40.1,7.4,40.0,\n");
}

#[test]
fn a_sum_that_lacks_a_thread_which_ran_says_so() {
    let with = |percent| {
        counters(&format!(
            "web-7,500,,cycles,5000000,100.00,,\nweb-8,<not counted>,,cycles,0,{percent},,\n"
        ))
    };
    let (slept, missed) = (with("100.00"), with("0.00"));
    assert_eq!([total(&slept, "cycles"), total(&missed, "cycles")], [Some(500.0); 2]);
    assert!(!said(&slept).contains("too small") && said(&missed).contains("too small"));
}

#[test]
fn an_event_counted_twice_has_two_rows() {
    let twice = counters("100,,cycles,5000000,100.00,,\n101,,cycles,5000000,100.00,,\n");
    assert_eq!(totals(&twice), [("cycles", Some(100.0)), ("cycles", Some(101.0))]);
    let rerun = counters("100,,cycles,5000000,100.00,,\n101,,cycles,5100000,100.00,,\n");
    assert_eq!(totals(&rerun), [("cycles", Some(201.0))]);
    assert!(said(&rerun).contains("2 runs"));
}

#[test]
fn appended_runs_are_one_recording_only_if_they_are_alike() {
    let [first, other] = ["perf-3.2.txt", "perf-5.4-in.txt"].map(|name| read(log(name)));
    let appended = file([&first[..], &other, &first].concat());
    let runs = table(convert(appended.path()).path(), "recordings", &["target", "end_ns"]);
    assert_eq!(
        json!(runs),
        json!([["'./solver big.in'", 2_010_000_000], ["all CPUs", 1_000_050_000]])
    );
    assert_eq!(total(&report("counters", appended.path()), "instructions"), Some(8_200_000_444.0));
    let timed =
        read(log("perf-6.14.json")) + &read(log("perf-6.14.json")).replace("0.5000", "0.2500");
    assert_eq!(counters(&timed)["summary"]["duration_s"], 0.75);
}

#[test]
fn the_workloads_output_is_not_counted() {
    let found = counters(
        "$ perf stat -I 1000 -e cycles ./solve 10\n\
         #           time             counts unit events\n\
         500 cycles\n     1.000100000              1,000      cycles\n\
         step 1.5 of 3 took 0.123456789 s\n\
         working...     2.000200000              2,000      cycles\n\
         3.000300000 I0509 loading layer 3\n              30      cycles\n\
         4.000400000                  4      done\nall done\ncycles   I0509 layer 4\n\
         5.000500000                500      cycles      bye\n",
    );
    assert_eq!(totals(&found), [("cycles", Some(3534.0))]);
    assert!(!said(&found).contains("line "), "{found}");
    let glued = counters("done7,,cs,5000000,100.00,,\n9,,faults,5000000,100.00,,\n");
    assert!(said(&glued).contains("line 1"), "{glued}");
}

#[test]
fn an_impossible_count_becomes_a_gap() {
    let row =
        |second, value| format!("{second}.000000000,CPU0,{value},,cycles,1000000000,100.00,,\n");
    let log = file([row(1, 5u64), row(2, u64::MAX - 9), row(3, (1 << 48) - 7), row(4, 6)].concat());
    let found = report("counters", log.path());
    assert_eq!(total(&found, "cycles"), Some(11.0));
    assert!(said(&found).contains("line 2, line 3"), "{found}");
    let gaps = table(convert(log.path()).path(), "gaps", &["start_ns", "end_ns"]);
    assert_eq!(gaps, [[1_000_000_000u64, 2_000_000_000], [2_000_000_000, 3_000_000_000]]);
}

#[test]
fn metrics_alone_are_explained() {
    let log = file(
        " Performance counter stats for 'ls':\n\n  GHz  insn per cycle\n  3.1  1.20\n\n 0.1 seconds time elapsed\n",
    );
    assert!(analyze().arg("counters").arg(log.path()).fails(1).contains("--no-metric-only"));
}
