//! Whoever holds an account, and how its running is measured and charged.

use derive_more::{AddAssign, Mul};

use super::calendar::WINDOW;
use super::ledger::{Account, Charge};
use super::machine::{Clock, SHORTEST_WINDOW, Timing};
use super::measure::{Auditor, Correction, LongWindows, Meter, Part, Rank, Window, revise_own};
use super::mix::Mix;
use super::model::Response;
use super::schedule::{IDLE_CYCLES, Role, Stage};
use super::setting::{Setting, delay_share};
use super::terms::Terms;
use crate::statistics::{Interval, RunningMean};
use crate::{
    CoreKind, Counts, CpuId, DomainId, Khz, Lost, Reading, Reason, Seconds, Settlement, TaskId,
};

/// The share of its speed that a thread loses while seeker runs on its sibling. Two busy threads do
/// about 1.3 times the work of one.
const SIBLING_LOSS: f64 = 0.35;
/// The running over which a payer's costs are averaged, and a surplus or a debt is spread to keep its pace even.
pub const HORIZON: Seconds = Seconds(4.0);
/// Work with this much of a CPU may be waited for, is worth moving, and saves more than watching it costs.
pub const BUSY_SHARE: f64 = 0.2;
/// Work that has had a CPU for all but this share of its time never rests.
const RESTLESS: f64 = 0.03;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PayerId(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Thread(TaskId),
    /// The threads of one program on one clock: a service, or threads that switch too often to be
    /// measured one by one.
    Pool,
    /// The work on a clock that no choice foresaw. It is seen only after it has run, so it is always
    /// charged its worst case. A thread in it has its own account too.
    #[default]
    Brief,
}

#[derive(Clone, Copy, Debug, Default, AddAssign, Mul)]
pub struct Times {
    pub time: Seconds,
    /// The part of that which sampling took.
    pub interrupted: Seconds,
    /// The time for which seeker ran in its place, and on its core's other thread.
    pub displaced: Seconds,
    pub contended: Seconds,
}

/// One payer's running in one reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    pub payer: PayerId,
    pub domain: DomainId,
    pub cpu: CpuId,
    pub times: Times,
    /// The windows that are known to be its own.
    pub exact: Counts,
    /// Its place among the reading's samples, if it is one thread's.
    pub sample: Option<usize>,
    /// The load of the busiest CPU or thread that a service's requests queue for.
    pub load: f64,
}

/// What it ran and lost in one cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub ran: Seconds,
    pub displaced: Seconds,
    /// What seeker cost it at any speed, displacing included.
    pub overhead: Seconds,
    pub predicted: Seconds,
    /// The part of the delay that probes settled.
    pub measured: Seconds,
    /// As its account was charged, and as the audit reports it.
    pub charged: Charge,
    pub lost: Lost,
}

/// A rank that has slack.
#[derive(Clone, Copy, Debug)]
pub struct Follower {
    /// The extra time that its work may take.
    pub allowed: f64,
    /// Its base time over the lead's, when it began to follow.
    pub first_ratio: f64,
}

/// What it would like in this cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish {
    pub mix: Mix,
    pub allowed: f64,
    pub setting: Setting,
    pub reason: Reason,
    /// The slack that would cover the slower setting of the mix that it would like best.
    pub reserve: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct Payer {
    pub kind: Kind,
    pub terms: Terms,
    /// Its thread, or that of its pool which ran last, and where it did.
    pub thread: Option<TaskId>,
    pub domain: DomainId,
    pub cpu: CpuId,
    pub core_kind: Option<CoreKind>,
    /// Its place among the runs of the last reading that it ran in.
    pub last_run: usize,
    pub account: Account,
    pub meter: Meter,
    pub windows: LongWindows,
    pub late: Correction,
    pub response: Response,
    /// `None` unless it has a parallel runtime.
    pub rank: Option<Box<Rank>>,
    pub follower: Option<Follower>,
    pub job: Option<usize>,
    /// The share of its job's time in which even the busiest rank seems to wait. That may be work.
    pub waiting: f64,
    pub cycle: Tally,
    /// What is yet to be reported.
    pub unreported: (Charge, Lost),
    /// The CPUs that it kept busy: in the last cycle, and over minutes.
    pub share: f64,
    pub duty: RunningMean,
    /// The greatest load of its queue: in the last cycle that it ran in, and in this one.
    pub loads: [f64; 2],
    pub overhead: RunningMean,
    pub open_cycles: u32,
    pub is_active: bool,
    pub is_gone: bool,
    /// Whether it is expected to run, so that it has a say in its clock's ceiling.
    pub is_planned: bool,
    /// Whether it need not choose again until the next turn.
    pub has_chosen: bool,
    /// The settlements for which its delay is still put down to the power cap.
    pub capped_cycles: u8,
    pub wish: Wish,
    /// The setting that it would like in the next probe, in place of a lift.
    pub dip: Option<Setting>,
}

