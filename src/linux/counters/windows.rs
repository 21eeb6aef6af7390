//! Shares one CPU's counts out among its threads.
//!
//! The counts between two samples, a *window*, belong to whatever ran in it. With no context
//! switch in it, that is the sampled thread alone. A window with a switch is credited to the
//! sampled thread too, which is fair on average for time and cycles but not for instructions.

use std::time::Duration;

use seeker_core::{Counts, Khz, Tid};

use super::group::Lead;
use super::rate::LeadRate;
use super::records::{IDLE, Thread, Values};
use super::tally::{Tally, scaled};

/// How long the kernel may take to pass a new speed on. The clock itself may follow much later,
/// which a window's cycles over its time will show.
const SETTLING: Duration = Duration::from_micros(500);
/// A throttle lasts until the next timer tick, and kernels tick at least 100 times a second.
const LONGEST_THROTTLE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Windows {
    lead: Lead,
    top: Khz,
    pub rate: LeadRate,
    settled: Duration,
    previous: Option<(Duration, Values)>,
    /// The last window that was counted throughout.
    last: Counts,
    /// The kernel stopped the leader for part of the open window.
    throttled: bool,
    /// Seeker's process, and whether that has run in the open window.
    own: Tid,
    disturbed: bool,
}

impl Windows {
    pub fn new(lead: Lead, top: Khz, rate: LeadRate) -> Self {
        let (settled, last) = Default::default();
        let (own, throttled, disturbed) = (Tid(std::process::id()), false, false);
        Self { lead, top, rate, settled, previous: None, last, throttled, own, disturbed }
    }

    /// Seeker is running on this CPU now.
    pub fn disturb(&mut self) {
        self.disturbed = true;
    }

    pub fn speed_changed(&mut self, speed: Khz, at: Duration) {
        self.settled = at + SETTLING;
        self.rate.request(speed, at);
    }

    /// Whether the open window began after the last change of speed.
    fn is_settled(&self) -> bool {
        self.previous.is_some_and(|(start, _)| start >= self.settled)
    }

    /// The counts now start afresh, as those of a new group do.
    pub fn restart(&mut self) {
        (self.previous, self.throttled) = (None, false);
    }

    /// The kernel has started the leader again, having stopped it after the last sample.
    pub fn unthrottled(&mut self) {
        self.throttled = true;
    }

    /// Whether `values` were read after the open window began.
    pub fn precedes(&self, values: &Values) -> bool {
        self.previous.is_some_and(|(_, before)| before.enabled < values.enabled)
    }

    /// Whether the CPU has run anything worth the name since the last window.
    pub fn has_run(&self, at: Duration, values: &Values) -> bool {
        self.previous.is_some_and(|(start, before)| {
            values.lead.saturating_sub(before.lead)
                > self.rate.counts_in(at.saturating_sub(start)) / 50
        })
    }

    /// Whether a window that ended with `values` would be clean. Counts only grow, so the samples
    /// within such a window add nothing to it.
    pub fn is_clean_until(&self, values: &Values) -> bool {
        self.is_settled() && self.is_unbroken_until(values)
    }

    fn is_unbroken_until(&self, values: &Values) -> bool {
        self.previous.is_some_and(|(_, before)| {
            !self.throttled
                && values.switches.is_some()
                && values.switches == before.switches
                && values.running + before.enabled >= values.enabled + before.running
        })
    }

    /// A new counter of them starts from zero.
    pub fn forget_switches(&mut self) {
        self.previous.iter_mut().for_each(|(_, values)| values.switches = None);
    }

    /// Ends a window. `period` is what the lead counts between samples.
    /// Returns the window's counts and whether it was clean, if it held any work.
    pub fn add(
        &mut self,
        thread: Thread,
        at: Duration,
        values: Values,
        period: u64,
        tally: &mut Tally,
    ) -> Option<(Counts, bool)> {
        let alone = self.is_unbroken_until(&values);
        let settled = self.is_settled();
        let throttled = std::mem::take(&mut self.throttled);
        let is_own = thread.pid == self.own;
        let disturbed = std::mem::replace(&mut self.disturbed, is_own) || is_own;
        let (_, before) = self.previous.replace((at, values))?;
        // These are read with the counters, and `at` a varying while before.
        let enabled = values.enabled.saturating_sub(before.enabled);
        let running = values.running.saturating_sub(before.running);
        tally.enabled += enabled;
        *(if throttled { &mut tally.throttled } else { &mut tally.running }) += running;
        if thread.tid == IDLE || running.is_zero() {
            return None;
        }
        let scale = if running < enabled { enabled.div_duration_f64(running) } else { 1.0 };
        let since = |now: u64, then: u64| (now.saturating_sub(then) as f64 * scale) as u64;
        let lead = since(values.lead, before.lead);
        let switches = values.switches.zip(before.switches).map(|(now, then)| since(now, then));
        // A switch may have been to idle, which only the timer counts through.
        let time = match (switches, throttled) {
            (Some(0), _) => enabled,
            (_, true) => enabled.min(self.rate.time_of(lead) + LONGEST_THROTTLE),
            _ if self.lead == Lead::Clock => timer_share(enabled, Duration::from_nanos(period)),
            _ => self.rate.infer(lead, enabled, at),
        };
        if alone {
            self.rate.measure(lead, time, at, settled);
        }
        let (cycles, ref_cycles) = match self.lead {
            Lead::RefCycles => (since(values.cycles, before.cycles), lead),
            Lead::Cycles => (lead, self.top.cycles_in(time)),
            Lead::Clock => (0, 0),
        };
        let instructions = since(values.instructions, before.instructions);
        let mut counts = Counts { time, instructions, cycles, ref_cycles };
        if !throttled {
            self.last = counts;
        } else if !self.last.time.is_zero() {
            // Some kernels stop the whole group and some only its leader, so no count can be used.
            counts = scaled(self.last, time.div_duration_f64(self.last.time));
        }
        tally.total += counts;
        // Without reference cycles, the time of a window with a switch is only as good as the rate.
        let is_exact = !throttled && running >= enabled && (alone || self.rate.is_measured(at));
        if settled && is_exact && !disturbed {
            tally.steady += counts;
        }
        if let Some(switches) = switches {
            tally.switches += switches;
            tally.switch_counting += time;
        }
        let share = tally.share(thread, values.cgroup);
        *(if alone { &mut share.alone } else { &mut share.mixed }) += counts;
        if alone && settled {
            share.clean += counts;
        }
        Some((counts, alone && settled))
    }
}

