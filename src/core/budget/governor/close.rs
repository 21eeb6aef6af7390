//! Ends a cycle: settles the accounts by its lift, and reports them.

use super::{Cycle, Governor};
use crate::budget::calendar::{BEAT, LIFT_MEMORY, WINDOW};
use crate::budget::choose::{LEAST_SERVICE_LOAD, allowed_for_service};
use crate::budget::measure::revise_own;
use crate::budget::payer::{BUSY_SHARE, Kind};
use crate::budget::schedule::Due;
use crate::{Joules, Plan, Reading, Seconds};

impl Governor {
    pub(super) fn compare_long_lift(&mut self, due: Due) {
        if let Some((kind, gap)) = due.compare {
            self.roster.each_active(|_, payer| {
                let is_measured = payer.response.is_known();
                self.auditor.see(kind, &payer.windows, is_measured);
                let own = payer.windows.late(payer.late.expected(kind)).filter(|_| is_measured);
                own.into_iter().for_each(|comparison| payer.late.add(kind, comparison));
            });
            let power = self.power.compare_long(kind, gap, self.auditor.power.expected(kind));
            self.auditor.end_lift(kind, power);
            self.revise_late();
        }
        if due.compare.is_some() || due.discard {
            self.power.windows = Default::default();
            self.roster
                .payers
                .iter_mut()
                .for_each(|payer| payer.windows.parts = Default::default());
        }
    }

    pub(super) fn revise_late(&mut self) {
        revise_own(&mut self.roster.late, &self.auditor.late);
        self.roster.each_active(|_, payer| payer.revise_late(&self.auditor.late));
    }

    pub(super) fn close(&mut self, reading: &Reading, due: Due, plan: &mut Plan) {
        let next = Cycle { began: self.now, ..Cycle::default() };
        let Cycle { began, cost, idle_own } = std::mem::replace(&mut self.cycle, next);
        let (length, timing) = (Seconds::from(self.now - began).max(WINDOW), self.timing);
        self.roster.each_active(|_, payer| payer.end_cycle(length, &timing));
        self.roster.review(length, self.now);
        self.jobs.close(length, &mut self.roster, &self.machine, &timing);
        self.roster.each_active(|_, payer| {
            if payer.kind == Kind::Brief {
                payer.settle_unmeasured();
            }
            if payer.terms.is_service() {
                payer.account.set_budget(allowed_for_service(payer) + payer.overhead.value);
            }
            // Delay that it asked for is not held against it. Nor is a cap's, or that of earlier
            // processes, beyond the debt that stops the budget from adding to it.
            let is_forgiven =
                payer.kind == Kind::Brief || payer.capped_cycles > 0 || payer.terms.is_waived();
            let most_debt = is_forgiven.then_some(timing.quantum * 2.0);
            payer.account.limit(most_debt, timing.most_savings(payer.wish.reserve));
            payer.file(&mut self.auditor);
            if let Kind::Thread(task) = payer.kind {
                plan.settlements.push(payer.settlement(task, self.work[payer.domain.0].granted));
            }
        });
        self.roster.retire();

        let spared = self.power.close(length, idle_own.max(Seconds::ZERO), reading);
        let (pairs, saved) = self.auditor.close(length, spared);
        plan.saved = reading.counting.then_some(Joules(saved.saved.mean));
        plan.audit = Some((pairs, saved));
        self.review_work(length);
        let is_steady = self
            .roster
            .planned()
            .all(|it| it.is_seen_sparsely() && f64::from(it.response.probes) > LIFT_MEMORY);
        let (calibrator, busy) = (&mut self.machine.calibrator, self.power.busy.value);
        let too_dear =
            due.probed.then(|| calibrator.see_cycle(cost, busy, is_steady).err()).flatten();
        // A loss is looked for once a pair, since a run's first moments are all trial and error.
        let is_judged = self.settings.audit && pairs.count > 0;
        let loss = is_judged.then(|| self.auditor.take_loss()).flatten().map(|it| 100.0 * it);
        let loss =
            loss.map(|it| format!("the audit measured that governing cost {it:.1} % more energy"));
        too_dear.or(loss).into_iter().for_each(|why| self.stand_down(why, Seconds::ZERO));
        self.mover.review(reading, &self.roster, &self.machine, plan);
    }

    fn review_work(&mut self, length: Seconds) {
        for work in &mut self.work {
            // The cycle after a rest begins with the work, and may be too short to judge by.
            let busy = std::mem::take(&mut work.ran) / length.max(BEAT);
            work.busy.add(busy, length.0, BEAT.0 * 4.0);
            work.is_busy = busy >= BUSY_SHARE;
        }
        for payer in self.roster.planned() {
            let work = &mut self.work[payer.domain.0];
            work.is_busy |= payer.terms.is_service() && work.busy.value >= LEAST_SERVICE_LOAD;
        }
        let is_light = !self.work.iter().any(|work| work.is_busy);
        self.light_cycles = if is_light { self.light_cycles.saturating_add(1) } else { 0 };
    }
}
