//! One CPU's group, and all that is known of it between readings.

use std::time::Duration;

use seeker_core::{CpuId, Khz, Tid};

use super::group::{EventSet, Group, Lead, Listening};
use super::rate::LeadRate;
use super::records::{Record, Spot, Thread, Values};
use super::sampling::{Cadence, Sampling};
use super::tally::Tally;
use super::windows::Windows;
use super::{Events, FIRST_STAND_IN};
use crate::procfs::CpuTimes;
use crate::runtimes::Runtimes;

/// Work that the counters cannot have missed by chance.
const UNMISSABLE: Duration = Duration::from_millis(300);
/// Enough running that the accounts' unit of 10 ms is only a few per cent of it.
const ENOUGH_TO_COMPARE: Duration = Duration::from_millis(300);
/// The accounts' rounding adds up to this unit to a comparison, and the counters miss a little of
/// each wake-up. So a CPU that is busy for less than one part in this many is not compared.
const LIGHTEST_LOAD: u32 = 50;

/// Why a CPU's work goes unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blindness {
    /// It works, yet gives no samples.
    Starved,
    Throttled,
    /// It runs a virtual machine, which its counters leave out.
    Guest,
}

/// What the counters saw since the accounts were last read.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    account: Option<CpuTimes>,
    work: Duration,
    counted: Duration,
    throttled: Duration,
}

/// Running time by the counters and by the accounts, over the same span.
#[derive(Clone, Copy, Debug, Default)]
struct Comparison {
    span: Duration,
    counted: Duration,
    idle: Duration,
}

pub struct Cpu {
    pub id: CpuId,
    /// `None` while it cannot be opened.
    pub group: Option<Group>,
    pub windows: Windows,
    pub tally: Tally,
    pub blindness: Option<Blindness>,
    sampling: Sampling,
    seen: Seen,
    comparison: Comparison,
}

impl Cpu {
    pub fn new(id: CpuId, top: Khz, lead: Lead, rate: LeadRate, cadence: Cadence) -> Self {
        Self {
            id,
            group: None,
            sampling: Sampling::new(id, &rate, lead, cadence),
            windows: Windows::new(lead, top, rate),
            tally: Tally::default(),
            blindness: None,
            seen: Seen::default(),
            comparison: Comparison::default(),
        }
    }

    pub fn period(&self) -> u64 {
        self.sampling.period()
    }

    pub fn open(&mut self, set: EventSet, quantum: Duration, to: Listening) -> std::io::Result<()> {
        self.group = None;
        self.windows.restart();
        let mut group = Group::open(set, self.id, self.sampling.period(), quantum)?;
        group.listen(self.id, to)?;
        self.group = Some(group);
        Ok(())
    }

    pub fn listen(&mut self, to: Listening) {
        self.windows.forget_switches();
        self.group.take_if(|group| group.listen(self.id, to).is_err());
    }

    /// Books the samples in the ring, and returns the last of them.
    fn book_samples(
        &mut self,
        events: &mut Events,
        runtimes: &mut Runtimes,
    ) -> Option<(Thread, Spot, Values)> {
        let Self { group: Some(group), windows, sampling, tally, .. } = self else { return None };
        let (mut broken, mut held, period) = (false, None, sampling.period());
        let book = |windows: &mut Windows, tally: &mut Tally, runtimes: &mut Runtimes, held| {
            if let Some((thread, spot, at, values)) = held {
                let window = windows.add(thread, at, values, period, tally);
                tally.waits.add(thread.tid, runtimes.place(thread.pid, spot), window);
            }
        };
        group.drain(|record| match record {
            Record::Sample { spot, thread, at, values } => {
                tally.samples += 1;
                let earlier = held.replace((thread, spot, at, values));
                if !windows.is_clean_until(&values) || runtimes.wants_every_sample(thread.pid) {
                    book(windows, tally, runtimes, earlier);
                }
            }
            Record::Fork(fork) => events.forks.push(fork),
            Record::Exit(tid) => events.exits.push(tid),
            Record::Renamed(tid) => events.renamed.push(tid),
            Record::NewCgroup(id, path) => events.cgroups.push((id, path.into())),
            Record::Gap => {
                book(windows, tally, runtimes, held.take());
                windows.restart();
                (tally.blind, events.lost) = (true, true);
            }
            Record::Unthrottled => {
                book(windows, tally, runtimes, held.take());
                windows.unthrottled();
            }
            Record::Broken => broken = true,
        });
        book(windows, tally, runtimes, held);
        self.group.take_if(|_| broken);
        held.map(|(thread, spot, _, values)| (thread, spot, values))
    }

    /// Empties the ring. Given the time `now`, it also ends a busy CPU's open window there.
    pub fn drain(&mut self, events: &mut Events, runtimes: &mut Runtimes, now: Option<Duration>) {
        if let Some(last) = self.book_samples(events, runtimes)
            && let Some(now) = now
            && let Some(values) = self.group.as_ref().and_then(Group::read)
        {
            // Another sample may have come just before the counts were read, or just after.
            let (thread, spot, sampled) = self.book_samples(events, runtimes).unwrap_or(last);
            if self.windows.precedes(&values) {
                let values = Values { cgroup: sampled.cgroup, ..values };
                let window =
                    self.windows.add(thread, now, values, self.sampling.period(), &mut self.tally);
                // No sample ends this window, so it goes by the last one.
                let window = window.map(|(counts, _)| (counts, false));
                self.tally.waits.add(thread.tid, runtimes.place(thread.pid, spot), window);
            }
        }
        self.sampling.review(&self.windows.rate, &self.tally);
    }

