//! A scripted kernel behind the system-call seam: every refusal, fallback and faulty counter.

use std::borrow::Cow;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::catalog::Catalog;
use pmulog_format::meta::Meaning;
use pmulog_format::perf::{read_format, sample_type};
use pmulog_record::described::Described;
use pmulog_record::event::Inventory;
use pmulog_record::host::{Features, Host, Root};
use pmulog_record::plan::{Plan, Request};
use pmulog_record::sys::{Kernel, Linux, Place};
use pmulog_record::validate::{Options, Validation, Verdict};
use pmulog_record::work::Work;
use pmulog_tests::Fake;
use serde_json::{Value, json};

use crate::{assert_has, each, meaning, said};

type Refuse = Box<dyn Fn(&perf_event_attr) -> Option<i32> + Send + Sync>;
/// From the true count of an event to the one that this PMU gives.
type Miscount = fn(&perf_event_attr, u64) -> u64;

struct Script {
    refuse: Refuse,
    miscount: Miscount,
    /// Others hold all the counters but these.
    free: usize,
    /// The errno for an event, which follows its leader if it has one.
    refuse_group: fn(&[perf_event_attr]) -> Option<i32>,
}

impl Default for Script {
    fn default() -> Script {
        Script {
            refuse: Box::new(|_| None),
            miscount: |_, count| count,
            free: usize::MAX,
            refuse_group: |_| None,
        }
    }
}

struct Scripted(Script, Described);

impl Kernel for Scripted {
    fn open(
        &self,
        attr: &perf_event_attr,
        place: Place,
        leader: Option<BorrowedFd>,
    ) -> io::Result<OwnedFd> {
        let leader_attr = leader.map(|leader| self.1.attr(leader));
        let group: Vec<_> = leader_attr.into_iter().chain([*attr]).collect();
        match (self.0.refuse)(attr).or((self.0.refuse_group)(&group)) {
            Some(errno) => Err(io::Error::from_raw_os_error(errno)),
            None => self.1.open(attr, place, leader),
        }
    }

    fn count(&self, group: &[OwnedFd], work: Work) -> io::Result<Option<Vec<u64>>> {
        let attrs: Vec<_> = group.iter().map(|fd| self.1.attr(fd.as_fd())).collect();
        // Read off the assembly by hand, plus what the calls around it add.
        let truth = |attr| match (self.1.meaning(attr), work) {
            (Some(Meaning::Instructions), Work::Branches(rounds)) => 12 * rounds + 90,
            (Some(Meaning::Branches), Work::Branches(rounds)) => 7 * rounds + 20,
            (Some(Meaning::TakenBranches), Work::Branches(rounds)) => 3 * rounds + 12,
            (
                Some(Meaning::Cycles | Meaning::RefCycles | Meaning::Aperf | Meaning::Mperf),
                Work::Branches(rounds),
            ) => 4 * rounds + 300,
            (Some(Meaning::BranchMisses), Work::CoinFlips(rounds)) => rounds / 2 + 3,
            (Some(_), Work::Loads(rounds, _)) => rounds + 15,
            _ => 0,
        };
        let runs = attrs.len() <= self.0.free && self.1.count(group, work)?.is_some();
        Ok(runs.then(|| attrs.iter().map(|attr| (self.0.miscount)(attr, truth(attr))).collect()))
    }
}

impl Script {
    fn refusing(
        refuse: impl Fn(&perf_event_attr) -> Option<i32> + Send + Sync + 'static,
    ) -> Script {
        Script { refuse: Box::new(refuse), ..Script::default() }
    }

    fn on(self, fake: &Fake) -> Inventory {
        let host = Host::new(Root::new(fake.path()), Arc::new(Linux));
        let mut inventory = Inventory::new(host, Cow::Borrowed(Catalog::builtin()));
        inventory.host.kernel = Arc::new(Scripted(self, Described::new(&inventory)));
        inventory
    }

