//! The busiest tasks of a run.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use seeker_core::Waited;

use super::series::Series;

pub const SHOWN: usize = 24;
/// When twice this many tasks are held, the less busy half is let go.
const HELD: usize = 8192;
/// As in the daemon's summary: a shorter task's slowdown says little.
const LONG_ENOUGH_TO_RANK: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct TaskSummary {
    pub tid: u32,
    pub name: String,
    pub run_time: Duration,
    pub waited: Waited,
    pub ipc: Series,
    pub khz: Series,
    pub slowdown: Option<f32>,
    pub budget: Option<f32>,
    gone: bool,
}

#[derive(Debug, Default)]
pub struct Tasks {
    by_tid: HashMap<u32, TaskSummary>,
    /// Those whose ids were reused. After `finish`, the busiest of all, in order.
    pub list: Vec<TaskSummary>,
    pub seen: u64,
    /// The greatest slowdown, and whose it is.
    pub worst: Option<(f32, String)>,
}

impl Tasks {
    pub fn get(&mut self, tid: u32, name: Option<&str>) -> &mut TaskSummary {
        if self.by_tid.len() + self.list.len() >= 2 * HELD {
            self.thin_out();
        }
        let task = self.by_tid.entry(tid).or_insert_with(|| {
            self.seen += 1;
            TaskSummary { tid, ..TaskSummary::default() }
        });
        if let Some(name) = name.filter(|&name| name != task.name) {
            // The daemon also forgets sleepers, so only another name shows that an id is reused.
            if task.gone {
                self.seen += 1;
                self.list
                    .push(std::mem::replace(task, TaskSummary { tid, ..TaskSummary::default() }));
            }
            task.name = name.into();
        }
        task.gone = false;
        task
    }

    pub fn exit(&mut self, tid: u32) {
        self.by_tid.entry(tid).and_modify(|task| task.gone = true);
    }

    /// Takes every task out, busiest first, and keeps the `most` busiest and the worst slowdown.
    fn busiest(&mut self, most: usize) -> Vec<(TaskSummary, bool)> {
        let current = self.by_tid.drain().map(|(_, task)| (task, true));
        let mut all: Vec<_> =
            current.chain(self.list.drain(..).map(|task| (task, false))).collect();
        all.sort_by_key(|(task, _)| (Reverse(task.run_time), task.tid));
        for (task, _) in all.drain(most.min(all.len())..) {
            self.rank(&task);
        }
        all
    }

    fn rank(&mut self, task: &TaskSummary) {
        let slowdown = task.slowdown.filter(|_| task.run_time >= LONG_ENOUGH_TO_RANK);
        if slowdown > self.worst.as_ref().map(|worst| worst.0) {
            self.worst = slowdown.map(|slowdown| (slowdown, task.name.clone()));
        }
    }

    fn thin_out(&mut self) {
        for (task, current) in self.busiest(HELD) {
            match current {
                true => drop(self.by_tid.insert(task.tid, task)),
                false => self.list.push(task),
            }
        }
    }

    pub fn finish(&mut self) {
        for (task, _) in self.busiest(SHOWN) {
            self.rank(&task);
            self.list.push(task);
        }
    }
}

#[test]
fn churn_costs_no_memory_and_loses_neither_the_busiest_nor_the_worst() {
    let mut tasks = Tasks::default();
    let mut run = |tid, name, seconds, slowdown| {
        let task = tasks.get(tid, Some(name));
        task.run_time += Duration::from_secs(seconds);
        task.slowdown = Some(slowdown);
        tasks.exit(tid);
        assert!(tasks.by_tid.len() + tasks.list.len() <= 2 * HELD);
    };
    run(1, "sleeper", 50, 0.0);
    run(2, "slowed", 1, 0.5);
    (3..40_000).for_each(|tid| run(tid, "script", 2, 0.01));
    run(1, "sleeper", 50, 0.0);
    run(1, "heir", 7, 0.0);
    tasks.finish();
    let first = |n: usize| (&*tasks.list[n].name, tasks.list[n].run_time.as_secs());
    assert_eq!([first(0), first(1)], [("sleeper", 100), ("heir", 7)]);
    assert_eq!(tasks.worst, Some((0.5, "slowed".into())));
}