impl Payer {
    pub fn set_terms(&mut self, terms: Terms) {
        if std::mem::replace(&mut self.terms, terms).budget != terms.budget || !terms.is_plain() {
            (self.wish.setting, self.has_chosen) = (Setting::LIFTED, false);
        }
        self.account.set_budget(terms.budget.fraction());
    }

    /// Measures and charges one run.
    pub fn run(&mut self, run: &Run, reading: &Reading, clock: &Clock, role: Role) {
        if self.core_kind.replace(clock.kind).is_some_and(|before| before != clock.kind) {
            // What was measured on one kind of core says nothing of another.
            self.settle_unmeasured();
            (self.response, self.wish, self.has_chosen) = Default::default();
        }
        (self.domain, self.cpu, self.loads[1]) = (run.domain, run.cpu, self.loads[1].max(run.load));
        self.charge_overhead(run.times, clock);
        let (pace, time) = (clock.pace, run.times.time - run.times.interrupted);
        let worst = Charge { time, delay: time * delay_share(pace.charged.worst()) };
        if self.kind == Kind::Brief {
            return self.account.run_slowed(worst);
        }
        let [extra, seen] = [pace.charged, pace.seen].map(|it| self.response.extra(it));
        let exposure = (pace.charged.worst() - extra).max(0.0) / (1.0 + extra);
        self.cycle.predicted += time * delay_share(extra);
        self.windows.run(time, pace.charged.worst().ln_1p());
        let rate = self.rate(run, reading, seen).filter(|_| !pace.is_climbing && !pace.is_blind);
        if let Some(rate) = rate {
            self.meter.see(role.stage, Window { rate, stretch: pace.seen });
            let (work, charged) = (rate * (1.0 + seen) * time.0, time * extra.ln_1p());
            let sag = (time * seen.ln_1p() - charged).max(Seconds::ZERO);
            let part = Part { time, work, exposure: time * exposure, charged, sag };
            role.window.into_iter().for_each(|at| self.windows.parts[at] += part);
        }

        // Running that no window shows may be quite unlike the rest.
        let is_unseen = role.stage == Stage::Run && rate.is_none() && self.rank.is_none();
        if let Some(rank) = self.rank.as_ref().filter(|_| self.follower.is_some()) {
            // A follower's work stays open until it is seen to wait, since it has then arrived in time.
            if rank.last.working < rank.last.running {
                self.account.release();
            }
            self.account.run_slowed(worst * (rank.last.working / rank.last.running).min(1.0));
        } else if worst.delay == Seconds::ZERO || is_unseen || pace.is_blind {
            self.book_worst(worst);
        } else {
            self.account.run_slowed(worst);
            self.meter.run_slowed(time, pace.charged, extra);
            let unexplained = time.0 * exposure / (1.0 + extra);
            let (late, waiting) = (self.late.expose(unexplained), unexplained * self.waiting);
            self.account.surcharge(Seconds(late.charged + waiting));
            self.account.caution += Seconds(late.charged - late.reported.mean);
            self.note(Seconds::ZERO, late.reported + Interval::between(0.0, waiting));
        }
    }

    fn charge_overhead(&mut self, times: Times, clock: &Clock) {
        // Only the part of its time that does not wait for memory competes with a sibling.
        let sensitivity = self.response.sensitivity(clock.pace.seen.core).unwrap_or(1.0);
        let time = times.displaced + times.interrupted;
        let delay = time + times.contended * (SIBLING_LOSS * sensitivity);
        self.cycle.ran += times.time;
        self.cycle.displaced += times.displaced;
        self.cycle.overhead += delay;
        if self.kind == Kind::Brief {
            self.account.run_slowed(Charge { time, delay });
        } else if self.follower.is_none() {
            self.account.book(Charge { time, delay });
            self.note(time, Interval { mean: delay.0, low: time.0, high: delay.0 });
        }
    }

    /// Its instructions a second while it worked, if any window shows that.
    fn rate(&mut self, run: &Run, reading: &Reading, extra: f64) -> Option<f64> {
        let sample = run.sample.map(|at| &reading.samples[at]);
        // A reading may be too short to hold a sample, and then says nothing of a runtime.
        if let Some(waiting) = sample.and_then(|sample| sample.waiting) {
            self.rank = waiting.rank.map(|_| self.rank.take().unwrap_or_default());
        }
        let (instructions, time) = match self.rank.as_mut().zip(sample) {
            Some((rank, sample)) => rank.see(sample, &reading.windows, extra, run.times.displaced),
            None => (run.exact.instructions as f64, run.exact.time.into()),
        };
        let own = time.0 * (1.0 - run.times.interrupted / run.times.time);
        (time >= SHORTEST_WINDOW && instructions > 0.0).then_some(instructions / own)
    }

    /// Notes some running and its delay, for the audit.
    fn note(&mut self, time: Seconds, delay: Interval) {
        self.cycle.charged += Charge { time, delay: Seconds(delay.mean) };
        self.cycle.lost += Lost { seconds: time.0, delay, variance: 0.0 };
    }

