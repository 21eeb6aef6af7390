//! The pause and the budgets in force, which orders, jobs and a reload all change.

use anyhow::{Context, ensure};
use seeker_core::Slowdown;
use seeker_engine::Subject;
use seeker_engine::rules::RuleError;

use crate::server::InForce;
use crate::state::Daemon;
use crate::target::Target;

impl Daemon {
    pub fn pause(&mut self) -> anyhow::Result<String> {
        self.paused = true;
        let restored = self.target.pause();
        ensure!(restored.failed.is_empty(), "paused, but {}", restored.remarks().join("; "));
        Ok("paused: the counters are free and the clocks restored".into())
    }

    pub fn resume(&mut self) -> anyhow::Result<String> {
        if self.paused {
            self.target.resume(&self.settings).context("still paused")?;
            (self.paused, self.jobs.have_paused) = (false, false);
        }
        Ok("resumed".into())
    }

    /// Call it whenever the jobs or the power cap have changed. A pause would keep no cap.
    pub fn pause_for_jobs(&mut self) {
        let is_wanted = self.jobs.want_pause && self.engine.power_cap().is_none();
        let outcome = match (is_wanted, self.paused) {
            (true, false) => self.pause(),
            (false, true) if self.jobs.have_paused => self.resume(),
            _ => return,
        };
        self.jobs.have_paused = self.paused;
        let outcome = outcome.unwrap_or_else(|error| format!("{error:#}"));
        self.tell(format!("for jobs with seeker=off, {outcome}"));
    }

    /// `chosen` says that the work chose the budget for itself.
    pub fn order_rule(
        &mut self,
        cgroup: &str,
        budget: Option<Slowdown>,
        chosen: bool,
    ) -> Result<(), RuleError> {
        self.ordered_rules.set(Subject::Cgroup(cgroup), budget)?;
        self.administrators_orders.set(Subject::Cgroup(cgroup), budget.filter(|_| !chosen))
    }

    pub fn apply_rules(&mut self) {
        let rules =
            self.settings.rules.clone().overlaid(&self.jobs.rules.merged(&self.ordered_rules));
        if let Target::Real(host) = &mut self.target {
            host.follow_rules(&rules);
            host.set_wait_libraries(&self.settings.wait_libraries);
        }
        self.engine.set_rules(rules);
        let (jobs, orders) = (&self.jobs.clusters_rules, &self.administrators_orders);
        if (jobs, orders) != (&self.jobs.rules, &self.ordered_rules) {
            let rules = self.settings.rules.clone().overlaid(&jobs.merged(orders));
            self.engine.set_administrators_rules(rules);
        }
        self.inbox.publish(InForce {
            defaults: seeker_control::Budgets::new(&self.settings.policy, Vec::new()),
            configured: self.settings.rules.clone(),
            jobs: self.jobs.rules.clone(),
            ordered: self.ordered_rules.clone(),
            no_hints: self.settings.no_hints,
        });
    }
}
