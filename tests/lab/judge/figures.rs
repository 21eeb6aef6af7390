//! What a run cost and saved. *Base* is the same work on the same machine with no daemon.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::oracle::{Point, least_cost};
use crate::truth::{Steady, Truth};

/// Milliwatts times nanoseconds are picojoules.
const PJ_PER_UJ: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Figure {
    /// Time over base time, in %, with the time that the daemon took from the work
    Slowdown,
    /// The same, of running time alone
    ClockSlowdown,
    /// The package's energy under base, in %, the daemon's included; the work must run throughout
    Saving,
    /// The same for one class, on its CPUs and its part of the idle package
    OwnSaving,
    /// The most that this could be within the budget, with any two pairs of ceilings in turn
    BestSaving,
    /// The first as a % of the second
    ShareOfBest,
    /// The slowdown of one class, in %, had all work run at one speed on the same mean power
    OneSpeedSlowdown,
    /// Millions of the daemon's instructions a second, which are its milliseconds of CPU time
    Daemon,
    /// The same of the kernel's workers, which apply its writes
    Workers,
}

impl Figure {
    pub fn is_of_the_machine(self) -> bool {
        matches!(self, Self::Saving | Self::Daemon | Self::Workers)
    }
}

pub struct Run<'a> {
    pub truth: &'a Truth,
    pub classes: Vec<String>,
    /// As a fraction.
    pub budget: f64,
}

