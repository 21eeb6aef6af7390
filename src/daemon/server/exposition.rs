//! The status in Prometheus's text format.
//!
//! Unless cgroups are asked for, no label holds any user's text, and the machine bounds the series.

use seeker_control::caps::{SiteStatus, offer_labels};
use seeker_control::{CgroupStatus, Covers, DomainStatus, Status};
use seeker_core::{Audit, Interval, Watts};

/// The most cgroups with series of their own: the busiest.
const MOST_CGROUPS: usize = 1000;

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

    /// Each audit comes with the labels that tell it from the others, and a comma after them.
    fn audits(&mut self, prefix: &str, covers: Covers, audits: &[(String, Audit)]) {
        let bounds = |labels: String, interval: Option<Interval>| {
            let all = interval.map(|it| [("mean", it.mean), ("low", it.low), ("high", it.high)]);
            let series =
                move |(bound, value)| (format!("{{{labels}bound=\"{bound}\"}}"), Some(value));
            all.into_iter().flatten().map(series)
        };
        self.family(
            &format!("{prefix}measured_saving_ratio"),
            "The audit's saving since the start, and the ends of its 95 % interval.",
            audits.iter().flat_map(|(labels, audit)| {
                bounds(format!("{labels}covers=\"{}\",", covers.word()), audit.saving)
            }),
        );
        self.family(
            &format!("{prefix}measured_slowdown_ratio"),
            "The audit's slowdown since the start, and the ends of its 95 % interval.",
            audits.iter().flat_map(|(labels, audit)| bounds(labels.clone(), audit.slowdown)),
        );
    }

    /// A member's name needs no quoting.
    fn site(&mut self, SiteStatus { member, fallback_watts, offer_watts }: &SiteStatus) {
        self.family(
            "site_fallback_watts",
            "The cap that the node falls back to when it has no share of the site's limit.",
            [(format!("{{member=\"{member}\"}}"), Some(fallback_watts.0))],
        );
        let level = |(slowdown, watts): (String, &Watts)| {
            (format!("{{member=\"{member}\",slowdown=\"{slowdown}\"}}"), Some(watts.0))
        };
        self.family(
            "site_offer_watts",
            "What its load would draw at each slowdown, while it follows the site's limit.",
            offer_labels().into_iter().zip(offer_watts.iter().flatten()).map(level),
        );
    }

    fn cgroups(&mut self, all: &[CgroupStatus], covers: Covers) {
        let mut ruled: Vec<_> =
            all.iter().filter(|cgroup| cgroup.has_rule && cgroup.cpu_seconds > 0.0).collect();
        ruled.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        ruled.truncate(MOST_CGROUPS);
        // A path is already escaped, so it has no line break.
        let label = |cgroup: &CgroupStatus| {
            format!("cgroup=\"{}\"", cgroup.path.replace('\\', r"\\").replace('"', "\\\""))
        };
        let audits = ruled.iter().filter_map(|cgroup| Some((label(cgroup) + ",", cgroup.audit?)));
        self.audits("cgroup_", covers, &audits.collect::<Vec<_>>());
        let mut each = |name, help, value: fn(&CgroupStatus) -> Option<f64>| {
            self.family(
                name,
                help,
                ruled.iter().map(|it| (format!("{{{}}}", label(it)), value(it))),
            );
        };
        each("cgroup_cpu_seconds_total", "Of the tasks directly in it.", |it| Some(it.cpu_seconds));
        each("cgroup_energy_joules_total", "Their share of the measured energy.", |it| {
            Some(it.joules?.0)
        });
        each("cgroup_estimated_slowdown_ratio", "Since the start.", |it| it.slowdown);
        each("cgroup_max_slowdown_ratio", "Its budget.", |it| Some(it.budget?.fraction()));
    }
}

