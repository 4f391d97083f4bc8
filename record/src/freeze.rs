//! `--freeze-on-smi`: turns the machine-wide flag on, and sees that it goes back.
//!
//! The value that was found is written to a state file before the flag is touched. Every recorder
//! that runs while that file exists holds a shared lock on it, which the kernel releases however
//! the process ends. Whoever finds the file with no lock on it restores the flag: the last recorder
//! to finish, or the next to start after a SIGKILL.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::host::Root;
use crate::say;

/// `/run` is emptied at boot, when the flag is reset too.
const STATE_DIRECTORY: &str = "run/pmulog";
const STATE: &str = "freeze_on_smi";

pub struct Freeze {
    flags: Vec<PathBuf>,
    directory: PathBuf,
    /// The state file, with this recorder's shared lock.
    held: Option<File>,
}

impl Freeze {
    /// Without `wanted` it only repairs, or keeps the flag as another recorder set it until this
    /// recording ends too, so that what the recording says of it stays true.
    pub fn hold(root: &Root, wanted: bool) -> Result<Option<Freeze>> {
        let directory = root.path(STATE_DIRECTORY);
        if !wanted && !directory.join(STATE).exists() {
            return Ok(None);
        }
        // A hybrid CPU shows the one flag under each of its PMUs.
        let pmus = root.pmus().into_iter().filter(|pmu| pmu.freeze_on_smi().is_some());
        let flags: Vec<_> = pmus.map(|pmu| pmu.files.path("freeze_on_smi")).collect();
        if wanted && flags.is_empty() {
            bail!(
                "--freeze-on-smi: this machine has no such flag, as only Intel's hardware counters \
                 have it; --witness CPU times SMIs without it"
            );
        }
        let mut freeze = Freeze { flags, directory, held: None };
        match freeze.join(wanted) {
            Err(error) if wanted => {
                Err(error).context("--freeze-on-smi: cannot set the flag; run as root")
            }
            _ => Ok(Some(freeze)),
        }
    }

    /// Recorders join and leave one at a time.
    fn turn(&self) -> io::Result<File> {
        let directory = File::open(&self.directory)?;
        directory.lock()?;
        Ok(directory)
    }

    fn join(&mut self, wanted: bool) -> io::Result<()> {
        let state = self.directory.join(STATE);
        let is_on =
            |flag: &PathBuf| fs::read_to_string(flag).is_ok_and(|value| value.trim() != "0");
        if !state.exists() && self.flags.iter().all(is_on) {
            return Ok(());
        }
        // Private, so that no other user can take its locks.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let _turn = self.turn()?;
        self.restore_if_unheld()?;
        if wanted && !state.exists() {
            let found: String =
                self.flags.iter().map(|flag| if is_on(flag) { '1' } else { '0' }).collect();
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&state)?
                .write_all(found.as_bytes())?;
        }
        self.held.insert(File::open(&state)?).lock_shared()?;
        self.flags.iter().filter(|_| wanted).try_for_each(|flag| fs::write(flag, "1\n"))
    }

    fn restore_if_unheld(&self) -> io::Result<()> {
        let state = self.directory.join(STATE);
        if File::open(&state).is_ok_and(|file| file.try_lock().is_ok()) {
            for (flag, found) in self.flags.iter().zip(fs::read_to_string(&state)?.chars()) {
                fs::write(flag, format!("{found}\n"))?;
            }
            fs::remove_file(&state)?;
        }
        Ok(())
    }
}

impl Drop for Freeze {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        let left = self.turn().and_then(|_turn| {
            held.unlock()?;
            self.restore_if_unheld()
        });
        if let Err(error) = left {
            say(format_args!("cannot restore freeze_on_smi: {error}; the next run as root will"));
        }
    }
}
