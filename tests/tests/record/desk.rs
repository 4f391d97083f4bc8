//! A directory in which a test runs `rec` and the programs of `tests/programs`.
#![allow(unsafe_code)]

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use pmulog_tests::{Recording, Run, compile, rec, skip};
use tempfile::TempDir;

/// Every page fault, with its address.
pub const FAULTS: &str = "-e page-faults -c 1 -d";
pub const SECOND_NS: u64 = 1_000_000_000;

pub struct Desk(TempDir);

impl Desk {
    /// With these programs compiled. `None`, and the test is skipped, if events are forbidden.
    pub fn with(programs: &[&str]) -> Option<Desk> {
        let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
        if !is_root() && level.trim().parse::<i32>().unwrap() > 2 {
            skip("needs root, or a kernel.perf_event_paranoid of at most 2");
            return None;
        }
        let directory = TempDir::new().unwrap();
        programs.iter().for_each(|name| drop(compile(name, directory.path(), &[])));
        Some(Desk(directory))
    }

    pub fn of_root_with(programs: &[&str]) -> Option<Desk> {
        if !is_root() {
            skip("needs root");
            return None;
        }
        Desk::with(programs)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.current_dir(self.0.path()).env("REC", rec().get_program()).args(["-ec", script]);
        shell
    }

    /// The words are split as by a shell, and the process is `rec` itself.
    pub fn rec(&self, words: &str) -> Command {
        self.shell(&format!("exec \"$REC\" {words}"))
    }

    pub fn open(&self, name: &str) -> Recording {
        Recording::open(self.path(name))
    }

    /// Asserts that the recording is complete.
    pub fn record(&self, words: &str) -> Recording {
        self.rec(&format!("-o out.pmu --force {words}")).succeeds();
        let recording = self.open("out.pmu");
        assert!(recording.end.is_some() && recording.unreadable_bytes == 0);
        recording
    }

    /// Returns once it is recording into `name`.
    pub fn start(&self, name: &str, words: &str) -> Running {
        let running = Running::new(&mut self.rec(&format!("-o {name} {words}")));
        until("rec has begun", || self.path(name).metadata().is_ok_and(|file| file.len() > 0));
        running
    }

    /// The names of the recordings here, in order.
    pub fn recordings(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.filter(|name| name.ends_with(".pmu")).collect();
        names.sort();
        names
    }
}

/// A process with pipes for its input and output. It does not outlive a failed test.
pub struct Running(pub Child);

impl Running {
    pub fn new(command: &mut Command) -> Running {
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn signal(&self, number: i32) {
        // SAFETY: kill takes no pointer.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, number) }, 0);
    }

    /// The next line of its output.
    pub fn line(&mut self) -> String {
        let mut output = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        output.next().expect("its output has ended").unwrap()
    }

    /// Closes its input, and waits for its exit status.
    pub fn finish(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }

    /// Its heap and stacks, without its rings and its code.
    pub fn memory_bytes(&self) -> u64 {
        pmulog_tests::status_bytes(self.0.id(), "RssAnon").unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// On the clock of recordings.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * SECOND_NS + time.tv_nsec as u64
}

pub fn page_bytes() -> u64 {
    // SAFETY: sysconf takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

fn is_root() -> bool {
    // SAFETY: geteuid takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// The CPUs on which this test may run.
pub fn own_cpus() -> Vec<u32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    pmulog_format::cpu_list::parse(list.unwrap()).unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
