//! From a bill to its report.

use std::time::Duration;

use seeker_control::stored::Accounts;
use seeker_control::{Bill, JobReport, LEAST_CAPPED, slowdown_of};

use super::Running;
use super::facts::Facts;

const DAY_SECONDS: u64 = 86_400;
/// A bill begins and ends a moment away from the hook's own look at the clock.
const EDGE_SECONDS: f64 = 1.0;
/// Seeker's and the kernel's CPU times should agree to within this share.
const TIME_TOLERANCE: f64 = 0.02;

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn of_energy(place: &Facts, bill: Option<&Bill>) -> JobReport {
    let bill = bill.filter(|bill| bill.seconds > 0.0);
    // Rounding can leave a part a hair below zero.
    let part = |of: fn(&Bill) -> f64| bill.map(|bill| of(bill).max(0.0));
    JobReport {
        version: Some(JobReport::VERSION),
        cluster: place.cluster.clone(),
        node: place.node.clone(),
        estimated_joules: part(|bill| bill.energy.total().0),
        active_joules: part(|bill| bill.energy.active.0),
        shared_joules: part(|bill| bill.energy.shared.0),
        gpu_joules: part(|bill| bill.energy.gpu.0),
        mean_watts: part(|bill| bill.energy.total().0 / bill.seconds),
        energy_covers: bill.and_then(|bill| bill.covers.covers()),
        ..JobReport::default()
    }
}

pub fn of_unheld(place: &Facts, accounts: &Accounts, day: u64, bill: &Bill) -> JobReport {
    let (first, last) = (day * DAY_SECONDS, (day + 1) * DAY_SECONDS - 1);
    JobReport {
        unheld: true,
        run: Some(accounts.since_unix_seconds),
        mode: Some(accounts.mode),
        ended_unix_seconds: Some((accounts.until_unix_seconds as u64).clamp(first, last)),
        wall_seconds: Some(bill.seconds),
        ..of_energy(place, Some(bill))
    }
}

/// `kernel` is the job's CPU time by the kernel's accounts.
pub fn of_job(
    job: &Running,
    accounts: Option<&Accounts>,
    kernel: Option<f64>,
    ended: Duration,
) -> JobReport {
    let Running { holding, facts, .. } = job;
    let bill = accounts.and_then(|accounts| accounts.books.jobs.get(&holding.key));
    let ran = bill.filter(|bill| bill.cpu_seconds > 0.0);
    let wall = job.began_unix_seconds.map(|began| (ended.as_secs_f64() - began).max(0.0));
    let unmetered = wall.map(|wall| wall - bill.map_or(0.0, |bill| bill.seconds));
    let power_cap_watts = accounts.and_then(|accounts| Some(accounts.power_cap_watts?.0));
    let opted_out = holding.opted_out && power_cap_watts.is_none();
    let is_audited =
        |bill: &&Bill| bill.sums != Default::default() || accounts.is_some_and(|it| it.is_audited);
    let energy = of_energy(facts, bill);
    let mut report = JobReport {
        job: Some(facts.job),
        run: facts.run,
        restarts: facts.restarts,
        nodes: facts.nodes,
        user: facts.user.clone(),
        uid: Some(facts.uid),
        account: facts.account.clone(),
        partition: facts.partition.clone(),
        qos: facts.qos.clone(),
        mode: accounts.map(|accounts| accounts.mode),
        opted_out,
        budget: ran.and_then(|bill| Some(bill.budget?.fraction())).filter(|_| !opted_out),
        ended_unix_seconds: Some(ended.as_secs()),
        wall_seconds: wall.map(|wall| (wall * 1e3).round() / 1e3),
        cpu_seconds: ran.map(|bill| bill.cpu_seconds),
        cgroup_cpu_seconds: kernel,
        coverage: kernel.and_then(|kernel| ratio(ran.map_or(0.0, |it| it.cpu_seconds), kernel)),
        waiting: ran.and_then(|bill| ratio(bill.waiting_seconds, bill.observed_seconds)),
        node_share: holding.share,
        unmetered_seconds: unmetered.map(|time| if time > EDGE_SECONDS { time } else { 0.0 }),
        estimated_slowdown: ran.and_then(|bill| slowdown_of(bill.delay_seconds, base(bill))),
        power_cap_watts,
        cap_delay_seconds: ran.map(|bill| bill.cap_delay_seconds.max(0.0)),
        audit: bill.filter(is_audited).map(|bill| bill.sums.into()),
        saving_covers: energy.energy_covers,
        ..energy
    };
    report.remarks = [job.remarks.clone(), remarks(job, accounts, bill, &report)].concat();
    report
}

