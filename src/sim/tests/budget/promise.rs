//! At every moment, each task's delay is within budget × base time, two quanta and 0.5 %.

use proptest::prelude::*;
use seeker_core::{DomainId, Khz, Watts};
use seeker_sim::{Governor, Phase, Work};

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
    assert!(probes.len() > 95, "{probes:?}");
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
    (sensitivities, rate_ratio, any::<prop::sample::Index>(), timing, budget, any::<bool>())
        .prop_map(|((a, b), rate_ratio, step, timing, budget, pinned)| Program {
            sensitivities: [a, b],
            rate_ratio,
            step,
            timing,
            budget,
            pinned,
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

fn check(case: &Case, probes: &[Duration], lying: bool) -> Result<(), TestCaseError> {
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
        engine = misled(&machine, case.budget, lie(case.budget.to_bits()));
    }
    let mut random = fastrand::Rng::with_seed(case.lateness);
    while engine.now().0.as_secs() < SECONDS {
        engine.tick(&mut machine, &mut NoLog).unwrap();
        for (task, program) in machine.outcome().tasks.iter().zip(&case.programs) {
            let rate = program.budget.unwrap_or(case.budget) / 100.0 + 0.005;
            let allowed = rate * task.base_seconds + 2.0 * settings.quantum().as_secs_f64();
            let (delay, now) = (task.delay_seconds(), engine.now());
            prop_assert!(delay <= allowed, "{delay} s over {allowed} s at {now:?}: {program:?}");
        }
        let late = Duration::from_micros(random.u64(..=case.lateness));
        machine.wait(engine.deadline() + late, engine.resting()).unwrap();
    }
    Ok(())
}

fn try_cases(cases: u32, lying: bool) {
    let probes = probes();
    let mut runner = proptest::test_runner::TestRunner::new(seeker_testkit::seeded(cases));
    runner
        .run(&case(), |case| check(&case, &probes, lying))
        .unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn the_promise_holds_against_phases_timed_to_break_it() {
    try_cases(300, false);
}

#[test]
fn the_promise_holds_with_an_estimator_that_lies() {
    try_cases(300, true);
}

#[test]
#[ignore = "the same, for a minute"]
fn the_promise_holds_in_thousands_of_cases() {
    try_cases(6000, false);
    try_cases(2000, true);
}
