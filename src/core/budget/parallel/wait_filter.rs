//! Finds the windows in which a rank only worked.
//!
//! A window that begins or ends in the runtime held some waiting. So may one with work at both
//! ends, if a whole wait fitted in it, and a few per cent of spinning can hide all that a change of
//! clock does to the work. Such a wait moves the window's IPC towards the spin loop's. So of a few
//! neighbouring windows, the one furthest from the spin loop is the *reference*, and those that
//! differ much from it are dropped.
//!
//! That would also drop real work of another IPC. But waits short enough to hide are also hit by
//! single samples, which shows how many there are. If the dropped windows hold more than those can
//! account for, the work itself is uneven, and nothing is dropped.

use super::mean::RunningMean;
use crate::budget::clock::{Clock, Pace};
use crate::budget::meter::Window;
use crate::budget::tuning::TUNING;
use crate::{Khz, RankWindow, Seconds};

/// The windows that are compared with each other, and with those before them: a probe's worth.
const BATCH: usize = 5;

/// What is known of the windows under a lifted clock, or under a slowed one.
#[derive(Clone, Copy, Debug, Default)]
struct Level {
    /// The ceiling of the last batch, and the IPC of its reference.
    last: Option<(Khz, f64)>,
    /// How far the IPC of a window that touches a wait lies above that of the work beside it.
    lean: RunningMean,
}

#[derive(Clone, Debug, Default)]
pub struct WaitFilter {
    levels: [Level; 2],
    /// The share of samples that are in the runtime while both their neighbours are not.
    lone_waits: RunningMean,
    /// The IPC in the midst of long waits.
    spin_ipc: RunningMean,
    /// How far the dropped windows lie from their reference, as a share of it, over all windows.
    dropped: RunningMean,
}

fn ipc(window: &RankWindow) -> f64 {
    f64::from(window.instructions / window.cycles)
}

fn is_work(window: &RankWindow) -> bool {
    !window.began_waiting && !window.ended_waiting && window.instructions > 0.0
}

impl WaitFilter {
    /// The speed of the work in one reading's windows, if any held only work.
    pub fn sift(&mut self, windows: &[RankWindow], clock: &Clock) -> Option<Window> {
        let level = usize::from(clock.is_lifted());
        self.study_waits(windows, level);
        if clock.pace == Pace::Settling {
            return self.sum(windows, clock, None);
        }
        let lean = [level, 1 - level].map(|level| self.levels[level].lean);
        let known = lean.iter().find(|lean| lean.weight >= TUNING.least_leans);
        self.sum(windows, clock, known.map(|lean| lean.value.signum()))
    }

