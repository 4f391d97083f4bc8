//! Formats, exit statuses and manners.

use std::fs::{self, File};
use std::process::Stdio;

use pmulog_tests::simulate::scenarios;
use pmulog_tests::{Run, analyze, repository, table};
use serde_json::json;

use crate::counters::counted;
use crate::{Scratch, rows};

#[test]
fn a_name_stays_text_in_every_format_and_locale() {
    const AWKWARD: &str = "a \"b\",\nc\u{1b}[2J";
    let scratch = counted(&[(AWKWARD, &[[3, 400, 200]]), ("=1+1", &[[1, 400, 300]])]);
    let csv = scratch.analyze("counters --format csv").env("LC_ALL", "C").succeeds();
    assert_eq!(
        csv,
        scratch.analyze("counters --format csv").env("LC_ALL", "de_DE.UTF-8").succeeds()
    );
    let records: Vec<_> =
        csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!([&records[0][0], &records[0][1], &records[1][0]], [AWKWARD, "6", "'=1+1"]);
    assert_eq!(scratch.report("counters")["totals"][0]["event"], AWKWARD);
    assert!(!scratch.analyze("counters").succeeds().contains('\u{1b}'));
    scratch.analyze("counters --format parquet -o totals.parquet").succeeds();
    assert_eq!(
        table(scratch.directory.path(), "totals.parquet", &["event", "value"])[0],
        [json!(AWKWARD), json!(6.0)]
    );
}

#[test]
fn only_the_terminal_shortens() {
    let scratch = Scratch::of(&scenarios::server(32, 1.0, 0));
    assert!(scratch.analyze("freq").succeeds().contains("and 16 more"));
    assert_eq!(rows(&scratch.report("freq"), "cpus").len(), 32);
    for words in ["freq --format csv", "freq --table cpus"] {
        assert_eq!(scratch.analyze(words).succeeds().lines().count(), 33);
    }
    assert!(scratch.analyze("freq --table nothing").fails(1).contains("episodes"));
}

#[test]
fn exit_statuses_tell_usage_from_failure() {
    let scratch = Scratch::of(&scenarios::server(2, 1.0, 10));
    for wrong in
        ["freq --cpu x", "freq --from 2s --to 1s", "mem --source L9", "profile --by colour"]
    {
        scratch.analyze(wrong).exits(2);
    }
    assert!(scratch.analyze("freq --cpu 9").fails(1).contains("pass the filters"));
    assert!(scratch.analyze("profile -e cycles").fails(1).contains("cpu-clock"));
    assert!(scratch.analyze("branch").fails(1).contains("rec --branch"));
    let output = scratch.analyze("freq missing.pmu").exits(1);
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("missing.pmu")
            && !output.stdout.is_empty()
    );
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_is_quiet() {
    let scratch = Scratch::of(&scenarios::server(2, 1.0, 10));
    let piped = analyze()
        .args(["info", "-", "--format", "json"])
        .stdin(File::open(&scratch.file).unwrap())
        .json();
    assert_eq!(piped["summary"]["samples"], 10);
    for format in ["table", "json", "csv", "parquet"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            scratch
                .analyze(&format!("freq --format {format}"))
                .stdout(Stdio::from(writer))
                .fails(0),
            "",
            "{format}"
        );
    }
}

#[test]
fn a_report_never_replaces_a_recording() {
    let scratch = Scratch::of(&scenarios::server(2, 1.0, 10));
    let before = fs::read(&scratch.file).unwrap();
    fs::write(scratch.path("other.pmu"), &before).unwrap();
    for name in ["run.pmu", "other.pmu"] {
        assert!(scratch.analyze(&format!("freq -o {name}")).fails(1).contains("is not replaced"));
        assert!(fs::read(scratch.path(name)).unwrap() == before);
    }
}

#[test]
fn the_first_screen_puts_the_worst_first() {
    let screen = Scratch::of(&scenarios::server(16, 20.0, 1000)).analyze("").succeeds();
    let place =
        |words: &str| screen.find(words).unwrap_or_else(|| panic!("no {words} in {screen}"));
    assert!(
        place("SMIs in 20.0 s") < place("Clock:")
            && place("package-wide dip") < place("Wall time:")
    );
    assert!(screen.lines().count() <= 32, "{screen}");
}

#[test]
fn help_completions_the_manual_and_the_page_of_tables_are_current() {
    assert!(analyze().arg("--help").succeeds().contains("Examples:"));
    assert!(analyze().args(["completions", "bash"]).succeeds().contains("--fail-over"));
    assert!(analyze().arg("man").succeeds().contains(".TH analyze"));
    let page = fs::read_to_string(repository().join("docs/tables.md")).unwrap();
    assert!(
        page.ends_with(&(analyze().arg("tables").succeeds().trim_end().to_owned() + "\n")),
        "end docs/tables.md with `analyze tables`"
    );
}

#[test]
fn a_terminal_gets_colour_and_whole_words_even_if_it_has_no_size() {
    let Some(script) = pmulog_tests::tool("script") else { return };
    let scratch = Scratch::of(&scenarios::server(2, 1.0, 0));
    let line = format!(
        "'{}' freq '{}'",
        pmulog_tests::binary("analyze").display(),
        scratch.file.display()
    );
    let screen = std::process::Command::new(script)
        .args(["-qec", &line, "/dev/null"])
        .env_remove("NO_COLOR")
        .stdin(Stdio::null())
        .succeeds();
    assert!(screen.contains("\u{1b}[") && screen.contains("while busy"), "{screen}");
}
