//! How fast a group's leader counts while its CPU runs.
//!
//! A window with a switch may hold idle time, so its running time is inferred: the leader's count
//! over this rate. Reference cycles and the timer have one rate. Plain cycles follow the clock, and
//! that need not be the speed asked for: boost, a power limit, a lag or the governor all move it.

use std::time::Duration;

use seeker_core::Khz;

/// The running time over which a fixed rate is averaged.
const AVERAGING: Duration = Duration::from_millis(20);
/// For this long after a request, the clock may still be on its way.
const LONGEST_LAG: Duration = Duration::from_millis(50);
/// For this long, a speed that was measured under a request is taken to hold under it.
const LONGEST_TRUST: Duration = Duration::from_secs(10);
/// A count and its time are read a little apart, so a rate may seem lower by this factor.
const SKEW: f64 = 0.95;

/// What is known of the clock under one request. Rates are in counts per nanosecond.
#[derive(Clone, Copy, Debug)]
struct Request {
    speed: Khz,
    rate: f64,
    /// When a window with no switch last showed that rate.
    measured_at: Option<Duration>,
    /// The windows whose time was inferred under it, since the last correction.
    inferred_counts: u64,
    inferred_time: Duration,
}

impl Request {
    fn new(speed: Khz) -> Self {
        Self {
            speed,
            rate: speed.hz() / 1e9,
            measured_at: None,
            inferred_counts: 0,
            inferred_time: Duration::ZERO,
        }
    }

    fn slowest_rate(&self) -> f64 {
        self.rate.min(self.speed.hz() / 1e9)
    }
}

/// A change of speed that may be under way.
#[derive(Clone, Copy, Debug)]
struct Transition {
    asked_at: Duration,
    slowest_rate: f64,
}

#[derive(Clone, Debug)]
pub struct LeadRate {
    follows_clock: bool,
    current: Request,
    earlier: Vec<Request>,
    transition: Option<Transition>,
    /// When the last window with no switch ended.
    measured_at: Option<Duration>,
}

impl LeadRate {
    pub fn fixed(rate: Khz) -> Self {
        Self { follows_clock: false, ..Self::of_clock(rate) }
    }

    /// For a clock that has been asked for `speed`.
    pub fn of_clock(speed: Khz) -> Self {
        Self {
            follows_clock: true,
            current: Request::new(speed),
            earlier: Vec::new(),
            transition: None,
            measured_at: None,
        }
    }

    pub fn request(&mut self, speed: Khz, asked_at: Duration) {
        if !self.follows_clock || speed == self.current.speed {
            return;
        }
        let known = self.earlier.iter().position(|request| request.speed == speed);
        let next = known.map_or(Request::new(speed), |at| self.earlier.swap_remove(at));
        let slowest_rate = self.current.slowest_rate().min(next.slowest_rate());
        self.transition = Some(Transition { asked_at, slowest_rate });
        self.earlier.push(std::mem::replace(&mut self.current, next));
    }

    /// Learns from a window with no switch, which ended `at`. It is `settled` if it began after
    /// the last request.
    pub fn measure(&mut self, counts: u64, time: Duration, at: Duration, settled: bool) {
        if counts == 0 || time.is_zero() {
            return;
        }
        let rate = counts as f64 / time.as_nanos() as f64;
        if !self.follows_clock {
            let weight = time.div_duration_f64(AVERAGING).min(1.0);
            self.current.rate += (rate - self.current.rate) * weight;
            return;
        }
        self.measured_at = Some(at);
        if settled {
            self.current.rate = rate;
            self.current.measured_at = Some(at);
        }
    }

    /// Whether the rate at this moment is known, and not merely asked for.
    pub fn is_measured(&self, at: Duration) -> bool {
        !self.follows_clock
            || self.current.measured_at.is_some_and(|then| at < then + LONGEST_TRUST)
    }

    /// The running time in which the leader counts this much.
    pub fn time_of(&self, counts: u64) -> Duration {
        Duration::from_nanos((counts as f64 / self.current.rate).round() as u64)
    }

    /// The running time of a window of this `length`, which ended `at` and may hold idle time.
    pub fn infer(&mut self, counts: u64, length: Duration, at: Duration) -> Duration {
        // During a transition the rate is unknown. On a CPU that has just had unbroken work, a
        // window that the slower speed explains is then taken to hold no idle time.
        let recent = |time: Duration| at <= time + LONGEST_LAG;
        if self.measured_at.is_some_and(recent)
            && let Some(transition) = self.transition.filter(|change| recent(change.asked_at))
            && counts as f64 >= transition.slowest_rate * length.as_nanos() as f64 * SKEW
        {
            return length;
        }
        let time = self.time_of(counts).min(length);
        self.current.inferred_counts += counts;
        self.current.inferred_time += time;
        time
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        self.earlier.iter().chain([&self.current])
    }

    /// Whether most of the time `counted` since the last correction rests on one unmeasured rate.
    pub fn needs_correction(&self, counted: Duration) -> bool {
        self.follows_clock && self.requests().any(|request| request.inferred_time > counted / 2)
    }

    /// Work in bursts shorter than a window is never measured. So the rate behind most of the time
    /// `counted` is set to agree with the kernel's account of how long the CPU was `busy`, if any.
    pub fn correct(&mut self, counted: Duration, busy: Option<Duration>) {
        let busy = busy.filter(|_| self.follows_clock);
        for request in self.earlier.iter_mut().chain([&mut self.current]) {
            let rest = counted.saturating_sub(request.inferred_time);
            if let Some(busy) = busy.filter(|&busy| request.inferred_time > rest && busy > rest) {
                request.rate = request.inferred_counts as f64 / (busy - rest).as_nanos() as f64;
            }
            (request.inferred_counts, request.inferred_time) = (0, Duration::ZERO);
        }
    }

    /// The leader's counts in `time` of running, under the present request.
    pub fn counts_in(&self, time: Duration) -> u64 {
        (self.current.rate * time.as_nanos() as f64).round() as u64
    }

    /// The same, at the highest rate known.
    pub fn most_counts_in(&self, time: Duration) -> u64 {
        let fastest = self.requests().map(|request| request.rate).fold(0.0, f64::max);
        (fastest * time.as_nanos() as f64).round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_kernels_account_finds_the_speed_of_bursts_too_short_to_measure() {
        let mut rate = LeadRate::of_clock(Khz(2_000_000));
        // A second in which the CPU ran for 400 ms, at 3 GHz.
        let second = |rate: &mut LeadRate| {
            (0..400).map(|_| rate.infer(3_000_000, MS * 5 / 2, MS)).sum::<Duration>()
        };
        let counted = second(&mut rate);
        assert_eq!((counted, rate.needs_correction(counted)), (600 * MS, true));
        rate.correct(counted, Some(400 * MS));
        assert_eq!(second(&mut rate), 400 * MS);
    }

    #[test]
    fn a_fixed_rate_heeds_neither_requests_nor_accounts() {
        let mut rate = LeadRate::fixed(Khz(2_000_000));
        rate.request(Khz(1_000_000), MS);
        let counted = rate.infer(2_000_000, 5 * MS, MS);
        rate.correct(counted, Some(3 * MS));
        assert_eq!((counted, rate.counts_in(MS)), (MS, 2_000_000));
    }
}
