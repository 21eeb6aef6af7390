//! At every moment, each task's delay is within budget × base time, two quanta and 0.5 %.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use seeker_core::{DomainId, Khz, Watts};
use seeker_sim::{Governor, Phase, Preset, Ranks, Work};

use super::*;

const SECONDS: u64 = 20;
const SHORTEST_PHASE: Duration = Duration::from_millis(200);

/// When the policy probes, as anyone who watched an earlier run would know.
fn probes() -> Vec<Duration> {
    let jobs = vec![Job::steady("bait", 1, Work { cycles: 0.01, stall_ns: 1.0 })];
    let (mut machine, mut engine) = rig(Hardware::uniform(1, 1, &MHZ), jobs, &settings(100.0));
    let (mut probes, mut before) = (Vec::new(), Khz(u32::MAX));
    while engine.now().0.as_secs() < SECONDS {
        engine.tick(&mut machine, &mut NoLog).unwrap();
        let speed = machine.speed(DomainId(0));
        probes.extend((speed > before).then_some(engine.now().0));
        before = speed;
        machine.wait(engine.deadline(), false).unwrap();
    }
    assert!(probes.len() > 50, "{probes:?}");
    probes
}

#[derive(Clone, Copy, Debug)]
enum Timing {
    /// Phases of these lengths in turn.
    Fixed(u64, u64),
    /// The first kind of phase ends this many ms after a probe begins, and the second that many.
    /// The first lasts some probes longer, to win the policy's trust.
    AgainstProbes(i64, i64, usize),
}

#[derive(Clone, Debug)]
struct Program {
    sensitivities: [f64; 2],
    /// The second phase's rate over the first's, at a step of the clock. Often they are equal.
    rate_ratio: f64,
    step: prop::sample::Index,
    timing: Timing,
    budget: Option<f64>,
    pinned: bool,
    is_alone: bool,
}

impl Program {
    fn job(&self, name: &str, mhz: &[u32], probes: &[Duration]) -> Job {
        let (top, step) = (Khz(mhz[mhz.len() - 1] * 1000), Khz(self.step.get(mhz) * 1000));
        let [first, second] = self.sensitivities.map(|share| Work::measured(top, 1.0, share));
        let scale = first.nanos_at(step) / second.nanos_at(step) / self.rate_ratio;
        let second = Work { cycles: second.cycles * scale, stall_ns: second.stall_ns * scale };
        let works = [first, second].into_iter().cycle();
        let phases = works.zip(self.lengths(probes)).map(|(work, time)| Phase::Timed(work, time));
        Job {
            budget: self.budget.map(percent),
            pinned: self.pinned,
            // Tasks of one cgroup are a job, whose account would hide a fault in their own.
            cgroup: if self.is_alone { format!("/{name}") } else { "/".into() },
            ..Job::new(name, phases.collect())
        }
    }

    fn lengths(&self, probes: &[Duration]) -> Vec<Duration> {
        let (offsets, lull) = match self.timing {
            Timing::Fixed(first, second) => return vec![ms(first), ms(second)],
            Timing::AgainstProbes(first, second, lull) => ([first, second], lull),
        };
        let (mut lengths, mut start) = (Vec::new(), Duration::ZERO);
        loop {
            let kind = lengths.len() % 2;
            let ends =
                probes.iter().map(|at| ms((at.as_millis() as i64 + offsets[kind]).max(0) as u64));
            let Some(end) = ends.filter(|&end| end >= start + SHORTEST_PHASE).nth([lull, 0][kind])
            else {
                lengths.push(Duration::from_secs(SECONDS));
                return lengths;
            };
            lengths.push(end - std::mem::replace(&mut start, end));
        }
    }
}

