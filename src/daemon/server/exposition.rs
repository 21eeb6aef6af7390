//! The status in Prometheus's text format.
//!
//! No label holds a task, a cgroup or any user's text, so the series are bounded by the machine.

use seeker_control::{DomainStatus, Status, TaskStatus};

/// The promise's measuring error, as a share of base time.
const ERROR: f64 = 0.005;

#[derive(Default)]
struct Page(String);

impl Page {
    /// An unknown value makes no series.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (String, Option<f64>)>,
    ) {
        let line = |(labels, value): (String, Option<f64>)| {
            Some(format!("seeker_{name}{labels} {}\n", value?))
        };
        let lines: String = series.into_iter().filter_map(line).collect();
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        if !lines.is_empty() {
            self.0 += &format!("# HELP seeker_{name} {help}\n# TYPE seeker_{name} {kind}\n{lines}");
        }
    }
}

/// Whether its estimated delay is past what the promise allows.
fn is_over_budget(task: &TaskStatus, quantum_seconds: f64) -> Option<bool> {
    let base = task.cpu_seconds / (1.0 + task.slowdown?);
    Some((task.slowdown? - task.budget?.fraction() - ERROR) * base > 2.0 * quantum_seconds)
}

pub(super) fn exposition(status: &Status) -> String {
    let (snapshot, totals) = (&status.snapshot, &status.snapshot.totals);
    let quantum =
        status.options.get("quantum").and_then(|ms| ms.parse::<f64>().ok()).unwrap_or_default()
            / 1e3;
    let over =
        snapshot.tasks.iter().filter(|task| is_over_budget(task, quantum) == Some(true)).count();
    let count = |count: u64| Some(count as f64);

    let mut page = Page::default();
    let info = format!(
        "{{version=\"{}\",mode=\"{}\",policy=\"{}\"}}",
        status.version, status.mode, status.policy
    );
    page.family(
        "info",
        "What the daemon is doing. If it is simulating, no figure is measured.",
        [(info, Some(1.0))],
    );
    for (name, help, value) in [
        ("paused", "1 while paused.", count(status.paused.into())),
        (
            "problems",
            "Faults at present; seeker status names them.",
            count(status.problems.len() as u64),
        ),
        (
            "energy_joules_total",
            "Measured energy of the packages and memory.",
            totals.measured_joules.map(|j| j.0),
        ),
        (
            "estimated_saved_joules",
            "Estimated saving since the start. It can fall.",
            totals.estimated_saved_joules.map(|j| j.0),
        ),
        (
            "max_slowdown_ratio",
            "The default budget.",
            status.max_slowdown.map(|budget| budget.fraction()),
        ),
        (
            "estimated_worst_slowdown_ratio",
            "Of the most slowed task since the start.",
            totals.estimated_worst_slowdown.as_ref().map(|worst| worst.slowdown),
        ),
        (
            "tasks_over_budget",
            "Busy tasks whose estimated delay is past the promise.",
            status.max_slowdown.and(count(over as u64)),
        ),
        ("ticks_total", "Readings taken.", count(totals.ticks)),
        ("late_ticks_total", "Readings taken over 5 ms late.", count(totals.late_ticks)),
        ("speed_changes_total", "Changes of a domain's speed.", count(totals.speed_changes)),
        ("cpu_seconds_total", "The daemon's own CPU time.", Some(status.cpu_seconds)),
        (
            "log_dropped_records_total",
            "Records that the disk could not take.",
            count(status.dropped_records),
        ),
    ] {
        page.family(name, help, [(String::new(), value)]);
    }
    let each = |value: fn(&DomainStatus) -> Option<f64>| {
        snapshot
            .domains
            .iter()
            .map(move |domain| (format!("{{cpus=\"{}\"}}", domain.cpus), value(domain)))
    };
    page.family(
        "domain_asked_hertz",
        "The speed asked of a clock domain.",
        each(|domain| Some(domain.khz.hz())),
    );
    page.family("domain_top_hertz", "Its top speed.", each(|domain| Some(domain.top_khz.hz())));
    page.family(
        "domain_measured_hertz",
        "Its mean speed while running, lately.",
        each(|domain| Some(domain.measured_khz?.hz())),
    );
    page.family(
        "domain_busy_ratio",
        "The share of time that its CPUs ran, lately.",
        each(|domain| Some(domain.busy)),
    );
    page.0
}
