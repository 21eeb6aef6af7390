//! Energy from readings of power, by the trapezoid rule.

use std::io;
use std::time::{Duration, Instant};

use seeker_core::{Joules, Watts};
use seeker_linux::meters::{Channel, MeterError, Scope, Source};

struct Integrator<F> {
    power: F,
    /// `None` after a failure, since the power meanwhile is unknown.
    last: Option<(Instant, Watts)>,
}

impl<F: FnMut() -> Result<Watts, MeterError> + Send> Source for Integrator<F> {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        let before = self.last.take();
        let (power, now) = ((self.power)()?, Instant::now());
        self.last = Some((now, power));
        Ok(before.map(|(then, before)| Watts((before.0 + power.0) / 2.0) * (now - then)))
    }

    /// Sensors are refreshed about once a second.
    fn pace(&self) -> Duration {
        Duration::from_millis(500)
    }
}

/// A reading above `most` is none: firmware writes all ones for "unknown".
pub fn channel(
    name: String,
    scope: Scope,
    most: Watts,
    mut read: impl FnMut() -> Result<Watts, MeterError> + Send + 'static,
) -> Result<Channel, MeterError> {
    let what = name.clone();
    let power = move || match read()? {
        power if power.0 <= most.0 => Ok(power),
        Watts(watts) => Err(MeterError::Failed {
            what: what.clone(),
            cause: io::Error::other(format!("it says {watts:.0} W, which cannot be true")),
        }),
    };
    let mut gauge = Integrator { power, last: None };
    gauge.step()?;
    Ok(Channel::new(name, scope, most, Box::new(gauge)))
}
