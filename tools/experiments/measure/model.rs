//! `seeker model`: a measured machine, as a scenario for the simulator.
//!
//! The power curve is that of the memory-bound work, since that is where seeker saves. Computing
//! then shows what a stall spares, what siblings cost each other, and any power limit.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use seeker_core::{Khz, Seconds, Watts};
use seeker_sim::{BOOST_EXPONENT, Scenario, Work};
use seeker_toolkit::{warn, write_file};

use super::record::{FORMAT, Record};
use super::sweep::{Kind, Point};
use crate::stored;

/// Speeds that differ by less than this ratio are the same.
const SAME_SPEED: f64 = 1.03;

/// Turn the file of `seeker doctor --measure` into a scenario for the simulator
///
/// The scenario has that machine, with the memory-bound work that was measured on it.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo seeker doctor --measure -o machine.json
  seeker model machine.json -o machine.toml
  seekerd --simulate machine.toml --max-slowdown 10%")]
pub struct Model {
    #[arg(value_name = "FILE.json")]
    measurement: PathBuf,
    /// The scenario; - is standard output
    #[arg(short, long, value_name = "FILE.toml", default_value = "-")]
    output: PathBuf,
}

impl Model {
    pub fn run(&self) -> Result<()> {
        let name = self.measurement.display();
        let record = read(&self.measurement).with_context(|| {
            format!("cannot read {name} as a file of `seeker doctor --measure`")
        })?;
        let text =
            scenario(&record).with_context(|| format!("cannot model the machine in {name}"))?;
        if record.idle_watts.is_none() {
            warn(format_args!(
                "seeker: that machine has no meter, so its power and savings are guesses"
            ));
        }
        write_file(&self.output, text)
    }
}

fn read(path: &Path) -> Result<Record> {
    let value: serde_json::Value = stored::read_json(path)?;
    match value["format"].as_u64() {
        Some(format) if format > FORMAT.into() => bail!("it has format {format}; upgrade seeker"),
        _ => Ok(serde_json::from_value(value)?),
    }
}

fn nanos(point: &Point) -> f64 {
    1e9 / point.instructions_per_second
}

fn cycles(point: &Point) -> f64 {
    point.khz.hz() / point.instructions_per_second
}

/// The least-squares line through an instruction's time against a cycle's.
fn fit_work(points: &[Point]) -> Work {
    let mean =
        |of: &dyn Fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let cycle = |point: &Point| 1e9 / point.khz.hz();
    let (x, y) = (mean(&cycle), mean(&nanos));
    let slope = mean(&|it| (cycle(it) - x) * (nanos(it) - y)) / mean(&|it| (cycle(it) - x).powi(2));
    let cycles = slope.min(y / x).max(0.01);
    Work { cycles, stall_ns: (y - cycles * x).max(0.0) }
}

/// A busy CPU's watts at some distinct, rising speeds.
struct Curve(Vec<(f64, f64)>);

impl Curve {
    /// Power goes as some power of the speed between two points, and beyond the last two.
    fn at(&self, speed: Khz) -> f64 {
        let above = self.0.partition_point(|point| point.0 < speed.hz()).clamp(1, self.0.len() - 1);
        let (low, high) = (self.0[above - 1], self.0[above]);
        let exponent = (high.1 / low.1).ln() / (high.0 / low.0).ln();
        high.1 * (speed.hz() / high.0).powf(exponent.clamp(0.0, 4.0))
    }
}

/// What has been worked out for one kind of core.
struct Fit<'a> {
    kind: &'a Kind,
    memory: Work,
    /// The speed with no ceiling and no power limit.
    fastest: Khz,
    limit: Option<Watts>,
    /// On the memory-bound work.
    curve: Option<Curve>,
}

impl<'a> Fit<'a> {
    fn new(kind: &'a Kind, idle: Option<Watts>) -> Result<Self> {
        let mut points = kind.memory.clone();
        points.sort_by_key(|point| std::cmp::Reverse(point.khz));
        points.dedup_by(|next, kept| next.khz.hz() * SAME_SPEED > kept.khz.hz());
        ensure!(points.len() > 1 && kind.steps_khz.len() > 1, "its clocks had only one speed");
        // Turbo slows all work on many cores alike, and a power limit slows hungry work more.
        let is_limited = kind.compute.khz.hz() * SAME_SPEED < points[0].khz.hz();
        let each = |point: &Point| Some((point.khz.hz(), per_cpu(kind, point, idle)?));
        let curve = points.iter().rev().filter_map(each).collect::<Vec<_>>();
        Ok(Self {
            kind,
            memory: fit_work(&kind.memory),
            fastest: if is_limited { kind.alone.khz.max(points[0].khz) } else { points[0].khz },
            limit: kind.compute.watts.filter(|_| is_limited),
            curve: (curve.len() > 1).then_some(Curve(curve)),
        })
    }

