//! The one check of plausibility, which every reading of energy passes.

use std::time::{Duration, Instant};

use seeker_core::{Joules, Watts};

use super::MeterError;

/// More than any package, its memory or a battery draws.
pub const PART_POWER: Watts = Watts(2000.0);
/// More than any one server draws, accelerators included.
pub const MACHINE_POWER: Watts = Watts(20_000.0);

/// A counter moves in steps, so one may hold energy from before the last was seen.
/// RAPL's come every 1 to 3 ms, and the thread that reads it may be held up for longer.
const STEP_SLACK: Duration = Duration::from_millis(50);
/// A jump shows only against the time that it took, so counters are read at least this often.
const LONGEST_PACE: Duration = Duration::from_secs(5);
/// However small a counter's range, it is read no more often than this.
const SHORTEST_PACE: Duration = Duration::from_millis(10);

/// A counter or a gauge.
pub trait Source: Send {
    /// The energy since the last read that succeeded; `None` if the source cannot tell.
    fn step(&mut self) -> Result<Option<Joules>, MeterError>;

    /// The energy after which the underlying counter starts again from zero.
    fn range(&self) -> Option<Joules> {
        None
    }

    /// The longest wait between reads that loses no energy.
    fn pace(&self) -> Duration {
        let wrap = self.range().map_or(f64::MAX, |range| range.0 / PART_POWER.0);
        Duration::from_secs_f64(wrap.min(LONGEST_PACE.as_secs_f64())).max(SHORTEST_PACE)
    }
}

/// How a channel enters the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Package,
    Dram,
    /// A sensor that stands for the machine where there is no RAPL.
    Machine,
    /// A part of the total that may draw nothing for a while: a GPU, or one of several batteries.
    Intermittent,
    /// It overlaps others, so adding it would count energy twice.
    Overlapping,
}

impl Scope {
    /// How long a sound counter may stand still. A package and its memory always draw power, and a
    /// machine's sensor may be refreshed only every few seconds. A GPU may really be off.
    fn longest_standstill(self) -> Option<Duration> {
        match self {
            Self::Package | Self::Dram => Some(Duration::from_millis(250)),
            Self::Machine => Some(Duration::from_secs(10)),
            Self::Intermittent | Self::Overlapping => None,
        }
    }
}

/// What is known of a span's energy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SpanEnergy {
    Used(Joules),
    /// The source is unreadable or stands still. A sum leaves it out.
    #[default]
    Missing,
    /// The source gave a step that cannot be believed. A sum is then unknown too.
    Unknown,
}

impl SpanEnergy {
    pub fn joules(self) -> Option<Joules> {
        if let Self::Used(joules) = self { Some(joules) } else { None }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Used(a), Self::Used(b)) => Self::Used(a + b),
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Missing, rest) | (rest, Self::Missing) => rest,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Unreadable,
    Still,
    Implausible,
}

/// A named part of the machine, and the source that measures it.
pub struct Channel {
    pub name: String,
    pub scope: Scope,
    source: Box<dyn Source>,
    most: Watts,
    /// The sum of the steps that were believed, and the time that the others covered.
    total: Joules,
    lost: Duration,
    last_read: Instant,
    last_moved: Instant,
    /// That of the last read.
    fault: Option<Fault>,
    /// The present span, so far.
    span: SpanEnergy,
    told: Vec<Fault>,
    pub(super) notes: Vec<String>,
}

