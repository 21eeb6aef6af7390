//! What one CPU ran in one quantum, by thread.

use std::time::Duration;

use seeker_core::{Counts, Tid};

use super::records::{CgroupId, Thread};
use crate::runtimes::Waits;

/// With the counters for less than one part in this many of the time, too much goes unseen.
const WORST_SHARING: u32 = 4;
/// What the kernel calls a thread in the last moments of its exit.
const NAMELESS: Tid = Tid(u32::MAX);

/// One thread's part of a quantum on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub thread: Thread,
    pub cgroup: CgroupId,
    pub clean: Counts,
    /// Its windows with no switch, the clean ones among them.
    pub alone: Counts,
    pub mixed: Counts,
}

impl Share {
    fn new(thread: Thread, cgroup: CgroupId) -> Self {
        Self {
            thread,
            cgroup,
            clean: Counts::default(),
            alone: Counts::default(),
            mixed: Counts::default(),
        }
    }

    /// Whether this is the work of a cgroup's threads as they exited.
    pub fn is_nameless(&self) -> bool {
        self.thread.tid == NAMELESS
    }

    pub fn total(&self) -> Counts {
        let mut total = self.mixed;
        if let Some(ipc) = self.alone.ipc() {
            total.instructions = (self.mixed.cycles as f64 * ipc) as u64;
        }
        total += self.alone;
        total
    }
}

/// What one CPU ran in one quantum.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub shares: Vec<Share>,
    pub waits: Waits,
    pub total: Counts,
    /// See [`CpuLoad::steady`](seeker_core::CpuLoad::steady).
    pub steady: Counts,
    pub blind: bool,
    pub samples: u32,
    /// Its context switches, and the running time in which they were counted.
    pub switches: u64,
    pub switch_counting: Duration,
    pub enabled: Duration,
    /// The part of `enabled` for which the counters counted.
    pub(super) running: Duration,
    /// The part of `enabled` in windows that the kernel throttled.
    pub(super) throttled: Duration,
}

impl Tally {
    pub fn clear(&mut self) {
        self.shares.clear();
        self.waits.clear();
        let waits = std::mem::take(&mut self.waits);
        *self = Self { shares: std::mem::take(&mut self.shares), waits, ..Self::default() };
    }

    pub fn is_blind(&self) -> bool {
        self.blind || self.running < self.enabled / WORST_SHARING
    }

    pub fn busy_share(&self) -> f64 {
        self.total.time.div_duration_f64(self.enabled).min(1.0)
    }

    pub fn share(&mut self, thread: Thread, cgroup: CgroupId) -> &mut Share {
        let known = self.shares.iter().rposition(|share| {
            share.thread == thread && (!share.is_nameless() || share.cgroup == cgroup)
        });
        let at = known.unwrap_or_else(|| {
            self.shares.push(Share::new(thread, cgroup));
            self.shares.len() - 1
        });
        self.shares[at].cgroup = cgroup;
        &mut self.shares[at]
    }

    /// Replaces the shares of seeker's threads with the `exact` time that they ran. Returns as much
    /// of that as the windows so far can hold.
    ///
    /// Seeker runs for far less than a window. So each of its turns lies in a window with a switch,
    /// which went whole to whichever thread ended it. Those windows are pooled, seeker's time is
    /// taken out, and the other threads share the rest.
    pub fn take_own(&mut self, exact: Duration, is_own: impl Fn(Tid) -> bool) -> Duration {
        let (mut own_alone, mut pool) = (Duration::ZERO, Counts::default());
        self.shares.retain(|share| {
            let own = is_own(share.thread.tid);
            pool += share.mixed;
            own_alone += if own { share.alone.time } else { Duration::ZERO };
            !own
        });
        let mixed: Duration = self.shares.iter().map(|share| share.mixed.time).sum();
        let weight = |share: &Share| if mixed.is_zero() { share.alone } else { share.mixed };
        let weights: Duration = self.shares.iter().map(|share| weight(share).time).sum();
        if weights.is_zero() {
            return own_alone + pool.time;
        }
        let taken = exact.saturating_sub(own_alone).min(pool.time);
        let factor = (pool.time - taken).div_duration_f64(weights);
        for share in &mut self.shares {
            share.mixed = scaled(weight(share), factor);
            // Only where the counters cannot sample does a clean window hold a switch.
            if share.clean.time > share.alone.time {
                share.clean = share.total();
            }
        }
        own_alone + taken
    }
}

