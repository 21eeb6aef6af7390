//! What each task has run, used and lost.

use std::cmp::Reverse;
use std::mem::take;
use std::time::Duration;

use seeker_core::{
    Counts, CpuId, Joules, Moment, Plan, Reading, Reason, Slowdown, Task, TaskId, Tasks, Tid,
};
use seeker_log::{Name, Pid, Record, Usage};

use crate::cgroups::{Cgroups, Tally};
use crate::snapshot::escaped;
use crate::{CgroupStatus, Recorder, TaskStatus, Worst, recorder};

/// A shorter run says little: the promise allows it two quanta on top of its budget.
const LONG_ENOUGH_TO_RANK: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Account {
    tid: Tid,
    uid: u32,
    name: Vec<u8>,
    cgroup: Vec<u8>,
    budget: Option<Slowdown>,
    cpu: Option<CpuId>,
    /// This period's counts, and the previous one's.
    period: Counts,
    previous: Counts,
    /// What has been added to its cgroup's totals, and what has not.
    filed: Tally,
    unfiled: Tally,
    sensitivity: Option<f64>,
    reason: Option<Reason>,
}

impl Account {
    fn new(task: &Task) -> Self {
        Self {
            tid: task.tid,
            uid: task.uid,
            name: task.name.clone(),
            cgroup: task.cgroup.clone(),
            budget: None,
            cpu: None,
            period: Counts::default(),
            previous: Counts::default(),
            filed: Tally::default(),
            unfiled: Tally::default(),
            sensitivity: None,
            reason: None,
        }
    }

    fn life(&self) -> Tally {
        let mut life = self.filed;
        life += self.unfiled;
        life
    }

    fn recent(&self) -> Counts {
        let mut recent = self.previous;
        recent += self.period;
        recent
    }

    fn rank(&self) -> Option<f64> {
        let life = self.life();
        life.slowdown().filter(|_| life.settled >= LONG_ENOUGH_TO_RANK)
    }

    fn worst(&self) -> Option<Worst> {
        Some(Worst {
            slowdown: self.rank()?,
            tid: self.tid,
            uid: self.uid,
            name: escaped(&self.name),
        })
    }

    fn file(&mut self, cgroups: &mut Cgroups, now: Moment, log: &mut dyn Recorder) {
        self.filed += self.unfiled;
        cgroups.add(&self.cgroup, take(&mut self.unfiled), now, log);
    }

    fn end_period(&mut self, with_usage: bool, now: Moment, log: &mut dyn Recorder) {
        self.previous = take(&mut self.period);
        let counts = self.previous;
        let Some(cpu) = self.cpu.filter(|_| with_usage && !counts.time.is_zero()) else { return };
        let counted = counts.cycles > 0;
        let usage = Usage {
            tid: self.tid.0,
            cpu: cpu.0,
            run_time: counts.time,
            instructions: counted.then_some(counts.instructions),
            cycles: counted.then_some(counts.cycles),
            budget: self.budget.map(|budget| budget.fraction() as f32),
            slowdown: self.life().slowdown().map(|slowdown| slowdown as f32),
            sensitivity: self.sensitivity.map(|sensitivity| sensitivity as f32),
            reason: self.reason.map(|reason| reason.word().to_owned()),
        };
        log.record(now, &Record::Usage(usage));
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    accounts: Vec<Option<Account>>,
    pub cgroups: Cgroups,
    worst_departed: Option<Worst>,
    pub tasks_seen: u64,
    /// The budget of tasks that have none of their own. Classic policies have none.
    pub budget: Option<Slowdown>,
    /// Whether the policy that was asked for is running.
    pub judged: bool,
}

impl Ledger {
    /// SCH records say what each task did, where there are any.
    fn with_usage(&self, reading: &Reading) -> bool {
        self.budget.is_some() || !reading.counting || !self.judged
    }

    fn account(&mut self, task: TaskId) -> Option<&mut Account> {
        self.accounts.get_mut(task.0)?.as_mut()
    }

    pub fn enter(&mut self, reading: &Reading, plan: &Plan, log: &mut dyn Recorder) {
        self.accounts.resize_with(reading.tasks.end().max(self.accounts.len()), || None);
        // A task's last settlement may come with its departure.
        self.settle(plan);
        for &id in reading.tasks.departed() {
            self.close(id, reading, log);
        }
        for (id, task) in reading.tasks.described() {
            self.describe(id, task, reading.now, log);
        }
        let joules_per_cycle = joules_per_cycle(reading);
        for sample in &reading.samples {
            let Some(account) = self.account(sample.task) else { continue };
            account.cpu = Some(sample.cpu);
            account.period += sample.total;
            let energy = joules_per_cycle.map(|rate| Joules(rate * sample.total.cycles as f64));
            account.unfiled += Tally { run_time: sample.total.time, energy, ..Tally::default() };
        }
        for judgement in &plan.judgements {
            let hinted = reading.tasks.get(judgement.task).is_some_and(|task| task.hint.is_some());
            let Some(account) = self.account(judgement.task) else { continue };
            account.reason = Some(if hinted { Reason::Hinted } else { Reason::Ipc });
            log.record(reading.now, &recorder::sch(account.tid, judgement));
        }
    }

