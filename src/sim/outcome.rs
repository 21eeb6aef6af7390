//! The truth about a simulated run.

use std::collections::BTreeMap;
use std::fmt;

use seeker_core::{Covers, Joules, Khz, Watts};
use serde::Serialize;

use crate::file::MAX_NAME_BYTES;
use crate::kernel::Kernel;
use crate::thread::Truth;
use crate::{Job, Nanos, ServiceOutcome};

/// With more tasks than this, the summary has one row per name.
const MAX_ROWS: usize = 12;

/// *Full speed* and *base* mean on the same machine with no daemon.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    /// Always true.
    pub simulated: bool,
    pub scenario: String,
    pub seconds: f64,
    /// Of the packages, and of the rest of the node if the scenario has any.
    pub joules: Joules,
    /// What the same work would have taken at full speed.
    pub full_speed_joules: Joules,
    /// And for how long.
    #[serde(skip)]
    pub full_speed_seconds: f64,
    /// As fractions: of that energy, and of all the tasks' base time.
    pub saving: Option<f64>,
    pub slowdown: Option<f64>,
    /// The saving as a fraction of the packages' energy alone.
    pub package_saving: Option<f64>,
    /// What the scenario gives the rest of the node.
    pub rest_watts: Watts,
    /// In the order of the jobs and their copies. Each sums up the processes that replaced it.
    pub tasks: Vec<TaskOutcome>,
    /// The jobs that serve requests, in order.
    pub services: Vec<ServiceOutcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TaskOutcome {
    pub name: String,
    pub processes: u64,
    /// Its time on a CPU, with the time that the daemon kept it from one.
    pub run_seconds: f64,
    /// The CPU time that its work would have taken, and the spinning that it would have done.
    pub base_seconds: f64,
    pub instructions: f64,
    pub cycles: f64,
    pub ipc: Option<f64>,
    pub slowdown: Option<f64>,
    /// Its running time at each frequency. Time between two steps goes to the nearer.
    pub seconds_at_khz: BTreeMap<Khz, f64>,
    /// On a machine made of a grid, its work in base seconds at each point, as far as it got.
    #[serde(skip)]
    pub work_at_points: Vec<f64>,
    pub passes: u64,
    /// How often a change of its affinity took it off its CPU.
    pub moves: u64,
    /// When it exited.
    pub ended_seconds: Option<f64>,
}

fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl TaskOutcome {
    fn of(name: &str, processes: u64, truth: &Truth) -> Self {
        let task = Self {
            name: name.to_owned(),
            processes,
            run_seconds: seconds(truth.run),
            base_seconds: truth.base / 1e9,
            instructions: truth.instructions,
            cycles: truth.cycles,
            seconds_at_khz: truth.speeds.iter().map(|&(khz, time)| (khz, seconds(time))).collect(),
            work_at_points: truth.work_at_points.clone(),
            passes: truth.passes,
            moves: truth.moves,
            ended_seconds: truth.ended.map(seconds),
            ..Self::default()
        };
        task.with_ratios()
    }

    fn with_ratios(self) -> Self {
        let ipc = ratio(self.instructions, self.cycles);
        Self { ipc, slowdown: ratio(self.delay_seconds(), self.base_seconds), ..self }
    }

    /// Several tasks as one, under the first one's name.
    pub fn sum<'a>(tasks: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for task in tasks {
            if sum.name.is_empty() {
                sum.name.clone_from(&task.name);
            }
            sum.processes += task.processes;
            sum.run_seconds += task.run_seconds;
            sum.base_seconds += task.base_seconds;
            sum.instructions += task.instructions;
            sum.cycles += task.cycles;
            sum.passes += task.passes;
            sum.moves += task.moves;
            let points = &mut sum.work_at_points;
            points.resize(points.len().max(task.work_at_points.len()), 0.0);
            points.iter_mut().zip(&task.work_at_points).for_each(|(all, work)| *all += work);
            for (&khz, time) in &task.seconds_at_khz {
                *sum.seconds_at_khz.entry(khz).or_default() += time;
            }
        }
        sum.with_ratios()
    }

    pub fn delay_seconds(&self) -> f64 {
        self.run_seconds - self.base_seconds
    }

    /// The share of its running time that it spent at these speeds.
    pub fn share_at(&self, speeds: impl std::ops::RangeBounds<Khz>) -> Option<f64> {
        ratio(self.seconds_at_khz.range(speeds).map(|(_, time)| time).sum(), self.run_seconds)
    }

    /// The three speeds that it spent most time at.
    fn states(&self) -> String {
        let mut speeds: Vec<_> = self.seconds_at_khz.iter().collect();
        speeds.sort_by(|a, b| b.1.total_cmp(a.1));
        let shares = speeds.iter().map(|&(khz, time)| (khz, 100.0 * time / self.run_seconds));
        let shown = shares.take(3).filter(|&(_, share)| share >= 0.5);
        shown.map(|(khz, share)| format!("{khz} {share:.0}%")).collect::<Vec<_>>().join(", ")
    }
}

