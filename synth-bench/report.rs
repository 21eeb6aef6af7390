//! The table and the verdict of `synth_bench verify`.

use std::fmt;

use anyhow::ensure;
use seeker_core::{CpuSet, Khz};

/// A state is marked if its speed is further than this from what was asked.
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub asked: Khz,
    /// Cycles over time, where there are counters.
    pub speed: Option<Khz>,
    /// Work over time.
    pub pace: f64,
}

impl Measurement {
    /// Cycles a second where there are counters, and otherwise work a second.
    pub fn rate(&self) -> f64 {
        self.speed.map_or(self.pace, Khz::hz)
    }
}

#[derive(Debug)]
pub struct ClockReport {
    pub cpus: CpuSet,
    /// Slowest first, and never empty.
    pub states: Vec<Measurement>,
}

impl ClockReport {
    /// How many times faster than its slowest state `state` was asked to be, and was.
    fn gain(&self, state: usize) -> (f64, f64) {
        let (base, this) = (self.states[0], self.states[state]);
        let counted = this.speed.zip(base.speed).map(|(this, base)| this.hz() / base.hz());
        (this.asked.hz() / base.asked.hz(), counted.unwrap_or(this.pace / base.pace))
    }

    fn asked(&self) -> impl Iterator<Item = Khz> {
        self.states.iter().map(|state| state.asked)
    }

    pub fn has_a_choice(&self) -> bool {
        self.gain(self.states.len() - 1).0 > 1.0
    }

    /// With every core busy, turbo stops well short of the top, so half the range will do.
    fn follows(&self) -> bool {
        let (asked, measured) = self.gain(self.states.len() - 1);
        !self.has_a_choice() || measured > asked.sqrt()
    }

    fn is_off(&self, state: usize) -> bool {
        let (Measurement { asked, speed, .. }, gain) = (self.states[state], self.gain(state));
        let ratio = speed.map_or(gain.1 / gain.0, |speed| speed.hz() / asked.hz());
        (ratio - 1.0).abs() > TOLERANCE
    }
}

#[derive(Debug)]
pub struct Report(pub Vec<ClockReport>);

impl Report {
    /// The CPUs whose clocks do not follow their settings.
    pub fn stuck(&self) -> CpuSet {
        cpus(self.0.iter().filter(|clock| !clock.follows()))
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        ensure!(
            self.0.iter().any(ClockReport::has_a_choice),
            "no clock offers two speeds; run `seeker doctor`"
        );
        let stuck = self.stuck();
        ensure!(
            stuck.is_empty(),
            "the frequency of CPU {stuck} is only for show: its speed does not follow its setting. \
             Firmware, a hypervisor or a thermal limit overrides the driver; set the firmware's \
             power profile to OS control"
        );
        Ok(())
    }

    /// Clocks that were asked the same and did about the same.
    fn groups(&self) -> Vec<Vec<&ClockReport>> {
        let mut groups: Vec<Vec<&ClockReport>> = Vec::new();
        for clock in &self.0 {
            let alike = |other: &ClockReport| {
                other.asked().eq(clock.asked()) && other.follows() == clock.follows()
            };
            match groups.iter_mut().find(|group| alike(group[0])) {
                Some(group) => group.push(clock),
                None => groups.push(vec![clock]),
            }
        }
        groups
    }
}

fn cpus<'a>(clocks: impl Iterator<Item = &'a ClockReport>) -> CpuSet {
    clocks.flat_map(|clock| clock.cpus.iter()).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for mut group in self.groups() {
            let counted =
                group.iter().flat_map(|clock| &clock.states).all(|state| state.speed.is_some());
            let method = if counted { "cycles over time" } else { "the work's wall time" };
            writeln!(f, "CPU {}, measured by {method}", cpus(group.iter().copied()))?;
            writeln!(f, "  state     asked  measured  asked gain  measured gain")?;
            for state in 0..group[0].states.len() {
                group.sort_by(|a, b| a.gain(state).1.total_cmp(&b.gain(state).1));
                let median = group[group.len() / 2];
                let (Measurement { asked, speed, .. }, gain) =
                    (median.states[state], median.gain(state));
                let speed = speed.map_or("-".to_owned(), |speed| speed.to_string());
                write!(
                    f,
                    "  {state:5}  {asked:>8}  {speed:>8}  {:9.2}x  {:12.2}x",
                    gain.0, gain.1
                )?;
                let off = cpus(group.iter().copied().filter(|clock| clock.is_off(state)));
                if !off.is_empty() {
                    write!(f, "  over {:.0}% off on CPU {off}", 100.0 * TOLERANCE)?;
                }
                writeln!(f)?;
            }
        }
        if self.verdict().is_ok() {
            writeln!(f, "The speed follows the setting.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(cpus: &str, ran_at: [u32; 3], counted: bool) -> ClockReport {
        let state = |(asked, mhz): (u32, u32)| Measurement {
            asked: Khz(asked * 1000),
            speed: counted.then_some(Khz(mhz * 1000)),
            pace: f64::from(mhz) * 7.0,
        };
        let states = [1000, 2500, 4000].into_iter().zip(ran_at).map(state).collect();
        ClockReport { cpus: cpus.parse().unwrap(), states }
    }

    #[test]
    fn only_a_clock_that_ignores_its_setting_fails() {
        for counted in [true, false] {
            for (case, ran_at, passes, marked) in [
                ("obedient", [990, 2480, 4000], true, 0),
                ("short of its turbo", [1000, 2500, 3000], true, 1),
                ("stuck", [2500, 2500, 2500], false, 2),
                ("held by a floor", [3000, 3000, 4000], false, 2),
            ] {
                let good = clock("0-1", [1000, 2500, 4000], counted);
                let report = Report(vec![good, clock("2", ran_at, counted)]);
                let blamed =
                    report.verdict().is_err_and(|why| why.to_string().contains("CPU 2 is"));
                assert_eq!(blamed, !passes, "{case}");
                assert_eq!(report.to_string().matches("off on CPU 2").count(), marked, "{report}");
            }
        }
    }
}
