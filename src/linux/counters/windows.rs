//! Shares one CPU's counts out among its threads.
//!
//! The counts between two samples, a *window*, belong to whatever ran in it. With no context
//! switch in it, that is the sampled thread alone. A window with a switch is credited to the
//! sampled thread too, which is fair on average for time and cycles but not for instructions.

use std::time::Duration;

use seeker_core::{Counts, Khz, Tid};

use super::group::Lead;
use super::records::{CgroupId, Thread, Values};

/// How long a new speed may take to arrive.
const SETTLING: Duration = Duration::from_micros(500);
/// With the counters for less than one part in this many of the time, too much goes unseen.
const WORST_SHARING: u32 = 4;
/// The running, in nanoseconds, over which the lead's rate is averaged.
const RATE_MEMORY: f64 = 4e6;
const IDLE: Tid = Tid(0);
/// What the kernel calls a thread in the last moments of its exit.
const NAMELESS: Tid = Tid(u32::MAX);

/// One thread's part of a quantum on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub thread: Thread,
    pub cgroup: CgroupId,
    pub clean: Counts,
    /// Its windows with no switch, the clean ones among them.
    pub alone: Counts,
    pub mixed: Counts,
}

impl Share {
    pub fn new(thread: Thread) -> Self {
        Self {
            thread,
            cgroup: CgroupId::default(),
            clean: Counts::default(),
            alone: Counts::default(),
            mixed: Counts::default(),
        }
    }

    pub fn total(&self) -> Counts {
        let mut total = self.mixed;
        if let Some(ipc) = self.alone.ipc() {
            total.instructions = (self.mixed.cycles as f64 * ipc) as u64;
        }
        total += self.alone;
        total
    }
}

/// What one CPU ran in one quantum.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub shares: Vec<Share>,
    pub total: Counts,
    pub blind: bool,
    /// Its context switches, and the running time in which they were counted.
    pub switches: u64,
    pub heard: Duration,
    pub enabled: Duration,
    running: Duration,
}

impl Tally {
    pub fn clear(&mut self) {
        self.shares.clear();
        *self = Self { shares: std::mem::take(&mut self.shares), ..Self::default() };
    }

    pub fn is_blind(&self) -> bool {
        self.blind || self.running < self.enabled / WORST_SHARING
    }

    pub fn busy_share(&self) -> f64 {
        self.total.time.div_duration_f64(self.enabled).min(1.0)
    }

    pub fn share(&mut self, thread: Thread) -> &mut Share {
        let known = self.shares.iter().rposition(|share| share.thread == thread);
        let at = known.unwrap_or_else(|| {
            self.shares.push(Share::new(thread));
            self.shares.len() - 1
        });
        &mut self.shares[at]
    }
}

#[derive(Clone, Debug)]
pub struct Windows {
    lead: Lead,
    top: Khz,
    /// The lead's counts per nanosecond of running, as last measured.
    rate: f64,
    settled: Duration,
    previous: Option<(Duration, Values)>,
}

impl Windows {
    pub fn new(lead: Lead, top: Khz) -> Self {
        let rate = if lead == Lead::Clock { 1.0 } else { top.hz() / 1e9 };
        Self { lead, top, rate, settled: Duration::ZERO, previous: None }
    }

    /// The lead's counts in `time` of running.
    pub fn counts_in(&self, time: Duration) -> u64 {
        (self.rate * time.as_secs_f64() * 1e9 + 0.5) as u64
    }

    pub fn speed_changed(&mut self, speed: Khz, at: Duration) {
        self.settled = at + SETTLING;
        if self.lead == Lead::Cycles {
            self.rate = speed.hz() / 1e9;
        }
    }

    /// Whether the open window began at the speed last asked for.
    pub fn is_settled(&self) -> bool {
        self.previous.is_some_and(|(start, _)| start >= self.settled)
    }

    pub fn gap(&mut self, tally: &mut Tally) {
        (self.previous, tally.blind) = (None, true);
    }

