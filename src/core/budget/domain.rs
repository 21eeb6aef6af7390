//! One clock domain as the policy knows it, and what all its parts know of the present tick.

use super::calendar::LONGEST_BEAT;
use super::calibration::Calibrator;
use super::clock::{Clock, LIFTED, Pace};
use super::planner::Prices;
use super::promise::Charge;
use super::service::Services;
use super::tuning::TUNING;
use super::unplanned::Unplanned;
use crate::{Counts, Domain, Khz, Moment, Seconds};

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub now: Moment,
    /// The longest time between ticks while a clock is slowed.
    pub quantum: Seconds,
    /// The part of the promise's allowance that a task may put at risk. The rest is for late ticks.
    pub spare: Seconds,
    /// What is left of the cycle.
    pub left: Seconds,
    /// The shortest phase that the promise covers.
    pub phase: Seconds,
    /// See [`Calibrator::tolerance`].
    pub tolerance: f64,
    /// How long a clock stays slow after it is lifted.
    pub lag: Seconds,
    /// The share of a cycle that is left after its probe.
    pub duty: f64,
    /// See [`Beat::draw`](super::calendar::Beat::draw).
    pub draw: f64,
    /// The speed of the fastest busy clock in the last reading, as a share of its full speed.
    pub fastest: f64,
}

impl Tick {
    /// Whether a cycle lasts for more than one beat.
    pub fn has_long_cycles(&self) -> bool {
        self.phase > LONGEST_BEAT
    }

    /// The most slack that can be saved up, so that an old task cannot be slowed for long.
    pub fn savings(&self) -> Seconds {
        self.phase * TUNING.savings_phases
    }

    /// The worst case of running for `time` at this `stretch`, and until a lift then takes effect.
    pub fn worst(&self, stretch: f64, time: Seconds) -> Charge {
        let time = time.min(self.phase) + self.lag;
        Charge { time, delay: time * (stretch / (1.0 + stretch)) }
    }
}

#[derive(Debug)]
pub struct DomainState {
    pub clock: Clock,
    /// Work at the default budget or above, and work below it.
    pub unplanned: [Unplanned; 2],
    pub services: Services,
    /// Whether it has services and no task that a probe would measure, and so is not probed.
    pub only_serves: bool,
    /// In this reading: all that ran, the part of it that is accounted for, and the clean windows.
    pub total: Counts,
    pub explained: Seconds,
    pub clean: Counts,
    /// In this reading: the running that is in no sample, with seeker's time as its delay.
    pub unsampled: Charge,
    /// Its busy time in this cycle.
    pub ran: Seconds,
    /// The CPUs that were busy in the last cycle.
    pub busy: f64,
    /// Whether this cycle's step is still to be chosen.
    pub probing: bool,
    /// Whether it keeps its step through this cycle's probe.
    pub skips_probe: bool,
    /// The age that its lift must reach, for a task that has yet to be measured.
    pub awaited: Option<Seconds>,
    /// The greatest need of its work in this cycle.
    pub need: Option<Khz>,
    /// The ceiling that the budgets allow. A power cap may set a lower one.
    pub granted: Khz,
    /// The ceiling that is to be set: that, under the cap, and lower still while it is held spare.
    pub ceiling: Khz,
    /// Its place among the governor's packages, and whether its work needs that uncore lifted.
    pub package: Option<usize>,
    pub needs_uncore: bool,
    pub blind_until: Moment,
}

impl DomainState {
    pub fn new(domain: &Domain) -> Self {
        Self {
            clock: Clock::new(domain),
            unplanned: [Unplanned::default(), Unplanned::strict()],
            services: Services::default(),
            only_serves: false,
            total: Counts::default(),
            explained: Seconds::ZERO,
            clean: Counts::default(),
            unsampled: Charge::default(),
            ran: Seconds::ZERO,
            busy: 0.0,
            probing: false,
            skips_probe: false,
            awaited: None,
            need: None,
            granted: LIFTED,
            ceiling: LIFTED,
            package: None,
            needs_uncore: false,
            blind_until: Moment::default(),
        }
    }