    fn plan(self, fake: &Fake, words: &str) -> Result<Value, String> {
        #[derive(clap::Parser)]
        struct Words {
            #[command(flatten)]
            request: Request,
        }
        let (flags, command) = words.split_once(" -- ").unwrap_or((words, ""));
        let Words { request } =
            clap::Parser::parse_from(["rec"].into_iter().chain(flags.split_whitespace()));
        let plan =
            Plan::new(&self.on(fake), &Request { has_command: !command.is_empty(), ..request });
        plan.map(|plan| plan.to_json()).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn each_errno_has_its_cause_and_remedy() {
    let fake = Fake::skylake();
    for (errno, words, parts) in [
        (libc::ENOENT, "--counters cycles", ["ENOENT", "rec list"]),
        (libc::EINVAL, "--counters r1234", ["EINVAL", "rejects its code"]),
        (libc::EINVAL, "-e cycles:p", ["EINVAL", "fewer `p`"]),
        (libc::EOPNOTSUPP, "-e cycles", ["EOPNOTSUPP", "--counters"]),
        (libc::EOPNOTSUPP, "-e cycles -b", ["EOPNOTSUPP", "leave out -b"]),
        (libc::EOPNOTSUPP, "--counters cycles:I", ["EOPNOTSUPP", "without modifiers"]),
        (libc::EACCES, "-e cycles", ["EACCES", "security policy"]),
        (libc::ENOSYS, "-e cycles", ["ENOSYS", "CONFIG_PERF_EVENTS"]),
        (libc::ENODEV, "-e cycles -C 3", ["on CPU 3", "offline"]),
        (libc::ESRCH, "-e cycles", ["ESRCH", "exited"]),
        (libc::E2BIG, "-e cycles", ["E2BIG", "too old"]),
        (libc::EBUSY, "-e cycles", ["EBUSY", "stop that profiler"]),
        (libc::ENOSPC, "-e cycles", ["ENOSPC", "no room"]),
        (libc::ENODATA, "-e cpu/mem-loads/p -d", ["ENODATA", "mem-loads-aux"]),
        (libc::EOVERFLOW, "-e cycles -g", ["EOVERFLOW", "perf_event_max_stack"]),
        (libc::EMFILE, "-e cycles", ["EMFILE", "ulimit -n"]),
        (libc::EIO, "-e cycles", ["cannot open cycles", "os error 5"]),
    ] {
        assert_has(&Script::refusing(move |_| Some(errno)).plan(&fake, words).unwrap_err(), &parts);
    }
}

#[test]
fn a_container_that_refuses_the_call_is_explained() {
    let refusal = |fake: &Fake, errno| {
        Script::refusing(move |_| Some(errno)).plan(fake, "-e cpu-clock -- true").unwrap_err()
    };
    let docker = Fake::skylake()
        .unprivileged(2)
        .file("proc/self/status", "CapEff:\t00000000a80425fb\nSeccomp:\t2");
    let parts = [
        "EPERM",
        "perf_event_paranoid is 2",
        "no CAP_PERFMON",
        "a seccomp filter",
        "--cap-add PERFMON",
    ];
    assert_has(&refusal(&docker, libc::EPERM), &parts);
    assert_has(&refusal(&docker, libc::ENOSYS), &["ENOSYS", "--cap-add PERFMON"]);
    let rootless =
        Fake::skylake().sysctl("perf_event_paranoid", 3).file("proc/self/uid_map", "0 1000 1");
    assert_has(
        &refusal(&rootless, libc::EACCES),
        &["in a user namespace", "perf_event_paranoid=2"],
    );
}

#[test]
fn an_older_kernel_loses_its_newer_features_one_at_a_time() {
    let fake = Fake::skylake();
    for (release, format_lost, from_5_12) in
        [(418, false, false), (512, false, true), (600, true, true)]
    {
        let kernel = || {
            Script::refusing(move |attr| {
                let needs_5_12 =
                    attr.build_id() == 1 || attr.sample_type & sample_type::WEIGHT_STRUCT != 0;
                let needs_6_0 = attr.read_format & read_format::LOST != 0;
                (needs_5_12 && release < 512 || needs_6_0 && release < 600).then_some(libc::EINVAL)
            })
        };
        let expected = Features { format_lost, build_id: from_5_12, weight_struct: from_5_12 };
        assert_eq!(kernel().on(&fake).host.features(), expected);
        let weight = if from_5_12 { "weight_struct" } else { "weight" };
        assert_eq!(
            each(&kernel().plan(&fake, "--mem").unwrap(), "samples"),
            json!([["addr", "data_src", weight]])
        );
    }
}

#[test]
fn precision_steps_down_but_loads_stay_precise() {
    let at_most =
        |level| Script::refusing(move |attr| (attr.precise_ip() > level).then_some(libc::EINVAL));
    assert_eq!(
        each(&at_most(1).plan(&Fake::skylake(), "--mem").unwrap(), "precise_ip"),
        json!([1])
    );
    assert_has(&at_most(0).plan(&Fake::skylake(), "--mem").unwrap_err(), &["--mem", "EINVAL"]);
}

#[test]
fn a_pmu_that_cannot_sample_leaves_the_profile_to_the_clock() {
    let kernel = Script::refusing(|attr| {
        (attr.type_ == 0 && attr.sample_period > 0).then_some(libc::EOPNOTSUPP)
    });
    let plan = kernel.plan(&Fake::neoverse(), "--profile").unwrap();
    assert_eq!(each(&plan, "name"), json!(["cpu-clock"]));
    assert_has(&said(&plan), &["not cycles", "cannot sample"]);
}

#[test]
fn an_unprivileged_user_gets_user_mode_but_no_false_zero() {
    let fake = Fake::skylake().unprivileged(2);
    let plan = fake.plan("--counters cycles,page-faults -- true");
    assert_eq!(each(&plan, "exclude"), json!([["kernel", "hv"], ["kernel", "hv"]]));
    assert_has(&said(&plan), &["only user mode"]);
    for kernel_only in ["context-switches", "cycles:k", "msr/tsc/"] {
        assert_has(
            &fake.refusal(&format!("--counters {kernel_only} -- true")),
            &["perf_event_paranoid=1"],
        );
    }
    assert_has(&said(&fake.plan("--counters cs:u -- true")), &["cs:u happens only in kernel mode"]);
    assert_has(&fake.refusal("--profile"), &["perf_event_paranoid=0", "rec -- COMMAND"]);
}

/// The kernel's `branches` was once mapped to AMD's event for taken branches.
fn historic_amd() -> Script {
    let miscount: Miscount =
        |attr, count| if (attr.type_, attr.config) == (0, 4) { count * 3 / 7 } else { count };
    Script { miscount, ..Script::default() }
}

#[test]
fn the_historic_amd_mistake_is_caught_before_recording() {
    let plan =
        historic_amd().plan(&Fake::amd(16, 9), "--counters branches,instructions,rc2").unwrap();
    let tests = each(&plan, "self_test");
    assert_eq!(
        json!([tests[0]["passed"], tests[1]["passed"], tests[2]["passed"]]),
        json!([false, true, true])
    );
    assert_eq!(tests[0]["diagnosis"], "counts only taken branches");
    assert_has(&said(&plan), &["branches failed its self-test"]);
    let preset = historic_amd().plan(&Fake::amd(16, 9), "--branch").unwrap();
    assert_eq!(meaning(&preset, "branches")["self_test"]["passed"], true);
}

#[test]
fn validate_names_the_historic_amd_mistake() {
    let fake = Fake::amd(16, 9).file("sys/fs/cgroup/memory.max", 1);
    let validation = Validation::run(&historic_amd().on(&fake), &Options::default()).unwrap();
    let failed: Vec<_> =
        validation.events.iter().filter(|row| row.verdict == Verdict::Fail).collect();
    assert_eq!(failed.len(), 1);
    assert_eq!((failed[0].expected, failed[0].event.as_str()), (Some(1_400_000), "branches"));
    assert_has(
        &validation.to_string(),
        &["FAIL: counts only taken branches", "ex_ret_brn ", "pass"],
    );
}

#[test]
fn a_virtual_pmu_that_hardly_counts_is_not_trusted() {
    let broken = || Script { miscount: |_, count| count / 2000, ..Script::default() };
    let fake = Fake::skylake().without("msr");
    let plan = broken().plan(&fake, "--counters instructions").unwrap();
    assert_has(&each(&plan, "self_test").to_string(), &["\"passed\":false", "virtual PMU"]);
    let default = broken().plan(&fake, "").unwrap();
    assert_eq!(
        (&default["probe_frequency"], &each(&default, "name")[0]),
        (&json!(true), &json!("cpu-clock"))
    );
}

#[test]
fn with_one_counter_free_it_says_what_was_dropped_and_pins_little() {
    let with = |free, words| Script { free, ..Script::default() }.plan(&Fake::skylake(), words);
    let cache = with(1, "--cache").unwrap();
    assert_eq!(each(&cache, "group"), json!([0, 1, 2, 3, 4, 5]));
    assert!(each(&cache, "pinned").as_array().unwrap().iter().all(|pinned| pinned == false));
    let default = with(1, "").unwrap();
    assert_has(&said(&default), &["ref-cycles: no counter", "nmi_watchdog=0", "samples cpu-clock"]);
    assert_eq!(
        each(&with(0, "--smi").unwrap(), "meaning"),
        json!(["smi", "aperf", "mperf", "tsc"])
    );
    assert_has(
        &with(0, "--counters cycles").unwrap_err(),
        &["cannot count cycles", "stop other profilers"],
    );
    assert_has(&with(0, "--cache").unwrap_err(), &["no counter"]);
}

#[test]
fn loads_under_their_auxiliary_leader_step_down_to_the_precision_that_opens() {
    let refuse_group = |group: &[perf_event_attr]| {
        let lacks_leader = group[0].config == 0x01cd;
        lacks_leader.then_some(libc::ENODATA)
    };
    let golden_cove = Script { refuse_group, ..Script::default() };
    let words = "-d -e {cpu/mem-loads-aux/,cpu/mem-loads/P}";
    let plan = golden_cove.plan(&Fake::sapphire_rapids(), words).unwrap();
    assert_eq!(each(&plan, "precise_ip"), json!([0, 2]));
}

#[test]
fn on_amd_a_precise_event_goes_to_ibs_and_leaves_the_counters_free() {
    let refuse_group = |group: &[perf_event_attr]| {
        let spans_pmus = group.len() > 1 && group.iter().any(|attr| attr.precise_ip() > 0);
        spans_pmus.then_some(libc::EINVAL)
    };
    let zen = Script { refuse_group, ..Script::default() };
    let plan = zen.plan(&Fake::zen_4(), "--smi -e cycles:pp --counters instructions").unwrap();
    assert_eq!(said(&plan), "[][]");
    assert_eq!(meaning(&plan, "instructions")["reading"], "ticked");
}

#[test]
fn aperf_that_stands_still_is_not_trusted() {
    let miscount: Miscount = |attr, count| if attr.type_ == 110 { 0 } else { count };
    let fake = Fake::skylake().without("cpu");
    let plan = Script { miscount, ..Script::default() }.plan(&fake, "--freq").unwrap();
    assert_eq!(meaning(&plan, "aperf")["self_test"]["diagnosis"], "counts nothing");
    assert_eq!(plan["probe_frequency"], true);
    assert_eq!(Script::default().plan(&fake, "--freq").unwrap()["probe_frequency"], false);
}

#[test]
fn a_top_down_event_without_its_leader_is_told_of_it() {
    let aliases = "events/slots=umask=4 events/topdown-retiring=umask=0x80";
    let fake = Fake::sapphire_rapids().pmu("cpu", 4, aliases);
    let kernel = || Script {
        refuse_group: |group| (group[0].config == 0x8000).then_some(libc::EINVAL),
        ..Script::default()
    };
    let group = "{slots,topdown-retiring}";
    assert_has(&kernel().plan(&fake, "--counters topdown-retiring").unwrap_err(), &[group]);
    let plan = kernel().plan(&fake, &format!("--counters {group}")).unwrap();
    assert_eq!(each(&plan, "reading"), json!(["polled", "polled"]));
}
