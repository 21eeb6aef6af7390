//! The one setting, or two in turn, that does some work on the least energy in the time allowed.

use super::setting::Setting;

/// A setting's price per unit of work, against 0 extra time and 1 energy at full speed.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub setting: Setting,
    pub extra: f64,
    pub energy: f64,
}

impl Offer {
    pub const FULL_SPEED: Self = Self { setting: Setting::LIFTED, extra: 0.0, energy: 1.0 };
}

#[derive(Clone, Copy, Debug)]
pub struct Mix {
    /// The cheapest within the allowance.
    pub quick: Offer,
    /// The one beyond it that saves most over that for each second that it adds, if any saves.
    pub cheap: Option<Offer>,
}

impl Default for Mix {
    fn default() -> Self {
        Self { quick: Offer::FULL_SPEED, cheap: None }
    }
}

impl Mix {
    /// Full speed is always on offer too.
    pub fn best<'a>(offers: impl Iterator<Item = &'a Offer> + Clone, allowed: f64) -> Self {
        let within = offers.clone().filter(|offer| offer.extra <= allowed);
        let quick = *within
            .fold(&Offer::FULL_SPEED, |best, it| if it.energy < best.energy { it } else { best });
        let bargain = |offer: &Offer| (quick.energy - offer.energy) / (offer.extra - quick.extra);
        let beyond = offers.filter(|offer| offer.extra > allowed && offer.energy < quick.energy);
        Self { quick, cheap: beyond.max_by(|a, b| bargain(a).total_cmp(&bargain(b))).copied() }
    }

    /// The extra times of the two.
    pub fn extras(&self) -> [f64; 2] {
        [self.quick.extra, self.cheap.unwrap_or(self.quick).extra]
    }
}

/// The share of the time to spend at the slower of two settings, whose extra times are `quick` and
/// `slow`, for a mean of `allowed`. A share w = (allowed − quick) ÷ (slow − quick) of the work is done
/// there, and takes w(1 + slow) of the whole time, 1 + allowed.
pub fn time_share([quick, slow]: [f64; 2], allowed: f64) -> f64 {
    if slow > quick {
        (allowed - quick) / (slow - quick) * (1.0 + slow) / (1.0 + allowed)
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(500))]
        #[test]
        fn a_mix_keeps_to_its_allowance_and_no_one_setting_within_that_is_cheaper(
            prices in prop::collection::vec((0.0..0.5, 0.5..1.3), 0..12),
            allowed in 0.0..0.3,
        ) {
            let offers = prices.iter().map(|&(extra, energy)| Offer { extra, energy, ..Offer::FULL_SPEED });
            let mix = Mix::best(offers.clone().collect::<Vec<_>>().iter(), allowed);
            let (quick, cheap, share) = (mix.quick, mix.cheap.unwrap_or(mix.quick), time_share(mix.extras(), allowed));
            let works = [share / (1.0 + cheap.extra), (1.0 - share) / (1.0 + quick.extra)];
            let work = works[0] / (works[0] + works[1]);
            prop_assert!(work * cheap.extra + (1.0 - work) * quick.extra <= allowed + 1e-9);
            let energy = work * cheap.energy + (1.0 - work) * quick.energy;
            prop_assert!(offers.filter(|it| it.extra <= allowed).all(|it| energy <= it.energy + 1e-9));
        }
    }
}
