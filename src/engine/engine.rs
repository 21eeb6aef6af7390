//! The loop.

use std::time::Duration;

use seeker_core::{
    CpuLoad, Hint, Joules, Moment, Pairs, Plan, Policy, PolicySettings, Reading, Seconds,
    SettingsError, Topology, Untracked, Watts, budget,
};
use seeker_log::{Cap, Description, Energy, Origin, Record, Rest};

use crate::consumption::accumulate;
use crate::full_speed::FullSpeed;
use crate::ledger::Ledger;
use crate::recorder::{self, record_mutation};
use crate::rest::{Drawn, Platform, RestOfNode};
use crate::speeds::Speeds;
use crate::uncores::Uncores;
use crate::{
    Books, CoverTimes, Covers, Holding, Machine, MachineError, Recorder, Rules, Sampled, Snapshot,
    Totals,
};

/// How often running totals go to the log.
const PERIOD: Duration = Duration::from_secs(1);
const CGROUP_PERIOD: Duration = Duration::from_secs(10);
/// The longest sleep on an idle machine. Hotplug and rivals are noticed within it.
const REST: Duration = Duration::from_secs(2);
/// A tick is late if it comes this long after its deadline.
const LATE: Duration = Duration::from_millis(5);
/// A tick this late is a stall, which is shown as a problem for a while.
const STALL: Duration = Duration::from_secs(1);
const STALL_SHOWN: Duration = Duration::from_secs(300);

type Build = Box<dyn Fn(&Topology) -> Result<Box<dyn Policy>, SettingsError>>;

/// What the log says about a run, besides the machine.
#[derive(Clone, Debug)]
pub struct RunInfo {
    pub origin: Origin,
    pub started: Duration,
    pub options: Vec<(String, String)>,
}

impl Default for RunInfo {
    fn default() -> Self {
        Self { origin: Origin::Simulated, started: Duration::ZERO, options: Vec::new() }
    }
}

/// Energy since the start of a period.
#[derive(Clone, Copy, Debug, Default)]
struct Period {
    start: Moment,
    used: Option<Joules>,
    rest: Joules,
    gpus: Option<Joules>,
    /// The time that `used` covers, which leaves out readings that the counter missed.
    metered: Duration,
    saved: Option<Joules>,
}

pub struct Engine {
    pub info: RunInfo,
    build: Build,
    /// What `build` builds, if that is one of seeker's own policies.
    settings: Option<PolicySettings>,
    policy: Box<dyn Policy>,
    /// Why the policy could not be built for the machine as it now is.
    misfit: Option<SettingsError>,
    quantum: Duration,
    rules: Rules,
    /// Those without the budgets that jobs and pods chose, if any did.
    administrators_rules: Option<Rules>,
    rules_changed: bool,
    reading: Reading,
    plan: Plan,
    speeds: Speeds,
    uncores: Uncores,
    ledger: Ledger,
    totals: Totals,
    period: Period,
    previous_start: Moment,
    cgroups_logged: Moment,
    rest: RestOfNode,
    cover_times: CoverTimes,
    /// In the last period: the counter's power, and that of all that is covered.
    watts: Option<Watts>,
    node_watts: Option<Watts>,
    /// When the last stall ended, and its length.
    stall: Option<(Moment, Duration)>,
    pairs: Pairs,
}

impl Engine {
    pub fn new(settings: &PolicySettings, topology: &Topology) -> Result<Self, SettingsError> {
        let mut engine = Self::with_policy(builder(settings), topology)?;
        (engine.ledger.budget, engine.quantum) = (settings.max_slowdown(), settings.quantum());
        engine.ledger.lacks_default = settings.default_budget().is_none();
        engine.settings = Some(settings.clone());
        Ok(engine)
    }

    /// An engine for a policy that is not one of seeker's own.
    pub fn with_policy(
        build: impl Fn(&Topology) -> Result<Box<dyn Policy>, SettingsError> + 'static,
        topology: &Topology,
    ) -> Result<Self, SettingsError> {
        let policy = build(topology)?;
        let speeds = Speeds::new(topology, &*policy, Moment::default());
        Ok(Self {
            info: RunInfo::default(),
            build: Box::new(build),
            settings: None,
            policy,
            misfit: None,
            quantum: PERIOD,
            rules: Rules::default(),
            administrators_rules: None,
            rules_changed: true,
            reading: Reading::default(),
            plan: Plan { states: speeds.states(), ..Plan::default() },
            speeds,
            uncores: Uncores::default(),
            ledger: Ledger::default(),
            totals: Totals::default(),
            period: Period::default(),
            previous_start: Moment::default(),
            cgroups_logged: Moment::default(),
            rest: RestOfNode::default(),
            cover_times: CoverTimes::default(),
            watts: None,
            node_watts: None,
            stall: None,
            pairs: Pairs::default(),
        })
    }

