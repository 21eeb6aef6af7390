//! A run, from taking control to giving it back.

use std::net::TcpListener;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use clap::ArgMatches;
use sd_notify::NotifyState;
use seeker_control::Mode;
use seeker_core::Moment;
use seeker_engine::{Engine, Recorder, RunInfo, Sampled};
use seeker_linux::{Interrupts, privileges};
use seeker_log::{Origin, Record, Writer, WriterOptions};

use crate::options::{Settings, UsageError};
use crate::output::{Output, notify};
use crate::pods::PodReport;
use crate::server::{self, InForce, Socket};
use crate::service;
use crate::state::{Daemon, Jobs, Memory, Review};
use crate::summary::Summary;
use crate::target::Target;

impl Daemon {
    pub fn start(mut settings: Settings, arguments: ArgMatches) -> anyhow::Result<Self> {
        let interrupts = Interrupts::catch()?;
        // Before privileges are shed, since the port may be a low one.
        let listen = |address| {
            TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address}; choose another --metrics"))
        };
        let metrics = settings.fixed.metrics.map(listen).transpose()?;
        let (target, population) =
            Target::open(&mut settings, &interrupts).map_err(service::explain)?;
        target.check_cap(settings.policy.power_cap())?;

        let fixed = &settings.fixed;
        let mut engine =
            Engine::new(&settings.policy, target.topology()).map_err(UsageError::from)?;
        engine.set_platform(settings.platform);
        let (origin, started) =
            match (fixed.mode, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()) {
                (Mode::Governing, now) => (Origin::Governed, now),
                (Mode::Observing, now) => (Origin::Observed, now),
                (Mode::Simulating, _) => (Origin::Simulated, Duration::ZERO),
            };
        engine.info = RunInfo { origin, started, options: settings.listed() };
        let virtual_time = fixed.mode == Mode::Simulating && !fixed.realtime;
        let log = fixed.log.clone().map(|prefix| {
            let reader_uid = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
            let options = WriterOptions {
                prefix,
                flush: fixed.log_flush,
                limits: fixed.log_limits,
                wait_for_disk: virtual_time,
                reader_uid,
            };
            Writer::create(options, engine.description())
                .map_err(|error| service::explain(error.into()))
        });
        let mut output = Output::new(log.transpose()?)?;

        let in_force = InForce { no_hints: settings.no_hints, ..InForce::default() };
        let (link, inbox) = server::link(&interrupts, in_force);
        if let Some(listener) = metrics {
            output.tell(
                Moment::default(),
                format!("serving metrics at http://{}/metrics", listener.local_addr()?),
            );
            server::serve_metrics(listener, link.clone(), fixed.cgroup_metrics)?;
        }
        let governing = fixed.mode == Mode::Governing;
        let socket = match (!virtual_time)
            .then(|| Socket::serve(&fixed.runtime_dir, governing, link, population.clone()))
            .transpose()
        {
            Err(error) if !governing => {
                let cure = "to reach this run with `seeker status` or `seeker top`, set SEEKER_RUNTIME_DIR to a folder of your own";
                output.tell(Moment::default(), format!("no control socket ({error:#}); {cure}"));
                None
            }
            socket => socket?,
        };
        if governing {
            privileges::take_precedence();
        }
        let (ordered_rules, reviewed, health_logged) = Default::default();
        let (paused, stopping) = (false, false);
        Ok(Self {
            target,
            engine,
            output,
            settings,
            arguments,
            population,
            review: Review::default(),
            ordered_rules,
            administrators_orders: Default::default(),
            caps: Default::default(),
            cap: None,
            offer: Default::default(),
            jobs: Jobs::default(),
            memory: Memory::default(),
            pods: PodReport::default(),
            interrupts,
            inbox,
            paused,
            stopping,
            ticked: Instant::now(),
            socket,
            reviewed,
            health_logged,
        })
    }

    /// Runs until told to stop. The machine is restored even if this fails.
    pub fn run(mut self) -> anyhow::Result<Summary> {
        let outcome = self.govern();
        notify(NotifyState::Stopping);
        let status = self.status();
        let restored = self.target.pause();
        self.engine.flush(&mut self.output);
        self.save_accounts();
        self.save_orders();
        self.socket = None;
        self.log_health();
        restored.remarks().into_iter().for_each(|remark| self.tell(remark));
        let simulation = if let Target::Simulated(simulated) = &self.target {
            Some(simulated.simulator.outcome())
        } else {
            None
        };
        // Only a simulation knows response times. As notices, they reach `seeker report`.
        for service in simulation.iter().flat_map(|outcome| &outcome.services) {
            self.output.record(self.engine.now(), &Record::Notice(service.to_string()));
        }
        let log = self.output.log.take().map(Writer::finish).unwrap_or_default();
        outcome?;
        Ok(Summary::new(status, simulation, log, &restored))
    }

    fn govern(&mut self) -> anyhow::Result<()> {
        let end = self.settings.fixed.duration.map(Moment);
        self.greet();
        self.recall_orders();
        self.renew_cap();
        self.recall_jobs();
        self.review_first_settings();
        notify(NotifyState::Ready);
        while self.tick()? != Sampled::Finished
            && !self.stopping
            && end.is_none_or(|end| self.engine.now() < end)
        {
            while !self.stopping {
                let deadline =
                    end.map_or(self.engine.deadline(), |end| end.min(self.engine.deadline()));
                if self
                    .target
                    .machine()
                    .wait(deadline, self.engine.resting())
                    .map_err(|error| anyhow!(error))?
                {
                    break;
                }
                self.attend()?;
            }
        }
        Ok(())
    }

    fn greet(&mut self) {
        let Some(measuring) = self.target.host().and_then(|host| host.measuring()) else { return };
        let topology = self.target.topology();
        let what = match topology.domains() {
            [] => "a machine with no clock to govern".to_owned(),
            domains => format!(
                "CPUs {} in {} clock domains, by {}",
                topology.cpus(),
                domains.len(),
                domains[0].knob
            ),
        };
        let policy = &self.settings.policy;
        let policy = crate::summary::terms(policy.default_budget(), policy.power_cap())
            .unwrap_or_else(|| "the classic policy".to_owned());
        let log = self
            .output
            .log_status()
            .path
            .map(|path| format!("; logging to {}", path.display()))
            .unwrap_or_default();
        self.tell(format!(
            "{} {what}, with {policy}; counting {measuring}{log}",
            self.settings.fixed.mode
        ));
    }
}
