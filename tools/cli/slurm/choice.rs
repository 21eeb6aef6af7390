//! A job's budget: its own choice within the cluster's limits, or else the cluster's for it.

use seeker_control::Holding;
use seeker_control::stored::unix_time;
use seeker_core::Slowdown;

use super::Running;
use super::facts::Facts;
use super::settings::{Budgets, Settings};

#[derive(Debug, PartialEq)]
enum Wish {
    Off,
    Budget(Slowdown),
    Unclear,
}

/// The job's own text is matched, and never repeated.
fn wish(comment: &str) -> Option<Wish> {
    let is_gap = |c: char| c.is_whitespace() || c == ';';
    let starts_word =
        |at: usize| comment[..at].chars().next_back().is_none_or(|c| is_gap(c) || c == ',');
    let (at, key) = comment.match_indices("seeker=").find(|&(at, _)| starts_word(at))?;
    let word = comment[at + key.len()..].split(is_gap).next()?;
    let (word, after) = word.split_once(',').unwrap_or((word, ""));
    // A digit after a comma is a decimal comma, and 2,5 is not 2.
    let number = word.strip_suffix('%').unwrap_or(word);
    let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.')
        && !after.starts_with(|c: char| c.is_ascii_digit());
    let percent = number.parse::<f64>().ok().filter(|_| is_plain);
    let budget = percent.and_then(|percent| Slowdown::try_from(percent.min(100.0) / 100.0).ok());
    Some(if word == "off" { Wish::Off } else { budget.map_or(Wish::Unclear, Wish::Budget) })
}

/// In cgroup v2 and v1, each as Slurm names it with and without support for several slurmd.
fn usual_cgroups(Facts { node, job, uid, .. }: &Facts, sluid: Option<&str>) -> Vec<String> {
    let mut cgroups = Vec::new();
    for scope in ["slurmstepd.scope".into(), format!("{node}_slurmstepd.scope")] {
        cgroups.push(format!("/system.slice/{scope}/job_{job}"));
        // From Slurm 26.05 the folder is named by the job's SLUID, unless CgroupJobIdPaths=yes.
        cgroups.extend(sluid.map(|sluid| format!("/system.slice/{scope}/{sluid}")));
    }
    let version_1 = ["slurm".into(), format!("slurm_{node}")];
    cgroups.extend(version_1.map(|top| format!("/{top}/uid_{uid}/job_{job}")));
    cgroups
}

pub fn running(facts: Facts, settings: &Settings) -> Running {
    let listed = |budgets: &Budgets, name: &Option<String>| budgets.get(name.as_ref()?).copied();
    let clusters = [
        listed(&settings.partition_budgets, &facts.partition),
        listed(&settings.qos_budgets, &facts.qos),
        listed(&settings.account_budgets, &facts.account),
    ];
    let usual = clusters.into_iter().flatten().reduce(Slowdown::and);
    let (least, most) = (settings.min_budget, settings.max_budget);
    let wish = settings.variable("SLURM_JOB_COMMENT").and_then(wish);
    let opted_out = wish == Some(Wish::Off) && settings.allow_off;
    let (budget, remark) = match wish {
        None => (usual, None),
        // That holds wherever seeker cannot pause.
        Some(Wish::Off) if opted_out => (Some(Slowdown::NONE), None),
        Some(Wish::Off) => (usual, Some("this cluster does not allow seeker=off".into())),
        Some(Wish::Budget(wish)) if (least..=most).contains(&wish) => (Some(wish), None),
        Some(Wish::Budget(wish)) => (
            Some(if wish > most { most } else { least }),
            Some(format!("this cluster allows budgets from {least} to {most}")),
        ),
        Some(Wish::Unclear) => {
            (usual, Some("the choice was not understood; write seeker=5% or seeker=off".into()))
        }
    };
    let faulty = (!settings.faults.is_empty())
        .then(|| "the hook's settings have a fault; `seeker slurm check` names it".into());
    let is_sluid = |it: &&str| it.starts_with('s') && it.chars().all(|c| c.is_ascii_alphanumeric());
    let sluid = settings.variable("SLURM_JOB_SLUID").filter(is_sluid);
    let began = unix_time();
    let holding = Holding {
        key: format!("{}.{}", facts.job, began.as_micros()),
        cgroups: settings.cgroups.clone().unwrap_or_else(|| usual_cgroups(&facts, sluid)),
        share: facts.share,
        gpus: facts.gpus.clone(),
        budget,
        ruled: usual,
        opted_out,
    };
    let remarks = remark.into_iter().chain(faulty).collect();
    Running { holding, facts, began_unix_seconds: Some(began.as_secs_f64()), remarks }
}

#[test]
fn a_job_gets_its_own_choice_within_the_limits_or_else_the_strictest_of_the_clusters() {
    for (comment, qos, want, remark) in [
        ("", "", None, ""),
        ("", "green", Some("8%"), ""),
        ("run 7, seeker=12.5%,x=1", "green", Some("12.5%"), ""),
        ("jobseeker=3;seeker=4", "", Some("4%"), ""),
        ("jobseeker=3", "", None, ""),
        ("seeker=900", "", Some("20%"), "from 1% to 20%"),
        ("seeker=0", "", Some("1%"), "from 1% to 20%"),
        ("seeker=off,x", "", Some("0%"), ""),
        ("seeker=2,5", "green", Some("8%"), "not understood"),
        ("seeker=1e1", "", None, "not understood"),
        ("é seeker=", "", None, "not understood"),
    ] {
        let mut settings = Settings::new([("SLURM_JOB_COMMENT".into(), comment.into())].into());
        settings.read("min_budget=1 qos_budgets=(green=15) account_budgets=(green=8)");
        let facts = Facts { qos: Some(qos.into()), account: Some(qos.into()), ..Facts::default() };
        let Running { holding, remarks, .. } = running(facts, &settings);
        assert_eq!(holding.budget.map(|it| it.to_string()).as_deref(), want, "{comment}");
        assert_eq!(holding.ruled, "8%".parse().ok().filter(|_| qos == "green"), "{comment}");
        assert!(remarks.concat().contains(remark) && remarks.is_empty() == remark.is_empty());
    }
}
