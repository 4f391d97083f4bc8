//! Where a recording goes, and what is never overwritten.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};

use pmulog_tests::{Recording, Run};

use crate::desk::{Desk, FAULTS, assert_says};
use crate::resolve::{faults, pages};

#[test]
fn files_are_private_and_new_unless_forced() {
    let Some(desk) = Desk::with(&[]) else { return };
    desk.shell("umask 0; $REC -- true; $REC -- true; echo precious > old.pmu; ln old.pmu link")
        .succeeds();
    assert_says(&desk.rec("-o old.pmu -- touch ran").fails(1), "exists: use --force");
    desk.rec("-o old.pmu --force -- ./missing").exits(127);
    assert!(fs::read(desk.path("old.pmu")).unwrap() == b"precious\n" && !desk.path("ran").exists());
    desk.rec("-o old.pmu --force -- true").succeeds();
    assert_eq!(fs::read(desk.path("link")).unwrap(), b"precious\n");
    assert_eq!(desk.recordings().len(), 3);
    for name in desk.recordings() {
        assert_eq!(desk.path(&name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(desk.open(&name).end.is_some());
    }
}

#[test]
fn another_users_symbolic_link_is_not_followed() {
    let Some(desk) = Desk::of_root_with(&[]) else { return };
    desk.shell("mkdir vault; echo precious > vault/file").succeeds();
    for (link, target) in [("file", "vault/file"), ("new", "vault/new"), ("folder", "vault")] {
        symlink(target, desk.path(link)).unwrap();
        lchown(desk.path(link), Some(65534), None).unwrap();
    }
    symlink("folder/new", desk.path("ours")).unwrap();
    for path in ["file", "new", "folder", "folder/new", "ours"] {
        let error = desk.rec(&format!("--force -o {path} -- true")).fails(1);
        assert_says(&error, "symbolic link that another user (uid 65534) made");
    }
    assert_eq!(desk.shell("ls vault; cat vault/file").succeeds(), "file\nprecious\n");
    desk.shell("ln -s vault trusted; $REC -o trusted/a.pmu -- true").succeeds();
    assert!(desk.open("vault/a.pmu").end.is_some());
}

#[test]
fn a_stream_holds_the_recording_and_nothing_of_the_commands_output() {
    let Some(desk) = Desk::with(&["trickle"]) else { return };
    let output = desk.rec(&format!("{FAULTS} -o - -- ./trickle 20")).exits(0);
    let recording = Recording::parse(&output.stdout);
    assert!(recording.end.is_some() && recording.unreadable_bytes == 0);
    assert_eq!(faults(&recording).len(), 20);
    assert_says(&String::from_utf8_lossy(&output.stderr), "done\n");
}

#[test]
fn a_closed_pipe_is_an_error_that_spares_the_command() {
    let Some(desk) = Desk::with(&["trickle"]) else { return };
    let script = format!("($REC {FAULTS} -o - -- ./trickle 600 || echo status $? >&2) | head -c 1");
    let errors = desk.shell(&script).fails(0);
    assert_says(&errors, "cannot write standard output: Broken pipe");
    assert!(errors.contains("done\n") && errors.ends_with("status 1\n"), "{errors}");
}

#[test]
fn a_file_that_cannot_grow_is_an_error_and_stays_readable() {
    let Some(desk) = Desk::with(&["trickle", "faults"]) else { return };
    let script = "./trickle 600; ./faults 50000; echo unharmed";
    let limited = format!("prlimit --fsize=30000 $REC {FAULTS} -o a.pmu -- sh -c '{script}'");
    let output = desk.shell(&limited).exits(1);
    assert_says(&String::from_utf8_lossy(&output.stderr), "cannot write a.pmu: File too large");
    assert_eq!(output.stdout, b"done\nunharmed\n");
    let recording = desk.open("a.pmu");
    assert!(recording.end.is_none() && pages(&recording).starts_with(&[0, 1, 2]));
}
