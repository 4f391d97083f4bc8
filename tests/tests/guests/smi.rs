//! Real SMIs of known number, length and period.

use pmulog_tests::{Arch, Guest, Run, analyze, assert_near, report};
use serde_json::json;

use crate::column;

#[test]
fn each_smi_is_counted_once_however_many_cpus_it_stops() {
    let Some(guest) = Guest::new(Arch::X86) else { return };
    let run = guest.with("SMP", 4).with("ICOUNT", 3).run(
        "smi-inject install
         echo 0 > /sys/devices/system/cpu/cpu2/online
         rec --smi -o none.pmu -- sleep 0.05
         rec --smi -o one-cpu.pmu -- smi-inject fire 1 37 1000
         rec --smi -o broadcast.pmu -- sh -c 'smi-inject periodic all 7000 40 20000; sleep 0.4'",
    );
    for (file, count, each_cpu) in
        [("none.pmu", 0, [0; 3]), ("one-cpu.pmu", 37, [0, 37, 0]), ("broadcast.pmu", 40, [40; 3])]
    {
        let smi = report("smi", run.path(file));
        assert_eq!(smi["summary"]["smi_count"], count, "{file}");
        assert_eq!(column(&smi, "cpus", "cpu"), [0, 1, 3]);
        assert_eq!(column(&smi, "cpus", "smis"), each_cpu);
    }
    // Without APERF or a witness, nothing gives their length.
    let summary = &report("smi", run.path("broadcast.pmu"))["summary"];
    assert_eq!(json!([summary["p50_us"], summary["smm_percent"]]), json!([null, null]));
}

#[test]
fn the_witness_gives_the_length_and_period_that_were_injected() {
    const COUNT: u64 = 80;
    /// Lengths and periods, in microseconds. The other CPU's work, such as its 4 ms tick, lengthens
    /// the SMI that comes next, so the periods are short enough to leave most SMIs alone.
    const TRAINS: [(u64, u64); 3] = [(20, 330), (200, 530), (2000, 2900)];
    let Some(guest) = Guest::new(Arch::X86) else { return };
    let record = |name: &str, period_us: u64, lengths_ns: &str| {
        let wait_us = (COUNT + 2) * period_us;
        format!(
            "rec --smi --witness 1 -o {name}.pmu -- \
             sh -c 'smi-inject periodic 1 {period_us} {COUNT} {lengths_ns}; usleep {wait_us}'\n"
        )
    };
    let trains = TRAINS.map(|(us, period)| record(&us.to_string(), period, &format!("{us}000")));
    let script = trains.concat() + &record("mixed", 830, "50000 600000");
    let run = guest.with("SMP", 2).with("ICOUNT", 1).run(&format!("smi-inject install\n{script}"));

    for (length_us, period_us) in TRAINS {
        let summary = &report("smi", run.path(&format!("{length_us}.pmu")))["summary"];
        assert_eq!(summary["smi_count"], COUNT);
        assert_near(&summary["p50_us"], length_us as f64, 2.0);
        assert_near(&summary["period_ms"], period_us as f64 / 1e3, 2.0);
    }

    let mixed = report("smi", run.path("mixed.pmu"));
    assert_eq!(mixed["summary"]["smi_count"], COUNT);
    let mut families: Vec<_> = mixed["families"].as_array().unwrap().iter().take(2).collect();
    families.sort_by_key(|family| family["cost_us"].as_f64().unwrap() as u64);
    assert_eq!(families.len(), 2, "{mixed:#}");
    for (family, length_us) in families.into_iter().zip([50.0, 600.0]) {
        assert_near(&family["cost_us"], length_us, 2.0);
        assert_near(&family["period_ms"], 1.66, 2.0);
    }
    analyze().args(["smi", "--fail-over", "150us"]).arg(run.path("mixed.pmu")).exits(3);
}
