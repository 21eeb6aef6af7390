//! The audit: a randomised experiment on the policy itself.
//!
//! At moments that the calendar picks at random, every clock is lifted for a *control span*, in
//! which seeker does not tick and samples rarely. It forms a pair with the governed span just before
//! it. A task's work is its instructions over its mean rate in both spans, so the work of unlike
//! tasks can be added. Work per second and energy per unit of work then compare the two.
//! A rank's time includes its waiting and its instructions do not, so its rate is its job's.

use std::time::Duration;

use super::calendar::{BEAT, Beat};
use super::tuning::TUNING;
use crate::{Moment, Pair, Pairs, Plan, Progress, Reading, Sample, Seconds, TaskId, Watts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    Governed,
    Control,
}

/// What some work did in each arm.
#[derive(Clone, Copy, Debug, Default)]
struct Work {
    time: [Seconds; 2],
    instructions: [f64; 2],
    /// The rank whose pace it follows. It runs ahead in a control span, and its job does not.
    follows: Option<TaskId>,
}

impl Work {
    fn add(&mut self, arm: Arm, time: Duration, instructions: f64) {
        self.time[arm as usize] += time.into();
        self.instructions[arm as usize] += instructions;
    }

    fn absorb(&mut self, other: Self) {
        for arm in 0..2 {
            self.time[arm] += other.time[arm];
            self.instructions[arm] += other.instructions[arm];
        }
    }

    /// Its work in each arm, in seconds at its mean rate.
    fn done(&self) -> [Seconds; 2] {
        let all = self.instructions[0] + self.instructions[1];
        self.instructions.map(|part| (self.time[0] + self.time[1]) * (part / all.max(1.0)))
    }

    fn is_in_both(&self) -> bool {
        self.time.iter().all(|&time| time >= TUNING.window)
            && self.instructions[Arm::Governed as usize] > 0.0
    }

    /// The governed span stands for `scale` times its length, of which a share `control` was a
    /// control span, and so not slowed.
    fn progress(&self, scale: f64, control: f64) -> Progress {
        let done = self.done();
        let at_control_rate = self.time[0] * (done[1] / self.time[1]);
        Progress {
            governed: (done[0] * (1.0 - control) + at_control_rate * control).0 * scale,
            control: at_control_rate.0 * scale,
        }
    }
}

#[derive(Debug, Default)]
pub struct Auditor {
    /// What the next reading belongs to.
    pub arm: Option<Arm>,
    /// The beat of the next control span.
    due: Option<Beat>,
    /// Since when no pair has stood for the run.
    unaudited_since: Moment,
    tasks: Vec<Work>,
    seen: Vec<TaskId>,
    /// All work that is not in `tasks`.
    rest: Work,
    length: [Seconds; 2],
    joules: [Option<f64>; 2],
    /// The pairs since the policy last stood down. Older ones fade.
    recent: Pairs,
}

impl Auditor {
    /// Decides what the cycle that begins at `beat` is for. Returns true for a control span.
    pub fn begin_cycle(&mut self, beat: Beat, stride: u32, trusted: bool, now: Moment) -> bool {
        let settled = trusted && self.recent.count >= TUNING.trusted_pairs;
        let period = if settled { TUNING.rare_audit } else { TUNING.frequent_audit };
        let period = period.max(stride * TUNING.least_audit_cycles);
        let next = |after: Beat| {
            let control = after.control(period, stride);
            if control > after { control } else { after.later(period).control(period, stride) }
        };
        // A wall clock that was set back must not put the next one off.
        let due =
            self.due.filter(|&due| due <= beat.later(4 * period)).unwrap_or_else(|| next(beat));
        let was_recording = self.arm == Some(Arm::Governed);
        if beat >= due {
            self.due = Some(next(beat.later(TUNING.control_beats)));
            self.arm = None;
            return was_recording;
        }
        self.due = Some(due);
        if !was_recording && beat.later(TUNING.governed_beats.max(stride)) >= due {
            self.clear();
            self.arm = Some(Arm::Governed);
            self.unaudited_since = self
                .unaudited_since
                .max(Moment(now.0.saturating_sub((BEAT * f64::from(2 * period)).into())));
        }
        false
    }