pub(super) fn exposition(status: &Status, with_cgroups: bool) -> String {
    let (snapshot, totals) = (&status.snapshot, &status.snapshot.totals);
    let over = snapshot.tasks.iter().filter(|task| task.over_budget).count();
    let capped = snapshot.tasks.iter().filter(|task| task.over_budget_by_cap).count();
    let cap = snapshot.power_cap;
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
    page.audits(
        "",
        totals.saving_covers,
        totals.audit.map(|audit| (String::new(), audit)).as_slice(),
    );
    for (name, help, value) in [
        (
            "audit_pairs_total",
            "Pairs of control and governed spans.",
            totals.audit.and_then(|audit| count(audit.pairs)),
        ),
        (
            "mean_budget_ratio",
            "The tasks' budgets since the start, weighted by their running.",
            totals.mean_budget,
        ),
        (
            "probe_bias_ratio",
            "The share of the worst case that probes miss, and that is charged on top.",
            totals.calibration.and_then(|it| it.probe_bias),
        ),
        ("paused", "1 while paused.", count(status.paused.into())),
        (
            "problems",
            "Faults at present; seeker status names them.",
            count(status.problems.len() as u64),
        ),
        (
            "energy_joules_total",
            "The energy counter's: the packages and memory, or with no RAPL what a slow meter sees.",
            totals.measured_joules.map(|j| j.0),
        ),
        ("gpu_energy_joules_total", "Measured energy of the GPUs.", totals.gpu_joules.map(|j| j.0)),
        (
            "estimated_saved_joules",
            "Estimated saving since the start. It can fall.",
            totals.estimated_saved_joules.map(|j| j.0),
        ),
        (
            "estimated_gain_joules_total",
            "What has been added to the estimated saving.",
            totals.estimated_gain_and_loss.map(|[gain, _]| gain.0),
        ),
        (
            "estimated_loss_joules_total",
            "What has been taken from it.",
            totals.estimated_gain_and_loss.map(|[_, loss]| loss.0),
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
            count(over as u64).filter(|_| status.policy == "budget"),
        ),
        ("power_cap_watts", "The power cap in force.", cap.map(|cap| cap.watts.0)),
        (
            "power_cap_drawn_watts",
            "What the cap covers, lately: the energy counter's and the platform's watts.",
            cap.and_then(|cap| Some(cap.drawn_watts?.0)),
        ),
        (
            "power_cap_binding",
            "1 while the cap holds a clock below what the budgets allow.",
            cap.and_then(|cap| count(cap.binding.into())),
        ),
        (
            "tasks_over_budget_by_cap",
            "Busy tasks that the power cap has taken past their budgets.",
            cap.and(count(capped as u64)),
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
    page.family(
        "node_energy_joules_total",
        "The counter's energy, with the rest of the machine as far as that is measured or given.",
        [(String::new(), totals.joules().map(|j| j.0))],
    );
    let node = &snapshot.node;
    page.family(
        "node_watts",
        "The power of that, lately, with what it covers now.",
        [(format!("{{covers=\"{}\"}}", node.covers.word()), node.watts.map(|watts| watts.0))],
    );
    page.family(
        "rest_watts",
        "What the machine is taken to draw beside the counter: measured, given or assumed.",
        [(format!("{{source=\"{}\"}}", node.rest_source.word()), Some(node.rest_watts.0))],
    );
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
    let each = |value: fn(&seeker_control::UncoreStatus) -> Option<f64>| {
        let uncores = snapshot.uncores.iter();
        uncores.map(move |uncore| (format!("{{package=\"{}\"}}", uncore.package), value(uncore)))
    };
    page.family(
        "uncore_ceiling_hertz",
        "The mean ceiling of a package's uncore, lately.",
        each(|uncore| Some(uncore.mean_khz?.hz())),
    );
    page.family("uncore_top_hertz", "Its top speed.", each(|uncore| Some(uncore.top_khz.hz())));
    status.site.iter().for_each(|site| page.site(site));
    if with_cgroups {
        page.cgroups(&snapshot.cgroups, totals.saving_covers);
    }
    page.0
}
