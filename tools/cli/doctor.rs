//! `seeker doctor`.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use seeker_control::{Client, ClientError};
use seeker_core::{CpuSet, Domain, Khz, Knob, Topology};
use seeker_experiments::measure::{Measurement, measure};
use seeker_linux::meters::EnergyMeter;
use seeker_linux::uncore;
use seeker_linux::{Diagnosis, Problem, Scope, Severity};
use seeker_log::Name;
use serde::Serialize;

use crate::node_meters::NodeMeters;

/// Say what this machine offers, what seeker would do on it, and how to cure each obstacle
///
/// Without --measure it needs no root and changes nothing. Exits 0 if the machine can be governed, else 1.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  seeker doctor\n  sudo seeker doctor --measure\n  seeker doctor --sysroot copied-tree --json"
)]
pub struct Doctor {
    /// Read a copied tree that holds sys/, instead of this machine
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Also test the promise on known work, and write a file to send in; this takes root, an idle machine and three minutes
    #[arg(long, conflicts_with = "sysroot")]
    measure: bool,
    /// Where --measure writes its file [default: seeker-machine-TIME.json]
    #[arg(short, long, value_name = "FILE", requires = "measure")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
struct Report {
    online_cpus: usize,
    driver: Option<String>,
    policies: usize,
    domains: usize,
    min_khz: Option<Khz>,
    max_khz: Option<Khz>,
    /// Whether it is listed now. It may also be a module that loads on demand.
    userspace_governor: bool,
    governors: BTreeSet<String>,
    /// The domains, with those that are alike put together.
    domain_groups: Vec<Group>,
    ungoverned_cpus: CpuSet,
    counters: Option<&'static str>,
    /// `kernel.perf_event_max_sample_rate`.
    max_sample_rate: Option<u32>,
    energy: Option<&'static str>,
    node: NodeMeters,
    uncores: Vec<UncoreReport>,
    can_govern: bool,
    problems: Vec<Problem>,
    /// Those of the daemon that is running, and its warnings. Each holds its cure.
    daemon_problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    measurement: Option<Measurement>,
    #[serde(skip)]
    untried: &'static str,
    #[serde(skip)]
    why_no_energy: String,
    #[serde(skip)]
    why_no_uncore: &'static str,
}

#[derive(Debug, Serialize)]
struct Group {
    cpus: CpuSet,
    domains: usize,
    kind: u8,
    steps: usize,
    min_khz: Khz,
    top_khz: Khz,
    classic_knob: Knob,
}

#[derive(Debug, Serialize)]
struct UncoreReport {
    package: u32,
    min_khz: Khz,
    top_khz: Khz,
    /// Why `--uncore` would leave it alone.
    obstacle: Option<String>,
}

impl UncoreReport {
    fn new(package: &uncore::Package) -> Self {
        let (min_khz, top_khz) = (package.uncore.steps[0], package.uncore.top());
        Self { package: package.uncore.package, min_khz, top_khz, obstacle: package.obstacle() }
    }
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let scope = Scope { cpus: None, knob: Knob::Userspace };
        // All that can stand in the way of the classic policy stands in the way of a budget too.
        let budget = Scope { knob: Knob::Ceiling, ..scope.clone() };
        let copy = self.sysroot.as_deref().filter(|&root| root != Path::new("/"));
        let mut report = match copy {
            Some(root) => {
                ensure!(
                    root.join("sys").is_dir(),
                    "{} has no folder sys; name the folder that holds it",
                    root.display()
                );
                Report::new(
                    Diagnosis::of_copy(root, &budget),
                    &scope,
                    root,
                    "not tried on a copied tree",
                )
            }
            None => Report::new(
                Diagnosis::of_this_machine(&budget),
                &scope,
                Path::new("/"),
                "cannot be opened: see below",
            ),
        };
        // The rest of the report is worth having even if this fails.
        let measure = || measure(self.output.as_deref());
        let measured = (self.measure && report.can_govern).then(measure).transpose();
        let measured = measured.map(|measurement| report.measurement = measurement);
        let text = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            report.to_string()
        };
        std::io::stdout().write_all(text.as_bytes())?;
        measured?;
        let passes = report.can_govern && report.measurement.is_none_or(|it| it.keeps_promise());
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Report {
    fn new(diagnosis: Diagnosis, scope: &Scope, root: &Path, untried: &'static str) -> Self {
        let can_govern = !diagnosis.has(Severity::Fatal);
        let Diagnosis { survey, counters, max_sample_rate, problems } = diagnosis;
        let (topology, policies) = (survey.topology(scope), || survey.policies.iter());
        let mut ungoverned_cpus = survey.online.clone();
        ungoverned_cpus.subtract(topology.cpus());
        // Perf events would be this machine's, whatever the tree.
        let meter = if root == Path::new("/") {
            EnergyMeter::open(root)
        } else {
            EnergyMeter::open_powercap(root)
        };
        Self {
            online_cpus: survey.online.len(),
            driver: policies().find_map(|policy| policy.driver.clone()),
            policies: survey.policies.len(),
            domains: survey
                .topology(&Scope { cpus: Some(survey.online.clone()), ..scope.clone() })
                .domains()
                .len(),
            min_khz: policies().filter_map(|policy| policy.hardware_min).min(),
            max_khz: policies().filter_map(|policy| policy.hardware_max).max(),
            userspace_governor: policies().any(|policy| policy.lists_userspace()),
            governors: policies().filter_map(|policy| policy.governor.clone()).collect(),
            domain_groups: groups(&topology),
            ungoverned_cpus,
            counters,
            max_sample_rate,
            energy: meter.as_ref().ok().map(EnergyMeter::backend),
            node: NodeMeters::of(root),
            uncores: uncore::packages(root).iter().map(UncoreReport::new).collect(),
            can_govern,
            problems,
            daemon_problems: if root == Path::new("/") { daemon_problems() } else { Vec::new() },
            why_no_uncore: uncore::why_none(root),
            measurement: None,
            untried,
            why_no_energy: meter.err().map(|error| error.to_string()).unwrap_or_default(),
        }
    }
}

fn daemon_problems() -> Vec<String> {
    match Client::new(&seeker_control::runtime_dir()).status() {
        Ok(status) => [status.problems, status.warnings].concat(),
        Err(ClientError::NoDaemon { .. }) => Vec::new(),
        Err(error) => vec![error.to_string()],
    }
}

fn groups(topology: &Topology) -> Vec<Group> {
    let mut groups: Vec<(&Domain, Group)> = Vec::new();
    for domain in topology.domains() {
        let alike = |other: &Domain| {
            (other.kind, &other.steps, other.knob) == (domain.kind, &domain.steps, domain.knob)
        };
        if let Some((_, group)) = groups.iter_mut().find(|(first, _)| alike(first)) {
            group.cpus.unite(&domain.cpus);
            group.domains += 1;
        } else {
            let Domain { cpus, kind, steps, knob } = domain;
            let (min_khz, top_khz) = (steps[0], domain.top());
            groups.push((
                domain,
                Group {
                    cpus: cpus.clone(),
                    domains: 1,
                    kind: kind.0,
                    steps: steps.len(),
                    min_khz,
                    top_khz,
                    classic_knob: *knob,
                },
            ));
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A copied tree is somebody else's text.
        let shown = |text: &str| Name::from(text);
        writeln!(f, "CPUs       {} online", self.online_cpus)?;
        match &self.driver {
            Some(driver) => writeln!(
                f,
                "Driver     {}: {} policies in {} clock domains",
                shown(driver),
                self.policies,
                self.domains
            )?,
            None => writeln!(f, "Driver     none")?,
        }
        if !self.governors.is_empty() {
            writeln!(
                f,
                "Governor   {}",
                shown(&self.governors.iter().cloned().collect::<Vec<_>>().join(", "))
            )?;
        }
        for Group { cpus, domains, steps, min_khz, top_khz, .. } in &self.domain_groups {
            writeln!(
                f,
                "Speeds     CPUs {cpus}: {domains} × {steps} steps from {min_khz} to {top_khz}"
            )?;
        }
        writeln!(f, "Counters   {}", self.counters.unwrap_or(self.untried))?;
        if let Some(rate) = self.max_sample_rate {
            writeln!(f, "Sampling   the kernel allows {rate} samples a second on each CPU")?;
        }
        match self.energy {
            Some(backend) => {
                writeln!(f, "Energy     RAPL, through {backend}; it covers the package")?
            }
            None if self.node.has_any() => writeln!(
                f,
                "Energy     no RAPL, so a slow meter stands in ({})",
                self.why_no_energy
            )?,
            None => writeln!(
                f,
                "Energy     unavailable, which does not stop governing ({})",
                self.why_no_energy
            )?,
        }
        write!(f, "{}", self.node)?;
        for UncoreReport { package, min_khz, top_khz, obstacle } in &self.uncores {
            let range =
                format!("package {package}: {min_khz} to {top_khz}, which `--uncore` can lower");
            writeln!(f, "Uncore     {}", obstacle.as_ref().unwrap_or(&range))?;
        }
        if self.uncores.is_empty() {
            writeln!(f, "Uncore     none that `--uncore` can lower: {}", self.why_no_uncore)?;
        }
        if let Some(group) = self.domain_groups.first() {
            writeln!(
                f,
                "\n`seekerd --max-slowdown 5%` would lower scaling_max_freq under the machine's own governor."
            )?;
            let loading = group.classic_knob == Knob::Userspace && !self.userspace_governor;
            let loading =
                if loading { ", if the kernel can load it, else by scaling_max_freq" } else { "" };
            writeln!(
                f,
                "`seekerd --delta N` would set speeds by {}{loading}.",
                group.classic_knob
            )?;
            if !self.ungoverned_cpus.is_empty() {
                writeln!(
                    f,
                    "CPUs {} would be left alone: they are isolated or have no policy.",
                    self.ungoverned_cpus
                )?;
            }
        }
        for Problem { severity, cause, cure } in &self.problems {
            let label = match severity {
                Severity::Fatal => "Obstacle",
                Severity::Privilege => "Note",
                Severity::Warning => "Warning",
            };
            writeln!(f, "\n{label}: {cause}.\n  Cure: {cure}.")?;
        }
        for problem in &self.daemon_problems {
            writeln!(f, "\nThe running seekerd: {problem}.")?;
        }
        if let Some(measurement) = &self.measurement {
            return write!(f, "\n{measurement}");
        }
        match self.can_govern {
            true => writeln!(f, "\nThis machine can be governed."),
            false => writeln!(
                f,
                "\nThis machine cannot be governed. `seekerd --simulate` and `seekerd --observe` still work."
            ),
        }
    }
}
