//! The time of one decision step of each policy, on a machine and on one many times its size.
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
const TURN: Duration = Duration::from_millis(500);

/// CPUs and runnable tasks. The last has as many CPUs as Linux can.
const SIZES: [(u32, usize); 3] = [(128, 1250), (1024, 10_000), (8192, 100_000)];

#[derive(Default)]
struct Costs {
    /// After the warm-up: each step's time, and the allocations of all.
    times: Vec<Duration>,
    allocations: u64,
    /// What the policy and its plan hold.
    bytes: i64,
}

struct Timed(Box<dyn Policy>, Rc<RefCell<Costs>>);

impl Policy for Timed {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        self.0.frequencies(domain)
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        let start = Instant::now();
        let allocated = allocation_counter::measure(|| self.0.step(reading, plan));
        let (time, mut costs) = (start.elapsed(), self.1.borrow_mut());
        costs.bytes += allocated.bytes_current;
        if reading.now.0 > WARM_UP {
            costs.times.push(time);
            costs.allocations += allocated.count_total;
        }
    }
}

struct Bench {
    machine: Simulator,
    engine: Engine,
    costs: Rc<RefCell<Costs>>,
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
        let (costs, settings) = (Rc::<RefCell<Costs>>::default(), settings.clone());
        let shared = Rc::clone(&costs);
        let build = move |topology: &Topology| {
            let mut policy = None;
            let allocated = allocation_counter::measure(|| policy = Some(settings.build(topology)));
            shared.borrow_mut().bytes = allocated.bytes_current;
            let timed = Timed(policy.expect("it was built")?, Rc::clone(&shared));
            Ok(Box::new(timed) as Box<dyn Policy>)
        };
        let engine = Engine::with_policy(build, machine.topology()).expect("the settings fit");
        Self { machine, engine, costs }
    }

    fn run(&mut self, until: Duration) {
        self.engine.run(&mut self.machine, &mut NoLog, Moment(until)).expect("the plans are sound");
    }

    /// The mean step and the 95th percentile, in microseconds.
    fn times(&self) -> (f64, f64) {
        let times = &mut self.costs.borrow_mut().times;
        times.sort_unstable();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        (micros(times.iter().sum()) / times.len() as f64, micros(times[times.len() * 95 / 100]))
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

fn compare(
    name: &str,
    settings: &PolicySettings,
    width: u32,
    sizes: [(u32, usize); 2],
    turns: u32,
) {
    let mut pair = sizes.map(|(cpus, tasks)| Bench::new(settings, cpus, width, tasks));
    // They take turns, so that a change in the host's speed falls on both.
    for turn in 0..=turns {
        pair.iter_mut().for_each(|bench| bench.run(WARM_UP + TURN * turn));
    }
    let [(small, _), (large, p95)] = pair.each_ref().map(Bench::times);
    let (ratio, share) = (large / small, 100.0 * large / INTERVAL.as_micros() as f64);
    let [few, many] = pair.each_ref().map(|bench| bench.costs.borrow());
    let (allocations, memory) =
        (few.allocations + many.allocations, many.bytes as f64 / few.bytes as f64);
    println!(
        "{name:20} {width:10} {small:9.0} {large:9.0} {ratio:6.1} {p95:13.0} {share:11.2}% {allocations:12} {memory:13.1}"
    );
}

fn heading([small, large]: [(u32, usize); 2], targets: &str) {
    let size = |(cpus, tasks)| format!("{cpus} CPUs and {tasks} runnable tasks");
    println!("One decision step: small is {}, large {}\n({targets})", size(small), size(large));
    println!(
        "policy               CPUs/clock  small µs  large µs  ratio  large p95 µs  of interval  allocations  memory ratio"
    );
}

fn main() {
    // As with any benchmark, `cargo bench -- WORD` picks those with it in their names.
    let word = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut policies = policies();
    policies.retain(|(name, _)| name.contains(&word));
    let is_default = |name: &str| name == "ladder/delta" || name.starts_with("budget");
    let [small, large, huge] = SIZES;

    heading(
        [small, large],
        "targets: a ratio of at most 10, under 2% of a 125 ms interval, no allocation",
    );
    for (name, settings) in &policies {
        for width in 1..=if is_default(name) { 2 } else { 1 } {
            compare(name, settings, width, [small, large], 32);
        }
    }
    heading([large, huge], "ten times the tasks");
    for (name, settings) in policies.iter().filter(|(name, _)| is_default(name)) {
        compare(name, settings, 1, [large, huge], 8);
    }
}