impl Run<'_> {
    pub fn figure(&self, figure: Figure) -> Result<f64> {
        let per_second =
            |key| Ok::<_, anyhow::Error>(1e3 * self.truth.get(key)? / self.elapsed_ns()?);
        let value = match figure {
            Figure::Slowdown => 100.0 * (self.stretch()? - 1.0),
            Figure::ClockSlowdown => 100.0 * (self.sum("run_ns")? / self.sum("base_ns")? - 1.0),
            Figure::Saving => 100.0 * self.saving()?,
            Figure::OwnSaving => 100.0 * self.own_saving()?,
            Figure::BestSaving => 100.0 * self.best_saving()?,
            Figure::ShareOfBest => 100.0 * self.own_saving()? / self.best_saving()?,
            Figure::OneSpeedSlowdown => 100.0 * self.one_speed_slowdown()?,
            Figure::Daemon => per_second("daemon.run_ns")?,
            Figure::Workers => per_second("workers.run_ns")?,
        };
        ensure!(value.is_finite(), "{:?} did not run, or had nothing to save", self.classes);
        Ok(value)
    }

    fn sum(&self, key: &str) -> Result<f64> {
        self.truth.sum(&self.classes, key)
    }

    fn elapsed_ns(&self) -> Result<f64> {
        self.truth.get("elapsed_ns")
    }

    fn class(&self) -> Result<&str> {
        let [class] = &self.classes[..] else { bail!("this figure is of one class") };
        Ok(class)
    }

    fn stretch(&self) -> Result<f64> {
        Ok((self.sum("run_ns")? + self.sum("displaced_ns")?) / self.sum("base_ns")?)
    }

    /// A key's sum over all that ran, and not only the classes that are judged.
    fn of_all(&self, key: &str) -> Result<f64> {
        Ok(self.truth.sum(&self.truth.classes()?, key)? + self.truth.of_class("other", key)?)
    }

    fn saving(&self) -> Result<f64> {
        let base_ns = self.elapsed_ns()? / self.stretch()?;
        let base_uj = self.of_all("base_uj")? + self.truth.get("static_mw")? * base_ns / PJ_PER_UJ;
        Ok(1.0 - self.truth.get("energy_uj")? / base_uj)
    }

    /// The busy CPUs, which bear the idle package's power in equal parts.
    fn sharers(&self) -> Result<f64> {
        let run_ns = self.truth.sum(&self.truth.classes()?, "run_ns")?;
        Ok((run_ns / self.elapsed_ns()?).round().max(1.0))
    }

    fn own_saving(&self) -> Result<f64> {
        // A slow uncore lowers this.
        let static_uj = self.truth.get("energy_uj")? - self.of_all("energy_uj")?;
        let shared_uj = static_uj * self.sum("run_ns")? / self.elapsed_ns()?;
        let base_shared_uj = self.truth.get("static_mw")? * self.sum("base_ns")? / PJ_PER_UJ;
        let used = self.sum("energy_uj")? + shared_uj / self.sharers()?;
        Ok(1.0 - used / (self.sum("base_uj")? + base_shared_uj / self.sharers()?))
    }

    fn best_saving(&self) -> Result<f64> {
        let sharers = self.sharers()?;
        let per_instruction = |state: &Steady| {
            let ms = 1.0 / state.instructions_per_ms;
            Point { spent: ms, cost: ms * (state.cpu_mw + state.static_mw / sharers) }
        };
        let points: Vec<_> =
            self.truth.steady(self.class()?)?.values().map(per_instruction).collect();
        let lifted = points.last().context("the truth has no steady states")?;
        let least = least_cost(&points, lifted.spent * (1.0 + self.budget));
        Ok(1.0 - least.context("the budget is below zero")? / lifted.cost)
    }

    fn one_speed_slowdown(&self) -> Result<f64> {
        let states = self.truth.steady(self.class()?)?;
        let top_uncore = states.keys().last().context("the truth has no steady states")?.uncore;
        let mut points = Vec::new();
        for (ceilings, state) in states.iter().filter(|(at, _)| at.uncore == top_uncore) {
            let mut mw = state.static_mw;
            for class in self.truth.classes()? {
                let theirs = self.truth.steady(&class)?.remove(ceilings);
                mw += self.truth.seats(&class)? * theirs.context("the cores differ")?.cpu_mw;
            }
            points.push(Point { spent: mw, cost: -state.instructions_per_ms });
        }
        let mean_mw = self.truth.get("energy_uj")? * PJ_PER_UJ / self.elapsed_ns()?;
        let pace = -least_cost(&points, mean_mw).context("no one speed draws so little")?;
        Ok(self.sum("instructions")? / (self.sum("base_ns")? / 1e6) / pace - 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten seconds of one task, with 5 W of idle package. It draws 8 W at 2 GHz, and at 1 GHz draws
    /// 2 W and takes 25 % longer. Here it ran at 1 GHz, and the daemon took 0.1 s and 1 J besides.
    fn slowed(more: &str) -> Truth {
        let idle = ["cpu", "mix", "dep"].map(|class| format!("class.{class}.run_ns 0\n")).concat();
        let text = "elapsed_ns 10100000000\nenergy_uj 71500000\nstatic_mw 5000\n\
            daemon.run_ns 101000000\nclass.other.energy_uj 1000000\nclass.other.base_uj 0\n\
            class.mem.run_ns 10000000000\nclass.mem.displaced_ns 100000000\n\
            class.mem.base_ns 8000000000\nclass.mem.instructions 8000000\n\
            class.mem.energy_uj 20000000\nclass.mem.base_uj 64000000\n";
        (idle + text + more).parse().unwrap()
    }

    const CORE: &str = "class.mem.steady_per_ms.1000000 800\nclass.mem.steady_mw.1000000 2000\n\
        class.mem.steady_per_ms.2000000 1000\nclass.mem.steady_mw.2000000 8000\n";

    fn figure(truth: &Truth, figure: Figure) -> Result<f64> {
        Run { truth, classes: vec!["mem".into()], budget: 0.05 }.figure(figure)
    }

    #[test]
    fn each_figure_is_what_arithmetic_gives() {
        let (own, best) = (1.0 - 70.0 / 104.0, 0.2 * (1.0 - 7.0 * 1.25 / 13.0));
        for (which, wanted) in [
            (Figure::Slowdown, 26.25),
            (Figure::ClockSlowdown, 25.0),
            (Figure::Saving, 100.0 * (1.0 - 71.5 / 104.0)),
            (Figure::OwnSaving, 100.0 * own),
            (Figure::BestSaving, 100.0 * best),
            (Figure::ShareOfBest, 100.0 * own / best),
            (Figure::OneSpeedSlowdown, 1e5 / (800.0 + 200.0 * (71.5 / 10.1 - 7.0) / 6.0) - 100.0),
            (Figure::Daemon, 10.0),
        ] {
            let got = figure(&slowed(CORE), which).unwrap();
            assert!((got - wanted).abs() < 1e-9, "{which:?}: {got}, not {wanted}");
        }
    }

    #[test]
    fn the_best_saving_takes_an_uncore_that_costs_no_time() {
        let truth = slowed(
            "static_mw.800000 2400\nstatic_mw.2400000 5000\n\
             class.mem.steady_per_ms.2000000.800000 1000\nclass.mem.steady_mw.2000000.800000 8000\n\
             class.mem.steady_per_ms.2000000.2400000 1000\nclass.mem.steady_mw.2000000.2400000 8000\n",
        );
        assert!((figure(&truth, Figure::BestSaving).unwrap() - 20.0).abs() < 1e-9);
    }

    #[test]
    fn what_is_not_known_is_an_error_and_never_zero() {
        let mut nothing = slowed(CORE);
        nothing.take_away(&slowed(CORE));
        assert!(figure(&nothing, Figure::Slowdown).is_err());
        assert_eq!(nothing.get("static_mw").unwrap(), 5000.0);
        assert!(figure(&slowed(""), Figure::BestSaving).is_err());
        assert!(figure(&slowed(""), Figure::Workers).is_err());
        assert!("elapsed_ns soon".parse::<Truth>().is_err());
    }
}
