//! A job's CPU time by the kernel's own accounts, as a check on seeker's.
//!
//! Slurm removes a job's cgroup before the epilog, but its time stays in the parent's `cpu.stat`.
//! So it is what the removed cgroups have run, less what earlier epilogs claimed.

use std::fs;
use std::path::{Path, PathBuf};

use seeker_control::stored::Accounts;

use super::Running;

/// Other jobs run on while the files are read, so the least disturbed of so many looks is believed.
const LOOKS: usize = 5;

fn folder(cgroup: &str) -> PathBuf {
    format!("/sys/fs/cgroup{cgroup}").into()
}

fn seconds(cgroup: &Path) -> Option<f64> {
    let stat = fs::read_to_string(cgroup.join("cpu.stat")).ok()?;
    let line = stat.lines().find_map(|line| line.strip_prefix("usage_usec "))?;
    Some(line.parse::<f64>().ok()? / 1e6)
}

/// The time of the removed cgroups beside a job's, with its own counted as one. It needs cgroup v2.
fn removed(cgroups: &[String]) -> Option<f64> {
    let own: Vec<_> = cgroups.iter().map(|cgroup| folder(cgroup)).collect();
    let is_scope = |it: &&Path| *it != folder("") && it.join("cgroup.controllers").exists();
    let scope = own.iter().filter_map(|own| own.parent()).find(is_scope)?;
    let look = |_| {
        let before = seconds(scope)?;
        let living = scope.read_dir().ok()?.flatten().map(|entry| entry.path());
        let living: f64 = living.filter(|it| !own.contains(it)).filter_map(|it| seconds(&it)).sum();
        let after = seconds(scope)?;
        Some((after - before, before.midpoint(after) - living))
    };
    let (_, removed) = (0..LOOKS).filter_map(look).min_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(removed)
}

/// With no other job here, no removed cgroup's time is still to be claimed.
pub fn begin(cgroups: &[String], claimed: &Path) {
    if let Some(removed) = removed(cgroups) {
        _ = fs::write(claimed, removed.to_string());
    }
}

/// Jobs that ended together divide the time as seekerd saw them run.
pub fn claim(
    job: &Running,
    others: &[Running],
    accounts: Option<&Accounts>,
    claimed: &Path,
) -> Option<f64> {
    let before: f64 = fs::read_to_string(claimed).ok()?.parse().ok()?;
    let unclaimed = (removed(&job.holding.cgroups)? - before).max(0.0);
    let seen = |job: &Running| Some(accounts?.books.jobs.get(&job.holding.key)?.cpu_seconds);
    let has_ended = |job: &&Running| !job.holding.cgroups.iter().any(|it| folder(it).exists());
    let theirs: f64 = others.iter().filter(has_ended).filter_map(seen).sum();
    let mine = seen(job).unwrap_or(0.0);
    let time = if theirs > 0.0 { unclaimed * mine / (mine + theirs) } else { unclaimed };
    fs::write(claimed, (before + time).to_string()).ok()?;
    Some(time)
}
