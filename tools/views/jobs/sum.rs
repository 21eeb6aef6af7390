//! Sums runs into rows.

use std::collections::{BTreeMap, BTreeSet};

use seeker_control::{Covers, JobReport};
use seeker_core::{Audit, Interval, Pairs};
use seeker_logdecode::rows::printable;
use serde::Serialize;

use super::date;
use super::runs::Run;
use crate::show::ratio;

const JOULES_PER_KWH: f64 = 3.6e6;
/// A row of many jobs shows only their first few different remarks.
const MOST_REMARKS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// With all its runs, if it was requeued
    Job,
    Run,
    User,
    Account,
    Partition,
    Qos,
    Cluster,
    Node,
    /// In which the run ended, in UTC
    Month,
    Day,
}

/// Field names are public through `--json`. A label is there if all the row's reports share it.
#[derive(Debug, Serialize)]
pub struct Row {
    pub cluster: Option<String>,
    pub job: Option<u64>,
    pub run: Option<u64>,
    /// Whether it is the energy that no job held.
    pub unheld: bool,
    pub user: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub node: Option<String>,
    pub month: Option<String>,
    pub day: Option<String>,
    pub jobs: usize,
    pub runs: usize,
    pub reports: usize,
    pub reports_without_energy: usize,
    pub missing_reports: usize,
    pub wall_seconds: Option<f64>,
    pub unmetered_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub coverage: Option<f64>,
    pub waiting: Option<f64>,
    pub estimated_joules: Option<f64>,
    pub kwh: Option<f64>,
    pub gpu_kwh: Option<f64>,
    pub cost: Option<f64>,
    pub energy_covers: Option<Covers>,
    pub mean_watts: Option<f64>,
    pub audit: Audit,
    pub saving_covers: Option<Covers>,
    pub saved_kwh: Option<Interval>,
    /// The CPU time that a power cap added beyond the budgets: an estimate.
    pub cap_delay_seconds: Option<f64>,
    pub remarks: Vec<String>,
}

/// Some of a run's reports: all of them, unless rows are by node.
#[derive(Clone, Copy)]
struct Piece<'a> {
    at: usize,
    run: &'a Run<'a>,
    reports: &'a [&'a JobReport],
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Place(usize),
    Label(Option<String>),
}

