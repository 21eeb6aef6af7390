//! A scenario file's `[machine]`.

use std::ops::RangeInclusive;
use std::time::Duration;

use humantime::format_duration;
use seeker_core::{CoreKind, CpuSet, Khz, MAX_CPUS, Watts};
use serde::Deserialize;
use toml::Spanned;

use super::{Fault, Number, TimeText, count, optional, require, within};
use crate::{ClockModel, Governor, Hardware, Node, PowerCurve, Preset, Quirks, UncoreModel};

const MAX_STEPS: usize = 256;
const MAX_GPUS: usize = 64;

type Time = Option<Spanned<TimeText>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    preset: Option<Spanned<String>>,
    driver: Option<Driver>,
    governor: Option<Governor>,
    fixed_watts: Option<Number>,
    platform_watts: Option<Number>,
    gpu_watts: Option<Spanned<Vec<Number>>>,
    node_meter: Time,
    energy_counter: Option<bool>,
    noise: Option<Number>,
    power_curve: Option<Curve>,
    cores: Vec<Spanned<Cores>>,
    uncore: Option<Uncore>,

    lag: Time,
    lag_spread: Time,
    ramp: Time,
    lift_failure: Option<Number>,
    mailbox_writes: Option<u64>,
    mailbox_window: Time,
    tick_cost: Time,
    read_cost: Time,
    write_cost: Time,
    sample_cost: Time,
    boost: Option<Number>,
    reference_rate: Option<Number>,
    energy_step: Time,
    counter_noise: Option<Number>,
    power_limit: Option<Number>,
    power_window: Time,
    memory_share: Option<Number>,
    memory_lag: Time,
    memory_cpus: Option<Spanned<usize>>,
    voltage_cpus: Option<Spanned<usize>>,
    smt_contention: Option<Number>,
    stall_power: Option<Number>,
    sheds: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Driver {
    Table,
    Ceiling,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Curve {
    top_watts: Number,
    knee: Number,
    least_voltage: Number,
    leakage: Number,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cores {
    cpus: Spanned<CpuSet>,
    per_domain: Option<Spanned<usize>>,
    mhz: Option<Spanned<Vec<Number>>>,
    watts: Option<Spanned<Vec<Number>>>,
    cycle_factor: Option<Number>,
    smt: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Uncore {
    mhz: Spanned<Vec<Number>>,
    power_share: Number,
    memory_share: Number,
    climb: Time,
}

fn uncore(table: &Uncore) -> Result<UncoreModel, Fault> {
    let climb = time("climb", &table.climb, Duration::ZERO..=Duration::from_secs(1))?;
    Ok(UncoreModel {
        steps: steps(&table.mhz)?,
        power_share: within("power_share", &table.power_share, 0.0..=1.0)?,
        memory_share: within("memory_share", &table.memory_share, 0.0..=1.0)?,
        climb: climb.unwrap_or_default(),
    })
}

pub(super) fn hardware(table: &Spanned<Machine>) -> Result<Hardware, Fault> {
    let machine = table.get_ref();
    require(!machine.cores.is_empty(), table, "a machine needs a [[machine.cores]] table")?;
    let mut taken = CpuSet::default();
    for (kind, table) in machine.cores.iter().enumerate() {
        let cores = table.get_ref();
        let cpus = cores.cpus.get_ref();
        require(kind < 256, table, "a machine has at most 256 kinds of core")?;
        require(!cpus.is_empty(), &cores.cpus, "cpus is empty; write a list like \"0-3\"")?;
        let twice = cpus.intersection(&taken);
        require(twice.is_empty(), &cores.cpus, format!("CPUs {twice} are listed twice"))?;
        taken.unite(cpus);
    }
    let plain = plain_hardware(machine, &taken)?;
    Ok(Hardware {
        fixed: optional("fixed_watts", &machine.fixed_watts, 0.0..=1e6)?.map_or(plain.fixed, Watts),
        ceiling_only: machine.driver.map_or(plain.ceiling_only, |kind| kind == Driver::Ceiling),
        governor: machine.governor.unwrap_or(plain.governor),
        energy_counter: machine.energy_counter.unwrap_or(plain.energy_counter),
        noise: optional("noise", &machine.noise, 0.0..=0.5)?.unwrap_or(plain.noise),
        node: node(machine, &plain.node)?,
        quirks: quirks(machine, &plain.quirks)?,
        uncore: machine.uncore.as_ref().map(uncore).transpose()?.or(plain.uncore),
        ..plain
    })
}

fn node(machine: &Machine, plain: &Node) -> Result<Node, Fault> {
    let platform = optional("platform_watts", &machine.platform_watts, 0.0..=1e6)?;
    let gpus = machine.gpu_watts.iter().flat_map(|all| all.get_ref());
    let gpus = gpus.map(|watts| within("gpu_watts", watts, 0.0..=1e4).map(Watts));
    if let Some(all) = &machine.gpu_watts {
        require(
            all.get_ref().len() <= MAX_GPUS,
            all,
            format!("a node has at most {MAX_GPUS} GPUs"),
        )?;
    }
    let periods = Duration::from_millis(100)..=Duration::from_secs(60);
    Ok(Node {
        platform: platform.map_or(plain.platform, Watts),
        gpus: gpus.collect::<Result<_, _>>()?,
        meter: time("node_meter", &machine.node_meter, periods)?.or(plain.meter),
        counter_is_the_meter: plain.counter_is_the_meter,
    })
}

/// The machine's clocks, and all else as its preset or the ideal machine has it.
fn plain_hardware(machine: &Machine, cpus: &CpuSet) -> Result<Hardware, Fault> {
    let preset = machine.preset.as_ref().map(|name| {
        name.get_ref().parse::<Preset>().map_err(|why| Fault(name.span().start, why.to_string()))
    });
    let preset = preset.transpose()?;
    let curve = machine.power_curve.as_ref().map(curve).transpose()?;
    if let Some(preset) = preset
        && curve.is_none()
        && machine.cores.iter().all(|cores| cores.get_ref().has_only_cpus())
    {
        return Ok(preset.hardware(cpus));
    }
    let mut all = Vec::new();
    for (kind, cores) in machine.cores.iter().enumerate() {
        all.extend(clocks(cores, CoreKind(kind as u8), curve.or(preset.map(Preset::curve)))?);
    }
    Ok(match preset {
        Some(preset) => preset.around(all),
        None => Hardware::new(all),
    })
}

impl Cores {
    fn has_only_cpus(&self) -> bool {
        let Self { cpus: _, per_domain, mhz, watts, cycle_factor, smt } = self;
        matches!((per_domain, mhz, watts, cycle_factor, smt), (None, None, None, None, None))
    }
}

fn curve(curve: &Curve) -> Result<PowerCurve, Fault> {
    Ok(PowerCurve {
        top_watts: Watts(within("top_watts", &curve.top_watts, 0.0..=1e4)?),
        knee: within("knee", &curve.knee, 0.0..=0.99)?,
        least_voltage: within("least_voltage", &curve.least_voltage, 0.1..=1.0)?,
        leakage: within("leakage", &curve.leakage, 0.0..=1.0)?,
    })
}

fn steps(mhz: &Spanned<Vec<Number>>) -> Result<Vec<Khz>, Fault> {
    let step = |mhz| Ok(Khz((within("mhz", mhz, 10.0..=20_000.0)? * 1e3).round() as u32));
    let steps = mhz.get_ref().iter().map(step).collect::<Result<Vec<_>, Fault>>()?;
    let sound = (1..=MAX_STEPS).contains(&steps.len()) && steps.is_sorted_by(|a, b| a < b);
    require(sound, mhz, format!("mhz must list 1 to {MAX_STEPS} speeds, slowest first"))?;
    Ok(steps)
}

fn clocks(
    table: &Spanned<Cores>,
    kind: CoreKind,
    curve: Option<PowerCurve>,
) -> Result<Vec<ClockModel>, Fault> {
    let cores = table.get_ref();
    let Some(mhz) = &cores.mhz else {
        let why = "missing field `mhz`; list the speeds, or give only cpus and a preset";
        return Err(Fault(table.span().start, why.to_owned()));
    };
    let mut model = ClockModel { kind, ..ClockModel::new(CpuSet::default(), steps(mhz)?) };
    model.cycle_factor = optional("cycle_factor", &cores.cycle_factor, 0.1..=10.0)?.unwrap_or(1.0);
    model.smt = cores.smt.unwrap_or(model.smt);
    if let Some(watts) = &cores.watts {
        let draw = |watts| within("watts", watts, 0.0..=1e4).map(Watts);
        model.watts = watts.get_ref().iter().map(draw).collect::<Result<_, _>>()?;
        let why = format!("watts needs {} figures, one for each of mhz", model.steps.len());
        require(model.watts.len() == model.steps.len(), watts, why)?;
    } else if let Some(curve) = curve {
        model.watts = curve.watts(&model.steps);
    }
    let width = count("per_domain", &cores.per_domain)?;
    let cpus: Vec<_> = cores.cpus.get_ref().iter().collect();
    let clock = |cpus: &[_]| ClockModel { cpus: cpus.iter().copied().collect(), ..model.clone() };
    Ok(cpus.chunks(width).map(clock).collect())
}

fn quirks(machine: &Machine, plain: &Quirks) -> Result<Quirks, Fault> {
    let micros = |most| Duration::ZERO..=Duration::from_micros(most);
    let delay = || Duration::ZERO..=Duration::from_secs(10);
    let window = || Duration::from_millis(100)..=Duration::from_secs(3600);
    // Each key has the name of its field.
    macro_rules! key {
        ($read:ident, $key:ident, $range:expr) => {
            $read(stringify!($key), &machine.$key, $range)?.unwrap_or(plain.$key)
        };
    }
    let power_limit = optional("power_limit", &machine.power_limit, 0.1..=1e6)?;
    Ok(Quirks {
        lag: key!(time, lag, delay()),
        lag_spread: key!(time, lag_spread, delay()),
        ramp: key!(time, ramp, delay()),
        lift_failure: key!(optional, lift_failure, 0.0..=1.0),
        mailbox_writes: machine.mailbox_writes.or(plain.mailbox_writes),
        mailbox_window: key!(time, mailbox_window, window()),
        tick_cost: key!(time, tick_cost, micros(100_000)),
        read_cost: key!(time, read_cost, micros(100_000)),
        write_cost: key!(time, write_cost, micros(100_000)),
        sample_cost: key!(time, sample_cost, micros(500)),
        boost: key!(optional, boost, 1.0..=4.0),
        reference_rate: key!(optional, reference_rate, 0.01..=4.0),
        energy_step: key!(time, energy_step, delay()),
        counter_noise: key!(optional, counter_noise, 0.0..=0.1),
        power_limit: power_limit.map(Watts).or(plain.power_limit),
        power_window: key!(time, power_window, window()),
        memory_share: key!(optional, memory_share, 0.0..=1.0),
        memory_lag: key!(time, memory_lag, delay()),
        memory_cpus: key!(whole, memory_cpus, 1..=MAX_CPUS as usize),
        voltage_cpus: key!(whole, voltage_cpus, 1..=MAX_CPUS as usize),
        smt_contention: key!(optional, smt_contention, 0.0..=1.0),
        stall_power: key!(optional, stall_power, 0.0..=1.0),
        sheds: machine.sheds.unwrap_or(plain.sheds),
    })
}

fn time(
    key: &str,
    time: &Time,
    range: RangeInclusive<Duration>,
) -> Result<Option<Duration>, Fault> {
    let Some(time) = time else { return Ok(None) };
    let [least, most] = [*range.start(), *range.end()].map(format_duration);
    let TimeText(span) = *time.get_ref();
    require(range.contains(&span), time, format!("{key} must be from {least} to {most}"))?;
    Ok(Some(span))
}

fn whole(
    key: &str,
    number: &Option<Spanned<usize>>,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>, Fault> {
    let Some(number) = number else { return Ok(None) };
    let why = format!("{key} must be from {} to {}", range.start(), range.end());
    require(range.contains(number.get_ref()), number, why)?;
    Ok(Some(*number.get_ref()))
}
