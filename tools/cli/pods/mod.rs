//! `seeker pods`: gives each pod of a Kubernetes node the budget in its annotations.
//!
//! It keeps no state. Each round makes the daemon's rules agree with the API server's pods, so a
//! budget outlasts a restart of either program. The daemon itself never speaks to the network.

mod budgets;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use seeker_control::{Client, Request};
use seeker_core::Slowdown;
use seeker_linux::cgroupfs;
use seeker_log::Name;
use seeker_toolkit::warn;
use serde::Deserialize;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use self::budgets::Pod;
use crate::control::Place;

/// The longest time between rounds, and so the longest that a restarted daemon lacks its rules.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// The shortest, however fast the pods change.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
/// A node has at most a few hundred pods, each of at most 1.5 MiB and usually of 10 kB.
const MOST_BYTES: u64 = 256 << 20;
const MOST_CGROUPS: usize = 50_000;
/// The most problems that the daemon's status shows, and the most characters of each.
const REPORT_SIZE: (usize, usize) = (10, 300);

/// Keep each Kubernetes pod's budget as its annotation says, from inside the seeker pod
///
/// The annotations are seeker/max-slowdown and seeker/max-latency. The API server is the one in
/// KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  seeker pods --node worker-3")]
pub struct Pods {
    /// This node's name
    #[arg(long, value_name = "NAME")]
    node: String,
    /// The folder with the files token and ca.crt
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount"
    )]
    credentials: PathBuf,
    #[command(flatten)]
    place: Place,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Vec<Pod>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    resource_version: String,
}

/// Those of the unified hierarchy, or else of the CPU controller's.
fn cgroups(mount: &Path) -> Vec<String> {
    let legacy = mount.join("cpu");
    let mount = if !cgroupfs::is_unified(mount) && legacy.is_dir() { &legacy } else { mount };
    let paths = cgroupfs::walk(mount).take(MOST_CGROUPS);
    paths.filter_map(|(_, path)| path.into_os_string().into_string().ok()).collect()
}

/// Makes the daemon's ordered rules for pods be those that are `wanted`.
fn apply(client: &Client, mut wanted: BTreeMap<String, Slowdown>) -> Result<()> {
    let mut changes = Vec::new();
    for rule in client.budgets()?.rules {
        if rule.source == "command" && budgets::uid_of(&rule.name).is_some() {
            let budget = wanted.remove(&rule.name);
            if budget != Some(rule.budget.with_latency(rule.latency)) {
                changes.push((rule.name, budget));
            }
        }
    }
    changes.extend(wanted.into_iter().map(|(cgroup, budget)| (cgroup, Some(budget))));
    for (cgroup, budget) in changes {
        let latency = budget.is_some_and(Slowdown::is_latency);
        warn(format_args!(
            "seeker: {}",
            client.order(&Request::Budget { cgroup, budget, latency, chosen: true })?
        ));
    }
    Ok(())
}

impl Pods {
    fn read(&self, file: &str) -> Result<String> {
        let path = self.credentials.join(file);
        std::fs::read_to_string(&path).with_context(|| {
            format!("cannot read {}; run this in a pod with a service account", path.display())
        })
    }

    fn agent(&self) -> Result<ureq::Agent> {
        let text = self.read("ca.crt")?;
        let certificate =
            |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
        let roots = RootCerts::from(parse_pem(text.as_bytes()).filter_map(certificate));
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(LONGEST_WAIT * 6));
        Ok(config.proxy(None).build().into())
    }

    /// Puts `problems` in the daemon's status, and the new ones in this program's log.
    fn report(&self, problems: BTreeSet<String>, told: &mut BTreeSet<String>) {
        problems.difference(told).for_each(|text| warn(format_args!("seeker: warning: {text}")));
        *told = problems;
        let short = |text: &String| {
            Name::from(&*String::from_iter(text.chars().take(REPORT_SIZE.1))).to_string()
        };
        let problems = told.iter().take(REPORT_SIZE.0).map(short).collect();
        // The next round tells of a daemon that does not answer.
        _ = self.place.client().order(&Request::Pods { problems });
    }

    /// Applies the annotations, and waits for a change.
    fn round(&self, agent: &ureq::Agent, url: &str, told: &mut BTreeSet<String>) -> Result<()> {
        // The kubelet renews the token in place.
        let token = format!("Bearer {}", self.read("token")?.trim());
        let pods = || {
            let request = agent.get(url).header("Authorization", &token);
            request.query("fieldSelector", format!("spec.nodeName={}", self.node))
        };
        // Version 0 is answered from the API server's cache.
        let answer = pods().query("resourceVersion", "0").call();
        let answer =
            answer.context("cannot list the node's pods; check the service account's role")?;
        let list: List = serde_json::from_reader(BufReader::new(
            answer.into_body().into_reader().take(MOST_BYTES),
        ))?;
        let mut problems = BTreeSet::new();
        let cgroups = std::iter::once(Path::new(cgroupfs::MOUNT)).flat_map(cgroups);
        apply(&self.place.client(), budgets::by_cgroup(&list.items, cgroups, &mut problems))?;
        self.report(problems, told);
        let watch = pods()
            .query("watch", "true")
            .query("resourceVersion", &list.metadata.resource_version)
            .query("timeoutSeconds", LONGEST_WAIT.as_secs().to_string());
        BufReader::new(watch.call()?.into_body().into_reader()).fill_buf()?;
        Ok(())
    }

    pub fn run(&self) -> Result<std::process::ExitCode> {
        let [host, port] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| {
            std::env::var(name).with_context(|| format!("{name} is not set; run this in a pod"))
        });
        let host = host.map(|host| if host.contains(':') { format!("[{host}]") } else { host })?;
        let (url, agent) = (format!("https://{host}:{}/api/v1/pods", port?), self.agent()?);
        let mut told = BTreeSet::new();
        loop {
            let mut wait = SHORTEST_WAIT;
            if let Err(error) = self.round(&agent, &url, &mut told) {
                let problem = format!("pods' annotations are not being followed: {error:#}");
                self.report([problem].into(), &mut told);
                wait = LONGEST_WAIT;
            }
            std::thread::sleep(wait);
        }
    }
}
