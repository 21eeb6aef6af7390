//! Parallel jobs, whose promise is their wall time.
//!
//! A job is no later than its ranks' work is slowed, so a `rank` earns and pays only while it
//! works, and its `wait_filter` keeps spinning out of the probes. The job pools its ranks' samples to find
//! the `overhead` that only looks like waiting, and gives the `slack` of those that wait to their clocks.

mod mean;
mod overhead;
mod rank;
mod slack;
mod wait_filter;

use std::collections::BTreeMap;

use self::overhead::{Overhead, Shares};
pub use self::rank::RankState;
pub use self::slack::Follower;
use self::slack::{Members, Slack};
use super::domain::Tick;
use super::promise::Charge;
use super::task::TaskState;
use super::tuning::TUNING;
use crate::{Moment, Seconds, TaskId, Tid};

/// The busy ranks that have one [`JobKey`](super::job::JobKey) and one group.
#[derive(Debug, Default)]
struct Job {
    members: Vec<TaskId>,
    overhead: Overhead,
    slack: Slack,
    seen: Moment,
}

#[derive(Debug, Default)]
pub struct Jobs {
    jobs: BTreeMap<(u64, Tid), Job>,
    /// What ranks were charged for their jobs' sake, and the plan has yet to be told.
    pub charges: Vec<(TaskId, Charge)>,
    /// Whether any rank waited lately.
    pub are_waiting: bool,
}

impl Jobs {
    /// Call it once all of a reading's samples are booked.
    pub fn book(&mut self, span: Seconds, tasks: &mut [TaskState], tick: &Tick) {
        for job in self.jobs.values_mut() {
            let mut members = Members { ids: &job.members, tasks, charges: &mut self.charges };
            job.slack.book(span, &mut members, tick);
        }
    }

    /// Ends a cycle of this `length`, once the `listed` tasks have.
    pub fn end_cycle(
        &mut self,
        length: Seconds,
        listed: &[TaskId],
        tasks: &mut [TaskState],
        tick: &Tick,
    ) {
        self.enrol(listed, tasks, tick.now);
        for job in self.jobs.values_mut() {
            let mut members = Members { ids: &job.members, tasks, charges: &mut self.charges };
            let mut shares = Shares::default();
            members.each_rank(|rank| shares += std::mem::take(&mut rank.shares));
            // Followers work for more of their time when slowed, which would hide any overhead.
            if !job.slack.is_reclaiming() {
                job.overhead.learn(shares);
            }
            let overhead = job.overhead.share();
            for &id in members.ids {
                let owed = members.rank(id).map(|rank| rank.set_overhead(overhead));
                members.charge(id, Charge { time: Seconds::ZERO, delay: owed.unwrap_or_default() });
            }
            job.slack.review(length, &mut members, tick);
        }
        self.jobs.retain(|_, job| Seconds::from(tick.now - job.seen) < TUNING.wait_memory);
    }

    /// Puts each busy rank in its job. One that has left is no longer anyone's follower.
    fn enrol(&mut self, listed: &[TaskId], tasks: &mut [TaskState], now: Moment) {
        let key = |task: &TaskState| {
            let rank = task.rank.as_ref().filter(|_| task.share >= TUNING.busy_task);
            rank.map(|rank| (task.job.id, rank.group))
        };
        for (&own, job) in &mut self.jobs {
            for id in job.members.drain(..) {
                if key(&tasks[id.0]) != Some(own) {
                    tasks[id.0].rank.iter_mut().for_each(|rank| rank.follower = None);
                }
            }
        }
        self.are_waiting = false;
        for &id in listed {
            let task = &mut tasks[id.0];
            if let Some(key) = key(task) {
                self.are_waiting |= task.rank.as_ref().is_some_and(|rank| rank.has_waited());
                let job = self.jobs.entry(key).or_default();
                job.members.push(id);
                job.seen = now;
            } else if let Some(rank) = &mut task.rank {
                rank.shares = Shares::default();
            }
        }
    }
}
