//! Logs as editors, terminals and mail leave them, and files that are no logs.

use std::path::PathBuf;

use pmulog_tests::{Run, analyze, corpus, report};

use crate::{file, log, read, said, total, totals};

/// One of each layout, and the start of the real logs where they are at hand.
fn samples() -> Vec<String> {
    let simulated = ["perf-4.4-de.txt", "perf-5.15-de.csv", "perf-6.14.json", "turbostat-2015.txt"]
        .map(|name| read(log(name)));
    let real = |name| corpus(name).map(|path: PathBuf| read(path));
    let tabbed = real("stat-logs/hperf-percpu-interval-tab-refcycles-l2.txt");
    let tabbed = tabbed.map(|text| {
        text.split_inclusive('\n').filter(|line| line.contains("\tCPU0\t")).take(42).collect()
    });
    simulated.into_iter().chain(tabbed).chain(real("turbostat/exporter-sample2.tsv")).collect()
}

#[test]
fn the_way_a_log_was_saved_makes_no_difference() {
    for text in samples() {
        let clean = report("counters", file(&text).path());
        let utf16 = |text: String| {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        let saved: [Vec<u8>; 6] = [
            format!("\u{feff}{}", text.replace('\n', "\r\n> ")).into(),
            utf16(text.replace('\n', "\r\n")),
            text.replace('\n', "\r").into(),
            format!(
                "Results of 3 March, 2 sockets\n$ sudo ./measure -n 5\n\n{}",
                text.replace('\n', "  \n\n")
            )
            .into(),
            text.replace('\t', "    ").replace('\n', "\x1b[0m\n").into(),
            text.split_inclusive('\n')
                .map(|line| line.split_whitespace().collect::<Vec<_>>().join("\u{a0}") + "\n")
                .collect::<String>()
                .into(),
        ];
        for bytes in saved {
            assert_eq!(
                report("counters", file(&bytes).path()),
                clean,
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

#[test]
fn a_cut_last_line_is_named_and_gives_no_wrong_value() {
    for text in samples() {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let is_row = |line: &&str| {
            !line.contains("sec\n")
                && !line.contains("elapsed")
                && !line.contains("stalled")
                && line.len() > 20
        };
        let last = lines.iter().rposition(is_row).unwrap();
        let (before, row) = (lines[..last].concat(), lines[last].trim_end());
        let [without, with] = [before.clone(), format!("{before}{row}\n")]
            .map(|text| report("counters", file(text).path()));
        let indent = row.len() - row.trim_start().len();
        for end in [1, 2, 3, 4, 5].map(|fifth| indent + (row.len() - indent) * fifth / 5) {
            let cut = report("counters", file(format!("{before}{}", &row[..end])).path());
            assert!(
                said(&cut).contains(&format!("line {}", last + 1)) || cut == with,
                "{}\n{}",
                &row[..end],
                said(&cut)
            );
            for total in totals(&cut) {
                assert!(
                    totals(&with).contains(&total) || totals(&without).contains(&total),
                    "{total:?} from {}",
                    &row[..end]
                );
            }
        }
    }
}

#[test]
fn what_a_spreadsheet_or_a_workload_added_changes_no_figure() {
    let totals = |text: &str| report("counters", file(text).path())["totals"].clone();
    let (plain, costs) = (read(log("perf-3.2.txt")), read(log("perf-smi-cost-6.1.csv")));
    for (clean, changed) in [
        (&plain[..], plain.replace("%]\n", "%] loaded (50%)\n")),
        (&costs, format!("{costs},,,,,,\n")),
        ("7000,,cycles,1234567,50.00,,\n", "\"7,000\",,cycles,\"1,234,567\",50.00,,\n".into()),
    ] {
        assert_eq!(totals(&changed), totals(clean), "{changed}");
    }
}

#[test]
fn a_row_with_a_spoilt_cell_is_left_out_and_named() {
    let turbostat = "CPU\tBusy%\tSMI\tCoreTmp\n0\t1.00\t2\t40\n1\t3.00\t2\t50\n";
    let costs = read(log("perf-smi-cost-6.1.csv"));
    for (text, event, rest) in [
        (turbostat.replace("0\t1.00\t2", "0\t1.00\t"), "SMI", 2.0),
        (turbostat.replace("0\t1.00", "working...0\t1.00"), "SMI", 2.0),
        (costs.replace("0.4", "n/a"), "SMI#", 16.0),
        (costs.replace("8,0.4", "8.0,4"), "SMI#", 16.0),
    ] {
        let found = report("counters", file(&text).path());
        assert_eq!(total(&found, event), Some(rest), "{text}");
        assert!(said(&found).contains("At line 2: looks like a row"), "{text}");
    }
}

#[test]
fn another_kind_of_file_gets_one_sentence() {
    let others = [
        "name,count,unit\n12,apples,kg\n7,,pears,3,4.50\n",
        " 12 main.rs\n 40 lib.rs\n 52 total\n",
        "12:00:01 CPU %usr %nice %sys\n12:00:02 all 1.00 0.00 2.00\n",
        "CPU MHz: 2400.000\nSMI count is read from an MSR\n",
        "{\"event\": \"click\", \"interval\": 3}\n",
        "\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
    ];
    let real = corpus("stat-logs/hperf-percpu-cpu_info.txt").map(read);
    for text in others.into_iter().chain(real.as_deref()) {
        let message = analyze().arg(file(text).path()).fails(1);
        assert!(
            message.contains("this is not a .pmu recording") && message.lines().count() == 1,
            "{text}: {message}"
        );
    }
    assert!(analyze().arg(file("").path()).fails(1).contains("empty"));
    assert!(analyze().arg(file(b"\x1f\x8b\x08\0").path()).fails(1).contains("gzip -dc"));
}
