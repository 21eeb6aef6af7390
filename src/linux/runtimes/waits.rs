//! Where one CPU's samples of ranks landed in one quantum.

use std::time::Duration;

use seeker_core::{Counts, Rank, RankWindow, Tid, Waited, Waiting};

use super::layout::Place;

#[derive(Clone, Debug, Default)]
pub struct Waits {
    threads: Vec<(Tid, Waited)>,
    windows: Vec<(Tid, RankWindow)>,
    /// That of the sample which began the open window, if it was a rank's.
    last: Option<Place>,
}

impl Waits {
    pub fn clear(&mut self) {
        self.threads.clear();
        self.windows.clear();
    }

    /// Takes in a sample, with the counts of the window that it ended and whether that was clean.
    pub fn add(&mut self, tid: Tid, place: Option<Place>, window: Option<(Counts, bool)>) {
        let began = std::mem::replace(&mut self.last, place);
        let Some((place, (counts, is_clean))) = place.zip(window) else { return };
        let ended_waiting = place == Place::Waiting;
        let waiting = if ended_waiting { counts.time } else { Duration::ZERO };
        let waited = Waited { observed: counts.time, waiting };
        match self.threads.iter_mut().rfind(|(known, _)| *known == tid) {
            Some((_, sum)) => *sum += waited,
            None => self.threads.push((tid, waited)),
        }
        if let Some(began) = began.filter(|_| is_clean && counts.cycles > 0) {
            let window = RankWindow {
                seconds: counts.time.as_secs_f32(),
                instructions: counts.instructions as f32,
                cycles: counts.cycles as f32,
                began_waiting: began == Place::Waiting,
                ended_waiting,
            };
            self.windows.push((tid, window));
        }
    }

    /// The waiting of a rank that ran for `time`. Its windows are added to `all`.
    pub(super) fn of(
        &self,
        tid: Tid,
        time: Duration,
        group: Tid,
        all: &mut Vec<RankWindow>,
    ) -> Option<Waiting> {
        let share = self.threads.iter().find(|(known, _)| *known == tid)?.1.share()?;
        let first = all.len();
        all.extend(self.windows.iter().filter(|(of, _)| *of == tid).map(|(_, window)| window));
        let rank = Rank { group, windows: (first, all.len()) };
        Some(Waiting { time: time.mul_f64(share), rank: Some(rank) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_labelled_at_both_ends_even_across_quanta() {
        let ms = Duration::from_millis;
        let counts = Counts { time: ms(1), cycles: 1, ..Counts::default() };
        let (mut waits, mut windows) = (Waits::default(), Vec::new());
        waits.add(Tid(1), Some(Place::Waiting), None);
        waits.clear();
        for (tid, place, is_clean) in [
            (1, Some(Place::Working), true),
            (1, Some(Place::Waiting), true),
            (2, None, false),
            (1, Some(Place::Working), false),
            (1, Some(Place::Working), true),
        ] {
            waits.add(Tid(tid), place, Some((counts, is_clean)));
        }
        assert_eq!(waits.of(Tid(1), ms(8), Tid(1), &mut windows).unwrap().time, ms(2));
        let ends = windows.iter().map(|window| (window.began_waiting, window.ended_waiting));
        assert_eq!(Vec::from_iter(ends), [(true, false), (false, true), (false, false)]);
    }
}
