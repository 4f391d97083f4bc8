//! The parts of `perf_event_open` that are newer than the oldest supported kernel, 4.18.

use perf_event_open_sys::bindings::perf_event_attr;
use pmulog_format::perf::{read_format, sample_type};

use super::Host;
use crate::sys::{self, Place};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// `PERF_FORMAT_LOST`, from 6.0.
    pub format_lost: bool,
    /// Build ids in mapping records, from 5.12.
    pub build_id: bool,
    /// `PERF_SAMPLE_WEIGHT_STRUCT`, from 5.12.
    pub weight_struct: bool,
}

impl Features {
    const ALL: Features = Features { format_lost: true, build_id: true, weight_struct: true };

    /// Asks with a dummy event, so that a refusal can have no other cause.
    pub(super) fn probe(host: &Host) -> Features {
        let none = Features::default();
        let opens =
            |wanted: Features, place| host.kernel.open(&wanted.dummy(), place, None).is_ok();
        let isolated = host.root.isolated_cpus();
        let cpu = host.root.online_cpus().into_iter().find(|cpu| !isolated.contains(cpu));
        // A CPU comes first: the machine's first event on a task waits for an RCU grace period.
        for place in cpu.map(Place::Cpu).into_iter().chain([Place::THIS_THREAD]) {
            if opens(Features::ALL, place) {
                return Features::ALL;
            }
            if opens(none, place) {
                return Features {
                    format_lost: opens(Features { format_lost: true, ..none }, place),
                    build_id: opens(Features { build_id: true, ..none }, place),
                    weight_struct: opens(Features { weight_struct: true, ..none }, place),
                };
            }
        }
        none
    }

    fn dummy(self) -> perf_event_attr {
        let mut attr = perf_event_attr {
            read_format: if self.format_lost { read_format::LOST } else { 0 },
            sample_type: if self.weight_struct { sample_type::WEIGHT_STRUCT } else { 0 },
            ..sys::dummy()
        };
        attr.set_disabled(1);
        attr.set_build_id(self.build_id.into());
        attr
    }
}
