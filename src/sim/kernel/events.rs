//! What is due to happen, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Nanos;
use crate::tournament::Tournament;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A phase or a time slice ends.
    Cpu(usize),
    Wake(usize),
    Governor(usize),
    /// The daemon finishes a write.
    Write,
    /// A clock takes a step towards what was written.
    Ceiling(usize),
    PowerLimit,
    Rail(usize),
    Uncore,
    /// A request for this job comes, or with false its rate changes.
    Arrival(usize, bool),
    /// The scheduler looks for tasks to take off capped CPUs.
    Balance,
    /// The true energy is noted.
    Note,
}

pub struct Events {
    /// Each CPU has at most one, which is moved far more often than it comes.
    cpus: Tournament<Nanos>,
    others: BinaryHeap<Reverse<(Nanos, Event)>>,
}

impl Events {
    pub fn new(cpus: usize) -> Self {
        Self { cpus: Tournament::new(cpus.max(1), Nanos::MAX), others: BinaryHeap::new() }
    }

    pub fn set_cpu(&mut self, cpu: usize, due: Option<Nanos>) {
        self.cpus.set(cpu, due.unwrap_or(Nanos::MAX));
    }

    /// The same event at the same time comes only once.
    pub fn insert(&mut self, event: (Nanos, Event)) {
        self.others.push(Reverse(event));
    }

    pub fn extend(&mut self, event: Option<(Nanos, Event)>) {
        self.others.extend(event.map(Reverse));
    }

    /// Takes the first event, unless it comes after `deadline`.
    pub fn pop(&mut self, deadline: Nanos) -> Option<(Nanos, Event)> {
        let (due, cpu) = self.cpus.least();
        let of_cpu = (due, Event::Cpu(cpu));
        let first = self.others.peek().map_or(of_cpu, |other| other.0.min(of_cpu));
        if first.0 > deadline {
            return None;
        } else if first == of_cpu {
            self.set_cpu(cpu, None);
        }
        while self.others.peek() == Some(&Reverse(first)) {
            self.others.pop();
        }
        Some(first)
    }
}
