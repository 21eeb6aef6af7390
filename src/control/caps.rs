//! The power caps that are set through the socket: an administrator's, and a site's share.
//!
//! [`Caps`] is stored. Its times are seconds since the Unix epoch, so that they outlast the daemon.

use seeker_core::Watts;
use seeker_core::budget::OFFER_SLOWDOWNS;
use serde::{Deserialize, Serialize};

/// An offer has a level for each of [`OFFER_SLOWDOWNS`], and then one for the slowest speeds.
pub const OFFER_LEVELS: usize = OFFER_SLOWDOWNS.len() + 1;

/// Each level's value of the label `slowdown` in the metrics.
pub fn offer_labels() -> [String; OFFER_LEVELS] {
    std::array::from_fn(|at| OFFER_SLOWDOWNS.get(at).map_or("+Inf".into(), f64::to_string))
}

/// A node's name within a site. It needs no quoting in a label or a query.
pub fn parse_member(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
    let is_sound = (1..=255).contains(&text.len()) && text.chars().all(is_plain);
    is_sound.then(|| text.into()).ok_or("a member's name is 1 to 255 letters, digits and - . _ :")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caps {
    /// From `seeker cap`. It replaces the configured cap, and `timed` replaces both for a while.
    pub standing: Option<Watts>,
    pub timed: Option<TimedCap>,
    /// From `seeker site`. The lower of this and the node's own cap holds.
    pub share: Option<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimedCap {
    pub watts: Watts,
    pub until: f64,
}

/// A node's part of a site's limit. Unless it is renewed, it gives way to the fallback in two steps,
/// so that the caps above their fallbacks have come down before the others go up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub member: String,
    pub fallback: Watts,
    /// The seconds between scrapes.
    pub interval: f64,
    pub watts: Watts,
    /// Until then it holds, and the node makes an offer.
    pub granted_until: f64,
    /// From then until this, it holds if it is below the fallback.
    pub held_until: f64,
}

/// What `seeker site` has made of its last question to Prometheus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShareOrder {
    pub member: String,
    pub fallback: Watts,
    pub interval: f64,
    /// `None` unless the answer was sound.
    pub grant: Option<Grant>,
    /// `None` if there was no answer at all.
    pub held_until: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub watts: Watts,
    /// False until the other nodes have had time to make room.
    pub may_rise: bool,
    pub until: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CapSource {
    Config,
    Command,
    Site,
    SiteFallback,
}

/// Where the cap in force comes from. Field names are public through `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapOrigin {
    pub source: CapSource,
    pub expires_unix_seconds: Option<f64>,
    /// The cap after that, if there will be one.
    pub fallback_watts: Option<Watts>,
}

impl CapOrigin {
    /// Words that can follow the cap's watts.
    pub fn text(&self, now: f64) -> String {
        let source = match self.source {
            CapSource::Config => "as configured",
            CapSource::Command => "from `seeker cap`",
            CapSource::Site => "its share of the site's limit",
            CapSource::SiteFallback => "for want of a share of the site's limit",
        };
        let Some(end) = self.expires_unix_seconds else { return source.into() };
        let then = self.fallback_watts.map_or("none".into(), |watts| format!("{} W", watts.0));
        format!("{source}, for {:.0} s more and then {then}", (end - now).max(0.0))
    }
}

/// Field names are public through `seeker status --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteStatus {
    pub member: String,
    pub fallback_watts: Watts,
    /// `None` unless the node follows the site's limit now.
    pub offer_watts: Option<[Watts; OFFER_LEVELS]>,
}

fn lower(a: Watts, b: Watts) -> Watts {
    Watts(a.0.min(b.0))
}

impl Share {
    pub fn is_granted(&self, now: f64) -> bool {
        now < self.granted_until
    }

    pub fn cap(&self, now: f64) -> Watts {
        match (self.is_granted(now), now < self.held_until) {
            (true, _) => self.watts,
            (false, true) => lower(self.watts, self.fallback),
            (false, false) => self.fallback,
        }
    }

    /// Only a grant that may rise raises the cap. A newcomer starts from its fallback.
    pub fn renewed(old: Option<&Self>, order: ShareOrder, now: f64) -> Self {
        let ShareOrder { member, fallback, interval, grant, held_until } = order;
        let present = old.map_or(fallback, |old| old.cap(now));
        let times = old.map_or((0.0, 0.0), |old| (old.granted_until, old.held_until));
        let (watts, granted_until) = match grant {
            Some(Grant { watts, may_rise: true, until }) => (watts, until),
            Some(Grant { watts, until, .. }) => (lower(watts, present), until),
            None => (present, times.0),
        };
        Self {
            member,
            fallback,
            interval,
            watts,
            granted_until,
            held_until: held_until.unwrap_or(times.1),
        }
    }
}

