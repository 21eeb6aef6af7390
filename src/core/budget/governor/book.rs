//! Attributes, measures and charges one reading.

use super::Governor;
use crate::budget::attribute::{Scene, Thread};
use crate::budget::calendar::BEAT;
use crate::budget::ledger::Charge;
use crate::budget::payer::{Kind, Run};
use crate::budget::schedule::{Role, Stage};
use crate::budget::setting::{LIFTED, delay_share};
use crate::budget::terms::{PLAIN_CAP_WEIGHT, Terms};
use crate::{Plan, Reading, Seconds, Task, TaskId};

impl Governor {
    pub(super) fn book(&mut self, reading: &Reading, plan: &mut Plan) {
        let (span, role) =
            (Seconds::from(reading.span), self.schedule.role(self.now, reading.span));
        self.follow_threads(reading, plan);
        let Self { machine, power, roster, settings, .. } = self;
        machine.observe(reading, &self.spare.siblings.parked, self.schedule.is_comparing(self.now));
        self.spare.siblings.follow(reading, machine);
        power.observe(reading, machine, role);
        machine.follow_limit(power.counter.watts, power.top_watts.value, span);
        self.cap
            .iter_mut()
            .for_each(|cap| cap.observe(reading, machine, &power.counter, &self.timing));

        let (spare, is_dense) = (&self.spare.is_held[..], plan.least_sample_period.is_none());
        self.attribution.attribute(roster, Scene { reading, settings, machine, spare, is_dense });
        self.auditor.add(self.attribution.unknown, false);
        self.charge(reading, role);
        for &(sample, id) in &self.attribution.pooled {
            let (payer, task) = (&mut self.roster[id], reading.samples[sample].task);
            payer.thread = Some(task);
            plan.settlements.push(payer.settlement(task, self.work[payer.domain.0].granted));
        }
        self.note_work(span);
    }

    fn charge(&mut self, reading: &Reading, role: Role) {
        let own = Seconds(reading.cpus.iter().map(|load| load.own.as_secs_f64()).sum());
        // Between probes, seeker's cost follows the time, and no longer cycle would spread it out.
        let probing = f64::from(!matches!(role.stage, Stage::Run | Stage::Hold));
        self.cycle.cost.time += own * probing;
        self.cycle.idle_own += own;
        for run @ &Run { payer, domain, times, .. } in &self.attribution.runs {
            let payer = &mut self.roster[payer];
            payer.run(run, reading, &self.machine.clocks[domain.0], role);
            let Terms { budget, has_budget, .. } = payer.terms;
            let budget = if has_budget { budget.fraction() } else { PLAIN_CAP_WEIGHT };
            // A thread's first cycle says nothing of what later ones cost.
            let displaced = if payer.is_planned { times.displaced } else { Seconds::ZERO };
            self.cycle.idle_own += -displaced;
            self.cycle.cost.payback +=
                displaced * if budget > 0.0 { probing / budget } else { 0.0 };
        }
    }

    fn follow_threads(&mut self, reading: &Reading, plan: &mut Plan) {
        let roster = &mut self.roster;
        roster.threads.resize(reading.tasks.end().max(roster.threads.len()), Thread::default());
        for &task in reading.tasks.departed() {
            let Some(id) = std::mem::take(&mut roster.threads[task.0]).payer else { continue };
            roster[id].depart();
            roster[id].file(&mut self.auditor);
            plan.settlements.push(roster[id].settlement(task, LIFTED));
            roster.dismiss(id);
        }
        let mut is_looser = false;
        let describe = |(id, task): (TaskId, &Task)| {
            let (terms, thread) = (Terms::of(task, &self.settings), &mut roster.threads[id.0]);
            is_looser |= thread.terms.is_strict && terms.budget.is_looser_than(thread.terms.budget);
            (thread.terms, thread.is_movable) = (terms, task.movable);
            thread.payer.into_iter().for_each(|payer| roster[payer].set_terms(terms));
        };
        match self.is_fresh {
            true => reading.tasks.iter().for_each(describe),
            false => reading.tasks.described().for_each(describe),
        }
        // The rule that a clock was looking after may be gone.
        if is_looser {
            roster.clear_pools(|pool| pool.terms.is_strict);
        }
    }

    fn note_work(&mut self, span: Seconds) {
        let (mut is_slowed, mut is_blind) = (false, false);
        for (work, pace) in self.work.iter_mut().zip(self.machine.clocks.iter().map(|it| &it.pace))
        {
            work.ran += span * pace.busy;
            work.blind_until =
                if pace.is_blind { self.now + BEAT.into() } else { work.blind_until };
            is_slowed |= work.is_busy && pace.charged.worst() > 0.0;
            is_blind |= pace.is_blind;
        }
        self.schedule.slowed += span * f64::from(is_slowed);
        self.schedule.unslowed = (self.schedule.unslowed + span) * f64::from(!is_slowed);
        // Where the counters missed some of the reading, the payers are taken to have run as usual.
        if is_blind {
            self.roster.each_planned(|payer| {
                let (pace, time) = (self.machine.clocks[payer.domain.0].pace, span * payer.share);
                if pace.is_blind && pace.charged.worst() > 0.0 && payer.kind != Kind::Brief {
                    payer.book_worst(Charge {
                        time,
                        delay: time * delay_share(pace.charged.worst()),
                    });
                }
            });
        }
    }
}
