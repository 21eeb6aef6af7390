//! Merges the nodes of each job, and sums the jobs.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use seeker_core::{Audit, Pairs};
use seeker_logdecode::rows::printable;
use serde::Serialize;

use super::read::Report;
use crate::show::ratio;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    #[default]
    Job,
    User,
    Account,
    /// In which the job ended, in UTC
    Month,
}

/// Field names are public through `--json`. A label is there if all the row's jobs share it.
#[derive(Debug, Serialize)]
pub struct Row {
    pub cluster: Option<String>,
    pub job: Option<u64>,
    pub user: Option<String>,
    pub account: Option<String>,
    pub month: Option<String>,
    pub jobs: usize,
    pub reports: usize,
    pub reports_without_energy: usize,
    pub wall_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub coverage: Option<f64>,
    pub waiting: Option<f64>,
    pub estimated_joules: Option<f64>,
    pub mean_watts: Option<f64>,
    pub audit: Audit,
    pub saving_covers: Option<String>,
    /// The CPU time that a power cap added beyond the budgets: an estimate.
    pub cap_delay_seconds: Option<f64>,
}

/// The reports of one job's nodes, of which there is at least one.
#[derive(Clone, Copy)]
struct Job<'a>(&'a [Report]);

impl Job<'_> {
    fn label(self, field: fn(&Report) -> &Option<String>) -> Option<String> {
        self.0.iter().find_map(|report| field(report).as_deref()).map(printable)
    }

    fn user(self) -> Option<String> {
        self.label(|report| &report.user)
    }

    fn account(self) -> Option<String> {
        self.label(|report| &report.account)
    }

    fn month(self) -> Option<String> {
        let ended = self.0.iter().filter_map(|report| report.ended_unix_seconds).max()?;
        let date = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(ended));
        Some(date.to_string()[.."2026-01".len()].into())
    }

    fn wall_seconds(self) -> Option<f64> {
        self.0.iter().filter_map(|report| report.wall_seconds).reduce(f64::max)
    }

    fn joules(self) -> Option<f64> {
        total(self.0.iter().map(|report| report.estimated_joules))
    }

    fn pairs(self) -> Pairs {
        Pairs::concurrent(self.0.iter().filter_map(|report| Some(report.audit.as_ref()?.sums)))
    }
}

/// The sum of those that are known, if any is.
fn total(parts: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    parts.flatten().reduce(|a, b| a + b)
}

/// The sum of the parts over the sum of the wholes.
fn overall(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (parts, wholes) = pairs.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    ratio(parts, wholes)
}

fn shared<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)?
}

fn row(group: &[Job]) -> Row {
    let jobs = || group.iter().copied();
    let reports = || jobs().flat_map(|job| job.0);
    let mut pairs = Pairs::default();
    jobs().for_each(|job| pairs += job.pairs());
    let audit = pairs.audit();
    let covers = shared(reports().filter_map(|report| report.saving_covers).map(Some));
    // Where the kernel knows a job's time and seeker does not, none of it was covered.
    let covered =
        |report: &Report| Some((report.cpu_seconds.unwrap_or(0.0), report.cgroup_cpu_seconds?));
    let waited =
        |report: &Report| Some((report.waiting? * report.cpu_seconds?, report.cpu_seconds?));
    Row {
        cluster: shared(jobs().map(|job| job.label(|report| &report.cluster))),
        job: (group.len() == 1).then(|| group[0].0[0].job),
        user: shared(jobs().map(Job::user)),
        account: shared(jobs().map(Job::account)),
        month: shared(jobs().map(Job::month)),
        jobs: group.len(),
        reports: reports().count(),
        reports_without_energy: reports()
            .filter(|report| report.estimated_joules.is_none())
            .count(),
        wall_seconds: total(jobs().map(Job::wall_seconds)),
        cpu_seconds: total(reports().map(|report| report.cpu_seconds)),
        coverage: overall(reports().filter_map(covered)),
        waiting: overall(reports().filter_map(waited)),
        estimated_joules: total(jobs().map(Job::joules)),
        mean_watts: overall(jobs().filter_map(|job| job.joules().zip(job.wall_seconds()))),
        audit,
        saving_covers: audit
            .saving
            .map(|_| covers.map_or("mixed".into(), |covers| covers.to_string())),
        cap_delay_seconds: total(reports().map(|report| report.cap_delay_seconds)),
    }
}

/// `reports` are in order of cluster and job.
pub fn rows(reports: Vec<Report>, by: By) -> Vec<Row> {
    let jobs = reports.chunk_by(|a, b| (&a.cluster, a.job) == (&b.cluster, b.job)).map(Job);
    let label = match by {
        By::Job => return jobs.map(|job| row(&[job])).collect(),
        By::User => Job::user,
        By::Account => Job::account,
        By::Month => Job::month,
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    jobs.for_each(|job| groups.entry(label(job)).or_default().push(job));
    groups.values().map(|group| row(group)).collect()
}
