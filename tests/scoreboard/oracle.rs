//! What fixed speeds would have done, found by running them with no daemon.
//!
//! Each part of the machine gets the best speed, or two in turn, that keeps its tasks within their
//! budgets. A policy that follows phases can beat that.

use std::collections::BTreeMap;
use std::time::Duration;

use seeker_core::{CpuSet, DomainId, Khz, Knob, Moment, Watts};
use seeker_engine::Machine;
use seeker_sim::{Outcome, Scenario, Simulator};

use crate::Case;
use crate::judge::{FOR_EVER, slowdowns};

/// Long enough for a power limit to set in, and to hold several of the longest phases.
const TRIAL: Duration = Duration::from_secs(40);
/// The most CPU time that one trial plays, so that large machines take no longer.
const TRIAL_CPU_TIME: Duration = Duration::from_secs(2000);
/// The uncore is tried at every so many of its steps.
const UNCORE_STRIDE: usize = 3;

pub fn free(scenario: &Scenario) -> Outcome {
    hold(scenario, &[], None, FOR_EVER)
}

/// Each set of CPUs is held so many steps above its slowest.
fn hold(
    scenario: &Scenario,
    ceilings: &[(&CpuSet, usize)],
    uncore: Option<Khz>,
    end: Moment,
) -> Outcome {
    let mut scenario = scenario.clone();
    scenario.hardware.quirks.write_cost = Duration::ZERO;
    scenario.hardware.quirks.mailbox_writes = None;
    let mut machine = Simulator::new(&scenario, Knob::Ceiling);
    let most = steps(&scenario) - 1;
    let domains = machine.topology().domains().iter().enumerate();
    let speeds = domains.filter_map(|(id, domain)| {
        let (_, step) = ceilings.iter().find(|(cpus, _)| cpus.intersects(&domain.cpus))?;
        // A smaller core has fewer steps.
        let step = (step * (domain.steps.len() - 1)).div_ceil(most.max(1));
        Some((DomainId(id), domain.steps[step]))
    });
    machine.set_speeds(&speeds.collect::<Vec<_>>()).expect("these are its steps");
    uncore.into_iter().for_each(|khz| machine.set_uncore(0, khz).expect("it has an uncore"));
    machine.wait(end, false).expect("a simulation cannot fail");
    machine.outcome()
}

fn steps(scenario: &Scenario) -> usize {
    scenario.hardware.clocks.iter().map(|clock| clock.steps.len()).max().unwrap_or(1)
}

fn trial_end(scenario: &Scenario) -> Moment {
    let tasks: usize = scenario.jobs.iter().map(|job| job.copies).sum();
    Moment(scenario.length.min(TRIAL).min(TRIAL_CPU_TIME / tasks.max(1) as u32))
}

/// A run at fixed speeds: how far its worst task is past its budget, and its saving.
#[derive(Clone, Copy)]
struct Point {
    over: f64,
    saving: f64,
}

/// The greatest saving of one point that is within the budget, or of a mix of one with any other.
fn best_mix(points: &[Point]) -> f64 {
    let within = points.iter().filter(|point| point.over <= 0.0);
    let mixes = within.flat_map(|quick| {
        points.iter().map(move |other| match other.over > 0.0 {
            true => {
                let share = -quick.over / (other.over - quick.over);
                quick.saving + share * (other.saving - quick.saving)
            }
            false => other.saving,
        })
    });
    mixes.fold(0.0, f64::max)
}

pub fn best_saving(case: &Case) -> f64 {
    let uncore = case.scenario.hardware.uncore.as_ref().filter(|_| case.settings.uncore);
    let slower = uncore.into_iter().flat_map(|it| it.steps.iter().step_by(UNCORE_STRIDE));
    let uncores = slower.copied().map(Some).chain([None]);
    match case.settings.max_slowdown.fraction() {
        0.0 => 0.0,
        _ => uncores.map(|uncore| best_under(case, uncore)).fold(0.0, f64::max),
    }
}

