//! Moves through a cycle: the probe, the choice of steps, and the times of the ticks.
//!
//! ```text
//!  lifted  ┌─────────┬───────┐                                      ┌──
//!          │ settles │ probe │ settles │ flank │  quanta …  │ flank │
//!  slowed ─┘                 └──────────────────────────────────────┘
//! ```

use super::booking::settle;
use super::{Cycle, Governor};
use crate::budget::auditor::Arm;
use crate::budget::calendar::{BEAT, Beat};
use crate::budget::clock::{LIFTED, Pace};
use crate::budget::domain::DomainState;
use crate::budget::task::TaskState;
use crate::budget::team::Team;
use crate::budget::tuning::TUNING;
use crate::{CpuId, CpuSet, Plan, Reading, Seconds};

impl Governor {
    pub(super) fn advance(&mut self, reading: &Reading, plan: &mut Plan) {
        let age = Seconds::from(self.now - self.cycle.began);
        let early = TUNING.earliness;
        if self.fresh || self.now + early.into() >= self.cycle.ends {
            self.auditor.end_control(age, self.now, plan);
            self.end_cycle(age.max(TUNING.window), plan);
            self.begin_cycle(Beat::at(self.wall(reading) + early.into()), reading);
            self.gatherer.gather(reading, &self.topology, &self.listed, &self.tasks, plan);
            self.separator.review(reading, &self.topology, &self.listed, &self.tasks, plan);
            if !plan.moves.is_empty() && (self.gatherer.is_moving() || self.separator.is_moving()) {
                self.name_groups(plan);
            }
            return;
        }
        if age + early >= TUNING.window && self.domains.iter().any(|domain| domain.probing) {
            self.end_probes(age);
        }
        if self.cycle.is_control
            && self.auditor.arm.is_none()
            && age + early >= self.control_settling()
        {
            self.auditor.arm = Some(Arm::Control);
            self.domains.iter_mut().for_each(|domain| domain.probing = false);
        }
    }

    /// A move names a CPU by its number, and a domain by its number after those.
    fn name_groups(&self, plan: &mut Plan) {
        let (cpus, domains) = (0..self.topology.cpus().end() as u32, self.topology.domains());
        if plan.groups.len() != cpus.len() + domains.len() {
            let cpus = cpus.map(|cpu| CpuSet::from_iter([CpuId(cpu)]));
            plan.groups = cpus.chain(domains.iter().map(|domain| domain.cpus.clone())).collect();
        }
    }

    fn control_settling(&self) -> Seconds {
        self.calibrator.settling() + TUNING.control_settling
    }

    fn end_cycle(&mut self, length: Seconds, plan: &mut Plan) {
        let tick = self.tick();
        self.teams.fill(Team::default());
        for id in &self.listed {
            let task = &mut self.tasks[id.0];
            task.end_cycle(length, &mut self.teams[task.job.team()], &tick);
        }
        self.jobs.end_cycle(length, &self.listed, &mut self.tasks, &tick);
        self.settle_jobs(plan);
        self.listed.retain(|&id| {
            let task = &mut self.tasks[id.0];
            let charge = task.wait_for(&self.teams[task.job.team()], length, &tick);
            if charge.delay > Seconds::ZERO {
                settle(plan, id, charge, task, LIFTED);
            }
            task.listed
        });
        for domain in &mut self.domains {
            let background = domain.background((length / BEAT).max(1.0) as u32);
            domain
                .unplanned
                .iter_mut()
                .for_each(|work| work.end_cycle(background, length, self.now));
            domain.services.end_cycle(length, &domain.clock, self.now);
            // The cycle after a rest begins with the work, and may be too short to judge by.
            domain.busy = std::mem::take(&mut domain.ran) / length.max(BEAT);
        }
        self.find_leader();
        self.prices.power.age(length);
        self.bias.learn();
        if self.cycle.slowed {
            let busy: f64 = self.domains.iter().map(|domain| domain.busy).sum();
            self.calibrator.see_cycle(self.cycle.cost, busy);
            self.prices.overhead =
                self.calibrator.own_share() / busy.max(1.0) * self.prices.power.busy_share();
        } else {
            self.calibrator.see_watch(self.cycle.cost);
        }
        if let Err(why) = self.calibrator.review() {
            self.stand_down(why, Seconds::ZERO);
        }
        if let Some(loss) = self.auditor.take_loss() {
            let why =
                format!("the audit measured that governing cost {:.1} % more energy", 100.0 * loss);
            self.stand_down(why, Seconds::ZERO);
        }
    }

