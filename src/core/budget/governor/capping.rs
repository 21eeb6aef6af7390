//! Where the power cap meets the rest of the policy.

use std::time::Duration;

use super::Governor;
use crate::budget::calendar::BEAT;
use crate::budget::cap::{Cap, Claim};
use crate::budget::promise::Charge;
use crate::budget::task::Terms;
use crate::budget::team::TEAMS;
use crate::budget::tuning::TUNING;
use crate::{DomainId, Plan, Reading, Seconds, Watts};

/// The time between two jobs' calendars. It spreads the probes of 256 jobs evenly over a beat, and
/// their control spans over 11 s. Like the calendar's numbers, it is the same on every node.
const STAGGER: Duration = Duration::from_micros(43_672);

impl Governor {
    pub(super) fn set_cap(&mut self, watts: Option<Watts>) {
        self.settings.power_cap = watts;
        match (&mut self.cap, watts) {
            (Some(cap), Some(watts)) => cap.set(watts),
            (cap, _) => *cap = watts.map(|watts| Cap::new(watts, self.domains.len())),
        }
    }

    /// Whether the cap leaves room for a long lift of every clock at once.
    pub(super) fn may_lift_for_long(&self) -> bool {
        self.cap.as_ref().is_none_or(Cap::allows_long_lifts)
    }

    /// The time by which the calendar runs. Under a cap each job has its own, or a whole cluster
    /// would lift its clocks at once.
    pub(super) fn wall(&self, reading: &Reading) -> Duration {
        reading.wall + self.cap.as_ref().map_or(Duration::ZERO, |_| STAGGER * self.leader as u32)
    }

    /// Tells the cap of a reading: its power, and who ran where.
    pub(super) fn book_cap(&mut self, reading: &Reading, plan: &Plan) {
        let Some(cap) = &mut self.cap else { return };
        cap.observe(reading, &self.domains);
        let usual = match self.settings.has_default {
            true => self.settings.max_slowdown.fraction(),
            false => TUNING.cap_plain_budget,
        };
        let budget = |terms, own| if terms == Terms::Unbudgeted { usual } else { own };
        for settlement in &plan.settlements {
            let task = &mut self.tasks[settlement.task.0];
            let (time, delay) = (settlement.time.into(), Seconds(settlement.delay_seconds));
            let asked = cap.slowdown(budget(task.terms, task.account.budget()));
            let asked = cap.as_probed(asked, task.curve.fitted().value.min(1.0));
            task.cap_share.book(Charge { time, delay }, asked);
        }
        let tracked = reading.samples.iter().map(|sample| {
            let task = &self.tasks[sample.task.0];
            let budget = budget(task.terms, task.account.budget());
            let known = BEAT * task.share >= TUNING.background;
            let state = known.then(|| (task.cap_share, task.curve.fitted().value));
            (sample.cpu, sample.total.time, budget, state)
        });
        let untracked = reading.untracked.iter().map(|work| {
            (work.cpu, work.total.time, work.budget.map_or(usual, |own| own.fraction()), None)
        });
        for (cpu, time, budget, state) in tracked.chain(untracked) {
            let Some(id) = self.topology.domain_of(cpu) else { continue };
            let (asked, limit) = (cap.slowdown(budget), cap.limit(id));
            if let Some((share, sensitivity)) = state {
                limit.claim(share.claim(budget, sensitivity, asked));
                continue;
            }
            limit.brief += time.into();
            let background = self.domains[id.0].background(self.calibrator.stride());
            if budget < usual || limit.brief > background {
                limit.claim(Claim::new(budget, 1.0));
            }
        }
        for id in (0..self.domains.len()).map(DomainId) {
            cap.limit(id).usual = Claim::new(usual, 1.0);
        }
    }

    /// Follows the calendar of the job that runs most here.
    pub(super) fn find_leader(&mut self) {
        if self.cap.is_none() {
            return;
        }
        let mut running = [0.0; TEAMS];
        for task in self.listed.iter().map(|id| &self.tasks[id.0]) {
            running[task.job.team()] += task.share;
        }
        let most = (0..TEAMS).max_by(|&a, &b| running[a].total_cmp(&running[b])).unwrap_or(0);
        if running[most] > running[self.leader] + TUNING.leader_margin {
            self.leader = most;
        }
    }

    /// Ends the lifts that the cap cannot afford, and chooses its ceilings. `changed` is whether
    /// the budgets' own have just changed.
    pub(super) fn regulate(&mut self, changed: bool) {
        let Some(cap) = &mut self.cap else { return };
        if !cap.allows_lifts() {
            let probing = self.domains.iter_mut().filter(|domain| domain.probing);
            probing.for_each(|domain| domain.call_off_probe());
        }
        // A probe, and the slow window before it, must be steady.
        let is_flank = Seconds::from(self.cycle.ends - self.now) < TUNING.window * 2.0;
        if !is_flank && !self.domains.iter().any(|domain| domain.probing) {
            cap.regulate(&self.domains, changed);
        }
        if cap.is_pressing() {
            self.cycle.is_control = false;
            self.auditor.skip(self.now);
        }
        for id in &self.listed {
            let task = &mut self.tasks[id.0];
            let Some(id) = task.domain(&self.topology) else { continue };
            let domain = &self.domains[id.0];
            if cap.ceiling(id.0, domain) < domain.granted {
                task.cap_share.hold();
            }
        }
    }
}