    /// New settings, which take effect when the machine next reports [`Sampled::Changed`].
    pub fn reconfigure(
        &mut self,
        settings: &PolicySettings,
        topology: &Topology,
    ) -> Result<(), SettingsError> {
        let build = builder(settings);
        build(topology)?;
        (self.ledger.budget, self.quantum) = (settings.max_slowdown(), settings.quantum());
        self.ledger.lacks_default = settings.default_budget().is_none();
        self.build = Box::new(build);
        self.settings = Some(settings.clone());
        self.rules_changed = true;
        Ok(())
    }

    /// Changes the budget policy's power cap at once, and keeps all that it has learnt.
    pub fn set_power_cap(&mut self, cap: Option<Watts>) -> Result<(), SettingsError> {
        let Some(settings) = self.budget_settings() else {
            return cap.map_or(Ok(()), |_| {
                let why = "the classic policy keeps no power cap; start seekerd with --power-cap \
                           or --max-slowdown";
                Err(SettingsError(why.into()))
            });
        };
        let settings = budget::Settings { power_cap: cap, ..settings.clone() };
        self.rest.platform.check_cap(cap)?;
        let settings = PolicySettings::Budget(settings);
        self.build = Box::new(builder(&settings));
        self.settings = Some(settings);
        self.policy.set_power_cap(cap);
        Ok(())
    }

    /// The power cap, and how it stands. With no clock to govern, it holds nothing down.
    pub fn power_cap(&self) -> Option<budget::CapStatus> {
        let watts = self.budget_settings()?.power_cap?;
        let platform = self.capped_rest();
        let drawn_watts = self.watts.map(|counted| Watts(counted.0 + platform.0));
        let idle = budget::CapStatus {
            watts,
            drawn_watts,
            binding: false,
            offer_watts: None,
            floor_watts: None,
        };
        Some(self.policy.power_cap().unwrap_or(idle))
    }

    /// Until this is called, the rest of the node is measured or assumed.
    pub fn set_platform(&mut self, platform: Platform) {
        self.rest.platform = platform;
    }

    /// The part of the power cap that is not left for what the energy counter sees.
    pub fn capped_rest(&self) -> Watts {
        let given = self.rest.platform.watts.filter(|_| self.totals.ticks == 0);
        given.unwrap_or(self.rest.rest().capped)
    }

    /// The bills, and the moment that they go up to. [`Self::flush`] brings that up to date.
    pub fn books(&self) -> (Books, Moment) {
        // A slow counter is half a step behind on average, and each step is spread over another.
        let behind = self.reading.energy_step.mul_f64(1.5);
        (self.ledger.cgroups.bills.books(), Moment(self.period.start.0.saturating_sub(behind)))
    }

    /// Goes on from `books`, with just these jobs. Call it after a flush, or before the first tick.
    pub fn open_books(&mut self, books: Books, holdings: Vec<Holding>) {
        self.ledger.cgroups.bills.open(books, holdings);
    }

    /// Names the day under which unheld energy is booked from now on.
    pub fn set_day(&mut self, day: u64) {
        self.ledger.cgroups.bills.day = day;
    }

    pub fn set_rules(&mut self, rules: Rules) {
        (self.rules, self.administrators_rules, self.rules_changed) = (rules, None, true);
    }

    /// Call it after [`Self::set_rules`], if some of those are budgets that work chose for itself.
    /// These are the rules as they would be without them, and they decide who bears a power cap.
    pub fn set_administrators_rules(&mut self, rules: Rules) {
        (self.administrators_rules, self.rules_changed) = (Some(rules), true);
    }

    fn assign_budgets(&mut self) {
        let Reading { tasks, untracked, .. } = &mut self.reading;
        let all = std::mem::take(&mut self.rules_changed);
        let (rules, administrators) = (&self.rules, self.administrators_rules.as_ref());
        tasks.assign_budgets(all, |task| {
            let budget = rules.of_task(task);
            (budget, administrators.map_or(budget, |rules| rules.of_task(task)))
        });
        for work in untracked {
            let budget = rules.of_cgroup(&work.cgroup);
            work.ruled = administrators.map_or(budget, |rules| rules.of_cgroup(&work.cgroup));
            work.budget = budget.or(work.budget);
        }
    }

