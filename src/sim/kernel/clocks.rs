//! What changes a clock's speed: writes, the machine's governor, the power limit and the rails.

use seeker_core::Watts;

use super::{Event, Kernel};
use crate::clock::{GOVERNOR_PERIOD, RunningClock};
use crate::power::PowerLimiter;
use crate::rail::{Rail, Supply};
use crate::{Both, Nanos, nanos};

impl Kernel {
    /// Gives each `width` CPUs a rail.
    pub(super) fn lay_rails(&mut self, supply: Supply, width: usize, lag: Nanos) {
        let (mut first, mut cpus) = (0, 0);
        for id in 0..self.clocks.len() {
            self.clocks[id].rails.push(self.rails.len());
            cpus += self.clocks[id].members.len();
            if cpus >= width || id + 1 == self.clocks.len() {
                self.rails.push(Rail::new(supply, first..id + 1, lag));
                (first, cpus) = (id + 1, 0);
            }
        }
    }

    /// A write reaches the driver. As under Linux, one that changes nothing goes no further.
    pub(super) fn land_write(&mut self, id: usize, step: usize) {
        if std::mem::replace(&mut self.clocks[id].asked, step) == step {
            return;
        }
        self.driver.write(id, self.clocks[id].speed_of(step), self.now);
        self.follow_ceiling(id);
        self.watch_capacity();
        for member in 0..self.clocks[id].members.len() {
            let cpu = self.clocks[id].members[member];
            self.settle(cpu);
            self.cpus[cpu].counters.spoil_all();
        }
    }

    pub(super) fn follow_ceiling(&mut self, id: usize) {
        let ceiling = self.driver.ceiling(id, self.now);
        if ceiling != self.clocks[id].ceiling {
            self.retune(id, |clock| clock.ceiling = ceiling);
        }
        self.events.extend(self.driver.next_change(id).map(|at| (at, Event::Ceiling(id))));
    }

    pub(super) fn follow_rail(&mut self, id: usize) {
        let Some(levels) = self.rails[id].follow(self.now) else { return };
        for clock in self.rails[id].clocks.clone() {
            match self.rails[id].supply {
                Supply::Voltage => self.retune(clock, |clock| clock.voltage_level = levels),
                Supply::MemoryPath => self.retune(clock, |clock| clock.path_level = levels),
            }
        }
    }

    /// Tells a clock's rails what it now needs.
    pub(super) fn demand(&mut self, id: usize) {
        let clock = &self.clocks[id];
        for &rail in &clock.rails {
            let change = self.rails[rail].demand(id, clock.levels(), self.now);
            self.events.extend(change.map(|at| (at, Event::Rail(rail))));
        }
    }

    pub(super) fn limit_power(&mut self) {
        self.settle_all();
        let Some((limiters, before)) = &mut self.limiters else { return };
        let before = std::mem::replace(before, self.joules);
        let watts = |joules: f64| Watts(self.fixed.0 + joules * 1e9 / PowerLimiter::PERIOD as f64);
        let levels = Both {
            actual: limiters.actual.regulate(watts(self.joules.actual - before.actual)),
            base: limiters.base.regulate(watts(self.joules.base - before.base)),
        };
        for id in 0..self.clocks.len() {
            if self.clocks[id].power_level != levels {
                self.retune(id, |clock| clock.power_level = levels);
            }
        }
        self.events.insert((self.now + PowerLimiter::PERIOD, Event::PowerLimit));
    }

    /// Starts whatever the chip does by itself.
    pub(super) fn power_on(&mut self) {
        if self.quirks.voltage_cpus > 1 {
            self.lay_rails(Supply::Voltage, self.quirks.voltage_cpus, 0);
        }
        if self.quirks.memory_share > 0.0 {
            let lag = nanos(self.quirks.memory_lag);
            self.lay_rails(Supply::MemoryPath, self.quirks.memory_cpus, lag);
        }
        if let Some(limiter) = PowerLimiter::new(&self.quirks, self.fixed) {
            self.limiters = Some((Both::same(limiter), self.joules));
            self.events.insert((PowerLimiter::PERIOD, Event::PowerLimit));
        }
        (0..self.clocks.len()).for_each(|clock| self.watch(clock));
    }

    pub(super) fn retune(&mut self, clock: usize, change: impl FnOnce(&mut RunningClock)) {
        let members = 0..self.clocks[clock].members.len();
        members.clone().for_each(|member| self.settle(self.clocks[clock].members[member]));
        change(&mut self.clocks[clock]);
        self.clocks[clock].refresh();
        members.for_each(|member| self.schedule(self.clocks[clock].members[member]));
        self.demand(clock);
    }

    pub(super) fn watch(&mut self, id: usize) {
        let clock = &mut self.clocks[id];
        if clock.follows_load && !std::mem::replace(&mut clock.watching, true) {
            let period_began = self.now - self.now % GOVERNOR_PERIOD;
            self.events.insert((period_began + GOVERNOR_PERIOD, Event::Governor(id)));
            for member in 0..clock.members.len() {
                // Nothing changed while it was not watching, so the load so far is all or none.
                let cpu = self.clocks[id].members[member];
                self.settle(cpu);
                let cpu = &mut self.cpus[cpu];
                cpu.busy = if cpu.queue.is_empty() { 0 } else { self.now - period_began };
            }
        }
    }

    pub(super) fn govern(&mut self, id: usize) {
        let (mut busiest, mut steady) = (0, true);
        for member in 0..self.clocks[id].members.len() {
            let cpu = self.clocks[id].members[member];
            self.settle(cpu);
            let busy = std::mem::take(&mut self.cpus[cpu].busy);
            steady &= busy == if self.cpus[cpu].queue.is_empty() { 0 } else { GOVERNOR_PERIOD };
            busiest = busiest.max(busy);
        }
        let step = self.clocks[id].step_for_load(busiest as f64 / GOVERNOR_PERIOD as f64);
        self.retune(id, |clock| (clock.wanted, clock.watching) = (step, false));
        if !steady {
            self.watch(id);
        }
    }
}