    pub fn demand(&mut self, need: Khz) {
        self.need = self.need.max(Some(need));
    }

    /// Demands the top of both knobs.
    pub fn lift(&mut self) {
        self.demand(LIFTED);
        self.needs_uncore = true;
    }

    /// Whether all its work has a say in the uncore's step. Only tasks that were planned for have.
    pub fn bears_slow_uncore(&self, now: Moment) -> bool {
        !self.needs_uncore
            && now >= self.blind_until
            && !self.services.is_expected(now)
            && !self.unplanned.iter().any(|work| work.is_expected(now))
    }

    /// The running that each cycle's interrupts and kernel workers may take unaccounted.
    pub fn background(&self, stride: u32) -> Seconds {
        TUNING.background * self.busy.max(1.0) * f64::from(stride)
    }

    /// The worst case of some running in the last reading.
    pub fn worst(&self, time: Seconds, tolerance: f64) -> Charge {
        let hz = self.total.speed().map_or(self.clock.least_hz(), Khz::hz);
        let hz = self.clock.with_uncore(self.clock.denoise(hz, tolerance));
        let lost = (1.0 - hz / self.clock.top_hz).max(0.0);
        Charge {
            time,
            delay: if self.clock.pace == Pace::Full { Seconds::ZERO } else { time * lost },
        }
    }

    /// Adds some of the last reading's running that is in no sample to the unplanned work, with its
    /// part of the time that seeker took. Returns its worst case.
    pub fn add_unsampled(
        &mut self,
        time: Seconds,
        budget: f64,
        strict: bool,
        tick: &Tick,
    ) -> Charge {
        let worst = self.worst(time, tick.tolerance);
        let displaced = self.unsampled.delay * (time / self.unsampled.time).min(1.0);
        self.unplanned[usize::from(strict)].add(worst, displaced, budget);
        worst
    }

    /// Adds the needs of the work that is in no task's plan, for the cycle of this number.
    pub fn end_probe(&mut self, cycle: u32, prices: &mut Prices, tick: &Tick) {
        let needs = self.unplanned.each_mut().map(|work| work.choose(prices, &self.clock, tick));
        let services = self.services.choose(cycle, &self.clock, tick.now);
        self.need = self.need.max(needs[0]).max(needs[1]).max(services).or(Some(LIFTED));
        self.probing = false;
    }

    /// Grants what its work needs, and returns whether that is a change. In mid-cycle a task can
    /// only have a lift, which lets it be measured.
    pub fn grant(&mut self) -> bool {
        if self.probing && self.skips_probe && self.need < Some(LIFTED) {
            return false;
        }
        if !self.probing && !self.only_serves && self.need > Some(self.granted) {
            self.need = Some(LIFTED);
        }
        let need = self.need.filter(|_| !self.probing).unwrap_or(LIFTED);
        let granted = self.clock.round_up(need);
        std::mem::replace(&mut self.granted, granted) != granted
    }

    /// Ends its probe with no step chosen.
    pub fn call_off_probe(&mut self) {
        self.probing = false;
        self.lift();
    }

    /// How soon it must be read, if it is being probed or has just been slowed.
    pub fn urgency(&self, calibrator: &Calibrator) -> Option<Seconds> {
        let clock = &self.clock;
        let measured = clock.age > Seconds::ZERO && clock.pace != Pace::Settling;
        let idle = clock.age > Seconds::ZERO && self.total.time.is_zero();
        if !self.probing && (measured || idle || clock.is_lifted() || clock.age > TUNING.control) {
            return None;
        }
        let settled =
            if calibrator.has_settled(clock.age) { Seconds::ZERO } else { calibrator.settling() };
        Some(match settled.max(self.awaited.unwrap_or_default()) - clock.age {
            wait if wait > TUNING.earliness => wait,
            _ if measured => TUNING.window,
            // A clock that is far behind is watched ever less closely.
            _ => TUNING.window.max(clock.age.min(TUNING.control) * TUNING.late_window),
        })
    }
}
