//! The power cap: the configured one, and one that is ordered through the socket.

use anyhow::{Context, ensure};
use seeker_control::Mode;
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

impl Daemon {
    /// Carries out `seeker cap`. The order outlasts a reload.
    pub fn order_cap(&mut self, order: Option<Watts>) -> anyhow::Result<String> {
        order.map(Watts::as_cap).transpose()?;
        ensure!(
            order.is_none() || self.settings.fixed.mode != Mode::Observing,
            "an observer changes nothing, so it cannot keep a cap; start seekerd without --observe"
        );
        let configured = self.settings.policy.power_cap();
        self.set_cap(order.or(configured)).context("the cap is not changed")?;
        self.ordered_cap = order;
        self.pause_for_jobs();
        let outcome = match (order, configured) {
            (Some(Watts(cap)), _) => format!("the power cap is {cap} W"),
            (None, Some(Watts(cap))) => format!("the power cap is the configured {cap} W"),
            (None, None) => return Ok("there is no power cap".into()),
        };
        Ok(if self.paused { outcome + ", from the next `seeker resume`" } else { outcome })
    }

    /// Puts the right cap in force after the settings have changed.
    pub fn renew_cap(&mut self) {
        if let Err(error) = self.set_cap(self.ordered_cap.or(self.settings.policy.power_cap())) {
            self.ordered_cap = None;
            _ = self.set_cap(self.settings.policy.power_cap());
            self.tell(format!("warning: the cap from `seeker cap` is dropped: {error:#}"));
        }
    }

    fn set_cap(&mut self, cap: Option<Watts>) -> anyhow::Result<()> {
        self.target.check_cap(cap)?;
        self.engine.set_power_cap(cap)?;
        self.renew_backstop();
        Ok(())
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
