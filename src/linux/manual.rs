//! Setting speeds by hand, under the same lock and journal as the daemon.

use std::path::Path;

use seeker_core::{DomainId, Khz, Knob, Moment, Topology, Uncore};

use crate::cpufreq::{Clocks, Scope, Survey};
use crate::diagnosis;
use crate::journal::{Entry, JournalError, Key, Restored};
use crate::locked::LockedJournal;
use crate::problem::Problem;
use crate::sysfs::FileError;
use crate::uncore::Uncores;

#[derive(Debug, thiserror::Error)]
pub enum ManualError {
    #[error("{0}")]
    Unfit(Problem),
    #[error(transparent)]
    LockedJournal(#[from] JournalError),
    #[error(transparent)]
    Journal(#[from] FileError),
    #[error("cannot set the speed: {0}; run `seeker doctor`")]
    Refused(String),
    #[error("cannot set the uncore: {0}")]
    Uncore(String),
}

/// Dropping it restores the machine.
#[derive(Debug)]
pub struct Manual {
    knob: Knob,
    topology: Topology,
    /// Per domain, the speed last set. A domain is left to its governor until it has one.
    speeds: Vec<Option<Khz>>,
    /// The domains taken so far.
    taken: Topology,
    clocks: Clocks,
    uncores: Uncores,
    locked: LockedJournal,
}

impl Manual {
    /// Takes the lock in the name of `program`, such as `seeker speed`. Nothing is changed yet.
    pub fn open(runtime_dir: &Path, program: &str) -> Result<Self, ManualError> {
        Self::open_by(Knob::Userspace, runtime_dir, program)
    }

    /// The same, to set speeds by `knob` wherever there is a choice.
    pub fn open_by(knob: Knob, runtime_dir: &Path, program: &str) -> Result<Self, ManualError> {
        let mut survey = Survey::read(Path::new("/"));
        let scope = Scope { cpus: Some(survey.online.clone()), knob };
        if let Some(problem) =
            diagnosis::no_clocks(&survey, &scope).or_else(|| diagnosis::no_access(&survey))
        {
            return Err(ManualError::Unfit(problem));
        }
        let mut locked = LockedJournal::acquire(runtime_dir, program)?;
        // What earlier runs have left stays until this one changes something.
        locked.restore_on_drop(false);
        for policy in &mut survey.policies {
            if let Some(Entry::Ceiling { original, .. }) =
                locked.journal.get(&Key::Ceiling(policy.dir.clone()))
            {
                (policy.cap, policy.floor) =
                    (Some(*original), policy.floor.filter(|_| policy.floor < policy.cap));
            }
        }
        let topology = survey.topology(&scope);
        let speeds = vec![None; topology.domains().len()];
        Ok(Self {
            knob,
            topology,
            speeds,
            taken: Topology::default(),
            clocks: Clocks::new(),
            uncores: Uncores::default(),
            locked,
        })
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Runs each of these domains at one of its steps. Under a ceiling, that is the most it runs at.
    pub fn set(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), ManualError> {
        self.locked.restore_on_drop(true);
        let more = speeds.iter().any(|(id, _)| self.speeds[id.0].is_none());
        speeds.iter().for_each(|&(id, khz)| self.speeds[id.0] = Some(khz));
        let wanted = || {
            self.topology
                .domains()
                .iter()
                .zip(&self.speeds)
                .filter_map(|(domain, khz)| Some((domain, (*khz)?)))
        };
        let journal = &mut self.locked.journal;
        if more {
            let cpus = wanted().flat_map(|(domain, _)| domain.cpus.iter()).collect();
            let scope = Scope { cpus: Some(cpus), knob: self.knob };
            self.taken = self.clocks.arrange(
                &Survey::read(Path::new("/")),
                &scope,
                journal,
                Moment::default(),
            )?;
        }
        let taken =
            wanted().map(|(domain, khz)| Some((self.taken.domain_of(domain.cpus.first()?)?, khz)));
        let writes: Option<Vec<_>> = taken.collect();
        self.clocks.set(writes.as_deref().unwrap_or_default(), journal)?;
        match self.clocks.first_failure() {
            None if writes.is_some() => Ok(()),
            cause => {
                Err(ManualError::Refused(cause.unwrap_or_else(|| "a CPU has gone offline".into())))
            }
        }
    }

    /// Runs every domain at the speed that `choose` picks from its steps.
    pub fn set_all(&mut self, choose: impl Fn(&[Khz]) -> Khz) -> Result<(), ManualError> {
        let domains = self.topology.domains().iter().enumerate();
        self.set(
            &domains.map(|(id, domain)| (DomainId(id), choose(&domain.steps))).collect::<Vec<_>>(),
        )
    }

    /// Takes every uncore, for [`Self::set_uncore`].
    pub fn take_uncores(&mut self) -> Result<Vec<Uncore>, ManualError> {
        let (cpus, journal) = (self.topology.cpus(), &mut self.locked.journal);
        let taken = self.uncores.arrange(Path::new("/"), cpus, journal, Moment::default());
        self.uncores.problems().next().map_or(Ok(taken), |why| Err(ManualError::Uncore(why)))
    }

    pub fn set_uncore(&mut self, package: u32, ceiling: Khz) -> Result<(), ManualError> {
        self.locked.restore_on_drop(true);
        self.uncores.set(package, ceiling, &mut self.locked.journal, Moment::default());
        self.uncores.problems().next().map_or(Ok(()), |why| Err(ManualError::Uncore(why)))
    }

    /// Leaves the speeds as they are, for `seeker restore` to undo.
    pub fn leave(mut self) {
        self.locked.restore_on_drop(false);
    }

    /// Gives everything back, and says how that went.
    pub fn restore(mut self) -> Restored {
        self.locked.restore_on_drop(false);
        self.locked.restore()
    }
}
