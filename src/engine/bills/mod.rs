//! Each job's bill, and that of what no job holds. Together they are all the energy that is known.
//!
//! A job pays for its work as that is filed. Each period's idle and platform energy is then divided
//! by the jobs' shares of the node, and each GPU's goes to those who hold it.

mod strays;

use std::collections::HashMap;
use std::time::Duration;

use seeker_core::{Covers, Joules, Pairs, Reading, Watts};

use self::strays::Strays;
use crate::consumption::Consumption;
use crate::rest::Drawn;
use crate::rules::lineage;
use crate::sharing::{self, Shape, Shares};
use crate::{Bill, Books, Holding, LoadPoint, Parts};

/// Each day's unheld energy waits this long for something to report it.
const UNHELD_DAYS: usize = 100;
/// The power that stands in for a gap is the mean over about this long before it.
const LATELY: Duration = Duration::from_secs(3);

/// The node's energy since the last period ended.
#[derive(Debug, Default)]
struct Period {
    span: Duration,
    covers: Covers,
    parts: Parts,
    /// By each GPU's own meter, which says how to divide `parts.gpu`.
    gpus: Vec<Joules>,
    processors: Joules,
    load_seconds: f64,
}

#[derive(Debug)]
struct Job {
    holding: Holding,
    bill: Bill,
    /// In this period.
    active: Joules,
    run_time: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Bills {
    pub shape: Shape,
    pub day: u64,
    jobs: Vec<Job>,
    by_cgroup: HashMap<Vec<u8>, usize>,
    /// Without the bills that are in `jobs`.
    books: Books,
    period: Period,
    /// Since the jobs last changed.
    strays: Strays,
}

fn charge(bill: &mut Bill, parts: Parts, Period { span, covers, .. }: &Period) {
    let seconds = span.as_secs_f64();
    bill.energy = bill.energy + parts;
    bill.seconds += seconds;
    bill.covers.add(*covers, *span);
    let weight = (seconds / bill.seconds.min(LATELY.as_secs_f64())).min(1.0);
    bill.lately = bill.lately + (parts * seconds.recip() - bill.lately) * weight;
}

impl Bills {
    /// Takes in a reading's energy, and returns how work is to share it.
    pub fn enter(&mut self, reading: &Reading, drawn: Drawn) -> Shares {
        let Drawn { counted, rest, gpus, covers } = drawn;
        let counted_gpus = if reading.energy_covers == Covers::Package { 0.0 } else { gpus.0 };
        let processors = Joules((counted.0 - counted_gpus).max(0.0));
        let shares = Shares::of(reading, counted, processors, self.shape);
        let period = &mut self.period;
        let shared = counted + rest - shares.active - gpus;
        period.parts = period.parts + Parts { active: shares.active, shared, gpu: gpus };
        period.gpus.resize(reading.gpus.len().max(period.gpus.len()), Joules(0.0));
        for (joules, watts) in period.gpus.iter_mut().zip(&reading.gpus) {
            *joules += watts.unwrap_or_default() * reading.span;
        }
        period.span += reading.span;
        period.covers = covers;
        period.processors += processors;
        period.load_seconds += shares.load * reading.span.as_secs_f64();
        shares
    }

    /// Files some work of the tasks directly in a cgroup.
    pub fn add(&mut self, cgroup: &[u8], work: &Consumption) {
        let Some(&at) = lineage(cgroup).find_map(|path| self.by_cgroup.get(path)) else {
            if self.unseen_job().is_some() {
                self.strays.add(cgroup, work.run_time);
            }
            return;
        };
        let Job { bill, active, run_time, .. } = &mut self.jobs[at];
        *active += work.active;
        *run_time += work.run_time;
        bill.cpu_seconds += work.run_time.as_secs_f64();
        bill.observed_seconds += work.waited.observed.as_secs_f64();
        bill.waiting_seconds += work.waited.waiting.as_secs_f64();
        bill.settled_seconds += work.settled.as_secs_f64();
        bill.delay_seconds += work.delay_seconds;
        bill.cap_delay_seconds += work.cap_delay_seconds;
        bill.budget = work.budget.or(bill.budget);
    }

