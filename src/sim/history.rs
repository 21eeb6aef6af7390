//! One recorded task, and the job that would do its work again.

use std::time::Duration;

use seeker_core::Khz;

use crate::{Job, Phase, Work};

/// Paces this close are the same pace.
const SAME: f64 = 0.02;
/// Clocks must differ by this much to show what depends on them.
const APART: f64 = 0.08;
/// A kind of work explains a slice whose pace it predicts this closely.
const FIT: f64 = 0.15;
/// How many of the nearest changes of clock are consulted.
const KINDS: usize = 16;

/// A span of running at one pace.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub seconds: f64,
    instructions: f64,
    cycles: f64,
    /// The share of its time that scales with the clock, if the log says.
    core_share: Option<f64>,
    /// The state that its clock was set to, if one was.
    setting: Option<u16>,
    slept_before: Duration,
}

fn gap(a: f64, b: f64) -> f64 {
    (a / b).ln().abs()
}

impl Slice {
    pub fn new(run_time: Duration, instructions: u64, cycles: u64) -> Option<Self> {
        (!run_time.is_zero() && instructions > 0 && cycles > 0).then_some(Self {
            seconds: run_time.as_secs_f64(),
            instructions: instructions as f64,
            cycles: cycles as f64,
            core_share: None,
            setting: None,
            slept_before: Duration::ZERO,
        })
    }

    /// With the sensitivity that was estimated for it, at a top speed.
    pub fn estimated(self, estimate: Option<(f64, Khz)>) -> Self {
        let core_share = estimate.filter(|(sensitivity, _)| (0.0..=1.0).contains(sensitivity));
        let core_share = core_share.map(|(sensitivity, top)| {
            let core = sensitivity * top.hz() / 1e9 / self.ghz();
            core / (core + 1.0 - sensitivity)
        });
        Self { core_share, ..self }
    }

    pub fn set_to(self, setting: Option<u16>) -> Self {
        Self { setting, ..self }
    }

    fn ghz(&self) -> f64 {
        self.cycles / self.seconds / 1e9
    }

    fn cpi(&self) -> f64 {
        self.cycles / self.instructions
    }

    /// The work that takes just as long as this slice did, with this share of it in the core.
    fn work(&self, core_share: f64) -> Work {
        let cycles = self.cpi() * core_share.clamp(1e-6, 1.0);
        Work { cycles, stall_ns: (self.cpi() - cycles) / self.ghz() }
    }

    /// The one kind of work that both slices could be, if their clocks differ enough to tell.
    fn work_with(&self, next: &Self) -> Option<Work> {
        let stall_ns = (self.cpi() - next.cpi()) / (self.ghz() - next.ghz());
        let core_share = 1.0 - stall_ns * self.ghz() / self.cpi();
        // Anything further out is a change of phase.
        let plausible = (-0.1..=1.1).contains(&core_share);
        // A run time that is a little off also looks like a change of clock.
        let reset = self.setting.is_none() || self.setting != next.setting;
        (gap(self.ghz(), next.ghz()) > APART && plausible && reset).then(|| self.work(core_share))
    }

    fn cpi_of(&self, work: Work) -> f64 {
        work.cycles + work.stall_ns * self.ghz()
    }

    /// Its share in the core, by the median of the `kinds` of work that explain it.
    fn core_share_among(&self, kinds: &[Work]) -> Option<f64> {
        let fitting = kinds.iter().filter(|&&work| gap(self.cpi_of(work), self.cpi()) < FIT);
        let mut shares: Vec<_> = fitting.map(|&work| work.cycles / self.cpi_of(work)).collect();
        shares.sort_by(f64::total_cmp);
        shares.get(shares.len() / 2).copied()
    }
}

#[derive(Debug)]
pub struct History {
    pub name: String,
    slices: Vec<Slice>,
    start: Duration,
    end: Duration,
}

impl History {
    pub fn new(name: String) -> Self {
        Self { name, slices: Vec::new(), start: Duration::ZERO, end: Duration::ZERO }
    }

    /// Adds what it did up to `now`, on a CPU that was `busy` for so many seconds meanwhile.
    /// Returns false if that only lengthened its last slice.
    pub fn add(&mut self, now: Duration, mut slice: Slice, busy: f64) -> bool {
        let ran = Duration::try_from_secs_f64(slice.seconds).unwrap_or(Duration::MAX);
        let span = now - std::mem::replace(&mut self.end, now);
        let Some(last) = self.slices.last_mut() else {
            self.start = now.saturating_sub(ran);
            self.slices.push(slice);
            return true;
        };
        // On a full CPU it was queued rather than asleep, and the replay has a queue of its own.
        if busy < 0.9 * span.as_secs_f64() {
            slice.slept_before = span.saturating_sub(ran);
        }
        let alike = last.setting == slice.setting
            && gap(last.ghz(), slice.ghz()) < SAME
            && gap(last.cpi(), slice.cpi()) < SAME
            && (last.core_share.unwrap_or(2.0) - slice.core_share.unwrap_or(2.0)).abs() < SAME;
        if !alike || !slice.slept_before.is_zero() {
            self.slices.push(slice);
            return true;
        }
        last.seconds += slice.seconds;
        last.instructions += slice.instructions;
        last.cycles += slice.cycles;
        false
    }

    pub fn slices(&self) -> usize {
        self.slices.len()
    }

    pub fn start(&self) -> Duration {
        self.start
    }

    pub fn seconds(&self) -> f64 {
        self.slices.iter().map(|slice| slice.seconds).sum()
    }

    /// The job, in a run that began at `origin`, and the seconds whose sensitivity is known.
    pub fn job(&self, origin: Duration) -> (Job, f64) {
        let pairs = self.slices.windows(2).enumerate();
        let (places, kinds): (Vec<_>, Vec<_>) =
            pairs.filter_map(|(at, pair)| Some((at, pair[0].work_with(&pair[1])?))).unzip();
        let (mut phases, mut known) = (Vec::new(), 0.0);
        for (at, slice) in self.slices.iter().enumerate() {
            let first = places.partition_point(|&place| place < at).saturating_sub(KINDS / 2);
            let nearby = &kinds[first..kinds.len().min(first + KINDS)];
            let core_share = slice.core_share.or_else(|| slice.core_share_among(nearby));
            known += core_share.map_or(0.0, |_| slice.seconds);
            if !slice.slept_before.is_zero() {
                phases.push(Phase::Sleep(slice.slept_before));
            }
            phases.push(Phase::Counted(slice.work(core_share.unwrap_or(1.0)), slice.instructions));
        }
        let job =
            Job { passes: Some(1), start: self.start - origin, ..Job::new(&self.name, phases) };
        (job, known)
    }
}
