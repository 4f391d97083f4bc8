//! Signals, read as data so that no handler runs at an awkward moment.

use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::time::Duration;

use libc::signalfd_siginfo;

use super::os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A terminal sends its signals to the command as well, so those need no passing on.
    Stop {
        number: i32,
        from_terminal: bool,
    },
    Dump,
    /// It only ends a wait.
    Other,
}

pub struct Signals {
    source: File,
    /// The mask that the command is to start with.
    pub inherited_mask: libc::sigset_t,
}

impl Signals {
    /// Call this before starting any thread.
    pub fn divert() -> io::Result<Signals> {
        // With SIGXFSZ blocked, a file size limit is an ordinary write error.
        let mut signals =
            vec![libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGUSR1, libc::SIGXFSZ];
        if !os::is_ignored(libc::SIGHUP) {
            signals.push(libc::SIGHUP);
        }
        let (source, inherited_mask) = os::divert_signals(&signals)?;
        Ok(Signals { source, inherited_mask })
    }

    pub fn descriptor(&self) -> libc::pollfd {
        os::readable(self.source.as_raw_fd())
    }

    /// A signal that has already arrived.
    pub fn pending(&self) -> Option<Signal> {
        let mut info = [0; size_of::<signalfd_siginfo>()];
        (&self.source).read_exact(&mut info).ok()?;
        let field = |offset: usize| i32::from_ne_bytes(info.as_chunks().0[offset / 4]);
        let from_terminal = field(offset_of!(signalfd_siginfo, ssi_code)) == libc::SI_KERNEL;
        Some(match field(offset_of!(signalfd_siginfo, ssi_signo)) {
            number @ (libc::SIGINT | libc::SIGTERM | libc::SIGHUP) => {
                Signal::Stop { number, from_terminal: from_terminal && number == libc::SIGINT }
            }
            libc::SIGUSR1 => Signal::Dump,
            _ => Signal::Other,
        })
    }

    pub fn wait(&self, timeout: Duration) -> io::Result<Option<Signal>> {
        os::poll(&mut [self.descriptor()], timeout)?;
        Ok(self.pending())
    }
}
