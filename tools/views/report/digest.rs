//! All that the page shows of one run, gathered in one pass.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use seeker_core::{Audit, Covers};
use seeker_log::{Description, Entry, Health, Mut, Record, State};
use seeker_logdecode::Context;
use seeker_logdecode::rows::printable;

use super::jobs::Jobs;
use super::series::{Mean, Series};
use super::tasks::Tasks;
use crate::show::logged_audit;

const NOTICES: usize = 20;
/// A saving is booked when its cycle closes, which on a large node is only in some records. So many
/// together are spread over nearly the time in which they were made.
const SAVINGS_SPREAD: u32 = 4;
/// How often the daemon writes a task's usage.
const USAGE_MS: u64 = 1000;

#[derive(Debug, Default)]
pub struct Domain {
    pub cpus: Vec<u32>,
    pub khz: Series,
}

/// The mean state over time, and the mean number of CPUs in each state.
#[derive(Debug, Default)]
pub struct Layout {
    pub state: Series,
    pub cpus: Vec<Mean>,
}

impl Layout {
    fn add(&mut self, end_ms: u64, ms: u64, counts: &[u32]) {
        self.cpus.resize(self.cpus.len().max(counts.len()), Mean::default());
        let mut mean = Mean::default();
        for (state, (&count, cpus)) in counts.iter().zip(&mut self.cpus).enumerate() {
            cpus.add(Mean::of(count.into(), ms as f64));
            mean.add(Mean::of(state as f64, f64::from(count) * ms as f64));
        }
        self.state.add(end_ms, ms, mean);
    }
}

