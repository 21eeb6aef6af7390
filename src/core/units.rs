//! Quantities, each with only the arithmetic that makes sense for it.

use std::fmt;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A clock rate in kHz, the unit of cpufreq's files.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Default,
)]
pub struct Khz(pub u32);

impl Khz {
    pub fn hz(self) -> f64 {
        f64::from(self.0) * 1e3
    }

    pub fn from_hz(hz: f64) -> Self {
        Self((hz / 1e3) as u32)
    }

    /// The rate at which `cycles` pass in `time`, if any time passed.
    pub fn of(cycles: u64, time: Duration) -> Option<Self> {
        (!time.is_zero()).then(|| Self((cycles as f64 / time.as_secs_f64() / 1e3).round() as u32))
    }

    pub fn cycles_in(self, time: Duration) -> u64 {
        (self.hz() * time.as_secs_f64()) as u64
    }
}

impl fmt::Display for Khz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.0} MHz", self.hz() / 1e6))
    }
}

/// A length of time for arithmetic. Unlike a [`Duration`], it may be below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Seconds(pub f64);

impl Seconds {
    pub const ZERO: Self = Self(0.0);

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn clamp(self, least: Self, most: Self) -> Self {
        self.max(least).min(most)
    }
}

impl From<Duration> for Seconds {
    fn from(time: Duration) -> Self {
        Self(time.as_secs_f64())
    }
}

impl From<Seconds> for Duration {
    /// Zero for a time below zero.
    fn from(time: Seconds) -> Self {
        Self::from_nanos((time.0 * 1e9).round() as u64)
    }
}

impl Add for Seconds {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Seconds {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Seconds {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Mul<f64> for Seconds {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl Div<f64> for Seconds {
    type Output = Self;
    fn div(self, divisor: f64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Div for Seconds {
    type Output = f64;
    fn div(self, other: Self) -> f64 {
        self.0 / other.0
    }
}

/// An instant, as the time since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Duration);

impl Add<Duration> for Moment {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub for Moment {
    type Output = Duration;
    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Joules(pub f64);

impl Joules {
    /// The mean power, if any time passed.
    pub fn over(self, time: Duration) -> Option<Watts> {
        (!time.is_zero()).then(|| Watts(self.0 / time.as_secs_f64()))
    }
}

impl Add for Joules {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Joules {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Joules {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Watts(pub f64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a power cap is from 0.1 to 100000 watts, written like 400 or 400W")]
pub struct BadPowerCap;

impl Watts {
    pub fn as_cap(self) -> Result<Self, BadPowerCap> {
        (0.1..=100_000.0).contains(&self.0).then_some(self).ok_or(BadPowerCap)
    }

    /// From text such as `60` or `2.5W`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let number = text.strip_suffix(['W', 'w']).unwrap_or(text).trim_end().parse().ok();
        let watts = number.filter(|watts| (0.0..=100_000.0).contains(watts));
        watts.map(Self).ok_or("it must be from 0 to 100000, written like 60 or 2.5")
    }

    pub fn parse_cap(text: &str) -> Result<Self, BadPowerCap> {
        Self::parse(text).map_err(|_| BadPowerCap)?.as_cap()
    }
}

impl Mul<Duration> for Watts {
    type Output = Joules;
    fn mul(self, time: Duration) -> Joules {
        Joules(self.0 * time.as_secs_f64())
    }
}

/// A budget: how much longer some time may be than without seeker, as a fraction from 0 to 1.
///
/// It is serialised as that fraction alone, so a message that needs its kind has a field for that.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Default, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Slowdown(f64, Bounded);

/// The time that a budget bounds, the stricter first. A bound on responses bounds CPU time too.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Default)]
enum Bounded {
    ResponseTime,
    #[default]
    CpuTime,
}

impl Slowdown {
    /// Never slow this.
    pub const NONE: Self = Self(0.0, Bounded::CpuTime);

    pub fn fraction(self) -> f64 {
        self.0
    }

    /// Whether it is a latency budget, which bounds the time of responses, queueing included.
    pub fn is_latency(self) -> bool {
        self.1 == Bounded::ResponseTime
    }

    /// The same fraction, as a latency budget or not. There is only one budget of 0 %.
    pub fn with_latency(self, latency: bool) -> Self {
        Self(self.0, if latency && self.0 > 0.0 { Bounded::ResponseTime } else { Bounded::CpuTime })
    }

    /// The loosest budget that keeps both promises.
    pub fn and(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1).with_latency(self.is_latency() || other.is_latency())
    }

    /// Whether it allows anything that `other` forbids.
    pub fn is_looser_than(self, other: Self) -> bool {
        self.and(other) != self
    }
}

impl From<Slowdown> for f64 {
    fn from(budget: Slowdown) -> Self {
        budget.0
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a budget is a percentage from 0 to 100, written like 5, 5% or 2.5%")]
pub struct BadSlowdown;

impl TryFrom<f64> for Slowdown {
    type Error = BadSlowdown;
    fn try_from(fraction: f64) -> Result<Self, BadSlowdown> {
        let budget = Self(fraction.abs(), Bounded::CpuTime);
        (0.0..=1.0).contains(&fraction).then_some(budget).ok_or(BadSlowdown)
    }
}

impl FromStr for Slowdown {
    type Err = BadSlowdown;
    fn from_str(text: &str) -> Result<Self, BadSlowdown> {
        let text = text.trim();
        let number = text.strip_suffix('%').unwrap_or(text).trim_end();
        Self::try_from(number.parse::<f64>().map_err(|_| BadSlowdown)? / 100.0)
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_latency() { " latency" } else { "" };
        f.pad(&format!("{}%{kind}", (self.0 * 1e8).round() / 1e6))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_however_it_is_spelt() {
        for text in ["5", "5%", "5.0 %", " 5 % ", "5\u{a0}%"] {
            assert_eq!(text.parse(), Slowdown::try_from(0.05), "{text:?}");
        }
        assert_eq!(Slowdown::try_from(0.07).unwrap().to_string(), "7%");
    }

    #[test]
    fn two_budgets_together_keep_both_promises() {
        let [two, five] = [0.02, 0.05].map(|fraction| Slowdown::try_from(fraction).unwrap());
        assert_eq!(two.and(five.with_latency(true)).to_string(), "2% latency");
        assert_eq!(Slowdown::NONE.and(five.with_latency(true)), Slowdown::NONE);
        assert!(two.is_looser_than(five.with_latency(true)));
        assert!(five.is_looser_than(two) && !five.with_latency(true).is_looser_than(five));
    }

    #[test]
    fn a_cap_is_a_plain_number_of_watts() {
        for text in ["400", "400W", " 400.0 w "] {
            assert_eq!(Watts::parse_cap(text), Ok(Watts(400.0)), "{text:?}");
        }
        for text in ["", "W", "0", "-400", "0,4", "0.4kW", "400WW", "60%", "NaN", "inf", "1e6"] {
            assert_eq!(Watts::parse_cap(text), Err(BadPowerCap), "{text:?}");
        }
    }

    #[test]
    fn a_budget_out_of_range_or_ambiguous_is_refused() {
        for text in ["", "%", "-1", "100.1", "2,5", "NaN", "inf", "5%%", "five"] {
            assert_eq!(text.parse::<Slowdown>(), Err(BadSlowdown), "{text:?}");
        }
    }
}
