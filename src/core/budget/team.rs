//! Keeps tasks that may wait for each other in step.
//!
//! A job with barriers is as slow, at each moment, as its slowest rank. Ranks that each kept to
//! the budget, but spent it at different moments, would add their delays up. Counters do not show
//! who waits for whom, so all the busy tasks of a job count as a team.
//!
//! A member may take any step that is within the budget. Beyond that it may take only the next
//! step down, and only in the cycles of lowest draw, on which all the nodes of a cluster agree.
//! When seeker displaces one member, all of them pay.

use super::clock::{Clock, LIFTED};
use super::curve::Curve;
use super::mix::Mix;
use super::tuning::TUNING;
use crate::{Reason, Seconds};

/// Teams that hash alike are merged, which costs a little energy and no time.
pub const TEAMS: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Team {
    pub members: u32,
    /// The time that seeker took from its members in the last cycle.
    pub displaced: Seconds,
    /// The most extra time that a member takes in the cycles when all keep within the budget.
    steady_extra: f64,
    /// Its members' sensitivities, each weighted by one over its variance, and those weights.
    sum: f64,
    weight: f64,
}

impl Team {
    pub fn enrol(&mut self, curve: &Curve, steady_extra: f64, displaced: Seconds) {
        let sensitivity = curve.fitted();
        self.members += 1;
        self.displaced += displaced;
        self.steady_extra = self.steady_extra.max(steady_extra);
        self.sum += sensitivity.value / sensitivity.error.powi(2);
        self.weight += 1.0 / sensitivity.error.powi(2);
    }

    /// An upper confidence bound on a member's sensitivity. One rank of many that thinks too little
    /// of its own holds up all the rest. Its fellows' may narrow the doubt.
    fn sensitivity(self, curve: &Curve) -> f64 {
        let own = curve.fitted();
        let pooled = self.sum / self.weight + TUNING.team_errors / self.weight.sqrt();
        pooled.max(own.value).min(own.value + TUNING.team_errors * own.error).min(1.0)
    }

    /// The slowest that a member may go, and its extra time at the quicker of those two steps.
    pub fn limit(self, clock: &Clock, curve: &Curve, budget: f64) -> (Mix, f64) {
        let sensitivity = self.sensitivity(curve);
        // A step that was tried often is known better than the line through all of them.
        let extra = |step| {
            let (stretch, own) = (clock.stretch(step), curve.at(step, clock.stretch(step)));
            let measured =
                curve.has_tried(step).then_some(own.value + TUNING.team_errors * own.error);
            measured.unwrap_or(f64::INFINITY).min(sensitivity * stretch)
        };
        let steps = clock.slower_steps();
        let too_slow = steps.iter().position(|&step| extra(step) <= budget);
        let (beyond, within) = steps.split_at(too_slow.unwrap_or(steps.len()));
        let quick = within.first().copied().unwrap_or(LIFTED);
        let steady = extra(quick);
        let Some(&cheap) = beyond.last() else {
            return (Mix::only(quick, Reason::Slowest), steady);
        };
        // In the quicker cycles the job still waits for its slowest member.
        let share = |allowed, steady| Mix::time_share(steady, extra(cheap), allowed).min(1.0);
        let beside_slowest =
            share(budget + TUNING.team_leeway, self.steady_extra.min(budget).max(steady));
        (
            Mix {
                cheap,
                quick,
                share: share(budget, steady).min(beside_slowest),
                reason: Reason::Budget,
            },
            steady,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CoreKind, CpuSet, Domain, Khz, Knob};

    #[test]
    fn a_member_leaves_room_for_a_fellow_that_is_always_slow() {
        let steps = [1_000_000, 2_000_000, 2_400_000].map(Khz).into();
        let clock = Clock::new(&Domain {
            cpus: CpuSet::default(),
            kind: CoreKind(0),
            steps,
            knob: Knob::Ceiling,
        });
        let limit = |fellow| {
            let mut team = Team::default();
            team.enrol(&Curve::default(), fellow, Seconds::ZERO);
            team.limit(&clock, &Curve::default(), 0.05).0
        };
        assert_eq!((limit(0.0).cheap, limit(0.0).quick), (Khz(2_000_000), LIFTED));
        assert!((0.28..0.29).contains(&limit(0.0).share) && limit(0.04).share < 0.1);
    }
}
