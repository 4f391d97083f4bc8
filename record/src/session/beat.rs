//! Something that recurs on a fixed grid of time. Beats that were missed are skipped.

use super::os;

pub struct Beat {
    period_ns: u64,
    pub due_ns: u64,
}

impl Beat {
    /// `None` for never.
    pub fn every(period_ns: Option<u64>) -> Beat {
        let period_ns = period_ns.unwrap_or(u64::MAX);
        Beat { period_ns, due_ns: os::now_ns().saturating_add(period_ns) }
    }

    pub fn strikes(&mut self, now_ns: u64) -> bool {
        let Some(late_ns) = now_ns.checked_sub(self.due_ns) else { return false };
        self.due_ns = (now_ns - late_ns % self.period_ns).saturating_add(self.period_ns);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_beat_strikes_once_and_keeps_its_grid() {
        let mut beat = Beat { period_ns: 10, due_ns: 103 };
        let struck = [102, 103, 104, 148, 149, 153].map(|now_ns| beat.strikes(now_ns));
        assert_eq!((struck, beat.due_ns), ([false, true, false, true, false, true], 163));
    }
}
