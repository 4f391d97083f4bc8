//! Finds where a path leads without following a symbolic link that another user made.
//!
//! The path is walked one open descriptor at a time, so nothing can be swapped once it is checked.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::session::handle::Handle;
use crate::session::os;

/// A name in a directory, and what is there.
pub struct Place {
    pub directory: Handle,
    pub name: OsString,
    pub occupant: Option<Handle>,
}

pub fn is_trusted(owner: u32) -> bool {
    owner == 0 || owner == os::user()
}

pub fn find(path: &Path) -> Result<Place> {
    const MOST_LINKS: usize = 40;
    let steps = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let (mut directory, mut ahead) = (Handle::open(Path::new("."), true)?, steps(path));
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        // Joining the root, which begins an absolute path, gives the root.
        let entry = directory.path().join(&name);
        let mut occupant = match Handle::open(&entry, false) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && ahead.is_empty() => {
                return Ok(Place { directory, name, occupant: None });
            }
            opened => opened?,
        };
        let found = occupant.metadata()?;
        if found.is_symlink() && occupant.is_on_procfs() {
            // The kernel made it, and it may lead to something without a name, such as a pipe.
            occupant = Handle::open(&entry, true)?;
        } else if found.is_symlink() {
            ensure!(
                is_trusted(found.uid()),
                "{} is a symbolic link that another user (uid {}) made, and is not followed",
                name.display(),
                found.uid()
            );
            links += 1;
            ensure!(links <= MOST_LINKS, "its symbolic links form a loop");
            ahead.extend(steps(&occupant.link_target()?));
            continue;
        }
        if ahead.is_empty() {
            return Ok(Place { directory, name, occupant: Some(occupant) });
        }
        directory = occupant;
    }
    bail!("the path is empty")
}
