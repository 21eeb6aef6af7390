//! The energy used between readings, and what the node's slow meters last said.
//!
//! A slow meter may take seconds to answer, so each is read by a thread of its own.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use seeker_core::{Covers, Joules, Moment, NodeMeter, Reading, Watts};

use crate::meters::{EnergyMeter, MeterError, PART_POWER, gauge, node};
use crate::privileges;
use crate::waiter::monotonic;

/// A meter that has given no sound reading for this long, beyond its own pace, is lost.
const STALE: Duration = Duration::from_secs(8);

/// What `seeker feed` has read.
#[derive(Clone, Debug)]
pub struct Fed {
    bmc: Option<Watts>,
    gpus: Vec<Option<Watts>>,
    at: Duration,
}

impl Fed {
    /// More than any node has.
    const MOST_GPUS: usize = 64;

    pub fn now(bmc: Option<Watts>, mut gpus: Vec<Option<Watts>>) -> Self {
        gpus.truncate(Self::MOST_GPUS);
        Self { bmc, gpus, at: monotonic() }
    }
}

/// A gauge's last sound reading. Times are by the monotonic clock.
#[derive(Debug, Default)]
struct Latest {
    reading: Option<(Duration, Watts)>,
    moved: Duration,
    /// Since the loop last took it.
    gained: Joules,
    /// Only its first fault is told.
    has_failed: bool,
    untold: Option<String>,
}

#[derive(Clone, Debug, Default)]
struct Shared(Arc<Mutex<Latest>>);

impl Shared {
    /// Nothing holds the lock while it reads a meter.
    fn lock(&self) -> MutexGuard<'_, Latest> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, power: Result<Watts, MeterError>, at: Duration, pace: Duration) {
        let mut latest = self.lock();
        match power {
            Ok(power) => {
                let before = latest.reading.replace((at, power));
                let span = before.map(|(then, _)| at.saturating_sub(then));
                latest.gained += power * span.filter(|&it| it < pace + STALE).unwrap_or_default();
                if before.is_none_or(|(_, before)| before != power) {
                    latest.moved = at;
                }
            }
            Err(error) if !std::mem::replace(&mut latest.has_failed, true) => {
                latest.untold = Some(format!("going on without a reading: {error}"));
            }
            Err(_) => {}
        }
    }

    fn watch(
        pace: Duration,
        mut read: impl FnMut() -> Result<Watts, MeterError> + Send + 'static,
    ) -> Self {
        let shared = Self::default();
        let weak = Arc::downgrade(&shared.0);
        let follow = move || {
            _ = privileges::give_up_tracing();
            while let Some(shared) = weak.upgrade().map(Self) {
                let power = read();
                shared.enter(power, monotonic(), pace);
                drop(shared);
                std::thread::sleep(pace);
            }
        };
        if let Err(error) = std::thread::Builder::new().name("seeker-meter".into()).spawn(follow) {
            shared.lock().untold = Some(format!("cannot read a power meter: {error}"));
        }
        shared
    }

    /// Its power and when that last changed, unless it is lost; and its energy since the last call.
    fn take(
        &self,
        at: Duration,
        pace: Duration,
        notices: &mut Vec<String>,
    ) -> Option<(Watts, Duration, Joules)> {
        let mut latest = self.lock();
        notices.extend(latest.untold.take());
        let gained = std::mem::take(&mut latest.gained);
        let (_, power) = latest.reading.filter(|&(then, _)| at < then + pace + STALE)?;
        Some((power, latest.moved, gained))
    }
}

#[derive(Debug)]
struct Slow {
    name: &'static str,
    covers: Covers,
    pace: Duration,
    latest: Shared,
}

#[derive(Debug)]
pub(super) struct Energy {
    rapl: Option<EnergyMeter>,
    /// What RAPL has given since the last reading, unless some is unknown, and when it was last read.
    gained: Option<Joules>,
    looked: Duration,
    /// When RAPL last gave a reading.
    counted: Moment,
    /// The best first.
    slow: Vec<Slow>,
    bmc: Shared,
    fed_gpus: Vec<Shared>,
    gpus: Vec<Shared>,
    pub has_counter: bool,
    pub longest_wait: Option<Duration>,
    /// The meters that are there, and that seeker may not read.
    pub forbidden: Vec<String>,
}

