//! The rest of the node: what it draws beside the energy counter.
//!
//! The counter is quick, and judges each step. A node's meter is slow, so it gives only the rest:
//! its long mean less the counter's. Slowing a clock lowers both alike, and leaves the rest as it was.

use std::time::Duration;

use seeker_core::{Covers, Joules, Moment, NodeMeter, Reading, Rest, SettingsError, Watts};

use crate::{NodeStatus, RestSource};

/// A meter is a second or two behind the counter. Against this, that misses a tenth of a change.
const LONG_MEMORY: Duration = Duration::from_secs(20);
/// Long enough to even out the steps of a slow counter.
const SHORT_MEMORY: Duration = Duration::from_secs(2);
/// With no meter, the platform is taken to draw this share of the most that the packages have.
/// Servers' draw 30 to 50 %, and that most may itself have been seen on slowed clocks.
const ASSUMED_SHARE: f64 = 0.6;
/// The least that is assumed for each CPU, since packages that were never busy say little. With no
/// counter, the idle packages are taken to draw as much again.
const ASSUMED_PER_CPU: Watts = Watts(1.0);
/// Meters disagree by a few per cent. One that is out by this share of its reading is wrong.
const TOLERANCE: f64 = 0.1;
/// A meter that seems wrong for this long is not merely behind.
const PATIENCE: Duration = Duration::from_secs(10);

/// What the operator has said of the rest of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Platform {
    /// All that the energy counter does not see. It overrides the meters.
    pub watts: Option<Watts>,
    /// Whether a power cap covers a rest that is not given.
    pub capped: bool,
}

impl Platform {
    /// The energy counter sees everything.
    pub const NONE: Self = Self::given(Watts(0.0));

    pub const fn given(watts: Watts) -> Self {
        Self { watts: Some(watts), capped: false }
    }

    pub fn check_cap(&self, cap: Option<Watts>) -> Result<(), SettingsError> {
        match cap.zip(self.watts) {
            Some((Watts(cap), Watts(platform))) if cap <= platform => Err(SettingsError(format!(
                "a power cap of {cap} W leaves nothing for the processors; it must be above \
                 --platform-watts, which is {platform}"
            ))),
            _ => Ok(()),
        }
    }
}

/// A running mean of watts, which is the plain mean until it is as old as its memory.
#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    watts: f64,
    age: Duration,
}

impl Mean {
    fn add(&mut self, watts: f64, span: Duration, memory: Duration) {
        self.age += span;
        let weight = span.div_duration_f64(self.age.min(memory)).min(1.0);
        self.watts += (watts - self.watts) * weight;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Lost,
    Stuck,
    TooLow,
}

/// Notices a meter that stands still while the load does not.
#[derive(Debug, Default)]
struct Stillness {
    moved: Moment,
    /// The load once it had settled after that, and for how long it has been another since.
    load: f64,
    ignored: Duration,
}

impl Stillness {
    fn is_stuck(&mut self, meter: &NodeMeter, load: f64, reading: &Reading) -> bool {
        if meter.moved != self.moved || reading.now - meter.moved < 3 * SHORT_MEMORY {
            *self = Self { moved: meter.moved, load, ignored: Duration::ZERO };
        } else if (load - self.load).abs() > TOLERANCE * meter.watts.0 {
            self.ignored += reading.span;
        } else if self.ignored < PATIENCE {
            self.ignored = Duration::ZERO;
        }
        self.ignored >= PATIENCE
    }
}

/// The energy of one reading, as far as it is measured or given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Drawn {
    /// The counter's, with a slow one's steps spread over the readings that follow.
    pub counted: Joules,
    /// All beside that. Over time it adds up to the meter's own energy, less the counter's.
    pub rest: Joules,
    /// The part of those two that is GPUs'.
    pub gpus: Joules,
    pub covers: Covers,
}

#[derive(Debug, Default)]
pub(crate) struct RestOfNode {
    pub platform: Platform,
    rest: Rest,
    covers: Covers,
    source: RestSource,
    /// Of the counter: what is yet to be spread, its recent power, and the most of that.
    unspread: Joules,
    counted: Mean,
    peak: f64,
    busy: Mean,
    /// The meter's power less the counter's and the GPUs'.
    unseen: Mean,
    /// Below zero while the meter is behind the counter, so that no total goes back.
    unbooked: Joules,
    gpus: Mean,
    gpus_now: Option<Watts>,
    /// The most GPUs that have been read at once, and how many of them are not now.
    most_gpus: usize,
    lost_gpus: usize,
    meter: Option<NodeMeter>,
    stillness: Stillness,
    fault: Option<(Fault, Moment)>,
    /// The rest when it was last measured whole. Losing a meter does not make the node smaller.
    last_measured: f64,
    counter_covers: Covers,
}

