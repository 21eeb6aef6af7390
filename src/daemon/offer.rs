//! What a node tells its site that it would draw at each level of slowdown.

use std::time::Duration;

use seeker_control::caps::OFFER_LEVELS;
use seeker_core::{Moment, Watts};
use seeker_engine::Engine;

/// The part of a change of power, as a logarithm, that an offer takes from the policy's model. That
/// model is steep on purpose, about three times so on the presets, and a node that believed it would
/// swing about its share. With less, a share takes more rounds to settle, and settles at the same.
const BELIEF: f64 = 0.33;
/// How long an offer takes to rise, and to fall, in intervals between scrapes. A cap binds in every
/// second, so work that has phases needs an offer near that of its dearest.
const RISE: f64 = 0.5;
const FALL: f64 = 2.0;
/// The policy's figures are those of a moment, and take a pass over the clocks.
const PERIOD: Duration = Duration::from_millis(130);

#[derive(Default)]
pub struct Offer {
    levels: Option<[f64; OFFER_LEVELS]>,
    updated: Moment,
}

fn present(engine: &Engine) -> Option<[f64; OFFER_LEVELS]> {
    let (cap, Watts(rest)) = (engine.power_cap()?, engine.capped_rest());
    let (levels, floor) = (cap.offer_watts?, cap.floor_watts?);
    let counted = Some(cap.drawn_watts?.0 - rest).filter(|&watts| watts > 0.0)?;
    Some(std::array::from_fn(|at| {
        let Watts(modelled) = levels.get(at).unwrap_or(&floor);
        rest + counted * ((modelled - rest).max(0.0) / counted).powf(BELIEF)
    }))
}

impl Offer {
    /// `interval` is the seconds between scrapes.
    pub fn update(&mut self, engine: &Engine, interval: f64) {
        let span = engine.now() - self.updated;
        if span < PERIOD {
            return;
        }
        self.updated = engine.now();
        self.levels = present(engine).map(|present| {
            let mut levels = self.levels.unwrap_or(present);
            for (level, watts) in levels.iter_mut().zip(present) {
                let time = interval * if watts > *level { RISE } else { FALL };
                *level += (watts - *level) * (span.as_secs_f64() / time).min(1.0);
            }
            levels
        });
    }

    /// It is no more than the node's `own` cap lets it draw, so that the rest goes to the others.
    pub fn watts(&self, own: Option<Watts>) -> Option<[Watts; OFFER_LEVELS]> {
        let levels = self.levels?;
        let most = own.map_or(f64::MAX, |own| own.0.max(levels[OFFER_LEVELS - 1]));
        Some(levels.map(|watts| Watts(watts.min(most))))
    }
}