    /// Books running that nothing has measured.
    pub fn book_worst(&mut self, worst: Charge) {
        self.account.book(worst);
        self.note(worst.time, Interval::between(0.0, worst.delay.0));
        self.cycle.charged.delay += worst.delay / 2.0;
    }

    pub fn settle_unmeasured(&mut self) {
        let open = self.account.release();
        self.book_worst(open);
        self.meter.settle(None);
        self.open_cycles = 0;
    }

    /// Works its share of late delay out afresh from its `machine`'s, for the past too.
    pub fn revise_late(&mut self, machine: &Correction) {
        let revision = revise_own(&mut self.late, machine);
        self.account.revise(Seconds(revision.charged));
        self.account.caution += Seconds(revision.charged - revision.reported.mean);
        self.note(Seconds::ZERO, revision.reported);
    }

    /// Settles the span of a thread that has ended. No later choice rests on that, so it is reported
    /// at what it probably cost.
    pub fn depart(&mut self) {
        let Charge { time, delay: Seconds(high) } = self.account.release();
        let mean = if self.response.is_known() { self.meter.predicted().0 } else { high };
        if self.follower.is_none() {
            self.note(time, Interval { mean: mean.clamp(0.0, high), low: 0.0, high });
        }
    }

    /// Ends a cycle of this `length`: settles its span by the probe, and learns from that.
    pub fn end_cycle(&mut self, length: Seconds, timing: &Timing) {
        if let Some(finding) = self.meter.compare(|stretch| self.response.extra(stretch)) {
            let predicted = self.meter.predicted();
            let (delay, variance) = self.meter.settle(Some(&finding));
            self.has_chosen &= !self.response.learn(finding.edges, finding.surprise);
            if self.follower.is_none() {
                // Work that has changed did so within the span, and half-way on average.
                let is_new = f64::from(self.response.is_surprised());
                let halfway = delay.0 + (predicted - delay).0 * is_new / 2.0;
                let range = Interval::between(halfway.min(delay.0), halfway.max(delay.0));
                self.note(self.account.open().time, range);
                self.account.settle(delay, variance);
                self.cycle.lost.variance += variance;
                self.cycle.measured += delay;
            }
            self.open_cycles = 0;
        } else if self.account.open().time > Seconds::ZERO && self.follower.is_none() {
            self.open_cycles += 1;
        }
        if self.open_cycles > IDLE_CYCLES {
            self.settle_unmeasured();
        }
        let Tally { ran, displaced, overhead, .. } = self.cycle;
        self.share =
            ((ran + displaced) / length).min(if self.kind == Kind::Pool { f64::MAX } else { 1.0 });
        self.loads = [self.loads[usize::from(ran > Seconds::ZERO)], 0.0];
        let memory = HORIZON.max(timing.period * 2.0);
        self.overhead.add(overhead / ran.max(WINDOW), ran.0, memory.0);
        self.duty.add(self.share, length.0, HORIZON.0 / RESTLESS);
        self.capped_cycles = self.capped_cycles.saturating_sub(u8::from(self.open_cycles == 0));
    }

    /// Adds its cycle to what it has to report, and to the audit.
    pub fn file(&mut self, auditor: &mut Auditor) {
        let Tally { mut lost, charged, measured, .. } = std::mem::take(&mut self.cycle);
        if self.kind != Kind::Brief {
            lost.delay += auditor.limited(measured);
            auditor.add(lost, self.is_restless());
            self.unreported.0 += charged;
            self.unreported.1 += lost;
        }
    }

    /// Reports all that it has to, as one thread's.
    pub fn settlement(&mut self, task: TaskId, granted: Khz) -> Settlement {
        let (Charge { time, delay }, lost) = std::mem::take(&mut self.unreported);
        let (sensitivity, reason) = (self.response.sensitivity(0.0), self.reason(granted));
        Settlement { task, time: time.into(), delay_seconds: delay.0, lost, sensitivity, reason }
    }

    /// Whether a few samples show all that there is to see of it.
    pub fn is_seen_sparsely(&self) -> bool {
        self.kind != Kind::Pool && self.share > 1.0 - RESTLESS && self.rank.is_none()
    }

    /// Whether it is a thread that had no rest in the last cycle.
    pub fn keeps_a_cpu(&self) -> bool {
        matches!(self.kind, Kind::Thread(_)) && self.share > 1.0 - RESTLESS
    }

    fn is_restless(&self) -> bool {
        let is_known = self.kind != Kind::Pool && self.duty.weight > HORIZON.0 * 3.0;
        is_known && self.duty.value > 1.0 - RESTLESS
    }

    /// Why it has its speed, on a clock whose neediest work asked for `granted`.
    fn reason(&self, granted: Khz) -> Reason {
        match self.wish.reason {
            _ if self.capped_cycles > 0 => Reason::Cap,
            reason @ (Reason::Protected | Reason::Unbudgeted) => reason,
            _ if self.wish.setting.core < granted => Reason::Neighbour,
            reason @ (Reason::Hinted | Reason::Energy | Reason::Load) => reason,
            reason if self.response.is_known() => reason,
            _ => Reason::Unmeasured,
        }
    }
}
