//! Plans against real kernels: an emulated Arm PMU, and each level of `perf_event_paranoid`.

use pmulog_tests::{Arch, Guest, assert_near};
use serde_json::json;

use crate::{assert_has, each, said};

#[test]
fn an_arm_pmu_is_tested_before_it_is_trusted() {
    let Some(guest) = Guest::new(Arch::Arm64) else { return };
    // The PMU has six counters. The kernel opens a group of seven, and never runs it.
    let seven = ["instructions"; 7].join(",");
    let run = guest.with("ICOUNT", 2).run(&format!(
        "rec validate --format json > validate || echo $? > status
         rec doctor --format json > doctor
         rec --dry-run --counters '{{{seven}}}' -- true > oversized
         rec --dry-run --counters cycles,instructions,r21 > tested
         rec --branch 2> branch || true"
    ));

    let validation = run.json("validate");
    let row = |event: &str| {
        let rows = validation["events"].as_array().unwrap();
        let row = rows.iter().find(|row| row["event"] == event).unwrap();
        json!([row["verdict"], row["expected"], row["counted"], row["diagnosis"]])
    };
    assert_eq!(row("instructions")[0], "pass");
    // Each timer interrupt adds one.
    assert_near(&row("instructions")[2], 2_400_000.0, 0.001);
    assert_eq!(row("cycles")[0], "pass");
    assert_eq!(row("br_retired"), json!(["fail", 1_400_000, 0, "counts nothing"]));
    assert_eq!(row("branches")[0], "unavailable");
    assert_eq!(run.text("status"), "1\n");
    assert_has(&run.text("doctor"), &["6 free on armv8_pmuv3"]);

    let oversized = run.json("oversized");
    assert_eq!(each(&oversized, "group"), json!([0, 0, 0, 0, 0, 0, 1]));
    assert_has(&said(&oversized), &["cannot run on the free counters", "split in 2"]);

    let tests = each(&run.json("tested"), "self_test");
    assert_eq!([0, 1, 2].map(|event| tests[event]["passed"].clone()), [true, true, false]);
    assert_has(&run.text("branch"), &["--branch", "no such event"]);
}

#[test]
fn a_user_gets_what_each_paranoid_level_allows() {
    /// Each request, and the highest level at which the kernel grants it.
    const REQUESTS: [(&str, &str, i32); 5] = [
        ("default", "-- true", 3),
        ("user", "--counters page-faults -- true", 2),
        ("kernel", "--counters context-switches -- true", 1),
        ("physical", "-e minor-faults -c 1 --phys-data -- true", 1),
        ("cpus", "--smi -- true", 0),
    ];
    const LEVELS: [i32; 5] = [3, 2, 1, 0, -1];
    let Some(guest) = Guest::new(Arch::X86) else { return };
    let mut script = String::new();
    for level in LEVELS {
        script += &format!("echo {level} > /proc/sys/kernel/perf_event_paranoid\n");
        for (name, words, _) in REQUESTS {
            let rec = format!("rec --no-symbols --force -o /tmp/user.pmu {words}");
            script += &format!("su user -c '{rec}' 2> {name}{level} || echo no >> {name}{level}\n");
        }
        script += &format!("su user -c 'rec --dry-run --witness 0 -- true' > plan{level}\n");
    }
    let run = guest.run(&script);

    for level in LEVELS {
        for (name, _, highest) in REQUESTS {
            let errors = run.text(&format!("{name}{level}"));
            if level <= highest {
                assert_has(&errors, &["wrote /tmp/user.pmu"]);
            } else {
                let found = format!("perf_event_paranoid is {level}");
                let remedy = format!("sysctl kernel.perf_event_paranoid={highest}");
                assert_has(&errors, &["EACCES", &found, &remedy, "\nno\n"]);
            }
        }
        assert_eq!(run.text(&format!("user{level}")).contains("only user mode"), level == 2);
        let plan = run.json(&format!("plan{level}"));
        let planned =
            |meaning| each(&plan, "meaning").as_array().unwrap().contains(&json!(meaning));
        assert_eq!(
            [planned("cpu_clock"), plan["witness_counter"] == "msr/smi/", planned("smi")],
            [level <= 2, level <= 1, level <= 0],
            "{plan:#}"
        );
        assert_eq!(plan["probe_frequency"], true);
    }
}
