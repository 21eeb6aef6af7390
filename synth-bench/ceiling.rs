//! Times how soon a clock follows `scaling_max_freq`, which is all that a budget sets.

use std::fmt;
use std::time::{Duration, Instant};

use seeker_core::{CpuSet, DomainId, Khz};
use seeker_linux::Manual;

use crate::report::ClockReport;
use crate::speedometer::Speedometer;

/// The speed is read this often, which is the resolution of the result.
const READING: Duration = Duration::from_micros(250);
/// The time at each end before a change, so that each starts from a clock at rest.
const DWELL: Duration = Duration::from_millis(30);
/// A clock that takes longer than this is of no use to a budget.
const PATIENCE: Duration = Duration::from_millis(250);
const TRIALS: usize = 7;
/// A clock has followed when it has covered this share of the way.
const ARRIVED: f64 = 0.9;

/// The median times from the start of a write until the clock has followed, if it did.
#[derive(Debug)]
pub struct Response {
    cpus: CpuSet,
    lift: Option<Duration>,
    lowering: Option<Duration>,
}

impl Response {
    /// Moves the ceiling of one domain between the two ends that `clock` was measured at.
    /// The calling thread stays on that domain.
    pub fn measure(manual: &mut Manual, id: DomainId, clock: &ClockReport) -> anyhow::Result<Self> {
        let mut meter = Speedometer::on(&clock.cpus)?;
        let ends = [clock.states[0], clock.states[clock.states.len() - 1]];
        let [slow, fast] = ends.map(|end| end.rate());
        let margin = (1.0 - ARRIVED) * (fast - slow);
        let mut time_to = |khz: Khz, arrived: &dyn Fn(f64) -> bool| {
            meter.run(khz, DWELL)?;
            let start = Instant::now();
            manual.set(&[(id, khz)])?;
            while start.elapsed() < PATIENCE {
                if arrived(meter.run(khz, READING)?.rate()) {
                    return anyhow::Ok(Some(start.elapsed()));
                }
            }
            Ok(None)
        };
        let (mut lifts, mut lowerings) = (Vec::new(), Vec::new());
        for _ in 0..TRIALS {
            lifts.push(time_to(ends[1].asked, &|rate| rate >= fast - margin)?);
            lowerings.push(time_to(ends[0].asked, &|rate| rate <= slow + margin)?);
        }
        Ok(Self { cpus: clock.cpus.clone(), lift: median(lifts), lowering: median(lowerings) })
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.lift.and(self.lowering).is_some(),
            "CPU {} takes over {PATIENCE:?} to follow scaling_max_freq, which is too slow for \
             --max-slowdown; try the `performance` governor, or set the firmware's power profile \
             to OS control",
            self.cpus
        );
        Ok(())
    }
}

/// A trial that ran out of patience counts as the longest.
fn median(mut times: Vec<Option<Duration>>) -> Option<Duration> {
    times.sort_by_key(|time| time.unwrap_or(Duration::MAX));
    times[times.len() / 2]
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [lift, lowering] = [self.lift, self.lowering].map(|time| match time {
            Some(time) => format!("{:.1} ms", time.as_secs_f64() * 1e3),
            None => format!("over {} ms", PATIENCE.as_millis()),
        });
        write!(
            f,
            "CPU {} follows scaling_max_freq up in {lift} and down in {lowering} (medians of {TRIALS}).",
            self.cpus
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_that_never_arrive_count_as_the_slowest() {
        let ms = |ms| Some(Duration::from_millis(ms));
        assert_eq!(median(vec![None, ms(1), ms(9)]), ms(9));
        assert_eq!(median(vec![None, ms(1), None]), None);
    }
}
