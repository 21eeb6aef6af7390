//! The policies on the topologies of real machines.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use seeker_core::{Knob, Moment, PolicySettings, budget, classic};
use seeker_engine::{Engine, Machine, NoLog};
use seeker_linux::{Scope, Survey};
use seeker_sim::{Outcome, Scenario, Simulator};

fn survey(archive: &Path) -> Survey {
    let root = tempfile::tempdir().unwrap();
    let untar = Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(root.path()).status();
    assert!(untar.unwrap().success(), "{}", archive.display());
    Survey::read(root.path())
}

fn run(survey: &Survey, knob: Knob, policy: &PolicySettings) -> Option<Outcome> {
    let topology = survey.topology(&Scope { cpus: None, knob });
    let knob = topology.domains().first()?.knob;
    let mut machine = Simulator::new(&Scenario::on(&topology), knob);
    assert_eq!(machine.topology().cpus(), topology.cpus());
    let mut engine = Engine::new(policy, machine.topology()).unwrap();
    engine.run(&mut machine, &mut NoLog, Moment(Duration::from_secs(10))).unwrap();
    Some(machine.outcome())
}

#[test]
fn both_policies_govern_every_machine_that_has_cpufreq() {
    let Some(folder) = seeker_testkit::data("data/machines") else { return };
    let classic = classic::Settings { delta: None, ..crate::classic::settings() };
    let classic = PolicySettings::Classic(classic);
    let budget = PolicySettings::Budget(budget::Settings::new("5".parse().unwrap()));
    let mut governed = 0;
    for archive in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if archive.extension().is_none_or(|extension| extension != "gz") {
            continue;
        }
        let (survey, name) = (survey(&archive), archive.display());
        let Some(outcome) = run(&survey, Knob::Userspace, &classic) else { continue };
        // A small machine may have no clock that compute-bound work leaves free.
        let least_saving = if outcome.tasks.len() >= 16 { 0.05 } else { -0.01 };
        assert!(outcome.named("compute").slowdown.unwrap_or(0.0) < 0.02, "{name}\n{outcome}");
        assert!(outcome.tasks.iter().all(|task| task.run_seconds > 9.9), "{name}\n{outcome}");
        assert!(outcome.saving.unwrap() > least_saving, "{name}\n{outcome}");

        let outcome = run(&survey, Knob::Ceiling, &budget).unwrap();
        assert!(
            outcome.tasks.iter().all(|task| task.slowdown.unwrap() < 0.06),
            "{name}\n{outcome}"
        );
        assert!(outcome.saving.unwrap() > -0.01, "{name}\n{outcome}");
        governed += 1;
    }
    assert!(governed >= 12, "only {governed} machines have clocks");
}
