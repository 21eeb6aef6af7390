//! Runs a case, and holds the promise and the audit against the truth.

use std::fmt;
use std::time::Duration;

use seeker_core::{Covers, Interval, Knob, Moment, PolicySettings, Slowdown};
use seeker_engine::{Engine, Machine, NoLog, Sampled, Totals};
use seeker_sim::{Job, Outcome, Simulator, TaskOutcome};

use crate::{Case, oracle};

// The promise, as the manual words it.
/// The measuring error of a task, and of a job's wall time or a service's response times.
const TASK_ERROR: f64 = 0.005;
const JOB_ERROR: f64 = 0.01;
/// With fewer responses, their 99th percentile is not known so well: any change at all moves it.
pub(crate) const RESPONSES: f64 = 60_000.0;
/// With fewer than this, it is a matter of a few requests, and only the median is judged.
const LEAST_RESPONSES: u64 = 4000;
/// Work that takes less of a CPU than this has its budget of elapsed time.
const LIGHT: f64 = 0.02;
/// No second may be further over a cap than this.
const CAP_ERROR: f64 = 0.02;
/// A slow energy counter cannot show a second, so the cap holds over thirty of its steps.
const CAP_WINDOW: Duration = Duration::from_secs(1);
const CAP_WINDOW_STEPS: u32 = 30;
/// The most allowance that is granted, whatever the daemon states.
const MOST_ALLOWANCE_SECONDS: f64 = 0.4;

/// A job that has not ended by then never will.
pub(crate) const FOR_EVER: Moment = Moment(Duration::from_secs(24 * 3600));

/// A case that has been run.
pub struct Run {
    pub outcome: Outcome,
    pub totals: Totals,
    /// Every problem that the daemon showed, without repeats.
    pub problems: Vec<String>,
    /// Under a cap, the mean power of each second, from when a new cap should have been met.
    pub watts: Vec<f64>,
    /// A timed job with no daemon.
    free: Option<Outcome>,
}

/// All figures are fractions.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub budget: Slowdown,
    /// Of the worst task, or of a job's wall time, or of a service's median or 99th percentile.
    pub slowdown: f64,
    /// How far past its bound the worst of them was, or the worst second past a cap. Below zero, the bound held.
    pub excess: f64,
    /// The energy saved, and the most that fixed speeds save. Under a cap, the pace of the slowest
    /// task instead, and its pace with one speed for all.
    pub score: f64,
    pub best: f64,
    pub is_capped: bool,
    /// For the slowdown and the saving, if the audit gave them: its interval, and the truth.
    pub audit: [Option<(Interval, f64)>; 2],
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let figures = [self.budget.fraction(), self.slowdown, self.excess, self.score, self.best];
        let [budget, slowdown, excess, score, best] = figures.map(|it| 100.0 * it);
        write!(
            f,
            "slowed {slowdown:.2} of {budget:.0} ({excess:+.2}), scored {score:.2} of {best:.2}"
        )?;
        for (name, audit) in ["slowdown", "saving"].into_iter().zip(self.audit) {
            let Some((interval, truth)) = audit else { continue };
            let word = if interval.holds(truth) { "in" } else { "OUTSIDE" };
            let Interval { mean, low, high } = interval * 100.0;
            write!(f, "; {name} {:.2} {word} {low:.2}..{mean:.2}..{high:.2}", 100.0 * truth)?;
        }
        Ok(())
    }
}

impl Run {
    pub fn of(case: &Case) -> Self {
        let Case { scenario, settings, .. } = case;
        let mut machine = Simulator::new(scenario, Knob::Ceiling);
        let policy = PolicySettings::Budget(settings.clone());
        let mut engine = Engine::new(&policy, machine.topology()).expect("the settings are sound");
        engine.set_platform(case.platform);
        let end = if case.is_timed_job() { FOR_EVER } else { Moment(scenario.length) };
        if settings.power_cap.is_some() {
            machine.note_energy();
        }
        let mut problems = Vec::new();
        let mut looked = Moment::default();
        while engine.tick(&mut machine, &mut NoLog).expect("a simulation cannot fail")
            != Sampled::Finished
            && engine.now() < end
        {
            if engine.now() - looked >= Duration::from_secs(1) {
                looked = engine.now();
                let new: Vec<_> = engine.problems().filter(|it| !problems.contains(it)).collect();
                problems.extend(new);
            }
            let deadline = engine.deadline().min(end);
            machine.wait(deadline, engine.resting()).expect("a simulation cannot fail");
        }
        let step = scenario.hardware.quirks.energy_step;
        let (window, settling) = (CAP_WINDOW.max(CAP_WINDOW_STEPS * step), CAP_WINDOW + 4 * step);
        let watts = machine.mean_powers(window, settling).map(|watts| watts.0).collect();
        let free = case.is_timed_job().then(|| oracle::free(scenario));
        Self { outcome: machine.outcome(), totals: engine.totals(), problems, watts, free }
    }

