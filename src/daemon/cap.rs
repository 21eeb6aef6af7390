//! The power cap: the configured one, and those that are ordered through the socket.

use std::time::Duration;

use anyhow::{Context, ensure};
use seeker_control::Mode;
use seeker_control::caps::{Caps, Share, ShareOrder, SiteStatus, TimedCap, parse_member};
use seeker_control::stored::unix_time;
use seeker_core::Watts;

use crate::state::Daemon;
use crate::target::Target;

impl Target {
    /// Refuses a cap on a machine whose power cannot be read.
    pub fn check_cap(&self, cap: Option<Watts>) -> anyhow::Result<()> {
        let (metered, cure) = match self {
            Self::Real(host) => (host.has_energy_counter(), "`seeker doctor` says why"),
            Self::Simulated(it) => (it.simulator.has_energy_counter(), "simulate another machine"),
        };
        ensure!(
            metered || cap.is_none(),
            "a power cap needs an energy counter or a power meter, and this machine has none; {cure}"
        );
        Ok(())
    }
}

/// What a share leaves the processors at the least, where it is below the platform's own watts.
const LEAST_COUNTED: f64 = 1.0;

fn now() -> f64 {
    unix_time().as_secs_f64()
}

impl Daemon {
    /// Carries out `seeker cap`.
    pub fn order_cap(&mut self, standing: Option<Watts>) -> anyhow::Result<String> {
        let share = standing.and(self.caps.share.clone());
        self.order_caps(Caps { standing, timed: None, share })
    }

    pub fn order_cap_for(
        &mut self,
        watts: Watts,
        time: Duration,
        fallback: Option<Watts>,
    ) -> anyhow::Result<String> {
        let timed = Some(TimedCap { watts, until: now() + time.as_secs_f64() });
        self.order_caps(Caps {
            standing: fallback.or(self.caps.standing),
            timed,
            ..self.caps.clone()
        })
    }

    pub fn order_share(&mut self, order: ShareOrder) -> anyhow::Result<String> {
        parse_member(&order.member).map_err(anyhow::Error::msg)?;
        let mut share = Share::renewed(self.caps.share.as_ref(), order, now());
        // To refuse too low a share would leave a higher one in force.
        let platform = self.settings.platform.watts.unwrap_or_default();
        share.watts = Watts(share.watts.0.max(platform.0 + LEAST_COUNTED));
        self.order_caps(Caps { share: Some(share), ..self.caps.clone() })
    }

    fn order_caps(&mut self, caps: Caps) -> anyhow::Result<String> {
        ensure!(
            caps == Caps::default() || self.settings.fixed.mode != Mode::Observing,
            "an observer changes nothing, so it cannot keep a cap; start seekerd without --observe"
        );
        self.set_caps(caps).context("the cap is not changed")?;
        self.memory.has_new_orders = true;
        self.save_orders();
        self.pause_for_jobs();
        Ok(self.cap_text())
    }

    fn cap_text(&self) -> String {
        let Some((Watts(cap), origin)) = self.cap else { return "there is no power cap".into() };
        let text = format!("the power cap is {cap} W, {}", origin.text(now()));
        if self.paused { text + ", from the next `seeker resume`" } else { text }
    }

    /// The cap from `seeker cap`, while it replaces the configured one.
    pub fn ordered_cap(&self) -> Option<Watts> {
        self.caps.own(None, now()).map(|(watts, ..)| watts)
    }

    /// Puts the right cap in force at the start, and after the settings have changed.
    pub fn renew_cap(&mut self) {
        // An observer leaves them as they are, for the next daemon that governs.
        if self.settings.fixed.mode == Mode::Observing {
            self.cap = Caps::default().in_force(self.settings.policy.power_cap(), now());
        } else if let Err(error) = self.set_caps(self.caps.clone()) {
            _ = self.set_caps(Caps::default());
            self.memory.has_new_orders = true;
            self.tell(format!(
                "warning: the caps from `seeker cap` and `seeker site` are dropped: {error:#}"
            ));
        } else if self.caps != Caps::default() {
            self.tell(self.cap_text());
        }
    }

    /// Call it before each tick.
    pub fn expire_caps(&mut self) {
        let Caps { timed, share, .. } = &self.caps;
        if (timed.is_none() && share.is_none()) || self.settings.fixed.mode == Mode::Observing {
            return;
        }
        let (before, now) = (self.cap, now());
        self.cap = self.caps.in_force(self.settings.policy.power_cap(), now);
        self.caps.timed.take_if(|timed| timed.until <= now);
        if self.cap.map(|(watts, _)| watts) != before.map(|(watts, _)| watts) {
            // Each was checked when it was ordered.
            _ = self.set_caps(self.caps.clone());
            self.tell(format!("a cap has expired: {}", self.cap_text()));
            self.pause_for_jobs();
        }
    }

    /// Refuses them all unless each could be kept, since the later ones take over unattended.
    fn set_caps(&mut self, caps: Caps) -> anyhow::Result<()> {
        let shared = caps.share.iter().flat_map(|share| [share.watts, share.fallback]);
        for watts in shared.chain(caps.standing).chain(caps.timed.map(|timed| timed.watts)) {
            self.target.check_cap(Some(watts.as_cap()?))?;
            self.settings.platform.check_cap(Some(watts))?;
        }
        let cap = caps.in_force(self.settings.policy.power_cap(), now());
        self.engine.set_power_cap(cap.map(|(watts, _)| watts))?;
        (self.caps, self.cap) = (caps, cap);
        self.renew_backstop();
        Ok(())
    }

    pub fn site_status(&self) -> Option<SiteStatus> {
        let (share, now) = (self.caps.share.as_ref()?, now());
        let own = self.caps.own(self.settings.policy.power_cap(), now).map(|(watts, ..)| watts);
        Some(SiteStatus {
            member: share.member.clone(),
            fallback_watts: share.fallback,
            offer_watts: self.offer.watts(own).filter(|_| share.is_granted(now)),
        })
    }

    /// Call it whenever the cap may have changed, and after a pause.
    pub fn renew_backstop(&mut self) {
        let (cap, platform) = (self.engine.power_cap(), self.engine.capped_rest());
        let counted = cap.map(|cap| Watts(cap.watts.0 - platform.0)).filter(|left| left.0 > 0.0);
        if let Target::Real(host) = &mut self.target {
            host.set_backstop(counted.filter(|_| self.settings.power_backstop));
        }
    }
}