/// The running time that a timer's sample stands for, `gap` after the last. A longer gap held expiries
/// that found the CPU idle. The timer is often late, so cutting every gap to a `period` would lose time.
fn timer_share(gap: Duration, period: Duration) -> Duration {
    if gap < period * 3 / 2 { gap } else { period }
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
        ghz: f64,
    }

    impl Cpu {
        fn new() -> Self {
            let windows =
                Windows::new(Lead::Cycles, Khz(2_000_000), LeadRate::of_clock(Khz(2_000_000)));
            let values = Values { switches: Some(0), ..Values::default() };
            let mut cpu = Self { windows, tally: Tally::default(), at: MS, values, ghz: 2.0 };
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
            self.values.lead += (ms * self.ghz * 1e6) as u64;
            self.values.instructions += (ms * self.ghz * 1e6 * ipc) as u64;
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
    fn a_window_with_a_switch_is_steady_if_its_speed_is_known_and_seeker_is_not_in_it() {
        let mut cpu = Cpu::new();
        let is_steady = |cpu: &mut Cpu, tid| {
            cpu.tally.clear();
            cpu.run(0.5, 1.0).switch().pass(MS, true).switch().run(0.5, 1.0).sample(tid);
            cpu.tally.steady.time == MS
        };
        assert!(!is_steady(&mut cpu, 2), "the speed is only asked for");
        cpu.run(1.0, 1.0).sample(2);
        assert!(is_steady(&mut cpu, 3));
        cpu.windows.disturb();
        assert_eq!([2, 2].map(|tid| is_steady(&mut cpu, tid)), [false, true]);
        let own = std::process::id();
        assert_eq!([own, 2, 2].map(|tid| is_steady(&mut cpu, tid)), [false, false, true]);
        cpu.windows.speed_changed(Khz(1_000_000), cpu.at);
        assert_eq!([2, 2].map(|tid| is_steady(&mut cpu, tid)), [false, false]);
    }

    #[test]
    fn a_late_timer_loses_no_time_and_its_idle_expiries_add_none() {
        let share = |us: u64| timer_share(Duration::from_micros(us), MS);
        assert_eq!((share(1200) + share(800), share(2000)), (2 * MS, MS));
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
    fn a_busy_cpus_time_is_right_whatever_its_clock_does_with_a_request() {
        for (case, asked, real) in [
            ("a lift that has not arrived", 3_000_000, 2.0),
            ("a lift that has", 3_000_000, 3.0),
            ("a lowering that has not arrived", 1_000_000, 2.0),
            ("a lowering that has", 1_000_000, 1.0),
        ] {
            let mut cpu = Cpu::new();
            cpu.run(1.0, 1.0).sample(1);
            cpu.windows.speed_changed(Khz(asked), cpu.at);
            cpu.ghz = real;
            cpu.switch().run(1.0, 1.0).sample(1);
            assert_eq!(cpu.tally.total.time, 2 * MS, "{case}");
            cpu.run(1.0, 1.0).sample(1);
            cpu.ghz = f64::from(asked) / 1e6;
            cpu.switch().run(1.0, 1.0).sample(1);
            assert_eq!(cpu.tally.total.time, 4 * MS, "{case}, and then arrives");
        }
    }

    #[test]
    fn hidden_boost_is_remembered_from_one_lift_to_the_next() {
        let mut cpu = Cpu::new();
        cpu.ghz = 3.0;
        cpu.run(1.0, 1.0).sample(1);
        for speed in [1_000_000, 2_000_000] {
            cpu.windows.speed_changed(Khz(speed), cpu.at);
        }
        cpu.tally.clear();
        cpu.switch().pass(500 * MS, true).switch().run(0.5, 1.0).sample(1);
        assert_eq!(cpu.tally.total.speed(), Some(Khz(3_000_000)));
    }

    #[test]
    fn a_throttle_costs_one_window_and_blinds_only_if_it_is_constant() {
        let throttle = |cpu: &mut Cpu| {
            cpu.pass(3 * MS, true).windows.unthrottled();
            cpu.run(1.0, 1.0).sample(1);
        };
        let mut cpu = Cpu::new();
        (0..4).for_each(|_| _ = cpu.run(1.0, 1.0).sample(1));
        throttle(&mut cpu);
        let total = cpu.tally.total;
        assert_eq!((total.time, total.instructions), (8 * MS, 16_000_000));
        assert_eq!((cpu.tally.shares[0].clean.time, cpu.tally.is_blind()), (4 * MS, false));
        (0..5).for_each(|_| throttle(&mut cpu));
        assert!(cpu.tally.is_blind());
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
        cpu.windows.restart();
        cpu.run(50.0, 1.0).sample(1);
        assert!(cpu.tally.shares.is_empty());
    }
}
