//! Each uncore's ceiling, and its mean over time.

use seeker_core::{Khz, Moment, Topology, Uncore};
use seeker_log::Record;
use seeker_status::UncoreStatus;

use crate::{Machine, MachineError, Recorder};

#[derive(Debug)]
struct History {
    uncore: Uncore,
    asked: Khz,
    /// The sum of the ceiling over this period so far, in kHz × seconds, and the last period's mean.
    sum: f64,
    mean: Option<Khz>,
}

#[derive(Debug, Default)]
pub(crate) struct Uncores {
    /// Empty until the policy sets them.
    all: Vec<History>,
    period_began: Moment,
    summed: Moment,
}

impl Uncores {
    /// Takes the uncores to their `ceilings`, and returns how many that changed.
    pub fn set(
        &mut self,
        ceilings: &[Khz],
        machine: &mut dyn Machine,
        now: Moment,
    ) -> Result<u64, MachineError> {
        if self.all.len() != ceilings.len() {
            *self = Self::new(machine.topology(), now);
        }
        let (span, mut changes) = (now - std::mem::replace(&mut self.summed, now), 0);
        for (at, (history, &ceiling)) in self.all.iter_mut().zip(ceilings).enumerate() {
            history.sum += f64::from(history.asked.0) * span.as_secs_f64();
            if std::mem::replace(&mut history.asked, ceiling) != ceiling {
                machine.set_uncore(at, ceiling)?;
                changes += 1;
            }
        }
        Ok(changes)
    }

    fn new(topology: &Topology, now: Moment) -> Self {
        let history = |uncore: &Uncore| History {
            uncore: uncore.clone(),
            asked: uncore.top(),
            sum: 0.0,
            mean: None,
        };
        Self {
            all: topology.uncores().iter().map(history).collect(),
            period_began: now,
            summed: now,
        }
    }

    pub fn any_slowed(&self) -> bool {
        self.all.iter().any(|history| history.asked < history.uncore.top())
    }

    pub fn end_period(&mut self, now: Moment, log: &mut dyn Recorder) {
        let span = self.summed - std::mem::replace(&mut self.period_began, self.summed);
        for history in self.all.iter_mut().filter(|_| !span.is_zero()) {
            let mean_khz = (std::mem::take(&mut history.sum) / span.as_secs_f64()).round() as u32;
            history.mean = Some(Khz(mean_khz));
            let (package, top_khz) = (history.uncore.package, history.uncore.top().0);
            log.record(
                now,
                &Record::Uncore(seeker_log::Uncore { package, span, mean_khz, top_khz }),
            );
        }
    }

    pub fn status(&self) -> Vec<UncoreStatus> {
        let status = |History { uncore, asked, mean, .. }: &History| UncoreStatus {
            package: uncore.package,
            cpus: uncore.cpus.clone(),
            khz: *asked,
            min_khz: uncore.steps[0],
            top_khz: uncore.top(),
            mean_khz: *mean,
        };
        self.all.iter().map(status).collect()
    }
}
