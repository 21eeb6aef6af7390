//! One turn of the loop, and how the run stands after it.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use nix::time::ClockId;
use seeker_control::Status;
use seeker_core::Tid;
use seeker_engine::{Recorder, Sampled};
use seeker_log::{Health, Record};

use crate::service;
use crate::state::Daemon;
use crate::target::Target;

/// The most tasks in a status, the busiest first.
const LISTED_TASKS: usize = 1000;
const REVIEW_PERIOD: Duration = Duration::from_secs(1);
const HEALTH_PERIOD: Duration = Duration::from_secs(10);

fn own_cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

impl Daemon {
    pub fn tick(&mut self) -> anyhow::Result<Sampled> {
        for hint in self.inbox.hints.try_iter().take(self.inbox.hints.len()) {
            if let Target::Real(host) = &mut self.target {
                host.hint(hint);
            }
        }
        for fed in self.inbox.fed.try_iter().take(self.inbox.fed.len()) {
            if let Target::Real(host) = &mut self.target {
                host.feed(fed);
            }
        }
        self.expire_caps();
        let sampled = self
            .engine
            .tick(self.target.machine(), &mut self.output)
            .map_err(|error| anyhow!(error))?;
        self.ticked = Instant::now();
        if sampled == Sampled::Changed {
            self.renew_backstop();
        }
        let now = self.engine.now();
        if let Target::Real(host) = &mut self.target {
            host.take_notices().into_iter().for_each(|notice| self.output.tell(now, notice));
        }
        if sampled == Sampled::Changed || now - self.reviewed >= REVIEW_PERIOD {
            self.reviewed = now;
            self.output.report(now, self.problems());
            self.save_orders();
        }
        if let Some(share) = &self.caps.share {
            self.offer.update(&self.engine, share.interval);
        }
        self.keep_accounts();
        self.keep_reviewing();
        if now - self.health_logged >= HEALTH_PERIOD {
            self.log_health();
            // The processors' part of the cap may have changed, or another program written the limit.
            if self.settings.power_backstop {
                self.renew_backstop();
            }
        }
        self.output.end_tick(now, self.engine.resting());
        Ok(sampled)
    }

    /// A simulated log has none, so that it is the same at every run.
    pub fn log_health(&mut self) {
        self.health_logged = self.engine.now();
        if self.target.host().is_some() {
            let (ticks, late_ticks) = self.engine.ticks();
            self.output.record(
                self.engine.now(),
                &Record::Health(Health { cpu_time: own_cpu_time(), ticks, late_ticks }),
            );
        }
    }

    fn problems(&self) -> Vec<String> {
        let log = self
            .output
            .log_status()
            .error
            .map(|error| format!("log records are being dropped: {error}"));
        let host = self.target.host().map(|host| host.problems()).unwrap_or_default();
        let own = log.into_iter().chain(self.memory.problems()).chain(self.pods.problems());
        let own = own.chain(service::problem(&self.settings.fixed.runtime_dir));
        self.engine.problems().chain(host).chain(own).collect()
    }

    pub fn status(&self) -> Status {
        let log = self.output.log_status();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: Tid(std::process::id()),
            mode: self.settings.fixed.mode,
            paused: self.paused,
            policy: self.settings.policy_name().into(),
            max_slowdown: self.settings.policy.default_budget(),
            max_latency: self.settings.policy.max_slowdown().filter(|budget| budget.is_latency()),
            options: self.settings.listed().into_iter().collect(),
            counters: self
                .target
                .host()
                .map_or(Some("simulated counters"), |host| host.measuring())
                .map(str::to_owned),
            log: log.path.map(|path| path.display().to_string()),
            dropped_records: log.dropped,
            cpu_seconds: own_cpu_time().as_secs_f64(),
            problems: self.problems(),
            warnings: self.warnings(),
            power_cap_origin: self.cap.map(|(_, origin)| origin),
            site: self.site_status(),
            snapshot: self.engine.snapshot(LISTED_TASKS),
        }
    }
}