impl Energy {
    pub fn open(root: &Path, notices: &mut Vec<String>) -> Self {
        let (mut slow, mut ahead_of_bmc) = (Vec::new(), 0);
        let mut faults = Vec::new();
        for meter in node::meters(root) {
            match meter {
                Ok(mut meter) => {
                    ahead_of_bmc += usize::from(meter.outranks_bmc());
                    notices.extend(meter.doubt.take());
                    let (name, covers, pace) = (meter.name, meter.covers, meter.pace);
                    let latest = Shared::watch(pace, move || meter.read());
                    slow.push(Slow { name, covers, pace, latest });
                }
                Err(error) => faults.push(("going on without a meter", error)),
            }
        }
        let has_slow = !slow.is_empty() || node::has_bmc(root);
        let (bmc, name, pace) = (Shared::default(), node::BMC, node::BMC_PACE);
        slow.insert(
            ahead_of_bmc,
            Slow { name, covers: Covers::Machine, pace, latest: bmc.clone() },
        );
        let rapl = EnergyMeter::open(root).map_err(|error| match has_slow {
            true if matches!(error, MeterError::Absent { .. }) => {}
            true => faults.push(("going on without RAPL", error)),
            false => faults.push(("energy will not be measured", error)),
        });
        let mut forbidden = Vec::new();
        for (outcome, error) in faults {
            let is_forbidden = matches!(error, MeterError::Forbidden { .. });
            let told = if is_forbidden { &mut forbidden } else { &mut *notices };
            told.push(format!("{outcome}: {error}"));
        }
        let (rapl, gpus) = (rapl.ok(), node::gpus(root).into_iter());
        Self {
            has_counter: rapl.is_some() || has_slow,
            longest_wait: rapl.as_ref().and_then(EnergyMeter::longest_wait),
            rapl,
            gained: None,
            looked: Duration::ZERO,
            forbidden,
            counted: Moment::default(),
            slow,
            bmc,
            fed_gpus: Vec::new(),
            gpus: gpus.map(|(_, gauge)| Shared::watch(node::PACE, gauge)).collect(),
        }
    }

    pub fn feed(&mut self, Fed { bmc, gpus, at }: Fed) {
        if let Some(power) = bmc {
            self.bmc.enter(node::check(node::BMC, power), at, node::BMC_PACE);
            self.has_counter = true;
        }
        self.fed_gpus.resize_with(gpus.len().max(self.fed_gpus.len()), Shared::default);
        for (gpu, power) in self.fed_gpus.iter().zip(gpus) {
            if let Some(power) = power {
                gpu.enter(gauge::plausible("a GPU", PART_POWER, power), at, node::PACE);
            }
        }
    }

    /// Fills in a reading's energy and meters. `at` is its moment by the monotonic clock.
    pub fn read(&mut self, at: Duration, reading: &mut Reading, notices: &mut Vec<String>) {
        let (mut node, mut processors) = (None, None);
        for slow in &self.slow {
            let Some((watts, moved, gained)) = slow.latest.take(at, slow.pace, notices) else {
                continue;
            };
            let moved = Moment(reading.now.0.saturating_sub(at.saturating_sub(moved)));
            let meter = NodeMeter { name: slow.name, covers: slow.covers, watts, moved };
            let role = if slow.covers == Covers::Package { &mut processors } else { &mut node };
            role.get_or_insert((meter, gained, slow.pace));
        }
        reading.node_meter = node.map(|(meter, ..)| meter);
        reading.gpus.clear();
        let gpus = self.fed_gpus.iter().chain(&self.gpus);
        reading.gpus.extend(gpus.map(|gpu| Some(gpu.take(at, node::PACE, notices)?.0)));

        self.peek(at);
        let used = self.gained.replace(Joules(0.0));
        self.rapl.iter_mut().for_each(|rapl| notices.append(&mut rapl.take_notes()));
        if used.is_some() {
            self.counted = reading.now;
        }
        let has_rapl = self.rapl.is_some() && reading.now - self.counted < STALE;
        (reading.energy, reading.energy_step, reading.energy_covers) =
            match processors.or(node).filter(|_| !has_rapl) {
                Some((meter, gained, pace)) => (Some(gained), pace, meter.covers),
                None => (used, Duration::ZERO, Covers::Package),
            };
    }

    /// What RAPL has gained since it was last read, and in what time. The next reading holds that too.
    pub fn peek(&mut self, at: Duration) -> Option<(Joules, Duration)> {
        let used = self.rapl.as_mut().and_then(|rapl| rapl.take().total());
        self.gained = self.gained.zip(used).map(|(before, used)| before + used);
        used.zip(Some(at.saturating_sub(std::mem::replace(&mut self.looked, at))))
    }

    /// Counters may start again from zero after a sleep.
    pub fn skip(&mut self) {
        self.gained = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fed_meter_stands_in_for_rapl_in_whole_steps_until_it_is_lost() {
        let (root, mut notices) = (tempfile::tempdir().unwrap(), Vec::new());
        let (mut energy, mut reading) =
            (Energy::open(root.path(), &mut notices), Reading::default());
        assert!(!energy.has_counter);
        for (second, fed, want) in [
            (0, None, None),
            (1, Some(300.0), Some(0.0)),
            (2, None, Some(0.0)),
            (3, Some(400.0), Some(800.0)),
            (4, Some(1e9), Some(0.0)),
            (5, Some(400.0), Some(800.0)),
            (20, None, None),
            (21, Some(400.0), Some(0.0)),
        ] {
            let at = Duration::from_secs(second);
            let (bmc, gpus) = (fed.map(Watts), vec![None, fed.map(|_| Watts(70.0))]);
            energy.feed(Fed { bmc, gpus, at });
            reading.now = Moment(at);
            energy.read(at, &mut reading, &mut notices);
            assert_eq!(reading.energy, want.map(Joules), "at {second} s");
            assert_eq!(reading.gpus, [None, want.map(|_| Watts(70.0))], "at {second} s");
            assert_eq!(reading.node_meter.is_some(), want.is_some());
        }
        assert_eq!((reading.energy_covers, reading.energy_step), (Covers::Machine, node::BMC_PACE));
        assert_eq!(reading.node_meter.unwrap().moved.0.as_secs(), 3);
        assert!(notices[1].contains("cannot be true"), "{notices:?}");
    }
}
