//! The truth about a service's response times.

use std::fmt;

use serde::Serialize;

use crate::requests::Service;

/// From a request's arrival to its answer, over the requests that were answered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50_seconds: f64,
    pub p90_seconds: f64,
    pub p99_seconds: f64,
    pub p999_seconds: f64,
}

impl Percentiles {
    fn of(service: &Service) -> Option<Self> {
        let at = |share| service.responses.percentile(share);
        Some(Self {
            p50_seconds: at(0.5)?,
            p90_seconds: at(0.9)?,
            p99_seconds: at(0.99)?,
            p999_seconds: at(0.999)?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServiceOutcome {
    pub name: String,
    pub answered: u64,
    /// Those that no worker had begun by the end, and those that found the queue full.
    pub waiting: usize,
    pub refused: u64,
    pub response: Option<Percentiles>,
    /// The same arrivals, on the same machine with no daemon.
    pub base_response: Option<Percentiles>,
}

impl ServiceOutcome {
    pub(crate) fn of(name: &str, service: &Service, base: &Service) -> Self {
        Self {
            name: name.to_owned(),
            answered: service.responses.count,
            waiting: service.waiting,
            refused: service.refused,
            response: Percentiles::of(service),
            base_response: Percentiles::of(base),
        }
    }

    /// How much longer than with no daemon the median and the 99th percentile are, as fractions.
    pub fn added_latency(&self) -> Option<[f64; 2]> {
        let (actual, base) = self.response.zip(self.base_response)?;
        let ratios = [actual.p50_seconds / base.p50_seconds, actual.p99_seconds / base.p99_seconds];
        Some(ratios.map(|ratio| ratio - 1.0))
    }
}

impl fmt::Display for ServiceOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered {} requests", self.name.escape_debug(), self.answered)?;
        if self.refused > 0 {
            write!(f, " and refused {}", self.refused)?;
        }
        let Some((response, added)) = self.response.zip(self.added_latency()) else {
            return Ok(());
        };
        let [p50, p99] = [response.p50_seconds, response.p99_seconds].map(|time| time * 1e3);
        let [more50, more99] = added.map(|share| share * 100.0);
        write!(
            f,
            ": p50 {p50:.2} ms ({more50:+.1}%), p99 {p99:.2} ms ({more99:+.1}%), against no daemon"
        )
    }
}