fn program() -> impl Strategy<Value = Program> {
    let offset = || prop_oneof![-12..12_i64, -90..90_i64];
    let timing = prop_oneof![
        (200..2000_u64, 200..400_u64).prop_map(|(a, b)| Timing::Fixed(a, b)),
        (offset(), offset(), 0..8_usize).prop_map(|(a, b, lull)| Timing::AgainstProbes(a, b, lull)),
    ];
    let sensitivities = (prop_oneof![0.0..0.1, 0.0..1.0], prop_oneof![Just(1.0), 0.0..1.0]);
    let rate_ratio = prop_oneof![Just(1.0), 0.8..1.25, 0.1..10.0];
    let budget = prop::option::weighted(0.2, 0.5..30.0);
    (sensitivities, rate_ratio, any::<prop::sample::Index>(), timing, budget, any::<[bool; 2]>())
        .prop_map(|((a, b), rate_ratio, step, timing, budget, [pinned, is_alone])| Program {
            sensitivities: [a, b],
            rate_ratio,
            step,
            timing,
            budget,
            pinned,
            is_alone,
        })
}

#[derive(Clone, Debug)]
struct Case {
    mhz: Vec<u32>,
    shape: (u32, u32),
    fixed_watts: f64,
    noise: f64,
    ondemand: bool,
    energy_counter: bool,
    /// Ticks come up to this many microseconds late.
    lateness: u64,
    budget: f64,
    programs: Vec<Program>,
}

fn case() -> impl Strategy<Value = Case> {
    let mhz = prop::collection::btree_set(6..45_u32, 2..16);
    let machine = (mhz, (1..4_u32, 1..3_u32), 0.0..10.0, prop_oneof![Just(0.0), 0.0..0.03]);
    let kernel = (any::<bool>(), any::<bool>(), prop_oneof![Just(0), 0..4000_u64]);
    (machine, kernel, 1.0..25.0, prop::collection::vec(program(), 1..5)).prop_map(
        |(
            (mhz, shape, fixed_watts, noise),
            (ondemand, energy_counter, lateness),
            budget,
            programs,
        )| Case {
            mhz: mhz.iter().map(|step| step * 100).collect(),
            shape,
            fixed_watts,
            noise,
            ondemand,
            energy_counter,
            lateness,
            budget,
            programs,
        },
    )
}

/// Calls the slowest step free and the best, or else makes every price up.
fn lie(seed: u64) -> impl FnMut(&mut [budget::Offer]) + Clone {
    let mut random = fastrand::Rng::with_seed(seed);
    move |offers| {
        for (offer, rank) in offers.iter_mut().zip(0..) {
            (offer.extra, offer.energy) = match seed % 2 {
                0 => (0.0, f64::from(rank) / 100.0),
                _ => (0.1 * random.f64(), random.f64()),
            };
        }
    }
}

/// The furthest that each task was ever past its bound, as a share of its base time.
fn excesses(case: &Case, probes: &[Duration], lying: bool) -> Vec<f64> {
    let hardware = Hardware {
        fixed: Watts(case.fixed_watts),
        noise: case.noise,
        energy_counter: case.energy_counter,
        governor: if case.ondemand { Governor::Ondemand } else { Governor::Performance },
        ..Hardware::uniform(case.shape.0, case.shape.1, &case.mhz)
    };
    let jobs = case.programs.iter().zip(["a", "b", "c", "d"]);
    let jobs = jobs.map(|(program, name)| program.job(name, &case.mhz, probes)).collect();
    let settings = settings(case.budget);
    let (mut machine, mut engine) = rig(hardware, jobs, &settings);
    if lying {
        engine = misled(
            &machine,
            budget::Settings::new(percent(case.budget)),
            lie(case.budget.to_bits()),
        );
    }
    let mut random = fastrand::Rng::with_seed(case.lateness);
    let mut worst = vec![f64::MIN; case.programs.len()];
    while engine.now().0.as_secs() < SECONDS {
        engine.tick(&mut machine, &mut NoLog).unwrap();
        for (at, (task, program)) in machine.outcome().tasks.iter().zip(&case.programs).enumerate()
        {
            let rate = program.budget.unwrap_or(case.budget) / 100.0 + 0.005;
            let allowed = rate * task.base_seconds + 2.0 * settings.quantum().as_secs_f64();
            worst[at] = worst[at].max((task.delay_seconds() - allowed) / task.base_seconds);
        }
        let late = Duration::from_micros(random.u64(..=case.lateness));
        machine.wait(engine.deadline() + late, engine.resting()).unwrap();
    }
    worst
}

