//! What a CPU draws at each speed, and the limit on what the whole machine draws.

use seeker_core::{Khz, Watts};

use crate::{ClockModel, MILLISECOND, Nanos, Quirks, nanos};

/// Boost raises the voltage too, so its power goes as about this power of its speed.
pub const BOOST_EXPONENT: f64 = 2.5;

/// A busy CPU's power as `f·V²` and a leakage that goes as `V`, with a floor under the voltage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerCurve {
    /// At the top step, without boost.
    pub top_watts: Watts,
    /// The share of the top speed below which the voltage falls no further. Under 1.
    pub knee: f64,
    /// The voltage there, as a share of that at the top.
    pub least_voltage: f64,
    /// The share of `top_watts` that is leakage.
    pub leakage: f64,
}

impl PowerCurve {
    /// The draw at each of some rising steps.
    pub fn watts(&self, steps: &[Khz]) -> Vec<Watts> {
        let top = steps.last().map_or(1.0, |top| top.hz());
        let draw = |step: &Khz| {
            let speed = step.hz() / top;
            let rise = ((speed - self.knee) / (1.0 - self.knee)).max(0.0);
            let volts = self.least_voltage + (1.0 - self.least_voltage) * rise;
            let switching = (1.0 - self.leakage) * speed * volts * volts;
            Watts(self.top_watts.0 * (switching + self.leakage * volts))
        };
        steps.iter().map(draw).collect()
    }
}

/// The speeds that a clock really has, boost included, each with what a busy CPU draws.
pub struct PowerTable(Vec<(Khz, Watts)>);

impl PowerTable {
    pub fn new(clock: &ClockModel, boost: f64) -> Self {
        let mut rows: Vec<_> = clock.steps.iter().copied().zip(clock.watts.clone()).collect();
        let (top, watts) = rows[rows.len() - 1];
        let boosted = Khz((f64::from(top.0) * boost) as u32);
        if boosted > top {
            rows.push((boosted, Watts(watts.0 * boost.powf(BOOST_EXPONENT))));
        }
        Self(rows)
    }

    pub fn fastest(&self) -> Khz {
        self.0[self.0.len() - 1].0
    }

    /// This share of the fastest speed, or the slowest speed if that is more.
    pub fn speed_at(&self, level: f64) -> Khz {
        Khz((f64::from(self.fastest().0) * level).round() as u32).max(self.0[0].0)
    }

    /// The nearest of the table's speeds, and the draw on the straight line between two.
    pub fn look_up(&self, speed: Khz) -> (Khz, Watts) {
        let above = self.0.partition_point(|row| row.0 < speed).min(self.0.len() - 1);
        let high = self.0[above];
        if above == 0 || high.0 <= speed {
            return high;
        }
        let low = self.0[above - 1];
        let share = (speed.hz() - low.0.hz()) / (high.0.hz() - low.0.hz());
        let nearest = if share < 0.5 { low.0 } else { high.0 };
        (nearest, Watts(low.1.0 + share * (high.1.0 - low.1.0)))
    }
}

/// Firmware that keeps a running mean of the power under a limit, by slowing every clock alike.
#[derive(Clone, Copy)]
pub struct PowerLimiter {
    limit: f64,
    /// The weight of one period in the running mean.
    weight: f64,
    mean: f64,
    /// The share of its fastest speed that each clock may have.
    level: f64,
}

impl PowerLimiter {
    pub const PERIOD: Nanos = 20 * MILLISECOND;
    /// The watts over the limit that it allows for each watt that the mean is under it.
    const GAIN: f64 = 8.0;
    /// It sets clocks in steps of this share of their fastest speed.
    const RESOLUTION: f64 = 1.0 / 128.0;
    const LEAST_LEVEL: f64 = 0.1;

    /// On a machine that has been idle, if it has a limit.
    pub fn new(quirks: &Quirks, idle: Watts) -> Option<Self> {
        let weight = 1.0 - (-(Self::PERIOD as f64) / nanos(quirks.power_window) as f64).exp();
        quirks.power_limit.map(|limit| Self { limit: limit.0, weight, mean: idle.0, level: 1.0 })
    }

    /// Takes the draw of one period, and returns the level for the next.
    pub fn regulate(&mut self, Watts(drawn): Watts) -> f64 {
        self.mean += self.weight * (drawn - self.mean);
        let allowed = (self.limit + Self::GAIN * (self.limit - self.mean)).max(self.limit / 2.0);
        // Power goes as the cube of the speed at most, so this correction never overshoots.
        let correction = (allowed / drawn.max(f64::MIN_POSITIVE)).cbrt();
        self.level = (self.level * correction).clamp(Self::LEAST_LEVEL, 1.0);
        (self.level / Self::RESOLUTION).round() * Self::RESOLUTION
    }
}
