//! Permits, caps and sets the ceilings, and the time of the next tick.

use super::Governor;
use crate::budget::calendar::WINDOW;
use crate::budget::payer::Payer;
use crate::budget::permit::Gate;
use crate::budget::schedule::{CONTROL, Due, Stage};
use crate::budget::setting::LIFTED;
use crate::{DomainId, Plan, Reading, Seconds};

/// A clock that was stuck is left alone for this many times as long, which repays that at 2 %.
const STAND_DOWN_PER_STUCK: f64 = 60.0;
/// The share of a CPU that sampling may take between probes: while it serves to measure, and while not.
const SAMPLING_SHARES: [f64; 2] = [0.0025, 0.0005];
/// The usual time between samples. A dear interrupt stretches it, but the longest reading holds at least
/// so many: one ends at its last sample, and with fewer a busy CPU would seem to rest.
const SAMPLE_PERIOD: Seconds = Seconds(0.001);
const LEAST_SAMPLES: f64 = 12.0;

impl Governor {
    pub(super) fn advance(&mut self) -> Due {
        self.timing = self.machine.calibrator.timing(self.settings.quantum.into());
        let Self { schedule, machine, timing, .. } = self;
        let mut busy = machine.clocks.iter().zip(&self.work).filter(|(_, work)| work.is_busy);
        let is_behind = busy.any(|(clock, _)| clock.pace.is_behind || clock.pace.is_climbing);
        let mut due = schedule.advance(self.now, is_behind, timing);
        while let Some(cap) = self.cap.as_ref().filter(|_| schedule.is_lifting())
            && !cap.allows_lift(schedule.lift_left(self.now, timing) + timing.settling, machine)
        {
            due = schedule.cut_short(self.now, timing, due);
        }
        due
    }

    pub(super) fn permit(&mut self) {
        let time = self.timing.quantum.min(self.schedule.left(self.now)).max(WINDOW);
        let time = if self.schedule.is_lifting() { Seconds::ZERO } else { time };
        let gate = Gate { jobs: &self.jobs, machine: &self.machine, timing: self.timing };
        self.needs.permit(&mut self.roster, &self.attribution.runs, gate, time);
        self.ceilings.clear();
        for (at, (clock, work)) in self.machine.clocks.iter().zip(&self.work).enumerate() {
            if self.now < work.blind_until.max(self.stand_down.until) {
                self.needs.lift(DomainId(at), &self.machine);
            }
            let need = self.needs.running.cores[at].filter(|_| work.is_busy);
            self.ceilings.push(need.map_or(LIFTED, |need| clock.round_up(need.hz())));
        }
    }

    fn is_pressed(&self) -> bool {
        self.cap.as_ref().is_some_and(|cap| cap.is_pressing())
    }

    fn review_spare(&mut self, reading: &Reading) {
        let gate = Gate { jobs: &self.jobs, machine: &self.machine, timing: self.timing };
        self.spare.review(reading, &self.roster, gate, &self.ceilings);
    }

    /// Grants what was permitted, unless that would push one task onto another's core.
    pub(super) fn shield(&mut self, reading: &Reading, due: Due) {
        let is_pressed = self.is_pressed();
        if (due.turn || due.close) && !is_pressed {
            self.review_spare(reading);
        }
        let lure = |DomainId(at)| {
            let has_room = self.work[at].busy.value < self.machine.clocks[at].cpus as f64 - 0.5;
            self.needs.running.cores[at].filter(|_| has_room && !is_pressed)
        };
        self.spare.shield(&self.machine, &mut self.ceilings, lure);
        self.work.iter_mut().zip(&self.ceilings).for_each(|(work, &it)| work.granted = it);
    }

    pub(super) fn cap(&mut self, due: Due) {
        let Some(cap) = &mut self.cap else { return };
        self.ceilings.clear();
        cap.limits
            .iter_mut()
            .zip(&self.work)
            .for_each(|(limit, work)| limit.granted = work.granted);
        // A probe's windows must be steady.
        if self.schedule.stage == Stage::Run || due.turn {
            cap.regulate(&self.machine, &self.timing, due.turn);
        }
        self.ceilings.extend(cap.limits.iter().map(|limit| limit.ceiling.min(limit.granted)));
        self.roster.each_active(|_, payer| {
            // Its delay is settled up to a cycle later.
            if self.ceilings[payer.domain.0] < self.work[payer.domain.0].granted {
                payer.capped_cycles = 2;
            }
        });
    }

    pub(super) fn set(&mut self, reading: &Reading, due: Due, plan: &mut Plan) {
        if self.is_pressed() {
            self.review_spare(reading);
        }
        let is_slowed = self.set_cores(plan) | self.set_uncores(plan);
        if due.close {
            let mut dips = self.needs.dips.cores.iter().chain(&self.needs.dips.uncores).flatten();
            self.schedule.begin_cycle(is_slowed || dips.any(|&step| step != LIFTED));
        }
        self.mover.release(reading, plan);
        self.plan_next_tick(reading, is_slowed, plan);
    }