    fn unseen_job(&self) -> Option<&str> {
        self.jobs.iter().find(|job| job.bill.cpu_seconds == 0.0).map(|job| &*job.holding.key)
    }

    pub fn problem(&self) -> Option<String> {
        self.strays.problem(self.unseen_job()?)
    }

    /// Adds to the audit of all that is in or below a cgroup.
    pub fn add_pairs(&mut self, subtree: &[u8], pairs: Pairs) {
        if let Some(&at) = self.by_cgroup.get(subtree) {
            self.jobs[at].bill.sums += pairs;
        }
    }

    /// Call it once all the period's work has been filed.
    pub fn end_period(&mut self) {
        let Self { jobs, period, books, shape, .. } = self;
        let Some(Watts(watts)) = period.processors.over(period.span) else {
            return jobs.iter_mut().for_each(|job| job.run_time = Duration::ZERO);
        };
        let seconds = period.span.as_secs_f64();
        let seen = LoadPoint { load: period.load_seconds / seconds, watts, seconds };
        shape.rise = sharing::learn(&mut books.loads, seen);

        // The whole is the meter's, even where the GPUs' own meters say that they drew more.
        let excess = Joules(period.parts.shared.0.min(0.0));
        let (shared, gpu) = (period.parts.shared - excess, period.parts.gpu + excess);
        let gpus: f64 = period.gpus.iter().map(|joules| joules.0).sum();
        let gpu_scale = if gpus > 0.0 { gpu.0 / gpus } else { 0.0 };

        let occupied = |job: &Job| job.run_time.as_secs_f64() / seconds / shape.cpus as f64;
        let share = |job: &Job| job.holding.share.unwrap_or_else(|| occupied(job));
        // A node may be oversubscribed.
        let held = jobs.iter().map(share).sum::<f64>().max(1.0);
        let mut unheld = Parts { shared, gpu, ..period.parts };
        for at in 0..jobs.len() {
            let part_of = |gpu: &usize| {
                let holders = jobs.iter().filter(|job| job.holding.gpus.contains(gpu)).count();
                period.gpus.get(*gpu).map_or(0.0, |joules| joules.0 * gpu_scale / holders as f64)
            };
            let gpu = Joules(jobs[at].holding.gpus.iter().map(part_of).fold(0.0, |a, b| a + b));
            let job = &mut jobs[at];
            let shared = Joules(shared.0 * share(job) / held);
            let parts = Parts { active: std::mem::take(&mut job.active), shared, gpu };
            job.run_time = Duration::ZERO;
            charge(&mut job.bill, parts, period);
            unheld = unheld - parts;
        }
        charge(books.unheld.entry(self.day).or_default(), unheld, period);
        if books.unheld.len() > UNHELD_DAYS {
            books.unheld.pop_first();
        }
        let mut gpus = std::mem::take(&mut period.gpus);
        gpus.clear();
        *period = Period { gpus, ..Period::default() };
    }

    /// Up to the end of the last period.
    pub fn books(&self) -> Books {
        let jobs = self.jobs.iter().map(|job| (job.holding.key.clone(), job.bill.clone()));
        Books { jobs: jobs.collect(), ..self.books.clone() }
    }

    /// Goes on from `books` with these jobs. The bills of any others are dropped.
    pub fn open(&mut self, mut books: Books, holdings: Vec<Holding>) {
        let mut bills = std::mem::take(&mut books.jobs);
        let job = |holding: Holding| Job {
            bill: bills.remove(&holding.key).unwrap_or_default(),
            holding,
            active: Joules(0.0),
            run_time: Duration::ZERO,
        };
        (self.jobs, self.books) = (holdings.into_iter().map(job).collect(), books);
        let paths = self.jobs.iter().enumerate().flat_map(|(at, job)| {
            job.holding.cgroups.iter().map(move |path| (path.clone().into_bytes(), at))
        });
        (self.by_cgroup, self.strays) = (paths.collect(), Strays::default());
    }
}

#[cfg(test)]
mod tests;
