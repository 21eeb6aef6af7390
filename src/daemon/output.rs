//! Where a run's records and messages go: the log, the console and systemd.

use std::time::Duration;

use sd_notify::NotifyState;
use seeker_core::Moment;
use seeker_engine::Recorder;
use seeker_log::{Record, Writer, WriterStatus};

use crate::console::Console;

pub struct Output {
    pub log: Option<Writer>,
    console: Console,
    /// The subjects of the problems that the operator has been told of.
    told: Vec<String>,
    /// How often systemd wants a sign of life, and when it last had one.
    watchdog: Option<(Duration, Moment)>,
}

impl Output {
    pub fn new(log: Option<Writer>) -> std::io::Result<Self> {
        let watchdog = sd_notify::watchdog_enabled().map(|limit| (limit / 4, Moment::default()));
        Ok(Self { log, console: Console::start()?, told: Vec::new(), watchdog })
    }

    pub fn tell(&mut self, now: Moment, message: String) {
        self.console.tell(message.clone());
        self.record(now, &Record::Notice(message));
    }

    /// Tells of each problem once, for as long as it lasts.
    pub fn report(&mut self, now: Moment, problems: Vec<String>) {
        // The figures in a problem's details change from one second to the next.
        let subject =
            |problem: &String| problem.split([':', ';']).next().unwrap_or_default().to_owned();
        let told = std::mem::replace(&mut self.told, problems.iter().map(subject).collect());
        for problem in problems.into_iter().filter(|problem| !told.contains(&subject(problem))) {
            self.tell(now, problem);
        }
    }

    /// Call it from the loop itself, so that a hung loop is restarted.
    pub fn end_tick(&mut self, now: Moment, resting: bool) {
        if let Some(log) = &mut self.log {
            log.tick(now.0);
            if resting {
                log.flush();
            }
        }
        if let Some((_, last)) =
            self.watchdog.as_mut().filter(|(period, last)| now - *last >= *period)
        {
            *last = now;
            notify(NotifyState::Watchdog);
        }
    }

    pub fn log_status(&self) -> WriterStatus {
        self.log.as_ref().map(Writer::status).unwrap_or_default()
    }
}

impl Recorder for Output {
    fn record(&mut self, at: Moment, record: &Record) {
        if let Some(log) = &mut self.log {
            log.push(at.0, record);
        }
    }
}

/// Does nothing outside systemd.
pub fn notify(state: NotifyState<'_>) {
    _ = sd_notify::notify(&[state]);
}
