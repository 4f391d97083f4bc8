//! The reader's half of the kernel's ring buffer protocol.
//!
//! The kernel writes between `data_tail` and `data_head` only once, and leaves that span alone until
//! the tail moves past it. Both count bytes from the start and never wrap.
#![allow(unsafe_code)]

use std::fs::File;
use std::hint::black_box;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::os;

const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);

/// Records are passed on, and their room freed, this many bytes at a time. The largest one fits.
const BATCH_BYTES: usize = 64 << 10;
const CACHE_LINE_BYTES: usize = 64;

pub struct Ring {
    /// A control page, then the data.
    map: MmapRaw,
    data_bytes: usize,
    tail: u64,
    /// A record that straddles the end, put together again.
    joined: Vec<u8>,
}

impl Ring {
    /// `data_bytes` must be a power of two, and at least a page.
    pub fn map(event: &File, data_bytes: usize) -> io::Result<Ring> {
        let map = MmapOptions::new().len(os::page_bytes() + data_bytes).map_raw(event)?;
        Ok(Ring { map, data_bytes, tail: 0, joined: Vec::new() })
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned word in the control page, which lives as long as
        // `self`, and which the kernel also accesses atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// How far the kernel has written.
    pub fn head(&self) -> u64 {
        self.control(HEAD).load(Ordering::Acquire)
    }

    pub fn has_unread(&self, head: u64) -> bool {
        self.tail < head
    }

    /// Whether the largest record might not have fitted.
    pub fn is_nearly_full(&self) -> bool {
        let free = self.data_bytes - (self.head() - self.tail) as usize;
        free < (self.data_bytes / 4).min(u16::MAX.into())
    }

    /// Passes on the records up to an earlier `head`, and frees their room. `consume` gets bytes
    /// that begin with a whole record, and returns the length of the whole records that it took.
    pub fn drain<E>(
        &mut self,
        head: u64,
        mut consume: impl FnMut(&[u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let head = head.min(self.head());
        let data = self.map.as_ptr().wrapping_add(self.map.len() - self.data_bytes);
        while self.tail < head {
            let unread = ((head - self.tail) as usize).min(self.data_bytes).min(BATCH_BYTES);
            let start = self.tail as usize & (self.data_bytes - 1);
            let before_end = unread.min(self.data_bytes - start);
            // SAFETY: both parts lie in the data pages and between tail and head, where the kernel
            // does not write; and the tail moves only after their last use.
            let (first, second) = unsafe {
                (
                    std::slice::from_raw_parts(data.add(start), before_end),
                    std::slice::from_raw_parts(data, unread - before_end),
                )
            };
            // Another CPU wrote these lines. Fetching them all at once overlaps the waits, which a
            // walk from header to header would take one by one.
            black_box(first.chunks(CACHE_LINE_BYTES).fold(0, |bits, line| bits | line[0]));
            // Records are multiples of eight bytes, so a header never straddles.
            let size = usize::from(u16::from_le_bytes([first[6], first[7]]));
            self.tail += if size <= first.len() {
                consume(first)?
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(first);
                self.joined.extend_from_slice(&second[..size - first.len()]);
                consume(&self.joined)?
            } as u64;
            self.control(TAIL).store(self.tail, Ordering::Release);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use pmulog_format::Cursor;
    use pmulog_format::perf::Record;

    use super::*;

    /// A plain file stands in for the event, and the test plays the kernel.
    #[test]
    fn records_of_every_size_survive_wrapping_at_every_offset() {
        let (page, file) = (os::page_bytes() as u64, tempfile::tempfile().unwrap());
        file.set_len(2 * page).unwrap();
        let mut ring = Ring::map(&file, page as usize).unwrap();
        let (mut head, mut written, mut read) = (0, Vec::new(), Vec::new());
        for number in 0..3000u64 {
            let words = 1 + number * 7 % 23;
            let body = (1..words).map(|word| number << 8 | word);
            let record: Vec<u64> = [(words * 8) << 48 | 9].into_iter().chain(body).collect();
            for word in &record {
                file.write_all_at(&word.to_le_bytes(), page + head % page).unwrap();
                head += 8;
            }
            written.push(record.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
            ring.control(HEAD).store(head, Ordering::Release);
            if number % 5 == 4 {
                let take_all = |bytes: &[u8]| {
                    let mut input = Cursor::new(bytes);
                    while let Ok(record) = Record::read(&mut input) {
                        read.push(record.bytes.to_vec());
                    }
                    Ok::<_, ()>(input.offset())
                };
                ring.drain(head, take_all).unwrap();
                assert_eq!(ring.control(TAIL).load(Ordering::Acquire), head);
            }
        }
        assert_eq!(read, written);
    }
}
