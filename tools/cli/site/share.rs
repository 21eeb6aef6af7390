//! A node's share of the site's limit, from what the rules in `site.yml` have recorded.
//!
//! Each run of those rules is a *round*. A node's share in a round rests on that round's figures
//! alone, its own offer included, so the shares of all the nodes add up to the limit. Its cap is its
//! least share in the last few rounds. Every node that still has a grant has seen one of those, so
//! the caps add up to no more than the limit while they move, too.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use seeker_control::caps::{Grant, OFFER_LEVELS, offer_labels};
use seeker_core::Watts;

/// The daemon aims 1.5 to 3 % under its cap, so a cap must be this many times the watts on offer.
const HEADROOM: f64 = 1.03;
/// The share of the limit that is given to no node, for load that rises on one at its floor. With
/// what each daemon leaves under its cap, the site keeps 2 % in hand.
const MARGIN: f64 = 0.005;
/// A limit of over this many times all the fallbacks is taken for a wrong unit.
const ABSURD: f64 = 100.0;
/// The greatest cap that a daemon takes, in watts.
const GREATEST_CAP: f64 = 100_000.0;
/// Sums of the same figures may differ by this share.
const ROUNDING: f64 = 1e-9;

// These times are in intervals.
/// The age at which a scrape or a round is stale. Either is usually under one interval old.
const STALE: f64 = 2.0;
/// A grant lasts for this long after its round, which rides out two or three lost questions.
const GRANTED: f64 = 3.0;
/// The rounds that bear on a cap. One of them is at least as old as any that a grant rests on.
pub const WINDOW: f64 = GRANTED + 1.0;
/// How long after a grant ends a cap may rise to the fallback. By then a scrape has timed out,
/// a round has counted the node at its fallback, and the others have made room.
pub const HELD: f64 = 4.0;

/// The figures of one round, by name. The levels of an offer are named by their slowdowns.
pub type Figures = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default)]
pub struct Round {
    /// In seconds since the Unix epoch.
    pub time: f64,
    pub site: Figures,
    pub own: Figures,
}

fn figure(figures: &Figures, name: &str) -> Result<f64> {
    let value = *figures.get(name).with_context(|| {
        format!("the answer lacks the figure {name:?}; load this release's site.yml unchanged")
    })?;
    ensure!(value.is_finite() && value >= 0.0, "the answer gives {name:?} as {value}");
    Ok(value)
}

fn offer(figures: &Figures) -> Result<[f64; OFFER_LEVELS]> {
    static LABELS: std::sync::LazyLock<[String; OFFER_LEVELS]> =
        std::sync::LazyLock::new(offer_labels);
    let mut offer = [0.0; OFFER_LEVELS];
    for (watts, label) in offer.iter_mut().zip(&*LABELS) {
        *watts = figure(figures, label)? * HEADROOM;
    }
    let falls = offer.is_sorted_by(|a, b| *a >= b * (1.0 - ROUNDING));
    ensure!(falls && offer[OFFER_LEVELS - 1] > 0.0, "an offer in the answer makes no sense");
    Ok(offer)
}

/// The node's `own` watts at the least level at which those of `all` the `nodes` fit.
fn divide(watts: f64, all: [f64; OFFER_LEVELS], own: [f64; OFFER_LEVELS], nodes: f64) -> f64 {
    match all.iter().position(|&sum| sum <= watts) {
        // What nobody needs is shared equally, so that an idle node has room for a new job.
        Some(0) => own[0] + (watts - all[0]) / nodes,
        Some(at) => {
            let part = (watts - all[at]) / (all[at - 1] - all[at]);
            own[at] + part * (own[at - 1] - own[at])
        }
        None => own[OFFER_LEVELS - 1] * watts / all[OFFER_LEVELS - 1],
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub fallback: Watts,
    /// The seconds between scrapes, and between rounds.
    pub interval: f64,
}

impl Terms {
    fn share(self, Round { site, own, .. }: &Round) -> Result<f64> {
        ensure!(
            site.contains_key("limit"),
            "there is no series seeker_site_limit_watts; record one"
        );
        ensure!(
            !own.is_empty(),
            "Prometheus does not count this node; scrape it under the job name seeker"
        );
        let (limit, fallbacks) = (figure(site, "limit")?, figure(site, "fallbacks")?);
        ensure!(
            limit <= fallbacks * ABSURD,
            "the limit is over {ABSURD} times the sum of the fallbacks; give it in watts"
        );
        ensure!(
            figure(site, "age")? <= STALE * self.interval,
            "the offers are stale; make the job's scrape_interval the same as --interval"
        );
        if own.contains_key("reserved") {
            return Ok(figure(own, "reserved")?.min(self.fallback.0));
        }
        let (all, own, nodes) = (offer(site)?, offer(own)?, figure(site, "offers")?);
        let is_counted = own.iter().zip(all).all(|(own, all)| *own <= all * (1.0 + ROUNDING));
        ensure!(is_counted && nodes >= 1.0, "the site's sums leave this node out");
        let watts = limit * (1.0 - MARGIN) - figure(site, "reserved")?;
        Ok(divide(watts.max(0.0), all, own, nodes))
    }

    /// From the `rounds` of the last [`WINDOW`], in order.
    pub fn grant(self, rounds: &[Round], now: f64) -> Result<Grant> {
        let (newest, earlier) = rounds.split_last().context(
            "Prometheus has no recent figures for the site; add site.yml to its rule_files",
        )?;
        let age = |round: &Round| (now - round.time) / self.interval;
        ensure!(
            (-1.0..=STALE).contains(&age(newest)),
            "the site's figures are stale; check the clocks, and that site.yml's interval is --interval"
        );
        let shares: Vec<_> = earlier.iter().filter_map(|round| self.share(round).ok()).collect();
        let least = shares.iter().copied().fold(self.share(newest)?, f64::min);
        let is_unbroken = rounds.is_sorted_by(|a, b| age(a) - age(b) < STALE);
        Ok(Grant {
            watts: Watts((least.min(GREATEST_CAP) * 10.0).floor() / 10.0),
            may_rise: shares.len() == earlier.len() && is_unbroken && age(&rounds[0]) >= GRANTED,
            until: newest.time + GRANTED * self.interval,
        })
    }
}