    fn begin_cycle(&mut self, beat: Beat, reading: &Reading) {
        let (stride, now) = (self.calibrator.stride(), self.now);
        let governs = self.standing_down().is_none();
        let is_busy =
            |domain: &DomainState| domain.busy >= TUNING.light_domain || domain.services.is_busy();
        self.light =
            if self.domains.iter().any(is_busy) { 0 } else { self.light.saturating_add(1) };
        let trusted = self.bias.share().is_none_or(|share| share < TUNING.notable_bias);
        let audits = self.settings.audit && self.light == 0 && reading.counting;
        let audits = audits && self.may_lift_for_long();
        let is_control = audits && self.auditor.begin_cycle(beat, stride, trusted, now);
        if !audits {
            self.auditor.skip(now);
        }
        for domain in &mut self.domains {
            domain.probing = governs && is_busy(domain) && now >= domain.blind_until;
            domain.need = (!domain.probing || is_control).then_some(LIFTED);
            domain.awaited = None;
            domain.needs_uncore = false;
            domain.only_serves = domain.probing && domain.services.is_busy();
        }
        self.packages.iter_mut().for_each(|package| package.step = <_>::default());
        self.spare_followers(beat, stride);
        if let Some(cap) = &mut self.cap {
            cap.begin_cycle(&mut self.domains, self.calibrator.probe());
        }
        let end = match is_control {
            true => beat.later(TUNING.control_beats),
            false if self.light > 0 => beat.later(self.light.min(TUNING.longest_doze)),
            false => beat.next(stride),
        };
        let ends = now + end.start().saturating_sub(self.wall(reading));
        self.cycle =
            Cycle { began: now, ends, draw: beat.draw(stride), is_control, ..Cycle::default() };
        self.prices.optimism = TUNING.least_optimism + TUNING.mean_optimism * beat.luck();
        self.cycles = self.cycles.wrapping_add(1);
        self.skip_probes();
    }

    /// Chooses a step at once for each domain on which a probe would measure nothing.
    fn skip_probes(&mut self) {
        let cpus = self.listed.iter().filter_map(|id| self.tasks[id.0].cpu());
        for id in cpus.filter_map(|cpu| self.topology.domain_of(cpu)) {
            self.domains[id.0].only_serves = false;
        }
        let tick = self.tick();
        for domain in self.domains.iter_mut().filter(|domain| domain.only_serves) {
            domain.end_probe(self.cycles, &mut self.prices, &tick);
        }
    }

    /// A follower's delay is not charged, so a clock that runs only followers is seldom probed.
    fn spare_followers(&mut self, beat: Beat, stride: u32) {
        let is_due = beat.draw(stride) < TUNING.follower_probes;
        for domain in &mut self.domains {
            domain.skips_probe = false;
        }
        let domain_of = |task: &TaskState| task.domain(&self.topology);
        let tasks = || self.listed.iter().map(|id| &self.tasks[id.0]);
        for id in tasks().filter(|task| task.follower().is_some()).filter_map(domain_of) {
            self.domains[id.0].skips_probe = !is_due && !self.domains[id.0].clock.is_lifted();
        }
        for id in tasks().filter(|task| task.follower().is_none()).filter_map(domain_of) {
            self.domains[id.0].skips_probe = false;
        }
    }

