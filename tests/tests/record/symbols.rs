//! Names travel with the recording, and are those of the very build that ran.

use std::collections::BTreeSet;
use std::io::Write;

use pmulog_format::chunk::{Detail, Field};
use pmulog_format::symbols::KERNEL;
use pmulog_tests::{Recording, Run, compile, perf, skip};

use crate::desk::{Desk, FAULTS, Running};
use crate::resolve::{faults, function, remarks};

/// Builds `named` as `name`, with a function of that name.
fn build(desk: &Desk, name: &str, flags: &[&str]) {
    let program =
        compile("named", &desk.path(""), &[&[&*format!("-DWORK={name}")], flags].concat());
    std::fs::rename(program, desk.path(name)).unwrap();
}

fn functions(recording: &Recording) -> Vec<Option<&str>> {
    faults(recording).iter().map(|fault| function(recording, fault)).collect()
}

/// Keeps the command that follows alive until the process `$recorder` holds `count` files whose
/// paths have this part.
fn until_held(count: u32, part: &str) -> String {
    let held = format!("[ $(ls -l /proc/$recorder/fd 2>&1 | grep -c {part}) -ge {count} ]");
    format!("for try in $(seq 1000); do {held} && break; sleep 0.05; done |")
}

#[test]
fn only_the_functions_and_data_that_were_sampled_are_named() {
    let Some(desk) = Desk::with(&[]) else { return };
    for flags in [&["-pie", "-fPIE"][..], &["-no-pie"], &["-static"]] {
        build(&desk, "first", flags);
        let recording = desk.record(&format!("{FAULTS} -- ./first"));
        assert_eq!(functions(&recording), [Some("first")], "{flags:?}");
        let names = recording.names_in("/first");
        assert!(names.contains(&"zeroed_table") && names.contains(&"filled_table"), "{names:?}");
    }
    assert!(
        !desk.record("-e page-faults -c 1 -- ./first").names_in("/first").contains(&"never_called")
    );
    assert_eq!(desk.record(&format!("{FAULTS} --no-symbols -- ./first")).symbols, []);
}

/// Runs a script on two builds, `first` and `second`, in each way that can tell them apart: by
/// the kernel's build ids, by those in the files, and without any.
fn with_two_builds(script: &str, check: impl Fn(&Recording)) {
    let Some(desk) = Desk::with(&[]) else { return };
    for (build_id, attaches) in [("sha1", false), ("sha1", true), ("none", false)] {
        println!("build id {build_id}, attached: {attaches}");
        let flag = format!("-Wl,--build-id={build_id}");
        ["first", "second"].iter().for_each(|name| build(&desk, name, &[&flag]));
        if attaches {
            let mut shell = Running::new(&mut desk.shell(&format!("read recorder; {script}")));
            let rec = desk.start("attached.pmu", &format!("{FAULTS} -p {}", shell.0.id()));
            writeln!(shell.0.stdin.as_mut().unwrap(), "{}", rec.0.id()).unwrap();
            assert_eq!((shell.finish(), rec.finish()), (Some(0), Some(0)));
            check(&desk.open("attached.pmu"));
        } else {
            check(&desk.record(&format!("{FAULTS} -- sh -c 'recorder=$PPID; {script}'")));
        }
    }
}

#[test]
fn a_binary_that_is_replaced_or_deleted_keeps_its_own_names() {
    let [one, both] = [1, 2].map(|count| until_held(count, "/app"));
    let script = format!("mv first app; {one} ./app; mv second app; {both} ./app; rm app");
    with_two_builds(&script, |recording| {
        assert_eq!(functions(recording), [Some("first"), Some("second")]);
        let identities = recording.sideband.iter().filter_map(|row| match &row.detail {
            Detail::Map(map) if map.path.ends_with("/app") => Some((&map.build_id, map.inode)),
            _ => None,
        });
        assert_eq!(identities.collect::<BTreeSet<_>>().len(), 2, "code and data are of one file");
    });
}

#[test]
fn a_binary_that_is_overwritten_in_place_never_gets_the_new_builds_names() {
    let [one, both] = [1, 2].map(|count| until_held(count, "/first"));
    with_two_builds(&format!("{one} ./first; cat second > first; {both} ./first"), |it| {
        assert!(matches!(functions(it)[..], [None, None | Some("second")]), "{:?}", functions(it));
        let has_build_ids =
            it.symbols.iter().any(|it| it.path.ends_with("/first") && !it.build_id.is_empty());
        assert_eq!(functions(it)[1].is_some(), has_build_ids);
        assert!(remarks(it).iter().any(|remark| remark.1.contains("/first were not stored")));
    });
}

