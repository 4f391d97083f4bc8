//! What `cargo package` ships.

use std::process::Command;

use pmulog_tests::{Run, repository};

#[test]
fn each_package_holds_its_data_files_and_the_licences() {
    for (package, data) in [
        ("format", "src/catalog/events.toml"),
        ("record", "src/main.rs"),
        ("analyze", "src/html/assets/main.js"),
    ] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["package", "--list", "--allow-dirty"]).current_dir(repository().join(package));
        let listed = cargo.succeeds();
        for file in [data, "LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            assert!(listed.lines().any(|line| line == file), "{package} lacks {file}");
        }
    }
}
