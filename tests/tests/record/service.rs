//! The systemd unit grants enough.

use pmulog_format::symbols::KERNEL;
use pmulog_tests::{Run, repository, skip};

use crate::desk::{Desk, Running};

fn setting(name: &str) -> String {
    let unit = std::fs::read_to_string(repository().join("packaging/pmulog.service")).unwrap();
    unit.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
}

#[test]
fn its_command_records_and_names_everything_with_its_capabilities_alone() {
    let Some(desk) = Desk::of_root_with(&["gaps"]) else { return };
    let list = setting("AmbientCapabilities").to_lowercase().replace("cap_", "+").replace(' ', ",");
    let unprivileged = format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps {list} --ambient-caps {list}"
    );
    let may_record =
        format!("{unprivileged} true && [ $(cat /proc/sys/kernel/perf_event_paranoid) -le 2 ]");
    if !desk.shell(&may_record).status().unwrap().success() {
        return skip("needs these capabilities, and a kernel.perf_event_paranoid of at most 2");
    }
    desk.shell("chmod 755 .; chmod 700 gaps; mkdir state; chown 65534 state; cp $REC rec")
        .succeeds();
    let _roots_own = Running::new(&mut desk.shell("exec ./gaps 200000"));
    let command = setting("ExecStart").replace("/usr/local/bin/", "./");
    let environment = format!("export {} STATE_DIRECTORY=state", setting("Environment"));
    let in_kernel = "dd if=/dev/zero of=/dev/null bs=1M count=10000";
    desk.shell(&format!("{environment}; {unprivileged} {command} -F 999 -g -a -- {in_kernel}"))
        .succeeds();
    let recording = desk.open(desk.shell("ls state/*-000001.pmu").succeeds().trim());
    assert_eq!(recording.checkpoints[0].target, "all CPUs");
    assert!(
        recording.names_in("/gaps").contains(&"spin") && !recording.names_in(KERNEL).is_empty()
    );
}
