//! Runs a policy on a simulated machine that is made of one workload's measurements.
//!
//! The policy gets only what a daemon would: noisy counters and energy at the speeds it has set.

use std::sync::Arc;
use std::time::Duration;

use seeker_core::{Moment, PolicySettings};
use seeker_engine::{Engine, Machine, NoLog, Platform};
use seeker_sim::{Hardware, Job, Phase, Preset, Rhythm, Scenario, Simulator, TaskOutcome, Work};
use serde::Serialize;

use super::workload::{Outcome, Workload};

/// The standard deviation of each reading's error, as a fraction.
pub const NOISE: f64 = 0.02;
/// The IPC of the loop in which copies wait for each other.
const SPIN_IPC: f64 = 1.0;

/// The steps of a job whose copies wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Steps {
    /// The mean work in one, at the top speed.
    pub seconds: f64,
    /// The greatest share by which one copy's is randomly longer or shorter.
    pub jitter: f64,
}

/// How to replay.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub rhythm: Option<Arc<Rhythm>>,
    pub duration: Duration,
    pub seed: u64,
    pub copies: u32,
    pub barrier: Option<Steps>,
    pub preset: Option<Preset>,
}

pub struct Replayed {
    /// The share of the work that was done at, or nearest to, each of the workload's points.
    pub shares: Vec<f64>,
    pub outcome: Outcome,
}

impl Conditions {
    pub fn scenario(&self, workload: &Workload) -> Scenario {
        let Self { rhythm, duration, seed, copies, barrier, preset } = self.clone();
        let mut hardware = Hardware::measured(workload.grid.clone(), copies, preset);
        hardware.quirks.counter_noise = NOISE;
        // The grid says how all of its time changes, so none of that is left to the cores' cycles.
        let top = workload.grid.top();
        let work = Work { cycles: 0.0, stall_ns: 1e9 / (top.khz.hz() * top.ipc.unwrap_or(1.0)) };
        let mut job =
            Job { pinned: true, rhythm, ..Job::steady("workload", copies as usize, work) };
        if let Some(Steps { seconds, jitter }) = barrier {
            job.phases = vec![Phase::Counted(work, seconds * 1e9 / work.stall_ns)];
            job.passes = Some((duration.as_secs_f64() / seconds).ceil() as u64);
            (job.barrier, job.jitter, job.ranks.spin_ipc) = (true, jitter, SPIN_IPC);
        }
        // Each workload has noise of its own, whatever its place in the file.
        let identity = workload.name.bytes().map(u64::from).chain(workload.threads.map(u64::from));
        let seed = identity.fold(seed, |seed, part| fastrand::Rng::with_seed(seed).u64(..) ^ part);
        let epoch = Duration::from_millis(fastrand::Rng::with_seed(seed).u64(..1 << 40));
        Scenario { seed, epoch, ..Scenario::new(hardware, vec![job]) }
    }
}

pub fn replay(
    workload: &Workload,
    policy: &PolicySettings,
    conditions: &Conditions,
) -> anyhow::Result<Replayed> {
    let scenario = conditions.scenario(workload);
    // A job with barriers runs to its end.
    let end = Moment(conditions.barrier.map_or(conditions.duration, |_| Duration::MAX));
    let mut machine = Simulator::new(&scenario, policy.knob());
    let mut engine = Engine::new(policy, machine.topology())?;
    engine.set_platform(Platform::given(workload.platform));
    engine.run(&mut machine, &mut NoLog, end).map_err(anyhow::Error::from_boxed)?;
    let governed = machine.outcome();
    let (slowdown, energy) = if conditions.barrier.is_some() {
        let mut machine = Simulator::new(&scenario, policy.knob());
        machine.wait(end, false).map_err(anyhow::Error::from_boxed)?;
        let free = machine.outcome();
        (governed.seconds / free.seconds - 1.0, governed.joules.0 / free.joules.0)
    } else {
        (governed.slowdown.unwrap_or(0.0), governed.joules.0 / governed.full_speed_joules.0)
    };
    let work = TaskOutcome::sum(&governed.tasks).work_at_points;
    let all: f64 = work.iter().sum();
    let share = |point| work.get(point).map_or(0.0, |work| work / all);
    let shares = (0..workload.grid.points.len()).map(share).collect();
    Ok(Replayed { shares, outcome: workload.outcome(slowdown, energy) })
}