    /// Drops the pair in hand, and lets no later one stand for the time up to `now`.
    pub fn skip(&mut self, now: Moment) {
        self.arm = None;
        self.unaudited_since = now;
    }

    fn clear(&mut self) {
        self.seen.drain(..).for_each(|id| self.tasks[id.0] = Work::default());
        self.rest = Work::default();
        self.length = Default::default();
        self.joules = [Some(0.0); 2];
    }

    pub fn enter(&mut self, reading: &Reading, platform: Watts) {
        self.tasks.resize(reading.tasks.end().max(self.tasks.len()), Work::default());
        self.seen.reserve(self.tasks.len().saturating_sub(self.seen.len()));
        for id in reading.tasks.departed() {
            self.rest.absorb(std::mem::take(&mut self.tasks[id.0]));
        }
        let Some(arm) = self.arm else { return };
        for work in &reading.untracked {
            self.rest.add(arm, work.total.time, work.total.instructions as f64);
        }
        self.length[arm as usize] += reading.span.into();
        // A slow meter says nothing of a control span, which is shorter than its step.
        let energy = reading.energy.filter(|_| reading.energy_step.is_zero());
        let used = energy.map(|energy| (energy + platform * reading.span).0);
        let joules = &mut self.joules[arm as usize];
        *joules = joules.zip(used).map(|(before, used)| before + used);
    }

    /// Takes in a sample of that reading, which did this many useful `instructions`.
    pub fn add(&mut self, sample: &Sample, instructions: f64, follows: Option<TaskId>) {
        let Some(arm) = self.arm else { return };
        let work = &mut self.tasks[sample.task.0];
        if work.time == [Seconds::ZERO; 2] {
            self.seen.push(sample.task);
        }
        work.add(arm, sample.total.time, instructions);
        work.follows = follows.or(work.follows);
    }

    /// Counts time in which seeker ran in a task's place as that task's.
    pub fn displace(&mut self, task: TaskId, time: Seconds) {
        if let Some(arm) = self.arm {
            self.tasks[task.0].time[arm as usize] += time;
        }
    }

    /// Ends a control span that had been `lifted` for so long, and puts its pair in the plan.
    pub fn end_control(&mut self, lifted: Seconds, now: Moment, plan: &mut Plan) {
        if self.arm.take_if(|arm| *arm == Arm::Control).is_none() {
            return;
        }
        let stands_for = Seconds::from(now - std::mem::replace(&mut self.unaudited_since, now));
        let (scale, control) = (stands_for / self.length[0], (lifted / stands_for).min(1.0));
        let (mut all, mut done) = (Progress::default(), [Seconds::ZERO; 2]);
        let mut count = |work: &Work| {
            done = [0, 1].map(|arm| done[arm] + work.done()[arm]);
            work.is_in_both()
                .then(|| work.progress(scale, control))
                .inspect(|&progress| all += progress)
        };
        for id in &self.seen {
            let lead = self.tasks[id.0].follows.map(|critical| self.tasks[critical.0]);
            if let Some(lead) = lead.filter(Work::is_in_both) {
                let work = &mut self.tasks[id.0];
                work.instructions =
                    [0, 1].map(|arm| lead.instructions[arm] * (work.time[arm] / lead.time[arm]));
            }
        }
        for id in self.seen.drain(..) {
            let work = std::mem::take(&mut self.tasks[id.0]);
            match work.is_in_both() {
                true => plan.progress.extend(count(&work).map(|progress| (id, progress))),
                false => self.rest.absorb(work),
            }
        }
        count(&self.rest);
        if all.control == 0.0 {
            return;
        }
        let per_work =
            |arm: usize| Some(self.joules[arm]? / done[arm].0).filter(|&joules| joules > 0.0);
        let energy = per_work(0)
            .zip(per_work(1))
            .map(|(governed, free)| governed / free * (1.0 - control) + control);
        plan.pair = Some(Pair { progress: all, energy });
        self.recent.energy.fade(TUNING.audit_memory);
        self.recent += all.pair(energy);
    }

    /// The share by which governing surely costs energy, if it does. The evidence is then used up.
    pub fn take_loss(&mut self) -> Option<f64> {
        let loss = -self.recent.audit().saving.filter(|saving| saving.high < 0.0)?.mean;
        self.recent = Pairs::default();
        Some(loss)
    }
}
