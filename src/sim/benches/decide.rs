//! The time of one decision step of each policy, on a machine and on one eight times its size.
//!
//! The simulator supplies the readings and carries out the plans. Only the policy is timed.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use seeker_core::classic::{self, Mutator, Scheduler};
use seeker_core::{
    DomainId, Khz, Knob, Moment, Plan, Policy, PolicySettings, Reading, Topology, budget,
};
use seeker_engine::{Engine, Machine, NoLog};
use seeker_sim::{Hardware, Job, Scenario, Simulator, Work};

const INTERVAL: Duration = Duration::from_millis(125);
const WARM_UP: Duration = Duration::from_secs(4);
const TURNS: u32 = 32;
const TURN: Duration = Duration::from_millis(500);

/// Each step's time and allocations.
type Steps = Rc<RefCell<Vec<(Duration, u64)>>>;

struct Timed(Box<dyn Policy>, Steps);

impl Policy for Timed {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        self.0.frequencies(domain)
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        let start = Instant::now();
        let allocations = allocation_counter::measure(|| self.0.step(reading, plan)).count_total;
        if reading.now.0 > WARM_UP {
            self.1.borrow_mut().push((start.elapsed(), allocations));
        }
    }
}

struct Bench {
    machine: Simulator,
    engine: Engine,
    steps: Steps,
}

impl Bench {
    fn new(settings: &PolicySettings, cpus: u32, width: u32, tasks: usize) -> Self {
        let mhz: Vec<_> = (1200..=3600).step_by(100).collect();
        let jobs = vec![
            Job::steady("compute", tasks * 2 / 5, Work::CPU),
            Job::steady("memory", tasks * 2 / 5, Work::MEM),
            Job::steady("mixed", tasks / 5, Work::MIX),
        ];
        let hardware = Hardware { noise: 0.02, ..Hardware::uniform(cpus / width, width, &mhz) };
        let knob = if settings.max_slowdown().is_some() { Knob::Ceiling } else { Knob::Userspace };
        let machine = Simulator::new(&Scenario::new(hardware, jobs), knob);
        let (steps, settings) = (Steps::default(), settings.clone());
        let shared = Rc::clone(&steps);
        let build = move |topology: &Topology| {
            Ok(Box::new(Timed(settings.build(topology)?, Rc::clone(&shared))) as Box<dyn Policy>)
        };
        let engine = Engine::with_policy(build, machine.topology()).expect("the settings fit");
        Self { machine, engine, steps }
    }

    fn run(&mut self, until: Duration) {
        self.engine.run(&mut self.machine, &mut NoLog, Moment(until)).expect("the plans are sound");
    }

    /// The mean step and the 95th percentile in microseconds, and the allocations of all.
    fn figures(&self) -> (f64, f64, u64) {
        let mut steps = self.steps.borrow_mut();
        steps.sort_unstable();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let mean = micros(steps.iter().map(|step| step.0).sum()) / steps.len() as f64;
        (mean, micros(steps[steps.len() * 95 / 100].0), steps.iter().map(|step| step.1).sum())
    }
}

fn policies() -> Vec<(String, PolicySettings)> {
    let by_scheduler = Scheduler::ALL.iter().map(|&scheduler| (scheduler, Mutator::Delta));
    let by_mutator = Mutator::ALL[1..].iter().map(|&mutator| (Scheduler::Ladder, mutator));
    let classic = by_scheduler.chain(by_mutator).map(|(scheduler, mutator)| {
        let (interval, quantum) = (INTERVAL, INTERVAL / 5);
        let settings =
            classic::Settings { scheduler, mutator, interval, quantum, ..<_>::default() };
        (format!("{scheduler}/{mutator}"), PolicySettings::Classic(settings))
    });
    let budget = budget::Settings::new("5%".parse().expect("a percentage"));
    classic.chain([("budget 5%".to_owned(), PolicySettings::Budget(budget))]).collect()
}

fn main() {
    println!(
        "One decision step: small is 128 CPUs and 1,250 runnable tasks, large 1,024 and 10,000"
    );
    println!("(targets: a ratio of at most 12, under 2% of a 125 ms interval, no allocation)");
    println!(
        "policy               CPUs/clock  small µs  large µs  ratio  large p95 µs  of interval  allocations"
    );
    // As with any benchmark, `cargo bench -- WORD` picks those with it in their names.
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for (name, settings) in policies().into_iter().filter(|(name, _)| name.contains(&word)) {
        let default = name == "ladder/delta" || settings.max_slowdown().is_some();
        for &width in if default { &[1, 2][..] } else { &[1] } {
            let mut pair = [(128, 1250), (1024, 10_000)]
                .map(|(cpus, tasks)| Bench::new(&settings, cpus, width, tasks));
            // They take turns, so that a change in the host's speed falls on both.
            for turn in 0..=TURNS {
                pair.iter_mut().for_each(|bench| bench.run(WARM_UP + TURN * turn));
            }
            let [(small, _, few), (large, p95, many)] = pair.map(|bench| bench.figures());
            let (ratio, share) = (large / small, 100.0 * large / INTERVAL.as_micros() as f64);
            println!(
                "{name:20} {width:10} {small:9.0} {large:9.0} {ratio:6.1} {p95:13.0} {share:11.2}% {:12}",
                few + many
            );
        }
    }
}
