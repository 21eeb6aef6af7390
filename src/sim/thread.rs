//! One task's progress through its phases, and the truth about it.

use std::sync::Arc;

use fastrand::Rng;
use seeker_core::{CpuSet, Khz};

use crate::clock::CpuSpeed;
use crate::counters::ExactCounts;
use crate::requests::Request;
use crate::{Both, Grid, Job, Nanos, Phase, Work, nanos};

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// Not born yet, or waiting to be replaced by a new process.
    Absent,
    Until(Work, Nanos),
    /// With this many instructions left.
    Counting(Work, f64),
    /// The same, in the runtime's own work before a barrier.
    Exchanging(Work, f64),
    Sleeping(Nanos),
    Spinning,
    /// A service's worker, with no request in hand.
    BetweenRequests,
}

/// Totals over every process that has had a thread's place.
#[derive(Default)]
pub struct Truth {
    /// Its time on a CPU, with the time that the daemon kept it from one.
    pub run: Nanos,
    pub base: f64,
    pub instructions: f64,
    pub cycles: f64,
    pub passes: u64,
    pub moves: u64,
    /// The time spent at each speed, slowest first.
    pub speeds: Vec<(Khz, Nanos)>,
    pub work_at_points: Vec<f64>,
    pub base_joules: f64,
    pub ended: Option<Nanos>,
}

/// The start of a rank's work or of its wait.
#[derive(Clone, Copy, Default)]
pub struct Leg {
    /// When that was, and when it would have been with no daemon.
    pub at: Nanos,
    pub base_at: f64,
    /// Its [`Truth::run`] and [`Truth::base`] then, and its sleep since.
    pub run: Nanos,
    pub base: f64,
    pub slept: Nanos,
    /// The share of the leg before for which it had a CPU, while it was awake.
    pub share: f64,
}

/// One copy of a job. A respawned process takes over its predecessor's, so churn costs no memory.
pub struct Thread {
    pub job: usize,
    rank: usize,
    /// How many processes have had this place.
    pub life: u64,
    pub allowed: Arc<CpuSet>,
    /// What seeker has narrowed `allowed` to. Empty if it has not.
    pub narrowed: CpuSet,
    /// The position of the CPU that it is on, or last was.
    pub cpu: usize,
    pub queued: bool,
    pub activity: Activity,
    /// This process's running time.
    pub age: Nanos,
    /// The barriers that it has reached, and when it would have reached the last two with no daemon.
    pub arrivals: u64,
    pub base_arrivals: [f64; 2],
    /// Where it stood when it last reached a barrier or left one.
    pub leg: Leg,
    pub truth: Truth,
    /// The one that it is serving.
    pub request: Option<Request>,
    /// Its base time without its spinning, which is its place in a rhythm.
    worked: f64,
    next_phase: usize,
    passes: u64,
    /// Its own, so that its phases are the same under every policy.
    rng: Rng,
}

impl Thread {
    pub fn new(job: usize, rank: usize, allowed: Arc<CpuSet>, rng: Rng) -> Self {
        Self {
            job,
            rank,
            life: 0,
            narrowed: CpuSet::default(),
            allowed,
            cpu: 0,
            queued: false,
            activity: Activity::Absent,
            age: 0,
            arrivals: 0,
            base_arrivals: [0.0; 2],
            leg: Leg::default(),
            truth: Truth::default(),
            request: None,
            worked: 0.0,
            next_phase: 0,
            passes: 0,
            rng,
        }
    }

    pub fn mask(&self) -> &CpuSet {
        if self.narrowed.is_empty() { &self.allowed } else { &self.narrowed }
    }

    /// What it is doing, unless that is waiting.
    pub fn work(&self) -> Option<Work> {
        match self.activity {
            Activity::Until(work, _)
            | Activity::Counting(work, _)
            | Activity::Exchanging(work, _) => Some(work),
            _ => None,
        }
    }

