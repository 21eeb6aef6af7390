//! One service on one clock, and the speed that it needs there.

use super::load::allowed_extra;
use super::sensitivity::Sensitivity;
use crate::budget::clock::{Clock, LIFTED};
use crate::budget::dominant::Group;
use crate::budget::tuning::TUNING;
use crate::{Khz, Moment, Reason, Seconds};

/// What limits a service's slowing, as its running shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    /// That of the busiest CPU or thread that it queues for.
    pub load: f64,
    /// The share of a CPU's time that seeker takes.
    pub own: f64,
}

impl Pressure {
    pub fn max(self, other: Self) -> Self {
        Self { load: self.load.max(other.load), own: self.own.max(other.own) }
    }
}

/// A brief try of a step that its budget may not allow, where it allows none that would show anything.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub ends: Moment,
    /// How far into it the running is measured from.
    pub settling: Seconds,
}

#[derive(Clone, Debug)]
pub struct Service {
    pub group: Group,
    pub budget: f64,
    /// Whether a rule gave that. However brief or rare its work is, someone asked for it to be kept.
    pub has_rule: bool,
    pub sensitivity: Sensitivity,
    /// Its running in this cycle.
    pub ran: Seconds,
    /// In this cycle, and in the last one in which it ran.
    pressure: [Pressure; 2],
    first_visit: Moment,
    pub last_visit: Moment,
    pub expected_until: Moment,
    pub test: Option<Test>,
    /// The tests since it last had a step that needed none, and when the next may be.
    tests: u32,
    test_due: Moment,
    pub need: Khz,
}

impl Service {
    pub fn new(group: Group, budget: f64, now: Moment) -> Self {
        Self {
            group,
            budget,
            has_rule: false,
            sensitivity: Sensitivity::default(),
            ran: Seconds::ZERO,
            pressure: Default::default(),
            first_visit: now,
            last_visit: now,
            expected_until: now,
            test: None,
            tests: 0,
            test_due: now + TUNING.prompt_retest.into(),
            need: LIFTED,
        }
    }

    pub fn run(&mut self, time: Seconds, pressure: Pressure) {
        self.ran += time;
        self.pressure[0] = self.pressure[0].max(pressure);
    }

    /// Notes a visit that counts. Work that has kept coming is expected for longer.
    pub fn visit(&mut self, now: Moment) {
        let gap = Seconds::from(now - std::mem::replace(&mut self.last_visit, now));
        let age = Seconds::from(now - self.first_visit);
        let wait = (age * TUNING.visit_gaps).min(TUNING.strict_wait).max(gap * TUNING.visit_gaps);
        let longest = if self.has_rule { TUNING.longest_strict_wait } else { TUNING.visit_wait };
        let until = now + wait.clamp(TUNING.visit_wait, longest).into();
        self.expected_until = self.expected_until.max(until);
    }

    pub fn end_cycle(&mut self, top_hz: f64, now: Moment) {
        if std::mem::take(&mut self.ran) > Seconds::ZERO {
            self.pressure = [Pressure::default(), self.pressure[0]];
        }
        self.test = None;
        self.sensitivity.end_cycle(top_hz, now);
    }

    /// The most by which a slower clock may lengthen its running.
    fn allowed(&self) -> f64 {
        let Pressure { load, own } = self.pressure[0].max(self.pressure[1]);
        (allowed_extra(self.budget, load) - own * load - TUNING.sampling_cost).max(0.0)
    }

    /// The slowest step that lengthens its running by at most `allowed`.
    fn step(&self, allowed: f64, clock: &Clock, top_hz: f64) -> Khz {
        // A line through the steps that were tried says little of steps far below them.
        let tried = self.sensitivity.tried();
        let next = step_beyond(tried * (1.0 + TUNING.least_tolerance), clock, top_hz);
        let reach = (tried * TUNING.most_extrapolation).max(next.map_or(0.0, |next| next.1));
        let stretch = (allowed / self.sensitivity.bound()).min(reach).max(allowed);
        let within = |step: &&Khz| top_hz / step.hz() - 1.0 <= stretch;
        slower_steps(clock).iter().find(within).copied().unwrap_or(LIFTED)
    }

    /// Whether the cycle of this number is lifted for it to be measured by. That grows rarer, by
    /// powers of two, so that all services share their lifts.
    fn is_lift_due(&self, cycle: u32) -> bool {
        let doublings = (self.sensitivity.pairs() / TUNING.pairs_per_doubling).min(u32::BITS / 2);
        let period = (2 << doublings).min(TUNING.rarest_service_lift);
        self.sensitivity.awaits_lift() && cycle.is_multiple_of(period)
    }

    /// The step for this cycle. Only a service that `may_test` is tried beyond what it is known to bear.
    pub fn choose(
        &mut self,
        cycle: u32,
        may_test: bool,
        clock: &Clock,
        top_hz: f64,
        now: Moment,
    ) -> Khz {
        let allowed = self.allowed();
        self.need = self.step(allowed, clock, top_hz);
        if self.is_lift_due(cycle) {
            return LIFTED;
        }
        let Some((step, stretch)) = step_beyond(TUNING.least_test_stretch, clock, top_hz) else {
            return self.need;
        };
        let hope = self.sensitivity.estimate().map_or(0.0, |(mean, error)| mean - error);
        if self.need <= step {
            self.tests = 0;
        } else if may_test && now >= self.test_due && allowed > hope.max(0.0) * stretch {
            let length = TUNING.test_delay * ((1.0 + stretch) / stretch);
            let settling = (length / 3.0).min(TUNING.check_settling);
            self.test = Some(Test { ends: now + length.into(), settling });
            let wait = TUNING.prompt_retest * TUNING.test_growth.powf(self.tests.into());
            self.test_due = now + wait.min(TUNING.longest_evidence).into();
            self.tests = self.tests.saturating_add(1);
            return step;
        }
        self.need
    }

    /// The step that it must have at once, if the clock's ceiling will no longer do.
    pub fn review(&mut self, clock: &Clock, top_hz: f64, now: Moment) -> Option<Khz> {
        let allowed = self.allowed();
        let ended =
            self.test.take_if(|test| now + TUNING.earliness.into() >= test.ends || allowed == 0.0);
        // The load's noise must not change the ceiling at every tick.
        let leeway = if ended.is_some() { 1.0 } else { TUNING.service_leeway };
        if self.test.is_some() || self.step(allowed * leeway, clock, top_hz) <= clock.ceiling() {
            return None;
        }
        self.need = self.step(allowed, clock, top_hz);
        Some(self.need)
    }

    /// Why it has its speed, on a domain whose neediest work asked for `granted`.
    pub fn reason(&self, clock: &Clock, granted: Khz) -> Reason {
        match self.sensitivity.estimate() {
            _ if self.need < granted && !self.sensitivity.awaits_lift() => Reason::Neighbour,
            _ if self.allowed() == 0.0 => Reason::Load,
            None => Reason::Unmeasured,
            Some(_) if self.need == clock.steps[0] => Reason::Slowest,
            Some(_) => Reason::Budget,
        }
    }
}

fn slower_steps(clock: &Clock) -> &[Khz] {
    &clock.steps[..clock.steps.len() - 1]
}

/// The fastest step that stretches the clock by more than `stretch`, and by how much it does.
fn step_beyond(stretch: f64, clock: &Clock, top_hz: f64) -> Option<(Khz, f64)> {
    let steps = slower_steps(clock).iter().map(|&step| (step, top_hz / step.hz() - 1.0));
    steps.rev().find(|step| step.1 > stretch)
}
