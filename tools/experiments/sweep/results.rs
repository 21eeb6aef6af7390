//! What a sweep found, as CSV and as a table.

use std::fmt;

use seeker_core::Joules;
use seeker_toolkit::csv_text;

use super::Point;

/// One run. The fractions are against the same workload ungoverned.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub seconds: f64,
    pub joules: Option<Joules>,
    pub slowdown: Option<f64>,
    pub energy_saving: Option<f64>,
    pub power_saving: Option<f64>,
}

pub type Measure = fn(&Figures) -> Option<f64>;

impl Figures {
    pub fn with_power_against(self, baseline: &Self) -> Self {
        let watts = |run: &Self| Some(run.joules?.0 / run.seconds);
        let ratio = watts(&self).zip(watts(baseline)).map(|(own, base)| own / base);
        Self {
            power_saving: ratio.filter(|ratio| ratio.is_finite()).map(|ratio| 1.0 - ratio),
            ..self
        }
    }
}

/// The repeats of one point.
#[derive(Debug)]
pub struct Series {
    pub point: Point,
    pub runs: Vec<Figures>,
}

impl Series {
    /// The mean in percent, and half the range of the repeats.
    pub fn percent(&self, measure: Measure) -> Option<(f64, f64)> {
        let all = || self.runs.iter().filter_map(measure).map(|fraction| 100.0 * fraction);
        let range = all().reduce(f64::max)? - all().reduce(f64::min)?;
        Some((all().sum::<f64>() / all().count() as f64, range / 2.0))
    }
}

#[derive(Debug)]
pub struct Results {
    pub simulated: bool,
    pub workloads: Vec<(String, Vec<Series>)>,
}

impl Results {
    pub fn origin(&self) -> &'static str {
        if self.simulated { "simulated" } else { "measured" }
    }

    pub fn series(&self) -> impl Iterator<Item = &Series> {
        self.workloads.iter().flat_map(|(_, all)| all)
    }

    pub fn has_runs(&self) -> bool {
        self.series().any(|series| !series.runs.is_empty())
    }

    pub fn csv(&self) -> anyhow::Result<Vec<u8>> {
        // Only a name can need quotes, and `csv_text` gives it those.
        let mut table =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Never).from_writer(Vec::new());
        let options = Point::OPTIONS.map(|option| option.replace('-', "_"));
        let figures = ["repeat", "seconds", "joules", "slowdown", "energy_saving", "power_saving"];
        table.write_record(
            ["workload", "origin"]
                .into_iter()
                .chain(options.iter().map(String::as_str))
                .chain(figures),
        )?;
        for (name, all) in &self.workloads {
            for Series { point, runs } in all {
                for (repeat, run) in runs.iter().enumerate() {
                    let mut row = vec![csv_text(name).into_owned(), self.origin().to_owned()];
                    row.extend(point.values().map(Option::unwrap_or_default));
                    row.push(repeat.to_string());
                    let joules = run.joules.map(|joules| joules.0);
                    let numbers = [
                        Some(run.seconds),
                        joules,
                        run.slowdown,
                        run.energy_saving,
                        run.power_saving,
                    ];
                    row.extend(numbers.map(|number| {
                        number.map_or(String::new(), |number| format!("{number:.6}"))
                    }));
                    table.write_record(row)?;
                }
            }
        }
        Ok(table.into_inner()?)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .series()
            .map(|series| series.point.to_string().chars().count())
            .fold(6, usize::max);
        for (name, all) in &self.workloads {
            let origin = self.origin();
            let repeated = all.iter().any(|series| series.runs.len() > 1);
            let note = if repeated { "; mean ± half the range of the repeats" } else { "" };
            writeln!(f, "{} ({origin}{note})", super::plain(name))?;
            writeln!(
                f,
                "  {:width$}  {:>13}  {:>13}  {:>13}",
                "policy", "slowdown", "energy saved", "power saved"
            )?;
            for series in all {
                write!(f, "  {:width$}", series.point)?;
                let measures: [Measure; 3] =
                    [|run| run.slowdown, |run| run.energy_saving, |run| run.power_saving];
                for measure in measures {
                    // Adding zero turns a rounded -0.0 into 0.0.
                    let cell = |(mean, spread): (f64, f64)| {
                        let spread = (series.runs.len() > 1).then(|| format!(" ± {spread:.1}"));
                        format!(
                            "{:.1}%{}",
                            (mean * 10.0).round() / 10.0 + 0.0,
                            spread.unwrap_or_default()
                        )
                    };
                    write!(f, "  {:>13}", series.percent(measure).map_or("-".to_owned(), cell))?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
