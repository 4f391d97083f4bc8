//! Threads that each stay on one CPU, and report without ever waiting for the recorder.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::os;
use crate::sys::{self, Affinity};

/// A thread's side.
pub struct Post<T> {
    pub cpu: u32,
    stop: Arc<AtomicBool>,
    reports: SyncSender<T>,
}

impl<T> Post<T> {
    #[inline]
    pub fn must_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// False if there was no room.
    pub fn report(&self, report: T) -> bool {
        self.reports.try_send(report).is_ok()
    }

    /// Unplugging a CPU moves its threads away for good, so this goes back when it can.
    pub fn is_on_its_cpu(&self) -> bool {
        os::is_running_on(self.cpu) || !self.must_stop() && sys::pin_to(self.cpu).is_ok()
    }

    /// Returns early when it is time to stop.
    pub fn sleep_until(&self, time_ns: u64) {
        while let Some(left_ns @ 1..) = time_ns.checked_sub(os::now_ns())
            && !self.must_stop()
        {
            std::thread::park_timeout(Duration::from_nanos(left_ns));
        }
    }
}

pub struct Crew<T> {
    threads: Vec<(i32, JoinHandle<()>)>,
    stop: Arc<AtomicBool>,
    pub reports: Receiver<T>,
}

impl<T: Send + 'static> Crew<T> {
    pub fn start(
        name: &str,
        cpus: &[u32],
        room: usize,
        job: impl Fn(&Post<T>) + Clone + Send + 'static,
    ) -> io::Result<Crew<T>> {
        let ((sender, reports), stop) = (mpsc::sync_channel(room), Arc::<AtomicBool>::default());
        let mut crew = Crew { threads: Vec::new(), stop, reports };
        for &cpu in cpus {
            let post = Post { cpu, stop: crew.stop.clone(), reports: sender.clone() };
            let (job, (tell, told)) = (job.clone(), mpsc::channel());
            let thread = std::thread::Builder::new().name(name.into()).stack_size(256 << 10);
            let thread = thread.spawn(move || {
                let _ = tell.send(os::thread_id());
                let _ = sys::pin_to(cpu);
                job(&post);
            })?;
            crew.threads.push((told.recv().map_err(io::Error::other)?, thread));
        }
        Ok(crew)
    }
}

impl<T> Crew<T> {
    /// The reports can still be read afterwards.
    pub fn stop(&mut self) {
        const PATIENCE_NS: u64 = 20_000_000;
        self.stop.store(true, Ordering::Relaxed);
        self.threads.iter().for_each(|(_, thread)| thread.thread().unpark());
        let deadline_ns = os::now_ns() + PATIENCE_NS;
        for (tid, thread) in self.threads.drain(..) {
            while !thread.is_finished() && os::now_ns() < deadline_ns {
                std::thread::sleep(Duration::from_micros(100));
            }
            // A real-time task may never let it run where it is.
            if !thread.is_finished() {
                let _ = Affinity::current().and_then(|ours| ours.apply(tid));
            }
            let _ = thread.join();
        }
    }
}

impl<T> Drop for Crew<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
