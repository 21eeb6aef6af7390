//! The families of runs. A family and a seed give one case.

mod jobs;
mod machines;
mod measured;
mod nodes;
mod services;
mod tasks;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Duration;

use anyhow::Context;
use fastrand::Rng;
use seeker_core::{Slowdown, Watts};
use seeker_sim::{Preset, Scenario};

use self::measured::Data;
use crate::case::percent;
use crate::{Case, oracle};

#[derive(Clone, Copy)]
enum Maker {
    Invented(fn(&mut Rng) -> Case),
    Measured(fn(&mut Rng, &Data) -> Case),
}

#[derive(Clone, Copy)]
pub struct Family {
    pub name: &'static str,
    pub runs: u64,
    maker: Maker,
}

impl Family {
    pub fn named(name: &str) -> anyhow::Result<Self> {
        let names = FAMILIES.map(|family| family.name).join(", ");
        let found = FAMILIES.into_iter().find(|family| family.name == name);
        found.with_context(|| format!("there is no family {name:?}; there are {names}"))
    }
}

const fn invented(name: &'static str, runs: u64, make: fn(&mut Rng) -> Case) -> Family {
    Family { name, runs, maker: Maker::Invented(make) }
}

const fn measured(name: &'static str, runs: u64, make: fn(&mut Rng, &Data) -> Case) -> Family {
    Family { name, runs, maker: Maker::Measured(make) }
}

/// The slowest are first, so that the cores end together.
pub const FAMILIES: [Family; 19] = [
    invented("large", 12, jobs::large),
    invented("late-memory", 30, tasks::late_memory),
    invented("jobs", 100, jobs::job),
    invented("services", 60, services::service),
    invented("built-in", 30, built_in),
    invented("caps", 50, capped),
    invented("steady", 100, tasks::steady),
    invented("phased", 120, tasks::phased),
    invented("sleepy", 50, tasks::sleepy),
    invented("short-lived", 40, tasks::short_lived),
    invented("odd-machines", 100, tasks::on_an_odd_machine),
    invented("uncore", 40, tasks::with_uncore),
    invented("node-told", 36, nodes::told),
    invented("node-metered", 36, nodes::metered),
    invented("node-unmetered", 30, nodes::unmetered),
    invented("no-budget", 50, sham),
    measured("lulesh-kernels", 12, measured::kernels),
    measured("rhythms", 60, measured::rhythm),
    measured("tables", 150, measured::table),
];

pub struct Corpus(Option<Data>);

impl Corpus {
    /// With the measured tables, if they are there.
    pub fn load() -> anyhow::Result<Self> {
        Ok(Self(seeker_testkit::data("data").map(|folder| Data::read(&folder)).transpose()?))
    }

    pub fn has(&self, family: &Family) -> bool {
        self.0.is_some() || matches!(family.maker, Maker::Invented(_))
    }

    /// # Panics
    /// Unless it has that family.
    pub fn case(&self, family: &Family, seed: u64) -> Case {
        let mut hasher = DefaultHasher::new();
        // Those whose names begin alike have the same work, so that they can be compared.
        (family.name.split('-').next(), seed).hash(&mut hasher);
        let rng = &mut Rng::with_seed(hasher.finish());
        let mut case = match family.maker {
            Maker::Invented(make) => make(rng),
            Maker::Measured(make) => make(rng, self.0.as_ref().expect("the tables are there")),
        };
        case.scenario.seed = rng.u64(..);
        case.scenario.epoch = Duration::from_millis(rng.u64(..1 << 41));
        case
    }
}

fn between(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}

/// As often in each tenfold part of the range.
fn spread(rng: &mut Rng, range: Range<f64>) -> f64 {
    between(rng, range.start.ln()..range.end.ln()).exp()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn some_budget(rng: &mut Rng) -> Slowdown {
    percent(pick(rng, &[5.0, 5.0, 5.0, 5.0, 2.0, 10.0]))
}

fn built_in(rng: &mut Rng) -> Case {
    let names: Vec<_> = Scenario::built_in().filter(|name| !name.starts_with("thesis")).collect();
    let mut scenario = Scenario::load(pick(rng, &names)).expect("it is built in");
    if rng.bool() {
        scenario = scenario.with_preset(pick(rng, &Preset::ALL));
    }
    Case::new(scenario).lasting(120)
}

/// With no clock lowered, the audit must find only what watching costs.
fn sham(rng: &mut Rng) -> Case {
    let kinds = [tasks::steady, tasks::phased, tasks::sleepy, tasks::short_lived, jobs::job];
    pick(rng, &kinds)(rng).with_budget(Slowdown::NONE)
}

fn capped(rng: &mut Rng) -> Case {
    let kinds = [tasks::steady, tasks::steady, tasks::phased, tasks::short_lived, jobs::job];
    let mut case = pick(rng, &kinds)(rng).lasting(40);
    case.scenario.hardware.energy_counter = true;
    case.platform = seeker_engine::Platform::NONE;
    case.scenario.jobs.iter_mut().filter(|job| job.barrier).for_each(|job| job.passes = None);
    let [floor, free] = oracle::range_of_power(&case.scenario);
    let mut restless = case.scenario.clone();
    restless.jobs.iter_mut().for_each(|job| job.respawn = job.respawn.map(|_| Duration::ZERO));
    // Its busiest second must fit at the slowest speeds.
    let least = 1.15 * oracle::range_of_power(&restless)[0].0;
    let cap = Watts((floor.0 + between(rng, 0.2..1.1) * (free.0 - floor.0)).max(least));
    case.settings.power_cap = Some(cap);
    if rng.bool() {
        case.settings = seeker_core::budget::Settings::cap_alone(cap);
    }
    case
}
