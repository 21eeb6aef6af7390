//! Which cgroup gets which budget.
//!
//! A pod's cgroup is searched for by its name, since the kubelet's settings decide the rest of its path.

use std::collections::{BTreeMap, BTreeSet};

use seeker_core::Slowdown;
use seeker_log::Name;
use serde::Deserialize;

/// Each annotation, and whether it is a latency budget.
const ANNOTATIONS: [(&str, bool); 2] =
    [("seeker/max-slowdown", false), ("seeker/max-latency", true)];
/// The API server has only a copy of a static pod, with another uid. This is the one on the node.
const STATIC_UID: &str = "kubernetes.io/config.hash";

#[derive(Deserialize)]
pub struct Pod {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

impl Pod {
    fn name(&self) -> Name {
        Name::from(&*format!("{}/{}", self.metadata.namespace, self.metadata.name))
    }

    /// The stricter of its annotations. One that cannot be read counts as 0 %.
    fn budget(&self, problems: &mut BTreeSet<String>) -> Option<Slowdown> {
        let read = |&(key, latency): &(&str, bool)| {
            let budget = self.metadata.annotations.get(key)?.parse().unwrap_or_else(|why| {
                let pod = self.name();
                problems
                    .insert(format!("pod {pod} is not slowed until its {key} is mended: {why}"));
                Slowdown::NONE
            });
            Some(budget.with_latency(latency))
        };
        ANNOTATIONS.iter().filter_map(read).reduce(Slowdown::and)
    }

    fn uids(&self) -> impl Iterator<Item = &String> {
        [Some(&self.metadata.uid), self.metadata.annotations.get(STATIC_UID)].into_iter().flatten()
    }
}

/// The pod whose own cgroup this is.
pub fn uid_of(cgroup: &str) -> Option<String> {
    let (above, name) = cgroup.rsplit_once('/')?;
    let uid = seeker_core::cgroup::pod_uid(name.as_bytes(), above.as_bytes())?;
    Some(String::from_utf8_lossy(uid).replace('_', "-"))
}

/// The budget of each annotated pod's cgroup. `cgroups` lists the node's, the shallowest first.
pub fn by_cgroup(
    pods: &[Pod],
    cgroups: impl Iterator<Item = String>,
    problems: &mut BTreeSet<String>,
) -> BTreeMap<String, Slowdown> {
    let budgets: Vec<_> = pods.iter().map(|pod| (pod, pod.budget(problems))).collect();
    if budgets.iter().all(|(_, budget)| budget.is_none()) {
        return BTreeMap::new();
    }
    let mut paths = BTreeMap::new();
    for (uid, path) in cgroups.filter_map(|path| Some((uid_of(&path)?, path))) {
        paths.entry(uid).or_insert(path);
    }
    let mut claims = BTreeMap::new();
    for (pod, budget) in budgets {
        let name = pod.name();
        let found = pod.uids().filter_map(|uid| paths.get(uid));
        if let Some(path) = found.min_by_key(|path| path.matches('/').count()) {
            // Any pod can be given another's uid as an annotation.
            let claim = claims.entry(path.clone()).or_insert(budget);
            if *claim != budget {
                *claim = Some(Slowdown::NONE);
                problems.insert(format!(
                    "pod {name} and another both claim one cgroup, so it is not slowed; check their {STATIC_UID}"
                ));
            }
        } else if budget.is_some() && pod.status.phase == "Running" {
            problems.insert(format!(
                "the budget of pod {name} does not apply, since it has no cgroup; the kubelet needs \
                 cgroupsPerQOS, and `seeker pods` needs the node's /sys/fs/cgroup"
            ));
        }
    }
    claims.into_iter().filter_map(|(path, budget)| Some((path, budget?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(uid: &str, phase: &str, annotations: Value) -> Pod {
        let metadata =
            json!({"name": "p", "namespace": "n", "uid": uid, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
    }

    /// The rules as text, and the number of problems.
    fn rules(pods: &[Pod], cgroups: &[&str]) -> (String, usize) {
        let mut problems = BTreeSet::new();
        let rules = by_cgroup(pods, cgroups.iter().map(|&path| path.into()), &mut problems);
        (rules.iter().map(|(path, budget)| format!("{path} {budget}")).collect(), problems.len())
    }

    #[test]
    fn the_stricter_annotation_holds_and_a_bad_one_protects() {
        for (annotations, want, problems) in [
            (json!({}), "", 0),
            (json!({"seeker/max-slowdown": "15%"}), "/kubepods/poda 15%", 0),
            (
                json!({"seeker/max-slowdown": "2", "seeker/max-latency": "5%"}),
                "/kubepods/poda 2% latency",
                0,
            ),
            (json!({"seeker/max-latency": "5 ms"}), "/kubepods/poda 0%", 1),
        ] {
            let got = rules(&[pod("a", "Running", annotations)], &["/kubepods/poda"]);
            assert_eq!(got, (want.into(), problems));
        }
    }

    #[test]
    fn a_pod_is_found_under_any_root_and_a_static_one_by_its_hash() {
        let annotations = json!({"seeker/max-slowdown": "0%", STATIC_UID: "9f3c"});
        for path in [
            "/kubepods/burstable/poda-1",
            "/kubelet/kubepods/poda-1",
            "/kubepods.slice/kubepods-poda_1.slice",
            "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-poda_1.slice",
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod9f3c.slice",
        ] {
            let (inner, pods) =
                (format!("{path}/c/kubepods/poda-1"), [pod("a-1", "Running", annotations.clone())]);
            assert_eq!(rules(&pods, &["/poda-1", path, &inner]), (format!("{path} 0%"), 0));
        }
        let others = [
            "/kubepods.slice/kubepods-burstable.slice",
            "/kubepods",
            "/system.slice/podman.service",
        ];
        assert_eq!(others.map(uid_of), [None, None, None]);
    }

    #[test]
    fn a_running_pod_without_a_cgroup_is_a_problem() {
        for (phase, problems) in [("Pending", 0), ("Running", 1), ("Succeeded", 0)] {
            let pods = [pod("a", phase, json!({"seeker/max-slowdown": "0%"}))];
            assert_eq!(rules(&pods, &["/kubepods/podb"]), (String::new(), problems), "{phase}");
        }
    }

    #[test]
    fn no_pod_can_loosen_anothers_budget() {
        let claim = json!({"seeker/max-slowdown": "90%", STATIC_UID: "a"});
        let mut pods = [pod("a", "Running", json!({})), pod("b", "Pending", claim)];
        for _ in 0..2 {
            assert_eq!(rules(&pods, &["/kubepods/poda"]), ("/kubepods/poda 0%".into(), 1));
            pods.reverse();
        }
    }
}
