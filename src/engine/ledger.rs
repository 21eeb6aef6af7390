//! What each task has run, used and lost.

use std::cmp::Reverse;
use std::mem::take;
use std::time::Duration;

use seeker_core::{
    Counts, CpuId, Hint, Joules, Moment, Pairs, Plan, Reading, Reason, Saved, Seconds, Slowdown,
    Task, TaskId, Tasks, Tid, Waited,
};
use seeker_log::{Name, Owner, Pid, Record, Usage, Waiting};
use seeker_status::LONG_ENOUGH_TO_RANK;

use crate::cgroups::Cgroups;
use crate::consumption::{Consumption, accumulate};
use crate::overrun::{Overrun, promised};
use crate::recorder::escaped;
use crate::rest::Drawn;
use crate::sharing::Charge;
use crate::{BusyTask, CgroupStatus, Recorder, Rules, TaskStatus, Worst, recorder};

/// How many of the tasks that have run most are listed.
const BUSIEST: usize = 8;

#[derive(Debug)]
struct TaskTotals {
    tid: Tid,
    pid: Tid,
    uid: u32,
    name: Vec<u8>,
    cgroup: Vec<u8>,
    budget: Option<Slowdown>,
    cgroup_budget: Option<Slowdown>,
    overrun: Overrun,
    cpu: Option<CpuId>,
    /// Since it was first seen.
    counts: Counts,
    /// This period's counts, and the previous one's.
    period: Counts,
    previous: Counts,
    /// Its waiting in the previous period, and in this one.
    waited: [Waited; 2],
    /// Whether its process has a parallel runtime.
    is_rank: bool,
    /// What has been added to its cgroup's totals, and what has not.
    filed: Consumption,
    unfiled: Consumption,
    sensitivity: Option<f64>,
    reason: Option<Reason>,
}

impl TaskTotals {
    fn new(task: &Task, promised: Option<Slowdown>) -> Self {
        Self {
            tid: task.tid,
            pid: task.pid,
            uid: task.uid,
            name: task.name.clone(),
            cgroup: task.cgroup.clone(),
            budget: None,
            cgroup_budget: None,
            overrun: Overrun::new(promised),
            cpu: None,
            counts: Counts::default(),
            period: Counts::default(),
            previous: Counts::default(),
            waited: Default::default(),
            is_rank: false,
            filed: Consumption::default(),
            unfiled: Consumption::default(),
            sensitivity: None,
            reason: None,
        }
    }

    fn life(&self) -> Consumption {
        let mut life = self.filed;
        life += self.unfiled;
        life
    }

    fn recent(&self) -> Counts {
        let mut recent = self.previous;
        recent += self.period;
        recent
    }