fn best_under(case: &Case, uncore: Option<Khz>) -> f64 {
    let Case { scenario, settings, .. } = case;
    let whole = [scenario.hardware.cpus()];
    let parts = if case.parts.is_empty() { &whole[..] } else { &case.parts };
    let (mut chosen, mut saving, mut by_mixing) = (Vec::new(), 0.0, 0.0);
    for part in parts {
        let mut tried = BTreeMap::new();
        let mut at = |step: usize| {
            *tried.entry(step).or_insert_with(|| {
                let ceilings = [&chosen[..], &[(part, step)]].concat();
                let outcome = hold(scenario, &ceilings, uncore, trial_end(scenario));
                let all = slowdowns(&scenario.jobs, &outcome, settings.max_slowdown);
                let own =
                    all.filter(|it| it.job.cpus.as_ref().is_none_or(|it| it.intersects(part)));
                let over = own.map(|it| it.slowdown - it.budget).fold(f64::MIN, f64::max);
                Point { over, saving: outcome.saving.unwrap_or(0.0) }
            })
        };
        let all: Vec<_> = (0..steps(scenario)).collect();
        let slowest = all.partition_point(|&step| at(step).over > 0.0);
        let Some((_, below_top)) = all[slowest..].split_last() else { return 0.0 };
        let gains = |&step: &usize| at(step + 1).saving > at(step).saving;
        let is_best = below_top.first().is_none_or(|step| !{ gains }(step));
        let gains = |&step: &usize| at(step + 1).saving > at(step).saving;
        let best = if is_best { slowest } else { slowest + below_top.partition_point(gains) };
        saving = at(best).saving;
        // A request cannot borrow time from a later one.
        if !settings.max_slowdown.is_latency() {
            by_mixing += best_mix(&tried.into_values().collect::<Vec<_>>()) - saving;
        }
        chosen.push((part, best));
    }
    saving + by_mixing
}

/// The pace of the slowest task under one speed for all, or two in turn, that draws `cap`.
pub fn pace_under(case: &Case, cap: Watts) -> f64 {
    let Case { scenario, settings, .. } = case;
    let cpus = scenario.hardware.cpus();
    let at = |step: usize| {
        let outcome = hold(scenario, &[(&cpus, step)], None, trial_end(scenario));
        let all = slowdowns(&scenario.jobs, &outcome, settings.max_slowdown);
        let worst = all.map(|it| it.slowdown).fold(0.0, f64::max);
        (outcome.joules.0 / outcome.seconds, 1.0 / (1.0 + worst))
    };
    let all: Vec<_> = (0..steps(scenario)).collect();
    match all.partition_point(|&step| at(step).0 <= cap.0) {
        above if above == all.len() => 1.0,
        0 => at(0).1,
        above => {
            let (slow, quick) = (at(above - 1), at(above));
            slow.1 + (quick.1 - slow.1) * (cap.0 - slow.0) / (quick.0 - slow.0)
        }
    }
}

/// The mean power with every clock at its slowest, and with none held.
pub fn range_of_power(scenario: &Scenario) -> [Watts; 2] {
    let cpus = scenario.hardware.cpus();
    [0, steps(scenario) - 1].map(|step| {
        let outcome = hold(scenario, &[(&cpus, step)], None, trial_end(scenario));
        Watts(outcome.joules.0 / outcome.seconds)
    })
}

#[cfg(test)]
mod tests {
    use seeker_sim::{Hardware, Job, Work};

    use super::*;

    #[test]
    fn the_oracle_finds_the_mix_that_arithmetic_gives() {
        // At 1.4 GHz it is 4.3 % slower and saves 47.5 %, and at 1.1 GHz 7.5 and 59.3 %.
        // So the best within 5 % does 78 % of the work at the first.
        let hardware = Hardware::uniform(1, 1, &[1100, 1400, 1700, 2000, 2200]);
        let case = Case::new(Scenario::new(hardware, vec![Job::steady("mem", 1, Work::MEM)]));
        assert!((best_saving(&case) - 0.501).abs() < 0.002, "{}", best_saving(&case));
    }
}
