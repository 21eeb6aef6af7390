//! Where one CPU's samples land. A policy learns of waiting from these alone.

use std::time::Duration;

use seeker_core::{Rank, RankWindow, Tid, Waiting};

use crate::Nanos;
use crate::counters::ExactCounts;

/// More than a real ring holds.
const MAX_SAMPLES: usize = 8192;

struct Landing {
    thread: usize,
    waiting: bool,
    /// If the window that it ended was clean: whether that began in the runtime, and its counts.
    window: Option<(bool, ExactCounts)>,
}

#[derive(Default)]
pub struct Addresses {
    samples: Vec<Landing>,
    /// The open window, unless it is spoilt.
    open: Option<(bool, ExactCounts)>,
}

impl Addresses {
    /// Takes in some steady running, whose first sample comes after `first`.
    pub fn count(
        &mut self,
        thread: usize,
        waiting: bool,
        run: ExactCounts,
        first: Nanos,
        window: Nanos,
    ) {
        let (mut left, mut next) = (run.time, first);
        while left >= next && self.samples.len() < MAX_SAMPLES {
            self.extend(run, next);
            let ended = self.open.replace((waiting, ExactCounts::default()));
            self.samples.push(Landing { thread, waiting, window: ended });
            (left, next) = (left - next, window);
        }
        self.extend(run, left);
    }

    fn extend(&mut self, run: ExactCounts, time: Nanos) {
        self.open.iter_mut().for_each(|(_, open)| open.add(run, time));
    }

    pub fn spoil_window(&mut self) {
        self.open = None;
    }

    pub fn spoil_all(&mut self) {
        self.samples.iter_mut().for_each(|sample| sample.window = None);
    }

    pub fn turn_over(&mut self) {
        self.samples.clear();
    }

    /// What a thread's samples show of the `time` that it ran. Its clean windows go to `windows`,
    /// each with a relative `error` in its instructions.
    pub fn read(
        &self,
        thread: usize,
        time: Duration,
        group: Tid,
        mut error: impl FnMut() -> f64,
        windows: &mut Vec<RankWindow>,
    ) -> Option<Waiting> {
        let first = windows.len();
        let (mut all, mut waiting) = (0.0, 0.0);
        for sample in self.samples.iter().filter(|sample| sample.thread == thread) {
            all += 1.0;
            waiting += f64::from(sample.waiting);
            let clean = sample.window.filter(|(_, counts)| counts.time > 0);
            windows.extend(clean.map(|(began_waiting, counts)| RankWindow {
                seconds: counts.time as f32 / 1e9,
                instructions: (counts.instructions * (1.0 + error())) as f32,
                cycles: counts.cycles as f32,
                began_waiting,
                ended_waiting: sample.waiting,
            }));
        }
        let rank = Some(Rank { group, windows: (first, windows.len()) });
        (all > 0.0).then(|| Waiting { time: time.mul_f64(waiting / all), rank })
    }
}
