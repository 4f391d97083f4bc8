//! A reference to a file that can neither block nor wake a device, as opening it could.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::os;

pub struct Handle(File);

impl Handle {
    pub fn open(path: &Path, follow: bool) -> io::Result<Handle> {
        let flags = libc::O_PATH | if follow { 0 } else { libc::O_NOFOLLOW };
        File::options().read(true).custom_flags(flags).open(path).map(Handle)
    }

    /// Leads to this very file, whatever has become of its name.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub fn is_on_procfs(&self) -> bool {
        os::is_on_procfs(self.0.as_raw_fd())
    }

    /// For a symbolic link that was not followed.
    pub fn link_target(&self) -> io::Result<PathBuf> {
        os::link_target(self.0.as_raw_fd())
    }
}