#[test]
fn a_binary_that_is_overwritten_before_the_recorder_looks_never_gets_the_new_builds_names() {
    let Some(desk) = Desk::with(&[]) else { return };
    for (build_id, second) in [("sha1", Some("second")), ("none", None)] {
        let flag = format!("-Wl,--build-id={build_id}");
        ["first", "second"].iter().for_each(|name| build(&desk, name, &[&flag]));
        let script = "cat; ./first; cat second > first; sleep 0.1; ./first";
        let shell = Running::new(&mut desk.shell(script));
        let name = format!("{build_id}.pmu");
        let rec = desk.start(&name, &format!("{FAULTS} -p {}", shell.0.id()));
        rec.signal(libc::SIGSTOP);
        assert_eq!(shell.finish(), Some(0));
        rec.signal(libc::SIGCONT);
        assert_eq!(rec.finish(), Some(0));
        assert_eq!(functions(&desk.open(&name)), [None, second], "{build_id}");
    }
}

/// On some kernels, asking for build ids corrupts the records of whoever else follows the command.
#[test]
fn a_perf_that_records_the_recorder_is_unharmed() {
    let Some((desk, perf)) = Desk::with(&[]).zip(perf()) else { return };
    build(&desk, "first", &[]);
    let outer = format!("HOME=. {} record --no-bpf-event -e page-faults -c 1 --", perf.display());
    let script = format!("recorder=$PPID; {} ./first", until_held(1, "/first"));
    desk.shell(&format!("{outer} $REC {FAULTS} -o a.pmu -- sh -c '{script}'")).succeeds();
    let recording = desk.open("a.pmu");
    assert!(!recording.asks_for_build_ids());
    assert_eq!(functions(&recording), [Some("first")]);
}

#[test]
fn a_process_whose_binary_went_before_the_recording_began_is_named() {
    let Some(desk) = Desk::with(&["faults"]) else { return };
    let mut process = Running::new(&mut desk.shell("exec ./faults 1 1 wait"));
    process.line();
    std::fs::remove_file(desk.path("faults")).unwrap();
    let rec = desk.start("a.pmu", &format!("{FAULTS} -p {}", process.0.id()));
    assert_eq!((process.finish(), rec.finish()), (Some(0), Some(0)));
    assert_eq!(functions(&desk.open("a.pmu")), [Some("touch_pages")]);
}

#[test]
fn a_containers_files_are_named_and_not_the_hosts_of_the_same_path() {
    let Some(desk) = Desk::of_root_with(&[]) else { return };
    if !desk.shell("unshare -mpf true").status().unwrap().success() {
        return skip("needs the right to make namespaces");
    }
    ["host", "inner"].iter().for_each(|name| build(&desk, name, &["-static"]));
    desk.shell("mkdir -p root/tmp root$PWD; mv host app; mv inner root$PWD/app").succeeds();
    let container = "unshare -mpf chroot root $PWD/app";
    let [app, list] = ["/app", "/perf-1.map"].map(|part| until_held(1, part));
    let script = format!("{app} {container} & {list} {container} jit; wait; rm -r root");
    let recording = desk.record(&format!("{FAULTS} -- sh -c 'recorder=$PPID; {script}'"));
    let mut functions = functions(&recording);
    functions.sort();
    assert_eq!(functions, [Some("Jit::made at run time"), Some("inner")]);
}

#[test]
fn a_jits_code_is_named_from_its_list() {
    let Some(desk) = Desk::with(&[]) else { return };
    build(&desk, "first", &[]);
    let recording = desk.record(&format!("{FAULTS} -- ./first jit"));
    std::fs::remove_file(format!("/tmp/perf-{}.map", faults(&recording)[0].pid)).unwrap();
    assert_eq!(functions(&recording), [Some("Jit::made at run time")]);
    assert_eq!(recording.names_in(".map").len(), 1);
}

#[test]
fn the_vdso_and_the_kernel_are_named() {
    let Some(desk) = Desk::of_root_with(&[]) else { return };
    build(&desk, "first", &[]);
    let recording = desk.record("-e cpu-clock -c 20000 -g -- ./first vdso");
    assert!(recording.names_in("[vdso]").iter().any(|name| name.ends_with("clock_getres")));
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let listed = kallsyms.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        Some((u64::from_str_radix(words[0], 16).ok().filter(|&address| address != 0)?, words[2]))
    });
    let listed: BTreeSet<(u64, &str)> = listed.collect();
    if listed.is_empty() {
        return skip("needs to see the kernel's addresses");
    }
    let table = recording.symbols.iter().find(|table| table.path == KERNEL).unwrap();
    for ip in recording.column(Field::Ip).into_iter().filter(|&ip| (ip as i64) < 0) {
        let symbol = &table.symbols[table.find(ip).unwrap()];
        assert_eq!(listed.range(..(ip + 1, "")).next_back().unwrap().0, symbol.address);
        assert!(listed.contains(&(symbol.address, &symbol.name)));
    }
}
