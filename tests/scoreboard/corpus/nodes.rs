//! Nodes that draw more than their packages do.

use std::time::Duration;

use fastrand::Rng;
use seeker_core::Watts;
use seeker_engine::Platform;
use seeker_sim::Node;

use super::{pick, tasks};
use crate::{Case, oracle};

/// Busy work beside a rest that draws one of these `shares` of the packages' power.
fn beside(rng: &mut Rng, shares: &[f64]) -> Case {
    let mut case = loop {
        let case = pick(rng, &[tasks::steady, tasks::steady, tasks::phased])(rng);
        let hardware = &case.scenario.hardware;
        if hardware.energy_counter && !hardware.node.counter_is_the_meter {
            break case;
        }
    };
    let (share, [_, free]) = (pick(rng, shares), oracle::range_of_power(&case.scenario));
    // Only GPUs draw several times what the packages do.
    let (platform, gpus) = if share > 2.0 { (1.0, 4) } else { (share, 0) };
    let gpus = vec![Watts((share - platform) / 4.0 * free.0); gpus];
    case.scenario.hardware.node =
        Node { platform: Watts(platform * free.0), gpus, ..Node::default() };
    Case { platform: Platform::default(), ..case }
}

pub fn metered(rng: &mut Rng) -> Case {
    let mut case = beside(rng, &[0.3, 1.0, 10.0]);
    case.scenario.hardware.node.meter = Some(Duration::from_secs(1));
    case
}

pub fn told(rng: &mut Rng) -> Case {
    let case = metered(rng);
    Case { platform: Platform::given(case.scenario.hardware.node.watts()), ..case }
}

pub fn unmetered(rng: &mut Rng) -> Case {
    beside(rng, &[0.3, 0.5])
}