impl Piece<'_> {
    fn label(self, by: By) -> Option<String> {
        let field = |of: fn(&JobReport) -> &Option<String>| {
            self.run.reports.iter().find_map(|report| of(report).as_deref()).map(printable)
        };
        match by {
            By::Job | By::Run => None,
            By::User => field(|report| &report.user),
            By::Account => field(|report| &report.account),
            By::Partition => field(|report| &report.partition),
            By::Qos => field(|report| &report.qos),
            By::Cluster => field(|report| &report.cluster),
            By::Node => (self.reports.len() == 1).then(|| printable(&self.reports[0].node)),
            By::Month => self.run.ended.map(|ended| date(ended)[.."2027-01".len()].into()),
            By::Day => self.run.ended.map(date),
        }
    }

    fn is_unheld(self) -> bool {
        self.reports[0].unheld
    }

    fn key(self, by: By) -> Key {
        match by {
            By::Job if !self.is_unheld() => Key::Place(self.run.job),
            By::Run if !self.is_unheld() => Key::Place(self.at),
            _ => Key::Label(self.label(by)),
        }
    }

    fn wall_seconds(self) -> Option<f64> {
        self.reports.iter().filter_map(|report| report.wall_seconds).reduce(f64::max)
    }

    fn joules(self) -> Option<f64> {
        total(self.reports.iter().map(|report| report.estimated_joules))
    }

    /// The time that its energy is for.
    fn metered_seconds(self) -> Option<f64> {
        let metered =
            |it: &&JobReport| Some(it.wall_seconds? - it.unmetered_seconds.unwrap_or(0.0));
        self.reports.iter().filter_map(metered).reduce(f64::max)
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

fn joint(covers: impl Iterator<Item = Covers>) -> Option<Covers> {
    covers.reduce(|a, b| if a == b { a } else { Covers::Mixed })
}

fn energy_covers(report: &JobReport) -> Option<Covers> {
    report.estimated_joules.map(|_| report.energy_covers.unwrap_or(Covers::Package))
}

/// A report's sums, if it has any.
fn sums(report: &JobReport) -> Option<Pairs> {
    Some(report.audit.as_ref()?.sums).filter(|sums| *sums != Pairs::default())
}

/// Pools the audits of the reports that `counts`.
fn audit(pieces: &[Piece<'_>], counts: impl Fn(&JobReport) -> bool) -> Audit {
    let mut all = Pairs::default();
    for piece in pieces {
        let reports = piece.reports.iter().filter(|report| counts(report));
        all += Pairs::concurrent(reports.filter_map(|report| sums(report)));
    }
    all.audit()
}

/// What the audited runs would have used without seeker, less what they did.
///
/// A saving applies only to energy that covers the same parts, so each kind is pooled apart.
fn saved_kwh(pieces: &[Piece<'_>]) -> Option<Interval> {
    let of_kind = |covers| {
        let counts = |report: &JobReport| {
            [energy_covers(report), report.saving_covers] == [Some(covers); 2]
                && sums(report).is_some()
        };
        let reports = pieces.iter().flat_map(|piece| piece.reports).filter(|it| counts(it));
        let kwh = total(reports.map(|report| report.estimated_joules))? / JOULES_PER_KWH;
        let Interval { mean, low, high } =
            audit(pieces, counts).saving.filter(|it| it.high < 1.0)?;
        Some([mean, low, high].map(|saving| kwh * saving / (1.0 - saving)))
    };
    let kinds = Covers::ALL.into_iter().filter_map(of_kind);
    let [mean, low, high] = kinds.reduce(|a, b| [0, 1, 2].map(|at| a[at] + b[at]))?;
    Some(Interval { mean, low, high })
}

fn row(group: &[Piece<'_>], price: Option<f64>) -> Row {
    let pieces = || group.iter().copied();
    let reports = || pieces().flat_map(|piece| piece.reports.iter().copied());
    let label = |by| shared(pieces().map(|piece| piece.label(by)));
    // Where the kernel knows a job's time and seeker does not, none of it was covered.
    let covered =
        |report: &JobReport| Some((report.cpu_seconds.unwrap_or(0.0), report.cgroup_cpu_seconds?));
    let waited =
        |report: &JobReport| Some((report.waiting? * report.cpu_seconds?, report.cpu_seconds?));
    let (unheld, audit) = (group[0].is_unheld(), audit(group, |_| true));
    let jobs = BTreeSet::from_iter(pieces().filter(|_| !unheld).map(|piece| piece.run.job)).len();
    let runs = if unheld { 0 } else { group.len() };
    let whole_runs = pieces().filter(|piece| piece.reports.len() == piece.run.reports.len());
    let joules = total(pieces().map(Piece::joules));
    let kwh = joules.map(|joules| joules / JOULES_PER_KWH);
    let remarks = BTreeSet::from_iter(reports().flat_map(|report| &report.remarks));
    let audited = reports().filter(|report| sums(report).is_some());
    Row {
        cluster: label(By::Cluster),
        job: group[0].reports[0].job.filter(|_| jobs == 1),
        run: group[0].reports[0].run.filter(|_| runs == 1),
        unheld,
        user: label(By::User),
        account: label(By::Account),
        partition: label(By::Partition),
        qos: label(By::Qos),
        node: label(By::Node),
        month: label(By::Month),
        day: label(By::Day),
        jobs,
        runs,
        reports: reports().count(),
        reports_without_energy: reports().filter(|it| it.estimated_joules.is_none()).count(),
        missing_reports: whole_runs.map(|piece| piece.run.missing()).sum(),
        wall_seconds: total(pieces().map(Piece::wall_seconds)),
        unmetered_seconds: total(reports().map(|report| report.unmetered_seconds)),
        cpu_seconds: total(reports().map(|report| report.cpu_seconds)),
        coverage: overall(reports().filter_map(covered)),
        waiting: overall(reports().filter_map(waited)),
        estimated_joules: joules,
        kwh,
        gpu_kwh: total(reports().map(|report| Some(report.gpu_joules? / JOULES_PER_KWH))),
        cost: kwh.zip(price).map(|(kwh, price)| kwh * price),
        energy_covers: joint(reports().filter_map(energy_covers)),
        mean_watts: overall(pieces().filter_map(|it| it.joules().zip(it.metered_seconds()))),
        audit,
        saving_covers: audit.saving.and(joint(audited.filter_map(|report| report.saving_covers))),
        saved_kwh: saved_kwh(group),
        cap_delay_seconds: total(reports().map(|report| report.cap_delay_seconds)),
        remarks: remarks.into_iter().take(MOST_REMARKS).map(|remark| printable(remark)).collect(),
    }
}

/// The jobs' rows in order of their keys, and then those of the unheld energy.
pub fn rows(runs: &[Run<'_>], by: &[By], price: Option<f64>) -> Vec<Row> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, run) in runs.iter().enumerate() {
        let nodes = if by.contains(&By::Node) { 1 } else { run.reports.len() };
        for piece in run.reports.chunks(nodes).map(|reports| Piece { at, run, reports }) {
            let keys: Vec<_> = by.iter().map(|&by| piece.key(by)).collect();
            groups.entry((piece.is_unheld(), keys)).or_default().push(piece);
        }
    }
    groups.values().map(|group| row(group, price)).collect()
}