    fn recent_waiting(&self) -> Option<f64> {
        let [mut recent, period] = self.waited;
        recent += period;
        recent.share()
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

    fn busy(&self) -> BusyTask {
        BusyTask {
            tid: self.tid,
            uid: self.uid,
            name: escaped(&self.name),
            cpu_seconds: self.counts.time.as_secs_f64(),
            ipc: self.counts.ipc(),
        }
    }

    fn file(&mut self, cgroups: &mut Cgroups, now: Moment, log: &mut dyn Recorder) {
        self.filed += self.unfiled;
        cgroups.add(&self.cgroup, take(&mut self.unfiled), now, log);
    }

    fn end_period(&mut self, with_usage: bool, now: Moment, log: &mut dyn Recorder) {
        self.previous = take(&mut self.period);
        let waited = take(&mut self.waited[1]);
        self.waited[0] = waited;
        if self.is_rank && !waited.observed.is_zero() {
            let Waited { observed, waiting } = waited;
            log.record(now, &Record::Waiting(Waiting { tid: self.tid.0, observed, waiting }));
        }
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
    accounts: Vec<Option<TaskTotals>>,
    pub cgroups: Cgroups,
    worst_departed: Option<Worst>,
    busiest_departed: Vec<BusyTask>,
    /// The energy that is in no cgroup's.
    pub idle: Option<Joules>,
    pub other: Option<Joules>,
    /// The base time of all work under a budget, and the delay that it was allowed.
    base: Seconds,
    allowed: Seconds,
    pub tasks_seen: u64,
    /// The budget of tasks that have none of their own. Classic policies have none.
    pub budget: Option<Slowdown>,
    /// Under a power cap alone, such tasks have no budget.
    pub lacks_default: bool,
    /// Whether the policy that was asked for is running.
    pub judged: bool,
    /// The energy counter sees the whole machine, so all running has the saving of the last cycle.
    saved_per_second: Saved,
    /// Those of the audit in this period.
    control_spans: u64,
}

impl Ledger {
    /// SCH records say what each task did, where there are any.
    fn with_usage(&self, reading: &Reading) -> bool {
        self.budget.is_some() || !reading.counting || !self.judged
    }

    fn account(&mut self, task: TaskId) -> Option<&mut TaskTotals> {
        self.accounts.get_mut(task.0)?.as_mut()
    }

    pub fn enter(
        &mut self,
        reading: &Reading,
        drawn: Option<Drawn>,
        plan: &Plan,
        rules: &Rules,
        log: &mut dyn Recorder,
    ) {
        self.accounts.resize_with(reading.tasks.end().max(self.accounts.len()), || None);
        // A task's last settlement may come with its departure.
        self.settle(plan);
        for &id in reading.tasks.departed() {
            self.close(id, reading, log);
        }
        for (id, task) in reading.tasks.described() {
            match task.hint {
                Some(Hint::Ignore) => self.close(id, reading, log),
                _ => self.describe(id, task, rules, reading.now, log),
            }
        }
        self.book(reading, drawn, rules, log);
        for judgement in &plan.judgements {
            let hinted = reading.tasks.get(judgement.task).is_some_and(|task| task.hint.is_some());
            let Some(account) = self.account(judgement.task) else { continue };
            account.reason = Some(if hinted { Reason::Hinted } else { Reason::Ipc });
            log.record(reading.now, &recorder::sch(account.tid, judgement));
        }
    }

    /// Books the running and the energy of all work, tracked or not.
    fn book(
        &mut self,
        reading: &Reading,
        drawn: Option<Drawn>,
        rules: &Rules,
        log: &mut dyn Recorder,
    ) {
        let shares = drawn.map(|drawn| self.cgroups.bills.enter(reading, drawn));
        let shares = shares.as_ref();
        accumulate(&mut self.idle, shares.map(|shares| shares.idle));
        accumulate(&mut self.other, shares.map(|shares| shares.other));
        let tally = |run_time, charge: Option<Charge>, budget| Consumption {
            run_time,
            energy: charge.map(|charge| charge.joules),
            active: charge.unwrap_or_default().active,
            budget,
            ..Consumption::default()
        };
        for sample in &reading.samples {
            let Some(account) = self.account(sample.task) else { continue };
            account.cpu = Some(sample.cpu);
            account.period += sample.total;
            account.counts += sample.total;
            let energy = shares.map(|shares| shares.counted(&sample.total));
            account.unfiled += tally(sample.total.time, energy, account.cgroup_budget);
            account.unfiled.waited += sample.waited();
            account.waited[1] += sample.waited();
            account.is_rank |= sample.waiting.is_some_and(|waiting| waiting.rank.is_some());
        }
        for work in &reading.untracked {
            let (time, energy) =
                (work.total.time, shares.map(|shares| shares.counted(&work.total)));
            let budget = self.budget_of(&work.cgroup, rules);
            self.cgroups.add(&work.cgroup, tally(time, energy, budget), reading.now, log);
            if let Some(budget) = budget.map(|budget| work.budget.unwrap_or(budget)) {
                self.base += time.into();
                self.allowed += Seconds::from(time) * budget.fraction();
            }
        }
        for &(ref path, time) in &reading.accounted {
            let energy = shares.map(|shares| shares.timed(time));
            // Nothing is slowed during a pause.
            let settled = if self.budget.is_some() { time } else { Duration::ZERO };
            let tally = Consumption { settled, ..tally(time, energy, self.budget_of(path, rules)) };
            self.cgroups.add(path, tally, reading.now, log);
        }
    }

    fn budget_of(&self, cgroup: &[u8], rules: &Rules) -> Option<Slowdown> {
        self.or_default(rules.of_cgroup(cgroup))
    }

    fn or_default(&self, own: Option<Slowdown>) -> Option<Slowdown> {
        self.budget.and_then(|default| own.or((!self.lacks_default).then_some(default)))
    }

    fn settle(&mut self, plan: &Plan) {
        if let Some((pairs, saved)) = plan.audit.filter(|(pairs, _)| pairs.lost.seconds > 0.0) {
            self.saved_per_second = saved * (1.0 / pairs.lost.seconds);
        }
        self.control_spans += plan.audit.map_or(0, |(pairs, _)| pairs.count);
        for settlement in &plan.settlements {
            let Some(Some(account)) = self.accounts.get_mut(settlement.task.0) else { continue };
            self.base += Seconds::from(settlement.time) - Seconds(settlement.delay_seconds);
            self.allowed += account.overrun.settle(settlement);
            account.unfiled.settled += settlement.time;
            account.unfiled.delay_seconds += settlement.delay_seconds;
            account.unfiled.cap_delay_seconds += account.overrun.cap_delay(settlement);
            let saved = self.saved_per_second * settlement.lost.seconds;
            account.unfiled.audited += Pairs { count: 0, lost: settlement.lost, saved };
            account.sensitivity = settlement.sensitivity;
            account.reason = Some(settlement.reason);
        }
    }

    fn describe(
        &mut self,
        id: TaskId,
        task: &Task,
        rules: &Rules,
        now: Moment,
        log: &mut dyn Recorder,
    ) {
        let new = self.accounts[id.0].is_none();
        self.tasks_seen += u64::from(new);
        let budget = self.or_default(task.budget);
        let (promised, cgroup_budget) =
            (promised(task, budget), self.budget_of(&task.cgroup, rules));
        let account = self.accounts[id.0].get_or_insert_with(|| TaskTotals::new(task, promised));
        if new || (account.pid, account.uid, &account.cgroup) != (task.pid, task.uid, &task.cgroup)
        {
            let cgroup = Name(task.cgroup.clone());
            let owner = Owner { tid: task.tid.0, pid: task.pid.0, uid: task.uid, cgroup };
            log.record(now, &Record::Owner(owner));
        }
        if new || account.name != task.name {
            account.name.clone_from(&task.name);
            log.record(now, &Record::Pid(Pid { tid: task.tid.0, name: Name(task.name.clone()) }));
        }
        if account.cgroup != task.cgroup {
            account.file(&mut self.cgroups, now, log);
            account.cgroup.clone_from(&task.cgroup);
        }
        account.uid = task.uid;
        account.pid = task.pid;
        account.budget = budget;
        account.cgroup_budget = cgroup_budget;
        account.overrun.promise(promised);
    }

    fn close(&mut self, id: TaskId, reading: &Reading, log: &mut dyn Recorder) {
        let Some(mut account) = self.accounts[id.0].take() else { return };
        account.end_period(self.with_usage(reading), reading.now, log);
        account.file(&mut self.cgroups, reading.now, log);
        if account.rank() > self.worst_departed.as_ref().map(|worst| worst.slowdown) {
            self.worst_departed = account.worst();
        }
        rank_busy(&mut self.busiest_departed, &account);
        log.record(reading.now, &Record::Exit { tid: account.tid.0 });
    }

    pub fn end_period(&mut self, reading: &Reading, log: &mut dyn Recorder) {
        let with_usage = self.with_usage(reading);
        for account in self.accounts.iter_mut().flatten() {
            account.end_period(with_usage, reading.now, log);
            account.file(&mut self.cgroups, reading.now, log);
        }
        self.cgroups.add_audits(take(&mut self.control_spans), reading.now, log);
        self.cgroups.bills.end_period();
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

    pub fn mean_budget(&self) -> Option<f64> {
        (self.base > Seconds::ZERO).then(|| self.allowed / self.base)
    }

    pub fn busiest(&self) -> Vec<BusyTask> {
        let mut busiest = self.busiest_departed.clone();
        self.accounts.iter().flatten().for_each(|account| rank_busy(&mut busiest, account));
        busiest
    }

    /// The `most` busiest tasks of the last two periods, which have lasted for `span`.
    pub fn tasks(
        &self,
        tasks: &Tasks,
        span: Duration,
        most: usize,
        allowance: Seconds,
    ) -> Vec<TaskStatus> {
        let with_account =
            |(id, task): (TaskId, _)| Some((task, self.accounts.get(id.0)?.as_ref()?));
        let mut busiest: Vec<(&Task, &TaskTotals)> =
            tasks.iter().filter_map(with_account).collect();
        busiest.sort_by_cached_key(|(_, account)| Reverse(account.recent().time));
        let status = |(task, account): (&Task, &TaskTotals)| TaskStatus {
            tid: task.tid,
            pid: task.pid,
            uid: task.uid,
            name: escaped(&task.name),
            cgroup: escaped(&task.cgroup),
            cpu: account.cpu,
            cpu_seconds: account.life().run_time.as_secs_f64(),
            cpu_share: share(account.recent().time, span),
            waiting: account.recent_waiting(),
            ipc: account.recent().ipc(),
            measured_khz: account.recent().speed(),
            budget: account.budget,
            latency: account.budget.is_some_and(Slowdown::is_latency),
            slowdown: account.life().slowdown(),
            sensitivity: account.sensitivity,
            reason: account.reason,
            hint: task.hint,
            over_budget: account.overrun.is_over(allowance),
            over_budget_by_cap: account.overrun.is_over_by_cap(allowance),
        };
        busiest.into_iter().take(most).map(status).collect()
    }

    pub fn cgroup_status(&self, rules: &Rules, audited: bool) -> Vec<CgroupStatus> {
        let unfiled = self
            .accounts
            .iter()
            .flatten()
            .map(|account| (account.cgroup.as_slice(), account.unfiled));
        self.cgroups.status(unfiled, self.budget.and(Some(rules)), audited)
    }
}

pub(crate) fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole).min(1.0) }
}

/// Enters a task in a list of the [`BUSIEST`]. One that slept and was forgotten may be there already.
fn rank_busy(busiest: &mut Vec<BusyTask>, account: &TaskTotals) {
    let seconds = account.counts.time.as_secs_f64();
    let same =
        |task: &&mut BusyTask| task.tid == account.tid && task.name == escaped(&account.name);
    if let Some(task) = busiest.iter_mut().find(same) {
        task.cpu_seconds += seconds;
    } else if seconds > busiest.get(BUSIEST - 1).map_or(0.0, |last| last.cpu_seconds) {
        busiest.push(account.busy());
    }
    busiest.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
    busiest.truncate(BUSIEST);
}
