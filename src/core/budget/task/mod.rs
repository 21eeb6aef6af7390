//! One task as the policy knows it: its terms, its account, and what it now needs.

mod choice;

use super::bias::{Biases, Correction, SpanGains};
use super::calendar::BEAT;
use super::cap::Share;
use super::clock::{Clock, LIFTED, Pace};
use super::curve::Curve;
use super::domain::Tick;
use super::dominant::Group;
use super::job::JobKey;
use super::meter::{Meter, Verdict, Window};
use super::mix::Setting;
use super::parallel::{Follower, RankState};
use super::planner::Planner;
use super::promise::{Account, Charge, Measured};
use super::service::Load;
use super::spare::Roaming;
use super::team::Team;
use super::tuning::TUNING;
use super::uncore::{Preference, Steps, UncoreStep};
use super::useful::Useful;
use crate::{
    CoreKind, CpuId, DomainId, Hint, Khz, Moment, RankWindow, Reason, Sample, Seconds, Slowdown,
    Task, Topology,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Terms {
    #[default]
    Budget,
    Protected,
    /// Only a power cap slows it.
    Unbudgeted,
    /// It is part of a service, and its own account is not used.
    Latency,
    Hinted(Hint),
}

/// Where a task last ran.
#[derive(Clone, Copy, Debug)]
struct LastRun {
    cpu: CpuId,
    at: Moment,
    /// Its running in the reading at that moment.
    time: Seconds,
    kind: CoreKind,
    top_hz: f64,
}

#[derive(Clone, Debug, Default)]
pub struct TaskState {
    pub terms: Terms,
    pub job: JobKey,
    /// `None` unless it has a parallel runtime.
    pub rank: Option<Box<RankState>>,
    pub group: Group,
    /// Followed only under a latency budget.
    pub load: Load,
    pub roaming: Option<Roaming>,
    last_run: Option<LastRun>,
    /// Whether it is in the governor's list of tasks that ran lately.
    pub listed: bool,
    /// The slowest step that it takes in this cycle, and why; `None` if no plan foresaw it.
    pub need: Option<(Khz, Reason)>,
    /// The part of the last cycle for which it ran.
    pub share: f64,
    pub account: Account,
    pub cap_share: Share,
    /// In this cycle: its running, and the time that seeker took from it.
    ran: Seconds,
    displaced: Seconds,
    /// In this cycle: what it lost to seeker on its core's other thread, or to its job's followers.
    pub lost: Seconds,
    /// A running mean of that and of the time that seeker takes from it or its team, as a share of its own.
    overhead: f64,
    /// The ceilings of the open span, and whether the uncore's has changed within it.
    steps: Option<Steps>,
    is_mixed: bool,
    /// The share of the worst case that the open span is expected to cost.
    expected: f64,
    /// Its running since it last planned, and since its curve last learnt.
    plan_age: Seconds,
    untested: Seconds,
    /// Its rate at full speed when its curve last learnt, and the probes in a row that differed.
    tested_rate: f64,
    changed_probes: u32,
    meter: Meter,
    /// The worst case of the open span, had it run on the fastest busy clock.
    shared_delay: Seconds,
    /// What that clock could account for in its last slowed reading, as a gain.
    last_fastest_gain: f64,
    correction: Correction,
    planner: Planner,
    pub curve: Curve,
    /// `None` unless it has had a say in an uncore's step.
    preference: Option<Box<Preference>>,
}

impl TaskState {
    /// For a slot that may still be in the governor's list.
    pub fn new(listed: bool) -> Self {
        Self { listed, ..Self::default() }
    }

    pub fn cpu(&self) -> Option<CpuId> {
        self.last_run.map(|last| last.cpu)
    }

    /// Where it last ran, if that is governed.
    pub fn domain(&self, topology: &Topology) -> Option<DomainId> {
        topology.domain_of(self.cpu()?)
    }

    /// Returns whether its budget has changed.
    pub fn describe(&mut self, task: &Task, default: Slowdown) -> bool {
        let budget = task.budget.unwrap_or(default);
        let terms = match task.hint {
            _ if budget == Slowdown::NONE => Terms::Protected,
            Some(hint) => Terms::Hinted(hint),
            None if budget.is_latency() => Terms::Latency,
            None => Terms::Budget,
        };
        let changed = budget.fraction() != self.account.budget();
        if changed || terms != self.terms {
            self.need = self.need.map(|(_, reason)| (LIFTED, reason));
            self.plan_age = BEAT;
        }
        self.terms = terms;
        self.job = JobKey::of(task);
        self.group = Group::of(&task.cgroup, &task.program, budget, task.hint);
        self.account.set_budget(budget.fraction());
        changed
    }

    /// The step that its terms fix, whatever its account holds.
    pub fn fixed_need(&self, clock: &Clock) -> Option<(Khz, Reason)> {
        match self.terms {
            Terms::Budget | Terms::Latency | Terms::Hinted(Hint::Ignore) => None,
            Terms::Protected => Some((LIFTED, Reason::Protected)),
            Terms::Unbudgeted => Some((LIFTED, Reason::Unbudgeted)),
            Terms::Hinted(Hint::High) => Some((LIFTED, Reason::Hinted)),
            Terms::Hinted(Hint::Mid) => Some((clock.steps[clock.steps.len() / 2], Reason::Hinted)),
            Terms::Hinted(Hint::Low) => Some((clock.steps[0], Reason::Hinted)),
        }
    }

    pub fn follower(&self) -> Option<&Follower> {
        self.rank.as_ref()?.follower.as_ref()
    }

    /// The work in a sample. `windows` are the reading's.
    pub fn sift(
        &mut self,
        sample: &Sample,
        windows: &[RankWindow],
        clock: &Clock,
        tick: &Tick,
    ) -> Useful {
        let Some(seen) = sample.waiting.and_then(|waiting| waiting.rank) else {
            // A rank's reading may be too short to hold a sample.
            self.rank.take_if(|_| sample.waiting.is_some());
            let useful = Useful::all_of(sample, clock, tick);
            self.rank.iter_mut().for_each(|rank| rank.add_unsampled(useful.time));
            return useful;
        };
        let steps = clock.ceilings();
        let extra = self.extra_at(steps, clock).min(clock.worst_stretch(steps.core, steps.uncore));
        let rank = self.rank.get_or_insert_default();
        rank.group = seen.group;
        rank.see(sample, &windows[seen.windows.0..seen.windows.1], extra, clock, tick)
    }

    /// Books the work in one sample, and returns all that this settles.
    pub fn run(
        &mut self,
        sample: &Sample,
        work: Useful,
        clock: &Clock,
        bias: &mut Biases,
        tick: &Tick,
    ) -> Charge {
        let mut settled = Charge::default();
        if self.last_run.is_some_and(|last| last.kind != clock.kind) {
            // What was measured on one kind of core says nothing of another.
            settled += self.abandon();
            self.forget_delays();
        }
        let time = Seconds::from(sample.total.time);
        self.last_run = Some(LastRun {
            cpu: sample.cpu,
            at: tick.now,
            time,
            kind: clock.kind,
            top_hz: clock.top_hz,
        });
        self.ran += time;
        self.plan_age += time;
        self.untested += work.time;
        if clock.pace == Pace::Full {
            settled += self.account.book(Charge { time: work.time, delay: Seconds::ZERO });
            if let Some(window) = work.window {
                let is_brief = window.is_brief();
                let is_late =
                    clock.age_before + TUNING.earliness >= tick.lag + bias.check_settling();
                if is_brief {
                    let changed = (window.rate / self.tested_rate).ln().abs() > TUNING.changed_rate;
                    self.changed_probes =
                        if changed { self.changed_probes.saturating_add(1) } else { 0 };
                }
                if is_brief && is_late {
                    // A span's gain is the mean of two such comparisons.
                    let error = (2.0 * self.meter.variance()).sqrt();
                    let delay = self.correction.check(clock.age_before, window.rate, error, bias);
                    settled += self.account.book(Charge { time: Seconds::ZERO, delay });
                }
                settled += self.close(window, clock, bias, tick);
            } else if let Some(probe) = work.stand_in {
                settled += self.close(probe, clock, bias, tick);
                self.correction.interrupt();
            }
        } else {
            settled += self.follow(work.window.filter(|_| clock.has_settled), clock, bias, tick);
            if !clock.is_lifted() {
                self.correction.interrupt();
            }
            let hz = clock.denoise(sample.total.cycles as f64 / time.0, tick.tolerance);
            self.account.run_slowed(work.time, clock.with_uncore(hz));
            self.shared_delay += work.time * (1.0 - tick.fastest);
            if clock.pace == Pace::Slowed {
                self.last_fastest_gain = -tick.fastest.ln();
            }
        }
        if self.meter.unseen(tick.now) >= 1.0
            && self.account.open(clock.top_hz).time > Seconds::ZERO
        {
            settled += self.abandon();
        }
        settled
    }

    /// Takes in a window below full speed. A move between a slow clock and a quick one, or a lift
    /// that has come most of the way, serves as a probe.
    fn follow(
        &mut self,
        window: Option<Window>,
        clock: &Clock,
        bias: &Biases,
        tick: &Tick,
    ) -> Charge {
        let mut settled = Charge::default();
        let Some(window) = window else { return settled };
        match self.meter.last() {
            Some(last) if window.is_probe_for(last, clock.top_hz) => {
                settled = self.close(window, clock, bias, tick);
                if clock.pace != Pace::Slowed {
                    return settled;
                }
            }
            _ if clock.pace != Pace::Slowed => return settled,
            Some(last) if last.is_probe_for(window, clock.top_hz) => {
                settled = self.abandon();
                self.meter.open(last, tick.now, tick.phase);
            }
            _ => {}
        }
        self.is_mixed |= self.steps.get_or_insert(clock.ceilings()).uncore != clock.uncore;
        self.meter.add(window);
        settled
    }

    /// Settles the open span by a probe, which opens the next.
    fn close(&mut self, probe: Window, clock: &Clock, bias: &Biases, tick: &Tick) -> Charge {
        let open = self.account.open(clock.top_hz);
        let mut settled = Charge::default();
        if open.time > Seconds::ZERO {
            let stretch = open.delay / (open.time - open.delay);
            let verdict = self.meter.judge(probe, stretch, tick.now);
            let fastest_gain = -(-(self.shared_delay / open.time)).ln_1p();
            let (most_gain, last_fastest_gain) = (stretch.ln_1p(), self.last_fastest_gain);
            let span = |gain| SpanGains { gain, most_gain, fastest_gain, last_fastest_gain };
            let measured = verdict.map(|Verdict { measured, top_rate, .. }| {
                let span = span(-(-measured.share).ln_1p());
                let share = self.correction.correct(span, open.time, top_rate, bias);
                // A follower's job pays for it, so it holds nothing back for the noise.
                Measured {
                    share,
                    error: if self.follower().is_some() { 0.0 } else { measured.error },
                }
            });
            let arrears = Charge { time: Seconds::ZERO, delay: self.correction.take_arrears(bias) };
            if measured.is_some() && !probe.is_brief() {
                // It has seen part of what probes miss, so a check of it would understate their bias.
                self.correction.interrupt();
            }
            settled = self.account.settle(measured, clock.top_hz);
            settled += self.account.book(arrears);
            let extra = verdict.and_then(|verdict| verdict.extra);
            let is_mixed = std::mem::take(&mut self.is_mixed);
            if let Some((extra, steps)) = extra.zip(self.steps.take())
                && !is_mixed
                // A ceiling above what a power limit allows slows nothing, and shows nothing.
                && stretch > 0.0
            {
                let added = self.correction.added_gain(span(extra.max(0.0).ln_1p()), bias);
                self.learn(steps, stretch, (1.0 + extra) * added.exp() - 1.0, clock);
                self.untested = Seconds::ZERO;
                self.changed_probes = 0;
                self.tested_rate = probe.rate;
            }
        }
        self.shared_delay = Seconds::ZERO;
        self.meter.open(probe, tick.now, tick.phase);
        settled
    }

    /// Takes in a span under `steps`, whose worst case was `stretch`, and which took this `extra` time.
    fn learn(&mut self, steps: Steps, stretch: f64, extra: f64, clock: &Clock) {
        // The clock's lag makes the span a little quicker than its step.
        let scale = clock.worst_stretch(steps.core, steps.uncore).min(2.0 * stretch) / stretch;
        let is_core_alone = steps.uncore == UncoreStep::LIFTED;
        let expected = match is_core_alone {
            true => self.curve.at(steps.core, stretch).value,
            false => self.extra_at(steps, clock),
        };
        let variance = self.meter.variance() * (1.0 + expected.min(stretch)).powi(2);
        let (mut stretch, mut extra) = (stretch * scale, extra * scale);
        if let Some(preference) = &mut self.preference {
            preference.surface.learn(steps, clock, extra, variance);
            if !is_core_alone {
                extra -= preference.surface.at(Steps { core: LIFTED, ..steps }, clock).value;
                stretch = clock.stretch(steps.core);
            }
        }
        if steps.core != LIFTED && (is_core_alone || self.preference.is_some()) {
            self.curve.learn(steps.core, stretch, extra, variance);
        }
    }

    fn forget_delays(&mut self) {
        self.curve = Curve::default();
        self.preference.iter_mut().for_each(|preference| preference.surface = <_>::default());
    }

    /// Settles the open span with no measurement.
    fn abandon(&mut self) -> Charge {
        (self.steps, self.is_mixed) = (None, false);
        self.shared_delay = Seconds::ZERO;
        self.meter.abandon();
        self.account.settle(None, self.last_run.map_or(1.0, |last| last.top_hz))
    }

    /// Settles the open span of a task that has ended. No later choice rests on that, so it is
    /// reported at what it probably cost.
    pub fn depart(&mut self) -> Charge {
        let worst = self.abandon();
        let share = if self.is_measured() { self.expected } else { 1.0 };
        Charge { delay: worst.delay * share, ..worst }
    }

    /// Books what it would usually have run in a reading of `span` that the counters partly missed.
    pub fn run_unseen(&mut self, span: Seconds, clock: &Clock, now: Moment) -> Charge {
        let seen =
            self.last_run.filter(|last| last.at == now).map_or(Seconds::ZERO, |last| last.time);
        let unseen = (span * self.share.min(1.0) - seen).max(Seconds::ZERO);
        self.account.run_slowed(unseen, clock.with_uncore(clock.least_hz()));
        self.abandon()
    }

    /// Books time in which seeker ran in its place.
    pub fn displace(&mut self, time: Seconds) -> Charge {
        self.displaced += time;
        self.rank.iter_mut().for_each(|rank| rank.displace(time));
        self.account.book(Charge { time, delay: time })
    }

    /// Books time in which seeker ran on the other thread of its core. That slows the part of it
    /// which does not wait for memory.
    pub fn contend(&mut self, time: Seconds) -> Charge {
        let delay = time * (TUNING.sibling_loss * self.curve.sensitivity().unwrap_or(1.0));
        self.lost += delay;
        self.account.book(Charge { time: Seconds::ZERO, delay })
    }

    /// Whether a probe that began at `began` should go on for its sake.
    pub fn awaits_probe(&self, began: Moment) -> bool {
        self.share >= TUNING.busy_task && !self.meter.probed_since(began)
    }

    pub fn awaits_check(&self) -> bool {
        self.share >= TUNING.busy_task
            && matches!(self.terms, Terms::Budget | Terms::Unbudgeted)
            && self.correction.wants_check()
    }

    /// Ends a cycle of this length, and enrols it in its team if it was busy.
    pub fn end_cycle(&mut self, length: Seconds, team: &mut Team, tick: &Tick) {
        self.share = self.ran / (length - self.displaced).max(self.ran);
        self.listed =
            std::mem::take(&mut self.ran) >= TUNING.background * (length / BEAT).max(1.0).floor();
        self.need =
            self.listed.then(|| (LIFTED, self.need.map_or(Reason::Unmeasured, |need| need.1)));
        self.rank.iter_mut().for_each(|rank| rank.end_cycle(length, tick));
        // Delay that a task asked for, or that its job pays for, is not held against it. Nor is a
        // cap's, beyond the debt that stops the budget from adding to it.
        let most_debt = match self.terms == Terms::Budget && self.follower().is_none() {
            true if self.cap_share.is_held() => tick.quantum * 2.0,
            true => Seconds(f64::INFINITY),
            false => Seconds::ZERO,
        };
        self.cap_share.end_cycle();
        self.account.limit(most_debt, tick.savings());
        if self.share >= TUNING.busy_task {
            team.enrol(&self.curve, self.planner.steady_extra, self.displaced);
        }
    }

    /// Books the time that seeker took from its fellows in that cycle.
    pub fn wait_for(&mut self, team: &Team, length: Seconds, tick: &Tick) -> Charge {
        let own = std::mem::take(&mut self.displaced);
        let all = if self.share >= TUNING.busy_task { team.displaced } else { own };
        // A brief cycle has the same writes as a long one, so each counts by its length.
        let memory = length.max(tick.phase * TUNING.cost_cycles);
        let lost = all + std::mem::take(&mut self.lost);
        self.overhead += (lost / length - self.overhead) * (length / memory);
        self.account.book(Charge { time: Seconds::ZERO, delay: all - own })
    }

    fn is_measured(&self) -> bool {
        self.curve.sensitivity().is_some()
            || self.preference.as_ref().is_some_and(|it| it.surface.is_known())
    }

    /// Why it has its frequency, on a domain whose neediest task asked for `granted`.
    pub fn reason(&self, granted: Khz) -> Reason {
        match (self.terms, self.need) {
            _ if self.cap_share.is_held() => Reason::Cap,
            (Terms::Protected, _) => Reason::Protected,
            (Terms::Unbudgeted, _) => Reason::Unbudgeted,
            (_, Some((need, _))) if need < granted => Reason::Neighbour,
            (Terms::Hinted(_), _) => Reason::Hinted,
            (_, Some((_, reason))) if reason == Reason::Energy || self.is_measured() => reason,
            _ => Reason::Unmeasured,
        }
    }
}
