//! `seeker site`: keeps this node's cap at its share of a limit that Prometheus holds.
//!
//! It keeps no state. The daemon holds the share and lets it lapse, and never speaks to the network.

mod prometheus;
mod share;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use seeker_control::Request;
use seeker_control::caps::{Grant, ShareOrder, parse_member};
use seeker_control::stored::unix_time;
use seeker_core::{TimeRange, Watts};
use seeker_log::Name;
use seeker_toolkit::warn;

use self::prometheus::{Access, Prometheus, Unreachable};
use self::share::{HELD, Terms, WINDOW};
use crate::control::Place;

const INTERVALS: TimeRange = TimeRange {
    shortest: Duration::from_secs(1),
    longest: Duration::from_secs(120),
    ..TimeRange::ANY
};

/// Keep this node's power cap at its share of a limit for the whole site, which Prometheus holds
///
/// Run it beside seekerd on every node. Prometheus needs the rules in site.yml, and a series
/// seeker_site_limit_watts.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  sudo seeker site --prometheus http://monitor:9090 --fallback 400W"
)]
pub struct Site {
    #[command(flatten)]
    access: Access,
    /// The cap without Prometheus; all the nodes' fallbacks together should fit the limit
    #[arg(long, value_name = "WATTS", value_parser = Watts::parse_cap)]
    fallback: Watts,
    /// The time between Prometheus's scrapes, and between runs of the rules
    #[arg(long, value_name = "TIME", default_value = "5s")]
    #[arg(value_parser = |text: &str| INTERVALS.parse(text))]
    interval: Duration,
    /// A name that no other node has [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = parse_member)]
    member: Option<String>,
    #[command(flatten)]
    place: Place,
}

/// An unsound answer holds a low cap where it is. With no answer, the cap ends at the fallback.
fn order(member: &str, terms: Terms, outcome: &Result<Grant>, now: f64) -> ShareOrder {
    let held_from = match outcome {
        Ok(grant) => Some(grant.until),
        Err(error) => (!error.is::<Unreachable>()).then_some(now + WINDOW * terms.interval),
    };
    ShareOrder {
        member: member.into(),
        fallback: terms.fallback,
        interval: terms.interval,
        grant: outcome.as_ref().ok().copied(),
        held_until: held_from.map(|from| from + HELD * terms.interval),
    }
}

fn host_name() -> Result<String> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
    parse_member(name.trim()).map_err(anyhow::Error::msg)
}

impl Site {
    pub fn run(&self) -> Result<ExitCode> {
        let member = self.member.clone().map_or_else(host_name, Ok);
        let member = member.context("the host's name will not do; give --member")?;
        let terms = Terms { fallback: self.fallback, interval: self.interval.as_secs_f64() };
        let pause = self.interval / 2;
        let prometheus = Prometheus::new(&self.access, pause)?;
        let (client, mut told) = (self.place.client(), String::new());
        loop {
            let rounds = prometheus.rounds(&member, self.interval.mul_f64(WINDOW));
            let now = unix_time().as_secs_f64();
            let outcome = rounds.and_then(|rounds| terms.grant(&rounds, now));
            let ordered = client.order(&Request::Share(order(&member, terms, &outcome, now)));
            let faults = outcome.err().into_iter().chain(ordered.err().map(Into::into));
            let news = match faults.map(|fault| format!("{fault:#}")).reduce(|a, b| a + "; " + &b) {
                None => format!("following the site's limit as {member}"),
                Some(faults) => format!("warning: no share of the site's limit: {faults}"),
            };
            if news != told {
                // It may quote the server.
                warn(format_args!("seeker: {}", Name::from(news.as_str())));
                told = news;
            }
            std::thread::sleep(pause);
        }
    }
}
