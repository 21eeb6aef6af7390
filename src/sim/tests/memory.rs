//! What the loop and the policies allocate.

use std::time::Duration;

use allocation_counter::measure;
use seeker_core::classic::{Mutator, Settings};
use seeker_core::{Knob, Moment, Plan, PolicySettings, Reading, State, budget};
use seeker_engine::{Engine, Machine, NoLog};
use seeker_sim::{Hardware, Job, Phase, Scenario, Simulator, Work};

const MHZ: [u32; 5] = [1100, 1400, 1700, 2000, 2200];

fn policies() -> [(PolicySettings, Knob); 3] {
    let classic =
        |mutator| PolicySettings::Classic(Settings { mutator, ..crate::classic::settings() });
    let budget = PolicySettings::Budget(budget::Settings::new("5".parse().unwrap()));
    [
        (classic(Mutator::Delta), Knob::Userspace),
        (classic(Mutator::Optimal), Knob::Userspace),
        (budget, Knob::Ceiling),
    ]
}

#[test]
fn a_decision_allocates_nothing_in_a_steady_state() {
    let jobs = vec![Job::steady("compute", 80, Work::CPU), Job::steady("memory", 80, Work::MEM)];
    let scenario = Scenario::new(Hardware::uniform(8, 2, &MHZ), jobs);
    for (settings, knob) in policies() {
        let mut machine = Simulator::new(&scenario, knob);
        let mut policy = settings.build(machine.topology()).unwrap();
        let mut reading = Reading::default();
        let mut plan = Plan { states: vec![State(4); 8], ..Plan::default() };
        let mut late_allocations = 0;
        while reading.now.0 < Duration::from_secs(40) {
            machine.sample(&mut reading).unwrap();
            plan.turn_over();
            let made = measure(|| policy.step(&reading, &mut plan)).count_total;
            late_allocations += if reading.now.0 > Duration::from_secs(30) { made } else { 0 };
            let speeds = plan.states.iter().enumerate().map(|(id, state)| {
                let id = seeker_core::DomainId(id);
                (id, policy.frequencies(id)[state.0])
            });
            machine.set_speeds(&speeds.collect::<Vec<_>>()).unwrap();
            machine.place(&plan.moves, &plan.groups, &reading.tasks).unwrap();
            machine.wait(plan.next, false).unwrap();
        }
        assert_eq!(late_allocations, 0, "{settings:?}");
    }
}

#[test]
fn a_simulated_task_takes_no_more_memory_on_a_larger_machine() {
    let bytes = |cpus, tasks| {
        let jobs = vec![Job::steady("task", tasks, Work::CPU)];
        let scenario = Scenario::new(Hardware::uniform(cpus, 1, &MHZ), jobs);
        measure(|| drop(Simulator::new(&scenario, Knob::Ceiling))).bytes_max
    };
    let [small, large] = [64, 8192].map(|cpus| bytes(cpus, 32_768) - bytes(cpus, 16_384));
    assert!(large < small + small / 10, "{large} bytes against {small}");
}

/// After the first tenth of `length`, the heap grows by less than a page.
fn churn_holds_memory_flat(length: Duration, policies: &[(PolicySettings, Knob)]) {
    let churning = |name, work, instructions| Job {
        copies: 2,
        jitter: 0.9,
        passes: Some(1),
        respawn: Some(Duration::from_millis(50)),
        ..Job::new(name, vec![Phase::Counted(work, instructions)])
    };
    let jobs = vec![churning("compiler", Work::CPU, 5e8), churning("linker", Work::MEM, 3e8)];
    let scenario = Scenario::new(Hardware::uniform(2, 2, &MHZ), jobs);
    for (settings, knob) in policies {
        let mut machine = Simulator::new(&scenario, *knob);
        let mut engine = Engine::new(settings, machine.topology()).unwrap();
        let mut run = |until| engine.run(&mut machine, &mut NoLog, Moment(until)).unwrap();
        run(length / 10);
        let grown = measure(|| run(length)).bytes_current;
        let processes = engine.totals().tasks_seen;
        assert!(processes > 3 * length.as_secs(), "{settings:?}: only {processes} processes");
        assert!(grown < 4096, "{settings:?}: {grown} bytes more after {processes} processes");
    }
}

#[test]
fn an_hour_of_churn_holds_memory_flat() {
    churn_holds_memory_flat(Duration::from_secs(3600), &policies());
}

#[test]
#[ignore = "takes a minute or two"]
fn a_week_of_churn_holds_memory_flat() {
    // Fewer ticks than in the hour's test, and as many processes a second.
    let quantum = Duration::from_millis(100);
    let classic = PolicySettings::Classic(Settings { quantum, ..Settings::default() });
    let budget = budget::Settings { quantum, ..budget::Settings::new("5".parse().unwrap()) };
    let policies = [(classic, Knob::Userspace), (PolicySettings::Budget(budget), Knob::Ceiling)];
    churn_holds_memory_flat(Duration::from_secs(7 * 24 * 3600), &policies);
}
