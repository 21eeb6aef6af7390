//! `seeker slurm`: applies each Slurm job's choice, and reports on the job.
//!
//! Each running job has a file in the runtime folder, which the daemon follows. So neither program
//! need be running when the other acts. Reports wait in that folder too, until they are delivered.

mod choice;
mod cpu_time;
mod delivery;
mod facts;
mod report;
mod settings;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use seeker_control::stored::{self, Accounts, unix_time};
use seeker_control::{Client, ClientError, Holding, JobReport};
use seeker_linux::RuntimeDir;
use seeker_toolkit::warn;
use serde::{Deserialize, Serialize};

use self::facts::{Facts, Slurm};
use self::settings::Settings;

/// A daemon that is stuck must leave time for the rest of the work.
const PATIENCE: Duration = Duration::from_secs(3);

/// Apply Slurm's jobs' budgets, and write their reports
///
/// Slurm runs this through /usr/share/seeker/slurm/prolog and epilog. Its settings are in
/// /etc/seeker/slurm.conf, or in the file that SEEKER_SLURM_CONFIG names.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  seeker slurm check\n  sudo seeker slurm flush")]
pub struct Hook {
    /// What to do
    step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Step {
    /// A job begins on this node; for slurmd
    Prolog,
    /// It has ended; for slurmd
    Epilog,
    /// Report the energy that no job has held, and deliver any reports that are still waiting
    Flush,
    /// Print the settings in force, and fail if their file has a fault
    Check,
}

/// A running job's file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Running {
    #[serde(flatten)]
    holding: Holding,
    facts: Facts,
    began_unix_seconds: Option<f64>,
    remarks: Vec<String>,
}

/// The hook's part of the runtime folder. Jobs start and end together, so it is locked.
struct Desk {
    runtime: PathBuf,
    _lock: File,
}

impl Desk {
    const OWN: &str = "slurm";
    const OUTBOX: &str = "slurm/outbox";

    fn open(runtime: PathBuf) -> Result<Self> {
        RuntimeDir::create(&runtime)?;
        for folder in [stored::JOBS, Self::OUTBOX].map(|name| runtime.join(name)) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.with_context(|| format!("cannot create {}; run as root", folder.display()))?;
        }
        // No user can open that folder, so none can hold its lock.
        let lock = File::open(runtime.join(stored::JOBS))?;
        lock.lock()?;
        Ok(Self { runtime, _lock: lock })
    }

    fn own(&self, name: &str) -> PathBuf {
        self.runtime.join(Self::OWN).join(name)
    }

    fn file_of(&self, job: u64) -> PathBuf {
        self.runtime.join(stored::JOBS).join(format!("{job}.json"))
    }

    fn running(&self) -> Vec<Running> {
        let files = stored::list(&self.runtime.join(stored::JOBS));
        files.iter().filter_map(|file| stored::read(file).ok()?).collect()
    }

    fn tell_daemon(&self) -> Result<Accounts, ClientError> {
        let mut client = Client::new(&self.runtime);
        client.patience = PATIENCE;
        client.follow_jobs()
    }

    /// What a daemon that does not answer has left.
    fn stored_accounts(&self) -> Option<Accounts> {
        stored::read(&self.runtime.join(stored::ACCOUNTS)).ok()?.map(Accounts::bridged)
    }

    fn post(&self, name: &str, report: &JobReport) -> Result<()> {
        let file = self.runtime.join(Self::OUTBOX).join(format!("{name}.json"));
        stored::write(&file, report).with_context(|| format!("cannot write {}", file.display()))
    }

    fn begin(&self, job: Running) -> Result<()> {
        // Slurm skips the epilog of a job that it loses.
        if let Ok(Some(lost)) = stored::read::<Running>(&self.file_of(job.facts.job)) {
            self.end(lost.facts)?;
        }
        if self.running().is_empty() {
            cpu_time::begin(&job.holding.cgroups, &self.own("claimed"));
        }
        stored::write(&self.file_of(job.facts.job), &job).context("cannot note the job")?;
        if let Err(error) = self.tell_daemon() {
            let job = job.facts.job;
            warn(format_args!("job {job}: its budget and bill wait for the daemon: {error}"));
        }
        Ok(())
    }

    fn end(&self, facts: Facts) -> Result<()> {
        let (file, ended) = (self.file_of(facts.job), unix_time());
        let job = stored::read(&file).ok().flatten();
        let job = job.unwrap_or_else(|| Running { facts, ..Running::default() });
        // A daemon that starts once the job's file has gone forgets its bill.
        let left = self.stored_accounts();
        _ = fs::remove_file(file);
        let live = self.tell_daemon().ok();
        let has_job = |accounts: &&Accounts| accounts.books.jobs.contains_key(&job.holding.key);
        let accounts = live.iter().chain(&left).find(has_job).or(live.as_ref());
        let kernel = cpu_time::claim(&job, &self.running(), accounts, &self.own("claimed"));
        let mut report = report::of_job(&job, accounts, kernel, ended);
        report.remarks.extend(live.is_none().then(|| "seekerd did not answer".into()));
        self.post(&format!("{}.{}", job.facts.job, ended.as_micros()), &report)?;
        self.post_unheld(&job.facts, live.or(left))
    }

    /// Reports each day from the last that was reported, which may have grown since.
    fn post_unheld(&self, place: &Facts, accounts: Option<Accounts>) -> Result<()> {
        let Some(accounts) = accounts else { return Ok(()) };
        let mark = self.own("unheld.json");
        let from = stored::read::<(u64, Facts)>(&mark).ok().flatten().map_or(0, |(day, _)| day);
        let days = accounts.books.unheld.range(from..);
        for (&day, bill) in days.clone() {
            self.post(&format!("unheld.{day}"), &report::of_unheld(place, &accounts, day, bill))?;
        }
        Ok(stored::write(&mark, &(days.last().map_or(from, |(&day, _)| day), place))?)
    }

    fn flush(&self, slurm: &Slurm) -> Result<()> {
        // Outside slurmd, only the last job says what Slurm calls this node and its cluster.
        let last = stored::read::<(u64, Facts)>(&self.own("unheld.json")).ok().flatten();
        let place = last.map(|(_, facts)| facts).or(self.running().pop().map(|job| job.facts));
        let accounts = self.tell_daemon().ok().or_else(|| self.stored_accounts());
        self.post_unheld(&place.unwrap_or_else(|| slurm.place()), accounts)
    }
}

impl Hook {
    pub fn run(self) -> Result<ExitCode> {
        let settings = Settings::load();
        settings.faults.iter().for_each(|fault| warn(format_args!("seeker: warning: {fault}")));
        let (slurm, runtime) = (Slurm::new(&settings), settings.runtime_dir());
        match self.step {
            Step::Check => {
                print!("{settings}");
                return Ok(ExitCode::from(u8::from(!settings.faults.is_empty())));
            }
            Step::Prolog => {
                let job = choice::running(slurm.ask_about_job(&runtime)?, &settings);
                Desk::open(runtime)?.begin(job)?;
                return Ok(ExitCode::SUCCESS);
            }
            Step::Epilog => Desk::open(runtime.clone())?.end(slurm.job()?)?,
            Step::Flush => Desk::open(runtime.clone())?.flush(&slurm)?,
        }
        // A shared file system may hang, so the desk is free by now.
        delivery::deliver_all(&runtime.join(Desk::OUTBOX), &settings, &slurm)?;
        Ok(ExitCode::SUCCESS)
    }
}
