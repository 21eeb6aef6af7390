//! Reading the configuration again, and warning of what in it may not be as meant.

use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::budgets::{Unmatched, loosened};
use crate::options::Settings;
use crate::state::{Daemon, Review};

/// Services come and go after the daemon has started. A census reads two files of each process.
const SEARCH_PERIOD: Duration = Duration::from_secs(300);

impl Daemon {
    pub fn warnings(&self) -> Vec<String> {
        let standing = self.review.refusal.iter().chain(&self.settings.warnings).cloned();
        standing.chain(self.review.unmatched.warnings()).collect()
    }

    fn warn(&mut self, warnings: Vec<String>) {
        warnings.into_iter().for_each(|warning| self.tell(format!("warning: {warning}")));
    }

    /// Nothing is slowed before the first tick, so this census can be waited for.
    pub fn review_first_settings(&mut self) {
        self.review.unmatched = Unmatched::find(&self.settings.rules, &self.population);
        self.warn(self.warnings());
    }

    fn start_search(&mut self) {
        self.review.searched = self.engine.now();
        let (rules, population) = (self.settings.rules.clone(), self.population.clone());
        let search = thread::Builder::new().name("seeker-census".into());
        match search.spawn(move || Unmatched::find(&rules, &population)) {
            Ok(search) => self.review.search = Some(search),
            Err(error) => self.warn(vec![format!("cannot check what the budgets match: {error}")]),
        }
    }

    /// Tells what a finished search has newly found, and starts the next when it is due.
    pub fn keep_reviewing(&mut self) {
        if let Some(search) = self.review.search.take_if(|search| search.is_finished()) {
            let told = self.review.unmatched.warnings();
            self.review.unmatched = search.join().unwrap_or_default();
            let mut warnings = self.review.unmatched.warnings();
            warnings.retain(|warning| !told.contains(warning));
            self.warn(warnings);
        }
        let due = self.engine.now() - self.review.searched >= SEARCH_PERIOD;
        if due && self.target.host().is_some() && !self.settings.rules.is_empty() {
            self.start_search();
        }
    }

    pub fn reload(&mut self) -> anyhow::Result<String> {
        let outcome = self.try_reload().context("the running settings stay");
        self.review.refusal = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let message = outcome?;
        self.warn(self.settings.warnings.clone());
        self.review = Review::default();
        self.start_search();
        Ok(message)
    }

    fn try_reload(&mut self) -> anyhow::Result<String> {
        let path =
            self.settings.fixed.config.clone().context("there is no --config file to reload")?;
        let mut new = Settings::load(&self.arguments)?;
        ensure!(
            new.names_policy || self.settings.policy.max_slowdown().is_none(),
            "{} no longer has `max-slowdown`, and without it any task may be slowed without bound; \
             put it back, or ask for the classic policy with one of its keys, such as `interval = 1000`",
            path.display()
        );
        self.target.check_cap(new.policy.power_cap())?;
        let loosened = loosened(&self.settings, &new, &self.ordered_rules, self.ordered_cap());
        let new_cap =
            new.policy.power_cap().filter(|&cap| Some(cap) != self.settings.policy.power_cap());
        let hints_end = new.no_hints && !self.settings.no_hints;
        // A simulation's length may have come from its scenario.
        new.fixed.duration = new.fixed.duration.or(self
            .settings
            .fixed
            .duration
            .filter(|_| self.target.host().is_none()));
        let later =
            std::mem::replace(&mut new.fixed, self.settings.fixed.clone()) != self.settings.fixed;
        if (&new.policy, &new.scope, new.platform)
            == (&self.settings.policy, &self.settings.scope, self.settings.platform)
        {
            self.settings = new;
        } else {
            self.change_policy(new)?;
        }
        self.apply_rules();
        self.pause_for_jobs();
        self.renew_backstop();
        let mut message = format!("reloaded {}", path.display());
        if later {
            message += "; changes to the mode, the log and the run take a restart";
        }
        if let Some((new, ordered)) = new_cap.zip(self.ordered_cap()) {
            let (new, ordered) = (new.0, ordered.0);
            message += &format!(
                "; the cap of {ordered} W from `seeker cap` holds, and not the file's {new} W, until `seeker cap --clear`"
            );
        }
        if hints_end {
            message += "; hints that were given already hold until a restart";
        }
        if !loosened.is_empty() {
            message += &format!("; warning: this may loosen protection: {}", loosened.join("; "));
        }
        Ok(message)
    }

    /// The new policy may use another knob or other CPUs, so it starts from a restored machine.
    fn change_policy(&mut self, new: Settings) -> anyhow::Result<()> {
        self.target.pause().remarks().into_iter().for_each(|remark| self.tell(remark));
        let fit = self.target.check_fit(&new);
        if fit.is_ok() {
            self.engine.reconfigure(&new.policy, self.target.topology())?;
            self.engine.set_platform(new.platform);
            self.engine.info.options = new.listed();
            self.settings = new;
            self.renew_cap();
        }
        if !self.paused
            && let Err(error) = self.target.resume(&self.settings)
        {
            self.paused = true;
            self.tell(format!("paused until `seeker resume`: {error:#}"));
        }
        Ok(fit?)
    }
}
