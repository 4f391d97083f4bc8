//! Decides when a segment ends, and when its file does: rotation and the flight recorder's dumps.

use anyhow::{Result, ensure};

use super::Options;
use super::options::Window;

/// A window is kept in this many pieces, so a dump holds at most one piece more than was asked.
const PIECES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Segment,
    File,
}

pub struct Segments {
    most_bytes: u64,
    longest_ns: u64,
    is_flight: bool,
    aftermath_ns: u64,
    holdoff_ns: u64,
    began_ns: u64,
    dump_ns: Option<u64>,
    /// How many pieces have filled since the trigger.
    pieces_of_aftermath: u64,
    deaf_until_ns: u64,
}

impl Segments {
    pub fn new(options: &Options) -> Result<Segments> {
        const SHORTEST_PIECE_NS: u64 = 250_000_000;
        const LARGEST_PIECE_BYTES: u64 = 16 << 20;
        let nanoseconds = |time: std::time::Duration| time.as_nanos() as u64;
        ensure!(
            options.max_disk.zip(options.rotate_size).is_none_or(|(cap, size)| cap / 2 >= size),
            "--max-disk must be at least twice --rotate-size"
        );
        let (most_bytes, longest_ns) = match options.flight {
            Some(Window::Bytes(bytes)) => (bytes / PIECES, u64::MAX),
            Some(Window::Time(time)) => {
                (LARGEST_PIECE_BYTES, SHORTEST_PIECE_NS.max(nanoseconds(time) / PIECES))
            }
            None => (
                options
                    .rotate_size
                    .or(options.max_disk.map(|cap| cap / PIECES))
                    .unwrap_or(u64::MAX),
                options.rotate_every.map_or(u64::MAX, nanoseconds),
            ),
        };
        Ok(Segments {
            most_bytes,
            longest_ns,
            is_flight: options.flight.is_some(),
            aftermath_ns: nanoseconds(options.aftermath),
            holdoff_ns: nanoseconds(options.dump_holdoff),
            began_ns: 0,
            dump_ns: None,
            pieces_of_aftermath: 0,
            deaf_until_ns: 0,
        })
    }

    pub fn begin(&mut self, time_ns: u64) {
        self.began_ns = time_ns;
    }

    /// Asks for a dump after the aftermath, and says whether that is a new one. Without a flight
    /// recorder there is nothing to dump.
    pub fn trigger(&mut self, now_ns: u64, by_user: bool) -> bool {
        let is_heard = self.is_flight && (by_user || now_ns >= self.deaf_until_ns);
        if !is_heard || self.dump_ns.is_some() {
            return false;
        }
        (self.dump_ns, self.pieces_of_aftermath) = (Some(now_ns + self.aftermath_ns), 0);
        if !by_user {
            self.deaf_until_ns = now_ns + self.holdoff_ns;
        }
        true
    }

    /// The next time at which a cut is due, whatever the size.
    pub fn due_ns(&self) -> u64 {
        self.began_ns.saturating_add(self.longest_ns).min(self.dump_ns.unwrap_or(u64::MAX))
    }

    pub fn cut(&mut self, now_ns: u64, bytes: u64) -> Option<Cut> {
        self.pieces_of_aftermath += u64::from(bytes >= self.most_bytes);
        // A busy aftermath must not push what led to the trigger out of the window.
        let is_crowded = self.pieces_of_aftermath >= PIECES / 2;
        if self.dump_ns.take_if(|&mut dump_ns| now_ns >= dump_ns || is_crowded).is_some() {
            return Some(Cut::File);
        }
        let is_full = bytes >= self.most_bytes || now_ns >= self.due_ns();
        is_full.then_some(if self.is_flight { Cut::Segment } else { Cut::File })
    }
}
