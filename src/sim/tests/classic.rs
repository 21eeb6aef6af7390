//! The classic policy, judged by the simulator's truth.

use std::time::Duration;

use seeker_core::classic::{Mutator, Scheduler, Settings};
use seeker_core::{CoreKind, DomainId, Hint, Khz, Knob, Moment, PolicySettings, State};
use seeker_engine::{Engine, Machine};
use seeker_log::Record;
use seeker_sim::{Hardware, Job, Outcome, Phase, Scenario, Simulator, Work};

const MHZ: [u32; 5] = [1100, 1400, 1700, 2000, 2200];
const FAST: std::ops::RangeFrom<Khz> = Khz(2_000_000)..;
const SLOW: std::ops::RangeToInclusive<Khz> = ..=Khz(1_400_000);

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn settings() -> Settings {
    Settings { delta: Some(4), interval: ms(125), quantum: ms(25), ..Settings::default() }
}

fn machine(domains: u32, width: u32) -> Hardware {
    Hardware::uniform(domains, width, &MHZ)
}

fn mix(compute: usize, memory: usize) -> Vec<Job> {
    // Interleaved, so that shared clocks start with one of each.
    let nth = |n| {
        let compute = Job::steady("compute", usize::from(n < compute), Work::CPU);
        [compute, Job::steady("memory", usize::from(n < memory), Work::MEM)]
    };
    (0..compute.max(memory)).flat_map(nth).collect()
}

fn on(cpus: &str, job: Job) -> Job {
    Job { cpus: Some(cpus.parse().unwrap()), ..job }
}

struct Run {
    machine: Simulator,
    outcome: Outcome,
    records: Vec<Record>,
    /// Each domain's speed after each tick.
    speeds: Vec<Vec<Khz>>,
}

fn run(settings: Settings, hardware: Hardware, jobs: Vec<Job>) -> Run {
    let mut machine = Simulator::new(&Scenario::new(hardware, jobs), Knob::Userspace);
    let mut engine = Engine::new(&PolicySettings::Classic(settings), machine.topology()).unwrap();
    let (mut records, mut speeds) = (Vec::new(), Vec::new());
    let mut log = |_: Moment, record: &Record| records.push(record.clone());
    while engine.now().0 < Duration::from_secs(20) {
        engine.tick(&mut machine, &mut log).unwrap();
        let domains = 0..machine.topology().domains().len();
        speeds.push(domains.map(|id| machine.speed(DomainId(id))).collect());
        machine.wait(engine.deadline(), engine.resting()).unwrap();
    }
    Run { outcome: machine.outcome(), machine, records, speeds }
}

impl Run {
    #[track_caller]
    fn assert_sorted(&self, case: &str) {
        let fast = self.outcome.named("compute").share_at(FAST).unwrap();
        let slow = self.outcome.named("memory").share_at(SLOW).unwrap();
        assert!(fast > 0.95 && slow > 0.9, "{case}: {fast}, {slow}\n{}", self.outcome);
    }

    /// The CPUs that were busy, on average.
    fn busy(&self) -> f64 {
        self.outcome.tasks.iter().map(|task| task.run_seconds).sum::<f64>() / self.outcome.seconds
    }
}