impl RestOfNode {
    /// Fills `reading.rest` for a machine of so many CPUs. Returns `None` if the energy is unknown.
    pub fn enter(&mut self, reading: &mut Reading, cpus: usize) -> Option<Drawn> {
        let span = reading.span;
        self.counter_covers = reading.energy_covers;
        let counted = reading.energy.map(|energy| self.spread(energy, reading));
        let counted_watts = counted.and_then(|counted| counted.over(span));
        if !span.is_zero() {
            self.follow_load(counted_watts, reading, cpus);
            self.follow_gpus(reading);
            self.judge_meter(counted_watts, reading);
        }
        let meter = self.meter.filter(|_| self.fault.is_none());
        let counter_is_the_meter = reading.energy_covers != Covers::Package;
        if counter_is_the_meter && self.fault.is_some() {
            reading.energy = None;
        }
        let gpus_now = self.gpus_now.unwrap_or_default();
        // What is known beside the counter: as a long mean, and in this reading.
        let (known, now);
        (self.covers, known, now) = match (self.platform.watts, meter) {
            _ if reading.energy_covers == Covers::Machine && self.fault.is_none() => {
                (Covers::Machine, 0.0, Joules(0.0))
            }
            (Some(given), _) => (Covers::Machine, given.0, given * span),
            _ if counter_is_the_meter && self.fault.is_none() => {
                (reading.energy_covers, 0.0, Joules(0.0))
            }
            (None, Some(meter)) if self.unseen.age > Duration::ZERO => {
                let known = (self.unseen.watts + self.gpus.watts).max(0.0);
                (meter.covers, known, counted.map_or(Joules(0.0), |it| meter.watts * span - it))
            }
            _ if self.gpus_now.is_some() => {
                (Covers::PackageAndGpus, self.gpus.watts, gpus_now * span)
            }
            _ => (Covers::Package, 0.0, Joules(0.0)),
        };
        self.settle(known, cpus);
        reading.rest = self.rest;

        let counted = reading.energy.and(counted)?;
        self.unbooked += now;
        let rest = Joules(self.unbooked.0.max(0.0));
        self.unbooked = self.unbooked - rest;
        Some(Drawn { counted, rest, gpus: gpus_now * span, covers: self.covers })
    }

    fn spread(&mut self, energy: Joules, reading: &Reading) -> Joules {
        self.unspread += energy;
        let due = match reading.span < reading.energy_step {
            true => Joules(self.unspread.0 * reading.span.div_duration_f64(reading.energy_step)),
            false => self.unspread,
        };
        self.unspread = self.unspread - due;
        due
    }

    fn follow_load(&mut self, counted: Option<Watts>, reading: &Reading, cpus: usize) {
        let busy = reading.busy().div_duration_f64(reading.span) / cpus.max(1) as f64;
        self.busy.add(busy, reading.span, SHORT_MEMORY);
        if let Some(Watts(counted)) = counted {
            self.counted.add(counted, reading.span, SHORT_MEMORY);
            let is_settled = self.counted.age > SHORT_MEMORY;
            self.peak = self.counted.watts.max(if is_settled { self.peak } else { 0.0 });
        }
    }

    fn follow_gpus(&mut self, reading: &Reading) {
        let read = reading.gpus.iter().flatten();
        self.most_gpus = self.most_gpus.max(read.clone().count());
        self.lost_gpus = self.most_gpus - read.clone().count();
        self.gpus_now = read.copied().reduce(|a, b| Watts(a.0 + b.0));
        self.gpus.add(self.gpus_now.unwrap_or_default().0, reading.span, LONG_MEMORY);
    }

    fn judge_meter(&mut self, counted: Option<Watts>, reading: &Reading) {
        let fault = match reading.node_meter {
            None => self.meter.map(|_| Fault::Lost),
            Some(meter) => self.check(meter, counted, reading),
        };
        if matches!(fault, Some(Fault::Lost | Fault::Stuck)) {
            (self.unseen, self.unbooked) = Default::default();
        }
        self.fault = fault.map(|fault| (fault, self.fault.map_or(reading.now, |(_, since)| since)));
    }

