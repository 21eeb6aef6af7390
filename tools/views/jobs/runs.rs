//! Which reports are of one run, and which runs are of one job.

use seeker_control::JobReport;

/// Slurm holds a requeued job back for two minutes, and its nodes' clocks agree to far less.
const SLACK_SECONDS: f64 = 30.0;
/// Without a count of restarts, an id that comes back after this long is taken for another job's.
const LONGEST_REQUEUE_SECONDS: u64 = 30 * 86_400;

/// One run of a job, or one day of a node's unheld energy.
#[derive(Debug)]
pub struct Run<'a> {
    /// One for each node, and at least one.
    pub reports: Vec<&'a JobReport>,
    /// The place in the list of its job's first run.
    pub job: usize,
    /// When its last node ended, in Unix seconds.
    pub ended: Option<u64>,
}

fn is_same_job(a: &JobReport, b: &JobReport) -> bool {
    let agree = |a: &Option<String>, b: &Option<String>| a == b || a.is_none() || b.is_none();
    (&a.cluster, a.job) == (&b.cluster, b.job)
        && !a.unheld
        && agree(&a.user, &b.user)
        && agree(&a.account, &b.account)
}

impl Run<'_> {
    /// How many of its nodes have no report.
    pub fn missing(&self) -> usize {
        let nodes = self.reports.iter().find_map(|report| report.nodes);
        nodes.map_or(0, |nodes| (nodes as usize).saturating_sub(self.reports.len()))
    }

    /// Whether `report`, which ended no sooner, is of another of its nodes.
    fn takes(&self, report: &JobReport) -> bool {
        let first = self.reports[0];
        // Reports of version 1 do not name their run, but those of one run overlap in time.
        let overlaps = || {
            let times = self.ended.zip(report.ended_unix_seconds);
            let began = |ended| ended as f64 - report.wall_seconds.unwrap_or(0.0) - SLACK_SECONDS;
            times.is_none_or(|(own, theirs)| began(theirs) <= own as f64)
                && self.reports.iter().all(|own| own.node != report.node)
        };
        is_same_job(first, report)
            && first.run.zip(report.run).map_or_else(overlaps, |(a, b)| a == b)
    }

    fn is_requeued_as(&self, next: &JobReport) -> bool {
        let apart = next.ended_unix_seconds.zip(self.ended).map(|(next, own)| next.abs_diff(own));
        is_same_job(self.reports[0], next)
            && match next.restarts {
                Some(restarts) => restarts > self.reports[0].restarts.unwrap_or(0),
                None => apart.is_none_or(|apart| apart < LONGEST_REQUEUE_SECONDS),
            }
    }
}

/// `reports` are in order of cluster, job and end.
pub fn runs(reports: &[JobReport]) -> Vec<Run<'_>> {
    let mut runs: Vec<Run<'_>> = Vec::new();
    let same_id =
        |a: &JobReport, b: &JobReport| (&a.cluster, a.job) == (&b.cluster, b.job) && !a.unheld;
    for reports in reports.chunk_by(same_id) {
        let first = runs.len();
        for report in reports {
            let (ended, next, earlier) =
                (report.ended_unix_seconds, runs.len(), &mut runs[first..]);
            if let Some(run) = earlier.iter_mut().rfind(|run| run.takes(report)) {
                run.reports.push(report);
                run.ended = run.ended.max(ended);
            } else {
                let requeued = earlier.last().filter(|run| run.is_requeued_as(report));
                let job = requeued.map_or(next, |run| run.job);
                runs.push(Run { reports: vec![report], job, ended });
            }
        }
    }
    runs
}
