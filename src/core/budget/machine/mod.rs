//! The clocks as the counters show them, and the timing that suits them.

mod calibration;
mod clock;
mod uncore;

pub use self::calibration::{Calibration, Calibrator, OwnCost, SHORTEST_WINDOW, Timing};
pub use self::clock::Clock;
use self::clock::Running;
pub use self::uncore::Package;
use super::setting::LIFTED;
use crate::statistics::RunningMean;
use crate::{CpuSet, Reading, Seconds, Topology, Watts};

/// At this share of a power limit, clocks could be faster by about half a step.
const NEAR_LIMIT: f64 = 0.96;

#[derive(Debug, Default)]
pub struct Machine {
    pub topology: Topology,
    /// By domain.
    pub clocks: Vec<Clock>,
    pub packages: Vec<Package>,
    pub calibrator: Calibrator,
    running: Vec<Running>,
    /// The power while some clock was held below its ceiling.
    limit: RunningMean,
}

impl Machine {
    /// Takes a new topology, whose clocks are all lifted.
    pub fn adapt(&mut self, topology: Topology) {
        let uncores = topology.uncores();
        self.clocks = topology.domains().iter().map(|it| Clock::new(it, uncores)).collect();
        self.packages = uncores.iter().map(Package::new).collect();
        self.calibrator.climb = if uncores.is_empty() { Seconds::ZERO } else { uncore::CLIMB };
        self.running.resize(self.clocks.len(), Running::default());
        self.topology = topology;
    }

    /// Follows each clock's real speed.
    pub fn observe(&mut self, reading: &Reading, parked: &CpuSet, is_comparing: bool) {
        let span = Seconds::from(reading.span);
        self.running.fill(Running { span, is_blind: !reading.counting, ..Running::default() });
        for load in &reading.cpus {
            let Some(id) = self.topology.domain_of(load.cpu) else { continue };
            let running = &mut self.running[id.0];
            running.total += load.total;
            running.steady += load.steady;
            running.own += load.own.into();
            running.busiest = running.busiest.max(load.total.time.into());
            running.is_blind |= load.blind;
            running.was_parked |= load.total.time > load.own && parked.contains(load.cpu);
        }
        self.calibrator.write = reading.write_cost.map(Seconds::from);
        self.packages.iter_mut().for_each(|package| package.observe(span));
        for (clock, running) in self.clocks.iter_mut().zip(&self.running) {
            clock.observe(running, is_comparing, &mut self.calibrator);
            if let Some(&Package { stretch, was_climbing, .. }) =
                clock.package.map(|at| &self.packages[at])
            {
                (clock.pace.charged.uncore, clock.pace.seen.uncore) = (stretch, stretch);
                clock.pace.is_climbing = was_climbing;
            }
        }
    }

    /// Believes in a power limit for as long as the power at full speed would reach it. Nothing reads
    /// the limit: it is the power, `now`, at which clocks were last held back.
    pub fn follow_limit(&mut self, now: Option<Watts>, at_full_speed: f64, span: Seconds) {
        if let Some(Watts(watts)) = now.filter(|_| self.clocks.iter().any(Clock::is_held)) {
            self.limit.add(watts, span.0, calibration::SETTLED.0);
        } else if self.limit.weight == 0.0 || at_full_speed < self.limit.value * NEAR_LIMIT {
            self.limit.weight = 0.0;
            self.clocks.iter_mut().for_each(|clock| clock.limit = LIFTED);
        }
    }
}
