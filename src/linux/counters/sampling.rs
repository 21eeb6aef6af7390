//! How often one CPU is sampled.

use std::time::Duration;

use seeker_core::CpuId;

use super::group::Lead;
use super::rate::LeadRate;
use super::tally::Tally;

/// Shorter than a time slice, so that threads that share a CPU still get windows to themselves.
const WINDOW: Duration = Duration::from_millis(1);
/// With more switches than this in a window, hardly any is clean, so sampling often is wasted.
const CROWDED: f64 = 4.0;
/// A crowded CPU's window. It is long only if the CPU is busy, so that new work is still seen soon.
const CROWDED_WINDOW: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(20));
/// The same for the timer. It gives a thread's share of half a minute to about a per cent.
const CROWDED_TIMER: Duration = Duration::from_micros(2500);
/// The share by which a period is shortened. Threads take turns at the kernel's ticks, so samples
/// that kept in step with the tick would always favour the same threads.
const DETUNING: f64 = 0.00311;
/// Each CPU adds this share to the one before it. A sample holds up the threads that talk to the one
/// that it interrupts, so two CPUs must not keep in step either.
const DETUNING_STEP: f64 = 0.00073;
/// The steps start again after this many CPUs, which keeps a period within 1 % of what is wanted.
const DETUNED_CPUS: usize = 8;
/// A thread that has its CPU to itself needs only this many windows in a reading. Each costs it an
/// interrupt.
const WINDOWS_PER_READING: u32 = 5;
/// Such a thread's longest window, since the next thread there may be credited with one.
const LONGEST_LONE_WINDOW: Duration = Duration::from_millis(5);
/// The share of the time that it must have. A brief visitor may be credited with a whole window.
const LONE: f64 = 0.75;
/// Changing the period interrupts the CPU, so it grows only after this many quanta in a row.
const PATIENCE: u32 = 8;
/// Nor does it change by less than one part in this many, as a measured rate does all the time.
const TOLERANCE: u64 = 8;

/// The times between readings of a busy machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cadence {
    /// This bounds the windows.
    pub shortest: Duration,
    /// This sizes the rings.
    pub longest: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// Before it is detuned.
    period: u64,
    detuning: f64,
    /// A quarter of a window at the top speed, which bounds the rate of interrupts.
    shortest: u64,
    /// The period that suits the work, before any limit.
    usual: u64,
    lone_window: Duration,
    crowded_windows: [Duration; 2],
    too_short: u32,
}

fn switches_per(window: Duration, tally: &Tally) -> f64 {
    tally.switches as f64 / tally.switch_counting.max(2 * WINDOW).div_duration_f64(window)
}

impl Sampling {
    pub fn new(cpu: CpuId, rate: &LeadRate, lead: Lead, cadence: Cadence) -> Self {
        let period = rate.counts_in(WINDOW);
        let lone_window =
            (cadence.shortest / WINDOWS_PER_READING).clamp(WINDOW, LONGEST_LONE_WINDOW);
        let crowded_windows = match lead {
            // A new period restarts the timer, and the time since it last rang goes unsampled.
            Lead::Clock => [CROWDED_TIMER; 2],
            // A policy needs a window in each reading.
            _ => [CROWDED_WINDOW.0, cadence.shortest.saturating_sub(WINDOW).min(CROWDED_WINDOW.1)],
        };
        Self {
            period,
            detuning: DETUNING + DETUNING_STEP * (cpu.index() % DETUNED_CPUS) as f64,
            shortest: period / 4,
            usual: period,
            lone_window,
            crowded_windows,
            too_short: 0,
        }
    }

    /// The lead's counts between samples.
    pub fn period(&self) -> u64 {
        (self.period as f64 * (1.0 - self.detuning)) as u64
    }

    fn window(&self, tally: &Tally) -> Duration {
        if tally.switch_counting.is_zero() || switches_per(WINDOW, tally) > CROWDED {
            let [least, most] = self.crowded_windows;
            return most.mul_f64(tally.busy_share()).max(least);
        }
        let most = tally.enabled.mul_f64(LONE);
        let lone = switches_per(self.lone_window, tally) <= 1.0
            && tally.shares.iter().any(|share| share.alone.time + share.mixed.time >= most);
        if lone { self.lone_window } else { WINDOW }
    }

    /// Fits the usual period to the work of the last quantum.
    pub fn review(&mut self, rate: &LeadRate, tally: &Tally) {
        if tally.total.time < 2 * WINDOW {
            return;
        }
        let wanted = rate.counts_in(self.window(tally)).max(self.shortest);
        self.too_short = if wanted > self.usual * 3 / 2 { self.too_short + 1 } else { 0 };
        if self.too_short >= PATIENCE || self.usual > wanted * 3 / 2 {
            (self.usual, self.too_short) = (wanted, 0);
        }
    }