    fn check(
        &mut self,
        new: NodeMeter,
        counted: Option<Watts>,
        reading: &Reading,
    ) -> Option<Fault> {
        if self.meter.replace(new).is_some_and(|old| old.name != new.name) {
            self.unseen = Mean::default();
        }
        if reading.energy_covers != Covers::Package {
            // Only the load can contradict it. Busy CPUs are taken to draw half of a node's power.
            let load = new.watts.0 * self.busy.watts / 2.0;
            return self.stillness.is_stuck(&new, load, reading).then_some(Fault::Stuck);
        }
        let gpus = self.gpus_now.unwrap_or_default().0;
        if self.stillness.is_stuck(&new, self.counted.watts + gpus, reading) {
            return Some(Fault::Stuck);
        }
        if let Some(Watts(counted)) = counted {
            self.unseen.add(new.watts.0 - counted - gpus, reading.span, LONG_MEMORY);
        }
        // Only a meter of the modules can rightly show no more than the processors and the GPUs.
        let least = if new.covers == Covers::Machine { 0.0 } else { -TOLERANCE * new.watts.0 };
        (self.unseen.watts < least).then_some(Fault::TooLow)
    }

    /// Works out the three figures, from what is `known` beside the counter.
    fn settle(&mut self, known: f64, cpus: usize) {
        let is_given = self.platform.watts.is_some() && !self.counts_everything();
        self.source = match self.covers {
            _ if is_given => RestSource::Given,
            Covers::Machine => RestSource::Measured,
            _ => RestSource::Assumed,
        };
        let least = ASSUMED_PER_CPU.0 * cpus as f64;
        let assumed = match self.counted.age.is_zero() {
            true => 2.0 * least,
            false => least.max(ASSUMED_SHARE * self.peak),
        };
        let priced = match self.source {
            RestSource::Assumed => (known + assumed).max(self.last_measured),
            RestSource::Given | RestSource::Measured => known,
        };
        let mut capped = priced;
        if self.source == RestSource::Measured && !self.counts_everything() {
            self.last_measured = known;
            // A cap cannot wait for the long mean when the GPUs start work.
            capped = (self.unseen.watts + self.gpus_now.unwrap_or_default().0).max(0.0);
        }
        let capped = if is_given || self.platform.capped { capped } else { 0.0 };
        self.rest = Rest { priced: Watts(priced), audited: Watts(known), capped: Watts(capped) };
    }

    fn counts_everything(&self) -> bool {
        self.counter_covers == Covers::Machine && self.fault.is_none()
    }

    pub fn rest(&self) -> Rest {
        self.rest
    }

    /// What the reported figures cover now.
    pub fn covers(&self) -> Covers {
        self.covers
    }

    /// `watts` is the recent power of all that is covered.
    pub fn status(&self, watts: Option<Watts>) -> NodeStatus {
        let is_read = self.fault.is_none() && self.source != RestSource::Given;
        let caps_rest = self.platform.watts.is_some() || self.platform.capped;
        NodeStatus {
            watts,
            covers: self.covers,
            meter: self.meter.filter(|_| is_read).map(|meter| meter.name.into()),
            gpu_watts: self.gpus_now,
            rest_watts: self.rest.priced,
            rest_source: self.source,
            cap_covers: if caps_rest { Covers::Machine } else { self.counter_covers },
        }
    }

    pub fn problems(&self, now: Moment, has_cap: bool) -> impl Iterator<Item = String> {
        let is_needed = self.platform.watts.is_none() || self.counter_covers != Covers::Package;
        let shown = |&(fault, since): &(Fault, Moment)| {
            is_needed && (fault != Fault::TooLow || now - since >= PATIENCE)
        };
        let rest = self.rest.priced.0;
        let meter = self.fault.filter(shown).zip(self.meter).map(|((fault, _), meter)| {
            let NodeMeter { name, watts: Watts(watts), .. } = meter;
            let what = match fault {
                Fault::Lost => "has stopped giving readings".into(),
                Fault::Stuck => format!("stays at {watts:.0} W while the load changes"),
                Fault::TooLow => {
                    format!("says {watts:.0} W, less than the processors and GPUs draw")
                }
            };
            format!(
                "the {name} power meter is left out: it {what}, so seeker assumes {rest:.0} W \
                 for the rest of the machine; see `seeker doctor`, or set --platform-watts"
            )
        });
        let gpus = (self.lost_gpus > 0).then(|| {
            format!(
                "the power of {} of {} GPUs can no longer be read; for NVIDIA's, see \
                 `systemctl status seeker-feed`",
                self.lost_gpus, self.most_gpus
            )
        });
        let is_guessed = has_cap && self.platform.capped && self.source == RestSource::Assumed;
        let cap = (is_guessed && meter.is_none() && now.0 >= PATIENCE).then(|| {
            format!(
                "the power cap is to cover the machine, which no meter does: it assumes \
                 {rest:.0} W for the rest; see `seeker doctor`, or set --platform-watts"
            )
        });
        meter.into_iter().chain(gpus).chain(cap)
    }
}

#[cfg(test)]
mod tests;
