//! The instructions that the whole machine retires, and the share of them that only waits.
//!
//! A sample comes after each so many instructions, so the share of the samples that land in waiting
//! is that share, whatever the speeds. It takes one counter of each CPU, and never the reference
//! cycles', which a daemon beside it may need.

use std::io;
use std::time::{Duration, Instant};

use seeker_core::{CpuSet, Moment};

use super::group::{EventSet, Group, Lead};
use super::records::{Record, Values};
use super::{Events, Spot, Thread};
use crate::runtimes::{Place, Runtimes, Waits};

/// Some hundreds of samples a second from a busy CPU.
const INSTRUCTIONS_PER_SAMPLE: u64 = 10_000_000;
/// The running that a sample is taken for, in pacing the reads of a process's code.
const TIME_PER_SAMPLE: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub instructions: f64,
    /// The part of them that was waiting. `None` if the counters cannot sample.
    pub waiting: Option<f64>,
}

struct Cpu {
    group: Group,
    last: Values,
    samples: u64,
    waits: u64,
}

pub struct WorkCounter {
    cpus: Vec<Cpu>,
    can_sample: bool,
    runtimes: Runtimes,
    start: Instant,
}

impl WorkCounter {
    /// How often to call [`Self::keep_up`].
    pub const PACE: Duration = Duration::from_millis(100);

    /// Threads also wait in the `libraries` that the site has added.
    pub fn open(cpus: &CpuSet, libraries: &[String]) -> io::Result<Self> {
        super::raise_descriptor_limit();
        let open = |set: EventSet| {
            let open = |cpu| {
                let group = Group::of_instructions(set, cpu, INSTRUCTIONS_PER_SAMPLE, Self::PACE)?;
                Ok(Cpu { group, last: Values::default(), samples: 0, waits: 0 })
            };
            io::Result::Ok((cpus.iter().map(open).collect::<io::Result<_>>()?, set.sampling))
        };
        let sets = EventSet::hardware().into_iter().filter(|set| set.lead == Lead::Cycles);
        let none = Err(io::ErrorKind::Unsupported.into());
        let (cpus, can_sample) = sets.fold(none, |opened, set| opened.or_else(|_| open(set)))?;
        let mut runtimes = Runtimes::start()?;
        runtimes.set_libraries(libraries);
        Ok(Self { cpus, can_sample, runtimes, start: Instant::now() })
    }

    /// Places the samples so far, before their rings fill.
    pub fn keep_up(&mut self) {
        let Self { cpus, runtimes, start, .. } = self;
        let (now, mut events) = (Moment(start.elapsed()), Events::default());
        let mut ran = Vec::<Thread>::new();
        runtimes.take_answers();
        for Cpu { group, samples, waits, .. } in cpus {
            group.drain(|record| match record {
                Record::Sample { spot, thread, .. } => {
                    *samples += 1;
                    *waits += u64::from(runtimes.place(thread.pid, spot) == Some(Place::Waiting));
                    ran.extend((spot != Spot::Unknown).then_some(thread));
                }
                Record::Fork(fork) => events.forks.push(fork),
                Record::Exit(tid) => events.exits.push(tid),
                Record::Renamed(tid) => events.renamed.push(tid),
                _ => {}
            });
        }
        runtimes.hear(&events, now);
        for thread in ran {
            runtimes.see(thread, TIME_PER_SAMPLE, &Waits::default(), now, &mut Vec::new());
        }
    }

    /// What has been counted since the last call. `None` if a CPU could not be read.
    pub fn take(&mut self) -> Option<Counted> {
        self.keep_up();
        let take = |cpu: &mut Cpu| {
            let [samples, waits] = [&mut cpu.samples, &mut cpu.waits].map(std::mem::take);
            let now = cpu.group.read()?;
            let then = std::mem::replace(&mut cpu.last, now);
            // A counter that shared the hardware is scaled up to the whole time.
            let scale = (now.enabled - then.enabled).div_duration_f64(now.running - then.running);
            let instructions = (now.lead - then.lead) as f64 * scale;
            Some((instructions, instructions * waits as f64 / samples.max(1) as f64))
        };
        // Every CPU starts its next span now, even if one has failed.
        let each: Vec<_> = self.cpus.iter_mut().map(take).collect();
        let add =
            |sum: (f64, f64), one: Option<(f64, f64)>| one.map(|it| (sum.0 + it.0, sum.1 + it.1));
        let (instructions, waiting) = each.into_iter().try_fold((0.0, 0.0), add)?;
        Some(Counted { instructions, waiting: self.can_sample.then_some(waiting) })
    }

    pub fn problem(&self) -> Option<String> {
        let blind = "these counters cannot sample, so busy-waiting counts as work";
        (!self.can_sample).then(|| blind.into()).or_else(|| self.runtimes.problem())
    }
}
