//! What a process cost, with its own share apart from its children's.
#![allow(unsafe_code)]

use std::io::Read;
use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Cost {
    pub wall_s: f64,
    /// User and system time of all its threads.
    pub own_cpu_s: f64,
    pub children_cpu_s: f64,
    /// Of it or its largest child.
    pub peak_bytes: f64,
    pub stdout: String,
}

/// Asserts that the command succeeds.
#[allow(clippy::zombie_processes, reason = "wait4 reaps it, to get its usage")]
pub fn measure(command: &mut Command) -> Cost {
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (pid, mut stdout) = (child.id() as libc::pid_t, String::new());
    child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
    let (mut info, mut usage) = (MaybeUninit::zeroed(), MaybeUninit::<libc::rusage>::zeroed());
    let (mut clock, mut status, mut own) = (0, 0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each pointer is to a live value of the right type, for which zeros are valid.
    let usage = unsafe {
        // A process's clock can still be read while it is a zombie.
        libc::waitid(libc::P_PID, pid as u32, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT);
        assert_eq!(libc::clock_getcpuclockid(pid, &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut own), 0);
        libc::wait4(pid, &mut status, 0, usage.as_mut_ptr());
        usage.assume_init()
    };
    assert_eq!(status, 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let own_cpu_s = own.tv_sec as f64 + own.tv_nsec as f64 / 1e9;
    Cost {
        wall_s: began.elapsed().as_secs_f64(),
        own_cpu_s,
        children_cpu_s: seconds(usage.ru_utime) + seconds(usage.ru_stime) - own_cpu_s,
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
        stdout,
    }
}
