//! The daemon as a load on the machine: its ticks, its writes and its sampling interrupts.

use std::collections::VecDeque;

use fastrand::Rng;

use super::{Event, Kernel};
use crate::counters::WINDOW;
use crate::{Nanos, nanos};

/// On a full machine Linux wakes a thread where it last ran. Balancing moves it about this often.
const MIGRATIONS_PER_WAKE: f64 = 0.01;
/// The daemon times a sample once, in a loop of its own, and may be wrong by this share.
const COST_ERROR: f64 = 0.2;

pub struct Daemon {
    /// The position of the CPU that it is on, or last was.
    cpu: usize,
    /// When it will have done all that it has begun.
    pub busy_until: Nanos,
    /// The running time between two samples.
    pub window: Nanos,
    /// The share of a busy CPU's time that sampling takes. None does before the first reading.
    pub sampling_share: f64,
    /// What it takes a sample to cost, over what that does.
    pub cost_known: f64,
    /// All the CPU time that it has taken.
    pub time: Nanos,
    /// The writes that it has yet to finish: when, to which clock, and of which step.
    writes: VecDeque<(Nanos, usize, usize)>,
    rng: Rng,
}

impl Daemon {
    pub fn new(mut rng: Rng) -> Self {
        let (writes, cost_known) = (VecDeque::new(), 1.0 + COST_ERROR * (2.0 * rng.f64() - 1.0));
        Self {
            cpu: 0,
            busy_until: 0,
            window: WINDOW,
            sampling_share: 0.0,
            cost_known,
            time: 0,
            writes,
            rng,
        }
    }
}

impl Kernel {
    /// Has the daemon run for `time` more, ahead of any task.
    pub fn run_daemon(&mut self, time: Nanos) {
        if time == 0 {
            return;
        }
        if self.daemon.busy_until <= self.now {
            self.daemon.busy_until = self.now;
            self.daemon.cpu = self.cpu_for_daemon();
        }
        let cpu = self.daemon.cpu;
        self.settle(cpu);
        self.daemon.busy_until += time;
        self.cpus[cpu].held_until = self.daemon.busy_until;
        self.cpus[cpu].counters.disturb();
        self.schedule(cpu);
    }

    /// Has the daemon write a clock's step, after all that it has begun.
    pub fn write(&mut self, clock: usize, step: usize) {
        self.run_daemon(nanos(self.quirks.write_cost));
        if self.daemon.busy_until <= self.now {
            return self.land_write(clock, step);
        }
        if self.daemon.writes.is_empty() {
            self.events.insert((self.daemon.busy_until, Event::Write));
        }
        self.daemon.writes.push_back((self.daemon.busy_until, clock, step));
    }

    /// Samples each busy CPU after every `window` of running, from now on.
    pub fn sample_every(&mut self, window: Nanos) {
        let share = nanos(self.quirks.sample_cost) as f64 / window as f64;
        if (window, share) != (self.daemon.window, self.daemon.sampling_share) {
            self.settle_all();
            (self.daemon.window, self.daemon.sampling_share) = (window, share);
            (0..self.cpus.len()).for_each(|cpu| self.schedule(cpu));
        }
    }

    pub(super) fn finish_write(&mut self) {
        if let Some((_, clock, step)) = self.daemon.writes.pop_front() {
            self.land_write(clock, step);
        }
        self.events.extend(self.daemon.writes.front().map(|&(at, ..)| (at, Event::Write)));
    }

    fn cpu_for_daemon(&mut self) -> usize {
        match self.queue_lengths.least() {
            _ if self.cpus[self.daemon.cpu].queue.is_empty() => self.daemon.cpu,
            (0, idle) => idle,
            _ if self.daemon.rng.f64() < MIGRATIONS_PER_WAKE => {
                self.daemon.rng.usize(..self.cpus.len())
            }
            _ => self.daemon.cpu,
        }
    }
}
