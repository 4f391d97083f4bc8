//! The flight recorder's memory: the latest whole segments.

use std::collections::VecDeque;

use crate::session::names::Touched;
use crate::session::options::Window;

/// Bounds a window that was given as a time.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Segment {
    pub frames: Vec<Vec<u8>>,
    pub touched: Touched,
    end_ns: u64,
    bytes: u64,
}

pub struct Flight {
    span_ns: u64,
    most_bytes: u64,
    kept: VecDeque<Segment>,
    kept_bytes: u64,
    open: Segment,
}

impl Flight {
    /// The window is what precedes a trigger, so the aftermath is kept on top of it.
    pub fn new(window: Window, aftermath_ns: u64) -> Flight {
        let (span_ns, most_bytes) = match window {
            Window::Time(time) => (time.as_nanos() as u64 + aftermath_ns, MOST_BYTES),
            Window::Bytes(bytes) => (u64::MAX, bytes),
        };
        let (kept, open) = Default::default();
        Flight { span_ns, most_bytes, kept, kept_bytes: 0, open }
    }

    pub fn add(&mut self, frames: Vec<u8>) {
        self.open.bytes += frames.len() as u64;
        self.open.frames.push(frames);
    }

    pub fn end_segment(&mut self, end_ns: u64, touched: Touched) {
        let segment = Segment { end_ns, touched, ..std::mem::take(&mut self.open) };
        self.kept_bytes += segment.bytes;
        self.kept.push_back(segment);
        while self.kept.len() > 1
            && (self.kept_bytes > self.most_bytes || end_ns - self.kept[0].end_ns >= self.span_ns)
        {
            self.kept_bytes -= self.kept.pop_front().map_or(0, |oldest| oldest.bytes);
        }
    }

    /// Empties it, so that no sample is in two dumps.
    pub fn take(&mut self) -> VecDeque<Segment> {
        self.kept_bytes = 0;
        std::mem::take(&mut self.kept)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Ten segments of 100 bytes and 10 ns; returns the numbers of those that are left.
    fn kept(window: Window, aftermath_ns: u64) -> Vec<u8> {
        let mut flight = Flight::new(window, aftermath_ns);
        for number in 1..=10 {
            flight.add(vec![number; 100]);
            flight.end_segment(10 * u64::from(number), Touched::default());
        }
        flight.take().iter().map(|segment| segment.frames[0][0]).collect()
    }

    #[test]
    fn a_time_is_covered_whole_and_a_size_is_never_passed() {
        assert_eq!(kept(Window::Time(Duration::from_nanos(25)), 0), [8, 9, 10]);
        assert_eq!(kept(Window::Time(Duration::from_nanos(30)), 10), [7, 8, 9, 10]);
        assert_eq!(kept(Window::Bytes(250), 0), [9, 10]);
        assert_eq!(kept(Window::Bytes(50), 0), [10]);
    }
}
