//! The simulated machine against figures worked out by hand.

use std::time::Duration;

use seeker_core::{CpuSet, DomainId, Khz, Knob, Moment, Move, Reading};
use seeker_engine::{Machine, Sampled};
use seeker_sim::{Hardware, Job, Phase, Scenario, Simulator, Work};

const SLOW: Khz = Khz(1_000_000);
const TOP: Khz = Khz(2_000_000);

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct Rig {
    machine: Simulator,
    reading: Reading,
}

impl Rig {
    fn new(cpus: u32, knob: Knob, jobs: Vec<Job>) -> Self {
        let scenario = Scenario::new(Hardware::uniform(cpus, 1, &[1000, 1500, 2000]), jobs);
        Self { machine: Simulator::new(&scenario, knob), reading: Reading::default() }
    }

    fn run(&mut self, span: Duration) -> Sampled {
        self.machine.wait(self.reading.now + span, false).unwrap();
        self.machine.sample(&mut self.reading).unwrap()
    }

    fn slow(&mut self, domain: usize) {
        self.machine.set_speeds(&[(DomainId(domain), SLOW)]).unwrap();
    }
}

#[track_caller]
fn assert_near(got: f64, want: f64) {
    assert!((got - want).abs() <= 0.005 * want.abs() + 1e-6, "{got} is not {want}");
}

#[test]
fn a_slow_clock_delays_only_the_cycles_and_saves_the_modelled_energy() {
    let half = Work { cycles: 1.0, stall_ns: 0.5 };
    let mut rig = Rig::new(1, Knob::Userspace, vec![Job::steady("half", 1, half)]);
    rig.slow(0);
    rig.run(ms(1500));
    let outcome = rig.machine.outcome();
    assert_near(outcome.tasks[0].instructions, 1e9);
    assert_near(outcome.tasks[0].slowdown.unwrap(), 0.5);
    assert_near(outcome.joules.0, 1.5 * (1.25 + 3.0 * 0.825 * 0.825));
    assert_near(outcome.full_speed_joules.0, 1.25 + 6.0 * 1.1 * 1.1);
    assert_near(rig.reading.energy.unwrap().0, outcome.joules.0);
    assert_eq!(rig.reading.samples[0].clean.speed(), Some(SLOW));
}

#[test]
fn tasks_share_a_cpu_and_lose_a_window_at_each_switch() {
    let mut rig = Rig::new(1, Knob::Userspace, vec![Job::steady("busy", 2, Work::CPU)]);
    rig.run(ms(800));
    assert_eq!(rig.reading.samples.len(), 2);
    for sample in &rig.reading.samples {
        assert_eq!((sample.total.time, sample.clean.time), (ms(400), ms(300)));
    }
}

#[test]
fn masks_bind_and_an_idle_cpu_takes_waiting_work() {
    let mut rig = Rig::new(2, Knob::Userspace, vec![Job::steady("busy", 2, Work::CPU)]);
    rig.run(ms(100));
    let tasks: Vec<_> = rig.reading.samples.iter().map(|sample| sample.task).collect();
    let groups: [CpuSet; 1] = ["1".parse().unwrap()];
    for (to, busy_cpus) in [(Some(0), 1), (None, 2)] {
        let moves: Vec<_> = tasks.iter().map(|&task| Move { task, to }).collect();
        rig.machine.place(&moves, &groups, &rig.reading.tasks).unwrap();
        rig.run(ms(100));
        assert_eq!(rig.reading.cpus.len(), busy_cpus);
    }
}

#[test]
fn under_a_ceiling_the_machines_governor_follows_the_load() {
    let light = Job::new("light", vec![Phase::Timed(Work::CPU, ms(1)), Phase::Sleep(ms(9))]);
    let jobs = vec![Job::steady("busy", 1, Work::CPU), light];
    let mut rig = Rig::new(3, Knob::Ceiling, jobs);
    rig.run(ms(100));
    let speeds = [0, 1, 2].map(|domain| rig.machine.speed(DomainId(domain)));
    assert_eq!(speeds, [TOP, Khz(1_500_000), SLOW]);
    rig.slow(0);
    assert_eq!(rig.machine.speed(DomainId(0)), SLOW);
}

#[test]
fn a_barrier_makes_every_rank_as_slow_as_the_slowest() {
    let step = Job::new("rank", vec![Phase::Counted(Work::CPU, 4e7)]);
    let job = Job { copies: 3, barrier: true, pinned: true, passes: Some(50), ..step };
    let mut rig = Rig::new(3, Knob::Userspace, vec![job]);
    rig.slow(1);
    assert_eq!(rig.run(ms(5000)), Sampled::Finished);
    let outcome = rig.machine.outcome();
    assert_near(outcome.seconds, 1.0);
    outcome.tasks.iter().for_each(|rank| assert_near(rank.slowdown.unwrap(), 1.0));
}

#[test]
fn short_processes_load_their_cpu_but_are_not_tracked() {
    let once = Job::new("sh", vec![Phase::Timed(Work::CPU, ms(1))]);
    let job = Job { passes: Some(1), respawn: Some(ms(1)), ..once };
    let mut rig = Rig::new(1, Knob::Userspace, vec![job]);
    rig.run(ms(100));
    assert_eq!((rig.reading.samples.len(), rig.reading.cpus[0].total.time), (0, ms(50)));
    assert_eq!(rig.machine.outcome().tasks[0].passes, 50);
}

#[test]
fn a_rest_ends_when_work_appears() {
    let late = Job { start: ms(700), ..Job::steady("late", 1, Work::CPU) };
    let mut rig = Rig::new(1, Knob::Ceiling, vec![late]);
    rig.machine.wait(Moment(ms(5000)), true).unwrap();
    rig.machine.sample(&mut rig.reading).unwrap();
    assert_eq!(rig.reading.now, Moment(ms(701)));
}

#[test]
fn a_long_wait_can_be_cut_short_and_taken_up_again() {
    let job = Job::new("sleeper", vec![Phase::Counted(Work::CPU, 4e6), Phase::Sleep(ms(3))]);
    let [mut whole, mut cut] = [(); 2].map(|()| Rig::new(1, Knob::Userspace, vec![job.clone()]));
    whole.run(ms(1000));
    assert!(!cut.machine.wait_while(Moment(ms(1000)), false, || Ok(false)).unwrap());
    assert!(cut.machine.outcome().seconds < 0.2);
    cut.run(ms(1000));
    assert_eq!(cut.machine.outcome(), whole.machine.outcome());
}