    /// Returns whether any busy clock is slowed, outside a lift.
    fn set_cores(&mut self, plan: &mut Plan) -> bool {
        let (mut slowed, mut probed, mut stuck) = (0, 0, None);
        plan.states.clear();
        for (at, (clock, work)) in self.machine.clocks.iter_mut().zip(&self.work).enumerate() {
            let (domain, running) = (&self.machine.topology.domains()[at], self.ceilings[at]);
            let need = self.needs.running.cores[at];
            let spare = self.spare.ceiling(at, domain, !work.is_busy || need.is_none());
            let spare = spare.max(need.unwrap_or_default());
            // The longest lift looks for the power limit afresh.
            let limit = if self.schedule.kind() > Some(CONTROL) {
                LIFTED
            } else {
                clock.limit.max(running)
            };
            let capped = self.cap.as_ref().map_or(LIFTED, |cap| cap.limits[at].lifted(clock));
            let lifted = self.needs.dips.cores[at].unwrap_or(LIFTED).min(capped).min(limit);
            // To lift a clock that its task has just left would draw another there.
            let is_lifted = self.schedule.is_lifting() && work.is_busy && !self.spare.is_held[at];
            clock.set(if is_lifted { lifted } else { running.min(spare) });
            slowed += usize::from(work.is_busy && running != LIFTED);
            probed += usize::from(work.is_busy && running != lifted);
            plan.states.push(clock.state());
            plan.repeats
                .extend(clock.repeats_lift(&self.machine.calibrator).then_some(DomainId(at)));
            stuck = clock.stuck_for().map(|time| (&domain.cpus, time)).or(stuck);
        }
        self.spare.list_parked(&self.machine, &mut plan.parked);
        self.machine.calibrator.writes = probed;
        if let Some((cpus, time)) = stuck {
            let why = format!(
                "the clock of CPU {cpus} stayed slow for seconds after its ceiling was lifted"
            );
            self.stand_down(why, time * STAND_DOWN_PER_STUCK);
        }
        slowed > 0
    }

    fn set_uncores(&mut self, plan: &mut Plan) -> bool {
        let mut is_slowed = false;
        plan.uncores.clear();
        for (at, package) in self.machine.packages.iter_mut().enumerate() {
            let mut domains = self.machine.clocks.iter().zip(&self.work);
            let is_busy = domains.any(|(clock, work)| work.is_busy && clock.package == Some(at));
            let running = self.needs.running.uncores[at].filter(|_| is_busy).unwrap_or(LIFTED);
            let lifted = self.needs.dips.uncores[at].unwrap_or(LIFTED);
            is_slowed |= running != LIFTED;
            package.set(if self.schedule.is_lifting() { lifted } else { running });
            plan.uncores.push(package.ceiling.min(package.top));
        }
        is_slowed
    }

    fn plan_next_tick(&mut self, reading: &Reading, is_slowed: bool, plan: &mut Plan) {
        let is_slow =
            self.machine.clocks.iter().any(|clock| clock.is_slow()) || !plan.parked.is_empty();
        let is_watched =
            is_slow || (is_slowed && !self.schedule.is_lifting()) || !self.mover.moving.is_empty();
        let longest = if is_watched { self.timing.quantum } else { Seconds(f64::MAX) };
        let longest = self.cap.as_ref().map_or(longest, |cap| cap.period().min(longest));
        plan.next = self.schedule.next_tick(self.now, longest, &self.timing);
        let is_between = matches!(self.schedule.stage, Stage::Run | Stage::Hold);
        plan.power_alarm =
            self.cap.as_ref().filter(|_| is_between).and_then(|cap| cap.alarm(&self.machine));

        let is_comparing = self.schedule.is_comparing(self.now);
        let needs_samples =
            (is_slowed || is_comparing) && !self.roster.planned().all(Payer::is_seen_sparsely);
        let share = SAMPLING_SHARES[usize::from(!needs_samples)];
        let period = Seconds::from(reading.sample_cost.unwrap_or_default()) / share;
        let period = period.min(longest.min(self.timing.period) / LEAST_SAMPLES);
        let is_sparse = is_between && reading.counting && period > SAMPLE_PERIOD;
        plan.least_sample_period = is_sparse.then(|| period.into());

        let is_quiet = self.work.iter().all(|work| !work.is_busy && work.ran < WINDOW);
        let is_expected = || self.roster.planned().any(|payer| payer.share > 0.0);
        plan.resting = is_quiet && !is_watched && !is_comparing && !is_expected();
        self.light_cycles = if plan.resting { 0 } else { self.light_cycles };
    }
}
