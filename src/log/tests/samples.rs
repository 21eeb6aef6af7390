//! Logs to test with.

use std::time::Duration;

use proptest::prelude::*;
use seeker_log::*;

pub fn at(ms: u64, record: Record) -> Entry {
    Entry { at: Duration::from_millis(ms), record }
}

/// What `version-1.log` holds: every kind of the first release, in three frames. Never change this.
pub fn version_1() -> Vec<Entry> {
    let ms = Duration::from_millis;
    let domain = |cpus: [u32; 2], kind| Domain {
        cpus: cpus.into(),
        kind,
        states_khz: vec![800_000, 1_600_000, 2_400_000],
        steps_khz: vec![800_000, 1_200_000, 1_600_000, 2_400_000],
    };
    let description = Description {
        origin: Origin::Governed,
        started: Duration::new(1_700_000_000, 5_000_000),
        domains: vec![domain([0, 1], 0), domain([2, 1030], 1)],
        options: vec![("delta".into(), "4".into())],
    };
    let first = Sch {
        interval: 7,
        tid: 4321,
        cpu: 2,
        instructions: 10_000_450,
        cycles: 11_429_000,
        ref_cycles: 14_790_000,
        run_time: Duration::from_micros(6_163),
        ipc_eighths: 7,
        requested: 2,
        given: Some(1),
        state: 1,
    };
    let usage = Usage {
        tid: 77,
        cpu: 0,
        run_time: ms(990),
        instructions: Some(500_000_000),
        cycles: Some(2_000_000_000),
        budget: Some(0.05),
        slowdown: Some(0.03125),
        sensitivity: None,
        reason: Some("budget".into()),
    };
    let cgroup =
        Cgroup { path: "/a.slice".into(), run_time: ms(1500), joules: Some(8.5), slowdown: None };
    vec![
        at(0, Record::Description(description)),
        at(0, Record::Pid(Pid { tid: 4321, name: "429.mcf".into() })),
        at(0, Record::Pid(Pid { tid: 77, name: Name(b"a,b\n\xff".into()) })),
        at(900, Record::Sch(first)),
        at(925, Record::Sch(Sch { instructions: 9_000_000, ipc_eighths: 6, ..first })),
        at(925, Record::Sch(Sch { tid: 77, cpu: 1030, ipc_eighths: 90, given: None, ..first })),
        at(1000, Record::Mut(Mut { interval: 8, requested: vec![0, 1, 2], given: vec![2, 0, 2] })),
        at(1000, Record::State(State { cpu: 2, state: 1, ms: 125 })),
        at(1000, Record::Usage(usage)),
        at(
            1000,
            Record::Energy(Energy { span: ms(1000), used_joules: Some(42.5), saved_joules: None }),
        ),
        at(2000, Record::Cgroup(cgroup)),
        at(2000, Record::Health(Health { cpu_time: ms(3), ticks: 80, late_ticks: 1 })),
        at(2001, Record::Exit { tid: 77 }),
        at(2002, Record::Notice("CPU 3 went offline".into())),
        at(2003, Record::Dropped(12)),
    ]
}

/// What `version-1-audit.log` holds: the kinds that came with the audit. Never change this.
pub fn with_audit() -> Vec<Entry> {
    let machine = Audit {
        cgroup: None,
        pairs: 9,
        slowdown: Some([0.04, 0.03, 0.05]),
        saving: Some([0.2, 0.15, 0.25]),
    };
    let cgroup = Audit { cgroup: Some("/a.slice".into()), pairs: 2, slowdown: None, saving: None };
    let owner = Owner { tid: 77, pid: 70, uid: 1000, cgroup: Name(b"/a\xff".into()) };
    vec![at(0, Record::Owner(owner)), at(9, Record::Audit(machine)), at(9, Record::Audit(cgroup))]
}

/// What `version-1-waiting.log` holds. Never change this.
pub fn with_waiting() -> Vec<Entry> {
    let [observed, waiting] = [990, 412].map(Duration::from_millis);
    vec![at(7, Record::Waiting(Waiting { tid: 77, observed, waiting }))]
}

/// What `version-1-uncore.log` holds. Never change this.
pub fn with_uncore() -> Vec<Entry> {
    let span = Duration::from_millis(1010);
    vec![at(
        7,
        Record::Uncore(Uncore { package: 1, span, mean_khz: 1_250_000, top_khz: 2_400_000 }),
    )]
}

/// What `version-1-rest.log` holds. Never change this.
pub fn with_rest() -> Vec<Entry> {
    let rest = Rest { joules: 812.5, gpu_joules: Some(600.0), covers: "machine".into() };
    vec![at(7, Record::Rest(rest))]
}

/// What `version-1-cap.log` holds. Never change this.
pub fn with_cap() -> Vec<Entry> {
    let span = Duration::from_millis(1010);
    vec![at(7, Record::Cap(Cap { span, watts: 350.0, drawn_watts: Some(342.5) }))]
}

fn count() -> impl Strategy<Value = u64> {
    prop_oneof![0..3_u64, 9_000_000..11_000_000_u64, any::<u64>(), Just(u64::MAX)]
}

fn quantum() -> impl Strategy<Value = Record> {
    let cpu = prop_oneof![0..3_u32, 1023..1026_u32, any::<u32>()];
    (cpu, [count(), count(), count(), count(), count()], any::<(u32, u32, u16, Option<u16>, u16)>())
        .prop_map(|(cpu, [interval, instructions, cycles, ref_cycles, us], rest)| {
            let ((tid, ipc_eighths, requested, given, state), run_time) =
                (rest, Duration::from_micros(us));
            Record::Sch(Sch {
                interval,
                tid,
                cpu,
                instructions,
                cycles,
                ref_cycles,
                run_time,
                ipc_eighths,
                requested,
                given,
                state,
            })
        })
}

/// Entries in order of time, over several frames.
pub fn entries() -> impl Strategy<Value = Vec<Entry>> {
    let name = prop::collection::vec(1..=255_u8, 0..16);
    let record = prop_oneof![
        4 => quantum(),
        1 => (any::<u32>(), name).prop_map(|(tid, name)| Record::Pid(Pid { tid, name: Name(name) })),
        2 => prop::sample::select([version_1(), with_audit(), with_waiting()].concat()).prop_map(|entry| entry.record),
    ];
    prop::collection::vec((0..600_u64, record), 1..16).prop_map(|steps| {
        let timed = steps.into_iter().scan(0, |now, (step, record)| {
            *now += step;
            Some(at(*now, record))
        });
        timed.collect()
    })
}