    /// The measurements of the phase that it is in, if that has its own.
    pub fn grid<'a>(&self, job: &'a Job) -> Option<&'a Grid> {
        job.grids.get(self.next_phase.checked_sub(1)?).map(Arc::as_ref)
    }

    /// Begins a leg, which with no daemon would have begun at `base_at`.
    pub fn begin_leg(&mut self, now: Nanos, base_at: f64) {
        let (Truth { run, base, .. }, share) = (&self.truth, self.share_of_cpu(now));
        self.leg = Leg { at: now, base_at, run: *run, base: *base, slept: 0, share };
    }

    /// The share of this leg for which it has had a CPU, while it was awake.
    pub fn share_of_cpu(&self, now: Nanos) -> f64 {
        let awake = (now - self.leg.at).saturating_sub(self.leg.slept);
        if awake == 0 {
            self.leg.share
        } else {
            (self.truth.run - self.leg.run) as f64 / awake as f64
        }
    }

    pub fn is_in_runtime(&self) -> bool {
        matches!(self.activity, Activity::Exchanging(..) | Activity::Spinning)
    }

    pub fn spawn(&mut self, job: &Job, now: Nanos) {
        self.life += 1;
        self.narrowed.clear();
        (self.age, self.next_phase, self.passes, self.truth.ended) = (0, 0, 0, None);
        self.begin_leg(now, self.leg.base_at + (now - self.leg.at) as f64);
        self.begin_pass(job, now);
    }

    fn begin_pass(&mut self, job: &Job, now: Nanos) {
        match job.requests {
            Some(_) => self.activity = Activity::BetweenRequests,
            None => self.begin_phase(job, now),
        }
    }

    pub fn begin_request(&mut self, request: Request, job: &Job, now: Nanos) {
        self.request = Some(request);
        self.begin_phase(job, now);
    }

    /// Moves on from any phase that is over, and says whether there was one.
    pub fn move_on(&mut self, job: &Job, now: Nanos) -> bool {
        let ended = match self.activity {
            Activity::Until(_, end) | Activity::Sleeping(end) if end <= now => end,
            Activity::Counting(_, left) | Activity::Exchanging(_, left) if left < 0.5 => now,
            _ => return false,
        };
        if self.next_phase < job.phases.len() {
            self.begin_phase(job, ended);
        } else if job.barrier {
            let left = job.ranks.runtime_cycles * job.ranks.spin_ipc;
            self.activity = match left >= 1.0 && !self.is_in_runtime() {
                true => Activity::Exchanging(job.ranks.spin(), left),
                false => Activity::Spinning,
            };
        } else {
            self.end_pass(job, ended);
        }
        true
    }

    pub fn end_pass(&mut self, job: &Job, now: Nanos) {
        self.passes += 1;
        self.truth.passes += 1;
        self.next_phase = 0;
        if job.passes.is_some_and(|passes| self.passes >= passes) {
            (self.activity, self.truth.ended) = (Activity::Absent, Some(now));
        } else {
            self.begin_pass(job, now);
        }
    }

    fn begin_phase(&mut self, job: &Job, now: Nanos) {
        let load = job.ranks.load(self.rank, self.passes);
        let size = load * self.request.map_or(1.0, |request| request.size);
        let scale = size * (1.0 + job.jitter * (2.0 * self.rng.f64() - 1.0));
        // Never empty, or time would stand still.
        let end = |span| now.saturating_add(((nanos(span) as f64 * scale) as Nanos).max(1));
        self.activity = match job.phases[self.next_phase] {
            Phase::Timed(work, span) => Activity::Until(work, end(span)),
            Phase::Counted(work, count) => Activity::Counting(work, (count * scale).max(1.0)),
            Phase::Sleep(span) => Activity::Sleeping(end(span)),
        };
        if let Activity::Sleeping(end) = self.activity {
            self.leg.slept += end - now;
        }
        self.next_phase += 1;
    }

    /// When its phase would end if it ran for this `share` of the time from `now` on.
    pub fn due(&self, now: Nanos, share: f64, pace: CpuSpeed) -> Nanos {
        match self.activity {
            Activity::Until(_, end) => end.max(now),
            Activity::Counting(work, left) | Activity::Exchanging(work, left) => now
                .saturating_add((left * pace.nanos_per_instruction(work) / share).ceil() as Nanos),
            Activity::Spinning => Nanos::MAX,
            Activity::Absent | Activity::Sleeping(_) | Activity::BetweenRequests => now,
        }
    }

    /// Runs for `time`, within one phase, and waits for the daemon for `displaced`.
    pub fn run(
        &mut self,
        time: Nanos,
        displaced: Nanos,
        job: &Job,
        paces: Both<CpuSpeed>,
    ) -> ExactCounts {
        let Both { actual: pace, base } = paces;
        let work = self.work();
        let mut instructions =
            time as f64 / pace.nanos_per_instruction(work.unwrap_or(job.ranks.spin()));
        let cycles = time as f64 * pace.speed.hz() / 1e9;
        if let Activity::Counting(_, left) | Activity::Exchanging(_, left) = &mut self.activity {
            *left -= instructions;
        }
        // Spinning is not work: its base time is settled when the barrier opens.
        if let Some(work) = work {
            let done = instructions * base.nanos_per_instruction(work);
            self.credit(done, base.watts_for(work));
            if let Some(point) = pace.point {
                let all = &mut self.truth.work_at_points;
                all.resize(all.len().max(point + 1), 0.0);
                all[point] += done / 1e9;
            }
            if let Some(rhythm) = job.rhythm.as_ref().filter(|_| done > 0.0) {
                let [from, to] =
                    [self.worked, self.worked + done].map(|it| rhythm.instructions(it / 1e9));
                instructions *= (to - from) * 1e9 / done;
            }
            self.worked += done;
        }
        self.age += time;
        let truth = &mut self.truth;
        truth.run += time + displaced;
        truth.instructions += instructions;
        truth.cycles += cycles;
        match truth.speeds.binary_search_by_key(&pace.step, |&(speed, _)| speed) {
            Ok(at) => truth.speeds[at].1 += time + displaced,
            Err(at) => truth.speeds.insert(at, (pace.step, time + displaced)),
        }
        ExactCounts { time, instructions, cycles }
    }

    /// Adds time that it would have run without seeker, and what it would have drawn.
    pub fn credit(&mut self, time: f64, watts: f64) {
        self.truth.base += time;
        self.truth.base_joules += watts * time / 1e9;
    }
}
