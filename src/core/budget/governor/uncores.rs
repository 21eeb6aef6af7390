//! Where the uncores meet the rest of the policy.

use super::Governor;
use crate::budget::domain::{DomainState, Tick};
use crate::budget::mix::Setting;
use crate::budget::uncore::{Package, UncoreStep};
use crate::{Plan, Reading, Seconds};

impl Governor {
    /// Takes the uncores of the present topology, all at their top speeds.
    pub(super) fn find_packages(&mut self) {
        let uncores = self.topology.uncores().iter();
        self.packages = uncores.map(|uncore| Package::new(uncore, &self.topology)).collect();
        for domain in &mut self.domains {
            (domain.package, domain.clock.awaits_uncore) = (None, false);
            domain.clock.set_uncore(UncoreStep::LIFTED);
        }
        for (at, package) in self.packages.iter().enumerate() {
            package.domains.iter().for_each(|id| self.domains[id.0].package = Some(at));
        }
    }

    /// Follows each uncore's climb. Call it before the clocks are read.
    pub(super) fn read_uncores(&mut self, reading: &Reading) {
        self.calibrator.least_lag = Seconds::ZERO;
        for (at, package) in self.packages.iter_mut().enumerate() {
            let ceiling = (package.step != UncoreStep::LIFTED).then_some(package.step.khz);
            let speed = reading.uncores.get(at).copied().flatten();
            let is_climbing = package.climb.see(reading.span.into(), ceiling, speed);
            package
                .domains
                .iter()
                .for_each(|id| self.domains[id.0].clock.awaits_uncore = is_climbing);
            self.calibrator.least_lag = self.calibrator.least_lag.max(package.climb.lag);
        }
    }

    /// Tells the model of power what the uncores did in the last reading.
    pub(super) fn book_uncores(&mut self) {
        for package in &self.packages {
            let clock = &self.domains[package.domains[0].0].clock;
            self.prices.power.add_uncore(clock.is_uncore_steady().then_some(package.step));
        }
    }

    /// Sets each uncore whose domains have all been probed. Until then, none of them is slowed.
    pub(super) fn choose_uncores(&mut self, tick: &Tick) {
        let may_slow = !self.cycle.is_control && self.may_lift_for_long();
        for package in &mut self.packages {
            let domains = || package.domains.iter().map(|id| &self.domains[id.0]);
            let is_awaited = domains().any(|domain| domain.probing && domain.awaited.is_some());
            package.is_choosing = may_slow
                && !is_awaited
                && domains().any(|domain| domain.probing)
                && domains().all(|domain| domain.bears_slow_uncore(self.now));
            package.preference = None;
            for id in package.domains.iter().filter(|_| is_awaited) {
                self.domains[id.0].awaited.get_or_insert_default();
            }
        }
        if !self.packages.iter().any(|package| package.is_choosing) {
            return;
        }
        for id in &self.listed {
            let task = &mut self.tasks[id.0];
            let Some(id) = task.domain(&self.topology) else { continue };
            let DomainState { package, clock, .. } = &self.domains[id.0];
            let package = package.map(|at| &mut self.packages[at]);
            if let Some(package) = package.filter(|it| it.is_choosing && task.need.is_some()) {
                let team = self.teams[task.job.team()];
                let preference =
                    task.choose_uncore(team, &package.steps, &mut self.prices, clock, tick);
                package.preference = [package.preference, preference]
                    .into_iter()
                    .flatten()
                    .reduce(UncoreStep::faster);
            }
        }
        for package in self.packages.iter_mut().filter(|package| package.is_choosing) {
            package.step = package.preference.unwrap_or_default();
            package.domains.iter().for_each(|id| self.domains[id.0].clock.set_uncore(package.step));
        }
    }

    /// Lifts each uncore that some work cannot bear, and puts all their ceilings in the plan.
    pub(super) fn set_uncores(&mut self, plan: &mut Plan) {
        plan.uncores.clear();
        for package in &mut self.packages {
            let mut domains = package.domains.iter().map(|id| &self.domains[id.0]);
            if domains.any(|domain| !domain.bears_slow_uncore(self.now)) {
                package.step = UncoreStep::LIFTED;
            }
            package.domains.iter().for_each(|id| self.domains[id.0].clock.set_uncore(package.step));
            plan.uncores.push(package.ceiling());
        }
    }
}
