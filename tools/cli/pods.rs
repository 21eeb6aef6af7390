//! `seeker pods`: gives each pod of a Kubernetes node the budget in its annotations.
//!
//! It keeps no state. Each round makes the daemon's rules agree with the API server's pods, so a
//! budget outlasts a restart of either program. The daemon itself never speaks to the network.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use seeker_control::{Client, Request};
use seeker_core::Slowdown;
use seeker_log::Name;
use seeker_toolkit::warn;
use serde::Deserialize;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::control::Place;

/// Each annotation, and whether it is a latency budget.
const ANNOTATIONS: [(&str, bool); 2] =
    [("seeker/max-slowdown", false), ("seeker/max-latency", true)];
/// The longest time between rounds, and so the longest that a restarted daemon lacks its rules.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// The shortest, however fast the pods change.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
/// A node has at most a few hundred pods, each of at most 1.5 MiB and usually of 10 kB.
const MOST_BYTES: u64 = 256 << 20;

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
struct Pod {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    qos_class: String,
}

impl Pod {
    /// The stricter of its annotations. One that cannot be read counts as 0 %, and adds a warning.
    fn budget(&self, warnings: &mut BTreeSet<String>) -> Option<Slowdown> {
        let Metadata { name, namespace, annotations, .. } = &self.metadata;
        let read = |&(key, latency): &(&str, bool)| {
            let budget = annotations.get(key)?.parse().unwrap_or_else(|why| {
                let pod = Name::from(format!("{namespace}/{name}").as_str());
                warnings
                    .insert(format!("pod {pod} is not slowed until its {key} is mended: {why}"));
                Slowdown::NONE
            });
            Some(budget.with_latency(latency))
        };
        ANNOTATIONS.iter().filter_map(read).reduce(Slowdown::and)
    }

    /// Its cgroup, as the kubelet's systemd and cgroupfs drivers name it.
    fn cgroups(&self) -> [String; 2] {
        let uid = &self.metadata.uid;
        let unit = uid.replace('-', "_");
        match &*self.status.qos_class.to_lowercase() {
            class @ ("burstable" | "besteffort") => [
                format!("/kubepods.slice/kubepods-{class}.slice/kubepods-{class}-pod{unit}.slice"),
                format!("/kubepods/{class}/pod{uid}"),
            ],
            _ => {
                [format!("/kubepods.slice/kubepods-pod{unit}.slice"), format!("/kubepods/pod{uid}")]
            }
        }
    }
}

fn is_a_pods(cgroup: &str) -> bool {
    let leaf = cgroup.rsplit('/').next().unwrap_or_default();
    cgroup.starts_with("/kubepods") && (leaf.starts_with("pod") || leaf.contains("-pod"))
}

/// In the unified hierarchy, or in the legacy one of the CPU controller.
fn exists(cgroup: &str) -> bool {
    ["", "/cpu"].iter().any(|mount| Path::new(&format!("/sys/fs/cgroup{mount}{cgroup}")).is_dir())
}

/// Makes the daemon's ordered rules for pods be those that are `wanted`.
fn apply(client: &Client, mut wanted: BTreeMap<String, Slowdown>) -> Result<()> {
    let mut changes = Vec::new();
    for rule in client.budgets()?.rules {
        if rule.source == "command" && is_a_pods(&rule.name) {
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
            client.order(&Request::Budget { cgroup, budget, latency })?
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

    /// Applies the annotations, and waits for a change.
    fn round(&self, agent: &ureq::Agent, url: &str, warnings: &mut BTreeSet<String>) -> Result<()> {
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
        let rule = |pod: &Pod| {
            let budget = pod.budget(warnings)?;
            Some((pod.cgroups().into_iter().find(|cgroup| exists(cgroup))?, budget))
        };
        apply(&self.place.client(), list.items.iter().filter_map(rule).collect())?;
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
            let mut warnings = BTreeSet::new();
            let failure = self.round(&agent, &url, &mut warnings).err();
            let wait = if failure.is_some() { LONGEST_WAIT } else { SHORTEST_WAIT };
            warnings.extend(failure.map(|error| format!("{error:#}")));
            warnings
                .difference(&told)
                .for_each(|text| warn(format_args!("seeker: warning: {text}")));
            told = warnings;
            std::thread::sleep(wait);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(class: &str, annotations: serde_json::Value) -> Pod {
        let metadata =
            json!({"name": "p", "namespace": "n", "uid": "a-1", "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "status": {"qosClass": class}}))
            .unwrap()
    }

    #[test]
    fn the_stricter_annotation_holds_and_a_bad_one_protects() {
        for (annotations, want, warned) in [
            (json!({}), None, 0),
            (json!({"seeker/max-slowdown": "15%"}), Some("15%"), 0),
            (
                json!({"seeker/max-slowdown": "2", "seeker/max-latency": "5%"}),
                Some("2% latency"),
                0,
            ),
            (json!({"seeker/max-latency": "5 ms"}), Some("0%"), 1),
        ] {
            let mut warnings = BTreeSet::new();
            let budget =
                pod("Burstable", annotations).budget(&mut warnings).map(|it| it.to_string());
            assert_eq!((budget.as_deref(), warnings.len()), (want, warned));
        }
    }

    #[test]
    fn only_a_pods_own_cgroup_is_named() {
        let burstable = pod("Burstable", json!({})).cgroups();
        let slice = "/kubepods.slice/kubepods-burstable.slice";
        assert_eq!(
            burstable,
            [&format!("{slice}/kubepods-burstable-poda_1.slice"), "/kubepods/burstable/poda-1"]
        );
        let guaranteed = pod("Guaranteed", json!({})).cgroups();
        assert_eq!(guaranteed, ["/kubepods.slice/kubepods-poda_1.slice", "/kubepods/poda-1"]);
        assert!(burstable.iter().chain(&guaranteed).all(|cgroup| is_a_pods(cgroup)));
        assert!(![slice, "/kubepods", "/system.slice/podman.service"].into_iter().any(is_a_pods));
    }
}