    fn study_waits(&mut self, windows: &[RankWindow], level: usize) {
        let mut lone = 0;
        for pair in windows.windows(2) {
            match (pair[0].began_waiting, pair[0].ended_waiting, pair[1].ended_waiting) {
                (false, true, false) => lone += 1,
                (true, true, true) => self.spin_ipc.add(ipc(&pair[1]), 1.0, TUNING.noise_spans),
                _ => {}
            }
        }
        if windows.len() > 1 {
            let pairs = (windows.len() - 1) as f64;
            self.lone_waits.add(f64::from(lone) / pairs, pairs, TUNING.wait_filter_windows);
        }
        let mean_ipc = |of_work: bool| {
            let some = windows.iter().filter(|window| is_work(window) == of_work);
            let (sum, count) =
                some.fold((0.0, 0.0), |(sum, count), it| (sum + ipc(it), count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        if let Some((touching, work)) = mean_ipc(false).zip(mean_ipc(true)) {
            self.levels[level].lean.add(touching - work, 1.0, TUNING.noise_spans);
        }
    }

    /// The most that hidden waits could add to `dropped`. A wait of a share s of a window moves its
    /// IPC by s × (spin loop's − work's), and at most as much waiting hides as lone samples show.
    fn explicable(&self, reference: f64, direction: f64) -> f64 {
        let extreme = if direction > 0.0 { TUNING.fastest_spin_ipc } else { 0.0 };
        let spin = if self.spin_ipc.weight > 0.0 { self.spin_ipc.value } else { extreme };
        let hidden = self.lone_waits.value * (spin / reference - 1.0).abs();
        TUNING.hidden_leeway + TUNING.hidden_margin * hidden
    }

    /// `direction` is the sign of the spin loop's IPC less the work's. Without it nothing is dropped.
    fn sum(
        &mut self,
        windows: &[RankWindow],
        clock: &Clock,
        direction: Option<f64>,
    ) -> Option<Window> {
        let (mut seconds, mut instructions, mut cycles) = (0.0, 0.0, 0.0);
        let is_brief = windows.len() < 2 * BATCH;
        for batch in windows.chunks(if is_brief { 2 * BATCH } else { BATCH }) {
            let reference = direction.and_then(|sign| self.reference(batch, clock, sign));
            let reference = reference.zip(direction);
            let drops = reference.is_some_and(|(reference, direction)| {
                self.dropped.value <= self.explicable(reference, direction)
            });
            for window in batch.iter().filter(|window| is_work(window)) {
                let distance = reference.map_or(0.0, |(at, _)| (ipc(window) / at - 1.0).abs());
                let is_far = distance > TUNING.same_ipc;
                // Only the probes and their flanks decide a charge.
                if is_brief && reference.is_some() {
                    let dropped = if is_far { distance } else { 0.0 };
                    self.dropped.add(dropped, 1.0, TUNING.wait_filter_windows);
                }
                if !(is_far && drops) {
                    seconds += f64::from(window.seconds);
                    instructions += f64::from(window.instructions);
                    cycles += f64::from(window.cycles);
                }
            }
        }
        (Seconds(seconds) >= TUNING.shortest_window).then(|| Window {
            rate: instructions / seconds,
            hz: cycles / seconds,
            length: Seconds(seconds),
        })
    }

    /// The IPC furthest from the spin loop's in this batch and the last, which may have had no
    /// window of pure work.
    fn reference(&mut self, batch: &[RankWindow], clock: &Clock, direction: f64) -> Option<f64> {
        let further = |a: f64, b: f64| if (a - b) * direction < 0.0 { a } else { b };
        let own = batch.iter().filter(|window| is_work(window)).map(ipc).reduce(further)?;
        let last = self.levels[usize::from(clock.is_lifted())].last.replace((clock.ceiling(), own));
        let last = last.filter(|&(ceiling, _)| ceiling == clock.ceiling());
        Some(last.map_or(own, |(_, last)| further(own, last)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CoreKind, CpuSet, Domain, Knob};

    /// The mean IPC that is found in probes of a rank that repeats these phases, each a length in
    /// windows, an IPC and whether it is a wait.
    fn found_ipc(phases: &[(f64, f32, bool)]) -> f64 {
        const TICKS: usize = 100;
        let mut random = fastrand::Rng::with_seed(1);
        let ticks =
            phases.iter().cycle().take(3000 * phases.len()).flat_map(|&(length, ipc, wait)| {
                let length = length * (0.8 + 0.4 * random.f64());
                std::iter::repeat_n((ipc, wait), (length * TICKS as f64) as usize)
            });
        let ticks: Vec<_> = ticks.collect();
        let window = |ticks: &[(f32, bool)]| RankWindow {
            seconds: 1e-3,
            instructions: ticks[1..].iter().map(|tick| tick.0).sum(),
            cycles: TICKS as f32,
            began_waiting: ticks[0].1,
            ended_waiting: ticks[TICKS].1,
        };
        let windows: Vec<_> = ticks.windows(TICKS + 1).step_by(TICKS).map(window).collect();
        let (cpus, steps) = (CpuSet::default(), vec![Khz(1)]);
        let clock = Clock::new(&Domain { cpus, kind: CoreKind(0), steps, knob: Knob::Ceiling });
        let mut wait_filter = WaitFilter::default();
        let found = windows.chunks(4).filter_map(|probe| wait_filter.sift(probe, &clock));
        let found: Vec<_> = found.skip(200).map(|work| work.rate / work.hz).collect();
        found.iter().sum::<f64>() / found.len() as f64
    }

    #[test]
    fn waits_that_hide_between_samples_are_dropped_and_uneven_work_is_not() {
        for (case, phases, low, high) in [
            ("a fast spin", &[(2.0, 0.2, false), (0.1, 2.0, true)][..], 0.199, 0.203),
            ("a slow spin", &[(2.0, 1.5, false), (0.3, 0.05, true)], 1.48, 1.501),
            ("long waits", &[(9.0, 0.2, false), (5.0, 1.0, true)], 0.199, 0.201),
            ("uneven work", &[(2.0, 0.2, false), (2.0, 2.0, false), (0.1, 3.0, true)], 1.0, 1.2),
        ] {
            let found = found_ipc(phases);
            assert!((low..high).contains(&found), "{case}: {found}");
        }
    }
}