    fn settle(&mut self, plan: &Plan) {
        for settlement in &plan.settlements {
            let Some(account) = self.account(settlement.task) else { continue };
            account.unfiled.settled += settlement.time;
            account.unfiled.delay_seconds += settlement.delay_seconds;
            account.sensitivity = settlement.sensitivity;
            account.reason = Some(settlement.reason);
        }
    }

    fn describe(&mut self, id: TaskId, task: &Task, now: Moment, log: &mut dyn Recorder) {
        let new = self.accounts[id.0].is_none();
        self.tasks_seen += u64::from(new);
        let account = self.accounts[id.0].get_or_insert_with(|| Account::new(task));
        if new || account.name != task.name {
            account.name.clone_from(&task.name);
            log.record(now, &Record::Pid(Pid { tid: task.tid.0, name: Name(task.name.clone()) }));
        }
        if account.cgroup != task.cgroup {
            account.file(&mut self.cgroups, now, log);
            account.cgroup.clone_from(&task.cgroup);
        }
        account.uid = task.uid;
        account.budget = self.budget.map(|default| task.budget.unwrap_or(default));
    }

    fn close(&mut self, id: TaskId, reading: &Reading, log: &mut dyn Recorder) {
        let Some(mut account) = self.accounts[id.0].take() else { return };
        account.end_period(self.with_usage(reading), reading.now, log);
        account.file(&mut self.cgroups, reading.now, log);
        if account.rank() > self.worst_departed.as_ref().map(|worst| worst.slowdown) {
            self.worst_departed = account.worst();
        }
        log.record(reading.now, &Record::Exit { tid: account.tid.0 });
    }

    pub fn end_period(&mut self, reading: &Reading, log: &mut dyn Recorder) {
        let with_usage = self.with_usage(reading);
        for account in self.accounts.iter_mut().flatten() {
            account.end_period(with_usage, reading.now, log);
            account.file(&mut self.cgroups, reading.now, log);
        }
    }

    pub fn worst(&self) -> Option<Worst> {
        let living =
            self.accounts.iter().flatten().filter_map(|account| Some((account.rank()?, account)));
        let living =
            living.max_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, account)| account.worst());
        living
            .into_iter()
            .chain(self.worst_departed.clone())
            .max_by(|a, b| a.slowdown.total_cmp(&b.slowdown))
    }

    /// The `most` busiest tasks of the last two periods, which have lasted for `span`.
    pub fn tasks(&self, tasks: &Tasks, span: Duration, most: usize) -> Vec<TaskStatus> {
        let with_account =
            |(id, task): (TaskId, _)| Some((task, self.accounts.get(id.0)?.as_ref()?));
        let mut busiest: Vec<(&Task, &Account)> = tasks.iter().filter_map(with_account).collect();
        busiest.sort_by_cached_key(|(_, account)| Reverse(account.recent().time));
        let status = |(task, account): (&Task, &Account)| TaskStatus {
            tid: task.tid,
            pid: task.pid,
            uid: task.uid,
            name: escaped(&task.name),
            cgroup: escaped(&task.cgroup),
            cpu: account.cpu,
            cpu_seconds: account.life().run_time.as_secs_f64(),
            cpu_share: share(account.recent().time, span),
            ipc: account.recent().ipc(),
            measured_khz: account.recent().speed(),
            budget: account.budget,
            slowdown: account.life().slowdown(),
            sensitivity: account.sensitivity,
            reason: account.reason,
            hint: task.hint,
        };
        busiest.into_iter().take(most).map(status).collect()
    }

    pub fn cgroup_status(&self, rule: impl Fn(&[u8]) -> Option<Slowdown>) -> Vec<CgroupStatus> {
        let unfiled = self
            .accounts
            .iter()
            .flatten()
            .map(|account| (account.cgroup.as_slice(), account.unfiled));
        self.cgroups
            .status(unfiled, |path| self.budget.map(|default| rule(path).unwrap_or(default)))
    }
}

pub(crate) fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole).min(1.0) }
}

/// Energy is shared out by cycles. While less than one CPU is busy, only that part of it is,
/// or a task that wakes on an idle machine would be charged for all the idling.
fn joules_per_cycle(reading: &Reading) -> Option<f64> {
    let energy = reading.energy?;
    let mut all = Counts::default();
    reading.cpus.iter().for_each(|cpu| all += cpu.total);
    (all.cycles > 0).then(|| energy.0 * share(all.time, reading.span) / all.cycles as f64)
}
