//! The work in one sample: all of it, unless the task is a rank that may have been waiting.

use super::clock::Clock;
use super::domain::Tick;
use super::meter::Window;
use super::tuning::TUNING;
use crate::{Sample, Seconds};

#[derive(Clone, Copy, Debug)]
pub struct Useful {
    pub time: Seconds,
    pub instructions: f64,
    /// Its speed, if that was measured.
    pub window: Option<Window>,
    /// What serves as a probe instead, if this sample was one and found no work.
    pub stand_in: Option<Window>,
}

impl Useful {
    pub fn all_of(sample: &Sample, clock: &Clock, tick: &Tick) -> Self {
        let clean = Seconds::from(sample.clean.time);
        let window =
            (clean >= TUNING.shortest_window && sample.clean.instructions > 0).then(|| Window {
                rate: sample.clean.instructions as f64 / clean.0,
                hz: clock.with_uncore(
                    clock.denoise(sample.clean.cycles as f64 / clean.0, tick.tolerance),
                ),
                length: clean,
            });
        let instructions = sample.total.instructions as f64;
        Self { time: sample.total.time.into(), instructions, window, stand_in: None }
    }
}
