//! The busiest threads of a run, with those that are alike folded together.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use seeker_control::LONG_ENOUGH_TO_RANK;
use seeker_core::Waited;

use super::jobs::job_of;
use super::series::{Mean, Series};

const SHOWN: usize = 24;
/// Threads are alike if their IPC and speed differ by less than this share, and their shares of
/// waiting by less than this. It is about one colour of the page's scales.
const ALIKE: f64 = 0.1;
/// When twice this many tasks are held, the less busy half is let go.
const HELD: usize = 8192;

#[derive(Debug, Default)]
pub struct TaskSummary {
    pub tid: u32,
    pub name: String,
    cgroup: String,
    pub run_time: Duration,
    pub waited: Waited,
    pub ipc: Series,
    pub khz: Series,
    pub slowdown: Option<f32>,
    pub budget: Option<f32>,
    gone: bool,
}

impl TaskSummary {
    /// Its slowdown, if it ran for long enough for that to mean something.
    fn ranked_slowdown(&self) -> Option<f32> {
        self.slowdown.filter(|_| self.run_time >= LONG_ENOUGH_TO_RANK)
    }

    fn behaves_like(&self, other: &Self) -> bool {
        let near = |a: &Series, b: &Series| match (a.total.value(), b.total.value()) {
            (Some(a), Some(b)) => (a - b).abs() <= ALIKE * a.max(b),
            (a, b) => a == b,
        };
        let waiting = |task: &Self| task.waited.share().unwrap_or(0.0);
        self.budget == other.budget
            && near(&self.ipc, &other.ipc)
            && near(&self.khz, &other.khz)
            && (waiting(self) - waiting(other)).abs() <= ALIKE
    }
}

/// Threads of one name and one job that behave alike, the busiest first. There is at least one.
#[derive(Debug)]
pub struct Fold(pub Vec<TaskSummary>);

impl Fold {
    pub fn first(&self) -> &TaskSummary {
        &self.0[0]
    }

    pub fn job(&self) -> &str {
        job_of(&self.first().cgroup)
    }

    pub fn run_time(&self) -> Duration {
        self.0.iter().fold(Duration::ZERO, |sum, task| sum.saturating_add(task.run_time))
    }

    pub fn waiting(&self) -> Option<f64> {
        let mut waited = Waited::default();
        self.0.iter().for_each(|task| waited += task.waited);
        waited.share()
    }

    pub fn mean(&self, of: fn(&TaskSummary) -> &Series) -> Option<f64> {
        let mut mean = Mean::default();
        self.0.iter().for_each(|task| mean.add(of(task).total));
        mean.value()
    }

    pub fn worst_slowdown(&self) -> Option<f32> {
        self.0.iter().filter_map(TaskSummary::ranked_slowdown).reduce(f32::max)
    }
}

#[derive(Debug, Default)]
pub struct Tasks {
    by_tid: HashMap<u32, TaskSummary>,
    /// Those whose ids were reused.
    list: Vec<TaskSummary>,
    /// After `finish`, the busiest.
    pub folds: Vec<Fold>,
    pub seen: u64,
    /// The greatest slowdown, and whose it is.
    pub worst: Option<(f32, String)>,
}

impl Tasks {
    pub fn get(&mut self, tid: u32, name: Option<&str>, cgroup: Option<&str>) -> &mut TaskSummary {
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
        if let Some(cgroup) = cgroup.filter(|&cgroup| cgroup != task.cgroup) {
            task.cgroup = cgroup.into();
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
        let slowdown = task.ranked_slowdown();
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
        let mut namesakes = HashMap::<_, Vec<Fold>>::default();
        for (task, _) in self.busiest(usize::MAX) {
            self.rank(&task);
            let key = (task.name.clone(), job_of(&task.cgroup).to_owned());
            let folds = namesakes.entry(key).or_default();
            match folds.iter_mut().find(|fold| fold.first().behaves_like(&task)) {
                Some(fold) => fold.0.push(task),
                None => folds.push(Fold(vec![task])),
            }
        }
        self.folds = namesakes.into_values().flatten().collect();
        self.folds.sort_by_cached_key(|fold| (Reverse(fold.run_time()), fold.first().tid));
        self.folds.truncate(SHOWN);
    }
}

#[test]
fn churn_costs_no_memory_and_loses_neither_the_busiest_nor_the_worst() {
    let mut tasks = Tasks::default();
    let mut run = |tid, name, seconds, slowdown| {
        let task = tasks.get(tid, Some(name), None);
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
    let first = |n: usize| (&*tasks.folds[n].first().name, tasks.folds[n].run_time().as_secs());
    assert_eq!([first(1), first(2)], [("sleeper", 100), ("heir", 7)]);
    assert_eq!(tasks.worst, Some((0.5, "slowed".into())));
}

#[test]
fn ranks_fold_unless_their_job_their_work_or_their_waiting_differs() {
    let mut tasks = Tasks::default();
    let ranks = [(1, 1.0, 0), (1, 0.95, 5), (1, 1.0, 0), (1, 0.5, 0), (1, 1.0, 40), (2, 1.0, 0)];
    for (tid, (job, ipc, waiting)) in (0..).zip(ranks) {
        let task = tasks.get(tid, Some("rank"), Some(&format!("/slurm/job_{job}/task_{tid}")));
        let [observed, waiting] = [100, waiting].map(Duration::from_secs);
        (task.run_time, task.waited) = (observed, Waited { observed, waiting });
        task.ipc.add(1, 1, Mean::of(ipc, 1.0));
    }
    tasks.finish();
    let tids = |fold: &Fold| fold.0.iter().map(|task| task.tid).collect::<Vec<_>>();
    assert_eq!(Vec::from_iter(tasks.folds.iter().map(tids)), [&[0, 1, 2][..], &[3], &[4], &[5]]);
}
