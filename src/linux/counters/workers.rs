//! How long the kernel's workers run on one CPU, from a brief trace of its context switches.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use perf_event::events::Software;
use perf_event::{Builder, SampleFlag, Sampler};
use seeker_core::{CpuId, Tid};

use super::group::on_cpu;
use super::records::{IDLE, Switch};
use crate::procfs::Stat;

/// Room for 680 switches. A worker that was woken runs long before that many have passed.
const RING_BYTES: usize = 16 << 10;
/// The most threads that are looked up for one trace.
const MOST_THREADS: usize = 16;

/// It adds to the cost of each switch on its CPU, for as long as it lives.
pub struct WorkerTrace(Sampler);

impl WorkerTrace {
    pub fn start(cpu: CpuId) -> io::Result<Self> {
        let mut event = Builder::new(Software::CONTEXT_SWITCHES);
        on_cpu(&mut event, cpu);
        event.sample(SampleFlag::TID | SampleFlag::TIME).sample_period(1);
        Ok(Self(event.build()?.sampled(RING_BYTES)?))
    }

    /// The workers whose turns began in `span`, by the monotonic clock, and how long each ran.
    /// The caller's `own` thread is in every trace, so it is not looked up.
    pub fn finish(mut self, span: RangeInclusive<Duration>, own: Tid) -> Vec<(Tid, Duration)> {
        let next = || {
            self.0.next_record().map(|record| Switch::parse(record.ty(), &record.to_contiguous()))
        };
        // Nothing after a lost record can be timed.
        let mut threads = turns(std::iter::from_fn(next).map_while(|switch| switch), span);
        threads.retain(|&(tid, _)| tid != IDLE && tid != own);
        threads.retain(|&(tid, _)| Stat::of_thread(tid).is_some_and(|stat| is_worker(&stat)));
        threads
    }
}

/// A work queue applies each new limit. With a slow driver, schedutil's thread then sets the speed.
fn is_worker(stat: &Stat) -> bool {
    stat.kernel_thread && (stat.name.starts_with(b"kworker/") || stat.name.starts_with(b"sugov:"))
}

/// Each thread's running time in the turns that began in `span`. A switch ends the turn that the
/// switch before it began.
fn turns(
    switches: impl Iterator<Item = Switch>,
    span: RangeInclusive<Duration>,
) -> Vec<(Tid, Duration)> {
    let mut threads: Vec<(Tid, Duration)> = Vec::new();
    let mut previous = None;
    for Switch { from, at } in switches {
        let Some(began) = previous.replace(at).filter(|began| span.contains(began)) else {
            continue;
        };
        if let Some((_, ran)) = threads.iter_mut().find(|(tid, _)| *tid == from) {
            *ran += at.saturating_sub(began);
        } else if threads.len() < MOST_THREADS {
            threads.push((from, at.saturating_sub(began)));
        }
    }
    threads
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_has_the_turns_that_began_in_the_span() {
        let us = Duration::from_micros;
        let switches = [(1, 100), (7, 130), (1, 200), (7, 220), (2, 5000), (7, 5500)]
            .map(|(tid, at)| Switch { from: Tid(tid), at: us(at) });
        let wanted = [(7, 50), (1, 70), (2, 4780)].map(|(tid, ran)| (Tid(tid), us(ran)));
        assert_eq!(turns(switches.into_iter(), us(0)..=us(1000)), wanted);
    }
}
