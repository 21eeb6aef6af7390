//! Which program, if any, does nearly all of one CPU's work.
//!
//! Threads that switch often have few clean windows or none. But where the threads of one program
//! in one cgroup, a *group*, are all that a CPU runs, its steady windows are theirs. The samples
//! fall at random among the work, so they show whether that is so.

use crate::{Counts, CpuLoad, Sample, Seconds};

/// The running over which a CPU's work is summed by group: some hundreds of samples.
const MEMORY: Seconds = Seconds(0.25);
/// With less running than this, there are too few samples to tell whose a CPU is.
const LEAST_TIME: Seconds = Seconds(0.02);
/// The share of a CPU's work that makes a group dominant, and the same in one reading, in which one
/// stray sample counts for much. The rest can hide that share of a delay.
const DOMINANT_SHARES: [f64; 2] = [0.95, 0.8];
/// The share of clean windows below which threads are pooled, and that above which they no longer
/// are. Threads that take turns by time slice have three quarters.
const CLEAN_SHARES: [f64; 2] = [0.5, 0.65];

#[derive(Clone, Copy, Debug, Default)]
pub struct Dominant {
    group: u64,
    /// Fading sums: all the CPU's work, and the group's.
    all: Seconds,
    ran: Seconds,
    /// The same of the CPU's steady windows, and of the clean ones among them.
    steady: Seconds,
    clean: Seconds,
    /// Whether too few are clean for its threads to be measured one by one.
    pub switches_often: bool,
    /// Whether the group had the last reading to itself.
    was_alone: bool,
}

impl Dominant {
    /// Takes in one CPU's reading. Longer windows than `usual` say nothing of how many are clean.
    pub fn see(
        &mut self,
        load: &CpuLoad,
        samples: &[Sample],
        group_of: impl Fn(&Sample) -> u64,
        usual: bool,
    ) {
        if self.ran <= self.all / 2.0
            && let Some(busiest) = samples.iter().max_by_key(|sample| sample.total.time)
            && group_of(busiest) != self.group
        {
            *self = Self { group: group_of(busiest), all: self.all - self.ran, ..Self::default() };
        }
        let (mut ran, mut clean) = (Seconds::ZERO, Seconds::ZERO);
        for sample in samples.iter().filter(|sample| group_of(sample) == self.group) {
            ran += sample.total.time.into();
            clean += sample.clean.time.into();
        }
        let all = Seconds::from(load.total.time.saturating_sub(load.own));
        let keep = MEMORY / (MEMORY + all);
        self.all = self.all * keep + all;
        self.ran = self.ran * keep + ran;
        self.was_alone = !load.blind && ran >= all * DOMINANT_SHARES[1];
        if usual {
            self.steady = self.steady * keep + load.steady.time.into();
            self.clean = self.clean * keep + clean;
            let least = CLEAN_SHARES[usize::from(self.switches_often)];
            self.switches_often = self.steady > LEAST_TIME && self.clean < self.steady * least;
        }
    }

    /// The group that has had the CPU to itself lately.
    pub fn group(&self) -> Option<u64> {
        (self.ran > LEAST_TIME && self.ran >= self.all * DOMINANT_SHARES[0]).then_some(self.group)
    }

    /// The steady windows of the last reading, if they are that group's.
    pub fn windows(&self, load: &CpuLoad) -> Option<Counts> {
        (self.was_alone && !load.steady.time.is_zero()).then_some(load.steady)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{CpuId, TaskId};

    /// After two seconds in which each of two groups ran for so many ms of every 25.
    fn after(dominant: &mut Dominant, ms: [u64; 2]) -> Option<u64> {
        let counts = |ms| Counts { time: Duration::from_millis(ms), ..Counts::default() };
        let (cpu, total, own) = (CpuId(0), counts(ms[0] + ms[1]), Duration::ZERO);
        let load = CpuLoad {
            cpu,
            total,
            steady: total,
            switches: None,
            own,
            interrupted: own,
            blind: false,
        };
        let samples = [0, 1].map(|id| Sample {
            task: TaskId(id),
            cpu,
            total: counts(ms[id]),
            clean: counts(0),
            waiting: None,
        });
        (0..80).for_each(|_| dominant.see(&load, &samples, |it| it.task.0 as u64 + 1, true));
        dominant.group()
    }

    #[test]
    fn only_a_group_with_nearly_all_the_work_is_dominant() {
        let mut dominant = Dominant::default();
        assert_eq!(after(&mut dominant, [24, 1]), Some(1));
        assert!(dominant.switches_often);
        assert_eq!(after(&mut dominant, [20, 5]), None);
        assert_eq!(after(&mut dominant, [0, 25]), Some(2));
        assert_eq!(after(&mut dominant, [12, 13]), None);
    }
}
