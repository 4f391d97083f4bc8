//! Simulated machines: the files of sysfs and procfs that `rec --machine DIR` reads.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Run, rec};

const PMUS: &str = "sys/bus/event_source/devices";
const INTEL_FORMAT: &str = "format/event=config:0-7 format/umask=config:8-15 format/edge=config:18 \
    format/any=config:21 format/inv=config:23 format/cmask=config:24-31 format/ldlat=config1:0-15 \
    format/offcore_rsp=config1:0-63 format/frontend=config1:0-23 \
    caps/max_precise=3 caps/branches=32 freeze_on_smi=1";
const AMD_FORMAT: &str = "format/event=config:0-7,32-35 format/umask=config:8-15 \
    format/edge=config:18 format/inv=config:23 format/cmask=config:24-31";
const GOLDEN_COVE_MEM: &str = "events/mem-loads=event=0xcd,umask=0x1,ldlat=3 \
    events/mem-loads-aux=event=0x03,umask=0x82 events/mem-stores=event=0xcd,umask=0x2";
const MSR: &str = "format/event=config:0-63 events/tsc=event=0x00 events/aperf=event=0x01 \
    events/mperf=event=0x02";

/// Eight CPUs: two packages, of two cores, of two threads. The NMI watchdog is on.
pub struct Fake {
    directory: TempDir,
    /// As perf spells it.
    pub cpu_id: String,
}

impl Fake {
    fn new(cpu_id: String, cpuinfo: &str) -> Fake {
        let fake = Fake { directory: TempDir::new().unwrap(), cpu_id };
        (0..8)
            .fold(fake, |fake, cpu| {
                let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
                fake.file(&format!("{topology}/physical_package_id"), cpu / 4).file(
                    &format!("{topology}/thread_siblings_list"),
                    format!("{}-{}", cpu & !1, cpu | 1),
                )
            })
            .file("proc/cpuinfo", format!("processor\t: 0\n{cpuinfo}\n"))
            .online("0-7")
            .file("sys/devices/system/cpu/smt/active", 1)
            .file("sys/devices/system/cpu/smt/control", "on")
            .sysctl("nmi_watchdog", 1)
            .pmu("software", 1, "")
    }

    fn x86(vendor: &str, family: u32, model: u32) -> Fake {
        let cpuinfo = format!(
            "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: Simulated\nstepping\t: 2\nflags\t\t: fpu"
        );
        Fake::new(format!("{vendor}-{family}-{model:X}-2"), &cpuinfo)
    }

    /// With the uncore PMUs of a server, and no core PMU yet.
    fn intel_package(model: u32) -> Fake {
        let imc = "cpumask=0,4 format/event=config:0-7 format/umask=config:8-15 \
            events/cas_count_read=event=0x04,umask=0x03 events/cas_count_read.scale=6.103515625e-5 \
            events/cas_count_read.unit=MiB";
        let energy = "events/energy-pkg=event=0x02 events/energy-pkg.unit=Joules \
            events/energy-pkg.scale=2.3283064365386962890625e-10 events/energy-ram=event=0x03";
        let sleep = "format/event=config:0-63 events/c6-residency=event=0x02";
        Fake::x86("GenuineIntel", 6, model)
            .pmu("msr", 110, &format!("{MSR} events/smi=event=0x04"))
            .pmu("power", 111, &format!("cpumask=0,4 format/event=config:0-7 {energy}"))
            .pmu("cstate_core", 112, &format!("cpumask=0,2,4,6 {sleep}"))
            .pmu("cstate_pkg", 113, &format!("cpumask=0,4 {sleep}"))
            .pmu("uncore_imc_0", 114, imc)
            .pmu("uncore_imc_1", 115, imc)
    }

    /// A family 6 model that cannot sample loads.
    pub fn intel(model: u32) -> Fake {
        Fake::intel_package(model).pmu("cpu", 4, INTEL_FORMAT)
    }

    pub fn nehalem() -> Fake {
        Fake::intel(0x1a).pmu(
            "cpu",
            4,
            "events/mem-loads=event=0x0b,umask=0x10,ldlat=3 caps/max_precise=2",
        )
    }

    pub fn skylake() -> Fake {
        let mem =
            "events/mem-loads=event=0xcd,umask=0x1,ldlat=3 events/mem-stores=event=0xd0,umask=0x82";
        Fake::intel(0x55).pmu("cpu", 4, mem)
    }

    pub fn sapphire_rapids() -> Fake {
        Fake::intel(0x8f).pmu("cpu", 4, GOLDEN_COVE_MEM)
    }

