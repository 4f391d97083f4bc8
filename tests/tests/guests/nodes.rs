//! Pages that were bound to a NUMA node.

use pmulog_tests::{Arch, Guest, report};
use serde_json::{Value, json};

use crate::source;

const TWO_NODES: &str = "-object memory-backend-ram,id=m0,size=512M \
    -object memory-backend-ram,id=m1,size=512M \
    -numa node,nodeid=0,cpus=0,memdev=m0 -numa node,nodeid=1,cpus=1,memdev=m1";

#[test]
fn pages_are_attributed_to_their_node_with_and_without_physical_addresses() {
    let Some(guest) = Guest::new(Arch::X86) else { return };
    let guest = guest.with("SMP", "2,sockets=2").with("MEM", "1G").with("QEMU_ARGS", TWO_NODES);
    // Virtual time, so that a busy host cannot hold the recorder up until the pages are gone.
    let run = guest.with("ICOUNT", 2).program(source("touch-nodes.c")).run(
        "echo 2 > /proc/sys/kernel/perf_event_paranoid
         rec -e minor-faults:u -c 1 -d -o root.pmu -- taskset 2 touch-nodes
         su user -c 'rec -e minor-faults -c 1 -d -o user.pmu -- taskset 2 touch-nodes'",
    );
    for file in ["root.pmu", "user.pmu"] {
        let mem = report("mem --by symbol,cpu_node,memory_node", run.path(file));
        let row = |row: &Value| {
            json!([row["symbol"], row["cpu_node"], row["memory_node"], row["samples"]])
        };
        let heaviest: Vec<_> = mem["groups"].as_array().unwrap().iter().take(2).map(row).collect();
        let planted = [json!(["touch_node_1", 1, 1, 500]), json!(["touch_node_0", 1, 0, 300])];
        assert_eq!(heaviest, planted, "{file}");
    }
}
