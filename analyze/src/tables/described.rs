//! The tables that describe a recording: its machine, its events, and the names of things.

use pmulog_format::meta::Meaning;

use super::{Address, WallTime, rows};

rows! {
    /// One row for each input file. The files of one rotated recording share their `recording`.
    pub struct RecordingRow in "recordings" {
        /// The layout of this dataset's tables.
        dataset_version: i32,
        /// `pmu`, `perf.data`, `perf stat` or `turbostat`.
        format: String,
        /// The program that recorded it.
        recorder: String,
        /// The recorder's command line.
        command_line: String,
        /// The user's labels, as a JSON object.
        labels: String,
        /// What was watched.
        target: String,
        /// When measuring began, on the clock of every `time_ns`.
        start_ns: i64,
        /// When measuring ended.
        end_ns: i64,
        /// When measuring began, by the wall clock.
        started: Option<WallTime>,
        /// False if the input has no times; every `time_ns` is then 0.
        timed: bool,
        /// It ended cleanly and is undamaged.
        complete: bool,
        /// The size of the input.
        input_bytes: i64,
        /// How often counters were read.
        interval_ns: Option<i64>,
        /// The processor architecture.
        arch: Option<String>,
        /// The kernel's release.
        kernel: Option<String>,
        /// The kernel's boot parameters.
        kernel_command_line: Option<String>,
        /// The processor's name.
        cpu_model: Option<String>,
        /// Vendor, family, model and stepping, or Arm's MIDR.
        cpu_id: Option<String>,
        /// The microcode revision.
        microcode: Option<String>,
        /// Who made the firmware.
        bios_vendor: Option<String>,
        /// The firmware's version.
        bios: Option<String>,
        /// The firmware's release date.
        bios_date: Option<String>,
        /// The maker's name for the system.
        product: Option<String>,
        /// It ran under a hypervisor.
        virtual_machine: Option<bool>,
        /// Core counters were set to stop in SMM.
        freeze_on_smi: Option<bool>,
        /// The frequency driver.
        cpufreq_driver: Option<String>,
        /// The frequency governors in use.
        governor: Option<String>,
        /// The idle driver.
        cpuidle_driver: Option<String>,
        /// The size of a base page.
        page_bytes: Option<i64>,
        /// The CPU on which the witness spun.
        witness_cpu: Option<i32>,
        /// The shortest gap that the witness recorded.
        witness_threshold_ns: Option<i64>,
        /// The recorder's own CPU time.
        recorder_cpu_ns: Option<i64>,
        /// The recorder's peak resident memory.
        recorder_peak_bytes: Option<i64>,
        /// The exit status of the recorded command.
        exit_status: Option<i32>,
    }

    /// Sentences about a recording.
    pub struct NoteRow in "notes" {
        /// `warning` for damage or doubt, `left out` for what could not be recorded, or `remark`.
        kind: String,
        /// The sentence.
        text: String,
    }

    /// The wall clock against the recording's clock. A row holds until the next one.
    pub struct ClockRow in "clocks" {
        /// A moment on the recording's clock.
        time_ns: i64,
        /// The same moment in nanoseconds since 1970, UTC.
        wall_ns: i64,
    }

    /// The machine's online CPUs.
    pub struct CpuRow in "cpus" {
        /// The logical CPU.
        cpu: i32,
        /// Its physical core within the package. SMT siblings share it.
        core: Option<i32>,
        /// Its package.
        package: Option<i32>,
        /// Its NUMA node.
        node: Option<i32>,
        /// Its kind of core, on a hybrid machine.
        core_type: Option<String>,
        /// It is listed in `isolcpus` or `nohz_full`.
        isolated: bool,
        /// Its frequency governor.
        governor: Option<String>,
        /// Its base frequency.
        base_mhz: Option<f64>,
        /// The lowest frequency that it supports.
        min_mhz: Option<f64>,
        /// The highest frequency that it supports.
        max_mhz: Option<f64>,
    }

    /// What was sampled and counted.
    pub struct EventRow in "events" {
        /// The key by which other tables name it.
        event_id: i32,
        /// Its name, as in the input.
        event: String,
        /// The `event_id` of the first of the halves that count one event on different core types.
        counter_id: i32,
        /// What it measures, in words that are the same for every vendor and tool.
        meaning: Option<String>,
        /// `sampled`, `counted`, `gauge` (a level, not a count) or `support`.
        role: String,
        /// `cpus`, `tasks` or `cgroup`.
        scope: String,
        /// Its PMU.
        pmu: Option<String>,
        /// The CPUs on which it was opened, with commas between, where the input says.
        cpus: Option<String>,
        /// Events with one number were scheduled together.
        group: i32,
        /// The run of the command that counted it, from 0.
        pass: i32,
        /// `perf_event_attr.type`.
        pmu_type: Option<i64>,
        /// `perf_event_attr.config`.
        config: Option<Address>,
        /// `perf_event_attr.config1`, which holds a load latency threshold.
        config1: Option<i64>,
        /// One sample was taken for this many events.
        sample_period: Option<i64>,
        /// This many samples a second were asked for.
        sample_hz: Option<i64>,
        /// `perf_event_attr.sample_type`.
        sample_type: i64,
        /// `user` or `kernel`, if it counted only that.
        only: Option<String>,
        /// The unit of its `value`, if that is not a plain count.
        unit: Option<String>,
        /// How many samples it has in this file.
        samples: i64,
        /// Whether it counted right on code whose count is known.
        self_test_passed: Option<bool>,
        /// Why it has no values.
        absent_reason: Option<String>,
    }

    /// The names that threads had. A rename or an exec starts a new row.
    pub struct ThreadRow in "threads" {
        /// The key by which `samples` names it.
        thread_id: i64,
        /// From when the name held; 0 if from before the recording.
        time_ns: i64,
        /// The process.
        pid: i32,
        /// The thread.
        tid: i32,
        /// The thread's name.
        thread: Option<String>,
        /// The name of the process's main thread at that time.
        process: Option<String>,
    }

    /// What was mapped where. A forked child uses its parent's rows.
    pub struct MappingRow in "mappings" {
        /// The key by which other tables name it.
        mapping_id: i64,
        /// When it was mapped; 0 if before the recording.
        time_ns: i64,
        /// The process that mapped it; null for the kernel.
        pid: Option<i32>,
        /// Its first address.
        start: Address,
        /// Its length.
        bytes: i64,
        /// Where in the file it starts.
        offset: i64,
        /// It holds code.
        executable: bool,
        /// The file's path, or a name such as `[heap]`.
        mapping: String,
        /// The file's build id, in hexadecimal.
        build_id: Option<String>,
    }

    /// The functions and global data that samples touched.
    pub struct SymbolRow in "symbols" {
        /// The key by which other tables name it.
        symbol_id: i64,
        /// The demangled name; or, without one, the file, its build id and the offset.
        symbol: String,
        /// False where no name was found.
        named: bool,
        /// The file that holds it.
        mapping: Option<String>,
    }

    /// Records that were produced and not kept.
    pub struct LossRow in "losses" {
        /// When the loss was noticed.
        time_ns: i64,
        /// The CPU of the ring.
        cpu: Option<i32>,
        /// The event, where the input says.
        event_id: Option<i32>,
        /// How many records.
        lost: i64,
        /// `ring` (it was full), `hardware`, or `recorder` (its output could not keep up).
        cause: String,
    }

    /// Spans without data. They are not idle time.
    pub struct GapRow in "gaps" {
        /// The start.
        start_ns: i64,
        /// The end.
        end_ns: i64,
        /// The CPU; null for all.
        cpu: Option<i32>,
        /// The event; null for all.
        event_id: Option<i32>,
        /// Why: `throttled`, damage, a suspend, a CPU that was offline.
        cause: String,
    }
}

impl EventRow {
    pub fn meaning(&self) -> Option<Meaning> {
        self.meaning.as_deref().and_then(Meaning::named)
    }

    pub fn cpu_numbers(&self) -> impl Iterator<Item = i32> {
        self.cpus.iter().flat_map(|list| list.split(',')).filter_map(|cpu| cpu.parse().ok())
    }

    pub fn is_sampled(&self) -> bool {
        self.role == "sampled"
    }

    pub fn is_gauge(&self) -> bool {
        self.role == "gauge"
    }

    pub fn is_counted(&self) -> bool {
        self.role == "counted"
    }

    pub fn watches_whole_cpus(&self) -> bool {
        self.scope == "cpus"
    }

    /// Whether its samples have any of these `sample_type` bits.
    pub fn has(&self, sample_type: u64) -> bool {
        self.is_sampled() && self.sample_type as u64 & sample_type != 0
    }
}

/// The `cause` of a gap in which the kernel held sampling back.
pub const THROTTLED: &str = "throttled";
