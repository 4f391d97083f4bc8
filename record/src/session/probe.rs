//! Measures the clock speed without a counter, by timing a chain of adds that take a cycle each.
#![allow(unsafe_code)]

use std::time::Duration;

use super::beat::Beat;
use super::crew::Post;
use super::os;

const ADDS_A_ROUND: u64 = 128;
const TIMED_ROUNDS: u64 = 128;
const CHAIN_CYCLES: u64 = ADDS_A_ROUND * TIMED_ROUNDS;

/// Running totals.
#[derive(Clone, Copy)]
pub struct Probed {
    pub cpu: u32,
    pub time_ns: u64,
    pub cycles: u64,
    pub chain_ns: u64,
}

/// Each add needs the one before. The step is in a register because processors fold the adds of
/// a constant.
#[inline(never)]
fn add_chain(rounds: u64) {
    let step = std::hint::black_box(0x1234_5678_9abc_def1_u64);
    // SAFETY: it changes only the registers that it is given, and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "2:", ".rept {adds}", "add {sum}, {step}", ".endr", "dec {rounds}", "jnz 2b",
            adds = const ADDS_A_ROUND, step = in(reg) step, sum = inout(reg) !step => _,
            rounds = inout(reg) rounds => _, options(nomem, nostack)
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "2:", ".rept {adds}", "add {sum}, {sum}, {step}", ".endr",
            "subs {rounds}, {rounds}, 1", "b.ne 2b",
            adds = const ADDS_A_ROUND, step = in(reg) step, sum = inout(reg) !step => _,
            rounds = inout(reg) rounds => _, options(nomem, nostack)
        );
    }
}

/// The time of [`CHAIN_CYCLES`]; `None` if the clock is too coarse to tell.
fn chain_ns() -> Option<u64> {
    const TRIES: usize = 4;
    const BASE_ROUNDS: u64 = 4;
    // Interruptions only ever add time, so the best try is the truest.
    let best_ns = |rounds| {
        let timed = |_| {
            let began_ns = os::now_ns();
            add_chain(rounds);
            os::now_ns() - began_ns
        };
        (0..TRIES).map(timed).min()
    };
    // The short chain has the same overhead as the long one, which the difference cancels.
    let long_ns = best_ns(BASE_ROUNDS + TIMED_ROUNDS)?;
    long_ns.checked_sub(best_ns(BASE_ROUNDS)?).filter(|&time_ns| time_ns > 0)
}

/// The clock speed of the calling thread's CPU at this moment.
pub fn ghz() -> Option<f64> {
    chain_ns().map(|time_ns| CHAIN_CYCLES as f64 / time_ns as f64)
}

/// Probes at the start, at each interval and at the end.
pub(super) fn run(post: &Post<Probed>, interval: Option<Duration>) {
    let mut beat = Beat::every(interval.map(|interval| interval.as_nanos() as u64));
    let mut totals = Probed { cpu: post.cpu, time_ns: os::now_ns(), cycles: 0, chain_ns: 0 };
    post.report(totals);
    loop {
        let is_last = post.must_stop();
        if post.is_on_its_cpu()
            && let Some(chain_ns) = chain_ns()
            && os::is_running_on(post.cpu)
        {
            totals.time_ns = os::now_ns();
            totals.cycles += CHAIN_CYCLES;
            totals.chain_ns += chain_ns;
            post.report(totals);
        }
        if is_last {
            return;
        }
        beat.strikes(os::now_ns());
        post.sleep_until(beat.due_ns);
    }
}