/// The CPU time that the work would have taken without seeker.
fn base(bill: &Bill) -> f64 {
    bill.settled_seconds - bill.delay_seconds
}

fn remarks(
    Running { holding, began_unix_seconds, .. }: &Running,
    accounts: Option<&Accounts>,
    bill: Option<&Bill>,
    report: &JobReport,
) -> Vec<String> {
    let Some((accounts, bill)) = accounts.zip(bill) else {
        return vec![match began_unix_seconds {
            Some(_) => "seekerd never heard of this job, so it had the node's budget".into(),
            None => "seeker's prolog did not see this job begin".into(),
        }];
    };
    let mut remarks = Vec::new();
    let mut remark = |applies: bool, text: String| remarks.extend(applies.then_some(text));
    remark(
        holding.opted_out && !report.opted_out,
        "this node has a power cap, so seeker=off means a budget of 0%".into(),
    );
    remark(
        holding.budget.is_some() && !holding.opted_out && !accounts.has_budgets,
        "seekerd runs the classic policy, which has no budgets".into(),
    );
    let capped = slowdown_of(bill.cap_delay_seconds, base(bill)).unwrap_or(0.0);
    remark(
        capped > LEAST_CAPPED,
        format!("the power cap slowed this job by {:.2}% beyond its budget", 100.0 * capped),
    );
    let (seen, kernel) = (bill.cpu_seconds, report.cgroup_cpu_seconds.unwrap_or(0.0));
    remark(
        seen == 0.0 && !report.opted_out,
        "seekerd saw no task in the cgroup of this job".into(),
    );
    remark(
        seen > 0.0 && report.coverage.is_some_and(|share| (share - 1.0).abs() > TIME_TOLERANCE),
        format!("seekerd saw {seen:.2} CPU seconds of this job, and the kernel {kernel:.2}"),
    );
    let (bridged, unmetered) = (bill.bridged_seconds, report.unmetered_seconds.unwrap_or(0.0));
    remark(
        bridged > 0.0,
        format!(
            "{bridged:.1} s in which seekerd kept no books are billed at the power just before"
        ),
    );
    remark(unmetered > 0.0, format!("the energy of {unmetered:.0} s is unknown, and not billed"));
    remark(
        holding.share.is_none(),
        "Slurm did not say how many CPUs this job held, so it pays for those that it used".into(),
    );
    remarks
}

#[cfg(test)]
mod tests {
    use seeker_control::{Books, Mode};

    use super::*;

    #[test]
    fn a_job_of_which_only_interruptions_are_settled_has_no_slowdown() {
        let after = |settled_seconds| {
            let job = Running::default();
            let bill = Bill {
                cpu_seconds: 0.02,
                settled_seconds,
                delay_seconds: 100e-6,
                ..Bill::default()
            };
            let accounts = Accounts {
                mode: Mode::Governing,
                since_unix_seconds: 0,
                until_unix_seconds: 1.0,
                has_budgets: true,
                is_audited: true,
                power_cap_watts: None,
                books: Books { jobs: [(job.holding.key.clone(), bill)].into(), ..Books::default() },
            };
            of_job(&job, Some(&accounts), None, Duration::from_secs(1)).estimated_slowdown
        };
        assert_eq!(after(100.001e-6), None);
        assert!(after(10.1e-3).is_some_and(|slowdown| (slowdown - 0.01).abs() < 1e-9));
    }
}
