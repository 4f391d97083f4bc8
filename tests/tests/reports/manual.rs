//! The commands of the walk-throughs run, and print what the page says.

use std::process::Command;

use pmulog_tests::{Fake, Run, binary, repository};

#[test]
fn the_walk_throughs_are_true() {
    let page = std::fs::read_to_string(repository().join("docs/walkthroughs.md")).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = format!(
        "{}:{}",
        binary("analyze").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let blocks = page.split("```console\n").skip(1).map(|block| block.split("```").next().unwrap());
    let (mut printed, mut checked) = (String::new(), 0);
    for line in blocks.flat_map(str::lines).filter(|line| *line != "…") {
        if let Some(script) = line.strip_prefix("$ ") {
            printed = Command::new("sh")
                .args(["-c", script])
                .env("PATH", &path)
                .current_dir(&directory)
                .succeeds();
        } else if let Some(words) = line.strip_prefix("# rec ") {
            assert!(
                Fake::skylake().plan(words)["events"]
                    .as_array()
                    .is_some_and(|events| !events.is_empty())
            );
        } else {
            assert!(printed.lines().any(|own| own == line), "no `{line}` in\n{printed}");
            checked += 1;
        }
    }
    assert!(checked >= 10);
}
