//! The machine: its files under a root that tests can move, and its kernel behind a seam.

mod features;
mod machine;
pub mod pmu;
mod refusal;
mod rights;
mod root;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};

use perf_event_open_sys::bindings::perf_event_attr;

pub use features::Features;
pub use refusal::{NO_PMU, paranoid_level_needed};
pub use rights::Rights;
pub use root::{Root, field};

use crate::sys::{COUNT_FORMAT, Kernel, Place};

#[derive(Clone)]
pub struct Host {
    pub root: Root,
    pub kernel: Arc<dyn Kernel>,
    features: OnceLock<Features>,
}

impl Host {
    pub fn new(root: Root, kernel: Arc<dyn Kernel>) -> Host {
        Host { root, kernel, features: OnceLock::new() }
    }

    /// Which newer parts of the interface the kernel has. Probed on the first call.
    pub fn features(&self) -> Features {
        *self.features.get_or_init(|| Features::probe(self))
    }

    /// Opens a stopped group, ready for [`Kernel::count`].
    ///
    /// It is pinned, so it takes at once whatever counters no other pinned event holds, or fails.
    pub fn open_trial(&self, attrs: &[perf_event_attr], place: Place) -> io::Result<Vec<OwnedFd>> {
        let mut group: Vec<OwnedFd> = Vec::new();
        for attr in attrs {
            let mut attr = perf_event_attr { read_format: COUNT_FORMAT, ..*attr };
            attr.set_disabled(group.is_empty().into());
            attr.set_pinned(group.is_empty().into());
            attr.set_exclusive(0);
            group.push(self.kernel.open(&attr, place, group.first().map(AsFd::as_fd))?);
        }
        Ok(group)
    }

    /// Runs `job` on the first of `cpus` that this process may use; `None` if there is none.
    ///
    /// It gets a thread of its own, because a command would inherit this one's affinity.
    pub fn run_on<T: Send>(&self, cpus: &[u32], job: impl FnOnce(u32) -> T + Send) -> Option<T> {
        let job = || cpus.iter().copied().find(|&cpu| self.kernel.move_to(cpu).is_ok()).map(job);
        std::thread::scope(|scope| scope.spawn(job).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
