//! The files of a recording: their names, their creation, and the cap on their total size.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::place::{self, Place};
use crate::session::handle::Handle;
use crate::session::{Options, os};

/// Where the bytes go. Nothing there changes until the first write, so a recording that fails to
/// start leaves no file and replaces none.
pub struct Files {
    /// `None` for a pipe or a device, which is open from the start.
    folder: Option<Folder>,
    current: Option<File>,
    /// The current or latest file, as the user would write it.
    pub shown: PathBuf,
    pub is_stdout: bool,
}

struct Folder {
    directory: Handle,
    name: OsString,
    /// That of the next file, in a numbered set.
    number: Option<u32>,
    force: bool,
    cap_bytes: Option<u64>,
    /// Oldest first.
    written: VecDeque<Written>,
    total_bytes: u64,
}

struct Written {
    name: OsString,
    inode: u64,
    bytes: u64,
}

impl Files {
    /// `fresh_name` serves where the user named no file.
    pub fn open(options: &Options, fresh_name: &str) -> Result<Files> {
        let path = options.output.as_deref().unwrap_or(Path::new(fresh_name));
        let (files, shown) = if path == Path::new("-") {
            let (shown, stdout) = (Path::new("standard output"), io::stdout());
            (Files::stream(stdout.as_fd().try_clone_to_owned()?.into(), shown, options), shown)
        } else {
            (Files::at(path, options, fresh_name), path)
        };
        files.with_context(|| format!("cannot write {}", shown.display()))
    }

    fn at(path: &Path, options: &Options, fresh_name: &str) -> Result<Files> {
        let Place { directory, name, occupant } = place::find(path)?;
        if let Some(occupant) = occupant {
            let found = occupant.metadata()?;
            if found.is_dir() {
                return Files::at(&path.join(fresh_name), options, fresh_name);
            }
            // A file that a shell opened for us, as in `-o /dev/stdout > FILE`.
            let is_descriptor = directory.is_on_procfs();
            if !found.is_file() || is_descriptor {
                ensure!(!found.file_type().is_block_device(), "it is a block device");
                let owner = found.uid();
                let is_ours = is_descriptor || place::is_trusted(owner);
                ensure!(is_ours, "it belongs to another user (uid {owner})");
                let stream = File::options().append(true).open(occupant.path())?;
                return Files::stream(stream, path, options);
            }
        }
        let is_folder_name = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder_name, "there is no such directory");
        let folder = Folder {
            directory,
            name,
            number: options.makes_several_files().then_some(1),
            force: options.force,
            cap_bytes: options.max_disk,
            written: VecDeque::new(),
            total_bytes: 0,
        };
        folder.check()?;
        Ok(Files { folder: Some(folder), current: None, shown: path.into(), is_stdout: false })
    }

    fn stream(file: File, shown: &Path, options: &Options) -> Result<Files> {
        ensure!(!file.is_terminal(), "it is a terminal: pipe it, or name a file with -o");
        ensure!(
            !options.makes_several_files(),
            "rotation and --flight write several files: give -o a file name or a directory"
        );
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        let stdout = format!("/proc/self/fd/{}", io::stdout().as_raw_fd());
        let is_device = file.metadata()?.file_type().is_char_device();
        let is_stdout = !is_device && identity(file.metadata()) == identity(fs::metadata(stdout));
        Ok(Files { folder: None, current: Some(file), shown: shown.into(), is_stdout })
    }

    /// Begins a file if none is open.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes).with_context(|| format!("cannot write {}", self.shown.display()))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(folder) = &mut self.folder {
            if self.current.is_none() {
                let is_numbered = folder.number.is_some();
                let (file, name) = folder.create()?;
                self.current = Some(file);
                if is_numbered {
                    self.shown.set_file_name(name);
                }
            }
            folder.make_room(bytes.len() as u64)?;
        }
        Ok(self.current.as_ref().context("it is closed")?.write_all(bytes)?)
    }

    pub fn close(&mut self) {
        self.current = None;
    }
}

impl Folder {
    fn path(&self, name: &OsStr) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `run.pmu`, or `run-000007.pmu` in a set.
    fn next_name(&self) -> OsString {
        let Some(number) = self.number else { return self.name.clone() };
        let name = Path::new(&self.name);
        let stem = name.file_stem().filter(|_| name.extension() == Some(OsStr::new("pmu")));
        let mut numbered = stem.unwrap_or(&self.name).to_owned();
        numbered.push(format!("-{number:06}.pmu"));
        numbered
    }

    /// Fails now if the first file could not be made: a flight recorder may not need it for weeks.
    fn check(&self) -> Result<()> {
        let name = self.next_name();
        match fs::symlink_metadata(self.path(&name)) {
            Ok(_) if !self.force => {
                let which = if self.number.is_some() { &name } else { OsStr::new("it") };
                bail!("{} exists: use --force to replace it", which.display())
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let trial = self.path(format!(".pmulog-{:016x}", os::random()?).as_ref());
        create_private(&trial)?;
        Ok(fs::remove_file(trial)?)
    }

    fn create(&mut self) -> Result<(File, OsString)> {
        loop {
            let name = self.next_name();
            self.number = self.number.map(|number| number + 1);
            if self.force {
                // A new file, so that the old one's mode, owner and hard links do not carry over.
                let _ = fs::remove_file(self.path(&name));
            }
            match create_private(&self.path(&name)) {
                Err(error)
                    if error.kind() == io::ErrorKind::AlreadyExists && self.number.is_some() => {}
                created => {
                    let file = created?;
                    if self.cap_bytes.is_some() {
                        let inode = file.metadata()?.ino();
                        self.written.push_back(Written { name: name.clone(), inode, bytes: 0 });
                    }
                    return Ok((file, name));
                }
            }
        }
    }

    /// Deletes the oldest files until `bytes` more fit, but never the one being written.
    fn make_room(&mut self, bytes: u64) -> Result<()> {
        let (Some(cap), Some(current)) = (self.cap_bytes, self.written.back_mut()) else {
            return Ok(());
        };
        current.bytes += bytes;
        self.total_bytes += bytes;
        while self.total_bytes > cap
            && self.written.len() > 1
            && let Some(oldest) = self.written.pop_front()
        {
            self.total_bytes -= oldest.bytes;
            let path = self.path(&oldest.name);
            let is_ours =
                |now: fs::Metadata| now.ino() == oldest.inode && now.len() == oldest.bytes;
            if fs::symlink_metadata(&path).is_ok_and(is_ours) {
                fs::remove_file(path)
                    .with_context(|| format!("cannot delete {}", oldest.name.display()))?;
            }
        }
        Ok(())
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}
