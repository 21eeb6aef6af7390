//! The results of a comparison, as JSON and as a table.

use std::fmt;

use seeker_core::Interval;
use serde::Serialize;

use super::statistics::Contrast;
use crate::runner::Trial;

/// Shorter runs are mostly the policy's first measurements, and a few ticks of the energy counter.
const LONG_ENOUGH: f64 = 5.0;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pair {
    pub own: Trial,
    pub seeker: Trial,
}

#[derive(Debug, Serialize)]
pub struct Report {
    origin: &'static str,
    seekerd: String,
    platform_watts: Option<f64>,
    seconds: Contrast,
    /// Absent without an energy counter.
    joules: Option<Contrast>,
    runs: Vec<Pair>,
}

impl Report {
    /// `None` with fewer than two pairs.
    pub fn new(seekerd: String, platform_watts: Option<f64>, runs: Vec<Pair>) -> Option<Self> {
        let contrast = |quantity: fn(Trial) -> Option<f64>| {
            let pairs = runs.iter().map(|pair| quantity(pair.own).zip(quantity(pair.seeker)));
            Contrast::of(&pairs.collect::<Option<Vec<_>>>()?)
        };
        let seconds = contrast(|trial| Some(trial.seconds))?;
        let joules = contrast(|trial| trial.joules.map(|joules| joules.0));
        Some(Self { origin: "measured", seekerd, platform_watts, seconds, joules, runs })
    }
}

fn row(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    contrast: &Contrast,
    unit: &str,
    places: usize,
) -> fmt::Result {
    let [own, seeker] = [contrast.own, contrast.seeker].map(|Interval { mean, high, .. }| {
        format!("{mean:.places$} ± {:.places$} {unit}", high - mean)
    });
    let Interval { mean, low, high } = contrast.change;
    let [mean, low, high] = [mean, low, high].map(|change| format!("{:+.1}%", 100.0 * change));
    let remark = if contrast.within_noise { ", within the noise" } else { "" };
    writeln!(f, "{label:6}{own:>22}{seeker:>22}   {mean} ({low} to {high}){remark}")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:6}{:>22}{:>22}   change", "", "own governor", "seeker")?;
        row(f, "time", &self.seconds, "s", 3)?;
        match &self.joules {
            Some(joules) => row(f, "energy", joules, "J", 1)?,
            None => writeln!(f, "energy  not measured")?,
        }
        let (runs, seekerd) = (self.runs.len(), &self.seekerd);
        write!(f, "\nMeasured over {runs} runs of each, with 95% confidence intervals: {seekerd}")?;
        if let Some(watts) = self.platform_watts.filter(|_| self.joules.is_some()) {
            write!(f, "\nThe energy includes a stated {watts} W that the counter does not see.")?;
        }
        if self.seconds.own.mean < LONG_ENOUGH {
            write!(
                f,
                "\nRuns this short understate the saving: use a command that takes {LONG_ENOUGH} s or more."
            )?;
        } else if self.seconds.within_noise || self.joules.is_some_and(|joules| joules.within_noise)
        {
            write!(f, "\nMore --runs, or a quieter machine, would narrow the intervals.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_says_what_is_noise_and_what_is_unknown() {
        let pair = |(own, seeker)| Pair {
            own: Trial { seconds: own, joules: None },
            seeker: Trial { seconds: seeker, joules: None },
        };
        let text = |pairs: [_; 3]| {
            Report::new(String::new(), None, pairs.map(pair).into()).unwrap().to_string()
        };
        let clear = text([(10.0, 10.4), (10.0, 10.5), (10.0, 10.6)]);
        assert!(
            clear.contains("10.500 ± 0.262 s   +5.0% (+2.4% to +7.7%)\nenergy  not measured"),
            "{clear}"
        );
        assert!(text([(10.0, 10.4), (10.0, 9.5), (10.0, 10.6)]).contains("within the noise"));
    }
}