/// The excess of each task that was past its bound, and whether it was timed against the probes.
fn breaches(cases: u32, lying: bool) -> Vec<(f64, bool)> {
    let (probes, mut breaches) = (probes(), Vec::new());
    let mut runner = proptest::test_runner::TestRunner::new(seeker_testkit::seeded(cases));
    for _ in 0..cases {
        let case = case().new_tree(&mut runner).unwrap().current();
        let is_timed =
            case.programs.iter().map(|it| matches!(it.timing, Timing::AgainstProbes(..)));
        let all = excesses(&case, &probes, lying).into_iter().zip(is_timed);
        breaches.extend(all.filter(|&(excess, _)| excess > 0.0));
    }
    breaches
}

/// A probe is a fair sample only of work that does not know when it comes. The manual states what a
/// program that does can do to itself.
fn try_cases(cases: u32) {
    for (lying, most) in [(false, 0.01), (true, 0.03)] {
        let breaches = breaches(cases, lying);
        let is_stated = breaches.iter().all(|&(excess, is_timed)| is_timed && excess < most);
        assert!(is_stated && breaches.len() as u32 <= 3 + cases / 200, "{lying}: {breaches:?}");
    }
}

#[test]
fn the_promise_holds_whatever_the_estimator_says_unless_phases_are_timed_by_the_probes() {
    try_cases(300);
}

#[test]
#[ignore = "the same, for half a minute"]
fn so_it_does_in_thousands_of_cases() {
    try_cases(1500);
}

/// A run at 5 %, with a true estimator and with each kind of lie.
fn true_and_misled(scenario: &Scenario, uncore: bool) -> [Outcome; 3] {
    let settings = budget::Settings { uncore, audit: false, ..budget::Settings::new(percent(5.0)) };
    [None, Some(0), Some(1)].map(|seed| {
        let mut machine = Simulator::new(scenario, Knob::Ceiling);
        let mut lie = seed.map(lie);
        let revise = move |offers: &mut [_]| lie.iter_mut().for_each(|lie| lie(offers));
        let mut engine = misled(&machine, settings.clone(), revise);
        run_to(&mut machine, &mut engine, 3 * 60)
    })
}

#[test]
fn no_lie_slows_a_rank_past_its_slack() {
    let step = Phase::Counted(Work::CPU, 20e6 / Work::CPU.nanos_at(Khz(2_200_000)));
    let ranks = Ranks { loads: vec![1.0, 0.7], ..Ranks::default() };
    let job = Job { copies: 4, pinned: true, barrier: true, ranks, ..Job::new("rank", vec![step]) };
    let hardware = Hardware { governor: Governor::Performance, ..Hardware::uniform(4, 1, &MHZ) };
    let scenario = Scenario::new(hardware, vec![Job { passes: Some(3000), ..job }]);
    let (free, outcomes) = (hold(&scenario, 1.0, HOUR), true_and_misled(&scenario, false));
    let slowest = outcomes.each_ref().map(|it| it.tasks[1].share_at(..=Khz(1_100_000)).unwrap());
    assert!(slowest[0] < 0.01 && slowest[1] > 0.05, "the lie had no effect: {slowest:?}");
    for outcome in &outcomes {
        assert_within("lateness", Some(Effect::between(&free, outcome).slowdown), 0.0, 0.06);
    }
}

#[test]
fn no_lie_slows_the_uncore_past_the_budget() {
    let mut hardware = Preset::Skylake.hardware(&"0-3".parse().unwrap());
    hardware.clocks.iter_mut().for_each(|clock| {
        let top = clock.steps.len() - 1;
        (clock.steps, clock.watts) = (clock.steps.split_off(top), clock.watts.split_off(top));
    });
    let scenario = Scenario::new(hardware, vec![Job::steady("mem", 1, Work::MEM)]);
    let outcomes = true_and_misled(&scenario, true);
    assert_within("the lie's effect", outcomes[1].slowdown, 0.03, 1.0);
    outcomes.iter().for_each(|outcome| assert_within("slowdown", outcome.slowdown, 0.0, 0.055));
}
