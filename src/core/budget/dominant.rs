//! Which program, if any, does nearly all of one CPU's work.
//!
//! Threads that switch often have few clean windows or none. But where the threads of one program
//! in one cgroup, a *group*, are all that a CPU runs, its steady windows are theirs. The samples
//! fall at random among the work, so they show whether that is so.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::tuning::TUNING;
use crate::{Counts, CpuLoad, Hint, Sample, Seconds, Slowdown};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group(u64);

impl Group {
    /// Work on different terms is never in one group.
    pub fn of(cgroup: &[u8], program: &[u8], budget: Slowdown, hint: Option<Hint>) -> Self {
        let mut hasher = DefaultHasher::new();
        let terms = (budget.fraction().to_bits(), budget.is_latency(), hint.map(|hint| hint as u8));
        (cgroup, program, terms).hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Dominant {
    group: Group,
    /// Fading sums: all the CPU's work, and the group's.
    all: Seconds,
    ran: Seconds,
    /// The same of the CPU's steady windows, and of the clean ones among them.
    steady: Seconds,
    clean: Seconds,
    switches_often: bool,
    /// Whether the group had the last reading to itself.
    was_alone: bool,
}

impl Dominant {
    /// Takes in one CPU's reading. Longer windows than `usual` say nothing of how many are clean.
    pub fn see(
        &mut self,
        load: &CpuLoad,
        samples: &[Sample],
        group_of: impl Fn(&Sample) -> Group,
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
        let keep = TUNING.dominant_memory / (TUNING.dominant_memory + all);
        self.all = self.all * keep + all;
        self.ran = self.ran * keep + ran;
        self.was_alone = !load.blind && ran >= all * TUNING.dominant_reading_share;
        if usual {
            self.steady = self.steady * keep + load.steady.time.into();
            self.clean = self.clean * keep + clean;
            let least = TUNING.least_clean_share[usize::from(self.switches_often)];
            self.switches_often =
                self.steady > TUNING.least_dominant_time && self.clean < self.steady * least;
        }
    }

    /// The group that has had the CPU to itself lately.
    pub fn group(&self) -> Option<Group> {
        (self.ran > TUNING.least_dominant_time && self.ran >= self.all * TUNING.dominant_share)
            .then_some(self.group)
    }

    /// Whether too few of the windows are clean for its threads to be measured one by one.
    pub fn switches_often(&self) -> bool {
        self.switches_often
    }

    /// The steady windows of the last reading, if they are those of `group`.
    pub fn windows(&self, group: Group, load: &CpuLoad) -> Option<Counts> {
        (self.was_alone && self.group() == Some(group) && !load.steady.time.is_zero())
            .then_some(load.steady)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{CpuId, TaskId};

    /// After two seconds in which each of two groups ran for so many ms of every 25.
    fn after(dominant: &mut Dominant, ms: [u64; 2]) -> Option<Group> {
        let counts = |ms| Counts { time: Duration::from_millis(ms), ..Counts::default() };
        let (cpu, total, own) = (CpuId(0), counts(ms[0] + ms[1]), Duration::ZERO);
        let load = CpuLoad { cpu, total, steady: total, switches: None, own, blind: false };
        let samples = [0, 1].map(|id| Sample {
            task: TaskId(id),
            cpu,
            total: counts(ms[id]),
            clean: counts(0),
            waiting: None,
        });
        (0..80).for_each(|_| dominant.see(&load, &samples, |it| Group(it.task.0 as u64 + 1), true));
        dominant.group()
    }

    #[test]
    fn only_a_group_with_nearly_all_the_work_is_dominant() {
        let mut dominant = Dominant::default();
        assert_eq!(after(&mut dominant, [24, 1]), Some(Group(1)));
        assert!(dominant.switches_often());
        assert_eq!(after(&mut dominant, [20, 5]), None);
        assert_eq!(after(&mut dominant, [0, 25]), Some(Group(2)));
        assert_eq!(after(&mut dominant, [12, 13]), None);
    }
}
