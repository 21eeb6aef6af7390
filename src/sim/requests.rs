//! Requests that arrive whether or not the earlier ones have been answered, and their response times.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::histogram::Histogram;
use crate::{Nanos, nanos};

/// Past this many waiting requests a service refuses more, so that an overload takes bounded memory.
const MOST_WAITING: usize = 1 << 20;

/// Poisson arrivals, for a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub per_second: f64,
    pub time: Duration,
}

/// What makes a job a service. Its copies are the workers, and each request is one pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Requests {
    /// Played in order, over and over. At least one is above zero, and none has no time.
    pub rates: Vec<Rate>,
    /// The standard deviation of a request's size, over the mean. Sizes are log-normal.
    pub spread: f64,
    /// Whether any free worker takes the next request. If not, each goes to one worker at random.
    pub shared_queue: bool,
}

impl Requests {
    pub fn steady(per_second: f64) -> Self {
        let rates = vec![Rate { per_second, time: Duration::from_secs(3600) }];
        Self { rates, spread: 0.0, shared_queue: true }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub arrived: Nanos,
    /// The factor on the length of each of its phases.
    pub size: f64,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<Request>,
    /// The workers that have nothing to do. The one that has waited longest is woken first.
    idle: VecDeque<usize>,
}

/// A service at run time.
pub struct Service {
    model: Requests,
    workers: Range<usize>,
    queues: Vec<Queue>,
    /// The present rate, and when it ends.
    rate: usize,
    rate_ends: Nanos,
    /// Its own, so that the arrivals and sizes are the same under every policy.
    rng: Rng,
    pub waiting: usize,
    pub refused: u64,
    pub responses: Histogram,
}

impl Service {
    pub fn new(model: &Requests, workers: Range<usize>, start: Nanos, rng: Rng) -> Self {
        let queues = if model.shared_queue { 1 } else { workers.len() };
        Self {
            model: model.clone(),
            workers,
            queues: (0..queues).map(|_| Queue::default()).collect(),
            rate: 0,
            rate_ends: start.saturating_add(nanos(model.rates[0].time)),
            rng,
            waiting: 0,
            refused: 0,
            responses: Histogram::default(),
        }
    }

    /// The moment of the next arrival after `now`, with true; or of the next change of rate, if
    /// that is sooner. A Poisson process has no memory, so it can start afresh there.
    pub fn next_event(&mut self, now: Nanos) -> (Nanos, bool) {
        if now >= self.rate_ends {
            self.rate = (self.rate + 1) % self.model.rates.len();
            self.rate_ends = now.saturating_add(nanos(self.model.rates[self.rate].time));
        }
        let gap = self.exponential() / self.model.rates[self.rate].per_second * 1e9;
        let arrival = now.saturating_add(gap as Nanos);
        (arrival.min(self.rate_ends), arrival < self.rate_ends)
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.rng.f64()).ln().min(-f64::MIN_POSITIVE)
    }

    /// Queues a new request. Returns the worker to wake, if one is free to take it.
    pub fn arrive(&mut self, now: Nanos) -> Option<usize> {
        // Log-normal, with a mean of 1.
        let normal = crate::normal(&mut self.rng);
        let variance = self.model.spread.powi(2).ln_1p();
        let size = (variance.sqrt() * normal - variance / 2.0).exp();
        let queue = self.rng.usize(..self.queues.len());
        if self.waiting >= MOST_WAITING {
            self.refused += 1;
            return None;
        }
        self.waiting += 1;
        self.queues[queue].requests.push_back(Request { arrived: now, size });
        self.queues[queue].idle.pop_front()
    }

    /// The next request for `worker`. With none, it is idle until [`Self::arrive`] names it.
    pub fn take(&mut self, worker: usize) -> Option<Request> {
        let queue = (worker - self.workers.start) % self.queues.len();
        let Queue { requests, idle } = &mut self.queues[queue];
        let request = requests.pop_front();
        match request {
            Some(_) => self.waiting -= 1,
            None => idle.push_back(worker),
        }
        request
    }
}