    /// Runs until the moment `until`, or until a simulated workload has finished.
    pub fn run(
        &mut self,
        machine: &mut dyn Machine,
        log: &mut dyn Recorder,
        until: Moment,
    ) -> Result<(), MachineError> {
        while self.tick(machine, log)? != Sampled::Finished && self.now() < until {
            machine.wait(self.deadline().min(until), self.resting())?;
        }
        self.flush(log);
        Ok(())
    }

    pub fn tick(
        &mut self,
        machine: &mut dyn Machine,
        log: &mut dyn Recorder,
    ) -> Result<Sampled, MachineError> {
        let sampled = machine.sample(&mut self.reading)?;
        let lateness = self.now() - self.deadline();
        self.totals.late_ticks += u64::from(self.totals.ticks > 0 && lateness > LATE);
        if lateness > STALL && (self.speeds.any_slowed() || self.uncores.any_slowed()) {
            self.stall = Some((self.now(), lateness));
        }
        self.totals.ticks += 1;
        if sampled == Sampled::Changed {
            self.start_afresh(machine.topology(), log);
        }
        self.assign_budgets();
        self.speeds.measure(&self.reading, self.info.origin == Origin::Governed);

        untrack_ignored(&mut self.reading);
        if sampled == Sampled::Changed || self.totals.ticks == 1 {
            let shape = &mut self.ledger.cgroups.bills.shape;
            let tops = machine.topology().domains().iter().map(|domain| domain.top());
            (shape.cpus, shape.top) = (machine.cpus().max(1), tops.max().or(shape.top));
        }
        let drawn = self.rest.enter(&mut self.reading, self.ledger.cgroups.bills.shape.cpus);

        let undisturbed = self.plan.resting && is_housekeeping(&self.reading);
        let sample_period = self.plan.least_sample_period;
        self.plan.turn_over();
        self.policy.step(&self.reading, &mut self.plan);

        // An uncore takes the longest to follow, so it goes first.
        self.totals.speed_changes +=
            self.uncores.set(&self.plan.uncores, machine, self.reading.now)?;
        if let Some(parked) = self.speeds.parks(&self.plan) {
            machine.park(parked)?;
        }
        let writes = self.speeds.writes(&self.plan, &*self.policy);
        self.plan.resting |= undisturbed && writes.is_empty();
        self.totals.speed_changes += writes.len() as u64;
        if !writes.is_empty() {
            machine.set_speeds(writes)?;
        }
        if self.plan.least_sample_period != sample_period || sampled == Sampled::Changed {
            machine.limit_sampling(self.plan.least_sample_period);
        }
        machine.watch_power(self.plan.power_alarm);
        if !self.plan.moves.is_empty() {
            machine.place(&self.plan.moves, &self.plan.groups, &self.reading.tasks)?;
        }

        self.record(drawn, log);
        Ok(sampled)
    }

    fn start_afresh(&mut self, topology: &Topology, log: &mut dyn Recorder) {
        self.speeds.end_period(self.now(), log);
        std::mem::take(&mut self.uncores).end_period(self.now(), log);
        if !self.settings.as_ref().is_some_and(|settings| self.policy.adapt(settings, topology)) {
            (self.policy, self.misfit) = match (self.build)(topology) {
                Ok(policy) => (policy, None),
                Err(error) => (FullSpeed::boxed(topology, self.quantum), Some(error)),
            };
        }
        self.speeds = Speeds::new(topology, &*self.policy, self.now());
        self.plan = Plan { states: self.speeds.states(), ..Plan::default() };
        log.record(self.now(), &Record::Description(self.description()));
    }