    /// Keeps the windows at least this long. The counts run on through a change.
    pub fn update_period(&mut self, least: Duration) {
        if self.sampling.update(&self.windows.rate, least, !self.tally.total.time.is_zero()) {
            self.group.take_if(|group| group.set_period(self.sampling.period()).is_err());
        }
    }

    /// Reads a group that cannot sample.
    pub fn read(&mut self, now: Duration) {
        let Some(values) = self.group.as_ref().and_then(Group::read) else {
            return self.group = None;
        };
        let tid =
            Tid(if self.windows.has_run(now, &values) { FIRST_STAND_IN + self.id.0 } else { 0 });
        self.windows.add(Thread { pid: tid, tid }, now, values, 0, &mut self.tally);
        // Whatever ran is that one task's, so a switch spoils nothing. A change of speed comes at
        // a reading's very start, and a probe has no later window to wait for.
        self.tally.shares.iter_mut().for_each(|share| share.clean = share.total());
    }

    pub fn end_quantum(&mut self) {
        let work = self.tally.total.time;
        self.seen.work += work;
        self.seen.counted += self.tally.running;
        self.seen.throttled += self.tally.throttled;
        self.comparison.counted += work;
        self.blindness.take_if(|why| *why == Blindness::Starved && !work.is_zero());
        self.tally.blind |= self.blindness.is_some() || self.group.is_none();
    }

    fn is_silent(&self) -> bool {
        self.seen.work < UNMISSABLE / 10
    }

    pub fn was_throttled(&self) -> bool {
        !self.seen.throttled.is_zero()
    }

    pub fn needs_account(&self) -> bool {
        self.is_silent() || self.windows.rate.needs_correction(self.comparison.counted)
    }

    /// Compares the `span` since the last check with the kernel's `account`, if that was read.
    ///
    /// A CPU that gives no samples is idle, or a profiler has all its counters, or it was offline
    /// for a moment, which ends its events for good. Only the account tells which.
    pub fn cross_check(&mut self, account: Option<CpuTimes>, span: Duration, set: EventSet) {
        let since = account.zip(self.seen.account).map(|(now, then)| now.since(then));
        self.blindness = match since {
            Some(since) if !set.guests && !since.guests.is_zero() => Some(Blindness::Guest),
            Some(since) if self.is_silent() && since.tasks >= UNMISSABLE => {
                Some(Blindness::Starved)
            }
            _ => (self.seen.throttled > self.seen.counted).then_some(Blindness::Throttled),
        };
        self.seen = Seen { account, ..Seen::default() };

        let idle = since.filter(|_| self.blindness.is_none()).map(|since| since.idle);
        let comparison = &mut self.comparison;
        comparison.span += span;
        comparison.idle += idle.unwrap_or_default();
        let comparable = idle.is_some() && comparison.counted >= comparison.span / LIGHTEST_LOAD;
        if !comparable || comparison.counted >= ENOUGH_TO_COMPARE {
            let Comparison { span, counted, idle } = std::mem::take(comparison);
            self.windows.rate.correct(counted, comparable.then(|| span.saturating_sub(idle)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_accounts_tell_why_a_cpu_is_blind() {
        let busy = CpuTimes { tasks: SECOND, ..CpuTimes::default() };
        let hosting = CpuTimes { guests: SECOND / 2, ..busy };
        let idle = CpuTimes { idle: SECOND, ..CpuTimes::default() };
        for (case, guests, work_ms, throttled_ms, account, wanted) in [
            ("idle", true, 0, 0, idle, None),
            ("busy and silent", true, 0, 0, busy, Some(Blindness::Starved)),
            ("seldom throttled", true, 1000, 20, busy, None),
            ("always throttled", true, 1000, 900, busy, Some(Blindness::Throttled)),
            ("a guest that is counted", true, 1000, 0, hosting, None),
            ("a guest that is not", false, 500, 0, hosting, Some(Blindness::Guest)),
        ] {
            let set = EventSet { lead: Lead::Cycles, sampling: true, guests };
            let top = Khz(2_000_000);
            let mut cpu =
                Cpu::new(CpuId(0), top, set.lead, LeadRate::of_clock(top), Cadence::default());
            cpu.cross_check(Some(CpuTimes::default()), SECOND, set);
            cpu.tally.total.time = Duration::from_millis(work_ms);
            cpu.tally.throttled = Duration::from_millis(throttled_ms);
            cpu.tally.running = cpu.tally.total.time - cpu.tally.throttled;
            cpu.end_quantum();
            cpu.cross_check(Some(account), SECOND, set);
            assert_eq!(cpu.blindness, wanted, "{case}");
        }
    }
}
