//! The bytes of one input.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Once;

use anyhow::Result;
use memmap2::{Mmap, UncheckedAdvice};

/// A mapped file. What cannot be mapped, such as a pipe, is first copied to an unnamed file.
pub struct Input(Mmap);

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Input> {
        if path == Path::new("-") {
            return Input::spool(io::stdin().lock());
        }
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Input::map(&file) } else { Input::spool(file) }
    }

    pub fn spool(mut stream: impl Read) -> Result<Input> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut stream, &mut file)?;
        Input::map(&file)
    }

    pub fn map(file: &File) -> Result<Input> {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler calls only functions that are safe in a signal handler.
        HANDLER.call_once(|| unsafe {
            libc::signal(libc::SIGBUS, file_shrank as *const () as libc::sighandler_t);
        });
        // SAFETY: every reader checks what it reads, so bytes that change are only bad input. A
        // file that shrinks raises SIGBUS, which is handled above.
        Ok(Input(unsafe { Mmap::map(file)? }))
    }

    /// Takes a range that has been read out of this process's memory. It can still be read again.
    pub fn release(&self, range: Range<usize>) {
        let end = range.end.min(self.0.len());
        let start = range.start.min(end);
        // SAFETY: the mapping is read-only and shared, so its pages come back as they were.
        let _only_advice =
            unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
    }

    /// For a reader that goes from start to end: releases each stretch as `step` leaves it.
    #[inline]
    pub fn release_behind(&self, step: Range<usize>) {
        const STRETCH_BYTES: usize = 4 << 20;
        let [start, end] = [step.start, step.end].map(|at| at - at % STRETCH_BYTES);
        if start < end {
            self.release(start..end);
        }
    }
}

impl AsRef<[u8]> for Input {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

extern "C" fn file_shrank(_signal: libc::c_int) {
    const MESSAGE: &[u8] = b"analyze: a file shrank, or its disk failed, while it was being read\n";
    // SAFETY: the pointer and length are those of a constant.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
