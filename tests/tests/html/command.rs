//! Inputs, filters, the output file and the exit status.

use pmulog_tests::simulate::scenarios;
use pmulog_tests::{Run, analyze};
use serde_json::json;

use crate::{column, data, page};

#[test]
fn a_recording_is_never_replaced_and_a_bad_input_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let [good, bad, out] = ["good.pmu", "bad.pmu", "out.html"].map(|name| dir.path().join(name));
    scenarios::server(2, 5.0, 0).write(&good);
    std::fs::write(&bad, [0; 64]).unwrap();
    let before = std::fs::read(&good).unwrap();
    let html = |inputs: &[&_], output| {
        let mut command = analyze();
        command.arg("html").args(inputs).arg("-o").arg(output);
        command
    };

    assert!(html(&[&good], &good).fails(1).contains("is not replaced"));
    assert_eq!(std::fs::read(&good).unwrap(), before);
    analyze().arg("html").arg(&good).exits(2);
    assert!(html(&[&bad], &out).fails(1).contains("bad.pmu"));
    assert!(!out.exists());
    assert!(html(&[&bad, &good], &out).fails(1).contains("bad.pmu"));
    let data = data(&std::fs::read_to_string(&out).unwrap());
    assert_eq!(column(&data, "info", "summary", "host"), [&json!("simulated")]);
}

#[test]
fn filters_narrow_the_page_and_are_stated() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("run.pmu");
    scenarios::server(4, 20.0, 0).write(&file);

    let narrowed = data(&page(&file, "--cpu 2-3 --from 2.5s --to 10s"));
    assert_eq!(narrowed["filters"], "--cpu 2-3 --from 2.5s --to 10s");
    let timeline = &narrowed["timelines"][0];
    assert_eq!((&timeline["start_s"], &timeline["end_s"]), (&json!(2.5), &json!(10.0)));
    assert_eq!(column(&narrowed, "freq", "cpus", "cpu"), [&json!(2), &json!(3)]);
    // The SMIs at 3.05 s and at 4.26 s.
    assert_eq!(timeline["smis"].as_array().unwrap().len(), 2);

    let past_the_end = data(&page(&file, "--from 1h"));
    assert_eq!(past_the_end["timelines"], json!([]));
}

#[test]
fn a_converted_directory_gives_the_same_page() {
    let dir = tempfile::tempdir().unwrap();
    let (file, converted) = (dir.path().join("run.pmu"), dir.path().join("data"));
    scenarios::server(2, 5.0, 200).write(&file);
    analyze().arg("convert").arg(&file).arg("-o").arg(&converted).succeeds();
    let [direct, stored] = [file, converted].map(|input| data(&page(&input, "")));
    for key in ["timelines", "flame", "smi_lengths", "missing"] {
        assert_eq!(direct[key], stored[key], "{key}");
    }
}