impl Channel {
    /// `source` has just had its first read. `most` is more power than the part can draw.
    pub fn new(name: String, scope: Scope, most: Watts, source: Box<dyn Source>) -> Self {
        let now = Instant::now();
        Self {
            name,
            scope,
            source,
            most,
            total: Joules(0.0),
            lost: Duration::ZERO,
            last_read: now,
            last_moved: now,
            fault: None,
            span: SpanEnergy::Used(Joules(0.0)),
            told: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn range(&self) -> Option<Joules> {
        self.source.range()
    }

    pub fn pace(&self) -> Duration {
        self.source.pace()
    }

    /// The energy since it was opened, less that of the time that is [`Self::lost`].
    pub fn total(&self) -> Joules {
        self.total
    }

    /// The time whose energy is unknown, because a step was not believed.
    pub fn lost(&self) -> Duration {
        self.lost
    }

    pub fn is_readable(&self) -> bool {
        self.fault != Some(Fault::Unreadable)
    }

    pub fn stands_still(&self) -> bool {
        self.fault == Some(Fault::Still)
    }

    fn report(&mut self, fault: Fault, note: impl FnOnce(&str) -> String) {
        self.fault = Some(fault);
        if !self.told.contains(&fault) {
            self.told.push(fault);
            self.notes.push(note(&self.name));
        }
    }

    /// Reads the source, and adds its step to the present span.
    pub fn poll(&mut self, now: Instant) {
        self.fault = None;
        let step = match self.source.step() {
            Ok(step) => step,
            Err(error) => {
                return self.report(Fault::Unreadable, |name| {
                    format!("the energy leaves out {name} for now: {error}")
                });
            }
        };
        let since_read = now - std::mem::replace(&mut self.last_read, now);
        // The time since it last moved, since a slow counter's step covers many reads.
        let still = now - self.last_moved;
        match step.filter(|&step| (0.0..=(self.most * (still + STEP_SLACK)).0).contains(&step.0)) {
            Some(Joules(0.0)) => {
                if self.scope.longest_standstill().is_some_and(|longest| still > longest) {
                    self.report(Fault::Still, |name| {
                        format!("the energy counter of {name} does not move, so it is left out")
                    });
                }
            }
            Some(step) => {
                self.last_moved = now;
                self.total += step;
                if let SpanEnergy::Used(used) = &mut self.span {
                    *used += step;
                }
            }
            None => {
                self.last_moved = now;
                self.lost += since_read;
                self.span = SpanEnergy::Unknown;
                self.report(Fault::Implausible, |name| {
                    format!(
                        "the energy of {name} is unknown for {:.3} s: its source jumped, \
                         went back or gave no reading",
                        since_read.as_secs_f64()
                    )
                });
            }
        }
    }

    /// Reads the source, and ends the span.
    pub fn take(&mut self, now: Instant) -> SpanEnergy {
        self.poll(now);
        let missing = matches!(self.fault, Some(Fault::Unreadable | Fault::Still));
        // The first step after such a time may hold all of that time's energy.
        let next = if missing { SpanEnergy::Missing } else { SpanEnergy::Used(Joules(0.0)) };
        let unproven = self.total == Joules(0.0) && self.scope.longest_standstill().is_some();
        match std::mem::replace(&mut self.span, next) {
            SpanEnergy::Used(_) if missing || unproven => SpanEnergy::Missing,
            span => span,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Script(std::vec::IntoIter<f64>);

    /// NaN stands for a read that fails.
    impl Source for Script {
        fn step(&mut self) -> Result<Option<Joules>, MeterError> {
            let step = self.0.next().filter(|step| !step.is_nan());
            step.map(|step| Some(Joules(step)))
                .ok_or(MeterError::Absent { what: "gone".into(), cure: "" })
        }
    }

    fn spans(every_ms: u64, steps: Vec<f64>) -> (Vec<SpanEnergy>, Channel) {
        let reads = 1..=steps.len() as u64;
        let source = Box::new(Script(steps.into_iter()));
        let mut channel = Channel::new("package-0".into(), Scope::Package, PART_POWER, source);
        let start = channel.last_read;
        let spans = reads.map(|n| channel.take(start + Duration::from_millis(n * every_ms)));
        (spans.collect(), channel)
    }

    #[test]
    fn a_fault_costs_its_own_spans_and_is_told_once() {
        use SpanEnergy::{Missing, Unknown};
        let (sound, fails) = (SpanEnergy::Used(Joules(20.0)), f64::NAN);
        for (case, steps, wanted) in [
            ("jumps", [20.0, 1e5, 1e5, 20.0], [sound, Unknown, Unknown, sound]),
            ("never moves", [0.0; 4], [Missing; 4]),
            ("stalls", [20.0, 0.0, 40.0, 20.0], [sound, Missing, Missing, sound]),
            ("fails", [20.0, fails, 40.0, 20.0], [sound, Missing, Missing, sound]),
        ] {
            let (spans, channel) = spans(1000, steps.into());
            assert_eq!((&spans[..], channel.notes.len()), (&wanted[..], 1), "{case}");
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(200))]
        #[test]
        fn a_counter_that_moves_in_steps_loses_nothing_when_read_every_2_ms(
            period_ms in 1..200u64,
            phase_ms in 0..50u64,
            watts in 1..1500u64,
        ) {
            let counter = |ms| ((ms + phase_ms) / period_ms * period_ms * watts) as f64 / 1024.0;
            let steps = (1..=500).map(|read| counter(2 * read) - counter(2 * read - 2));
            let (spans, channel) = spans(2, steps.collect());
            // Until its first step, nothing shows that it works.
            let known = spans.iter().skip_while(|span| **span == SpanEnergy::Missing);
            let sum: Option<f64> = known.map(|span| Some(span.joules()?.0)).sum();
            prop_assert_eq!(sum, Some(counter(1000) - counter(0)));
            prop_assert!(channel.notes.is_empty());
        }
    }
}
