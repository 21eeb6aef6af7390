//! One thread of a parallel program: how much of its running is work, and how fast that goes.

use super::overhead::Shares;
use super::slack::Follower;
use super::wait_filter::WaitFilter;
use crate::budget::clock::{Clock, Pace};
use crate::budget::domain::Tick;
use crate::budget::meter::Window;
use crate::budget::promise::Charge;
use crate::budget::tuning::TUNING;
use crate::budget::useful::Useful;
use crate::{RankWindow, Sample, Seconds, Tid};

/// Fading sums of a rank's time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub wall: Seconds,
    /// On a CPU, or kept from one by seeker.
    pub running: Seconds,
    /// The part of that which was not waiting.
    pub working: Seconds,
    /// What that work would have taken at full speed.
    pub base: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct RankState {
    pub group: Tid,
    wait_filter: WaitFilter,
    /// Its last probe that found work, and its work since.
    probe: Option<Window>,
    unprobed: Seconds,
    /// The rate of its work when last seen, with its clock slowed and lifted.
    rates: [Option<f64>; 2],
    /// Its running since a sample last found it waiting.
    since_wait: Option<Seconds>,
    /// Its waiting that no report has included yet.
    unreported_wait: Seconds,
    /// Since its job last chose a critical rank: its time, and the waits that have ended.
    pub load: Load,
    pub waits: u32,
    /// Its working time that its job has yet to take in, and whether a wait has ended in it.
    pub unreported: (Seconds, bool),
    pub shares: Shares,
    /// See [`Overhead`](super::overhead::Overhead).
    overhead: f64,
    /// Fading sums: the delay that an `overhead` of 1 would have added, and the delay that was added.
    exposure: Seconds,
    surcharged: Seconds,
    /// Fading sums of the time and the delay that its account was charged.
    charged: Charge,
    pub follower: Option<Follower>,
}

impl RankState {
    /// Many programs load a runtime and never wait in it.
    pub fn has_waited(&self) -> bool {
        self.since_wait.is_some_and(|since| since < TUNING.wait_memory)
    }

    /// Takes in a sample whose work is expected to take `extra` longer than at full speed.
    pub fn see(
        &mut self,
        sample: &Sample,
        windows: &[RankWindow],
        extra: f64,
        clock: &Clock,
        tick: &Tick,
    ) -> Useful {
        let running = Seconds::from(sample.total.time);
        let waited = Seconds::from(sample.waited().waiting);
        let time = running - waited;
        self.since_wait = match waited > Seconds::ZERO {
            true => Some(Seconds::ZERO),
            false => self.since_wait.map(|since| since + running),
        };
        let ended = windows.iter().filter(|window| window.began_waiting && !window.ended_waiting);
        let ended = ended.count() as u32;
        self.waits = self.waits.saturating_add(ended);
        self.unreported = (self.unreported.0 + time, self.unreported.1 || ended > 0);
        self.unreported_wait += waited;
        let base = time / (1.0 + extra);
        self.load.running += running;
        self.load.working += time;
        self.load.base += base;
        if let Some(follower) = &mut self.follower {
            follower.fall_behind(time - base, waited > Seconds::ZERO);
        }

        let window = self.wait_filter.sift(windows, clock);
        let rate = &mut self.rates[usize::from(clock.is_lifted())];
        *rate = window.map(|window| window.rate).or(*rate);
        let rate = *rate;
        let instructions = match rate.filter(|_| self.has_waited()) {
            Some(rate) => rate * time.0,
            None => sample.total.instructions as f64 * (time / running),
        };

        let lag = self.lag(clock);
        self.shares.add(running, time, lag, clock, tick);
        self.exposure += time * lag;
        self.surcharged += time * lag * self.overhead;
        let window = window.map(|window| Window {
            rate: window.rate / (1.0 + self.overhead * lag),
            hz: clock.with_uncore(clock.denoise(window.hz, tick.tolerance)),
            length: sample.clean.time.into(),
        });
        self.unprobed += time;
        if clock.pace == Pace::Full && window.is_some() {
            self.probe = window;
            self.unprobed = Seconds::ZERO;
        }
        // Probes fall on its work at random, so those that do are a fair sample of it.
        let is_recent = self.unprobed < tick.phase * TUNING.unprobed_phases;
        let stand_in = self.probe.filter(|_| is_recent && self.has_waited() && !windows.is_empty());
        Useful { time, instructions, window, stand_in }
    }

    /// How much longer work that is bound by the clock now takes, beside its own: that is the rise
    /// in its IPC since the probe.
    fn lag(&self, clock: &Clock) -> f64 {
        let stretch = clock.worst_stretch(clock.ceiling(), clock.uncore);
        let gain = self.rates[0].zip(self.probe).map_or(1.0, |(slow, probe)| slow / probe.rate);
        ((1.0 + stretch) * gain - 1.0).clamp(0.0, stretch)
    }

    pub fn add_unsampled(&mut self, time: Seconds) {
        self.displace(time);
        self.load.base += time;
    }

    pub fn displace(&mut self, time: Seconds) {
        self.load.running += time;
        self.load.working += time;
        self.unreported.0 += time;
    }

    /// A charge as its job's wall time bears it: its waiting is stretched as its work is, and a
    /// follower loses only what its job does.
    pub fn report(&mut self, charge: Charge) -> Charge {
        let waited = std::mem::take(&mut self.unreported_wait);
        let time = charge.time + waited;
        if let Some(follower) = &self.follower {
            return Charge { time, delay: time * follower.lost };
        }
        self.charged += charge;
        let lost = self.charged.delay / self.charged.time.max(TUNING.window);
        Charge { time, delay: charge.delay + waited * lost.clamp(0.0, 1.0) }
    }

    pub fn end_cycle(&mut self, length: Seconds, tick: &Tick) {
        let fade = |memory: Seconds, times: &mut [&mut Seconds]| {
            let keep = (-(length / memory)).exp();
            times.iter_mut().for_each(|time| **time = **time * keep);
        };
        let Load { wall, running, working, base } = &mut self.load;
        *wall += length;
        fade(tick.phase * TUNING.load_phases, &mut [wall, running, working, base]);
        let Charge { time, delay } = &mut self.charged;
        fade(TUNING.horizon, &mut [time, delay]);
        fade(TUNING.overhead_memory, &mut [&mut self.exposure, &mut self.surcharged]);
    }

    /// Returns what its past spans are now known to owe.
    pub fn set_overhead(&mut self, overhead: f64) -> Seconds {
        self.overhead = overhead;
        let due = self.exposure * overhead;
        due - std::mem::replace(&mut self.surcharged, due)
    }
}