    /// Takes up the usual period, or a longer one where windows must last `least`. Returns whether
    /// the period has changed. An idle CPU is not interrupted for a longer period.
    pub fn update(&mut self, rate: &LeadRate, least: Duration, busy: bool) -> bool {
        let wanted = self.usual.max(rate.most_counts_in(least));
        let notable = wanted.abs_diff(self.period) > self.period / TOLERANCE;
        let change = notable && (busy || wanted < self.period);
        if change {
            self.period = wanted;
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::{Khz, Tid};

    use super::super::records::{CgroupId, Thread};
    use super::*;

    const SLOW: Cadence = Cadence { shortest: Duration::from_millis(25), longest: Duration::ZERO };

    #[test]
    fn the_period_shrinks_at_once_and_grows_with_patience() {
        let mut rate = LeadRate::of_clock(Khz(3_000_000));
        let (mut sampling, mut tally) =
            (Sampling::new(CpuId(0), &rate, Lead::Cycles, SLOW), Tally::default());
        let changes = |sampling: &mut Sampling, rate: &LeadRate, tally: &Tally| {
            sampling.review(rate, tally);
            sampling.update(rate, Duration::ZERO, true)
        };
        (tally.total.time, tally.switch_counting) = (25 * WINDOW, 25 * WINDOW);
        assert!(!changes(&mut sampling, &rate, &tally));
        rate.request(Khz(1_000_000), Duration::ZERO);
        assert!(changes(&mut sampling, &rate, &tally));
        assert_eq!(sampling.period, 1_000_000);
        (tally.switches, tally.enabled) = (2500, 500 * WINDOW);
        assert_eq!((1..20).find(|_| changes(&mut sampling, &rate, &tally)), Some(PATIENCE));
        assert_eq!(sampling.period, 4_000_000);
        tally.enabled = tally.total.time;
        assert!((0..PATIENCE).any(|_| changes(&mut sampling, &rate, &tally)));
        assert_eq!(sampling.period, 20_000_000);
        let timer = Sampling::new(CpuId(0), &rate, Lead::Clock, SLOW);
        assert_eq!(timer.window(&tally), CROWDED_TIMER);
    }

    #[test]
    fn samples_fall_at_every_phase_of_the_tick_and_of_the_next_cpus_samples() {
        let rate = LeadRate::fixed(Khz(1_000_000));
        let period_ns = |cpu, lead, window| {
            let mut sampling = Sampling::new(CpuId(cpu), &rate, lead, SLOW);
            sampling.update(&rate, window, true);
            sampling.period()
        };
        let windows = [1, 4, 5, 20].map(|ms| (Lead::RefCycles, ms * WINDOW));
        for (lead, window) in windows.into_iter().chain([(Lead::Clock, CROWDED_TIMER)]) {
            for cpu in 0..8 {
                let [own, next] = [cpu, cpu + 1].map(|cpu| period_ns(cpu, lead, window));
                let ticks = [100, 250, 300, 1000].map(|hz| 1_000_000_000 / hz);
                for other in ticks.into_iter().chain([next]) {
                    let mut tenths = [0; 10];
                    (0..10_000).for_each(|n| tenths[(n * own % other * 10 / other) as usize] += 1);
                    let even = tenths.iter().all(|count| (850..=1150).contains(count));
                    assert!(even, "{own} ns against {other}: {tenths:?}");
                }
            }
        }
    }

    #[test]
    fn a_limit_comes_and_goes_at_once_and_holds_at_the_top_speed() {
        let mut rate = LeadRate::of_clock(Khz(3_000_000));
        let mut sampling = Sampling::new(CpuId(0), &rate, Lead::Cycles, Cadence::default());
        rate.request(Khz(1_000_000), Duration::ZERO);
        let mut period = |least_ms: u32, busy| {
            sampling.update(&rate, least_ms * WINDOW, busy).then_some(sampling.period / 1_000_000)
        };
        assert_eq!(period(10, false), None, "an idle CPU is left alone");
        assert_eq!([10, 10, 3].map(|ms| period(ms, true)), [Some(30), None, Some(9)]);
        assert_eq!(period(0, false), Some(3), "new work must be seen soon");
    }

    #[test]
    fn only_a_lone_thread_is_sampled_rarely_and_only_if_readings_are_far_apart() {
        let window = |shortest: u32, threads: &[u32], switches| {
            let cadence = Cadence { shortest: shortest * WINDOW, longest: 25 * WINDOW };
            let mut tally = Tally::default();
            (tally.enabled, tally.switches) = (25 * WINDOW, switches);
            for (tid, &ran) in (1..).map(Tid).zip(threads) {
                tally.share(Thread { pid: tid, tid }, CgroupId(0)).alone.time = ran * WINDOW;
                tally.switch_counting += ran * WINDOW;
            }
            Sampling::new(CpuId(0), &LeadRate::fixed(Khz(1)), Lead::Cycles, cadence)
                .window(&tally)
                .as_millis()
        };
        assert_eq!([5, 10, 25, 500].map(|shortest| window(shortest, &[25], 0)), [1, 2, 5, 5]);
        assert_eq!(window(25, &[20, 5], 2), 5, "one brief visit");
        assert_eq!(window(25, &[24, 1], 8), 1, "many visits");
        assert_eq!(window(25, &[13, 12], 2), 1, "long turns");
        assert_eq!(window(25, &[12], 2), 1, "half idle");
    }
}
