//! The batch system's jobs: their bills, their budgets and their wish for a pause.

use std::time::Duration;

use seeker_control::stored::{self, Accounts, unix_time};
use seeker_control::{Books, Holding, Mode};
use seeker_engine::{Rules, Subject};

use crate::state::Daemon;

/// What a kill can lose of the books, before the gap is filled.
const SAVE_PERIOD: Duration = Duration::from_secs(2);
const DAY_SECONDS: u64 = 86_400;

impl Daemon {
    /// Goes on with the books and the jobs that the last daemon had.
    pub fn recall_jobs(&mut self) {
        let simulated = self.settings.fixed.mode == Mode::Simulating;
        let accounts = self.recall::<Accounts>(stored::ACCOUNTS);
        let accounts = accounts.filter(|it| (it.mode == Mode::Simulating) == simulated);
        let (since, books) = accounts.map(Accounts::bridged).map_or_else(
            || (unix_time().as_secs(), Books::default()),
            |accounts| (accounts.since_unix_seconds, accounts.books),
        );
        self.jobs.since_unix_seconds = since;
        self.engine.set_day(unix_time().as_secs() / DAY_SECONDS);
        self.read_jobs(books);
    }

    /// Follows a change of the jobs' files. Returns the books as they were up to that.
    pub fn follow_jobs(&mut self) -> Accounts {
        self.engine.flush(&mut self.output);
        let accounts = self.accounts();
        self.read_jobs(accounts.books.clone());
        self.save_accounts();
        accounts
    }

    fn read_jobs(&mut self, books: Books) {
        let folder = self.stored(stored::JOBS);
        self.jobs.are_reported = folder.as_ref().is_some_and(|folder| folder.is_dir());
        let (mut holdings, mut rules) = (Vec::<Holding>::new(), Rules::default());
        let mut clusters_rules = Rules::default();
        for file in folder.iter().flat_map(|folder| stored::list(folder)) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            holdings.extend(self.recall(&format!("{}/{name}", stored::JOBS)));
        }
        for holding in &holdings {
            for cgroup in &holding.cgroups {
                let subject = Subject::Cgroup(cgroup);
                let set = rules.set(subject, holding.budget);
                if let Err(error) = set.and(clusters_rules.set(subject, holding.ruled)) {
                    self.tell(format!("warning: the job {} has no budget: {error}", holding.key));
                }
            }
        }
        (self.jobs.rules, self.jobs.clusters_rules) = (rules, clusters_rules);
        self.jobs.want_pause = holdings.iter().any(|holding| holding.opted_out);
        self.engine.open_books(books, holdings);
        self.apply_rules();
        self.pause_for_jobs();
    }

    fn accounts(&self) -> Accounts {
        let (books, until) = self.engine.books();
        let age = self.ticked.elapsed() + (self.engine.now() - until);
        Accounts {
            mode: self.settings.fixed.mode,
            since_unix_seconds: self.jobs.since_unix_seconds,
            until_unix_seconds: unix_time().saturating_sub(age).as_secs_f64(),
            has_budgets: self.settings.policy.max_slowdown().is_some(),
            is_audited: self.engine.is_audited(),
            power_cap_watts: self.engine.power_cap().map(|cap| cap.watts),
            books,
        }
    }

    pub fn save_accounts(&mut self) {
        self.jobs.saved = self.engine.now();
        self.engine.set_day(unix_time().as_secs() / DAY_SECONDS);
        if self.jobs.are_reported {
            self.store(stored::ACCOUNTS, &self.accounts());
        }
    }

    pub fn keep_accounts(&mut self) {
        if self.engine.now() - self.jobs.saved >= SAVE_PERIOD {
            self.save_accounts();
        }
    }
}