    /// Chooses a step for each domain whose probe, now `age` old, has seen enough.
    fn end_probes(&mut self, age: Seconds) {
        let (tick, settling) = (self.tick(), self.calibrator.settling());
        let (is_control, check) = (self.cycle.is_control, settling + self.bias.check_settling());
        let (mut held, left) = (0.0, (check - age).max(TUNING.window));
        for domain in &mut self.domains {
            let arrived =
                domain.clock.pace == Pace::Full || domain.clock.is_near_top || domain.skips_probe;
            domain.awaited = (!arrived && domain.ran > Seconds::ZERO).then_some(Seconds::ZERO);
        }
        for task in self.listed.iter().map(|id| &self.tasks[id.0]) {
            let Some(id) = task.domain(&self.topology) else {
                continue;
            };
            let domain = &mut self.domains[id.0];
            if domain.skips_probe {
                continue;
            }
            if task.awaits_probe(self.cycle.began) && age < settling + TUNING.longest_probe {
                domain.awaited.get_or_insert_default();
            } else if task.awaits_check()
                && !is_control
                && age < check + TUNING.longest_probe
                && domain.probing
                && domain.awaited != Some(check)
                && self.cap.as_mut().is_none_or(|cap| cap.grants_lift(id, domain, left, &mut held))
            {
                domain.awaited = Some(check);
            }
        }
        self.choose_uncores(&tick);
        let is_ready = |domain: &DomainState| domain.probing && domain.awaited.is_none();
        for id in &self.listed {
            let task = &mut self.tasks[id.0];
            let Some(id) = task.domain(&self.topology) else {
                continue;
            };
            let domain = &mut self.domains[id.0];
            if task.need.is_some() && is_ready(domain) {
                let need = task.choose(
                    self.teams[task.job.team()],
                    &mut self.prices,
                    &domain.clock,
                    &tick,
                );
                domain.demand(need);
            }
        }
        for domain in self.domains.iter_mut().filter(|domain| is_ready(domain)) {
            if domain.ran == Seconds::ZERO {
                domain.demand(LIFTED);
            }
            domain.end_probe(self.cycles, &mut self.prices, &tick);
        }
    }

    /// Sets the time of the next tick.
    pub(super) fn schedule(&mut self, plan: &mut Plan) {
        let left = Seconds::from(self.cycle.ends - self.now);
        let tick = self.tick();
        let for_services = |domain: &DomainState| domain.services.urgency(&domain.clock, &tick);
        let for_services = self.domains.iter().filter_map(for_services).reduce(Seconds::min);
        let urgent = self
            .domains
            .iter()
            .filter_map(|domain| domain.urgency(&self.calibrator))
            .reduce(Seconds::min);
        let slowed = self.domains.iter().any(|domain| !domain.clock.is_lifted());
        let is_rising =
            |domain: &DomainState| domain.clock.pace != Pace::Full && !domain.total.time.is_zero();
        let rising = self.domains.iter().any(is_rising);
        let in_control = self.auditor.arm == Some(Arm::Control);
        let to_flank = left - TUNING.window;
        let pause = match urgent {
            _ if in_control => left,
            _ if self.cycle.is_control => {
                let to_control = self.control_settling() - (self.now - self.cycle.began).into();
                urgent.map_or(to_control, |urgent| urgent.min(to_control))
            }
            _ if to_flank < TUNING.window / 2.0 => left,
            Some(urgent) => urgent.min(to_flank),
            None if slowed || rising || self.gatherer.is_moving() || self.separator.is_moving() => {
                to_flank / (to_flank / self.tick().quantum).ceil()
            }
            None => left,
        };
        let pause = for_services.filter(|_| !in_control).map_or(pause, |wait| wait.min(pause));
        let pause = match self.cap {
            // Equal parts, so that none is too short to read.
            Some(_) if pause > TUNING.cap_period => pause / (pause / TUNING.cap_period).ceil(),
            _ => pause,
        };
        self.cycle.measuring = match self.cap {
            // A cap changes steps all through a cycle, however long that is.
            Some(_) => self.domains.iter().any(|domain| domain.probing),
            None => urgent.is_some() || pause < TUNING.window * 2.0,
        };
        plan.next = self.now + pause.into();
        // Sparse samples would not tell a rank's work from its waiting.
        let is_sparse = in_control && !self.jobs.are_waiting;
        plan.least_sample_period = is_sparse.then(|| TUNING.control_sampling.into());
        let quiet = |domain: &DomainState| {
            !domain.probing && domain.ran.max(BEAT * domain.busy) < TUNING.background
        };
        plan.resting = self.listed.is_empty()
            && !slowed
            && !self.separator.is_moving()
            && self.domains.iter().all(quiet);
        if plan.resting {
            self.light = 0;
        }
    }
}