    /// The share of the memory-bound work's time in which it waits.
    fn stalled(&self, speed: Khz) -> f64 {
        self.memory.stall_ns / self.memory.nanos_at(speed)
    }

    fn stall_power(&self, idle: Option<Watts>) -> Option<f64> {
        let (computing, speed) =
            (per_cpu(self.kind, &self.kind.compute, idle)?, self.kind.compute.khz);
        let spared = 1.0 - self.curve.as_ref()?.at(speed) / computing;
        Some((1.0 - spared / self.stalled(speed).max(f64::EPSILON)).clamp(0.0, 1.0))
    }

    /// The steps that it really has, under a hidden `boost`.
    fn steps(&self, boost: f64) -> Vec<Khz> {
        let top = Khz::from_hz(self.fastest.hz() / boost);
        let (_, lower) = self.kind.steps_khz.split_last().unwrap_or((&top, &[]));
        // A driver may list its top step a megahertz above the next.
        lower.iter().copied().filter(|step| step.hz() + 0.5e6 < top.hz()).chain([top]).collect()
    }
}

fn per_cpu(kind: &Kind, point: &Point, idle: Option<Watts>) -> Option<f64> {
    Some((point.watts?.0 - idle?.0) / kind.cpus as f64).filter(|&watts| watts > 0.0)
}

fn list(values: impl Iterator<Item = f64>, places: usize) -> String {
    values.map(|value| format!("{value:.places$}")).collect::<Vec<_>>().join(", ")
}