pub(super) fn scaled(counts: Counts, factor: f64) -> Counts {
    let scale = |count: u64| (count as f64 * factor) as u64;
    Counts {
        time: counts.time.mul_f64(factor),
        instructions: scale(counts.instructions),
        cycles: scale(counts.cycles),
        ref_cycles: scale(counts.ref_cycles),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const US: Duration = Duration::from_micros(1);
    const OWN: Tid = Tid(1);

    /// From each thread's microseconds alone and mixed. The first thread is seeker's.
    fn tally(threads: &[(u32, u32)]) -> Tally {
        let mut tally = Tally::default();
        for (tid, &(alone, mixed)) in (1..).map(Tid).zip(threads) {
            let counts = |us: u32| Counts {
                time: us * US,
                instructions: u64::from(us) * 500,
                cycles: u64::from(us) * 1000,
                ref_cycles: 0,
            };
            tally.total += counts(alone + mixed);
            let share = tally.share(Thread { pid: tid, tid }, CgroupId::default());
            (share.alone, share.clean, share.mixed) = (counts(alone), counts(alone), counts(mixed));
        }
        tally
    }

    #[test]
    fn seekers_time_is_taken_from_the_thread_that_it_displaced_whoever_was_sampled() {
        for (case, threads) in [
            ("never sampled", [(0, 0), (8000, 2000)]),
            ("sampled once", [(0, 1000), (8000, 1000)]),
            ("sampled in both windows", [(0, 2000), (8000, 0)]),
        ] {
            let mut tally = tally(&threads);
            assert_eq!(tally.take_own(300 * US, |tid| tid == OWN), 300 * US, "{case}");
            let [displaced] = tally.shares[..] else { panic!("{case}: {:?}", tally.shares) };
            let total = displaced.total();
            assert!(total.time.abs_diff(9700 * US) < US, "{case}: {total:?}");
            assert!((total.ipc().unwrap() - 0.5).abs() < 1e-6, "{case}: {total:?}");
            assert_eq!(displaced.clean.time, 8000 * US, "{case}");
        }
    }

    #[test]
    fn a_cpu_that_ran_only_seeker_has_no_other_work() {
        assert_eq!(tally(&[(0, 1000)]).take_own(900 * US, |tid| tid == OWN), 1000 * US);
    }

    #[test]
    fn exiting_threads_are_kept_apart_by_cgroup() {
        let mut tally = Tally::default();
        for cgroup in [1, 2, 1] {
            tally.share(Thread { pid: NAMELESS, tid: NAMELESS }, CgroupId(cgroup));
        }
        assert_eq!(tally.shares.len(), 2);
        assert!(tally.shares.iter().all(Share::is_nameless));
        assert_eq!(super::super::stands_in_for(NAMELESS), None);
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn the_threads_and_seeker_add_up_to_the_cpu(
            threads in prop::collection::vec((0..3000u32, 0..3000u32), 1..5),
            exact in 0..9000u32,
        ) {
            let mut tally = tally(&threads);
            let own = tally.take_own(exact * US, |tid| tid == OWN);
            let others: Duration = tally.shares.iter().map(|share| share.total().time).sum();
            prop_assert!((own + others).abs_diff(tally.total.time) < US);
            prop_assert!(tally.shares.iter().all(|share| share.clean.time <= share.total().time));
        }
    }
}
