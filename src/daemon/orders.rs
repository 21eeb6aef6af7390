//! What signals and the daemon's owner can ask of a run.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nix::sys::signal::Signal;
use seeker_control::{Reply, Request};
use seeker_core::Slowdown;
use seeker_engine::Rules;

use crate::pods::PodReport;
use crate::server::InForce;
use crate::state::Daemon;

/// Any user may ask for the status, so this also bounds the ticks that they can cause.
const STALEST_STATUS: Duration = Duration::from_millis(250);

impl Daemon {
    /// Deals with whatever has cut a wait short.
    pub fn attend(&mut self) -> anyhow::Result<()> {
        for signal in self.interrupts.take() {
            let outcome = match signal {
                Signal::SIGHUP => self.reload(),
                Signal::SIGUSR1 => self.rotate(false),
                Signal::SIGTSTP => {
                    Ok("not suspending, which would leave the clocks slow; use `seeker pause`"
                        .into())
                }
                // The log's writer reports the write that failed.
                Signal::SIGXFSZ => continue,
                _ => {
                    self.stopping = true;
                    continue;
                }
            };
            // The loop must hear of a new topology before it waits again.
            self.tick()?;
            self.tell(outcome.unwrap_or_else(|error| format!("{error:#}")));
        }
        for (request, client) in
            self.inbox.orders.try_iter().take(self.inbox.orders.len()).collect::<Vec<_>>()
        {
            let reply = if request == Request::Status {
                // Ticks can be seconds apart.
                if self.ticked.elapsed() > STALEST_STATUS {
                    self.tick()?;
                }
                Reply::Status(Box::new(self.status()))
            } else if request == Request::Jobs {
                self.tick()?;
                let accounts = self.follow_jobs();
                self.tick()?;
                Reply::Accounts(Box::new(accounts))
            } else if let Request::Pods { problems } = request {
                self.pods = PodReport::new(problems);
                Reply::Done("taken".into())
            } else {
                // A share is renewed every few seconds.
                let is_news = !matches!(request, Request::Share(_));
                let outcome = self.obey(request);
                self.tick()?;
                outcome.iter().filter(|_| is_news).for_each(|what| self.tell(what.clone()));
                outcome.map_or_else(|error| Reply::Refused(format!("{error:#}")), Reply::Done)
            };
            _ = client.send(reply);
        }
        Ok(())
    }

    fn obey(&mut self, request: Request) -> anyhow::Result<String> {
        match request {
            Request::Stop => {
                self.stopping = true;
                Ok("stopped on request".into())
            }
            Request::Pause => {
                // What the counters hold would be lost with them.
                self.tick()?;
                self.jobs.have_paused = false;
                self.pause()
            }
            Request::Resume => self.resume(),
            Request::Rotate { suspend } => self.rotate(suspend),
            Request::Budget { cgroup, budget, latency, chosen } => {
                self.set_budget(&cgroup, budget.map(|budget| budget.with_latency(latency)), chosen)
            }
            Request::Cap { watts } => self.order_cap(watts),
            Request::CapFor { watts, time, fallback } => self.order_cap_for(watts, time, fallback),
            Request::Share(order) => self.order_share(order),
            Request::Status
            | Request::Jobs
            | Request::Pods { .. }
            | Request::Budgets
            | Request::Hint { .. }
            | Request::Power { .. } => {
                bail!("that is no order")
            }
        }
    }

    fn rotate(&mut self, suspend: bool) -> anyhow::Result<String> {
        self.engine.flush(&mut self.output);
        let log = self
            .output
            .log
            .as_mut()
            .context("this run keeps no log; start seekerd with --log PREFIX")?;
        if suspend {
            log.suspend()
        } else {
            log.rotate()
        }
        Ok(match log.status().path {
            Some(path) => format!("logging to {}", path.display()),
            None => "not logging until the next `seeker rotate`".into(),
        })
    }

    fn set_budget(
        &mut self,
        cgroup: &str,
        budget: Option<Slowdown>,
        chosen: bool,
    ) -> anyhow::Result<String> {
        ensure!(
            self.settings.policy.max_slowdown().is_some(),
            "the classic policy has no budgets; start seekerd with --max-slowdown"
        );
        // With no other holder of the table, it is changed in place and not copied.
        self.engine.set_rules(Rules::default());
        self.inbox.publish(InForce { no_hints: self.settings.no_hints, ..InForce::default() });
        let set = self.order_rule(cgroup, budget, chosen);
        self.apply_rules();
        set.context("the budget is not set")?;
        self.memory.has_new_orders = true;
        Ok(match budget {
            Some(budget) => format!("the budget of cgroup {cgroup:?} is {budget}"),
            None => format!("cgroup {cgroup:?} has its usual budget"),
        })
    }
}
