//! What Slurm says of a job: in the hook's environment, and through its own programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::{Context, Result};
use seeker_core::CpuSet;
use serde::{Deserialize, Serialize};

use super::settings::Settings;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub cluster: Option<String>,
    pub node: String,
    pub job: u64,
    pub uid: u32,
    pub user: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    /// When Slurm started this run, in Unix seconds.
    pub run: Option<u64>,
    pub restarts: Option<u32>,
    pub nodes: Option<u32>,
    /// Its part of this node's CPUs.
    pub share: Option<f64>,
    pub gpus: Vec<usize>,
}

pub struct Slurm<'a> {
    settings: &'a Settings,
    /// Where its programs are looked for.
    path: String,
}

/// The folder of the programs that belong with the slurmd above this process, wherever that is installed.
fn beside_slurmd() -> Option<PathBuf> {
    let parent = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let mut programs = std::iter::successors(Some(std::process::id()), parent)
        .filter_map(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
    let is_slurms = |it: &PathBuf| it.ends_with("slurmd") || it.ends_with("slurmstepd");
    Some(programs.find(is_slurms)?.parent()?.parent()?.join("bin"))
}

/// Each node's CPUs, from text such as `72(x2),36`.
fn cpus_by_node(text: &str) -> Option<Vec<(u32, usize)>> {
    let group = |group: &str| {
        let (cpus, nodes) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        Some((cpus.parse().ok()?, nodes.parse().ok()?))
    };
    text.split(',').map(group).collect()
}

impl<'a> Slurm<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let own = beside_slurmd().map(|folder| folder.display().to_string());
        let folders = own.as_deref().into_iter().chain(settings.variable("PATH"));
        Self { settings, path: folders.chain(["/usr/bin:/bin"]).collect::<Vec<_>>().join(":") }
    }

    /// What one of Slurm's programs prints, if it succeeds within so many seconds.
    pub fn ask(&self, seconds: u32, words: &[&str]) -> Option<String> {
        let mut command = Command::new("timeout");
        let variables =
            self.settings.variables.iter().filter(|(name, _)| !name.starts_with("SQUEUE_"));
        command.env_clear().envs(variables).env("PATH", &self.path).env("SLURM_TIME_FORMAT", "%s");
        command.arg(seconds.to_string()).args(words).stdin(Stdio::null()).stderr(Stdio::inherit());
        let output = command.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn given<T: FromStr>(&self, name: &str) -> Option<T> {
        known(self.settings.variable(name)?)
    }

    /// Only the cluster and the node.
    pub fn place(&self) -> Facts {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let host = host.trim().split('.').next().unwrap_or_default();
        let node = self.given("SLURMD_NODENAME").unwrap_or(host.to_owned());
        Facts { cluster: self.given("SLURM_CLUSTER_NAME"), node, ..Facts::default() }
    }

    /// What the environment holds.
    pub fn job(&self) -> Result<Facts> {
        const CURE: &str =
            "SLURM_JOB_ID or SLURM_JOB_UID is not set; this step is for slurmd to run";
        let uid = self.given("SLURM_JOB_UID").context(CURE)?;
        let gpus = self.given::<CpuSet>("SLURM_JOB_GPUS").unwrap_or_default();
        Ok(Facts {
            job: self.given("SLURM_JOB_ID").context(CURE)?,
            uid,
            user: self.given("SLURM_JOB_USER").or(Some(uid.to_string())),
            account: self.given("SLURM_JOB_ACCOUNT"),
            partition: self.given("SLURM_JOB_PARTITION"),
            qos: self.given("SLURM_JOB_QOS"),
            run: self.given("SLURM_JOB_START_TIME"),
            restarts: self.given("SLURM_JOB_RESTART_COUNT"),
            nodes: self.given("SLURM_JOB_NUM_NODES"),
            gpus: gpus.iter().map(|number| number.index()).collect(),
            ..self.place()
        })
    }

    /// The same, with what only the controller knows.
    pub fn ask_about_job(&self, runtime: &Path) -> Result<Facts> {
        let mut facts = self.job()?;
        let mut cpus = self.cpus_here(&facts.node);
        // Before 23.02, a prolog is told little.
        if facts.run.is_none() || cpus.is_none() {
            let job = facts.job.to_string();
            let answer = self.ask(2, &["squeue", "-hj", &job, "-o", "%A|%S|%D|%C|%P|%q|%a"]);
            // An array's first id stands for all its tasks.
            let mut rows =
                answer.iter().flat_map(|text| text.lines()).map(|row| row.splitn(7, '|').collect());
            if let Some(&[_, run, nodes, all, partition, qos, account]) =
                rows.find(|row: &Vec<_>| row[0] == job).as_deref()
            {
                facts.run = facts.run.or(known(run));
                facts.nodes = facts.nodes.or(known(nodes));
                facts.partition = facts.partition.or(known(partition));
                facts.qos = facts.qos.or(known(qos));
                facts.account = facts.account.or(known(account));
                let mean =
                    known::<f64>(all).zip(facts.nodes).map(|(all, nodes)| all / f64::from(nodes));
                cpus = cpus.or(mean);
            }
        }
        let share = cpus.and_then(|cpus| Some(cpus / self.cpus_of_node(&facts.node, runtime)?));
        Ok(Facts { share: share.filter(|it| it.is_finite()).map(|it| it.min(1.0)), ..facts })
    }

    fn cpus_here(&self, node: &str) -> Option<f64> {
        let groups = cpus_by_node(self.settings.variable("SLURM_JOB_CPUS_PER_NODE")?)?;
        let place = match groups.len() {
            1 => 0,
            _ => {
                let list = self.settings.variable("SLURM_JOB_NODELIST")?;
                let names = self.ask(2, &["scontrol", "show", "hostnames", list])?;
                names.lines().position(|name| name == node)?
            }
        };
        let mut each =
            groups.into_iter().flat_map(|(cpus, nodes)| std::iter::repeat_n(cpus, nodes));
        each.nth(place).map(f64::from)
    }

    /// Slurm may count cores or threads. It is asked once for each boot.
    fn cpus_of_node(&self, node: &str, runtime: &Path) -> Option<f64> {
        let file = runtime.join(super::Desk::OWN).join("cpus");
        std::fs::read_to_string(&file).ok().and_then(|text| known(&text)).or_else(|| {
            let answer = self.ask(2, &["sinfo", "-ahNn", node, "-o", "%c"])?;
            let cpus = answer.lines().next()?;
            _ = std::fs::write(file, cpus);
            known(cpus)
        })
    }
}

fn known<T: FromStr>(text: &str) -> Option<T> {
    Some(text.trim()).filter(|text| !["", "(null)"].contains(text))?.parse().ok()
}