    pub fn saving(&self) -> f64 {
        let by_wall = |free: &Outcome| 1.0 - self.outcome.joules.0 / free.joules.0;
        self.free.as_ref().map(by_wall).or(self.outcome.saving).unwrap_or(0.0)
    }

    /// The worst slowdown, and the furthest that anything was past its bound.
    pub fn worst(&self, case: &Case) -> (f64, f64) {
        let stated = self.totals.calibration.map_or(0.0, |it| it.allowance_seconds.0);
        let allowance = stated.min(MOST_ALLOWANCE_SECONDS);
        let default = case.settings.max_slowdown;
        if let Some(free) = &self.free {
            let late = self.outcome.seconds / free.seconds - 1.0;
            return (late, late - default.fraction() - JOB_ERROR - allowance / free.seconds);
        }
        let each = slowdowns(&case.scenario.jobs, &self.outcome, default).map(|it| {
            (it.slowdown, it.slowdown - it.budget - it.error - allowance / it.base_seconds)
        });
        each.fold((f64::MIN, f64::MIN), |(a, b), (c, d)| (a.max(c), b.max(d)))
    }

    /// For the slowdown and the saving, the audit's interval and the truth.
    pub fn audit(&self) -> [Option<(Interval, f64)>; 2] {
        let audit = self.totals.audit.unwrap_or_default();
        let Outcome { slowdown, saving, package_saving, .. } = self.outcome;
        let is_whole = self.totals.saving_covers == Covers::Machine;
        [
            audit.slowdown.zip(slowdown),
            audit.saving.zip(if is_whole { saving } else { package_saving }),
        ]
    }

    pub fn verdict(&self, case: &Case) -> Verdict {
        let (slowdown, excess) = self.worst(case);
        let (excess, score, best) = match case.settings.power_cap {
            Some(cap) => (
                self.watts.iter().fold(0.0_f64, |a, &b| a.max(b)) / cap.0 - 1.0 - CAP_ERROR,
                1.0 / (1.0 + slowdown),
                oracle::pace_under(case, cap),
            ),
            None => (excess, self.saving(), case.best.unwrap_or_else(|| oracle::best_saving(case))),
        };
        Verdict {
            budget: case.settings.max_slowdown,
            slowdown,
            excess,
            score,
            best,
            is_capped: case.settings.power_cap.is_some(),
            audit: self.audit(),
        }
    }
}

/// What one task or service lost, as a fraction of the time that its budget is a share of.
pub(crate) struct Lost<'a> {
    pub job: &'a Job,
    pub slowdown: f64,
    pub budget: f64,
    error: f64,
    base_seconds: f64,
}

pub(crate) fn slowdowns<'a>(
    jobs: &'a [Job],
    outcome: &'a Outcome,
    default: Slowdown,
) -> impl Iterator<Item = Lost<'a>> {
    let (mut tasks, mut services) = (&outcome.tasks[..], outcome.services.iter());
    jobs.iter().flat_map(move |job| {
        let budget = job.budget.unwrap_or(default);
        let lost = |slowdown, error, base_seconds| Lost {
            job,
            slowdown,
            budget: budget.fraction(),
            error,
            base_seconds,
        };
        let own = tasks.split_off(..job.copies).unwrap_or_default();
        let service = job.requests.as_ref().and_then(|_| services.next());
        if let Some(service) = service.filter(|_| budget.is_latency()) {
            let added = service.added_latency().into_iter().flatten();
            let error = JOB_ERROR * (RESPONSES / service.answered as f64).sqrt().max(1.0);
            let judged = if service.answered < LEAST_RESPONSES { 1 } else { 2 };
            let errors = added.zip([JOB_ERROR, error]).take(judged);
            return errors
                .map(|(added, error)| lost(added, error, f64::INFINITY))
                .collect::<Vec<_>>();
        }
        let task = |task: &TaskOutcome| {
            let is_light = task.base_seconds < LIGHT * outcome.seconds;
            let base = if is_light { outcome.seconds } else { task.base_seconds };
            let error = if job.barrier { JOB_ERROR } else { TASK_ERROR };
            lost(task.delay_seconds() / base, error, base)
        };
        own.iter().map(task).collect()
    })
}
