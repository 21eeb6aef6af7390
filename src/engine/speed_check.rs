//! Notices a clock that does not do as it is told.

use std::time::Duration;

use seeker_core::{Counts, Domain, Khz, Knob};

/// The running time behind one verdict.
const EVIDENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default)]
struct Witness {
    seen: Duration,
    wrong: Duration,
    /// The speeds asked for and measured, while the verdict is that they differ.
    fault: Option<(Khz, Khz)>,
}

impl Witness {
    /// Returns whether this completed a verdict of wrong.
    fn see(&mut self, time: Duration, wrong: bool, speeds: (Khz, Khz)) -> bool {
        self.seen += time;
        self.wrong += if wrong { time } else { Duration::ZERO };
        if self.seen < EVIDENCE {
            return false;
        }
        let fault = (wrong && self.wrong > self.seen.mul_f64(0.8)).then_some(speeds);
        *self = Self { fault, ..Self::default() };
        fault.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpeedCheck {
    too_fast: Witness,
    too_slow: Witness,
}

impl SpeedCheck {
    /// Weighs clean counts against the speed asked for. Returns true when it is time to ask again.
    pub fn see(&mut self, domain: &Domain, asked: Khz, clean: &Counts) -> bool {
        let Some(measured) = clean.speed() else { return false };
        let (ratio, speeds) = (measured.hz() / asked.hz(), (asked, measured));
        // Steps near the top may mean turbo, and under a ceiling the governor may go slower.
        let fast = asked.hz() < 0.85 * domain.top().hz()
            && self.too_fast.see(clean.time, ratio > 1.12, speeds);
        let slow =
            domain.knob == Knob::Userspace && self.too_slow.see(clean.time, ratio < 0.6, speeds);
        fast || slow
    }

    /// The speeds asked for and measured, if they have differed lately.
    pub fn fault(&self) -> Option<(Khz, Khz)> {
        self.too_fast.fault.or(self.too_slow.fault)
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::CoreKind;

    use super::*;

    fn fault_after_a_second(check: &mut SpeedCheck, knob: Knob, asked: u32, measured: u32) -> bool {
        let steps = vec![Khz(1_000_000), Khz(3_000_000)];
        let domain = Domain { cpus: "0".parse().unwrap(), kind: CoreKind(0), steps, knob };
        let time = Duration::from_millis(25);
        let clean =
            Counts { time, cycles: Khz(measured * 1000).cycles_in(time), ..Counts::default() };
        (0..40).for_each(|_| _ = check.see(&domain, Khz(asked * 1000), &clean));
        check.fault().is_some()
    }

    #[test]
    fn only_a_clock_that_ignores_its_setting_is_a_fault() {
        for (case, knob, asked, measured, want) in [
            ("obedient", Knob::Userspace, 1000, 1020, false),
            ("stuck fast", Knob::Ceiling, 1000, 3000, true),
            ("stuck slow", Knob::Userspace, 3000, 1000, true),
            ("turbo", Knob::Userspace, 3000, 4000, false),
            ("light load under a ceiling", Knob::Ceiling, 3000, 1000, false),
        ] {
            assert_eq!(
                fault_after_a_second(&mut SpeedCheck::default(), knob, asked, measured),
                want,
                "{case}"
            );
        }
    }

    #[test]
    fn a_fault_clears_when_the_clock_obeys_again() {
        let mut check = SpeedCheck::default();
        assert!(fault_after_a_second(&mut check, Knob::Ceiling, 1000, 3000));
        assert!(!fault_after_a_second(&mut check, Knob::Ceiling, 1000, 1000));
    }
}