#[test]
fn compute_runs_fast_and_memory_slow_on_every_shape_of_machine() {
    let mut hybrid = machine(8, 1);
    hybrid.clocks[4..].iter_mut().for_each(|clock| clock.kind = CoreKind(1));
    for (case, hardware, compute, memory) in [
        ("full", machine(4, 1), 2, 2),
        ("half empty", machine(8, 1), 2, 2),
        ("shared clocks", machine(2, 2), 2, 2),
        ("wide clocks with room", machine(4, 4), 3, 5),
        ("twice the tasks", machine(4, 1), 4, 4),
        ("ceiling", Hardware { ceiling_only: true, ..machine(4, 1) }, 2, 2),
        ("ceiling, half empty", Hardware { ceiling_only: true, ..machine(8, 1) }, 2, 2),
        ("two kinds", hybrid, 4, 4),
    ] {
        for mutator in [Mutator::Delta, Mutator::Optimal] {
            let cpus = hardware.cpus().len();
            let settings = Settings { mutator, delta: None, ..settings() };
            let run = run(settings, hardware.clone(), mix(compute, memory));
            run.assert_sorted(&format!("{case}, {mutator}"));
            let idle = (compute + memory).min(cpus) as f64 - run.busy();
            assert!(idle < 0.02, "{case}, {mutator}: {idle} CPUs idle beside queued tasks");
            let moves: u64 = run.outcome.tasks.iter().map(|task| task.moves).sum();
            assert!(moves < 20 * (compute + memory) as u64, "{case}, {mutator}: {moves} moves");
        }
    }
}

#[test]
fn every_scheduler_works_with_every_mutator() {
    for &scheduler in Scheduler::ALL {
        for &mutator in Mutator::ALL {
            let init_layout = Some([0, 0, 4, 4].map(State).to_vec());
            let settings = Settings { scheduler, mutator, init_layout, ..settings() };
            let (run, case) = (run(settings, machine(4, 1), mix(2, 2)), (scheduler, mutator));
            let moved = run.outcome.tasks.iter().any(|task| task.moves > 0);
            let mutated = run.records.iter().any(|record| matches!(record, Record::Mut(_)));
            assert_eq!(mutated, mutator != Mutator::Static, "{case:?}");
            match case {
                (_, Mutator::Ondemand | Mutator::Conservative) => {
                    assert!(!moved && run.outcome.slowdown.unwrap() < 0.02, "{case:?}");
                }
                (Scheduler::Off, Mutator::Static) => {
                    assert!(!moved && run.speeds.iter().all(|now| *now == run.speeds[0]));
                }
                _ => {
                    assert_eq!(moved, scheduler != Scheduler::Off, "{case:?}");
                    run.assert_sorted(&format!("{case:?}"));
                }
            }
        }
    }
}

#[test]
fn no_interval_moves_more_than_delta_steps() {
    let phases = vec![Phase::Timed(Work::CPU, ms(900)), Phase::Timed(Work::MEM, ms(700))];
    let phased = Job { copies: 5, jitter: 0.5, ..Job::new("phased", phases) };
    let jobs = vec![on("7", Job { copies: 1, ..phased.clone() }), phased];
    let state = |khz: &Khz| MHZ.iter().position(|mhz| mhz * 1000 == khz.0).unwrap();
    for (mutator, delta) in [(Mutator::Delta, 1), (Mutator::Delta, 3), (Mutator::Optimal, 2)] {
        let settings = Settings { mutator, delta: Some(delta), ..settings() };
        let speeds = run(settings, machine(8, 1), jobs.clone()).speeds;
        let steps = |pair: &[Vec<Khz>]| -> usize {
            pair[0].iter().zip(&pair[1]).map(|(a, b)| state(a).abs_diff(state(b))).sum()
        };
        let ticks: Vec<_> = speeds.windows(2).map(steps).collect();
        let most = ticks.windows(5).map(|interval| interval.iter().sum::<usize>()).max();
        assert_eq!(most, Some(delta as usize), "{mutator}");
    }
}

#[test]
fn a_task_that_changes_phase_is_followed() {
    let phases = vec![Phase::Timed(Work::CPU, ms(5000)), Phase::Timed(Work::MEM, ms(5000))];
    let speeds = run(settings(), machine(1, 1), vec![Job::new("phased", phases)]).speeds;
    let at = |second: usize| speeds[second * 40][0].0 / 1000;
    assert_eq!([4, 6, 9, 11, 16].map(at), [2200, 1100, 1100, 2200, 1100]);
}