impl Outcome {
    /// `base` has run the same scenario for as long with no daemon, if it has services.
    pub(crate) fn of(scenario: &str, kernel: &Kernel, base: Option<&Kernel>, rest: Watts) -> Self {
        let (mut tasks, mut base_joules, mut lengthening) = (Vec::new(), 0.0, 0.0);
        for thread in &kernel.threads {
            let job = &kernel.jobs[thread.job];
            let task = TaskOutcome::of(&job.name, thread.life, &thread.truth);
            base_joules += thread.truth.base_joules;
            lengthening += if job.never_sleeps() { task.delay_seconds() } else { 0.0 };
            tasks.push(task);
        }
        let all = TaskOutcome::sum(&tasks);
        // At full speed the same work ends sooner, and so does the fixed draw.
        let fixed_joules = kernel.fixed.0 * seconds(kernel.now);
        let sooner = ratio(lengthening, all.run_seconds).unwrap_or(0.0);
        let (joules, full) =
            (kernel.joules.actual + fixed_joules, base_joules + fixed_joules * (1.0 - sooner));
        // A governor that follows the load answers a slower service, which only a second run shows.
        let only_services = kernel.jobs.iter().all(|job| job.requests.is_some());
        let full =
            base.filter(|_| only_services).map_or(full, |base| base.joules.actual + fixed_joules);
        let package_saving = ratio(full - joules, full);
        let rest_joules = rest.0 * seconds(kernel.now);
        let (joules, full) = (joules + rest_joules, full + rest_joules * (1.0 - sooner));
        let service = |(at, job): (usize, &Job)| {
            let (actual, base) = (kernel.services[at].as_ref()?, base?.services[at].as_ref()?);
            Some(ServiceOutcome::of(&job.name, actual, base))
        };
        Self {
            simulated: true,
            scenario: scenario.to_owned(),
            seconds: seconds(kernel.now),
            joules: Joules(joules),
            full_speed_joules: Joules(full),
            full_speed_seconds: seconds(kernel.now) * (1.0 - sooner),
            saving: ratio(full - joules, full),
            slowdown: all.slowdown,
            package_saving,
            rest_watts: rest,
            tasks,
            services: kernel.jobs.iter().enumerate().filter_map(service).collect(),
        }
    }

    /// All the tasks of one name, as one.
    pub fn named(&self, name: &str) -> TaskOutcome {
        TaskOutcome::sum(self.tasks.iter().filter(|task| task.name == name))
    }

    fn rows(&self) -> Vec<(String, TaskOutcome)> {
        let label = |task: &TaskOutcome| task.name.escape_debug().to_string();
        if self.tasks.len() <= MAX_ROWS {
            return self.tasks.iter().map(|task| (label(task), task.clone())).collect();
        }
        let mut names = BTreeMap::<_, Vec<_>>::new();
        self.tasks.iter().for_each(|task| names.entry(label(task)).or_default().push(task));
        let row = |(name, tasks): (String, Vec<_>)| match tasks.len() {
            1 => (name, TaskOutcome::sum(tasks)),
            copies => (format!("{name} ×{copies}"), TaskOutcome::sum(tasks)),
        };
        let mut rows: Vec<_> = names.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.1.run_seconds.total_cmp(&a.1.run_seconds));
        if rows.len() > MAX_ROWS {
            let rest = rows.split_off(MAX_ROWS - 1);
            rows.push(("(others)".to_owned(), TaskOutcome::sum(rest.iter().map(|row| &row.1))));
        }
        rows
    }
}

fn percent(fraction: Option<f64>) -> String {
    fraction.map_or("-".to_owned(), seeker_status::percent_text)
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.scenario.escape_debug();
        writeln!(f, "SIMULATED, not measured: {name}, {:.1} s of virtual time", self.seconds)?;
        let rows = self.rows();
        let width = rows.iter().map(|(label, _)| label.chars().count()).fold(4, usize::max);
        let width = width.min(MAX_NAME_BYTES);
        writeln!(f, "  {:width$}   IPC  slowdown  speeds, by share of its time", "task")?;
        for (label, task) in &rows {
            let ipc = task.ipc.map_or("-".to_owned(), |ipc| format!("{ipc:.2}"));
            let (slowdown, states) = (percent(task.slowdown), task.states());
            writeln!(f, "  {label:width$}  {ipc:>4}  {slowdown:>8}  {states}")?;
        }
        for service in self.services.iter().take(MAX_ROWS) {
            writeln!(f, "  {service}")?;
        }
        let change = if self.joules <= self.full_speed_joules { "less" } else { "more" };
        let covers = if self.rest_watts.0 > 0.0 { Covers::Machine } else { Covers::Package };
        write!(
            f,
            "  energy {:.1} J for the {covers}, {} {change} than the {:.1} J of the same work under the machine's own governor",
            self.joules.0,
            percent(self.saving.map(f64::abs)),
            self.full_speed_joules.0
        )
    }
}
