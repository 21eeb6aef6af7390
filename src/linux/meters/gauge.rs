//! Readings of power, and the way from those to energy and back.

use std::io;
use std::time::{Duration, Instant};

use seeker_core::{Joules, Watts};

use super::{Channel, MeterError, Scope, Source};

/// Slow counters move about ten times a second, so their power over less than this is noise.
const SHORTEST_SPAN: Duration = Duration::from_millis(500);

/// Reads the power of something. That may take seconds.
pub type Gauge = Box<dyn FnMut() -> Result<Watts, MeterError> + Send>;

pub fn failure(what: &str, why: impl Into<String>) -> MeterError {
    MeterError::Failed { what: what.into(), cause: io::Error::other(why.into()) }
}

/// A reading above `most` is none: firmware writes all ones for "unknown".
pub fn plausible(what: &str, most: Watts, power: Watts) -> Result<Watts, MeterError> {
    match (0.0..=most.0).contains(&power.0) {
        true => Ok(power),
        false => Err(failure(what, format!("it says {:.0} W, which cannot be true", power.0))),
    }
}

/// The trapezoid rule.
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

/// The energy of what `read` measures, which draws at most `most`.
pub fn channel(
    name: String,
    scope: Scope,
    most: Watts,
    mut read: impl FnMut() -> Result<Watts, MeterError> + Send + 'static,
) -> Result<Channel, MeterError> {
    let what = name.clone();
    let mut gauge = Integrator { power: move || plausible(&what, most, read()?), last: None };
    gauge.step()?;
    Ok(Channel::new(name, scope, most, Box::new(gauge)))
}

/// The mean power of a channel since it was last asked.
pub fn of_channel(mut channel: Channel) -> Gauge {
    let mut last = Instant::now();
    Box::new(move || {
        std::thread::sleep(SHORTEST_SPAN.saturating_sub(last.elapsed()));
        let now = Instant::now();
        let span = now - std::mem::replace(&mut last, now);
        let power = channel.take(now).joules().and_then(|used| used.over(span));
        power.ok_or_else(|| {
            let why = channel.notes.pop().unwrap_or_else(|| "it gives no reading".into());
            failure(&channel.name, why)
        })
    })
}