#[test]
fn a_domain_follows_a_task_that_cannot_leave_it() {
    let compute = Job::steady("compute", 1, Work::CPU);
    let light = Job::new("compute", vec![Phase::Timed(Work::CPU, ms(4)), Phase::Sleep(ms(50))]);
    for (case, job) in [
        ("pinned", on("3", compute.clone())),
        ("in a cpuset", on("2-3", compute.clone())),
        ("real-time", Job { movable: false, ..compute }),
        ("pinned and light", on("3", light)),
    ] {
        let run = run(settings(), machine(4, 1), vec![job, Job::steady("memory", 1, Work::MEM)]);
        run.assert_sorted(case);
        assert_eq!(run.outcome.named("compute").moves, 0, "{case}");
    }
}

#[test]
fn processes_too_short_to_track_are_not_left_on_a_parked_clock() {
    let brief = Job::new("compute", vec![Phase::Counted(Work::CPU, 2e6)]);
    let stream = Job { passes: Some(1), respawn: Some(Duration::ZERO), ..brief };
    let jobs = vec![on("3", stream), Job::steady("memory", 1, Work::MEM)];
    run(settings(), machine(4, 1), jobs).assert_sorted("a stream");
}

#[test]
fn a_hint_overrules_the_ipc() {
    for (hint, work, mhz) in [
        (Hint::Low, Work::CPU, 1100),
        (Hint::Mid, Work::CPU, 1700),
        (Hint::High, Work::MEM, 2200),
        (Hint::Ignore, Work::MEM, 2200),
    ] {
        for (others, domains) in [(mix(0, 0), 4), (mix(2, 1), 4)] {
            let hinted = Job { hint: Some(hint), ..Job::steady("hinted", 1, work) };
            let run = run(settings(), machine(domains, 1), [vec![hinted], others].concat());
            let share = run.outcome.named("hinted").share_at(Khz(mhz * 1000)..=Khz(mhz * 1000));
            assert!(share.unwrap() > 0.95, "{hint:?}\n{}", run.outcome);
            let logged = |record: &Record| matches!(record, Record::Sch(sch) if sch.tid == 1000);
            assert_eq!(run.records.iter().any(logged), hint != Hint::Ignore);
        }
    }
}

#[test]
fn a_hinted_task_keeps_its_speed_while_others_come_and_go() {
    for (hint, work, mhz) in [(Hint::Low, Work::CPU, 1100), (Hint::High, Work::MEM, 2200)] {
        for (domains, residents) in [(2, 0), (2, 1), (4, 3)] {
            for (stay, away) in [(30, 170), (60, 310), (200, 430)] {
                let hinted = Job { hint: Some(hint), ..Job::steady("hinted", 1, work) };
                let visitor = Job {
                    passes: Some(1),
                    respawn: Some(ms(away)),
                    jitter: 0.5,
                    ..Job::new("visitor", vec![Phase::Timed(work, ms(stay))])
                };
                let jobs = vec![hinted, Job::steady("resident", residents, work), visitor];
                let run = run(settings(), machine(domains, 1), jobs);
                let asked = Khz(mhz * 1000);
                let share = run.outcome.named("hinted").share_at(asked..=asked).unwrap();
                assert!(share > 0.98, "{hint:?}, visits of {stay} ms\n{}", run.outcome);
            }
        }
    }
}

#[test]
fn no_task_stays_queued_beside_an_idle_cpu() {
    let bursts = |name, work| {
        let phases = vec![Phase::Timed(work, ms(30)), Phase::Sleep(ms(30))];
        Job { copies: 5, jitter: 0.9, ..Job::new(name, phases) }
    };
    let late = Job { start: ms(5000), ..Job::steady("late", 3, Work::CPU) };
    let mut hybrid = machine(8, 1);
    hybrid.clocks[2..].iter_mut().for_each(|clock| clock.kind = CoreKind(1));
    for (case, hardware, jobs) in [
        ("bursts", machine(8, 1), vec![bursts("a", Work::CPU), bursts("b", Work::MEM)]),
        ("latecomers", machine(4, 1), [mix(0, 1), vec![late]].concat()),
        ("two kinds", hybrid, vec![bursts("a", Work::CPU), bursts("b", Work::MEM)]),
    ] {
        let unmoved = Settings { scheduler: Scheduler::Off, ..settings() };
        let best = run(unmoved, hardware.clone(), jobs.clone()).busy();
        let got = run(settings(), hardware, jobs).busy();
        assert!(got > 0.98 * best, "{case}: {got} CPUs busy, against {best}");
    }
}

