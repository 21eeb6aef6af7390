//! Times as people type them.

use std::time::Duration;

use humantime::format_duration;

/// The times that one option allows.
#[derive(Clone, Copy, Debug)]
pub struct TimeRange {
    pub shortest: Duration,
    pub longest: Duration,
    /// What a number with no unit counts, if one is allowed.
    pub bare_unit: Option<Duration>,
}

impl TimeRange {
    /// Anything above zero, with a bare number in seconds. Past a century, timers would overflow.
    pub const ANY: Self = Self {
        shortest: Duration::from_nanos(1),
        longest: Duration::from_secs(100 * 31_557_600),
        bare_unit: Some(Duration::from_secs(1)),
    };

    pub fn parse(self, text: &str) -> Result<Duration, String> {
        let time = match text.trim().parse::<f64>().ok().zip(self.bare_unit) {
            Some((number, unit)) => Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok(),
            None => humantime::parse_duration(text.trim()).ok(),
        };
        time.filter(|time| (self.shortest..=self.longest).contains(time)).ok_or_else(|| {
            let [shortest, longest] = [self.shortest, self.longest].map(format_duration);
            format!(
                "it must be a time from {shortest} to {longest}, written like 2.5s, 500ms or 2h"
            )
        })
    }
}

/// Reads any time above zero.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    TimeRange::ANY.parse(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_or_refused_but_never_misread() {
        for text in ["2.5", " 2.5 ", "2500ms", "2.5s", "2s 500ms"] {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(2500)), "{text}");
        }
        for text in ["2,5", "2,5s", "", "0", "-1", "NaN", "inf", "1e30", "101y"] {
            assert!(parse_time(text).unwrap_err().contains("from 1ns to 100years"), "{text}");
        }
        assert!(TimeRange { bare_unit: None, ..TimeRange::ANY }.parse("200").is_err());
    }
}
