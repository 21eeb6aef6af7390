//! An upper bound on the share of a service's time that scales with one clock.
//!
//! A probe is too brief for this: it holds a few requests or none, and caches and memory may follow
//! the clock late. So a service's slowed running is paired with a whole lifted cycle after it. If
//! the clock was slower by x and an instruction took longer by y, the sensitivity is y ÷ x. The
//! pairs are combined by weighted least squares.

use crate::budget::tuning::TUNING;
use crate::{Counts, Moment, Seconds};

/// Some running.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    time: Seconds,
    instructions: f64,
    cycles: f64,
}

impl Sums {
    fn add(&mut self, counts: Counts) {
        self.time += counts.time.into();
        self.instructions += counts.instructions as f64;
        self.cycles += counts.cycles as f64;
    }

    fn fade(&mut self, keep: f64) {
        self.time = self.time * keep;
        self.instructions *= keep;
        self.cycles *= keep;
    }
}

/// What pairs have shown. With weights w, the slope is Σwxy ÷ Σwx², and its variance 1 ÷ Σwx².
#[derive(Clone, Copy, Debug, Default)]
struct Fit {
    xx: f64,
    xy: f64,
    /// The mean of the squared residuals, in standard errors. Above 1, the weights were too bold.
    misfit: f64,
    pairs: u32,
    /// The stretch of the ceiling in the last pair, and when that ended.
    tried: f64,
    at: Moment,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sensitivity {
    fit: Fit,
    /// The running that is not yet in a pair, and the stretch of its last ceiling.
    slowed: Sums,
    lifted: Sums,
    stretch: f64,
    /// Its [`Self::pace`]: lately, and in the last reading.
    usual: Option<f64>,
    last: Option<(f64, Seconds)>,
    /// The variance of that in a reading, times the reading's running, and the readings behind it.
    noise: Seconds,
    readings: f64,
}

impl Sensitivity {
    /// The best estimate and its standard error, once there is a pair that shows anything.
    pub fn estimate(&self) -> Option<(f64, f64)> {
        let Fit { xx, xy, misfit, .. } = self.fit;
        let error = (misfit.max(1.0) / xx).sqrt();
        (error < TUNING.known_sensitivity).then(|| ((xy / xx).clamp(0.0, 1.0), error))
    }

    /// What it very likely does not pass.
    pub fn bound(&self) -> f64 {
        self.estimate().map_or(1.0, |(mean, error)| (mean + TUNING.service_errors * error).min(1.0))
    }

    pub fn pairs(&self) -> u32 {
        self.fit.pairs
    }

    pub fn tried(&self) -> f64 {
        self.fit.tried
    }

    /// Whether there is slowed running that a lift would make a pair of.
    pub fn awaits_lift(&self) -> bool {
        self.slowed.time >= TUNING.least_pair_time
    }

    /// Takes in running that was exactly measured, under a settled ceiling of this `stretch`.
    pub fn see(&mut self, counts: Counts, stretch: Option<f64>, top_hz: f64) {
        let time = Seconds::from(counts.time);
        if time < TUNING.shortest_window || counts.instructions == 0 || counts.cycles == 0 {
            return;
        }
        let mut reading = Sums::default();
        reading.add(counts);
        if self.has_changed(self.pace(reading, top_hz), time) {
            *self = Self { noise: self.noise, readings: self.readings, ..Self::default() };
        }
        match stretch {
            Some(stretch) => {
                self.slowed.add(counts);
                self.stretch = stretch;
            }
            None => self.lifted.add(counts),
        }
    }

    /// The logarithm of the time that an instruction of this running would take at `top_hz`.
    fn pace(&self, sums: Sums, top_hz: f64) -> f64 {
        let stretch = top_hz * sums.time.0 / sums.cycles - 1.0;
        let extra = self.estimate().map_or(0.0, |(mean, _)| mean * stretch);
        (sums.time.0 / sums.instructions / (1.0 + extra)).ln()
    }

    /// Follows that pace. Returns whether it has become that of other work.
    fn has_changed(&mut self, pace: f64, time: Seconds) -> bool {
        let usual = *self.usual.get_or_insert(pace);
        let tolerance =
            TUNING.changed_service + TUNING.tolerance_noises * (self.noise / time).sqrt();
        // Until it is known, the clock's own effect on the pace cannot be taken out.
        let changed = self.estimate().is_some() && (pace - usual).abs() > tolerance;
        self.usual = Some(usual + (pace - usual) * (time / (time + TUNING.dominant_memory)));
        if let Some((last, last_time)) = self.last.replace((pace, time)) {
            let step = (pace - last).abs().min(tolerance);
            self.readings = (self.readings + 1.0).min(TUNING.noise_spans);
            self.noise += (harmonic(time, last_time) * step * step - self.noise) / self.readings;
        }
        changed
    }