    fn record(&mut self, drawn: Option<Drawn>, log: &mut dyn Recorder) {
        let now = self.now();
        self.ledger.judged = self.misfit.is_none() && !self.plan.states.is_empty();
        self.plan.audit = self.plan.audit.filter(|_| self.is_audited());
        self.ledger.enter(&self.reading, drawn, &self.plan, &self.rules, log);
        if self.plan.mutated {
            record_mutation(now, &mut self.plan.mutation, log);
        }
        self.speeds.enter(&self.plan.states, now, log);
        // An observer's plan is never carried out, so it saves nothing.
        let saved = self.plan.saved.filter(|_| self.info.origin != Origin::Observed);
        if let Some((pairs, _)) = self.plan.audit {
            self.pairs += pairs;
            if pairs.count > 0 {
                log.record(now, &recorder::audit(None, self.pairs.audit()));
            }
        }
        if let Some(drawn) = drawn {
            self.cover_times.add(drawn.covers, self.reading.span);
            self.period.rest += drawn.rest;
            let has_rest = drawn.covers != Covers::Package;
            accumulate(&mut self.totals.platform_joules, has_rest.then_some(drawn.rest));
            let gpus = Some(drawn.gpus).filter(|gpus| gpus.0 > 0.0);
            accumulate(&mut self.period.gpus, gpus);
            accumulate(&mut self.totals.gpu_joules, gpus);
        }
        self.period.metered += self.reading.energy.map_or(Duration::ZERO, |_| self.reading.span);
        accumulate(&mut self.period.used, self.reading.energy);
        accumulate(&mut self.totals.measured_joules, self.reading.energy);
        accumulate(&mut self.period.saved, saved);
        accumulate(&mut self.totals.estimated_saved_joules, saved);
        if let Some(Joules(saved)) = saved {
            let sums = self.totals.estimated_gain_and_loss.get_or_insert_default();
            sums[usize::from(saved < 0.0)] += Joules(saved.abs());
        }
        // A period ends at a step of a slow counter, so that it holds whole steps.
        let awaits_step = self.reading.energy == Some(Joules(0.0));
        let slack = if awaits_step { 2 * self.reading.energy_step } else { Duration::ZERO };
        if now - self.period.start >= PERIOD + slack {
            self.end_period(log);
        }
        if now - self.cgroups_logged >= CGROUP_PERIOD {
            self.cgroups_logged = now;
            self.record_totals(log);
        }
    }

    /// The audit's figures move between control spans too.
    fn record_totals(&mut self, log: &mut dyn Recorder) {
        if self.pairs.count > 0 {
            log.record(self.now(), &recorder::audit(None, self.pairs.audit()));
        }
        self.ledger.cgroups.record(self.now(), log);
    }

    fn budget_settings(&self) -> Option<&budget::Settings> {
        if let Some(PolicySettings::Budget(settings)) = &self.settings {
            Some(settings)
        } else {
            None
        }
    }

    /// An observer's control spans are like all its others, so it has no audit.
    pub fn is_audited(&self) -> bool {
        let asked = self.budget_settings().map(|settings| settings.audit);
        asked.unwrap_or_else(|| self.policy.calibration().is_some())
            && self.info.origin != Origin::Observed
    }

    fn end_period(&mut self, log: &mut dyn Recorder) {
        let now = self.now();
        let Period { start, used, rest, gpus, metered, saved } =
            std::mem::replace(&mut self.period, Period { start: now, ..Period::default() });
        self.previous_start = start;
        self.speeds.end_period(now, log);
        self.uncores.end_period(now, log);
        self.ledger.end_period(&self.reading, log);
        let span = now - start;
        self.watts = used.and_then(|used| used.over(metered));
        self.node_watts = used.and_then(|used| (used + rest).over(metered));
        if used.and(self.totals.platform_joules).is_some() {
            let (gpu_joules, covers) = (gpus.map(|gpus| gpus.0), self.covers().word().into());
            log.record(now, &Record::Rest(Rest { joules: rest.0, gpu_joules, covers }));
        }
        if let Some(Watts(watts)) = self.budget_settings().and_then(|it| it.power_cap) {
            let drawn_watts = self.watts.map(|counted| counted.0 + self.capped_rest().0);
            log.record(now, &Record::Cap(Cap { span, watts, drawn_watts }));
        }
        if used.or(saved).is_some() {
            let (used_joules, saved_joules) = (used.map(|used| used.0), saved.map(|saved| saved.0));
            log.record(now, &Record::Energy(Energy { span, used_joules, saved_joules }));
        }
    }

    /// Logs every running total up to the last tick. Do this before a log file ends.
    pub fn flush(&mut self, log: &mut dyn Recorder) {
        if self.now() > self.period.start {
            self.end_period(log);
        }
        self.record_totals(log);
    }

    /// The moment of the last tick.
    pub fn now(&self) -> Moment {
        self.reading.now
    }

    /// When the next tick is due.
    pub fn deadline(&self) -> Moment {
        if self.plan.resting { self.plan.next.max(self.now() + REST) } else { self.plan.next }
    }