    /// Whether the CPU has run anything worth the name since the last window.
    pub fn has_run(&self, at: Duration, values: &Values) -> bool {
        self.previous.is_some_and(|(start, before)| {
            values.lead.saturating_sub(before.lead) > self.counts_in(at.saturating_sub(start)) / 50
        })
    }

    /// Whether a window that ended with `values` would be clean. Counts only grow, so the samples
    /// within such a window add nothing to it.
    pub fn is_clean_until(&self, values: &Values) -> bool {
        self.is_settled() && self.is_unbroken_until(values)
    }

    fn is_unbroken_until(&self, values: &Values) -> bool {
        self.previous.is_some_and(|(_, before)| {
            values.switches.is_some()
                && values.switches == before.switches
                && values.running + before.enabled >= values.enabled + before.running
        })
    }

    /// A new counter of them starts from zero.
    pub fn forget_switches(&mut self) {
        self.previous.iter_mut().for_each(|(_, values)| values.switches = None);
    }

    /// Ends a window. `period` is what the lead counts between samples.
    pub fn add(
        &mut self,
        thread: Thread,
        at: Duration,
        values: Values,
        period: u64,
        tally: &mut Tally,
    ) {
        let alone = self.is_unbroken_until(&values);
        let clean = alone && self.is_settled();
        let Some((_, before)) = self.previous.replace((at, values)) else { return };
        // These are read with the counters, and `at` a varying while before.
        let enabled = values.enabled.saturating_sub(before.enabled);
        let running = values.running.saturating_sub(before.running);
        tally.enabled += enabled;
        tally.running += running;
        if thread.tid == IDLE || running.is_zero() {
            return;
        }
        let scale = if running < enabled { enabled.div_duration_f64(running) } else { 1.0 };
        let since = |now: u64, then: u64| (now.saturating_sub(then) as f64 * scale) as u64;
        let lead = since(values.lead, before.lead);
        if clean && lead > 0 {
            let nanos = running.as_secs_f64() * 1e9;
            self.rate += (lead as f64 / nanos - self.rate) * (nanos / RATE_MEMORY).min(1.0);
        }
        // A switch may have been to idle, which only the timer counts through.
        let busy = if self.lead == Lead::Clock { period } else { lead };
        let time = if alone {
            running
        } else {
            enabled.min(Duration::from_nanos((busy as f64 / self.rate) as u64))
        };
        let (cycles, ref_cycles) = match self.lead {
            Lead::RefCycles => (since(values.cycles, before.cycles), lead),
            Lead::Cycles => (lead, self.top.cycles_in(time)),
            Lead::Clock => (0, 0),
        };
        let counts = Counts {
            time,
            instructions: since(values.instructions, before.instructions),
            cycles,
            ref_cycles,
        };
        tally.total += counts;
        if let Some((now, then)) = values.switches.zip(before.switches) {
            tally.switches += since(now, then);
            tally.heard += time;
        }
        if thread.tid == NAMELESS {
            return;
        }
        let share = tally.share(thread);
        share.cgroup = values.cgroup;
        *(if alone { &mut share.alone } else { &mut share.mixed }) += counts;
        if clean {
            share.clean += counts;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// A 2 GHz CPU with no reference cycles.
    struct Cpu {
        windows: Windows,
        tally: Tally,
        at: Duration,
        values: Values,
    }

    impl Cpu {
        fn new() -> Self {
            let windows = Windows::new(Lead::Cycles, Khz(2_000_000));
            let values = Values { switches: Some(0), ..Values::default() };
            let mut cpu = Self { windows, tally: Tally::default(), at: MS, values };
            cpu.sample(0);
            cpu
        }

        fn pass(&mut self, time: Duration, counting: bool) -> &mut Self {
            self.at += time;
            self.values.enabled += time;
            self.values.running += if counting { time } else { Duration::ZERO };
            self
        }

        fn run(&mut self, ms: f64, ipc: f64) -> &mut Self {
            self.values.lead += (ms * 2e6) as u64;
            self.values.instructions += (ms * 2e6 * ipc) as u64;
            self.pass(MS.mul_f64(ms), true)
        }

        fn switch(&mut self) -> &mut Self {
            self.values.switches = self.values.switches.map(|switches| switches + 1);
            self
        }

        fn sample(&mut self, tid: u32) -> &mut Self {
            let thread = Thread { pid: Tid(tid), tid: Tid(tid) };
            self.windows.add(thread, self.at, self.values, 2_000_000, &mut self.tally);
            self
        }
    }

    #[test]
    fn a_thread_is_not_credited_with_its_neighbours_instructions() {
        let mut cpu = Cpu::new();
        cpu.run(1.0, 2.0)
            .sample(1)
            .run(0.5, 2.0)
            .switch()
            .run(0.5, 0.25)
            .sample(2)
            .run(1.0, 0.25)
            .sample(2);
        let slow = cpu.tally.shares[1];
        assert_eq!(
            (slow.total().time, slow.total().ipc(), slow.clean.time),
            (2 * MS, Some(0.25), MS)
        );
        assert_eq!(cpu.tally.total.instructions, 6_750_000);
        assert_eq!(slow.total().ref_cycles, 4_000_000);
    }

    #[test]
    fn idle_time_is_not_running_time() {
        let mut cpu = Cpu::new();
        cpu.switch().pass(500 * MS, true).switch().run(1.0, 1.0).sample(1).run(1.0, 1.0).sample(0);
        assert_eq!((cpu.tally.total.time, cpu.tally.total.speed()), (MS, Some(Khz(2_000_000))));
    }

    #[test]
    fn windows_around_a_change_of_speed_are_not_clean() {
        let mut cpu = Cpu::new();
        cpu.windows.speed_changed(Khz(2_000_000), MS.mul_f64(1.7));
        (0..3).for_each(|_| _ = cpu.run(1.0, 1.0).sample(1));
        assert_eq!(
            (cpu.tally.shares[0].clean.time, cpu.tally.shares[0].total().time),
            (MS, 3 * MS)
        );
    }

    #[test]
    fn multiplexed_counts_are_scaled_until_too_little_is_seen() {
        let mut cpu = Cpu::new();
        cpu.run(1.0, 1.0).pass(MS, false).sample(1);
        assert_eq!(
            (cpu.tally.total.instructions, cpu.tally.shares[0].clean.time),
            (4_000_000, Duration::ZERO)
        );
        assert!(!cpu.tally.is_blind());
        cpu.run(1.0, 1.0).pass(20 * MS, false).sample(1);
        assert!(cpu.tally.is_blind());
    }

    #[test]
    fn an_exiting_thread_counts_towards_its_cpu_alone() {
        let mut cpu = Cpu::new();
        cpu.run(1.0, 1.0).sample(u32::MAX);
        assert_eq!((cpu.tally.total.time, cpu.tally.shares.len()), (MS, 0));
        assert_eq!(super::super::stands_in_for(NAMELESS), None);
    }

    #[test]
    fn no_window_is_clean_unless_switches_were_counted_all_through_it() {
        let mut cpu = Cpu::new();
        cpu.values.switches = None;
        cpu.run(1.0, 1.0).sample(1).run(0.5, 1.0);
        cpu.values.switches = Some(0);
        cpu.run(0.5, 1.0).sample(1).run(1.0, 1.0).sample(1);
        assert_eq!((cpu.tally.total.time, cpu.tally.shares[0].clean.time), (3 * MS, MS));
    }

    #[test]
    fn nothing_is_counted_across_a_gap() {
        let mut cpu = Cpu::new();
        cpu.windows.gap(&mut cpu.tally);
        cpu.run(50.0, 1.0).sample(1);
        assert!(cpu.tally.is_blind() && cpu.tally.shares.is_empty());
    }
}