fn scenario(record: &Record) -> Result<String> {
    let stuck = record.stuck_cpus();
    ensure!(stuck.is_empty(), "the clock of CPU {stuck} did not follow its ceiling");
    let idle = record.idle_watts;
    let fits = record.kinds.iter().map(|kind| Fit::new(kind, idle)).collect::<Result<Vec<_>>>()?;
    let main = fits.first().context("it has no CPUs")?;
    let boost = main.fastest.hz() / main.kind.steps_khz[main.kind.steps_khz.len() - 1].hz();
    let boost = if boost > SAME_SPEED { boost } else { 1.0 };
    let stall_power = main.stall_power(idle).unwrap_or(1.0);
    let crowding = cycles(&main.kind.compute) / cycles(&main.kind.alone) - 1.0;
    let contention = if main.kind.has_siblings { crowding.clamp(0.0, 1.0) } else { 0.0 };

    let mut text = String::new();
    let processor = record.processor.as_deref().unwrap_or("a machine");
    writeln!(text, "# A model of {}, from `seeker doctor --measure`.", processor.escape_debug())?;
    writeln!(text, "duration = \"5min\"\n\n[machine]")?;
    writeln!(text, "driver = \"{}\"", if record.has_table { "table" } else { "ceiling" })?;
    if record.governor.as_deref() == Some("performance") {
        writeln!(text, "governor = \"performance\"")?;
    }
    if idle.is_none() {
        writeln!(text, "# It has no meter, so all its power is the simulator's default.")?;
        writeln!(text, "energy_counter = false")?;
    }
    let rest = record.costs.and_then(|costs| costs.rest_watts).filter(|watts| watts.0 > 0.0);
    for (key, value) in [
        ("fixed_watts", idle.map(|watts| watts.0)),
        ("platform_watts", rest.map(|watts| watts.0)),
        ("power_limit", fits.iter().find_map(|fit| Some(fit.limit?.0))),
        ("boost", Some(boost)),
        ("stall_power", Some(stall_power)),
        ("smt_contention", Some(contention)),
    ] {
        value.map_or(Ok(()), |value| writeln!(text, "{key} = {value:.4}"))?;
    }
    for (key, time) in [
        ("node_meter", rest.map(|_| Seconds(1.0))),
        ("lag", record.calibration.lag_seconds),
        ("write_cost", record.calibration.write_seconds),
        ("tick_cost", record.costs.map(|costs| costs.tick_seconds)),
    ] {
        time.map_or(Ok(()), |time| writeln!(text, "{key} = \"{:.0}us\"", 1e6 * time.0))?;
    }

    let mut cpus = 0usize;
    for fit in &fits {
        let (kind, steps, first) = (fit.kind, fit.steps(boost), cpus);
        cpus = cpus.saturating_add(kind.cpus);
        writeln!(text, "\n[[machine.cores]]\ncpus = \"{first}-{}\"", cpus.saturating_sub(1))?;
        writeln!(text, "per_domain = {}\nsmt = {}", kind.cpus_per_clock, kind.has_siblings)?;
        writeln!(text, "cycle_factor = {:.3}", cycles(&kind.alone) / cycles(&main.kind.alone))?;
        writeln!(text, "mhz = [{}]", list(steps.iter().map(|step| step.hz() / 1e6), 1))?;
        let Some(curve) = &fit.curve else { continue };
        // The simulator takes a lone thread's watts while it computes, and adds the boost itself.
        let alone = if kind.has_siblings { 1.0 + contention } else { 1.0 };
        let watts =
            |speed| alone * curve.at(speed) / (1.0 - fit.stalled(speed) * (1.0 - stall_power));
        let top = watts(fit.fastest) / boost.powf(BOOST_EXPONENT);
        let lower = steps[..steps.len() - 1].iter().copied().map(watts);
        writeln!(text, "watts = [{}]", list(lower.chain([top]), 3))?;
    }

    let (Work { cycles: core, stall_ns }, threads) = (main.memory, record.threads);
    writeln!(text, "\n[[task]]\nname = \"memory-bound\"\ncopies = {threads}\npinned = true")?;
    writeln!(text, "cpus = \"{}-{}\"", cpus.saturating_sub(threads), cpus.saturating_sub(1))?;
    writeln!(text, "phases = [{{ cycles = {core:.4}, stall_ns = {stall_ns:.4} }}]")?;
    Scenario::parse("its scenario", &text)?;
    Ok(text)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Of format 1, from the lab's `skylake` with four CPUs.
    const SKYLAKE: &str = include_str!("skylake-1.json");

    pub fn record() -> Record {
        serde_json::from_str(SKYLAKE).unwrap()
    }

    #[test]
    fn a_stored_measurement_gives_the_machine_that_it_was_made_on() {
        let scenario = Scenario::parse("", &scenario(&record()).unwrap()).unwrap();
        let (hardware, clock) = (&scenario.hardware, &scenario.hardware.clocks[0]);
        let at = |mhz: u32| clock.steps.iter().position(|step| step.0 == 1000 * mhz).unwrap();
        // The right values follow from the lab's preset.
        for (what, got, want) in [
            ("clocks", hardware.clocks.len() as f64, 2.0),
            ("top speed", clock.steps.last().unwrap().hz(), 4e9),
            ("idle power", hardware.fixed.0, 4.0),
            ("power limit", hardware.quirks.power_limit.unwrap().0, 17.0),
            ("contention", hardware.quirks.smt_contention, 0.5),
            ("power at 3 GHz", clock.watts[at(3000)].0, 5.07),
        ] {
            assert!((got / want - 1.0).abs() < 0.04, "{what}: {got}, not {want}");
        }
    }

    #[test]
    fn any_figures_give_an_error_or_a_scenario_that_loads() {
        let mut random = fastrand::Rng::with_seed(1);
        let lines: Vec<_> = SKYLAKE.lines().collect();
        for _ in 0..400 {
            let mut lines: Vec<String> = lines.iter().map(|&line| line.into()).collect();
            for _ in 0..4 {
                let (at, value) = (random.usize(..lines.len()), random.usize(..5));
                let value = ["0", "1", "4294967295", "null", "\"a\\n[b\""][value];
                if let Some((key, old)) = lines[at].split_once(": ") {
                    lines[at] =
                        format!("{key}: {value}{}", if old.ends_with(',') { "," } else { "" });
                }
            }
            let text = serde_json::from_str(&lines.concat()).ok().and_then(|it| scenario(&it).ok());
            assert!(text.is_none_or(|text| Scenario::parse("", &text).is_ok()));
        }
    }
}