impl Caps {
    /// The cap that the node would have outside a site, with its source and its end.
    pub fn own(
        &self,
        configured: Option<Watts>,
        now: f64,
    ) -> Option<(Watts, CapSource, Option<f64>)> {
        let timed = self.timed.filter(|timed| now < timed.until);
        let ordered = timed.map(|timed| timed.watts).or(self.standing);
        let source = ordered.map_or(CapSource::Config, |_| CapSource::Command);
        Some((ordered.or(configured)?, source, timed.map(|timed| timed.until)))
    }

    pub fn in_force(&self, configured: Option<Watts>, now: f64) -> Option<(Watts, CapOrigin)> {
        let shared = self.share.as_ref().map(|share| {
            let is_granted = share.is_granted(now);
            let source = if is_granted { CapSource::Site } else { CapSource::SiteFallback };
            let is_above = is_granted && share.watts > share.fallback;
            let end = if is_above { share.granted_until } else { share.held_until };
            (share.cap(now), source, Some(end).filter(|&end| now < end))
        });
        let both = self.own(configured, now).into_iter().chain(shared);
        let (watts, source, expires_unix_seconds) =
            both.min_by(|(a, ..), (b, ..)| a.0.total_cmp(&b.0))?;
        // The other of the two may be the lower by then.
        let after = |end| {
            let own = self.own(configured, end).map(|(watts, ..)| watts);
            own.into_iter().chain(self.share.as_ref().map(|share| share.fallback)).reduce(lower)
        };
        let fallback_watts = expires_unix_seconds.and_then(after);
        Some((watts, CapOrigin { source, expires_unix_seconds, fallback_watts }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(grant: Option<(f64, bool)>, held_until: Option<f64>) -> ShareOrder {
        let grant =
            grant.map(|(watts, may_rise)| Grant { watts: Watts(watts), may_rise, until: 10.0 });
        ShareOrder { member: "n".into(), fallback: Watts(100.0), interval: 1.0, grant, held_until }
    }

    #[test]
    fn a_share_that_lapses_comes_down_to_the_fallback_sooner_than_it_goes_up() {
        for (watts, want) in [(150.0, [150.0, 100.0, 100.0]), (60.0, [60.0, 60.0, 100.0])] {
            let share = Share::renewed(None, order(Some((watts, true)), Some(20.0)), 0.0);
            assert_eq!([9.0, 11.0, 21.0].map(|now| share.cap(now).0), want);
            let unheard = Share::renewed(Some(&share), order(None, None), 5.0);
            assert_eq!(unheard, share);
        }
    }

    #[test]
    fn only_a_grant_that_may_rise_raises_a_cap() {
        let low = Share::renewed(None, order(Some((60.0, true)), Some(20.0)), 0.0);
        for (case, order, at, want) in [
            ("an unsound answer", order(None, Some(40.0)), 39.0, 60.0),
            ("too soon", order(Some((90.0, false)), Some(20.0)), 6.0, 60.0),
            ("a cut", order(Some((50.0, false)), Some(20.0)), 6.0, 50.0),
            ("in time", order(Some((190.0, true)), Some(20.0)), 6.0, 190.0),
        ] {
            assert_eq!(Share::renewed(Some(&low), order, 5.0).cap(at), Watts(want), "{case}");
        }
        let newcomer = Share::renewed(None, order(Some((190.0, false)), Some(20.0)), 0.0);
        assert_eq!(newcomer.cap(1.0), Watts(100.0));
    }

    #[test]
    fn an_order_replaces_the_configured_cap_and_a_share_only_lowers_either() {
        let timed = Some(TimedCap { watts: Watts(300.0), until: 5.0 });
        let mut caps = Caps { timed, ..Caps::default() };
        let at = |caps: &Caps, now| {
            let (watts, origin) = caps.in_force(Some(Watts(120.0)), now).unwrap();
            (watts.0, origin.source, origin.fallback_watts.map(|watts| watts.0))
        };
        assert_eq!(at(&caps, 1.0), (300.0, CapSource::Command, Some(120.0)));
        assert_eq!(at(&caps, 6.0), (120.0, CapSource::Config, None));
        assert_eq!(caps.in_force(None, 6.0), None);
        caps.share = Some(Share::renewed(None, order(Some((150.0, true)), Some(20.0)), 0.0));
        assert_eq!(at(&caps, 1.0), (150.0, CapSource::Site, Some(100.0)));
        assert_eq!(at(&caps, 6.0), (120.0, CapSource::Config, None));
        assert_eq!(at(&caps, 30.0), (100.0, CapSource::SiteFallback, None));
    }
}