#[derive(Debug, Default)]
pub struct Digest {
    /// The first file's name.
    pub title: String,
    pub description: Option<Description>,
    /// Where the logs begin in the run. Other times count from here.
    pub start_ms: u64,
    pub ms: u64,
    /// By their first CPU.
    pub domains: BTreeMap<u32, Domain>,
    /// CPU milliseconds at each frequency.
    pub residency: BTreeMap<u32, f64>,
    pub tasks: Tasks,
    pub ipc: Mean,
    /// The ceiling of the uncores that were governed.
    pub uncore_khz: Series,
    pub demand: Layout,
    pub supply: Layout,
    /// The last mutation, which holds until the next.
    mutation: Option<(u64, Mut)>,
    /// Joules over seconds.
    pub watts: Series,
    pub saved_joules: Option<f64>,
    /// What those two and the audit cover.
    pub covers: Covers,
    pub audit: Audit,
    pub jobs: Jobs,
    pub saved_watts: Series,
    /// The savings that are not yet in that, over their time, and how many they are.
    unspread: (Mean, u32),
    /// The power cap, and the power of what it covers.
    pub cap_watts: Series,
    pub capped_watts: Series,
    pub health: Option<(Duration, Health)>,
    pub dropped: u64,
    /// The last ones.
    pub notices: VecDeque<(Duration, String)>,
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Digest {
    pub fn new(title: &str, start: Duration) -> Self {
        Self { title: printable(title), start_ms: millis(start), ..Self::default() }
    }

    pub fn add(&mut self, entry: &Entry, context: &Context) {
        let now = millis(entry.at).saturating_sub(self.start_ms);
        self.ms = self.ms.max(now);
        match &entry.record {
            Record::Description(description) => self.describe(description),
            Record::State(state) => self.reside(now, state, context),
            Record::Sch(r) => {
                let task = self.tasks.get(r.tid, context.name(r.tid), context.owner(r.tid).2);
                let ipc = Mean { sum: r.instructions as f64, weight: r.cycles as f64 };
                task.run_time = task.run_time.saturating_add(r.run_time);
                task.ipc.add(now, millis(r.run_time), ipc);
                if let Some(khz) = context.khz(r.cpu, r.state) {
                    let khz = Mean::of(khz.into(), r.run_time.as_secs_f64());
                    task.khz.add(now, millis(r.run_time), khz);
                }
                self.ipc.add(ipc);
            }
            Record::Usage(r) => {
                let task = self.tasks.get(r.tid, context.name(r.tid), context.owner(r.tid).2);
                task.run_time = task.run_time.saturating_add(r.run_time);
                (task.slowdown, task.budget) = (r.slowdown.filter(|s| s.is_finite()), r.budget);
                let Some((instructions, cycles)) = r.instructions.zip(r.cycles) else { return };
                let ipc = Mean { sum: instructions as f64, weight: cycles as f64 };
                let khz = Mean { sum: cycles as f64 / 1e3, weight: r.run_time.as_secs_f64() };
                let span = millis(r.run_time).max(USAGE_MS);
                task.ipc.add(now, span, ipc);
                task.khz.add(now, span, khz);
                self.ipc.add(ipc);
            }
            Record::Waiting(r) => {
                let waited = seeker_core::Waited { observed: r.observed, waiting: r.waiting };
                self.tasks.get(r.tid, context.name(r.tid), context.owner(r.tid).2).waited += waited;
            }
            Record::Exit { tid } => self.tasks.exit(*tid),
            Record::Mut(next) => {
                if let Some((since, last)) = self.mutation.replace((now, next.clone())) {
                    self.demand.add(now, now.saturating_sub(since), &last.requested);
                    self.supply.add(now, now.saturating_sub(since), &last.given);
                }
            }
            Record::Uncore(r) => {
                let mean = Mean::of(r.mean_khz.into(), r.span.as_secs_f64());
                self.uncore_khz.add(now, millis(r.span), mean);
            }
            Record::Energy(r) => {
                self.save(now, r.span, r.saved_joules);
                self.covers = Covers::of_word(context.covers());
                let used = r.used_joules.map(|used| used + context.rest_joules(r).unwrap_or(0.0));
                if let Some(sum) = used {
                    self.watts.add(now, millis(r.span), Mean { sum, weight: r.span.as_secs_f64() });
                }
            }
            Record::Audit(r) => match r.cgroup.as_ref().map(ToString::to_string) {
                Some(path) => self.jobs.note_audit(&path, logged_audit(r)),
                None => self.audit = logged_audit(r),
            },
            Record::Cgroup(r) => self.jobs.note_totals(r),
            Record::Cap(r) => {
                let mean = |watts| Mean::of(watts, r.span.as_secs_f64());
                self.cap_watts.add(now, millis(r.span), mean(r.watts));
                if let Some(drawn) = r.drawn_watts {
                    self.capped_watts.add(now, millis(r.span), mean(drawn));
                }
            }
            Record::Health(health) => self.health = Some((entry.at, *health)),
            Record::Dropped(count) => self.dropped = self.dropped.saturating_add(*count),
            Record::Notice(text) => {
                self.notices.push_back((entry.at, printable(text).chars().take(1000).collect()));
                self.notices.drain(..self.notices.len().saturating_sub(NOTICES));
            }
            _ => {}
        }
    }

    fn save(&mut self, now: u64, span: Duration, joules: Option<f64>) {
        let (sum, count) = &mut self.unspread;
        sum.add(Mean { sum: joules.unwrap_or(0.0), weight: span.as_secs_f64() });
        let Some(joules) = joules else { return };
        *self.saved_joules.get_or_insert(0.0) += joules;
        *count += 1;
        if *count == SAVINGS_SPREAD {
            let (sum, _) = std::mem::take(&mut self.unspread);
            self.saved_watts.add(now, (1e3 * sum.weight) as u64, sum);
        }
    }

    fn describe(&mut self, description: &Description) {
        for domain in &description.domains {
            let Some(&first) = domain.cpus.first() else { continue };
            self.domains.entry(first).or_default().cpus.clone_from(&domain.cpus);
            for &khz in &domain.states_khz {
                self.residency.entry(khz).or_default();
            }
        }
        self.description = Some(description.clone());
    }

    fn reside(&mut self, now: u64, state: &State, context: &Context) {
        let Some(khz) = context.khz(state.cpu, state.state) else { return };
        *self.residency.entry(khz).or_default() += state.ms as f64;
        if let Some(domain) = self.domains.get_mut(&state.cpu) {
            domain.khz.add(now, state.ms, Mean::of(khz.into(), state.ms as f64));
        }
    }

    pub fn joules(&self) -> Option<f64> {
        self.watts.total.value().map(|_| self.watts.total.sum)
    }

    pub fn mean_khz(&self) -> Option<f64> {
        let mut mean = Mean::default();
        self.residency.iter().for_each(|(&khz, &ms)| mean.add(Mean::of(khz.into(), ms)));
        mean.value()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn savings_that_are_booked_less_often_than_the_records_make_an_even_line() {
        for cycle_ms in [172, 1400, 5500] {
            let mut run = Digest::default();
            for now in (1000..=120_000).step_by(1000) {
                let cycles = now / cycle_ms - (now - 1000) / cycle_ms;
                let joules_at_100_watts = (cycles * cycle_ms) as f64 / 10.0;
                run.save(now, Duration::from_secs(1), (cycles > 0).then_some(joules_at_100_watts));
            }
            let watts = Series::means([&run.saved_watts], 120_000);
            let is_near = |watts: &Option<f64>| watts.is_some_and(|it| (it - 100.0).abs() < 15.0);
            assert!(watts[..watts.len() * 3 / 4].iter().all(is_near), "{cycle_ms} ms: {watts:?}");
        }
    }
}
