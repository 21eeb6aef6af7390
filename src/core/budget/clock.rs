//! One domain's clock: the ceiling asked for, and the speed that the counters show.

use crate::{CoreKind, Domain, Khz, State};

/// Stands for the top step of any domain.
pub const LIFTED: Khz = Khz(u32::MAX);

/// The longest that a governor is given to follow a new ceiling, in seconds.
const RISE: f64 = 0.02;

/// How far two readings of an unchanged clock differ: the running median, as a fraction.
#[derive(Clone, Copy, Debug)]
pub struct Jitter(f64);

impl Default for Jitter {
    fn default() -> Self {
        Self(0.01)
    }
}

impl Jitter {
    fn observe(&mut self, difference: f64) {
        self.0 = (self.0 * if difference > self.0 { 1.05 } else { 1.0 / 1.05 }).clamp(1e-3, 0.05);
    }

    /// A reading further than this fraction from a speed was not taken at that speed.
    pub fn tolerance(self) -> f64 {
        0.005 + 4.0 * self.0
    }
}

/// What a domain's clock was doing during a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Slowed,
    /// The ceiling has just been lifted, and the clock may not have followed yet.
    Rising,
    Full,
}

#[derive(Clone, Debug)]
pub struct Clock {
    pub kind: CoreKind,
    pub steps: Vec<Khz>,
    /// The speed with the ceiling lifted, in Hz: turbo, heat and the governor all move it.
    pub top_hz: f64,
    state: State,
    /// The seconds for which `state` has held, up to the start of the current reading.
    held: f64,
    /// The same, since the clock last moved towards that state.
    still: f64,
    last_hz: Option<f64>,
    /// The share of a cycle that is left after its probe, as a running mean.
    pub duty: f64,
}

impl Clock {
    pub fn new(domain: &Domain) -> Self {
        Self {
            kind: domain.kind,
            steps: domain.steps.clone(),
            top_hz: domain.top().hz(),
            state: State(domain.steps.len() - 1),
            held: RISE,
            still: RISE,
            last_hz: None,
            duty: 1.0,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_lifted(&self) -> bool {
        self.state.0 + 1 == self.steps.len()
    }

    pub fn ceiling(&self) -> Khz {
        if self.is_lifted() { LIFTED } else { self.steps[self.state.0] }
    }

    pub fn pace(&self) -> Pace {
        match self.is_lifted() {
            false => Pace::Slowed,
            true if self.still < RISE => Pace::Rising,
            true => Pace::Full,
        }
    }

    /// Whether a reading at `hz` was taken before the clock had come down to a new ceiling.
    /// `schedutil`, for one, obeys only at the scheduler's next tick.
    pub fn is_falling(&self, hz: f64, tolerance: f64) -> bool {
        self.held < RISE && hz > self.ceiling().hz() * (1.0 + tolerance)
    }

    /// How much longer work that is bound by the clock takes at `step`, as a fraction.
    pub fn stretch(&self, step: Khz) -> f64 {
        (self.top_hz / step.hz() - 1.0).max(0.0)
    }

    /// Asks for the slowest step that is at least `need`.
    pub fn set(&mut self, need: Khz) {
        let state =
            State(self.steps.partition_point(|&step| step < need).min(self.steps.len() - 1));
        if state != self.state {
            (self.state, self.held, self.still, self.last_hz) = (state, 0.0, 0.0, None);
        }
    }

    pub fn pass(&mut self, seconds: f64) {
        self.held += seconds;
        self.still += seconds;
    }

    /// Takes in the speed that the domain ran at in this reading.
    pub fn observe(&mut self, hz: f64, jitter: &mut Jitter) {
        if let Some(last) = self.last_hz.filter(|_| self.still >= RISE) {
            jitter.observe((hz / last - 1.0).abs());
        }
        let (excess, tolerance) = (hz / self.top_hz - 1.0, jitter.tolerance());
        // A governor may climb a step at a time, and a step on the way is not the top.
        let climbed = self.last_hz.replace(hz).is_some_and(|last| hz > last * (1.0 + tolerance));
        if self.pace() == Pace::Rising && climbed && excess < -tolerance {
            self.still = 0.0;
        }
        match self.pace() {
            _ if excess > tolerance => self.top_hz = hz,
            Pace::Slowed => {}
            Pace::Rising if excess < -tolerance => {}
            Pace::Full if excess < -tolerance => self.top_hz = (self.top_hz + hz) / 2.0,
            Pace::Rising | Pace::Full => self.top_hz += (hz - self.top_hz) / 16.0,
        }
    }
}
