//! The machine's own corrections, and the audit's sums.
//!
//! The audit reports what was booked, as the long lifts correct it. Delay is what the probes
//! measured and what they missed, less what a power limit would have cost anyway. The saving is what
//! the model of power says was spared, corrected by the energy counter, less the energy of that delay.

use super::correction::{Correction, doubts};
use super::late::{LongWindows, RANGE};
use crate::budget::model::{LEAST_SAVING, Spared};
use crate::budget::schedule::{CONTROL, LONG_LIFTS};
use crate::comparison::Comparison;
use crate::statistics::Interval;
use crate::{Lost, Pairs, Saved, Seconds};

// What each length of lift may add to the one before, as standard errors.
/// A path to memory that follows within milliseconds is common, and a later one is not.
const LATE_DOUBTS: [f64; LONG_LIFTS] = [0.09, 0.03, 0.045];
/// A power limit takes about a second to bite.
const LIMIT_DOUBTS: [f64; LONG_LIFTS] = [0.1, 0.1, 0.3];
const POWER_DOUBTS: [f64; LONG_LIFTS] = [0.3, 0.05, 0.15];
/// The time over which a loss of energy is looked for.
const LOSS_MEMORY: Seconds = Seconds(300.0);

/// With nothing slowed, a lift would change nothing, so this long counts as one of the pairs.
const SHAM: Seconds = Seconds(15.0);

#[derive(Debug, Default)]
pub struct Auditor {
    pub late: Correction,
    limit: Correction,
    pub power: Correction,
    /// All the payers' parts in the long lift that has just ended.
    sums: [Comparison; 2],
    /// This cycle's, with the delay of work that never rests.
    lost: Lost,
    restless: f64,
    /// What is owed to earlier cycles.
    revision: Pairs,
    recent: Saved,
    unslowed: Seconds,
}

impl Auditor {
    /// Takes in one payer's part in a long lift. Only some `is_measured` by probes.
    pub fn see(&mut self, kind: usize, windows: &LongWindows, is_measured: bool) {
        let late = windows.late(self.late.expected(kind)).filter(|_| is_measured);
        for (sum, part) in
            self.sums.iter_mut().zip([late, windows.limited(self.limit.expected(kind))])
        {
            *sum += part.unwrap_or_default() * windows.time().0;
        }
    }

    /// Ends that lift. Its tasks ran together and may vary together, so they count as one comparison.
    pub fn end_lift(&mut self, kind: usize, power: Option<Comparison>) {
        let [late, limit] = std::mem::take(&mut self.sums).map(Some);
        for (correction, comparison) in
            [(&mut self.late, late), (&mut self.limit, limit), (&mut self.power, power)]
        {
            comparison.filter(|it| it.whole_exposure > 0.0).inspect(|&it| correction.add(kind, it));
        }
        self.revision.count += u64::from(kind >= CONTROL);
        self.revise();
    }

    pub fn revise(&mut self) {
        self.late.revise(doubts(LATE_DOUBTS), RANGE);
        self.revision.lost.delay +=
            self.limit.revise(doubts(LIMIT_DOUBTS), [f64::MIN, 0.0]).reported;
        self.revision.saved.saved +=
            self.power.revise(doubts(POWER_DOUBTS), [f64::MIN, f64::MAX]).reported;
    }

    /// What a power limit would have cost anyway of some delay that was `measured`.
    pub fn limited(&mut self, measured: Seconds) -> Interval {
        self.limit.expose(measured.0).reported
    }

    pub fn add(&mut self, lost: Lost, is_restless: bool) {
        self.lost += lost;
        self.restless += if is_restless { lost.seconds } else { 0.0 };
    }

    /// Ends a cycle of this `length`. Returns the sums for the machine, and the cycle's own saving.
    pub fn close(&mut self, length: Seconds, energy: Spared) -> (Pairs, Saved) {
        let (lost, mut pairs) =
            (std::mem::take(&mut self.lost), std::mem::take(&mut self.revision));
        let restless = std::mem::take(&mut self.restless) / lost.seconds.max(f64::MIN_POSITIVE);
        // Whether work that rests keeps the machine on for longer, nothing here can tell.
        let [least, most] = energy.prices;
        let price = Interval::between(least + (most - least) * restless, most);
        let cost = |Interval { mean, low, high }| Interval {
            mean: -mean * price.mean,
            low: -high * price.high,
            high: -low * price.low,
        };
        let spared = self.power.expose(energy.exposure).reported
            + Interval::around(energy.modelled - energy.own, 0.0);
        let saved = Saved { used: energy.used, saved: spared + cost(lost.delay) };
        pairs.saved.saved += cost(pairs.lost.delay);
        self.unslowed = if energy.exposure > 0.0 { Seconds::ZERO } else { self.unslowed + length };
        let count = u64::from(self.unslowed > SHAM);
        self.unslowed = if count > 0 { Seconds::ZERO } else { self.unslowed };
        pairs += Pairs { count, lost, saved };
        self.recent = self.recent * (1.0 - (length / LOSS_MEMORY).min(1.0));
        self.recent += if energy.exposure > 0.0 { pairs.saved } else { Saved::default() };
        (pairs, saved)
    }

    /// The share by which governing surely costs energy, if it does. The evidence is then used up.
    pub fn take_loss(&mut self) -> Option<f64> {
        let Saved { used, saved } = self.recent;
        let is_sure = self.power.is_tested()
            && saved.high.max(saved.mean) < -LEAST_SAVING * used
            && used > 0.0;
        is_sure.then(|| -std::mem::take(&mut self.recent).saved.mean / used)
    }
}