    /// CPUs 0 to 3 are performance cores, and 4 to 7 efficient ones.
    pub fn alder_lake() -> Fake {
        let atom =
            "events/mem-loads=event=0xd0,umask=0x5,ldlat=3 events/mem-stores=event=0xd0,umask=0x6";
        Fake::intel_package(0x97)
            .pmu("cpu_core", 4, &format!("cpus=0-3 {INTEL_FORMAT} {GOLDEN_COVE_MEM}"))
            .pmu("cpu_atom", 108, &format!("cpus=4-7 {INTEL_FORMAT} {atom}"))
    }

    pub fn pentium_4() -> Fake {
        let format = "format/cccr=config:0-31 format/escr=config:32-62 format/ht=config:63";
        Fake::x86("GenuineIntel", 15, 4).pmu("cpu", 4, format)
    }

    pub fn amd(family: u32, model: u32) -> Fake {
        Fake::x86("AuthenticAMD", family, model).pmu("cpu", 4, AMD_FORMAT).pmu("msr", 110, MSR).pmu(
            "ibs_op",
            111,
            "format/cnt_ctl=config:19",
        )
    }

    fn zen(family: u32, model: u32) -> Fake {
        let format = "format/event=config:0-7 format/umask=config:8-15";
        Fake::amd(family, model).pmu("amd_l3", 112, &format!("cpumask=0,4 {format}"))
    }

    pub fn zen_2() -> Fake {
        Fake::zen(23, 0x31)
    }

    pub fn zen_3() -> Fake {
        Fake::zen(25, 0x01).pmu("cpu", 4, "caps/branches=16")
    }

    pub fn zen_4() -> Fake {
        Fake::zen(25, 0x11).pmu("cpu", 4, "caps/branches=16")
    }

    pub fn zen_5() -> Fake {
        Fake::zen(26, 0x02).pmu("cpu", 4, "caps/branches=16")
    }

    pub fn neoverse() -> Fake {
        let cpuinfo =
            "CPU implementer\t: 0x41\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1";
        let events = "l1d_cache_refill=event=0x0003 l1d_cache=event=0x0004 inst_retired=event=0x0008 \
            cpu_cycles=event=0x0011 l2d_cache=event=0x0016 l2d_cache_refill=event=0x0017 \
            br_retired=event=0x0021 br_mis_pred_retired=event=0x0022 ll_cache_rd=event=0x0036 \
            ll_cache_miss_rd=event=0x0037";
        let events: String = events.split(' ').map(|event| format!(" events/{event}")).collect();
        Fake::new("0x00000000413fd0c1".into(), cpuinfo)
            .sysctl("nmi_watchdog", 0)
            .pmu("armv8_pmuv3_0", 108, &format!("cpus=0-7 format/event=config:0-15{events}"))
            .pmu("arm_spe_0", 109, "cpumask=0-7 format/load_filter=config:33")
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn file(self, path: &str, content: impl ToString) -> Fake {
        let path = self.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string() + "\n").unwrap();
        self
    }

    /// `files` is a list of NAME=CONTENT.
    pub fn pmu(self, name: &str, type_: u32, files: &str) -> Fake {
        let files = files.split_whitespace().map(|file| file.split_once('=').unwrap());
        let fake = self.file(&format!("{PMUS}/{name}/type"), type_);
        files.fold(fake, |fake, (file, content)| {
            fake.file(&format!("{PMUS}/{name}/{file}"), content)
        })
    }

    pub fn pmu_path(&self, path: &str) -> std::path::PathBuf {
        self.path().join(PMUS).join(path)
    }

    /// Removes a PMU, or one of its files.
    pub fn without(self, path: &str) -> Fake {
        let path = self.pmu_path(path);
        std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path)).unwrap();
        self
    }

    pub fn online(self, cpus: &str) -> Fake {
        self.file("sys/devices/system/cpu/online", cpus)
    }

    pub fn sysctl(self, name: &str, value: i64) -> Fake {
        self.file(&format!("proc/sys/kernel/{name}"), value)
    }

    /// As a user without capabilities finds it.
    pub fn unprivileged(self, paranoid: i64) -> Fake {
        self.sysctl("perf_event_paranoid", paranoid)
            .file("proc/self/status", "CapEff:\t0\nSeccomp:\t0")
    }

    /// `rec --machine DIR WORDS...`
    pub fn rec(&self, words: &str) -> Command {
        let mut command = rec();
        command.arg("--machine").arg(self.path()).args(words.split_whitespace());
        command
    }

    pub fn plan(&self, words: &str) -> Value {
        self.rec(&format!("--dry-run {words}")).json()
    }

    /// The error for a request that cannot be planned.
    pub fn refusal(&self, words: &str) -> String {
        self.rec(&format!("--dry-run {words}")).fails(1)
    }
}