    /// The ceiling has changed, so the next reading does not compare with the last.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    pub fn end_cycle(&mut self, top_hz: f64, now: Moment) {
        if self.awaits_lift() && self.lifted.time >= TUNING.least_pair_time {
            self.learn(now);
            self.usual = Some(self.pace(self.lifted, top_hz));
            self.slowed = Sums::default();
        } else if TUNING.longest_evidence < (now - self.fit.at).into() {
            self.fit = Fit::default();
        }
        if self.slowed.time > TUNING.dominant_memory {
            self.slowed.fade(TUNING.dominant_memory / self.slowed.time);
        }
        self.lifted = Sums::default();
    }

    fn learn(&mut self, now: Moment) {
        let (slowed, lifted) = (self.slowed, self.lifted);
        let longer = slowed.time / lifted.time;
        let x = longer * lifted.cycles / slowed.cycles - 1.0;
        let y = longer * lifted.instructions / slowed.instructions - 1.0;
        let variance = self.noise / harmonic(slowed.time, lifted.time)
            + (TUNING.finest_span + TUNING.finest_sensitivity * x.abs()).powi(2);
        if let Some((mean, error)) = self.estimate() {
            let surprise = (y - mean * x).powi(2) / (variance + (error * x).powi(2));
            let outlier = TUNING.tolerance_noises.powi(2) * self.fit.misfit.max(1.0);
            self.fit.misfit +=
                (surprise.min(outlier) - self.fit.misfit) * (1.0 - TUNING.pair_memory);
            if surprise > outlier && y > mean * x {
                // It has become more sensitive, so the earlier pairs do not apply.
                self.fit = Fit { misfit: self.fit.misfit, ..Fit::default() };
            }
        }
        let fit = &mut self.fit;
        fit.xx = fit.xx * TUNING.pair_memory + x * x / variance;
        fit.xy = fit.xy * TUNING.pair_memory + x * y / variance;
        fit.pairs = fit.pairs.saturating_add(1);
        fit.tried = self.stretch;
        fit.at = now;
    }
}

/// The running whose mean is as noisy as the difference between the means of these two.
fn harmonic(a: Seconds, b: Seconds) -> Seconds {
    a * (b / (a + b))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Five readings of work with this sensitivity, which does `rate` instructions a cycle at the top.
    fn run(it: &mut Sensitivity, sensitivity: f64, stretch: f64, rate: f64, noise: f64, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..5 {
            let error = 1.0 + noise * (2.0 * random.f64() - 1.0);
            let counts = Counts {
                time: Duration::from_millis(10),
                instructions: (3e7 * rate * error / (1.0 + sensitivity * stretch)) as u64,
                cycles: (3e7 / (1.0 + stretch)) as u64,
                ref_cycles: 0,
            };
            it.see(counts, (stretch > 0.0).then_some(stretch), 3e9);
        }
        it.interrupt();
        it.end_cycle(3e9, Moment::default());
    }

    fn pair(it: &mut Sensitivity, sensitivity: f64, noise: f64, seed: u64) {
        run(it, sensitivity, 0.2, 1.0, noise, 2 * seed);
        run(it, sensitivity, 0.0, 1.0, noise, 2 * seed + 1);
    }

    #[test]
    fn the_bound_is_seldom_below_the_truth_and_narrows() {
        let bound = |seed: u64| {
            let mut it = Sensitivity::default();
            (0..10).for_each(|n| pair(&mut it, 0.3, 0.1, 100 * seed + n));
            it.bound()
        };
        let bounds: Vec<_> = (0..200).map(bound).collect();
        // One standard error, itself from ten pairs, leaves the truth above about a quarter of the
        // bounds, and seldom by much.
        let below = |limit: f64| bounds.iter().filter(|&&bound| bound < limit).count();
        assert!(below(0.3) <= 200 * 3 / 10 && below(0.2) <= 200 / 20, "{bounds:?}");
        assert!(bounds.iter().sum::<f64>() / 200.0 < 0.5, "{bounds:?}");
    }

    #[test]
    fn other_work_is_noticed_at_once_by_its_rate_or_else_at_the_next_pair() {
        let mut known = Sensitivity::default();
        (0..10).for_each(|n| pair(&mut known, 0.05, 0.01, n));
        run(&mut known, 0.05, 0.2, 1.0, 0.01, 77);
        assert!(known.bound() < 0.1);
        let mut quicker = known;
        run(&mut quicker, 1.0, 0.2, 4.0, 0.01, 78);
        assert_eq!(quicker.bound(), 1.0);
        run(&mut known, 1.0, 0.2, 1.19, 0.01, 79);
        run(&mut known, 1.0, 0.0, 1.19, 0.01, 80);
        assert!(known.bound() > 0.5, "{known:?}");
    }
}
