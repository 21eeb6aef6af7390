//! What queueing leaves of a latency budget.
//!
//! That depends on the load of a CPU or a thread, as the requests that queue for it see it: its mean
//! busy share ρ, unless it has bursts. Those make the tail, so the load is then that within them.
//! Page's CUSUM test tells a burst from the chance bunching of requests. It sums the running beyond a
//! share r = ρ + δ(1 − ρ) of the time. Under Poisson arrivals of mean size S, running gains a variance
//! of at most about 2ρS a second, so the sum passes h with a chance of exp(−h(r − ρ) ÷ ρS). A busy
//! period lasts B = S ÷ (1 − ρ), which makes that exp(−hδ ÷ ρB).

use super::calendar::WINDOW;
use super::machine::SHORTEST_WINDOW;
use crate::{CpuLoad, Moment, Sample, Seconds, TaskId};

/// The time over which a load is averaged. It holds a hundred requests of 20 ms at half load.
const MEMORY: Seconds = Seconds(4.0);
/// A burst is remembered for this long.
const BURST_MEMORY: Seconds = Seconds(15.0);
/// δ: a burst takes this share of the usual idle time, which makes a queue's effect half as large again.
const BURST_RISE: f64 = 1.0 / 3.0;
/// Minus the logarithm of the chance that steady arrivals pass for a burst.
const BURST_SURPRISE: f64 = 9.0;

/// The load of one CPU, whatever runs on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuQueue {
    pub load: Load,
    /// Fading sums of the running in which switches were counted, and of those.
    counted: Seconds,
    switches: f64,
}

impl CpuQueue {
    pub fn see(&mut self, cpu: &CpuLoad, samples: &[Sample], span: Seconds, now: Moment) {
        let busy = Seconds::from(cpu.total.time.saturating_sub(cpu.own));
        let keep = MEMORY / (MEMORY + span);
        self.counted = self.counted * keep + cpu.switches.map_or(Seconds::ZERO, |_| busy);
        self.switches = self.switches * keep + cpu.switches.unwrap_or(0) as f64;
        let only = samples.iter().find(|it| busy - it.total.time.into() < SHORTEST_WINDOW);
        self.load.see(busy, only.map(|it| it.task), span, self.busy_period(), now);
    }

    /// One begins and ends with a switch. More switches make it seem shorter, which is safe.
    pub fn busy_period(&self) -> Seconds {
        self.counted / (1.0 + self.switches / 2.0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    seen: Option<Moment>,
    /// Fading sums of the time that has passed, and of the running in it.
    time: Seconds,
    busy: Seconds,
    /// The test's sum, and the time and the running since that was last zero.
    excess: Seconds,
    run_time: Seconds,
    run_busy: Seconds,
    /// The thread that did all of that running. It may only have moved here, so its own load decides
    /// whether that is a burst.
    lone: Option<TaskId>,
    /// The load within the busiest of the late bursts, and until when that counts.
    burst: (f64, Moment),
}

impl Load {
    fn mean(&self) -> f64 {
        if self.time > Seconds::ZERO { (self.busy / self.time).min(1.0) } else { 1.0 }
    }

    /// Takes in some running in the reading of `span` that ends `now`. There may be several parts.
    /// Since the last such reading it was idle. `busy_period` is the usual length of one.
    /// For a CPU, `only` is the thread that did all of it.
    pub fn see(
        &mut self,
        busy: Seconds,
        only: Option<TaskId>,
        span: Seconds,
        busy_period: Seconds,
        now: Moment,
    ) {
        let mean = self.mean();
        let passed = self.seen.replace(now).map_or(span, |seen| (now - seen).into());
        if passed > Seconds::ZERO {
            let reference = mean + BURST_RISE * (1.0 - mean);
            let idle = (passed - span).max(Seconds::ZERO);
            self.excess = self.excess - idle * reference;
            self.run_time += idle;
            if self.excess <= Seconds::ZERO {
                self.end_run();
            }
            self.excess = self.excess - span * reference;
            self.run_time += span;
            let keep = MEMORY / (MEMORY + passed);
            self.time = self.time * keep + passed;
            self.busy = self.busy * keep;
        }
        if busy > Seconds::ZERO {
            self.lone = only.filter(|_| self.run_busy == Seconds::ZERO || self.lone == only);
        }
        self.busy += busy;
        self.excess += busy;
        self.run_busy += busy;
        let chance = busy_period * (BURST_SURPRISE * mean / BURST_RISE);
        // Less than a window beyond that may be an error of sampling.
        if self.excess > chance + WINDOW && self.run_time > Seconds::ZERO {
            let load = (self.run_busy / self.run_time).min(1.0);
            let is_stale = Seconds::from(self.burst.1 - now) < BURST_MEMORY / 2.0;
            if self.lone.is_none() && (load >= self.burst.0 || is_stale) {
                self.burst = (load, now + BURST_MEMORY.into());
            }
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        self.excess = Seconds::ZERO;
        self.run_time = Seconds::ZERO;
        self.run_busy = Seconds::ZERO;
    }

    /// From 0 to 1.
    pub fn value(&self, now: Moment) -> f64 {
        self.mean().max(if now < self.burst.1 { self.burst.0 } else { 0.0 })
    }
}

/// The most by which service may be slower at this `load`, if responses may be longer by `budget`.
///
/// One server's response time is in proportion to S ÷ (1 − ρ), at every percentile if sizes are
/// exponential. Service slower by e multiplies that by (1 + e)(1 − ρ) ÷ (1 − ρ(1 + e)). This solves
/// for e. Workers that share a queue suffer less, but nothing outside the service shows that they do.
pub fn allowed_extra(budget: f64, load: f64) -> f64 {
    budget * (1.0 - load) / (1.0 + budget * load)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The load after ten seconds of readings, each busy for the next of these shares.
    fn load_after(
        shares: impl Iterator<Item = f64>,
        only: Option<TaskId>,
        busy_period: Seconds,
    ) -> f64 {
        let (mut load, mut now, span) = (Load::default(), Moment::default(), Seconds(0.025));
        for share in shares.take(400) {
            now = now + span.into();
            if share > 0.0 {
                (0..2).for_each(|_| load.see(span * share / 2.0, only, span, busy_period, now));
            }
        }
        load.value(now)
    }

    #[test]
    fn a_busy_spell_is_a_burst_only_if_it_holds_many_requests() {
        let spells = || [0.9, 0.9].into_iter().chain([0.0; 7]).cycle();
        assert!((0.8..0.95).contains(&load_after(spells(), None, Seconds(0.001))));
        assert!((0.18..0.22).contains(&load_after(spells(), None, Seconds(0.045))));
        assert!((0.49..0.51).contains(&load_after(
            [0.4, 0.6].into_iter().cycle(),
            None,
            Seconds(0.001)
        )));
    }

    #[test]
    fn a_thread_that_comes_to_an_idle_cpu_is_no_burst_there() {
        let arrival = || [0.001; 390].into_iter().chain([0.8, 0.3].into_iter().cycle());
        assert!(load_after(arrival(), None, Seconds(0.001)) > 0.5);
        assert!(load_after(arrival(), Some(TaskId(1)), Seconds(0.001)) < 0.1);
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(200))]
        #[test]
        fn the_allowed_extra_spends_just_the_budget(budget in 0.0..1.0, load in 0.0..0.999) {
            let slower = 1.0 + allowed_extra(budget, load);
            let longer = slower * (1.0 - load) / (1.0 - load * slower);
            prop_assert!((longer - 1.0 - budget).abs() < 1e-6);
        }
    }
}