    pub fn resting(&self) -> bool {
        self.plan.resting
    }

    pub fn description(&self) -> Description {
        let RunInfo { origin, started, options } = self.info.clone();
        Description { origin, started, options, domains: self.speeds.describe(&*self.policy) }
    }

    /// What is wrong at present, each with its cure.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let misfit = self.misfit.as_ref().map(|error| {
            format!("no clock is being slowed, since the machine has changed: {error}")
        });
        let stall = self.stall.filter(|&(ended, _)| self.now() - ended < STALL_SHOWN);
        let stall = stall.map(|(_, length)| {
            let seconds = length.as_secs_f64();
            format!(
                "seekerd did not run for {seconds:.1} s while clocks were slowed, so tasks may have \
                 passed their budgets; use `seeker pause` before stopping it, and do not limit its CPU time"
            )
        });
        let uncapped = self.power_cap().filter(|_| self.policy.power_cap().is_none()).map(|cap| {
            format!(
                "the power cap of {} W is not kept while seeker governs no clock, as during a \
                 pause; `seeker resume` ends that",
                cap.watts.0
            )
        });
        let meters = self.rest.problems(self.now(), self.power_cap().is_some());
        let own = misfit.into_iter().chain(stall).chain(uncapped).chain(meters);
        let own = own.chain(self.ledger.cgroups.bills.problem());
        own.chain(self.policy.problem()).chain(self.speeds.problem())
    }

    /// What the totals cover.
    fn covers(&self) -> Covers {
        self.cover_times.covers().unwrap_or(self.rest.covers())
    }

    pub fn totals(&self) -> Totals {
        Totals {
            seconds: self.now().0.as_secs_f64(),
            estimated_worst_slowdown: self.ledger.worst(),
            tasks_seen: self.ledger.tasks_seen,
            audit: self.is_audited().then(|| self.pairs.audit()),
            saving_covers: self.covers(),
            mean_budget: self.ledger.mean_budget(),
            idle_joules: self.ledger.idle,
            other_joules: self.ledger.other,
            calibration: self.policy.calibration(),
            ..self.totals.clone()
        }
    }

    /// The ticks so far, and how many of them were late.
    pub fn ticks(&self) -> (u64, u64) {
        (self.totals.ticks, self.totals.late_ticks)
    }

    pub fn snapshot(&self, most_tasks: usize) -> Snapshot {
        let recent = self.now() - self.previous_start;
        let allowance = self.policy.calibration().map_or(Seconds::ZERO, |it| it.allowance_seconds);
        Snapshot {
            totals: self.totals(),
            watts: self.watts,
            node: self.rest.status(self.node_watts),
            power_cap: self.power_cap(),
            domains: self.speeds.status(recent),
            uncores: self.uncores.status(),
            tasks: self.ledger.tasks(&self.reading.tasks, recent, most_tasks, allowance),
            busiest: self.ledger.busiest(),
            cgroups: self.ledger.cgroup_status(&self.rules, self.is_audited()),
        }
    }
}

/// The work of a task that asked to be ignored is only its cgroup's, but it keeps its budget.
fn untrack_ignored(reading: &mut Reading) {
    let Reading { tasks, samples, untracked, .. } = reading;
    samples.retain(|sample| {
        let ignored = tasks.get(sample.task).filter(|task| task.hint == Some(Hint::Ignore));
        untracked.extend(ignored.map(|task| Untracked {
            cpu: sample.cpu,
            cgroup: task.cgroup[..].into(),
            total: sample.total,
            budget: task.budget,
            ruled: task.ruled,
        }));
        ignored.is_none()
    });
}

/// Even an idle machine runs for a few milliseconds a second, which is no reason to stop resting.
/// If real work has only just begun, it wakes the loop again at once.
fn is_housekeeping(reading: &Reading) -> bool {
    let light = |load: &CpuLoad| {
        !load.blind && load.total.time.saturating_sub(load.own) <= reading.span / 50
    };
    reading.cpus.iter().all(light)
}

/// With no domain there is nothing to decide, and nothing for the settings to fit.
fn builder(
    settings: &PolicySettings,
) -> impl Fn(&Topology) -> Result<Box<dyn Policy>, SettingsError> + use<> {
    let settings = settings.clone();
    move |topology| match topology.domains() {
        [] => Ok(FullSpeed::boxed(topology, settings.quantum())),
        _ => settings.build(topology),
    }
}
