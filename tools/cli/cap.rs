//! `seeker cap`: shows or sets the power cap, and says whether it is kept.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use seeker_control::caps::CapOrigin;
use seeker_control::{Client, Covers, Request, Status};
use seeker_core::budget::CapStatus;
use seeker_core::{Watts, parse_time};
use seeker_toolkit::warn;
use serde::Serialize;

use crate::control::Place;
use crate::status::cap_text;

/// The promise lets a second's mean be this many times the cap.
const TOLERANCE: f64 = 1.02;
/// The daemon's figure of the power is a running mean, which takes this long to forget the past.
const SETTLING: Duration = Duration::from_secs(3);
/// A node's slow meter may take this long to show that a cap is met.
const PATIENCE: Duration = Duration::from_secs(20);
/// The daemon makes a new status no more often.
const POLL: Duration = Duration::from_millis(200);

/// Show the power cap, or set one until it expires, is cleared, or the machine reboots
///
/// It waits until the machine is under the cap. If the cap cannot be kept, the exit status is 1,
/// and the cap stays set.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  seeker cap\n  sudo seeker cap 350W\n  \
                        sudo seeker cap 300W --for 2h --fallback 400W\n  sudo seeker cap --clear")]
pub struct Cap {
    /// The most that the machine may draw; it wins over the budgets
    #[arg(value_name = "WATTS", value_parser = Watts::parse_cap, allow_negative_numbers = true)]
    watts: Option<Watts>,
    /// Let it expire after this long, such as 90s or 2h
    #[arg(long = "for", value_name = "TIME", requires = "watts", value_parser = parse_time)]
    time: Option<Duration>,
    /// The cap after that [default: the last that had no expiry, or none]
    #[arg(long, value_name = "WATTS", requires = "time", value_parser = Watts::parse_cap)]
    fallback: Option<Watts>,
    /// Take back the caps from this command and from `seeker site`; one from --power-cap then holds
    #[arg(long, conflicts_with_all = ["watts", "time", "fallback"])]
    clear: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

/// Field names are public. With no cap, all are null.
#[derive(Default, Serialize)]
struct Report {
    watts: Option<Watts>,
    covers: Option<Covers>,
    drawn_watts: Option<Watts>,
    /// Only if the cap is below it, since the policy's figure is true only near the slowest speeds.
    floor_watts: Option<Watts>,
    binding: Option<bool>,
    kept: Option<bool>,
    origin: Option<CapOrigin>,
}

/// Why a cap is not kept just now.
struct Miss {
    why: String,
    /// How long it must last to be believed.
    patience: Duration,
}

/// What the machine draws, if its clocks are at their slowest and that is over the cap.
fn floor(cap: CapStatus) -> Option<Watts> {
    let (floor, drawn) = cap.floor_watts.zip(cap.drawn_watts)?;
    (floor > cap.watts && drawn.0 <= floor.0 * TOLERANCE).then_some(drawn)
}

fn miss(status: &Status) -> Option<Miss> {
    let state = status.snapshot.power_cap?;
    let cap = state.watts.0;
    // With no offer, the policy is not steering by the cap.
    let (why, patience) = match state.offer_watts.and(state.drawn_watts) {
        _ if status.paused => {
            ("a pause keeps no cap; `seeker resume` ends it".into(), Duration::ZERO)
        }
        Some(Watts(drawn)) if drawn <= cap * TOLERANCE => return None,
        Some(Watts(drawn)) if floor(state).is_some() => {
            let cure = "raise the cap, or run less work";
            (format!("the floor, at the slowest speeds, is {drawn:.1} W; {cure}"), SETTLING)
        }
        Some(Watts(drawn)) => {
            (format!("the machine still draws {drawn:.1} W; see `seeker status`"), PATIENCE)
        }
        None => ("seekerd has no power to steer by; see `seeker status`".into(), PATIENCE),
    };
    Some(Miss { why: format!("the cap of {cap} W is set, but not kept: {why}"), patience })
}

/// The first status in which the cap is kept, or in which it is clear that it will not be.
fn settled(client: &Client) -> Result<(Status, Option<Miss>)> {
    let began = Instant::now();
    loop {
        let status = client.status()?;
        match miss(&status) {
            Some(miss) if began.elapsed() < miss.patience => std::thread::sleep(POLL),
            miss => return Ok((status, miss)),
        }
    }
}

impl Cap {
    pub fn run(&self) -> Result<ExitCode> {
        let client = self.place.client();
        let order = match (self.watts, self.time) {
            (Some(watts), Some(time)) => {
                Some(Request::CapFor { watts, time, fallback: self.fallback })
            }
            (watts, _) => (watts.is_some() || self.clear).then_some(Request::Cap { watts }),
        };
        if let Some(order) = &order {
            warn(format_args!("seeker: {}", client.order(order)?));
        }
        let (status, miss) = settled(&client)?;
        if self.json {
            let report = status.snapshot.power_cap.map(|cap| Report {
                watts: Some(cap.watts),
                covers: Some(status.snapshot.node.cap_covers),
                drawn_watts: cap.drawn_watts,
                floor_watts: floor(cap),
                binding: Some(cap.binding),
                kept: Some(miss.is_none()),
                origin: status.power_cap_origin,
            });
            let json = serde_json::to_string_pretty(&report.unwrap_or_default())?;
            writeln!(std::io::stdout(), "{json}")?;
        } else if order.is_none() {
            let text = cap_text(&status);
            writeln!(std::io::stdout(), "{}", text.as_deref().unwrap_or("There is no power cap."))?;
        }
        if let Some(Miss { why, .. }) = miss {
            bail!(why);
        }
        Ok(ExitCode::SUCCESS)
    }
}