#[test]
fn an_idle_machine_rests_slow_or_with_its_ceilings_lifted() {
    let nap = vec![Phase::Timed(Work::MEM, ms(2000)), Phase::Sleep(ms(60_000))];
    for ceiling_only in [false, true] {
        let hardware = Hardware { ceiling_only, ..machine(4, 1) };
        let run = run(settings(), hardware, vec![Job::new("nap", nap.clone())]);
        assert!(run.speeds.len() < 130, "{} ticks", run.speeds.len());
        let last = run.records.iter().rev().find_map(|record| match record {
            Record::Mut(last) => Some(last.given.clone()),
            _ => None,
        });
        assert_eq!(last.unwrap(), if ceiling_only { [0, 0, 0, 0, 4] } else { [4, 0, 0, 0, 0] });
        assert!(run.machine.masks().all(|mask| mask.len() == 4), "a sleeper is still narrowed");
    }
}

#[test]
fn allowed_states_are_renumbered_and_allowed_cpus_hold_the_tasks() {
    let allowed_states = Some([4, 0, 1].map(State).to_vec());
    let confine = Some("0-1".parse().unwrap());
    let run = run(Settings { allowed_states, confine, ..settings() }, machine(4, 1), mix(2, 2));
    run.assert_sorted("confined");
    assert!(run.machine.masks().all(|mask| mask.end() <= 2));
    assert!(run.speeds.iter().flatten().all(|khz| [1100, 1400, 2200].contains(&(khz.0 / 1000))));
    let top = |record: &Record| matches!(record, Record::Sch(sch) if sch.state > 2);
    assert!(!run.records.iter().any(top));
}

#[test]
fn a_new_task_starts_in_the_base_state() {
    let middling = Work::measured(Khz(1_700_000), 0.625, 1.0);
    for base in [0, 2, 4] {
        let settings = Settings {
            mutator: Mutator::Static,
            init_layout: Some([1, 0, 2, 4].map(State).to_vec()),
            base_state: State(base),
            ..settings()
        };
        let run = run(settings, machine(4, 1), vec![Job::steady("new", 1, middling)]);
        let khz = Khz(MHZ[base] * 1000);
        assert!(run.outcome.named("new").share_at(khz..=khz).unwrap() > 0.99, "{}", run.outcome);
    }
}

#[test]
fn an_option_that_does_not_fit_is_refused_with_its_range() {
    let machine = Simulator::new(&Scenario::new(machine(4, 1), vec![]), Knob::Userspace);
    let list = |states: &[usize]| Some(states.iter().copied().map(State).collect());
    for (bad, want) in [
        (Settings { states: 1, ..settings() }, "--states must be from 2 to 64"),
        (Settings { quantum: ms(200), ..settings() }, "from 1 ms to the interval, 125 ms"),
        (Settings { interval: ms(0), ..settings() }, "--interval must be from 1 to"),
        (
            Settings { base_state: State(5), ..settings() },
            "state 5, but the states are from 0 to 4",
        ),
        (Settings { states: 9, allowed_states: list(&[7]), ..settings() }, "from 0 to 4"),
        (
            Settings { allowed_states: list(&[0, 4]), init_layout: list(&[4]), ..settings() },
            "from 0 to 1 (--allowed-states renumbers",
        ),
        (Settings { confine: Some("9".parse().unwrap()), ..settings() }, "CPUs 0-3"),
    ] {
        let error = PolicySettings::Classic(bad).build(machine.topology()).err().unwrap();
        assert!(error.0.contains(want), "{error}");
    }
}
