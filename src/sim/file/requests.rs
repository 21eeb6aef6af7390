//! A task's `requests` table.

use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{Fault, Number, TimeText, optional, require, within};
use crate::{Job, Rate, Requests};

const MOST_PER_SECOND: f64 = 1e6;
const SHORTEST_RATE: Duration = Duration::from_millis(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    per_second: Option<Number>,
    rates: Option<Vec<Spanned<Period>>>,
    spread: Option<Number>,
    shared_queue: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Period {
    per_second: Number,
    time: TimeText,
}

fn rate(period: &Spanned<Period>) -> Result<Rate, Fault> {
    let Period { per_second, time } = period.get_ref();
    require(time.0 >= SHORTEST_RATE, period, "a rate lasts at least 1ms")?;
    Ok(Rate { per_second: within("per_second", per_second, 0.0..=MOST_PER_SECOND)?, time: time.0 })
}

/// The requests that `job` serves.
pub fn requests(spanned: &Spanned<Table>, job: &Job) -> Result<Requests, Fault> {
    let table = spanned.get_ref();
    require(
        job.passes.is_none() && job.respawn.is_none() && !job.barrier,
        spanned,
        "a task that serves requests never exits or waits for others; remove passes, respawn and barrier",
    )?;
    let steady = optional("per_second", &table.per_second, 0.0..=MOST_PER_SECOND)?;
    let rates = match (steady, &table.rates) {
        (Some(per_second), None) => Requests::steady(per_second).rates,
        (None, Some(periods)) => periods.iter().map(rate).collect::<Result<_, _>>()?,
        _ => Vec::new(),
    };
    require(
        rates.iter().any(|rate| rate.per_second > 0.0),
        spanned,
        "requests needs either per_second or rates, with a rate above 0",
    )?;
    Ok(Requests {
        rates,
        spread: optional("spread", &table.spread, 0.0..=10.0)?.unwrap_or(0.0),
        shared_queue: table.shared_queue.unwrap_or(true),
    })
}
