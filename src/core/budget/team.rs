//! Keeps tasks that may wait for each other in step.
//!
//! A job with barriers is as slow, at each moment, as its slowest rank. Ranks that each kept to
//! the budget, but spent it at different moments, would add their delays up. Counters do not show
//! who waits for whom, so the busy tasks of one user in one cgroup all count as a team.
//!
//! A member may take any step that is within the budget. Beyond that it may take only the next
//! step down, and only in the cycles of lowest draw, on which all the nodes of a cluster agree.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::clock::{Clock, LIFTED};
use super::curve::Curve;
use super::mix::Mix;
use crate::{Reason, Task};

/// Teams that hash alike are merged, which costs a little energy and no time.
const TEAMS: usize = 256;
/// A task that runs for less than this share of the time is not in a team.
const BUSY: f64 = 0.25;
/// The standard errors by which a sensitivity is rounded up.
const CONFIDENCE: f64 = 2.5;
/// How far a team of unlike members may go over the budget, of the one point that it is allowed.
const LEEWAY: f64 = 0.003;

#[derive(Clone, Copy, Debug, Default)]
pub struct TeamId(usize);

impl TeamId {
    pub fn of(task: &Task) -> Self {
        let mut hasher = DefaultHasher::new();
        (task.uid, &task.cgroup).hash(&mut hasher);
        Self(hasher.finish() as usize % TEAMS)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Team {
    members: u32,
    /// The most extra time that a member takes in the cycles when all keep within the budget.
    lag: f64,
    /// Its members' sensitivities, each weighted by one over its variance, and those weights.
    sum: f64,
    weight: f64,
}

#[derive(Debug)]
pub struct Teams([Team; TEAMS]);

impl Default for Teams {
    fn default() -> Self {
        Self([Team::default(); TEAMS])
    }
}

impl Teams {
    pub fn entry(&mut self, id: TeamId) -> &mut Team {
        &mut self.0[id.0]
    }

    /// `None` for a task that works alone.
    pub fn get(&self, id: TeamId) -> Option<Team> {
        Some(self.0[id.0]).filter(|team| team.members > 1)
    }
}

impl Team {
    pub fn enrol(&mut self, share: f64, lag: f64, curve: &Curve) {
        if share >= BUSY {
            let (sensitivity, error) = curve.fitted();
            self.members += 1;
            self.lag = self.lag.max(lag);
            self.sum += sensitivity / error.powi(2);
            self.weight += 1.0 / error.powi(2);
        }
    }

    /// A sensitivity that a member's true one is unlikely to pass. One rank of many that thinks
    /// too little of its own holds up all the rest. Its fellows' may narrow the doubt.
    fn sensitivity(self, curve: &Curve) -> f64 {
        let (own, error) = curve.fitted();
        let pooled = self.sum / self.weight + CONFIDENCE / self.weight.sqrt();
        pooled.max(own).min(own + CONFIDENCE * error).min(1.0)
    }

    /// The slowest that a member may go, and its lag.
    pub fn limit(self, clock: &Clock, curve: &Curve, budget: f64) -> (Mix, f64) {
        let sensitivity = self.sensitivity(curve);
        let extra = |step| sensitivity * clock.stretch(step);
        let steps = &clock.steps[..clock.steps.len() - 1];
        let (beyond, within) = steps.split_at(steps.partition_point(|&step| extra(step) > budget));
        let quick = within.first().copied().unwrap_or(LIFTED);
        let lag = extra(quick);
        let Some(&cheap) = beyond.last() else { return (Mix::only(quick, Reason::Slowest), lag) };
        let share = |allowed: f64, lag: f64| {
            ((allowed - lag) / (extra(cheap) - lag) * (1.0 + extra(cheap)) / (1.0 + allowed))
                .min(1.0)
        };
        let share = share(budget, lag).min(share(budget + LEEWAY, self.lag.clamp(lag, budget)));
        (Mix { cheap, quick, share, reason: Reason::Budget }, lag)
    }
}
