//! The command: forked, held while its events are opened, and then let go.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::os;
use super::signals::{Signal, Signals};
use crate::sys::{Affinity, check};

/// What the recorder changes about itself, and the command gets back.
pub struct Surroundings {
    pub signal_mask: libc::sigset_t,
    pub affinity: Affinity,
    pub descriptors: libc::rlimit,
    pub locked_memory: libc::rlimit,
    /// The recording goes to standard output, so the command's own output must not.
    pub stdout_is_taken: bool,
}

/// The command could not be run. A shell has exit statuses for that.
#[derive(Debug)]
pub struct NotStarted {
    program: OsString,
    cause: io::Error,
}

impl NotStarted {
    pub fn status(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl std::fmt::Display for NotStarted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "cannot run {}: {}", self.program.display(), self.cause)
    }
}

impl std::error::Error for NotStarted {}

pub struct Workload {
    pub pid: u32,
    program: OsString,
    /// A byte lets the child go on; closing this without one makes it exit.
    gate: PipeWriter,
    /// Gives the errno of a failed exec, and closes on a successful one.
    failure: PipeReader,
    status: Option<i32>,
}

impl Workload {
    pub fn fork(command: &[OsString], surroundings: &Surroundings) -> Result<Workload> {
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words: Vec<CString> = words.collect::<Result<_, _>>()?;
        let arguments: Vec<_> =
            words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let ((mut held, gate), (failure, mut report)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the child makes only system calls, with data prepared above, and never returns.
        let pid = check(unsafe { libc::fork() }).context("cannot start the command")?;
        if pid == 0 {
            drop(gate);
            let _ = surroundings.affinity.apply(0);
            let _ = os::set_limit(libc::RLIMIT_NOFILE, surroundings.descriptors);
            let _ = os::set_limit(libc::RLIMIT_MEMLOCK, surroundings.locked_memory);
            if held.read_exact(&mut [0]).is_ok() {
                // SAFETY: the mask is live, and `arguments` is a null-terminated list of C strings.
                unsafe {
                    if surroundings.stdout_is_taken {
                        libc::dup2(io::stderr().as_raw_fd(), libc::STDOUT_FILENO);
                    }
                    // Rust's runtime ignores SIGPIPE, and exec would pass that on.
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                    let mask = &surroundings.signal_mask;
                    libc::sigprocmask(libc::SIG_SETMASK, mask, std::ptr::null_mut());
                    libc::execvp(arguments[0], arguments.as_ptr());
                }
                let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC);
                let _ = report.write_all(&errno.to_ne_bytes());
            }
            // SAFETY: this ends the child without running the parent's destructors.
            unsafe { libc::_exit(127) }
        }
        Ok(Workload { pid: pid as u32, program: command[0].clone(), gate, failure, status: None })
    }

    /// Returns once the command has replaced the child.
    pub fn release(&mut self) -> Result<(), NotStarted> {
        let failed = |cause| NotStarted { program: self.program.clone(), cause };
        self.gate.write_all(&[1]).map_err(failed)?;
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(failed(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))),
            Err(_) => Ok(()),
        }
    }

    /// As a shell gives it, once the command has ended.
    pub fn status(&mut self) -> Option<i32> {
        let mut raw = 0;
        // SAFETY: the pointer is to a live int.
        let mut reap = || unsafe { libc::waitpid(self.pid as i32, &mut raw, libc::WNOHANG) } > 0;
        if self.status.is_none() && reap() {
            let killed = libc::WIFSIGNALED(raw);
            self.status =
                Some(if killed { 128 + libc::WTERMSIG(raw) } else { libc::WEXITSTATUS(raw) });
        }
        self.status
    }

    pub fn signal(&mut self, number: i32) {
        // Once it is reaped, its pid may be another's.
        if self.status().is_none() {
            let _ = os::kill(self.pid, number);
        }
    }

    /// Waits for the command to end, passing signals on to it.
    pub fn wait(&mut self, signals: &Signals, patience: Duration) -> io::Result<Option<i32>> {
        let began = Instant::now();
        while self.status().is_none() && began.elapsed() < patience {
            let left = patience.saturating_sub(began.elapsed()).min(Duration::from_secs(3600));
            if let Some(Signal::Stop { number, from_terminal: false }) = signals.wait(left)? {
                self.signal(number);
            }
        }
        Ok(self.status)
    }
}
