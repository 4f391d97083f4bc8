//! What takes a machine of our own: unplugged and isolated CPUs, sleep, cgroups, a full disk.

use std::collections::BTreeSet;

use pmulog_format::chunk::{Detail, Field};
use pmulog_format::meta::Note;
use pmulog_tests::{Arch, Guest, GuestRun, Recording, program_source};

use crate::desk::{FAULTS, SECOND_NS, assert_says};
use crate::resolve::{faults, pages, remarks};

/// A part of the script, and what must hold afterwards.
type Case = (&'static str, fn(&GuestRun));

fn open(run: &GuestRun, name: &str) -> Recording {
    Recording::open(run.path(name))
}

fn unwatched(recording: &Recording, wanted: u32) -> Vec<(u64, u64, &str)> {
    let spans = recording.notes.iter().filter_map(|note| match note {
        Note::Unwatched { start_ns, end_ns, cpu, cause, .. } if *cpu == Some(wanted) => {
            Some((*start_ns, *end_ns, &**cause))
        }
        _ => None,
    });
    spans.collect()
}

const ISOLATED: Case = (
    "interrupts() { awk 'NR > 1 { sum += $4 } END { print sum }' /proc/interrupts; }
     sleep 1; a=$(interrupts); sleep 1; b=$(interrupts)
     rec -o isolated.pmu -I 5 -F 500 --no-symbols --duration 1s; c=$(interrupts)
     rec -o named.pmu -I 5 -F 500 --no-symbols -C 2 --duration 2s; d=$(interrupts)
     echo [$((b - a)), $((c - b)), $((d - c))] > interrupts",
    |run| {
        let [without, with, named] =
            [0, 1, 2].map(|at| run.json("interrupts")[at].as_u64().unwrap());
        // The kernel has a few timers of its own on every CPU. Watching would add 700.
        assert!(
            with <= without + 30 && named > with + 10,
            "{without}, {with} and {named} interrupts"
        );
        let recording = open(run, "isolated.pmu");
        assert!(recording.checkpoints[0].events.iter().all(|event| event.cpus == [0, 1]));
        assert!(recording.checkpoints[0].machine.cpus[2].isolated);
    },
);

fn throttles(recording: &Recording) -> usize {
    recording.sideband.iter().filter(|row| matches!(row.detail, Detail::Throttle { .. })).count()
}

/// Nothing else runs on the isolated CPU, however busy the host is. The kernel's allowance is in
/// interrupts, 400 of them, and a guest that is kept waiting has fewer.
const IDLE_TIMERS: Case = (
    "rec -o ticks.pmu -C 2 --counters msr/tsc/ -I 2 --duration 3s
     rec -o profile.pmu -C 2 -e cpu-clock -F 500 --no-symbols --duration 3s",
    |run| {
        let (ticks, profile) = (open(run, "ticks.pmu"), open(run, "profile.pmu"));
        assert!(ticks.readings("msr/tsc/").len() > 2 && profile.sample_count() > 0);
        assert_eq!([throttles(&ticks), throttles(&profile)], [0, 0]);
    },
);

/// With so low a limit, the kernel throttles a timer at its first interrupt.
const THROTTLED: Case = (
    "limit=/proc/sys/kernel/perf_event_max_sample_rate; release=/proc/sys/kernel/osrelease
     echo 1 > $limit
     for version in 6.15.9 6.16.0; do
       echo $version > version; mount -o bind version $release
       rec -o $version.pmu -C 0 --counters msr/tsc/ -I 10 -- sleep 1; umount $release
     done
     echo 100000 > $limit",
    |run| {
        let (old, new) = (open(run, "6.15.9.pmu"), open(run, "6.16.0.pmu"));
        assert!(throttles(&old) > 0 && old.notes.is_empty(), "only the timer stops there");
        let readings = new.readings("msr/tsc/");
        let breaks = readings.windows(2).filter(|pair| pair[0].series != pair[1].series);
        let cause = "the kernel throttled the counters";
        let breaks: Vec<_> = breaks.map(|pair| (pair[0].time_ns, pair[1].time_ns, cause)).collect();
        assert_eq!(unwatched(&new, 0), breaks);
        assert!(throttles(&new) > 0 && 2 * breaks.len() >= throttles(&new));
    },
);

const HOTPLUG: Case = (
    "rec -o hotplug.pmu -a $FAULTS --no-symbols --counters msr/tsc/ -- sh -c '
       online=/sys/devices/system/cpu/cpu1/online
       rings() { grep -c perf_event /proc/$PPID/maps; }
       all=$(rings); taskset 2 faults 100; sleep 0.5
       echo 0 > $online; while [ $(rings) = $all ]; do sleep 0.5; done; sleep 0.5
       echo 1 > $online; until [ $(rings) = $all ]; do sleep 0.5; done; sleep 1
       taskset 2 faults 200'",
    |run| {
        let recording = open(run, "hotplug.pmu");
        let [(start_ns, end_ns, "the CPU was offline")] = unwatched(&recording, 1)[..] else {
            panic!("{:?}", recording.notes);
        };
        assert!(end_ns - start_ns > SECOND_NS / 2 && unwatched(&recording, 0).is_empty());
        let faults = faults(&recording);
        assert!(faults.iter().all(|fault| fault.cpu == 1));
        assert_eq!((faults.len(), faults.partition_point(|it| it.time_ns < end_ns)), (300, 100));
        let mut readings = recording.readings("msr/tsc/");
        readings.retain(|reading| reading.cpu == Some(1));
        let series: Vec<_> = readings.chunk_by(|a, b| a.series == b.series).collect();
        assert!(series.len() == 2 && series.iter().all(|it| it.last().unwrap().value > 0));
        assert!(series[0].last().unwrap().time_ns <= start_ns && series[1][0].time_ns >= end_ns);
    },
);

const CLOCK_STEP: Case = (
    "rec -o step.pmu --counters page-faults -- sh -c 'date -s @$(($(date +%s) - 3600)); sleep 1'",
    |run| {
        let recording = open(run, "step.pmu");
        let [Note::Clock(after)] = recording.notes[..] else { panic!("{:?}", recording.notes) };
        let before = recording.checkpoints[0].start;
        let step_ns = (after.wall_ns - before.wall_ns) - (after.time_ns - before.time_ns) as i64;
        assert!((-3610..=-3600).contains(&(step_ns / SECOND_NS as i64)), "{step_ns}");
        assert!(
            (SECOND_NS..60 * SECOND_NS)
                .contains(&(recording.end.unwrap().time_ns - before.time_ns))
        );
    },
);

const SUSPEND: Case = (
    "rec -o sleep.pmu -a $FAULTS --no-symbols --counters msr/tsc/ -- sh -c '
       echo +10 > /sys/class/rtc/rtc0/wakealarm; echo mem > /sys/power/state; sleep 4; taskset 2 faults 100'",
    |run| {
        let recording = open(run, "sleep.pmu");
        for cpu in [0, 1] {
            assert_says(unwatched(&recording, cpu)[0].2, "the machine slept");
        }
        assert_eq!(faults(&recording).len(), 100);
        assert!(recording.total("msr/tsc/") > 0);
    },
);

const CGROUP: Case = (
    // The kernel hands the perf_event controller down only once some controller is enabled.
    "mount -t cgroup2 none /sys/fs/cgroup; echo +pids > /sys/fs/cgroup/cgroup.subtree_control
     mkdir -p /sys/fs/cgroup/service/worker
     rec -o cgroup.pmu -G service $FAULTS --no-symbols --counters page-faults -- sh -c '
       faults 111; echo $$ > /sys/fs/cgroup/service/worker/cgroup.procs; faults 300'",
    |run| {
        let recording = open(run, "cgroup.pmu");
        assert_eq!(pages(&recording), (0..300).collect::<Vec<_>>());
        assert_eq!(recording.total("page-faults"), recording.sample_count());
    },
);

const NO_EVENTS: Case = (
    "echo 3 > /proc/sys/kernel/perf_event_paranoid
     su user -c 'rec -o /out/user.pmu --duration 1200ms' 2> user.txt",
    |run| {
        assert_says(&run.text("user.txt"), "left out: The profile");
        let recording = open(run, "user.pmu");
        assert!(recording.checkpoints[0].events.iter().all(|event| event.attr.is_empty()));
        assert!(recording.total("probe/cycles") > 0 && recording.total("proc/idle") > 0);
    },
);

const FULL_DISK: Case = (
    "mkdir /small; mount -t tmpfs -o size=16k none /small
     rec -o /small/full.pmu $FAULTS -- sh -c 'faults 50; sleep 3; faults 20000; echo unharmed' > full.txt 2>&1 ||
       echo status $? >> full.txt
     cp /small/full.pmu .",
    |run| {
        for part in ["cannot write /small/full.pmu: No space left", "unharmed", "status 1"] {
            assert_says(&run.text("full.txt"), part);
        }
        let recording = open(run, "full.pmu");
        assert!(recording.end.is_none() && faults(&recording).len() >= 50);
    },
);

const SMI_TRIGGER: Case = (
    "smi-inject install
     rec -o smi.pmu --smi --flight 5s --dump-on-smi --aftermath 1s -- sh -c '
       smi-inject fire 1 3 1000; until [ -e smi-000001.pmu ]; do sleep 0.2; done'",
    |run| {
        let dump = open(run, "smi-000001.pmu");
        assert_says(remarks(&dump)[0].1, "triggered by an SMI on CPU 1");
        assert_eq!(dump.total("msr/smi/"), 3);
    },
);

/// One boot for all, since booting takes longest.
#[test]
fn upsets_and_restrictions() {
    let cases = [
        ISOLATED,
        IDLE_TIMERS,
        THROTTLED,
        HOTPLUG,
        CLOCK_STEP,
        CGROUP,
        NO_EVENTS,
        FULL_DISK,
        SMI_TRIGGER,
        SUSPEND,
    ];
    let Some(guest) = Guest::new(Arch::X86) else { return };
    // With the HPET, the alarm does not wake it.
    let guest = guest
        .with("TIMEOUT", 900)
        .with("SMP", 3)
        .with("APPEND", "isolcpus=2 irqaffinity=0 nowatchdog hpet=disable")
        .program(program_source("faults"));
    let run = guest.run(&format!("FAULTS='{FAULTS}'\n{}", cases.map(|case| case.0).join("\n")));
    cases.iter().for_each(|case| case.1(&run));
}

#[test]
fn all_of_64_cpus_are_recorded() {
    let Some(guest) = Guest::new(Arch::X86) else { return };
    // With ICOUNT they share one thread, and so cannot starve one another on a small host.
    let guest = guest.with("ICOUNT", 3).with("TIMEOUT", 900);
    let guest = guest.with("SMP", 64).with("MEM", "1G").program(program_source("faults"));
    let each = "for cpu in $(seq 0 63); do taskset -c $cpu faults 10; done";
    let run = guest.run(&format!(
        "rec -o a.pmu -a {FAULTS} -m 64 --no-symbols --counters page-faults -I 1s -- sh -c '{each}'"
    ));
    let recording = open(&run, "a.pmu");
    let cpus: Vec<u32> = faults(&recording).iter().map(|fault| fault.cpu).collect();
    assert_eq!(cpus, (0..64).flat_map(|cpu| [cpu; 10]).collect::<Vec<_>>());
    let readings = recording.readings("page-faults");
    let counted =
        readings.iter().filter(|it| it.value >= 10).filter_map(|it| it.cpu.map(u64::from));
    assert_eq!(
        counted.collect::<BTreeSet<_>>(),
        recording.column(Field::Cpu).into_iter().collect()
    );
}
